//! Errors and warnings as people read them.

use std::fmt;
use std::sync::OnceLock;

use anyhow::Result;
use codespan_reporting::diagnostic::{Diagnostic, Label, Severity};
use codespan_reporting::files::SimpleFile;
use codespan_reporting::term::termcolor::Buffer;
use codespan_reporting::term::{self, Config};
use irtool::{Error, ErrorKind, Location, Warning};

use crate::files::Input;
use crate::host::{self, Stream};
use crate::text::{escape, use_colour};

/// The exit status for a bug in irtool: `EX_SOFTWARE`.
const INTERNAL_ERROR: u8 = 70;

/// A longer source line, as in minified text, is not shown.
const LONGEST_LINE: usize = 400;

/// Where in irtool's source the first panic was.
static PANIC_SITE: OnceLock<String> = OnceLock::new();

/// An error of the library, with the input that it is about.
#[derive(Debug)]
pub struct InputError {
    pub input: Input,
    pub error: Error,
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.input.name, self.error)
    }
}

impl std::error::Error for InputError {}

/// Keeps panics quiet until they are reported as internal errors, unless a backtrace is wanted.
pub fn record_panics() {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANIC_SITE.get_or_init(|| panic.location().map(ToString::to_string).unwrap_or_default());
        // Nothing will catch it, so this is the last chance.
        if cfg!(panic = "abort") {
            let cause = panic.payload_as_str().unwrap_or("no message");
            failure(&Error::new(ErrorKind::Internal, format!("irtool panicked: {cause}")).into());
        }
        if host::variable("RUST_BACKTRACE").is_some_and(|value| value != "0") {
            default_hook(panic);
        }
    }));
}

pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    irtool::internal::catch_panic(|| "irtool".to_owned(), work)?
}

/// Shows an error, and returns the exit status that goes with it.
pub fn failure(failure: &anyhow::Error) -> u8 {
    let (input, error) = match (failure.downcast_ref(), failure.downcast_ref::<Error>()) {
        (Some(InputError { input, error }), _) => (Some(input), error.clone()),
        (_, Some(error)) => (None, error.clone()),
        _ => (None, Error::new(ErrorKind::Invalid, format!("{failure:#}"))),
    };
    let mut notes = Vec::from_iter(error.help.map(|help| format!("help: {help}")));
    if error.kind != ErrorKind::Internal {
        let input = input.filter(|_| error.kind != ErrorKind::Usage);
        show(Severity::Error, input, error.message, error.location, notes);
        return 1;
    }
    notes.extend(PANIC_SITE.get().map(|site| format!("note: the panic was at {site}")));
    notes.push("note: this is a bug in irtool, and no output was written".to_owned());
    notes.push("help: `--verify-each` and `--bisect-limit` narrow it down".to_owned());
    let message = format!("internal error: {}", error.message);
    show(Severity::Error, input, message, error.location, notes);
    INTERNAL_ERROR
}

pub fn warning(input: &Input, warning: &Warning) {
    let mut message = warning.message.clone();
    message.extend(warning.func.iter().map(|func| format!(", in function `{func}`")));
    let location = warning.source.map(|offset| match offset as usize {
        offset if input.is_binary() => Location::Binary(offset),
        start => Location::Text { start, end: start },
    });
    show(Severity::Warning, Some(input), message, location, Vec::new());
}

fn show(
    severity: Severity,
    input: Option<&Input>,
    message: String,
    location: Option<Location>,
    notes: Vec<String>,
) {
    let mut diagnostic =
        Diagnostic::new(severity).with_notes_iter(notes.iter().map(|note| escape(note)));
    let mut config = Config::default();
    let name = input.map_or("", |input| &input.name);
    let (mut text, mut span) = ("", None);
    let message = match (input, location) {
        (Some(input), Some(Location::Text { start, end })) => {
            let whole = std::str::from_utf8(&input.bytes).unwrap_or_default();
            text = whole.trim_start_matches('\u{feff}');
            let [start, end] = [start, end]
                .map(|at| text.floor_char_boundary(at.saturating_sub(whole.len() - text.len())));
            let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
            if text[line_start..].lines().next().is_some_and(|line| line.len() > LONGEST_LINE) {
                config.display_style = term::DisplayStyle::Medium;
            }
            let end = if end > start { end } else { start + word_length(&text[start..]) };
            let mark = whole.len() - text.len();
            span = Some(mark + start..mark + end);
            // Half of a line's end would be escaped, where the whole is not.
            let [start, end] =
                [start, end].map(|at| escape(text[..at].trim_end_matches('\r')).len());
            diagnostic.labels.push(Label::primary((), start..end));
            message
        }
        (Some(_), Some(Location::Binary(offset))) => {
            format!("{name}: {message} (at offset {offset:#x})")
        }
        (Some(_), _) => format!("{name}: {message}"),
        (None, _) => message,
    };
    diagnostic.message = escape(&message);
    let lines = [&[diagnostic.message.clone()], &diagnostic.notes[..]].concat();
    host::diagnose(severity == Severity::Error, &lines.join("\n"), span);
    if diagnostic.labels.is_empty() {
        config.display_style = term::DisplayStyle::Medium;
    }
    let mut buffer = if use_colour(Stream::Error) { Buffer::ansi() } else { Buffer::no_color() };
    let file = SimpleFile::new(escape(name), escape(text));
    // With standard error gone, there is nowhere left to complain.
    let _ = term::emit_to_write_style(&mut buffer, &config, &file, &diagnostic);
    let _ = host::write(Stream::Error, buffer.as_slice());
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| c.is_whitespace() || "(),:".contains(c)).unwrap_or(text.len())
}

/// Writes text that is already fit for a terminal to standard error.
pub fn verbatim(text: &str) {
    let _ = host::write(Stream::Error, text.as_bytes());
}

/// Writes to standard error, if it is still there.
pub fn note(text: impl fmt::Display) {
    let _ = host::write(Stream::Error, (escape(&text.to_string()) + "\n").as_bytes());
}
