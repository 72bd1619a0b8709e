//! Splits a hard question into easy ones. Each list of conditions here covers every input.

use irtool::ir::Op::{self, *};
use irtool::passes::function::peephole::language::{Rule, Term, Variable};

use crate::semantics::{bits, number};

/// Each operator of `term`, with its operands.
pub fn applications(term: &Term) -> Vec<(Op, &[Term])> {
    let Term::Apply(op, operands) = term else { return Vec::new() };
    std::iter::once((*op, &operands[..])).chain(operands.iter().flat_map(applications)).collect()
}

fn constant(rule: &Rule, term: &Term) -> Option<Variable> {
    let Term::Var(var) = *term else { return None };
    Some(rule.variables[usize::from(var)]).filter(|variable| variable.is_constant())
}

/// One case for each value that passes a guard `popcnt(C) == 1` or `popcnt(-C) == 1`, and one for
/// all the rest. Dividing by an unknown power of two is hard for a solver, and by a known one easy.
pub fn by_power(rule: &Rule) -> Option<Vec<String>> {
    let mut guarded = rule.guards.iter().flat_map(applications);
    let (_, counted) = guarded.find(|found| matches!(found.0, I32Popcnt | I64Popcnt))?;
    let (power, first) = match &counted[0] {
        Term::Apply(I32Sub | I64Sub, operands) => (constant(rule, &operands[1])?, u64::MAX),
        term => (constant(rule, term)?, 1),
    };
    let width = bits(power.ty);
    let case = |k| format!("(= {} {})", power.name, number(first << k, width));
    let mut cases: Vec<_> = (0..width).map(case).collect();
    cases.push(format!("(not (or {}))", cases.join(" ")));
    Some(cases)
}

/// One case for each distance that the first shift by a constant can move.
pub fn by_count(rule: &Rule) -> Option<Vec<String>> {
    let is_shift = |op: Op| op.name().contains(".sh") || op.name().contains(".rot");
    let mut shifts = applications(&rule.pattern).into_iter().filter(|found| is_shift(found.0));
    let count = shifts.find_map(|(_, operands)| constant(rule, &operands[1]))?;
    let (width, name) = (bits(count.ty), count.name);
    let low = width.ilog2();
    let high = format!("((_ extract {} {low}) spare)", width - 1);
    let case = |k: u32| format!("(= {name} (concat {high} {}))", number(k.into(), low));
    Some((0..width).map(case).collect())
}
