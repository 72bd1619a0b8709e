//! Immediates: the part of an instruction that is fixed when the module is written.

use super::{
    AtomicPlace, DataId, ElemId, FuncId, GlobalId, MemoryId, Mentions, Order, RefType, Slot, Space,
    TableId, TagId, TypeId, Var,
};

/// Where and how a load or store accesses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MemArg {
    /// The memory accessed.
    pub memory: MemoryId,
    /// Added to the address, without wrapping.
    pub offset: u64,
    /// The promised alignment, as a power of two.
    pub align_log2: u8,
}

impl MemArg {
    /// An access to `memory`, at `offset` past its address operand.
    pub fn new(memory: MemoryId, offset: u64, align_log2: u8) -> MemArg {
        MemArg { memory, offset, align_log2 }
    }
}

/// An instruction's immediate. Pairs name the destination first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Imm {
    None,
    /// Which of an instruction's several results this is.
    Index(u32),
    Var(Var),
    Slot(Slot),
    Func(FuncId),
    Global(GlobalId),
    Table(TableId),
    Memory(MemoryId),
    Type(TypeId),
    Tag(TagId),
    Data(DataId),
    Elem(ElemId),
    Lane(u8),
    Shuffle([u8; 16]),
    MemArg(MemArg),
    MemLane(MemArg, u8),
    Indirect(TypeId, TableId),
    Field(TypeId, u32),
    /// An array type and a number of elements.
    Fixed(TypeId, u32),
    TypeData(TypeId, DataId),
    TypeElem(TypeId, ElemId),
    TypePair(TypeId, TypeId),
    MemoryData(MemoryId, DataId),
    MemoryPair(MemoryId, MemoryId),
    TableElem(TableId, ElemId),
    TablePair(TableId, TableId),
    /// The target of a test or a cast.
    Ref(RefType),
    /// The source and the target of a branching cast.
    Cast(RefType, RefType),
    Atomic(Order, AtomicPlace),
}

/// Which variant of [`Imm`] an operator takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ImmKind {
    None,
    Index,
    Var,
    Slot,
    Func,
    Global,
    Table,
    Memory,
    Type,
    Tag,
    Data,
    Elem,
    /// With the number of lanes.
    Lane(u8),
    Shuffle,
    /// With the size of the access in bytes.
    MemArg(u8),
    /// With the size of the access in bytes.
    MemLane(u8),
    Indirect,
    Field,
    Fixed,
    TypeData,
    TypeElem,
    TypePair,
    MemoryData,
    MemoryPair,
    TableElem,
    TablePair,
    Ref,
    Cast,
    Atomic,
}

impl Mentions for Imm {
    #[inline]
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self {
        macro_rules! variants {
            ($($variant:ident($($part:ident),+))*) => {
                match *self {
                    $(Imm::$variant($($part),+) => Imm::$variant($($part.map_entities(map)),+),)*
                    Imm::MemArg(arg) => Imm::MemArg(arg.map_entities(map)),
                    Imm::MemLane(arg, lane) => Imm::MemLane(arg.map_entities(map), lane),
                    Imm::Field(ty, field) => Imm::Field(ty.map_entities(map), field),
                    Imm::Fixed(ty, count) => Imm::Fixed(ty.map_entities(map), count),
                    Imm::Atomic(order, place) => Imm::Atomic(order, place.map_entities(map)),
                    Imm::None | Imm::Index(_) | Imm::Var(_) | Imm::Slot(_) => *self,
                    Imm::Lane(_) | Imm::Shuffle(_) => *self,
                }
            };
        }
        variants! {
            Func(a) Global(a) Table(a) Memory(a) Type(a) Tag(a) Data(a) Elem(a) Ref(a)
            Indirect(a, b) TypeData(a, b) TypeElem(a, b) TypePair(a, b) Cast(a, b)
            MemoryData(a, b) MemoryPair(a, b) TableElem(a, b) TablePair(a, b)
        }
    }
}

impl Mentions for AtomicPlace {
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self {
        match *self {
            AtomicPlace::Global(global) => AtomicPlace::Global(global.map_entities(map)),
            AtomicPlace::Table(table) => AtomicPlace::Table(table.map_entities(map)),
            AtomicPlace::Field(ty, index) => AtomicPlace::Field(ty.map_entities(map), index),
            AtomicPlace::Element(ty) => AtomicPlace::Element(ty.map_entities(map)),
        }
    }
}

impl Mentions for MemArg {
    #[inline]
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self {
        MemArg { memory: self.memory.map_entities(map), ..*self }
    }
}

impl Imm {
    /// The immediate of an access that is aligned to `size` bytes.
    pub(crate) fn access(memory: MemoryId, offset: u64, size: u32) -> Imm {
        Imm::MemArg(MemArg { memory, offset, align_log2: size.ilog2() as u8 })
    }
}
