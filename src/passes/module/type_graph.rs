//! The one way to change type definitions: edit a copy of them, and install it.
//!
//! Wasm compares types by structure, so an edit could make two equal, and a cast or an indirect call that
//! failed would then succeed. Each type therefore says whom it must differ from. Installing writes every
//! cycle of types as a recursion group of its own, and adds a *brand*, an unused struct type, to a group
//! that would otherwise equal one that it must not. Linear.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::analysis::public_types;
use crate::analysis::type_uses::{self, Usage};
use crate::ir::{Composite, Field, Function, Mentions, Module, Space, Storage, Type, TypeDef};
use crate::ir::{TypeId, TypeNames, Types};

/// Which other types a type may become equal to.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    /// Any: no value has it, and nothing asks for it.
    #[default]
    Unseen,
    /// Any that is not unique.
    Shared,
    /// Only unseen ones.
    Unique,
}

/// A type under its old id, by which the definitions also name each other.
pub struct Entry {
    pub def: TypeDef,
    pub names: TypeNames,
    pub identity: Identity,
    /// Whether it stays in its recursion group. All that it mentions must then stay too.
    pub is_pinned: bool,
    pub usage: Usage,
    /// The type that takes its place.
    pub merged_into: Option<TypeId>,
}

pub struct TypeGraph {
    pub types: PrimaryMap<TypeId, Entry>,
}

impl TypeGraph {
    /// Every type, pinned.
    pub fn pinned(module: &Module) -> TypeGraph {
        let entry = |(id, def): (TypeId, &TypeDef)| Entry {
            def: def.clone(),
            names: module.types.names[id].clone(),
            identity: Identity::Shared,
            is_pinned: true,
            usage: Usage::NAMED,
            merged_into: None,
        };
        TypeGraph { types: module.types.iter().map(entry).collect() }
    }

    /// The types of a closed world, in which only the public ones are pinned. All that can be told apart
    /// now stay apart.
    pub fn closed(module: &Module) -> TypeGraph {
        let (public, usage) = (public_types(module), type_uses::compute(module));
        let mut graph = TypeGraph::pinned(module);
        for (id, entry) in &mut graph.types {
            (entry.is_pinned, entry.usage) = (public[id], usage[id]);
            let uses = [Usage::CREATED, Usage::TESTED, Usage::DEMANDED];
            let is_seen = public[id] || uses.into_iter().any(|how| entry.usage.has(how));
            entry.identity = if is_seen { Identity::Unique } else { Identity::Unseen };
        }
        // A type has the values of its subtypes, which have higher ids.
        for id in graph.types.keys().rev() {
            if let Some(supertype) = graph.types[id].def.supertype {
                let identity = graph.types[id].identity.max(graph.types[supertype].identity);
                graph.types[supertype].identity = identity;
            }
        }
        graph
    }

    /// Adds a type that only declarations use.
    pub fn add(&mut self, def: TypeDef) -> TypeId {
        let (names, identity, usage) = (TypeNames::default(), Identity::Unseen, Usage::NAMED);
        self.types.push(Entry { def, names, identity, is_pinned: false, usage, merged_into: None })
    }

    /// The type that has taken the place of `id`, or else `id`.
    pub fn find(&self, id: TypeId) -> TypeId {
        std::iter::successors(Some(id), |&id| self.types[id].merged_into).last().unwrap_or(id)
    }

    /// The definition of `id`, in terms of the types that remain.
    pub fn resolved(&self, id: TypeId) -> TypeDef {
        self.types[id].def.map_entities(&mut |_, index| self.find(TypeId::from_u32(index)).as_u32())
    }

    /// Whether `id` will be written.
    pub fn remains(&self, id: TypeId) -> bool {
        let entry = &self.types[id];
        entry.is_pinned || entry.merged_into.is_none() && entry.usage.has(Usage::NAMED)
    }

    /// Replaces the module's types, and updates every mention.
    pub fn install(mut self, module: &mut Module) {
        let defs: PrimaryMap<TypeId, TypeDef> =
            self.types.keys().map(|id| self.resolved(id)).collect();
        // An edit may have named a type that nothing did.
        let mut pending = Vec::from_iter(self.types.keys().filter(|&id| self.remains(id)));
        while let Some(id) = pending.pop() {
            defs[id].visit_entities(&mut |_, other| {
                let other = TypeId::from_u32(other);
                if !self.remains(other) {
                    self.types[other].usage = Usage::NAMED;
                    pending.push(other);
                }
            });
        }
        let mut writer = Writer::default();
        for group in self.groups(&module.types, &defs) {
            writer.write(&self, &defs, &group);
        }
        let new_ids = Vec::from_iter(self.types.keys().map(|id| writer.new_ids[self.find(id)]));
        module.types = writer.types;
        retype(module, |space, index| match space {
            Space::Type => new_ids[index as usize].expect("a type that is named remains").as_u32(),
            _ => index,
        });
    }

    /// The recursion groups, each after those that it mentions, and with supertypes first.
    fn groups(&self, old: &Types, defs: &PrimaryMap<TypeId, TypeDef>) -> Vec<Vec<TypeId>> {
        let (pinned, free): (Vec<_>, Vec<_>) = self
            .types
            .keys()
            .filter(|&id| self.remains(id))
            .partition(|&id| self.types[id].is_pinned);
        let kept = pinned.chunk_by(|&a, &b| old.group(a) == old.group(b));
        let mut groups = Vec::from_iter(kept.map(<[TypeId]>::to_vec));

        let mut graph = DiGraph::<TypeId, ()>::new();
        let mut nodes = SecondaryMap::<TypeId, Option<NodeIndex>>::new();
        free.iter().for_each(|&id| nodes[id] = Some(graph.add_node(id)));
        for (from, id) in graph.node_indices().zip(free) {
            defs[id].visit_entities(&mut |_, other| {
                nodes[TypeId::from_u32(other)].map(|to| graph.add_edge(from, to, ()));
            });
        }
        for component in kosaraju_scc(&graph) {
            let mut group = Vec::from_iter(component.into_iter().map(|node| graph[node]));
            // A supertype has the lower id, and merging keeps that so.
            group.sort_unstable();
            groups.push(group);
        }
        groups
    }
}

#[derive(Default)]
struct Writer {
    types: Types,
    new_ids: SecondaryMap<TypeId, Option<TypeId>>,
    /// The strictest identity among the old types that each new one stands for.
    taken: SecondaryMap<TypeId, Identity>,
    /// How many brands the copies of each group have used.
    brands: SecondaryMap<TypeId, u32>,
}

impl Writer {
    fn write(&mut self, graph: &TypeGraph, defs: &PrimaryMap<TypeId, TypeDef>, group: &[TypeId]) {
        let plain = self.intern(defs, group, None);
        // Groups that need only differ from unique ones all try the first brand, and so may share it.
        let (mut first, mut brand) = (plain, 0);
        while self.clashes(graph, group, first) {
            first = self.intern(defs, group, Some(brand));
            brand = self.brands[plain].max(brand + 1);
        }
        self.brands[plain] = self.brands[plain].max(brand);
        for (new, &id) in (first.index()..).map(TypeId::new).zip(group) {
            self.new_ids[id] = Some(new);
            self.taken[new] = self.taken[new].max(graph.types[id].identity);
            if self.types.names[new].name.is_none() {
                self.types.names[new] = graph.types[id].names.clone();
            }
        }
    }

    fn clashes(&self, graph: &TypeGraph, group: &[TypeId], first: TypeId) -> bool {
        (first.index()..).zip(group).any(|(new, &id)| {
            let (own, other) = (graph.types[id].identity, self.taken[TypeId::new(new)]);
            own.max(other) == Identity::Unique && own.min(other) != Identity::Unseen
        })
    }

    fn intern(
        &mut self,
        defs: &PrimaryMap<TypeId, TypeDef>,
        group: &[TypeId],
        number: Option<u32>,
    ) -> TypeId {
        for (new, &id) in (self.types.count()..).zip(group) {
            self.new_ids[id] = Some(TypeId::from_u32(new));
        }
        let mut map = |_, index| {
            self.new_ids[TypeId::from_u32(index)].expect("groups come in order").as_u32()
        };
        let members = group.iter().map(|&id| defs[id].map_entities(&mut map));
        let members = members.chain(number.map(brand)).collect();
        self.types.intern_group(members)
    }
}

/// A struct type whose fields spell `number`, in bijective numeration so that no short one is skipped.
fn brand(number: u32) -> TypeDef {
    use Storage::{I8, I16, Value};
    const DIGITS: [Storage; 4] = [I8, I16, Value(Type::I32), Value(Type::I64)];
    let (mut rest, mut fields) = (number as usize, Vec::new());
    while let Some(less) = rest.checked_sub(1) {
        fields.push(Field { storage: DIGITS[less / 2 % DIGITS.len()], mutable: less % 2 == 1 });
        rest = less / (2 * DIGITS.len());
    }
    TypeDef::new(Composite::Struct(fields))
}

fn retype(module: &mut Module, map: impl Fn(Space, u32) -> u32 + Sync) {
    module.redirect(&map);
    module.for_each_body(|_, _, func| retype_values(func, &mut &map));
    let map = &mut &map;
    module.funcs.values_mut().for_each(|func| func.ty = func.ty.map_entities(map));
    module.tags.values_mut().for_each(|tag| tag.ty = tag.ty.map_entities(map));
    module.globals.values_mut().for_each(|global| global.ty = global.ty.map_entities(map));
    module.tables.values_mut().for_each(|table| table.element = table.element.map_entities(map));
    module.elems.values_mut().for_each(|elem| elem.ty = elem.ty.map_entities(map));
}

fn retype_values(func: &mut Function, map: &mut impl FnMut(Space, u32) -> u32) {
    let params = func.blocks().flat_map(|block| func[block].params.iter().copied());
    let values = params.chain(func.insts().flat_map(|inst| func.results(inst)));
    for value in Vec::from_iter(values.filter(|&value| func.ty(value).is_reference())) {
        func.set_type(value, func.ty(value).map_entities(map));
    }
    for ty in func.result_types.iter_mut().chain(func.vars.values_mut()) {
        *ty = ty.map_entities(map);
    }
}
