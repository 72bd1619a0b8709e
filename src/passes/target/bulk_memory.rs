//! Turns `memory.copy` and `memory.fill` into calls to functions that loop, eight bytes at a time.
//!
//! Each range is checked first by loading its last byte, so an access out of bounds traps as it did,
//! before anything is written. Linear.

use super::emit::{ADD, Emitter, SUB, access, replace_by_helpers};
use super::withdraw;
use crate::Error;
use crate::ir::{Edge, Features, Function, Imm, MemoryId, Module, Op, Type, Value};
use crate::passes::ModuleContext;

const BELOW: [Op; 2] = [Op::I32LtU, Op::I64LtU];

/// The widths of the accesses, widest first, with the load and the store of each.
const STRIDES: [(i64, Op, Op); 2] =
    [(8, Op::I64Load, Op::I64Store), (1, Op::I64Load8U, Op::I64Store8)];

pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let is_lowered = |op| matches!(op, Op::MemoryCopy | Op::MemoryFill);
    cx.rewrites += replace_by_helpers(module, is_lowered, helper);
    _ = withdraw(module, Features::BULK_MEMORY);
    Ok(())
}

fn helper(module: &Module, op: Op, imm: Imm) -> Function {
    let params = module.operand_types(&Function::new(&[], &[]), op, imm, &[]);
    let mut func = Function::new(&params, &[]);
    let (entry, [to, from, length]) = (func.entry(), [0, 1, 2].map(|index| func.params()[index]));
    let emit = &mut Emitter::new(module, &mut func, entry);
    match imm {
        Imm::MemoryPair(target, source) => copy(emit, (target, to), (source, from), length),
        Imm::Memory(memory) => fill(emit, (memory, to), from, length),
        _ => unreachable!("only copies and fills are lowered"),
    }
    func
}

/// A memory and an address in it.
type Pointer = (MemoryId, Value);

fn copy(emit: &mut Emitter<'_>, to: Pointer, from: Pointer, length: Value) {
    check_range(emit, to, length);
    check_range(emit, from, length);
    // Two imported memories may be the same one, so overlap is possible between any pair.
    let common = emit.func.ty(to.1).max(emit.func.ty(from.1));
    let ends = [from.1, to.1].map(|address| widen(emit, address, common));
    let moves_up = emit.int(BELOW, &ends);
    let [downwards, upwards] = [(); 2].map(|()| emit.func.add_block());
    emit.func.branch(emit.block, moves_up, Edge::new(downwards, &[]), Edge::new(upwards, &[]));
    for block in [downwards, upwards] {
        emit.block = block;
        sweep(emit, length, block == upwards, |emit, offset, load, store| {
            let [target, source] = [to.1, from.1].map(|base| advance(emit, base, offset));
            let bytes = emit.with(load, access(from.0, 0, 1), &[source]);
            emit.with(store, access(to.0, 0, 1), &[target, bytes]);
        });
    }
}

fn fill(emit: &mut Emitter<'_>, to: Pointer, value: Value, length: Value) {
    check_range(emit, to, length);
    let byte = emit.int_const([Op::I32And, Op::I64And], value, 0xff);
    let byte = widen(emit, byte, Type::I64);
    let bytes = emit.int_const([Op::I32Mul, Op::I64Mul], byte, 0x0101_0101_0101_0101);
    sweep(emit, length, true, |emit, offset, _, store| {
        let target = advance(emit, to.1, offset);
        emit.with(store, access(to.0, 0, 1), &[target, bytes]);
    });
}

/// Traps unless `length` bytes from the pointer lie within its memory.
fn check_range(emit: &mut Emitter<'_>, (memory, start): Pointer, length: Value) {
    let ty = emit.func.ty(start);
    let length = widen(emit, length, ty);
    let [wrapped, probe, done] = [(); 3].map(|()| emit.func.add_block());
    let unwrapped = emit.func.add_block_after(wrapped);
    let edge = |block| Edge::new(block, &[]);
    let zero = emit.number(ty, 0);
    let is_non_zero = |emit: &mut Emitter<'_>, x| emit.int([Op::I32Ne, Op::I64Ne], &[x, zero]);

    let end = emit.int(ADD, &[start, length]);
    let last = emit.int_const(SUB, end, 1);
    let tests = [emit.int(BELOW, &[last, start]), is_non_zero(emit, length)];
    let wraps = emit.op(Op::I32And, &tests);
    emit.func.branch(emit.block, wraps, edge(wrapped), edge(unwrapped));

    // One past the highest address is outside every memory.
    emit.block = wrapped;
    let highest = emit.number(ty, -1);
    emit.with(Op::I32Load8U, access(memory, 1, 1), &[highest]);

    // An empty range at address 0 has no last byte, and is always in bounds.
    emit.block = unwrapped;
    let either = emit.int([Op::I32Or, Op::I64Or], &[start, length]);
    let has_last = is_non_zero(emit, either);
    emit.func.branch(unwrapped, has_last, edge(probe), edge(done));

    emit.block = probe;
    emit.with(Op::I32Load8U, access(memory, 0, 1), &[last]);
    emit.func.jump(probe, edge(done));
    emit.block = done;
}

/// Runs `step` at offsets that cover `length` bytes, with a load and a store to do it, and returns.
fn sweep(
    emit: &mut Emitter<'_>,
    length: Value,
    upwards: bool,
    step: impl Fn(&mut Emitter<'_>, Value, Op, Op),
) {
    let mut remaining = length;
    for (width, load, store) in STRIDES {
        let head = emit.func.add_block_after(emit.block);
        let body = emit.func.add_block_after(head);
        let done = emit.func.add_block_after(body);
        emit.func.jump(emit.block, Edge::new(head, &[remaining]));
        remaining = emit.func.add_param(head, emit.func.ty(length));

        emit.block = head;
        let is_short = emit.int_const(BELOW, remaining, width);
        emit.func.branch(head, is_short, Edge::new(done, &[]), Edge::new(body, &[]));

        emit.block = body;
        let passed = upwards.then(|| emit.int(SUB, &[length, remaining]));
        let rest = emit.int_const(SUB, remaining, width);
        step(emit, passed.unwrap_or(rest), load, store);
        emit.func.jump(body, Edge::new(head, &[rest]));
        emit.block = done;
    }
    emit.ret(&[]);
}

fn advance(emit: &mut Emitter<'_>, base: Value, offset: Value) -> Value {
    let offset = widen(emit, offset, emit.func.ty(base));
    emit.int(ADD, &[base, offset])
}

fn widen(emit: &mut Emitter<'_>, value: Value, ty: Type) -> Value {
    if emit.func.ty(value) == ty { value } else { emit.op(Op::I64ExtendI32U, &[value]) }
}
