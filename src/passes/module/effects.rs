//! Records in [`Func::effects`](crate::ir::Func::effects) the most that a call to each function can do.
//!
//! A summary is the union of the function's own effects and those of its callees. Any loop or
//! recursion may diverge, and imports and indirect calls may do anything. A start function that
//! does nothing is no longer started. Linear.

use super::bodies::survey;
use crate::Error;
use crate::analysis::{CallGraph, Cfg};
use crate::ir::{Effects, Function, ImmKind, Module, Op};
use crate::passes::ModuleContext;

/// What does not outlast the callee's frame.
const LOCAL: Effects =
    Effects::CONTROL.union(Effects::PINNED).union(Effects::READ_VAR).union(Effects::WRITE_VAR);

/// Runs the pass.
pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let graph = CallGraph::compute(module);
    let own = survey(module, |_, body| own_effects(module, body));
    for (id, &never_returns) in &survey(module, |_, body| never_returns(body)) {
        module.funcs[id].never_returns = never_returns;
    }
    for component in graph.components() {
        if module.funcs[component[0]].import.is_some() {
            continue;
        }
        let callees =
            || component.iter().flat_map(|&func| graph.sites(func)).map(|site| site.callee);
        let is_recursive = component.len() > 1 || callees().any(|callee| callee == component[0]);
        let mut summary = if is_recursive { Effects::DIVERGE } else { Effects::PURE };
        for &func in &component {
            summary |= own[func];
            module.funcs[func].effects = Effects::PURE;
        }
        callees().for_each(|callee| summary |= module.funcs[callee].effects);
        for &func in &component {
            module.funcs[func].effects = summary;
            cx.rewrites += u32::from(summary != Effects::CALL);
        }
    }
    module.start.take_if(|start| module.funcs[*start].effects.is_erasable());
    Ok(())
}

/// The effects of everything but the direct calls.
fn own_effects(module: &Module, func: &Function) -> Effects {
    // Slots become memory below a stack pointer, which may overflow.
    let mut effects = if func.slots.is_empty() { Effects::PURE } else { Effects::CALL };
    for inst in func.insts().filter(|&inst| func.op(inst).imm_kind() != ImmKind::Func) {
        effects |= module.effects(func, inst);
        if effects.contains(Effects::CALL) {
            return Effects::CALL;
        }
    }
    if func.next_block(func.entry()).is_some() {
        let cfg = Cfg::compute(func);
        if func.blocks().any(|block| cfg.is_loop_header(block)) {
            effects |= Effects::DIVERGE;
        }
    }
    effects.without(LOCAL)
}

fn never_returns(func: &Function) -> bool {
    func.blocks()
        .map(|block| func.terminator_op(block))
        .all(|op| op != Op::Return && !op.is_tail_call())
}
