//! What can go wrong, and what is only worth a warning.

use std::fmt;

/// Why a module could not be read, optimized or written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Error {
    /// Whose fault it is.
    pub kind: ErrorKind,
    /// The cause.
    pub message: String,
    /// Where in the input it lies.
    pub location: Option<Location>,
    /// What to do about it.
    pub help: Option<String>,
}

/// The classes of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is not a well-formed, valid module.
    Invalid,
    /// The input needs something that irtool or the target lacks.
    Unsupported,
    /// The options make no sense.
    Usage,
    /// A bug in irtool.
    Internal,
}

/// A place in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// A byte offset in a binary module.
    Binary(usize),
    /// A byte range in text.
    #[allow(missing_docs)]
    Text { start: usize, end: usize },
}

/// Something suspicious that does not stop the run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// What was seen.
    pub message: String,
    /// The function that it was seen in.
    pub func: Option<String>,
    /// The byte offset in the binary module or the `.ir` text.
    pub source: Option<u32>,
}

impl Warning {
    /// A warning about the module as a whole.
    pub fn new(message: impl Into<String>) -> Warning {
        Warning { message: message.into(), func: None, source: None }
    }
}

impl Error {
    /// An error with no location.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into(), location: None, help: None }
    }

    /// This error, at a place.
    pub fn at(self, location: Location) -> Error {
        Error { location: Some(location), ..self }
    }

    /// This error, with advice.
    pub fn with_help(self, help: impl Into<String>) -> Error {
        Error { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match self.location {
            Some(Location::Binary(offset)) => write!(f, " (at offset {offset:#x})"),
            Some(Location::Text { start, .. }) => write!(f, " (at byte {start})"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}
