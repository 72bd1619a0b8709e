//! Null checks, casts, tests and comparisons of references, and the branches on them.
//!
//! Facts may know a narrower type than a value is declared with. They decide what a check does, but
//! only the declared type says whether a value can stand in for the check's result. A check moves
//! down to its user only within an epoch, where nothing could tell that it trapped later.

use super::objects::simplify_object_user;
use super::rewriter::{Cut, Rewriter};
use crate::analysis::facts::CastOutcome;
use crate::ir::{Const, Edge, Features, Imm, Op, RefType, Type, Value};
use crate::passes::Changed;

/// Simplifies an instruction whose operand types are not fixed.
#[inline]
pub fn simplify_reference_user(rw: &mut Rewriter<'_>, inst: Value, op: Op) -> bool {
    if !rw.module.features.contains(Features::REFERENCE_TYPES) {
        return false;
    }
    let simplified = match (op, rw.func.imm(inst), rw.func.args(inst)) {
        (Op::RefAsNonNull, _, &[input]) => simplify_null_check(rw, inst, input),
        (Op::RefEq, _, &[a, b]) => simplify_ref_eq(rw, inst, a, b),
        (Op::RefTest, Imm::Ref(to), &[input]) => simplify_test(rw, inst, input, to),
        (Op::RefCast, Imm::Ref(to), &[input]) => simplify_cast(rw, inst, input, to),
        (Op::AnyConvertExtern | Op::ExternConvertAny, _, &[input]) => {
            undo_conversion(rw, inst, input)
        }
        (Op::BrOnNull | Op::BrOnCast, imm, &[input]) => decide_branch(rw, input, imm),
        (Op::Call | Op::Return, ..) => false,
        _ => simplify_object_user(rw, inst, op),
    };
    simplified || rw.assume.traps_never_happen && skip_checks(rw, inst, op)
}

fn replace_by_truth(rw: &mut Rewriter<'_>, inst: Value, holds: bool) -> bool {
    let constant = rw.func.int(Type::I32, holds.into());
    rw.func.replace(inst, constant);
    true
}

/// Notes that `inst` always traps. That is not a rewrite yet, so this returns `false`.
pub fn traps(rw: &mut Rewriter<'_>, inst: Value) -> bool {
    rw.cut(rw.func.block(), Cut::Trap(inst));
    false
}

pub fn is_null(rw: &Rewriter<'_>, value: Value) -> bool {
    rw.facts.is_null(&rw.func, value) == Some(true)
}

pub fn is_declared_within(rw: &Rewriter<'_>, value: Value, ty: Type) -> bool {
    rw.module.types.is_subtype(rw.func.ty(value), ty)
}

/// Makes `value` fit for the users of a `ty`, if it is or if it merges values that are.
fn declare_within(rw: &mut Rewriter<'_>, value: Value, ty: Type) -> bool {
    if is_declared_within(rw, value, ty) {
        return true;
    }
    let Some(inputs) = merged_values(rw, value) else { return false };
    let fits = inputs.iter().all(|&input| input == value || is_declared_within(rw, input, ty));
    if let (true, Some(a), Some(b)) = (fits, rw.func.ty(value).reference(), ty.reference()) {
        rw.func.set_type(value, rw.module.types.meet(a, b).into());
    }
    fits
}

/// The values that a `select` or a block parameter chooses among, if they are few.
pub fn merged_values(rw: &Rewriter<'_>, value: Value) -> Option<Vec<Value>> {
    const FEW: usize = 16;
    match rw.func.op(value) {
        Op::Select => Some(rw.func.args(value)[..2].to_vec()),
        Op::Param => {
            let home = rw.home(value);
            let (params, incoming) = (&rw.func[home].params, rw.cfg.incoming(home));
            let index = params.iter().take(FEW).position(|&param| param == value)?;
            let args = incoming.iter().map(|edge| edge.get(&rw.func).args[index]);
            let is_few = (1..=FEW).contains(&incoming.len());
            is_few.then(|| args.map(|arg| rw.func.resolve(arg)).collect())
        }
        _ => None,
    }
}

/// The input of `value`, if that is a check that gives back what it was given.
fn checked(rw: &Rewriter<'_>, value: Value) -> Option<Value> {
    rw.func.op(value).is_check().then(|| rw.func.args(value)[0])
}

/// The same reference before a few checks.
pub fn unchecked(rw: &Rewriter<'_>, value: Value) -> Value {
    rw.facts.numbers.identity(&rw.func, value)
}

/// Whether the trap of `check` can be left to its one user, where the sweep is now.
pub fn can_absorb(rw: &Rewriter<'_>, check: Value) -> bool {
    rw.has_one_use(check) && rw.is_current(check)
}

/// Makes `inst` take the input of its operand, a check that it now performs itself.
pub fn absorb(rw: &mut Rewriter<'_>, inst: Value, index: usize) -> bool {
    let check = rw.func.args(inst)[index];
    rw.func.set_operand(inst, index, rw.func.args(check)[0]);
    rw.func.remove(check);
    true
}

fn simplify_null_check(rw: &mut Rewriter<'_>, inst: Value, input: Value) -> bool {
    if is_null(rw, input) {
        return traps(rw, inst);
    }
    // A cast costs the same whether or not it lets null through.
    if let (Op::RefCast | Op::RefCastDescEq, Imm::Ref(to)) = (rw.func.op(input), rw.func.imm(input))
        && rw.is_current(input)
    {
        retarget(rw, input, to.heap.non_null());
    }
    if !rw.reference(input).nullable && declare_within(rw, input, rw.func.ty(inst)) {
        rw.func.replace(inst, input);
        return true;
    }
    drop_null_choice(rw, inst, 0)
}

/// Changes the target of a cast, and its type along with it.
pub fn retarget(rw: &mut Rewriter<'_>, cast: Value, to: RefType) -> bool {
    rw.func.set_imm(cast, Imm::Ref(to));
    rw.func.set_type(cast, to.into());
    rw.facts.define(&rw.func, cast);
    rw.changed |= Changed::VALUES;
    true
}

fn simplify_ref_eq(rw: &mut Rewriter<'_>, inst: Value, a: Value, b: Value) -> bool {
    let [bare_a, bare_b] = [a, b].map(|value| unchecked(rw, value));
    let small_int = |value| {
        let is_i31 = rw.func.op(value) == Op::RefI31;
        is_i31.then(|| rw.func.as_i32(rw.func.args(value)[0])).flatten()
    };
    let overlap = rw.module.types.meet(rw.reference(a), rw.reference(b));
    if rw.same(bare_a, bare_b) {
        replace_by_truth(rw, inst, true)
    } else if let (Some(a), Some(b)) = (small_int(bare_a), small_int(bare_b)) {
        replace_by_truth(rw, inst, (a ^ b) << 1 == 0)
    } else if overlap.heap.is_bottom() && !overlap.nullable {
        replace_by_truth(rw, inst, false)
    } else if is_null(rw, a) || is_null(rw, b) {
        rw.func.rewrite(inst, Op::RefIsNull, &[if is_null(rw, b) { a } else { b }], Imm::None);
        true
    } else {
        false
    }
}

fn simplify_test(rw: &mut Rewriter<'_>, inst: Value, input: Value, to: RefType) -> bool {
    let known = rw.reference(earlier_cast(rw, input).unwrap_or(input));
    match CastOutcome::of(rw.module, known, to) {
        CastOutcome::Always => return replace_by_truth(rw, inst, true),
        CastOutcome::Never => return replace_by_truth(rw, inst, false),
        CastOutcome::IfNull => rw.func.rewrite(inst, Op::RefIsNull, &[input], Imm::None),
        CastOutcome::IfNonNull => {
            let is_null = rw.emit(Op::RefIsNull, &[input], Imm::None, Type::I32);
            rw.func.rewrite(inst, Op::I32Eqz, &[is_null], Imm::None);
        }
        CastOutcome::Unknown if to.nullable && !known.nullable => {
            rw.func.set_imm(inst, Imm::Ref(to.heap.non_null()));
        }
        CastOutcome::Unknown => return false,
    }
    true
}

fn simplify_cast(rw: &mut Rewriter<'_>, inst: Value, input: Value, to: RefType) -> bool {
    let (known, ty) = (rw.reference(input), rw.func.ty(inst));
    let tight = rw.module.types.meet(known, to);
    match CastOutcome::of(rw.module, known, to) {
        CastOutcome::Never => return traps(rw, inst),
        CastOutcome::Always if declare_within(rw, input, ty) => rw.func.replace(inst, input),
        CastOutcome::Always | CastOutcome::IfNonNull
            if !to.nullable && declare_within(rw, input, ty.or_null()) =>
        {
            rw.func.rewrite(inst, Op::RefAsNonNull, &[input], Imm::None);
        }
        CastOutcome::IfNull if tight != to => return retarget(rw, inst, tight),
        _ if tight.nullable != to.nullable => return retarget(rw, inst, to.heap.non_null()),
        _ => {
            let is_implied = match (rw.func.op(input), rw.func.imm(input)) {
                (Op::RefAsNonNull, _) => !to.nullable,
                (Op::RefCast, Imm::Ref(first)) => {
                    rw.module.types.is_subtype(to.into(), first.into())
                }
                _ => false,
            };
            return is_implied && can_absorb(rw, input) && absorb(rw, inst, 0)
                || merge_casts(rw, inst, input, to);
        }
    }
    true
}

/// A cast of `input` that has succeeded on every path to where the sweep is.
fn earlier_cast(rw: &Rewriter<'_>, input: Value) -> Option<Value> {
    rw.casts.get(&input).copied().filter(|&cast| {
        rw.func.op(cast) == Op::RefCast
            && rw.func.arg(cast, 0) == input
            && rw.dominators.dominates(rw.home(cast), rw.func.block())
    })
}

/// Of two casts of one reference, keeps the stronger in the place of the first.
fn merge_casts(rw: &mut Rewriter<'_>, inst: Value, input: Value, to: RefType) -> bool {
    let earlier = earlier_cast(rw, input).filter(|&earlier| earlier != inst);
    let can_strengthen = |rw: &Rewriter<'_>, earlier| {
        rw.is_current(earlier)
            && matches!(rw.func.imm(earlier), Imm::Ref(first)
                if rw.module.types.is_subtype(to.into(), first.into()))
    };
    match earlier {
        Some(earlier) if is_declared_within(rw, earlier, to.into()) => {
            rw.func.replace(inst, earlier)
        }
        Some(earlier) if can_strengthen(rw, earlier) => {
            retarget(rw, earlier, to);
            rw.func.replace(inst, earlier);
        }
        _ => {
            rw.casts.insert(input, inst);
            return false;
        }
    }
    true
}

fn undo_conversion(rw: &mut Rewriter<'_>, inst: Value, input: Value) -> bool {
    let undoes = matches!(rw.func.op(input), Op::AnyConvertExtern | Op::ExternConvertAny)
        && is_declared_within(rw, rw.func.args(input)[0], rw.func.ty(inst));
    if undoes {
        rw.func.replace(inst, rw.func.args(input)[0]);
    }
    undoes
}

fn decide_branch(rw: &mut Rewriter<'_>, input: Value, imm: Imm) -> bool {
    let known = rw.reference(input);
    let first_edge_takes = match imm {
        Imm::Cast(_, to) => to,
        _ => rw.module.types.bottom(known.heap).nullable(),
    };
    match CastOutcome::of(rw.module, known, first_edge_takes) {
        CastOutcome::Always => rw.cut(rw.func.block(), Cut::Take(0)),
        CastOutcome::Never => rw.cut(rw.func.block(), Cut::Take(1)),
        _ => {}
    }
    false
}

/// If traps never happen, an operand that `inst` traps on when null was not null: a `select` took
/// its other arm, and a merge was not reached from where null comes.
pub fn drop_null_choice(rw: &mut Rewriter<'_>, inst: Value, index: usize) -> bool {
    let operand = rw.func.args(inst)[index];
    let assumed = rw.assume.traps_never_happen;
    let Some(choices) = assumed.then(|| merged_values(rw, operand)).flatten() else {
        return false;
    };
    let is_null = |choice| matches!(rw.func.as_const(choice), Some(Const::Null(_)));
    let Some(null) = choices.iter().position(|&choice| is_null(choice)) else { return false };
    if rw.func.op(operand) == Op::Select {
        rw.func.set_operand(inst, index, choices[1 - null]);
        return true;
    }
    let edge = rw.cfg.incoming(rw.home(operand))[null];
    match rw.func.terminator_op(edge.from) {
        _ if !rw.is_current(operand) => {}
        Op::Jump => rw.cut(edge.from, Cut::Trap(rw.func[edge.from].terminator.inst)),
        Op::BrIf | Op::BrOnNull => rw.cut(edge.from, Cut::Take(1 - edge.index as usize)),
        _ => {}
    }
    false
}

/// The input of a check, if a user that needs only a `ty` can take it without adding a local.
fn needless_check(rw: &Rewriter<'_>, check: Value, ty: Type) -> Option<Value> {
    checked(rw, check).filter(|&input| {
        (rw.has_one_use(check) || !rw.has_one_use(input) || rw.func.op(input) == Op::Param)
            && is_declared_within(rw, input, ty)
    })
}

/// If traps never happen, a check matters only to the users that need its type.
fn skip_checks(rw: &mut Rewriter<'_>, inst: Value, op: Op) -> bool {
    // These pass the type of an operand on to their result.
    let is_transparent = matches!(op, Op::RefAsNonNull | Op::BrOnNull | Op::RefGetDesc)
        || matches!(op, Op::AnyConvertExtern | Op::ExternConvertAny);
    let args = rw.func.args(inst);
    if is_transparent || !args.iter().any(|&arg| checked(rw, arg).is_some()) {
        return false;
    }
    let needed = rw.module.operand_types(&rw.func, op, rw.func.imm(inst), args);
    let mut skipped = false;
    for (index, &ty) in needed.iter().enumerate() {
        if let Some(input) = needless_check(rw, rw.func.args(inst)[index], ty) {
            rw.func.set_operand(inst, index, input);
            skipped = true;
        }
    }
    skipped
}

/// Does for the arguments of the current block's edges what `skip_checks` does for operands.
pub fn skip_checks_on_edges(rw: &mut Rewriter<'_>) {
    let block = rw.func.block();
    for edge in 0..rw.func[block].edges().len() {
        for index in 0..rw.func[block].edges()[edge].args.len() {
            let Edge { target, ref args, .. } = rw.func[block].edges()[edge];
            let arg = rw.func.resolve(args[index]);
            let needed = rw.func.ty(rw.func[target].params[index]);
            if let Some(input) = needless_check(rw, arg, needed) {
                rw.func.set_argument(block, edge, index, input);
                rw.changed |= Changed::VALUES;
            }
        }
    }
}
