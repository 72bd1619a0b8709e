//! Removes the parameters and results of private functions that nothing needs.
//!
//! A parameter or result is needed if an instruction uses it, or if it is handed on to one that is
//! needed; so one that only travels round a recursion goes. The code that computed it stays, with its
//! effects, for `dce`. A tail call ties two functions' results together, so those stay. In a closed world
//! the same goes for a private function type, with all the functions and indirect calls that have it. Linear.

use cranelift_entity::packed_option::PackedOption;

use super::bodies::{edit, set_signatures};
use crate::Error;
use crate::analysis::value_flow::{Call, Interface, Node, Nodes, Source, solve};
use crate::analysis::{CallGraph, use_counts};
use crate::ir::{Cursor, FuncId, Function, Imm, Module, Op, TypeList, Value, Values};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("dead-args", "Removes unused parameters and results", run).preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let graph = CallGraph::compute(module);
    let nodes = Nodes::in_world(module, &graph, cx.settings.assume.closes(module));
    let demands = module.survey(|id, func| {
        let is_involved = graph.is_private(id)
            || !nodes.of_type.is_empty()
            || graph.sites(id).iter().any(|site| graph.is_private(site.callee));
        if is_involved { demands(&graph, &nodes, id, func) } else { Vec::new() }
    });
    let public = nodes.public(&graph).map(|node| (Source::Fact(()), node));
    let needed = solve(&nodes, demands.values().flatten().copied().chain(public), |(), ()| ());
    let is_needed = |node| needed[node].is_some();
    let shrinks = |interface: Interface| !interface.nodes().all(is_needed);

    edit(module, cx, |module, id, func| {
        let func = &mut Cursor::new(module, func);
        // Optimizing the body again pays only if an instruction has lost a use.
        let mut changed = Changed::NOTHING;
        let mut drop_operands = |func: &Function, inst, kept: &[Value]| {
            let computed = |values: &[Value]| {
                values.iter().filter(|&&value| func.op(value) != Op::Const).count()
            };
            if computed(kept) < computed(func.args(inst)) {
                changed |= Changed::VALUES;
            }
        };
        let mut calls = Vec::new();
        nodes.for_each_call(&graph, id, func, |call| {
            calls.extend(shrinks(call.callee).then_some(call))
        });
        for call in calls {
            let operands = func.args(call.inst);
            let mut args = select(operands.iter().copied(), call.callee.params(), is_needed);
            // An indirect call ends with its target.
            args.extend_from_slice(&operands[call.callee.params().count()..]);
            let results = select(func.results(call.inst), call.callee.results(), is_needed);
            drop_operands(func, call.inst, &args);
            shrink_call(func, &call, &args, &results);
        }
        if shrinks(nodes.func(id)) {
            for inst in func.returns().collect::<Vec<_>>() {
                let args = select(func.args(inst).iter().copied(), nodes.results(id), is_needed);
                drop_operands(func, inst, &args);
                func.rewrite(inst, Op::Return, &args, Imm::None);
            }
            let results = nodes.results(id).filter(|&node| is_needed(node));
            func.result_types = results.map(|node| nodes.types[node]).collect();
            let entry = func.entry();
            func[entry].params = select(func.params().iter().copied(), nodes.params(id), is_needed);
        }
        changed
    });
    cx.rewrites +=
        set_signatures(module, &nodes, |node| is_needed(node).then(|| nodes.types[node]), &[]);
    Ok(())
}

/// Which nodes one function needs: outright, or if another node is needed.
fn demands(
    graph: &CallGraph,
    nodes: &Nodes,
    id: FuncId,
    func: &Function,
) -> Vec<(Source<()>, Node)> {
    let mut demands = Vec::new();
    // How many uses of each value are yet to be explained.
    let mut uses = use_counts(func);
    let mut read_from = func.value_map(PackedOption::<Node>::default());
    let reads = nodes.reads(graph, id, func);
    reads.iter().for_each(|&(value, node)| read_from[value] = node.into());
    for (value, to) in nodes.writes(graph, id, func) {
        uses[value] -= 1;
        demands.extend(read_from[value].map(|from| (Source::Node(to), from)));
    }
    let mut demand = |node| demands.push((Source::Fact(()), node));
    reads.iter().filter(|&&(value, _)| uses[value] > 0).for_each(|read| demand(read.1));
    for inst in func.blocks().map(|block| func[block].terminator.inst) {
        if func.op(inst).is_tail_call() {
            nodes.results(id).for_each(&mut demand);
            if let Some(callee) = nodes.callee(func.imm(inst)) {
                callee.results().for_each(&mut demand);
            }
        }
    }
    demands
}

/// The values whose nodes are needed.
fn select(
    values: impl Iterator<Item = Value>,
    nodes: impl Iterator<Item = Node>,
    is_needed: impl Fn(Node) -> bool,
) -> Values {
    values.zip(nodes).filter(|&(_, node)| is_needed(node)).map(|(value, _)| value).collect()
}

/// Makes a call take only `args` and define only `results`.
fn shrink_call(func: &mut Cursor<'_>, site: &Call, args: &[Value], results: &[Value]) {
    let (op, imm) = (func.op(site.inst), func.imm(site.inst));
    if results.len() == func.results(site.inst).len() {
        return func.rewrite(site.inst, op, args, imm);
    }
    let types: TypeList = results.iter().map(|&result| func.ty(result)).collect();
    func.goto(site.block, site.position);
    let call = func.substitute(op, args, imm, &types);
    results.iter().zip(func.results(call)).for_each(|(&old, new)| func.replace_uses(old, new));
}
