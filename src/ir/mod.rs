//! The intermediate representation: block-argument SSA with wasm's operators and types.
//!
//! `ir-spec/` is its reference. Start at [`Module`] and [`Function`].

mod block;
mod constant;
mod copy;
mod cursor;
mod digest;
mod edit;
mod effects;
mod entities;
mod eval;
mod features;
mod function;
mod immediate;
mod module;
mod node;
mod opcode;
mod opcode_table;
mod operands;
mod parallel;
pub(crate) mod range_map;
mod renumber;
mod sharing;
mod survey;
pub(crate) mod trail;
mod types;
mod typing;
mod value_type;

pub use block::{BlockData, Cases, Clause, Edge, EdgeKind, Terminator, Values};
pub use constant::{Const, ConstExpr, ConstStep};
pub use cranelift_entity::packed_option::{PackedOption, ReservedValue};
pub use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
pub(crate) use cursor::Cursor;
pub(crate) use digest::Site;
pub(crate) use edit::map_uses;
pub use effects::Effects;
pub(crate) use effects::SMALL_ARRAY;
pub use entities::{
    Block, DataId, ElemId, FuncId, GlobalId, MemoryId, Mentions, ModuleEntity, Slot, Space,
    TableId, TagId, TypeId, Value, Var,
};
pub use eval::Folded;
pub use features::Features;
pub use function::{Function, LocalNames, SlotData};
pub use immediate::{Imm, ImmKind, MemArg};
pub(crate) use module::HOST_CALLED;
pub use module::{
    Custom, Data, Elem, Export, Func, Global, Import, Limits, Memory, Mode, Module, Table, Tag,
};
pub use opcode::{Operand, Signature};
pub use opcode_table::Op;
pub use sharing::{AtomicPlace, Order};
pub use smallvec::SmallVec;
pub use types::{Composite, Field, FuncType, Storage, TypeDef, TypeNames, Types};
pub use typing::TypeList;
pub use value_type::{HeapType, RefType, SharedHeap, Type};
