//! The documented API of release 0.1.0, item by item. If this file compiles, none of it is lost.
//!
//! Never change a line to make it compile: users have written the same line. A list that ends in
//! `..` may grow. Any other is matched or built whole, as users can.

#![allow(dead_code, clippy::extra_unused_lifetimes, clippy::type_complexity)]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::{BitOr, BitOrAssign, Index, IndexMut, Range};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::str::FromStr;

use cranelift_entity::packed_option::{PackedOption, ReservedValue};
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use irtool::analysis::{
    Cfg, Dominators, EdgeRef, Lists, Loops, Use, UseSite, Uses, VerifyError, defining_blocks,
    promote_variables, use_counts, verify_function, verify_module,
};
use irtool::ir::{
    Block, BlockData, Cases, Clause, Composite, Const, ConstExpr, ConstStep, Custom, Data, DataId,
    Edge, EdgeKind, Effects, Elem, ElemId, Export, Features, Field, Folded, Func, FuncId, FuncType,
    Function, Global, GlobalId, HeapType, Imm, ImmKind, Import, Limits, LocalNames, MemArg, Memory,
    MemoryId, Mentions, Mode, Module, ModuleEntity, Op, Operand, RefType, Signature, Slot,
    SlotData, Space, Storage, Table, TableId, Tag, TagId, Terminator, Type, TypeDef, TypeId,
    TypeList, TypeNames, Types, Value, Values, Var,
};
use irtool::{
    Assumptions, Changed, Context, Error, ErrorKind, Goal, Level, Location, ModuleContext, Options,
    Output, Pass, Pipeline, Settings, Warning, find_pass, optimize, print_ir,
};
use smallvec::SmallVec;

/// Stands for a value. Nothing in this file runs.
const fn any<T>() -> T {
    unreachable!()
}

/// The auto traits.
trait Auto: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Auto for T {}

/// Type-checks statements in which `Self` is the type and `'a` is any lifetime.
macro_rules! check {
    ($ty:ty: $($statement:tt)*) => {
        const _: () = {
            trait Check<'a> { fn check(); }
            impl<'a> Check<'a> for $ty { fn check() { $($statement)* } }
        };
    };
}

macro_rules! impls {
    ($ty:ty: $($bounds:tt)*) => {
        check! { $ty: fn has<T: $($bounds)*>() {} has::<Self>(); }
    };
}

macro_rules! fields {
    ($ty:ty { $($name:ident: $field:ty,)* .. }) => {
        // A reference would coerce, and so let `T` become `Box<T>`.
        check! { $ty: let this = any::<&mut Self>(); $(let _: *mut $field = &raw mut this.$name;)* }
    };
    ($ty:ty { $($name:ident: $field:ty),* }) => {
        fields! { $ty { $($name: $field,)* .. } }
        check! { $ty: let _ = Self { $($name: any()),* }; }
    };
}

macro_rules! variants {
    ($ty:ty { $($name:ident $(($($part:ty),*))? $({ $($key:ident: $field:ty),* })?,)* .. }) => {
        check! { $ty: $(
            let _: Self = Self::$name $(($(any::<$part>()),*))? $({ $($key: any::<$field>()),* })?;
        )* }
    };
    ($ty:ty { $($name:ident $(($($part:ty),*))? $({ $($key:ident: $field:ty),* })?),* }) => {
        variants! { $ty { $($name $(($($part),*))? $({ $($key: $field),* })?,)* .. } }
        check! { $ty: match any::<Self>() { $(Self::$name { .. } => {})* } }
    };
}

macro_rules! constants {
    ($ty:ty { $($($name:ident),*: $constant:ty;)* }) => {
        check! { $ty: $($(let it = Self::$name; let _: *const $constant = &raw const it;)*)* }
    };
}

macro_rules! functions {
    ($ty:ty { $($name:ident($($param:ty),*) $(-> $result:ty)?;)* }) => {
        check! { $ty: $(let _: fn($($param),*) $(-> $result)? = Self::$name;)* }
    };
}

macro_rules! methods {
    ($ty:ty { $($name:ident($this:ty $(, $param:ty)*) $(-> $result:ty)?;)* }) => {
        functions! { $ty { $($name($this $(, $param)*) $(-> $result)?;)* } }
        check! { $ty: $(let _ = any::<$this>().$name($(any::<$param>()),*);)* }
    };
}

macro_rules! entities {
    ($($ty:ty),*) => {$(
        impls! { $ty: Auto + Copy + Debug + Display + Ord + Hash + EntityRef + ReservedValue }
        functions! { $ty { from_u32(u32) -> Self; from_bits(u32) -> Self; } }
        methods! { $ty { as_u32(Self) -> u32; as_bits(Self) -> u32; } }
    )*};
}

// The crate root.

type FunctionPass = fn(&mut Function, &mut Context<'_>) -> Changed;
type ModulePass = fn(&mut Module, &mut ModuleContext<'_>) -> Result<(), Error>;

impls! { Error: Auto + Clone + Debug + Display + std::error::Error }
fields! { Error {
    kind: ErrorKind, message: String, location: Option<Location>, help: Option<String>, ..
} }
methods! { Error { at(Self, Location) -> Error; } }
fn error_new(kind: ErrorKind, message: impl Into<String>) -> Error {
    Error::new(kind, message)
}
fn error_with_help(this: Error, help: impl Into<String>) -> Error {
    this.with_help(help)
}

impls! { ErrorKind: Auto + Copy + Debug + Eq }
variants! { ErrorKind { Invalid, Unsupported, Usage, Internal, .. } }

impls! { Location: Auto + Copy + Debug + Eq }
variants! { Location { Binary(usize), Text { start: usize, end: usize }, .. } }

impls! { Warning: Auto + Clone + Debug + Eq }
fields! { Warning { message: String, func: Option<String>, source: Option<u32>, .. } }
fn warning_new(message: impl Into<String>) -> Warning {
    Warning::new(message)
}

impls! { Assumptions: Auto + Copy + Debug + Default + Eq }
fields! { Assumptions { traps_never_happen: bool, fast_math: bool, low_memory_unused: bool, .. } }

impls! { Changed: Auto + Copy + Debug + Default + Eq + BitOr<Output = Changed> + BitOrAssign }
constants! { Changed { NOTHING, VALUES, CONTROL_FLOW: Changed; } }
methods! { Changed { any(Self) -> bool; control_flow(Self) -> bool; rewrites(Self) -> u32; } }

impls! { Context<'a>: Unpin + UnwindSafe + RefUnwindSafe }
fields! { Context<'a> { module: &'a Module, id: FuncId, settings: &'a Settings, .. } }
functions! { Context<'a> { new(&'a Module, FuncId, &'a Settings) -> Context<'a>; } }
methods! { Context<'a> {
    cfg(&mut Self, &Function) -> Rc<Cfg>;
    dominators(&mut Self, &Function) -> Rc<Dominators>;
    tidy(&mut Self, &mut Function, Changed);
    note_budget_hit(&mut Self);
} }
fn context_warn(this: &mut Context<'_>, func: &Function, inst: Value, message: impl Into<String>) {
    this.warn(func, inst, message)
}

impls! { Goal: Auto + Copy + Debug + Default + Eq }
variants! { Goal { Speed, Size, MinSize, .. } }

impls! { ModuleContext<'a>: Send + Sync + Unpin }
fields! { ModuleContext<'a> {
    settings: &'a Settings, warnings: Vec<Warning>, rewrites: u32,
    clean_up: &'a (dyn Fn(&Module, FuncId, &mut Function) + Sync),
    encoded_size: &'a (dyn Fn(&Module, &Function) -> u32 + Sync), ..
} }

impls! { Pass: Auto + Copy + Debug }
fields! { Pass { name: &'static str, summary: &'static str, .. } }
functions! { Pass {
    function(&'static str, &'static str, FunctionPass) -> Pass;
    module(&'static str, &'static str, ModulePass) -> Pass;
} }
fn pass_run(this: Pass) -> impl Auto + Copy + Debug {
    this.run
}

impls! { Settings: Auto + Clone + Debug + Default }
fields! { Settings { goal: Goal, assume: Assumptions, no_inline: Vec<String>, .. } }

impls! { Level: Auto + Copy + Debug + Default + Eq + FromStr<Err = Error> + Display }
variants! { Level { O0, O1, O2, O3, Os, Oz, .. } }

impls! { Options: Send + Sync + Unpin + Clone + Debug + Default }
fields! { Options {
    level: Level, assume: Assumptions, no_inline: Vec<String>, skip_passes: Vec<String>,
    keep_names: bool, strip: Vec<String>, target: Option<Features>, enable: Features,
    disable: Features, stack_pointer: Option<String>, track_positions: bool, verify_each: bool, ..
} }
functions! { Options { new(Level) -> Options; } }

impls! { Output: Auto + Clone + Debug + Default }
fields! { Output { bytes: Vec<u8>, warnings: Vec<Warning>, positions: Vec<(u32, u32)>, .. } }

impls! { Pipeline<'a>: Send + Sync + Unpin }
functions! { Pipeline<'a> { new(&'a Options) -> Pipeline<'a>; } }
methods! { Pipeline<'a> {
    write(Self, Module) -> Result<Output, Error>;
    read(&mut Self, &[u8]) -> Result<Module, Error>;
    verify(&Self, &Module) -> Result<(), Error>;
    optimize(&mut Self, &mut Module) -> Result<(), Error>;
    run_passes(&mut Self, &mut Module, &[Pass]) -> Result<(), Error>;
    warnings(&Self) -> &[Warning];
} }

const _: fn(&str) -> Result<Pass, Error> = find_pass;
const _: fn(&[u8], &Options) -> Result<Output, Error> = optimize;
const _: fn(&Module) -> String = print_ir;

// `ir`.

impls! { BlockData: Auto + Clone + Debug }
fields! { BlockData { params: Values, insts: Vec<Value>, terminator: Terminator, .. } }
methods! { BlockData { edges(&Self) -> &[Edge]; } }
fn block_data_all_insts(this: &BlockData) -> impl DoubleEndedIterator<Item = Value> + '_ {
    this.all_insts()
}

impls! { Cases: Auto + Clone + Debug + Default + Eq + Hash }
variants! { Cases { None, Table(Box<[u32]>), Catch(Box<[Clause]>), .. } }

impls! { Clause: Auto + Copy + Debug + Eq + Hash }
fields! { Clause { tag: Option<TagId>, captures: bool } }

impls! { Edge: Auto + Clone + Debug + Eq + Hash }
fields! { Edge { target: Block, args: Values, likely: bool, .. } }
functions! { Edge { new(Block, &[Value]) -> Edge; } }

impls! { EdgeKind: Auto + Copy + Debug + Eq }
variants! { EdgeKind { Plain, Landing, Unwind, .. } }

impls! { Terminator: Auto + Clone + Debug }
fields! { Terminator { inst: Value, edges: SmallVec<[Edge; 2]>, cases: Cases, .. } }
methods! { Terminator { table(&Self) -> &[u32]; clauses(&Self) -> &[Clause]; } }
fn terminator_new(inst: Value, edges: impl IntoIterator<Item = Edge>) -> Terminator {
    Terminator::new(inst, edges)
}

const _: fn(Values) -> SmallVec<[Value; 4]> = |same| same;

impls! { Const: Auto + Copy + Debug + Eq + Hash + Mentions }
variants! { Const {
    I32(i32), I64(i64), F32(u32), F64(u64), V128([u8; 16]), Null(HeapType), Func(FuncId, HeapType),
    ..
} }
functions! { Const { zero(Type) -> Option<Const>; } }
methods! { Const { ty(Self) -> Type; features(Self) -> Features; is_zero(Self) -> bool; } }

impls! { ConstExpr:
    Auto + Clone + Debug + Default + Eq + Hash + From<Const> + FromIterator<ConstStep> + Mentions
}
methods! { ConstExpr { steps(&Self) -> &[ConstStep]; as_const(&Self) -> Option<Const>; } }

impls! { ConstStep: Auto + Copy + Debug + Eq + Hash }
variants! { ConstStep { Push(Const), Apply(Op, Imm) } }

impls! { Effects:
    Auto + Copy + Debug + Default + Eq + Hash + BitOr<Output = Effects> + BitOrAssign
}
constants! { Effects {
    PURE, READ_MEMORY, READ_GLOBAL, READ_TABLE, READ_HEAP, READ_SEGMENT, READ_VAR, READS,
    WRITE_MEMORY, WRITE_GLOBAL, WRITE_TABLE, WRITE_HEAP, WRITE_SEGMENT, WRITE_VAR, WRITES, TRAP,
    THROW, DIVERGE, ATOMIC, ALLOCATE, PINNED, CONTROL, LOAD, STORE, ATOMIC_ACCESS, CALL: Effects;
} }
methods! { Effects {
    union(Self, Effects) -> Effects;
    without(Self, Effects) -> Effects;
    contains(Self, Effects) -> bool;
    intersects(Self, Effects) -> bool;
    is_pure(Self) -> bool;
    is_erasable(Self) -> bool;
    clobbers(Self, Effects) -> bool;
    commutes_with(Self, Effects) -> bool;
} }

entities! { Block, Slot, Value, Var }
entities! { DataId, ElemId, FuncId, GlobalId, MemoryId, TableId, TagId, TypeId }
impls! { DataId: ModuleEntity }
impls! { ElemId: ModuleEntity }
impls! { FuncId: ModuleEntity }
impls! { GlobalId: ModuleEntity }
impls! { MemoryId: ModuleEntity }
impls! { TableId: ModuleEntity }
impls! { TagId: ModuleEntity }
impls! { TypeId: ModuleEntity }

/// A user's type, which implements only what the trait required.
struct Own;
impl Mentions for Own {
    fn map_entities(&self, _: &mut impl FnMut(Space, u32) -> u32) -> Self {
        Own
    }
}
fn mentions<T: Mentions>(this: &T, visit: &mut impl FnMut(Space, u32)) {
    this.visit_entities(visit)
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct OwnId(u32);
cranelift_entity::entity_impl!(OwnId);
impl ModuleEntity for OwnId {
    const SPACE: Space = Space::Func;
}
fn module_entity<T: ModuleEntity>(this: T) -> (Space, impl EntityRef + Mentions) {
    (T::SPACE, this)
}

impls! { Space: Auto + Copy + Debug + Ord + Hash }
variants! { Space { Type, Func, Table, Memory, Global, Tag, Elem, Data, .. } }
constants! { Space { ALL: &'static [Space]; } }

impls! { Folded: Auto + Copy + Debug + Eq }
variants! { Folded { Value(Const), Pair(Const, Const), Trap, Unknown, .. } }
methods! { Folded { value(Self) -> Option<Const>; } }

impls! { Features: Auto + Copy + Eq + Default + BitOr<Output = Features> + BitOrAssign + Debug }
constants! { Features {
    MUTABLE_GLOBAL, SIGN_EXTENSION, SATURATING_FLOAT_TO_INT, MULTI_VALUE, BULK_MEMORY_OPT,
    BULK_MEMORY, CALL_INDIRECT_OVERLONG, REFERENCE_TYPES, SIMD, RELAXED_SIMD, TAIL_CALL,
    EXTENDED_CONST, MULTI_MEMORY, MEMORY64, THREADS, LEGACY_EXCEPTIONS, EXCEPTIONS,
    FUNCTION_REFERENCES, GC, WIDE_ARITHMETIC, CUSTOM_PAGE_SIZES, CUSTOM_DESCRIPTORS, ALL,
    MVP: Features; NAMED: &'static [(Features, &'static str)];
} }
functions! { Features { from_name(&str) -> Option<Features>; } }
methods! { Features {
    contains(Self, Features) -> bool;
    union(Self, Features) -> Features;
    without(Self, Features) -> Features;
    with_prerequisites(Self) -> Features;
} }
fn features_names(this: Features) -> impl Iterator<Item = &'static str> {
    this.names()
}

impls! { Function: Auto + Clone + Debug + Index<Block, Output = BlockData> + IndexMut<Block> }
fields! { Function {
    result_types: Vec<Type>, vars: PrimaryMap<Var, Type>, slots: PrimaryMap<Slot, SlotData>,
    names: LocalNames, ..
} }
functions! { Function { new(&[Type], &[Type]) -> Function; } }
methods! { Function {
    append_copy(&mut Self, &Function, Block) -> Vec<Block>;
    compact(&mut Self);
    rewrite(&mut Self, Value, Op, &[Value], Imm);
    set_op(&mut Self, Value, Op);
    set_imm(&mut Self, Value, Imm);
    replace_uses(&mut Self, Value, Value);
    remove(&mut Self, Value);
    replace(&mut Self, Value, Value);
    resolve(&Self, Value) -> Value;
    commit(&mut Self);
    contains_block(&Self, Block) -> bool;
    move_block_after(&mut Self, Block, Block);
    remove_block(&mut Self, Block);
    remove_unreachable_blocks(&mut Self) -> bool;
    take_terminator(&mut Self, Block) -> Terminator;
    split_block(&mut Self, Block, usize) -> Block;
    split_edge(&mut Self, Block, usize) -> Block;
    entry(&Self) -> Block;
    params(&Self) -> &[Value];
    block_ids(&Self) -> Vec<Block>;
    next_block(&Self, Block) -> Option<Block>;
    block_count(&Self) -> usize;
    value_count(&Self) -> usize;
    op(&Self, Value) -> Op;
    args(&Self, Value) -> &[Value];
    args_mut(&mut Self, Value) -> &mut [Value];
    arg(&Self, Value, usize) -> Value;
    imm(&Self, Value) -> Imm;
    ty(&Self, Value) -> Type;
    set_type(&mut Self, Value, Type);
    definition(&Self, Value) -> Value;
    as_const(&Self, Value) -> Option<Const>;
    as_i32(&Self, Value) -> Option<i32>;
    as_int(&Self, Value) -> Option<i64>;
    source(&Self, Value) -> Option<u32>;
    set_source(&mut Self, Value, Option<u32>);
    attribute_to(&mut Self, Option<u32>);
    terminator_op(&Self, Block) -> Op;
    edge_kind(&Self, Block, usize) -> EdgeKind;
    unwind_edge(&Self, Block) -> Option<&Edge>;
    is_pad(&Self, Block) -> bool;
    constant(&mut Self, Const) -> Value;
    create(&mut Self, Op, &[Value], Imm, &[Type]) -> Value;
    push(&mut Self, Block, Op, &[Value], Imm, &[Type]) -> Value;
    add_param(&mut Self, Block, Type) -> Value;
    add_block(&mut Self) -> Block;
    add_block_after(&mut Self, Block) -> Block;
    jump(&mut Self, Block, Edge);
    branch(&mut Self, Block, Value, Edge, Edge);
} }
fn function_visit_entities(this: &Function, visit: &mut impl FnMut(Space, u32)) {
    this.visit_entities(visit)
}
fn function_renumber_entities(this: &mut Function, map: &mut impl FnMut(Space, u32) -> u32) {
    this.renumber_entities(map)
}
fn function_any_op(this: &Function, test: impl Fn(Op) -> bool) -> bool {
    this.any_op(test)
}
fn function_blocks(this: &Function) -> impl Iterator<Item = Block> + '_ {
    this.blocks()
}
fn function_insts(this: &Function) -> impl Iterator<Item = Value> + '_ {
    this.insts()
}
fn function_block_map<T: Clone>(this: &Function, default: T) -> SecondaryMap<Block, T> {
    this.block_map(default)
}
fn function_value_map<T: Clone>(this: &Function, default: T) -> SecondaryMap<Value, T> {
    this.value_map(default)
}
fn function_results(
    this: &Function,
    inst: Value,
) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + Clone + use<> {
    this.results(inst)
}
fn function_for_each_use(this: &Function, block: Block, visit: impl FnMut(Value)) {
    this.for_each_use(block, visit)
}
fn function_terminate(
    this: &mut Function,
    block: Block,
    op: Op,
    args: &[Value],
    imm: Imm,
    edges: impl IntoIterator<Item = Edge>,
) {
    this.terminate(block, op, args, imm, edges)
}

impls! { LocalNames: Auto + Clone + Debug + Default }
fields! { LocalNames {
    values: SecondaryMap<Value, Option<Box<str>>>, blocks: SecondaryMap<Block, Option<Box<str>>>,
    vars: SecondaryMap<Var, Option<Box<str>>>, slots: SecondaryMap<Slot, Option<Box<str>>>, ..
} }

impls! { SlotData: Auto + Copy + Debug + Eq + Hash }
fields! { SlotData { size: u32, align: u32 } }

impls! { Imm: Auto + Copy + Debug + Eq + Hash + Mentions }
variants! { Imm {
    None, Index(u32), Var(Var), Slot(Slot), Func(FuncId), Global(GlobalId), Table(TableId),
    Memory(MemoryId), Type(TypeId), Tag(TagId), Data(DataId), Elem(ElemId), Lane(u8),
    Shuffle([u8; 16]), MemArg(MemArg), MemLane(MemArg, u8), Indirect(TypeId, TableId),
    Field(TypeId, u32), Fixed(TypeId, u32), TypeData(TypeId, DataId), TypeElem(TypeId, ElemId),
    TypePair(TypeId, TypeId), MemoryData(MemoryId, DataId), MemoryPair(MemoryId, MemoryId),
    TableElem(TableId, ElemId), TablePair(TableId, TableId), Ref(RefType), Cast(RefType, RefType),
    ..
} }

impls! { ImmKind: Auto + Copy + Debug + Eq }
variants! { ImmKind {
    None, Index, Var, Slot, Func, Global, Table, Memory, Type, Tag, Data, Elem, Lane(u8), Shuffle,
    MemArg(u8), MemLane(u8), Indirect, Field, Fixed, TypeData, TypeElem, TypePair, MemoryData,
    MemoryPair, TableElem, TablePair, Ref, Cast, ..
} }

impls! { MemArg: Auto + Copy + Debug + Eq + Hash + Mentions }
fields! { MemArg { memory: MemoryId, offset: u64, align_log2: u8, .. } }
functions! { MemArg { new(MemoryId, u64, u8) -> MemArg; } }

impls! { Custom: Auto + Clone + Debug }
fields! { Custom { name: String, bytes: Vec<u8>, .. } }
functions! { Custom { new(String, Vec<u8>) -> Custom; } }

impls! { Data: Auto + Clone + Debug }
fields! { Data { mode: Mode<MemoryId>, bytes: Vec<u8>, name: Option<String>, .. } }
functions! { Data { new(Mode<MemoryId>, Vec<u8>) -> Data; } }

impls! { Elem: Auto + Clone + Debug }
fields! { Elem {
    ty: RefType, mode: Mode<TableId>, items: Vec<ConstExpr>, name: Option<String>, ..
} }
functions! { Elem { new(RefType, Mode<TableId>, Vec<ConstExpr>) -> Elem; } }

impls! { Export: Auto + Clone + Debug }
fields! { Export { name: String, space: Space, index: u32, .. } }
functions! { Export { new(String, Space, u32) -> Export; } }

impls! { Func: Auto + Clone + Debug }
fields! { Func {
    ty: TypeId, name: Option<String>, import: Option<Import>, exact: bool,
    body: Option<Box<Function>>, effects: Effects, never_returns: bool, ..
} }
functions! { Func { new(TypeId) -> Func; } }

impls! { Global: Auto + Clone + Debug }
fields! { Global {
    ty: Type, mutable: bool, name: Option<String>, import: Option<Import>, init: Option<ConstExpr>,
    ..
} }
functions! { Global { new(Type, bool) -> Global; } }

impls! { Import: Auto + Clone + Debug }
fields! { Import { module: String, field: String, position: u32, .. } }
functions! { Import { new(String, String) -> Import; } }

impls! { Limits: Auto + Copy + Debug + Eq }
fields! { Limits { address: Type, min: u64, max: Option<u64> } }

impls! { Memory: Auto + Clone + Debug }
fields! { Memory {
    limits: Limits, name: Option<String>, import: Option<Import>, shared: bool,
    page_size_log2: Option<u32>, ..
} }
functions! { Memory { new(Limits) -> Memory; } }

variants! { Mode<TableId> { Active(TableId, ConstExpr), Passive, Declared } }
fn mode<T: Auto + Clone + Debug + Eq>(target: T) -> impl Auto + Clone + Debug + Eq {
    Mode::Active(target, any())
}

impls! { Module: Auto + Clone + Debug + Default }
fields! { Module {
    name: Option<String>, features: Features, types: Types, funcs: PrimaryMap<FuncId, Func>,
    tables: PrimaryMap<TableId, Table>, memories: PrimaryMap<MemoryId, Memory>,
    globals: PrimaryMap<GlobalId, Global>, tags: PrimaryMap<TagId, Tag>,
    elems: PrimaryMap<ElemId, Elem>, datas: PrimaryMap<DataId, Data>, exports: Vec<Export>,
    start: Option<FuncId>, customs: Vec<Custom>, stack_pointer: Option<GlobalId>, ..
} }
methods! { Module {
    effects(&Self, &Function, Value) -> Effects;
    commute(&Self, &Function, Value, Value) -> bool;
    evaluate(&Self, Op, Imm, &[Const]) -> Folded;
    fold(&Self, &Function, Value) -> Folded;
    passes_cast(&Self, Const, RefType) -> Option<bool>;
    global_value(&Self, GlobalId) -> Option<Const>;
    fold_const_expr(&Self, &ConstExpr) -> Option<Const>;
    add_function(&mut Self, Function) -> FuncId;
    signature(&Self, FuncId) -> &FuncType;
    func_ref(&Self, FuncId) -> Const;
    allocated(&Self, TypeId) -> HeapType;
    func_label(&Self, FuncId) -> String;
    count(&Self, Space) -> usize;
    import(&Self, Space, u32) -> Option<&Import>;
    entity_name(&Self, Space, u32) -> Option<&str>;
    rearrange(&mut Self, &[(Space, Vec<u32>)]);
    address_type(&Self, Imm) -> Type;
    callee_signature(&Self, Imm) -> &FuncType;
    operand_types(&Self, &Function, Op, Imm, &[Value]) -> TypeList;
    result_types(&Self, &Function, Op, Imm, &[Value]) -> TypeList;
    delivered_types(&Self, &Function, Block, usize) -> TypeList;
} }
fn module_bodies(this: &Module) -> impl Iterator<Item = (FuncId, &Function)> {
    this.bodies()
}
fn module_for_each_body<R: Send>(
    this: &mut Module,
    job: impl Fn(&Module, FuncId, &mut Function) -> R + Sync,
) -> Vec<(FuncId, R)> {
    this.for_each_body(job)
}
fn module_redirect(this: &mut Module, map: impl Fn(Space, u32) -> u32 + Sync) {
    this.redirect(map)
}

impls! { Table: Auto + Clone + Debug }
fields! { Table {
    element: RefType, limits: Limits, name: Option<String>, import: Option<Import>,
    init: Option<ConstExpr>, ..
} }
functions! { Table { new(RefType, Limits) -> Table; } }

impls! { Tag: Auto + Clone + Debug }
fields! { Tag { ty: TypeId, name: Option<String>, import: Option<Import>, .. } }
functions! { Tag { new(TypeId) -> Tag; } }

impls! { Operand: Auto + Copy + Debug + Eq }
variants! { Operand { I32, I64, F32, F64, V128, Addr, .. } }
methods! { Operand { to_type(Self, Type) -> Type; } }

impls! { Signature: Auto + Copy + Debug }
fields! { Signature { params: &'static [Operand], results: &'static [Operand], .. } }

impls! { Op: Auto + Display + Copy + Debug + Ord + Hash }
variants! { Op {
    Param, Const, Result, Removed, VarGet, VarSet, SlotAddr, Receive, Jump, BrIf, BrTable, Return,
    Unreachable, Call, CallIndirect, Select, GlobalGet, GlobalSet, MemorySize, MemoryGrow,
    ReturnCall, ReturnCallIndirect, Catch, ThrowRef, CatchLegacy, Rethrow, Throw, MemoryCopy,
    MemoryFill, MemoryInit, DataDrop, TableInit, ElemDrop, TableCopy, RefIsNull, TableGet, TableSet,
    TableGrow, TableSize, TableFill, CallRef, RefAsNonNull, BrOnNull, ReturnCallRef, RefEq,
    StructNew, StructNewDefault, StructGet, StructGetS, StructGetU, StructSet, ArrayNew,
    ArrayNewDefault, ArrayNewFixed, ArrayNewData, ArrayNewElem, ArrayGet, ArrayGetS, ArrayGetU,
    ArraySet, ArrayLen, ArrayFill, ArrayCopy, ArrayInitData, ArrayInitElem, RefTest, RefCast,
    BrOnCast, AnyConvertExtern, ExternConvertAny, RefI31, I31GetS, I31GetU, StructNewDesc,
    StructNewDefaultDesc, RefGetDesc, RefCastDescEq, BrOnCastDescEq, I32Load, I64Load, F32Load,
    F64Load, I32Load8S, I32Load8U, I32Load16S, I32Load16U, I64Load8S, I64Load8U, I64Load16S,
    I64Load16U, I64Load32S, I64Load32U, I32Store, I64Store, F32Store, F64Store, I32Store8,
    I32Store16, I64Store8, I64Store16, I64Store32, I32Eqz, I32Eq, I32Ne, I32LtS, I32LtU, I32GtS,
    I32GtU, I32LeS, I32LeU, I32GeS, I32GeU, I64Eqz, I64Eq, I64Ne, I64LtS, I64LtU, I64GtS, I64GtU,
    I64LeS, I64LeU, I64GeS, I64GeU, F32Eq, F32Ne, F32Lt, F32Gt, F32Le, F32Ge, F64Eq, F64Ne, F64Lt,
    F64Gt, F64Le, F64Ge, I32Clz, I32Ctz, I32Popcnt, I32Add, I32Sub, I32Mul, I32DivS, I32DivU,
    I32RemS, I32RemU, I32And, I32Or, I32Xor, I32Shl, I32ShrS, I32ShrU, I32Rotl, I32Rotr, I64Clz,
    I64Ctz, I64Popcnt, I64Add, I64Sub, I64Mul, I64DivS, I64DivU, I64RemS, I64RemU, I64And, I64Or,
    I64Xor, I64Shl, I64ShrS, I64ShrU, I64Rotl, I64Rotr, F32Abs, F32Neg, F32Ceil, F32Floor, F32Trunc,
    F32Nearest, F32Sqrt, F32Add, F32Sub, F32Mul, F32Div, F32Min, F32Max, F32Copysign, F64Abs,
    F64Neg, F64Ceil, F64Floor, F64Trunc, F64Nearest, F64Sqrt, F64Add, F64Sub, F64Mul, F64Div,
    F64Min, F64Max, F64Copysign, I32WrapI64, I32TruncF32S, I32TruncF32U, I32TruncF64S, I32TruncF64U,
    I64ExtendI32S, I64ExtendI32U, I64TruncF32S, I64TruncF32U, I64TruncF64S, I64TruncF64U,
    F32ConvertI32S, F32ConvertI32U, F32ConvertI64S, F32ConvertI64U, F32DemoteF64, F64ConvertI32S,
    F64ConvertI32U, F64ConvertI64S, F64ConvertI64U, F64PromoteF32, I32ReinterpretF32,
    I64ReinterpretF64, F32ReinterpretI32, F64ReinterpretI64, I32Extend8S, I32Extend16S, I64Extend8S,
    I64Extend16S, I64Extend32S, I32TruncSatF32S, I32TruncSatF32U, I32TruncSatF64S, I32TruncSatF64U,
    I64TruncSatF32S, I64TruncSatF32U, I64TruncSatF64S, I64TruncSatF64U, MemoryAtomicNotify,
    MemoryAtomicWait32, MemoryAtomicWait64, AtomicFence, I32AtomicLoad, I64AtomicLoad,
    I32AtomicLoad8U, I32AtomicLoad16U, I64AtomicLoad8U, I64AtomicLoad16U, I64AtomicLoad32U,
    I32AtomicStore, I64AtomicStore, I32AtomicStore8, I32AtomicStore16, I64AtomicStore8,
    I64AtomicStore16, I64AtomicStore32, I32AtomicRmwAdd, I64AtomicRmwAdd, I32AtomicRmw8AddU,
    I32AtomicRmw16AddU, I64AtomicRmw8AddU, I64AtomicRmw16AddU, I64AtomicRmw32AddU, I32AtomicRmwSub,
    I64AtomicRmwSub, I32AtomicRmw8SubU, I32AtomicRmw16SubU, I64AtomicRmw8SubU, I64AtomicRmw16SubU,
    I64AtomicRmw32SubU, I32AtomicRmwAnd, I64AtomicRmwAnd, I32AtomicRmw8AndU, I32AtomicRmw16AndU,
    I64AtomicRmw8AndU, I64AtomicRmw16AndU, I64AtomicRmw32AndU, I32AtomicRmwOr, I64AtomicRmwOr,
    I32AtomicRmw8OrU, I32AtomicRmw16OrU, I64AtomicRmw8OrU, I64AtomicRmw16OrU, I64AtomicRmw32OrU,
    I32AtomicRmwXor, I64AtomicRmwXor, I32AtomicRmw8XorU, I32AtomicRmw16XorU, I64AtomicRmw8XorU,
    I64AtomicRmw16XorU, I64AtomicRmw32XorU, I32AtomicRmwXchg, I64AtomicRmwXchg, I32AtomicRmw8XchgU,
    I32AtomicRmw16XchgU, I64AtomicRmw8XchgU, I64AtomicRmw16XchgU, I64AtomicRmw32XchgU,
    I32AtomicRmwCmpxchg, I64AtomicRmwCmpxchg, I32AtomicRmw8CmpxchgU, I32AtomicRmw16CmpxchgU,
    I64AtomicRmw8CmpxchgU, I64AtomicRmw16CmpxchgU, I64AtomicRmw32CmpxchgU, V128Load, V128Load8x8S,
    V128Load8x8U, V128Load16x4S, V128Load16x4U, V128Load32x2S, V128Load32x2U, V128Load8Splat,
    V128Load16Splat, V128Load32Splat, V128Load64Splat, V128Load32Zero, V128Load64Zero, V128Store,
    V128Load8Lane, V128Load16Lane, V128Load32Lane, V128Load64Lane, V128Store8Lane, V128Store16Lane,
    V128Store32Lane, V128Store64Lane, I8x16Shuffle, I8x16ExtractLaneS, I8x16ExtractLaneU,
    I8x16ReplaceLane, I16x8ExtractLaneS, I16x8ExtractLaneU, I16x8ReplaceLane, I32x4ExtractLane,
    I32x4ReplaceLane, I64x2ExtractLane, I64x2ReplaceLane, F32x4ExtractLane, F32x4ReplaceLane,
    F64x2ExtractLane, F64x2ReplaceLane, I8x16Swizzle, I8x16Splat, I16x8Splat, I32x4Splat,
    I64x2Splat, F32x4Splat, F64x2Splat, I8x16Eq, I8x16Ne, I8x16LtS, I8x16LtU, I8x16GtS, I8x16GtU,
    I8x16LeS, I8x16LeU, I8x16GeS, I8x16GeU, I16x8Eq, I16x8Ne, I16x8LtS, I16x8LtU, I16x8GtS,
    I16x8GtU, I16x8LeS, I16x8LeU, I16x8GeS, I16x8GeU, I32x4Eq, I32x4Ne, I32x4LtS, I32x4LtU,
    I32x4GtS, I32x4GtU, I32x4LeS, I32x4LeU, I32x4GeS, I32x4GeU, I64x2Eq, I64x2Ne, I64x2LtS,
    I64x2GtS, I64x2LeS, I64x2GeS, F32x4Eq, F32x4Ne, F32x4Lt, F32x4Gt, F32x4Le, F32x4Ge, F64x2Eq,
    F64x2Ne, F64x2Lt, F64x2Gt, F64x2Le, F64x2Ge, V128Not, V128And, V128AndNot, V128Or, V128Xor,
    V128Bitselect, V128AnyTrue, I8x16Abs, I8x16Neg, I8x16Popcnt, I8x16AllTrue, I8x16Bitmask,
    I8x16NarrowI16x8S, I8x16NarrowI16x8U, I8x16Shl, I8x16ShrS, I8x16ShrU, I8x16Add, I8x16AddSatS,
    I8x16AddSatU, I8x16Sub, I8x16SubSatS, I8x16SubSatU, I8x16MinS, I8x16MinU, I8x16MaxS, I8x16MaxU,
    I8x16AvgrU, I16x8ExtAddPairwiseI8x16S, I16x8ExtAddPairwiseI8x16U, I16x8Abs, I16x8Neg,
    I16x8Q15MulrSatS, I16x8AllTrue, I16x8Bitmask, I16x8NarrowI32x4S, I16x8NarrowI32x4U,
    I16x8ExtendLowI8x16S, I16x8ExtendHighI8x16S, I16x8ExtendLowI8x16U, I16x8ExtendHighI8x16U,
    I16x8Shl, I16x8ShrS, I16x8ShrU, I16x8Add, I16x8AddSatS, I16x8AddSatU, I16x8Sub, I16x8SubSatS,
    I16x8SubSatU, I16x8Mul, I16x8MinS, I16x8MinU, I16x8MaxS, I16x8MaxU, I16x8AvgrU,
    I16x8ExtMulLowI8x16S, I16x8ExtMulHighI8x16S, I16x8ExtMulLowI8x16U, I16x8ExtMulHighI8x16U,
    I32x4ExtAddPairwiseI16x8S, I32x4ExtAddPairwiseI16x8U, I32x4Abs, I32x4Neg, I32x4AllTrue,
    I32x4Bitmask, I32x4ExtendLowI16x8S, I32x4ExtendHighI16x8S, I32x4ExtendLowI16x8U,
    I32x4ExtendHighI16x8U, I32x4Shl, I32x4ShrS, I32x4ShrU, I32x4Add, I32x4Sub, I32x4Mul, I32x4MinS,
    I32x4MinU, I32x4MaxS, I32x4MaxU, I32x4DotI16x8S, I32x4ExtMulLowI16x8S, I32x4ExtMulHighI16x8S,
    I32x4ExtMulLowI16x8U, I32x4ExtMulHighI16x8U, I64x2Abs, I64x2Neg, I64x2AllTrue, I64x2Bitmask,
    I64x2ExtendLowI32x4S, I64x2ExtendHighI32x4S, I64x2ExtendLowI32x4U, I64x2ExtendHighI32x4U,
    I64x2Shl, I64x2ShrS, I64x2ShrU, I64x2Add, I64x2Sub, I64x2Mul, I64x2ExtMulLowI32x4S,
    I64x2ExtMulHighI32x4S, I64x2ExtMulLowI32x4U, I64x2ExtMulHighI32x4U, F32x4Ceil, F32x4Floor,
    F32x4Trunc, F32x4Nearest, F32x4Abs, F32x4Neg, F32x4Sqrt, F32x4Add, F32x4Sub, F32x4Mul, F32x4Div,
    F32x4Min, F32x4Max, F32x4PMin, F32x4PMax, F64x2Ceil, F64x2Floor, F64x2Trunc, F64x2Nearest,
    F64x2Abs, F64x2Neg, F64x2Sqrt, F64x2Add, F64x2Sub, F64x2Mul, F64x2Div, F64x2Min, F64x2Max,
    F64x2PMin, F64x2PMax, I32x4TruncSatF32x4S, I32x4TruncSatF32x4U, F32x4ConvertI32x4S,
    F32x4ConvertI32x4U, I32x4TruncSatF64x2SZero, I32x4TruncSatF64x2UZero, F64x2ConvertLowI32x4S,
    F64x2ConvertLowI32x4U, F32x4DemoteF64x2Zero, F64x2PromoteLowF32x4, I8x16RelaxedSwizzle,
    I32x4RelaxedTruncF32x4S, I32x4RelaxedTruncF32x4U, I32x4RelaxedTruncF64x2SZero,
    I32x4RelaxedTruncF64x2UZero, F32x4RelaxedMadd, F32x4RelaxedNmadd, F64x2RelaxedMadd,
    F64x2RelaxedNmadd, I8x16RelaxedLaneselect, I16x8RelaxedLaneselect, I32x4RelaxedLaneselect,
    I64x2RelaxedLaneselect, F32x4RelaxedMin, F32x4RelaxedMax, F64x2RelaxedMin, F64x2RelaxedMax,
    I16x8RelaxedQ15mulrS, I16x8RelaxedDotI8x16I7x16S, I32x4RelaxedDotI8x16I7x16AddS, I64Add128,
    I64Sub128, I64MulWideS, I64MulWideU, ..
} }
constants! { Op { ALL: &'static [Op]; } }
functions! { Op { from_name(&str) -> Option<Op>; } }
methods! { Op {
    evaluate(Self, Imm, &[Const]) -> Folded;
    name(Self) -> &'static str;
    encoding(Self) -> &'static [u16];
    imm_kind(Self) -> ImmKind;
    signature(Self) -> Option<Signature>;
    effects(Self) -> Effects;
    feature(Self) -> Features;
    is_instruction(Self) -> bool;
    is_terminator(Self) -> bool;
    is_call(Self) -> bool;
    is_tail_call(Self) -> bool;
    is_throw(Self) -> bool;
    is_catch(Self) -> bool;
    access_size(Self) -> Option<u8>;
    mirrored(Self) -> Option<Op>;
    negated(Self) -> Option<Op>;
} }

impls! { Composite: Auto + Clone + Debug + Eq + Hash }
variants! { Composite { Func(FuncType), Struct(Vec<Field>), Array(Field), .. } }

impls! { Field: Auto + Copy + Debug + Eq + Hash }
fields! { Field { storage: Storage, mutable: bool } }

impls! { FuncType: Auto + Clone + Debug + Default + Eq + Hash }
fields! { FuncType { params: Vec<Type>, results: Vec<Type> } }

impls! { Storage: Auto + Copy + Debug + Eq + Hash }
variants! { Storage { I8, I16, Value(Type), .. } }
methods! { Storage { unpacked(Self) -> Type; } }

impls! { TypeDef: Auto + Clone + Debug + Eq + Hash + Mentions }
fields! { TypeDef {
    composite: Composite, is_final: bool, supertype: Option<TypeId>, descriptor: Option<TypeId>,
    describes: Option<TypeId>, ..
} }
functions! { TypeDef { new(Composite) -> TypeDef; } }

impls! { TypeNames: Auto + Clone + Debug + Default }
fields! { TypeNames { name: Option<String>, fields: Vec<(u32, String)>, .. } }

impls! { Types: Auto + Clone + Debug + Default + Index<TypeId, Output = TypeDef> }
fields! { Types { names: SecondaryMap<TypeId, TypeNames>, .. } }
methods! { Types {
    count(&Self) -> u32;
    group(&Self, TypeId) -> Range<u32>;
    intern_group(&mut Self, Vec<TypeDef>) -> TypeId;
    intern_func(&mut Self, &[Type], &[Type]) -> TypeId;
    find_func(&Self, &[Type], &[Type]) -> Option<TypeId>;
    func(&Self, TypeId) -> &FuncType;
    fields(&Self, TypeId) -> &[Field];
    parent(&Self, HeapType) -> Option<HeapType>;
    top(&Self, HeapType) -> HeapType;
    bottom(&Self, HeapType) -> HeapType;
    is_heap_subtype(&Self, HeapType, HeapType) -> bool;
    is_subtype(&Self, Type, Type) -> bool;
    join(&Self, Type, Type) -> Option<Type>;
    meet(&Self, RefType, RefType) -> RefType;
} }
fn types_iter(this: &Types) -> impl Iterator<Item = (TypeId, &TypeDef)> {
    this.iter()
}

const _: fn(TypeList) -> SmallVec<[Type; 4]> = |same| same;

impls! { HeapType: Auto + Copy + Debug + Eq + Hash + Mentions + Display }
variants! { HeapType {
    Func, NoFunc, Extern, NoExtern, Exn, NoExn, Any, Eq, I31, Struct, Array, None, Concrete(TypeId),
    Exact(TypeId), ..
} }
constants! { HeapType { ABSTRACT: &'static [(HeapType, &'static str, u8)]; } }
methods! { HeapType {
    defined(Self) -> Option<TypeId>;
    is_bottom(Self) -> bool;
    nullable(Self) -> RefType;
    non_null(Self) -> RefType;
} }

impls! { RefType: Auto + Copy + Debug + Eq + Hash + Mentions }
fields! { RefType { nullable: bool, heap: HeapType } }

impls! { Type: Auto + Copy + Ord + Hash + From<RefType> + Mentions + Display + Debug }
constants! { Type { NONE, I32, I64, F32, F64, V128, TOKEN: Type; } }
methods! { Type {
    is_reference(Self) -> bool;
    reference(Self) -> Option<RefType>;
    is_non_null(Self) -> bool;
    or_null(Self) -> Type;
    features(Self) -> Features;
} }

// `analysis`.

impls! { Cfg: Auto + Clone + Debug }
functions! { Cfg { compute(&Function) -> Cfg; } }
methods! { Cfg {
    reverse_postorder(&Self) -> &[Block];
    position(&Self, Block) -> u32;
    is_reachable(&Self, Block) -> bool;
    incoming(&Self, Block) -> &[EdgeRef];
    is_back_edge(&Self, Block, Block) -> bool;
    is_loop_header(&Self, Block) -> bool;
} }

impls! { EdgeRef: Auto + Copy + Debug + Eq + Hash }
fields! { EdgeRef { from: Block, index: u32 } }
methods! { EdgeRef { get(Self, &Function) -> &Edge; get_mut(Self, &mut Function) -> &mut Edge; } }

impls! { Dominators: Auto + Clone + Debug }
functions! { Dominators { compute(&Function, &Cfg) -> Dominators; } }
methods! { Dominators {
    parent(&Self, Block) -> Option<Block>;
    children(&Self, Block) -> &[Block];
    preorder(&Self) -> &[Block];
    subtree(&Self, Block) -> &[Block];
    dominates(&Self, Block, Block) -> bool;
    common(&Self, Block, Block) -> Block;
} }

fn lists<K: EntityRef, T: Copy>() {
    let _: fn(usize, &[(K, T)]) -> Lists<K, T> = Lists::group;
}
fn lists_index<K: EntityRef, T>(lists: Lists<K, T>) -> impl Index<K, Output = [T]> {
    lists
}
fn lists_impls<K: Auto + Clone + Debug, T: Auto + Clone + Debug>() -> impl Auto + Clone + Debug {
    any::<Lists<K, T>>()
}

impls! { Loops: Auto + Clone + Debug }
functions! { Loops { compute(&Function, &Cfg) -> Loops; } }
methods! { Loops {
    innermost(&Self, Block) -> Option<Block>;
    parent(&Self, Block) -> Option<Block>;
    depth(&Self, Block) -> u32;
} }

const _: fn(&mut Function, &Cfg, &Dominators) = promote_variables;

impls! { Use: Auto + Copy + Debug + Eq }
fields! { Use { block: Block, site: UseSite } }

impls! { UseSite: Auto + Copy + Debug + Eq }
variants! { UseSite { Inst(Value), Edge { edge: u32, position: u32 } } }

const _: fn(Uses) -> Lists<Value, Use> = |same| same;
functions! { Uses { compute(&Function) -> Uses; } }

const _: fn(&Function) -> SecondaryMap<Value, PackedOption<Block>> = defining_blocks;
const _: fn(&Function) -> SecondaryMap<Value, u32> = use_counts;

impls! { VerifyError: Auto + Clone + Debug + Display + std::error::Error }
fields! { VerifyError {
    message: String, func: Option<FuncId>, block: Option<Block>, value: Option<Value>,
    source: Option<u32>, ..
} }

const _: fn(&Module, FuncId, &Function) -> Result<(), VerifyError> = verify_function;
const _: fn(&Module) -> Result<(), VerifyError> = verify_module;

/// The functions that are `const`.
const fn const_functions() {
    let _ = Pass::function(any(), any(), any());
    let _ = Pass::module(any(), any(), any());
    let _ = Effects::union(any(), any());
    let _ = Effects::without(any(), any());
    let _ = Effects::contains(any(), any());
    let _ = Effects::intersects(any(), any());
    let _ = Effects::is_pure(any());
    let _ = Effects::is_erasable(any());
    let _ = Effects::clobbers(any(), any());
    let _ = Effects::commutes_with(any(), any());
    let _ = Features::contains(any(), any());
    let _ = Features::union(any(), any());
    let _ = Features::without(any(), any());
}

/// `ir` re-exports what the API takes from other crates, so users need not depend on those.
fn reexports<T: irtool::ir::EntityRef + irtool::ir::ReservedValue>() {
    let _: PrimaryMap<T, u8> = any::<irtool::ir::PrimaryMap<T, u8>>();
    let _: SecondaryMap<T, u8> = any::<irtool::ir::SecondaryMap<T, u8>>();
    let _: PackedOption<T> = any::<irtool::ir::PackedOption<T>>();
    let _: SmallVec<[T; 1]> = any::<irtool::ir::SmallVec<[T; 1]>>();
}
