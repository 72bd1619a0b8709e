//! What the `$names` of a module stand for, and the types that are spelled with them.

use std::borrow::Cow;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::literals;
use crate::ir::{Features, HeapType, ModuleEntity, RefType, Space, Type, TypeId};
use crate::text::diagnostics::{Parsed, advise, error, unknown};
use crate::text::grammar::ast::Item;
use crate::text::grammar::tokens::{Kind, Span, Token};
use crate::text::spelling::{REFERENCE_WORDS, TYPE_WORDS, is_number, keyword, spell_name};

/// The `$names` of one kind of thing, each with the position of its declaration.
#[derive(Default)]
pub struct Symbols<'a> {
    positions: FxHashMap<Cow<'a, str>, u32>,
    count: u32,
}

impl<'a> Symbols<'a> {
    /// Declares the next one. With no name, it can be called by its position.
    pub fn declare(&mut self, text: &'a str, name: Option<Span>, noun: &str) -> Parsed<()> {
        if let Some(name) = name {
            if self.positions.insert(key(text, name)?, self.count).is_some() {
                return Err(error(name, format!("{noun} `{}` is defined twice", name.of(text))));
            }
        } else {
            self.positions.entry(format!("${}", self.count).into()).or_insert(self.count);
        }
        self.count += 1;
        Ok(())
    }

    pub fn find(&self, text: &str, name: Span, noun: &str) -> Parsed<u32> {
        let found = match self.positions.get(name.of(text)) {
            None => self.positions.get(&*key(text, name)?),
            found => found,
        };
        found.copied().ok_or_else(|| unknown(text, name, noun, self.positions.keys().map(|k| &**k)))
    }
}

/// Splits a `$name` into what follows the `$` and the `#` suffix.
fn split(text: &str, name: Span) -> (Span, &str) {
    let spelled = name.of(text);
    let length = match spelled.rfind(['"', '#']) {
        Some(at) if spelled[at..].starts_with('#') => at,
        _ => spelled.len(),
    };
    (Span { start: name.start + 1, end: name.start + length as u32 }, &spelled[length..])
}

/// The spelling that all ways to write a name share.
fn key(text: &str, name: Span) -> Parsed<Cow<'_, str>> {
    let (stem, suffix) = split(text, name);
    if !stem.of(text).starts_with('"') {
        return Ok(name.of(text).into());
    }
    Ok((spell_name(&literals::string(text, stem)?) + suffix).into())
}

/// The debug name that a `$name` gives.
pub fn debug_name(text: &str, name: Option<Span>) -> Parsed<Option<String>> {
    let Some((stem, _)) = name.map(|name| split(text, name)) else { return Ok(None) };
    match stem.of(text) {
        quoted if quoted.starts_with('"') => literals::string(text, stem).map(Some),
        bare => Ok((!is_number(bare)).then(|| bare.to_owned())),
    }
}

/// A type declaration that has been read. Equal types share an id, but not their field names.
pub struct DeclaredType<'a> {
    pub id: TypeId,
    pub fields: Symbols<'a>,
}

pub struct Scope<'a> {
    pub text: &'a str,
    symbols: [Symbols<'a>; Space::ALL.len()],
    pub types: Vec<DeclaredType<'a>>,
    used: Mutex<Features>,
}

fn noun(space: Space) -> &'static str {
    match space {
        Space::Func => "function",
        Space::Elem => "element segment",
        Space::Data => "data segment",
        _ => keyword(space),
    }
}

impl<'a> Scope<'a> {
    /// Collects the names that the items declare.
    pub fn declare(text: &'a str, items: &[Item]) -> Parsed<Scope<'a>> {
        let mut symbols: [Symbols; Space::ALL.len()] = Default::default();
        let mut declare =
            |space: Space, name| symbols[space as usize].declare(text, name, noun(space));
        for item in items {
            match item {
                Item::Entity(head, entity) => declare(entity.space(), head.name)?,
                Item::Types(group) => {
                    group.iter().try_for_each(|decl| declare(Space::Type, decl.name))?;
                }
                _ => {}
            }
        }
        Ok(Scope { text, symbols, types: Vec::new(), used: Mutex::default() })
    }

    /// The features of the types and operators met so far.
    pub fn used(&self) -> Features {
        *self.used.lock().expect("no holder of this lock can panic")
    }

    pub fn note_use(&self, features: Features) {
        if features != Features::MVP {
            *self.used.lock().expect("no holder of this lock can panic") |= features;
        }
    }

    /// The position of a declaration among those of its space.
    pub fn position(&self, space: Space, name: Span) -> Parsed<u32> {
        self.symbols[space as usize].find(self.text, name, noun(space))
    }

    pub fn entity<E: ModuleEntity>(&self, name: Span) -> Parsed<E> {
        let index = match E::SPACE {
            Space::Type => self.declared_type(name)?.id.as_u32(),
            space => self.position(space, name)?,
        };
        Ok(E::new(index as usize))
    }

    /// The named memory or table, or else the first, which `user` needs.
    pub fn entity_or_first<E: ModuleEntity>(&self, name: Option<Span>, user: Span) -> Parsed<E> {
        match name {
            Some(name) => self.entity(name),
            None if self.symbols[E::SPACE as usize].count > 0 => Ok(E::new(0)),
            None => {
                let (user_text, noun) = (user.of(self.text), noun(E::SPACE));
                let example = if E::SPACE == Space::Table { "table 1 funcref" } else { "memory 1" };
                let message = format!("`{user_text}` needs a {noun}, and the module has none");
                Err(advise(user, message, format!("declare one, such as `{example}`")))
            }
        }
    }

    pub fn declared_type(&self, name: Span) -> Parsed<&DeclaredType<'a>> {
        self.types.get(self.position(Space::Type, name)? as usize).ok_or_else(|| {
            let message = format!("type `{}` is used before its definition", name.of(self.text));
            advise(name, message, "define it earlier, or put both types in one `rec { }`")
        })
    }

    pub fn heap_type(&self, span: Span, exact: bool) -> Parsed<HeapType> {
        let spelled = span.of(self.text);
        if spelled.starts_with('$') {
            let id = self.entity(span)?;
            return Ok(if exact { HeapType::Exact(id) } else { HeapType::Concrete(id) });
        }
        let rows = HeapType::ABSTRACT.iter();
        let unshared = spelled.strip_prefix("shared.");
        match rows.clone().find(|row| row.1 == unshared.unwrap_or(spelled)) {
            Some(_) if exact => Err(error(span, "only a defined type can be exact")),
            Some(row) => Ok(row.0.shared_if(unshared.is_some())),
            None => Err(unknown(self.text, span, "heap type", rows.map(|row| row.1))),
        }
    }

    pub fn value_type(&self, atom: Token) -> Parsed<Type> {
        let ty = if let Token { kind: Kind::Ref, flags: (nullable, exact), .. } = atom {
            RefType { nullable, heap: self.heap_type(atom.span, exact)? }.into()
        } else {
            let references = REFERENCE_WORDS.iter().map(|row| (row.0, row.1.nullable().into()));
            let words = TYPE_WORDS.iter().copied().chain(references);
            let found = words.clone().find(|row| row.0 == atom.span.of(self.text));
            found.ok_or_else(|| unknown(self.text, atom.span, "type", words.map(|row| row.0)))?.1
        };
        self.note_use(ty.features());
        Ok(ty)
    }

    /// A type that wasm can spell, as every type in a declaration must be.
    pub fn wasm_type(&self, atom: Token) -> Parsed<Type> {
        match self.value_type(atom)? {
            Type::TOKEN => Err(error(atom.span, "a `token` cannot be stored or passed")),
            ty => Ok(ty),
        }
    }

    pub fn reference_type(&self, atom: Token) -> Parsed<RefType> {
        let ty = self.value_type(atom)?;
        let fault = || error(atom.span, format!("expected a reference type, found `{ty}`"));
        ty.reference().ok_or_else(fault)
    }
}
