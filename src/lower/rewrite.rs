//! Leaves SSA: rewrites the stack code over coalesced registers, with the remaining copies in it.

use smallvec::SmallVec;

use super::coalesce::Classes;
use super::code::{Access, Reg, StackCode, Step};
use super::copies::{Copies, Site};
use super::moves::Move;
use super::schedule::Registers;
use crate::analysis::Lists;
use crate::ir::{Block, Function, Op, Value};

struct Writer<'a> {
    registers: &'a Registers,
    classes: &'a Classes,
    steps: Vec<Step>,
}

/// Splits the conditional edges that still have copies. Edge arguments stay, for the checker.
pub fn rewrite(
    func: &mut Function,
    code: &mut StackCode,
    registers: &Registers,
    classes: &Classes,
    copies: &mut Copies,
) {
    copies.in_blocks.sort_by_key(|copy| (copy.0.before_step, !copy.0.on_stack));
    copies.on_edges.sort_by_key(|(step, _)| (step.edge.from, step.edge.index));
    let mut at_ends = Vec::with_capacity(copies.on_edges.len());
    for moves in copies.on_edges.chunk_by(|a, b| a.0.edge == b.0.edge) {
        let Move { edge, before_throw, .. } = moves[0].0;
        let fits = before_throw || func.terminator_op(edge.from) == Op::Jump;
        let block = if fits { edge.from } else { func.split_edge(edge.from, edge.index as usize) };
        at_ends.extend(moves.iter().map(|&(step, class)| (block, (class, step.arg))));
    }
    let inside: Vec<(Block, _)> =
        copies.in_blocks.iter().map(|&copy| (copy.0.block, copy)).collect();
    let count = func.block_count();
    let (at_heads, inside, at_ends) = (
        Lists::group(count, &classes.head_copies),
        Lists::group(count, &inside),
        Lists::group(count, &at_ends),
    );

    let capacity = code.steps.len() + 2 * (copies.in_blocks.len() + copies.on_edges.len());
    let mut writer = Writer { registers, classes, steps: Vec::with_capacity(capacity) };
    for block in func.blocks() {
        let start = writer.steps.len() as u32;
        at_heads[block].iter().for_each(|&param| writer.copy_from_slot(param));
        let (old, old_exit_start) = (code.of(block), code.blocks[block].exit_start as usize);
        let mut inserted = inside[block].iter().peekable();
        let mut exit_start = 0;
        for index in 0..=old.len() {
            while let Some(&(site, class, value)) =
                inserted.next_if(|copy| copy.0.before_step as usize == index)
            {
                writer.copy_at(site, class, value);
            }
            if index == old_exit_start {
                exit_start = writer.steps.len() as u32 - start;
            }
            writer.steps.extend(old.get(index).map(|&step| coalesced(step, classes)));
        }
        writer.copy_in_parallel(&at_ends[block]);
        code.blocks[block].steps = start..writer.steps.len() as u32;
        code.blocks[block].exit_start = exit_start;
    }
    code.steps = writer.steps;
}

#[inline]
fn coalesced(mut step: Step, classes: &Classes) -> Step {
    if let Step::Get(access) | Step::Set(access) | Step::Tee(access) = &mut step {
        access.reg = classes.of(access.reg);
    }
    step
}

impl Writer<'_> {
    fn class_of(&self, value: Value) -> Option<Reg> {
        self.registers.of_value[value].map(|reg| self.classes.of(reg))
    }

    fn push(&mut self, value: Value) {
        let read = |reg| Step::Get(Access { reg, value, is_copy: false });
        self.steps.push(self.class_of(value).map_or(Step::Const(value), read));
    }

    fn copy_from_slot(&mut self, value: Value) {
        let own = self.registers.of_value[value].unwrap();
        let (slot, reg) = (self.classes.of_slot(own), self.classes.of(own));
        if slot != reg {
            self.steps.push(Step::Get(Access { reg: slot, value, is_copy: true }));
            self.steps.push(Step::Set(Access { reg, value, is_copy: false }));
        }
    }

    fn copy_at(&mut self, site: Site, reg: Reg, value: Value) {
        let write = Access { reg, value, is_copy: true };
        if site.on_stack {
            self.steps.push(Step::Tee(write));
        } else {
            self.push(value);
            self.steps.push(Step::Set(write));
        }
    }

    /// All sources are pushed before any target is set. That solves swaps, and also holds where a
    /// source, which dies here, later gets the same local as a target.
    fn copy_in_parallel(&mut self, copies: &[(Reg, Value)]) {
        if copies.is_empty() {
            return;
        }
        let mut copies = SmallVec::<[_; 8]>::from_slice(copies);
        // In the order of their definitions, stackifying can leave sources where they were computed.
        copies.sort_unstable_by_key(|&(reg, value)| (value, reg));
        copies.dedup();
        copies.iter().for_each(|copy| self.push(copy.1));
        let writes = copies.iter().rev().map(|&(reg, value)| Access { reg, value, is_copy: true });
        self.steps.extend(writes.map(Step::Set));
    }
}
