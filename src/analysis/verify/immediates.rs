//! Whether an immediate suits its operator. Once it does, the typing queries cannot panic.

use super::{Check, check_mentions, check_subtype, counted, entity_name, require};
use crate::ir::{
    Composite, Const, Features, Field, Function, HeapType, Imm, ImmKind, MemArg, Module, Op, Space,
    Storage, Type, TypeId,
};

pub(super) fn check_features(
    module: &Module,
    needed: Features,
    what: impl Fn() -> String,
) -> Check {
    let mut enabled = module.features;
    // The validator takes each of these for the one that it builds on.
    if enabled.contains(Features::GC) {
        enabled |= Features::FUNCTION_REFERENCES;
    }
    if enabled.contains(Features::FUNCTION_REFERENCES) {
        enabled |= Features::REFERENCE_TYPES;
    }
    if enabled.contains(needed) {
        return Ok(());
    }
    let missing =
        Features::NAMED.iter().find(|&&(f, _)| needed.contains(f) && !enabled.contains(f));
    Err(format!("{} needs the feature `{}`", what(), missing.map_or("", |named| named.1)))
}

pub(super) fn check_constant(module: &Module, constant: Const) -> Check {
    check_mentions(module, &constant)?;
    match constant {
        Const::Func(func, _) => {
            check_subtype(module, module.func_ref(func).ty(), constant.ty(), || {
                format!("a reference to {}", entity_name(module, Space::Func, func.as_u32()))
            })
        }
        Const::Undef(ty) if Const::filler(ty) != Some(constant) => {
            Err("only a number or a vector can be `undef`".into())
        }
        Const::V128(_) | Const::Undef(Type::V128) => {
            check_features(module, Features::SIMD, || "a v128 constant".into())
        }
        _ => Ok(()),
    }
}

pub(super) fn check_func_type(module: &Module, ty: TypeId) -> Check {
    check_mentions(module, &ty)?;
    let is_func = matches!(module.types[ty].composite, Composite::Func(_));
    require!(is_func, "{} is not a function type", name(module, ty));
    Ok(())
}

/// Checks `op` and its immediate, for an instruction with this many operands.
pub(super) fn check(module: &Module, func: &Function, op: Op, imm: Imm, operands: usize) -> Check {
    check_features(module, op.feature(), || format!("`{op}`"))?;
    check_mentions(module, &imm)?;
    let fits = |from: Type, to: Type| check_subtype(module, from, to, || "the source".into());
    match (op.imm_kind(), imm) {
        (ImmKind::None, Imm::None)
        | (ImmKind::Func, Imm::Func(_))
        | (ImmKind::Table, Imm::Table(_))
        | (ImmKind::Memory, Imm::Memory(_))
        | (ImmKind::Tag, Imm::Tag(_))
        | (ImmKind::Data, Imm::Data(_))
        | (ImmKind::Elem, Imm::Elem(_))
        | (ImmKind::MemoryData, Imm::MemoryData(..))
        | (ImmKind::MemoryPair, Imm::MemoryPair(..)) => {}
        (ImmKind::Var, Imm::Var(var)) => require!(func.vars.is_valid(var), "there is no {var}"),
        (ImmKind::Slot, Imm::Slot(slot)) => {
            require!(func.slots.is_valid(slot), "there is no {slot}");
            require!(!module.memories.is_empty(), "a stack slot needs a memory");
        }
        (ImmKind::Global, Imm::Global(global)) => require!(
            op == Op::GlobalGet || module.globals[global].mutable,
            "{} is immutable",
            entity_name(module, Space::Global, global.as_u32())
        ),
        (ImmKind::Lane(lanes), Imm::Lane(lane)) => check_lane(lane, lanes)?,
        (ImmKind::Shuffle, Imm::Shuffle(lanes)) => {
            lanes.iter().try_for_each(|&lane| check_lane(lane, 32))?;
        }
        (ImmKind::MemArg(size), Imm::MemArg(access)) => check_access(module, op, access, size)?,
        (ImmKind::MemLane(size), Imm::MemLane(access, lane)) => {
            check_access(module, op, access, size)?;
            check_lane(lane, 16 / size)?;
        }
        (ImmKind::Indirect, Imm::Indirect(ty, table)) => {
            check_func_type(module, ty)?;
            let (element, callable) = (module.tables[table].element, HeapType::Func.nullable());
            check_subtype(module, element.into(), callable.into(), || "the table".into())?;
        }
        (ImmKind::TableElem, Imm::TableElem(table, elem)) => {
            fits(module.elems[elem].ty.into(), module.tables[table].element.into())?;
        }
        (ImmKind::TablePair, Imm::TablePair(to, from)) => {
            fits(module.tables[from].element.into(), module.tables[to].element.into())?;
        }
        (ImmKind::Type, Imm::Type(ty)) => check_type_use(module, op, ty)?,
        (ImmKind::Field, Imm::Field(ty, index)) => {
            let Some(&field) = struct_fields(module, ty)?.get(index as usize) else {
                return Err(format!("{} has no field {index}", name(module, ty)));
            };
            check_field_use(op, field)?;
        }
        (ImmKind::Fixed, Imm::Fixed(ty, count)) => {
            array_element(module, op, ty)?;
            let count = count as usize;
            require!(
                count == operands,
                "`{op}` takes {}, not {operands}",
                counted(count, "operand")
            );
        }
        (ImmKind::TypeData, Imm::TypeData(ty, _)) => {
            let is_numeric = !array_element(module, op, ty)?.unpacked().is_reference();
            require!(is_numeric, "`{op}` cannot make references from bytes");
        }
        (ImmKind::TypeElem, Imm::TypeElem(ty, elem)) => {
            fits(module.elems[elem].ty.into(), array_element(module, op, ty)?.unpacked())?;
        }
        (ImmKind::TypePair, Imm::TypePair(to, from)) => {
            match (array_element(module, op, to)?, array_element(module, Op::ArrayLen, from)?) {
                (Storage::Value(to), Storage::Value(from)) => fits(from, to)?,
                (to, from) => require!(to == from, "the arrays' elements are packed differently"),
            }
        }
        (ImmKind::Ref, Imm::Ref(to)) => check_cast_target(module, op, to.heap)?,
        (ImmKind::Cast, Imm::Cast(from, to)) => {
            check_cast_target(module, op, to.heap)?;
            if module.features.contains(Features::CUSTOM_DESCRIPTORS) {
                let related = module.types.top(from.heap) == module.types.top(to.heap);
                require!(related, "`{op}` cannot cast from one hierarchy to another");
            } else {
                check_subtype(module, to.into(), from.into(), || "the target of the cast".into())?;
            }
        }
        (ImmKind::Atomic, Imm::Atomic(_, place)) => {
            super::sharing::check_atomic(module, func, op, place)?
        }
        _ => return Err(format!("`{op}` has the wrong kind of immediate")),
    }
    Ok(())
}

fn name(module: &Module, ty: TypeId) -> String {
    entity_name(module, Space::Type, ty.as_u32())
}

fn check_lane(lane: u8, lanes: u8) -> Check {
    require!(lane < lanes, "lane {lane} is out of range: there are {lanes}");
    Ok(())
}

fn check_access(module: &Module, op: Op, access: MemArg, size: u8) -> Check {
    let (align, natural) = (u32::from(access.align_log2), size.ilog2());
    require!(align <= natural, "the alignment of `{op}` can be at most {size}");
    let is_atomic = op.feature() == Features::THREADS;
    require!(!is_atomic || align == natural, "the alignment of `{op}` must be {size}");
    let is_wide = module.memories[access.memory].limits.address == Type::I64;
    require!(is_wide || access.offset <= u32::MAX.into(), "the offset does not fit in 32 bits");
    Ok(())
}

fn check_type_use(module: &Module, op: Op, ty: TypeId) -> Check {
    match op {
        Op::CallRef | Op::ReturnCallRef => check_func_type(module, ty),
        Op::RefGetDesc => check_descriptor(module, op, HeapType::Concrete(ty)),
        Op::StructNew | Op::StructNewDefault => {
            let is_plain = module.types[ty].descriptor.is_none();
            require!(is_plain, "{} must be allocated with its descriptor", name(module, ty));
            struct_fields(module, ty)?.iter().try_for_each(|&field| check_field_use(op, field))
        }
        Op::StructNewDesc | Op::StructNewDefaultDesc => {
            check_descriptor(module, op, HeapType::Concrete(ty))?;
            struct_fields(module, ty)?.iter().try_for_each(|&field| check_field_use(op, field))
        }
        _ => array_element(module, op, ty).map(drop),
    }
}

fn check_cast_target(module: &Module, op: Op, target: HeapType) -> Check {
    match op {
        Op::RefCastDescEq | Op::BrOnCastDescEq => check_descriptor(module, op, target),
        _ => Ok(()),
    }
}

fn check_descriptor(module: &Module, op: Op, heap: HeapType) -> Check {
    let descriptor = heap.defined().and_then(|ty| module.types[ty].descriptor);
    require!(descriptor.is_some(), "`{op}` needs a type that has a descriptor");
    Ok(())
}

fn struct_fields(module: &Module, ty: TypeId) -> Check<&[Field]> {
    match &module.types[ty].composite {
        Composite::Struct(fields) => Ok(fields),
        _ => Err(format!("{} is not a struct type", name(module, ty))),
    }
}

/// What the array type `ty` holds, once it is known that `op` may use it.
fn array_element(module: &Module, op: Op, ty: TypeId) -> Check<Storage> {
    match module.types[ty].composite {
        Composite::Array(element) => check_field_use(op, element).map(|()| element.storage),
        _ => Err(format!("{} is not an array type", name(module, ty))),
    }
}

fn check_field_use(op: Op, field: Field) -> Check {
    use Op::*;
    let is_packed = !matches!(field.storage, Storage::Value(_));
    match op {
        StructGet | ArrayGet => require!(!is_packed, "a packed field needs `{op}_s` or `{op}_u`"),
        StructGetS | StructGetU | ArrayGetS | ArrayGetU => {
            require!(is_packed, "`{op}` needs a packed field");
        }
        StructSet | ArraySet | ArrayFill | ArrayCopy | ArrayInitData | ArrayInitElem => {
            require!(field.mutable, "`{op}` needs a mutable field");
        }
        StructNewDefault | StructNewDefaultDesc | ArrayNewDefault => {
            require!(!field.storage.unpacked().is_non_null(), "`{op}` needs fields with defaults");
        }
        _ => {}
    }
    Ok(())
}
