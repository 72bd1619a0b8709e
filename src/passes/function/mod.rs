//! Passes on the values and memory of one function.

pub mod dce;
mod params;
pub mod phi_elim;
pub mod sccp;

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[
    Pass::function("dce", "Remove instructions and parameters that nothing needs", dce::run),
    Pass::function(
        "phi-elim",
        "Remove redundant, duplicate and dead block parameters",
        phi_elim::run,
    ),
    Pass::function("sccp", "Propagate constants and fold the branches that they decide", sccp::run),
];
