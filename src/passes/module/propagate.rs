//! Propagates constants across the calls of private functions.
//!
//! A parameter that every call gives the same constant or immutable global becomes that value, and so
//! does a result that every `return` gives it. The solver is optimistic, so a value that is only
//! handed on, even around a recursion, stays constant. Arithmetic and branches on the way are left to
//! `sccp`, and `dead-args` removes what is then unused. Linear.

use super::bodies::{edit, survey};
use super::flow::{Places, Source, solve};
use crate::Error;
use crate::analysis::{CallGraph, use_counts};
use crate::ir::{Const, Function, GlobalId, Imm, Module, Op, Value};
use crate::passes::{Changed, ModuleContext};

#[derive(Clone, Copy, PartialEq)]
enum Fact {
    Const(Const),
    Global(GlobalId),
    Varies,
}

/// Runs the pass.
pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let graph = CallGraph::compute(module);
    let places = Places::new(module);
    let flows = survey(module, |id, func| {
        let (reads, writes) = (places.reads(&graph, id, func), places.writes(&graph, id, func));
        let describe = |value| describe(module, func, value);
        places.flows(module, id, func, (&reads, &writes), describe, |_| Fact::Varies)
    });
    let public = places.public(&graph).map(|place| (Source::Fact(Fact::Varies), place));
    let flows = flows.values().flatten().copied().chain(public);
    let facts = solve(&places, flows, |a, b| if a == b { a } else { Fact::Varies });

    edit(module, cx, |module, id, func| {
        let mut reads = places.reads(&graph, id, func);
        reads.retain(|&(_, place)| facts[place].is_some_and(|fact| fact != Fact::Varies));
        if reads.is_empty() {
            return Changed::NOTHING;
        }
        let uses = use_counts(func);
        let mut changed = Changed::NOTHING;
        let mut prologue = Vec::new();
        for (value, place) in reads.into_iter().filter(|&(value, _)| uses[value] > 0) {
            let known = match facts[place] {
                Some(Fact::Const(constant)) => func.constant(constant),
                // A result is better left in place than held in a local from the entry on.
                Some(Fact::Global(global)) if func.op(value) == Op::Param => {
                    let ty = module.globals[global].ty;
                    let read = func.create(Op::GlobalGet, &[], Imm::Global(global), &[ty]);
                    prologue.push(read);
                    read
                }
                _ => continue,
            };
            func.replace_uses(value, known);
            changed |= Changed::VALUES;
        }
        let entry = func.entry();
        func[entry].insts.splice(0..0, prologue);
        changed
    });
    Ok(())
}

fn describe(module: &Module, func: &Function, value: Value) -> Fact {
    match (func.as_const(value), func.imm(value)) {
        (Some(constant), _) => Fact::Const(constant),
        (_, Imm::Global(global)) if !module.globals[global].mutable => Fact::Global(global),
        _ => Fact::Varies,
    }
}
