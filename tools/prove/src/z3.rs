//! A conversation with z3.
//!
//! Effort is limited in z3's own units of work, so an answer does not depend on the machine's load.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};

/// Substitute what is known, multiply out, and leave the rest to SAT. z3's own choice of tactic takes
/// longer to set up than most cases take to solve.
const TACTIC: &str =
    "(then simplify solve-eqs (with simplify :som true) fpa2bv simplify bit-blast sat)";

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
}

impl Z3 {
    pub fn start(program: &str) -> Result<Z3> {
        let mut child = Command::new(program)
            .arg("-in")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run `{program}`"))?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut z3 = Z3 { child, output };
        z3.send(&format!("{OPTIONS}(push)(push)\n"))?;
        Ok(z3)
    }

    /// Replaces the declarations and assertions that hold for every question.
    pub fn assume(&mut self, premises: &str) -> Result<()> {
        self.send(&format!("(pop 2)(push){premises}(push)\n"))
    }

    /// Whether `formula` has a solution, if that takes at most `effort` to find out.
    pub fn ask(&mut self, formula: &str, effort: u32) -> Result<Answer> {
        self.send(&format!(
            "(pop)(push)(assert {formula})\
             (set-option :rlimit {effort})(check-sat-using {TACTIC})(set-option :rlimit 0)\n"
        ))?;
        Ok(match self.line()?.as_str() {
            "unsat" => Answer::Unsat,
            "sat" => Answer::Sat,
            "unknown" => Answer::Unknown,
            other => bail!("the solver answered `{other}`"),
        })
    }

    /// The value of a bit vector in the last solution.
    pub fn value(&mut self, name: &str) -> Result<String> {
        self.send(&format!("(eval {name} :completion true)\n"))?;
        Ok(self.line()?.replace("#x", "0x"))
    }

    fn send(&mut self, commands: &str) -> Result<()> {
        let input = self.child.stdin.as_mut().expect("it is piped");
        input.write_all(commands.as_bytes()).context("the solver has stopped")
    }

    fn line(&mut self) -> Result<String> {
        let line = self.output.by_ref().lines().next().context("the solver has stopped")?;
        Ok(line?)
    }
}

impl Drop for Z3 {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
