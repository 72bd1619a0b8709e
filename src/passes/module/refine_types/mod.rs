//! Narrows the reference types of private parameters, results and globals to what flows into them.
//!
//! The function passes then remove the casts and null checks that the narrower types decide. Only
//! modules that use GC are changed. In a closed world, so are private function types and [`fields`].
//! Linear, times the depth of the type hierarchy.

mod fields;

use cranelift_entity::PrimaryMap;

use self::fields::Fields;
use super::bodies::{edit, set_signatures};
use crate::Error;
use crate::analysis::value_flow::{Binding, Node, Nodes, Source, solve};
use crate::analysis::{CallGraph, Cfg, host_visible, mentions};
use crate::ir::Type;
use crate::ir::{ConstStep, Features, FuncId, Function, GlobalId, Imm, Module, Op};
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
    let is_closed = cx.settings.assume.closes(module);
    let mut nodes = Nodes::in_world(module, &graph, is_closed);
    let fields = is_closed.then(|| Fields::new(module, &mut nodes));
    let types = narrowest_types(module, &graph, &nodes, fields.as_ref());

    edit(module, cx, |_, id, func| {
        let mut changed = Changed::NOTHING;
        fields.iter().for_each(|_| fields::name_declared_types(func));
        for (value, node) in accesses(&graph, &nodes, fields.as_ref(), id, func).0 {
            if func.ty(value) != types[node] {
                func.set_type(value, types[node]);
                changed |= Changed::VALUES;
            }
        }
        func.result_types = nodes.results(id).map(|node| types[node]).collect();
        changed
    });
    module.globals.iter_mut().for_each(|(id, global)| global.ty = types[nodes.global(id)]);
    let narrowed = fields.map_or_else(Vec::new, |fields| fields.narrowed(module, &types));
    set_signatures(module, &nodes, |node| Some(types[node]), &narrowed);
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

fn narrowest_types(
    module: &Module,
    graph: &CallGraph,
    nodes: &Nodes,
    fields: Option<&Fields>,
) -> PrimaryMap<Node, Type> {
    let in_bodies = module.survey(|id, func| {
        let (reads, writes) = accesses(graph, nodes, fields, id, func);
        let mut flows =
            nodes.flows(module, id, func, (&reads, &writes), |value| func.ty(value), |ty| ty);
        fields.inspect(|fields| fields.flows_in_body(module, func, &mut flows));
        flows
    });
    let declared = |node| (Source::Fact(nodes.types[node]), node);
    let mut flows: Vec<_> = in_bodies.values().flatten().copied().collect();
    flows.extend(nodes.public(graph).map(declared));
    let visible = host_visible::<GlobalId>(module);
    for (id, global) in &module.globals {
        let node = nodes.global(id);
        let init = global.init.as_ref().filter(|_| !visible[id]);
        let source = init.and_then(|init| type_of_step(module, nodes, *init.steps().last()?));
        flows.push(source.map_or(declared(node), |source| (source, node)));
    }
    fields.inspect(|fields| fields.flows_in_declarations(module, nodes, &mut flows));
    flows.retain(|&(_, node)| nodes.types[node].is_reference());

    let join = |a, b| module.types.join(a, b).expect("both fit the type of the node");
    // A node that nothing reaches keeps its type, which those that it feeds must then allow.
    let reached = solve(nodes, flows.iter().copied(), join);
    flows.extend(nodes.types.keys().filter(|&node| reached[node].is_none()).map(declared));
    let types = solve(nodes, flows.into_iter(), join);
    nodes.types.iter().map(|(node, &ty)| types[node].unwrap_or(ty)).collect()
}

/// The values that a function reads from nodes, and those that it writes to them.
fn accesses(
    graph: &CallGraph,
    nodes: &Nodes,
    fields: Option<&Fields>,
    id: FuncId,
    func: &Function,
) -> (Vec<Binding>, Vec<Binding>) {
    let (mut reads, mut writes) = (nodes.reads(graph, id, func), nodes.writes(graph, id, func));
    for (inst, global) in mentions::of_globals(func) {
        let list = if func.op(inst) == Op::GlobalSet { &mut writes } else { &mut reads };
        list.push((func.args(inst).first().copied().unwrap_or(inst), nodes.global(global)));
    }
    fields.inspect(|fields| fields.accesses(func, &mut reads, &mut writes));
    (reads, writes)
}

fn type_of_step(module: &Module, nodes: &Nodes, step: ConstStep) -> Option<Source<Type>> {
    Some(match step {
        ConstStep::Push(constant) => Source::Fact(constant.ty()),
        ConstStep::Apply(Op::GlobalGet, Imm::Global(global)) => Source::Node(nodes.global(global)),
        ConstStep::Apply(_, Imm::Type(ty) | Imm::Fixed(ty, _)) => {
            Source::Fact(module.allocated(ty).non_null().into())
        }
        ConstStep::Apply(..) => return None,
    })
}
