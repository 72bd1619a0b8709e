//! Turns `memory.copy` and `memory.fill` into calls to functions that loop, eight bytes at a time.
//!
//! Each range is checked first by loading its last byte, so an access out of bounds traps as it did,
//! before anything is written. Linear.

use super::bodies::replace_by_helpers;
use super::retarget::withdraw;
use crate::Error;
use crate::ir::{Cursor, Edge, Features, Function, Imm, MemoryId, Module, Op, Type, Value};
use crate::passes::{ModuleContext, Pass};

/// The widths of the accesses, widest first, with the load and the store of each.
const STRIDES: [(i64, Op, Op); 2] =
    [(8, Op::I64Load, Op::I64Store), (1, Op::I64Load8U, Op::I64Store8)];

pub const PASS: Pass =
    Pass::module("lower-bulk-memory-opt", "Turns memory.copy and memory.fill into loops", run);

pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let is_lowered = |op| matches!(op, Op::MemoryCopy | Op::MemoryFill);
    cx.rewrites += replace_by_helpers(module, is_lowered, helper);
    _ = withdraw(module, Features::BULK_MEMORY);
    Ok(())
}

fn helper(module: &Module, op: Op, imm: Imm) -> Function {
    let params = module.operand_types(&Function::new(&[], &[]), op, imm, &[]);
    let mut func = Function::new(&params, &[]);
    let [to, from, length] = [0, 1, 2].map(|index| func.params()[index]);
    match (imm, &mut Cursor::new(module, &mut func)) {
        (Imm::MemoryPair(target, source), cursor) => {
            copy(cursor, (target, to), (source, from), length)
        }
        (Imm::Memory(memory), cursor) => fill(cursor, (memory, to), from, length),
        _ => unreachable!("only copies and fills are lowered"),
    }
    func
}

/// A memory and an address in it.
type Pointer = (MemoryId, Value);

fn copy(cursor: &mut Cursor<'_>, to: Pointer, from: Pointer, length: Value) {
    check_range(cursor, to, length);
    check_range(cursor, from, length);
    // Two imported memories may be the same one, so overlap is possible between any pair.
    let common = cursor.ty(to.1).max(cursor.ty(from.1));
    let ends = [from.1, to.1].map(|address| widen(cursor, address, common));
    let moves_up = cursor.insert_int(Op::I32LtU, &ends);
    let [downwards, upwards] = [(); 2].map(|()| cursor.add_block());
    let here = cursor.block();
    cursor.branch(here, moves_up, Edge::new(downwards, &[]), Edge::new(upwards, &[]));
    for block in [downwards, upwards] {
        cursor.continue_in(block);
        sweep(cursor, length, block == upwards, |cursor, offset, load, store| {
            let [target, source] = [to.1, from.1].map(|base| advance(cursor, base, offset));
            let bytes = cursor.insert(load, &[source], Imm::access(from.0, 0, 1));
            cursor.insert(store, &[target, bytes], Imm::access(to.0, 0, 1));
        });
    }
}

fn fill(cursor: &mut Cursor<'_>, to: Pointer, value: Value, length: Value) {
    check_range(cursor, to, length);
    let byte = cursor.insert_with_int(Op::I32And, value, 0xff);
    let byte = widen(cursor, byte, Type::I64);
    let bytes = cursor.insert_with_int(Op::I32Mul, byte, 0x0101_0101_0101_0101);
    sweep(cursor, length, true, |cursor, offset, _, store| {
        let target = advance(cursor, to.1, offset);
        cursor.insert(store, &[target, bytes], Imm::access(to.0, 0, 1));
    });
}

/// Traps unless `length` bytes from the pointer lie within its memory.
fn check_range(cursor: &mut Cursor<'_>, (memory, start): Pointer, length: Value) {
    let ty = cursor.ty(start);
    let length = widen(cursor, length, ty);
    let [wrapped, probe, done] = [(); 3].map(|()| cursor.add_block());
    let unwrapped = cursor.add_block_after(wrapped);
    let edge = |block| Edge::new(block, &[]);
    let zero = cursor.int(ty, 0);
    let is_non_zero = |cursor: &mut Cursor<'_>, x| cursor.insert_int(Op::I32Ne, &[x, zero]);

    let end = cursor.insert_int(Op::I32Add, &[start, length]);
    let last = cursor.insert_with_int(Op::I32Sub, end, 1);
    let tests = [cursor.insert_int(Op::I32LtU, &[last, start]), is_non_zero(cursor, length)];
    let wraps = cursor.insert(Op::I32And, &tests, Imm::None);
    let here = cursor.block();
    cursor.branch(here, wraps, edge(wrapped), edge(unwrapped));

    // One past the highest address is outside every memory.
    cursor.continue_in(wrapped);
    let highest = cursor.int(ty, -1);
    cursor.insert(Op::I32Load8U, &[highest], Imm::access(memory, 1, 1));

    // An empty range at address 0 has no last byte, and is always in bounds.
    cursor.continue_in(unwrapped);
    let either = cursor.insert_int(Op::I32Or, &[start, length]);
    let has_last = is_non_zero(cursor, either);
    cursor.branch(unwrapped, has_last, edge(probe), edge(done));

    cursor.continue_in(probe);
    cursor.insert(Op::I32Load8U, &[last], Imm::access(memory, 0, 1));
    cursor.jump(probe, edge(done));
    cursor.continue_in(done);
}

/// Runs `step` at offsets that cover `length` bytes, with a load and a store to do it, and returns.
fn sweep(
    cursor: &mut Cursor<'_>,
    length: Value,
    upwards: bool,
    step: impl Fn(&mut Cursor<'_>, Value, Op, Op),
) {
    let (mut remaining, ty) = (length, cursor.ty(length));
    for (width, load, store) in STRIDES {
        let start = cursor.block();
        let head = cursor.add_block_after(start);
        let body = cursor.add_block_after(head);
        let done = cursor.add_block_after(body);
        cursor.jump(start, Edge::new(head, &[remaining]));
        remaining = cursor.add_param(head, ty);

        cursor.continue_in(head);
        let is_short = cursor.insert_with_int(Op::I32LtU, remaining, width);
        cursor.branch(head, is_short, Edge::new(done, &[]), Edge::new(body, &[]));

        cursor.continue_in(body);
        let passed = upwards.then(|| cursor.insert_int(Op::I32Sub, &[length, remaining]));
        let rest = cursor.insert_with_int(Op::I32Sub, remaining, width);
        step(cursor, passed.unwrap_or(rest), load, store);
        cursor.jump(body, Edge::new(head, &[rest]));
        cursor.continue_in(done);
    }
    cursor.ret(&[]);
}

fn advance(cursor: &mut Cursor<'_>, base: Value, offset: Value) -> Value {
    let offset = widen(cursor, offset, cursor.ty(base));
    cursor.insert_int(Op::I32Add, &[base, offset])
}

fn widen(cursor: &mut Cursor<'_>, value: Value, ty: Type) -> Value {
    if cursor.ty(value) == ty {
        value
    } else {
        cursor.insert(Op::I64ExtendI32U, &[value], Imm::None)
    }
}
