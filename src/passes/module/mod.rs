//! Passes that look across functions.

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[];
