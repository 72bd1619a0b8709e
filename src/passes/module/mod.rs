//! Passes that look across functions.
//!
//! None of them runs function passes. Each marks the bodies that it changes as unsettled, so that a
//! level can run several and then optimize those bodies once.

mod bodies;
pub mod dead_arguments;
pub mod direct_calls;
pub mod effects;
mod escape;
mod flow;
pub mod globals;
pub mod inline;
pub mod pack_data;
pub mod propagate;
pub mod refine_types;
mod segments;
pub mod unused;

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[
    Pass::module("remove-unused", "Removes what the host cannot reach", unused::run)
        .preserving_summaries(),
    Pass::module("summarize-effects", "Finds what each function can do", effects::run)
        .preserving_summaries(),
    Pass::module("simplify-globals", "Folds constant globals and unread ones", globals::run)
        .preserving_summaries(),
    Pass::module("direct-calls", "Calls known table entries directly", direct_calls::run)
        .preserving_summaries(),
    Pass::module("ipsccp", "Propagates constants across calls", propagate::run)
        .preserving_summaries(),
    Pass::module("dead-args", "Removes unused parameters and results", dead_arguments::run)
        .preserving_summaries(),
    Pass::module("refine-types", "Narrows parameter, result and global types", refine_types::run)
        .preserving_summaries(),
    Pass::module("inline", "Replaces calls by the callee's body where that pays", inline::run)
        .preserving_summaries(),
    Pass::module("pack-data", "Joins data segments and leaves out their zeros", pack_data::run)
        .preserving_summaries(),
];
