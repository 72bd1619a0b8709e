//! Proves the peephole rules with z3, at their real widths and with their traps.

mod cases;
mod laws;
mod query;
#[cfg(test)]
mod samples;
mod semantics;
mod solver;
#[cfg(test)]
mod tests;
mod vectors;
mod z3;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use irtool::internal::{Rule, language};
use rayon::prelude::*;

use solver::{EFFORT, Solver, Verdict};

/// Proves peephole rules with z3. Exits with 1 if one is wrong, can never apply, or is left open
/// and is not listed in tools/prove/open.txt.
#[derive(Parser)]
struct Options {
    /// Rule files to prove instead of the built-in ones
    files: Vec<PathBuf>,
    /// Only the rules under this heading
    #[arg(long)]
    family: Option<String>,
    /// How much work z3 may spend on one question (its `rlimit`)
    #[arg(long, default_value_t = EFFORT, value_parser = clap::value_parser!(u32).range(1..))]
    effort: u32,
    /// The solver to run
    #[arg(long, default_value = "z3")]
    z3: String,
}

fn load(path: &Path) -> Result<Vec<Rule>> {
    let source = std::fs::read_to_string(path).with_context(|| path.display().to_string())?;
    language::compile(source.leak()).map_err(|why| anyhow!("{}: {why}", path.display()))
}

fn title(rule: &Rule) -> String {
    format!("{}: {}", rule.family, rule.text)
}

/// The titles of the rules that may stay open.
fn open_rules() -> impl Iterator<Item = &'static str> {
    include_str!("../open.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn is_listed(rule: &Rule) -> bool {
    open_rules().any(|listed| listed == title(rule))
}

fn passes(rule: &Rule, verdict: &Verdict) -> bool {
    *verdict < Verdict::Open || (*verdict == Verdict::Open && is_listed(rule))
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

    let lines: Vec<_> = rules.chunk_by(|a, b| std::ptr::eq(a.text, b.text)).collect();
    let verdicts = lines.par_iter().with_max_len(1).map(|line| {
        // A listed rule would use up all that it is given, on every run.
        let effort = if is_listed(&line[0]) { options.effort.div_ceil(10) } else { options.effort };
        Solver { program: options.z3.clone(), effort }.prove(line)
    });

    let (mut proved, mut derived, mut all_pass) = (0, 0, true);
    for (line, verdicts) in lines.iter().zip(verdicts.collect::<Result<Vec<_>>>()?) {
        let (rule, worst) = (&line[0], verdicts.iter().max().expect("a line has an instance"));
        proved += usize::from(*worst < Verdict::Open);
        derived += usize::from(*worst == Verdict::Derived);
        all_pass &= passes(rule, worst);
        let open = verdicts.iter().filter(|&verdict| *verdict == Verdict::Open).count();
        let status = match (worst, is_listed(rule)) {
            (Verdict::Wrong(counterexample), _) => format!("WRONG for {counterexample}"),
            (Verdict::Vacuous, _) => "NEVER APPLIES".to_owned(),
            (Verdict::Open, false) => format!("UNPROVED in {open} of {} instances", line.len()),
            (Verdict::Open, true) => "open, as listed".to_owned(),
            (_, true) => "proved, though listed as open".to_owned(),
            (Verdict::Derived, false) => "follows from laws".to_owned(),
            (Verdict::Proved, false) => continue,
        };
        println!("{}\n    {status}", title(rule));
    }
    println!("proved {proved} of {} rules, {derived} of them from laws", lines.len());
    Ok(if all_pass { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
