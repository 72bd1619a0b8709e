//! Reads inputs, and tells formats apart. `-` stands for a standard stream.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use irtool::internal::Format;
use wasmparser::{Parser, Payload};

use crate::host;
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
            ("<stdin>".to_owned(), host::read_stdin())
        } else {
            (path.display().to_string(), host::read_file(path))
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

/// The content of a binary's last custom section with this name.
pub fn custom_section<'a>(binary: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let payloads = Parser::new(0).parse_all(binary).map_while(Result::ok);
    let found = payloads.filter_map(|payload| match payload {
        Payload::CustomSection(section) if section.name() == name => Some(section.data()),
        _ => None,
    });
    found.last()
}

/// The format that an output's extension asks for.
pub fn output_format(path: &Path) -> Format {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("wat") => Format::Wat,
        Some("ir") => Format::Ir,
        _ => Format::Wasm,
    }
}

/// What a file in this format holds, given the output of a run: a binary module, or IR as text.
pub fn content(output: &[u8], format: Format) -> Result<Cow<'_, [u8]>> {
    Ok(match format {
        Format::Wat => wasmprinter::print_bytes(output)?.into_bytes().into(),
        Format::Wasm | Format::Ir => output.into(),
    })
}
