//! Turns each sign extension into a shift left and an arithmetic shift right. Linear.

use super::emit::Emitter;
use crate::Error;
use crate::ir::{Features, Function, Imm, Module, Op};
use crate::passes::ModuleContext;

pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    for (_, count) in module.for_each_body(|module, _, func| lower(module, func)) {
        cx.rewrites += count;
    }
    super::withdraw(module, Features::SIGN_EXTENSION)
}

fn lower(module: &Module, func: &mut Function) -> u32 {
    let mut count = 0;
    for block in func.block_ids() {
        for inst in std::mem::take(&mut func[block].insts) {
            if let Some((left, right, distance)) = shifts(func.op(inst)) {
                func.attribute_to(func.source(inst));
                let (operand, ty) = (func.arg(inst, 0), func.ty(inst));
                let mut emit = Emitter::new(module, func, block);
                let distance = emit.number(ty, distance);
                let raised = emit.op(left, &[operand, distance]);
                func.rewrite(inst, right, &[raised, distance], Imm::None);
                count += 1;
            }
            func[block].insts.push(inst);
        }
    }
    func.commit();
    count
}

fn shifts(op: Op) -> Option<(Op, Op, i64)> {
    Some(match op {
        Op::I32Extend8S => (Op::I32Shl, Op::I32ShrS, 24),
        Op::I32Extend16S => (Op::I32Shl, Op::I32ShrS, 16),
        Op::I64Extend8S => (Op::I64Shl, Op::I64ShrS, 56),
        Op::I64Extend16S => (Op::I64Shl, Op::I64ShrS, 48),
        Op::I64Extend32S => (Op::I64Shl, Op::I64ShrS, 32),
        _ => return None,
    })
}
