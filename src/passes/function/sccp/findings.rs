//! Writes a solver's answer back: values become constants, decided branches become jumps, and a block
//! ends where it is certain to trap. Dropping edges cannot make a reducible graph irreducible. Linear.

use crate::analysis::cost;
use crate::ir::{Block, Const, Cursor, Function, Op, Type, Value};
use crate::passes::{Changed, Context};

/// How a block that is not run in full ends.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    /// The instruction at this position traps.
    Trap(usize),
    /// The terminator takes only this edge.
    Take(usize),
}

/// What a solver has found, in a form that outlives it.
pub struct Findings {
    /// Each constant value, and whether it was seeded, so that its instruction must stay.
    pub(super) constants: Vec<(Value, Const, bool)>,
    /// Each instruction that only gives back an operand, with that operand.
    pub(super) copies: Vec<(Value, Value)>,
    pub(super) endings: Vec<(Block, Ending)>,
}

impl Findings {
    /// Changes the function that the solver ran on.
    pub fn apply(&self, func: &mut Function, cx: &mut Context<'_>) -> Changed {
        let mut changed = Changed::NOTHING;
        let func = &mut Cursor::new(cx.module, func);
        for &(value, constant, is_seeded) in &self.constants {
            changed |= substitute(func, cx, value, constant, is_seeded);
        }
        for &(inst, operand) in &self.copies {
            if func.op(inst) != Op::Removed {
                func.replace(inst, operand);
                changed |= Changed::VALUES;
            }
        }
        for &(block, ending) in &self.endings {
            changed |= match ending {
                Ending::Trap(position) => end_early(func, cx, block, position),
                Ending::Take(edge) => {
                    func.take_edge(block, edge);
                    Changed::CONTROL_FLOW
                }
            };
        }
        changed
    }
}

/// Replaces `value` by its constant, if that is better code.
fn substitute(
    func: &mut Function,
    cx: &Context<'_>,
    value: Value,
    constant: Const,
    is_seeded: bool,
) -> Changed {
    let op = func.op(value);
    if op == Op::Removed || !cx.costs().favour_speed() && is_shorter(func, value, constant) {
        return Changed::NOTHING;
    }
    let literal = func.constant(constant);
    func.replace_uses(value, literal);
    let inst = func.definition(value);
    // Both results of a wide operator are constant if one is, and the second comes last.
    if !is_seeded && op != Op::Receive && func.results(inst).next_back() == Some(value) {
        func.remove(inst);
    }
    Changed::VALUES
}

/// Whether `value` is a short way to write a wide constant. Its users are folded all the same.
fn is_shorter(func: &Function, value: Value, constant: Const) -> bool {
    match (func.op(value), func.args(value)) {
        (Op::GlobalGet, _) => cost::instruction(func, value) < cost::constant(constant),
        // A splat.
        (_, &[lane]) => {
            func.ty(value) == Type::V128 && !matches!(func.ty(lane), Type::V128 | Type::NONE)
        }
        _ => false,
    }
}

/// Ends `block` after the instruction at `position`, which never finishes.
fn end_early(
    func: &mut Cursor<'_>,
    cx: &mut Context<'_>,
    block: Block,
    position: usize,
) -> Changed {
    let last = func[block].insts()[position];
    if func.op(last).is_division() && func.as_int(func.arg(last, 1)) == Some(0) {
        cx.warn(func, last, format!("division by zero: this `{}` always traps", func.op(last)));
    }
    if position + 1 == func[block].insts().len() && func.terminator_op(block) == Op::Unreachable {
        return Changed::NOTHING;
    }
    func.goto(block, position + 1);
    func.trap();
    Changed::CONTROL_FLOW
}
