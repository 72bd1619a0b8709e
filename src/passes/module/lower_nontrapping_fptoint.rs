//! Turns each saturating conversion into a call to a function that checks the range first.
//!
//! The results are exact for every input, NaN and the infinities included. Linear.

use super::bodies::replace_by_helpers;
use crate::Error;
use crate::ir::{Const, Cursor, Edge, Features, Function, Imm, Module, Op, Type};
use crate::passes::{ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("lower-nontrapping-fptoint", "Guards conversions instead of saturating", run);

pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let is_lowered = |op| trapping_form(op).is_some();
    cx.rewrites += replace_by_helpers(module, is_lowered, |module, op, _| convert(module, op));
    super::retarget::withdraw(module, Features::SATURATING_FLOAT_TO_INT)
}

/// The conversion that traps out of range, and whether it is signed.
fn trapping_form(op: Op) -> Option<(Op, bool)> {
    Some(match op {
        Op::I32TruncSatF32S => (Op::I32TruncF32S, true),
        Op::I32TruncSatF32U => (Op::I32TruncF32U, false),
        Op::I32TruncSatF64S => (Op::I32TruncF64S, true),
        Op::I32TruncSatF64U => (Op::I32TruncF64U, false),
        Op::I64TruncSatF32S => (Op::I64TruncF32S, true),
        Op::I64TruncSatF32U => (Op::I64TruncF32U, false),
        Op::I64TruncSatF64S => (Op::I64TruncF64S, true),
        Op::I64TruncSatF64U => (Op::I64TruncF64U, false),
        _ => return None,
    })
}

fn convert(module: &Module, op: Op) -> Function {
    let (trapping, is_signed) = trapping_form(op).expect("only these are lowered");
    let signature = op.signature().expect("conversions have fixed types");
    let [from, to] = [signature.params[0], signature.results[0]].map(|ty| ty.to_type(Type::NONE));
    let bits = if to == Type::I64 { 64 } else { 32 };
    let (min, max) = if is_signed { (-1 << (bits - 1), !(-1 << (bits - 1))) } else { (0, -1) };
    let limit = (1u128 << (bits - u32::from(is_signed))) as f64;
    let (less, greater) =
        if from == Type::F64 { (Op::F64Lt, Op::F64Gt) } else { (Op::F32Lt, Op::F32Gt) };

    let mut func = Function::new(&[from], &[to]);
    let (entry, x) = (func.entry(), func.params()[0]);
    let [inside, outside] = [(); 2].map(|()| func.add_block());
    // At the lower bound itself, saturating and converting agree.
    let [lower, zero, upper] = [if is_signed { -limit } else { 0.0 }, 0.0, limit].map(|bound| {
        let narrow = Const::F32((bound as f32).to_bits());
        func.constant(if from == Type::F64 { Const::F64(bound.to_bits()) } else { narrow })
    });
    let mut cursor = Cursor::new(module, &mut func);
    let bounds = [
        cursor.insert(greater, &[x, lower], Imm::None),
        cursor.insert(less, &[x, upper], Imm::None),
    ];
    let fits = cursor.insert(Op::I32And, &bounds, Imm::None);
    cursor.branch(entry, fits, Edge::new(inside, &[]), Edge::new(outside, &[]));

    cursor.continue_in(inside);
    let converted = cursor.insert(trapping, &[x], Imm::None);
    cursor.ret(&[converted]);

    // NaN is neither above nor below zero.
    cursor.continue_in(outside);
    let [min, max, mut result] = [min, max, 0].map(|number| cursor.int(to, number));
    for (comparison, extreme) in
        [(greater, max), (less, min)].into_iter().take(1 + is_signed as usize)
    {
        let holds = cursor.insert(comparison, &[x, zero], Imm::None);
        result = cursor.insert(Op::Select, &[extreme, result, holds], Imm::None);
    }
    cursor.ret(&[result]);
    drop(cursor);
    func
}
