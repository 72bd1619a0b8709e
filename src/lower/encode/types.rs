//! Numbers the types and writes the type section.

use cranelift_entity::SecondaryMap;
use wasm_encoder as wasm;

use crate::analysis::mentions;
use crate::ir::{
    Composite, Field, FuncType, Function, HeapType, Mentions, Module, Op, RefType, Space, Storage,
    Type, TypeDef, TypeId, TypeList,
};
use crate::lower::storage::spellable;

/// The index that each type gets. The default numbers types by their ids, which suits size estimates.
#[derive(Default)]
pub struct TypeIndices {
    indices: SecondaryMap<TypeId, Option<u32>>,
    /// The first type of each group that is written.
    groups: Vec<TypeId>,
    /// Whether some function is shared. Its blocks must have shared types, and any other's may.
    shares_blocks: bool,
}

impl TypeIndices {
    /// Adds the block types that the bodies may need, then numbers all types or, if `prune`, the used
    /// ones, most used first as far as their dependencies allow.
    pub fn assign(module: &mut Module, prune: bool) -> TypeIndices {
        let surveys = module.skim(|_, body| survey(module, body, prune));
        let shares_blocks = module.bodies().any(|(id, _)| module.types[module.funcs[id].ty].shared);
        let mut this = TypeIndices { shares_blocks, ..TypeIndices::default() };
        let mut uses = vec![0u32; module.types.count() as usize];
        for (_, (mentioned, block_types)) in surveys {
            mentioned.into_iter().for_each(|index| uses[index as usize] += 1);
            for results in block_types {
                let id = module.types.intern_group(vec![this.block_definition(module, &results)]);
                uses.resize(module.types.count() as usize, 0);
                uses[id.as_u32() as usize] += 1;
            }
        }
        mentions::types_in_declarations(module, &mut |space, index| {
            if space == Space::Type {
                uses[index as usize] += 1;
            }
        });

        let mut wanted: Vec<u32> =
            (0..module.types.count()).filter(|&id| !prune || uses[id as usize] > 0).collect();
        if prune {
            wanted.sort_by_key(|&id| std::cmp::Reverse(uses[id as usize]));
        }
        let mut next = 0;
        // Depth first: a group is numbered when it comes up again, after all that it mentions.
        let mut pending: Vec<(u32, bool)> = wanted.iter().rev().map(|&id| (id, false)).collect();
        while let Some((id, expanded)) = pending.pop() {
            let group = module.types.group(TypeId::from_u32(id));
            if this.indices[TypeId::from_u32(id)].is_some() {
                continue;
            }
            if expanded {
                this.groups.push(TypeId::from_u32(group.start));
                for member in group {
                    this.indices[TypeId::from_u32(member)] = Some(next);
                    next += 1;
                }
                continue;
            }
            pending.push((id, true));
            for member in group.clone() {
                module.types[TypeId::from_u32(member)].visit_entities(&mut |_, other| {
                    pending.extend((other < group.start).then_some((other, false)));
                });
            }
        }
        this
    }

    pub fn get(&self, id: TypeId) -> Option<u32> {
        self.indices[id]
    }

    #[inline]
    pub fn index(&self, id: TypeId) -> u32 {
        debug_assert!(self.groups.is_empty() || self.indices[id].is_some(), "{id} was pruned");
        self.indices[id].unwrap_or(id.as_u32())
    }

    /// The index of the type of a block with several results.
    pub fn block_type(&self, module: &Module, results: &[Type]) -> u32 {
        let results: TypeList = results.iter().map(|&ty| spellable(module, ty)).collect();
        let found = module.types.find(self.block_definition(module, &results));
        found.map_or(module.types.count(), |id| self.index(id))
    }

    fn block_definition(&self, module: &Module, results: &[Type]) -> TypeDef {
        let mut references = results.iter().filter_map(|ty| ty.reference());
        let shared = self.shares_blocks && references.all(|ty| module.types.is_shared(ty.heap));
        let signature = FuncType { params: Vec::new(), results: results.to_vec() };
        TypeDef { shared, ..TypeDef::new(Composite::Func(signature)) }
    }

    pub fn heap(&self, heap: HeapType) -> wasm::HeapType {
        use wasm::AbstractHeapType as Abstract;
        let ty = match heap.unshared() {
            HeapType::Concrete(id) => return wasm::HeapType::Concrete(self.index(id)),
            HeapType::Exact(id) => return wasm::HeapType::Exact(self.index(id)),
            HeapType::Func => Abstract::Func,
            HeapType::NoFunc => Abstract::NoFunc,
            HeapType::Extern => Abstract::Extern,
            HeapType::NoExtern => Abstract::NoExtern,
            HeapType::Exn => Abstract::Exn,
            HeapType::NoExn => Abstract::NoExn,
            HeapType::Any => Abstract::Any,
            HeapType::Eq => Abstract::Eq,
            HeapType::I31 => Abstract::I31,
            HeapType::Struct => Abstract::Struct,
            HeapType::Array => Abstract::Array,
            HeapType::None => Abstract::None,
            HeapType::Shared(_) => unreachable!("it was unshared"),
        };
        wasm::HeapType::Abstract { shared: matches!(heap, HeapType::Shared(_)), ty }
    }

    pub fn reference(&self, ty: RefType) -> wasm::RefType {
        wasm::RefType { nullable: ty.nullable, heap_type: self.heap(ty.heap) }
    }

    pub fn value(&self, ty: Type) -> wasm::ValType {
        match ty {
            Type::I32 => wasm::ValType::I32,
            Type::I64 => wasm::ValType::I64,
            Type::F32 => wasm::ValType::F32,
            Type::F64 => wasm::ValType::F64,
            Type::V128 => wasm::ValType::V128,
            _ => wasm::ValType::Ref(
                self.reference(ty.reference().expect("a value has a value type")),
            ),
        }
    }

    pub fn section(&self, module: &Module) -> wasm::TypeSection {
        let mut section = wasm::TypeSection::new();
        for &first in &self.groups {
            let members =
                module.types.group(first).map(|id| self.definition(module, TypeId::from_u32(id)));
            match &members.collect::<Vec<_>>()[..] {
                [alone] => section.ty().subtype(alone),
                group => section.ty().rec(group.to_vec()),
            }
        }
        section
    }

    fn definition(&self, module: &Module, id: TypeId) -> wasm::SubType {
        let def = &module.types[id];
        let field = |field: &Field| wasm::FieldType {
            mutable: field.mutable,
            element_type: match field.storage {
                Storage::I8 => wasm::StorageType::I8,
                Storage::I16 => wasm::StorageType::I16,
                Storage::Value(ty) => wasm::StorageType::Val(self.value(ty)),
            },
        };
        let value = |&ty: &Type| self.value(spellable(module, ty));
        let inner = match &def.composite {
            Composite::Func(func) => wasm::CompositeInnerType::Func(wasm::FuncType::new(
                func.params.iter().map(value),
                func.results.iter().map(value),
            )),
            Composite::Struct(fields) => wasm::CompositeInnerType::Struct(wasm::StructType {
                fields: fields.iter().map(field).collect(),
            }),
            Composite::Array(element) => {
                wasm::CompositeInnerType::Array(wasm::ArrayType(field(element)))
            }
        };
        let [descriptor, describes] =
            [def.descriptor, def.describes].map(|id| id.map(|id| self.index(id)));
        wasm::SubType {
            is_final: def.is_final,
            supertype_idxs: def.supertype.map(|id| self.index(id)).into_iter().collect(),
            composite_type: wasm::CompositeType {
                inner,
                shared: def.shared,
                descriptor,
                describes,
            },
        }
    }
}

/// The types that a body's code may mention, if `list_types`, and its result lists of several values
/// that may become block types: catch payloads, and calls that a try region may be wrapped around.
fn survey(module: &Module, body: &Function, list_types: bool) -> (Vec<u32>, Vec<TypeList>) {
    let (mut mentioned, mut block_types) = (Vec::new(), Vec::new());
    let mut note = |space, index| mentioned.extend((space == Space::Type).then_some(index));
    if list_types {
        mentions::in_body(body, &mut note);
        body.vars.values().for_each(|ty| ty.visit_entities(&mut note));
    }
    let has_pads = body.site_insts().any(|inst| body.op(inst).is_catch());
    let has_typed_references = module.features.contains(crate::ir::Features::FUNCTION_REFERENCES);
    if !(has_pads || list_types && has_typed_references) {
        return (mentioned, block_types);
    }
    for block in body.blocks() {
        let results = body[block].all_insts().flat_map(|inst| body.results(inst));
        results
            .chain(body[block].params.iter().copied())
            .for_each(|value| body.ty(value).visit_entities(&mut note));
        let calls = body[block].all_insts().filter(|&inst| has_pads && body.op(inst).is_call());
        let clauses = if body.terminator_op(block) == Op::Catch {
            body[block].terminator.clauses().len()
        } else {
            0
        };
        let receives = body[block].edges()[..clauses].iter().map(|edge| body[edge.target].insts[0]);
        for results in
            calls.chain(receives).map(|inst| body.results(inst)).filter(|results| results.len() > 1)
        {
            block_types.push(results.map(|result| spellable(module, body.ty(result))).collect());
        }
    }
    (mentioned, block_types)
}
