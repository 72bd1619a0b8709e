//! Which redundant instructions to replace.
//!
//! Wasm computes a value where it is used for free, but keeping one for a second use costs a
//! `local.tee` and a `local.get`. So replacing every repeated `i32.add %x, 4` makes a module larger.
//! Unless the goal is speed, an instruction goes only if it and the operands that die with it take
//! more bytes than that. The walk goes backwards, to judge a whole expression before its parts.

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::analysis::cost::{self, Bytes, LOCAL};
use crate::analysis::facts::Numbers;
use crate::ir::{Function, Op, Value};
use crate::passes::{Changed, Context};

/// Replaces those of `redundant`, in which operands come first, that are better shared.
pub(super) fn share(
    func: &mut Function,
    cx: &Context<'_>,
    numbers: &Numbers,
    uses: &mut SecondaryMap<Value, u32>,
    redundant: &[Value],
) -> Changed {
    let mut changed = Changed::NOTHING;
    // The bytes that go with each redundant instruction.
    let mut sizes = func.value_map::<Bytes>(0);
    // For each number, its redundant instructions that are not part of a larger one.
    let mut repeats = func.value_map(0u32);
    for &inst in redundant {
        let mut bytes = cost::instruction(func, inst);
        for &arg in func.args(inst) {
            bytes += if uses[arg] == 1 && numbers.of(arg) != arg {
                repeats[numbers.of(arg)] = repeats[numbers.of(arg)].saturating_sub(1);
                sizes[arg]
            } else {
                cost::push(func, arg)
            };
        }
        sizes[inst] = bytes;
        repeats[numbers.of(inst)] += 1;
    }
    let reads_global = redundant.iter().any(|&inst| func.op(inst) == Op::GlobalGet);
    let relays = if reads_global { relays(func) } else { EntitySet::new() };
    for &inst in redundant.iter().rev() {
        let number = numbers.of(inst);
        if uses[inst] == 0
            || relays.contains(inst)
            || cx.costs().favour_speed()
            || pays(func, uses, inst, sizes[inst], number, repeats[number])
        {
            func.args(inst).iter().for_each(|&arg| uses[arg] -= 1);
            uses[number] += uses[inst];
            func.replace(inst, number);
            changed |= Changed::VALUES;
        }
    }
    changed
}

/// The reads that are all that sees a write to a global before the next one, as where two frames are popped
/// in a row. Without them, the first write is dead.
fn relays(func: &Function) -> EntitySet<Value> {
    let is_relay = |run: &&[Value]| {
        let access = |index: usize| (func.op(run[index]), func.imm(run[index]));
        func.op(run[0]) == Op::GlobalSet
            && access(0) == access(3)
            && access(1) == (Op::GlobalGet, access(0).1)
            && func.op(run[2]).effects().is_pure()
    };
    let mut found = EntitySet::new();
    let runs = func.blocks().flat_map(|block| func[block].insts().windows(4));
    found.extend(runs.filter(is_relay).map(|run| run[1]));
    found
}

fn pays(
    func: &Function,
    uses: &SecondaryMap<Value, u32>,
    inst: Value,
    size: Bytes,
    number: Value,
    repeats: u32,
) -> bool {
    // An instruction with several uses has a `local.tee` of its own.
    let saved = size + if uses[inst] > 1 { LOCAL } else { 0 };
    if let Some(constant) = func.as_const(number) {
        return cost::constant(constant) <= saved;
    }
    if func.op(inst) == Op::Select && func.op(number) != Op::Select {
        return true;
    }
    // A call takes time, so a tie in bytes is enough.
    if func.op(inst).is_call() && saved >= 2 * LOCAL {
        return true;
    }
    if uses[number] > 1 || func.op(number) == Op::Param {
        return saved > LOCAL;
    }
    cost::sharing_pays(saved, 1 + repeats.max(1))
}
