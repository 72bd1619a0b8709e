//! Decides a rule, by the cheapest way that works: outright, by [laws](crate::laws), or by cases.

use anyhow::{Context, Result};
use irtool::internal::Rule;

use crate::cases::{self, Split};
use crate::query::Query;
use crate::z3::{Answer, Z3};

/// The default effort. It is a few seconds' work.
pub const EFFORT: u32 = 16_000_000;

/// A first try gets one part in this many of the effort, which settles most rules.
const FIRST_TRY: u32 = 100;

/// Each variable that is split on multiplies the cases by up to 64.
const MAX_SPLITS: usize = 2;

/// From the best to the worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Proved,
    /// Proved from the [laws](crate::laws) of its operators.
    Derived,
    /// z3 ran out of effort.
    Open,
    /// The guards contradict each other, so the rule never applies.
    Vacuous,
    /// With a counterexample.
    Wrong(String),
}

pub struct Solver {
    pub program: String,
    /// z3's `rlimit` for each question.
    pub effort: u32,
}

impl Solver {
    /// Decides the instances of one line. They share a process, since starting z3 costs more than most
    /// proofs; lines do not, so that no line has a say in another's verdict.
    pub fn prove(&self, line: &[Rule]) -> Result<Vec<Verdict>> {
        let mut z3 = Z3::start(&self.program)?;
        let decide =
            |rule: &Rule| self.decide(&mut z3, rule).with_context(|| format!("in `{}`", rule.text));
        line.iter().map(decide).collect()
    }

    fn decide(&self, z3: &mut Z3, rule: &Rule) -> Result<Verdict> {
        let query = Query::new(rule)?;
        z3.assume(&query.premises)?;
        let Query { definitions, violation, .. } = &query;
        // To z3, a limit of 0 is none.
        let brief = self.effort.div_ceil(FIRST_TRY);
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
                    && z3.ask(&format!("(not {covered})"), self.effort)? == Answer::Unsat
                {
                    let refine =
                        |case| parts.iter().map(move |part| format!("(and {case} {part})"));
                    cases = cases.into_iter().flat_map(refine).collect();
                    split_on.push(name);
                }
            }
            // A solution here proves nothing, as the laws do not say all that is true.
            if let ([], Some(laws)) = (&split_on[..], &query.laws)
                && z3.ask(&format!("(and {laws} {violation})"), self.effort)? == Answer::Unsat
            {
                return Ok(Verdict::Derived);
            }
            for case in cases {
                answer = z3.ask(&format!("(and {case} {wrong})"), self.effort)?;
                if answer != Answer::Unsat {
                    break;
                }
            }
        }
        Ok(match answer {
            Answer::Unsat => Verdict::Proved,
            Answer::Unknown => Verdict::Open,
            Answer::Sat => {
                let pairs =
                    query.inputs.iter().map(|name| Ok(format!("{name} = {}", z3.value(name)?)));
                Verdict::Wrong(pairs.collect::<Result<Vec<_>>>()?.join(", "))
            }
        })
    }
}
