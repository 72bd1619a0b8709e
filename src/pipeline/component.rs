//! Optimizes each core module inside a component, at any depth, and copies everything else.
//!
//! A module keeps its exports and gains no import, so it still fits wherever the component uses it.

use wasm_encoder::{ComponentSectionId, Encode};
use wasmparser::{Validator, WasmFeatures};

use super::sections::{HEADER, sections};
use super::{Options, Output, optimize_module};
use crate::lift::refusal;
use crate::{Error, ErrorKind, Location};

const MODULE: u8 = ComponentSectionId::CoreModule as u8;
const COMPONENT: u8 = ComponentSectionId::Component as u8;

pub fn optimize(input: &[u8], options: &Options) -> Result<Output, Error> {
    if options.track_positions {
        return Err(Error::new(ErrorKind::Unsupported, "a component cannot have a source map"));
    }
    if let Some(name) = options.transformations.iter().find(|name| *name != "translate-exceptions")
    {
        let message =
            format!("`{name}` changes a module's interface, which a component depends on");
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    validate(input).map_err(|error| refusal(input, error))?;
    let mut output = Output::default();
    let open = |binary, offset| (sections(binary), offset, <[u8]>::to_vec(&binary[..HEADER]));
    // For each component that has begun: its remaining sections, its offset, and its bytes so far.
    let mut nest = vec![open(input, 0)];
    while let Some((remaining, offset, bytes)) = nest.last_mut() {
        let Some(section) = remaining.next() else {
            let finished = std::mem::take(bytes);
            nest.pop();
            match nest.last_mut() {
                Some((_, _, outer)) => append_section(outer, COMPONENT, &finished),
                None => output.bytes = finished,
            }
            continue;
        };
        let offset = *offset + section.payload_offset;
        match (section.id, section.custom) {
            (COMPONENT, _) => nest.push(open(section.payload, offset)),
            (MODULE, _) => {
                let module = optimize_inner(section.payload, offset, options, &mut output)?;
                append_section(bytes, MODULE, &module);
            }
            (_, Some(name)) if options.strip.iter().any(|strip| strip == name) => {}
            _ => bytes.extend_from_slice(section.bytes),
        }
    }
    validate(&output.bytes).map_err(|error| {
        Error::new(ErrorKind::Internal, format!("the output component is invalid: {error}"))
    })?;
    Ok(output)
}

/// Optimizes the module at `offset` in the input, and adds its reports to those of the component.
fn optimize_inner(
    module: &[u8],
    offset: usize,
    options: &Options,
    whole: &mut Output,
) -> Result<Vec<u8>, Error> {
    let bisect_limit = options.bisect_limit.map(|n| n.saturating_sub(whole.statistics.steps));
    let fixed_exports = Some("a component's interfaces cannot change");
    let options = Options { bisect_limit, fixed_exports, ..options.clone() };
    let output = optimize_module(module, &options).map_err(|error| match error.location {
        Some(Location::Binary(inner)) => error.at(Location::Binary(offset + inner)),
        _ => error,
    })?;
    for mut warning in output.warnings {
        warning.source = warning.source.map(|inner| offset as u32 + inner);
        if warning.func.is_some() || !whole.warnings.contains(&warning) {
            whole.warnings.push(warning);
        }
    }
    whole.statistics.merge(output.statistics);
    Ok(output.bytes)
}

fn append_section(component: &mut Vec<u8>, id: u8, payload: &[u8]) {
    component.push(id);
    payload.encode(component);
}

/// Validates all but the function bodies, which lifting and lowering see to.
fn validate(component: &[u8]) -> wasmparser::Result<()> {
    let mut validator = Validator::new_with_features(WasmFeatures::all());
    let mut payloads = wasmparser::Parser::new(0).parse_all(component);
    payloads.try_for_each(|payload| validator.payload(&payload?).map(drop))
}
