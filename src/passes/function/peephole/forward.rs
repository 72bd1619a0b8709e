//! The sweep from definitions to uses. Every value keeps its bits, so facts stay true.
//!
//! Blocks are taken down the dominator tree, which settles an instruction's operands before it. A
//! rewritten instruction goes back on the worklist, behind the new ones that feed it.

use super::contents::track_new_objects;
use super::language::Scope;
use super::matcher::apply_rules;
use super::memory::{drop_idle_global_set, merge_into_load, simplify_access, simplify_bulk};
use super::references::{simplify_reference_user, skip_checks_on_edges};
use super::rewriter::{REWRITE_BUDGET, Rewriter};
use super::selects::simplify_select;
use crate::ir::{Effects, ImmKind, Op, Type, Value};
use crate::passes::Changed;

pub fn sweep(rw: &mut Rewriter<'_>) {
    let (dominators, mut worklist) = (rw.dominators, Vec::new());
    for &block in dominators.preorder() {
        rw.func.continue_in(block);
        rw.start_epoch();
        rw.untouched.clear();
        rw.facts.enter(&rw.func, rw.cfg, dominators, block);
        rw.facts.define_inputs(&rw.func, rw.cfg, block);
        for index in 0..rw.func[block].params.len() {
            rw.note_definition(rw.func[block].params[index]);
        }
        for position in 0..=rw.func[block].insts().len() {
            let inst = rw.func.goto(block, position);
            settle(rw, inst, &mut worklist);
        }
        if rw.assume.traps_never_happen {
            skip_checks_on_edges(rw);
        }
    }
    // What the branches have shown does not hold everywhere that the backward sweep goes.
    rw.facts.undo_to(0);
}

/// Rewrites `inst`, and whatever is made from it, until no rule applies.
#[inline]
fn settle(rw: &mut Rewriter<'_>, inst: Value, worklist: &mut Vec<Value>) {
    rw.note_definition(inst);
    let (mut next, mut budget) = (inst, REWRITE_BUDGET);
    loop {
        if budget > 0 && simplify(rw, next) {
            budget -= 1;
            rw.changed |= Changed::VALUES;
            worklist.push(next);
            worklist.extend(rw.fresh.drain(..).rev());
        } else {
            track_new_objects(rw, next);
            if next == inst {
                break;
            }
            rw.func.place(next);
        }
        next = worklist.pop().expect("the original is at the bottom");
        rw.func.resolve_operands(next);
    }
    if !rw.func.op(inst).effects().without(Effects::TRAP).is_erasable() {
        rw.start_epoch();
    }
}

/// Makes at most one rewrite, and returns whether it did.
#[inline]
fn simplify(rw: &mut Rewriter<'_>, inst: Value) -> bool {
    let op = rw.func.op(inst);
    if matches!(op, Op::Removed | Op::Jump | Op::BrIf) {
        return false;
    }
    let is_used = rw.func.uses(inst) > 0;
    let first = rw.func.args(inst).first();
    if first.is_some_and(|&operand| rw.func.op(operand) == Op::Const)
        && is_used
        && fold_or_commute(rw, inst, op)
    {
        let is_folded = rw.func.op(inst) == Op::Removed;
        return rw.fired(if is_folded { "const-fold" } else { "commute" }, inst, op);
    }
    if let Some(number) = rw.facts.define(&rw.func, inst)
        && is_used
    {
        let constant = rw.func.int(rw.func.ty(inst), number);
        rw.func.replace_uses(inst, constant);
        if rw.func.is_erasable(inst) {
            rw.func.remove(inst);
        }
        return rw.fired("facts", inst, op);
    }
    match op.imm_kind() {
        ImmKind::MemArg(_) | ImmKind::MemLane(_) => {
            simplify_access(rw, inst, op) && rw.fired("accesses", inst, op)
        }
        ImmKind::Memory | ImmKind::MemoryPair => {
            simplify_bulk(rw, inst, op) && rw.fired("bulk-memory", inst, op)
        }
        _ if op == Op::Select => {
            simplify_select(rw, inst) && rw.fired("selects", inst, op)
                || apply_rules(rw, inst, op, Scope::Value, -1)
        }
        _ if op.signature().is_some() => {
            apply_rules(rw, inst, op, Scope::Value, -1)
                || merge_into_load(rw, inst, op) && rw.fired("accesses", inst, op)
        }
        _ if op == Op::GlobalSet && drop_idle_global_set(rw, inst) => rw.fired("globals", inst, op),
        _ => simplify_reference_user(rw, inst, op) && rw.fired("references", inst, op),
    }
}

/// Evaluates an operator on constants, or else moves its constant operand last.
fn fold_or_commute(rw: &mut Rewriter<'_>, inst: Value, op: Op) -> bool {
    // A vector constant can be far longer than the code that makes it, so `sccp` weighs those.
    if rw.func.ty(inst) != Type::V128
        && let Some(constant) = rw.module.fold(&rw.func, inst).value()
        && rw.module.types.is_subtype(constant.ty(), rw.func.ty(inst))
    {
        let constant = rw.func.constant(constant);
        rw.func.replace(inst, constant);
        return true;
    }
    let (Some(mirror), &[a, b]) = (op.mirrored(), rw.func.args(inst)) else { return false };
    let commutes = rw.func.op(b) != Op::Const;
    if commutes {
        rw.func.rewrite(inst, mirror, &[b, a], rw.func.imm(inst));
    }
    commutes
}
