//! Turns an indirect call whose target is known into a direct one.
//!
//! The target is known if it is a constant reference, or a constant index into a table that the host
//! cannot see, that no instruction writes, and whose segments have constant offsets and are certain to
//! have been copied. A call that would trap stays as it is. Linear.

use super::bodies::edit;
use crate::Error;
use crate::analysis::segments::as_address;
use crate::analysis::tables::{Entries, first_entries, varying_tables};
use crate::ir::{Const, FuncId, Function, HeapType, Imm, ImmKind, Module, Op, Value, Values};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("direct-calls", "Calls known table entries directly", run).preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let calls = module.skim(|_, body| constant_calls(body));
    if calls.values().all(Vec::is_empty) {
        return Ok(());
    }
    let (mut entries, varies) = (first_entries(module), varying_tables(module));
    entries.retain(|&(table, _), _| !varies[table]);
    edit(module, cx, |module, id, func| {
        let mut changed = Changed::NOTHING;
        for &inst in &calls[id] {
            let mut args = Values::from_slice(func.args(inst));
            let target = args.pop().and_then(|target| func.as_const(target));
            if let Some(callee) = target.and_then(|t| callee(module, &entries, func.imm(inst), t)) {
                let op = if func.op(inst).is_call() { Op::Call } else { Op::ReturnCall };
                func.rewrite(inst, op, &args, Imm::Func(callee));
                changed |= Changed::VALUES;
            }
        }
        changed
    });
    Ok(())
}

/// The indirect calls whose last operand is a constant.
fn constant_calls(func: &Function) -> Vec<Value> {
    let is_indirect =
        |op: Op| (op.is_call() || op.is_tail_call()) && op.imm_kind() != ImmKind::Func;
    let is_known = |inst| func.args(inst).last().is_some_and(|&last| func.op(last) == Op::Const);
    func.site_insts().filter(|&inst| is_indirect(func.op(inst)) && is_known(inst)).collect()
}

fn callee(module: &Module, entries: &Entries, call: Imm, target: Const) -> Option<FuncId> {
    let (expected, callee) = match (call, target) {
        (Imm::Type(ty), Const::Func(func, _)) => (ty, func),
        (Imm::Indirect(ty, table), _) => (ty, *entries.get(&(table, as_address(target)?))?),
        _ => return None,
    };
    let expected = HeapType::Concrete(expected).non_null();
    module.passes_cast(module.func_ref(callee), expected)?.then_some(callee)
}
