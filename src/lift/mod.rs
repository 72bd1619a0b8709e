//! From wasm to SSA.
//!
//! Each body is validated, decoded into blocks whose locals are variables, and then promoted.

mod bindings;
mod body;
mod control;
mod customs;
mod decode;
mod exceptions;
mod refusal;
mod sections;

use rayon::prelude::*;
use wasmparser::Parser;

pub(crate) use self::refusal::{refusal, text_refusal};
use crate::analysis::features;
use crate::ir::{Features, FuncId, Module};
use crate::validate::{UncheckedBody, validate_declarations};
use crate::{Error, ErrorKind, Warning, panics};

/// What to do about debug information. By default it is dropped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Debugging {
    /// Names values after the locals that held them.
    pub local_names: bool,
    /// Gives each function a trail.
    pub trails: bool,
    /// Gives no warning about DWARF, which the caller will rewrite or was told to strip.
    pub expects_dwarf: bool,
}

/// Validates a binary core module and lifts it, with its functions in parallel.
/// Every custom section but `name` is in [`Module::customs`] or was dropped as stale.
pub fn lift(
    bytes: &[u8],
    debugging: Debugging,
    warnings: &mut Vec<Warning>,
) -> Result<Module, Error> {
    if Parser::is_component(bytes) {
        return Err(Error::new(ErrorKind::Unsupported, "this is a component, not a core module"));
    }
    // Custom descriptors loosen the typing of `br_on_cast`, so they are on only where needed. A module
    // that needs them for that alone fails with an ordinary type mismatch, so any error is retried.
    let plain = Features::ALL.without(Features::CUSTOM_DESCRIPTORS);
    let attempt = |allowed| lift_with(bytes, allowed, debugging);
    let lifted = attempt(plain).or_else(|_| attempt(Features::ALL));
    let (module, found) = lifted.map_err(|error| refusal::blame_proposal(bytes, error))?;
    warnings.extend(found);
    Ok(module)
}

fn lift_with(
    bytes: &[u8],
    allowed: Features,
    debugging: Debugging,
) -> Result<(Module, Vec<Warning>), Error> {
    let refusal = |error| refusal(bytes, error);
    let bodies = validate_declarations(bytes, allowed).map_err(refusal)?;
    let mut declarations = sections::Declarations::read(bytes).map_err(refusal)?;
    let customs = customs::apply(&mut declarations, debugging)?;
    let sections::Declarations { mut module, type_ids, .. } = declarations;
    customs.bar_inlining(bytes, &mut module);
    if allowed.contains(Features::CUSTOM_DESCRIPTORS) {
        module.features = Features::CUSTOM_DESCRIPTORS;
        sections::retype_function_references(&mut module);
    }

    let lift_body = |scratch: &mut _, unchecked: UncheckedBody<'_>| {
        let id = FuncId::from_u32(unchecked.index());
        let body = unchecked.validate(scratch).map_err(refusal)?;
        let culprit = || format!("`lift` on function `{}`", module.func_label(id));
        let lifted =
            panics::catch(culprit, || body::lift_body(&module, &type_ids, id, &body, &customs))?;
        let body = lifted.map_err(refusal)?;
        let features = features::of_body(&module, &body);
        body.digest();
        Ok((id, Box::new(body), features))
    };
    let lifted: Vec<Result<_, Error>> = bodies
        .into_par_iter()
        .with_max_len(FUNCTIONS_PER_JOB)
        .map_init(Default::default, lift_body)
        .collect();
    for result in lifted {
        let (id, body, features) = result?;
        module.funcs[id].body = Some(body);
        module.features |= features;
    }
    module.features = (module.features | features::of_declarations(&module)).with_prerequisites();
    Ok((module, customs.warnings))
}

/// Few, since a giant may hide among small functions.
const FUNCTIONS_PER_JOB: usize = 8;
