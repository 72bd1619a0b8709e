//! Lowerings for engines that lack a feature.

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[];
