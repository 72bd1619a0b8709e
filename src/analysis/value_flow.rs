//! The nodes through which values pass between functions, and a solver for facts about them.
//!
//! A node is a parameter, a result or a global. Passes choose which nodes they can see all of, and
//! what a value says about the node that it flows to.
//!
//! In a closed world all calls through a private function type are in sight. The functions that they can
//! reach then share one set of nodes, which belongs to the type. Fields can be nodes too.

use std::collections::BTreeMap;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};

use crate::analysis::{CallGraph, CallSite, Lists, public_types};
use crate::ir::{Block, FuncId, Function, GlobalId, Imm, Module, Site, Type, TypeId, Value};

/// A parameter, a result, a global or a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(u32);
entity_impl!(Node);

/// A value, and the node that it is read from or written to.
pub type Binding = (Value, Node);

/// Where some parameters start, where the results start, and where they end.
#[derive(Clone, Copy)]
pub struct Interface([u32; 3]);

impl Interface {
    pub fn params(self) -> impl Iterator<Item = Node> + Clone {
        (self.0[0]..self.0[1]).map(Node)
    }

    pub fn results(self) -> impl Iterator<Item = Node> + Clone {
        (self.0[1]..self.0[2]).map(Node)
    }

    pub fn nodes(self) -> impl Iterator<Item = Node> + Clone {
        (self.0[0]..self.0[2]).map(Node)
    }
}

/// A call whose callee has nodes.
pub struct Call {
    pub block: Block,
    pub position: usize,
    pub inst: Value,
    pub callee: Interface,
}

/// A module's nodes, numbered densely.
pub struct Nodes {
    of_func: PrimaryMap<FuncId, Interface>,
    /// The function types that have nodes, and the functions that share those.
    pub of_type: BTreeMap<TypeId, Interface>,
    pub is_shared: SecondaryMap<FuncId, bool>,
    /// The declared type of each node.
    pub types: PrimaryMap<Node, Type>,
}

impl Nodes {
    /// Numbers the globals, then the parameters and results of each function.
    pub fn new(module: &Module) -> Nodes {
        Nodes::sharing(module, |_| false)
    }

    /// The same, but if `is_closed`, with nodes for the private function types that extend no other and
    /// that none extends.
    pub fn in_world(module: &Module, graph: &CallGraph, is_closed: bool) -> Nodes {
        if !is_closed {
            return Nodes::new(module);
        }
        let mut is_fixed = public_types(module);
        module.tags.values().for_each(|tag| is_fixed[tag.ty] = true);
        for (id, supertype) in
            module.types.iter().filter_map(|(id, def)| Some((id, def.supertype?)))
        {
            (is_fixed[id], is_fixed[supertype]) = (true, true);
        }
        Nodes::sharing(module, |func| !graph.is_private(func) && !is_fixed[module.funcs[func].ty])
    }

    fn sharing(module: &Module, shares: impl Fn(FuncId) -> bool) -> Nodes {
        let mut types: Vec<Type> = module.globals.values().map(|global| global.ty).collect();
        let (mut of_type, mut is_shared) = (BTreeMap::new(), SecondaryMap::new());
        let of_func = module.funcs.iter().map(|(id, func)| {
            let mut add = || {
                let (signature, start) = (module.types.func(func.ty), types.len());
                types.extend(signature.params.iter().chain(&signature.results));
                Interface([start, start + signature.params.len(), types.len()].map(|at| at as u32))
            };
            if !shares(id) {
                return add();
            }
            is_shared[id] = true;
            *of_type.entry(func.ty).or_insert_with(add)
        });
        Nodes { of_func: of_func.collect(), of_type, is_shared, types: types.into() }
    }

    /// The node of a global.
    pub fn global(&self, global: GlobalId) -> Node {
        Node::new(global.index())
    }

    /// The nodes of a function.
    pub fn func(&self, func: FuncId) -> Interface {
        self.of_func[func]
    }

    /// The nodes of a function's parameters.
    pub fn params(&self, func: FuncId) -> impl Iterator<Item = Node> + Clone + use<> {
        self.of_func[func].params()
    }

    /// The nodes of a function's results.
    pub fn results(&self, func: FuncId) -> impl Iterator<Item = Node> + Clone + use<> {
        self.of_func[func].results()
    }

    /// The nodes of what a call with this immediate calls.
    pub fn callee(&self, imm: Imm) -> Option<Interface> {
        match imm {
            Imm::Func(func) => Some(self.of_func[func]),
            Imm::Type(ty) | Imm::Indirect(ty, _) => self.of_type.get(&ty).copied(),
            _ => None,
        }
    }

    /// The parameters and results of the functions whose callers are not all known.
    pub fn public(&self, graph: &CallGraph) -> impl Iterator<Item = Node> {
        let public =
            self.of_func.iter().filter(|&(id, _)| !graph.is_private(id) && !self.is_shared[id]);
        public.flat_map(|(_, interface)| interface.nodes())
    }

    /// Calls `visit` for a function's direct calls, and for those through types that have nodes.
    pub fn for_each_call(
        &self,
        graph: &CallGraph,
        id: FuncId,
        func: &Function,
        mut visit: impl FnMut(Call),
    ) {
        if self.of_type.is_empty() {
            for &CallSite { callee, block, position, inst } in graph.sites(id) {
                visit(Call {
                    block,
                    position: position as usize,
                    inst,
                    callee: self.of_func[callee],
                });
            }
            return;
        }
        for &Site { block, position, inst } in func.sites() {
            if (func.op(inst).is_call() || func.op(inst).is_tail_call())
                && let Some(callee) = self.callee(func.imm(inst))
            {
                visit(Call { block, position: position as usize, inst, callee });
            }
        }
    }

    /// Each parameter of a function and each result of its calls, with the node that it reads.
    pub fn reads(&self, graph: &CallGraph, id: FuncId, func: &Function) -> Vec<Binding> {
        let mut reads = Vec::from_iter(func.params().iter().copied().zip(self.params(id)));
        self.for_each_call(graph, id, func, |call| {
            reads.extend(func.results(call.inst).zip(call.callee.results()))
        });
        reads
    }

    /// Each argument of a function's calls and each value that it returns, with the node that it goes to.
    pub fn writes(&self, graph: &CallGraph, id: FuncId, func: &Function) -> Vec<Binding> {
        let mut writes = Vec::new();
        self.for_each_call(graph, id, func, |call| {
            writes.extend(func.args(call.inst).iter().copied().zip(call.callee.params()));
        });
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
                (op, imm)
                    if op.is_tail_call()
                        && let Some(callee) = self.callee(imm) =>
                {
                    flows.extend(callee.results().map(Source::Node).zip(self.results(id)));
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
