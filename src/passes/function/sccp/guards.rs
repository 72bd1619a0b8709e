//! What branches have shown of each value, and where that holds.
//!
//! A sparse solver keeps one state for a value, which must cover all its uses. A guard narrows that state
//! for the uses below a branch, as a pi node would (Bodik, Gupta and Sarkar, "ABCD", 2000), but the
//! function is left as it is. A look-up takes constant time.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;

use crate::analysis::facts::{Clue, clues};
use crate::analysis::{Dominators, EdgeRef};
use crate::ir::{Block, Function, Op, Value};

/// How many of a value's guards are tried, latest first.
const MOST_GUARDS: usize = 6;

pub struct Guards {
    dominators: Rc<Dominators>,
    /// One more than the position of each value's latest guard, or 0.
    latest: SecondaryMap<Value, u32>,
    /// A clue, the block from which it holds, and a link to the guard before.
    all: Vec<(Clue, Block, u32)>,
}

impl Guards {
    pub fn new(func: &Function, dominators: Rc<Dominators>) -> Guards {
        Guards { dominators, latest: func.value_map(0), all: Vec::new() }
    }

    /// Notes that `clue` holds of `value` wherever `block` dominates.
    pub fn add(&mut self, value: Value, clue: Clue, block: Block) {
        self.all.push((clue, block, self.latest[value]));
        self.latest[value] = self.all.len() as u32;
    }

    /// Whether anything holds of `value` anywhere.
    #[inline]
    pub fn exist(&self, value: Value) -> bool {
        self.latest[value] != 0
    }

    /// What holds of `value` in `block`. Later calls never find more, once `block` has been reached.
    pub fn at(&self, block: Block, value: Value) -> impl Iterator<Item = Clue> {
        let guard = |link: u32| self.all.get((link as usize).wrapping_sub(1));
        std::iter::successors(guard(self.latest[value]), move |entry| guard(entry.2))
            .take(MOST_GUARDS)
            .filter(move |entry| self.dominators.dominates(entry.1, block))
            .map(|entry| entry.0)
    }
}

/// Calls `visit` with what `edge` shows of each value. A comparison tells of both its operands.
#[inline]
pub fn for_each_clue(func: &Function, edge: EdgeRef, mut visit: impl FnMut(Value, Clue)) {
    for (value, clue) in clues(func, edge, |value| value) {
        if func.op(value) != Op::Const && !matches!(clue, Clue::Outcome(_) | Clue::Null(_)) {
            visit(value, clue);
        }
        if let Clue::Ordered(orders, Some(other)) = clue
            && func.op(other) != Op::Const
        {
            visit(other, Clue::Ordered(orders.mirrored(), Some(value)));
        }
    }
}
