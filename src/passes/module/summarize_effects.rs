//! Records the [`summaries`] of all functions. A start function that does nothing is no longer started.

use crate::Error;
use crate::analysis::summaries;
use crate::ir::{Effects, Module};
use crate::passes::{ModuleContext, Pass};

pub const PASS: Pass = Pass::module("summarize-effects", "Finds what each function can do", run)
    .preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    summaries::refresh(module);
    let known = module.bodies().filter(|(id, _)| module.funcs[*id].effects != Effects::CALL);
    cx.rewrites += known.count() as u32;
    module.start.take_if(|start| module.funcs[*start].effects.is_erasable());
    Ok(())
}
