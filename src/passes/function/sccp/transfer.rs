//! What an instruction or a branch does, given what is known of its operands.
//!
//! Every answer here holds for *all* the values that those states allow.

use smallvec::SmallVec;

use super::Lattice;
use crate::analysis::facts::{self, IntFacts, is_int};
use crate::ir::Op::{self, *};
use crate::ir::{Const, Folded, Function, Imm, Module, Terminator, Type, Value};

/// What an instruction does.
pub(super) enum Outcome {
    /// It gives a member of this. If that is a constant, it does nothing else.
    One(Lattice),
    /// It gives these two results, and does nothing else.
    Pair(Const, Const),
    Trap,
}

/// Evaluates `inst` on these operands.
pub(super) fn instruction(
    module: &Module,
    func: &Function,
    inst: Value,
    operands: &[Lattice],
) -> Outcome {
    Outcome::One(match (func.op(inst), operands) {
        (Select, &[a, b, test]) => match test.int(Type::I32).truth() {
            Some(holds) => operands[usize::from(!holds)],
            None => a.join(b),
        },
        _ => match fold(module, func, inst, operands) {
            Folded::Value(constant) => Lattice::Constant(constant),
            Folded::Pair(low, high) => return Outcome::Pair(low, high),
            Folded::Trap => return Outcome::Trap,
            Folded::Unknown => range(module, func, inst, operands).unwrap_or(Lattice::Any),
        },
    })
}

/// What follows from the operands that are constant.
fn fold(module: &Module, func: &Function, inst: Value, operands: &[Lattice]) -> Folded {
    let known = |state: &Lattice| if let Lattice::Constant(c) = *state { Some(c) } else { None };
    let (op, prefix) = (func.op(inst), operands.iter().map_while(known));
    let prefix: SmallVec<[Const; 4]> = prefix.collect();
    if prefix.len() == operands.len() {
        return module.evaluate(op, func.imm(inst), &prefix);
    }
    let result = match (operands, &prefix[..]) {
        (_, [Const::Null(_), ..]) if op.dereferenced(operands.len()).next() == Some(0) => {
            return Folded::Trap;
        }
        ([_, _], &[left]) => absorbed_by_left(op, left),
        ([_, right], []) => match known(right) {
            Some(right) if op.is_division() && right.is_zero() => return Folded::Trap,
            right => right.and_then(|right| absorbed_by_left(op.mirrored()?, right)),
        },
        _ => None,
    };
    result.map_or(Folded::Unknown, Folded::Value)
}

/// What follows from the bits and ranges of the operands.
fn range(module: &Module, func: &Function, inst: Value, operands: &[Lattice]) -> Option<Lattice> {
    let (op, ty) = (func.op(inst), Some(func.ty(inst)).filter(|&ty| is_int(ty))?);
    let operand = |index: usize| operands[index].int(func.ty(func.args(inst)[index]));
    let facts = facts::transfer(module, func, inst, operand)?;
    let is_of_use = match facts.constant() {
        Some(_) => !op.is_division() || operand(1).min > 0,
        // That a test gives 0 or 1 is evident.
        None => !op.is_boolean(),
    };
    is_of_use.then(|| Lattice::of_int(ty, facts))
}

/// The operand that `inst` gives back as it is, doing nothing else.
pub(super) fn given_back(func: &Function, inst: Value, operands: &[Lattice]) -> Option<Value> {
    let int = |index: usize| operands[index].int(func.ty(func.args(inst)[index]));
    let fits = |bits| int(0).join(IntFacts::signed(bits)) == IntFacts::signed(bits);
    let index = match func.op(inst) {
        Select => usize::from(!int(2).truth()?),
        I32And | I64And if int(0).ones & int(1).zeros == 0 => 0,
        I32RemU | I64RemU if int(0).umax < int(1).umin => 0,
        I32Extend8S | I64Extend8S if fits(8) => 0,
        I32Extend16S | I64Extend16S if fits(16) => 0,
        _ => return None,
    };
    Some(func.args(inst)[index])
}

/// The result of a binary operator, if its left operand alone decides it.
fn absorbed_by_left(op: Op, left: Const) -> Option<Const> {
    let number = match left {
        Const::I32(number) => number.into(),
        Const::I64(number) => number,
        Const::V128(bytes) if bytes == [0; 16] => 0,
        Const::V128(bytes) if bytes == [0xff; 16] => -1,
        _ => return None,
    };
    match (op, number) {
        (I32Mul | I64Mul | I16x8Mul | I32x4Mul | I64x2Mul | I32And | I64And | V128And, 0)
        | (I32Shl | I64Shl | I32ShrU | I64ShrU, 0)
        | (I32ShrS | I64ShrS | I32Rotl | I64Rotl | I32Rotr | I64Rotr, 0 | -1)
        | (I32Or | I64Or | V128Or, -1) => Some(left),
        (I32LeU | I64LeU, 0) | (I32GeU | I64GeU, -1) => Some(Const::I32(1)),
        (I32GtU | I64GtU, 0) | (I32LtU | I64LtU, -1) => Some(Const::I32(0)),
        _ => None,
    }
}

/// The edge that a branch on `input` takes.
pub(super) fn edge_taken(
    module: &Module,
    func: &Function,
    terminator: &Terminator,
    input: Lattice,
) -> Option<u32> {
    let takes_first = match (func.op(terminator.inst), func.imm(terminator.inst), input) {
        (BrIf | BrTable, ..) => {
            return facts::edge_taken(terminator, input.int(Type::I32)).map(|edge| edge as u32);
        }
        (BrOnNull, _, Lattice::Constant(input)) => matches!(input, Const::Null(_)),
        (BrOnNull, _, Lattice::Objects(input)) if input.nullable != input.has_objects() => {
            input.nullable
        }
        (BrOnCast, Imm::Cast(_, to), Lattice::Constant(input)) => module.passes_cast(input, to)?,
        _ => return None,
    };
    Some(if takes_first { 0 } else { 1 })
}
