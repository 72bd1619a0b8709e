//! Structs, arrays, descriptors and `call_ref`: the instructions that trap on null by themselves.

use super::contents::{fold_store, forward_length, forward_part};
use super::references::{
    absorb, can_absorb, drop_null_choice, is_declared_within, is_null, merged_values, retarget,
    traps, unchecked,
};
use super::rewriter::Rewriter;
use crate::analysis::facts::CastOutcome;
use crate::ir::Op::{self, *};
use crate::ir::{Const, FuncId, HeapType, Imm, RefType, Type, TypeId, Value};

pub fn simplify_object_user(rw: &mut Rewriter<'_>, inst: Value, op: Op) -> bool {
    for index in op.dereferenced(rw.func.args(inst).len()) {
        let operand = rw.func.args(inst)[index];
        if is_null(rw, operand) {
            return traps(rw, inst);
        }
        if rw.func.op(operand) == RefAsNonNull && can_absorb(rw, operand) {
            return absorb(rw, inst, index);
        }
        if drop_null_choice(rw, inst, index) {
            return true;
        }
    }
    match (op, rw.func.imm(inst)) {
        (StructNew | StructNewDesc, _) => simplify_struct_new(rw, inst, op),
        (ArrayNew, Imm::Type(ty)) => simplify_array_new(rw, inst, ty),
        (ArrayNewFixed, Imm::Fixed(ty, 1..)) => simplify_array_new_fixed(rw, inst, ty),
        (StructSet, Imm::Field(_, index)) => fold_store(rw, inst, index),
        (StructGet | StructGetS | StructGetU, Imm::Field(_, index)) => {
            forward_part(rw, inst, index)
        }
        (ArrayGet | ArrayGetS | ArrayGetU, _) => {
            let index = rw.func.as_i32(rw.func.args(inst)[1]);
            index.is_some_and(|index| forward_part(rw, inst, index as u32))
        }
        (ArrayLen, _) => forward_length(rw, inst),
        (I31GetS | I31GetU, _) => unbox(rw, inst, op),
        (CallRef | ReturnCallRef, Imm::Type(ty)) => simplify_call_ref(rw, inst, op, ty),
        (RefCastDescEq, Imm::Ref(to)) => simplify_descriptor_cast(rw, inst, to),
        _ => false,
    }
}

fn is_default(rw: &Rewriter<'_>, value: Value) -> bool {
    rw.func.as_const(value).is_some_and(Const::is_zero)
}

fn simplify_struct_new(rw: &mut Rewriter<'_>, inst: Value, op: Op) -> bool {
    let args = rw.func.operands(inst);
    let (fields, descriptor) = args.split_at(args.len() - usize::from(op == StructNewDesc));
    let all_default = !fields.is_empty() && fields.iter().all(|&field| is_default(rw, field));
    if all_default {
        let op = if op == StructNew { StructNewDefault } else { StructNewDefaultDesc };
        rw.func.rewrite(inst, op, descriptor, rw.func.imm(inst));
    }
    all_default
}

fn simplify_array_new(rw: &mut Rewriter<'_>, inst: Value, ty: TypeId) -> bool {
    let &[element, length] = rw.func.args(inst) else { return false };
    if is_default(rw, element) {
        rw.func.rewrite(inst, ArrayNewDefault, &[length], Imm::Type(ty));
    } else if rw.func.as_i32(length) == Some(1) {
        rw.func.rewrite(inst, ArrayNewFixed, &[element], Imm::Fixed(ty, 1));
    } else {
        return false;
    }
    true
}

fn simplify_array_new_fixed(rw: &mut Rewriter<'_>, inst: Value, ty: TypeId) -> bool {
    let elements = rw.func.args(inst);
    let (first, count) = (elements[0], elements.len());
    if !elements.iter().all(|&element| rw.same(element, first))
        || count == 1 && !is_default(rw, first)
    {
        return false;
    }
    let length = rw.func.int(Type::I32, count as i64);
    rw.func.rewrite(inst, ArrayNew, &[first, length], Imm::Type(ty));
    true
}

/// `i31.get(ref.i31 x)` to `x`, if that fits in 31 bits.
fn unbox(rw: &mut Rewriter<'_>, inst: Value, op: Op) -> bool {
    let boxed = unchecked(rw, rw.func.args(inst)[0]);
    let (RefI31, &[number]) = (rw.func.op(boxed), rw.func.args(boxed)) else {
        return false;
    };
    let range = if op == I31GetS { -1 << 30..1 << 30 } else { 0..1 << 31 };
    let known = rw.int(number);
    let fits = range.contains(&known.min) && range.contains(&known.max);
    if fits {
        rw.func.replace(inst, number);
    }
    fits
}

/// The function that `value` refers to on every path.
fn known_function(rw: &Rewriter<'_>, value: Value) -> Option<FuncId> {
    let named = |value| match rw.func.as_const(unchecked(rw, value))? {
        Const::Func(func, _) => Some(func),
        _ => None,
    };
    named(value).or_else(|| {
        let merge = unchecked(rw, value);
        let choices = merged_values(rw, merge)?;
        let mut functions = choices.into_iter().filter(|&choice| choice != merge).map(named);
        let first = functions.next()?;
        functions.all(|other| other == first).then_some(first)?
    })
}

fn simplify_call_ref(rw: &mut Rewriter<'_>, inst: Value, op: Op, ty: TypeId) -> bool {
    let mut args = rw.func.operands(inst);
    let target = args.pop().expect("a `call_ref` has a target");
    let (direct, indirect) =
        if op == CallRef { (Call, CallIndirect) } else { (ReturnCall, ReturnCallIndirect) };
    let fits = |&callee: &FuncId| {
        let [own, expected] = [rw.module.funcs[callee].ty, ty].map(HeapType::Concrete);
        rw.module.types.is_heap_subtype(own, expected)
    };
    if let Some(callee) = known_function(rw, target).filter(fits) {
        rw.func.rewrite(inst, direct, &args, Imm::Func(callee));
        return true;
    }
    let (TableGet, Imm::Table(table)) = (rw.func.op(target), rw.func.imm(target)) else {
        return false;
    };
    if !can_absorb(rw, target) {
        return false;
    }
    args.push(rw.func.args(target)[0]);
    rw.func.rewrite(inst, indirect, &args, Imm::Indirect(ty, table));
    rw.func.remove(target);
    true
}

fn simplify_descriptor_cast(rw: &mut Rewriter<'_>, inst: Value, to: RefType) -> bool {
    let &[input, descriptor] = rw.func.args(inst) else { return false };
    let types = &rw.module.types;
    let known = rw.reference(input);
    // A descriptor of an exact type describes objects of one exact type.
    let described = match rw.func.ty(descriptor).reference().map(|ty| ty.heap) {
        Some(HeapType::Exact(ty)) => types[ty].describes.map(HeapType::Exact),
        _ => None,
    };
    let tight = RefType {
        nullable: to.nullable && known.nullable,
        heap: described.filter(|&heap| types.is_heap_subtype(heap, to.heap)).unwrap_or(to.heap),
    };
    if CastOutcome::of(rw.module, known, tight) == CastOutcome::Never {
        return traps(rw, inst);
    }
    if known.heap.is_bottom() {
        let descriptor_type = rw.reference(descriptor);
        if descriptor_type.nullable {
            let declared = rw.func.ty(descriptor).reference().unwrap_or(descriptor_type);
            rw.emit(RefAsNonNull, &[descriptor], Imm::None, declared.heap.non_null().into());
        }
        let null = rw.func.constant(Const::Null(known.heap));
        rw.func.replace(inst, null);
        return true;
    }
    if rw.assume.traps_never_happen && is_declared_within(rw, input, tight.into()) {
        rw.func.replace(inst, input);
        return true;
    }
    tight != to && retarget(rw, inst, tight)
}
