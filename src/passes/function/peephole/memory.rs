//! Loads, stores, bulk memory and globals.
//!
//! An access keeps its place, its bytes and so its bounds check; only how it is spelled changes. A
//! bulk operation becomes one access at most, since a trap must leave memory untouched.

use super::ledger::redefine_if_no_longer;
use super::rewriter::Rewriter;
use crate::analysis::cost;
use crate::analysis::facts::{width, zero_extend};
use crate::ir::Op::{self, *};
use crate::ir::{Const, Features, Imm, MemArg, Type, Value};

/// How many bytes `--low-memory-unused` speaks of.
const LOW_MEMORY: u64 = 1024;

/// The store that does the work of `store` on the operand of `conversion`.
fn store_before(store: Op, conversion: Op) -> Option<Op> {
    Some(match (store, conversion) {
        (I32Store, I32WrapI64) => I64Store32,
        (I32Store16, I32WrapI64) => I64Store16,
        (I32Store8, I32WrapI64) => I64Store8,
        (I64Store32, I64ExtendI32S | I64ExtendI32U) => I32Store,
        (I64Store16, I64ExtendI32S | I64ExtendI32U) => I32Store16,
        (I64Store8, I64ExtendI32S | I64ExtendI32U) => I32Store8,
        (I32Store, I32ReinterpretF32) => F32Store,
        (I64Store, I64ReinterpretF64) => F64Store,
        (F32Store, F32ReinterpretI32) => I32Store,
        (F64Store, F64ReinterpretI64) => I64Store,
        _ => return None,
    })
}

/// The load that gives what `op` makes of `load`. `mask` is the constant of an `and`.
fn load_after(load: Op, op: Op, mask: Option<i64>) -> Option<Op> {
    Some(match (op, load, mask) {
        (I32ReinterpretF32, F32Load, _) => I32Load,
        (I64ReinterpretF64, F64Load, _) => I64Load,
        (F32ReinterpretI32, I32Load, _) => F32Load,
        (F64ReinterpretI64, I64Load, _) => F64Load,
        (I64ExtendI32S, I32Load, _) | (I64Extend32S, I64Load32U, _) => I64Load32S,
        (I64ExtendI32U, I32Load, _) | (I64And, I64Load32S, Some(0xffff_ffff)) => I64Load32U,
        (I64ExtendI32S, I32Load16S, _) | (I64Extend16S, I64Load16U, _) => I64Load16S,
        (I64ExtendI32S, I32Load8S, _) | (I64Extend8S, I64Load8U, _) => I64Load8S,
        (I64ExtendI32S | I64ExtendI32U, I32Load16U, _) => I64Load16U,
        (I64ExtendI32S | I64ExtendI32U, I32Load8U, _) => I64Load8U,
        (I64And, I64Load16S, Some(0xffff)) => I64Load16U,
        (I64And, I64Load8S, Some(0xff)) => I64Load8U,
        (I32WrapI64, I64Load32S | I64Load32U, _) => I32Load,
        (I32WrapI64, I64Load16S, _) | (I32Extend16S, I32Load16U, _) => I32Load16S,
        (I32WrapI64, I64Load8S, _) | (I32Extend8S, I32Load8U, _) => I32Load8S,
        (I32WrapI64, I64Load16U, _) | (I32And, I32Load16S, Some(0xffff)) => I32Load16U,
        (I32WrapI64, I64Load8U, _) | (I32And, I32Load8S, Some(0xff)) => I32Load8U,
        _ => return None,
    })
}

/// Like [`load_after`], but reading fewer bytes, so that it may not trap where the original does.
fn partial_load_after(load: Op, op: Op, mask: Option<i64>) -> Option<Op> {
    Some(match (op, load, mask) {
        (I32WrapI64, I64Load, _) => I32Load,
        (I32And, I32Load | I32Load16S | I32Load16U, Some(0xff)) => I32Load8U,
        (I32And, I32Load, Some(0xffff)) => I32Load16U,
        (I64And, I64Load | I64Load32S | I64Load32U, Some(0xff)) => I64Load8U,
        (I64And, I64Load | I64Load32S | I64Load32U, Some(0xffff)) => I64Load16U,
        (I64And, I64Load, Some(0xffff_ffff)) => I64Load32U,
        _ => return None,
    })
}

#[inline]
pub fn simplify_access(rw: &mut Rewriter<'_>, inst: Value, op: Op) -> bool {
    let args = rw.func.args(inst);
    let (address, stored) = (args[0], args.get(1).copied());
    let respelled = match rw.func.op(address) {
        Op::Const => respell_constant_address(rw, inst, address),
        I32Add | I64Add | I32Or | I64Or => move_into_offset(rw, inst, address),
        _ => false,
    };
    respelled || stored.is_some_and(|stored| simplify_stored(rw, inst, op, address, stored))
}

/// The offset of an access, and its immediate with any other offset.
fn offset(rw: &Rewriter<'_>, inst: Value) -> (u64, impl Fn(u64) -> Imm + use<>) {
    let (access, lane) = match rw.func.imm(inst) {
        Imm::MemArg(access) => (access, None),
        Imm::MemLane(access, lane) => (access, Some(lane)),
        imm => unreachable!("{imm:?} is not the immediate of an access"),
    };
    let with_offset = move |offset| {
        let access = MemArg { offset, ..access };
        lane.map_or(Imm::MemArg(access), |lane| Imm::MemLane(access, lane))
    };
    (access.offset, with_offset)
}

/// Puts a constant address wholly in the operand or, as an unsigned number is sometimes a byte
/// shorter, wholly in the offset.
fn respell_constant_address(rw: &mut Rewriter<'_>, inst: Value, address: Value) -> bool {
    let ty = rw.func.ty(address);
    let base = rw.int(address).min;
    let (offset, with_offset) = offset(rw, inst);
    let total = zero_extend(base, width(ty)).checked_add(offset);
    let Some(total) = total.filter(|total| total >> (width(ty) - 1) == 0) else { return false };
    let in_offset = cost::unsigned(total) < cost::signed(total as i64);
    let (new_base, new_offset) = if in_offset { (0, total) } else { (total as i64, 0) };
    let length = |base, offset| cost::signed(base) + cost::unsigned(offset);
    if new_offset == offset || length(new_base, new_offset) > length(base, offset) {
        return false;
    }
    let new_base = rw.func.int(ty, new_base);
    rw.func.set_operand(inst, 0, new_base);
    rw.func.set_imm(inst, with_offset(new_offset));
    true
}

/// `load(x + C)` to `load offset=C (x)`. The sum wraps and the offset does not, so the sum must
/// be known not to, or be promised not to land in low memory.
fn move_into_offset(rw: &mut Rewriter<'_>, inst: Value, address: Value) -> bool {
    let &[base, step] = rw.func.args(address) else { return false };
    let Some(Ok(step)) = rw.func.as_int(step).map(u64::try_from) else { return false };
    let bits = width(rw.func.ty(address));
    let fits = |a: u64, b| a.checked_add(b).filter(|&sum| sum <= zero_extend(-1, bits));
    let (offset, with_offset) = offset(rw, inst);
    let Some(total) = fits(offset, step) else { return false };
    let known = rw.int(base);
    let is_sum = if matches!(rw.func.op(address), I32Or | I64Or) {
        known.ones as u64 & step == 0
    } else {
        rw.assume.low_memory_unused && total < LOW_MEMORY
            || fits(zero_extend(known.umax as i64, bits), step).is_some()
    };
    if !is_sum {
        return false;
    }
    let mut args = rw.func.operands(inst);
    args[0] = base;
    redefine_if_no_longer(rw, inst, rw.func.op(inst), &args, with_offset(total))
}

fn simplify_stored(
    rw: &mut Rewriter<'_>,
    inst: Value,
    op: Op,
    address: Value,
    stored: Value,
) -> bool {
    let is_shorter = |bits| cost::constant(bits) < cost::push(&rw.func, stored);
    let (store, operand) = match (op, rw.func.as_const(stored)) {
        (_, None) => match store_before(op, rw.func.op(stored)) {
            Some(store) => (store, rw.func.args(stored)[0]),
            None => return false,
        },
        // As an integer, zero takes two bytes, not five or nine.
        (F32Store, Some(Const::F32(bits))) if is_shorter(Const::I32(bits as i32)) => {
            (I32Store, rw.func.int(Type::I32, bits.into()))
        }
        (F64Store, Some(Const::F64(bits))) if is_shorter(Const::I64(bits as i64)) => {
            (I64Store, rw.func.int(Type::I64, bits as i64))
        }
        _ => return false,
    };
    redefine_if_no_longer(rw, inst, store, &[address, operand], rw.func.imm(inst))
}

/// Lets a load do the conversion that is its only user.
#[inline]
pub fn merge_into_load(rw: &mut Rewriter<'_>, inst: Value, op: Op) -> bool {
    let args = rw.func.args(inst);
    let Some(&load) = args.first() else { return false };
    let original = rw.func.op(load);
    if original.access_size().is_none() || !rw.has_one_use(load) {
        return false;
    }
    let mask = args.get(1).and_then(|&mask| rw.func.as_int(mask));
    let may_shrink = || rw.assume.traps_never_happen && rw.func.is_erasable(load);
    let merged = load_after(original, op, mask)
        .or_else(|| partial_load_after(original, op, mask).filter(|_| may_shrink()));
    let (Some(merged), Imm::MemArg(access)) = (merged, rw.func.imm(load)) else {
        return false;
    };
    let natural = merged.access_size().map_or(0, |bytes| bytes.ilog2() as u8);
    let align_log2 = access.align_log2.min(natural);
    rw.func.set_op(load, merged);
    rw.func.set_imm(load, Imm::MemArg(MemArg { align_log2, ..access }));
    let ty = rw.func.ty(inst);
    rw.func.set_type(load, ty);
    rw.facts.define(&rw.func, load);
    rw.func.replace(inst, load);
    true
}

pub fn simplify_bulk(rw: &mut Rewriter<'_>, inst: Value, op: Op) -> bool {
    let &[to, source, length] = rw.func.args(inst) else { return false };
    let imm = rw.func.imm(inst);
    let length = rw.func.as_int(length);
    let is_idle =
        length == Some(0) || matches!(imm, Imm::MemoryPair(a, b) if a == b) && rw.same(to, source);
    if is_idle && rw.assume.traps_never_happen {
        rw.func.remove(inst);
        return true;
    }
    let for_speed = rw.costs.favour_speed();
    let (load, store, ty) = match length {
        Some(1) => (I32Load8U, I32Store8, Type::I32),
        Some(2) => (I32Load16U, I32Store16, Type::I32),
        Some(4) => (I32Load, I32Store, Type::I32),
        Some(8) => (I64Load, I64Store, Type::I64),
        Some(16) if for_speed && rw.module.features.contains(Features::SIMD) => {
            (V128Load, V128Store, Type::V128)
        }
        _ => return false,
    };
    let (memory, stored) = match (op, imm, rw.func.as_i32(source)) {
        (MemoryCopy, Imm::MemoryPair(memory, from), _) => {
            (memory, rw.emit(load, &[source], Imm::access(from, 0, 1), ty))
        }
        (MemoryFill, Imm::Memory(memory), _) if length == Some(1) => (memory, source),
        (MemoryFill, Imm::Memory(memory), Some(byte)) => {
            let pattern = match ty {
                Type::V128 => Const::V128([byte as u8; 16]),
                _ => Const::int(ty, i64::from_le_bytes([byte as u8; 8])),
            };
            // The byte and the length take as much as two locals would.
            if !for_speed && length != Some(2) && cost::constant(pattern) > 2 * cost::LOCAL {
                return false;
            }
            (memory, rw.func.constant(pattern))
        }
        _ => return false,
    };
    rw.func.rewrite(inst, store, &[to, stored], Imm::access(memory, 0, 1));
    true
}

/// Removes a `global.set` of what the global was just read to hold.
pub fn drop_idle_global_set(rw: &mut Rewriter<'_>, inst: Value) -> bool {
    let stored = rw.func.args(inst)[0];
    let is_idle = rw.func.op(stored) == GlobalGet
        && rw.func.imm(stored) == rw.func.imm(inst)
        && rw.is_current(stored);
    if is_idle {
        rw.func.remove(inst);
    }
    is_idle
}
