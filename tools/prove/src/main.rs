//! Proves the peephole rules with z3, at their real widths and with their traps.

mod cases;
mod query;
#[cfg(test)]
mod samples;
mod semantics;
mod solver;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use irtool::passes::function::peephole::language::{self, Rule};
use rayon::prelude::*;

use solver::{Solver, Verdict};

/// Proves peephole rules with z3. Exits with 1 if one is wrong or can never apply.
#[derive(Parser)]
struct Options {
    /// Rule files to prove instead of the built-in ones
    files: Vec<PathBuf>,
    /// Only the rules under this heading
    #[arg(long)]
    family: Option<String>,
    /// How much work z3 may spend on one question (its `rlimit`)
    #[arg(long, default_value_t = 1_000_000)]
    effort: u64,
    /// The solver to run
    #[arg(long, default_value = "z3")]
    z3: String,
}

fn load(path: &Path) -> Result<Vec<Rule>> {
    let source = std::fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let source = source.leak().trim_start_matches('\u{feff}');
    language::compile(source).map_err(|why| anyhow!("{}: {why}", path.display()))
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let mut rules = if options.files.is_empty() {
        language::built_in()
    } else {
        options.files.iter().map(|path| load(path)).collect::<Result<Vec<_>>>()?.concat()
    };
    rules.retain(|rule| options.family.as_ref().is_none_or(|family| rule.family == family));
    anyhow::ensure!(!rules.is_empty(), "there is no rule to prove");

    let solver = Solver { program: options.z3, effort: options.effort };
    let prove = |rule: &Rule| solver.prove(rule).with_context(|| format!("in `{}`", rule.text));
    let verdicts = rules.par_iter().with_max_len(1).map(prove).collect::<Result<Vec<_>>>()?;

    let outcomes: Vec<_> = rules.iter().zip(verdicts).collect();
    let lines: Vec<_> = outcomes.chunk_by(|a, b| std::ptr::eq(a.0.text, b.0.text)).collect();
    let is_proved = |outcome: &(&Rule, Verdict)| outcome.1 == Verdict::Proved;
    for line in lines.iter().filter(|line| !line.iter().all(is_proved)) {
        let (rule, worst) = line.iter().max_by_key(|outcome| &outcome.1).expect("it is not empty");
        let open = line.iter().filter(|outcome| !is_proved(outcome)).count();
        let status = match worst {
            Verdict::Wrong(counterexample) => format!("WRONG for {counterexample}"),
            Verdict::Vacuous => "NEVER APPLIES".to_owned(),
            _ => format!("unproved in {open} of {} instances", line.len()),
        };
        println!("{}: {}\n    {status}", rule.family, rule.text);
    }
    println!(
        "proved {} of {} rules ({} of {} instances)",
        lines.iter().filter(|line| line.iter().all(is_proved)).count(),
        lines.len(),
        outcomes.iter().filter(|outcome| is_proved(outcome)).count(),
        outcomes.len(),
    );
    let is_sound = outcomes.iter().all(|outcome| outcome.1 <= Verdict::Open);
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// These need z3, so they run only when asked for: `cargo test -p irtool-prove -- --ignored`.
#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(source: &'static str) -> Verdict {
        let solver = Solver { program: "z3".to_owned(), effort: 1_000_000 };
        let rules = language::compile(source).unwrap();
        rules.iter().map(|rule| solver.prove(rule).unwrap()).max().unwrap()
    }

    #[test]
    #[ignore = "needs z3"]
    fn wrong_rules_are_rejected() {
        for source in [
            "value:\n x %u -1 => 0",
            "only-at-64-bits:\n x << 32 => x",
            "loses-a-trap:\n x /s -1 => -x",
            "loses-a-trap:\n 0 /u x => 0",
            "adds-a-trap:\n x * 0 => 0 /u x",
            "weak-guard:\n x >>s y if smax(x) >=s 0 => x >>u y",
            "too-few-bits:\n extend8_s(x) if demanded <=u 0x100 => x",
            "more-than-truth:\n x * 2 if tested => x",
            "signalling-nan [f32]:\n x * 1 => x",
            "nan-sign [f32]:\n abs(x + x) => abs(x) + abs(x)",
            "zero-sign [f32]:\n x * -1 => 0 - x",
            "unordered [f32]:\n !(x < y) => x >= y",
        ] {
            assert!(matches!(verdict(source), Verdict::Wrong(_)), "{source}");
        }
        assert_eq!(verdict("a:\n x + C if C == 1 && C == 2 => x"), Verdict::Vacuous);
        assert_eq!(verdict("a:\n x %s -1 => 0"), Verdict::Proved);
    }

    #[test]
    fn every_rule_can_be_stated() {
        for rule in language::built_in() {
            assert!(query::Query::new(&rule).is_ok(), "{}", rule.text);
        }
    }
}
