//! Changing all bodies in parallel, and the signatures that go with them.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::type_graph::TypeGraph;
use crate::analysis::value_flow::{Interface, Node, Nodes};
use crate::ir::{
    Composite, FuncId, FuncType, Function, Imm, Module, Op, Storage, Type, TypeDef, TypeId,
};
use crate::passes::{Changed, ModuleContext, tidy};

/// Runs `job` on each body. Those that it changes are tidied, counted and marked as unsettled.
pub fn edit(
    module: &mut Module,
    cx: &mut ModuleContext<'_>,
    job: impl Fn(&Module, FuncId, &mut Function) -> Changed + Sync,
) {
    let changes = module.for_each_body(|module, id, body| {
        let changed = job(module, id, body);
        tidy(body, changed);
        body.settled.take_if(|_| changed.any());
        changed
    });
    for (_, changed) in changes {
        cx.rewrites = cx.rewrites.saturating_add(changed.rewrites());
    }
}

/// Gives each function and each type that has nodes the signature that `new_type` makes of them, which is
/// none for a node that goes. `fields` are the new types of fields. Returns how many signatures changed.
pub fn set_signatures(
    module: &mut Module,
    nodes: &Nodes,
    new_type: impl Fn(Node) -> Option<Type>,
    fields: &[(TypeId, usize, Type)],
) -> u32 {
    let changed = |interface: Interface| {
        let differs = interface.nodes().any(|node| new_type(node) != Some(nodes.types[node]));
        differs.then(|| FuncType {
            params: interface.params().filter_map(&new_type).collect(),
            results: interface.results().filter_map(&new_type).collect(),
        })
    };
    let mut count = 0;
    for id in module.funcs.keys().filter(|&id| !nodes.is_shared[id]) {
        if let Some(FuncType { params, results }) = changed(nodes.func(id)) {
            module.funcs[id].ty = module.types.intern_func(&params, &results);
            count += 1;
        }
    }
    let types =
        Vec::from_iter(nodes.of_type.iter().filter_map(|(&ty, &it)| Some((ty, changed(it)?))));
    if types.is_empty() && fields.is_empty() {
        return count;
    }
    let mut graph = TypeGraph::closed(module);
    let mut copies = SecondaryMap::<TypeId, Option<TypeId>>::new();
    for (ty, signature) in types {
        let old = std::mem::replace(&mut graph.types[ty].def.composite, Composite::Func(signature));
        copies[ty] = Some(graph.add(TypeDef::new(old)));
        count += 1;
    }
    // A function that only happens to have such a type keeps its signature.
    for (_, func) in module.funcs.iter_mut().filter(|entry| !nodes.is_shared[entry.0]) {
        func.ty = copies[func.ty].unwrap_or(func.ty);
    }
    for &(ty, index, narrowed) in fields {
        match &mut graph.types[ty].def.composite {
            Composite::Struct(fields) => fields[index].storage = Storage::Value(narrowed),
            Composite::Array(element) => element.storage = Storage::Value(narrowed),
            Composite::Func(_) => unreachable!("a function has no fields"),
        }
    }
    graph.install(module);
    count
}

/// Replaces each instruction that `is_lowered` by a call with the same operands. `build` makes the
/// callee, once for each operator and immediate. Returns the number of instructions replaced.
pub fn replace_by_helpers(
    module: &mut Module,
    is_lowered: impl Fn(Op) -> bool + Sync,
    build: impl Fn(&Module, Op, Imm) -> Function,
) -> u32 {
    let found = module
        .survey(|_, func| Vec::from_iter(func.insts().filter(|&inst| is_lowered(func.op(inst)))));
    let mut helpers: FxHashMap<(Op, Imm), FuncId> = FxHashMap::default();
    let mut count = 0;
    for (id, insts) in found.into_iter().filter(|(_, insts)| !insts.is_empty()) {
        let mut func = module.funcs[id].body.take().expect("it was searched");
        for inst in insts {
            let (op, imm) = (func.op(inst), func.imm(inst));
            let helper = *helpers.entry((op, imm)).or_insert_with(|| {
                let helper = module.add_function(build(module, op, imm));
                module.funcs[helper].name = Some(op.name().replace('.', "_"));
                helper
            });
            func.set_op(inst, Op::Call);
            func.set_imm(inst, Imm::Func(helper));
            count += 1;
        }
        module.funcs[id].body = Some(func);
    }
    count
}
