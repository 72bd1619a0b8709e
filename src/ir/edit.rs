//! Changing a function.
//!
//! There are no use lists to maintain. A pass records replacements and removals as it goes, each in
//! constant time, and one [`Function::commit`] applies them all.

use std::ops::DerefMut;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use super::function::Links;
use super::node::Node;
use super::{Block, Edge, Function, Imm, Op, Terminator, Value, Values};

impl Function {
    /// Redefines an instruction in place. Its results keep their identity and types.
    #[inline]
    pub fn rewrite(&mut self, inst: Value, op: Op, args: &[Value], imm: Imm) {
        self.forget_digest();
        self.nodes[inst] = Node::new(op, args, imm, &mut self.pools);
    }

    /// Changes only the operator.
    #[inline]
    pub fn set_op(&mut self, inst: Value, op: Op) {
        if self.trail.is_some() && self.op(inst).mirrored() != Some(op) {
            self.drop_labels(inst);
        }
        self.forget_digest();
        self.nodes[inst].op = op;
    }

    /// Changes only the immediate.
    pub fn set_imm(&mut self, inst: Value, imm: Imm) {
        self.forget_digest();
        self.nodes[inst].set_imm(imm, &mut self.pools);
    }

    /// Makes every use of `old` a use of `new`, whose type must be a subtype. `old` still runs.
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        debug_assert!(self.op(old) != Op::Const, "constants are shared");
        if old != new {
            if self.aliases.is_empty() {
                self.aliases.resize(self.value_count());
            }
            self.aliases[old] = new.into();
            self.pass_labels(old, Some(new));
            self.has_edits = true;
        }
    }

    /// Takes an instruction or a parameter out of its block. A parameter takes its arguments along.
    #[inline]
    pub fn remove(&mut self, value: Value) {
        debug_assert!(!matches!(self.op(value), Op::Const | Op::Result));
        self.has_removed_params |= self.op(value) == Op::Param;
        self.rewrite(value, Op::Removed, &[], Imm::None);
        self.has_edits = true;
    }

    /// Replaces the uses of `old` and removes it.
    pub fn replace(&mut self, old: Value, new: Value) {
        self.replace_uses(old, new);
        self.remove(old);
    }

    /// What `value` has been replaced by; itself if nothing.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(replacement) = self.aliases[value].expand() {
            value = replacement;
        }
        value
    }

    /// The operands, with replacements applied.
    #[inline]
    pub(crate) fn operands(&self, inst: Value) -> Values {
        let mut operands = Values::from_slice(self.args(inst));
        operands.iter_mut().for_each(|operand| *operand = self.resolve(*operand));
        operands
    }

    /// Applies the replacements recorded so far to one instruction.
    #[inline]
    pub(crate) fn resolve_operands(&mut self, inst: Value) {
        if !self.aliases.is_empty() && self.has_operand(inst, |it| self.aliases[it].is_some()) {
            resolve_all(&mut self.aliases, self.nodes[inst].args_mut(&mut self.pools));
        }
    }

    /// Applies the replacements and removals recorded so far. Linear, and free if there are none.
    pub fn commit(&mut self) {
        self.next_source = 0;
        if !std::mem::take(&mut self.has_edits) {
            return;
        }
        self.forget_digest();
        if std::mem::take(&mut self.has_removed_params) {
            self.drop_removed_params();
        }
        let mut aliases = std::mem::take(&mut self.aliases);
        let mut cursor = Some(self.entry());
        while let Some(block) = cursor {
            cursor = self.next_block(block);
            let data = &mut self.blocks[block];
            data.insts.retain(|&inst| self.nodes[inst].op != Op::Removed);
            if aliases.is_empty() {
                continue;
            }
            for inst in data.all_insts() {
                let node = &mut self.nodes[inst];
                if node.has_operand(&self.pools, |value| aliases[value].is_some()) {
                    resolve_all(&mut aliases, node.args_mut(&mut self.pools));
                }
            }
            for edge in &mut data.terminator.edges {
                resolve_all(&mut aliases, &mut edge.args);
            }
        }
    }

    fn drop_removed_params(&mut self) {
        let is_removed = |param: &Value| self.nodes[*param].op == Op::Removed;
        let shrinking: Vec<Block> =
            self.blocks().filter(|&block| self[block].params.iter().any(is_removed)).collect();
        let mut shrinks = self.block_map(false);
        shrinking.iter().for_each(|&block| shrinks[block] = true);
        for block in self.block_ids() {
            for index in 0..self[block].edges().len() {
                let target = self[block].edges()[index].target;
                if shrinks[target] {
                    let mut args = std::mem::take(&mut self[block].terminator.edges[index].args);
                    let mut params = self[target].params.iter();
                    args.retain(|_| params.next().is_none_or(|&p| self.op(p) != Op::Removed));
                    self[block].terminator.edges[index].args = args;
                }
            }
        }
        for block in shrinking {
            self.blocks[block].params.retain(|param| self.nodes[*param].op != Op::Removed);
        }
    }

    pub(super) fn link_after(&mut self, block: Block, previous: Block) {
        self.forget_digest();
        self.linked += 1;
        let next = std::mem::replace(&mut self.links[previous].next, block.into());
        self.links[block] = Links { previous: previous.into(), next };
        match next.expand() {
            Some(next) => self.links[next].previous = block.into(),
            None => self.last_block = block,
        }
    }

    fn unlink(&mut self, block: Block) {
        self.forget_digest();
        self.linked -= 1;
        let Links { previous, next } = std::mem::take(&mut self.links[block]);
        let previous = previous.expect("the block is in the function, and is not its entry");
        self.links[previous].next = next;
        match next.expand() {
            Some(next) => self.links[next].previous = previous.into(),
            None => self.last_block = previous,
        }
    }

    /// Whether `block` is still part of the function.
    #[inline]
    pub fn contains_block(&self, block: Block) -> bool {
        block == self.entry() || self.links[block].previous.is_some()
    }

    /// Moves `block` to just after `previous` in source order.
    pub fn move_block_after(&mut self, block: Block, previous: Block) {
        if block != previous {
            self.unlink(block);
            self.link_after(block, previous);
        }
    }

    /// Removes a block that no edge will lead to.
    pub fn remove_block(&mut self, block: Block) {
        self.unlink(block);
        self[block].insts = Vec::new();
        self[block].terminator.edges = Default::default();
    }

    /// Removes the blocks that the entry cannot reach. Returns whether there were any.
    pub fn remove_unreachable_blocks(&mut self) -> bool {
        let mut reached = self.block_map(false);
        reached[self.entry()] = true;
        let mut found = Vec::with_capacity(self.block_count());
        found.push(self.entry());
        let mut next = 0;
        while let Some(&block) = found.get(next) {
            next += 1;
            for edge in self[block].edges() {
                if !std::mem::replace(&mut reached[edge.target], true) {
                    found.push(edge.target);
                }
            }
        }
        self.keep_blocks(found.len(), |block| reached[block])
    }

    /// Removes all blocks but the `count` for which `is_kept` holds. Returns whether there were others.
    pub(crate) fn keep_blocks(&mut self, count: usize, is_kept: impl Fn(Block) -> bool) -> bool {
        if count == self.linked as usize + 1 {
            return false;
        }
        let others = Vec::from_iter(self.blocks().filter(|&block| !is_kept(block)));
        others.iter().for_each(|&block| self.remove_block(block));
        !others.is_empty()
    }

    /// Takes the terminator out of `block`, which then traps.
    pub fn take_terminator(&mut self, block: Block) -> Terminator {
        let trap = self.create(Op::Unreachable, &[], Imm::None, &[]);
        std::mem::replace(&mut self[block].terminator, Terminator::new(trap, []))
    }

    /// Moves the instructions from position `at` on, and the terminator, to a new block that follows
    /// in source order. `block` is left to trap until the caller terminates it.
    pub fn split_block(&mut self, block: Block, at: usize) -> Block {
        let tail = self.add_block_after(block);
        let [head_data, tail_data] =
            self.blocks.get_disjoint_mut([block, tail]).expect("the tail is a new block");
        tail_data.insts = head_data.insts.split_off(at);
        std::mem::swap(&mut head_data.terminator, &mut tail_data.terminator);
        tail
    }

    /// Puts an empty block on a plain edge, and returns it.
    pub fn split_edge(&mut self, block: Block, edge: usize) -> Block {
        let middle = self.add_block_after(block);
        let slot = &mut self[block].terminator.edges[edge];
        let mut onward = std::mem::replace(slot, Edge::new(middle, &[]));
        slot.likely = std::mem::take(&mut onward.likely);
        self.jump(middle, onward);
        self.set_position(self[middle].terminator.inst, self.position(self[block].terminator.inst));
        middle
    }
}

/// Replaces each operand in `block`, in order, by what `map` returns for it. It keeps no counts.
pub(crate) fn map_uses<F: DerefMut<Target = Function>>(
    func: &mut F,
    block: Block,
    mut map: impl FnMut(&mut F, Value) -> Value,
) {
    for inst in Values::from_iter(func[block].all_insts()) {
        for index in 0..func.args(inst).len() {
            let old = func.args(inst)[index];
            func.args_mut(inst)[index] = map(func, old);
        }
    }
    let mut edges = std::mem::take(&mut func[block].terminator.edges);
    edges.iter_mut().flat_map(|edge| &mut edge.args).for_each(|arg| *arg = map(func, *arg));
    func[block].terminator.edges = edges;
}

/// Follows each value to the end of its chain of replacements, and shortens the chain.
#[inline]
fn resolve_all(aliases: &mut SecondaryMap<Value, PackedOption<Value>>, values: &mut [Value]) {
    for value in values {
        let mut root = *value;
        while let Some(next) = aliases[root].expand() {
            root = next;
        }
        while *value != root {
            *value = std::mem::replace(&mut aliases[*value], root.into()).unwrap();
        }
    }
}
