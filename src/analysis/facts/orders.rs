//! The ways in which two integers can be ordered, and what comparisons say about them.

use std::ops::{BitAnd, Not};

use super::ints::{IntFacts, sign_extend};
use crate::ir::Op;

/// A set of the five orders: equal, or less or greater as signed and as unsigned numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orders(u8);

const LESS_S: Orders = Orders(0b00110);
const GREATER_S: Orders = Orders(0b11000);
const LESS_U: Orders = Orders(0b01010);
const GREATER_U: Orders = Orders(0b10100);

impl Orders {
    pub const EQUAL: Orders = Orders(0b00001);
    pub const ALL: Orders = Orders(0b11111);

    /// The orders for which an integer comparison holds. `eqz` compares with zero.
    #[inline]
    pub fn accepted_by(op: Op) -> Option<Orders> {
        use Op::*;
        Some(match op {
            I32Eq | I64Eq | I32Eqz | I64Eqz => Orders::EQUAL,
            I32Ne | I64Ne => !Orders::EQUAL,
            I32LtS | I64LtS => LESS_S,
            I32LtU | I64LtU => LESS_U,
            I32GtS | I64GtS => GREATER_S,
            I32GtU | I64GtU => GREATER_U,
            I32LeS | I64LeS => !GREATER_S,
            I32LeU | I64LeU => !GREATER_U,
            I32GeS | I64GeS => !LESS_S,
            I32GeU | I64GeU => !LESS_U,
            _ => return None,
        })
    }

    /// How a member of `a` can be ordered against one of `b`.
    #[inline]
    pub fn between(a: IntFacts, b: IntFacts) -> Orders {
        let unless = |possible: bool, orders: Orders| if possible { Orders::ALL } else { !orders };
        let can_agree = a.ones & b.ones | a.zeros & b.zeros == -1;
        let overlap = a.min <= b.max && b.min <= a.max && a.umin <= b.umax && b.umin <= a.umax;
        unless(a.min < b.max, LESS_S)
            & unless(a.max > b.min, GREATER_S)
            & unless(a.umin < b.umax, LESS_U)
            & unless(a.umax > b.umin, GREATER_U)
            & unless(can_agree && overlap, Orders::EQUAL)
    }

    /// The same orders, seen from the other operand.
    pub fn mirrored(self) -> Orders {
        Orders(self.0 & Orders::EQUAL.0 | (self.0 >> 1).reverse_bits() >> 3)
    }

    /// Whether all of these orders are `accepted`, or none is.
    #[inline]
    pub fn decide(self, accepted: Orders) -> Option<bool> {
        let can_hold = self.allows(accepted);
        (!can_hold || !self.allows(!accepted)).then_some(can_hold)
    }

    fn allows(self, any: Orders) -> bool {
        self.0 & any.0 != 0
    }

    /// The members of `own`, which have this many bits, that stand in one of these orders to some
    /// member of `other`. `None` if there is none.
    pub fn narrow(self, own: IntFacts, other: IntFacts, bits: u32) -> Option<IntFacts> {
        if self == Orders::EQUAL {
            return own.meet(other, bits);
        }
        let (step, mut kept) = (i64::from(!self.allows(Orders::EQUAL)), own);
        let beside =
            |bound: u64, by: i64| sign_extend((bound as i64).wrapping_add(by), bits) as u64;
        if !self.allows(GREATER_S) {
            kept.max = other.max.checked_sub(step)?;
        }
        if !self.allows(LESS_S) {
            kept.min = other.min.checked_add(step)?;
        }
        if !self.allows(GREATER_U) {
            kept.umax = beside(other.umax, -step);
        }
        if !self.allows(LESS_U) {
            kept.umin = beside(other.umin, step);
        }
        if let Some(hole) = other.constant().filter(|_| step == 1) {
            let is_hole = |bound: i64| i64::from(bound == hole);
            kept.min = kept.min.checked_add(is_hole(kept.min))?;
            kept.max = kept.max.checked_sub(is_hole(kept.max))?;
            kept.umin = beside(kept.umin, is_hole(kept.umin as i64));
            kept.umax = beside(kept.umax, -is_hole(kept.umax as i64));
        }
        own.meet(kept, bits)
    }
}

impl BitAnd for Orders {
    type Output = Orders;
    fn bitand(self, other: Orders) -> Orders {
        Orders(self.0 & other.0)
    }
}

impl Not for Orders {
    type Output = Orders;
    fn not(self) -> Orders {
        Orders(!self.0 & Orders::ALL.0)
    }
}
