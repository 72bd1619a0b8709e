//! Module passes that share repeated code and shorten indices.

use super::Pass;

/// The passes of this folder.
pub const PASSES: &[Pass] = &[];
