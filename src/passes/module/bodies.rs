//! Changing all bodies in parallel.

use crate::ir::{FuncId, Function, Module, Type};
use crate::passes::{Changed, ModuleContext, tidy};

/// Runs `job` on each body. Those that it changes are tidied, counted and marked as unsettled.
pub fn edit(
    module: &mut Module,
    cx: &mut ModuleContext<'_>,
    job: impl Fn(&Module, FuncId, &mut Function) -> Changed + Sync,
) {
    let changes = module.for_each_body(|module, id, body| {
        let changed = job(module, id, body);
        tidy(body, changed);
        body.settled.take_if(|_| changed.any());
        changed
    });
    for (_, changed) in changes {
        cx.rewrites = cx.rewrites.saturating_add(changed.rewrites());
    }
}

/// Gives a private function the plain type with this signature.
pub fn set_signature(module: &mut Module, func: FuncId, params: &[Type], results: &[Type]) {
    let old = module.signature(func);
    if old.params != params || old.results != results {
        module.funcs[func].ty = module.types.intern_func(params, results);
    }
}
