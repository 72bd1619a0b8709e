//! Merges functions with the same type and the same body.
//!
//! Wasm cannot compare function references, but a host can. So a duplicate that is exported, or
//! whose reference may leave the module, stays: only the calls to it move, and it becomes a thunk
//! where that is smaller. Merging callees can make their callers identical, so the comparison is
//! repeated a bounded number of times, on the lists of callees alone. Linear.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::families::{Member, Part, families};
use super::thunks::{remove_functions, thunk};
use crate::Error;
use crate::analysis::cost::{self, Bytes};
use crate::analysis::{CallGraph, all_direct_calls, escaping_types, host_visible};
use crate::ir::{FuncId, Imm, Module};
use crate::passes::{ModuleContext, Pass, Remark};

/// How many levels of callers can become identical in one run.
const MAX_ROUNDS: usize = 12;

pub const PASS: Pass = Pass::module("merge-functions", "Merges identical functions", run);

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let originals = find_originals(module, &families(module));
    let duplicates: Vec<FuncId> = module.funcs.keys().filter(|&f| originals[f] != f).collect();
    if duplicates.is_empty() {
        return Ok(());
    }
    cx.rewrites += duplicates.len() as u32;
    let mut is_shared = SecondaryMap::new();
    duplicates.iter().for_each(|&func| is_shared[originals[func]] = true);
    for (_, func) in module.funcs.iter_mut().filter(|entry| is_shared[entry.0]) {
        func.body.iter_mut().for_each(|body| body.note_sharing());
    }
    let has_identity = observable_functions(module, cx.settings.assume.closes(module));
    for &func in &duplicates {
        module.funcs[originals[func]].is_removable &= module.funcs[func].is_removable;
    }
    if let Some(remarker) = cx.settings.remarks.of(PASS.name, module) {
        for &func in &duplicates {
            let same = format!("it is the same as `{}`", remarker.label(originals[func]));
            let stays =
                || Remark::missed("visible", format!("{same}, but the host can tell them apart"));
            remarker.add(
                func,
                if has_identity[func] { stays() } else { Remark::applied("merged", same) },
            );
        }
    }
    let (kept, dead): (Vec<_>, Vec<_>) = duplicates.iter().partition(|&&func| has_identity[func]);

    for &func in &kept {
        let (signature, body) = (module.signature(func), module.funcs[func].body.as_deref());
        let body = body.expect("a duplicate has a body");
        let break_even = cost::thunk(signature.params.len()) - cost::FUNCTION + cost::BODY;
        if body.insts().count() as Bytes > break_even
            || body.slots.is_empty() && Bytes::from((cx.encoded_size)(module, body)) > break_even
        {
            module.funcs[func].body =
                Some(Box::new(thunk(module, signature, originals[func], &[])));
        }
    }
    if !kept.is_empty() {
        module.for_each_body(|_, _, body| {
            let calls = all_direct_calls(body);
            let moved: Vec<_> =
                calls.filter(|call| originals[call.callee] != call.callee).collect();
            for call in moved {
                body.set_imm(call.inst, Imm::Func(originals[call.callee]));
            }
        });
    }
    remove_functions(module, &dead, |func| if has_identity[func] { func } else { originals[func] });
    Ok(())
}

/// For each function, the first one that does the same.
fn find_originals(module: &Module, families: &[Vec<Member>]) -> SecondaryMap<FuncId, FuncId> {
    let mut originals = SecondaryMap::with_default(FuncId::from_u32(0));
    module.funcs.keys().for_each(|func| originals[func] = func);
    let calls = |family: &[Member]| family[0].parts.iter().any(|p| matches!(p, Part::Callee(_)));
    for round in 0..MAX_ROUNDS {
        let mut merged = false;
        for family in families.iter().filter(|family| round == 0 || calls(family)) {
            let mut first_with: FxHashMap<Vec<Option<Part>>, FuncId> = FxHashMap::default();
            for &Member { id, ref parts } in family {
                if originals[id] != id {
                    continue;
                }
                // Calls to the function itself match each other.
                let canonical = parts.iter().map(|&part| match part {
                    Part::Callee(callee) if originals[callee] == id => None,
                    Part::Callee(callee) => Some(Part::Callee(originals[callee])),
                    constant => Some(constant),
                });
                let original = *first_with.entry(canonical.collect()).or_insert(id);
                originals[id] = original;
                merged |= original != id;
            }
        }
        if !merged {
            break;
        }
        // An original comes before its duplicates, so one sweep shortens every chain.
        module.funcs.keys().for_each(|func| originals[func] = originals[originals[func]]);
    }
    originals
}

/// The functions that the host may get a reference to.
fn observable_functions(module: &Module, is_closed: bool) -> SecondaryMap<FuncId, bool> {
    let (graph, escapes) = (CallGraph::compute(module), escaping_types(module, is_closed));
    let mut observable = host_visible(module);
    for (id, func) in &module.funcs {
        observable[id] |= !graph.is_private(id) && escapes[func.ty];
    }
    observable
}
