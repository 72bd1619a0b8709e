//! Removes the parameters and results of private functions that nothing needs.
//!
//! A parameter or result is needed if an instruction uses it, or if it is handed on to one that is
//! needed; so one that only travels round a recursion goes. The code that computed it stays, with its
//! effects, for `dce`. A tail call ties two functions' results together, so those stay. Linear.

use cranelift_entity::packed_option::PackedOption;

use super::bodies::{edit, returns, set_signature};
use super::flow::{Place, Places, Source, solve};
use crate::Error;
use crate::analysis::{CallGraph, CallSite};
use crate::ir::{Cursor, FuncId, Function, Imm, Module, Op, TypeList, Value, Values};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("dead-args", "Removes unused parameters and results", run).preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let graph = CallGraph::compute(module);
    let places = Places::new(module);
    let demands = module.survey(|id, func| {
        let is_involved = graph.is_private(id)
            || graph.sites(id).iter().any(|site| graph.is_private(site.callee));
        if is_involved { demands(&graph, &places, id, func) } else { Vec::new() }
    });
    let public = places.public(&graph).map(|place| (Source::Fact(()), place));
    let needed = solve(&places, demands.values().flatten().copied().chain(public), |(), ()| ());
    let is_needed = |place| needed[place].is_some();
    let shrinks = |func| !places.params(func).chain(places.results(func)).all(is_needed);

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
            let (params, results) = (places.params(site.callee), places.results(site.callee));
            let args = select(func.args(site.inst).iter().copied(), params, is_needed);
            let results = select(func.results(site.inst), results, is_needed);
            drop_operands(func, site.inst, &args);
            shrink_call(func, site, &args, &results);
        }
        if shrinks(id) {
            for inst in returns(func).collect::<Vec<_>>() {
                let args = select(func.args(inst).iter().copied(), places.results(id), is_needed);
                drop_operands(func, inst, &args);
                func.rewrite(inst, Op::Return, &args, Imm::None);
            }
            let results = places.results(id).filter(|&place| is_needed(place));
            func.result_types = results.map(|place| places.types[place]).collect();
            let entry = func.entry();
            func[entry].params =
                select(func.params().iter().copied(), places.params(id), is_needed);
        }
        changed
    });
    for func in module.funcs.keys().filter(|&func| shrinks(func)) {
        let kept = |place: Place| is_needed(place).then(|| places.types[place]);
        let params: TypeList = places.params(func).filter_map(kept).collect();
        let results: TypeList = places.results(func).filter_map(kept).collect();
        set_signature(module, func, &params, &results);
        cx.rewrites += 1;
    }
    Ok(())
}

/// Which places one function needs: outright, or if another place is needed.
fn demands(
    graph: &CallGraph,
    places: &Places,
    id: FuncId,
    func: &Function,
) -> Vec<(Source<()>, Place)> {
    let mut demands = Vec::new();
    // The place that each value is read from, and how many of its uses are yet to be explained.
    let mut tracked = func.value_map((PackedOption::<Place>::default(), 0i32));
    let reads = places.reads(graph, id, func);
    reads.iter().for_each(|&(value, place)| tracked[value].0 = place.into());
    for (value, to) in places.writes(graph, id, func) {
        tracked[value].1 -= 1;
        demands.extend(tracked[value].0.map(|from| (Source::Place(to), from)));
    }
    func.blocks().for_each(|block| func.for_each_use(block, |value| tracked[value].1 += 1));
    let mut demand = |place| demands.push((Source::Fact(()), place));
    reads.iter().filter(|&&(value, _)| tracked[value].1 > 0).for_each(|read| demand(read.1));
    for inst in func.blocks().map(|block| func[block].terminator.inst) {
        if func.op(inst).is_tail_call() {
            places.results(id).for_each(&mut demand);
            if let Imm::Func(callee) = func.imm(inst) {
                places.results(callee).for_each(&mut demand);
            }
        }
    }
    demands
}

/// The values whose places are needed.
fn select(
    values: impl Iterator<Item = Value>,
    places: impl Iterator<Item = Place>,
    is_needed: impl Fn(Place) -> bool,
) -> Values {
    values.zip(places).filter(|&(_, place)| is_needed(place)).map(|(value, _)| value).collect()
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
