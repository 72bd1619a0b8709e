//! Encoded sizes in bytes, by which passes decide whether a rewrite pays.

use super::{Const, Imm, Op};

/// What a `local.get`, `local.set` or `local.tee` usually takes.
pub const LOCAL_ACCESS: u32 = 2;

/// The length of an unsigned LEB128.
#[inline]
pub fn unsigned(number: u64) -> u32 {
    (u64::BITS - (number | 1).leading_zeros()).div_ceil(7)
}

/// The length of a signed LEB128.
#[inline]
pub fn signed(number: i64) -> u32 {
    (i64::BITS + 1 - (number ^ (number >> 63)).leading_zeros()).div_ceil(7)
}

/// What it takes to push a constant.
#[inline]
pub fn constant(constant: Const) -> u32 {
    1 + match constant {
        Const::I32(number) => signed(number.into()),
        Const::I64(number) => signed(number),
        Const::F32(_) => 4,
        Const::F64(_) => 8,
        Const::V128(_) => 17,
        Const::Null(_) => 1,
        Const::Func(func, _) => unsigned(func.as_u32().into()),
    }
}

/// What an instruction takes without its operands. Indices count as they are numbered now, and a
/// terminator's edges do not count.
pub fn instruction(op: Op, imm: Imm) -> u32 {
    let opcode = match *op.encoding() {
        [_, code] => 1 + unsigned(code.into()),
        _ if matches!(op, Op::Receive | Op::Jump) => 0,
        _ => 1,
    };
    opcode
        + match imm {
            Imm::None | Imm::Index(_) => 0,
            Imm::MemArg(access) => 1 + unsigned(access.offset),
            Imm::MemLane(access, _) => 2 + unsigned(access.offset),
            Imm::Func(func) => unsigned(func.as_u32().into()),
            Imm::Global(global) => unsigned(global.as_u32().into()),
            Imm::Shuffle(_) => 16,
            Imm::Slot(_) | Imm::Cast(..) => 4,
            Imm::Indirect(..) | Imm::Field(..) | Imm::Fixed(..) | Imm::TypePair(..) => 2,
            Imm::TypeData(..) | Imm::TypeElem(..) | Imm::MemoryData(..) => 2,
            Imm::MemoryPair(..) | Imm::TableElem(..) | Imm::TablePair(..) => 2,
            _ => 1,
        }
}

/// Whether computing an expression of `size` bytes once and keeping it in a local is smaller than
/// computing it at each of its `uses`.
pub fn sharing_pays(size: u32, uses: u32) -> bool {
    uses.saturating_sub(1).saturating_mul(size.saturating_sub(LOCAL_ACCESS)) > LOCAL_ACCESS
}
