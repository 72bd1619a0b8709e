//! Passes on the values and memory of one function.

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[];
