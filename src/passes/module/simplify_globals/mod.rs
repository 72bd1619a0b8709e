//! Simplifies the globals that the host cannot see.
//!
//! One that is never read, or only ever set to its initial constant, loses its writes and becomes
//! immutable. Reads of a constant become that constant, and reads of a copy read the original. An
//! initialiser that only one other initialiser reads moves there: it still runs once. A read that
//! only decides what its own global becomes does not count, and a flag that is set stays set. Linear.

mod flags;
mod self_use;

use cranelift_entity::SecondaryMap;

use self::self_use::SelfUses;
use super::bodies::edit;
use crate::Error;
use crate::analysis::segments::expr_may_trap;
use crate::analysis::{host_visible, mentions};
use crate::ir::{ConstExpr, ConstStep, GlobalId, Imm, Mentions, Module};
use crate::ir::{Op, Space};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("simplify-globals", "Folds constant globals and unread ones", run::<true>)
        .preserving_summaries();

/// The pass with each object left in its global, through which `flow` can name it.
pub const UNNESTED: Pass =
    Pass::module(PASS.name, PASS.summary, run::<false>).preserving_summaries();

fn run<const NESTS: bool>(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let mut visible = host_visible::<GlobalId>(module);
    let has_slots = module.bodies().any(|(_, body)| !body.slots.is_empty());
    if let Some(global) = module.find_stack_pointer().filter(|_| has_slots) {
        visible[global] = true;
    }

    let accesses = module.skim(|_, body| mentions::of_globals(body));
    let mut is_read = SecondaryMap::<GlobalId, bool>::new();
    let mut varies = SecondaryMap::<GlobalId, bool>::new();
    let mut self_used = Vec::new();
    for (id, body) in module.bodies() {
        let mut self_uses = SelfUses::new(module, body, &accesses[id]);
        for &(inst, global) in &accesses[id] {
            let init = module.globals[global].init.as_ref().and_then(ConstExpr::as_const);
            match *body.args(inst) {
                [value] => varies[global] |= init.is_none() || body.as_const(value) != init,
                _ if is_read[global] => {}
                _ => is_read[global] = visible[global] || !self_uses.contains(inst, global),
            }
        }
        self_used.extend(self_uses.reached.into_iter().map(|reached| (id, reached)));
    }
    // These are about to be computed from the initial value, which the global may have left.
    for (id, (global, value)) in self_used {
        if let (Some(body), false) = (&mut module.funcs[id].body, is_read[global]) {
            body.drop_labels(value);
        }
    }
    for (id, global) in &mut module.globals {
        if global.mutable && !visible[id] && !(is_read[id] && varies[id]) {
            global.mutable = false;
            cx.rewrites += 1;
        }
    }

    flags::fold(module, cx, &accesses, &visible);
    let originals = originals(module);
    edit(module, cx, |module, id, func| {
        let mut changed = Changed::NOTHING;
        for &(inst, global) in &accesses[id] {
            if module.globals[global].mutable {
                continue;
            }
            match (func.op(inst), module.global_value(global), originals[global]) {
                (Op::GlobalSet, ..) => func.remove(inst),
                (_, Some(constant), _) => {
                    let constant = func.constant(constant);
                    func.replace(inst, constant);
                }
                (_, _, Some(original)) => func.set_imm(inst, Imm::Global(original)),
                _ => continue,
            }
            changed |= Changed::VALUES;
        }
        changed
    });
    if NESTS {
        nest_initialisers(module, cx, |global| visible[global] || is_read[global]);
    }
    Ok(())
}

/// For each immutable global that is initialised from another, the first of the chain.
fn originals(module: &Module) -> SecondaryMap<GlobalId, Option<GlobalId>> {
    let mut originals = SecondaryMap::<GlobalId, Option<GlobalId>>::new();
    for (id, global) in module.globals.iter().filter(|(_, global)| !global.mutable) {
        if let Some(&[ConstStep::Apply(_, Imm::Global(source))]) =
            global.init.as_ref().map(ConstExpr::steps)
        {
            originals[id] = originals[source].or(Some(source));
        }
    }
    originals
}

/// Moves each initialiser that exactly one other reads into that one. Its global is left unused.
fn nest_initialisers(
    module: &mut Module,
    cx: &mut ModuleContext<'_>,
    is_needed: impl Fn(GlobalId) -> bool,
) {
    let mut readers = SecondaryMap::<GlobalId, u32>::new();
    let mut count = |expr: &ConstExpr, weight| {
        expr.visit_entities(&mut |space, index| {
            if space == Space::Global {
                let readers = &mut readers[GlobalId::from_u32(index)];
                *readers = readers.saturating_add(weight);
            }
        })
    };
    for global in module.globals.values() {
        // Counting twice pins a global. Code that read a copy now reads the original, which must stay.
        let is_copy = global.init.as_ref().is_some_and(|init| init.steps().len() == 1);
        let weight = if is_copy { 2 } else { 1 };
        global.init.iter().for_each(|init| count(init, weight));
    }
    module.constant_expressions_outside_globals().for_each(|expr| count(expr, 2));

    let movable = |id: GlobalId| {
        let init = module.globals[id].init.as_ref();
        init.filter(|init| readers[id] == 1 && !is_needed(id) && !expr_may_trap(init))
    };
    let mut nested = Vec::new();
    for (id, global) in module.globals.iter().filter(|(id, _)| movable(*id).is_none()) {
        let Some(init) = &global.init else { continue };
        let mut steps = Vec::new();
        let mut open = vec![init.steps().iter()];
        let mut moves = 0;
        while let Some(rest) = open.last_mut() {
            match rest.next() {
                Some(&ConstStep::Apply(_, Imm::Global(read))) if let Some(init) = movable(read) => {
                    open.push(init.steps().iter());
                    moves += 1;
                }
                Some(&step) => steps.push(step),
                None => drop(open.pop()),
            }
        }
        if moves > 0 {
            nested.push((id, steps.into_iter().collect()));
            cx.rewrites += moves;
        }
    }
    for (id, init) in nested {
        module.globals[id].init = Some(init);
    }
}
