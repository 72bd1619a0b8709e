//! Sparse conditional constant propagation (Wegman and Zadeck, 1991).
//!
//! ```text
//!     jump head(1)
//! head(%x: i32):                     %x is 1 as long as `other` does not run,
//!     br_if %x, again(%x), other     and `other` does not run as long as %x is 1
//! ```
//!
//! The [`Solver`] finds the constants and the edges that can be taken. This file writes its answer
//! back: values become constants, decided branches become jumps, and a block ends where it is
//! certain to trap. Dropping edges cannot make a reducible graph irreducible. Linear.

mod solver;
mod transfer;

pub use solver::{Lattice, Solver};

use crate::analysis::cost;
use crate::ir::{Block, Const, Cursor, Function, Op, Type, Value};
use crate::passes::{Changed, Context, Pass};

pub const PASS: Pass =
    Pass::function("sccp", "Propagate constants and fold the branches that they decide", run)
        .preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut solver = Solver::new(func);
    solver.solve(cx.module, func);
    let (solver, mut changed) = (&solver, Changed::NOTHING);
    let func = &mut Cursor::new(cx.module, func);
    for value in solver.constant_values() {
        changed |= substitute(solver, func, cx, value);
    }
    for &select in solver.selects() {
        if let (Op::Select, &[a, b, test]) = (func.op(select), func.args(select))
            && let Lattice::Constant(test) = solver.state(func, test)
        {
            func.replace(select, if test.is_zero() { b } else { a });
            changed |= Changed::VALUES;
        }
    }
    for block in solver.partly_executed_blocks() {
        changed |= match solver.executed_insts(block) {
            Some(count) => end_early(solver, func, cx, block, count),
            None => fold_terminator(solver, func, block),
        };
    }
    changed
}

/// Replaces `value` by its constant, if that is better code.
fn substitute(solver: &Solver, func: &mut Function, cx: &Context<'_>, value: Value) -> Changed {
    let Some(constant) = solver.state(func, value).constant(func.ty(value)) else {
        return Changed::NOTHING;
    };
    let op = func.op(value);
    if op == Op::Removed || !cx.costs().favour_speed() && is_shorter(func, value, constant) {
        return Changed::NOTHING;
    }
    let literal = func.constant(constant);
    func.replace_uses(value, literal);
    let inst = func.definition(value);
    let is_pinned = solver.is_seeded(value) || op == Op::Receive;
    // Both results of a wide operator are constant if one is, and the second comes last.
    if !is_pinned && func.results(inst).next_back() == Some(value) {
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

/// Ends `block` after `count` instructions, the last of which never finishes.
fn end_early(
    solver: &Solver,
    func: &mut Cursor<'_>,
    cx: &mut Context<'_>,
    block: Block,
    count: usize,
) -> Changed {
    if let Some(&last) = func[block].insts()[..count].last()
        && func.op(last).is_division()
        && matches!(solver.state(func, func.args(last)[1]), Lattice::Constant(n) if n.is_zero())
    {
        cx.warn(func, last, format!("division by zero: this `{}` always traps", func.op(last)));
    }
    if count == func[block].insts().len() && func.terminator_op(block) == Op::Unreachable {
        return Changed::NOTHING;
    }
    func.goto(block, count);
    func.trap();
    Changed::CONTROL_FLOW
}

/// Drops the edges of `block` that are never taken.
fn fold_terminator(solver: &Solver, func: &mut Cursor<'_>, block: Block) -> Changed {
    let edges = func[block].edges();
    if func.terminator_op(block).is_call() {
        // The call only ever throws, but it keeps its landing.
        func.goto(edges[0].target, 0);
        func.trap();
        return Changed::CONTROL_FLOW;
    }
    let edge = edges[solver.only_edge(block)].clone();
    if let Some(receive) = func.receive(edge.target) {
        // The branch was decided by a constant, which its uses have received instead.
        func.remove(receive);
    }
    func.jump(block, edge);
    Changed::CONTROL_FLOW
}
