//! Keeps wide constants in immutable globals: `global.get` takes two bytes, a constant up to 18.
//!
//! Only the globals with one-byte indices are worth having, so the constants that save most
//! compete for those with the module's own globals. Inner loops and divisors keep their constants,
//! and so do all loops unless speed is of no concern.
//! Passes that fold constants would undo this one, so it runs after them. Linear.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::Error;
use crate::analysis::Frequency;
use crate::analysis::cost::{self, Bytes, Costs, LOCAL, SHORT_INDICES, Size};
use crate::analysis::mentions::Usage;
use crate::ir::{Block, Const, Cursor, Function, Global, GlobalId, Imm, Module, Op, Value};
use crate::passes::{ModuleContext, Pass};

pub const PASS: Pass = Pass::module("pool-constants", "Keeps wide constants in globals", run);

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let too_hot = if cx.costs().ignore_speed() { Frequency::InnerLoop } else { Frequency::Loop };
    let found = module.survey(|id, func| {
        let mut blocks = func.block_ids();
        if func.digest().may_loop {
            let frequencies = cx.of(module, id).frequencies(func);
            blocks.retain(|&block| frequencies[block] < too_hot);
        }
        (savings_in(func, &blocks), blocks)
    });
    let mut pool = FxHashMap::default();
    for constant in choose(module, cx.costs(), found.values().flat_map(|(savings, _)| savings)) {
        let mut global = Global::new(constant.ty(), false);
        global.init = Some(constant.into());
        pool.insert(constant, module.globals.push(global));
    }
    if !pool.is_empty() {
        cx.rewrites += pool.len() as u32;
        module.for_each_body(|module, id, func| {
            let (savings, blocks) = &found[id];
            if savings.iter().any(|(constant, _)| pool.contains_key(constant)) {
                read_from_pool(&mut Cursor::new(module, func), blocks, &pool);
            }
        });
    }
    Ok(())
}

/// The constants to pool, best first.
fn choose<'a>(
    module: &Module,
    costs: Costs,
    found: impl Iterator<Item = &'a (Const, Size)>,
) -> Vec<Const> {
    let mut positions = FxHashMap::default();
    let mut savings: Vec<(Const, Size)> = Vec::new();
    for &(constant, saving) in found {
        let position = *positions.entry(constant).or_insert(savings.len());
        let declaration = Size::novel(cost::GLOBAL) + Size::repeated(cost::constant(constant));
        savings.resize(savings.len().max(position + 1), (constant, declaration * -1));
        savings[position].1 = savings[position].1 + saving;
    }
    savings.retain(|&(_, gain)| costs.worth(gain) > 0);
    savings.sort_by_key(|&(_, gain)| Reverse(costs.worth(gain)));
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
    let winners =
        contests.take_while(|&((_, gain), loss)| costs.worth(gain - Size::novel(loss.into())) > 0);
    winners.map(|((constant, _), _)| constant).collect()
}

/// What pooling each wide constant would save in this function.
fn savings_in(func: &Function, blocks: &[Block]) -> Vec<(Const, Size)> {
    let is_wide = func.constants_where(|value, _| wide(func, value).is_some());
    let mut uses = Vec::new();
    for &block in blocks {
        for inst in func[block].all_insts().filter(|&inst| func.has_operand(inst, |it| is_wide[it]))
        {
            let operands = func.args(inst).iter().enumerate();
            let poolable = operands
                .filter(|&(index, _)| !func.op(inst).wants_constant(index, func.args(inst).len()));
            uses.extend(poolable.map(|(_, &arg)| arg).filter(|&arg| is_wide[arg]));
        }
        uses.extend(jump_arguments(func, block).iter().filter(|&&arg| is_wide[arg]));
    }
    uses.sort_unstable();
    let saving = |same: &[Value]| {
        let constant = wide(func, same[0])?;
        let (count, size) = (same.len() as Bytes, cost::constant(constant));
        // The back end would keep a repeated constant in a local.
        let saved = ((count * size).min(size + count * LOCAL) - count * LOCAL).max(0);
        Some((constant, Size::within_repeat(saved)))
    };
    uses.chunk_by(Value::eq).filter_map(saving).collect()
}

fn read_from_pool(func: &mut Cursor<'_>, blocks: &[Block], pool: &FxHashMap<Const, GlobalId>) {
    let read = |func: &mut Cursor<'_>, value| {
        let global = *pool.get(&func.as_const(value)?)?;
        Some(func.insert(Op::GlobalGet, &[], Imm::Global(global)))
    };
    let is_pooled = func.constants_where(|_, constant| pool.contains_key(&constant));
    for &block in blocks {
        for position in 0..=func[block].insts().len() {
            let inst = func.goto(block, position);
            if !func.has_operand(inst, |it| is_pooled[it]) {
                continue;
            }
            let (op, count) = (func.op(inst), func.args(inst).len());
            for index in (0..count).filter(|&index| !op.wants_constant(index, count)) {
                read(func, func.arg(inst, index))
                    .inspect(|&read| func.set_operand(inst, index, read));
            }
        }
        for index in 0..jump_arguments(func, block).len() {
            let arg = jump_arguments(func, block)[index];
            read(func, arg).inspect(|&read| func.set_argument(block, 0, index, read));
        }
    }
}

fn wide(func: &Function, value: Value) -> Option<Const> {
    let constant = func.as_const(value)?;
    (cost::constant(constant) > LOCAL + 1 && !constant.ty().is_reference()).then_some(constant)
}

/// A read for one of several edges would need a local to wait in, so only jumps count.
fn jump_arguments(func: &Function, block: Block) -> &[Value] {
    if func.terminator_op(block) == Op::Jump { &func[block].edges()[0].args } else { &[] }
}
