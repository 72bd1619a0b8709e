//! Structs, arrays, descriptors and `call_ref`: the instructions that trap on null by themselves.

use super::engine::Engine;
use crate::analysis::facts::CastOutcome;
use crate::ir::Op::{self, *};
use crate::ir::{Const, FuncId, HeapType, Imm, RefType, Type, TypeId, Value};

impl Engine<'_> {
    pub fn simplify_object_user(&mut self, inst: Value, op: Op) -> bool {
        for index in op.dereferenced(self.func.args(inst).len()) {
            let operand = self.func.args(inst)[index];
            if self.is_null(operand) {
                return self.traps(inst);
            }
            if self.func.op(operand) == RefAsNonNull && self.can_absorb(operand) {
                return self.absorb(inst, index);
            }
            if self.drop_null_choice(inst, index) {
                return true;
            }
        }
        match (op, self.func.imm(inst)) {
            (StructNew | StructNewDesc, _) => self.simplify_struct_new(inst, op),
            (ArrayNew, Imm::Type(ty)) => self.simplify_array_new(inst, ty),
            (ArrayNewFixed, Imm::Fixed(ty, 1..)) => self.simplify_array_new_fixed(inst, ty),
            (I31GetS | I31GetU, _) => self.unbox(inst, op),
            (CallRef | ReturnCallRef, Imm::Type(ty)) => self.simplify_call_ref(inst, op, ty),
            (RefCastDescEq, Imm::Ref(to)) => self.simplify_descriptor_cast(inst, to),
            _ => false,
        }
    }

    fn is_default(&self, value: Value) -> bool {
        self.func.as_const(value).is_some_and(Const::is_zero)
    }

    fn simplify_struct_new(&mut self, inst: Value, op: Op) -> bool {
        let args = self.operands(inst);
        let (fields, descriptor) = args.split_at(args.len() - usize::from(op == StructNewDesc));
        let all_default = !fields.is_empty() && fields.iter().all(|&field| self.is_default(field));
        if all_default {
            let op = if op == StructNew { StructNewDefault } else { StructNewDefaultDesc };
            self.redefine(inst, op, descriptor, self.func.imm(inst));
        }
        all_default
    }

    fn simplify_array_new(&mut self, inst: Value, ty: TypeId) -> bool {
        let &[element, length] = self.func.args(inst) else { return false };
        if self.is_default(element) {
            self.redefine(inst, ArrayNewDefault, &[length], Imm::Type(ty));
        } else if self.func.as_i32(length) == Some(1) {
            self.redefine(inst, ArrayNewFixed, &[element], Imm::Fixed(ty, 1));
        } else {
            return false;
        }
        true
    }

    fn simplify_array_new_fixed(&mut self, inst: Value, ty: TypeId) -> bool {
        let elements = self.func.args(inst);
        let (first, count) = (elements[0], elements.len());
        if !elements.iter().all(|&element| self.same(element, first))
            || count == 1 && !self.is_default(first)
        {
            return false;
        }
        let length = self.int_constant(Type::I32, count as i64);
        self.redefine(inst, ArrayNew, &[first, length], Imm::Type(ty));
        true
    }

    /// `i31.get(ref.i31 x)` to `x`, if that fits in 31 bits.
    fn unbox(&mut self, inst: Value, op: Op) -> bool {
        let boxed = self.unchecked(self.func.args(inst)[0]);
        let (RefI31, &[number]) = (self.func.op(boxed), self.func.args(boxed)) else {
            return false;
        };
        let range = if op == I31GetS { -1 << 30..1 << 30 } else { 0..1 << 31 };
        let known = self.int(number);
        let fits = range.contains(&known.min) && range.contains(&known.max);
        if fits {
            self.replace(inst, number);
        }
        fits
    }

    /// The function that `value` refers to on every path.
    fn known_function(&self, value: Value) -> Option<FuncId> {
        let named = |value| match self.func.as_const(self.unchecked(value))? {
            Const::Func(func, _) => Some(func),
            _ => None,
        };
        named(value).or_else(|| {
            let merge = self.unchecked(value);
            let choices = self.merged_values(merge)?;
            let mut functions = choices.into_iter().filter(|&choice| choice != merge).map(named);
            let first = functions.next()?;
            functions.all(|other| other == first).then_some(first)?
        })
    }

    fn simplify_call_ref(&mut self, inst: Value, op: Op, ty: TypeId) -> bool {
        let mut args = self.operands(inst);
        let target = args.pop().expect("a `call_ref` has a target");
        let (direct, indirect) =
            if op == CallRef { (Call, CallIndirect) } else { (ReturnCall, ReturnCallIndirect) };
        if let Some(callee) = self.known_function(target).filter(|&f| self.module.funcs[f].ty == ty)
        {
            self.redefine(inst, direct, &args, Imm::Func(callee));
            return true;
        }
        let (TableGet, Imm::Table(table)) = (self.func.op(target), self.func.imm(target)) else {
            return false;
        };
        if !self.can_absorb(target) {
            return false;
        }
        args.push(self.func.args(target)[0]);
        self.redefine(inst, indirect, &args, Imm::Indirect(ty, table));
        self.erase(target);
        true
    }

    fn simplify_descriptor_cast(&mut self, inst: Value, to: RefType) -> bool {
        let &[input, descriptor] = self.func.args(inst) else { return false };
        let types = &self.module.types;
        let known = self.reference(input);
        // A descriptor of an exact type describes objects of one exact type.
        let described = match self.func.ty(descriptor).reference().map(|ty| ty.heap) {
            Some(HeapType::Exact(ty)) => types[ty].describes.map(HeapType::Exact),
            _ => None,
        };
        let tight = RefType {
            nullable: to.nullable && known.nullable,
            heap: described.filter(|&heap| types.is_heap_subtype(heap, to.heap)).unwrap_or(to.heap),
        };
        if CastOutcome::of(self.module, known, tight) == CastOutcome::Never {
            return self.traps(inst);
        }
        if known.heap.is_bottom() {
            let descriptor_type = self.reference(descriptor);
            if descriptor_type.nullable {
                let declared = self.func.ty(descriptor).reference().unwrap_or(descriptor_type);
                self.emit(RefAsNonNull, &[descriptor], Imm::None, declared.heap.non_null().into());
            }
            let null = self.func.constant(Const::Null(known.heap));
            self.replace(inst, null);
            return true;
        }
        if self.settings.assume.traps_never_happen && self.is_declared_within(input, tight.into()) {
            self.replace(inst, input);
            return true;
        }
        tight != to && self.retarget(inst, tight)
    }
}
