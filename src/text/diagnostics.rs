//! Errors that point at the text, say what was expected, and guess what was meant.

use std::convert::Infallible;

use lalrpop_util::ParseError;

use super::grammar::tokens::{Kind, Span, Token};
use crate::{Error, ErrorKind, Location};

/// The error is boxed to keep results small, since nearly every step of parsing returns one.
pub(super) type Parsed<T> = Result<T, Box<Error>>;

#[cold]
pub(super) fn error(span: Span, message: impl Into<String>) -> Box<Error> {
    let location = Location::Text { start: span.start as usize, end: span.end as usize };
    Box::new(Error::new(ErrorKind::Invalid, message).at(location))
}

#[cold]
pub(super) fn advise(
    span: Span,
    message: impl Into<String>,
    help: impl Into<String>,
) -> Box<Error> {
    Box::new(error(span, message).with_help(help))
}

/// Says that the text at `span` is no `noun`, and suggests the nearest that is.
#[cold]
pub(super) fn unknown<'a>(
    text: &str,
    span: Span,
    noun: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Box<Error> {
    let mut error = error(span, format!("unknown {noun} `{}`", span.of(text)));
    error.help = suggestion(span.of(text), known);
    error
}

fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    nearest(word, known).map(|meant| format!("did you mean `{meant}`?"))
}

/// The candidate that `word` is most likely a misspelling of, if any is close. The order of the
/// candidates does not matter.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 200;
    let tolerance = (word.len() / 3).max(1);
    let comparable = |candidate: &&str| {
        word.len() <= LONGEST_COMPARED && word.len().abs_diff(candidate.len()) <= tolerance
    };
    let score = |candidate: &'a str| {
        (strsim::osa_distance(word, candidate), !candidate.starts_with(word), candidate)
    };
    let (distance, _, best) = candidates.into_iter().filter(comparable).map(score).min()?;
    (distance <= tolerance).then_some(best)
}

/// `1 operand`, `2 operands`
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Puts a grammar's complaint into words.
pub(super) fn syntax_error(text: &str, fault: ParseError<u32, Token, Infallible>) -> Box<Error> {
    let (kind, span, expected) = match fault {
        ParseError::UnrecognizedToken { token: (_, token, _), expected } => {
            (token.kind, token.span, expected)
        }
        ParseError::UnrecognizedEof { location: end, expected } => {
            (Kind::Newline, Span { start: end, end }, expected)
        }
        _ => unreachable!("a grammar that reads a list from an outside lexer has no other errors"),
    };
    let found = match (kind, span.of(text)) {
        (Kind::Invalid, "{") => return error(span, "this `{` is never closed"),
        (Kind::Invalid, found) if found.starts_with('"') || found.starts_with("$\"") => {
            return error(span, "this string does not end on its line");
        }
        (Kind::Invalid, found) if found.starts_with(['/', '#']) => {
            return advise(span, format!("unexpected `{found}`"), "a comment starts with `;`");
        }
        (Kind::Invalid, found) => {
            return error(span, format!("unexpected `{}`", found.escape_debug()));
        }
        (Kind::Newline, _) => "the end of the line".to_owned(),
        (Kind::Body, _)
            if text[..span.start as usize].trim_end_matches([' ', '\t']).ends_with('\n') =>
        {
            let brace = Span { end: span.start + 1, ..span };
            return error(brace, "a body must open on the line of its `func`");
        }
        (Kind::Body, _) => "`{`".to_owned(),
        (_, found) => format!("`{}`", found.trim_end()),
    };
    let span = if kind == Kind::Body { Span { end: span.start + 1, ..span } } else { span };
    let mut error = error(span, format!("expected {}, found {found}", alternatives(&expected)));
    if kind == Kind::Word {
        let keywords = expected.iter().filter_map(|name| name.strip_prefix('"')?.strip_suffix('"'));
        error.help = suggestion(span.of(text), keywords.filter(|keyword| keyword.len() > 2));
    }
    let line_before = text[..span.start as usize].rsplit('\n').next().unwrap_or_default();
    if let Some((result, "")) = line_before.trim().split_once('=')
        && result.starts_with('%')
    {
        let written = span.of(text);
        match kind {
            Kind::Value => {
                let help = format!(
                    "the IR has no copies: write `{written}` wherever you would use `{}`",
                    result.split(':').next().unwrap_or(result).trim()
                );
                error.help = Some(help);
            }
            Kind::Number => {
                let ty = if written.contains('.') { "f64" } else { "i32" };
                error.help =
                    Some(format!("give the constant a type, as in `{ty}.const {written}`"));
            }
            _ => {}
        }
    }
    if !line_before.contains('(') && expected.iter().any(|terminal| terminal == "\")\"") {
        error.help.get_or_insert("a `(` on an earlier line is still open".to_owned());
    }
    error
}

fn alternatives(terminals: &[String]) -> String {
    let expects = |terminal: &str| terminals.iter().any(|other| other == terminal);
    let describe = |terminal: &String| match terminal.as_str() {
        "NEWLINE" => Some("the end of the line".to_owned()),
        "VALUE" => Some("a %value".to_owned()),
        "NAME" => Some("a $name".to_owned()),
        // Only a block may be named like a constant.
        "WORD" if expects("CONSTANT") => Some("a block".to_owned()),
        "CONSTANT" if !expects("WORD") => Some("a constant".to_owned()),
        "WORD" => Some("a word".to_owned()),
        "NUMBER" => Some("a number".to_owned()),
        "STRING" => Some("a string".to_owned()),
        "BODY" => Some("`{`".to_owned()),
        // The terminals for operators are words too.
        _ => terminal.starts_with('"').then(|| terminal.replace('"', "`")),
    };
    let mut words: Vec<String> = terminals.iter().filter_map(describe).collect();
    match words.pop() {
        None => "nothing more".to_owned(),
        Some(only) if words.is_empty() => only,
        Some(last) => format!("{} or {last}", words.join(", ")),
    }
}
