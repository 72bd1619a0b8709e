//! Matches `check:` and `wat:` directives against text.

use std::ops::Range;

use super::directives::{Directive, Kind, Occurs, Subject};

/// Applies, in order, the patterns that are about `subject`.
pub fn check(directives: &[Directive<'_>], subject: Subject, text: &str) -> Result<(), String> {
    let lines: Vec<_> = text.lines().map(squeeze).collect();
    let squeezed = lines.join("\n");
    let line_of = |offset: usize| squeezed[..offset].matches('\n').count();
    let fail = |directive: &Directive<'_>, problem: &str, offset: usize| {
        Err(directive.fail(format!("{problem}\n{}", listing(text, line_of(offset)))))
    };
    let mut cursor = 0;
    let mut forbidden: Vec<&Directive<'_>> = Vec::new();
    let exclude = |forbidden: &mut Vec<&Directive<'_>>, gap: Range<usize>| {
        forbidden.drain(..).try_for_each(|directive| {
            match matches(&squeezed, gap.start, &squeeze(directive.text)).next() {
                Some(found) if found.end <= gap.end => {
                    fail(directive, &format!("`{}` must not occur", directive.text), found.start)
                }
                _ => Ok(()),
            }
        })
    };
    for directive in directives {
        let pattern = squeeze(directive.text);
        match directive.kind {
            Kind::Check(about, _) if about != subject => {}
            Kind::Check(_, Occurs::Never) => forbidden.push(directive),
            Kind::Check(_, Occurs::Times) => {
                let parts = pattern
                    .split_once(' ')
                    .and_then(|(count, rest)| Some((count.parse::<usize>().ok()?, rest)));
                let (wanted, pattern) =
                    parts.ok_or_else(|| directive.fail("expected a number, then a pattern"))?;
                let found = matches(&squeezed, 0, pattern).count();
                if found != wanted {
                    return fail(
                        directive,
                        &format!("`{pattern}` occurs {found} times, not {wanted}"),
                        0,
                    );
                }
            }
            Kind::Check(_, occurs) => {
                let is_next = occurs == Occurs::NextLine;
                let line_end =
                    squeezed[cursor..].find('\n').map_or(squeezed.len(), |at| cursor + at);
                let found =
                    matches(&squeezed, if is_next { line_end } else { cursor }, &pattern).next();
                let Some(found) =
                    found.filter(|found| !is_next || line_of(found.start) == line_of(cursor) + 1)
                else {
                    let place = if is_next { "on the line after" } else { "from" };
                    return fail(
                        directive,
                        &format!("`{pattern}` is not found {place} the mark"),
                        cursor,
                    );
                };
                exclude(&mut forbidden, cursor..found.start)?;
                cursor = found.end;
            }
            _ => {}
        }
    }
    exclude(&mut forbidden, cursor..squeezed.len())
}

fn squeeze(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The occurrences from `start` on. One that ends in the middle of a number does not count.
fn matches<'a>(
    text: &'a str,
    start: usize,
    pattern: &'a str,
) -> impl Iterator<Item = Range<usize>> + 'a {
    let is_digit = |c: char| c.is_ascii_digit();
    let ranges = text[start..]
        .match_indices(pattern)
        .map(move |(at, _)| start + at..start + at + pattern.len());
    ranges.filter(move |range| {
        !(pattern.ends_with(is_digit) && text[range.end..].starts_with(is_digit))
    })
}

/// `text` with one line marked.
fn listing(text: &str, marked: usize) -> String {
    let line = |(index, line)| format!("{} {line}", if index == marked { '>' } else { ' ' });
    text.lines().enumerate().map(line).collect::<Vec<_>>().join("\n")
}
