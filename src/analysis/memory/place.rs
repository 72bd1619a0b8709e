//! The places that loads and stores name, and whether two of them can overlap.

use cranelift_entity::packed_option::PackedOption;

use crate::analysis::facts::Numbers;
use crate::ir::Op::{self, *};
use crate::ir::{
    Effects, Features, Function, GlobalId, HeapType, Imm, MemoryId, Module, Type, TypeId, Value,
};

/// A piece of mutable state. Its values are value numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    /// `size` bytes at `base + start`, modulo the size of the address space. That is exact for an
    /// access that does not trap, however the sum was split between an `add` and an offset.
    Bytes {
        memory: MemoryId,
        base: PackedOption<Value>,
        start: u64,
        size: u8,
    },
    Global(GlobalId),
    Field {
        object: Value,
        ty: TypeId,
        index: u32,
    },
    Element {
        array: Value,
        ty: TypeId,
        index: Value,
    },
}

/// A plain read or write of one place.
pub struct Access {
    pub place: Place,
    /// What a write stores.
    pub stored: Option<Value>,
}

impl Access {
    /// What `inst` accesses, if that is all that it does and no other thread can interfere.
    #[inline]
    pub fn of(module: &Module, func: &Function, numbers: &Numbers, inst: Value) -> Option<Access> {
        let (op, args) = (func.op(inst), func.args(inst));
        let place = match (op, func.imm(inst)) {
            _ if module.features.contains(Features::SHARED_EVERYTHING_THREADS)
                && module.effects(func, inst).contains(Effects::ATOMIC) =>
            {
                return None;
            }
            (_, Imm::MemArg(arg)) => {
                if op.effects().contains(Effects::ATOMIC) || module.memories[arg.memory].shared {
                    return None;
                }
                let (base, added) = split_address(func, numbers, args[0]);
                let start = added.wrapping_add(arg.offset) & address_mask(module, arg.memory);
                Place::Bytes {
                    memory: arg.memory,
                    base: base.into(),
                    start,
                    size: op.access_size()?,
                }
            }
            (_, Imm::Global(global)) if module.globals[global].mutable => Place::Global(global),
            (_, Imm::Field(ty, index)) => {
                Place::Field { object: numbers.identity(func, args[0]), ty, index }
            }
            (ArrayGet | ArrayGetS | ArrayGetU | ArraySet, Imm::Type(ty)) => Place::Element {
                array: numbers.identity(func, args[0]),
                ty,
                index: numbers.of(args[1]),
            },
            _ => return None,
        };
        let is_write = op.effects().intersects(Effects::WRITES);
        Some(Access { place, stored: args.last().copied().filter(|_| is_write) })
    }
}

/// An address as a base, if it is not constant, and a number added to it.
#[inline]
pub(super) fn split_address(
    func: &Function,
    numbers: &Numbers,
    address: Value,
) -> (Option<Value>, u64) {
    let address = numbers.of(address);
    let constant = |value| func.as_int(numbers.of(value)).map(|number| number as u64);
    let split = match (func.op(address), func.args(address)) {
        (Const, _) => return (None, constant(address).unwrap_or(0)),
        (I32Add | I64Add, &[a, b]) => {
            constant(b).map(|n| (a, n)).or_else(|| Some((b, constant(a)?)))
        }
        (I32Sub | I64Sub, &[a, b]) => constant(b).map(|n| (a, n.wrapping_neg())),
        _ => None,
    };
    split.map_or((Some(address), 0), |(base, added)| (Some(numbers.of(base)), added))
}

pub(super) fn address_mask(module: &Module, memory: MemoryId) -> u64 {
    if module.memories[memory].limits.address == Type::I32 { u32::MAX.into() } else { u64::MAX }
}

impl Place {
    /// The effect of reading it.
    pub fn read_effect(self) -> Effects {
        match self {
            Place::Bytes { .. } => Effects::READ_MEMORY,
            Place::Global(_) => Effects::READ_GLOBAL,
            Place::Field { .. } | Place::Element { .. } => Effects::READ_HEAP,
        }
    }

    /// Whether a write to either place can change the other.
    #[inline]
    pub fn may_overlap(self, other: Place, module: &Module, func: &Function) -> bool {
        // Each type has one supertype, so no object has two types unless one is below the other.
        let may_be_one_object = |a: Value, a_ty, b: Value, b_ty| {
            let is_below =
                |a, b| module.types.is_heap_subtype(HeapType::Concrete(a), HeapType::Concrete(b));
            let is_new =
                |value| func.op(value).effects().without(Effects::TRAP) == Effects::ALLOCATE;
            a == b || !(is_new(a) && is_new(b)) && (is_below(a_ty, b_ty) || is_below(b_ty, a_ty))
        };
        match (self, other) {
            (
                Place::Bytes { memory, base, start, size },
                Place::Bytes { memory: memory2, base: base2, start: start2, size: size2 },
            ) => {
                if memory != memory2 {
                    // The host may supply one memory, or one global, for two imports.
                    return [memory, memory2]
                        .iter()
                        .all(|&id| module.memories[id].import.is_some());
                }
                let mask = address_mask(module, memory);
                base != base2
                    || start2.wrapping_sub(start) & mask < size.into()
                    || start.wrapping_sub(start2) & mask < size2.into()
            }
            (Place::Global(a), Place::Global(b)) => {
                a == b || [a, b].iter().all(|&id| module.globals[id].import.is_some())
            }
            (
                Place::Field { object, ty, index },
                Place::Field { object: object2, ty: ty2, index: index2 },
            ) => index == index2 && may_be_one_object(object, ty, object2, ty2),
            (
                Place::Element { array, ty, index },
                Place::Element { array: array2, ty: ty2, index: index2 },
            ) => {
                (index == index2 || func.op(index) != Const || func.op(index2) != Const)
                    && may_be_one_object(array, ty, array2, ty2)
            }
            _ => false,
        }
    }

    /// How many bytes into this place `inner` starts, if it certainly lies within it.
    pub fn position_of(self, inner: Place) -> Option<usize> {
        match (self, inner) {
            (
                Place::Bytes { memory, base, start, size },
                Place::Bytes { memory: memory2, base: base2, start: start2, size: size2 },
            ) => {
                let position = start2.checked_sub(start)?;
                let fits = position <= size.checked_sub(size2)?.into();
                (memory == memory2 && base == base2 && fits).then_some(position as usize)
            }
            (
                Place::Field { object, index, .. },
                Place::Field { object: object2, index: index2, .. },
            ) => (object == object2 && index == index2).then_some(0),
            _ => (self == inner).then_some(0),
        }
    }
}

/// Whether `load` gives back the whole operand of a store of the same type to the same place.
pub(super) fn reads_whole_value(load: Op) -> bool {
    matches!(
        load,
        I32Load | I64Load | F32Load | F64Load | V128Load | GlobalGet | StructGet | ArrayGet
    )
}

/// Whether `store` writes back exactly what `load` read from the same place.
pub fn round_trips(load: Op, store: Op) -> bool {
    let reads = load.effects().intersects(Effects::READS);
    // The vector loads that widen have no store of their size, so sizes that agree are enough.
    reads && load.access_size() == store.access_size()
}
