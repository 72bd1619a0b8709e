//! Assembles WebAssembly text, and leads offsets in the result back to the text.

use wasmparser::{Parser, Payload};
use wast::Wat;
use wast::core::{FuncKind, ModuleField, ModuleKind};
use wast::parser::ParseBuffer;

use super::input::{BOM, as_text};
use crate::{Error, ErrorKind, Location, Warning};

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
            let start = start + error.span().offset();
            let location = Location::Text { start, end: start };
            Err(Error::new(ErrorKind::Invalid, error.message()).at(location))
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
    /// Moves an error in a function body from its offset in the binary to its place in the text.
    pub fn locate_error(&self, error: Error) -> Error {
        let Some(Location::Binary(offset)) = error.location else { return error };
        match find(&self.code_map(), offset) {
            Some(start) => error.at(Location::Text { start, end: start }),
            None => error,
        }
    }

    /// Does the same for warnings.
    pub fn locate_warnings(&self, warnings: &mut [Warning]) {
        let map = std::cell::LazyCell::new(|| self.code_map());
        for warning in warnings {
            warning.source = warning.source.and_then(|at| Some(find(&map, at as usize)? as u32));
        }
    }

    /// Where each stretch of the binary starts, with its place in the text if it is code.
    fn code_map(&self) -> Vec<(usize, Option<usize>)> {
        let functions = parse(&self.text, true, |wat| Ok(function_spans(wat))).unwrap_or_default();
        let bodies = Parser::new(0).parse_all(&self.binary).filter_map(|payload| match payload {
            Ok(Payload::CodeSectionEntry(body)) => Some(body),
            _ => None,
        });
        let mut map = Vec::new();
        for (body, (header, instructions)) in bodies.zip(functions) {
            map.push((body.range().start as usize, Some(self.start + header)));
            let operators = body.get_operators_reader().into_iter();
            let offsets = operators.flat_map(|reader| reader.into_iter_with_offsets());
            // The final `end` is not written in the text, so it belongs to the header.
            let spans = instructions.into_iter().chain([header]);
            for ((_, offset), span) in offsets.map_while(Result::ok).zip(spans) {
                map.push((offset as usize, Some(self.start + span)));
            }
            map.push((body.range().end as usize, None));
        }
        map
    }
}

fn find(map: &[(usize, Option<usize>)], offset: usize) -> Option<usize> {
    map[..map.partition_point(|entry| entry.0 <= offset)].last()?.1
}

/// For each function with a body: where it starts in the text, and where its instructions do.
fn function_spans(wat: &Wat<'_>) -> Vec<(usize, Vec<usize>)> {
    let Wat::Module(module) = wat else { return Vec::new() };
    let ModuleKind::Text(fields) = &module.kind else { return Vec::new() };
    let spans = fields.iter().filter_map(|field| {
        let ModuleField::Func(func) = field else { return None };
        let FuncKind::Inline { expression, .. } = &func.kind else { return None };
        let instructions = expression.instr_spans.iter().flatten().map(|span| span.offset());
        Some((func.span.offset(), instructions.collect()))
    });
    spans.collect()
}
