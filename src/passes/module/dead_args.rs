//! Removes the parameters and results of private functions that nothing needs.
//!
//! A parameter or result is needed if an instruction uses it, or if it is handed on to one that is
//! needed; so one that only travels round a recursion goes. The code that computed it stays, with its
//! effects, for `dce`. A tail call ties two functions' results together, so those stay. Linear.

use cranelift_entity::packed_option::PackedOption;

use super::bodies::{edit, set_signature};
use crate::Error;
use crate::analysis::value_flow::{Node, Nodes, Source, solve};
use crate::analysis::{CallGraph, CallSite};
use crate::ir::{Cursor, FuncId, Function, Imm, Module, Op, TypeList, Value, Values};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("dead-args", "Removes unused parameters and results", run).preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let graph = CallGraph::compute(module);
    let nodes = Nodes::new(module);
    let demands = module.survey(|id, func| {
        let is_involved = graph.is_private(id)
            || graph.sites(id).iter().any(|site| graph.is_private(site.callee));
        if is_involved { demands(&graph, &nodes, id, func) } else { Vec::new() }
    });
    let public = nodes.public(&graph).map(|node| (Source::Fact(()), node));
    let needed = solve(&nodes, demands.values().flatten().copied().chain(public), |(), ()| ());
    let is_needed = |node| needed[node].is_some();
    let shrinks = |func| !nodes.params(func).chain(nodes.results(func)).all(is_needed);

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
        for site in graph.sites(id).iter().filter(|site| shrinks(site.callee)) {
            let (params, results) = (nodes.params(site.callee), nodes.results(site.callee));
            let args = select(func.args(site.inst).iter().copied(), params, is_needed);
            let results = select(func.results(site.inst), results, is_needed);
            drop_operands(func, site.inst, &args);
            shrink_call(func, site, &args, &results);
        }
        if shrinks(id) {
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
    for func in module.funcs.keys().filter(|&func| shrinks(func)) {
        let kept = |node: Node| is_needed(node).then(|| nodes.types[node]);
        let params: TypeList = nodes.params(func).filter_map(kept).collect();
        let results: TypeList = nodes.results(func).filter_map(kept).collect();
        set_signature(module, func, &params, &results);
        cx.rewrites += 1;
    }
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
    // The node that each value is read from, and how many of its uses are yet to be explained.
    let mut tracked = func.value_map((PackedOption::<Node>::default(), 0i32));
    let reads = nodes.reads(graph, id, func);
    reads.iter().for_each(|&(value, node)| tracked[value].0 = node.into());
    for (value, to) in nodes.writes(graph, id, func) {
        tracked[value].1 -= 1;
        demands.extend(tracked[value].0.map(|from| (Source::Node(to), from)));
    }
    func.blocks().for_each(|block| func.for_each_use(block, |value| tracked[value].1 += 1));
    let mut demand = |node| demands.push((Source::Fact(()), node));
    reads.iter().filter(|&&(value, _)| tracked[value].1 > 0).for_each(|read| demand(read.1));
    for inst in func.blocks().map(|block| func[block].terminator.inst) {
        if func.op(inst).is_tail_call() {
            nodes.results(id).for_each(&mut demand);
            if let Imm::Func(callee) = func.imm(inst) {
                nodes.results(callee).for_each(&mut demand);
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
fn shrink_call(func: &mut Cursor<'_>, site: &CallSite, args: &[Value], results: &[Value]) {
    let (op, imm) = (func.op(site.inst), Imm::Func(site.callee));
    if results.len() == func.results(site.inst).len() {
        return func.rewrite(site.inst, op, args, imm);
    }
    let types: TypeList = results.iter().map(|&result| func.ty(result)).collect();
    func.goto(site.block, site.position as usize);
    let call = func.substitute(op, args, imm, &types);
    results.iter().zip(func.results(call)).for_each(|(&old, new)| func.replace_uses(old, new));
}
