//! The rules of shared-everything threads: what is shared leads only to what is shared.

use super::{Check, entity_name, immediates, require, type_name};
use crate::ir::{AtomicPlace, Composite, FuncId, Function, HeapType, Imm, Mentions, Module, Op};
use crate::ir::{GlobalId, Space, TableId, Type, TypeDef, TypeId};

/// Checks a type that a shared global, table or definition holds.
pub(super) fn check_content(module: &Module, ty: Type) -> Check {
    let is_shared = ty.reference().is_none_or(|ty| module.types.is_shared(ty.heap));
    require!(is_shared, "it is shared, and {} is not", type_name(module, ty));
    Ok(())
}

pub(super) fn check_definition(module: &Module, id: TypeId, def: &TypeDef) -> Check {
    let mut related = [def.supertype, def.descriptor].into_iter().flatten();
    let agree = related.all(|other| module.types[other].shared == def.shared);
    require!(agree, "it must be shared exactly if its supertype and its descriptor are");
    let content = |ty| if def.shared { check_content(module, ty) } else { Ok(()) };
    match &def.composite {
        Composite::Func(func) => {
            func.params.iter().chain(&func.results).copied().try_for_each(content)
        }
        _ => module
            .types
            .fields(id)
            .iter()
            .map(|field| field.storage.unpacked())
            .try_for_each(content),
    }
}

/// Checks that `function`, if it is shared, accesses nothing through `imm` that is not.
pub(super) fn check_reach(module: &Module, function: FuncId, imm: Imm) -> Check {
    if !module.types[module.funcs[function].ty].shared || matches!(imm, Imm::Ref(_) | Imm::Cast(..))
    {
        return Ok(());
    }
    require!(!matches!(imm, Imm::Slot(_)), "a shared function cannot have stack slots");
    let mut outcome = Ok(());
    imm.visit_entities(&mut |space, index| {
        let is_shared = match space {
            Space::Type => module.types[TypeId::from_u32(index)].shared,
            Space::Func => module.types[module.funcs[FuncId::from_u32(index)].ty].shared,
            Space::Table => module.tables[TableId::from_u32(index)].shared,
            Space::Global => module.globals[GlobalId::from_u32(index)].shared,
            _ => true,
        };
        if !is_shared {
            let name = entity_name(module, space, index);
            outcome = Err(format!("a shared function cannot use the unshared {name}"));
        }
    });
    outcome
}

/// Checks that `op` can access `place` atomically.
pub(super) fn check_atomic(module: &Module, func: &Function, op: Op, place: AtomicPlace) -> Check {
    let atomic = op.atomic().expect("it takes this immediate");
    for plain in atomic.get.into_iter().chain(atomic.set) {
        immediates::check(module, func, plain, place.imm(), 0)?;
    }
    let ty = match atomic.get {
        Some(get) => module.result_types(func, get, place.imm(), &[])[0],
        None => {
            *module.operand_types(func, atomic.plain(), place.imm(), &[]).last().expect("a value")
        }
    };
    // The validator wants shared references everywhere but in globals.
    let widest = if atomic.compares { HeapType::Eq } else { HeapType::Any };
    let widest = widest.shared_if(!matches!(place, AtomicPlace::Global(_)));
    let fits = matches!(ty, Type::I32 | Type::I64)
        || atomic.combines.is_none() && module.types.is_subtype(ty, widest.nullable().into());
    require!(fits, "`{op}` cannot access {}", type_name(module, ty));
    Ok(())
}
