//! How names, strings and types are spelled: what the parser and the printer must agree on.

use std::fmt::{self, Write};

use crate::ir::{Effects, Features, HeapType, Space, Type};

/// The types that are one word, with [`REFERENCE_WORDS`].
pub(super) const TYPE_WORDS: &[(&str, Type)] = &[
    ("i32", Type::I32),
    ("i64", Type::I64),
    ("f32", Type::F32),
    ("f64", Type::F64),
    ("v128", Type::V128),
    ("token", Type::TOKEN),
];

/// Wasm's abbreviations for nullable references.
pub(super) const REFERENCE_WORDS: &[(&str, HeapType)] = &[
    ("funcref", HeapType::Func),
    ("externref", HeapType::Extern),
    ("exnref", HeapType::Exn),
    ("anyref", HeapType::Any),
    ("eqref", HeapType::Eq),
    ("i31ref", HeapType::I31),
    ("structref", HeapType::Struct),
    ("arrayref", HeapType::Array),
    ("nullref", HeapType::None),
    ("nullfuncref", HeapType::NoFunc),
    ("nullexternref", HeapType::NoExtern),
    ("nullexnref", HeapType::NoExn),
];

/// The set that `wasm2` stands for.
pub(super) const WASM2: Features = Features::MUTABLE_GLOBAL
    .union(Features::SIGN_EXTENSION)
    .union(Features::SATURATING_FLOAT_TO_INT)
    .union(Features::MULTI_VALUE)
    .union(Features::BULK_MEMORY_OPT)
    .union(Features::BULK_MEMORY)
    .union(Features::CALL_INDIRECT_OVERLONG)
    .union(Features::REFERENCE_TYPES)
    .union(Features::SIMD);

/// The keyword that declares an entity of this space.
pub fn keyword(space: Space) -> &'static str {
    match space {
        Space::Type => "type",
        Space::Func => "func",
        Space::Table => "table",
        Space::Memory => "memory",
        Space::Global => "global",
        Space::Tag => "tag",
        Space::Elem => "elem",
        Space::Data => "data",
    }
}

/// Whether `name` can follow a `%`.
pub(super) fn is_bare(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.';
    !name.is_empty() && name.bytes().all(allowed)
}

/// Whether `name` can follow a `$` without quotes.
pub(super) fn is_hyphenated(name: &str) -> bool {
    name.split('-').all(is_bare)
}

/// After a `$`, digits alone stand for something that has no name.
pub(super) fn is_number(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_digit())
}

/// The one way to write a debug name.
pub(super) fn spell_name(name: &str) -> String {
    if is_hyphenated(name) && !is_number(name) {
        format!("${name}")
    } else {
        format!("${}", Quoted(name))
    }
}

/// Text as a string literal.
pub(super) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '\0'..='\x7f' => write_byte(f, character as u8)?,
                _ if character.is_alphanumeric() => f.write_char(character)?,
                _ => write!(f, "{}", character.escape_unicode())?,
            }
        }
        f.write_char('"')
    }
}

/// Bytes as a string literal.
pub(super) struct QuotedBytes<'a>(pub &'a [u8]);

impl fmt::Display for QuotedBytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.iter().try_for_each(|&byte| write_byte(f, byte))?;
        f.write_char('"')
    }
}

fn write_byte(f: &mut fmt::Formatter<'_>, byte: u8) -> fmt::Result {
    match byte {
        b'"' | b'\\' => write!(f, "\\{}", byte as char),
        b'\n' => f.write_str("\\n"),
        b' '..=b'~' => f.write_char(byte as char),
        _ => write!(f, "\\{byte:02x}"),
    }
}

/// Effects in words, with `unknown` for all that an unknown function can do.
pub fn spell_effects(mut effects: Effects, unknown: &str) -> String {
    let named = [
        (Effects::CALL, unknown),
        (Effects::BARRIER, "reads and writes all state, traps, diverges, atomic"),
        (Effects::READ_MEMORY, "reads memory"),
        (Effects::READ_GLOBAL, "reads global"),
        (Effects::READ_TABLE, "reads table"),
        (Effects::READ_HEAP, "reads heap"),
        (Effects::READ_SEGMENT, "reads segment"),
        (Effects::READ_VAR, "reads variable"),
        (Effects::WRITE_MEMORY, "writes memory"),
        (Effects::WRITE_GLOBAL, "writes global"),
        (Effects::WRITE_TABLE, "writes table"),
        (Effects::WRITE_HEAP, "writes heap"),
        (Effects::WRITE_SEGMENT, "writes segment"),
        (Effects::WRITE_VAR, "writes variable"),
        (Effects::TRAP, "traps"),
        (Effects::THROW, "throws"),
        (Effects::DIVERGE, "diverges"),
        (Effects::ATOMIC, "atomic"),
        (Effects::ALLOCATE, "allocates"),
        (Effects::PINNED, "pinned"),
        (Effects::CONTROL, "control"),
    ];
    let mut words = Vec::new();
    for (effect, word) in named {
        if effects.contains(effect) {
            words.push(word);
            effects = effects.without(effect);
        }
    }
    debug_assert!(effects.is_pure(), "{effects:?} has no name");
    words.join(", ")
}
