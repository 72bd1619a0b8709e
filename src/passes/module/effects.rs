//! Records in [`Func::effects`](crate::ir::Func::effects) the most that a call to each function can do.
//!
//! A summary is the union of the function's own effects and those of its callees. Any loop or
//! recursion may diverge, and imports and indirect calls may do anything. A start function that
//! does nothing is no longer started. Linear.

use super::bodies::survey;
use crate::Error;
use crate::analysis::CallGraph;
use crate::ir::{Effects, Function, ImmKind, Module, Op};
use crate::passes::ModuleContext;

/// What does not outlast the callee's frame.
const LOCAL: Effects =
    Effects::CONTROL.union(Effects::PINNED).union(Effects::READ_VAR).union(Effects::WRITE_VAR);

/// Runs the pass.
pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let graph = CallGraph::compute(module);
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
        component.iter().for_each(|&func| module.funcs[func].effects = Effects::PURE);
        callees().for_each(|callee| summary |= module.funcs[callee].effects);
        for body in component.iter().filter_map(|&func| module.funcs[func].body.as_deref()) {
            summary = add_own_effects(module, body, summary);
        }
        for &func in &component {
            module.funcs[func].effects = summary;
            cx.rewrites += u32::from(summary != Effects::CALL);
        }
    }
    module.start.take_if(|start| module.funcs[*start].effects.is_erasable());
    Ok(())
}

/// Adds the effects of everything but the direct calls.
fn add_own_effects(module: &Module, func: &Function, mut effects: Effects) -> Effects {
    // Slots become memory below a stack pointer, which may overflow.
    if effects == Effects::CALL || !func.slots.is_empty() {
        return Effects::CALL;
    }
    // Every loop has an edge that leads back in source order.
    let mut is_passed = func.block_map(false);
    for block in func.blocks() {
        is_passed[block] = true;
        if func[block].edges().iter().any(|edge| is_passed[edge.target]) {
            effects |= Effects::DIVERGE;
        }
        for inst in
            func[block].all_insts().filter(|&inst| func.op(inst).imm_kind() != ImmKind::Func)
        {
            effects |= module.effects(func, inst);
        }
        if effects.contains(Effects::CALL) {
            break;
        }
    }
    effects.without(LOCAL)
}

fn never_returns(func: &Function) -> bool {
    func.blocks()
        .map(|block| func.terminator_op(block))
        .all(|op| op != Op::Return && !op.is_tail_call())
}
