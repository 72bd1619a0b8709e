//! Says which rule fired, and why one whose pattern matched did not.

use super::language::{Payoff, Rule, Term};
use super::ledger::Ledger;
use super::matcher::{Binding, evaluate, tally};
use super::rewriter::Rewriter;
use crate::ir::{Const, Op, Value};
use crate::passes::Remark;

impl Rewriter<'_> {
    /// Notes that code outside the rule files has rewritten `inst`, which was an `op`. Returns true.
    #[inline]
    pub fn fired(&self, subject: &'static str, inst: Value, op: Op) -> bool {
        self.remark(inst, || match self.func.op(inst) {
            Op::Removed => Remark::applied(subject, format!("`{op}` is replaced")),
            now if now == op => Remark::applied(subject, format!("`{op}` gets other operands")),
            now => Remark::applied(subject, format!("`{op}` becomes `{now}`")),
        });
        true
    }

    #[inline]
    pub fn remark(&self, inst: Value, remark: impl FnOnce() -> Remark) {
        if let Some((remarker, id)) = self.remarks {
            remarker.add(id, remark().at(self.func.source(inst)));
        }
    }
}

/// The remark on a rule that is about to be applied.
#[cold]
pub fn applied(rw: &Rewriter<'_>, binding: Binding<'_>) -> Remark {
    with_inputs(rw, binding, Remark::applied(binding.rule.family, quote(binding.rule)))
}

/// Says why a rule was not accepted, unless it did not match after all.
#[cold]
pub fn refused(rw: &Rewriter<'_>, binding: Binding<'_>) {
    let (rule, root) = (binding.rule, binding.row.root);
    let missed = |why: &str| Remark::missed(rule.family, format!("{} {why}", quote(rule)));
    let fails = |guard| evaluate(rw, binding, guard).is_none_or(|holds| holds == Const::I32(0));
    let lacking = binding.found.features.without(rw.module.features).names().next();
    let mut ledger = Ledger::new(rw);
    let remark = match rule.guards.iter().position(fails) {
        _ if !binding.is_whole(rw) => return,
        Some(_) if !rw.remarks.is_some_and(|it| it.0.is_named) => return,
        Some(_) if rule.guards.len() == 1 => missed("fails its guard"),
        Some(index) => missed(&format!("fails its guard {} of {}", index + 1, rule.guards.len())),
        None if rule.fast_math && !rw.assume.fast_math => missed("needs `--fast-math`"),
        None if rule.any_nan && !rw.assume.any_nan && !rw.assume.fast_math => {
            missed("needs `--any-nan`")
        }
        None if let Some(feature) = lacking => missed(&format!("needs the feature `{feature}`")),
        None if tally(rw, binding, &rule.result, &mut ledger).is_none() => {
            missed("would compute a constant that traps")
        }
        None => missed(match rule.payoff {
            Payoff::Shorter => "would save no bytes",
            Payoff::NoLonger => "would add bytes",
            Payoff::Faster => "would add bytes, and the goal is not speed",
        })
        .with("saving", ledger.saving(root)),
    };
    rw.remark(root, || with_inputs(rw, binding, remark));
}

fn quote(rule: &Rule) -> String {
    format!("`{}`", Vec::from_iter(rule.text.split_whitespace()).join(" "))
}

/// Adds the integers that the pattern has bound, and the facts that the guards read.
fn with_inputs(rw: &Rewriter<'_>, binding: Binding<'_>, mut remark: Remark) -> Remark {
    let variables = &binding.rule.variables;
    let bound = Vec::from_iter((0..variables.len() as u8).map(Term::Var));
    let mut pending = Vec::from_iter(bound.iter().chain(&binding.rule.guards).rev());
    while let Some(term) = pending.pop() {
        let key = match *term {
            Term::Var(var) => variables[usize::from(var)].name.to_owned(),
            Term::Fact(fact, var) => {
                format!("{}({})", fact.name(), variables[usize::from(var)].name)
            }
            Term::Demanded => "demanded".to_owned(),
            Term::Apply(_, ref operands) => {
                pending.extend(operands.iter().rev());
                continue;
            }
            _ => continue,
        };
        let number = match evaluate(rw, binding, term) {
            Some(Const::I32(number)) => number.into(),
            Some(Const::I64(number)) => number,
            _ => continue,
        };
        if remark.numbers.iter().all(|known| known.0 != key) {
            remark = remark.with(key, number);
        }
    }
    remark
}
