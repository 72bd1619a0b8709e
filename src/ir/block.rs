//! Blocks, their terminators, and the edges between them.
//!
//! | terminator | edges |
//! | --- | --- |
//! | `jump` | the target |
//! | `br_if` | non-zero, zero |
//! | `br_table` | each distinct target once; [`Cases::Table`] picks among them |
//! | `br_on_null` | null, *non-null* |
//! | `br_on_cast`, `br_on_cast_desc_eq` | *success*, *failure* |
//! | a protected call | *return*, unwind |
//! | `throw`, `throw_ref`, `rethrow` | unwind, if protected |
//! | `catch`, `catch_legacy` | *one per clause*, then unwind if the pad has a parent |
//! | `return`, `unreachable`, a tail call | none |
//!
//! An edge in italics leads to a **landing**: a block with no other predecessor and no parameters.
//! A protected call's results exist from its landing on. Every other landing starts with a
//! `receive`, whose results are what the edge delivers: the refined reference, or a clause's payload
//! followed by the exception itself if the clause captures it.
//!
//! An unwind edge leads to a **pad**: a block that holds only a `catch`, and that no other kind of
//! edge reaches. An exception with no unwind edge to follow leaves the function.

use smallvec::SmallVec;

use super::{Block, Op, TagId, Value};

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// A transfer of control, with an argument for each parameter of its target.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Edge {
    /// Where control goes.
    pub target: Block,
    /// What the target's parameters become.
    pub args: Values,
    /// Whether a branch hint says that a `br_if` usually goes this way.
    pub likely: bool,
}

impl Edge {
    /// An edge that passes `args` to `target`.
    pub fn new(target: Block, args: &[Value]) -> Edge {
        Edge { target, args: Values::from_slice(args), likely: false }
    }
}

/// One clause of a pad.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clause {
    /// The tag that it catches, or `None` for all.
    pub tag: Option<TagId>,
    /// Whether the landing also receives the exception: an `(ref exn)`, or a legacy token.
    pub captures: bool,
}

/// How a terminator with any number of edges chooses among them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cases {
    /// The terminator has a fixed number of edges.
    #[default]
    None,
    /// For `br_table`: the edge that each index takes, with the default last.
    Table(Box<[u32]>),
    /// For a pad: the clauses, tried in order. Only the last can catch all, and then there is no parent.
    Catch(Box<[Clause]>),
}

/// How a block ends.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Terminator {
    /// The operator, operands and results, held like any other instruction's.
    pub inst: Value,
    /// The successors, in the order that the operator defines.
    pub edges: SmallVec<[Edge; 2]>,
    /// The jump table or the catch clauses.
    pub cases: Cases,
}

impl Terminator {
    /// A terminator with no cases.
    pub fn new(inst: Value, edges: impl IntoIterator<Item = Edge>) -> Terminator {
        Terminator { inst, edges: edges.into_iter().collect(), cases: Cases::None }
    }

    /// The jump table of a `br_table`; otherwise empty.
    pub fn table(&self) -> &[u32] {
        if let Cases::Table(table) = &self.cases { table } else { &[] }
    }

    /// The clauses of a pad; otherwise empty.
    pub fn clauses(&self) -> &[Clause] {
        if let Cases::Catch(clauses) = &self.cases { clauses } else { &[] }
    }

    pub(super) fn edge_kind(&self, op: Op, index: usize) -> EdgeKind {
        match op {
            Op::Jump | Op::BrIf | Op::BrTable => EdgeKind::Plain,
            Op::BrOnNull if index == 0 => EdgeKind::Plain,
            Op::BrOnNull | Op::BrOnCast | Op::BrOnCastDescEq => EdgeKind::Landing,
            _ if index < self.clauses().len() || (op.is_call() && index == 0) => EdgeKind::Landing,
            _ => EdgeKind::Unwind,
        }
    }
}

/// What an edge may lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EdgeKind {
    /// Any ordinary block. Only these edges can be split or redirected freely.
    Plain,
    /// A block with this one predecessor and no parameters.
    Landing,
    /// A pad.
    Unwind,
}

/// A basic block.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BlockData {
    /// The values that incoming edges supply.
    pub params: Values,
    /// The instructions before the terminator, in the order in which they run.
    pub insts: Vec<Value>,
    /// How the block ends.
    pub terminator: Terminator,
}

impl BlockData {
    /// The instructions before the terminator. Passes change them only through a cursor.
    #[inline]
    pub(crate) fn insts(&self) -> &[Value] {
        &self.insts
    }

    /// The outgoing edges.
    #[inline]
    pub fn edges(&self) -> &[Edge] {
        &self.terminator.edges
    }

    /// Every instruction, the terminator included.
    #[inline]
    pub fn all_insts(&self) -> impl DoubleEndedIterator<Item = Value> + '_ {
        (0..self.insts.len() + 1)
            .map(|index| self.insts.get(index).copied().unwrap_or(self.terminator.inst))
    }
}
