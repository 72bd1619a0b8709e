//! Results in a form that both engines can give, and how scripts' patterns match them.

use wast::core::{NanPattern, V128Pattern, WastRetCore};
use wast::token::{F32, F64};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    I32(i32),
    I64(i64),
    F32(u32),
    F64(u64),
    V128(u128),
    Null,
    /// An `externref`, with the script's number for it unless the module made it.
    Extern(Option<u32>),
    /// A script's reference, converted to an `anyref`.
    Host(u32),
    Func,
    I31,
    Struct,
    Array,
    Exception,
    /// From JavaScript, which does not tell the three narrower types apart.
    Number(f64),
}

pub fn matches(pattern: &WastRetCore<'_>, value: Value) -> bool {
    use {Value as V, WastRetCore as P};
    match (pattern, value) {
        (P::Either(patterns), _) => patterns.iter().any(|pattern| matches(pattern, value)),
        (P::I32(wanted), V::I32(found)) => *wanted == found,
        (P::I64(wanted), V::I64(found)) => *wanted == found,
        (P::F32(wanted), V::F32(found)) => matches_f32(wanted, found),
        (P::F64(wanted), V::F64(found)) => matches_f64(wanted, found),
        (P::I32(wanted), V::Number(found)) => f64::from(*wanted) == found,
        (P::F32(wanted), V::Number(found)) => matches_f32(wanted, (found as f32).to_bits()),
        (P::F64(wanted), V::Number(found)) => matches_f64(wanted, found.to_bits()),
        (P::V128(wanted), V::V128(found)) => matches_lanes(wanted, found),
        (P::RefExtern(wanted), V::Extern(found)) => wanted.is_none() || *wanted == found,
        (P::RefHost(wanted), V::Host(found)) => *wanted == found,
        (P::RefNull(_), V::Null)
        | (P::RefFunc(_), V::Func)
        | (P::RefAny, V::Host(_))
        | (P::RefAny | P::RefEq, V::I31 | V::Struct | V::Array)
        | (P::RefI31, V::I31)
        | (P::RefStruct, V::Struct)
        | (P::RefArray, V::Array) => true,
        _ => false,
    }
}

fn matches_f32(pattern: &NanPattern<F32>, bits: u32) -> bool {
    const QUIET: u32 = 0x7fc0_0000;
    match pattern {
        NanPattern::CanonicalNan => bits << 1 == QUIET << 1,
        NanPattern::ArithmeticNan => bits & QUIET == QUIET,
        NanPattern::Value(wanted) => wanted.bits == bits,
    }
}

fn matches_f64(pattern: &NanPattern<F64>, bits: u64) -> bool {
    const QUIET: u64 = 0x7ff8 << 48;
    match pattern {
        NanPattern::CanonicalNan => bits << 1 == QUIET << 1,
        NanPattern::ArithmeticNan => bits & QUIET == QUIET,
        NanPattern::Value(wanted) => wanted.bits == bits,
    }
}

fn matches_lanes(pattern: &V128Pattern, bits: u128) -> bool {
    fn each<T>(lanes: &[T], bits: u128, holds: impl Fn(&T, u128) -> bool) -> bool {
        lanes
            .iter()
            .enumerate()
            .all(|(index, lane)| holds(lane, bits >> (index * 128 / lanes.len())))
    }
    match pattern {
        V128Pattern::I8x16(lanes) => each(lanes, bits, |&lane, bits| lane == bits as i8),
        V128Pattern::I16x8(lanes) => each(lanes, bits, |&lane, bits| lane == bits as i16),
        V128Pattern::I32x4(lanes) => each(lanes, bits, |&lane, bits| lane == bits as i32),
        V128Pattern::I64x2(lanes) => each(lanes, bits, |&lane, bits| lane == bits as i64),
        V128Pattern::F32x4(lanes) => each(lanes, bits, |lane, bits| matches_f32(lane, bits as u32)),
        V128Pattern::F64x2(lanes) => each(lanes, bits, |lane, bits| matches_f64(lane, bits as u64)),
    }
}
