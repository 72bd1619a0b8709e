//! Decides a rule, by the cheapest way that works: outright, by [laws], or by [cases].

mod cases;
mod laws;
mod query;
#[cfg(test)]
mod samples;
#[cfg(test)]
mod tests;

use self::cases::Split;
use self::query::Query;
use super::z3::{ALGEBRA, Answer, Z3};
use crate::Error;
use crate::ir::Op;
use crate::passes::function::peephole::language::Rule;

/// A first try gets one part in this many of the effort, which settles most rules.
const FIRST_TRY: u32 = 100;

/// Each variable that is split on multiplies the cases by up to 64.
const MAX_SPLITS: usize = 2;

/// From the best to the worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Proved,
    /// Proved from the laws of its operators.
    Derived,
    /// z3 ran out of effort.
    Open,
    /// This operator has no meaning in SMT.
    Meaningless(Op),
    /// The guards contradict each other, so the rule never applies.
    Vacuous,
    /// With a counterexample.
    Wrong(String),
}

/// The instances of each line of a rule file.
pub fn lines(rules: &[Rule]) -> Vec<&[Rule]> {
    rules.chunk_by(|a, b| std::ptr::eq(a.text, b.text)).collect()
}

/// The worst verdict on the instances of one line. They share a process, since starting z3 costs more
/// than most proofs; lines do not, so that no line has a say in another's verdict.
pub fn prove(line: &[Rule], effort: u32) -> Result<Verdict, Error> {
    let (mut z3, mut worst) = (Z3::start(ALGEBRA)?, Verdict::Proved);
    for rule in line {
        worst = worst.max(decide(&mut z3, rule, effort)?);
        if let Verdict::Wrong(_) = worst {
            break;
        }
    }
    Ok(worst)
}

fn decide(z3: &mut Z3, rule: &Rule, effort: u32) -> Result<Verdict, Error> {
    let query = match Query::new(rule) {
        Ok(query) => query,
        Err(op) => return Ok(Verdict::Meaningless(op)),
    };
    z3.assume(&query.premises)?;
    let Query { definitions, violation, .. } = &query;
    // To z3, a limit of 0 is none.
    let brief = effort.div_ceil(FIRST_TRY);
    if !rule.guards.is_empty() && z3.ask(definitions, brief)? == Answer::Unsat {
        return Ok(Verdict::Vacuous);
    }
    let wrong = format!("(and {definitions} {violation})");
    let mut answer = z3.ask(&wrong, brief)?;
    if answer == Answer::Unknown {
        let (mut cases, mut split_on) = (vec!["true".to_owned()], Vec::new());
        for Split { name, covered, cases: parts } in cases::splits(rule) {
            if split_on.len() < MAX_SPLITS
                && !split_on.contains(&name)
                && z3.ask(&format!("(not {covered})"), effort)? == Answer::Unsat
            {
                let refine = |case| parts.iter().map(move |part| format!("(and {case} {part})"));
                cases = cases.into_iter().flat_map(refine).collect();
                split_on.push(name);
            }
        }
        // A solution here proves nothing, as the laws do not say all that is true.
        if let ([], Some(laws)) = (&split_on[..], &query.laws)
            && z3.ask(&format!("(and {laws} {violation})"), effort)? == Answer::Unsat
        {
            return Ok(Verdict::Derived);
        }
        for case in cases {
            answer = z3.ask(&format!("(and {case} {wrong})"), effort)?;
            if answer != Answer::Unsat {
                break;
            }
        }
    }
    Ok(match answer {
        Answer::Unsat => Verdict::Proved,
        Answer::Unknown => Verdict::Open,
        Answer::Sat => Verdict::Wrong(counterexample(z3, rule, &query)?),
    })
}

/// The last solution, and what the two sides make of it.
fn counterexample(z3: &mut Z3, rule: &Rule, query: &Query) -> Result<String, Error> {
    let mut text = format!("at {}", rule.variables.first().map_or(rule.ty, |first| first.ty));
    for (spelling, symbol) in &query.inputs {
        text += &format!(", {spelling} = {:#x}", z3.value(symbol)?);
    }
    for (side, (bits, traps)) in [": the pattern", ", and the result"].iter().zip(&query.sides) {
        text += &match z3.value(traps)? {
            0 => format!("{side} gives {:#x}", z3.value(bits)?),
            _ => format!("{side} traps"),
        };
    }
    Ok(text)
}
