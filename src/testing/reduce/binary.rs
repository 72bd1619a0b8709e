//! Edits of a binary module or component that leave the rest of its bytes alone.

use std::convert::Infallible;

use wasm_encoder::{CodeSection, RawSection, SectionId};
use wasmparser::{BinaryReader, CodeSectionReader};

use super::{Form, Search, is_valid, written};
use crate::Error;
use crate::pipeline::component::{core_modules, rewrite};
use crate::pipeline::{Format, sections};

/// No locals, `unreachable`, `end`.
const STUB: &[u8] = &[0x00, 0x00, 0x0b];

#[derive(Clone)]
pub struct Binary(pub Vec<u8>);

/// A core module, and the position of a section or a body in it.
type Site = (usize, usize);

impl Form for Binary {
    fn write(&self, format: Format) -> Option<Vec<u8>> {
        is_valid(&self.0).then(|| written(self.0.clone(), format))?
    }

    fn shrink(search: &mut Search<'_, '_, Binary>) -> Result<(), Error> {
        search.halving("function bodies", Binary::bodies, Binary::stub)?;
        search.halving("sections", Binary::sections, Binary::remove)
    }
}

impl Binary {
    fn sites(&self, positions: impl Fn(&[u8]) -> Vec<usize>) -> Vec<Site> {
        let modules = core_modules(&self.0).into_iter();
        modules
            .flat_map(|it| positions(it.bytes).into_iter().map(move |at| (it.index, at)))
            .collect()
    }

    fn sections(&self) -> Vec<Site> {
        self.sites(|module| (0..sections(module).count()).collect())
    }

    fn bodies(&self) -> Vec<Site> {
        self.sites(|module| {
            let code = sections(module).filter(|section| section.id == SectionId::Code as u8);
            let all = code.flat_map(|section| bodies(section.payload)).enumerate();
            all.filter(|(_, body)| body.len() > STUB.len()).map(|(at, _)| at).collect()
        })
    }

    fn remove(&mut self, sites: &[Site]) {
        self.rebuild(|output, site, section| {
            if sites.binary_search(&site).is_err() {
                output.section(&section);
            }
        });
    }

    fn stub(&mut self, sites: &[Site]) {
        self.rebuild(|output, (module, _), section| {
            if section.id != SectionId::Code as u8 {
                output.section(&section);
                return;
            }
            let mut code = CodeSection::new();
            for (at, body) in bodies(section.data).enumerate() {
                code.raw(if sites.binary_search(&(module, at)).is_ok() { STUB } else { body });
            }
            output.section(&code);
        });
    }

    /// Makes each core module anew from what `add` makes of its sections.
    fn rebuild(&mut self, add: impl Fn(&mut wasm_encoder::Module, Site, RawSection<'_>)) {
        let Ok(rebuilt) = rewrite(
            &self.0,
            |_| true,
            |core| {
                let mut output = wasm_encoder::Module::new();
                for (at, section) in sections(core.bytes).enumerate() {
                    add(
                        &mut output,
                        (core.index, at),
                        RawSection { id: section.id, data: section.payload },
                    );
                }
                Ok::<_, Infallible>(output.finish())
            },
        );
        self.0 = rebuilt;
    }
}

fn bodies(code: &[u8]) -> impl Iterator<Item = &[u8]> {
    let reader = CodeSectionReader::new(BinaryReader::new(code, 0));
    reader.into_iter().flatten().flatten().map(|body| body.as_bytes())
}
