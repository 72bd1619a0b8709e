//! Assembles WebAssembly text, and leads offsets in the result back to the text.

use wasm_encoder::SectionId;
use wasmparser::{FromReader, Parser, Payload, SectionLimited};
use wast::Wat;
use wast::core::{FuncKind, ModuleField, ModuleKind};
use wast::parser::ParseBuffer;
use wast::token::Span;

use super::input::{BOM, as_text};
use crate::{Error, Location};

/// A binary and the text that it came from.
pub struct Assembled {
    pub binary: Vec<u8>,
    text: String,
    /// How many bytes of the input come before `text`.
    start: usize,
}

pub fn assemble(input: &[u8]) -> Result<Assembled, Error> {
    let text = as_text(input)?.trim_start_matches(BOM);
    let start = input.len() - text.len();
    match parse(text, false, |wat| wat.encode()) {
        Ok(binary) => Ok(Assembled { binary, text: text.to_owned(), start }),
        Err(error) => {
            let rest = text.get(error.span().offset()..).unwrap_or_default();
            let start = start + error.span().offset();
            let location = Location::Text { start, end: start };
            Err(crate::lift::text_refusal(error.message(), rest).at(location))
        }
    }
}

fn parse<T>(
    text: &str,
    track_spans: bool,
    then: impl FnOnce(&mut Wat<'_>) -> Result<T, wast::Error>,
) -> Result<T, wast::Error> {
    let mut lexer = wast::lexer::Lexer::new(text);
    lexer.allow_confusing_unicode(true);
    let mut buffer = ParseBuffer::new_with_lexer(lexer)?;
    buffer.track_instr_spans(track_spans);
    then(&mut wast::parser::parse(&buffer)?)
}

impl Assembled {
    /// Moves an error from its offset in the binary to its place in the text.
    pub fn locate_error(&self, error: Error) -> Error {
        let Some(Location::Binary(offset)) = error.location else { return error };
        match self.find(&self.map(), offset) {
            Some(start) => error.at(Location::Text { start, end: start }),
            None => error,
        }
    }

    /// Does the same for warnings.
    pub fn locate<'a>(&self, sources: impl Iterator<Item = &'a mut Option<u32>>) {
        let map = std::cell::LazyCell::new(|| self.map());
        for source in sources {
            let place = source.and_then(|offset| self.find(&map, offset as usize));
            *source = place.map(|place| place as u32);
        }
    }

    fn find(&self, map: &[(usize, Span)], offset: usize) -> Option<usize> {
        let (_, span) = map[..map.partition_point(|entry| entry.0 <= offset)].last()?;
        Some(self.start + span.offset())
    }

    /// The offset of each declaration and instruction of a core module, with its place in the text.
    fn map(&self) -> Vec<(usize, Span)> {
        // Encoding spells out inline imports, exports and types, so that fields match entries.
        let spans = parse(&self.text, true, |wat| wat.encode().map(|_| Spans::of(wat)));
        let Spans { fields, bodies } = spans.unwrap_or_default();
        let mut bodies = bodies.into_iter();
        let mut map = Vec::new();
        for payload in Parser::new(0).parse_all(&self.binary).map_while(Result::ok) {
            if let Some((id, _)) = payload.as_section() {
                let spans = fields.iter().filter(|field| field.0 as u8 == id).map(|field| field.1);
                map.extend(entry_offsets(&payload).into_iter().zip(spans));
            } else if let Payload::CodeSectionEntry(body) = payload {
                let operators = body.get_operators_reader().into_iter();
                let operators = operators.flat_map(|reader| reader.into_iter_with_offsets());
                let offsets = operators.map_while(Result::ok).map(|(_, offset)| offset as usize);
                let offsets = [body.range().start as usize].into_iter().chain(offsets);
                map.extend(offsets.zip(bodies.next().unwrap_or_default()));
            }
        }
        map
    }
}

/// Where each entry of a section of declarations starts.
fn entry_offsets(payload: &Payload<'_>) -> Vec<usize> {
    fn offsets<'a, T: FromReader<'a>>(section: &SectionLimited<'a, T>) -> Vec<usize> {
        let entries = section.clone().into_iter_with_offsets().map_while(Result::ok);
        entries.map(|(offset, _)| offset as usize).collect()
    }
    match payload {
        Payload::TypeSection(section) => offsets(section),
        Payload::ImportSection(section) => offsets(section),
        Payload::FunctionSection(section) => offsets(section),
        Payload::TableSection(section) => offsets(section),
        Payload::MemorySection(section) => offsets(section),
        Payload::TagSection(section) => offsets(section),
        Payload::GlobalSection(section) => offsets(section),
        Payload::ExportSection(section) => offsets(section),
        Payload::ElementSection(section) => offsets(section),
        Payload::DataSection(section) => offsets(section),
        Payload::StartSection { range, .. } => vec![range.start as usize],
        _ => Vec::new(),
    }
}

/// Where the parts of a module are in the text.
#[derive(Default)]
struct Spans {
    fields: Vec<(SectionId, Span)>,
    /// For each body: its locals, its instructions and its final `end`.
    bodies: Vec<Vec<Span>>,
}

impl Spans {
    fn of(wat: &Wat<'_>) -> Spans {
        let mut spans = Spans::default();
        let Wat::Module(module) = wat else { return spans };
        let ModuleKind::Text(fields) = &module.kind else { return spans };
        for field in fields {
            spans.fields.push(match field {
                ModuleField::Type(ty) => (SectionId::Type, ty.span),
                ModuleField::Rec(group) => (SectionId::Type, group.span),
                ModuleField::Import(import) => (SectionId::Import, import.span),
                ModuleField::Func(func) => (SectionId::Function, func.span),
                ModuleField::Table(table) => (SectionId::Table, table.span),
                ModuleField::Memory(memory) => (SectionId::Memory, memory.span),
                ModuleField::Tag(tag) => (SectionId::Tag, tag.span),
                ModuleField::Global(global) => (SectionId::Global, global.span),
                ModuleField::Export(export) => (SectionId::Export, export.span),
                ModuleField::Start(func) => (SectionId::Start, func.span()),
                ModuleField::Elem(elem) => (SectionId::Element, elem.span),
                ModuleField::Data(data) => (SectionId::Data, data.span),
                ModuleField::Custom(_) => continue,
            });
            if let ModuleField::Func(func) = field
                && let FuncKind::Inline { expression, .. } = &func.kind
            {
                let instructions = expression.instr_spans.as_deref().unwrap_or_default();
                spans.bodies.push([&[func.span], instructions, &[func.span]].concat());
            }
        }
        spans
    }
}
