//! Reads inputs and writes outputs. `-` stands for a standard stream.

use std::fs;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use irtool::pipeline::Format;

use crate::report::InputError;

/// The content of an input, and what messages call it.
#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub bytes: Arc<Vec<u8>>,
}

impl Input {
    pub fn read(path: &Path) -> Result<Input> {
        let (name, bytes) = if is_stream(path) {
            let mut bytes = Vec::new();
            ("<stdin>".to_owned(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (path.display().to_string(), fs::read(path))
        };
        let bytes = Arc::new(bytes.with_context(|| format!("cannot read {name}"))?);
        Ok(Input { name, bytes })
    }

    pub fn is_binary(&self) -> bool {
        matches!(Format::of(&self.bytes), Ok(Format::Wasm))
    }

    /// An error that will be shown with this input's name and, for text, the line at fault.
    pub fn blame(&self, error: irtool::Error) -> anyhow::Error {
        InputError { input: self.clone(), error }.into()
    }
}

pub fn is_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// The format that an output's extension asks for.
pub fn output_format(path: &Path) -> Format {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("wat") => Format::Wat,
        Some("ir") => Format::Ir,
        _ => Format::Wasm,
    }
}

/// Writes a binary module as it is, or as WebAssembly text.
pub fn write_module(path: &Path, binary: &[u8], format: Format) -> Result<()> {
    if format == Format::Wat {
        return write(path, wasmprinter::print_bytes(binary)?.as_bytes());
    }
    if is_stream(path) && io::stdout().is_terminal() {
        bail!(
            "will not write a binary module to a terminal; give `-o FILE` or redirect the output"
        );
    }
    write(path, binary)
}

/// Replaces a file whole, or leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    if is_stream(path) {
        return print(bytes);
    }
    replace(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        // A device or a pipe is written to, not replaced.
        return fs::write(path, bytes);
    }
    // So is a symbolic link.
    let path =
        if existing.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let create = |path: &Path| fs::File::create_new(path);
    let mut file = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), create)?;
    file.as_file_mut().write_all(bytes)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.persist(path)?;
    Ok(())
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}
