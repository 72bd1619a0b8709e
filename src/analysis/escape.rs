//! What the host can get hold of: entities, and the values of which types. Linear in the size of all types.
//!
//! The host may be another module with equal type definitions. From a value that crosses an import
//! or an export it can cast down, read fields, and call functions to get more values.

use cranelift_entity::SecondaryMap;

use super::Lists;
use crate::ir::{Composite, Features, FuncId, GlobalId, HeapType, Module, TableId, TagId};
use crate::ir::{ModuleEntity, Space, Type, TypeId};

/// Which entities of one space are imported or exported.
pub fn host_visible<E: ModuleEntity>(module: &Module) -> SecondaryMap<E, bool> {
    let mut visible = SecondaryMap::new();
    for (_, index) in module.interface().filter(|entity| entity.0 == E::SPACE) {
        visible[E::new(index as usize)] = true;
    }
    visible
}

/// Whether values of each defined type can escape.
pub fn escaping_types(module: &Module) -> SecondaryMap<TypeId, bool> {
    let types = &module.types;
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
