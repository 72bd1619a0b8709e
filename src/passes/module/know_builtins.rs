//! In a closed world, gives the imported JS string builtins the effects that their specification lists.
//!
//! Strings are immutable and have no identity, so a builtin can only trap, or access the array that it is
//! given. None calls back. Linear in imports.

use crate::Error;
use crate::ir::{Effects, Module};
use crate::passes::{ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("know-builtins", "Records what the JS string builtins can do", run)
        .preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    for func in module.funcs.values_mut().filter(|_| cx.settings.assume.closed_world) {
        let builtin = func.import.as_ref().filter(|import| import.module == "wasm:js-string");
        if let Some(effects) = builtin.and_then(|import| effects_of(&import.field)) {
            func.effects = effects;
            cx.rewrites += 1;
        }
    }
    Ok(())
}

fn effects_of(name: &str) -> Option<Effects> {
    Some(match name {
        "test" | "fromCharCode" => Effects::PURE,
        "cast" | "fromCodePoint" | "charCodeAt" | "codePointAt" | "length" | "concat"
        | "substring" | "equals" | "compare" => Effects::TRAP,
        "fromCharCodeArray" => Effects::TRAP | Effects::READ_HEAP,
        "intoCharCodeArray" => Effects::TRAP | Effects::WRITE_HEAP,
        _ => return None,
    })
}
