//! Cleans up after Emscripten, which has by now read what the linker left for it. Linear.
//!
//! The JavaScript of `EM_ASM` and `EM_JS` lies in the data, between exported addresses: both go. An
//! `invoke_*` import calls a table entry inside a JavaScript `try`, which is needless where the entry
//! cannot throw. Emscripten never changes the entries that the module came with.

use std::ops::Range;

use super::bodies::edit;
use crate::Error;
use crate::analysis::segments::{as_address, passive_places};
use crate::analysis::tables::first_entries;
use crate::analysis::{CallGraph, CallSite, summaries};
use crate::ir::{
    Cursor, Effects, FuncId, Function, GlobalId, Imm, MemoryId, Mode, Module, Space, TableId,
};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("post-emscripten", "Removes what only Emscripten's linker needed", run);

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    // The loader reads a side module's JavaScript from its memory.
    let is_side = cx.settings.args.has("post-emscripten-side-module");
    let before = module.exports.len();
    for part in ["asm", "js", "lib_deps"] {
        let ends = ["start", "stop"].map(|end| format!("__{end}_em_{part}"));
        if let [Some(start), Some(stop)] =
            ends.each_ref().map(|name| exported_address(module, name))
            && (!is_side || part == "lib_deps")
        {
            erase(module, start..stop);
        }
        module.exports.retain(|export| !ends.contains(&export.name) || is_side && part == "asm");
    }
    module.exports.retain(|export| {
        !export.name.starts_with("__em_lib_deps_")
            && (is_side || !export.name.starts_with("__em_js__"))
    });
    cx.rewrites += (before - module.exports.len()) as u32;
    call_directly(module, cx);
    Ok(())
}

fn exported_address(module: &Module, name: &str) -> Option<u64> {
    let export = module.exports.iter().find(|it| it.name == name && it.space == Space::Global)?;
    as_address(module.global_value(GlobalId::from_u32(export.index))?)
}

/// Zeroes the data at these addresses. In relocatable code they count from `__memory_base`.
fn erase(module: &mut Module, range: Range<u64>) {
    let passive = passive_places(module);
    for id in module.datas.keys() {
        let place = match &module.datas[id].mode {
            Mode::Active(memory, offset) => match module.fold_const_expr(offset) {
                Some(address) => as_address(address).map(|start| (*memory, start)),
                None => (offset.steps().len() == 1).then_some((*memory, 0)),
            },
            _ => passive[id],
        };
        let Some((_, start)) = place.filter(|place| place.0 == MemoryId::from_u32(0)) else {
            continue;
        };
        let bytes = &mut module.datas[id].bytes;
        let [from, to] =
            [range.start, range.end].map(|at| at.saturating_sub(start).min(bytes.len() as u64));
        bytes[from as usize..to.max(from) as usize].fill(0);
    }
}

fn call_directly(module: &mut Module, cx: &mut ModuleContext<'_>) {
    let is_invoke = |module: &Module, id: FuncId| {
        let import = module.funcs[id].import.as_ref();
        import.is_some_and(|it| it.module == "env" && it.field.starts_with("invoke_"))
    };
    if !module.funcs.keys().any(|id| is_invoke(module, id)) {
        return;
    }
    summaries::refresh(module);
    let (graph, entries) = (CallGraph::compute(module), first_entries(module));
    let target = |module: &Module, func: &Function, site: &CallSite| {
        let index = as_address(func.as_const(*func.args(site.inst).first()?)?)?;
        let callee = *entries.get(&(TableId::from_u32(0), index))?;
        let (outer, inner) = (module.signature(site.callee), module.signature(callee));
        let fits = outer.params[1..] == inner.params[..] && outer.results == inner.results;
        (fits && !module.funcs[callee].effects.contains(Effects::THROW)).then_some(callee)
    };
    edit(module, cx, |module, id, func| {
        let (mut func, mut changed) = (Cursor::new(module, func), Changed::NOTHING);
        for site in graph.sites(id).iter().filter(|site| is_invoke(module, site.callee)) {
            if let Some(callee) = target(module, &func, site) {
                let (op, args) = (func.op(site.inst), func.operands(site.inst));
                func.rewrite(site.inst, op, &args[1..], Imm::Func(callee));
                changed |= Changed::VALUES;
            }
        }
        changed
    });
}
