//! The back end always writes the shortest encoding, so only the feature has to go, if it can.

use crate::Error;
use crate::ir::{Features, Module};
use crate::passes::{ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("lower-call-indirect-overlong", "Writes call_indirect's table as one byte", run);

fn run(module: &mut Module, _: &mut ModuleContext<'_>) -> Result<(), Error> {
    super::retarget::withdraw(module, Features::REFERENCE_TYPES).or(Ok(()))
}
