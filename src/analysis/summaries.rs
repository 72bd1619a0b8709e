//! What a call to each function can do: [`Func::effects`] and [`Func::never_returns`]. Linear.
//!
//! A summary is the union of the function's own effects and those of its callees. Any loop or
//! recursion may diverge, and an indirect call may do anything. An import keeps what it declares.

use cranelift_entity::PrimaryMap;

use super::{CallGraph, Cfg};
use crate::ir::{Effects, Func, FuncId, Function, ImmKind, Module, Op};

/// What does not outlast the callee's frame.
pub const LOCAL: Effects =
    Effects::CONTROL.union(Effects::PINNED).union(Effects::READ_VAR).union(Effects::WRITE_VAR);

/// What is known of every call to a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Summary {
    pub effects: Effects,
    pub never_returns: bool,
}

impl Summary {
    const UNKNOWN: Summary = Summary { effects: Effects::CALL, never_returns: false };

    fn of(func: &Func) -> Summary {
        Summary { effects: func.effects, never_returns: func.never_returns }
    }

    fn store(self, func: &mut Func) {
        (func.effects, func.never_returns) = (self.effects, self.never_returns);
        // Its calls are about to lose the users of their results, for longer than the summary lasts.
        func.is_removable &= !self.never_returns;
    }

    /// Passes end the block after a call that never returns, so such a call brings a trap along.
    fn of_call(self) -> Effects {
        if self.never_returns { self.effects | Effects::TRAP } else { self.effects }
    }
}

/// Whether `ref.cast` and `ref.as_non_null` count as traps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Casts {
    MayFail,
    /// For checking a pass. One that decides a `br_on_cast` or a `br_on_null` leaves a cast that cannot
    /// fail, and the body need not show why.
    Trusted,
}

/// The summaries of the bodies as they are now.
pub fn fresh(module: &Module) -> PrimaryMap<FuncId, Summary> {
    compute(module, Casts::MayFail, |_| true)
}

/// Records the summaries of the bodies as they are now.
pub fn refresh(module: &mut Module) {
    for (id, summary) in fresh(module) {
        summary.store(&mut module.funcs[id]);
    }
}

/// Drops what is known of every function that has a body.
pub fn forget(module: &mut Module) {
    for func in module.funcs.values_mut().filter(|func| func.body.is_some()) {
        Summary::UNKNOWN.store(func);
    }
}

/// The first function whose recorded summary promises more than its body keeps.
pub fn first_stale(module: &Module, casts: Casts) -> Option<FuncId> {
    if module.bodies().all(|(id, _)| Summary::of(&module.funcs[id]) == Summary::UNKNOWN) {
        return None;
    }
    let holds = |id, fresh: Summary| {
        let recorded = Summary::of(&module.funcs[id]);
        recorded.of_call().contains(fresh.effects) && recorded.never_returns <= fresh.never_returns
    };
    // That a function has since lost its last `return` adds no trap to its callers.
    let fresh = compute(module, casts, |id| module.funcs[id].never_returns);
    fresh.into_iter().find(|&(id, fresh)| !holds(id, fresh)).map(|(id, _)| id)
}

fn compute(
    module: &Module,
    casts: Casts,
    may_never_return: impl Fn(FuncId) -> bool,
) -> PrimaryMap<FuncId, Summary> {
    let graph = CallGraph::compute(module);
    let never_returns = module.skim(|_, body| {
        body.site_insts().map(|inst| body.op(inst)).all(|op| op != Op::Return && !op.is_tail_call())
    });
    let start = |(id, func): (FuncId, &Func)| {
        let own = Summary { effects: Effects::PURE, never_returns: never_returns[id] };
        let summary = if func.body.is_some() { own } else { Summary::of(func) };
        Summary { never_returns: summary.never_returns && may_never_return(id), ..summary }
    };
    let mut summaries: PrimaryMap<FuncId, _> = module.funcs.iter().map(start).collect();
    for component in graph.components() {
        let calls = component.iter().flat_map(|&func| graph.sites(func));
        let mut effects = summaries[component[0]].effects;
        for site in calls {
            effects |= summaries[site.callee].of_call();
            if site.callee == component[0] {
                effects |= Effects::DIVERGE;
            }
        }
        // Most functions reach a call that may do anything, and then their own code adds nothing.
        for body in component.iter().filter_map(|&func| module.funcs[func].body.as_deref()) {
            effects |= with_own_effects(module, body, casts, effects).without(LOCAL);
        }
        component.iter().for_each(|&func| summaries[func].effects = effects);
    }
    summaries
}

/// `effects`, and those of everything in `func` but the direct calls.
fn with_own_effects(
    module: &Module,
    func: &Function,
    casts: Casts,
    mut effects: Effects,
) -> Effects {
    // Slots become memory below a stack pointer, which may overflow.
    if !func.slots.is_empty() {
        return Effects::CALL;
    }
    // An indirect call ends the search, so look first where one would be.
    let insts = func.site_insts().chain(func.insts());
    let counts = |op: Op| match op {
        Op::RefCast | Op::RefAsNonNull => casts == Casts::MayFail,
        _ => op.imm_kind() != ImmKind::Func,
    };
    for inst in insts.filter(|&inst| counts(func.op(inst))) {
        if effects.contains(Effects::CALL) {
            break;
        }
        effects |= module.effects(func, inst);
    }
    if !effects.contains(Effects::DIVERGE)
        && func.digest().may_loop
        && Cfg::compute(func).loop_headers().next().is_some()
    {
        effects |= Effects::DIVERGE;
    }
    effects
}
