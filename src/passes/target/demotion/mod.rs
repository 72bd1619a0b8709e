//! Turns by-value results into by-reference ones, wherever a function has more than one.
//!
//! ```text
//! func $f(%x) -> (i32, i64)              func $f(%x, %out)
//!     return %a, %b                          i32.store %out, %a
//!                                 =>         i64.store %out, %b, offset=8
//! %a, %b = call $f(%x)                   %out = slot.addr $results
//!                                        call $f(%x, %out)
//!                                        %a = i32.load %out ...
//! ```
//!
//! Function types change, not just functions, so indirect calls and references follow along. The
//! results are stored just before a return and loaded just after the call: nothing runs in between,
//! so recursion and other threads cannot disturb them. A tail call passes its own pointer on. Linear.

mod bodies;
mod boundary;
mod layout;
mod retype;

use self::layout::Layouts;
use self::retype::Survey;
use super::demands::first_lacking;
use super::slots::find_stack;
use crate::ir::{Composite, Features, Module, Type, TypeDef};
use crate::passes::ModuleContext;
use crate::{Error, Warning};

pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    demote(module, cx)?;
    match first_lacking(module, Features::ALL.without(Features::MULTI_VALUE)) {
        Ok(()) => module.features = module.features.without(Features::MULTI_VALUE),
        Err(error) => cx.warnings.push(Warning::new(error.message)),
    }
    Ok(())
}

/// Demotes every function type that does not fit, and leaves the slots for `lower-slots`.
pub fn demote(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if !module.types.iter().any(|(_, def)| is_demoted(def)) {
        return Ok(());
    }
    let survey = Survey::of(module);
    boundary::check(module, &survey)?;
    let pointer = module.memories.values().next().map_or(Type::I32, |memory| memory.limits.address);
    let added = retype::added_params(module, &survey, pointer)?;
    let layouts = Layouts::plan(module, pointer, added);

    let rewritten =
        module.for_each_body(|module, id, func| bodies::rewrite(module, &layouts, id, func));
    cx.rewrites += rewritten.iter().map(|(_, count)| count).sum::<u32>();
    boundary::wrap_exports(module, &layouts, &mut cx.warnings);
    retype::rebuild_types(module, &layouts);

    if let Some((first, _)) = module.bodies().find(|(_, func)| !func.slots.is_empty()) {
        find_stack(module, &module.func_label(first))?;
    }
    Ok(())
}

/// Whether this is a function type whose results do not fit the target.
fn is_demoted(def: &TypeDef) -> bool {
    matches!(&def.composite, Composite::Func(func) if func.results.len() > 1)
}
