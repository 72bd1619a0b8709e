//! Part of `phi-elim`: merges the parameters of a loop that start out equal and change alike.
//!
//! ```text
//!     jump head(0, 0)
//! head(%i: i32, %j: i32):                %j is always %i
//!     %a = i32.add %i, 1
//!     %b = i32.add %j, 1
//!     br_if %c, head(%a, %b), done
//! ```
//!
//! Two parameters are taken to be equal, and whatever that needs is then taken to be equal too: the
//! arguments of two parameters of one block, and the operands of two like operators. If this never asks
//! for the impossible, it all holds, by induction over the steps of an execution. These are the congruences
//! of Alpern, Wegman and Zadeck (1988), found for one pair at a time, within the pass's budget.

use rustc_hash::FxHashSet;

use super::Sweeper;
use crate::analysis::EdgeRef;
use crate::hash::portable_hash;
use crate::ir::{Block, Function, Op, Value};
use crate::passes::Changed;

/// How many earlier parameters that start out alike each one is compared with.
const MOST_RIVALS: usize = 4;

impl Sweeper<'_> {
    pub(super) fn merge_twins(&mut self, func: &mut Function, header: Block) {
        let [forward, back] = self.cfg.forward_and_back(header);
        let Some(latch) = back.first().filter(|_| func[header].params.len() > 1) else { return };
        let outline = |index: usize| {
            let around = latch.argument(func, index);
            let step = func.args(around).iter().find_map(|&operand| func.as_int(operand));
            portable_hash((forward[0].argument(func, index), func.op(around), step))
        };
        let mut hashed = std::mem::take(&mut self.hashed);
        hashed.clear();
        hashed.extend((0..func[header].params.len()).map(|index| (outline(index), index as u32)));
        hashed.sort_unstable();
        for alike in hashed.chunk_by(|a, b| a.0 == b.0) {
            for later in 1..alike.len() {
                let param = |at: usize| func[header].params[alike[at].1 as usize];
                let mut rivals = (0..later).rev().take(MOST_RIVALS).map(param);
                if rivals.any(|rival| self.are_twins(func, func.resolve(rival), param(later))) {
                    let pairs = std::mem::take(&mut self.twins);
                    pairs.into_iter().for_each(|(a, b)| self.merge(func, a, b));
                }
            }
        }
        self.hashed = hashed;
    }

    fn merge(&mut self, func: &mut Function, a: Value, b: Value) {
        let (a, b) = (func.resolve(a), func.resolve(b));
        if a != b {
            func.replace(b, a);
            self.changed |= Changed::VALUES;
        }
    }

    /// Whether two parameters are always equal. If so, `twins` lists them, and the others that this shows.
    fn are_twins(&mut self, func: &Function, first: Value, second: Value) -> bool {
        self.twins.clear();
        let (mut assumed, mut pending) = (FxHashSet::default(), vec![(first, second)]);
        while let Some((a, b)) = pending.pop() {
            if a == b || !assumed.insert((a, b)) {
                continue;
            }
            let shape = |value| (func.op(value), func.imm(value), func.ty(value));
            let (op, before) = (func.op(a), pending.len());
            if shape(a) != shape(b) || self.budget == 0 {
                return false;
            } else if op == Op::Param {
                let [left, right] = [a, b].map(|value| self.params.get(func, value));
                if left.block != right.block || left.block == func.entry() {
                    return false;
                }
                let pair =
                    |e: &EdgeRef| (e.argument(func, left.index), e.argument(func, right.index));
                pending.extend(self.cfg.incoming(left.block).iter().map(pair));
                self.twins.push((a, b));
            } else if op.is_instruction() && op.effects().is_pure() {
                pending.extend(func.operands(a).into_iter().zip(func.operands(b)));
            } else {
                return false;
            }
            self.budget = self.budget.saturating_sub(pending.len() - before);
        }
        !self.twins.is_empty()
    }
}
