//! What is known of an object from the code or the initialiser that allocates it.
//!
//! An immutable global holds the object that its initialiser made, and an immutable field what it was
//! given. Each query follows a bounded number of steps.

use crate::ir::{
    Const, ConstExpr, ConstStep, Effects, Function, GlobalId, Imm, Module, Op, TypeId, Value,
};

/// How many globals and fields are followed to reach an object.
const MAX_PATH: usize = 4;

/// Finding an operand means walking an initialiser, so one with more steps than this is not read.
const MAX_STEPS: usize = 1024;

/// The type of the object that an operator makes, if it makes one.
#[inline]
pub fn allocated_type(op: Op, imm: Imm) -> Option<TypeId> {
    let (Imm::Type(ty) | Imm::Fixed(ty, _) | Imm::TypeData(ty, _) | Imm::TypeElem(ty, _)) = imm
    else {
        return None;
    };
    let effects = op.effects();
    (effects.contains(Effects::ALLOCATE) && !effects.contains(Effects::CALL)).then_some(ty)
}

/// How many values a step of a constant expression takes.
pub fn arity(module: &Module, step: ConstStep) -> usize {
    let ConstStep::Apply(op, imm) = step else { return 0 };
    match (op, imm) {
        (Op::GlobalGet | Op::StructNewDefault, _) => 0,
        (Op::StructNew, Imm::Type(ty)) => module.types.fields(ty).len(),
        (Op::StructNewDesc, Imm::Type(ty)) => module.types.fields(ty).len() + 1,
        (_, Imm::Fixed(_, count)) => count as usize,
        (Op::ArrayNew, _) => 2,
        _ => op.signature().map_or(1, |signature| signature.params.len()),
    }
}

/// Gives each step of `expr` what `apply` has made of its operands, and returns what it makes of the last.
pub fn evaluate<T>(
    module: &Module,
    expr: &ConstExpr,
    mut apply: impl FnMut(ConstStep, &[T]) -> T,
) -> T {
    let mut stack = Vec::new();
    for &step in expr.steps() {
        let first = stack.len() - arity(module, step);
        let result = apply(step, &stack[first..]);
        stack.truncate(first);
        stack.push(result);
    }
    stack.pop().expect("an expression gives a value")
}

/// The field or the element that `inst` reads or writes, in the narrowest type that its object is declared with.
pub fn accessed_type(func: &Function, inst: Value) -> Option<(TypeId, u32)> {
    let op = Some(func.op(inst)).filter(|op| !op.effects().contains(Effects::ALLOCATE))?;
    let (named, index) = match func.imm(inst) {
        Imm::Field(ty, index) => (ty, index),
        Imm::Type(ty) | Imm::TypePair(ty, _) | Imm::TypeData(ty, _) | Imm::TypeElem(ty, _)
            if op != Op::RefGetDesc =>
        {
            (ty, 0)
        }
        _ => return None,
    };
    Some((func.ty(func.arg(inst, 0)).reference()?.heap.defined().unwrap_or(named), index))
}

/// The steps of a constant expression up to the one that gives some value.
#[derive(Clone, Copy)]
pub struct Initialiser<'a>(&'a [ConstStep]);

impl<'a> Initialiser<'a> {
    /// What gives `value`, if it is read from an immutable global, or from there through immutable fields.
    pub fn of(module: &'a Module, func: &Function, mut value: Value) -> Option<Initialiser<'a>> {
        let mut path = [0; MAX_PATH];
        let mut length = 0;
        let global = loop {
            match (func.op(value), func.imm(value)) {
                (Op::GlobalGet, Imm::Global(global)) => break global,
                (Op::StructGet, Imm::Field(_, index)) => *path.get_mut(length)? = index,
                (op, _) if op.is_check() => *path.get_mut(length)? = u32::MAX,
                _ => return None,
            }
            (value, length) = (func.arg(value, 0), length + 1);
        };
        let mut fields = path[..length].iter().rev().filter(|&&index| index != u32::MAX);
        fields
            .try_fold(Self::of_global(module, global)?, |object, &index| object.part(module, index))
    }

    fn of_global(module: &'a Module, global: GlobalId) -> Option<Initialiser<'a>> {
        let global = &module.globals[global];
        global.init.as_ref().filter(|_| !global.mutable).map(|init| Initialiser(init.steps()))
    }

    /// The step that gives the value.
    pub fn last(self) -> ConstStep {
        self.0[self.0.len() - 1]
    }

    /// The allocation that gives the value, looking through other globals, and its type.
    pub fn allocation(mut self, module: &'a Module) -> Option<(Initialiser<'a>, TypeId)> {
        for _ in 0..MAX_PATH {
            match self.last() {
                ConstStep::Apply(_, Imm::Global(global)) => self = Self::of_global(module, global)?,
                ConstStep::Apply(op, imm) => return Some((self, allocated_type(op, imm)?)),
                ConstStep::Push(_) => break,
            }
        }
        None
    }

    /// What gives a field or an element of the object, if that never changes.
    pub fn part(self, module: &'a Module, index: u32) -> Option<Initialiser<'a>> {
        let (object, ty) = self.allocation(module)?;
        let field = match object.last() {
            ConstStep::Apply(Op::StructNew | Op::StructNewDesc, _) => index as usize,
            ConstStep::Apply(Op::ArrayNewFixed, _) => 0,
            _ => return None,
        };
        // The values that lie above the one wanted, and those that their steps take in turn.
        let mut above = arity(module, object.last()).checked_sub(index as usize + 1)?;
        if module.types.fields(ty).get(field)?.mutable || object.0.len() > MAX_STEPS {
            return None;
        }
        let mut end = object.0.len() - 1;
        while above > 0 {
            end -= 1;
            above = above - 1 + arity(module, object.0[end]);
        }
        Some(Initialiser(&object.0[..end]))
    }

    /// The length of the array.
    pub fn length(self, module: &'a Module) -> Option<u32> {
        match *self.allocation(module)?.0.0 {
            [.., ConstStep::Apply(Op::ArrayNewFixed, Imm::Fixed(_, count))] => Some(count),
            [
                ..,
                ConstStep::Push(Const::I32(count)),
                ConstStep::Apply(Op::ArrayNew | Op::ArrayNewDefault, _),
            ] => Some(count as u32),
            _ => None,
        }
    }
}

/// The length of the array that `inst` makes, if it makes one and the length is constant.
pub fn constant_length(func: &Function, inst: Value) -> Option<u32> {
    match func.op(inst) {
        Op::ArrayNewFixed => Some(func.args(inst).len() as u32),
        Op::ArrayNew | Op::ArrayNewDefault | Op::ArrayNewData | Op::ArrayNewElem => {
            func.as_i32(func.resolve(*func.args(inst).last()?)).map(|count| count as u32)
        }
        _ => None,
    }
}

/// The very type of the object that `value` refers to, if its allocation is in sight.
#[inline]
pub fn exact_type(module: &Module, func: &Function, value: Value) -> Option<TypeId> {
    allocated_type(func.op(value), func.imm(value))
        .or_else(|| Some(Initialiser::of(module, func, value)?.allocation(module)?.1))
}

/// What a read with this operator and immediate gives of a constant that was stored.
pub fn read_back(module: &Module, op: Op, imm: Imm, stored: Const) -> Const {
    let (Const::I32(number), Some(bits)) = (stored, module.packed_bits(imm)) else { return stored };
    let on_top = number << (32 - bits);
    Const::I32(match op {
        Op::StructGetS | Op::ArrayGetS => on_top >> (32 - bits),
        _ => (on_top as u32 >> (32 - bits)) as i32,
    })
}
