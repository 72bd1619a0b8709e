//! Who calls whom. Linear in instructions.

use cranelift_entity::{EntityRef, SecondaryMap};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;
use rustc_hash::FxHashMap;

use super::{host_visible, mentions};
use crate::ir::{Block, FuncId, Function, Imm, ImmKind, Module, Site, Space, TypeId, Value};

/// A `call` or a `return_call`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSite {
    /// The function called.
    pub callee: FuncId,
    /// The block that holds the call.
    pub block: Block,
    /// Its place among the block's instructions: one past them if it is the terminator.
    pub position: u32,
    /// The call itself.
    pub inst: Value,
}

/// The direct calls in `block`, in order.
pub fn direct_calls(func: &Function, block: Block) -> impl Iterator<Item = CallSite> {
    let insts = (0..).zip(func[block].all_insts());
    insts.filter_map(move |(position, inst)| as_call(func, Site { block, position, inst }))
}

/// The direct calls in `func`, in source order.
pub(crate) fn all_direct_calls(func: &Function) -> impl Iterator<Item = CallSite> {
    func.sites().iter().filter_map(|&site| as_call(func, site))
}

#[inline]
fn as_call(func: &Function, Site { block, position, inst }: Site) -> Option<CallSite> {
    let Imm::Func(callee) = func.imm(inst) else { return None };
    Some(CallSite { callee, block, position, inst })
}

/// The direct calls of a module whose bodies are committed.
#[derive(Clone, Debug)]
pub struct CallGraph {
    sites: Vec<Vec<CallSite>>,
    call_counts: SecondaryMap<FuncId, u32>,
    has_unknown_callers: SecondaryMap<FuncId, bool>,
}

impl CallGraph {
    /// Lists the calls of every body.
    pub fn compute(module: &Module) -> CallGraph {
        let scan = |_, body: &Function| {
            let (mut sites, mut references) = (Vec::with_capacity(body.sites().len()), Vec::new());
            sites.extend(all_direct_calls(body));
            mentions::in_constants(body, |space, index| references.push((space, index)));
            (sites, references)
        };
        let scanned = module.skim(scan).into_iter().map(|(_, found)| found);
        let (sites, references): (Vec<_>, Vec<_>) = scanned.unzip();

        let mut has_unknown_callers = host_visible(module);
        let mut note = |space, index| {
            if space == Space::Func {
                has_unknown_callers[FuncId::from_u32(index)] = true;
            }
        };
        references.into_iter().flatten().for_each(|(space, index)| note(space, index));
        mentions::in_declarations(module, note);
        let mut call_counts = SecondaryMap::new();
        sites.iter().flatten().for_each(|site| call_counts[site.callee] += 1);
        CallGraph { sites, call_counts, has_unknown_callers }
    }

    /// The direct calls that `caller` makes, in source order.
    pub fn sites(&self, caller: FuncId) -> &[CallSite] {
        &self.sites[caller.index()]
    }

    /// How many direct calls name `callee`.
    pub fn call_count(&self, callee: FuncId) -> u32 {
        self.call_counts[callee]
    }

    /// Whether `func` is defined here and only direct calls lead to it, so that its type may change.
    pub fn is_private(&self, func: FuncId) -> bool {
        !self.has_unknown_callers[func]
    }

    /// The graph, with the node of each function at that function's index and one edge per pair.
    pub fn to_graph(&self) -> DiGraph<FuncId, ()> {
        let mut graph = DiGraph::with_capacity(self.sites.len(), self.sites.len());
        for func in self.functions() {
            graph.add_node(func);
        }
        let mut last_caller = SecondaryMap::with_default(None);
        for caller in self.functions() {
            for site in self.sites(caller) {
                if last_caller[site.callee].replace(caller) != Some(caller) {
                    graph.add_edge(node(caller), node(site.callee), ());
                }
            }
        }
        graph
    }

    /// The graph with the indirect calls too. One may reach any function that is not private, and
    /// whose type has the same top supertype as its own.
    pub fn with_indirect_calls(&self, module: &Module) -> FullCallGraph {
        let mut calls = self.to_graph().map_owned(|_, func| Some(func), |_, edge| edge);
        let called = module.skim(|_, func| {
            Vec::from_iter(func.site_insts().filter_map(|inst| called_type(module, func, inst)))
        });
        let mut hubs = FxHashMap::default();
        for (caller, types) in &called {
            for &ty in types {
                let hub = *hubs.entry(ty).or_insert_with(|| calls.add_node(None));
                calls.add_edge(node(caller), hub, ());
            }
        }
        for (id, func) in module.funcs.iter().filter(|(id, _)| !self.is_private(*id)) {
            hubs.get(&top_supertype(module, func.ty)).map(|&hub| calls.add_edge(hub, node(id), ()));
        }
        let mut is_recursive = SecondaryMap::new();
        for component in kosaraju_scc(&calls) {
            if component.len() > 1 || calls.contains_edge(component[0], component[0]) {
                component
                    .iter()
                    .filter_map(|&node| calls[node])
                    .for_each(|id| is_recursive[id] = true);
            }
        }
        FullCallGraph { calls, hubs, is_recursive }
    }

    /// The groups of functions that call each other, callees first.
    pub fn components(&self) -> Vec<Vec<FuncId>> {
        let graph = self.to_graph();
        let functions = |nodes: Vec<NodeIndex>| nodes.into_iter().map(|node| graph[node]).collect();
        kosaraju_scc(&graph).into_iter().map(functions).collect()
    }

    /// Every function, after its callees unless they close a cycle. The walk starts at the functions
    /// that are not private, so a private function with one caller comes before that caller.
    pub fn bottom_up(&self) -> Vec<FuncId> {
        let graph = self.to_graph();
        let mut walk = DfsPostOrder::empty(&graph);
        let mut order = Vec::with_capacity(self.sites.len());
        let roots = self.functions().filter(|&f| !self.is_private(f) || self.call_count(f) == 0);
        for root in roots.chain(self.functions()) {
            walk.move_to(node(root));
            order.extend(std::iter::from_fn(|| walk.next(&graph)).map(|node| graph[node]));
        }
        order
    }

    fn functions(&self) -> impl Iterator<Item = FuncId> + use<> {
        (0..self.sites.len()).map(FuncId::new)
    }
}

fn node(func: FuncId) -> NodeIndex {
    NodeIndex::new(func.index())
}

/// Who may call whom. The node of each function is at that function's index. Indirect calls go through
/// one more node for each type, which keeps the graph linear.
pub struct FullCallGraph {
    pub calls: DiGraph<Option<FuncId>, ()>,
    hubs: FxHashMap<TypeId, NodeIndex>,
    is_recursive: SecondaryMap<FuncId, bool>,
}

impl FullCallGraph {
    /// Whether `func` may be called while it runs, other than by the host.
    pub fn is_recursive(&self, func: FuncId) -> bool {
        self.is_recursive[func]
    }

    /// The node that `inst` leads to, if it is a call.
    pub fn callee(&self, module: &Module, func: &Function, inst: Value) -> Option<NodeIndex> {
        match func.imm(inst) {
            Imm::Func(callee) => Some(node(callee)),
            _ => called_type(module, func, inst).map(|ty| self.hubs[&ty]),
        }
    }
}

fn called_type(module: &Module, func: &Function, inst: Value) -> Option<TypeId> {
    let ty =
        module.called_type(func, inst).filter(|_| func.op(inst).imm_kind() != ImmKind::Func)?;
    Some(top_supertype(module, ty))
}

/// The type above `ty` that has no supertype. A call and its callee have the same.
pub fn top_supertype(module: &Module, ty: TypeId) -> TypeId {
    std::iter::successors(Some(ty), |&ty| module.types[ty].supertype).last().unwrap_or(ty)
}
