//! Passes on the control flow of one function.

mod cost;
mod counts;
mod jump_table;
mod simplify_cfg;

pub use simplify_cfg::simplify_cfg;

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[Pass::function(
    "simplify-cfg",
    "Fold decided branches, skip empty blocks and join straight-line ones",
    simplify_cfg,
)];
