//! From text to a module.
//!
//! The declarations are read first, and then the bodies in parallel. The parser settles what the
//! text means: names, counts, immediates and inferred types. Whether that is valid is for the
//! verifier, which can point at the text because each value's source is its byte offset.

mod cursor;
mod declarations;
mod dispatch;
mod features;
mod function;
mod immediates;
mod inference;
mod literals;
mod scope;
mod types;

use rayon::prelude::*;

pub(super) use self::inference::landings;
use self::scope::Scope;
use super::diagnostics::{Parsed, syntax_error};
use super::grammar::ast::{Body, Item};
use super::grammar::tokens::{Kind, Span, Tokens};
use super::grammar::{body::LinesParser, module::ItemsParser};
use crate::analysis::features::of_declarations;
use crate::ir::{Features, Module};
use crate::{Error, ErrorKind};

/// Reads a module. It is not verified, but every name in it exists and every immediate fits.
pub fn parse(text: &str) -> Result<Module, Error> {
    read_module(text).map_err(|error| *error)
}

fn read_module(text: &str) -> Parsed<Module> {
    let items = parse_items(text)?;
    let declared = features::Declared::read(text, &items)?;
    let mut module = build(text, &items, &declared, declared.with(Features::MVP))?;
    // This one feature changes inferred types, and only the whole text tells whether it is used.
    let exact = Features::CUSTOM_DESCRIPTORS;
    if module.features.contains(exact) && !declared.with(Features::MVP).contains(exact) {
        module = build(text, &items, &declared, module.features)?;
    }
    dispatch::make_reducible(&mut module);
    Ok(module)
}

fn build(
    text: &str,
    items: &[Item],
    declared: &features::Declared,
    assumed: Features,
) -> Parsed<Module> {
    let mut module = Module { features: assumed, ..Module::default() };
    let mut scope = Scope::declare(text, items)?;
    types::define(&mut scope, &mut module, items)?;
    let sources = declarations::define(&scope, &mut module, items)?;
    let bodies: Vec<_> =
        sources.par_iter().map(|source| function::build(&scope, &module, source)).collect();
    for (source, body) in sources.iter().zip(bodies) {
        module.funcs[source.id].body = Some(Box::new(body?));
    }
    module.features = declared.with(scope.used() | of_declarations(&module));
    Ok(module)
}

pub(super) fn parse_items(text: &str) -> Parsed<Vec<Item>> {
    if u32::try_from(text.len()).is_err() {
        return Err(Error::new(ErrorKind::Unsupported, "the text is 4 GiB or longer").into());
    }
    ItemsParser::new().parse(Tokens::of_module(text)).map_err(|fault| syntax_error(text, fault))
}

pub(super) fn parse_body(text: &str, span: Span) -> Parsed<Body> {
    const BYTES_PER_LINE: usize = 24;
    let lines = span.of(text).len() / BYTES_PER_LINE;
    let mut body = Body::default();
    body.lines.reserve(lines);
    body.bindings.reserve(lines);
    body.atoms.reserve(3 * lines);
    let mut tokens = Tokens::of_body(text, span);
    LinesParser::new().parse(&mut body, &mut tokens).map_err(|fault| {
        // Only a terminator has these, so the operator may be a misspelling of one. After `=`, it may
        // be another IR's, with that one's syntax.
        let is_edge = matches!(tokens.previous.kind, Kind::OpenBracket | Kind::Arrow);
        let has_result = |head: Span| text[..head.start as usize].trim_end().ends_with('=');
        let head = tokens.operator.filter(|&(_, head)| is_edge || has_result(head));
        let head = head.filter(|(_, head)| !cursor::is_constant_word(head.of(text)));
        let misspelt = head.and_then(|(_, head)| cursor::operator(text, head).err());
        misspelt.unwrap_or_else(|| syntax_error(text, fault))
    })?;
    Ok(body)
}
