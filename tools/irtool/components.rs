//! Lets a command that lists one module list those of a component.

use irtool::internal::{Format, component};
use irtool::{Error, ErrorKind};
use wasmparser::Parser;

/// What `list` makes of the input, or of each core module in it under a `comment` that says which.
/// A function that was asked for need only be in one of them.
pub fn each_module(
    input: &[u8],
    comment: &str,
    list: impl Fn(&[u8]) -> Result<String, Error>,
) -> Result<String, Error> {
    let is_component = |binary: &[u8]| Ok(Parser::is_component(binary));
    if Format::of(input)? == Format::Ir || !component::with_binary(input, is_component)? {
        return list(input);
    }
    let results = component::with_binary(input, |binary| {
        component::read_each(binary, |core, _| {
            let heading =
                format!("{comment} core module {}, at offset {:#x}", core.index, core.offset);
            match list(core.bytes) {
                Err(error) if error.kind != ErrorKind::Usage => Err(error),
                result => Ok(result.map(|text| format!("{heading}\n{text}"))),
            }
        })
    })?;
    let listings = Vec::from_iter(results.iter().flatten().map(String::as_str));
    let errors = results.iter().filter_map(|result| result.as_ref().err());
    match errors.min_by_key(|error| error.help.is_none()) {
        Some(error) if listings.is_empty() => Err(error.clone()),
        None if listings.is_empty() => Ok(format!("{comment} the component has no core module\n")),
        _ => Ok(listings.join("\n")),
    }
}
