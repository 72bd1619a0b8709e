//! The nodes through which values pass between functions, and a solver for facts about them.
//!
//! A node is a parameter, a result or a global. Passes choose which nodes they can see all of, and
//! what a value says about the node that it flows to.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};

use crate::analysis::{CallGraph, Lists};
use crate::ir::{FuncId, Function, GlobalId, Imm, Module, Op, Type, Value};

/// A parameter, a result or a global.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(u32);
entity_impl!(Node);

/// A value, and the node that it is read from or written to.
pub type Binding = (Value, Node);

/// A module's nodes, numbered densely.
pub struct Nodes {
    /// Where each function's parameters start, where its results start, and where they end.
    bounds: PrimaryMap<FuncId, [u32; 3]>,
    /// The declared type of each node.
    pub types: PrimaryMap<Node, Type>,
}

impl Nodes {
    /// Numbers the globals, then the parameters and results of each function.
    pub fn new(module: &Module) -> Nodes {
        let mut types: Vec<Type> = module.globals.values().map(|global| global.ty).collect();
        let bounds = module.funcs.keys().map(|func| {
            let (signature, start) = (module.signature(func), types.len());
            types.extend(signature.params.iter().chain(&signature.results));
            [start, start + signature.params.len(), types.len()].map(|bound| bound as u32)
        });
        Nodes { bounds: bounds.collect(), types: types.into() }
    }

    /// The node of a global.
    pub fn global(&self, global: GlobalId) -> Node {
        Node::new(global.index())
    }

    /// The nodes of a function's parameters.
    pub fn params(&self, func: FuncId) -> impl Iterator<Item = Node> + Clone + use<> {
        (self.bounds[func][0]..self.bounds[func][1]).map(Node)
    }

    /// The nodes of a function's results.
    pub fn results(&self, func: FuncId) -> impl Iterator<Item = Node> + Clone + use<> {
        (self.bounds[func][1]..self.bounds[func][2]).map(Node)
    }

    /// The parameters and results of the functions whose callers are not all known.
    pub fn public(&self, graph: &CallGraph) -> impl Iterator<Item = Node> {
        let public = self.bounds.iter().filter(|(func, _)| !graph.is_private(*func));
        public.flat_map(|(_, bounds)| bounds[0]..bounds[2]).map(Node)
    }

    /// Each parameter of a function and each result of its direct calls, with the node that it reads.
    pub fn reads(&self, graph: &CallGraph, id: FuncId, func: &Function) -> Vec<Binding> {
        let calls = graph.sites(id).iter();
        let results = calls.flat_map(|site| func.results(site.inst).zip(self.results(site.callee)));
        func.params().iter().copied().zip(self.params(id)).chain(results).collect()
    }

    /// Each argument of a function's direct calls and each value that it returns, with the node
    /// that it goes to.
    pub fn writes(&self, graph: &CallGraph, id: FuncId, func: &Function) -> Vec<Binding> {
        let mut writes = Vec::new();
        for site in graph.sites(id) {
            writes.extend(func.args(site.inst).iter().copied().zip(self.params(site.callee)));
        }
        for inst in func.returns() {
            writes.extend(func.args(inst).iter().copied().zip(self.results(id)));
        }
        writes
    }

    /// What flows into nodes in one function. `describe` gives the fact about a value that is not
    /// simply read from a node; `unknown` the fact about any value of a type.
    pub fn flows<F>(
        &self,
        module: &Module,
        id: FuncId,
        func: &Function,
        (reads, writes): (&[Binding], &[Binding]),
        describe: impl Fn(Value) -> F,
        unknown: impl Fn(Type) -> F,
    ) -> Vec<(Source<F>, Node)> {
        let mut read_from = func.value_map(None);
        reads.iter().for_each(|&(value, node)| read_from[value] = Some(node));
        let source =
            |value| read_from[value].map_or_else(|| Source::Fact(describe(value)), Source::Node);
        let mut flows: Vec<_> = writes.iter().map(|&(value, to)| (source(value), to)).collect();
        for inst in func.blocks().map(|block| func[block].terminator.inst) {
            match (func.op(inst), func.imm(inst)) {
                (Op::ReturnCall, Imm::Func(callee)) => {
                    flows.extend(self.results(callee).map(Source::Node).zip(self.results(id)));
                }
                (op, imm) if op.is_tail_call() => {
                    let results = module.callee_signature(imm).results.iter();
                    flows
                        .extend(results.map(|&ty| Source::Fact(unknown(ty))).zip(self.results(id)));
                }
                _ => {}
            }
        }
        flows
    }
}

/// Where a value comes from.
#[derive(Clone, Copy)]
pub enum Source<F> {
    /// Another node, as it is.
    Node(Node),
    /// Somewhere else, of which this is known.
    Fact(F),
}

/// The least facts that cover all `flows`, or `None` for a node that nothing reaches. The work is
/// the number of flows times the height of the lattice that `join` defines.
pub fn solve<F: Copy + PartialEq>(
    nodes: &Nodes,
    flows: impl Iterator<Item = (Source<F>, Node)>,
    join: impl Fn(F, F) -> F,
) -> SecondaryMap<Node, Option<F>> {
    let (mut pending, mut copies) = (Vec::new(), Vec::new());
    for (source, to) in flows {
        match source {
            Source::Node(from) => copies.push((from, to)),
            Source::Fact(fact) => pending.push((fact, to)),
        }
    }
    let copies = Lists::group(nodes.types.len(), &copies);
    let mut facts = SecondaryMap::<Node, Option<F>>::new();
    while let Some((fact, node)) = pending.pop() {
        let joined = facts[node].map_or(fact, |known| join(known, fact));
        if facts[node].replace(joined) != Some(joined) {
            pending.extend(copies[node].iter().map(|&to| (joined, to)));
        }
    }
    facts
}
