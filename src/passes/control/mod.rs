//! Passes on the control flow of one function.

mod cost;
mod counts;
mod edge_facts;
mod form_branch;
mod form_select;
mod form_table;
mod hoist;
mod jump_table;
mod jump_thread;
mod merged_operand;
mod repair;
mod simplify_cfg;
mod sink;
mod suffix;
mod tail_merge;

pub use form_branch::form_branch;
pub use form_select::form_select;
pub use jump_thread::jump_thread;
pub use simplify_cfg::simplify_cfg;
pub use sink::sink;
pub use tail_merge::tail_merge;

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[
    Pass::function(
        "simplify-cfg",
        "Fold decided branches, skip empty blocks and join straight-line ones",
        simplify_cfg,
    )
    .preserving_summaries(),
    Pass::function("jump-thread", "Send an edge past a branch that it decides", jump_thread)
        .preserving_summaries(),
    Pass::function("tail-merge", "Share the code with which blocks end or begin", tail_merge)
        .preserving_summaries(),
    Pass::function("form-select", "Turn short branches into selects and tables", form_select)
        .preserving_summaries(),
    Pass::function("form-branch", "Branch around costly work, for speed", form_branch)
        .preserving_summaries(),
    Pass::function("sink", "Move an expression into the block that uses it", sink)
        .preserving_summaries(),
];
