//! Module passes that lower what a target lacks.

mod bulk_memory;
mod demands;
mod demotion;
mod emit;
mod saturation;
mod sign_extension;
mod slots;

use self::demands::{first_lacking, withdraw};
use super::{ModuleContext, ModulePass, Pass};
use crate::Error;
use crate::ir::{Features, Module};

/// The passes of this folder.
pub const PASSES: &[Pass] = &[
    Pass::module("ret-demotion", "Returns several results through a pointer", demotion::run),
    Pass::module("lower-slots", "Puts stack slots on the shadow stack", slots::run),
    Pass::module("lower-multivalue", "Removes multi-value results and blocks", lower_multi_value),
    Pass::module("lower-sign-ext", "Turns sign extension into shifts", sign_extension::run),
    Pass::module(
        "lower-nontrapping-fptoint",
        "Turns saturating conversions into guarded ones",
        saturation::run,
    ),
    Pass::module(
        "lower-bulk-memory-opt",
        "Turns memory.copy and memory.fill into loops",
        bulk_memory::run,
    ),
    Pass::module(
        "lower-call-indirect-overlong",
        "Writes the table of call_indirect as one zero byte",
        lower_overlong,
    ),
];

/// The features whose uses a pass can remove.
const LOWERINGS: [(Features, ModulePass); 4] = [
    (Features::MULTI_VALUE, lower_multi_value),
    (Features::SIGN_EXTENSION, sign_extension::run),
    (Features::SATURATING_FLOAT_TO_INT, saturation::run),
    (Features::BULK_MEMORY_OPT, bulk_memory::run),
];

/// Makes `wanted` the module's features, lowering the others or reporting the first use of one.
pub fn retarget(
    module: &mut Module,
    wanted: Features,
    cx: &mut ModuleContext<'_>,
) -> Result<(), Error> {
    if !wanted.contains(module.features) {
        // What no lowering can help is reported first, and against the module as it was written.
        first_lacking(module, LOWERINGS.iter().fold(wanted, |all, lowering| all | lowering.0))?;
        for (feature, lower) in LOWERINGS {
            if module.features.contains(feature) && !wanted.contains(feature) {
                lower(module, cx)?;
            }
        }
        first_lacking(module, wanted)?;
    }
    module.features = wanted;
    Ok(())
}

/// Block signatures need no work: the back end writes them only for catch payloads.
fn lower_multi_value(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    demotion::demote(module, cx)?;
    slots::run(module, cx)?;
    first_lacking(module, Features::ALL.without(Features::MULTI_VALUE))?;
    module.features = module.features.without(Features::MULTI_VALUE);
    Ok(())
}

/// The back end always writes the shortest encoding, so only the feature has to go.
fn lower_overlong(module: &mut Module, _: &mut ModuleContext<'_>) -> Result<(), Error> {
    withdraw(module, Features::REFERENCE_TYPES);
    Ok(())
}
