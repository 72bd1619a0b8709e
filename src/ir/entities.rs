//! The `u32` handles by which everything in the IR is named.

use cranelift_entity::{EntityRef, entity_impl};

macro_rules! entities {
    ($($(#[$doc:meta])* $name:ident $prefix:literal $(in $space:ident)?;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);
        entity_impl!($name, $prefix);
        $(impl ModuleEntity for $name {
            const SPACE: Space = Space::$space;
        })?
    )*};
}

entities! {
    /// An SSA value or an instruction: an instruction with one result is that result.
    Value "v";
    /// A basic block.
    Block "b";
    /// A mutable variable: a wasm local that is not in SSA form.
    Var "var";
    /// Addressable storage on the module's shadow stack.
    Slot "slot";
    /// A canonical defined type: two types are equal exactly when their ids are.
    TypeId "type" in Type;
    /// A function.
    FuncId "func" in Func;
    /// A table.
    TableId "table" in Table;
    /// A linear memory.
    MemoryId "memory" in Memory;
    /// A global.
    GlobalId "global" in Global;
    /// An exception tag.
    TagId "tag" in Tag;
    /// An element segment.
    ElemId "elem" in Elem;
    /// A data segment.
    DataId "data" in Data;
}

/// One of a module's index spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Space {
    Type,
    Func,
    Table,
    Memory,
    Global,
    Tag,
    Elem,
    Data,
}

impl Space {
    /// Every space, in the order of its discriminant.
    pub const ALL: &[Space] = {
        use Space::*;
        &[Type, Func, Table, Memory, Global, Tag, Elem, Data]
    };
}

/// A handle into one of a module's index spaces.
pub trait ModuleEntity: EntityRef {
    /// The space that it indexes.
    const SPACE: Space;
}

/// Something that mentions module entities. One traversal serves to list and to renumber them.
pub trait Mentions: Sized {
    /// A copy in which each mentioned index is replaced by what `map` returns for it.
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self;

    /// Calls `visit` for each mention.
    fn visit_entities(&self, visit: &mut impl FnMut(Space, u32)) {
        self.map_entities(&mut |space, index| {
            visit(space, index);
            index
        });
    }
}

impl<E: ModuleEntity> Mentions for E {
    #[inline]
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self {
        E::new(map(E::SPACE, self.index() as u32) as usize)
    }
}
