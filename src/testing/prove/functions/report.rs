//! Verdicts, and how they read.

use std::fmt;

/// Inputs on which two functions have been seen to differ on the engine.
#[derive(Clone, Debug, PartialEq)]
pub struct Counterexample {
    /// The arguments, the state and the answers of imports, a line each.
    pub given: Vec<String>,
    /// What was looked at, and what each side showed.
    pub what: String,
    pub sides: [String; 2],
    /// Whether the first function traps on these inputs.
    pub traps: bool,
}

/// What is known of a function and its counterpart.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The bodies are the same.
    Unchanged,
    /// They agree on all inputs.
    Proved,
    /// They agree wherever no loop of the first goes round more often than this.
    Bounded(u32),
    /// The second module has nothing for it. Whatever calls it has to be proved without it.
    Removed,
    /// With the reason.
    Unknown(String),
    Refuted(Counterexample),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Verdict::Unchanged => f.write_str("unchanged"),
            Verdict::Proved => f.write_str("proved"),
            Verdict::Bounded(times) => {
                write!(
                    f,
                    "bounded: proved only for runs that repeat no loop more than {times} times"
                )
            }
            Verdict::Removed => f.write_str("nothing in the second module corresponds to it"),
            Verdict::Unknown(reason) => write!(f, "unknown: {reason}"),
            Verdict::Refuted(run) => write!(f, "refuted, by this run on the engine\n{run}"),
        }
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, line) in self.given.iter().enumerate() {
            writeln!(f, "    {:7} {line}", if index == 0 { "given" } else { "" })?;
        }
        let Counterexample { what, sides: [before, after], .. } = self;
        write!(f, "    compare {what}\n    before  {before}\n    after   {after}")
    }
}

/// The verdicts on two modules.
#[derive(Debug)]
pub struct Report {
    /// What each function is called, and its verdict.
    pub verdicts: Vec<(String, Verdict)>,
    /// How the modules differ apart from their functions, if that was asked and they do.
    pub declarations: Option<String>,
    /// Whether the user has settled for a bound.
    pub accepts_bounded: bool,
}

impl Report {
    fn count(&self, is_wanted: impl Fn(&Verdict) -> bool) -> usize {
        self.verdicts.iter().filter(|(_, verdict)| is_wanted(verdict)).count()
    }

    /// Whether something was compared, and all of it is proved.
    pub fn holds(&self) -> bool {
        let passed = self.count(|verdict| match verdict {
            Verdict::Bounded(_) => self.accepts_bounded,
            _ => matches!(verdict, Verdict::Unchanged | Verdict::Proved),
        });
        let removed = self.count(|verdict| *verdict == Verdict::Removed);
        self.declarations.is_none() && passed > 0 && passed + removed == self.verdicts.len()
    }
}

/// A paragraph for each function that is not proved outright, and then the counts.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, verdict) in &self.verdicts {
            if !matches!(verdict, Verdict::Unchanged | Verdict::Proved | Verdict::Removed) {
                writeln!(f, "{name}: {verdict}")?;
            }
        }
        if let Some(difference) = &self.declarations {
            writeln!(f, "the modules as a whole: unknown: {difference}")?;
        }
        let unchanged = self.count(|verdict| *verdict == Verdict::Unchanged);
        let proved = unchanged + self.count(|verdict| *verdict == Verdict::Proved);
        let total = self.verdicts.len();
        write!(f, "proved {proved} of {total} function{}", if total == 1 { "" } else { "s" })?;
        if unchanged > 0 {
            write!(f, " ({unchanged} unchanged)")?;
        }
        for (count, what) in [
            (self.count(|verdict| matches!(verdict, Verdict::Bounded(_))), "bounded"),
            (self.count(|verdict| *verdict == Verdict::Removed), "without a counterpart"),
            (self.count(|verdict| matches!(verdict, Verdict::Unknown(_))), "unknown"),
            (self.count(|verdict| matches!(verdict, Verdict::Refuted(_))), "refuted"),
        ] {
            if count > 0 {
                write!(f, ", {count} {what}")?;
            }
        }
        writeln!(f)
    }
}
