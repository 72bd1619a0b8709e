//! Text that is fit for a terminal. Whatever an input's names hold, they cannot steer it.

use std::fmt;
use std::sync::LazyLock;

use crate::host::{self, Stream};

/// Spells out the characters that a terminal would obey, but for tabs and the ends of lines.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let is_layout = matches!(character, '\n' | '\t') || text[at..].starts_with("\r\n");
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() && !is_layout || reorders {
            escaped.extend(character.escape_unicode());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Text from a module, fit for a column of this width.
pub fn cut(text: &str, width: usize) -> String {
    let text = escape(&text.replace(['\n', '\t'], " "));
    let mut characters = text.chars();
    let mut kept: String = characters.by_ref().take(width - 1).collect();
    kept.extend(characters.next().map(|last| if characters.next().is_some() { '…' } else { last }));
    kept
}

pub fn use_colour(stream: Stream) -> bool {
    let variable = |name| host::variable(name).unwrap_or_default();
    host::is_terminal(stream) && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

/// A style's code in an ANSI escape sequence.
#[derive(Clone, Copy)]
pub enum Style {
    Bold = 1,
    Red = 31,
    Green = 32,
}

/// Text for standard output, whose only escape sequences are those of [`Text::paint`].
#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn plain(mut self, text: &str) -> Text {
        self.0 += &escape(text);
        self
    }

    /// Adds `text` in a style, if standard output takes colour.
    pub fn paint(mut self, style: Style, text: &str) -> Text {
        static COLOUR: LazyLock<bool> = LazyLock::new(|| use_colour(Stream::Output));
        if !*COLOUR {
            return self.plain(text);
        }
        self.0 += &format!("\x1b[{}m{}\x1b[0m", style as u8, escape(text));
        self
    }
}

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Text {
        Text(escape(text.as_ref()))
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
