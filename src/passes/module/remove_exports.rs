//! Removes the exports whose names match a pattern of the argument `remove-exports`.

use crate::ir::Module;
use crate::passes::arguments::matches;
use crate::passes::{ModuleContext, Pass};
use crate::{Error, Warning};

pub const PASS: Pass = Pass::module("remove-exports", "Removes the exports that are listed", run)
    .preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let patterns = cx.settings.args.list("remove-exports");
    if patterns.is_empty() {
        cx.warnings.push(Warning::new("no export is listed in `--pass-arg remove-exports@NAME`"));
    }
    let before = module.exports.len();
    module.exports.retain(|export| !patterns.iter().any(|pattern| matches(pattern, &export.name)));
    cx.rewrites += (before - module.exports.len()) as u32;
    Ok(())
}
