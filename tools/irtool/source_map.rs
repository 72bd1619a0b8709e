//! Carries a source map over to the optimized module.
//!
//! A map for WebAssembly has one line, whose columns are offsets in the file. Each instruction of
//! the output takes the entry that covers the instruction it came from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use irtool::Output;
use irtool::internal::Format;
use sourcemap::{RawToken, SourceMap};
use wasm_encoder::{CustomSection, Encode, Section};

use crate::files::Input;

const URL_SECTION: &str = "sourceMappingURL";

#[derive(clap::Args, Default)]
#[group(id = "source_maps")]
#[command(next_help_heading = "Source maps")]
pub struct Args {
    /// The source map of the input
    #[arg(long, value_name = "FILE", requires = "output_source_map")]
    pub input_source_map: Option<PathBuf>,
    /// Where to write the source map of the output
    #[arg(long, value_name = "FILE", requires = "input_source_map")]
    pub output_source_map: Option<PathBuf>,
    /// Where the output says that its map is [default: the map's file name]
    #[arg(long, value_name = "URL", requires = "output_source_map")]
    pub output_source_map_url: Option<String>,
}

pub struct Rewriter<'a> {
    map: SourceMap,
    path: &'a Path,
    url: Option<&'a str>,
}

impl<'a> Rewriter<'a> {
    /// Reads the input's map, if an output map is wanted.
    pub fn new(args: &'a Args, module: &Input, format: Format) -> Result<Option<Rewriter<'a>>> {
        let Some(path) = &args.output_source_map else { return Ok(None) };
        let old =
            args.input_source_map.as_ref().context("a source map needs --input-source-map")?;
        ensure!(
            module.is_binary() && format == Format::Wasm,
            "a source map counts bytes in a binary, so the input and the output must be binary"
        );
        let old = Input::read(old)?;
        let json = old.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&old.bytes);
        let map = SourceMap::from_slice(json)
            .with_context(|| format!("{} is not a source map", old.name))?;
        Ok(Some(Rewriter { map, path, url: args.output_source_map_url.as_deref() }))
    }

    /// Points the module to its new map, and returns that with its path.
    pub fn finish(self, output: &mut Output) -> Result<(&'a Path, Vec<u8>)> {
        let mut json = Vec::new();
        translate(&self.map, &output.positions).to_writer(&mut json)?;

        // The section that pointed to the old map is replaced, not lost.
        output.warnings.retain(|warning| !warning.message.contains(URL_SECTION));
        let file_name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let mut data = Vec::new();
        self.url.unwrap_or(&file_name).encode(&mut data);
        CustomSection { name: URL_SECTION.into(), data: data.into() }.append_to(&mut output.bytes);
        Ok((self.path, json))
    }
}

fn translate(old: &SourceMap, positions: &[(u32, u32)]) -> SourceMap {
    const NONE: u32 = u32::MAX;
    let unmapped = RawToken {
        dst_line: 0,
        dst_col: 0,
        src_line: 0,
        src_col: 0,
        src_id: NONE,
        name_id: NONE,
        is_range: false,
    };
    let moved = positions.iter().map(|&(offset, old_offset)| {
        let token = old.lookup_token(0, old_offset).map_or(unmapped, |t| t.get_raw_token());
        RawToken { dst_col: offset, ..token }
    });
    let mut tokens: Vec<RawToken> = moved.collect();
    tokens.dedup_by_key(|token| (token.src_id, token.src_line, token.src_col, token.name_id));

    let names = old.names().map(Into::into).collect();
    // These have the source root joined on already.
    let sources = old.sources().map(Into::into).collect();
    let contents = old.source_contents().map(|text| text.map(Into::into)).collect();
    let mut new = SourceMap::new(None, tokens, names, sources, Some(contents));
    old.ignore_list().for_each(|&source| new.add_to_ignore_list(source));
    new
}
