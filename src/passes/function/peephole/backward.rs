//! The sweep from uses to definitions: a value need only be right in what its users observe.
//!
//! `store8(x & 255)` observes eight bits, and `br_if (x != 0)` only whether its operand is zero.
//! Blocks are taken in postorder, so all users of a value come before it, except those across a
//! back edge, which count as observing everything. A rewrite may rely on facts about its operands:
//! those have not been touched yet, and the new code then demands the bits that it relied on.

use std::ops::BitOrAssign;

use super::engine::{Engine, REWRITE_BUDGET};
use super::language::Scope;
use super::matcher::shortest;
use crate::analysis::bits::{fill_down, sign_extend, width, zero_extend};
use crate::analysis::facts::packed_bits;
use crate::ir::{Imm, Op, Type, Value};
use crate::passes::Changed;

/// What the users of a value can observe of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    /// For an `i32`, sign-extended.
    bits: i64,
    /// Whether some user compares it with zero.
    tested: bool,
}

impl Demand {
    pub const NONE: Demand = Demand::bits(0);
    const ALL: Demand = Demand::bits(-1);
    const TRUTH: Demand = Demand { bits: 0, tested: true };

    const fn bits(bits: i64) -> Demand {
        Demand { bits, tested: false }
    }

    const fn low(count: u32) -> Demand {
        Demand::bits((1 << count) - 1)
    }

    /// The bits on which the users' behaviour depends.
    #[inline]
    pub fn visible_bits(self) -> i64 {
        if self.tested { -1 } else { self.bits }
    }

    /// What a numeric operator whose result has this many bits needs of its first two operands, if
    /// this is asked of it. `constant` is the second operand, if that is known.
    #[inline]
    fn through(self, op: Op, bits: u32, constant: impl Fn() -> Option<i64>) -> [Demand; 2] {
        use Op::*;
        let seen = self.visible_bits();
        let mask = |mask: i64| Demand::bits(sign_extend(mask, bits));
        let distance = || constant().map(|count| count as u32 % bits);
        let count = Demand::low(bits.ilog2());
        // Every bit from `sign` up is a copy of that one.
        let copying = |sign: u32| seen & !(-1 << sign) | i64::from(seen >> sign != 0) << sign;
        match op {
            I32Add | I64Add | I32Sub | I64Sub | I32Mul | I64Mul => [mask(fill_down(seen)); 2],
            I32And | I64And => [mask(seen & constant().unwrap_or(-1)), mask(seen)],
            I32Or | I64Or if self == Demand::TRUTH => [self; 2],
            I32Or | I64Or => [mask(seen & !constant().unwrap_or(0)), mask(seen)],
            I32Xor | I64Xor => [mask(seen); 2],
            I32Shl | I64Shl => {
                let moved = distance().map(|by| (zero_extend(seen, bits) >> by) as i64);
                [mask(moved.unwrap_or(fill_down(seen))), count]
            }
            I32ShrU | I64ShrU => [mask(distance().map_or(-1, |by| seen << by)), count],
            I32ShrS | I64ShrS => {
                [mask(distance().map_or(-1, |by| copying(bits - 1 - by) << by)), count]
            }
            I32Rotl | I64Rotl | I32Rotr | I64Rotr => [Demand::ALL, count],
            I32WrapI64 => [Demand::bits(zero_extend(seen, 32) as i64); 2],
            I64ExtendI32S | I64ExtendI32U if self == Demand::TRUTH => [self; 2],
            I64ExtendI32U => [Demand::bits(sign_extend(seen, 32)); 2],
            I64ExtendI32S => [Demand::bits(sign_extend(copying(31), 32)); 2],
            I64Extend32S => [mask(copying(31)); 2],
            I32Extend16S | I64Extend16S => [mask(copying(15)); 2],
            I32Extend8S | I64Extend8S => [mask(copying(7)); 2],
            I32Eqz | I64Eqz | BrIf => [Demand::TRUTH; 2],
            I32Store8 | I64Store8 => [Demand::ALL, Demand::low(8)],
            I32Store16 | I64Store16 => [Demand::ALL, Demand::low(16)],
            I64Store32 => [Demand::ALL, Demand::low(32)],
            I8x16Splat => [Demand::low(8); 2],
            I16x8Splat => [Demand::low(16); 2],
            RefI31 => [Demand::low(31); 2],
            MemoryFill => [Demand::ALL, Demand::low(8)],
            _ => [Demand::ALL; 2],
        }
    }
}

impl BitOrAssign for Demand {
    #[inline]
    fn bitor_assign(&mut self, other: Demand) {
        *self = Demand { bits: self.bits | other.bits, tested: self.tested | other.tested };
    }
}

impl Engine<'_> {
    pub fn sweep_backward(&mut self) {
        for &block in self.cfg.reverse_postorder().iter().rev() {
            self.block = block;
            self.demand_of_edges();
            self.demand_of_operands(self.func[block].terminator.inst);
            for position in (0..self.func[block].insts.len()).rev() {
                self.narrow_down(self.func[block].insts[position], position);
            }
            self.insertions.reverse();
            self.flush_insertions();
        }
    }

    fn demand_of_edges(&mut self) {
        for edge in self.func[self.block].edges().iter().filter(|edge| !edge.args.is_empty()) {
            let is_back = self.cfg.is_back_edge(self.block, edge.target);
            for (&arg, &param) in edge.args.iter().zip(&self.func[edge.target].params) {
                let demand = if is_back { Demand::ALL } else { self.notes[param].demand };
                self.notes[self.func.resolve(arg)].demand |= demand;
            }
        }
    }

    /// Rewrites `inst`, then whatever is made from it, and passes their demands on.
    #[inline]
    fn narrow_down(&mut self, inst: Value, position: usize) {
        let (mut next, mut budget) = (inst, REWRITE_BUDGET);
        loop {
            if budget > 0 && self.narrow(next) {
                budget -= 1;
                self.changed |= Changed::VALUES;
                self.worklist.append(&mut self.fresh);
                continue;
            }
            self.demand_of_operands(next);
            if next != inst {
                self.insertions.push((position, next));
            }
            let Some(feeder) = self.worklist.pop() else { return };
            next = feeder;
        }
    }

    /// Makes at most one rewrite, and returns whether it did.
    #[inline]
    fn narrow(&mut self, inst: Value) -> bool {
        let note = self.notes[inst];
        if note.uses == 0 {
            let is_dead = self.is_erasable(inst);
            if is_dead {
                self.erase(inst);
            }
            return is_dead;
        }
        let seen = note.demand.visible_bits();
        let is_tested = note.demand == Demand::TRUTH;
        if seen == -1 && !is_tested || !matches!(self.func.ty(inst), Type::I32 | Type::I64) {
            return false;
        }
        let known = self.int(inst);
        let settled = if is_tested {
            (known.unsigned_range().0 > 0).then_some(1)
        } else {
            (known.ones & known.zeros & seen == 0).then(|| shortest(!known.zeros & seen, seen))
        };
        if let Some(number) = settled.filter(|_| self.is_erasable(inst)) {
            let constant = self.int_constant(self.func.ty(inst), number);
            self.replace(inst, constant);
            return true;
        }
        self.func.attribute_to(self.func.source(inst));
        let scope = if is_tested { Scope::Truth } else { Scope::Bits };
        self.apply_rules(inst, self.func.op(inst), scope)
    }

    #[inline]
    fn demand_of_operands(&mut self, inst: Value) {
        let (op, own) = (self.func.op(inst), self.notes[inst].demand);
        let count = self.func.args(inst).len();
        let [first, second, rest] = match op {
            Op::Select => [own, own, Demand::TRUTH],
            Op::StructNew | Op::StructNewDesc | Op::ArrayNewFixed => {
                return self.demand_of_fields(inst, op);
            }
            Op::StructSet | Op::ArraySet | Op::ArrayFill | Op::ArrayNew => {
                let stored = packed_bits(self.module, self.func.imm(inst));
                let stored = stored.map_or(Demand::ALL, Demand::low);
                let position = match op {
                    Op::ArrayNew => 0,
                    Op::StructSet => 1,
                    _ => 2,
                };
                for index in 0..count {
                    self.demand(inst, index, if index == position { stored } else { Demand::ALL });
                }
                return;
            }
            _ => {
                let constant = || self.func.as_int(self.func.args(inst)[1]);
                let [first, second] = own.through(op, width(self.func.ty(inst)), constant);
                [first, second, Demand::ALL]
            }
        };
        for index in 0..count {
            self.demand(inst, index, [first, second, rest][index.min(2)]);
        }
    }

    fn demand_of_fields(&mut self, inst: Value, op: Op) {
        let count = self.func.args(inst).len();
        for index in 0..count {
            let field = match self.func.imm(inst) {
                _ if op == Op::StructNewDesc && index + 1 == count => Imm::None,
                Imm::Type(ty) => Imm::Field(ty, index as u32),
                array => array,
            };
            let demand = packed_bits(self.module, field).map_or(Demand::ALL, Demand::low);
            self.demand(inst, index, demand);
        }
    }

    /// Notes what `inst` needs of one operand. A constant is respelled at once.
    #[inline]
    fn demand(&mut self, inst: Value, index: usize, demand: Demand) {
        let operand = self.func.args(inst)[index];
        self.notes[operand].demand |= demand;
        if demand.visible_bits() != -1
            && let Some(number) = self.func.as_int(operand)
            && shortest(number, demand.bits) != number
        {
            let shorter = self.int_constant(self.func.ty(operand), shortest(number, demand.bits));
            self.set_operand(inst, index, shorter);
            self.changed |= Changed::VALUES;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::engine::typed;
    use super::*;
    use crate::ir::{Const, Operand};

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default()
        })]

        #[test]
        fn bits_that_are_not_demanded_do_not_matter(
            numbers: [i64; 2], noise: [i64; 2], mask: i64, span in (0..64u32, 0..64u32), fixed: bool,
        ) {
            for &op in Op::ALL {
                let Some(signature) = op.signature() else { continue };
                let (params @ [Operand::I32 | Operand::I64, ..], [result]) =
                    (signature.params, signature.results)
                else {
                    continue;
                };
                let [input, output] = [params[0], *result].map(|ty| ty.to_type(Type::NONE));
                let seen = sign_extend((mask as u64 >> span.0 << span.1) as i64, width(output));
                let constant = || fixed.then(|| sign_extend(numbers[1], width(input)));
                let needs = Demand::bits(seen).through(op, width(output), constant);
                let observe = |noise: [i64; 2]| {
                    let args = [0, 1]
                        .map(|i| typed(input, numbers[i] ^ noise[i] & !needs[i].visible_bits()));
                    match op.evaluate(Imm::None, &args[..params.len().min(2)]).value()? {
                        Const::I32(number) => Some(i64::from(number) & seen),
                        Const::I64(number) => Some(number & seen),
                        _ => None,
                    }
                };
                prop_assert_eq!(observe(noise), observe([0; 2]), "{}", op);
            }
        }
    }
}
