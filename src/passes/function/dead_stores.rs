//! Removes stores that write what is there already, or are overwritten before anything can see them.
//!
//! A trap counts as seeing every store, since the host can look at the instance afterwards. So
//! nothing between the two stores may trap, nor may the second. The first may: if the second follows
//! it with no other write in between and has the same address, it traps in its stead.
//!
//! Blocks are scanned backwards in postorder, each starting with the places that all its successors
//! overwrite. Only a few places are tracked at once.

use cranelift_entity::SecondaryMap;

use crate::analysis::Numbering;
use crate::analysis::facts::Numbers;
use crate::analysis::memory::{Access, Place};
use crate::ir::{Block, Effects, Function, Op, Value};
use crate::passes::{Changed, Context, Pass};

/// Each store is compared with all of them.
const MAX_PLACES: usize = 16;

pub const PASS: Pass =
    Pass::function("dead-stores", "Remove stores that change nothing or that nothing sees", run)
        .preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let found = cx.number_values(func);
    remove_redundant(func, &found) | remove_overwritten(func, cx, &found)
}

pub(super) fn remove_redundant(func: &mut Function, found: &Numbering) -> Changed {
    found.redundant_stores.iter().fold(Changed::NOTHING, |changed, &store| {
        func.remove(store);
        changed | Changed::VALUES
    })
}

pub(super) fn remove_overwritten(
    func: &mut Function,
    cx: &mut Context<'_>,
    found: &Numbering,
) -> Changed {
    let (module, cfg, Numbering { numbers, cannot_trap, .. }) = (cx.module, cx.cfg(func), found);
    let exposing = Effects::THROW | Effects::DIVERGE | Effects::ATOMIC | Effects::TRAP;
    let mut changed = Changed::NOTHING;
    // The places that are overwritten unseen from the start of each block. The target of a back edge
    // has not been scanned yet, so it contributes none, as it must.
    let mut at_entry = SecondaryMap::<Block, Vec<Place>>::new();
    for &block in cfg.reverse_postorder().iter().rev() {
        let is_plain = matches!(func.terminator_op(block), Op::Jump | Op::BrIf | Op::BrTable);
        let mut lists = func[block].edges().iter().map(|edge| &at_entry[edge.target]);
        let mut overwritten = lists.next().filter(|_| is_plain).cloned().unwrap_or_default();
        lists.for_each(|list| overwritten.retain(|place| list.contains(place)));
        // The next write in the block, if it is a store.
        let mut next_store = None;
        for index in (0..func[block].insts().len()).rev() {
            let inst = func[block].insts()[index];
            let most = func.op(inst).effects();
            if most.is_pure() || overwritten.is_empty() && !most.intersects(Effects::WRITES) {
                continue;
            }
            let Some(Access { place, stored }) = Access::of(module, func, numbers, inst) else {
                let effects = cx.settings.assume.effects(module, func, inst);
                overwritten.retain(|place| !effects.intersects(exposing | place.read_effect()));
                next_store = next_store.filter(|_| !effects.intersects(Effects::WRITES | exposing));
                continue;
            };
            let may_trap = !cannot_trap.contains(inst);
            let is_covered = overwritten.iter().any(|later| later.position_of(place).is_some());
            let is_dead = stored.is_some()
                && is_covered
                && (!may_trap
                    || next_store.is_some_and(|next| traps_alike(func, numbers, inst, next)));
            if may_trap {
                overwritten.clear();
            }
            if is_dead {
                func.remove(inst);
                changed |= Changed::VALUES;
            } else if stored.is_none() {
                overwritten.retain(|later| !later.may_overlap(place, module, func));
            } else {
                next_store = Some(inst);
                if !may_trap {
                    if overwritten.len() == MAX_PLACES {
                        overwritten.remove(0);
                    }
                    overwritten.push(place);
                }
            }
        }
        at_entry[block] = overwritten;
    }
    changed
}

/// Whether two stores trap on exactly the same executions.
fn traps_alike(func: &Function, numbers: &Numbers, a: Value, b: Value) -> bool {
    let target = |store| {
        let args = func.args(store);
        args[..args.len() - 1].iter().map(|&arg| numbers.of(arg))
    };
    func.op(a) == func.op(b) && func.imm(a) == func.imm(b) && target(a).eq(target(b))
}
