//! Turns legacy exception handling into the standard kind. Linear.
//!
//! Both dialects are the same edges in the IR, so only the operators change, and the token that names
//! a caught exception becomes a reference to it.

use super::bodies::edit;
use super::retarget::withdraw;
use crate::Error;
use crate::ir::{Features, Function, HeapType, Module, Op, Type};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("translate-exceptions", "Turns legacy `try` into `try_table`", run);

pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if !module.features.contains(Features::LEGACY_EXCEPTIONS) {
        return Ok(());
    }
    edit(module, cx, |_, _, func| translate(func));
    let needs = module.survey(|_, func| crate::analysis::features::of_body(module, func));
    module.features = needs.values().fold(module.features, |all, &more| all | more);
    withdraw(module, Features::LEGACY_EXCEPTIONS)
}

fn translate(func: &mut Function) -> Changed {
    let mut changed = Changed::NOTHING;
    for block in func.block_ids() {
        let last = func.receive(block).and_then(|receive| func.results(receive).next_back());
        if let Some(token) = last.filter(|&last| func.ty(last) == Type::TOKEN) {
            func.set_type(token, HeapType::Exn.non_null().into());
        }
        let op = match func.terminator_op(block) {
            Op::CatchLegacy => Op::Catch,
            Op::Rethrow => Op::ThrowRef,
            _ => continue,
        };
        func.set_op(func[block].terminator.inst, op);
        changed |= Changed::VALUES;
    }
    changed
}
