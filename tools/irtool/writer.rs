//! Writes every output. The files of one run are replaced whole and together, or not at all.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::host::{self, Stream};
use crate::text::Text;

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_all(&[(path, bytes)])
}

pub fn write_all(outputs: &[(&Path, &[u8])]) -> Result<()> {
    host::write_files(outputs, |bytes| match str::from_utf8(bytes) {
        _ if !host::is_terminal(Stream::Output) => write_stdout(bytes),
        Ok(text) if !text.starts_with('\0') => print(text),
        _ => bail!(
            "will not write a binary module to a terminal; give `-o FILE` or redirect the output"
        ),
    })
}

/// Shows text on standard output.
pub fn print(text: impl Into<Text>) -> Result<()> {
    write_stdout(text.into().to_string().as_bytes())
}

/// A reader that has seen enough, such as `head`, is no error.
fn write_stdout(bytes: &[u8]) -> Result<()> {
    match host::write(Stream::Output, bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}
