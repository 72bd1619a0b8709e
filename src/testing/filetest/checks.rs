//! Matches `check:` and `wat:` directives against text.
//!
//! Labels are found first, and cut the text into sections. A failure does not end the search, but what
//! only makes sense after the failed directive is passed over, so that one mistake is reported once.

use std::ops::Range;

use super::directives::{Directive, Kind, Occurs, Subject};
use super::pattern::{Captures, Found, Pattern, Unusable, defined_by};

/// Applies the patterns that are about `subject`, and returns the failures. The last shows the text.
pub fn check(
    directives: &[Directive<'_>],
    code: &str,
    subject: Subject,
    text: &str,
) -> Vec<String> {
    let own = |directive| match directive {
        &Directive { kind: Kind::Check(about, occurs), .. } if about == subject => {
            Some((occurs, directive))
        }
        _ => None,
    };
    let checks: Vec<Check<'_>> = directives.iter().filter_map(own).collect();
    let squeezed = Vec::from_iter(text.lines().map(squeeze)).join("\n");
    let mut checker =
        Checker { text: &squeezed, code, captures: Captures::default(), failures: Vec::new() };
    let sections = Vec::from_iter(checks.chunk_by(|_, next| next.0 != Occurs::Label));
    let labels = checker.find_labels(&sections);
    let bounds = function_bounds(text, subject);
    for (index, (&section, label)) in sections.iter().zip(&labels).enumerate() {
        let next = labels[index + 1..].iter().flatten().next();
        let end = next.map_or(squeezed.len(), |next| next.range.start);
        match label {
            Some(Found { range, captured }) => {
                let bound = bounds.get(bounds.partition_point(|&bound| bound < range.end));
                let end = bound.map_or(end, |&bound| bound.min(end));
                checker.capture(captured);
                checker.section(&section[1..], range.end..end, range.start..end);
            }
            None if section[0].0 == Occurs::Label => section.iter().for_each(|c| checker.skip(c.1)),
            None => checker.section(section, 0..end, 0..squeezed.len()),
        }
    }
    checker.report(text)
}

type Check<'a> = (Occurs, &'a Directive<'a>);

struct Checker<'a> {
    /// The output, squeezed.
    text: &'a str,
    code: &'a str,
    captures: Captures,
    /// Each with its directive's line, and the offset in `text` to mark, if there is one.
    failures: Vec<(usize, String, Option<usize>)>,
}

impl Checker<'_> {
    fn fail(&mut self, directive: &Directive<'_>, problem: String, mark: Option<usize>) {
        self.failures.push((directive.line, directive.fail(problem), mark));
    }

    fn capture(&mut self, captured: &[(String, String)]) {
        self.captures.extend(captured.iter().cloned().map(|(name, text)| (name, Some(text))));
    }

    /// Notes that a directive has captured nothing.
    fn skip(&mut self, directive: &Directive<'_>) {
        self.captures.extend(defined_by(directive.text, self.code).map(|name| (name.into(), None)));
    }

    fn pattern(&mut self, (occurs, directive): Check<'_>, text: &str) -> Option<Pattern> {
        match Pattern::new(&squeeze(text), self.code, &self.captures, occurs) {
            Ok(pattern) => return Some(pattern),
            Err(Unusable::Malformed(problem)) => self.fail(directive, problem, None),
            Err(Unusable::Orphaned) => {}
        }
        None
    }

    /// Where the label of each section is, if it has one that is found.
    fn find_labels(&mut self, sections: &[&[Check<'_>]]) -> Vec<Option<Found>> {
        let mut cursor = 0;
        let find = |section: &&[Check<'_>]| {
            let label = Some(section[0]).filter(|check| check.0 == Occurs::Label)?;
            let pattern = self.pattern(label, label.1.text)?;
            let all = || pattern.matches(self.text, cursor..self.text.len());
            // An export or a call may name a function before its definition does.
            let opens_function = |found: &Found| {
                let start = self.text[..found.range.start].rfind('\n').map_or(0, |at| at + 1);
                self.text[start..].trim_start_matches('(').starts_with("func ")
            };
            let found = all().find(opens_function).or_else(|| all().next());
            match &found {
                Some(found) => cursor = found.range.end,
                None => self.miss(label, &pattern, cursor),
            }
            found
        };
        sections.iter().map(find).collect()
    }

    fn miss(&mut self, (occurs, directive): Check<'_>, pattern: &Pattern, cursor: usize) {
        let place = if occurs == Occurs::NextLine { "on the line after" } else { "from" };
        let problem = format!("{} is not found {place} the mark", pattern.shown);
        self.fail(directive, problem, Some(cursor));
    }

    /// Applies `checks` in order to `range`. A count looks at `whole`.
    fn section(&mut self, checks: &[Check<'_>], range: Range<usize>, whole: Range<usize>) {
        // After a failure, the place is unknown until something is found again.
        let (mut cursor, mut is_lost) = (range.start, false);
        let mut forbidden = Vec::new();
        for &check @ (occurs, directive) in checks {
            match occurs {
                Occurs::Times => self.count(directive, whole.clone()),
                Occurs::Never | Occurs::NextLine if is_lost => self.skip(directive),
                Occurs::Never => {
                    forbidden.extend(self.pattern(check, directive.text).map(|it| (directive, it)))
                }
                _ => {
                    let found = self.find(check, cursor..range.end);
                    is_lost = found.is_none();
                    let forbidden = std::mem::take(&mut forbidden);
                    let Some(found) = found else {
                        self.skip(directive);
                        continue;
                    };
                    self.exclude(&forbidden, cursor..found.range.start);
                    self.capture(&found.captured);
                    cursor = found.range.end;
                }
            }
        }
        self.exclude(&forbidden, cursor..range.end);
    }

    fn find(&mut self, check: Check<'_>, Range { start, end }: Range<usize>) -> Option<Found> {
        let pattern = self.pattern(check, check.1.text)?;
        let next_line =
            |from: usize| self.text[from..end].find('\n').map_or(end, |at| from + at + 1);
        let range = match check.0 {
            Occurs::NextLine => next_line(start)..next_line(next_line(start)),
            _ => start..end,
        };
        let found = pattern.matches(self.text, range).next();
        if found.is_none() {
            self.miss(check, &pattern, start);
        }
        found
    }

    fn exclude(&mut self, forbidden: &[(&Directive<'_>, Pattern)], gap: Range<usize>) {
        for (directive, pattern) in forbidden {
            if let Some(found) = pattern.matches(self.text, gap.clone()).next() {
                let problem = format!("{} must not occur", pattern.shown);
                self.fail(directive, problem, Some(found.range.start));
            }
        }
    }

    fn count(&mut self, directive: &Directive<'_>, range: Range<usize>) {
        let parts = directive.text.split_once(char::is_whitespace);
        let Some((Ok(wanted), text)) = parts.map(|(count, text)| (count.parse::<usize>(), text))
        else {
            return self.fail(directive, "expected a number, then a pattern".into(), None);
        };
        let Some(pattern) = self.pattern((Occurs::Times, directive), text) else { return };
        let found = pattern.matches(self.text, range.clone()).count();
        if found != wanted {
            let problem = format!("{} occurs {found} times, not {wanted}", pattern.shown);
            self.fail(directive, problem, Some(range.start));
        }
    }

    /// The failures, and then `original` with their lines written beside their marks.
    fn report(mut self, original: &str) -> Vec<String> {
        self.failures.sort_by_key(|failure| failure.0);
        let mut marks = vec![Vec::new(); original.lines().count().max(1)];
        for &(line, _, mark) in &self.failures {
            let row = mark.map(|offset| self.text[..offset].matches('\n').count());
            row.into_iter().for_each(|row| marks[row].push(line.to_string()));
        }
        let margin =
            |lines: &Vec<String>| lines.join(",") + if lines.is_empty() { "" } else { ">" };
        let margins = Vec::from_iter(marks.iter().map(margin));
        let width = margins.iter().map(String::len).max().unwrap_or(0);
        let mut failures = Vec::from_iter(self.failures.into_iter().map(|failure| failure.1));
        if let Some(last) = failures.last_mut().filter(|_| width > 0) {
            for (margin, line) in margins.iter().zip(original.lines()) {
                *last += format!("\n{margin:>width$} {line}").trim_end_matches(' ');
            }
        }
        failures
    }
}

/// The offsets in the squeezed text at which functions start or end, in order.
fn function_bounds(text: &str, subject: Subject) -> Vec<usize> {
    let (opening, closing) =
        if subject == Subject::Wat { ("  (func ", "  )") } else { ("func ", "}") };
    let (mut bounds, mut start) = (Vec::new(), 0);
    for line in text.lines() {
        let end = start + squeeze(line).len();
        bounds.extend(line.starts_with(opening).then_some(start));
        bounds.extend((line == closing).then_some(end));
        start = end + 1;
    }
    bounds
}

fn squeeze(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}
