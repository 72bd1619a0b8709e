//! Takes DWARF from the input to the output, where it is wanted.

use wasm_encoder::{CustomSection, Section};

use super::{Pipeline, sections};
use crate::dwarf::{self, INFO_SECTION};
use crate::ir::Module;
use crate::ir::trail::FIRST_SITE;
use crate::lift::{Debugging, lift};
use crate::lower::Lowered;
use crate::{Error, Warning};

impl Pipeline<'_> {
    /// Lifts a module, and notes whatever its debug information will need.
    pub(super) fn lift_for_debugging(&mut self, binary: &[u8]) -> Result<Module, Error> {
        // The other sections are of no use without any one of these.
        let is_stripped =
            [INFO_SECTION, ".debug_abbrev", ".debug_line"].iter().any(|it| self.options.strips(it));
        let trails = self.options.keep_dwarf
            && !is_stripped
            && binary.len() < FIRST_SITE as usize
            && sections(binary).any(|section| section.custom == Some(INFO_SECTION));
        let local_names = self.options.keeps_all_names();
        let debugging = Debugging { local_names, trails, expects_dwarf: trails || is_stripped };
        let mut module = lift(binary, debugging, &mut self.warnings)?;
        if trails {
            module.funcs.iter_mut().for_each(|(id, func)| func.input_index = Some(id.as_u32()));
            module.globals.iter_mut().for_each(|(id, it)| it.input_index = Some(id.as_u32()));
            self.dwarf = Some(dwarf::Input::new(binary, &module));
        }
        Ok(module)
    }

    /// Adds the rewritten DWARF to the end of the binary, or else a warning.
    pub(super) fn append_dwarf(&mut self, lowered: &mut Lowered) -> Result<(), Error> {
        let Some(input) = self.dwarf.take() else { return Ok(()) };
        match self.stage("dwarf", |_| Ok(dwarf::rewrite(&input, lowered)))? {
            Ok(sections) => {
                for (name, data) in
                    sections.iter().filter(|section| !self.options.strips(section.0))
                {
                    let section = CustomSection { name: (*name).into(), data: data.into() };
                    section.append_to(&mut lowered.bytes);
                }
            }
            Err(flaw) => self.warnings.push(Warning::new(format!("dropped the DWARF: {flaw}"))),
        }
        Ok(())
    }
}
