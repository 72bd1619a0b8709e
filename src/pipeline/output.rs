//! Encodes a module, and checks the result before anyone sees it.

use rayon::prelude::*;
use wasm_encoder::SectionId;
use wasmparser::{Parser, Payload};

use super::sections::{HEADER, Section, sections};
use super::{Level, Options, Output, Pipeline, customs};
use crate::analysis::cost::Costs;
use crate::ir::{Features, Module};
use crate::limits::{self, Limit};
use crate::lower::{Effort, LowerOptions, Lowered, lower};
use crate::passes::module::{lower_slots, order};
use crate::validate::validate_declarations;
use crate::{Error, ErrorKind, dwarf};

/// Why an encoded module is of no use: engines would refuse it.
pub(super) struct Overflow {
    /// The first limit that it exceeds.
    limit: Limit,
    /// The functions at fault, by their indices in the input.
    pub functions: Vec<u32>,
}

impl From<Overflow> for Error {
    fn from(Overflow { limit, functions }: Overflow) -> Error {
        let culprit = functions.first().map_or("the output".into(), |f| format!("function {f}"));
        let message = format!("{culprit} would have more than {limit}, which engines refuse");
        Error::new(ErrorKind::Unsupported, message)
    }
}

impl Pipeline<'_> {
    /// Encodes the module, and validates the binary with exactly the module's features.
    ///
    /// A module past a limit of web engines is an error here, where [`optimize`](crate::optimize)
    /// would start again and optimize less.
    pub fn write(mut self, mut module: Module) -> Result<Output, Error> {
        self.tidy(&mut module)?;
        Ok(self.encode(module)??)
    }

    pub(super) fn encode(mut self, mut module: Module) -> Result<Result<Output, Overflow>, Error> {
        self.lower_slots(&mut module)?;
        customs::update(&mut module, self.options);
        self.statistics.functions = module.bodies().count();
        let mut features = module.features;
        let options = LowerOptions {
            keep_names: self.options.keep_names && !self.options.strip.iter().any(|s| s == "name"),
            name_locals: self.options.keeps_all_names(),
            prune_types: self.options.level != Level::O0,
            costs: Costs(self.settings.goal),
            effort: match self.options.level {
                Level::O0 | Level::O1 => Effort::None,
                Level::O2 | Level::O3 | Level::Os => Effort::Low,
                Level::Oz => Effort::Medium,
                Level::Od => Effort::High,
            },
            order_functions: Costs(self.settings.goal).ignore_speed()
                && !self.options.skip_passes.iter().any(|name| name == order::PASS.name),
            check: self.options.verify_each,
            track_positions: self.options.track_positions,
            track_variables: self.dwarf.is_some(),
        };
        let mut lowered = self.stage("lower", |_| lower(module, options))?;
        self.append_dwarf(&mut lowered)?;
        let Lowered { bytes, mut positions, origins, budget_hits, .. } = lowered;
        self.statistics.note_budget_hits("lower", budget_hits);
        if let excesses @ [first, ..] = &limits::excesses(&bytes)[..] {
            let functions = excesses.iter().filter_map(|excess| origins[excess.body?]).collect();
            return Ok(Err(Overflow { limit: first.limit, functions }));
        }
        // Text may list `gc` alone for an array that is filled from an active segment.
        let counts_data = sections(&bytes).any(|it| it.id == SectionId::DataCount as u8);
        if counts_data && features.contains(Features::GC) {
            features |= Features::BULK_MEMORY;
        }
        self.stage("validate", |_| validate(&bytes, features))?;
        positions.sort_by_key(|position| position.0);
        Ok(Ok(Output { bytes, positions, features, ..self.finish() }))
    }

    /// Puts stack slots on the shadow stack, since the back end knows nothing of them.
    #[doc(hidden)]
    pub fn lower_slots(&mut self, module: &mut Module) -> Result<(), Error> {
        self.prepare(module)?;
        if module.bodies().all(|(_, func)| func.slots.is_empty()) {
            return Ok(());
        }
        self.apply_module_pass(module, lower_slots::PASS.name, &lower_slots::run, false, &[])
    }
}

/// Validates our own output, with the functions in parallel. A failure is our fault.
pub fn validate(binary: &[u8], features: Features) -> Result<(), Error> {
    let invalid = |place: &str, error: wasmparser::BinaryReaderError| {
        Error::new(ErrorKind::Internal, format!("the output is invalid{place}: {error}"))
    };
    let bodies = validate_declarations(binary, features).map_err(|error| invalid("", error))?;
    let checked = bodies.into_par_iter().map_init(Default::default, |scratch, body| {
        let index = body.index();
        body.validate(scratch)
            .err()
            .map(|error| invalid(&format!(" in its function {index}"), error))
    });
    checked.find_map_first(|error| error).map_or(Ok(()), Err)
}

/// Replaces the optimized module by the input's own sections. The custom sections stay those of the
/// output, but for those that describe code.
pub fn keep_input(input: &[u8], output: &mut Output, options: &Options) {
    let describes_code = |name: &str| {
        ["name", "metadata.code.branch_hint", crate::ir::HOST_CALLED].contains(&name)
            || dwarf::owns(name)
    };
    let has_dwarf = sections(&output.bytes).any(|section| section.custom.is_some_and(dwarf::owns));
    let wanted = |name: &str| {
        (name != "name" || options.keep_names)
            && (has_dwarf || !dwarf::owns(name))
            && !options.strips(name)
    };
    let (leading, trailing): (Vec<Section<'_>>, Vec<_>) = sections(&output.bytes)
        .filter(|section| section.custom.is_some_and(|name| !describes_code(name)))
        .partition(|section| section.custom == Some("dylink.0"));
    let own = sections(input)
        .filter(|section| section.custom.is_none_or(|name| describes_code(name) && wanted(name)));

    let mut bytes = input[..HEADER].to_vec();
    let mut code_shift = 0;
    for section in leading.into_iter().chain(own).chain(trailing) {
        bytes.extend_from_slice(section.bytes);
        if section.id == SectionId::Code as u8 {
            code_shift = (bytes.len() - section.payload.len()).wrapping_sub(section.payload_offset);
        }
    }
    output.bytes = bytes;
    output.positions.clear();
    output.statistics.functions = 0;
    for payload in Parser::new(0).parse_all(input) {
        let Ok(Payload::CodeSectionEntry(body)) = payload else { continue };
        output.statistics.functions += 1;
        if let (true, Ok(operators)) = (options.track_positions, body.get_operators_reader()) {
            let offsets = operators.into_iter_with_offsets().map_while(Result::ok);
            let moved = |offset: u32| (offset.wrapping_add(code_shift as u32), offset);
            output.positions.extend(offsets.map(|(_, offset)| moved(offset as u32)));
        }
    }
    output.statistics.functions_kept = output.statistics.functions;
}
