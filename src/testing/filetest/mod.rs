//! Filetests: `.ir` files whose comments say which passes to run and what must come of it.
//!
//! `ir-spec/filetests.md` has the format. Whatever its directives, a test that expects no error is
//! also verified after each pass, lowered and validated.

mod directives;
mod patterns;
#[cfg(feature = "wasmtime")]
mod runs;
#[cfg(test)]
mod tests;

use std::ops::Range;

use directives::{Directive, Kind, QUOTE, Subject};

use crate::ir::Module;
use crate::lower::{STAGES, show_stage};
use crate::{Error, ErrorKind, Level, Location, Options, Pipeline, Warning, find_pass, text};

/// Runs one filetest, and says why if it fails. With `bless`, stale whole-output expectations are
/// no failure: the result is then the source with them rewritten.
pub fn run(source: &str, bless: bool) -> Result<Option<String>, String> {
    let directives = directives::parse(source)?;
    if directives.iter().all(|directive| matches!(directive.kind, Kind::Passes | Kind::Flags)) {
        return Err("the file checks nothing: add `check:`, `expect:`, `run:` or `error:`".into());
    }
    let mut test = Test { source, directives: &directives, edits: bless.then(Vec::new) };
    match (test.run(), test.all(Kind::Error).next()) {
        (Ok(()), None) => Ok(test.blessed()),
        (Ok(()), Some(expected)) => Err(expected.fail("there was no error")),
        (Err(Failure::Check(message)), _) => Err(message),
        (Err(Failure::Error(error)), _) => test.check_error(&error).map(|()| None),
    }
}

enum Failure {
    /// irtool reported this, which the test may expect.
    Error(Error),
    /// A directive does not hold.
    Check(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Error(error)
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Failure {
        Failure::Check(message)
    }
}

struct Test<'a> {
    source: &'a str,
    directives: &'a [Directive<'a>],
    /// When blessing: the ranges of the source to replace.
    edits: Option<Vec<(Range<usize>, String)>>,
}

impl<'a> Test<'a> {
    fn all(&self, kind: Kind) -> impl Iterator<Item = &'a Directive<'a>> + use<'a> {
        self.directives.iter().filter(move |directive| directive.kind == kind)
    }

    fn run(&mut self) -> Result<(), Failure> {
        let lists = self.all(Kind::Passes).flat_map(|directive| directive.text.split([',', ' ']));
        let mut names: Vec<&str> = lists.filter(|name| !name.is_empty()).collect();
        let stage = names.pop_if(|name| STAGES.iter().any(|stage| stage.0 == *name));
        let level = names.pop_if(|name| name.starts_with("-O"));
        let mut options = Options { verify_each: true, keep_names: true, ..Options::default() };
        let flags = self.all(Kind::Flags).flat_map(|directive| directive.text.split_whitespace());
        flags.chain(level).try_for_each(|flag| options.apply_flag(flag))?;
        let passes = names.iter().map(|name| find_pass(name)).collect::<Result<Vec<_>, _>>()?;

        let mut pipeline = Pipeline::new(&options);
        let original = pipeline.read(self.source.as_bytes())?;
        let mut module = original.clone();
        pipeline.run_passes(&mut module, &passes)?;
        if level.is_some() {
            pipeline.optimize(&mut module)?;
        }
        if self.all(Kind::Error).next().is_some() {
            return Ok(pipeline.write(module).map(drop)?);
        }

        let printed = text::print(&module);
        for directive in self.all(Kind::Unchanged) {
            same(directive, "the passes changed the module", &text::print(&original), &printed)?;
        }
        match stage {
            None => self.check_text(Subject::Output, &printed)?,
            Some(stage) => {
                pipeline.lower_slots(&mut module)?;
                let shown = module.bodies().map(|(id, _)| show_stage(&module, id, stage));
                self.check_text(Subject::Output, &shown.collect::<Vec<_>>().join("\n"))?;
            }
        }
        let output = pipeline.write(module)?;
        self.check_warnings(&output.warnings)?;
        let wat = wasmprinter::print_bytes(&output.bytes).map_err(|error| error.to_string())?;
        self.check_text(Subject::Wat, &wat)?;
        self.execute(original, &options, &output.bytes)
    }

    #[cfg(feature = "wasmtime")]
    fn execute(&self, original: Module, options: &Options, after: &[u8]) -> Result<(), Failure> {
        let wants_before =
            self.directives.iter().any(|d| matches!(d.kind, Kind::Run { before: true, .. }));
        let plain =
            Options { stack_pointer: options.stack_pointer.clone(), ..Options::new(Level::O0) };
        let before = wants_before.then(|| Pipeline::new(&plain).write(original)).transpose()?;
        Ok(runs::run(self.directives, before.as_ref().map(|output| &output.bytes[..]), after)?)
    }

    #[cfg(not(feature = "wasmtime"))]
    fn execute(&self, _: Module, _: &Options, _: &[u8]) -> Result<(), Failure> {
        let first = self.directives.iter().find(|d| matches!(d.kind, Kind::Run { .. }));
        first.map_or(Ok(()), |run| Err(run.fail("this build lacks the `wasmtime` feature").into()))
    }

    fn check_text(&mut self, subject: Subject, text: &str) -> Result<(), String> {
        let found: String =
            text.trim_end().lines().map(|line| format!("{}\n", line.trim_end())).collect();
        for directive in self.all(Kind::Expect(subject)) {
            let unquote = |line: &str| {
                let rest = line.split_once(QUOTE).map_or("", |parts| parts.1);
                format!("{}\n", rest.strip_prefix(' ').unwrap_or(rest).trim_end())
            };
            let wanted: String =
                self.source[directive.quoted.clone()].lines().map(unquote).collect();
            match &mut self.edits {
                Some(edits) if wanted != found => {
                    edits.push((directive.quoted.clone(), found.clone()))
                }
                _ => same(directive, "the output differs; `--bless` accepts it", &wanted, &found)?,
            }
        }
        patterns::check(self.directives, subject, text)
    }

    fn blessed(self) -> Option<String> {
        let mut edits = self.edits.filter(|edits| !edits.is_empty())?;
        edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
        let newline = if self.source.contains("\r\n") { "\r\n" } else { "\n" };
        let mut source = self.source.to_owned();
        for (range, text) in edits {
            let mut quoted =
                String::from(if source[..range.start].ends_with('\n') { "" } else { newline });
            for line in text.lines() {
                quoted += format!("{QUOTE} {line}").trim_end();
                quoted += newline;
            }
            source.replace_range(range, &quoted);
        }
        Some(source)
    }

    fn line_of(&self, offset: usize) -> usize {
        1 + self.source.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn check_error(&self, error: &Error) -> Result<(), String> {
        let line = match error.location {
            Some(Location::Text { start, .. }) => Some(self.line_of(start)),
            _ => None,
        };
        let help = error.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
        let message = format!("{}{help}", error.message);
        let shown = format!(
            "{}error: {message}",
            line.map(|line| format!("line {line}: ")).unwrap_or_default()
        );
        if error.kind == ErrorKind::Internal || self.all(Kind::Error).next().is_none() {
            return Err(shown);
        }
        if let Some(idle) = self
            .directives
            .iter()
            .find(|d| !matches!(d.kind, Kind::Passes | Kind::Flags | Kind::Error))
        {
            return Err(idle.fail("a test that expects an error can check nothing else"));
        }
        match self.all(Kind::Error).find(|directive| !describes(directive, &message, line)) {
            Some(directive) => Err(directive.fail(format!("expected another error than\n{shown}"))),
            None => Ok(()),
        }
    }

    fn check_warnings(&self, warnings: &[Warning]) -> Result<(), String> {
        let fits = |directive: &Directive<'_>, warning: &Warning| {
            describes(
                directive,
                &warning.message,
                warning.source.map(|at| self.line_of(at as usize)),
            )
        };
        if let Some(stray) = warnings.iter().find(|w| !self.all(Kind::Warning).any(|d| fits(d, w)))
        {
            return Err(format!("unexpected warning: {}", stray.message));
        }
        match self.all(Kind::Warning).find(|d| !warnings.iter().any(|w| fits(d, w))) {
            Some(directive) => Err(directive.fail("there was no such warning")),
            None => Ok(()),
        }
    }
}

/// Whether a diagnostic has the directive's text, and its line if the directive follows code.
fn describes(directive: &Directive<'_>, message: &str, line: Option<usize>) -> bool {
    message.contains(directive.text) && (!directive.is_trailing || line == Some(directive.line))
}

fn same(directive: &Directive<'_>, problem: &str, wanted: &str, found: &str) -> Result<(), String> {
    if wanted == found {
        return Ok(());
    }
    let diff = similar::TextDiff::from_lines(wanted, found);
    Err(directive.fail(format!("{problem}\n{}", diff.unified_diff().header("expected", "found"))))
}
