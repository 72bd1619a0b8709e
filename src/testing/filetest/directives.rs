//! Finds the directives in a filetest's comments.

use std::ops::Range;

use super::Report;
use crate::ir::Op;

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
    /// Later, and it starts a section.
    Label,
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
    Prove,
    Error,
    Warning,
}

const KINDS: &[(&str, Kind)] = &[
    ("passes", Kind::Passes),
    ("flags", Kind::Flags),
    ("check", Kind::Check(Subject::Output, Occurs::Later)),
    ("check-label", Kind::Check(Subject::Output, Occurs::Label)),
    ("check-next", Kind::Check(Subject::Output, Occurs::NextLine)),
    ("check-not", Kind::Check(Subject::Output, Occurs::Never)),
    ("check-count", Kind::Check(Subject::Output, Occurs::Times)),
    ("wat", Kind::Check(Subject::Wat, Occurs::Later)),
    ("wat-label", Kind::Check(Subject::Wat, Occurs::Label)),
    ("wat-next", Kind::Check(Subject::Wat, Occurs::NextLine)),
    ("wat-not", Kind::Check(Subject::Wat, Occurs::Never)),
    ("wat-count", Kind::Check(Subject::Wat, Occurs::Times)),
    ("expect", Kind::Expect(Subject::Output)),
    ("expect-wat", Kind::Expect(Subject::Wat)),
    ("unchanged", Kind::Unchanged),
    ("run", Kind::Run { before: true, after: true }),
    ("run-before", Kind::Run { before: true, after: false }),
    ("run-after", Kind::Run { before: false, after: true }),
    ("prove", Kind::Prove),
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

/// The directives that are well formed. `report` is told of the others, and of near misses.
pub fn parse<'a>(source: &'a str, report: &mut Report) -> Vec<Directive<'a>> {
    let mut directives: Vec<Directive<'_>> = Vec::new();
    let (mut end, mut stray_end) = (0, None);
    for (line, text) in (1..).zip(source.split_inclusive('\n')) {
        let start = end;
        end += text.len();
        let mut fail = |message| report.failures.push(format!("line {line}: {message}"));
        let (code, comment) = text.split_at(comment_start(text));
        if comment.starts_with(QUOTE) {
            match directives.last_mut() {
                Some(Directive { kind: Kind::Expect(_), quoted, .. }) if quoted.end == start => {
                    quoted.end = end
                }
                _ if stray_end.replace(end) == Some(start) => {}
                _ => fail(format!("`{QUOTE}` must follow `expect:` or `expect-wat:`")),
            }
            continue;
        }
        let comment = comment.trim_start_matches(';').trim();
        let bare = (comment == "unchanged").then_some((comment, ""));
        let parts = comment.split_once(':').or(bare);
        let (word, text) = parts.map_or(("", ""), |(word, text)| (word, text.trim()));
        match kind_named(word) {
            Ok(Some(kind))
                if !text.is_empty()
                    || matches!(kind, Kind::Passes | Kind::Expect(_) | Kind::Unchanged | Kind::Prove) =>
            {
                let is_trailing = !code.trim_start_matches('\u{feff}').trim().is_empty();
                directives.push(Directive { kind, text, line, is_trailing, quoted: end..end });
            }
            Ok(Some(_)) => fail(format!("`{word}:` needs text after it")),
            Ok(None) => report.warnings.extend(resembled(comment).map(|name| {
                format!("line {line}: this comment checks nothing; to be a directive, it must start with `{name}:`")
            })),
            Err(message) => fail(message),
        }
    }
    directives
}

/// The source without its comments.
pub fn code(source: &str) -> String {
    source.lines().flat_map(|line| [&line[..comment_start(line)], "\n"]).collect()
}

/// The directive that a comment was probably meant to be: one without its colon, spelled with
/// two slips, or behind other text.
fn resembled(comment: &str) -> Option<&'static str> {
    let names = || KINDS.iter().map(|named| named.0);
    let hides = |name: &&str| {
        let is_it =
            |part: &str| part.trim_start().strip_prefix(name).is_some_and(|it| it.starts_with(':'));
        comment.split(';').skip(1).any(is_it)
    };
    let comment = comment.trim_start_matches(['/', '#', ' ']);
    let is_in_word = |c: char| c.is_alphabetic() || c == '-' || c == '_';
    let (word, rest) = comment.split_at(comment.find(|c| !is_in_word(c)).unwrap_or(comment.len()));
    let (word, rest) = (word.to_lowercase().replace('_', "-"), rest.trim());
    let is_code = |word: &str| word.contains(['%', '$', '=', '(']) || Op::from_name(word).is_some();
    let is_prose = rest.contains('`')
        || rest.len() > 1 && rest.ends_with('.')
        || rest.split_whitespace().count() > 2 && !rest.split_whitespace().take(2).any(is_code);
    let slips = |name: &str| match (rest.starts_with(':'), name.contains('-')) {
        (true, true) => Some(2),
        (true, false) => Some(1),
        (false, true) => Some(1),
        (false, false) => (!is_prose).then_some(0),
    };
    let near = names().filter_map(|name| {
        let distance = strsim::osa_distance(&word, name);
        (distance <= slips(name)?).then_some((distance, name))
    });
    near.min().map(|best| best.1).or_else(|| names().find(hides))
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
    // Released filetests may have comments that start with `proved:`.
    if is_near && near != "prove" {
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
