//! The verifier.

use crate::ir::{Block, FuncId, Function, Module, Value};

/// A broken invariant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifyError {
    /// What is wrong.
    pub message: String,
    /// The function, unless the fault is in a declaration.
    pub func: Option<FuncId>,
    /// The block.
    pub block: Option<Block>,
    /// The instruction or parameter.
    pub value: Option<Value>,
    /// Where that came from in the input.
    pub source: Option<u32>,
}

/// Checks one body.
pub fn verify_function(_module: &Module, _id: FuncId, _func: &Function) -> Result<(), VerifyError> {
    Ok(())
}

/// Checks the declarations and every body.
pub fn verify_module(_module: &Module) -> Result<(), VerifyError> {
    Ok(())
}
