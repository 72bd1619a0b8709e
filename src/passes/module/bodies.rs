//! Changing all bodies in parallel.

use rustc_hash::FxHashMap;

use crate::ir::{FuncId, Function, Imm, Module, Op, Type};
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
    module.funcs[func].ty = module.types.intern_func(params, results);
}

/// Replaces each instruction that `is_lowered` by a call with the same operands. `build` makes the
/// callee, once for each operator and immediate. Returns the number of instructions replaced.
pub fn replace_by_helpers(
    module: &mut Module,
    is_lowered: impl Fn(Op) -> bool + Sync,
    build: impl Fn(&Module, Op, Imm) -> Function,
) -> u32 {
    let found = module
        .survey(|_, func| Vec::from_iter(func.insts().filter(|&inst| is_lowered(func.op(inst)))));
    let mut helpers: FxHashMap<(Op, Imm), FuncId> = FxHashMap::default();
    let mut count = 0;
    for (id, insts) in found.into_iter().filter(|(_, insts)| !insts.is_empty()) {
        let mut func = module.funcs[id].body.take().expect("it was searched");
        for inst in insts {
            let (op, imm) = (func.op(inst), func.imm(inst));
            let helper = *helpers.entry((op, imm)).or_insert_with(|| {
                let helper = module.add_function(build(module, op, imm));
                module.funcs[helper].name = Some(op.name().replace('.', "_"));
                helper
            });
            func.set_op(inst, Op::Call);
            func.set_imm(inst, Imm::Func(helper));
            count += 1;
        }
        module.funcs[id].body = Some(func);
    }
    count
}
