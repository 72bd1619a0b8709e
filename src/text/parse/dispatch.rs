//! Gives each loop that has several entries a single one: a dispatcher that jumps on.
//!
//! Take the children of one block in the dominator tree, and draw an arrow from one to another
//! where the first dominates a predecessor of the second. Control flow is reducible exactly when no
//! such arrows form a cycle. So each strongly connected set of siblings gets one dispatcher, and
//! the edges into the set go there instead. Every block keeps its dominators, so no value needs
//! repair, and none is duplicated. Finding the sets takes one pass, however deeply loops nest.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::{
    Cfg, Dominators, EdgeRef, verify_declarations, verify_ignoring_reducibility,
};
use crate::ir::{Block, Cases, Const, Edge, Function, Imm, Module, Op, Type, Values};

/// An entry of a loop, with the edges to it from blocks that it does not dominate.
struct Entry {
    block: Block,
    edges: Vec<EdgeRef>,
}

/// Repairs every function that is valid in all other respects. The rest are left as they were
/// written, so that the verifier's complaint is about the text.
pub fn make_reducible(module: &mut Module) {
    let bodies: Vec<_> = module.bodies().collect();
    let found = bodies.into_par_iter().map(|(id, func)| (id, func, irreducible_loops(func)));
    let found: Vec<_> = found.filter(|(_, _, loops)| !loops.is_empty()).collect();
    if found.is_empty() || verify_declarations(module).is_err() {
        return;
    }
    let valid = found.into_iter().filter_map(|(id, func, loops)| {
        verify_ignoring_reducibility(module, id, func).is_ok().then_some((id, loops))
    });
    for (id, loops) in valid.collect::<Vec<_>>() {
        let func = module.funcs[id].body.as_deref_mut().expect("the loops were found in a body");
        let mut previous = func.block_map(func.entry());
        func.block_ids().windows(2).for_each(|pair| previous[pair[1]] = pair[0]);
        for entries in loops {
            add_dispatcher(func, previous[entries[0].block], &entries);
        }
    }
}

/// The entries of each loop that has several, in source order.
fn irreducible_loops(func: &Function) -> Vec<Vec<Entry>> {
    // The parser numbers blocks in source order.
    if func.blocks().all(|block| func[block].edges().iter().all(|edge| edge.target > block)) {
        return Vec::new();
    }
    let cfg = Cfg::compute(func);
    let dominators = Dominators::compute(func, &cfg);
    let entering = |block| {
        let (edges, dominators) = (cfg.incoming(block).iter().copied(), &dominators);
        edges.filter(move |edge| !dominators.dominates(block, edge.from))
    };
    let is_entered_backwards =
        |&block: &Block| entering(block).any(|edge| cfg.is_back_edge(edge.from, block));
    if !cfg.reverse_postorder().iter().any(is_entered_backwards) {
        return Vec::new();
    }
    let sets = kosaraju_scc(&sibling_graph(func, &dominators)).into_iter();
    let loops = sets.map(|mut set| {
        set.sort_unstable();
        let blocks = set.into_iter().map(|node| Block::from_u32(node.index() as u32));
        // An unwind edge cannot be redirected. If a loop is entered by one, it stays irreducible.
        let ordinary = blocks.filter(|&block| !func.is_pad(block));
        ordinary.map(|block| Entry { block, edges: entering(block).collect() }).collect::<Vec<_>>()
    });
    loops.filter(|entries| entries.len() > 1).collect()
}

fn sibling_graph(func: &Function, dominators: &Dominators) -> DiGraph<(), ()> {
    let mut depth = func.block_map(0);
    for &block in dominators.preorder() {
        depth[block] = dominators.parent(block).map_or(0, |parent| depth[parent] + 1);
    }
    let mut arrows = Vec::new();
    let mut ancestors = Vec::new();
    for &block in dominators.preorder() {
        ancestors.truncate(depth[block]);
        ancestors.push(block);
        for edge in func[block].edges() {
            let sibling = ancestors.get(depth[edge.target]);
            arrows.extend(sibling.map(|sibling| (sibling.as_u32(), edge.target.as_u32())));
        }
    }
    DiGraph::from_edges(arrows)
}

/// Assigns each parameter of each entry to one of the dispatcher's, and returns the types of those.
/// Entries share them. They are nullable, so that an edge has a value for those it does not use.
fn share_params(func: &Function, entries: &[Entry]) -> (Vec<Type>, Vec<Vec<usize>>) {
    const SELECTOR: Type = Type::I32;
    let mut types = vec![SELECTOR];
    let mut nth_of_type = FxHashMap::default();
    let mut places_of = |entry: &Entry| {
        let mut seen: FxHashMap<Type, usize> = FxHashMap::default();
        let params = func[entry.block].params.iter();
        let places = params.map(|&param| {
            let ty = func.ty(param).or_null();
            let nth = *seen.entry(ty).and_modify(|count| *count += 1).or_default();
            *nth_of_type.entry((ty, nth)).or_insert_with(|| {
                types.push(ty);
                types.len() - 1
            })
        });
        places.collect()
    };
    let places = entries.iter().map(&mut places_of).collect();
    (types, places)
}

fn add_dispatcher(func: &mut Function, after: Block, entries: &[Entry]) {
    let (types, places) = share_params(func, entries);
    let dispatcher = func.add_block_after(after);
    func.names.blocks[dispatcher] = Some("dispatch".into());
    func.attribute_to(func.source(func[entries[0].block].terminator.inst));
    let params: Values = types.iter().map(|&ty| func.add_param(dispatcher, ty)).collect();
    let zero = |&ty: &Type| func.constant(Const::zero(ty).expect("the types have defaults"));
    let zeros: Values = types.iter().map(zero).collect();

    let mut onward = Vec::new();
    for (selector, (entry, places)) in (0..).zip(entries.iter().zip(&places)) {
        let selector = func.constant(Const::I32(selector));
        for edge in &entry.edges {
            let edge = edge.get_mut(func);
            let args = std::mem::replace(&mut edge.args, zeros.clone());
            edge.target = dispatcher;
            edge.args[0] = selector;
            places.iter().zip(args).for_each(|(&place, arg)| edge.args[place] = arg);
        }
        let args: Values = places.iter().map(|&place| params[place]).collect();
        onward.push(Edge::new(entry.block, &args));
    }
    func.terminate(dispatcher, Op::BrTable, &params[..1], Imm::None, onward);
    func[dispatcher].terminator.cases = Cases::Table((0..entries.len() as u32).collect());

    for (index, entry) in entries.iter().enumerate().rev() {
        let wanted: Vec<Type> = func[entry.block].params.iter().map(|&p| func.ty(p)).collect();
        if wanted.iter().any(|ty| ty.is_non_null()) {
            let casts = func.split_edge(dispatcher, index);
            for (position, &ty) in wanted.iter().enumerate().filter(|(_, ty)| ty.is_non_null()) {
                let nullable = func[casts].edges()[0].args[position];
                let cast = func.push(casts, Op::RefAsNonNull, &[nullable], Imm::None, &[ty]);
                func[casts].terminator.edges[0].args[position] = cast;
            }
        }
    }
    func.attribute_to(None);
}
