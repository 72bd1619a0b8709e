//! What control flow costs once the back end has structured it, in bytes.

use crate::ir::{Const, Function, Value, size};

/// `block`, its type and its `end`: what a block with several predecessors needs.
pub const LABEL: i32 = 3;
/// A `br` or a `br_if`.
pub const BRANCH: i32 = 2;
/// A `local.get`, `local.set` or `local.tee`.
pub const LOCAL: i32 = size::LOCAL_ACCESS as i32;

/// An instruction without its operands.
pub fn instruction(func: &Function, inst: Value) -> i32 {
    size::instruction(func.op(inst), func.imm(inst)) as i32
}

/// Pushing a constant.
pub fn constant(constant: Const) -> i32 {
    size::constant(constant) as i32
}

/// Pushing a value that is not on the stack already.
pub fn push(func: &Function, value: Value) -> i32 {
    func.as_const(value).map_or(LOCAL, constant)
}

/// What an edge pays to pass `arg` for `param`.
pub fn copy(func: &Function, arg: Value, param: Value) -> i32 {
    if func.likely_needs_copy(arg, param) { push(func, arg) + LOCAL } else { 0 }
}
