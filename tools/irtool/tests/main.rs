//! Runs the `irtool` binary as a user would, in a folder of its own.

#[cfg(feature = "wasmtime")]
mod check;
mod compare;
#[cfg(feature = "wasmtime")]
mod dwarf;
mod files;
mod inspect;
mod opt;
#[cfg(all(unix, feature = "wasmtime"))]
mod prove;
#[cfg(unix)]
mod reduce;
mod size;
mod source_map;
mod wasm_opt;
mod why;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

const IRTOOL: &str = env!("CARGO_BIN_EXE_irtool");

/// A module with something to fold, something to remove, and names.
const SAMPLE: &str = r#"(module
  (func $unused (result i32) (i32.const 1))
  (func $answer (export "answer") (param $x i32) (result i32)
    (i32.add (local.get $x) (i32.mul (i32.const 6) (i32.const 7)))))"#;

struct Folder(tempfile::TempDir);

#[derive(Debug)]
struct Outcome {
    status: i32,
    stdout: Vec<u8>,
    stderr: String,
}

impl Folder {
    /// A folder that holds [`SAMPLE`] as `in.wasm`.
    fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.assemble("in.wasm", SAMPLE);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn assemble(&self, name: &str, text: &str) {
        self.write(name, wat::parse_str(text).unwrap());
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn disassemble(&self, name: &str) -> String {
        wasmprinter::print_bytes(self.read(name)).unwrap()
    }

    /// Runs irtool with arguments that are separated by spaces, and with only this folder on PATH.
    /// Leading words such as `IRTOOL_FLAGS=-Od` set the environment.
    fn pipe(&self, line: &str, stdin: &[u8]) -> Outcome {
        let (mut command, mut words) = (Command::new(IRTOOL), line.split(' ').peekable());
        command.env_remove("IRTOOL_REQUIRE_Z3");
        while let Some(setting) = words.next_if(|word| word.starts_with("IRTOOL_")) {
            command.envs(setting.split_once('='));
        }
        command.args(words).current_dir(&self.0).env("PATH", self.0.path());
        command.env_remove("RUST_BACKTRACE");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Outcome { status: output.status.code().unwrap(), stdout: output.stdout, stderr }
    }

    #[track_caller]
    fn succeed(&self, line: &str) -> Outcome {
        let outcome = self.pipe(line, &[]);
        assert_eq!(outcome.status, 0, "irtool {line}\n{}", outcome.stderr);
        outcome
    }

    #[track_caller]
    fn stdout(&self, line: &str) -> String {
        String::from_utf8(self.succeed(line).stdout).unwrap()
    }

    /// The command line and the message of each command, all of which must exit with 1.
    #[track_caller]
    fn failures(&self, lines: &[&str]) -> String {
        let mut transcript = String::new();
        for line in lines {
            let outcome = self.pipe(line, &[]);
            assert_eq!(outcome.status, 1, "irtool {line}\n{}", outcome.stderr);
            transcript += &format!("$ irtool {line}\n{}\n\n", outcome.stderr.trim_end());
        }
        transcript
    }
}

/// A line for the shell, as one word of a command line.
#[cfg(unix)]
fn shell(line: &str) -> String {
    format!("PATH=/usr/bin:/bin; {line}").replace(' ', "\t")
}

/// The names of a binary's custom sections, in order.
fn custom_sections(binary: &[u8]) -> Vec<&str> {
    irtool::internal::sections(binary).filter_map(|section| section.custom).collect()
}
