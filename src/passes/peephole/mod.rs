//! Local rewrites.

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[];
