//! Passes on the values and memory of one function.

pub mod dce;
pub mod gvn;
mod params;
pub mod phi_elim;
pub mod reread_globals;
pub mod scalar_replace;
pub mod sccp;

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[
    Pass::function("dce", "Remove instructions and parameters that nothing needs", dce::run)
        .preserving_summaries(),
    Pass::function(
        "phi-elim",
        "Remove redundant, duplicate and dead block parameters",
        phi_elim::run,
    )
    .preserving_summaries(),
    Pass::function("sccp", "Propagate constants and fold the branches that they decide", sccp::run)
        .preserving_summaries(),
    Pass::function(
        "gvn",
        "Reuse equal values and loads, decide repeated tests, remove dead stores",
        gvn::run,
    )
    .preserving_summaries(),
    Pass::function(
        "scalar-replace",
        "Replace structs that do not escape by their fields",
        scalar_replace::run,
    )
    .preserving_summaries(),
    Pass::function(
        "reread-globals",
        "Read a global again instead of keeping it in a local",
        reread_globals::run,
    ),
];
