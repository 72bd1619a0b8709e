//! Fixed-width SIMD. Integer lanes are widened to `i128`, where no operator can overflow, and float
//! lanes go through the scalar operators.

use std::array;

use smallvec::SmallVec;

use super::scalar;
use crate::ir::Op::{self, *};
use crate::ir::{Const, Imm, Operand};

type Vector = [u8; 16];

/// How a vector is read as integers: the bytes in a lane, and whether they are signed.
#[derive(Clone, Copy)]
struct Lanes {
    bytes: usize,
    signed: bool,
}

const S8: Lanes = Lanes { bytes: 1, signed: true };
const U8: Lanes = Lanes { bytes: 1, signed: false };
const S16: Lanes = Lanes { bytes: 2, signed: true };
const U16: Lanes = Lanes { bytes: 2, signed: false };
const S32: Lanes = Lanes { bytes: 4, signed: true };
const U32: Lanes = Lanes { bytes: 4, signed: false };
const S64: Lanes = Lanes { bytes: 8, signed: true };
const U64: Lanes = Lanes { bytes: 8, signed: false };

impl Lanes {
    fn count(self) -> usize {
        16 / self.bytes
    }

    fn bits(self) -> usize {
        8 * self.bytes
    }

    fn get(self, vector: Vector, lane: usize) -> i128 {
        let spare = 128 - self.bits();
        let on_top = u128::from_le_bytes(vector) << (spare - lane * self.bits());
        if self.signed { on_top as i128 >> spare } else { (on_top >> spare) as i128 }
    }

    /// A vector of the low bits of what `lane` returns for each index.
    fn build(self, lane: impl Fn(usize) -> i128) -> Const {
        Const::V128(array::from_fn(|at| lane(at / self.bytes).to_le_bytes()[at % self.bytes]))
    }

    fn saturate(self, number: i128) -> i128 {
        let least = if self.signed { -1 << (self.bits() - 1) } else { 0 };
        number.clamp(least, least + (1 << self.bits()) - 1)
    }

    fn widened(self) -> Lanes {
        Lanes { bytes: 2 * self.bytes, ..self }
    }
}

/// The lanes that an operator reads, which its name spells: the last shape in it, and `_u` if they
/// are unsigned. So `i16x8.extend_low_i8x16_u` reads [`U8`].
fn input_lanes(op: Op) -> Lanes {
    let words = || op.name().split(['.', '_']);
    let shape = |word: &str| match word {
        "i8x16" => Some(S8),
        "i16x8" => Some(S16),
        "i32x4" | "f32x4" => Some(S32),
        "i64x2" | "f64x2" => Some(S64),
        _ => None,
    };
    let lanes = words().rev().find_map(shape).unwrap_or(S8);
    Lanes { signed: !words().any(|word| word == "u"), ..lanes }
}

fn bits_of(scalar: Const) -> Option<i128> {
    match scalar {
        Const::I32(number) => Some(number.into()),
        Const::I64(number) => Some(number.into()),
        Const::F32(bits) => Some(bits.into()),
        Const::F64(bits) => Some(bits.into()),
        _ => None,
    }
}

pub(super) fn evaluate(op: Op, imm: Imm, args: &[Const]) -> Option<Const> {
    use Const::V128;
    if !op.effects().is_pure() {
        return None;
    }
    let lanes = input_lanes(op);
    if let Some(scalar_op) = float_operator(op) {
        return by_scalar_operator(scalar_op, lanes, args);
    }
    match (imm, args) {
        (Imm::Shuffle(picks), &[V128(a), V128(b)]) => {
            Some(V128(picks.map(|pick| [a, b].as_flattened()[usize::from(pick) % 32])))
        }
        (Imm::Lane(lane), &[V128(a)]) => {
            let bits = lanes.get(a, usize::from(lane) % lanes.count());
            Some(match op {
                I64x2ExtractLane => Const::I64(bits as i64),
                F32x4ExtractLane => Const::F32(bits as u32),
                F64x2ExtractLane => Const::F64(bits as u64),
                _ => Const::I32(bits as i32),
            })
        }
        (Imm::Lane(lane), &[V128(a), scalar]) => {
            let bits = bits_of(scalar)?;
            Some(lanes.build(|i| if i == usize::from(lane) { bits } else { lanes.get(a, i) }))
        }
        (_, &[V128(a), V128(b), V128(mask)]) => {
            Some(V128(array::from_fn(|i| a[i] & mask[i] | b[i] & !mask[i])))
        }
        (_, &[V128(a), V128(b)]) => binary(op, lanes, a, b),
        (_, &[V128(a), Const::I32(count)]) => {
            let count = count as usize % lanes.bits();
            let is_left = matches!(op, I8x16Shl | I16x8Shl | I32x4Shl | I64x2Shl);
            let shift = |lane: i128| if is_left { lane << count } else { lane >> count };
            Some(lanes.build(|i| shift(lanes.get(a, i))))
        }
        (_, &[V128(a)]) => unary(op, lanes, a),
        (_, &[splatted]) => bits_of(splatted).map(|bits| lanes.build(|_| bits)),
        _ => None,
    }
}

fn unary(op: Op, lanes: Lanes, a: Vector) -> Option<Const> {
    let at = |lane| lanes.get(a, lane);
    let all = || (0..lanes.count()).map(at);
    let half = lanes.count() / 2;
    Some(match op {
        V128Not => lanes.build(|i| !at(i)),
        V128AnyTrue => Const::I32(all().any(|lane| lane != 0).into()),
        I8x16AllTrue | I16x8AllTrue | I32x4AllTrue | I64x2AllTrue => {
            Const::I32(all().all(|lane| lane != 0).into())
        }
        I8x16Bitmask | I16x8Bitmask | I32x4Bitmask | I64x2Bitmask => {
            Const::I32(all().rev().fold(0, |mask, lane| mask << 1 | i32::from(lane < 0)))
        }
        I8x16Abs | I16x8Abs | I32x4Abs | I64x2Abs => lanes.build(|i| at(i).abs()),
        I8x16Neg | I16x8Neg | I32x4Neg | I64x2Neg => lanes.build(|i| -at(i)),
        I8x16Popcnt => lanes.build(|i| a[i].count_ones().into()),
        I16x8ExtAddPairwiseI8x16S
        | I16x8ExtAddPairwiseI8x16U
        | I32x4ExtAddPairwiseI16x8S
        | I32x4ExtAddPairwiseI16x8U => lanes.widened().build(|i| at(2 * i) + at(2 * i + 1)),
        I16x8ExtendLowI8x16S | I16x8ExtendLowI8x16U | I32x4ExtendLowI16x8S
        | I32x4ExtendLowI16x8U | I64x2ExtendLowI32x4S | I64x2ExtendLowI32x4U => {
            lanes.widened().build(at)
        }
        I16x8ExtendHighI8x16S
        | I16x8ExtendHighI8x16U
        | I32x4ExtendHighI16x8S
        | I32x4ExtendHighI16x8U
        | I64x2ExtendHighI32x4S
        | I64x2ExtendHighI32x4U => lanes.widened().build(|i| at(half + i)),
        _ => return None,
    })
}

fn binary(op: Op, lanes: Lanes, a: Vector, b: Vector) -> Option<Const> {
    let each = |combine: fn(i128, i128) -> i128| {
        lanes.build(|i| combine(lanes.get(a, i), lanes.get(b, i)))
    };
    let saturating = |combine: fn(i128, i128) -> i128| {
        lanes.build(|i| lanes.saturate(combine(lanes.get(a, i), lanes.get(b, i))))
    };
    let compare = |test: fn(&i128, &i128) -> bool| {
        lanes.build(|i| -i128::from(test(&lanes.get(a, i), &lanes.get(b, i))))
    };
    let narrow = |from: Lanes, to: Lanes| {
        to.build(|i| to.saturate(from.get([a, b][i / from.count()], i % from.count())))
    };
    let product = |i| lanes.get(a, i) * lanes.get(b, i);
    Some(match op {
        V128And => each(|a, b| a & b),
        V128AndNot => each(|a, b| a & !b),
        V128Or => each(|a, b| a | b),
        V128Xor => each(|a, b| a ^ b),
        I8x16Swizzle => Const::V128(b.map(|pick| a.get(usize::from(pick)).copied().unwrap_or(0))),
        I8x16Eq | I16x8Eq | I32x4Eq | I64x2Eq => compare(i128::eq),
        I8x16Ne | I16x8Ne | I32x4Ne | I64x2Ne => compare(i128::ne),
        I8x16LtS | I8x16LtU | I16x8LtS | I16x8LtU | I32x4LtS | I32x4LtU | I64x2LtS => {
            compare(i128::lt)
        }
        I8x16GtS | I8x16GtU | I16x8GtS | I16x8GtU | I32x4GtS | I32x4GtU | I64x2GtS => {
            compare(i128::gt)
        }
        I8x16LeS | I8x16LeU | I16x8LeS | I16x8LeU | I32x4LeS | I32x4LeU | I64x2LeS => {
            compare(i128::le)
        }
        I8x16GeS | I8x16GeU | I16x8GeS | I16x8GeU | I32x4GeS | I32x4GeU | I64x2GeS => {
            compare(i128::ge)
        }
        I8x16Add | I16x8Add | I32x4Add | I64x2Add => each(|a, b| a + b),
        I8x16Sub | I16x8Sub | I32x4Sub | I64x2Sub => each(|a, b| a - b),
        I16x8Mul | I32x4Mul | I64x2Mul => each(|a, b| a * b),
        I8x16AddSatS | I8x16AddSatU | I16x8AddSatS | I16x8AddSatU => saturating(|a, b| a + b),
        I8x16SubSatS | I8x16SubSatU | I16x8SubSatS | I16x8SubSatU => saturating(|a, b| a - b),
        I16x8Q15MulrSatS => saturating(|a, b| (a * b + (1 << 14)) >> 15),
        I8x16MinS | I8x16MinU | I16x8MinS | I16x8MinU | I32x4MinS | I32x4MinU => each(i128::min),
        I8x16MaxS | I8x16MaxU | I16x8MaxS | I16x8MaxU | I32x4MaxS | I32x4MaxU => each(i128::max),
        I8x16AvgrU | I16x8AvgrU => each(|a, b| (a + b + 1) >> 1),
        I8x16NarrowI16x8S => narrow(S16, S8),
        I8x16NarrowI16x8U => narrow(S16, U8),
        I16x8NarrowI32x4S => narrow(S32, S16),
        I16x8NarrowI32x4U => narrow(S32, U16),
        I32x4DotI16x8S => S32.build(|i| product(2 * i) + product(2 * i + 1)),
        I16x8ExtMulLowI8x16S | I16x8ExtMulLowI8x16U | I32x4ExtMulLowI16x8S
        | I32x4ExtMulLowI16x8U | I64x2ExtMulLowI32x4S | I64x2ExtMulLowI32x4U => {
            lanes.widened().build(product)
        }
        I16x8ExtMulHighI8x16S
        | I16x8ExtMulHighI8x16U
        | I32x4ExtMulHighI16x8S
        | I32x4ExtMulHighI16x8U
        | I64x2ExtMulHighI32x4S
        | I64x2ExtMulHighI32x4U => lanes.widened().build(|i| product(lanes.count() / 2 + i)),
        F32x4PMin | F64x2PMin | F32x4PMax | F64x2PMax => {
            let less = if lanes.bytes == 4 { F32Lt } else { F64Lt };
            let order = if matches!(op, F32x4PMin | F64x2PMin) { [b, a] } else { [a, b] };
            let picks_b = by_scalar_operator(less, lanes, &order.map(Const::V128))?;
            evaluate(V128Bitselect, Imm::None, &[Const::V128(b), Const::V128(a), picks_b])?
        }
        _ => return None,
    })
}

/// Applies a scalar operator lane by lane. Lanes for which there is no input are zero.
fn by_scalar_operator(op: Op, from: Lanes, args: &[Const]) -> Option<Const> {
    let signature = op.signature()?;
    let is_comparison = args.len() == 2 && signature.results == [Operand::I32];
    let to = match signature.results {
        _ if is_comparison => from,
        [Operand::F64] => U64,
        _ => U32,
    };
    let mut results = [0; 4];
    for (lane, result) in results.iter_mut().enumerate().take(from.count()) {
        let operand = |&arg: &Const| {
            let Const::V128(vector) = arg else { return arg };
            match (signature.params[0], from.get(vector, lane)) {
                (Operand::F32, bits) => Const::F32(bits as u32),
                (Operand::F64, bits) => Const::F64(bits as u64),
                (_, bits) => Const::I32(bits as i32),
            }
        };
        let operands: SmallVec<[Const; 2]> = args.iter().map(operand).collect();
        let bits = bits_of(scalar::evaluate(op, &operands).value()?)?;
        *result = if is_comparison { -bits } else { bits };
    }
    Some(to.build(|lane| results[lane]))
}

/// The scalar operator that a vector operator on floats applies to each lane.
fn float_operator(op: Op) -> Option<Op> {
    macro_rules! pairs {
        ($($vector:ident $scalar:ident,)*) => {
            match op {
                $($vector => Some($scalar),)*
                _ => None,
            }
        };
    }
    pairs! {
        F32x4Eq F32Eq, F32x4Ne F32Ne, F32x4Lt F32Lt, F32x4Gt F32Gt, F32x4Le F32Le, F32x4Ge F32Ge,
        F64x2Eq F64Eq, F64x2Ne F64Ne, F64x2Lt F64Lt, F64x2Gt F64Gt, F64x2Le F64Le, F64x2Ge F64Ge,
        F32x4Ceil F32Ceil, F32x4Floor F32Floor, F32x4Trunc F32Trunc, F32x4Nearest F32Nearest,
        F64x2Ceil F64Ceil, F64x2Floor F64Floor, F64x2Trunc F64Trunc, F64x2Nearest F64Nearest,
        F32x4Abs F32Abs, F32x4Neg F32Neg, F32x4Sqrt F32Sqrt, F32x4Min F32Min, F32x4Max F32Max,
        F64x2Abs F64Abs, F64x2Neg F64Neg, F64x2Sqrt F64Sqrt, F64x2Min F64Min, F64x2Max F64Max,
        F32x4Add F32Add, F32x4Sub F32Sub, F32x4Mul F32Mul, F32x4Div F32Div,
        F64x2Add F64Add, F64x2Sub F64Sub, F64x2Mul F64Mul, F64x2Div F64Div,
        I32x4TruncSatF32x4S I32TruncSatF32S, I32x4TruncSatF32x4U I32TruncSatF32U,
        I32x4TruncSatF64x2SZero I32TruncSatF64S, I32x4TruncSatF64x2UZero I32TruncSatF64U,
        F32x4ConvertI32x4S F32ConvertI32S, F32x4ConvertI32x4U F32ConvertI32U,
        F64x2ConvertLowI32x4S F64ConvertI32S, F64x2ConvertLowI32x4U F64ConvertI32U,
        F32x4DemoteF64x2Zero F32DemoteF64, F64x2PromoteLowF32x4 F64PromoteF32,
    }
}
