//! `irtool test`: runs filetests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use irtool::internal::files_below;
use irtool::internal::filetest::{self, Report};
use rayon::prelude::*;

use crate::text::{Style, Text};
use crate::{host, writer};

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
    host::require_native("`irtool test`")?;
    let mut tests = Vec::new();
    for path in &args.paths {
        let found =
            files_below(path, "ir").with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!found.is_empty(), "{} holds no .ir files", path.display());
        tests.extend(found);
    }
    let outcomes: Vec<_> = tests.par_iter().map(|path| run_one(path, args.bless)).collect();
    let (mut failed, mut skipped) = (0, 0);
    for (path, outcome) in tests.iter().zip(outcomes) {
        let report = outcome.unwrap_or_else(|error| Report {
            failures: vec![format!("{error:#}")],
            ..Report::default()
        });
        let say = |style, mark, detail: &str| {
            let detail = detail.trim_end().replace('\n', "\n    ");
            let text = Text::default().paint(style, mark);
            writer::print(text.plain(&format!(" {}{detail}\n", path.display())))
        };
        report
            .warnings
            .iter()
            .try_for_each(|it| say(Style::Bold, "warning", &format!(": {it}")))?;
        report.failures.iter().try_for_each(|it| say(Style::Red, "FAIL", &format!(": {it}")))?;
        report.blessed.iter().try_for_each(|_| say(Style::Green, "blessed", ""))?;
        skipped += report.skipped;
        failed += usize::from(!report.failures.is_empty());
    }
    let skipped = match skipped {
        0 => String::new(),
        1 => "; skipped for lack of z3: 1 `prove:` line".to_owned(),
        _ => format!("; skipped for lack of z3: {skipped} `prove:` lines"),
    };
    writer::print(format!("{} passed, {failed} failed{skipped}\n", tests.len() - failed))?;
    Ok(failed == 0)
}

fn run_one(path: &Path, bless: bool) -> Result<Report> {
    let report = filetest::run(path, &std::fs::read_to_string(path)?, bless);
    report.blessed.iter().try_for_each(|source| writer::write(path, source.as_bytes()))?;
    Ok(report)
}
