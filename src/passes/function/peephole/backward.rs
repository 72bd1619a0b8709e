//! The sweep from uses to definitions: a value need only be right in what its users observe.
//!
//! `store8(x & 255)` observes eight bits, and `br_if (x != 0)` only whether its operand is zero.
//! Blocks are taken in postorder, so all users of a value come before it, except those across a
//! back edge, which count as observing everything. A rewrite may rely on facts about its operands:
//! those have not been touched yet, and the new code then demands the bits that it relied on.

use std::ops::BitOrAssign;

use cranelift_entity::SecondaryMap;

use super::language::Scope;
use super::matcher::{apply_rules, shortest};
use super::rewriter::{REWRITE_BUDGET, Rewriter};
use crate::analysis::facts::{fill_down, sign_extend, width, zero_extend};
use crate::ir::{Block, Imm, Op, Type, Value};
use crate::passes::Changed;

/// What the users of a value can observe of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Demand {
    /// For an `i32`, sign-extended.
    bits: i64,
    /// Whether some user compares it with zero.
    tested: bool,
}

impl Demand {
    const NONE: Demand = Demand::bits(0);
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
    fn visible_bits(self) -> i64 {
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

pub fn sweep(rw: &mut Rewriter<'_>) {
    let (order, demands) = (rw.cfg.reverse_postorder(), rw.func.value_map(Demand::NONE));
    let mut sweep = Sweep { rw, demands, worklist: Vec::new(), operands: Vec::new() };
    for &block in order.iter().rev() {
        let terminator = sweep.rw.func.goto_end(block);
        sweep.demand_of_edges(block);
        sweep.demand_of_operands(terminator);
        for position in (0..sweep.rw.func[block].insts().len()).rev() {
            let inst = sweep.rw.func.goto(block, position);
            sweep.narrow_down(inst);
        }
        if sweep.rw.func.trail.is_some() && block != sweep.rw.func.entry() {
            let params = sweep.rw.func[block].params.clone();
            params.into_iter().for_each(|param| sweep.release_unseen_bits(param));
        }
    }
}

struct Sweep<'r, 'a> {
    rw: &'r mut Rewriter<'a>,
    demands: SecondaryMap<Value, Demand>,
    worklist: Vec<Value>,
    /// The new instructions that feed the current one, last first.
    operands: Vec<Value>,
}

impl Sweep<'_, '_> {
    fn demand_of_edges(&mut self, block: Block) {
        for edge in self.rw.func[block].edges().iter().filter(|edge| !edge.args.is_empty()) {
            let is_back = self.rw.cfg.is_back_edge(block, edge.target);
            for (&arg, &param) in edge.args.iter().zip(&self.rw.func[edge.target].params) {
                let demand = if is_back { Demand::ALL } else { self.demands[param] };
                self.demands[self.rw.func.resolve(arg)] |= demand;
            }
        }
    }

    /// A debugger sees every bit, and those that no user does may change here or in any operand.
    #[inline]
    fn release_unseen_bits(&mut self, value: Value) {
        let func = &mut self.rw.func;
        if func.trail.is_some() && self.demands[value].bits != -1 {
            func.drop_labels(value);
        }
    }

    /// Rewrites `inst`, then whatever is made from it, and passes their demands on.
    #[inline]
    fn narrow_down(&mut self, inst: Value) {
        self.release_unseen_bits(inst);
        let (mut next, mut budget) = (inst, REWRITE_BUDGET);
        loop {
            if budget > 0 && self.narrow(next) {
                budget -= 1;
                self.rw.changed |= Changed::VALUES;
                self.worklist.append(&mut self.rw.fresh);
                let demand = self.demands[next];
                self.demands[self.rw.func.resolve(next)] |= demand;
                continue;
            }
            self.demand_of_operands(next);
            self.operands.extend((next != inst).then_some(next));
            let Some(operand) = self.worklist.pop() else { break };
            next = operand;
        }
        self.operands.drain(..).rev().for_each(|operand| _ = self.rw.func.place(operand));
    }

    /// Makes at most one rewrite, and returns whether it did.
    #[inline]
    fn narrow(&mut self, inst: Value) -> bool {
        let demand = self.demands[inst];
        if self.rw.func.uses(inst) == 0 {
            let is_dead = self.rw.func.is_erasable(inst);
            if is_dead {
                self.rw.func.remove(inst);
            }
            return is_dead;
        }
        let seen = demand.visible_bits();
        let is_tested = demand == Demand::TRUTH;
        if seen == -1 && !is_tested || !matches!(self.rw.func.ty(inst), Type::I32 | Type::I64) {
            return false;
        }
        let known = self.rw.int(inst);
        let settled = if is_tested {
            (known.umin > 0).then_some(1)
        } else {
            (known.ones & known.zeros & seen == 0).then(|| shortest(!known.zeros & seen, seen))
        };
        if let Some(number) = settled.filter(|_| self.rw.func.is_erasable(inst)) {
            let constant = self.rw.func.int(self.rw.func.ty(inst), number);
            let op = self.rw.func.op(inst);
            self.rw.func.replace(inst, constant);
            return self.rw.fired("demand", inst, op);
        }
        let scope = if is_tested { Scope::Truth } else { Scope::Bits };
        apply_rules(self.rw, inst, self.rw.func.op(inst), scope, seen)
    }

    #[inline]
    fn demand_of_operands(&mut self, inst: Value) {
        let (op, own) = (self.rw.func.op(inst), self.demands[inst]);
        let count = self.rw.func.args(inst).len();
        let [first, second, rest] = match op {
            Op::Select => [own, own, Demand::TRUTH],
            Op::StructNew | Op::StructNewDesc | Op::ArrayNewFixed => {
                return self.demand_of_fields(inst, op);
            }
            Op::StructSet | Op::ArraySet | Op::ArrayFill | Op::ArrayNew => {
                let stored = self.rw.module.packed_bits(self.rw.func.imm(inst));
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
                let constant = || self.rw.func.as_int(self.rw.func.args(inst)[1]);
                let [first, second] = own.through(op, width(self.rw.func.ty(inst)), constant);
                [first, second, Demand::ALL]
            }
        };
        for index in 0..count {
            self.demand(inst, index, [first, second, rest][index.min(2)]);
        }
    }

    fn demand_of_fields(&mut self, inst: Value, op: Op) {
        let count = self.rw.func.args(inst).len();
        for index in 0..count {
            let field = match self.rw.func.imm(inst) {
                _ if op == Op::StructNewDesc && index + 1 == count => Imm::None,
                Imm::Type(ty) => Imm::Field(ty, index as u32),
                array => array,
            };
            let demand = self.rw.module.packed_bits(field).map_or(Demand::ALL, Demand::low);
            self.demand(inst, index, demand);
        }
    }

    /// Notes what `inst` needs of one operand. A constant is respelled at once.
    #[inline]
    fn demand(&mut self, inst: Value, index: usize, demand: Demand) {
        let operand = self.rw.func.args(inst)[index];
        self.demands[operand] |= demand;
        if demand.visible_bits() != -1
            && let Some(number) = self.rw.func.as_int(operand)
            && shortest(number, demand.bits) != number
        {
            let shorter = self.rw.func.int(self.rw.func.ty(operand), shortest(number, demand.bits));
            self.rw.func.set_operand(inst, index, shorter);
            self.rw.fired("demand", inst, self.rw.func.op(inst));
            self.rw.changed |= Changed::VALUES;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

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
                        .map(|i| Const::int(input, numbers[i] ^ noise[i] & !needs[i].visible_bits()));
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
