//! A function body: its storage, and the ways to read it and add to it.
//!
//! Instructions, parameters and constants are all [`Value`]s. An instruction with one result is
//! that result. One with several has type [`Type::NONE`], and its results are `Op::Result` values
//! whose operand is the instruction. Constants are interned and sit in no block.

use std::ops::{Index, IndexMut};
use std::sync::OnceLock;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use super::digest::Digest;
use super::node::{Node, Pools};
use super::trail::Trail;
use super::{
    Block, BlockData, Cases, Const, Edge, EdgeKind, Imm, Op, Slot, Terminator, Type, Value, Values,
    Var,
};

/// The size and alignment of a stack slot, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct SlotData {
    pub size: u32,
    pub align: u32,
}

/// The names that a function's parts were given in text, or with `-g` by the locals that held them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct LocalNames {
    pub values: SecondaryMap<Value, Option<Box<str>>>,
    pub blocks: SecondaryMap<Block, Option<Box<str>>>,
    pub vars: SecondaryMap<Var, Option<Box<str>>>,
    pub slots: SecondaryMap<Slot, Option<Box<str>>>,
}

/// What is known of a value besides its definition.
#[derive(Clone, Copy, Debug)]
pub(super) struct Details {
    pub ty: Type,
    /// A [`Position`](super::trail::Position): most often a byte offset in the input file, or 0.
    pub source: u32,
    /// One more than the wasm local that first held the value, or 0.
    pub origin: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Links {
    pub previous: PackedOption<Block>,
    pub next: PackedOption<Block>,
}

/// A function body in block-argument SSA form.
///
/// The entry block's parameters are the function's, and no edge leads to it. Blocks keep their
/// source order, which printing and the back end follow where they can.
#[derive(Clone, Debug)]
pub struct Function {
    pub(super) nodes: PrimaryMap<Value, Node>,
    pub(super) details: PrimaryMap<Value, Details>,
    pub(super) pools: Pools,
    pub(super) constants: Vec<Const>,
    /// Empty in a compacted function, until a constant is asked for. Most never are.
    pub(super) interned: FxHashMap<Const, Value>,
    has_reference_constants: bool,
    pub(super) blocks: PrimaryMap<Block, BlockData>,
    pub(super) links: PrimaryMap<Block, Links>,
    pub(super) last_block: Block,
    /// How many blocks come after the entry.
    pub(super) linked: u32,
    pub(super) digest: OnceLock<Digest>,
    pub(super) aliases: SecondaryMap<Value, PackedOption<Value>>,
    pub(super) has_edits: bool,
    pub(super) has_removed_params: bool,
    pub(super) next_source: u32,
    pub(crate) trail: Option<Box<Trail>>,
    /// Present while no module pass has changed the body since the function passes ran. Under
    /// `verify_each`, it is the [`Function::fingerprint`] of what they left.
    pub(crate) settled: Option<u64>,
    /// The types that `return` takes.
    pub result_types: Vec<Type>,
    /// The type of each variable. One that has a default holds it on entry.
    pub vars: PrimaryMap<Var, Type>,
    /// The stack slots.
    pub slots: PrimaryMap<Slot, SlotData>,
    /// Names for printing.
    pub names: LocalNames,
}

impl Function {
    /// A function whose entry block traps.
    pub fn new(params: &[Type], results: &[Type]) -> Function {
        let mut func = Function::without_blocks(results);
        // Many never grow: they stand in for a body that is gone.
        func.reserve(params.len() + 1, 1);
        let entry = func.allocate_block();
        for &ty in params {
            func.add_param(entry, ty);
        }
        func
    }

    pub(super) fn without_blocks(results: &[Type]) -> Function {
        Function {
            nodes: PrimaryMap::new(),
            details: PrimaryMap::new(),
            pools: Pools::default(),
            constants: Vec::new(),
            interned: FxHashMap::default(),
            has_reference_constants: false,
            blocks: PrimaryMap::new(),
            links: PrimaryMap::new(),
            last_block: Block::new(0),
            linked: 0,
            digest: OnceLock::new(),
            aliases: SecondaryMap::new(),
            has_edits: false,
            has_removed_params: false,
            next_source: 0,
            trail: None,
            settled: None,
            result_types: results.to_vec(),
            vars: PrimaryMap::new(),
            slots: PrimaryMap::new(),
            names: LocalNames::default(),
        }
    }

    /// Makes room for this many more values and blocks.
    pub(crate) fn reserve(&mut self, values: usize, blocks: usize) {
        self.nodes.reserve_exact(values);
        self.details.reserve_exact(values);
        self.blocks.reserve_exact(blocks);
        self.links.reserve_exact(blocks);
    }

    pub(crate) fn reserve_constants(&mut self, count: usize) {
        self.constants.reserve_exact(count);
        self.interned.reserve(count);
    }

    /// The block where the function starts.
    #[inline]
    pub fn entry(&self) -> Block {
        Block::new(0)
    }

    /// The function's parameters.
    pub fn params(&self) -> &[Value] {
        &self[self.entry()].params
    }

    /// The blocks, in source order.
    #[inline]
    pub fn blocks(&self) -> impl Iterator<Item = Block> + '_ {
        std::iter::successors(Some(self.entry()), |&block| self.next_block(block))
    }

    /// The blocks as a list, to walk while the function changes.
    pub fn block_ids(&self) -> Vec<Block> {
        let mut ids = Vec::with_capacity(self.block_count());
        ids.extend(self.blocks());
        ids
    }

    /// The block that follows in source order.
    #[inline]
    pub fn next_block(&self, block: Block) -> Option<Block> {
        self.links[block].next.expand()
    }

    /// Every instruction and terminator, in source order.
    pub fn insts(&self) -> impl Iterator<Item = Value> + '_ {
        Insts { func: self, block: Some(self.entry()), rest: self[self.entry()].insts.iter() }
    }

    /// One more than the largest block number. Removed blocks count.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// One more than the largest value number. Removed values count.
    #[inline]
    pub fn value_count(&self) -> usize {
        self.nodes.len()
    }

    /// A side table with an entry for each block.
    pub fn block_map<T: Clone>(&self, default: T) -> SecondaryMap<Block, T> {
        let mut map = SecondaryMap::with_default(default);
        map.resize(self.block_count());
        map
    }

    /// A side table with an entry for each value.
    pub fn value_map<T: Clone>(&self, default: T) -> SecondaryMap<Value, T> {
        let mut map = SecondaryMap::with_default(default);
        map.resize(self.value_count());
        map
    }

    /// The operator that defines `value`.
    #[inline]
    pub fn op(&self, value: Value) -> Op {
        self.nodes[value].op
    }

    /// The operands as stored: until [`Function::commit`], some may have been replaced.
    #[inline]
    pub fn args(&self, inst: Value) -> &[Value] {
        self.nodes[inst].args(&self.pools)
    }

    /// The operands, to change in place.
    #[inline]
    pub fn args_mut(&mut self, inst: Value) -> &mut [Value] {
        self.nodes[inst].args_mut(&mut self.pools)
    }

    /// One operand, with replacements applied.
    #[inline]
    pub fn arg(&self, inst: Value, index: usize) -> Value {
        self.resolve(self.args(inst)[index])
    }

    /// The immediate.
    #[inline]
    pub fn imm(&self, inst: Value) -> Imm {
        self.nodes[inst].imm(&self.pools)
    }

    /// The type. An instruction's may be wider than its operands would give it.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.details[value].ty
    }

    /// Changes the type.
    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.details[value].ty = ty;
    }

    /// The values that an instruction defines.
    #[inline]
    pub fn results(
        &self,
        inst: Value,
    ) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + Clone + use<> {
        let index = inst.index();
        let range = if self.ty(inst) == Type::NONE {
            // An instruction's results are created right after it.
            let following = self.nodes.values().as_slice()[index + 1..].iter();
            index + 1..index + 1 + following.take_while(|node| node.op == Op::Result).count()
        } else {
            index..index + 1
        };
        range.map(Value::new)
    }

    /// The instruction that `value` is one of several results of; otherwise `value` itself.
    #[inline]
    pub fn definition(&self, value: Value) -> Value {
        if self.op(value) == Op::Result { self.args(value)[0] } else { value }
    }

    /// The constant that `value` is, if it is one.
    #[inline]
    pub fn as_const(&self, value: Value) -> Option<Const> {
        let node = &self.nodes[value];
        (node.op == Op::Const).then(|| self.constants[node.index()])
    }

    /// Whether `value` is a [`Const::Undef`].
    #[inline]
    pub(crate) fn is_undef(&self, value: Value) -> bool {
        matches!(self.as_const(value), Some(Const::Undef(_)))
    }

    /// The `i32` constant that `value` is, if it is one.
    #[inline]
    pub fn as_i32(&self, value: Value) -> Option<i32> {
        if let Const::I32(number) = self.as_const(value)? { Some(number) } else { None }
    }

    /// The `i32` or `i64` constant that `value` is, sign-extended.
    #[inline]
    pub fn as_int(&self, value: Value) -> Option<i64> {
        match self.as_const(value)? {
            Const::I32(number) => Some(number.into()),
            Const::I64(number) => Some(number),
            _ => None,
        }
    }

    /// The byte offset in the input file that `value` came from.
    #[inline]
    pub fn source(&self, value: Value) -> Option<u32> {
        Some(self.site(self.position(value)).offset).filter(|&offset| offset != 0)
    }

    /// Changes where `value` is said to come from.
    pub fn set_source(&mut self, value: Value, offset: Option<u32>) {
        self.details[value].source = offset.unwrap_or(0);
    }

    /// Gives this source offset to every instruction created from now until the next commit.
    #[inline]
    pub fn attribute_to(&mut self, offset: Option<u32>) {
        self.next_source = offset.unwrap_or(0);
    }

    /// The wasm local that first held `value`: a hint that the back end tries first.
    #[inline]
    pub(crate) fn origin(&self, value: Value) -> Option<u32> {
        self.details[value].origin.checked_sub(1)
    }

    #[inline]
    pub(crate) fn suggest_origin(&mut self, value: Value, local: u32) {
        if self.origin(value).is_none() {
            self.details[value].origin = local + 1;
        }
    }

    pub(crate) fn set_origin(&mut self, value: Value, local: Option<u32>) {
        self.details[value].origin = local.map_or(0, |local| local + 1);
    }

    /// The operator that ends `block`.
    #[inline]
    pub fn terminator_op(&self, block: Block) -> Op {
        self.op(self[block].terminator.inst)
    }

    /// What an outgoing edge of `block` may lead to.
    #[inline]
    pub fn edge_kind(&self, block: Block, edge: usize) -> EdgeKind {
        self[block].terminator.edge_kind(self.terminator_op(block), edge)
    }

    /// The edge that an exception follows from the terminator of `block`, if it stays in the function.
    pub fn unwind_edge(&self, block: Block) -> Option<&Edge> {
        let last = self[block].edges().len().checked_sub(1)?;
        (self.edge_kind(block, last) == EdgeKind::Unwind).then(|| &self[block].edges()[last])
    }

    /// The `receive` with which a landing starts.
    #[inline]
    pub(crate) fn receive(&self, block: Block) -> Option<Value> {
        self[block].insts.first().copied().filter(|&first| self.op(first) == Op::Receive)
    }

    /// The instructions of `block` that have not been removed.
    pub(crate) fn live_insts(&self, block: Block) -> impl Iterator<Item = Value> {
        self[block].insts.iter().copied().filter(|&inst| self.op(inst) != Op::Removed)
    }

    /// Whether two edges have the same target and, with replacements applied, the same arguments.
    pub(crate) fn same_edge(&self, a: &Edge, b: &Edge) -> bool {
        let mut pairs = a.args.iter().zip(&b.args);
        a.target == b.target && pairs.all(|(&a, &b)| self.resolve(a) == self.resolve(b))
    }

    /// Whether `block` is where exceptions are dispatched.
    #[inline]
    pub fn is_pad(&self, block: Block) -> bool {
        self.terminator_op(block).is_catch()
    }

    #[inline]
    pub(super) fn allocate(&mut self, op: Op, args: &[Value], imm: Imm, ty: Type) -> Value {
        self.details.push(Details { ty, source: self.next_source, origin: 0 });
        self.nodes.push(Node::new(op, args, imm, &mut self.pools))
    }

    /// The value that stands for `constant`.
    pub fn constant(&mut self, constant: Const) -> Value {
        if self.interned.len() < self.constants.len() {
            let nodes = self.nodes.iter().filter(|(_, node)| node.op == Op::Const);
            self.interned.reserve(self.constants.len() + 1);
            self.interned.extend(nodes.map(|(value, node)| (self.constants[node.index()], value)));
        }
        let fresh = self.nodes.next_key();
        let value = *self.interned.entry(constant).or_insert(fresh);
        if value == fresh { self.new_constant(constant) } else { value }
    }

    /// A value for a constant that has none yet.
    pub(super) fn new_constant(&mut self, constant: Const) -> Value {
        let (index, ty) = (Imm::Index(self.constants.len() as u32), constant.ty());
        self.constants.push(constant);
        self.has_reference_constants |= ty.is_reference();
        self.allocate(Op::Const, &[], index, ty)
    }

    /// Whether any constant is a reference. Most functions have none, and so skip a walk.
    pub(crate) fn has_reference_constants(&self) -> bool {
        self.has_reference_constants
    }

    /// Creates an instruction that is in no block yet.
    #[inline]
    pub fn create(&mut self, op: Op, args: &[Value], imm: Imm, results: &[Type]) -> Value {
        if let [ty] = *results {
            return self.allocate(op, args, imm, ty);
        }
        let inst = self.allocate(op, args, imm, Type::NONE);
        for (index, &ty) in results.iter().enumerate() {
            self.allocate(Op::Result, &[inst], Imm::Index(index as u32), ty);
        }
        inst
    }

    /// Adds an instruction to the end of `block`, before its terminator.
    #[inline]
    pub fn push(
        &mut self,
        block: Block,
        op: Op,
        args: &[Value],
        imm: Imm,
        results: &[Type],
    ) -> Value {
        let inst = self.create(op, args, imm, results);
        self[block].insts.push(inst);
        inst
    }

    /// Adds a parameter. The caller adds an argument to each edge that leads to `block`.
    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.allocate(Op::Param, &[], Imm::None, ty);
        self[block].params.push(param);
        param
    }

    pub(super) fn allocate_block(&mut self) -> Block {
        let trap = self.allocate(Op::Unreachable, &[], Imm::None, Type::NONE);
        let terminator = Terminator::new(trap, []);
        self.links.push(Links::default());
        self.blocks.push(BlockData { params: Values::new(), insts: Vec::new(), terminator })
    }

    /// Adds a block that traps, last in source order.
    pub fn add_block(&mut self) -> Block {
        self.add_block_after(self.last_block)
    }

    /// Adds a block that traps, right after `previous` in source order.
    pub fn add_block_after(&mut self, previous: Block) -> Block {
        let block = self.allocate_block();
        self.link_after(block, previous);
        block
    }

    /// Ends `block` with an operator that has no results.
    pub fn terminate(
        &mut self,
        block: Block,
        op: Op,
        args: &[Value],
        imm: Imm,
        edges: impl IntoIterator<Item = Edge>,
    ) {
        let mut inst = self[block].terminator.inst;
        // A protected call may live on as an ordinary instruction, so its node is not reused.
        if self.op(inst).is_terminator() {
            self.rewrite(inst, op, args, imm);
            if self.next_source != 0 {
                self.details[inst].source = self.next_source;
            }
        } else {
            inst = self.create(op, args, imm, &[]);
        }
        self[block].terminator = Terminator::new(inst, edges);
    }

    /// Ends `block` with a jump.
    pub fn jump(&mut self, block: Block, edge: Edge) {
        self.terminate(block, Op::Jump, &[], Imm::None, [edge]);
    }

    /// Ends `block` with a `br_if`.
    pub fn branch(&mut self, block: Block, condition: Value, taken: Edge, otherwise: Edge) {
        self.terminate(block, Op::BrIf, &[condition], Imm::None, [taken, otherwise]);
    }

    /// Ends `block` with a `br_table`, keeping only those of `edges` that `table` names.
    pub(crate) fn switch(
        &mut self,
        block: Block,
        index: Value,
        edges: &[Edge],
        mut table: Vec<u32>,
    ) {
        let mut numbers = vec![None; edges.len()];
        let mut kept = Vec::new();
        for entry in &mut table {
            *entry = *numbers[*entry as usize].get_or_insert_with(|| {
                kept.push(Edge { likely: false, ..edges[*entry as usize].clone() });
                kept.len() as u32 - 1
            });
        }
        self.terminate(block, Op::BrTable, &[index], Imm::None, kept);
        self[block].terminator.cases = Cases::Table(table.into());
    }
}

/// The compiler turns this into a tighter loop than it does a `flat_map` over chains.
struct Insts<'a> {
    func: &'a Function,
    block: Option<Block>,
    rest: std::slice::Iter<'a, Value>,
}

impl Iterator for Insts<'_> {
    type Item = Value;

    #[inline]
    fn next(&mut self) -> Option<Value> {
        if let Some(&inst) = self.rest.next() {
            return Some(inst);
        }
        let finished = self.block?;
        self.block = self.func.next_block(finished);
        if let Some(next) = self.block {
            self.rest = self.func[next].insts.iter();
        }
        Some(self.func[finished].terminator.inst)
    }
}

impl Index<Block> for Function {
    type Output = BlockData;
    #[inline]
    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block]
    }
}

impl IndexMut<Block> for Function {
    #[inline]
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        self.forget_digest();
        &mut self.blocks[block]
    }
}
