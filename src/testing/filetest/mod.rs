//! Filetests: `.ir` files whose comments say which passes to run and what must come of it.
//!
//! `ir-spec/filetests.md` has the format. Whatever its directives, a test that expects no error is
//! also verified after each pass, lowered and validated.

mod checks;
mod directives;
mod pattern;
mod proofs;
#[cfg(feature = "wasmtime")]
mod runs;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::Path;

use directives::{Directive, Kind, QUOTE, Subject};

use crate::explain::{View, Viewer};
use crate::ir::Module;
use crate::passes::Remark;
use crate::passes::function::peephole::{RuleSet, language};
use crate::pipeline::Request;
use crate::testing::prove::functions::Plan;
use crate::{Error, ErrorKind, Location, Options, Pipeline, Warning, find_pass, text};

/// What came of a filetest.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// All that does not hold. The test passes if there is nothing.
    pub failures: Vec<String>,
    /// The comments that are nearly directives.
    pub warnings: Vec<String>,
    /// How many `prove:` lines were skipped for lack of z3.
    pub skipped: usize,
    /// The source with its stale expectations rewritten, if blessing made it pass.
    pub blessed: Option<String>,
}

/// Runs the filetest that was read from `path`. With `bless`, stale whole-output expectations are no
/// failure.
pub fn run(path: &Path, source: &str, bless: bool) -> Report {
    let mut report = Report::default();
    let directives = directives::parse(source, &mut report);
    if directives.iter().all(|directive| matches!(directive.kind, Kind::Passes | Kind::Flags)) {
        let advice = "the file checks nothing: add `check:`, `expect:`, `run:` or `error:`";
        report.failures.extend(report.failures.is_empty().then(|| advice.into()));
        return report;
    }
    let mut test =
        Test { path, source, directives: &directives, edits: bless.then(Vec::new), report };
    match (test.run(), test.all(Kind::Error).next()) {
        (Ok(()), None) => {}
        (Ok(()), Some(expected)) => test.fail(expected.fail("there was no error")),
        (Err(error), _) => test.check_error(&error),
    }
    let blessed = test.blessed().filter(|_| test.report.failures.is_empty());
    Report { blessed, ..test.report }
}

struct Test<'a> {
    path: &'a Path,
    source: &'a str,
    directives: &'a [Directive<'a>],
    /// When blessing: the ranges of the source to replace.
    edits: Option<Vec<(Range<usize>, String)>>,
    report: Report,
}

impl<'a> Test<'a> {
    fn all(&self, kind: Kind) -> impl Iterator<Item = &'a Directive<'a>> + use<'a> {
        self.directives.iter().filter(move |directive| directive.kind == kind)
    }

    fn fail(&mut self, message: String) {
        self.report.failures.push(message);
    }

    /// Notes each directive that does not hold. An error is irtool's own, which the test may expect.
    fn run(&mut self) -> Result<(), Error> {
        let mut options = Options { verify_each: true, keep_names: true, ..Options::default() };
        let (mut views, mut rules) = (Vec::new(), Vec::new());
        for flag in self.all(Kind::Flags).flat_map(|directive| directive.text.split_whitespace()) {
            let (name, list) = flag.split_once('=').unwrap_or((flag, ""));
            match name {
                "--show" => {
                    views.extend(list.split(',').map(str::parse).collect::<Result<Vec<View>, _>>()?)
                }
                "--remarks" => {
                    let passes = list.split_terminator(',').map(|name| Ok(find_pass(name)?.name));
                    let passes: Vec<_> = passes.collect::<Result<_, Error>>()?;
                    options.remarks.get_or_insert_default().passes.extend(passes);
                }
                "--rules" => rules.extend(read_rules(&self.path.with_file_name(list))?),
                _ => options.apply_flag(flag)?,
            }
        }
        if !rules.is_empty() {
            options.rules = Some(RuleSet::extended(rules)?.into());
        }
        let names = self.all(Kind::Passes).flat_map(|directive| directive.text.split([',', ' ']));
        let request = Request::parse(names.filter(|name| !name.is_empty()))?;
        request.steer(&mut options);

        let mut pipeline = Pipeline::new(&options);
        let original = pipeline.read(self.source.as_bytes())?;
        let mut module = original.clone();
        request.run(&mut pipeline, &mut module)?;
        if self.all(Kind::Error).next().is_some() {
            return pipeline.write(module).map(drop);
        }

        let printed = text::print(&module);
        for directive in self.all(Kind::Unchanged) {
            self.same(
                directive,
                "the passes changed the module",
                &text::print(&original),
                &printed,
            );
        }
        let remarks: String = pipeline.take_remarks().iter().map(|it| self.comment(it)).collect();
        let shown = match request.stage {
            None if views.is_empty() => printed,
            None => Viewer::new(&module, &views).module(),
            Some(stage) => {
                pipeline.lower_slots(&mut module)?;
                let viewer = Viewer::new(&module, &[]);
                Vec::from_iter(module.bodies().map(|(id, it)| viewer.stage(id, it, stage)))
                    .join("\n")
            }
        };
        self.check_text(Subject::Output, &(remarks + &shown));
        let output = pipeline.write(module)?;
        self.check_warnings(&output.warnings);
        match wasmprinter::print_bytes(&output.bytes) {
            Ok(wat) => self.check_text(Subject::Wat, &wat),
            Err(error) => self.fail(error.to_string()),
        }
        self.prove(&original, &output.bytes, Plan::default().after(&request, &options))?;
        self.execute(original, &options, &output.bytes)
    }

    fn prove(&mut self, original: &Module, emitted: &[u8], plan: Plan) -> Result<(), Error> {
        for directive in self.all(Kind::Prove) {
            if !proofs::are_possible()? {
                self.report.skipped += 1;
                continue;
            }
            let emitted = Pipeline::new(&Options::default()).read(emitted)?;
            if let Err(error) = proofs::check(directive.text, original, &emitted, plan) {
                self.fail(directive.fail(error));
            }
        }
        Ok(())
    }

    #[cfg(feature = "wasmtime")]
    fn execute(&mut self, original: Module, options: &Options, after: &[u8]) -> Result<(), Error> {
        let wants_before =
            self.directives.iter().any(|d| matches!(d.kind, Kind::Run { before: true, .. }));
        let plain = Options {
            stack_pointer: options.stack_pointer.clone(),
            ..Options::new(crate::Level::O0)
        };
        let before = wants_before.then(|| Pipeline::new(&plain).write(original)).transpose()?;
        let before = before.as_ref().map(|output| &output.bytes[..]);
        self.report.failures.extend(runs::run(self.directives, before, after));
        Ok(())
    }

    #[cfg(not(feature = "wasmtime"))]
    fn execute(&mut self, _: Module, _: &Options, _: &[u8]) -> Result<(), Error> {
        let first = self.directives.iter().find(|d| matches!(d.kind, Kind::Run { .. }));
        let failure = first.map(|run| run.fail("this build lacks the `wasmtime` feature"));
        self.report.failures.extend(failure);
        Ok(())
    }

    fn check_text(&mut self, subject: Subject, text: &str) {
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
                _ => self.same(
                    directive,
                    "the output differs; `--bless` accepts it",
                    &wanted,
                    &found,
                ),
            }
        }
        let code = directives::code(self.source);
        self.report.failures.extend(checks::check(self.directives, &code, subject, text));
    }

    fn same(&mut self, directive: &Directive<'_>, problem: &str, wanted: &str, found: &str) {
        if wanted != found {
            let diff = similar::TextDiff::from_lines(wanted, found);
            let diff = diff.unified_diff().header("expected", "found").to_string();
            self.fail(directive.fail(format!("{problem}\n{diff}")));
        }
    }

    fn blessed(&mut self) -> Option<String> {
        let mut edits = self.edits.take().filter(|edits| !edits.is_empty())?;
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

    /// A remark as a line of the output.
    fn comment(&self, remark: &Remark) -> String {
        let line = remark.source.map(|at| format!("line {}: ", self.line_of(at as usize)));
        format!("; {}{remark}\n", line.unwrap_or_default())
    }

    fn line_of(&self, offset: usize) -> usize {
        1 + self.source.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn check_error(&mut self, error: &Error) {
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
            return self.fail(shown);
        }
        if let Some(idle) = self
            .directives
            .iter()
            .find(|d| !matches!(d.kind, Kind::Passes | Kind::Flags | Kind::Error))
        {
            self.fail(idle.fail("a test that expects an error can check nothing else"));
        }
        for directive in self.all(Kind::Error).filter(|it| !describes(it, &message, line)) {
            self.fail(directive.fail(format!("expected another error than\n{shown}")));
        }
    }

    fn check_warnings(&mut self, warnings: &[Warning]) {
        let fits = |directive: &Directive<'_>, warning: &Warning| {
            let line = warning.source.map(|at| self.line_of(at as usize));
            describes(directive, &warning.message, line)
        };
        let stray = warnings.iter().filter(|w| !self.all(Kind::Warning).any(|d| fits(d, w)));
        let unmet = self.all(Kind::Warning).filter(|d| !warnings.iter().any(|w| fits(d, w)));
        let failures: Vec<_> = (stray.map(|it| format!("unexpected warning: {}", it.message)))
            .chain(unmet.map(|directive| directive.fail("there was no such warning")))
            .collect();
        self.report.failures.extend(failures);
    }
}

/// The rules in a file. An error quotes its line, since a location would be taken for one in the test.
fn read_rules(path: &Path) -> Result<Vec<language::Rule>, Error> {
    let failure = |why| Error::new(ErrorKind::Usage, format!("{}: {why}", path.display()));
    let text = &*std::fs::read_to_string(path).map_err(|why| failure(why.to_string()))?.leak();
    language::compile(text).map_err(|error| match error.location {
        Some(Location::Text { start, end }) => {
            failure(format!("{}, in `{}`", error.message, &text[start..end]))
        }
        _ => failure(error.message),
    })
}

/// Whether a diagnostic has the directive's text, and its line if the directive follows code.
fn describes(directive: &Directive<'_>, message: &str, line: Option<usize>) -> bool {
    message.contains(directive.text) && (!directive.is_trailing || line == Some(directive.line))
}
