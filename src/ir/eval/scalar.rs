//! Integer, float and conversion operators.

use super::Folded;
use crate::ir::Const::{self, F32, F64, I32, I64};
use crate::ir::Op::{self, *};

pub(super) fn evaluate(op: Op, args: &[Const]) -> Folded {
    match *args {
        [I32(a), I32(b)] => binary_i32(op, a, b),
        [I64(a), I64(b)] => binary_i64(op, a, b),
        [F32(a), F32(b)] => binary_f32(op, a, b),
        [F64(a), F64(b)] => binary_f64(op, a, b),
        [I32(a)] => unary_i32(op, a),
        [I64(a)] => unary_i64(op, a),
        [F32(a)] => unary_f32(op, a),
        [F64(a)] => unary_f64(op, a),
        [I64(a_low), I64(a_high), I64(b_low), I64(b_high)] => {
            let join = |low: i64, high: i64| i128::from(high) << 64 | i128::from(low as u64);
            match op {
                I64Add128 => halves(join(a_low, a_high).wrapping_add(join(b_low, b_high))),
                I64Sub128 => halves(join(a_low, a_high).wrapping_sub(join(b_low, b_high))),
                _ => Folded::Unknown,
            }
        }
        _ => Folded::Unknown,
    }
}

fn truth(holds: bool) -> Const {
    I32(holds.into())
}

fn halves(wide: i128) -> Folded {
    Folded::Pair(I64(wide as i64), I64((wide >> 64) as i64))
}

/// The result of arithmetic. The host's choice of NaN must not show in the output.
fn float32(result: f32) -> Const {
    F32(if result.is_nan() { 0x7fc0_0000 } else { result.to_bits() })
}

fn float64(result: f64) -> Const {
    F64(if result.is_nan() { 0x7ff8 << 48 } else { result.to_bits() })
}

/// Defines the binary operators of one integer type.
macro_rules! integer_operators {
    ($name:ident: $signed:ident $unsigned:ident $wrap:ident;
     $add:ident $sub:ident $mul:ident $div_s:ident $div_u:ident $rem_s:ident $rem_u:ident
     $and:ident $or:ident $xor:ident $shl:ident $shr_s:ident $shr_u:ident $rotl:ident $rotr:ident
     $eq:ident $ne:ident $lt_s:ident $lt_u:ident $gt_s:ident $gt_u:ident
     $le_s:ident $le_u:ident $ge_s:ident $ge_u:ident) => {
        fn $name(op: Op, a: $signed, b: $signed) -> Folded {
            let (ua, ub) = (a as $unsigned, b as $unsigned);
            Folded::Value(match op {
                $add => $wrap(a.wrapping_add(b)),
                $sub => $wrap(a.wrapping_sub(b)),
                $mul => $wrap(a.wrapping_mul(b)),
                $div_s | $div_u | $rem_s | $rem_u if b == 0 => return Folded::Trap,
                $div_s if a == $signed::MIN && b == -1 => return Folded::Trap,
                $div_s => $wrap(a / b),
                $div_u => $wrap((ua / ub) as $signed),
                $rem_s => $wrap(a.wrapping_rem(b)),
                $rem_u => $wrap((ua % ub) as $signed),
                $and => $wrap(a & b),
                $or => $wrap(a | b),
                $xor => $wrap(a ^ b),
                $shl => $wrap(a.wrapping_shl(b as u32)),
                $shr_s => $wrap(a.wrapping_shr(b as u32)),
                $shr_u => $wrap(ua.wrapping_shr(b as u32) as $signed),
                $rotl => $wrap(a.rotate_left(b as u32)),
                $rotr => $wrap(a.rotate_right(b as u32)),
                $eq => truth(a == b),
                $ne => truth(a != b),
                $lt_s => truth(a < b),
                $lt_u => truth(ua < ub),
                $gt_s => truth(a > b),
                $gt_u => truth(ua > ub),
                $le_s => truth(a <= b),
                $le_u => truth(ua <= ub),
                $ge_s => truth(a >= b),
                $ge_u => truth(ua >= ub),
                I64MulWideS => return halves(i128::from(a) * i128::from(b)),
                I64MulWideU => return halves((u128::from(ua) * u128::from(ub)) as i128),
                _ => return Folded::Unknown,
            })
        }
    };
}

integer_operators! {
    binary_i32: i32 u32 I32;
    I32Add I32Sub I32Mul I32DivS I32DivU I32RemS I32RemU
    I32And I32Or I32Xor I32Shl I32ShrS I32ShrU I32Rotl I32Rotr
    I32Eq I32Ne I32LtS I32LtU I32GtS I32GtU I32LeS I32LeU I32GeS I32GeU
}

integer_operators! {
    binary_i64: i64 u64 I64;
    I64Add I64Sub I64Mul I64DivS I64DivU I64RemS I64RemU
    I64And I64Or I64Xor I64Shl I64ShrS I64ShrU I64Rotl I64Rotr
    I64Eq I64Ne I64LtS I64LtU I64GtS I64GtU I64LeS I64LeU I64GeS I64GeU
}

/// Defines the binary operators of one float type.
macro_rules! float_operators {
    ($name:ident: $float:ident $bits:ident $wrap:ident $result:ident;
     $add:ident $sub:ident $mul:ident $div:ident $min:ident $max:ident $copysign:ident
     $eq:ident $ne:ident $lt:ident $gt:ident $le:ident $ge:ident) => {
        fn $name(op: Op, a_bits: $bits, b_bits: $bits) -> Folded {
            const MAGNITUDE: $bits = $bits::MAX >> 1;
            let (a, b) = ($float::from_bits(a_bits), $float::from_bits(b_bits));
            Folded::Value(match op {
                $add => $result(a + b),
                $sub => $result(a - b),
                $mul => $result(a * b),
                $div => $result(a / b),
                $min | $max if a.is_nan() || b.is_nan() => $result($float::NAN),
                // The total order puts -0 below +0, as wasm does.
                $min => $result(std::cmp::min_by(a, b, $float::total_cmp)),
                $max => $result(std::cmp::max_by(a, b, $float::total_cmp)),
                $copysign => $wrap(a_bits & MAGNITUDE | b_bits & !MAGNITUDE),
                $eq => truth(a == b),
                $ne => truth(a != b),
                $lt => truth(a < b),
                $gt => truth(a > b),
                $le => truth(a <= b),
                $ge => truth(a >= b),
                _ => return Folded::Unknown,
            })
        }
    };
}

float_operators! {
    binary_f32: f32 u32 F32 float32;
    F32Add F32Sub F32Mul F32Div F32Min F32Max F32Copysign F32Eq F32Ne F32Lt F32Gt F32Le F32Ge
}

float_operators! {
    binary_f64: f64 u64 F64 float64;
    F64Add F64Sub F64Mul F64Div F64Min F64Max F64Copysign F64Eq F64Ne F64Lt F64Gt F64Le F64Ge
}

fn unary_i32(op: Op, a: i32) -> Folded {
    Folded::Value(match op {
        I32Eqz => truth(a == 0),
        I32Clz => I32(a.leading_zeros() as i32),
        I32Ctz => I32(a.trailing_zeros() as i32),
        I32Popcnt => I32(a.count_ones() as i32),
        I32Extend8S => I32((a as i8).into()),
        I32Extend16S => I32((a as i16).into()),
        I64ExtendI32S => I64(a.into()),
        I64ExtendI32U => I64((a as u32).into()),
        F32ConvertI32S => float32(a as f32),
        F32ConvertI32U => float32(a as u32 as f32),
        F64ConvertI32S => float64(a.into()),
        F64ConvertI32U => float64((a as u32).into()),
        F32ReinterpretI32 => F32(a as u32),
        _ => return Folded::Unknown,
    })
}

fn unary_i64(op: Op, a: i64) -> Folded {
    Folded::Value(match op {
        I64Eqz => truth(a == 0),
        I64Clz => I64(a.leading_zeros().into()),
        I64Ctz => I64(a.trailing_zeros().into()),
        I64Popcnt => I64(a.count_ones().into()),
        I64Extend8S => I64((a as i8).into()),
        I64Extend16S => I64((a as i16).into()),
        I64Extend32S => I64((a as i32).into()),
        I32WrapI64 => I32(a as i32),
        F32ConvertI64S => float32(a as f32),
        F32ConvertI64U => float32(a as u64 as f32),
        F64ConvertI64S => float64(a as f64),
        F64ConvertI64U => float64(a as u64 as f64),
        F64ReinterpretI64 => F64(a as u64),
        _ => return Folded::Unknown,
    })
}

fn unary_f32(op: Op, bits: u32) -> Folded {
    let a = f32::from_bits(bits);
    Folded::Value(match op {
        F32Abs => F32(bits & u32::MAX >> 1),
        F32Neg => F32(bits ^ 1 << 31),
        F32Ceil => float32(a.ceil()),
        F32Floor => float32(a.floor()),
        F32Trunc => float32(a.trunc()),
        F32Nearest => float32(a.round_ties_even()),
        F32Sqrt => float32(a.sqrt()),
        F64PromoteF32 => float64(a.into()),
        I32ReinterpretF32 => I32(bits as i32),
        _ => return truncate(op, a.into()),
    })
}

fn unary_f64(op: Op, bits: u64) -> Folded {
    let a = f64::from_bits(bits);
    Folded::Value(match op {
        F64Abs => F64(bits & u64::MAX >> 1),
        F64Neg => F64(bits ^ 1 << 63),
        F64Ceil => float64(a.ceil()),
        F64Floor => float64(a.floor()),
        F64Trunc => float64(a.trunc()),
        F64Nearest => float64(a.round_ties_even()),
        F64Sqrt => float64(a.sqrt()),
        F32DemoteF64 => float32(a as f32),
        I64ReinterpretF64 => I64(bits as i64),
        _ => return truncate(op, a),
    })
}

/// Float to integer. An `f32` widens exactly, so one function serves both.
fn truncate(op: Op, a: f64) -> Folded {
    let whole = (!a.is_nan()).then_some(a as i128);
    let result = match op {
        I32TruncF32S | I32TruncF64S => whole.and_then(|n| i32::try_from(n).ok()).map(I32),
        I64TruncF32S | I64TruncF64S => whole.and_then(|n| i64::try_from(n).ok()).map(I64),
        I32TruncF32U | I32TruncF64U => whole.and_then(|n| Some(I32(u32::try_from(n).ok()? as i32))),
        I64TruncF32U | I64TruncF64U => whole.and_then(|n| Some(I64(u64::try_from(n).ok()? as i64))),
        I32TruncSatF32S | I32TruncSatF64S => Some(I32(a as i32)),
        I32TruncSatF32U | I32TruncSatF64U => Some(I32(a as u32 as i32)),
        I64TruncSatF32S | I64TruncSatF64S => Some(I64(a as i64)),
        I64TruncSatF32U | I64TruncSatF64U => Some(I64(a as u64 as i64)),
        _ => return Folded::Unknown,
    };
    result.map_or(Folded::Trap, Folded::Value)
}
