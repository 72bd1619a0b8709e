//! Rewrites DWARF to describe the optimized code.
//!
//! Nothing is patched in place, since no address survives and inlining makes new scopes. Whatever
//! says nothing about code is copied, and the rest is built anew from the back end's [`Track`]s.
//!
//! 1. [`units`] reads the input, and [`routines`] finds the lines, scopes and variables of each function.
//! 2. [`instances`] gives each body of the output its tree of scopes, and [`variables`] their locations.
//! 3. [`entries`] copies the declarations, [`code`] adds those trees, and [`lines`] the line tables.
//!
//! An address in DWARF counts from the start of the code section. The first two steps run in parallel.

mod code;
mod entries;
mod expression;
mod instances;
mod lines;
mod routines;
mod stores;
#[cfg(all(test, feature = "wasmtime"))]
mod tests;
mod units;
mod variables;
mod view;

use std::fmt;
use std::ops::Range;

use gimli::write::{EndianVec, Sections};
use gimli::{EndianSlice, LittleEndian};
use rayon::prelude::*;
use wasmparser::{Parser, Payload};

use self::entries::Writer;
use self::instances::Instance;
use self::routines::Routines;
use crate::ir::Module;
use crate::lower::Lowered;

/// The section without which the others mean nothing.
pub const INFO_SECTION: &str = ".debug_info";

/// How deep entries may nest. gimli's writer recurses, as do debuggers.
const MAX_DEPTH: usize = 256;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Whether the custom section with this name is part of DWARF.
pub fn owns(section: &str) -> bool {
    section.starts_with(".debug_")
}

/// Why DWARF cannot be rewritten.
#[derive(Debug)]
pub struct Flaw(String);

type Result<T> = std::result::Result<T, Flaw>;

impl Flaw {
    fn damage(cause: impl fmt::Display) -> Flaw {
        Flaw(format!("it is damaged ({cause})"))
    }
}

impl From<gimli::Error> for Flaw {
    fn from(error: gimli::Error) -> Flaw {
        Flaw::damage(error)
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where the code of a valid binary is.
#[derive(Default)]
struct Code {
    /// The offset in the file of address 0.
    start: u32,
    /// The addresses of each body, from its declarations of locals on.
    bodies: Vec<Range<u32>>,
}

impl Code {
    fn of(binary: &[u8]) -> Code {
        let mut code = Code::default();
        for payload in Parser::new(0).parse_all(binary).map_while(std::result::Result::ok) {
            match payload {
                Payload::CodeSectionStart { unchecked_range: range, .. } => {
                    code.start = range.start as u32
                }
                Payload::CodeSectionEntry(body) => {
                    let Range { start, end } = body.range();
                    code.bodies.push(start as u32 - code.start..end as u32 - code.start);
                }
                _ => {}
            }
        }
        code
    }

    /// Where in the file these addresses are.
    fn offsets(&self, addresses: Range<u64>) -> Range<u32> {
        let offset = |at| u32::try_from(at).map_or(u32::MAX, |at| at.saturating_add(self.start));
        offset(addresses.start)..offset(addresses.end)
    }

    fn is_in(&self, body: usize, address: u64) -> bool {
        u32::try_from(address).is_ok_and(|address| self.bodies[body].contains(&address))
    }

    /// The body that `address` is in, its size prefix included. Dead code is at 0, or past the end.
    fn body_at(&self, address: u64) -> Option<usize> {
        let body = self.bodies.partition_point(|body| u64::from(body.end) <= address);
        (address > 0 && body < self.bodies.len()).then_some(body)
    }
}

/// What is kept of the input until the output exists.
pub struct Input {
    sections: Vec<(String, Vec<u8>)>,
    code: Code,
    import_count: u32,
    /// The name of each body, for those that DWARF does not describe.
    names: Vec<Option<String>>,
}

impl Input {
    /// `module` is `binary`, just lifted.
    pub fn new(binary: &[u8], module: &Module) -> Input {
        let payloads = Parser::new(0).parse_all(binary).map_while(std::result::Result::ok);
        let sections = payloads.filter_map(|payload| match payload {
            Payload::CustomSection(section) if owns(section.name()) => {
                Some((section.name().to_owned(), section.data().to_vec()))
            }
            _ => None,
        });
        let names = Vec::from_iter(module.bodies().map(|(id, _)| module.funcs[id].name.clone()));
        let import_count = (module.funcs.len() - names.len()) as u32;
        Input { sections: sections.collect(), code: Code::of(binary), import_count, names }
    }

    fn section(&self, name: &str) -> Bytes<'_> {
        let found = self.sections.iter().find(|section| section.0 == name);
        Bytes::new(found.map_or(&[], |section| &section.1), LittleEndian)
    }

    /// The body of the function with this index.
    fn body_of(&self, index: u32) -> Option<usize> {
        Some(index.checked_sub(self.import_count)? as usize).filter(|&body| body < self.names.len())
    }
}

/// The names and contents of the sections that describe `output`, whose tracks are used up.
pub fn rewrite(input: &Input, output: &mut Lowered) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let mut sections = Sections::new(EndianVec::new(LittleEndian));
    convert(input, output)?.write(&mut sections).map_err(Flaw::damage)?;
    let mut written = Vec::new();
    sections.for_each_mut(|id, section| {
        written.extend(Some((id.name(), section.take())).filter(|section| !section.1.is_empty()));
        Result::Ok(())
    })?;
    Ok(written)
}

fn convert(input: &Input, output: &mut Lowered) -> Result<gimli::write::Dwarf> {
    let dwarf = gimli::Dwarf::load(|id| Result::Ok(input.section(id.name())))?;
    let units = units::read(&dwarf, input)?;
    let routines = Routines::read(&units, input, &output.tracks)?;
    let globals = expression::Globals::new(&output.global_origins);
    let build = |(track, body)| Instance::new(&routines, &globals, &track, body);
    let tracks = std::mem::take(&mut output.tracks);
    let bodies = tracks.into_par_iter().zip(Code::of(&output.bytes).bodies);
    let instances: Vec<Instance> = bodies.filter_map(build).collect();

    let mut writer = Writer::copy(&units, &globals)?;
    code::describe(&mut writer, &routines, instances)?;
    Ok(writer.finish())
}
