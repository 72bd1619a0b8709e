//! What the grammars build. Nothing here owns text: every leaf is a span.

use std::ops::Range;

use smallvec::SmallVec;

use super::tokens::{Span, Token};
use crate::ir::Space;

/// A function body as flat lists, so that a line costs no allocation.
#[derive(Debug, Default)]
pub struct Body {
    pub lines: Vec<Line>,
    pub bindings: Vec<Binding>,
    /// Immediates and operands: values, names, words, numbers and reference types.
    pub atoms: Vec<Token>,
    pub settings: Vec<Setting>,
    pub edges: Vec<Edge>,
    /// The atoms in the parentheses of edges.
    pub arguments: Vec<Token>,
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
    pub edges: Range<u32>,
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
    pub ty: Option<Token>,
}

/// `key=number`
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub key: Span,
    pub number: Span,
}

#[derive(Debug)]
pub struct Edge {
    pub label: Span,
    pub arguments: Range<u32>,
    pub role: Option<Role>,
}

/// What stands before an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Likely,
    Clause { tag: Option<Span>, captures: bool },
}

impl Body {
    /// Makes a line of all that was pushed since the last one.
    #[inline]
    pub fn finish_line(&mut self, kind: LineKind, head: Token) {
        let ends = |l: &Line| [l.bindings.end, l.atoms.end, l.settings.end, l.edges.end];
        let [bindings, atoms, settings, edges] = self.lines.last().map_or([0; 4], ends);
        self.lines.push(Line {
            kind,
            head: head.span,
            bindings: bindings..self.bindings.len() as u32,
            atoms: atoms..self.atoms.len() as u32,
            settings: settings..self.settings.len() as u32,
            edges: edges..self.edges.len() as u32,
        });
    }

    /// Makes an edge of the arguments that were pushed since the last one.
    pub fn finish_edge(&mut self, label: Token) {
        let start = self.edges.last().map_or(0, |edge| edge.arguments.end);
        let arguments = start..self.arguments.len() as u32;
        self.edges.push(Edge { label: label.span, arguments, role: None });
    }

    pub fn mark_edge(&mut self, role: Role) {
        self.edges.last_mut().expect("the edge was just read").role = Some(role);
    }
}

/// The part of one of a [`Body`]'s lists that belongs to a line or an edge.
pub fn share<'a, T>(list: &'a [T], range: &Range<u32>) -> &'a [T] {
    &list[range.start as usize..range.end as usize]
}

/// A constant expression.
#[derive(Debug)]
pub struct Expr {
    pub span: Span,
    pub atoms: SmallVec<[Token; 2]>,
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
    Func {
        signature: Signature,
        ty: Option<Span>,
        exact: bool,
        is_host_called: bool,
        is_removable: bool,
        body: Option<Span>,
    },
    Table {
        limits: Limits,
        shared: bool,
        element: Token,
        init: Option<Expr>,
    },
    Memory {
        limits: Limits,
        shared: bool,
        page_size: Option<Span>,
    },
    Global {
        shared: bool,
        mutable: bool,
        ty: Token,
        init: Option<Expr>,
    },
    Tag {
        signature: Signature,
        ty: Option<Span>,
    },
    Elem {
        ty: Option<Token>,
        mode: Mode,
        items: Vec<Expr>,
    },
    Data {
        mode: Mode,
        pieces: Vec<Span>,
    },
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
    pub params: Vec<(Option<Span>, Token)>,
    pub results: Vec<Token>,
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
    pub shared: bool,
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
    pub storage: Token,
}
