//! A module: its declarations, and the bodies of its functions.

use cranelift_entity::PrimaryMap;

use super::{
    Const, ConstExpr, DataId, Effects, ElemId, Features, FuncId, FuncType, Function, GlobalId,
    HeapType, MemoryId, RefType, Space, TableId, TagId, Type, TypeId, Types,
};

/// The custom section that lists the functions with [`Func::is_host_called`].
pub(crate) const HOST_CALLED: &str = "binaryen.js.called";

/// A WebAssembly module.
///
/// Entities are written out in the order of their ids, except that imports go first.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Module {
    pub name: Option<String>,
    /// The features that the module may use. Passes and the back end stay within them.
    pub features: Features,
    /// The features that a pass has lowered, which `target_features` then stops listing.
    pub(crate) withdrawn: Features,
    pub types: Types,
    pub funcs: PrimaryMap<FuncId, Func>,
    pub tables: PrimaryMap<TableId, Table>,
    pub memories: PrimaryMap<MemoryId, Memory>,
    pub globals: PrimaryMap<GlobalId, Global>,
    pub tags: PrimaryMap<TagId, Tag>,
    pub elems: PrimaryMap<ElemId, Elem>,
    pub datas: PrimaryMap<DataId, Data>,
    pub exports: Vec<Export>,
    pub start: Option<FuncId>,
    /// The custom sections that are copied to the output as they are.
    pub customs: Vec<Custom>,
    /// The global that slots are allocated from, where its name is not `__stack_pointer`.
    pub stack_pointer: Option<GlobalId>,
}

/// Declares a struct that can gain fields, with a constructor that takes the required ones.
macro_rules! declarations {
    ($(
        $(#[$doc:meta])*
        $name:ident($($(#[$required_doc:meta])* $required:ident: $required_type:ty),* $(,)?)
        { $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty = $default:expr,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub struct $name {
            $($(#[$required_doc])* pub $required: $required_type,)*
            $($(#[$optional_doc])* pub $optional: $optional_type,)*
        }

        impl $name {
            /// One with every other field at its default.
            pub fn new($($required: $required_type),*) -> $name {
                $name { $($required,)* $($optional: $default,)* }
            }
        }
    )*};
}

declarations! {
    /// Where an entity comes from.
    Import(module: String, field: String) {
        /// Imports are written in this order, which hosts that link by position depend on.
        position: u32 = u32::MAX,
    }

    /// A function: an import, or a body.
    Func(ty: TypeId) {
        name: Option<String> = None,
        import: Option<Import> = None,
        /// For an import: whether the function has exactly this type, and no subtype.
        exact: bool = false,
        /// Absent from imports, and from all functions during [`Module::for_each_body`].
        body: Option<Box<Function>> = None,
        /// The most that a call to it can do. For a body, the pipeline resets this and
        /// `never_returns` whenever they may have become untrue.
        effects: Effects = Effects::CALL,
        /// Whether every call to it is known to trap, throw or run for ever.
        never_returns: bool = false,
        /// Whether the producer has asked that it never be inlined.
        never_inline: bool = false,
        /// Whether no code may move into it or out of it by inlining.
        #[doc(hidden)]
        is_sealed: bool = false,
        /// Whether the producer promises that a call which repeats the one before changes nothing, and
        /// gives the same results.
        #[doc(hidden)]
        idempotent: bool = false,
        /// Whether the host may call it through a reference, even in a closed world.
        is_host_called: bool = false,
        /// Whether, in a closed world, a call to it can go once its results are unused.
        is_removable: bool = false,
        /// Its index in the module as that was read.
        #[doc(hidden)]
        input_index: Option<u32> = None,
    }

    /// A table.
    Table(element: RefType, limits: Limits) {
        name: Option<String> = None,
        import: Option<Import> = None,
        shared: bool = false,
        /// What the entries start as, if not null.
        init: Option<ConstExpr> = None,
    }

    /// A linear memory.
    Memory(limits: Limits) {
        name: Option<String> = None,
        import: Option<Import> = None,
        shared: bool = false,
        /// Present where the module declares a page size.
        page_size_log2: Option<u32> = None,
    }

    /// A global: an import, or an initialiser.
    Global(ty: Type, mutable: bool) {
        name: Option<String> = None,
        import: Option<Import> = None,
        shared: bool = false,
        init: Option<ConstExpr> = None,
        /// Its index in the module as that was read, if debug information may refer to it.
        #[doc(hidden)]
        input_index: Option<u32> = None,
    }

    /// An exception tag.
    Tag(ty: TypeId) {
        name: Option<String> = None,
        import: Option<Import> = None,
    }

    /// An element segment. The encoder declares each `ref.func` target that nothing else does.
    Elem(ty: RefType, mode: Mode<TableId>, items: Vec<ConstExpr>) {
        name: Option<String> = None,
    }

    /// A data segment.
    Data(mode: Mode<MemoryId>, bytes: Vec<u8>) {
        name: Option<String> = None,
    }

    /// An export of the entity with this id in this space.
    Export(name: String, space: Space, index: u32) {}

    /// A custom section.
    Custom(name: String, bytes: Vec<u8>) {}
}

impl Memory {
    /// The size of this many of its pages.
    pub(crate) fn bytes_in(&self, pages: u64) -> u128 {
        u128::from(pages) << self.page_size_log2.unwrap_or(16)
    }
}

/// The size of a memory or a table, and how it is addressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Limits {
    /// `i32` or `i64`.
    pub address: Type,
    pub min: u64,
    pub max: Option<u64>,
}

/// When a segment is used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode<Target> {
    /// It is copied to this offset at instantiation.
    Active(Target, ConstExpr),
    /// Instructions copy from it.
    Passive,
    /// Never: an element segment that only declares its functions.
    Declared,
}

impl Module {
    /// Adds a function with this body, and a plain type that matches it.
    pub fn add_function(&mut self, body: Function) -> FuncId {
        let params: Vec<Type> = body.params().iter().map(|&param| body.ty(param)).collect();
        let mut func = Func::new(self.types.intern_func(&params, &body.result_types));
        func.body = Some(Box::new(body));
        self.funcs.push(func)
    }

    /// Gives a function the body `unreachable`, and returns the one that it had.
    pub(crate) fn take_body(&mut self, id: FuncId) -> Option<Box<Function>> {
        let func = &mut self.funcs[id];
        let signature = self.types.func(func.ty);
        let mut stub = Function::new(&signature.params, &signature.results);
        stub.settled = Some(stub.fingerprint());
        (func.effects, func.never_returns) = (Effects::CALL, false);
        func.body.replace(Box::new(stub))
    }

    /// A function's parameter and result types.
    pub fn signature(&self, func: FuncId) -> &FuncType {
        self.types.func(self.funcs[func].ty)
    }

    /// The constant `ref.func func`.
    pub fn func_ref(&self, func: FuncId) -> Const {
        let decl = &self.funcs[func];
        let heap = if decl.import.is_none() || decl.exact {
            self.allocated(decl.ty)
        } else {
            HeapType::Concrete(decl.ty)
        };
        Const::Func(func, heap)
    }

    /// The heap type of a new object of type `ty`: exact, where the features can say so.
    pub fn allocated(&self, ty: TypeId) -> HeapType {
        if self.features.contains(Features::CUSTOM_DESCRIPTORS) {
            HeapType::Exact(ty)
        } else {
            HeapType::Concrete(ty)
        }
    }

    /// The functions that have bodies.
    pub fn bodies(&self) -> impl Iterator<Item = (FuncId, &Function)> {
        self.funcs.iter().filter_map(|(id, func)| Some((id, func.body.as_deref()?)))
    }

    /// A function's name, or its id where it has none: for messages.
    pub fn func_label(&self, func: FuncId) -> String {
        self.funcs[func].name.clone().unwrap_or_else(|| func.to_string())
    }

    /// The same, with the index that it had in the input: for finding it there.
    pub(crate) fn input_label(&self, func: FuncId) -> String {
        let id = self.funcs[func].input_index.map_or(func, FuncId::from_u32);
        self.funcs[func].name.clone().unwrap_or_else(|| id.to_string())
    }

    /// How many entities a space holds.
    pub fn count(&self, space: Space) -> usize {
        match space {
            Space::Type => self.types.count() as usize,
            Space::Func => self.funcs.len(),
            Space::Table => self.tables.len(),
            Space::Memory => self.memories.len(),
            Space::Global => self.globals.len(),
            Space::Tag => self.tags.len(),
            Space::Elem => self.elems.len(),
            Space::Data => self.datas.len(),
        }
    }

    /// Where an entity is imported from, if it is.
    pub fn import(&self, space: Space, index: u32) -> Option<&Import> {
        match space {
            Space::Func => self.funcs[FuncId::from_u32(index)].import.as_ref(),
            Space::Table => self.tables[TableId::from_u32(index)].import.as_ref(),
            Space::Memory => self.memories[MemoryId::from_u32(index)].import.as_ref(),
            Space::Global => self.globals[GlobalId::from_u32(index)].import.as_ref(),
            Space::Tag => self.tags[TagId::from_u32(index)].import.as_ref(),
            Space::Type | Space::Elem | Space::Data => None,
        }
    }

    /// An entity's debug name.
    pub fn entity_name(&self, space: Space, index: u32) -> Option<&str> {
        match space {
            Space::Type => self.types.names[TypeId::from_u32(index)].name.as_deref(),
            Space::Func => self.funcs[FuncId::from_u32(index)].name.as_deref(),
            Space::Table => self.tables[TableId::from_u32(index)].name.as_deref(),
            Space::Memory => self.memories[MemoryId::from_u32(index)].name.as_deref(),
            Space::Global => self.globals[GlobalId::from_u32(index)].name.as_deref(),
            Space::Tag => self.tags[TagId::from_u32(index)].name.as_deref(),
            Space::Elem => self.elems[ElemId::from_u32(index)].name.as_deref(),
            Space::Data => self.datas[DataId::from_u32(index)].name.as_deref(),
        }
    }
}
