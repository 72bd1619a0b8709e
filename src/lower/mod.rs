//! From SSA to wasm.

use crate::Error;
use crate::ir::{FuncId, Function, Module};

/// How to write a module.
#[derive(Clone, Copy, Debug, Default)]
pub struct LowerOptions {
    /// Writes a `name` section.
    pub keep_names: bool,
    /// Leaves out unused types, and gives the most used ones the shortest indices.
    pub prune_types: bool,
    /// Runs the allocation checker, as debug builds always do.
    pub check: bool,
    /// Fills [`Lowered::positions`].
    pub track_positions: bool,
}

/// An encoded module.
pub struct Lowered {
    /// The binary, not yet validated.
    pub bytes: Vec<u8>,
    /// For each instruction that has a source offset: its offset in `bytes`, and that source offset.
    pub positions: Vec<(u32, u32)>,
}

/// The name and summary of each stage that [`show_stage`] prints, in the order in which they run.
pub const STAGES: &[(&str, &str)] = &[];

/// Lowers every function, in parallel, and encodes the module. No function may have slots.
pub fn lower(_module: Module, _options: LowerOptions) -> Result<Lowered, Error> {
    unimplemented!()
}

/// The size of a function's encoded body.
pub fn encoded_size(_module: &Module, _func: &Function) -> u32 {
    unimplemented!()
}

/// What the back end has made of a function by the end of the named stage, as text.
pub fn show_stage(_module: &Module, _id: FuncId, _stage: &str) -> String {
    unimplemented!()
}
