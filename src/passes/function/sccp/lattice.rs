//! What the solver knows of a value.

use super::Objects;
use crate::analysis::facts::{self, Clue, IntFacts, is_int, width};
use crate::ir::{Const, Function, Module, Type, Value};

/// A set that holds every value seen so far. It only ever moves down this list, or grows in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lattice {
    /// No execution has been seen to produce it.
    None,
    /// Every execution so far produces this.
    Constant(Const),
    /// An integer of this type that is neither constant nor arbitrary.
    Int(Type, IntFacts),
    /// A reference among these. Only a seed starts such a set.
    Objects(Objects),
    /// It may be anything.
    Any,
}

impl Lattice {
    /// The integers of type `ty` that have these facts.
    #[inline]
    pub fn of_int(ty: Type, facts: IntFacts) -> Lattice {
        match facts.constant() {
            Some(number) => Lattice::Constant(Const::int(ty, number)),
            None if facts == IntFacts::signed(width(ty)) => Lattice::Any,
            None => Lattice::Int(ty, facts),
        }
    }

    /// The references in this set.
    pub fn of_objects(objects: Objects) -> Lattice {
        if objects == Objects::EMPTY { Lattice::None } else { Lattice::Objects(objects) }
    }

    /// The set that [`Lattice::of_objects`] was given.
    pub fn objects(self) -> Objects {
        debug_assert!(matches!(self, Lattice::None | Lattice::Objects(_)));
        if let Lattice::Objects(objects) = self { objects } else { Objects::EMPTY }
    }

    /// What holds of `value` whatever the rest of the function does.
    #[inline]
    pub fn evident(module: &Module, func: &Function, value: Value) -> Lattice {
        match (func.as_const(value), func.ty(value)) {
            (Some(constant), _) => Lattice::Constant(constant),
            (None, ty) if is_int(ty) => Lattice::of_int(ty, facts::evident(module, func, value)),
            _ => Lattice::Any,
        }
    }

    /// The constant, written so that every user of a `ty` accepts it: each null has a type.
    pub fn constant(self, ty: Type) -> Option<Const> {
        let Lattice::Constant(constant) = self else { return None };
        if matches!(constant, Const::Null(_)) { Const::zero(ty) } else { Some(constant) }
    }

    /// The facts of an integer of type `ty`.
    #[inline]
    pub fn int(self, ty: Type) -> IntFacts {
        self.as_int().map_or(IntFacts::signed(width(ty)), |known| known.1)
    }

    #[inline]
    fn as_int(self) -> Option<(Type, IntFacts)> {
        match self {
            Lattice::Constant(Const::I32(n)) => Some((Type::I32, IntFacts::exactly(n.into()))),
            Lattice::Constant(Const::I64(n)) => Some((Type::I64, IntFacts::exactly(n))),
            Lattice::Int(ty, facts) => Some((ty, facts)),
            _ => None,
        }
    }

    /// What is known of a value that may be either.
    pub fn join(self, other: Lattice) -> Lattice {
        match (self, other) {
            (Lattice::None, either) | (either, Lattice::None) => either,
            (Lattice::Constant(Const::Null(_)), Lattice::Constant(Const::Null(_))) => self,
            (Lattice::Objects(a), Lattice::Objects(b)) => Lattice::Objects(a.union(b)),
            _ if let Some(((ty, a), (_, b))) = self.as_int().zip(other.as_int()) => {
                Lattice::of_int(ty, a.join(b))
            }
            _ if self == other => self,
            _ => Lattice::Any,
        }
    }

    /// Like [`Lattice::join`], but a range that grows does so in a leap, to one of the `stops` or beyond.
    pub fn widen(self, other: Lattice, stops: &[i64]) -> Lattice {
        match (self.as_int(), self.join(other)) {
            (Some((_, old)), Lattice::Int(ty, grown)) if grown != old => {
                Lattice::of_int(ty, old.widen(grown, width(ty), stops))
            }
            (_, joined) => joined,
        }
    }

    /// The members, of type `ty`, that `clue` holds of. `other` tells of a value that it names. If none is
    /// left the code never runs, and any answer will do.
    pub fn narrow(self, ty: Type, clue: Clue, other: impl Fn(Value) -> Lattice) -> Lattice {
        let (own, bits) = (self.int(ty), width(ty));
        let kept = match clue {
            Clue::Ordered(orders, to) => {
                orders.narrow(own, to.map_or(IntFacts::exactly(0), |to| other(to).int(ty)), bits)
            }
            Clue::Cleared(mask) => own.without_bits(mask),
            Clue::Outcome(_) | Clue::Null(_) => None,
        };
        kept.map_or(self, |kept| Lattice::of_int(ty, kept.aligned(bits)))
    }
}
