//! Passes on the control flow of one function.

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[];
