//! `irtool test`: runs filetests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use irtool::internal::{files_below, filetest};
use rayon::prelude::*;

use crate::text::{Style, Text};
use crate::writer;

#[derive(clap::Args)]
pub struct Args {
    /// `.ir` files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Rewrite `expect:` and `expect-wat:` blocks to match the output
    #[arg(long)]
    bless: bool,
}

pub fn run(args: Args) -> Result<bool> {
    let mut tests = Vec::new();
    for path in &args.paths {
        let found =
            files_below(path, "ir").with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!found.is_empty(), "{} holds no .ir files", path.display());
        tests.extend(found);
    }
    let outcomes: Vec<_> = tests.par_iter().map(|path| run_one(path, args.bless)).collect();
    let mut failed = 0;
    for (path, outcome) in tests.iter().zip(outcomes) {
        match outcome {
            Ok(false) => {}
            Ok(true) => {
                let mark = Text::default().paint(Style::Green, "blessed");
                writer::print(mark.plain(&format!(" {}\n", path.display())))?
            }
            Err(problem) => {
                failed += 1;
                let problem = format!("{problem:#}").trim_end().replace('\n', "\n    ");
                let mark = Text::default().paint(Style::Red, "FAIL");
                writer::print(mark.plain(&format!(" {}: {problem}\n", path.display())))?;
            }
        }
    }
    writer::print(format!("{} passed, {failed} failed\n", tests.len() - failed))?;
    Ok(failed == 0)
}

/// Returns whether the file was rewritten.
fn run_one(path: &Path, bless: bool) -> Result<bool> {
    let source = std::fs::read_to_string(path)?;
    let blessed = filetest::run(&source, bless).map_err(|problem| anyhow!(problem))?;
    blessed.iter().try_for_each(|source| writer::write(path, source.as_bytes()))?;
    Ok(blessed.is_some())
}
