//! Puts a rule's questions to z3.
//!
//! Effort is limited in z3's own units of work, so a rule's verdict does not depend on the load.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use irtool::passes::function::peephole::language::Rule;

use crate::cases;
use crate::query::Query;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Proved,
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
    pub effort: u64,
}

impl Solver {
    pub fn prove(&self, rule: &Rule) -> Result<Verdict> {
        let query = Query::new(rule)?;
        if !rule.guards.is_empty() && self.run(&self.question(&query, "true"))?.starts_with("unsat")
        {
            return Ok(Verdict::Vacuous);
        }
        let whole = || vec!["true".to_owned()];
        let mut verdict = self.refute(&query, &cases::by_power(rule).unwrap_or_else(whole))?;
        if verdict == Verdict::Open
            && let Some(cases) = cases::by_count(rule)
            // If one case is too hard, the others are not worth their time.
            && self.refute(&query, &cases[cases.len() / 3..][..1])? != Verdict::Open
        {
            verdict = self.refute(&query, &cases)?;
        }
        match verdict {
            Verdict::Wrong(case) => self.counterexample(&query, &case),
            verdict => Ok(verdict),
        }
    }

    fn question(&self, query: &Query, formula: &str) -> String {
        let (effort, premises) = (self.effort, &query.premises);
        format!(
            "(reset)\n(set-option :rlimit {effort})\n{premises}(assert {formula})\n(check-sat)\n"
        )
    }

    /// Looks for a violation in each case. [`Verdict::Wrong`] holds the formula that has a solution.
    fn refute(&self, query: &Query, cases: &[String]) -> Result<Verdict> {
        let formulas: Vec<_> =
            cases.iter().map(|case| format!("(and {case} {})", query.violation)).collect();
        let script: String = formulas.iter().map(|formula| self.question(query, formula)).collect();
        let output = self.run(&script)?;
        let mut answers = output.lines();
        let mut verdict = Verdict::Proved;
        for formula in formulas {
            match answers.next() {
                Some("unsat") => {}
                Some("sat") => return Ok(Verdict::Wrong(formula)),
                Some("unknown") => verdict = Verdict::Open,
                other => bail!("{} answered `{}`", self.program, other.unwrap_or("nothing")),
            }
        }
        Ok(verdict)
    }

    fn counterexample(&self, query: &Query, formula: &str) -> Result<Verdict> {
        let request = format!("(get-value ({}))\n", query.inputs.join(" "));
        let output = self.run(&(self.question(query, formula) + &request))?;
        let words: Vec<_> = output.split(['(', ')', ' ', '\n']).filter(|w| !w.is_empty()).collect();
        let pairs = words[1..].chunks(2).map(|pair| pair.join(" = ").replace("#x", "0x"));
        Ok(Verdict::Wrong(pairs.collect::<Vec<_>>().join(", ")))
    }

    fn run(&self, script: &str) -> Result<String> {
        let mut z3 = Command::new(&self.program)
            .arg("-in")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run `{}`", self.program))?;
        z3.stdin.take().expect("it is piped").write_all(script.as_bytes())?;
        Ok(String::from_utf8(z3.wait_with_output()?.stdout)?)
    }
}
