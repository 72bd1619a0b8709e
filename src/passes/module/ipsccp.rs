//! Sparse conditional constant propagation across direct calls.
//!
//! Each function has a [`Solver`], whose parameters and call results are seeded with what the others
//! have found so far. Only a call that can run says anything about its callee. Parameters and results
//! that end up constant are replaced; `sccp` then folds the same branches, and `dead-args` removes
//! what is unused. A parameter that is always the same immutable global is replaced too. A range cannot be
//! written down, so a function that gets one has its solver's findings applied here.
//!
//! A function whose parameters all vary has nothing to learn that `sccp` has not, so it gets no solver
//! and passes on only what is evident. The calls of any other are read each time that it is resumed;
//! after [`MAX_RESUMES`] it assumes nothing more of its callees, which keeps the pass linear.

use std::collections::VecDeque;

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::bodies::edit;
use crate::Error;
use crate::analysis::value_flow::{Binding, Node, Nodes, Source, solve};
use crate::analysis::{CallGraph, Lists, use_counts};
use crate::ir::{Block, Cursor, FuncId, Function, GlobalId, Imm, Module, Op, Value};
use crate::passes::function::sccp::{Findings, Lattice, Solver};
use crate::passes::{Changed, Context, ModuleContext, Pass, tidy};

/// How often a function waits for news of its callees.
const MAX_RESUMES: u32 = 16;

/// How often a range that has been read may grow before it is widened, and before it is given up.
const PLAIN_JOINS: u8 = 1;
const MOST_JOINS: u8 = 4;

/// Each value of a function that is a parameter or the result of a direct call, with its node.
type Reads = PrimaryMap<FuncId, Vec<Binding>>;

type States = SecondaryMap<Node, Lattice>;

pub const PASS: Pass = Pass::module("ipsccp", "Propagates constants and ranges across calls", run)
    .preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let graph = CallGraph::compute(module);
    let nodes = Nodes::new(module);
    let reads = module.skim(|id, func| nodes.reads(&graph, id, func));
    let (states, findings) = Propagation::solve(module, cx, &graph, &nodes, &reads);
    let globals = constant_globals(module, &graph, &nodes, &reads);

    let settings = cx.settings;
    edit(module, cx, |module, id, func| {
        let cx = &mut Context::new(module, id, settings);
        let mut changed = match findings.get(&id) {
            Some(findings) => findings.apply(func, cx),
            None if asks_about_range(func, &reads[id], &states) => {
                let mut solver = Solver::new(func, cx);
                reads[id].iter().for_each(|&(value, node)| solver.seed(value, states[node]));
                solver.solve();
                solver.findings().apply(func, cx)
            }
            None => Changed::NOTHING,
        };
        tidy(func, changed);
        let mut uses = None;
        for &(value, node) in &reads[id] {
            // A result is better left in place than held in a local from the entry on.
            let global = globals[node].flatten().filter(|_| func.op(value) == Op::Param);
            let constant = states[node].constant(func.ty(value));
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

/// Whether `func` compares, masks or switches on a value that it reads, and of which a range is known.
fn asks_about_range(func: &Function, reads: &[Binding], states: &States) -> bool {
    let mut ranged = EntitySet::new();
    ranged.extend(reads.iter().filter(|read| is_range(states[read.1])).map(|read| read.0));
    let asks = |inst| match func.op(inst) {
        Op::I32Eqz => false,
        op => op.is_boolean() || matches!(op, Op::I32And | Op::I64And | Op::BrTable),
    };
    let is_on_range = |inst| func.args(inst).iter().any(|&arg| ranged.contains(arg));
    !ranged.is_empty() && func.insts().any(|inst| asks(inst) && is_on_range(inst))
}

fn is_range(state: Lattice) -> bool {
    matches!(state, Lattice::Int(..))
}

fn read_on_entry(module: &Module, func: &mut Function, global: GlobalId) -> Value {
    let mut func = Cursor::new(module, func);
    func.goto_start(func.entry());
    func.insert(Op::GlobalGet, &[], Imm::Global(global))
}

struct Propagation<'a> {
    module: &'a Module,
    graph: &'a CallGraph,
    nodes: &'a Nodes,
    states: States,
    /// How often each node has changed after a solver had read it.
    joins: SecondaryMap<Node, u8>,
    is_read: SecondaryMap<Node, bool>,
    /// The functions to resume when a node changes.
    readers: Lists<Node, FuncId>,
    is_reached: SecondaryMap<FuncId, bool>,
    is_queued: SecondaryMap<FuncId, bool>,
    queue: VecDeque<FuncId>,
    resumes: SecondaryMap<FuncId, u32>,
}

impl<'a> Propagation<'a> {
    /// The state of each node, and the findings in the functions that had a solver and read a range.
    fn solve(
        module: &'a Module,
        cx: &ModuleContext<'_>,
        graph: &'a CallGraph,
        nodes: &'a Nodes,
        reads: &Reads,
    ) -> (States, FxHashMap<FuncId, Findings>) {
        let mut readers = Vec::new();
        for func in module.funcs.keys() {
            let results = graph.sites(func).iter().flat_map(|site| nodes.results(site.callee));
            readers.extend(results.map(|node| (node, func)));
        }
        let mut this = Propagation {
            module,
            graph,
            nodes,
            states: SecondaryMap::with_default(Lattice::None),
            joins: SecondaryMap::new(),
            is_read: SecondaryMap::new(),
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
            this.call(func, std::iter::repeat(|| Lattice::Any));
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
            let solver =
                solvers.entry(id).or_insert_with(|| Solver::new(func, &mut cx.of(module, id)));
            this.resumes[id] += 1;
            for &(value, node) in &reads[id] {
                let is_param = func.op(value) == Op::Param;
                this.is_read[node] = this.states[node] != Lattice::None;
                solver
                    .seed(value, if is_param { this.states[node] } else { this.result(id, node) });
            }
            solver.solve();
            this.publish(id, func, Some(solver));
        }
        solvers.retain(|&id, _| reads[id].iter().any(|read| is_range(this.states[read.1])));
        (this.states, solvers.into_iter().map(|(id, solver)| (id, solver.findings())).collect())
    }

    fn all_params_vary(&self, func: FuncId) -> bool {
        self.nodes.params(func).all(|node| matches!(self.states[node], Lattice::Any))
    }

    /// What `caller` takes a callee's result to be.
    fn result(&self, caller: FuncId, node: Node) -> Lattice {
        if self.is_listening(caller) { self.states[node] } else { Lattice::Any }
    }

    fn is_listening(&self, func: FuncId) -> bool {
        self.resumes[func] < MAX_RESUMES
    }

    /// Passes on the arguments and the returned values of the instructions that can run.
    fn publish(&mut self, id: FuncId, func: &Function, solver: Option<&Solver<'_>>) {
        let module = self.module;
        let operands = |block, inst| {
            func.args(inst).iter().map(move |&value| {
                move || match solver {
                    Some(solver) => solver.state_at(block, value),
                    None => Lattice::evident(module, func, value),
                }
            })
        };
        let runs = |block, position| solver.is_none_or(|solver| solver.runs(block, position));
        for site in self.graph.sites(id) {
            if runs(site.block, site.position as usize) {
                self.call(site.callee, operands(site.block, site.inst));
            }
        }
        let is_exit = |&block: &Block| {
            func[block].edges().is_empty() && runs(block, func[block].insts().len())
        };
        for block in func.blocks().filter(is_exit) {
            let inst = func[block].terminator.inst;
            match (func.op(inst), func.imm(inst)) {
                (Op::Return, _) => self.give_back(id, operands(block, inst)),
                (Op::ReturnCall, Imm::Func(callee)) => {
                    let results = self.nodes.results(callee).map(|node| self.result(id, node));
                    self.give_back(id, Vec::from_iter(results.map(|state| move || state)));
                }
                (op, _) if op.is_tail_call() => {
                    self.give_back(id, std::iter::repeat(|| Lattice::Any))
                }
                _ => {}
            }
        }
    }

    fn call(&mut self, callee: FuncId, args: impl Iterator<Item = impl Fn() -> Lattice>) {
        let mut is_news = !std::mem::replace(&mut self.is_reached[callee], true);
        for (node, state) in self.nodes.params(callee).zip(args) {
            is_news |= self.lower(node, state);
        }
        if is_news {
            self.enqueue(callee);
        }
    }

    fn give_back(&mut self, func: FuncId, results: impl IntoIterator<Item = impl Fn() -> Lattice>) {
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

    /// Joins a state into `node`, and returns whether that changed it. Most nodes have no use for one.
    fn lower(&mut self, node: Node, to: impl Fn() -> Lattice) -> bool {
        let old = self.states[node];
        let joined = if matches!(old, Lattice::Any) { old } else { old.join(to()) };
        if joined == old {
            return false;
        }
        self.joins[node] += u8::from(std::mem::take(&mut self.is_read[node]));
        self.states[node] = match self.joins[node] {
            ..=PLAIN_JOINS => joined,
            MOST_JOINS.. => Lattice::Any,
            _ => old.widen(joined, &[0]),
        };
        true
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
