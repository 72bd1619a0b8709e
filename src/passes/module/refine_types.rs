//! Narrows the reference types of private parameters, results and globals to what flows into them.
//!
//! The function passes then remove the casts and null checks that the narrower types decide. Only
//! modules that use GC are changed. Linear, times the depth of the type hierarchy.

use cranelift_entity::PrimaryMap;

use super::bodies::{edit, set_signature};
use super::flow::{Binding, Place, Places, Source, solve};
use crate::Error;
use crate::analysis::{CallGraph, Cfg, host_visible};
use crate::ir::{ConstExpr, ConstStep, Features, FuncId, Function, GlobalId, Imm, Module, Op};
use crate::ir::{Type, TypeList};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("refine-types", "Narrows parameter, result and global types", run)
        .preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if !module.features.contains(Features::GC) {
        return Ok(());
    }
    edit(module, cx, |module, _, func| narrow_merges(module, func));
    let graph = CallGraph::compute(module);
    let places = Places::new(module);
    let types = narrowest_types(module, &graph, &places);
    let narrows = |place| types[place] != places.types[place];

    edit(module, cx, |_, id, func| {
        let mut changed = Changed::NOTHING;
        for (value, place) in accesses(&graph, &places, id, func).0 {
            if func.ty(value) != types[place] {
                func.set_type(value, types[place]);
                changed |= Changed::VALUES;
            }
        }
        func.result_types = places.results(id).map(|place| types[place]).collect();
        changed
    });
    for func in module.funcs.keys() {
        if places.params(func).chain(places.results(func)).any(narrows) {
            let params: TypeList = places.params(func).map(|place| types[place]).collect();
            let results: TypeList = places.results(func).map(|place| types[place]).collect();
            set_signature(module, func, &params, &results);
        }
    }
    module.globals.iter_mut().for_each(|(id, global)| global.ty = types[places.global(id)]);
    Ok(())
}

/// Narrows block parameters to their arguments, so that a wide local hides nothing from the solver.
fn narrow_merges(module: &Module, func: &mut Function) -> Changed {
    let mut changed = Changed::NOTHING;
    let merges_references = |block| func[block].params.iter().any(|&p| func.ty(p).is_reference());
    if !func.blocks().skip(1).any(merges_references) {
        return changed;
    }
    let cfg = Cfg::compute(func);
    for &block in &cfg.reverse_postorder()[1..] {
        for index in 0..func[block].params.len() {
            let param = func[block].params[index];
            let args = cfg.incoming(block).iter().map(|edge| edge.get(func).args[index]);
            let types = args.filter(|&arg| arg != param).map(|arg| func.ty(arg));
            let joined = types.reduce(|a, b| module.types.join(a, b).unwrap_or(func.ty(param)));
            if let Some(ty) = joined.filter(|&ty| ty != func.ty(param)) {
                func.set_type(param, ty);
                changed |= Changed::VALUES;
            }
        }
    }
    changed
}

fn narrowest_types(module: &Module, graph: &CallGraph, places: &Places) -> PrimaryMap<Place, Type> {
    let in_bodies = module.survey(|id, func| {
        let (reads, writes) = accesses(graph, places, id, func);
        places.flows(module, id, func, (&reads, &writes), |value| func.ty(value), |ty| ty)
    });
    let declared = |place| (Source::Fact(places.types[place]), place);
    let mut flows: Vec<_> = in_bodies.values().flatten().copied().collect();
    flows.extend(places.public(graph).map(declared));
    let visible = host_visible::<GlobalId>(module);
    for (id, global) in &module.globals {
        let place = places.global(id);
        let init = global.init.as_ref().filter(|_| !visible[id]);
        let source = init.and_then(|init| initial_type(module, places, init));
        flows.push(source.map_or(declared(place), |source| (source, place)));
    }
    flows.retain(|&(_, place)| places.types[place].is_reference());

    let join = |a, b| module.types.join(a, b).expect("both fit the type of the place");
    // A place that nothing reaches keeps its type, which those that it feeds must then allow.
    let reached = solve(places, flows.iter().copied(), join);
    flows.extend(places.types.keys().filter(|&place| reached[place].is_none()).map(declared));
    let types = solve(places, flows.into_iter(), join);
    places.types.iter().map(|(place, &ty)| types[place].unwrap_or(ty)).collect()
}

/// The values that a function reads from places, and those that it writes to them.
fn accesses(
    graph: &CallGraph,
    places: &Places,
    id: FuncId,
    func: &Function,
) -> (Vec<Binding>, Vec<Binding>) {
    let (mut reads, mut writes) = (places.reads(graph, id, func), places.writes(graph, id, func));
    for inst in func.insts() {
        match (func.imm(inst), func.args(inst)) {
            (Imm::Global(global), &[value]) => writes.push((value, places.global(global))),
            (Imm::Global(global), _) => reads.push((inst, places.global(global))),
            _ => {}
        }
    }
    (reads, writes)
}

fn initial_type(module: &Module, places: &Places, init: &ConstExpr) -> Option<Source<Type>> {
    Some(match *init.steps().last()? {
        ConstStep::Push(constant) => Source::Fact(constant.ty()),
        ConstStep::Apply(Op::GlobalGet, Imm::Global(global)) => {
            Source::Place(places.global(global))
        }
        ConstStep::Apply(_, Imm::Type(ty) | Imm::Fixed(ty, _)) => {
            Source::Fact(module.allocated(ty).non_null().into())
        }
        ConstStep::Apply(..) => return None,
    })
}
