//! Sparse conditional constant propagation across direct calls.
//!
//! Each function has a [`Solver`], whose parameters and call results are seeded with what the others
//! have found so far. Only a call that can run says anything about its callee. Parameters and results
//! that end up constant are replaced; `sccp` then folds the same branches, and `dead-args` removes
//! what is unused. A parameter that is always the same immutable global is replaced too.
//!
//! A function whose parameters all vary has nothing to learn that `sccp` has not, so it gets no solver
//! and passes on only its literals. The calls of any other are read each time that it is resumed;
//! after [`MAX_RESUMES`] it assumes nothing more of its callees, which keeps the pass linear.

use std::collections::VecDeque;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::bodies::edit;
use crate::Error;
use crate::analysis::value_flow::{Node, Nodes, Source, solve};
use crate::analysis::{CallGraph, Lists, use_counts};
use crate::ir::{Block, Cursor, FuncId, Function, GlobalId, Imm, Module, Op, Value};
use crate::passes::function::sccp::{Lattice, Solver};
use crate::passes::{Changed, ModuleContext, Pass};

/// How often a function waits for news of its callees.
const MAX_RESUMES: u32 = 16;

/// Each value of a function that is a parameter or the result of a direct call, with its node.
type Reads = PrimaryMap<FuncId, Vec<(Value, Node)>>;

pub const PASS: Pass =
    Pass::module("ipsccp", "Propagates constants across calls", run).preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let graph = CallGraph::compute(module);
    let nodes = Nodes::new(module);
    let reads = module.survey(|id, func| nodes.reads(&graph, id, func));
    let constants = Propagation::solve(module, &graph, &nodes, &reads);
    let globals = constant_globals(module, &graph, &nodes, &reads);

    edit(module, cx, |module, id, func| {
        let mut changed = Changed::NOTHING;
        let mut uses = None;
        for &(value, node) in &reads[id] {
            // A result is better left in place than held in a local from the entry on.
            let global = globals[node].flatten().filter(|_| func.op(value) == Op::Param);
            let constant = constants[node].constant(func.ty(value));
            let mut is_used = || uses.get_or_insert_with(|| use_counts(func))[value] > 0;
            let known = match (constant, global) {
                (Some(constant), _) if is_used() => func.constant(constant),
                (None, Some(global)) if is_used() => read_on_entry(module, func, global),
                _ => continue,
            };
            func.replace_uses(value, known);
            changed |= Changed::VALUES;
        }
        changed
    });
    Ok(())
}

fn read_on_entry(module: &Module, func: &mut Function, global: GlobalId) -> Value {
    let mut func = Cursor::new(module, func);
    func.goto_start(func.entry());
    func.insert(Op::GlobalGet, &[], Imm::Global(global))
}

struct Propagation<'a> {
    graph: &'a CallGraph,
    nodes: &'a Nodes,
    states: SecondaryMap<Node, Lattice>,
    /// The functions to resume when a node changes.
    readers: Lists<Node, FuncId>,
    is_reached: SecondaryMap<FuncId, bool>,
    is_queued: SecondaryMap<FuncId, bool>,
    queue: VecDeque<FuncId>,
    resumes: SecondaryMap<FuncId, u32>,
}

impl<'a> Propagation<'a> {
    fn solve(
        module: &Module,
        graph: &'a CallGraph,
        nodes: &'a Nodes,
        reads: &Reads,
    ) -> SecondaryMap<Node, Lattice> {
        let mut readers = Vec::new();
        for func in module.funcs.keys() {
            let results = graph.sites(func).iter().flat_map(|site| nodes.results(site.callee));
            readers.extend(results.map(|node| (node, func)));
        }
        let mut this = Propagation {
            graph,
            nodes,
            states: SecondaryMap::with_default(Lattice::None),
            readers: Lists::group(nodes.types.len(), &readers),
            is_reached: SecondaryMap::new(),
            is_queued: SecondaryMap::new(),
            queue: VecDeque::new(),
            resumes: SecondaryMap::new(),
        };
        for func in module.funcs.keys().filter(|&func| !graph.is_private(func)) {
            if module.funcs[func].body.is_none() {
                nodes.results(func).for_each(|node| this.states[node] = Lattice::Any);
            }
            this.call(func, std::iter::repeat(Lattice::Any));
        }

        let mut solvers = FxHashMap::default();
        while let Some(id) = this.queue.pop_front() {
            if !std::mem::take(&mut this.is_queued[id]) {
                continue;
            }
            let Some(func) = &module.funcs[id].body else { continue };
            if this.all_params_vary(id) {
                solvers.remove(&id);
                this.resumes[id] = MAX_RESUMES;
                this.publish(id, func, None);
                continue;
            }
            let solver = solvers.entry(id).or_insert_with(|| Solver::new(func));
            this.resumes[id] += 1;
            for &(value, node) in &reads[id] {
                let is_param = func.op(value) == Op::Param;
                solver
                    .seed(value, if is_param { this.states[node] } else { this.result(id, node) });
            }
            solver.solve(module, func);
            this.publish(id, func, Some(solver));
        }
        this.states
    }

    fn all_params_vary(&self, func: FuncId) -> bool {
        self.nodes.params(func).all(|node| self.states[node] == Lattice::Any)
    }

    /// What `caller` takes a callee's result to be.
    fn result(&self, caller: FuncId, node: Node) -> Lattice {
        if self.is_listening(caller) { self.states[node] } else { Lattice::Any }
    }

    fn is_listening(&self, func: FuncId) -> bool {
        self.resumes[func] < MAX_RESUMES
    }

    /// Passes on the arguments and the returned values of the instructions that can run.
    fn publish(&mut self, id: FuncId, func: &Function, solver: Option<&Solver>) {
        let state = |&value: &Value| match solver {
            Some(solver) => solver.state(func, value),
            None => func.as_const(value).map_or(Lattice::Any, Lattice::Constant),
        };
        let operands = |inst| func.args(inst).iter().map(state);
        let runs = |block, position| {
            solver.is_none_or(|solver| solver.executed(func, block).nth(position).is_some())
        };
        for site in self.graph.sites(id) {
            if runs(site.block, site.position as usize) {
                self.call(site.callee, operands(site.inst));
            }
        }
        let is_exit = |&block: &Block| {
            func[block].edges().is_empty() && runs(block, func[block].insts().len())
        };
        for inst in func.blocks().filter(is_exit).map(|block| func[block].terminator.inst) {
            match (func.op(inst), func.imm(inst)) {
                (Op::Return, _) => self.give_back(id, operands(inst)),
                (Op::ReturnCall, Imm::Func(callee)) => {
                    let results = self.nodes.results(callee).map(|node| self.result(id, node));
                    self.give_back(id, results.collect::<Vec<_>>());
                }
                (op, _) if op.is_tail_call() => self.give_back(id, std::iter::repeat(Lattice::Any)),
                _ => {}
            }
        }
    }

    fn call(&mut self, callee: FuncId, args: impl Iterator<Item = Lattice>) {
        let mut is_news = !std::mem::replace(&mut self.is_reached[callee], true);
        for (node, state) in self.nodes.params(callee).zip(args) {
            is_news |= self.lower(node, state);
        }
        if is_news {
            self.enqueue(callee);
        }
    }

    fn give_back(&mut self, func: FuncId, results: impl IntoIterator<Item = Lattice>) {
        for (node, state) in self.nodes.results(func).zip(results) {
            if self.lower(node, state) {
                for index in 0..self.readers[node].len() {
                    let caller = self.readers[node][index];
                    if self.is_reached[caller] && self.is_listening(caller) {
                        self.enqueue(caller);
                    }
                }
            }
        }
    }

    fn lower(&mut self, node: Node, to: Lattice) -> bool {
        let lowered = self.states[node].join(to);
        std::mem::replace(&mut self.states[node], lowered) != lowered
    }

    /// The cheap functions go first: what they pass on spares many others their solvers.
    fn enqueue(&mut self, func: FuncId) {
        let was_queued = std::mem::replace(&mut self.is_queued[func], true);
        if self.all_params_vary(func) {
            self.queue.push_front(func);
        } else if !was_queued {
            self.queue.push_back(func);
        }
    }
}

/// For each node that anything reaches, the immutable global that it always holds, if any.
fn constant_globals(
    module: &Module,
    graph: &CallGraph,
    nodes: &Nodes,
    reads: &Reads,
) -> SecondaryMap<Node, Option<Option<GlobalId>>> {
    if module.globals.iter().all(|(id, global)| global.mutable || module.global_value(id).is_some())
    {
        return SecondaryMap::new();
    }
    let flows = module.survey(|id, func| {
        let describe = |value| match func.imm(value) {
            Imm::Global(global) if !module.globals[global].mutable => Some(global),
            _ => None,
        };
        let writes = nodes.writes(graph, id, func);
        nodes.flows(module, id, func, (&reads[id], &writes), describe, |_| None)
    });
    let public = nodes.public(graph).map(|node| (Source::Fact(None), node));
    solve(nodes, flows.values().flatten().copied().chain(public), |a, b| a.filter(|_| a == b))
}
