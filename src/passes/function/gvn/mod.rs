//! Reuses values, loads and tests that [`Numbering`](crate::analysis::Numbering) finds to be redundant.
//!
//! ```text
//!     i32.store offset=8 %p, %x
//!     i32.store offset=12 %p, %y       another place, since it has the same base
//!     %z = i32.load offset=8 %p        so this is %x
//! ```
//!
//! Whether to drop a redundant instruction is a question of its own, since a shared value needs a
//! local; [`sharing`] answers it in bytes. [`offsets`] shortens addresses. While the numbers are at
//! hand, `dead-stores` runs on them too. Linear.

mod offsets;
mod sharing;

use super::dead_stores;
use crate::analysis::use_counts;
use crate::ir::{Cursor, Function, Op, Type};
use crate::passes::{Changed, Context, Pass};

pub const PASS: Pass =
    Pass::function("gvn", "Reuse equal values and loads, and decide repeated tests", run)
        .preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let found = cx.number_values(func);
    let mut changed = dead_stores::remove_redundant(func, &found);
    let mut cursor = Cursor::new(cx.module, func);
    if !found.exact_sums.is_empty() || !found.redundant.is_empty() {
        // A counting cursor would erase values that later replacements are yet to use.
        let mut uses = use_counts(&cursor);
        changed |= offsets::fold(&mut cursor, &mut uses, &found.exact_sums);
        changed |= sharing::share(&mut cursor, cx, &found.numbers, &mut uses, &found.redundant);
        for load in found.cannot_trap.iter().filter(|&access| uses[access] == 0) {
            if cursor.op(load) != Op::Removed && cursor.ty(load) != Type::NONE {
                cursor.remove(load);
                changed |= Changed::VALUES;
            }
        }
    }
    changed |= dead_stores::remove_overwritten(&mut cursor, cx, &found);
    for (block, edge) in found.decided {
        let edge = cursor[block].edges()[edge].clone();
        cursor.jump(block, edge);
        changed |= Changed::CONTROL_FLOW;
    }
    changed
}
