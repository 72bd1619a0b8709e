//! Turns each sign extension into a shift left and an arithmetic shift right. Linear.

use super::bodies::edit;
use crate::Error;
use crate::ir::{Cursor, Features, Imm, Module, Op};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass = Pass::module("lower-sign-ext", "Turns sign extension into shifts", run);

pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    edit(module, cx, |module, _, func| lower(&mut Cursor::new(module, func)));
    super::retarget::withdraw(module, Features::SIGN_EXTENSION)
}

fn lower(func: &mut Cursor<'_>) -> Changed {
    let mut changed = Changed::NOTHING;
    for block in func.block_ids() {
        for position in 0..func[block].insts().len() {
            let inst = func.goto(block, position);
            if let Some((right, distance)) = shift(func.op(inst)) {
                let raised = func.insert_with_int(Op::I32Shl, func.arg(inst, 0), distance);
                func.rewrite(inst, right, &[raised, func.arg(raised, 1)], Imm::None);
                changed |= Changed::VALUES;
            }
        }
    }
    changed
}

fn shift(op: Op) -> Option<(Op, i64)> {
    Some(match op {
        Op::I32Extend8S => (Op::I32ShrS, 24),
        Op::I32Extend16S => (Op::I32ShrS, 16),
        Op::I64Extend8S => (Op::I64ShrS, 56),
        Op::I64Extend16S => (Op::I64ShrS, 48),
        Op::I64Extend32S => (Op::I64ShrS, 32),
        _ => return None,
    })
}
