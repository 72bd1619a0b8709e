//! Turns an indirect call whose target is known into a direct one.
//!
//! The target is known if it is a constant reference, or a constant index into a table that the host
//! cannot see, that no instruction writes, and whose segments have constant offsets and are certain to
//! have been copied. A call that would trap stays as it is. Linear.

use rustc_hash::FxHashMap;

use super::bodies::edit;
use crate::Error;
use crate::analysis::host_visible;
use crate::analysis::segments::{as_address, elem_range, first_uncertain_elem};
use crate::ir::{
    Const, Effects, FuncId, Function, HeapType, Imm, Mode, Module, Op, TableId, Value, Values,
};
use crate::passes::{Changed, ModuleContext, Pass};

/// The functions at known places of the tables that never change.
type Entries = FxHashMap<(TableId, u64), FuncId>;

pub const PASS: Pass =
    Pass::module("direct-calls", "Calls known table entries directly", run).preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let findings = module.survey(|_, body| scan(body));
    if findings.values().all(|found| found.calls.is_empty()) {
        return Ok(());
    }
    let entries = constant_entries(module, findings.values().flat_map(|found| &found.written));
    edit(module, cx, |module, id, func| {
        let mut changed = Changed::NOTHING;
        for &inst in &findings[id].calls {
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

#[derive(Default)]
struct Findings {
    /// The indirect calls whose last operand is a constant.
    calls: Vec<Value>,
    written: Vec<TableId>,
}

fn scan(func: &Function) -> Findings {
    let mut found = Findings::default();
    for inst in func.insts() {
        match func.op(inst) {
            Op::CallIndirect | Op::CallRef | Op::ReturnCallIndirect | Op::ReturnCallRef => {
                let is_known = func.args(inst).last().is_some_and(|&t| func.op(t) == Op::Const);
                found.calls.extend(is_known.then_some(inst));
            }
            op if op.effects().contains(Effects::WRITE_TABLE) => {
                if let Imm::Table(table) | Imm::TableElem(table, _) | Imm::TablePair(table, _) =
                    func.imm(inst)
                {
                    found.written.push(table);
                }
            }
            _ => {}
        }
    }
    found
}

fn constant_entries<'a>(module: &Module, written: impl Iterator<Item = &'a TableId>) -> Entries {
    let mut varies = host_visible::<TableId>(module);
    written.for_each(|&table| varies[table] = true);
    let mut entries = Entries::default();
    let first_uncertain = first_uncertain_elem(module);
    for (id, elem) in &module.elems {
        let is_copied = first_uncertain.is_none_or(|first| id < first);
        let Mode::Active(table, _) = elem.mode else { continue };
        let range = elem_range(module, elem);
        varies[table] |= range.is_none();
        for (index, item) in range.into_iter().flatten().zip(&elem.items) {
            match module.fold_const_expr(item) {
                Some(Const::Func(func, _)) if is_copied => entries.insert((table, index), func),
                _ => entries.remove(&(table, index)),
            };
        }
    }
    entries.retain(|&(table, _), _| !varies[table]);
    entries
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
