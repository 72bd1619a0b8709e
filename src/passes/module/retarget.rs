//! Fits a module to the features of its target, with the `lower-*` passes.

use super::translate_exceptions;
use super::{lower_bulk_memory_opt, lower_multivalue, lower_nontrapping_fptoint, lower_sign_ext};
use crate::analysis::features;
use crate::ir::{Features, Module};
use crate::passes::function::sccp::fold_initialisers;
use crate::passes::{ModuleContext, ModulePass};
use crate::{Error, ErrorKind};

/// The features whose uses a pass can remove.
const LOWERINGS: [(Features, ModulePass); 5] = [
    (Features::LEGACY_EXCEPTIONS, translate_exceptions::run),
    (Features::MULTI_VALUE, lower_multivalue::run),
    (Features::SIGN_EXTENSION, lower_sign_ext::run),
    (Features::SATURATING_FLOAT_TO_INT, lower_nontrapping_fptoint::run),
    (Features::BULK_MEMORY_OPT, lower_bulk_memory_opt::run),
];

/// Gives the module the features that `target` chooses for one with its own, lowering the others or
/// reporting the first use of one.
pub fn retarget(
    module: &mut Module,
    target: impl Fn(Features) -> Features,
    cx: &mut ModuleContext<'_>,
) -> Result<(), Error> {
    let mut wanted = target(module.features);
    if !wanted.contains(module.features) {
        if !wanted.contains(Features::EXTENDED_CONST | Features::GC) {
            let own = std::mem::replace(&mut module.features, wanted);
            cx.rewrites += fold_initialisers(module);
            module.features = own;
        }
        // What no lowering can help is reported first, and against the module as it was written.
        // The lowerings add functions, globals and types that a shared function could not use.
        let lowerings = if features::uses_sharing(module) { &[][..] } else { &LOWERINGS };
        first_lacking(module, lowerings.iter().fold(wanted, |all, lowering| all | lowering.0))?;
        module.features |= wanted;
        for &(feature, lower) in lowerings {
            if module.features.contains(feature) && !wanted.contains(feature) {
                lower(module, cx)?;
            }
        }
        // An export that returned references now needs exported globals for them.
        wanted |= target(module.features);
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
    let Some((func, needed)) = functions
        .chain(declarations)
        .map(|(func, needed)| (func, needed.with_prerequisites()))
        .find(|user| !kept.contains(user.1))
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
pub fn withdraw(module: &mut Module, feature: Features) -> Result<(), Error> {
    let rest = module.features.without(feature);
    first_lacking(module, rest)?;
    module.features = rest;
    module.withdrawn |= feature;
    Ok(())
}
