//! What is known of an integer: which bits may be set or clear, and a signed and an unsigned range.
//!
//! An `i32` is held sign-extended, which keeps both its signed and its unsigned order, so one set of
//! formulas serves both widths. The range also answers how many sign bits a value has. Every
//! operation here takes constant time.

use super::orders::Orders;
use crate::ir::{Op, Type};

/// A set of integers that holds every value that something can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntFacts {
    /// The bits that may be 1.
    pub ones: i64,
    /// The bits that may be 0.
    pub zeros: i64,
    /// The least value, read as signed.
    pub min: i64,
    /// The greatest value, read as signed.
    pub max: i64,
    /// The least and the greatest value in unsigned order, still sign-extended. Where both signs
    /// occur, these cut a hole around zero out of the signed range.
    pub umin: u64,
    pub umax: u64,
}

/// Inclusive signed bounds, where any were found.
type Range = Option<(i64, i64)>;

/// The number of bits of an integer type.
#[inline]
pub fn width(ty: Type) -> u32 {
    if ty == Type::I32 { 32 } else { 64 }
}

/// The low `bits` bits of `number`, read as signed.
#[inline]
pub fn sign_extend(number: i64, bits: u32) -> i64 {
    number << (64 - bits) >> (64 - bits)
}

/// The low `bits` bits of `number`, read as unsigned.
#[inline]
pub fn zero_extend(number: i64, bits: u32) -> u64 {
    number as u64 & (u64::MAX >> (64 - bits))
}

/// Ones from the highest set bit of `mask` down.
#[inline]
pub fn fill_down(mask: i64) -> i64 {
    u64::MAX.unbounded_shr(mask.leading_zeros()) as i64
}

impl IntFacts {
    /// These bits and signed bounds, with the unsigned bounds that follow from them.
    #[inline]
    const fn with(ones: i64, zeros: i64, min: i64, max: i64) -> IntFacts {
        let (umin, umax) = if min ^ max >= 0 { (min, max) } else { (!zeros, ones) };
        IntFacts { ones, zeros, min, max, umin: umin as u64, umax: umax as u64 }
    }

    /// The result of a test, whose outcome may be known.
    #[inline]
    pub fn of_test(outcome: Option<bool>) -> IntFacts {
        outcome.map_or(IntFacts::unsigned(1), |holds| IntFacts::exactly(holds.into()))
    }

    /// Only this number.
    #[inline]
    pub const fn exactly(number: i64) -> IntFacts {
        IntFacts::with(number, !number, number, number)
    }

    /// Every signed number of this many bits.
    #[inline]
    pub const fn signed(bits: u32) -> IntFacts {
        let min = -1 << (bits - 1);
        IntFacts::with(-1, -1, min, !min)
    }

    /// Every unsigned number of this many bits, which are fewer than the type has.
    #[inline]
    pub const fn unsigned(bits: u32) -> IntFacts {
        let max = (1 << bits) - 1;
        IntFacts::with(max, -1, 0, max)
    }

    /// Lets the bits and the range sharpen each other. A range that overflows says nothing.
    #[inline]
    fn new(bits: u32, ones: i64, zeros: i64, range: Range) -> IntFacts {
        let (ones, zeros) = (sign_extend(ones, bits), sign_extend(zeros, bits));
        let any = IntFacts::signed(bits);
        let open_sign = ones & zeros & any.min;
        let (min, max) = (!zeros | open_sign, ones & !open_sign);
        let Some((low, high)) = range.filter(|&(low, high)| any.min <= low && high <= any.max)
        else {
            return IntFacts::with(ones, zeros, min, max);
        };
        let (min, max) = (min.max(low), max.min(high));
        let varying = fill_down(min ^ max);
        IntFacts::with(ones & (min | varying), zeros & (!min | varying), min, max)
    }

    fn between(bits: u32, range: Range) -> IntFacts {
        IntFacts::new(bits, -1, -1, range)
    }

    /// The only member, if there is just one.
    #[inline]
    pub fn constant(self) -> Option<i64> {
        (self.min == self.max).then_some(self.min)
    }

    /// Whether every member is other than zero, or none is.
    #[inline]
    pub fn truth(self) -> Option<bool> {
        (self.umin > 0 || self.umax == 0).then_some(self.umin > 0)
    }

    /// A set that holds both.
    #[inline]
    pub fn join(self, other: IntFacts) -> IntFacts {
        IntFacts {
            ones: self.ones | other.ones,
            zeros: self.zeros | other.zeros,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            umin: self.umin.min(other.umin),
            umax: self.umax.max(other.umax),
        }
    }

    /// A set that holds what is in both, unless that is nothing.
    pub fn meet(self, other: IntFacts, bits: u32) -> Option<IntFacts> {
        let (min, max) = (self.min.max(other.min), self.max.min(other.max));
        // Among numbers of one sign, the two orders agree.
        let of_one_sign = |low: i64, high: i64| {
            let (low, high) = (low <= high).then_some((low as u64, high as u64))?;
            let range = (
                low.max(self.umin).max(other.umin) as i64,
                high.min(self.umax).min(other.umax) as i64,
            );
            let part =
                IntFacts::new(bits, self.ones & other.ones, self.zeros & other.zeros, Some(range));
            (range.0 as u64 <= range.1 as u64
                && part.min <= part.max
                && part.ones | part.zeros == -1)
                .then_some(part)
        };
        let parts = [of_one_sign(min, max.min(-1)), of_one_sign(min.max(0), max)];
        parts.into_iter().flatten().reduce(IntFacts::join)
    }

    /// The `i32` members that have no bit of `mask`, unless there is none.
    pub fn without_bits(self, mask: i64) -> Option<IntFacts> {
        self.meet(IntFacts { ones: !mask, ..IntFacts::signed(32) }, 32)
    }

    /// A set that holds `grown`, which this one has become, and has room for more of the same: a bound
    /// that has moved goes on to the next of the `stops`, and only the low bits stay known.
    pub fn widen(self, grown: IntFacts, bits: u32, stops: &[i64]) -> IntFacts {
        let (any, stops) = (IntFacts::signed(bits), stops.iter().copied());
        let below = stops.clone().filter(|&stop| stop <= grown.min).fold(any.min, i64::max);
        let above = stops.filter(|&stop| stop >= grown.max).fold(any.max, i64::min);
        let min = if grown.min < self.min { below } else { grown.min };
        let max = if grown.max > self.max { above } else { grown.max };
        let open = (-1i64).unbounded_shl((grown.ones & grown.zeros).trailing_zeros());
        IntFacts::new(bits, grown.ones | open, grown.zeros | open, Some((min, max)))
    }

    /// The same members, between bounds that have their known low bits: a counter that goes up in fours
    /// and is below 40 is at most 36.
    pub fn aligned(self, bits: u32) -> IntFacts {
        let low = !(-1i64).unbounded_shl((self.ones & self.zeros).trailing_zeros());
        let rounded = || {
            let min = self.min.checked_add(self.ones.wrapping_sub(self.min) & low)?;
            let max = self.max.checked_sub(self.max.wrapping_sub(self.ones) & low)?;
            self.meet(IntFacts { min, max, ..self }, bits)
        };
        (low > 0).then(rounded).flatten().unwrap_or(self)
    }

    /// The bits below those that are certain to be copies of the sign.
    fn magnitude(self) -> i64 {
        fill_down(self.min ^ (self.min >> 63) | self.max ^ (self.max >> 63))
    }

    /// What holds of the result of `op`, which has this many bits, or `None` if nothing does.
    #[inline]
    pub fn of(op: Op, bits: u32, operand: impl Fn(usize) -> IntFacts) -> Option<IntFacts> {
        use Op::*;
        let (a, b) = (|| operand(0), || operand(1));
        Some(match op {
            I32Add | I64Add => a().add(b(), bits),
            I32Sub | I64Sub => a().complement().add(b(), bits).complement(),
            I32Mul | I64Mul => a().multiply(b(), bits),
            I32And | I64And => a().and(b(), bits),
            I32Or | I64Or => a().complement().and(b().complement(), bits).complement(),
            I32Xor | I64Xor => a().xor(b(), bits),
            I32Shl | I64Shl => a().shift_left(b(), bits),
            I32ShrU | I64ShrU => a().shift_right_unsigned(b(), bits),
            I32ShrS | I64ShrS => a().shift_right_signed(b(), bits),
            I32DivU | I64DivU => a().divide(b(), bits)?,
            I32RemU | I64RemU => a().remainder(b(), bits)?,
            I32DivS | I64DivS if a().min >= 0 && b().min >= 0 => a().divide(b(), bits)?,
            I32RemS | I64RemS => a().signed_remainder(b(), bits),
            I32Clz | I32Ctz | I32Popcnt | I64Clz | I64Ctz | I64Popcnt => {
                IntFacts::between(bits, Some((0, bits.into())))
            }
            I32WrapI64 | I64Extend32S => a().truncate(32),
            I32Extend16S | I64Extend16S => a().truncate(16),
            I32Extend8S | I64Extend8S => a().truncate(8),
            I64ExtendI32S => a(),
            I64ExtendI32U if a().min >= 0 => a(),
            I64ExtendI32U => a().and(IntFacts::exactly(u32::MAX.into()), 64),
            Select => a().join(b()),
            I32Eqz | I64Eqz => IntFacts::of_test(a().truth().map(|holds| !holds)),
            _ if op.is_boolean() => IntFacts::of_test(
                Orders::accepted_by(op)
                    .and_then(|accepted| Orders::between(a(), b()).decide(accepted)),
            ),
            I32Load8U | I64Load8U | I8x16ExtractLaneU | I16x8Bitmask => IntFacts::unsigned(8),
            I32Load16U | I64Load16U | I16x8ExtractLaneU | I8x16Bitmask => IntFacts::unsigned(16),
            I32AtomicLoad8U | I64AtomicLoad8U => IntFacts::unsigned(8),
            I32AtomicLoad16U | I64AtomicLoad16U => IntFacts::unsigned(16),
            I64Load32U | I64AtomicLoad32U => IntFacts::unsigned(32),
            I32Load8S | I64Load8S | I8x16ExtractLaneS => IntFacts::signed(8),
            I32Load16S | I64Load16S | I16x8ExtractLaneS => IntFacts::signed(16),
            I64Load32S => IntFacts::signed(32),
            I31GetS => IntFacts::signed(31),
            I31GetU => IntFacts::unsigned(31),
            _ => return None,
        })
    }

    fn complement(self) -> IntFacts {
        IntFacts::with(self.zeros, self.ones, !self.max, !self.min)
    }

    fn truncate(self, bits: u32) -> IntFacts {
        IntFacts::new(bits, self.ones, self.zeros, Some((self.min, self.max)))
    }

    fn add(self, other: IntFacts, bits: u32) -> IntFacts {
        // A carry is known wherever the least and the greatest sum agree on it.
        let least = (!self.zeros).wrapping_add(!other.zeros);
        let greatest = self.ones.wrapping_add(other.ones);
        let open = least ^ greatest | self.ones & self.zeros | other.ones & other.zeros;
        let range = self.min.checked_add(other.min).zip(self.max.checked_add(other.max));
        IntFacts::new(bits, least | open, !least | open, range)
    }

    fn multiply(self, other: IntFacts, bits: u32) -> IntFacts {
        let ones = (-1i64).unbounded_shl(self.ones.trailing_zeros() + other.ones.trailing_zeros());
        let scaled = |factor: i64| {
            let (a, b) = (self.min.checked_mul(factor)?, self.max.checked_mul(factor)?);
            Some((a.min(b), a.max(b)))
        };
        let range = scaled(other.min).zip(scaled(other.max));
        IntFacts::new(bits, ones, -1, range.map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))))
    }

    fn and(self, other: IntFacts, bits: u32) -> IntFacts {
        let range = match (self.min >= 0, other.min >= 0) {
            (true, true) => (0, self.max.min(other.max)),
            (true, false) => (0, self.max),
            (false, true) => (0, other.max),
            (false, false) => self.bitwise_range(other),
        };
        IntFacts::new(bits, self.ones & other.ones, self.zeros | other.zeros, Some(range))
    }

    fn xor(self, other: IntFacts, bits: u32) -> IntFacts {
        let ones = self.ones & other.zeros | self.zeros & other.ones;
        let zeros = self.ones & other.ones | self.zeros & other.zeros;
        IntFacts::new(bits, ones, zeros, Some(self.bitwise_range(other)))
    }

    /// A bitwise operator keeps the sign bits that both operands have.
    fn bitwise_range(self, other: IntFacts) -> (i64, i64) {
        let magnitude = self.magnitude() | other.magnitude();
        (!magnitude, magnitude)
    }

    /// The least and the greatest distance that a shift by this count moves.
    fn distances(self, bits: u32) -> (u32, u32) {
        (!self.zeros as u32 % bits, self.ones as u32 % bits)
    }

    fn shift_left(self, count: IntFacts, bits: u32) -> IntFacts {
        let (least, most) = count.distances(bits);
        let scale = |bound: i64, by: u32| (bound << by >> by == bound).then_some(bound << by);
        let low = scale(self.min, if self.min < 0 { most } else { least });
        let high = scale(self.max, if self.max < 0 { least } else { most });
        if least == most {
            return IntFacts::new(bits, self.ones << least, !(!self.zeros << least), low.zip(high));
        }
        let ones = (-1i64).unbounded_shl(self.ones.trailing_zeros() + least);
        IntFacts::new(bits, ones, -1, low.zip(high))
    }

    fn shift_right_signed(self, count: IntFacts, bits: u32) -> IntFacts {
        let (least, most) = count.distances(bits);
        let low = (self.min >> least).min(self.min >> most);
        let high = (self.max >> least).max(self.max >> most);
        if least == most {
            return IntFacts::new(bits, self.ones >> least, self.zeros >> least, Some((low, high)));
        }
        IntFacts::between(bits, Some((low, high)))
    }

    fn shift_right_unsigned(self, count: IntFacts, bits: u32) -> IntFacts {
        if self.min >= 0 {
            return self.shift_right_signed(count, bits);
        }
        let (least, most) = count.distances(bits);
        let shift = |mask: i64| (zero_extend(mask, bits) >> least) as i64;
        if least == most {
            return IntFacts::new(bits, shift(self.ones), !shift(!self.zeros), None);
        }
        IntFacts::new(bits, shift(-1), -1, None)
    }

    /// The unsigned bounds, zero-extended.
    fn magnitudes(self, bits: u32) -> (u64, u64) {
        (zero_extend(self.umin as i64, bits), zero_extend(self.umax as i64, bits))
    }

    fn at_most(bound: u64, bits: u32) -> Option<IntFacts> {
        Some(IntFacts::between(bits, Some((0, bound.try_into().ok()?))))
    }

    fn divide(self, divisor: IntFacts, bits: u32) -> Option<IntFacts> {
        IntFacts::at_most(self.magnitudes(bits).1 / divisor.magnitudes(bits).0.max(1), bits)
    }

    fn remainder(self, divisor: IntFacts, bits: u32) -> Option<IntFacts> {
        let below_divisor = divisor.magnitudes(bits).1.checked_sub(1)?;
        IntFacts::at_most(self.magnitudes(bits).1.min(below_divisor), bits)
    }

    fn signed_remainder(self, divisor: IntFacts, bits: u32) -> IntFacts {
        let largest = divisor.min.unsigned_abs().max(divisor.max.unsigned_abs());
        let limit = largest.saturating_sub(1) as i64;
        IntFacts::between(bits, Some((self.min.clamp(-limit, 0), self.max.clamp(0, limit))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ir::{Const, Imm, Operand};

    /// Small numbers and those beside a power of two, where formulas go wrong, and any others.
    fn number() -> impl Strategy<Value = i64> {
        let near_power = (0..64u32, -2..3i64, any::<bool>()).prop_map(|(power, step, negate)| {
            (1i64 << power).wrapping_add(step) ^ -i64::from(negate)
        });
        let any_length = (any::<i64>(), 0..64u32).prop_map(|(number, by)| number >> by);
        prop_oneof![-4..70i64, near_power, any_length]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), cases: 3000, ..ProptestConfig::default()
        })]

        #[test]
        fn narrowing_by_a_comparison_keeps_every_member_that_passes_it(
            sets in prop::array::uniform2(prop::collection::vec(number(), 1..4)),
        ) {
            for (&op, accepted) in Op::ALL.iter().filter_map(|op| Some((op, Orders::accepted_by(*op)?))) {
                let &[operand, _] = op.signature().unwrap().params else { continue };
                let ty = operand.to_type(Type::NONE);
                let members = |index: usize| sets[index].iter().map(|&n| sign_extend(n, width(ty)));
                let [a, b] = [0, 1].map(|index| members(index).map(IntFacts::exactly).reduce(IntFacts::join).unwrap());
                for (x, y) in members(0).flat_map(|x| members(1).map(move |y| (x, y))) {
                    let holds = op.evaluate(Imm::None, &[x, y].map(|n| Const::int(ty, n))).value() == Some(Const::I32(1));
                    let orders = if holds { accepted } else { !accepted };
                    for (kept, member) in [(orders.narrow(a, b, width(ty)), x), (orders.mirrored().narrow(b, a, width(ty)), y)] {
                        prop_assert_eq!(Some(kept), Some(kept.map(|kept| kept.join(IntFacts::exactly(member)))).filter(Option::is_some), "{}", op);
                    }
                }
            }
        }

        #[test]
        fn widening_and_aligning_lose_no_member(
            numbers in prop::collection::vec(number(), 2..5), stop in number(), scale in 0..5u32, wide: bool,
        ) {
            let bits = if wide { 64 } else { 32 };
            let members = numbers.iter().map(|&n| IntFacts::exactly(sign_extend(n << scale, bits)));
            let old = members.clone().skip(1).reduce(IntFacts::join).unwrap();
            let grown = members.clone().fold(old, IntFacts::join);
            let widened = old.widen(grown, bits, &[sign_extend(stop, bits)]).aligned(bits);
            prop_assert_eq!(members.fold(widened, IntFacts::join), widened);
        }

        #[test]
        fn results_stay_within_their_facts(
            sets in prop::array::uniform2(prop::collection::vec(number(), 1..4)),
        ) {
            let is_int = |operand: &Operand| matches!(operand, Operand::I32 | Operand::I64);
            for &op in Op::ALL {
                let Some(signature) = op.signature() else { continue };
                let (params @ ([_] | [_, _]), [result]) = (signature.params, signature.results)
                else {
                    continue;
                };
                if !params.iter().all(is_int) || !is_int(result) {
                    continue;
                }
                let [input, output] = [params[0], *result].map(|ty| width(ty.to_type(Type::NONE)));
                let operand = |index: usize| {
                    let members = sets[index].iter().map(|&n| sign_extend(n, input));
                    members.map(IntFacts::exactly).reduce(IntFacts::join).unwrap()
                };
                let Some(facts) = IntFacts::of(op, output, operand) else { continue };
                prop_assert_eq!(IntFacts::signed(output).meet(facts, output).map(|kept| kept.join(facts)), Some(facts), "{} overflows", op);
                let typed = |n: i64| if input == 32 { Const::I32(n as i32) } else { Const::I64(n) };
                for (&a, &b) in sets[0].iter().flat_map(|a| sets[1].iter().map(move |b| (a, b))) {
                    let args = [typed(a), typed(b)];
                    let actual = match op.evaluate(Imm::None, &args[..params.len()]).value() {
                        Some(Const::I32(number)) => number.into(),
                        Some(Const::I64(number)) => number,
                        _ => continue,
                    };
                    prop_assert_eq!(facts.join(IntFacts::exactly(actual)), facts, "{} {:?}", op, args);
                }
            }
        }
    }
}
