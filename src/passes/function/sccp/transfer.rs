//! What an instruction or a branch does when some of its operands are known.
//!
//! Every answer here holds for *any* value of the operands that are not known. So forgetting an
//! operand can only lose an answer, never change it, and the solver stays monotone.

use smallvec::SmallVec;

use crate::analysis::facts::{self, IntFacts};
use crate::ir::Op::{self, *};
use crate::ir::{Const, Folded, Function, Imm, Module, Terminator, Value};

/// Folds `inst`, given the operands that `known` has a constant for.
#[inline]
pub(super) fn instruction(
    module: &Module,
    func: &Function,
    inst: Value,
    known: impl Fn(Value) -> Option<Const>,
) -> Folded {
    let (op, args) = (func.op(inst), func.args(inst));
    let prefix: SmallVec<[Const; 4]> = args.iter().map_while(|&arg| known(arg)).collect();
    if prefix.len() == args.len() {
        return module.evaluate(op, func.imm(inst), &prefix);
    }
    let result = match (args, &prefix[..]) {
        (&[a, b, test], _) if op == Select => match known(test) {
            Some(test) => known(if test.is_zero() { b } else { a }),
            None => known(a).filter(|&a| known(b) == Some(a)),
        },
        (_, [Const::Null(_), ..]) if op.dereferenced(args.len()).next() == Some(0) => {
            return Folded::Trap;
        }
        (&[_, _], &[left]) => absorbed_by_left(op, left),
        (&[_, right], []) => match known(right) {
            Some(right) if op.is_division() && right.is_zero() => return Folded::Trap,
            right => right.and_then(|right| absorbed_by_left(op.mirrored()?, right)),
        },
        _ => None,
    };
    result.map_or(Folded::Unknown, Folded::Value)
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

/// The edge that a branch on the constant `input` takes.
pub(super) fn edge_taken(
    module: &Module,
    func: &Function,
    terminator: &Terminator,
    input: Const,
) -> Option<u32> {
    let takes_first = match (func.op(terminator.inst), func.imm(terminator.inst), input) {
        (BrIf | BrTable, _, Const::I32(number)) => {
            return facts::edge_taken(terminator, IntFacts::exactly(number.into()))
                .map(|edge| edge as u32);
        }
        (BrOnNull, ..) => matches!(input, Const::Null(_)),
        (BrOnCast, Imm::Cast(_, to), _) => module.passes_cast(input, to)?,
        _ => return None,
    };
    Some(if takes_first { 0 } else { 1 })
}
