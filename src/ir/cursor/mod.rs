//! The one way in which passes add, move and split instructions: a function, a position in it, and the source location that new
//! instructions get. The idea is Cranelift's `FuncCursor`.
//!
//! A position is an index into a block's instructions, and one past them is the terminator.
//! Insertions in the middle wait until the cursor leaves the block, so that a sweep can insert at
//! every position in linear time, and the positions that it has yet to visit stay put.
//!
//! Whatever is moved, copied or split off is marked as displaced, which keeps debug information true.

mod counts;

use std::ops::{Deref, DerefMut, RangeBounds};

use self::counts::Counts;
use super::trail::{Position, Transfer};
use super::{Block, Const, Edge, Effects, Function, Imm, Module, Op, Terminator};
use super::{Type, TypeList, Value, Values};

/// A function that is being edited. It reads like the function itself.
pub struct Cursor<'a> {
    pub module: &'a Module,
    func: &'a mut Function,
    block: Block,
    position: usize,
    source: Position,
    /// New instructions of this block, each with the position of the one that it goes before.
    waiting: Vec<(usize, Value)>,
    counts: Option<Counts>,
}

impl<'a> Cursor<'a> {
    /// A cursor at the end of the entry block.
    pub fn new(module: &'a Module, func: &'a mut Function) -> Cursor<'a> {
        let (block, position) = (func.entry(), func[func.entry()].insts.len());
        let source = Position::default();
        Cursor { module, func, block, position, source, waiting: Vec::new(), counts: None }
    }

    /// From now on, counts uses and incoming edges, and removes each instruction that loses its last
    /// use and has no effect but `ignored`. Then one sweep does the work of a fixed point.
    pub fn keep_counts(&mut self, ignored: Effects) {
        self.counts.get_or_insert_with(|| Counts::compute(self.func, ignored));
    }

    #[inline]
    fn counts(&self) -> &Counts {
        self.counts.as_ref().expect("this cursor counts")
    }

    /// At least how often `value` is used: a dead loop keeps itself alive.
    #[inline]
    pub fn uses(&self, value: Value) -> u32 {
        self.counts().uses[value]
    }

    /// At least how many edges lead to `block`.
    #[inline]
    pub fn incoming(&self, block: Block) -> u32 {
        self.counts().incoming[block]
    }

    /// Whether `value` is an instruction that goes once it is unused.
    #[inline]
    pub fn is_erasable(&self, value: Value) -> bool {
        self.counts().is_erasable(self.module, self.func, value)
    }

    /// The block that the cursor is in.
    #[inline]
    pub fn block(&self) -> Block {
        self.block
    }

    /// Moves to an instruction, takes its source location, and returns it. Its operands are brought
    /// up to date, so that [`Function::args`] shows no value that has been replaced.
    #[inline]
    pub fn goto(&mut self, block: Block, position: usize) -> Value {
        if block != self.block {
            self.flush();
        }
        (self.block, self.position) = (block, position);
        let inst = self.current();
        self.source = self.func.position(inst);
        self.func.resolve_operands(inst);
        inst
    }

    /// Moves to the first position of `block` at which an instruction can go.
    pub fn goto_start(&mut self, block: Block) {
        self.flush();
        self.goto(block, usize::from(self.func.receive(block).is_some()));
    }

    /// Moves to the terminator of `block`, and returns it.
    pub fn goto_end(&mut self, block: Block) -> Value {
        self.flush();
        self.goto(block, self.func[block].insts.len())
    }

    /// Moves to the end of `block`, and keeps the source location.
    pub fn continue_in(&mut self, block: Block) {
        self.flush();
        (self.block, self.position) = (block, self.func[block].insts.len());
    }

    /// Moves to just after the instruction at the position, which for a protected call is the start of
    /// its landing, and keeps the source location.
    pub fn step_past(&mut self) {
        if self.position < self.func[self.block].insts.len() {
            self.position += 1;
        } else {
            self.flush();
            (self.block, self.position) = (self.func[self.block].edges()[0].target, 0);
        }
    }

    #[inline]
    fn current(&self) -> Value {
        let data = &self.func[self.block];
        data.insts.get(self.position).copied().unwrap_or(data.terminator.inst)
    }

    /// Makes the block's list show what has been inserted.
    #[inline]
    pub fn flush(&mut self) {
        if self.waiting.is_empty() {
            return;
        }
        self.waiting.sort_by_key(|entry| entry.0);
        self.position += self.waiting.partition_point(|entry| entry.0 <= self.position);
        let insts = &mut self.func[self.block].insts;
        let (mut merged, mut copied) = (Vec::with_capacity(insts.len() + self.waiting.len()), 0);
        for (position, inst) in self.waiting.drain(..) {
            merged.extend_from_slice(&insts[std::mem::replace(&mut copied, position)..position]);
            merged.push(inst);
        }
        merged.extend_from_slice(&insts[copied..]);
        *insts = merged;
    }

    /// Creates an instruction that is in no block yet.
    #[inline]
    pub fn create(&mut self, op: Op, args: &[Value], imm: Imm, results: &[Type]) -> Value {
        self.hold(args);
        let inst = self.func.create(op, args, imm, results);
        self.func.set_position(inst, self.source);
        inst
    }

    /// Puts an instruction that is in no block just before the position.
    #[inline]
    pub fn place(&mut self, inst: Value) -> Value {
        if self.func.trail.is_some() && self.func.position(inst) != self.source {
            self.func.displace(inst);
        }
        self.put(inst)
    }

    #[inline]
    fn put(&mut self, inst: Value) -> Value {
        let insts = &mut self.func[self.block].insts;
        if self.position == insts.len() {
            insts.push(inst);
            self.position += 1;
        } else {
            self.waiting.push((self.position, inst));
        }
        inst
    }

    /// Inserts an instruction whose results have the types that its operator and operands give them.
    pub fn insert(&mut self, op: Op, args: &[Value], imm: Imm) -> Value {
        let results = self.module.result_types(self.func, op, imm, args);
        let inst = self.create(op, args, imm, &results);
        self.place(inst)
    }

    /// Inserts an `i32` operator, or its `i64` form if the first operand is one.
    pub fn insert_int(&mut self, op: Op, args: &[Value]) -> Value {
        let wide =
            || Op::from_name(&op.name().replace("i32", "i64")).expect("it has an `i64` form");
        self.insert(if self.func.ty(args[0]) == Type::I64 { wide() } else { op }, args, Imm::None)
    }

    /// Like [`Cursor::insert_int`], with a constant as the second operand.
    pub fn insert_with_int(&mut self, op: Op, value: Value, number: i64) -> Value {
        let constant = self.int(self.func.ty(value), number);
        self.insert_int(op, &[value, constant])
    }

    /// The constant of an integer type with these low bits.
    pub fn int(&mut self, ty: Type, number: i64) -> Value {
        self.func.constant(Const::int(ty, number))
    }

    /// Inserts a copy of `inst` with other operands. It is in `from`, or else in this function.
    pub fn insert_copy(&mut self, from: Option<&Function>, inst: Value, args: &[Value]) -> Value {
        let home = from.unwrap_or(self.func);
        let types: TypeList = home.results(inst).map(|result| home.ty(result)).collect();
        let (op, imm, source) = (home.op(inst), home.imm(inst), home.position(inst));
        let copy = self.create(op, args, imm, &types);
        self.func.set_position(copy, source);
        if let Some(mut transfer) =
            from.and_then(|from| Transfer::piecemeal(from, self.func, self.source))
        {
            transfer.position(inst, self.func, copy);
        }
        if from.is_none() {
            self.func.drop_labels(inst);
        }
        self.func.displace(copy);
        self.put(copy)
    }

    /// Copies the blocks of `body` to just after this one, as [`Function::append_copy`] does. To a
    /// debugger, they are a call that was made at the source location.
    pub fn insert_blocks(&mut self, body: &Function) -> Vec<Block> {
        debug_assert!(self.counts.is_none());
        self.func.append_call(body, self.block, self.source)
    }

    /// Moves some of the instructions of another block to the position.
    pub fn hoist(&mut self, from: Block, positions: impl RangeBounds<usize>) {
        for inst in self.take(from, positions) {
            self.func.displace(inst);
            self.put(inst);
        }
    }

    fn take(&mut self, from: Block, positions: impl RangeBounds<usize>) -> Vec<Value> {
        let mut taken: Vec<Value> = self.func[from].insts.drain(positions).collect();
        taken.retain(|&inst| self.func.op(inst) != Op::Removed);
        taken
    }

    /// Makes `insts` the instructions of `block`, and moves to its end. Those that they leave out are
    /// in no block until they are placed again.
    pub fn reschedule(&mut self, block: Block, insts: Vec<Value>) {
        self.flush();
        if self.func.trail.is_some() {
            let moved = self.func.reordered(&self.func[block].insts, &insts);
            moved.into_iter().for_each(|inst| self.func.displace(inst));
        }
        self.func[block].insts = insts;
        self.continue_in(block);
    }

    /// Puts an instruction with other results in the place of the one at the position, which may be
    /// a protected call. The caller replaces the uses of the old results.
    pub fn substitute(&mut self, op: Op, args: &[Value], imm: Imm, results: &[Type]) -> Value {
        let (inst, data) = (self.create(op, args, imm, results), &mut self.func[self.block]);
        *data.insts.get_mut(self.position).unwrap_or(&mut data.terminator.inst) = inst;
        inst
    }

    #[inline]
    fn hold(&mut self, values: &[Value]) {
        if let Some(counts) = &mut self.counts {
            counts.hold(self.func, values);
        }
    }

    #[inline]
    fn release(&mut self, values: &[Value]) {
        if let Some(counts) = &mut self.counts {
            counts.release(self.module, self.func, values);
        }
    }

    /// Computes the results of `inst` in another way.
    pub fn rewrite(&mut self, inst: Value, op: Op, args: &[Value], imm: Imm) {
        let old = self.func.operands(inst);
        self.hold(args);
        self.func.rewrite(inst, op, args, imm);
        self.release(&old);
    }

    /// Changes one operand.
    pub fn set_operand(&mut self, inst: Value, index: usize, value: Value) {
        let old = std::mem::replace(&mut self.func.args_mut(inst)[index], value);
        self.hold(&[value]);
        self.release(&[old]);
    }

    /// Changes one argument of an edge.
    pub fn set_argument(&mut self, block: Block, edge: usize, index: usize, value: Value) {
        let old =
            std::mem::replace(&mut self.func[block].terminator.edges[edge].args[index], value);
        self.hold(&[value]);
        self.release(&[old]);
    }

    /// Hands the uses of `old` over to `new`. `old` still runs.
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        if let Some(counts) = &mut self.counts {
            counts.uses[self.func.resolve(new)] += std::mem::take(&mut counts.uses[old]);
        }
        self.func.replace_uses(old, new);
    }

    /// Removes an instruction, whatever its effects.
    pub fn remove(&mut self, inst: Value) {
        let old = self.func.operands(inst);
        self.func.remove(inst);
        self.release(&old);
    }

    /// Replaces the uses of `old` and removes it.
    pub fn replace(&mut self, old: Value, new: Value) {
        self.replace_uses(old, new);
        self.remove(old);
    }

    /// Lets `edit` change the operands and edges of the terminator of `block`, which may keep some.
    pub fn edit_terminator(&mut self, block: Block, edit: impl FnOnce(&mut Function)) {
        let inst = self.func[block].terminator.inst;
        let old = self
            .counts
            .is_some()
            .then(|| (self.func.operands(inst), self.func[block].terminator.edges.clone()));
        edit(self.func);
        let inst = self.func[block].terminator.inst;
        if block == self.block && self.func.source(inst).is_none() {
            self.func.set_position(inst, self.source);
        }
        if let (Some(counts), Some((operands, edges))) = (&mut self.counts, old) {
            counts.hold(self.func, self.func.args(inst));
            for edge in self.func[block].edges() {
                counts.incoming[edge.target] += 1;
                counts.hold(self.func, &edge.args);
            }
            counts.release(self.module, self.func, &operands);
            edges.into_iter().for_each(|edge| counts.release_edge(self.module, self.func, edge));
        }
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
        self.edit_terminator(block, |func| func.terminate(block, op, args, imm, edges));
    }

    /// Ends `block` with a jump.
    pub fn jump(&mut self, block: Block, edge: Edge) {
        self.terminate(block, Op::Jump, &[], Imm::None, [Edge { likely: false, ..edge }]);
    }

    /// Turns the branch that ends `block` into a jump along one of its edges. What a `br_on_*` delivered
    /// is then its operand, cast if its declared type is too wide.
    pub fn take_edge(&mut self, block: Block, edge: usize) {
        let edge = self.func[block].edges()[edge].clone();
        if let Some(receive) = self.func.receive(edge.target)
            && let Some(ty) = self.func.ty(receive).reference()
        {
            let input = self.func.arg(self.func[block].terminator.inst, 0);
            let fits = |ty: Type| self.module.types.is_subtype(self.func.ty(input), ty);
            if self.func.resolve(receive) != receive {
                self.remove(receive);
            } else if fits(ty.into()) {
                self.replace(receive, input);
            } else if fits(ty.heap.nullable().into()) {
                self.rewrite(receive, Op::RefAsNonNull, &[input], Imm::None);
            } else {
                self.rewrite(receive, Op::RefCast, &[input], Imm::Ref(ty));
            }
        }
        self.jump(block, edge);
    }

    /// Ends `block` with a `br_table`, as [`Function::switch`] does.
    pub fn switch(&mut self, block: Block, index: Value, edges: &[Edge], table: Vec<u32>) {
        self.edit_terminator(block, |func| func.switch(block, index, edges, table));
    }

    /// Ends this block with a `return`.
    pub fn ret(&mut self, values: &[Value]) {
        self.terminate(self.block, Op::Return, values, Imm::None, []);
    }

    /// Drops the instructions from the position on. The terminator stays.
    pub fn truncate(&mut self) {
        self.flush();
        self.func[self.block].insts.truncate(self.position);
    }

    /// Ends the block with a trap at the position. What followed must have no user that can run.
    pub fn trap(&mut self) {
        self.truncate();
        self.terminate(self.block, Op::Unreachable, &[], Imm::None, []);
        self.func.set_position(self.current(), self.source);
    }

    /// Moves everything from the position on to a new block, and returns that. This one traps until
    /// the caller terminates it.
    pub fn split(&mut self) -> Block {
        self.flush();
        let tail = self.func.split_block(self.block, self.position);
        // Other paths may come to share it.
        if self.func.trail.is_some() {
            let insts = Vec::from_iter(self.func[tail].all_insts());
            insts.into_iter().for_each(|inst| self.func.displace(inst));
        }
        tail
    }

    /// Puts an empty block on a plain edge, and returns it.
    pub fn split_edge(&mut self, block: Block, edge: usize) -> Block {
        debug_assert!(self.counts.is_none());
        self.func.split_edge(block, edge)
    }

    /// Appends to this block the one that it jumps to, which has no other predecessor.
    pub fn merge_successor(&mut self) {
        self.continue_in(self.block);
        let Edge { target, args, .. } = self.func[self.block].terminator.edges.remove(0);
        for (param, &arg) in std::mem::take(&mut self.func[target].params).into_iter().zip(&args) {
            self.replace_uses(param, arg);
        }
        self.release(&args);
        self.take(target, ..).into_iter().for_each(|inst| _ = self.put(inst));
        self.func[self.block].terminator = self.func.take_terminator(target);
        self.func.remove_block(target);
        self.counts.iter_mut().for_each(|counts| counts.incoming[target] = 0);
    }

    /// Takes out the call at the position, and leaves the cursor in a block that ends there. Returns
    /// the block whose parameters now stand for the results, unless it was a tail call, and the unwind
    /// edge of a protected one.
    pub fn detach_call(&mut self) -> (Option<Block>, Option<Edge>) {
        self.flush();
        let call = self.current();
        let (continuation, unwind) = if self.position < self.func[self.block].insts.len() {
            (Some(self.split_after_current()), None)
        } else {
            let mut edges = self.func.take_terminator(self.block).edges.into_iter();
            (edges.next().map(|edge| edge.target), edges.next())
        };
        for (block, result) in continuation.into_iter().cycle().zip(self.func.results(call)) {
            let param = self.func.add_param(block, self.func.ty(result));
            self.replace_uses(result, param);
        }
        (continuation, unwind)
    }

    /// Splits the block after the instruction at the position, which is left in neither part.
    fn split_after_current(&mut self) -> Block {
        let tail = self.func.split_block(self.block, self.position + 1);
        self.func[self.block].insts.pop();
        tail
    }

    /// Sends the exceptions that would leave the function from `block` along `unwind`.
    pub fn protect(&mut self, block: Block, unwind: &Edge) {
        debug_assert!(self.counts.is_none());
        self.continue_in(block);
        let (op, clauses) = (self.func.terminator_op(block), self.func[block].terminator.clauses());
        let catches_all = clauses.iter().any(|clause| clause.tag.is_none());
        if (op.is_throw() || op.is_catch() && !catches_all)
            && self.func.unwind_edge(block).is_none()
        {
            self.func[block].terminator.edges.push(unwind.clone());
        }
        // Last first, so that each instruction moves once.
        for position in (0..self.func[block].insts.len()).rev() {
            let call = self.func[block].insts[position];
            if self.module.effects(self.func, call).contains(Effects::THROW) {
                self.position = position;
                let landing = Edge::new(self.split_after_current(), &[]);
                self.func[block].terminator = Terminator::new(call, [landing, unwind.clone()]);
            }
        }
    }

    /// Makes a call and a `return` of the tail call that ends `block`, if one does.
    pub fn expand_tail_call(&mut self, block: Block) {
        let Some(op) = self.func.terminator_op(block).returning() else { return };
        let exit = self.goto_end(block);
        let call = self.insert(op, &self.func.operands(exit), self.func.imm(exit));
        self.ret(&Values::from_iter(self.func.results(call)));
    }

    /// Makes an ordinary instruction of the protected call that ends `block`.
    pub fn unprotect(&mut self, block: Block) {
        let call = self.goto_end(block);
        self.hold(&Values::from_slice(self.func.args(call)));
        self.place(call);
        self.jump(block, self.func[block].edges()[0].clone());
    }
}

impl Drop for Cursor<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

impl Deref for Cursor<'_> {
    type Target = Function;
    #[inline]
    fn deref(&self) -> &Function {
        self.func
    }
}

impl DerefMut for Cursor<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Function {
        self.func
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn insertions_keep_their_order_and_take_the_source_of_their_position() {
        let (module, mut func) = (Module::default(), Function::new(&[Type::I32], &[]));
        let (entry, x) = (func.entry(), func.params()[0]);
        for source in [10, 20] {
            let inst = func.push(entry, Op::I32Clz, &[x], Imm::None, &[Type::I32]);
            func.set_source(inst, Some(source));
        }
        let mut cursor = Cursor::new(&module, &mut func);
        for (position, op) in [(1, Op::I32Ctz), (0, Op::I32Eqz), (1, Op::I32Popcnt)] {
            cursor.goto(entry, position);
            cursor.insert(op, &[x], Imm::None);
        }
        drop(cursor);
        let listed = func[entry].insts.iter().map(|&inst| (func.op(inst), func.source(inst)));
        let ops = [Op::I32Eqz, Op::I32Clz, Op::I32Ctz, Op::I32Popcnt, Op::I32Clz];
        assert!(listed.eq(ops.into_iter().zip([10, 10, 20, 20, 20].map(Some))));
    }

    #[test]
    fn a_counting_cursor_removes_what_loses_its_last_use_unless_it_may_trap() {
        let (module, mut func) = (Module::default(), Function::new(&[Type::I32], &[Type::I32]));
        let x = func.params()[0];
        let mut cursor = Cursor::new(&module, &mut func);
        cursor.keep_counts(Effects::PURE);
        let quotient = cursor.insert(Op::I32DivU, &[x, x], Imm::None);
        let sum = cursor.insert_with_int(Op::I32Add, quotient, 1);
        cursor.ret(&[sum]);
        cursor.ret(&[x]);
        assert_eq!([sum, quotient].map(|inst| cursor.op(inst)), [Op::Removed, Op::I32DivU]);
        assert_eq!([x, quotient].map(|value| cursor.uses(value)), [3, 0]);
    }
}
