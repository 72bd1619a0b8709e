//! Reaches the core modules inside a component, at any depth. A core module counts as its own only one.
//!
//! An optimized module keeps its exports and gains no import, so it still fits wherever the component uses it.

use wasm_encoder::{ComponentSectionId, Encode};
use wasmparser::{Parser, Validator, WasmFeatures};

use super::sections::{HEADER, Section, sections};
use super::{Format, Level, Options, Output, Pipeline, optimize_module, wat};
use crate::ir::Module;
use crate::lift::refusal;
use crate::passes::Remark;
use crate::{Error, ErrorKind, Location};

const MODULE: u8 = ComponentSectionId::CoreModule as u8;
const COMPONENT: u8 = ComponentSectionId::Component as u8;

/// The names of sections, by id.
#[rustfmt::skip]
const MODULE_SECTIONS: &[&str] = &[
    "custom", "type", "import", "function", "table", "memory", "global", "export", "start",
    "element", "code", "data", "data count", "tag",
];
#[rustfmt::skip]
const COMPONENT_SECTIONS: &[&str] = &[
    "custom", "core module", "core instance", "core type", "component", "instance", "alias",
    "component type", "canonical", "component start", "component import", "component export",
];

/// A core module in a binary.
#[derive(Clone, Copy)]
pub struct CoreModule<'a> {
    /// How many come before it.
    pub index: usize,
    pub offset: usize,
    pub bytes: &'a [u8],
}

impl CoreModule<'_> {
    /// An error in this module, as one in the whole binary.
    fn locate(self, error: Error) -> Error {
        match error.location {
            Some(Location::Binary(inner)) => error.at(Location::Binary(self.offset + inner)),
            _ => error,
        }
    }
}

/// A section that holds no others, or the `header` of a module or a component.
pub struct Part {
    /// The core module that it is in, if any.
    pub module: Option<usize>,
    pub name: String,
    pub bytes: usize,
}

/// Runs `work` on the binary that an input of any format stands for. Only IR meets the back end.
pub fn with_binary<T>(
    input: &[u8],
    work: impl FnOnce(&[u8]) -> Result<T, Error>,
) -> Result<T, Error> {
    match Format::of(input)? {
        Format::Wasm => work(input),
        Format::Wat => {
            let assembled = wat::assemble(input)?;
            work(&assembled.binary).map_err(|error| assembled.locate_error(error))
        }
        Format::Ir => {
            let options = Options { keep_names: true, ..Options::new(Level::O0) };
            work(&optimize_module(input, &options)?.bytes)
        }
    }
}

/// Validates a binary, and lifts its core modules one at a time.
pub fn read_each<T>(
    binary: &[u8],
    mut visit: impl FnMut(CoreModule<'_>, Module) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    if Parser::is_component(binary) {
        validate(binary).map_err(|error| refusal(binary, error))?;
    }
    let read = |core: CoreModule<'_>| {
        let module = Pipeline::new(&Options::default()).read(core.bytes);
        module.and_then(|module| visit(core, module)).map_err(|error| core.locate(error))
    };
    core_modules(binary).into_iter().map(read).collect()
}

/// The core modules of a valid binary, in order.
pub fn core_modules(binary: &[u8]) -> Vec<CoreModule<'_>> {
    if !Parser::is_component(binary) {
        return vec![CoreModule { index: 0, offset: 0, bytes: binary }];
    }
    let modules = nested_sections(binary).filter(|section| section.id == MODULE).enumerate();
    let place = |(index, Section { payload_offset, payload, .. })| CoreModule {
        index,
        offset: payload_offset,
        bytes: payload,
    };
    modules.map(place).collect()
}

/// A valid binary, divided so that each byte is in one part.
pub fn parts(binary: &[u8]) -> Vec<Part> {
    let header = |module, bytes| Part { module, name: "header".to_owned(), bytes };
    let whole = |module, section: Section<'_>, names: &[&str]| {
        let name = match section.custom {
            Some(name) => format!("custom {name:?}"),
            None => names.get(usize::from(section.id)).unwrap_or(&"other").to_string(),
        };
        Part { module, name, bytes: section.bytes.len() }
    };
    let mut parts = Vec::new();
    if Parser::is_component(binary) {
        parts.push(header(None, HEADER));
        parts.extend(nested_sections(binary).map(|section| {
            let framing = section.bytes.len() - section.payload.len();
            match section.id {
                MODULE => header(None, framing),
                COMPONENT => header(None, framing + HEADER),
                _ => whole(None, section, COMPONENT_SECTIONS),
            }
        }));
    }
    for CoreModule { index, bytes, .. } in core_modules(binary) {
        parts.push(header(Some(index), HEADER));
        parts.extend(sections(bytes).map(|section| whole(Some(index), section, MODULE_SECTIONS)));
    }
    parts
}

/// The sections of a component and of those inside it, with offsets in the whole.
fn nested_sections(component: &[u8]) -> impl Iterator<Item = Section<'_>> {
    let mut nest = vec![(sections(component), 0)];
    std::iter::from_fn(move || {
        while let Some((remaining, offset)) = nest.last_mut() {
            let Some(mut section) = remaining.next() else {
                nest.pop();
                continue;
            };
            section.payload_offset += *offset;
            if section.id == COMPONENT {
                nest.push((sections(section.payload), section.payload_offset));
            }
            return Some(section);
        }
        None
    })
}

/// A valid binary with what `replace` makes of each core module. Of a component's own custom
/// sections, those stay that `keeps` wants.
pub fn rewrite<E>(
    binary: &[u8],
    keeps: impl Fn(&str) -> bool,
    mut replace: impl FnMut(CoreModule<'_>) -> Result<Vec<u8>, E>,
) -> Result<Vec<u8>, E> {
    if !Parser::is_component(binary) {
        return replace(CoreModule { index: 0, offset: 0, bytes: binary });
    }
    let open = |binary, offset| (sections(binary), offset, <[u8]>::to_vec(&binary[..HEADER]));
    // For each component that has begun: its remaining sections, its offset, and its bytes so far.
    let (mut nest, mut index) = (vec![open(binary, 0)], 0);
    loop {
        let (remaining, offset, bytes) = nest.last_mut().expect("the outermost one returns");
        let Some(section) = remaining.next() else {
            let finished = std::mem::take(bytes);
            nest.pop();
            match nest.last_mut() {
                Some((_, _, outer)) => append_section(outer, COMPONENT, &finished),
                None => return Ok(finished),
            }
            continue;
        };
        let offset = *offset + section.payload_offset;
        match (section.id, section.custom) {
            (COMPONENT, _) => nest.push(open(section.payload, offset)),
            (MODULE, _) => {
                let module = replace(CoreModule { index, offset, bytes: section.payload })?;
                append_section(bytes, MODULE, &module);
                index += 1;
            }
            (_, Some(name)) if !keeps(name) => {}
            _ => bytes.extend_from_slice(section.bytes),
        }
    }
}

/// Optimizes each core module of a component, and copies everything else.
pub(super) fn optimize(input: &[u8], options: &Options) -> Result<Output, Error> {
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
    let keeps = |name: &str| !options.strips(name);
    output.bytes = rewrite(input, keeps, |core| optimize_inner(core, options, &mut output))?;
    validate(&output.bytes).map_err(|error| {
        Error::new(ErrorKind::Internal, format!("the output component is invalid: {error}"))
    })?;
    Ok(output)
}

/// Optimizes one module, and adds its reports to those of the component.
fn optimize_inner(
    core: CoreModule<'_>,
    options: &Options,
    whole: &mut Output,
) -> Result<Vec<u8>, Error> {
    let bisect_limit = options.bisect_limit.map(|n| n.saturating_sub(whole.statistics.steps));
    let fixed_exports = Some("a component's interfaces cannot change");
    let options = Options { bisect_limit, fixed_exports, ..options.clone() };
    let output = optimize_module(core.bytes, &options).map_err(|error| core.locate(error))?;
    for mut warning in output.warnings {
        warning.source = warning.source.map(|inner| core.offset as u32 + inner);
        if warning.func.is_some() || !whole.warnings.contains(&warning) {
            whole.warnings.push(warning);
        }
    }
    let shift = |remark: Remark| Remark {
        source: remark.source.map(|at| core.offset as u32 + at),
        ..remark
    };
    whole.remarks.extend(output.remarks.into_iter().map(shift));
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
    let mut payloads = Parser::new(0).parse_all(component);
    payloads.try_for_each(|payload| validator.payload(&payload?).map(drop))
}
