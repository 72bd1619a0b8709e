//! Reading and changing all bodies in parallel.

use cranelift_entity::{EntityRef, PrimaryMap};
use rayon::prelude::*;

use crate::ir::{FuncId, Function, Module, Op, Type, Value};
use crate::passes::{Changed, ModuleContext, tidy};

/// What `job` says of each body. Imports get the default.
pub fn survey<R: Default + Send>(
    module: &Module,
    job: impl Fn(FuncId, &Function) -> R + Sync,
) -> PrimaryMap<FuncId, R> {
    let funcs = module.funcs.values().as_slice().par_iter().enumerate();
    let results = funcs.map(|(index, func)| match &func.body {
        Some(body) => job(FuncId::new(index), body),
        None => R::default(),
    });
    results.collect::<Vec<R>>().into()
}

/// Runs `job` on each body. Those that it changes are tidied, counted and marked as unsettled.
pub fn edit(
    module: &mut Module,
    cx: &mut ModuleContext<'_>,
    job: impl Fn(&Module, FuncId, &mut Function) -> Changed + Sync,
) {
    let changes = module.for_each_body(|module, id, body| {
        let changed = job(module, id, body);
        tidy(body, changed);
        changed
    });
    for (id, changed) in changes {
        module.funcs[id].settled &= !changed.any();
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

/// The `return` instructions of `func`.
pub fn returns(func: &Function) -> impl Iterator<Item = Value> {
    let terminators = func.blocks().map(|block| func[block].terminator.inst);
    terminators.filter(|&inst| func.op(inst) == Op::Return)
}
