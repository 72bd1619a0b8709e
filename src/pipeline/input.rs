//! Tells the input formats apart by their content.

use crate::ir::{GlobalId, Module};
use crate::text::nearest;
use crate::{Error, ErrorKind, Location};

/// The ways to write down a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The binary format.
    Wasm,
    /// WebAssembly's text format.
    Wat,
    /// The textual IR.
    Ir,
}

impl Format {
    /// The format that `input` is meant to be in, or why it cannot be in any.
    pub fn of(input: &[u8]) -> Result<Format, Error> {
        let invalid = |message: &str| Error::new(ErrorKind::Invalid, message);
        match input {
            [] => return Err(invalid("the input is empty")),
            [0, ..] => return Ok(Format::Wasm),
            [0x1f, 0x8b, ..] => {
                let error = invalid("the input is gzip-compressed").at(Location::Binary(0));
                return Err(error.with_help("decompress it with `gunzip` first"));
            }
            _ => {}
        }
        // A comment starts with `;` in both text formats, and only WebAssembly's starts with `(`.
        let text = as_text(input)?.trim_start_matches(BOM);
        let mut lines = text.split(['\n', '\r']).map(str::trim_start);
        match lines.find_map(|line| line.chars().next().filter(|&first| first != ';')) {
            Some('(') => Ok(Format::Wat),
            Some('<') => Err(invalid("the input is HTML or XML, not WebAssembly")
                .at(Location::Binary(0))
                .with_help("a download may have fetched a web page in place of the module")),
            Some(_) => Ok(Format::Ir),
            None => Err(invalid("the input holds only white space and comments")),
        }
    }
}

pub(super) const BOM: char = '\u{feff}';

pub(super) fn as_text(input: &[u8]) -> Result<&str, Error> {
    std::str::from_utf8(input).map_err(|error| {
        Error::new(ErrorKind::Invalid, "the input is neither binary WebAssembly nor UTF-8 text")
            .at(Location::Binary(error.valid_up_to()))
    })
}

pub(super) fn parse_ir(input: &[u8]) -> Result<Module, Error> {
    crate::text::parse(as_text(input)?)
}

/// The global with this debug name, export name or index.
pub(super) fn find_global(module: &Module, name: &str) -> Result<GlobalId, Error> {
    let name = name.strip_prefix('$').unwrap_or(name);
    let named = module.globals.iter().filter_map(|(id, global)| Some((global.name.as_ref()?, id)));
    let exports = module.exports.iter().filter(|export| export.space == crate::ir::Space::Global);
    let names = named.chain(exports.map(|export| (&export.name, GlobalId::from_u32(export.index))));
    let names: Vec<_> = names.collect();
    let by_name = names.iter().find(|named| named.0 == name).map(|named| named.1);
    by_name.or_else(|| module.globals.keys().nth(name.parse().ok()?)).ok_or_else(|| {
        let message = format!("there is no global `{name}` to use as the stack pointer");
        let help = match nearest(name, names.iter().map(|named| named.0.as_str())) {
            Some(near) => format!("did you mean `{near}`?"),
            None if module.globals.is_empty() => "the module has no globals".to_owned(),
            None => format!("give a name, or an index below {}", module.globals.len()),
        };
        Error::new(ErrorKind::Usage, message).with_help(help)
    })
}
