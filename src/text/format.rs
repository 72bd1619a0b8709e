//! Lays text out as the printer would, changing nothing but white space.
//!
//! It works on tokens, so comments, spellings and the order of declarations survive, and the text
//! need only be grammatical.

use logos::Logos;

use super::diagnostics::Parsed;
use super::grammar::ast::{Entity, Item};
use super::grammar::tokens::Kind;
use super::parse::{parse_body, parse_items};
use crate::Error;

const INDENT: &str = "    ";

/// The text with its spacing and indentation made regular, or its first syntax error.
pub fn format(text: &str) -> Result<String, Error> {
    check_syntax(text).map_err(|error| *error)?;
    let mut layout = Layout::default();
    let mut line_start = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
    let lexed = Kind::lexer(text).spanned();
    let mut tokens = lexed.map(|(kind, span)| (kind.unwrap_or(Kind::Invalid), span)).peekable();
    while let Some((kind, span)) = tokens.next() {
        let next = tokens.peek().map_or(Kind::Newline, |token| token.0);
        match kind {
            Kind::Newline => {
                layout.line_break();
                line_start = span.end;
            }
            Kind::Comment => {
                layout.comment(text[span.clone()].trim_end(), &text[line_start..span.start]);
            }
            Kind::OpenRef => layout.token(kind, "(ref", next),
            _ => layout.token(kind, &text[span], next),
        }
    }
    layout.line_break();
    Ok(layout.out)
}

fn check_syntax(text: &str) -> Parsed<()> {
    for item in parse_items(text)? {
        if let Item::Entity(_, Entity::Func { body: Some(body), .. }) = item {
            parse_body(text, body)?;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Layout<'a> {
    out: String,
    /// The tokens of the line being written.
    line: Vec<(Kind, &'a str)>,
    line_start: usize,
    blank_line_is_due: bool,
    line_break_is_due: bool,
    brackets: usize,
    in_braces: bool,
    in_body: bool,
    in_label: bool,
}

impl<'a> Layout<'a> {
    fn line_break(&mut self) {
        self.blank_line_is_due = self.line.is_empty() && !self.out.is_empty();
        self.line_break_is_due = false;
        if !self.line.is_empty() {
            self.out.push('\n');
            self.line.clear();
        }
    }

    fn start_line(&mut self, depth: usize) {
        if std::mem::take(&mut self.blank_line_is_due) {
            self.out.push('\n');
        }
        self.line_start = self.out.len();
        self.out.push_str(&INDENT.repeat(depth));
    }

    fn depth(&self) -> usize {
        usize::from(self.in_braces) + self.brackets
    }

    /// A comment at the margin stays there, and one that was aligned after code keeps its column.
    fn comment(&mut self, comment: &'a str, text_before: &str) {
        let column = text_before.chars().count();
        if self.line.is_empty() {
            self.start_line(if column == 0 { 0 } else { self.depth() });
        } else {
            let width = self.out[self.line_start..].chars().count();
            let is_aligned = text_before.ends_with("  ");
            let gap = if is_aligned { column.saturating_sub(width) } else { 0 };
            self.out.push_str(&" ".repeat(gap.max(1)));
        }
        self.out.push_str(comment);
        self.line.push((Kind::Comment, comment));
    }

    fn token(&mut self, kind: Kind, text: &'a str, next: Kind) {
        if !self.line.is_empty() && (self.line_break_is_due || kind == Kind::CloseBrace) {
            self.line_break();
        }
        match kind {
            Kind::Close | Kind::CloseBracket => self.brackets -= 1,
            Kind::CloseBrace => (self.in_braces, self.in_body) = (false, false),
            _ => {}
        }
        if self.line.is_empty() {
            let starts_label = self.in_body
                && self.brackets == 0
                && matches!((kind, next), (Kind::Word, Kind::Colon | Kind::Open));
            self.in_label |= starts_label;
            self.start_line(if starts_label { 0 } else { self.depth() });
        } else if self.wants_space(kind) {
            self.out.push(' ');
        }
        self.out.push_str(text);
        match kind {
            Kind::Open | Kind::OpenRef | Kind::OpenBracket => self.brackets += 1,
            Kind::OpenBrace => {
                self.in_body = !matches!(self.line[..], [(_, "rec")]);
                (self.in_braces, self.line_break_is_due) = (true, true);
            }
            Kind::Colon if self.in_label && self.brackets == 0 => {
                (self.in_label, self.line_break_is_due) = (false, true);
            }
            _ => {}
        }
        self.line.push((kind, text));
    }

    fn wants_space(&self, next: Kind) -> bool {
        let is_key = |&(kind, word): &(Kind, &str)| {
            kind == Kind::Word && (self.in_body || word == "pagesize" || word == "order")
        };
        match (&self.line[..], next) {
            (_, Kind::Comma | Kind::Colon | Kind::Close | Kind::CloseBracket) => false,
            ([.., (Kind::Open | Kind::OpenBracket, _)], _) => false,
            ([.., (_, "at")] | [.., (_, "at"), (Kind::Name, _)], Kind::Open) if !self.in_body => {
                true
            }
            ([.., (Kind::Word | Kind::Name, _)], Kind::Open) => false,
            ([.., key], Kind::Equals) | ([.., key, (Kind::Equals, _)], _) => !is_key(key),
            _ => true,
        }
    }
}
