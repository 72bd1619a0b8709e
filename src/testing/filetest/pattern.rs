//! The text of one `check:`, with the `{{regex}}`, `[[name:regex]]` and `[[name]]` of LLVM's FileCheck.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::{Regex, escape};
use rustc_hash::FxHashMap;

use super::directives::Occurs;

/// What separates tokens. Names hold much else, as in `$f-2`, `$f#2` and wasm's `$shop::total`.
const DELIMITERS: &str = " ()[]{},;=\"";

/// What `[[name:]]` matches: one value, name, label or number. None ends in a colon.
const TOKEN: &str =
    r#"\$"(?:[^"\\]|\\.)*"|(?:[%$][^ "]|-?\b\w)(?:[^ ()\[\]{},;="]*[^ ()\[\]{},;=":])?"#;

/// What follows the end of a name. It takes a character, so it only ever ends a pattern.
const NAME_END: &str = r#"(?:$|[ ()\[\]{},;="]|:$|: )"#;

/// What each name has captured, or nothing if its directive failed.
pub type Captures = FxHashMap<String, Option<String>>;

/// Why a pattern cannot be looked for.
pub enum Unusable {
    Malformed(String),
    /// It uses a capture of a directive that has failed.
    Orphaned,
}

/// A pattern, with the earlier captures filled in. It never matches across lines.
pub struct Pattern {
    /// How messages spell it.
    pub shown: String,
    matcher: Matcher,
}

enum Matcher {
    Plain(String),
    /// The group `all` is the match, and the group `gN` belongs to the Nth name. A name that comes
    /// again must match the same text again.
    Regex(Regex, Vec<Group>),
}

struct Group {
    name: String,
    /// Whether it is a token with no text before it, so that the match may start in its middle.
    is_loose: bool,
}

pub struct Found {
    pub range: Range<usize>,
    pub captured: Vec<(String, String)>,
}

enum Piece<'a> {
    Text(&'a str),
    Regex(&'a str),
    Define(&'a str, &'a str),
    Use(&'a str),
}

/// Splits a pattern. Brackets that the test's own `code` spells out, as a string may, are plain text.
fn pieces<'a>(text: &'a str, code: &str) -> Vec<Piece<'a>> {
    static SPECIAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{\{(.+?\}*)\}\}|\[\[([A-Za-z_]\w*)(?::(.*?\]*))?\]\]").expect("well formed")
    });
    let (mut pieces, mut done) = (Vec::new(), 0);
    for special in SPECIAL.captures_iter(text).filter(|special| !code.contains(&special[0])) {
        let whole = special.get(0).expect("a match has a range").range();
        pieces.push(Piece::Text(&text[done..whole.start]));
        pieces.push(match [1, 2, 3].map(|group| special.get(group).map(|it| it.as_str())) {
            [_, Some(name), Some("")] => Piece::Define(name, TOKEN),
            [_, Some(name), Some(regex)] => Piece::Define(name, regex),
            [_, Some(name), None] => Piece::Use(name),
            [regex, ..] => Piece::Regex(regex.unwrap_or_default()),
        });
        done = whole.end;
    }
    pieces.extend((done < text.len()).then(|| Piece::Text(&text[done..])));
    pieces
}

/// The names that a pattern captures.
pub fn defined_by<'a>(text: &'a str, code: &str) -> impl Iterator<Item = &'a str> {
    let name = |piece| if let Piece::Define(name, _) = piece { Some(name) } else { None };
    pieces(text, code).into_iter().filter_map(name)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

impl Pattern {
    /// A label never ends in the middle of a name, and nor does the use of a capture.
    pub fn new(
        text: &str,
        code: &str,
        captures: &Captures,
        occurs: Occurs,
    ) -> Result<Pattern, Unusable> {
        let is_label = occurs == Occurs::Label;
        let (pieces, mut shown) = (pieces(text, code), format!("`{text}`"));
        if let ([Piece::Text(_)], false) = (&pieces[..], is_label) {
            return Ok(Pattern { shown, matcher: Matcher::Plain(text.to_owned()) });
        }
        let (mut source, mut end) = (String::new(), "");
        // A name that comes again is only compared afterwards, so a wildcard can hide a match.
        let is_wild = |piece: &Piece<'_>| match piece {
            Piece::Regex(regex) => regex.contains(".*") || regex.contains(".+"),
            _ => false,
        };
        let may_miss =
            matches!(occurs, Occurs::Never | Occurs::Times) && pieces.iter().any(is_wild);
        // Each has a name, a regular expression, and whether text comes just before it.
        let mut groups: Vec<(&str, &str, bool)> = Vec::new();
        let mut follows_text = false;
        for piece in pieces {
            end = "";
            match piece {
                Piece::Text(text) => {
                    source += &escape(text);
                    follows_text = !text.is_empty();
                    if is_label && text.ends_with(is_in_name) {
                        end = NAME_END;
                    } else if text.ends_with(is_digit) {
                        end = r"(?:$|\D)";
                    }
                }
                Piece::Regex(regex) => source += &format!("(?:{})", checked(regex)?),
                Piece::Define(name, regex) => {
                    source += &format!("(?<g{}>{})", groups.len(), checked(regex)?);
                    groups.push((name, regex, follows_text));
                }
                Piece::Use(name) if let Some(&group) = groups.iter().find(|it| it.0 == name) => {
                    if may_miss {
                        let problem =
                            format!("beside a wildcard, a repeated `{name}` could be missed");
                        return Err(Unusable::Malformed(problem));
                    }
                    source += &format!("(?<g{}>{})", groups.len(), group.1);
                    groups.push((name, group.1, follows_text));
                }
                Piece::Use(name) => {
                    let unknown = || Unusable::Malformed(format!("nothing has captured `{name}`"));
                    let value = captures.get(name).ok_or_else(unknown)?;
                    let value = value.as_deref().ok_or(Unusable::Orphaned)?;
                    source += if value.starts_with(is_in_name) { r"\b" } else { "" };
                    source += &escape(value);
                    if value.ends_with(is_in_name) {
                        let is_whole = value.starts_with(['%', '$']) || value.ends_with(is_digit);
                        source += if is_whole { r"\b" } else { "" };
                        end = NAME_END;
                    }
                    shown += &format!(", where `{name}` is `{value}`,");
                }
            }
        }
        let regex = compile(&format!("(?<all>{source}){end}"), text)?;
        let groups = Vec::from_iter(groups.into_iter().map(|(name, regex, follows_text)| Group {
            name: name.to_owned(),
            is_loose: regex == TOKEN && !follows_text,
        }));
        Ok(Pattern {
            shown: shown.replace(",, where", " and"),
            matcher: Matcher::Regex(regex, groups),
        })
    }

    /// The occurrences that lie in `range` of `text`, which do not overlap.
    pub fn matches(&self, text: &str, range: Range<usize>) -> impl Iterator<Item = Found> {
        let mut start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
        let lines = text[start..].split('\n').map(move |line| {
            start += line.len() + 1;
            (start - line.len() - 1, line)
        });
        let in_line = move |(start, line): (usize, &str)| {
            // A wildcard would run past the end, and its match be lost.
            let line = match self.matcher {
                Matcher::Regex(..) => &line[..line.len().min(range.end - start)],
                Matcher::Plain(_) => line,
            };
            let found = self.in_line(line, range.start.saturating_sub(start)).into_iter();
            found.map(move |it| Found { range: start + it.range.start..start + it.range.end, ..it })
        };
        (lines.take_while(move |line| line.0 < range.end).flat_map(in_line))
            .filter(move |found| found.range.end <= range.end)
    }

    fn in_line(&self, line: &str, mut from: usize) -> Vec<Found> {
        let (regex, names) = match &self.matcher {
            Matcher::Regex(regex, names) => (regex, names),
            Matcher::Plain(text) => {
                let ranges = line[from..].match_indices(text).map(|(at, _)| from + at);
                let splits_number =
                    |end: usize| text.ends_with(is_digit) && line[end..].starts_with(is_digit);
                return (ranges.map(|start| start..start + text.len()))
                    .filter(|range| !splits_number(range.end))
                    .map(|range| Found { range, captured: Vec::new() })
                    .collect();
            }
        };
        let mut all = Vec::new();
        while from <= line.len()
            && let Some(groups) = regex.captures_at(line, from)
        {
            let range = groups.name("all").expect("it is not optional").range();
            let group = |(index, group): (usize, &Group)| {
                let own = groups.name(&format!("g{index}")).expect("it is not optional").range();
                let before = line[..own.start].trim_end_matches(|c: char| !DELIMITERS.contains(c));
                let start = if group.is_loose { before.len() } else { own.start };
                (group.name.clone(), line[start..own.end].to_owned())
            };
            let captured = Vec::from_iter(names.iter().enumerate().map(group));
            from = range.start + line[range.start..].chars().next().map_or(1, char::len_utf8);
            if captured.iter().all(|a| captured.iter().all(|b| a.0 != b.0 || a.1 == b.1)) {
                from = from.max(range.end);
                all.push(Found { range, captured });
            }
        }
        all
    }
}

/// A regular expression that is whole, so that it cannot reach out of its group.
fn checked(regex: &str) -> Result<&str, Unusable> {
    compile(regex, regex).map(|_| regex)
}

fn compile(regex: &str, written: &str) -> Result<Regex, Unusable> {
    Regex::new(regex).map_err(|fault| {
        Unusable::Malformed(format!("`{written}` is not a regular expression: {fault}"))
    })
}
