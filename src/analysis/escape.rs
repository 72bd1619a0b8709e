//! What the host can get hold of: entities, and the values of which types. Linear in the size of all types.
//!
//! The host may be another module with equal type definitions. From a value that crosses an import
//! or an export it can cast down, read fields, and call functions to get more values. In a closed
//! world it does so only through the types that imports and exports name, which are *public*.

use cranelift_entity::SecondaryMap;

use super::Lists;
use crate::ir::{Composite, Features, FuncId, GlobalId, HeapType, Module, TableId, TagId};
use crate::ir::{Mentions, ModuleEntity, Space, Type, TypeId};

/// Which entities of one space are imported or exported.
pub fn host_visible<E: ModuleEntity>(module: &Module) -> SecondaryMap<E, bool> {
    let mut visible = SecondaryMap::new();
    for (_, index) in module.interface().filter(|entity| entity.0 == E::SPACE) {
        visible[E::new(index as usize)] = true;
    }
    visible
}

/// The types that the host of a closed world knows, and that must therefore stay as they are.
pub fn public_types(module: &Module) -> SecondaryMap<TypeId, bool> {
    let types = &module.types;
    let called = module.funcs.values().filter(|func| func.is_host_called);
    let mut pending = Vec::from_iter(called.map(|func| func.ty));
    // Until it is lowered, `call.without.effects` is an import that calls whatever it is given.
    let mut imports = module.funcs.values().filter_map(|func| func.import.as_ref());
    let mut shares_functions = imports.any(|import| import.module == "binaryen-intrinsics");
    for (space, index) in module.interface() {
        pending.extend(match space {
            Space::Func => Some(module.funcs[FuncId::from_u32(index)].ty),
            Space::Tag => Some(module.tags[TagId::from_u32(index)].ty),
            Space::Global => module.globals[GlobalId::from_u32(index)]
                .ty
                .reference()
                .and_then(|ty| ty.heap.defined()),
            Space::Table => {
                let heap = module.tables[TableId::from_u32(index)].element.heap;
                shares_functions |= heap == HeapType::Func;
                heap.defined()
            }
            _ => None,
        });
    }
    // A table is shared so that each side can call what the other has put there.
    let functions = types.iter().filter(|(_, def)| matches!(def.composite, Composite::Func(_)));
    pending.extend(functions.filter(|_| shares_functions).map(|(id, _)| id));
    let mut public = SecondaryMap::new();
    while let Some(id) = pending.pop() {
        for member in types.group(id).map(TypeId::from_u32) {
            if std::mem::replace(&mut public[member], true) {
                break;
            }
            types[member].visit_entities(&mut |_, other| pending.push(TypeId::from_u32(other)));
        }
    }
    public
}

/// Whether the host can make use of values of each defined type.
pub fn escaping_types(module: &Module, is_closed: bool) -> SecondaryMap<TypeId, bool> {
    let types = &module.types;
    if is_closed {
        let mut escapes = public_types(module);
        types
            .iter()
            .for_each(|(id, def)| escapes[id] |= def.supertype.is_some_and(|it| escapes[it]));
        return escapes;
    }
    let extensions: Vec<_> =
        types.iter().filter_map(|(id, def)| Some((def.supertype?, id))).collect();
    let subtypes = Lists::group(types.count() as usize, &extensions);

    let mut escapes = SecondaryMap::new();
    let mut seen_abstract = Vec::new();
    let mut pending = boundary_types(module);
    while let Some(ty) = pending.pop() {
        let Some(heap) = ty.reference().map(|ty| ty.heap) else { continue };
        if let Some(id) = heap.defined() {
            if std::mem::replace(&mut escapes[id], true) {
                continue;
            }
            pending.extend(subtypes[id].iter().copied().chain(types[id].descriptor).map(reference));
            pending.extend(types.fields(id).iter().map(|field| field.storage.unpacked()));
            if let Composite::Func(signature) = &types[id].composite {
                pending.extend(signature.params.iter().chain(&signature.results));
            }
        } else if !seen_abstract.contains(&heap) {
            seen_abstract.push(heap);
            let hides_objects =
                heap.unshared() == HeapType::Extern && module.features.contains(Features::GC);
            let heap =
                if hides_objects { HeapType::Any.shared_if(types.is_shared(heap)) } else { heap };
            let ids = types.iter().map(|(id, _)| id);
            pending.extend(
                ids.filter(|&id| types.is_heap_subtype(HeapType::Concrete(id), heap))
                    .map(reference),
            );
        }
    }
    escapes
}

fn reference(id: TypeId) -> Type {
    HeapType::Concrete(id).nullable().into()
}

/// The types of the values that imports and exports pass or hold.
fn boundary_types(module: &Module) -> Vec<Type> {
    let passed = |ty| module.types.func(ty).params.iter().chain(&module.types.func(ty).results);
    let mut types = Vec::new();
    module.interface().for_each(|(space, index)| match space {
        Space::Func => types.extend(passed(module.funcs[FuncId::from_u32(index)].ty)),
        Space::Tag => types.extend(passed(module.tags[TagId::from_u32(index)].ty)),
        Space::Global => types.push(module.globals[GlobalId::from_u32(index)].ty),
        Space::Table => types.push(module.tables[TableId::from_u32(index)].element.into()),
        _ => {}
    });
    types
}
