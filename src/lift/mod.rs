//! From wasm to SSA.

use crate::ir::Module;
use crate::{Error, Warning};

/// Validates a binary core module and lifts it, with its functions in parallel.
/// Every custom section but `name` is in [`Module::customs`] or was dropped as stale.
pub fn lift(_bytes: &[u8], _warnings: &mut Vec<Warning>) -> Result<Module, Error> {
    unimplemented!()
}
