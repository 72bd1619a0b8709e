//! Splits a module into one to ship and one to debug it with, as `emcc -gseparate-dwarf` does.
//!
//! The second is the whole module, so both have their code at the same offsets.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use irtool::Output;
use irtool::internal::{Format, sections};
use sha2::{Digest, Sha256};
use wasm_encoder::{CustomSection, Encode, Module, Section};

/// The length of a UUID, which is what symbol servers look for.
const BUILD_ID_LENGTH: usize = 16;

#[derive(clap::Args, Default)]
#[group(id = "dwarf")]
#[command(next_help_heading = "DWARF")]
pub struct Args {
    /// Write DWARF and names to this file, and point the output to it
    #[arg(long, value_name = "FILE")]
    pub separate_dwarf: Option<PathBuf>,
    /// Where the output says that its DWARF is [default: the file's name]
    #[arg(long, value_name = "URL", requires = "separate_dwarf")]
    pub separate_dwarf_url: Option<String>,
}

impl Args {
    /// Takes DWARF out of the output, and names too unless they are to stay. Returns the other file.
    pub fn split(
        &self,
        output: &mut Output,
        format: Format,
        keep_names: bool,
    ) -> Result<Option<(PathBuf, Vec<u8>)>> {
        let Some(path) = &self.separate_dwarf else { return Ok(None) };
        ensure!(
            format == Format::Wasm && output.bytes.starts_with(&Module::HEADER),
            "`--separate-dwarf` needs the output to be a binary core module"
        );
        let mut whole = std::mem::replace(&mut output.bytes, Module::HEADER.to_vec());
        // A hash, so that builds stay reproducible.
        let hash = Sha256::digest(&whole);
        append(&mut whole, "build_id", &hash[..BUILD_ID_LENGTH]);
        let is_private = |name: &str| name.starts_with(".debug_") || name == "name" && !keep_names;
        let shipped = sections(&whole).filter(|section| !section.custom.is_some_and(is_private));
        shipped.for_each(|section| output.bytes.extend(section.bytes));
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let url = self.separate_dwarf_url.as_deref().unwrap_or(&file_name);
        append(&mut output.bytes, "external_debug_info", url.as_bytes());
        Ok(Some((path.clone(), whole)))
    }
}

/// Adds a custom section that holds one vector of bytes.
fn append(module: &mut Vec<u8>, name: &str, content: &[u8]) {
    let mut data = Vec::new();
    content.encode(&mut data);
    CustomSection { name: name.into(), data: data.into() }.append_to(module);
}
