//! Makes each filetest a test of its own under `cargo test`.

use std::path::Path;

use irtool::internal::{files_below, filetest};
use libtest_mimic::{Arguments, Completion, Trial};

fn main() -> std::io::Result<std::process::ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("filetests");
    let trials = files_below(&root, "ir")?.into_iter().map(|path| {
        let name = path.strip_prefix(&root).unwrap_or(&path).display().to_string();
        Trial::ignorable_test(name, move || {
            let report = filetest::run(&path, &std::fs::read_to_string(&path)?, false);
            let problems = [report.failures, report.warnings].concat();
            match report.skipped {
                _ if !problems.is_empty() => Err(problems.join("\n").into()),
                0 => Ok(Completion::Completed),
                _ => Ok(Completion::ignored_with("`prove:` needs z3; the rest has passed")),
            }
        })
    });
    Ok(libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code())
}
