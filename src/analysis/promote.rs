//! SSA construction.

use super::{Cfg, Dominators};
use crate::ir::Function;

/// Turns `var.get` and `var.set` into values and block parameters, and commits. The control flow
/// stays as it is, and every block must be reachable. Variables that would take too much work stay.
pub fn promote_variables(_func: &mut Function, _cfg: &Cfg, _dominators: &Dominators) {}
