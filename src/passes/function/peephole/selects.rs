//! The rewrites of `select` that hold for values of any type. `rules/selects.rules` has the rest.

use super::engine::Engine;
use super::ledger::Ledger;
use crate::analysis::cost;
use crate::ir::{Imm, Op, Value};

impl Engine<'_> {
    pub fn simplify_select(&mut self, inst: Value) -> bool {
        let &[taken, otherwise, test] = self.func.args(inst) else { return false };
        let (least, greatest) = self.int(test).unsigned_range();
        if least > 0 || self.same(taken, otherwise) {
            self.replace(inst, taken);
        } else if greatest == 0 {
            self.replace(inst, otherwise);
        } else {
            return self.flip_select(inst) || self.hoist_unary(inst);
        }
        true
    }

    /// `!c ? x : y` to `c ? y : x`.
    fn flip_select(&mut self, inst: Value) -> bool {
        let &[taken, otherwise, test] = self.func.args(inst) else { return false };
        if self.func.op(test) != Op::I32Eqz {
            return false;
        }
        // Two arms that come straight off the stack would need a local to change places.
        let is_fixed = |arm| {
            self.has_one_use(arm)
                && self.notes[arm].home == self.block
                && !self.func.op(arm).effects().is_pure()
        };
        let effects = |arm| self.module.effects(self.func, arm);
        if is_fixed(taken)
            && is_fixed(otherwise)
            && !effects(taken).commutes_with(effects(otherwise))
        {
            return false;
        }
        let args = [otherwise, taken, self.func.args(test)[0]];
        self.redefine_if_no_longer(inst, Op::Select, &args, Imm::None)
    }

    /// `c ? f(x) : f(y)` to `f(c ? x : y)`.
    fn hoist_unary(&mut self, inst: Value) -> bool {
        let func = &*self.func;
        let &[taken, otherwise, test] = func.args(inst) else { return false };
        let (op, imm) = (func.op(taken), func.imm(taken));
        let (&[x], &[y]) = (func.args(taken), func.args(otherwise)) else { return false };
        let is_shared = (op, imm) == (func.op(otherwise), func.imm(otherwise));
        let joined = self.module.types.join(func.ty(x), func.ty(y));
        let Some(ty) =
            joined.filter(|_| is_shared && op.is_instruction() && op.effects().is_pure())
        else {
            return false;
        };
        let mut ledger = Ledger::new(self);
        ledger.add_instruction(op, imm);
        ledger.add_instruction(Op::Select, Imm::None);
        [x, y, test].into_iter().for_each(|operand| ledger.add_use(operand));
        let annotation = if ty.is_reference() { cost::SELECT_TYPE } else { 0 };
        let can_spell = self.module.features.contains(ty.features());
        if !can_spell || ledger.saving(inst) < annotation {
            return false;
        }
        let chosen = self.emit(Op::Select, &[x, y, test], Imm::None, ty);
        self.redefine(inst, op, &[chosen], imm);
        true
    }
}
