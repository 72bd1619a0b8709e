//! Replaces calls by the bodies of their callees.
//!
//! [`decisions`] decides every call at once, callees first. Each caller that will remain then expands its
//! calls from the top down, copying bodies as they were before the pass, so a chain of calls costs
//! its length and callers are independent of each other. Callees are left for `remove-unused`; one
//! that no call leads to any more loses its body at once, so that nothing optimizes it.

mod decisions;
mod profile;
mod slowdowns;
mod splice;
mod verdict;

use cranelift_entity::SecondaryMap;

use self::decisions::{Decisions, Thresholds};
use super::bodies::edit;
use crate::Error;
use crate::analysis::{CallGraph, CallSite};
use crate::ir::{Cursor, FuncId, Function, Module};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("inline", "Replaces calls by the callee's body where that pays", run)
        .preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let graph = CallGraph::compute(module);
    let decisions = Decisions::compute(module, &graph, &Thresholds::read(&cx.settings.args)?, cx);
    let mut templates = SecondaryMap::<FuncId, Option<Box<Function>>>::new();
    for id in module.funcs.keys().filter(|&id| decisions.is_inlined[id]) {
        templates[id] = if decisions.vanishes[id] {
            module.take_body(id)
        } else {
            module.funcs[id].body.clone()
        };
    }
    edit(module, cx, |module, id, func| {
        let mut changed = Changed::NOTHING;
        if decisions.vanishes[id] {
            return changed;
        }
        // Last first, so that splitting a block leaves the positions of the other calls as they are.
        let mut pending: Vec<CallSite> = decisions.chosen(id, graph.sites(id)).collect();
        let func = &mut Cursor::new(module, func);
        while let Some(site) = pending.pop() {
            let callee = templates[site.callee].as_ref().expect("an inlined function has a body");
            let copied_calls = splice::inline_call(func, site, callee);
            pending.extend(decisions.chosen(site.callee, &copied_calls));
            changed |= Changed::CONTROL_FLOW;
        }
        changed
    });
    Ok(())
}
