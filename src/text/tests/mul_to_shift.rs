//! Turns a multiplication by a power of two into a shift, whose constant is shorter.
//!
//! Both wrap, so the results are equal for every operand. Linear in instructions.

use crate::ir::{Const, Function, Imm, Op};
use crate::passes::{Changed, Context};

/// Runs the pass.
pub fn run(func: &mut Function, _context: &mut Context<'_>) -> Changed {
    let mut changed = Changed::NOTHING;
    for inst in func.insts().collect::<Vec<_>>() {
        if func.op(inst) == Op::I32Mul
            && let Some(factor) = func.as_i32(func.arg(inst, 1))
            && factor.count_ones() == 1
        {
            let distance = func.constant(Const::I32(factor.trailing_zeros() as i32));
            func.rewrite(inst, Op::I32Shl, &[func.arg(inst, 0), distance], Imm::None);
            changed |= Changed::VALUES;
        }
    }
    changed
}
