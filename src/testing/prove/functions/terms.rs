//! Formulas and bit vectors, each built once.
//!
//! Most of a function survives a pass, and that part becomes the very same term on both sides, which
//! leaves z3 nothing to do for it. A few normal forms help with that: sums keep their constant
//! outermost, and comparisons have one spelling.

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{GlobalId, Imm, MemoryId, Op, TagId};

/// A term's operands have lower numbers than it has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32);
entity_impl!(Term, "t");

/// The width of a formula.
pub const BOOL: u32 = 0;
/// The width of a reference. Null is 0, and the objects of a run have the other numbers.
pub const REFERENCE: u32 = 32;

pub const FALSE: Term = Term(0);
pub const TRUE: Term = Term(1);

/// How many calls a run has made so far. Each starts a stage, with a state of its own.
pub type Stage = u32;

/// An input, or a function of which nothing is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// An argument in stage 0, and later a result of the call before the stage.
    Received(Stage, u32),
    Global(Stage, GlobalId),
    Pages(Stage, MemoryId),
    /// Takes an address.
    Byte(Stage, MemoryId),
    /// What the call before the stage throws, or null.
    Thrown(Stage),
    /// Takes a payload, and gives an exception.
    Exception(TagId),
    /// Take an exception.
    TagOf,
    Payload(u32),
    ImportedTag(TagId),
    /// Whether the host has supplied one global for two imports.
    Aliased(GlobalId, GlobalId),
    Undef(u32),
    /// The address at which two memories are compared.
    Probe,
    /// One result of an operator that has no meaning in SMT.
    Operator(Op, Imm, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Head {
    Const(u128),
    Free(Symbol),
    /// A function of SMT-LIB.
    Smt(&'static str),
    /// The bits from this one up.
    Extract(u32),
    /// The result of an operator, and whether it traps.
    Wasm(Op),
    Traps(Op),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub head: Head,
    pub args: SmallVec<[Term; 3]>,
    pub width: u32,
}

pub struct Terms {
    pub nodes: PrimaryMap<Term, Node>,
    interned: FxHashMap<Node, Term>,
    /// What holds of a free term.
    pub axioms: FxHashMap<Term, Term>,
    /// The steps that building the terms has taken.
    pub work: usize,
}

impl Terms {
    pub fn new() -> Terms {
        let (nodes, interned, axioms) = Default::default();
        let mut terms = Terms { nodes, interned, axioms, work: 0 };
        assert_eq!([0, 1].map(|bit| terms.constant(bit, BOOL)), [FALSE, TRUE]);
        terms
    }

    pub fn make(&mut self, head: Head, args: &[Term], width: u32) -> Term {
        self.work += 1;
        let node = Node { head, args: args.into(), width };
        *self.interned.entry(node).or_insert_with_key(|node| self.nodes.push(node.clone()))
    }

    pub fn width(&self, term: Term) -> u32 {
        self.nodes[term].width
    }

    pub fn constant(&mut self, raw: u128, width: u32) -> Term {
        self.make(Head::Const(raw & (u128::MAX >> (128 - width.max(1)))), &[], width)
    }

    pub fn as_constant(&self, term: Term) -> Option<u128> {
        if let Head::Const(raw) = self.nodes[term].head { Some(raw) } else { None }
    }

    pub fn free(&mut self, symbol: Symbol, args: &[Term], width: u32) -> Term {
        self.make(Head::Free(symbol), args, width)
    }

    /// The operands of `term`, if it applies this function of SMT-LIB.
    fn operands<const N: usize>(&self, term: Term, function: &'static str) -> Option<[Term; N]> {
        let node = &self.nodes[term];
        node.args[..].try_into().ok().filter(|_| node.head == Head::Smt(function))
    }

    pub fn not(&mut self, a: Term) -> Term {
        match (a, self.operands(a, "not")) {
            (FALSE, _) => TRUE,
            (TRUE, _) => FALSE,
            (_, Some([inner])) => inner,
            _ => self.make(Head::Smt("not"), &[a], BOOL),
        }
    }

    pub fn and(&mut self, a: Term, b: Term) -> Term {
        match (a.min(b), a.max(b)) {
            (FALSE, _) => FALSE,
            (a, b) if a == TRUE || a == b => b,
            (a, b) if self.operands(b, "not") == Some([a]) => FALSE,
            (a, b) => self.make(Head::Smt("and"), &[a, b], BOOL),
        }
    }

    pub fn or(&mut self, a: Term, b: Term) -> Term {
        let (a, b) = (self.not(a), self.not(b));
        let neither = self.and(a, b);
        self.not(neither)
    }

    pub fn all(&mut self, formulas: &[Term]) -> Term {
        formulas.iter().fold(TRUE, |all, &next| self.and(all, next))
    }

    pub fn any(&mut self, formulas: &[Term]) -> Term {
        formulas.iter().fold(FALSE, |any, &next| self.or(any, next))
    }

    pub fn ite(&mut self, test: Term, a: Term, b: Term) -> Term {
        match (test, self.operands(test, "not")) {
            _ if a == b => a,
            (TRUE, _) => a,
            (FALSE, _) => b,
            (_, Some([inner])) => self.make(Head::Smt("ite"), &[inner, b, a], self.width(a)),
            _ => self.make(Head::Smt("ite"), &[test, a, b], self.width(a)),
        }
    }

    /// `term` as a sum of something that is not constant, if there is any, and a constant.
    pub fn split(&self, term: Term) -> (Option<Term>, u128) {
        match (self.as_constant(term), self.operands(term, "bvadd")) {
            (Some(raw), _) => (None, raw),
            (_, Some([base, last])) if let Some(raw) = self.as_constant(last) => (Some(base), raw),
            _ => (Some(term), 0),
        }
    }

    fn sum(&mut self, base: Option<Term>, offset: u128, width: u32) -> Term {
        let offset = self.constant(offset, width);
        match base {
            None => offset,
            Some(base) if self.as_constant(offset) == Some(0) => base,
            Some(base) => self.make(Head::Smt("bvadd"), &[base, offset], width),
        }
    }

    pub fn offset(&mut self, term: Term, by: u128) -> Term {
        let (base, offset) = self.split(term);
        self.sum(base, offset.wrapping_add(by), self.width(term))
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        let ((x, c), (y, d), width) = (self.split(a), self.split(b), self.width(a));
        let both = x.zip(y).map(|(x, y)| [x.min(y), x.max(y)]);
        let base = both.map(|both| self.make(Head::Smt("bvadd"), &both, width)).or(x).or(y);
        self.sum(base, c.wrapping_add(d), width)
    }

    pub fn sub(&mut self, a: Term, b: Term) -> Term {
        let ((x, c), (y, d), width) = (self.split(a), self.split(b), self.width(a));
        let base = match (x, y) {
            _ if x == y => None,
            (_, None) => x,
            (None, Some(y)) => Some(self.make(Head::Smt("bvneg"), &[y], width)),
            (Some(x), Some(y)) => Some(self.make(Head::Smt("bvsub"), &[x, y], width)),
        };
        self.sum(base, c.wrapping_sub(d), width)
    }

    /// Whether two bit vectors are equal. Addresses on the same two bases share one subtraction.
    pub fn eq(&mut self, a: Term, b: Term) -> Term {
        let (a, b) = if self.split(a).0 < self.split(b).0 { (b, a) } else { (a, b) };
        let ((x, c), (y, d), width) = (self.split(a), self.split(b), self.width(a));
        let distance = self.constant(d.wrapping_sub(c), width);
        let is_zero = self.as_constant(distance) == Some(0);
        let operands = match (x, y) {
            (Some(x), Some(y)) if x != y && is_zero => [x, y],
            (Some(x), Some(y)) if x != y => [self.sub(x, y), distance],
            (Some(x), None) => [x, distance],
            _ => return if is_zero { TRUE } else { FALSE },
        };
        // This takes the 0 or 1 of a comparison back to its formula.
        if let Some([test, yes, no]) = self.operands(operands[0], "ite")
            && [yes, no, operands[1]].iter().all(|&term| self.as_constant(term).is_some())
        {
            return match (yes == operands[1], no == operands[1]) {
                (true, _) => test,
                (_, true) => self.not(test),
                _ => FALSE,
            };
        }
        self.make(Head::Smt("="), &operands, BOOL)
    }

    pub fn ne(&mut self, a: Term, b: Term) -> Term {
        let equal = self.eq(a, b);
        self.not(equal)
    }

    pub fn is_zero(&mut self, a: Term) -> Term {
        let zero = self.constant(0, self.width(a));
        self.eq(a, zero)
    }

    pub fn is_set(&mut self, a: Term) -> Term {
        let is_zero = self.is_zero(a);
        self.not(is_zero)
    }

    /// Whether `a` is less than `b`, both unsigned.
    pub fn below(&mut self, a: Term, b: Term) -> Term {
        match self.as_constant(a).zip(self.as_constant(b)) {
            Some((a, b)) => self.constant((a < b).into(), BOOL),
            None => self.make(Head::Smt("bvult"), &[a, b], BOOL),
        }
    }

    pub fn at_most(&mut self, a: Term, b: Term) -> Term {
        let above = self.below(b, a);
        self.not(above)
    }

    /// The `i32` that is 1 where `formula` holds.
    pub fn truth(&mut self, formula: Term) -> Term {
        let (one, zero) = (self.constant(1, 32), self.constant(0, 32));
        self.ite(formula, one, zero)
    }

    pub fn extract(&mut self, mut term: Term, mut low: u32, width: u32) -> Term {
        loop {
            match (self.nodes[term].head, self.operands(term, "concat")) {
                _ if width == self.width(term) => return term,
                (Head::Const(raw), _) => return self.constant(raw >> low, width),
                (Head::Extract(more), _) => (term, low) = (self.nodes[term].args[0], low + more),
                (_, Some([_, under])) if low + width <= self.width(under) => term = under,
                (_, Some([over, under])) if low >= self.width(under) => {
                    (term, low) = (over, low - self.width(under));
                }
                _ => return self.make(Head::Extract(low), &[term], width),
            }
        }
    }

    pub fn concat(&mut self, high: Term, low: Term) -> Term {
        let (shift, width) = (self.width(low), self.width(low) + self.width(high));
        match (&self.nodes[high], &self.nodes[low]) {
            (Node { head: Head::Const(a), .. }, Node { head: Head::Const(b), .. }) => {
                self.constant(a << shift | b, width)
            }
            (over, under @ &Node { head: Head::Extract(start), .. })
                if over.head == Head::Extract(start + shift) && over.args == under.args =>
            {
                self.extract(under.args[0], start, width)
            }
            _ => self.make(Head::Smt("concat"), &[high, low], width),
        }
    }

    pub fn zero_extend(&mut self, term: Term, width: u32) -> Term {
        if width == self.width(term) {
            return term;
        }
        let zeros = self.constant(0, width - self.width(term));
        self.concat(zeros, term)
    }
}
