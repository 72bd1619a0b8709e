//! `promote`: turns variables into values and block parameters, by [SSA construction](crate::analysis::promote_variables).
//!
//! Lifting has done that for wasm, so this is for IR that was written by hand. Linear, by a work budget.

use crate::ir::{Function, Op};
use crate::passes::{Changed, Context, Pass};

pub const PASS: Pass =
    Pass::function("promote", "Turn variables into values and block parameters", run)
        .preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if func.vars.is_empty() {
        return Changed::NOTHING;
    }
    let size = |func: &Function| {
        let accesses =
            func.insts().filter(|&inst| matches!(func.op(inst), Op::VarGet | Op::VarSet));
        func.vars.len() + accesses.count()
    };
    let before = size(func);
    cx.promote_variables(func);
    if size(func) < before { Changed::VALUES } else { Changed::NOTHING }
}
