//! Splits a hard question into easy ones.

use super::query::symbol;
use crate::ir::Op::{self, *};
use crate::passes::function::peephole::language::{Rule, Term, Variable};
use crate::testing::prove::semantics::{bits, number};

/// Each operator of `term`, with its operands.
pub fn applications(term: &Term) -> Vec<(Op, &[Term])> {
    let Term::Apply(op, operands) = term else { return Vec::new() };
    std::iter::once((*op, &operands[..])).chain(operands.iter().flat_map(applications)).collect()
}

/// Cases for the value of one variable. A case may take bits from the free variable `high.NAME`.
pub struct Split {
    pub name: String,
    /// The inputs that the cases cover. The split is of use only if the guards allow no others.
    pub covered: String,
    pub cases: Vec<String>,
}

/// The splits that may help with `rule`. Of those for one variable, the cheapest is first.
pub fn splits(rule: &Rule) -> Vec<Split> {
    let variable = |term: &Term| match *term {
        Term::Var(var) => Some(rule.variables[usize::from(var)]),
        _ => None,
    };
    if let Some((_, operands)) = applications(&rule.pattern).iter().find(|found| found.0 == Select)
        && let Some(condition) = variable(&operands[2])
    {
        return vec![by_truth(condition)];
    }
    let mut splits = Vec::new();
    for (op, operands) in rule.guards.iter().flat_map(applications) {
        splits.extend(match (op, &operands[0]) {
            (I32Popcnt | I64Popcnt, Term::Apply(I32Sub | I64Sub, negated)) => {
                variable(&negated[1]).map(|power| by_power(power, u64::MAX))
            }
            (I32Popcnt | I64Popcnt, term) => variable(term).map(|power| by_power(power, 1)),
            _ => None,
        });
    }
    for (op, operands) in applications(&rule.pattern) {
        if op.name().contains(".sh") || op.name().contains(".rot") {
            splits.extend(variable(&operands[1]).into_iter().flat_map(by_count));
        } else if let (I32DivS | I64DivS | I32RemS | I64RemS, [a, b]) = (op, operands)
            && let (Some(a), Some(b)) = (variable(a), variable(b))
            && !b.is_constant()
        {
            splits.extend([a, b].map(non_negative));
        }
    }
    splits
}

/// With its condition known a `select` is gone, and both sides are often the same term. z3 substitutes
/// only equations, so there is a case for each place of the lowest set bit, and one for zero.
fn by_truth(Variable { name, ty }: Variable) -> Split {
    let (name, width) = (symbol(name), bits(ty));
    let case = |k: u64| {
        let (above, bit) = (number(u64::MAX << k << 1, width), number(1 << k, width));
        format!("(= {name} (bvor (bvand high.{name} {above}) {bit}))")
    };
    Split { cases: (0..=width.into()).map(case).collect(), name, covered: "true".to_owned() }
}

fn by_value(Variable { name, ty }: Variable, values: impl Iterator<Item = u64>) -> Split {
    let name = symbol(name);
    let cases: Vec<_> = values.map(|raw| format!("(= {name} {})", number(raw, bits(ty)))).collect();
    Split { name, covered: format!("(or {})", cases.join(" ")), cases }
}

/// Dividing by an unknown power of two, or its negation, is hard for a solver, and by a known one easy.
fn by_power(power: Variable, first: u64) -> Split {
    by_value(power, (0..bits(power.ty)).map(|k| first << k))
}

/// Each distance that a shift can move: for a count that is less than the width, and for any count.
fn by_count(count: Variable) -> [Split; 2] {
    let (name, width) = (symbol(count.name), bits(count.ty));
    let low = width.ilog2();
    let high = format!("((_ extract {} {low}) high.{name})", width - 1);
    let case = |k: u32| format!("(= {name} (concat {high} {}))", number(k.into(), low));
    let any = Split { cases: (0..width).map(case).collect(), name, covered: "true".to_owned() };
    [by_value(count, 0..width.into()), any]
}

/// Once the signs are known, a signed divider is the same circuit as an unsigned one.
fn non_negative(Variable { name, ty }: Variable) -> Split {
    let name = symbol(name);
    let case = format!("(= {name} (concat #b0 ((_ extract {} 0) high.{name})))", bits(ty) - 2);
    Split { covered: format!("(bvsge {name} {})", number(0, bits(ty))), name, cases: vec![case] }
}
