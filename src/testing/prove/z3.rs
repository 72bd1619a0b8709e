//! A conversation with z3.
//!
//! Effort is limited in z3's own units of work, so an answer does not depend on the machine's load.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::{Error, ErrorKind};

/// The default effort for one question. It is a few seconds' work.
pub const EFFORT: u32 = 16_000_000;

/// Substitute what is known, multiply out, and leave the rest to SAT. z3's own choice of tactic takes
/// longer to set up than most cases take to solve.
pub const ALGEBRA: &str =
    "(then simplify solve-eqs (with simplify :som true) fpa2bv simplify bit-blast sat)";

/// The same without multiplying out, which would undo the sharing in a whole function.
pub const CIRCUITS: &str = "(then simplify solve-eqs simplify fpa2bv simplify bit-blast sat)";

/// The semantics never read what SMT-LIB leaves unspecified, and SAT has no way to say it.
const OPTIONS: &str = "(set-option :rewriter.hi_fp_unspecified true)";

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Unsat,
    /// [`Z3::value`] reads the solution.
    Sat,
    Unknown,
}

pub struct Z3 {
    child: Child,
    output: BufReader<ChildStdout>,
    tactic: &'static str,
}

/// Fails, and says how to get z3, if it cannot be run.
pub fn require_z3() -> Result<(), Error> {
    Z3::start(ALGEBRA).map(drop)
}

fn stopped() -> Error {
    Error::new(ErrorKind::Unsupported, "z3 stopped without an answer")
}

fn unexpected(line: &str) -> Error {
    Error::new(ErrorKind::Internal, format!("z3 answered `{line}`"))
}

impl Z3 {
    pub fn start(tactic: &'static str) -> Result<Z3, Error> {
        let started =
            Command::new("z3").arg("-in").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.map_err(|why| {
            Error::new(ErrorKind::Usage, format!("proofs need z3, which cannot be run: {why}"))
                .with_help(
                    "put `z3` on the PATH, with `apt install z3`, `brew install z3` or \
                     `pip install z3-solver`",
                )
        })?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut z3 = Z3 { child, output, tactic };
        z3.send(&format!("{OPTIONS}(push)(push)\n"))?;
        Ok(z3)
    }

    /// Replaces the declarations and assertions that hold for every question.
    pub fn assume(&mut self, premises: &str) -> Result<(), Error> {
        self.send(&format!("(pop 2)(push){premises}(push)\n"))
    }

    /// Whether `formula` has a solution, if that takes at most `effort` to find out.
    pub fn ask(&mut self, formula: &str, effort: u32) -> Result<Answer, Error> {
        let tactic = self.tactic;
        self.send(&format!(
            "(pop)(push)(assert {formula})\
             (set-option :rlimit {effort})(check-sat-using {tactic})(set-option :rlimit 0)\n"
        ))?;
        match self.line()?.as_str() {
            "unsat" => Ok(Answer::Unsat),
            "sat" => Ok(Answer::Sat),
            "unknown" => Ok(Answer::Unknown),
            other => Err(unexpected(other)),
        }
    }

    /// The value of a bit vector or a formula in the last solution.
    pub fn value(&mut self, term: &str) -> Result<u128, Error> {
        self.send(&format!("(eval {term} :completion true)\n"))?;
        let line = self.line()?;
        let value = match line.split_at_checked(2) {
            Some(("#x", digits)) => u128::from_str_radix(digits, 16).ok(),
            Some(("#b", digits)) => u128::from_str_radix(digits, 2).ok(),
            _ => line.parse::<bool>().ok().map(u128::from),
        };
        value.ok_or_else(|| unexpected(&line))
    }

    fn send(&mut self, commands: &str) -> Result<(), Error> {
        let input = self.child.stdin.as_mut().expect("it is piped");
        input.write_all(commands.as_bytes()).map_err(|_| stopped())
    }

    fn line(&mut self) -> Result<String, Error> {
        self.output.by_ref().lines().next().and_then(Result::ok).ok_or_else(stopped)
    }
}

impl Drop for Z3 {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
