//! From wasm to SSA.
//!
//! Each body is validated, decoded into blocks whose locals are variables, and then promoted.

mod body;
mod control;
mod customs;
mod decode;
mod exceptions;
mod features;
mod sections;

use rayon::prelude::*;
use wasmparser::Parser;

use crate::ir::{Features, FuncId, Module};
use crate::validate::{UncheckedBody, validate_declarations};
use crate::{Error, ErrorKind, Location, Warning, panics};

/// Validates a binary core module and lifts it, with its functions in parallel.
/// Every custom section but `name` is in [`Module::customs`] or was dropped as stale.
pub fn lift(bytes: &[u8], warnings: &mut Vec<Warning>) -> Result<Module, Error> {
    if Parser::is_component(bytes) {
        return Err(Error::new(ErrorKind::Unsupported, "this is a component, not a core module"));
    }
    // Custom descriptors loosen the typing of `br_on_cast`, so they are on only where needed. A module
    // that needs them for that alone fails with an ordinary type mismatch, so any error is retried.
    let plain = Features::ALL.without(Features::CUSTOM_DESCRIPTORS);
    let (module, found) = lift_with(bytes, plain).or_else(|_| lift_with(bytes, Features::ALL))?;
    warnings.extend(found);
    Ok(module)
}

fn lift_with(bytes: &[u8], allowed: Features) -> Result<(Module, Vec<Warning>), Error> {
    let bodies = validate_declarations(bytes, allowed).map_err(refusal)?;
    let mut declarations = sections::Declarations::read(bytes).map_err(refusal)?;
    let customs = customs::apply(&mut declarations)?;
    let sections::Declarations { mut module, type_ids, .. } = declarations;
    if allowed.contains(Features::CUSTOM_DESCRIPTORS) {
        module.features = Features::CUSTOM_DESCRIPTORS;
        sections::retype_function_references(&mut module);
    }

    let lift_body = |scratch: &mut _, unchecked: UncheckedBody<'_>| {
        let id = FuncId::from_u32(unchecked.index());
        let body = unchecked.validate(scratch).map_err(refusal)?;
        let hints = customs.branch_hints.get(&id).map_or(&[][..], Vec::as_slice);
        let culprit = || format!("`lift` on function `{}`", module.func_label(id));
        let lifted =
            panics::catch(culprit, || body::lift_body(&module, &type_ids, id, &body, hints))?;
        let (body, features) = lifted.map_err(refusal)?;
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
    module.features = features::complete(bytes, module.features | customs.listed_features);
    Ok((module, customs.warnings))
}

/// Few, since a giant may hide among small functions.
const FUNCTIONS_PER_JOB: usize = 8;

fn refusal(error: wasmparser::Error) -> Error {
    let missing = error.missing_wasm_feature().and_then(|missing| missing.iter_names().next());
    let (kind, message) = match missing {
        Some((name, _)) => {
            let proposal = name.to_lowercase().replace('_', "-");
            (
                ErrorKind::Unsupported,
                format!("the {proposal} proposal is not supported: {}", error.message()),
            )
        }
        None if error.message().starts_with("too many locals") => {
            (ErrorKind::Unsupported, "too many locals: the limit is 50,000 per function".into())
        }
        None => (ErrorKind::Invalid, error.message().to_owned()),
    };
    Error::new(kind, message).at(Location::Binary(error.offset() as usize))
}
