//! What the outcome of a branch says of the values that its condition was computed from.

use smallvec::SmallVec;

use super::{LOOK_DEPTH, Orders};
use crate::analysis::EdgeRef;
use crate::ir::{Function, Op, Value};

/// One thing that holds of a value.
#[derive(Clone, Copy, Debug)]
pub enum Clue {
    /// It is a test, with this outcome.
    Outcome(bool),
    /// It stands in one of these orders to another value, or else to zero.
    Ordered(Orders, Option<Value>),
    /// It is an `i32` that has none of these bits.
    Cleared(i64),
    /// Whether it is null.
    Null(bool),
}

pub type Clues = SmallVec<[(Value, Clue); 4]>;

/// What holds once `edge` has been taken. `number` gives the value that stands for another.
#[inline]
pub fn clues(func: &Function, edge: EdgeRef, number: impl Fn(Value) -> Value) -> Clues {
    let (inst, is_first) = (func[edge.from].terminator.inst, edge.index == 0);
    let mut found = Clues::new();
    match func.op(inst) {
        Op::BrIf => of_truth(func, &number, func.arg(inst, 0), is_first, LOOK_DEPTH, &mut found),
        Op::BrOnNull => found.push((func.arg(inst, 0), Clue::Null(is_first))),
        _ => {}
    }
    found
}

fn of_truth(
    func: &Function,
    number: &impl Fn(Value) -> Value,
    value: Value,
    holds: bool,
    depth: u32,
    found: &mut Clues,
) {
    let value = number(value);
    let (op, arg) = (func.op(value), |index| func.arg(value, index));
    let ordered =
        |accepted: Orders, to| Clue::Ordered(if holds { accepted } else { !accepted }, to);
    let own = if op.is_boolean() { Clue::Outcome(holds) } else { ordered(!Orders::EQUAL, None) };
    found.push((value, own));
    let Some(depth) = depth.checked_sub(1) else { return };
    match (op, holds) {
        (Op::I32Eqz, _) => of_truth(func, number, arg(0), !holds, depth, found),
        (Op::I32And, true) | (Op::I32Or, false) => {
            (0..2).for_each(|index| of_truth(func, number, arg(index), holds, depth, found));
        }
        (Op::I32And, false) if let Some(mask) = func.as_int(arg(1)) => {
            found.push((number(arg(0)), Clue::Cleared(mask)));
        }
        (Op::RefIsNull, _) => found.push((arg(0), Clue::Null(holds))),
        _ if let Some(accepted) = Orders::accepted_by(op) => {
            let right = (func.args(value).len() > 1).then(|| number(arg(1)));
            found.push((number(arg(0)), ordered(accepted, right)));
        }
        _ => {}
    }
}
