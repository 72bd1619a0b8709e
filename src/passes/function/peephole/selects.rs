//! The rewrites of `select` that hold for values of any type. `rules/selects.rules` has the rest.

use super::ledger::{Ledger, redefine_if_no_longer};
use super::rewriter::Rewriter;
use crate::analysis::cost;
use crate::ir::{Imm, Op, Value};

pub fn simplify_select(rw: &mut Rewriter<'_>, inst: Value) -> bool {
    let &[taken, otherwise, test] = rw.func.args(inst) else { return false };
    let truth = rw.int(test).truth();
    if truth == Some(true) || rw.same(taken, otherwise) {
        rw.func.replace(inst, taken);
    } else if truth == Some(false) {
        rw.func.replace(inst, otherwise);
    } else {
        return flip_select(rw, inst) || hoist_unary(rw, inst);
    }
    true
}

/// `!c ? x : y` to `c ? y : x`.
fn flip_select(rw: &mut Rewriter<'_>, inst: Value) -> bool {
    let &[taken, otherwise, test] = rw.func.args(inst) else { return false };
    if rw.func.op(test) != Op::I32Eqz {
        return false;
    }
    // Two arms that come straight off the stack would need a local to change places.
    let is_fixed = |arm| {
        rw.has_one_use(arm)
            && rw.home(arm) == rw.func.block()
            && !rw.func.op(arm).effects().is_pure()
    };
    let effects = |arm| rw.module.effects(&rw.func, arm);
    if is_fixed(taken) && is_fixed(otherwise) && !effects(taken).commutes_with(effects(otherwise)) {
        return false;
    }
    let args = [otherwise, taken, rw.func.args(test)[0]];
    redefine_if_no_longer(rw, inst, Op::Select, &args, Imm::None)
}

/// `c ? f(x) : f(y)` to `f(c ? x : y)`.
fn hoist_unary(rw: &mut Rewriter<'_>, inst: Value) -> bool {
    let func = &*rw.func;
    let &[taken, otherwise, test] = func.args(inst) else { return false };
    let (op, imm) = (func.op(taken), func.imm(taken));
    let (&[x], &[y]) = (func.args(taken), func.args(otherwise)) else { return false };
    let is_shared = (op, imm) == (func.op(otherwise), func.imm(otherwise));
    let joined = rw.module.types.join(func.ty(x), func.ty(y));
    let Some(ty) = joined.filter(|_| is_shared && op.is_instruction() && op.effects().is_pure())
    else {
        return false;
    };
    let mut ledger = Ledger::new(rw);
    ledger.add_instruction(op, imm);
    ledger.add_instruction(Op::Select, Imm::None);
    [x, y, test].into_iter().for_each(|operand| ledger.add_use(operand));
    let annotation = if ty.is_reference() { cost::SELECT_TYPE } else { 0 };
    let can_spell = rw.module.features.contains(ty.features());
    if !can_spell || ledger.saving(inst) < annotation {
        return false;
    }
    let chosen = rw.emit(Op::Select, &[x, y, test], Imm::None, ty);
    rw.func.rewrite(inst, op, &[chosen], imm);
    true
}
