//! Turns a multiplication by a power of two into a shift, whose constant is shorter.
//!
//! Both wrap, so the results are equal for every operand. Linear in instructions.

use crate::ir::{Cursor, Function, Imm, Op, Type};
use crate::passes::{Changed, Context, Pass};

pub const PASS: Pass =
    Pass::function("mul-to-shift", "Shift instead of multiplying", run).preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut changed = Changed::NOTHING;
    let mut func = Cursor::new(cx.module, func);
    for block in func.block_ids() {
        for position in 0..func[block].insts().len() {
            let inst = func.goto(block, position);
            if let (Op::I32Mul, &[value, factor]) = (func.op(inst), func.args(inst))
                && let Some(factor) = func.as_i32(factor)
                && factor.count_ones() == 1
            {
                let distance = func.int(Type::I32, factor.trailing_zeros().into());
                func.rewrite(inst, Op::I32Shl, &[value, distance], Imm::None);
                changed |= Changed::VALUES;
            }
        }
    }
    changed
}
