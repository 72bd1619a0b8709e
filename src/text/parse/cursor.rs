//! Reads the atoms of one instruction or constant expression from left to right.

use super::literals;
use super::scope::Scope;
use crate::Error;
use crate::ir::{Const, Features, Module, Op, Type};
use crate::text::diagnostics::{Parsed, advise, error, unknown};
use crate::text::grammar::ast::Setting;
use crate::text::grammar::tokens::{Kind, Span, Token};

/// The words that start a constant.
const CONSTANT_WORDS: [&str; 7] =
    ["i32.const", "i64.const", "f32.const", "f64.const", "v128.const", "ref.null", "ref.func"];

/// Wasm operators that the IR has no need of, and what to write.
const REPLACED: &[(&[&str], &str)] = &[
    (&["br"], "write `jump`"),
    (&["local.get", "local.set", "local.tee"], "use values, or `var.get` and `var.set`"),
    (&["block", "loop", "if", "else", "end"], "use labels, `jump` and `br_if`"),
    (&["try", "try_table", "delegate"], "give each protected call an `unwind` edge to a pad"),
    (&["drop", "nop"], "leave it out: a result need not be used"),
    (&["br_on_non_null"], "write `br_on_null` with its edges exchanged"),
    (&["br_on_cast_fail"], "write `br_on_cast` with its edges exchanged"),
    (
        &["phi"],
        "give the block a parameter, as in `join(%x: i32):`, and pass it a value on each edge, as in `jump join(%a)`",
    ),
];

pub fn is_constant_word(word: &str) -> bool {
    CONSTANT_WORDS.contains(&word)
}

/// The operator that `head` names.
pub fn operator(text: &str, head: Span) -> Parsed<Op> {
    let word = head.of(text);
    Op::from_name(word).ok_or_else(|| {
        if let Some((_, help)) = REPLACED.iter().find(|row| row.0.contains(&word)) {
            return advise(head, format!("the IR has no `{word}`"), *help);
        }
        let operators = Op::ALL.iter().filter(|op| op.is_instruction()).map(|op| op.name());
        unknown(text, head, "operator", operators.chain(CONSTANT_WORDS))
    })
}

pub struct Cursor<'a> {
    pub scope: &'a Scope<'a>,
    pub module: &'a Module,
    /// The operator.
    pub head: Span,
    /// The atom taken last, or at first the operator.
    pub last: Span,
    pub rest: &'a [Token],
    settings: &'a [Setting],
}

impl<'a> Cursor<'a> {
    pub fn new(
        scope: &'a Scope<'a>,
        module: &'a Module,
        head: Span,
        atoms: &'a [Token],
        settings: &'a [Setting],
    ) -> Cursor<'a> {
        Cursor { scope, module, head, last: head, rest: atoms, settings }
    }

    pub fn text(&self, span: Span) -> &'a str {
        span.of(self.scope.text)
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn at(&self, kind: Kind) -> bool {
        self.rest.first().is_some_and(|atom| atom.kind == kind)
    }

    fn peek_word(&self) -> Option<&'a str> {
        self.at(Kind::Word).then(|| self.text(self.rest[0].span))
    }

    pub fn take(&mut self, kind: Kind) -> Option<Span> {
        self.at(kind).then(|| self.advance().span)
    }

    /// Takes the next atom, which must exist.
    pub fn advance(&mut self) -> Token {
        let atom = self.rest[0];
        (self.last, self.rest) = (atom.span, &self.rest[1..]);
        atom
    }

    pub fn expect(&mut self, kind: Kind, wanted: &str) -> Parsed<Span> {
        self.take(kind).ok_or_else(|| self.expected(wanted))
    }

    #[cold]
    pub fn expected(&self, wanted: &str) -> Box<Error> {
        match self.rest.first() {
            Some(next) => {
                error(next.span, format!("expected {wanted}, found `{}`", self.text(next.span)))
            }
            None => error(self.last, format!("expected {wanted} after `{}`", self.text(self.last))),
        }
    }

    /// The numbers given as `key=number` for these keys. Any other key is an error.
    pub fn settings<const N: usize>(&mut self, keys: [&str; N]) -> Parsed<[Option<Span>; N]> {
        let mut numbers = [None; N];
        for setting in std::mem::take(&mut self.settings) {
            let key = self.text(setting.key);
            let Some(index) = keys.iter().position(|&known| known == key) else {
                return Err(unknown(self.scope.text, setting.key, "setting", keys));
            };
            if numbers[index].replace(setting.number).is_some() {
                return Err(error(setting.key, format!("`{key}` is given twice")));
            }
        }
        Ok(numbers)
    }

    /// Checks that nothing is left.
    pub fn finish(&self) -> Parsed<()> {
        if let Some(setting) = self.settings.first() {
            let message =
                format!("`{}` has no `{}=`", self.text(self.head), self.text(setting.key));
            return Err(error(setting.key, message));
        }
        if self.is_done() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    /// Whether a bare number is next.
    pub fn at_number(&self) -> bool {
        self.at(Kind::Number) || matches!(self.peek_word(), Some("inf" | "nan"))
    }

    pub fn at_constant(&self) -> bool {
        self.at_number() || self.peek_word().is_some_and(is_constant_word)
    }

    pub fn number(&mut self) -> Parsed<Span> {
        if self.at_number() { Ok(self.advance().span) } else { Err(self.expected("a number")) }
    }

    pub fn unsigned<T: TryFrom<i128>>(&mut self, wanted: &str) -> Parsed<T> {
        literals::unsigned(self.scope.text, self.expect(Kind::Number, wanted)?)
    }

    pub fn type_atom(&mut self) -> Parsed<Token> {
        match self.rest.first().map(|atom| atom.kind) {
            Some(Kind::Word | Kind::Ref) => Ok(self.advance()),
            _ => Err(self.expected("a type")),
        }
    }

    /// Reads the constant that is next. A bare number is of type `ty`.
    pub fn constant(&mut self, ty: Type) -> Parsed<Const> {
        let is_bare = self.at_number();
        let first = self.advance().span;
        if is_bare {
            literals::number(self.scope.text, first, ty)
        } else {
            self.constant_after(first)
        }
    }

    /// Reads what follows one of the words that start a constant.
    pub fn constant_after(&mut self, word: Span) -> Parsed<Const> {
        let ty = match self.text(word) {
            "i32.const" => Type::I32,
            "i64.const" => Type::I64,
            "f32.const" => Type::F32,
            "f64.const" => Type::F64,
            "v128.const" => Type::V128,
            "ref.null" => return self.null(),
            _ => {
                let func = self.scope.entity(self.expect(Kind::Name, "a $function")?)?;
                self.scope.note_use(Features::REFERENCE_TYPES);
                return Ok(self.module.func_ref(func));
            }
        };
        self.scope.note_use(ty.features());
        match ty {
            _ if self.peek_word() == Some("undef") => {
                self.advance();
                Ok(Const::Undef(ty))
            }
            Type::V128 => self.vector(),
            _ => literals::number(self.scope.text, self.number()?, ty),
        }
    }

    fn null(&mut self) -> Parsed<Const> {
        let exact = self.peek_word() == Some("exact") && self.take(Kind::Word).is_some();
        let span = self.take(Kind::Name).or_else(|| self.take(Kind::Word));
        let span = span.ok_or_else(|| self.expected("a heap type"))?;
        let null = Const::Null(self.scope.heap_type(span, exact)?);
        self.scope.note_use(null.ty().features());
        Ok(null)
    }

    fn vector(&mut self) -> Parsed<Const> {
        let (width, is_float) = match self.peek_word() {
            Some("i8x16") => (8, false),
            Some("i16x8") => (16, false),
            Some("i32x4") => (32, false),
            Some("i64x2") => (64, false),
            Some("f32x4") => (32, true),
            Some("f64x2") => (64, true),
            _ => return Err(self.expected("a shape such as `i32x4`")),
        };
        self.advance();
        let read = if is_float { literals::float_bits } else { literals::integer_bits };
        let mut bytes = [0; 16];
        for lane in bytes.chunks_mut(width as usize / 8) {
            let bits = read(self.scope.text, self.number()?, width)?;
            lane.copy_from_slice(&bits.to_le_bytes()[..lane.len()]);
        }
        Ok(Const::V128(bytes))
    }
}
