//! Removes multi-value results. Blocks need no work: the back end gives them several only for catch payloads.

use super::ret_demotion::{Convention, demote};
use super::{lower_slots, retarget::withdraw};
use crate::Error;
use crate::ir::{Features, Module};
use crate::passes::{ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("lower-multivalue", "Removes multi-value results and blocks", run);

pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    demote(module, Convention::Globals, cx)?;
    lower_slots::run(module, cx)?;
    withdraw(module, Features::MULTI_VALUE)
}
