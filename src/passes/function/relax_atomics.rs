//! `relax-atomics`: makes plain accesses of atomic ones to structs that no other thread can reach.
//!
//! | rule | rewrite |
//! | --- | --- |
//! | `atomic-identity` | a read-modify-write that changes nothing becomes an atomic read |
//! | `atomic-relax` | an acquire-release read or write becomes a plain one |
//! | `atomic-lower` | any other read-modify-write becomes a read, an operator and a write |
//!
//! An access to an unshared object pairs with none of another thread, and nothing can come between
//! its read and its write. Linear.

use crate::ir::Op::*;
use crate::ir::{AtomicPlace, Cursor, Features, Function, Imm, Order, Type, Value};
use crate::passes::{Changed, Context, Pass};

pub const PASS: Pass =
    Pass::function("relax-atomics", "Make atomic accesses to unshared structs plain", run)
        .preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut changed = Changed::NOTHING;
    if !cx.module.features.contains(Features::SHARED_EVERYTHING_THREADS) {
        return changed;
    }
    // Lowering is longer, but lets other passes see the access.
    let lowers = !cx.costs().ignore_speed();
    let func = &mut Cursor::new(cx.module, func);
    for block in func.block_ids() {
        for position in 0..func[block].insts().len() {
            let inst = func.goto(block, position);
            if let Imm::Atomic(order, place @ AtomicPlace::Field(ty, _)) = func.imm(inst)
                && !cx.module.types[ty].shared
            {
                changed |= drop_idle_write(func, inst);
                changed |= make_plain(func, inst, order, place.imm(), lowers);
            }
        }
    }
    changed
}

fn is_integer(func: &Function, value: Value) -> bool {
    matches!(func.ty(value), Type::I32 | Type::I64)
}

fn drop_idle_write(func: &mut Cursor<'_>, inst: Value) -> Changed {
    let is_idle = match (func.op(inst), func.args(inst)) {
        (StructAtomicRmwAnd, &[_, mask]) => func.as_int(mask) == Some(-1),
        (StructAtomicRmwCmpxchg, &[_, expected, new]) => expected == new && is_integer(func, inst),
        (
            StructAtomicRmwAdd | StructAtomicRmwSub | StructAtomicRmwOr | StructAtomicRmwXor,
            &[_, operand],
        ) => func.as_int(operand) == Some(0),
        _ => false,
    };
    if !is_idle {
        return Changed::NOTHING;
    }
    func.rewrite(inst, StructAtomicGet, &[func.arg(inst, 0)], func.imm(inst));
    Changed::VALUES
}

fn make_plain(
    func: &mut Cursor<'_>,
    inst: Value,
    order: Order,
    field: Imm,
    lowers: bool,
) -> Changed {
    let (atomic, args) = (func.op(inst).atomic().expect("it has an order"), func.operands(inst));
    match (atomic.get, atomic.set) {
        (Some(get), Some(set)) if lowers && is_integer(func, inst) => {
            let old = func.insert(get, &args[..1], field);
            let new = match atomic.combines {
                Some(op) => func.insert_int(op, &[old, args[1]]),
                None if atomic.compares => {
                    let is_expected = func.insert_int(I32Eq, &[old, args[1]]);
                    func.insert(Select, &[args[2], old, is_expected], Imm::None)
                }
                None => args[1],
            };
            func.insert(set, &[args[0], new], field);
            func.replace(inst, old);
        }
        (None, _) | (_, None) if order == Order::AcqRel => {
            func.rewrite(inst, atomic.plain(), &args, field)
        }
        _ => return Changed::NOTHING,
    }
    Changed::VALUES
}
