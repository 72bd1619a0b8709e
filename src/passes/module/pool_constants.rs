//! Keeps wide constants in immutable globals: `global.get` takes two bytes, a constant up to 18.
//!
//! Only the globals with one-byte indices are worth having, so the constants that save most
//! compete for those with the module's own globals. Inner loops and divisors keep their constants.
//! Passes that fold constants would undo this one, so it runs after them. Linear.

use std::cmp::Reverse;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::heat::{Heat, block_heat, is_divisor};
use super::usage::{SHORT_INDICES, Usage};
use crate::Error;
use crate::ir::{Block, Const, Function, Global, GlobalId, Imm, Module, Op, Value, size};
use crate::passes::{ModuleContext, Pass};

const GLOBAL_GET: u32 = 2;
/// A global's type, its mutability and the `end` of its initialiser.
const DECLARATION: u32 = 3;
/// Smaller savings are lost again when the module is compressed.
const MIN_GAIN: u32 = 16;

pub const PASS: Pass = Pass::module("pool-constants", "Keeps wide constants in globals", run);

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let found = module.for_each_body(|_, _, func| savings_in(func));
    let mut pool = FxHashMap::default();
    for constant in choose(module, found.iter().flat_map(|(_, savings)| savings)) {
        let mut global = Global::new(constant.ty(), false);
        global.init = Some(constant.into());
        pool.insert(constant, module.globals.push(global));
    }
    if !pool.is_empty() {
        cx.rewrites += pool.len() as u32;
        let mut is_reader = SecondaryMap::with_default(false);
        for (id, savings) in found {
            is_reader[id] = savings.iter().any(|(constant, _)| pool.contains_key(constant));
        }
        module.for_each_body(|_, id, func| is_reader[id].then(|| read_from_pool(func, &pool)));
    }
    Ok(())
}

/// The constants to pool, best first.
fn choose<'a>(module: &Module, found: impl Iterator<Item = &'a (Const, u32)>) -> Vec<Const> {
    let mut positions = FxHashMap::default();
    let mut savings: Vec<(Const, u32)> = Vec::new();
    for &(constant, saving) in found {
        let position = *positions.entry(constant).or_insert(savings.len());
        savings.resize(savings.len().max(position + 1), (constant, 0));
        savings[position].1 += saving;
    }
    for (constant, saving) in &mut savings {
        *saving = saving.saturating_sub(size::constant(*constant) + DECLARATION);
    }
    savings.retain(|&(_, gain)| gain >= MIN_GAIN);
    savings.sort_by_key(|&(_, gain)| Reverse(gain));
    if module.globals.len() + savings.len() <= SHORT_INDICES {
        return savings.into_iter().map(|(constant, _)| constant).collect();
    }

    // Each pooled constant pushes the least used global that is left to a two-byte index.
    let usage = Usage::count(module);
    let mut rivals: Vec<u32> = (module.globals.iter())
        .map(|(id, global)| if global.import.is_some() { u32::MAX } else { usage.globals[id] })
        .collect();
    rivals.sort_unstable_by_key(|&uses| Reverse(uses));
    rivals.resize(SHORT_INDICES, 0);
    let contests = savings.into_iter().zip(rivals.into_iter().rev());
    let winners = contests.take_while(|&((_, gain), loss)| gain.saturating_sub(loss) >= MIN_GAIN);
    winners.map(|((constant, _), _)| constant).collect()
}

/// What pooling each wide constant would save in this function.
fn savings_in(func: &Function) -> Vec<(Const, u32)> {
    let mut uses = Vec::new();
    for block in cold_blocks(func) {
        for inst in func[block].all_insts() {
            let operands = func.args(inst).iter().enumerate();
            let poolable = operands.filter(|&(index, _)| !is_divisor(func.op(inst), index));
            uses.extend(poolable.map(|(_, &arg)| arg).filter(|&arg| wide(func, arg).is_some()));
        }
        uses.extend(jump_arguments(func, block).iter().filter(|&&arg| wide(func, arg).is_some()));
    }
    uses.sort_unstable();
    let saving = |same: &[Value]| {
        let constant = wide(func, same[0])?;
        let (count, size) = (same.len() as u32, size::constant(constant));
        // The back end would keep a repeated constant in a local.
        let now = (count * size).min(size + count * size::LOCAL_ACCESS);
        Some((constant, now - count * GLOBAL_GET))
    };
    uses.chunk_by(Value::eq).filter_map(saving).collect()
}

fn read_from_pool(func: &mut Function, pool: &FxHashMap<Const, GlobalId>) {
    let read = |func: &mut Function, block, user, value| {
        let Some(&global) = wide(func, value).and_then(|constant| pool.get(&constant)) else {
            return value;
        };
        func.attribute_to(func.source(user));
        func.push(block, Op::GlobalGet, &[], Imm::Global(global), &[func.ty(value)])
    };
    for block in cold_blocks(func) {
        let terminator = func[block].terminator.inst;
        for inst in std::mem::take(&mut func[block].insts).into_iter().chain([terminator]) {
            for index in 0..func.args(inst).len() {
                if !is_divisor(func.op(inst), index) {
                    func.args_mut(inst)[index] = read(func, block, inst, func.args(inst)[index]);
                }
            }
            if inst != terminator {
                func[block].insts.push(inst);
            }
        }
        for index in 0..jump_arguments(func, block).len() {
            let arg = read(func, block, terminator, jump_arguments(func, block)[index]);
            func[block].terminator.edges[0].args[index] = arg;
        }
    }
    func.commit();
}

fn wide(func: &Function, value: Value) -> Option<Const> {
    let constant = func.as_const(value)?;
    (size::constant(constant) > GLOBAL_GET + 1 && !constant.ty().is_reference()).then_some(constant)
}

fn cold_blocks(func: &Function) -> Vec<Block> {
    let heat = block_heat(func);
    func.blocks().filter(|&block| heat[block] != Heat::InnerLoop).collect()
}

/// A read for one of several edges would need a local to wait in, so only jumps count.
fn jump_arguments(func: &Function, block: Block) -> &[Value] {
    if func.terminator_op(block) == Op::Jump { &func[block].edges()[0].args } else { &[] }
}
