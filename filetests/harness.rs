//! Makes each filetest a test of its own under `cargo test`.

use std::path::Path;

use irtool::internal::{files_below, filetest};
use libtest_mimic::{Arguments, Trial};

fn main() -> std::io::Result<std::process::ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("filetests");
    let trials = files_below(&root, "ir")?.into_iter().map(|path| {
        let name = path.strip_prefix(&root).unwrap_or(&path).display().to_string();
        Trial::test(name, move || {
            let report = filetest::run(&std::fs::read_to_string(path)?, false);
            let problems = [report.failures, report.warnings].concat();
            if problems.is_empty() { Ok(()) } else { Err(problems.join("\n").into()) }
        })
    });
    Ok(libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code())
}
