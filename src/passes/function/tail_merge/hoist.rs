//! The other half of `tail-merge`: code with which both arms of a branch begin moves above it.
//!
//! It ran on either path, straight after a branch that has no effect, so nothing is reordered. A value
//! that an arm took from the stack needs a local once it is hoisted, so the cut goes where most is
//! saved. Linear: each arm is looked at once.

use super::suffix::is_movable;
use crate::analysis::cost::{self, LOCAL};
use crate::analysis::use_counts;
use crate::ir::{Block, Cursor, Function, Op, Value};
use crate::passes::{Changed, Context};

/// Hoists the common prefixes, inner branches first.
pub fn hoist_prefixes(func: &mut Function, context: &mut Context<'_>) -> Changed {
    let cfg = context.cfg(func);
    let mut changed = Changed::NOTHING;
    let mut tables = None;
    let func = &mut Cursor::new(context.module, func);
    for &block in cfg.reverse_postorder().iter().rev() {
        let [left, right] = func[block].edges() else { continue };
        let arms = [left.target, right.target];
        let is_arm = |arm: Block| cfg.incoming(arm).len() == 1 && func[arm].params.is_empty();
        let start = |&inst: &Value| (func.op(inst), func.imm(inst), func.args(inst));
        let [first, second] = arms.map(|arm| func[arm].insts().first().map(start));
        if func.terminator_op(block) != Op::BrIf
            || first.is_none()
            || first != second
            || !arms.into_iter().all(is_arm)
        {
            continue;
        }
        let (uses, twins) = tables.get_or_insert_with(|| (use_counts(func), func.value_map(None)));
        let (mut saved, mut best) = (0, (0, 0));
        for (length, (&a, &b)) in (1..).zip(func[arms[0]].insts().iter().zip(func[arms[1]].insts()))
        {
            let shape = |inst: Value| (func.op(inst), func.imm(inst), func.ty(inst));
            let mut pairs = func.args(a).iter().zip(func.args(b));
            let matches = |(&x, &y): (&Value, &Value)| {
                let (x, y) = (func.resolve(x), func.resolve(y));
                x == y || twins[y] == Some(x)
            };
            if shape(a) != shape(b) || !is_movable(func, a) || !pairs.all(matches) {
                break;
            }
            // Until its user is hoisted too, a result costs a `set`, and a `get` in each arm.
            let passing = |a: Value, b: Value| match (uses[a], uses[b]) {
                (0, 0) => 0,
                (1, 1) => 3 * LOCAL,
                (1, _) | (_, 1) => 2 * LOCAL,
                _ => LOCAL,
            };
            saved += cost::instruction(func, a) - passing(a, b);
            for (&x, &y) in func.args(a).iter().zip(func.args(b)) {
                let (x, y) = (func.resolve(x), func.resolve(y));
                saved += if x != y && uses[x] == 1 { passing(x, y) } else { cost::push(func, x) };
            }
            twins[b] = Some(a);
            if saved > best.0 {
                best = (saved, length);
            }
        }
        for position in 0..best.1 {
            let [a, b] = arms.map(|arm| func[arm].insts()[position]);
            uses[a] += uses[b];
            func.replace(b, a);
            changed |= Changed::VALUES;
        }
        if best.1 > 0 {
            func.continue_in(block);
            func.hoist(arms[0], ..best.1);
        }
    }
    changed
}
