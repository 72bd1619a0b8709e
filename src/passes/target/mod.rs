//! Module passes that lower what a target lacks.

mod bulk_memory;
mod demotion;
mod emit;
mod saturation;
mod sign_extension;
mod slots;

use self::demotion::Convention;
use super::{ModuleContext, ModulePass, Pass};
use crate::analysis::features;
use crate::ir::{Features, Module};
use crate::{Error, ErrorKind};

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
        module.features |= wanted;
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

/// Fails if the module needs a feature that it has and that is not `allowed`, naming the first
/// function that does.
fn first_lacking(module: &Module, allowed: Features) -> Result<(), Error> {
    let functions = module.funcs.iter().map(|(id, func)| {
        let body = func.body.as_deref().map(|body| features::of_body(module, body));
        (Some(id), features::of_signature(module.signature(id)) | body.unwrap_or_default())
    });
    let declarations = std::iter::once_with(|| (None, features::of_declarations(module)));
    let kept = Features::ALL.without(module.features.without(allowed));
    let Some((func, needed)) = functions.chain(declarations).find(|user| !kept.contains(user.1))
    else {
        return Ok(());
    };
    // A feature is named after those that it builds on, so the last one is the telling one.
    let lacking = Features::NAMED.iter().filter(|n| needed.contains(n.0) && !kept.contains(n.0));
    let feature = lacking.map(|named| named.1).next_back().unwrap_or_default();
    let user = func.map_or_else(
        || "the module's declarations use".to_owned(),
        |func| format!("function `{}` uses", module.func_label(func)),
    );
    let message = format!("{user} the feature `{feature}` in a way that cannot be lowered");
    let help = format!("allow it with `--enable-{feature}`, or build the input without it");
    Err(Error::new(ErrorKind::Unsupported, message).with_help(help))
}

/// Takes `feature`, and the lesser one that it includes, from the module, or says what needs it.
fn withdraw(module: &mut Module, feature: Features) -> Result<(), Error> {
    let rest = module.features.without(feature);
    first_lacking(module, rest)?;
    module.features = rest;
    module.withdrawn |= feature;
    Ok(())
}

/// Block signatures need no work: the back end writes them only for catch payloads.
fn lower_multi_value(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    demotion::demote(module, Convention::Globals, cx)?;
    slots::run(module, cx)?;
    withdraw(module, Features::MULTI_VALUE)
}

/// The back end always writes the shortest encoding, so only the feature has to go.
fn lower_overlong(module: &mut Module, _: &mut ModuleContext<'_>) -> Result<(), Error> {
    _ = withdraw(module, Features::REFERENCE_TYPES);
    Ok(())
}
