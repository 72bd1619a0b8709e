//! Asyncify: lets the host unwind the call stack into memory, and later rewind it.
//!
//! ```text
//! func $f(%x)                          entry:    br_if state, restore, body
//!     %y = ...                         restore:  jump resume(call $restore())
//!     call $sleep()            =>      body:     jump resume(...)
//!     use %y                           resume(%y):
//!                                                call $sleep()
//!                                                br_if state, save, next
//!                                      save:     call $save(%y); return
//! ```
//!
//! [`reach`] finds the calls that can unwind, the *sites*. [`sites`] finds what each needs in order to
//! run again, [`frame`] gives those values their places, and [`rewrite`] adds the ways out and back
//! in, which call the helpers of [`runtime`]. The work is sites times places, and is budgeted.

mod frame;
mod reach;
mod rewrite;
mod runtime;
mod sites;

use cranelift_entity::SecondaryMap;

use self::frame::Frame;
use self::reach::Reach;
pub use self::reach::seal;
use self::runtime::Runtime;
pub use self::runtime::hold_memories;
use super::bodies::edit;
use crate::ir::{FuncId, Module};
use crate::passes::{Changed, ModuleContext, Pass};
use crate::{Error, ErrorKind, Warning};

pub const PASS: Pass =
    Pass::module("asyncify", "Lets the host unwind and rewind the call stack", run);

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    // The address of a frame is saved like any other value.
    super::lower_slots::run(module, cx)?;
    module.funcs.values_mut().for_each(|func| func.is_sealed = false);
    let reach = Reach::compute(module, &cx.settings.args);
    if cx.settings.args.has("asyncify-verbose") {
        cx.notes.extend(reach.explain(module));
    }
    let plans = module.for_each_body(|module, id, func| {
        let mut cx = crate::passes::Context::new(module, id, cx.settings);
        let Some(sites) = sites::find(func, &reach, &mut cx)? else { return Ok(None) };
        Frame::plan(func, sites, &mut cx).map(Some)
    });
    let mut frames = SecondaryMap::<FuncId, Option<Box<Frame>>>::new();
    for (id, plan) in plans {
        frames[id] = plan.map_err(|problem| refusal(module, id, problem))?.map(Box::new);
    }
    if cx.settings.args.has("asyncify-ignore-unwind-from-catch") {
        frames.values_mut().flatten().for_each(|frame| frame.sites.in_handlers.clear());
    }
    let holds_exception = |frame: &Frame| !frame.sites.in_handlers.is_empty();
    let mut holders =
        frames.iter().filter(|(_, frame)| frame.as_deref().is_some_and(holds_exception));
    if let Some((first, _)) = holders.next() {
        cx.warnings.push(Warning::new(format!(
            "a caught exception cannot be saved, so unwinding traps in a handler that still needs one: in `{}` and {} more functions",
            module.func_label(first),
            holders.count(),
        )));
    }

    let (own, asserts) = (module.funcs.len(), cx.settings.args.has("asyncify-asserts"));
    let checks = asserts || frames.values().flatten().any(|frame| holds_exception(frame));
    let layouts = frames.values().flatten().map(|frame| frame.layout());
    let runtime = Runtime::add(module, &cx.settings.args, layouts, checks)?;
    edit(module, cx, |module, id, func| {
        let checks_all = asserts && (id.as_u32() as usize) < own && !reach.is_runtime(id);
        let frame = frames[id].as_deref();
        if !checks_all && frame.is_none() {
            return Changed::NOTHING;
        }
        rewrite::check_calls(module, func, frame, checks_all, &runtime);
        if let Some(frame) = frame.filter(|frame| frame.sites.count > 0) {
            rewrite::instrument(module, func, frame, &runtime);
        }
        Changed::CONTROL_FLOW
    });
    runtime.serve_imports(module)?;
    cx.rewrites += 1;
    Ok(())
}

/// Why a function cannot be instrumented.
type Problem = String;

fn refusal(module: &Module, id: FuncId, problem: Problem) -> Error {
    let name = module.func_label(id);
    Error::new(ErrorKind::Unsupported, format!("cannot asyncify function `{name}`: {problem}"))
        .with_help("if it never unwinds, say so with `asyncify-removelist` or `asyncify-imports`")
}
