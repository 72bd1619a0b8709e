//! The sweep from definitions to uses. Every value keeps its bits, so facts stay true.
//!
//! Blocks are taken in reverse postorder, which settles an instruction's operands before it. A
//! rewritten instruction goes back on the worklist, behind the new ones that feed it.

use super::engine::{Engine, REWRITE_BUDGET};
use super::language::Scope;
use crate::ir::{Effects, ImmKind, Op, Type, Value};
use crate::passes::Changed;

impl Engine<'_> {
    pub fn sweep_forward(&mut self) {
        for &block in self.cfg.reverse_postorder() {
            self.block = block;
            self.epoch += 1;
            self.facts.enter(self.module, self.func, self.cfg, block);
            for &param in &self.func[block].params {
                (self.notes[param].home, self.notes[param].epoch) = (block, self.epoch);
            }
            let length = self.func[block].insts.len();
            for position in 0..length {
                self.settle(self.func[block].insts[position], position);
            }
            self.settle(self.func[block].terminator.inst, length);
            self.flush_insertions();
            if self.settings.assume.traps_never_happen {
                self.skip_checks_on_edges();
            }
        }
    }

    /// Rewrites `inst`, and whatever is made from it, until no rule applies.
    #[inline]
    fn settle(&mut self, inst: Value, position: usize) {
        (self.notes[inst].home, self.notes[inst].epoch) = (self.block, self.epoch);
        self.func.attribute_to(self.func.source(inst));
        let (mut next, mut budget) = (inst, REWRITE_BUDGET);
        loop {
            if self.changed.any() {
                self.resolve_operands(next);
            }
            if budget > 0 && self.simplify(next) {
                budget -= 1;
                self.changed |= Changed::VALUES;
                self.worklist.push(next);
                self.worklist.extend(self.fresh.drain(..).rev());
            } else if next == inst {
                break;
            } else {
                self.insertions.push((position, next));
            }
            next = self.worklist.pop().expect("the original is at the bottom");
        }
        if !self.func.op(inst).effects().without(Effects::TRAP).is_erasable() {
            self.epoch += 1;
        }
    }

    #[inline]
    fn resolve_operands(&mut self, inst: Value) {
        for index in 0..self.func.args(inst).len() {
            let stored = self.func.args(inst)[index];
            let current = self.func.resolve(stored);
            if current != stored {
                self.func.args_mut(inst)[index] = current;
            }
        }
    }

    /// Makes at most one rewrite, and returns whether it did.
    #[inline]
    fn simplify(&mut self, inst: Value) -> bool {
        let op = self.func.op(inst);
        if matches!(op, Op::Removed | Op::Jump | Op::BrIf) {
            return false;
        }
        let is_used = self.notes[inst].uses > 0;
        let first = self.func.args(inst).first();
        if first.is_some_and(|&operand| self.func.op(operand) == Op::Const)
            && is_used
            && self.fold_or_commute(inst, op)
        {
            return true;
        }
        if let Some(number) = self.facts.define(self.module, self.func, inst)
            && is_used
        {
            let constant = self.int_constant(self.func.ty(inst), number);
            self.bypass(inst, constant);
            return true;
        }
        match op.imm_kind() {
            ImmKind::MemArg(_) | ImmKind::MemLane(_) => self.simplify_access(inst, op),
            ImmKind::Memory | ImmKind::MemoryPair => self.simplify_bulk(inst, op),
            _ if op == Op::Select => {
                self.simplify_select(inst) || self.apply_rules(inst, op, Scope::Value)
            }
            _ if op.signature().is_some() => {
                self.apply_rules(inst, op, Scope::Value) || self.merge_into_load(inst, op)
            }
            _ if op == Op::GlobalSet && self.drop_idle_global_set(inst) => true,
            _ => self.simplify_reference_user(inst, op),
        }
    }

    /// Evaluates an operator on constants, or else moves its constant operand last.
    fn fold_or_commute(&mut self, inst: Value, op: Op) -> bool {
        // A vector constant can be far longer than the code that makes it, so `sccp` weighs those.
        if self.func.ty(inst) != Type::V128
            && let Some(constant) = self.module.fold(self.func, inst).value()
            && self.module.types.is_subtype(constant.ty(), self.func.ty(inst))
        {
            let constant = self.func.constant(constant);
            self.replace(inst, constant);
            return true;
        }
        let (Some(mirror), &[a, b]) = (op.mirrored(), self.func.args(inst)) else { return false };
        let commutes = self.func.op(b) != Op::Const;
        if commutes {
            self.func.rewrite(inst, mirror, &[b, a], self.func.imm(inst));
        }
        commutes
    }
}
