//! Runs `.wast` scripts with every module optimized, and counts what held, failed and could not run.

mod engines;
mod script;
mod skips;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use irtool::{Level, Options};
use rayon::prelude::*;
use script::Verdict;

/// Optimizes each module of some .wast scripts, and runs their assertions on the result.
#[derive(Parser)]
struct Args {
    /// Scripts, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The optimization level
    #[arg(short = 'O', default_value = "z")]
    level: Level,
    /// Runs the verifier after every pass
    #[arg(long)]
    verify_each: bool,
    /// The most failures to show for one script
    #[arg(long, default_value_t = 3)]
    show: usize,
}

fn main() -> anyhow::Result<ExitCode> {
    let args = Args::parse();
    let mut options = Options::new(args.level);
    options.verify_each = args.verify_each;
    let mut scripts = Vec::new();
    for path in &args.paths {
        let found = irtool::internal::files_below(path, "wast");
        scripts.extend(found.with_context(|| format!("cannot read {}", path.display()))?);
    }
    let run = |path: &PathBuf| {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::Ok(script::run(path, &text, &options))
    };
    let reports = scripts.par_iter().map(run).collect::<Result<Vec<_>, _>>()?;

    let (mut held, mut failed, mut not_run) = (0, 0, BTreeMap::new());
    for (path, report) in scripts.iter().zip(reports) {
        let failed_before = failed;
        for (line, verdict) in report {
            match verdict {
                Verdict::Held => held += 1,
                Verdict::NotRun(reason) => *not_run.entry(reason).or_insert(0) += 1,
                Verdict::Failed(problem) => {
                    failed += 1;
                    if failed - failed_before <= args.show {
                        println!("{}:{line}: {problem}", path.display());
                    }
                }
            }
        }
    }
    not_run.iter().for_each(|(reason, count)| println!("{count:6} not run: {reason}"));
    let not_run: usize = not_run.values().sum();
    println!(
        "{} scripts at {}: {held} held, {failed} failed, {not_run} not run",
        scripts.len(),
        args.level
    );
    Ok(if failed == 0 && held > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
