//! What shared-everything threads add: atomic accesses to globals, tables, fields and elements.
//!
//! Such an access has an immediate of its own, so that no pass takes it for a plain one. Its typing
//! and its checks are those of the plain access that it resembles.

use super::{GlobalId, Imm, Module, Op, TableId, TypeId};

/// How an atomic access is ordered among the others. The number is its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Order {
    SeqCst = 0,
    AcqRel = 1,
}

impl Order {
    /// Each order with its name, by encoding.
    pub(crate) const NAMED: [(Order, &str); 2] =
        [(Order::SeqCst, "seqcst"), (Order::AcqRel, "acqrel")];
}

/// What an atomic operator accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum AtomicPlace {
    Global(GlobalId),
    Table(TableId),
    Field(TypeId, u32),
    Element(TypeId),
}

impl AtomicPlace {
    /// The place that the immediate of a plain access names.
    pub(crate) fn of(imm: Imm) -> AtomicPlace {
        match imm {
            Imm::Global(global) => AtomicPlace::Global(global),
            Imm::Table(table) => AtomicPlace::Table(table),
            Imm::Field(ty, index) => AtomicPlace::Field(ty, index),
            Imm::Type(ty) => AtomicPlace::Element(ty),
            _ => unreachable!("{imm:?} names no place"),
        }
    }

    /// The immediate of a plain access to it.
    pub(crate) fn imm(self) -> Imm {
        match self {
            AtomicPlace::Global(global) => Imm::Global(global),
            AtomicPlace::Table(table) => Imm::Table(table),
            AtomicPlace::Field(ty, index) => Imm::Field(ty, index),
            AtomicPlace::Element(ty) => Imm::Type(ty),
        }
    }
}

/// An atomic operator in terms of plain ones.
#[derive(Clone, Copy)]
pub(crate) struct Atomic {
    /// What gives its result.
    pub get: Option<Op>,
    /// What writes its place.
    pub set: Option<Op>,
    /// Whether it takes an expected value before the new one.
    pub compares: bool,
    /// How it combines the old value with its operand, as an `i32` operator.
    pub combines: Option<Op>,
}

impl Atomic {
    /// A plain operator with the same immediate, and the same operands but for an expected value.
    pub fn plain(self) -> Op {
        self.set.or(self.get).expect("an access reads or writes")
    }
}

impl Op {
    /// What this does, if it takes an [`Imm::Atomic`]. The operators are named systematically.
    pub(crate) fn atomic(self) -> Option<Atomic> {
        if self.imm_kind() != super::ImmKind::Atomic {
            return None;
        }
        let (place, action) = self.name().split_once(".atomic.")?;
        let named = |prefix: &str, action: &str| Op::from_name(&[prefix, action].join("."));
        let (get, set) = match action {
            "set" => (None, named(place, action)),
            "get" | "get_s" | "get_u" => (named(place, action), None),
            _ => (named(place, "get"), named(place, "set")),
        };
        let combines = action.strip_prefix("rmw.").and_then(|action| named("i32", action));
        Some(Atomic { get, set, compares: action == "rmw.cmpxchg", combines })
    }
}

impl Module {
    /// Whether other threads can reach a global, a table, or the objects of a type that `imm` names.
    pub(crate) fn names_shared(&self, imm: Imm) -> bool {
        let (table, ty) = (|id: TableId| self.tables[id].shared, |id| self.types[id].shared);
        match imm {
            Imm::Global(global) => self.globals[global].shared,
            Imm::Table(id) | Imm::TableElem(id, _) => table(id),
            Imm::TablePair(to, from) => table(to) || table(from),
            Imm::Type(id) | Imm::Field(id, _) | Imm::TypeData(id, _) | Imm::TypeElem(id, _) => {
                ty(id)
            }
            Imm::TypePair(to, from) => ty(to) || ty(from),
            _ => false,
        }
    }
}
