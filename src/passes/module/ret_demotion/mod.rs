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
//! so recursion and other threads cannot disturb them. A tail call passes its own pointer on. For the
//! same reason the results can travel in globals instead, which asks nothing of the program. Linear.

mod bodies;
mod boundary;
mod layout;
mod retype;

use self::layout::Layouts;
use self::retype::Reach;
use super::lower_slots::Stack;
use super::retarget::withdraw;
use crate::ir::{Composite, Features, Module, Type, TypeDef, TypeId};
use crate::passes::{ModuleContext, Pass};
use crate::{Error, Warning};

/// How results get from a callee to its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    /// Through a pointer to a slot of the caller's.
    Pointer,
    /// In new globals, so that only an export touches the program's stack.
    Globals,
}

pub const PASS: Pass =
    Pass::module("ret-demotion", "Returns several results through a pointer", run);

pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    demote(module, Convention::Pointer, cx)?;
    if let Err(error) = withdraw(module, Features::MULTI_VALUE) {
        cx.warnings.push(Warning::new(error.message));
    }
    Ok(())
}

/// Demotes every function type that does not fit, and leaves the slots for `lower-slots`.
pub fn demote(
    module: &mut Module,
    convention: Convention,
    cx: &mut ModuleContext<'_>,
) -> Result<(), Error> {
    if !module.types.iter().any(|(_, def)| is_demoted(def)) {
        return Ok(());
    }
    let reach = Reach::of(module);
    boundary::check(module, &reach)?;
    let pointer = module.memories.values().next().map_or(Type::I32, |memory| memory.limits.address);
    let added = retype::added_params(module, &reach, pointer, convention)?;
    let layouts = Layouts::plan(module, convention, pointer, added);
    if module.memories.is_empty() {
        let is_stored =
            |ty: TypeId| layouts.of_type[ty].as_ref().is_some_and(|it| it.storage.size > 0);
        for (id, func) in module.bodies() {
            let called = func.insts().filter_map(|inst| module.called_type(func, inst));
            if called.chain([module.funcs[id].ty]).any(is_stored) {
                Stack::of(module, &module.func_label(id))?;
            }
        }
    }

    let rewritten =
        module.for_each_body(|module, id, func| bodies::rewrite(module, &layouts, id, func));
    cx.rewrites += rewritten.iter().map(|(_, count)| count).sum::<u32>();
    boundary::wrap_exports(module, &layouts, &mut cx.warnings)?;
    retype::rebuild_types(module, &layouts);

    if let Some((first, _)) = module.bodies().find(|(_, func)| !func.slots.is_empty()) {
        Stack::of(module, &module.func_label(first))?;
    }
    Ok(())
}

/// Whether this is a function type whose results do not fit the target.
fn is_demoted(def: &TypeDef) -> bool {
    matches!(&def.composite, Composite::Func(func) if func.results.len() > 1)
}
