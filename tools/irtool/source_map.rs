//! Carries a source map over to the optimized module.
//!
//! A map for WebAssembly has one line, whose columns are offsets in the file. Each instruction of
//! the output takes the entry that covers the instruction it came from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use irtool::Output;
use irtool::internal::Format;
use serde_json::{Map, Value};
use sourcemap::{RawToken, SourceMap};
use wasm_encoder::{CustomSection, Encode, Section};
use wasmparser::{Parser, Payload};

use crate::files::{self, Input};

const URL_SECTION: &str = "sourceMappingURL";
const EMPTY: &str = r#"{"version":3,"sources":[],"names":[],"mappings":""}"#;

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
    /// Without a URL, the output says what the input said, as wasm-opt's does.
    #[arg(skip)]
    pub keeps_url: bool,
}

pub struct Rewriter<'a> {
    map: SourceMap,
    /// The same, of which all but the mappings is written again.
    fields: Map<String, Value>,
    path: &'a Path,
    /// The content of the section that points to the map.
    pointer: Option<Vec<u8>>,
}

impl<'a> Rewriter<'a> {
    /// Reads the input's map, if an output map is wanted. With none, nothing is mapped.
    pub fn new(args: &'a Args, module: &Input, format: Format) -> Result<Option<Rewriter<'a>>> {
        let Some(path) = &args.output_source_map else { return Ok(None) };
        ensure!(
            module.is_binary() && format == Format::Wasm,
            "a source map counts bytes in a binary, so the input and the output must be binary"
        );
        let old = args.input_source_map.as_deref().map(Input::read).transpose()?;
        let json = old.as_ref().map_or(EMPTY.as_bytes(), |old| &old.bytes);
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let read = || anyhow::Ok((SourceMap::from_slice(json)?, serde_json::from_slice(json)?));
        let name = old.as_ref().map_or("", |old| &old.name);
        let (map, fields) = read().with_context(|| format!("{name} is not a source map"))?;

        let spell = |url: &str| {
            let mut data = Vec::new();
            url.encode(&mut data);
            data
        };
        let pointer = match &args.output_source_map_url {
            Some(url) => Some(spell(url)),
            None if args.keeps_url => {
                files::custom_section(&module.bytes, URL_SECTION).map(<[u8]>::to_vec)
            }
            None => Some(spell(&path.file_name().unwrap_or_default().to_string_lossy())),
        };
        Ok(Some(Rewriter { map, fields, path, pointer }))
    }

    /// Points the module to its new map, and returns that with its path.
    pub fn finish(mut self, output: &mut Output) -> Result<(PathBuf, Vec<u8>)> {
        let mut json = Vec::new();
        translate(&self.map, output).to_writer(&mut json)?;
        let mappings = serde_json::from_slice::<Value>(&json)?["mappings"].take();
        self.fields.insert("mappings".into(), mappings);

        // The section that pointed to the old map is replaced, not lost.
        output.warnings.retain(|warning| !warning.message.contains(URL_SECTION));
        if let Some(data) = self.pointer {
            CustomSection { name: URL_SECTION.into(), data: data.into() }
                .append_to(&mut output.bytes);
        }
        Ok((self.path.to_owned(), serde_json::to_vec(&self.fields)?))
    }
}

/// Each function starts an entry of its own, so that no code is taken for its neighbour's.
fn translate(old: &SourceMap, output: &Output) -> SourceMap {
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
    let (mut tokens, mut rest) = (Vec::new(), &output.positions[..]);
    for payload in Parser::new(0).parse_all(&output.bytes).flatten() {
        let Payload::CodeSectionEntry(body) = payload else { continue };
        let own = rest.partition_point(|position| u64::from(position.0) < body.range().end);
        let moved = rest.split_off(..own).into_iter().flatten().map(|&(offset, old_offset)| {
            let token = old.lookup_token(0, old_offset).map_or(unmapped, |t| t.get_raw_token());
            RawToken { dst_col: offset, ..token }
        });
        let mut moved = Vec::from_iter(moved);
        moved.dedup_by_key(|token| (token.src_id, token.src_line, token.src_col, token.name_id));
        tokens.push(RawToken {
            dst_col: body.range().start as u32,
            ..*moved.first().unwrap_or(&unmapped)
        });
        tokens.extend(moved.into_iter().skip(1));
    }
    let (names, sources) = (old.names().map(Into::into), old.sources().map(Into::into));
    SourceMap::new(None, tokens, names.collect(), sources.collect(), None)
}
