//! Module passes that share repeated code and shorten indices.

mod families;
mod forward;
mod heat;
mod merge_functions;
mod merge_similar;
mod order;
mod outline;
mod pool_constants;
mod resemblance;
mod usage;

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[
    Pass::module("merge-functions", "Merges identical functions", merge_functions::run),
    Pass::module(
        "merge-similar",
        "Merges functions that differ only in constants or callees",
        merge_similar::run,
    ),
    Pass::module("outline", "Moves repeated code into shared functions", outline::run),
    Pass::module("pool-constants", "Keeps wide constants in globals", pool_constants::run),
    Pass::module("order", "Shortens hot indices and puts similar bodies together", order::run)
        .preserving_summaries(),
];
