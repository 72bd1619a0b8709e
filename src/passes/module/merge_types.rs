//! In a closed world, merges the types that nothing tells apart, and makes the others final if it can.
//!
//! Only a test, a cast or an indirect call sees which type a value has. So a type that none asks for can
//! become its supertype, if it adds nothing to that, or a sibling that looks the same. A struct type that
//! is never created and has one subtype can become that subtype. Either way every subtype relation still
//! holds, so the code stays valid. Analyses lose by this, so it runs late. Linear.

use cranelift_entity::SecondaryMap;

use super::type_graph::{Identity, TypeGraph};
use crate::Error;
use crate::analysis::type_uses::Usage;
use crate::ir::{Composite, Module, TypeId};
use crate::passes::{ModuleContext, Pass};

/// A merge can make the types that mention either side look alike in turn.
const ROUNDS: usize = 3;

pub const PASS: Pass = Pass::module("merge-types", "Merges types that nothing tells apart", run);

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if !cx.settings.assume.closes(module) {
        return Ok(());
    }
    let mut graph = TypeGraph::closed(module);
    let ids = Vec::from_iter(graph.types.keys().filter(|&id| graph.remains(id)));
    let private = Vec::from_iter(ids.iter().copied().filter(|&id| !graph.types[id].is_pinned));
    for &id in &private {
        let entry = &mut graph.types[id];
        let is_asked_for = entry.usage.has(Usage::TESTED)
            || entry.usage.has(Usage::DEMANDED) && !cx.settings.assume.traps_never_happen;
        if !is_asked_for {
            entry.identity = entry.identity.min(Identity::Shared);
        }
    }
    let mut is_created = SecondaryMap::new();
    ids.iter().for_each(|&id| is_created[id] = graph.types[id].usage.has(Usage::CREATED));
    for &id in std::iter::repeat_n(&private, ROUNDS).flatten() {
        if let Some(supertype) = graph.remains(id).then(|| adds_nothing_to(&graph, id)).flatten() {
            is_created[supertype] |= is_created[id];
            merge(&mut graph, id, supertype);
        }
    }

    let mut subtypes = SecondaryMap::<TypeId, Vec<TypeId>>::new();
    for &id in private.iter().filter(|&&id| graph.remains(id)) {
        graph.types[id]
            .def
            .supertype
            .inspect(|&supertype| subtypes[graph.find(supertype)].push(id));
    }
    for &id in &private {
        let def = &mut graph.types[id].def;
        def.is_final = subtypes[id].is_empty();
        if let (&[only], Composite::Struct(_)) = (&subtypes[id][..], &def.composite)
            && !is_created[id]
        {
            graph.types[only].def.supertype = def.supertype;
            merge(&mut graph, id, only);
        }
    }
    graph.install(module);
    cx.rewrites += (ids.len() as u32).saturating_sub(module.types.count());
    Ok(())
}

/// The supertype of `id`, if nothing tells the two apart.
fn adds_nothing_to(graph: &TypeGraph, id: TypeId) -> Option<TypeId> {
    let entry = &graph.types[id];
    let supertype = graph.find(entry.def.supertype.filter(|_| entry.identity != Identity::Unique)?);
    (graph.resolved(id).composite == graph.resolved(supertype).composite).then_some(supertype)
}

fn merge(graph: &mut TypeGraph, id: TypeId, into: TypeId) {
    graph.types[id].merged_into = Some(into);
    graph.types[into].identity = graph.types[into].identity.max(graph.types[id].identity);
}
