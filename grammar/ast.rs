//! What the grammars build. Nothing here owns text: every leaf is a span.

use std::ops::Range;

use smallvec::SmallVec;

use super::tokens::{Span, Token};
use crate::ir::Space;

/// The smallest part of an instruction, a constant expression or a type.
#[derive(Clone, Copy, Debug)]
pub struct Atom {
    pub kind: AtomKind,
    pub after_comma: bool,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomKind {
    Value,
    Name,
    Word,
    Number,
    /// `(ref ...)`. The span is that of the heap type.
    Ref {
        nullable: bool,
        exact: bool,
    },
    Open,
    Close,
    OpenBracket,
    CloseBracket,
    Arrow,
}

impl Atom {
    #[inline]
    pub fn new(kind: AtomKind, token: Token) -> Atom {
        Atom { kind, after_comma: token.after_comma, span: token.span }
    }
}

/// A function body as flat lists, so that a line costs no allocation.
#[derive(Debug, Default)]
pub struct Body {
    pub lines: Vec<Line>,
    pub bindings: Vec<Binding>,
    pub atoms: Vec<Atom>,
    pub settings: Vec<Setting>,
}

/// A line, with its shares of the lists of its [`Body`].
#[derive(Debug)]
pub struct Line {
    pub kind: LineKind,
    /// The label or the operator.
    pub head: Span,
    pub bindings: Range<u32>,
    pub atoms: Range<u32>,
    pub settings: Range<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    Label,
    Statement,
    /// `word $name: type`
    Typed,
}

/// A result or a block parameter.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    pub value: Span,
    pub ty: Option<Atom>,
}

/// `key=number`
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub key: Span,
    pub number: Span,
}

impl Body {
    /// Makes a line of all that was pushed since the last one.
    #[inline]
    pub fn finish_line(&mut self, kind: LineKind, head: Token) {
        let ends = |line: &Line| [line.bindings.end, line.atoms.end, line.settings.end];
        let [bindings, atoms, settings] = self.lines.last().map_or([0; 3], ends);
        self.lines.push(Line {
            kind,
            head: head.span,
            bindings: bindings..self.bindings.len() as u32,
            atoms: atoms..self.atoms.len() as u32,
            settings: settings..self.settings.len() as u32,
        });
    }

    #[inline]
    pub fn push(&mut self, kind: AtomKind, token: Token) {
        self.atoms.push(Atom::new(kind, token));
    }

    pub fn bindings(&self, line: &Line) -> &[Binding] {
        share(&self.bindings, &line.bindings)
    }

    pub fn atoms(&self, line: &Line) -> &[Atom] {
        share(&self.atoms, &line.atoms)
    }

    pub fn settings(&self, line: &Line) -> &[Setting] {
        share(&self.settings, &line.settings)
    }
}

fn share<'a, T>(list: &'a [T], range: &Range<u32>) -> &'a [T] {
    &list[range.start as usize..range.end as usize]
}

/// A constant expression.
#[derive(Debug)]
pub struct Expr {
    pub span: Span,
    pub atoms: SmallVec<[Atom; 2]>,
}

#[derive(Debug)]
pub enum Item {
    Module(Span),
    Features(Vec<Span>),
    /// A recursion group.
    Types(Vec<TypeDecl>),
    Entity(Head, Entity),
    Export(Span, Space, Span),
    Start(Span),
    StackPointer(Span),
    Custom(Span, Vec<Span>),
}

/// What all entities have.
#[derive(Debug)]
pub struct Head {
    pub keyword: Span,
    pub name: Option<Span>,
    pub links: Vec<Link>,
}

#[derive(Debug)]
pub enum Link {
    Import { module: Span, field: Span, order: Option<Span> },
    Export(Span),
}

#[derive(Debug)]
pub enum Entity {
    Func { signature: Signature, ty: Option<Span>, exact: bool, body: Option<Span> },
    Table { limits: Limits, element: Atom, init: Option<Expr> },
    Memory { limits: Limits, shared: bool, page_size: Option<Span> },
    Global { mutable: bool, ty: Atom, init: Option<Expr> },
    Tag { signature: Signature, ty: Option<Span> },
    Elem { ty: Option<Atom>, mode: Mode, items: Vec<Expr> },
    Data { mode: Mode, pieces: Vec<Span> },
}

impl Entity {
    pub fn space(&self) -> Space {
        match self {
            Entity::Func { .. } => Space::Func,
            Entity::Table { .. } => Space::Table,
            Entity::Memory { .. } => Space::Memory,
            Entity::Global { .. } => Space::Global,
            Entity::Tag { .. } => Space::Tag,
            Entity::Elem { .. } => Space::Elem,
            Entity::Data { .. } => Space::Data,
        }
    }
}

#[derive(Debug)]
pub struct Signature {
    pub params: Vec<(Option<Span>, Atom)>,
    pub results: Vec<Atom>,
}

#[derive(Debug)]
pub struct Limits {
    pub address: Option<Span>,
    pub min: Span,
    pub max: Option<Span>,
}

#[derive(Debug)]
pub enum Mode {
    Active(Option<Span>, Expr),
    Passive,
    Declared,
}

#[derive(Debug)]
pub struct TypeDecl {
    pub name: Option<Span>,
    pub is_final: bool,
    pub supertype: Option<Span>,
    pub describes: Option<Span>,
    pub descriptor: Option<Span>,
    pub composite: Composite,
}

#[derive(Debug)]
pub enum Composite {
    Func(Signature),
    Struct(Vec<(Option<Span>, Field)>),
    Array(Field),
}

#[derive(Debug)]
pub struct Field {
    pub mutable: bool,
    pub storage: Atom,
}
