//! Finds the directives in a filetest's comments.

use std::ops::Range;

/// Which text a directive looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The IR after the passes, or what a back-end stage prints.
    Output,
    /// The emitted module.
    Wat,
}

/// How a pattern must occur.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occurs {
    Later,
    NextLine,
    Never,
    Times,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Passes,
    Flags,
    Check(Subject, Occurs),
    Expect(Subject),
    Unchanged,
    Run { before: bool, after: bool },
    Error,
    Warning,
}

const KINDS: &[(&str, Kind)] = &[
    ("passes", Kind::Passes),
    ("flags", Kind::Flags),
    ("check", Kind::Check(Subject::Output, Occurs::Later)),
    ("check-next", Kind::Check(Subject::Output, Occurs::NextLine)),
    ("check-not", Kind::Check(Subject::Output, Occurs::Never)),
    ("check-count", Kind::Check(Subject::Output, Occurs::Times)),
    ("wat", Kind::Check(Subject::Wat, Occurs::Later)),
    ("wat-next", Kind::Check(Subject::Wat, Occurs::NextLine)),
    ("wat-not", Kind::Check(Subject::Wat, Occurs::Never)),
    ("wat-count", Kind::Check(Subject::Wat, Occurs::Times)),
    ("expect", Kind::Expect(Subject::Output)),
    ("expect-wat", Kind::Expect(Subject::Wat)),
    ("unchanged", Kind::Unchanged),
    ("run", Kind::Run { before: true, after: true }),
    ("run-before", Kind::Run { before: true, after: false }),
    ("run-after", Kind::Run { before: false, after: true }),
    ("error", Kind::Error),
    ("warning", Kind::Warning),
];

/// What starts each line of a whole-output expectation.
pub const QUOTE: &str = ";|";

#[derive(Clone, Debug)]
pub struct Directive<'a> {
    pub kind: Kind,
    /// What follows the colon.
    pub text: &'a str,
    /// Counted from 1.
    pub line: usize,
    /// Whether it follows code on its line.
    pub is_trailing: bool,
    /// The bytes of the quoted lines below it.
    pub quoted: Range<usize>,
}

impl Directive<'_> {
    /// A failure of this directive.
    pub fn fail(&self, message: impl std::fmt::Display) -> String {
        format!("line {}: {message}", self.line)
    }
}

pub fn parse(source: &str) -> Result<Vec<Directive<'_>>, String> {
    let mut directives: Vec<Directive<'_>> = Vec::new();
    let mut end = 0;
    for (line, text) in (1..).zip(source.split_inclusive('\n')) {
        let start = end;
        end += text.len();
        let (code, comment) = text.split_at(comment_start(text));
        if comment.starts_with(QUOTE) {
            match directives.last_mut() {
                Some(Directive { kind: Kind::Expect(_), quoted, .. }) if quoted.end == start => {
                    quoted.end = end
                }
                _ => {
                    return Err(format!(
                        "line {line}: `{QUOTE}` must follow `expect:` or `expect-wat:`"
                    ));
                }
            }
            continue;
        }
        let comment = comment.trim_start_matches(';').trim();
        let bare = (comment == "unchanged").then_some((comment, ""));
        let Some((word, text)) = comment.split_once(':').or(bare) else { continue };
        let Some(kind) = kind_named(word).map_err(|message| format!("line {line}: {message}"))?
        else {
            continue;
        };
        let is_trailing = !code.trim_start_matches('\u{feff}').trim().is_empty();
        let directive = Directive { kind, text: text.trim(), line, is_trailing, quoted: end..end };
        if directive.text.is_empty()
            && !matches!(kind, Kind::Passes | Kind::Expect(_) | Kind::Unchanged)
        {
            return Err(directive.fail(format!("`{word}:` needs text after it")));
        }
        directives.push(directive);
    }
    Ok(directives)
}

/// A misspelt directive would check nothing in silence, so a near miss is an error.
fn kind_named(word: &str) -> Result<Option<Kind>, String> {
    if let Some(&(_, kind)) = KINDS.iter().find(|named| named.0 == word) {
        return Ok(Some(kind));
    }
    let lower = word.to_lowercase();
    let scored = KINDS.iter().map(|named| (strsim::osa_distance(&lower, named.0), named.0));
    let (distance, near) = scored.min().expect("there are directives");
    let extends = ["check-", "wat-", "run-", "expect-"].iter().any(|stem| lower.starts_with(stem));
    let is_near =
        distance <= usize::from(near.len() > 3) || word == "pass" || extends && !word.contains(' ');
    if is_near {
        Err(format!("unknown directive `{word}:`; did you mean `{near}:`?"))
    } else {
        Ok(None)
    }
}

/// Where the first `;` outside a string is, or the line's length.
fn comment_start(line: &str) -> usize {
    let (mut in_string, mut is_escaped) = (false, false);
    let starts_comment = |byte| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        byte == b';' && !in_string
    };
    line.bytes().position(starts_comment).unwrap_or(line.len())
}
