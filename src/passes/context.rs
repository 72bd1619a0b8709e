//! What a pass is told, and what it reports.

use std::ops::{BitOr, BitOrAssign};
use std::rc::Rc;
use std::sync::Arc;

use super::function::peephole::RuleSet;
use super::{Arguments, Remarks, Renaming};
use crate::Warning;
use crate::analysis::cost::{Costs, Goal};
use crate::analysis::{Cfg, Dominators, Frequencies, Liveness, Loops, Numbering};
use crate::ir::{Cursor, Effects, Features, FuncId, Function, Module, Value};

/// What the user allows beyond preserving behaviour. All are off by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assumptions {
    /// No execution traps, so code that could only trap may go.
    pub traps_never_happen: bool,
    /// No instruction but `unreachable` traps, so an unused load, division or cast may go.
    pub ignore_implicit_traps: bool,
    /// NaN payloads and the sign of zero do not matter.
    pub fast_math: bool,
    /// NaN payloads do not matter. `fast_math` includes this.
    pub any_nan: bool,
    /// An imported memory holds only zeros when the module is instantiated.
    pub zero_filled_memory: bool,
    /// No access touches the first 1,024 bytes of memory, so a small add can become an offset.
    pub low_memory_unused: bool,
    /// A path that can only end in a trap may trap at once, without printing a message first.
    pub silent_traps: bool,
    /// A frame on the shadow stack is reached only through pointers derived from it.
    pub private_frames: bool,
    /// The host inspects, creates and calls only values of the types that imports and exports name.
    pub closed_world: bool,
}

impl Assumptions {
    /// Whether the types of `module` are free to change. The passes know neither descriptors nor sharing.
    pub(crate) fn closes(self, module: &Module) -> bool {
        self.closed_world
            && module.features.contains(Features::GC)
            && !module.features.contains(Features::CUSTOM_DESCRIPTORS)
            && !module.features.contains(Features::SHARED_EVERYTHING_THREADS)
    }

    /// The effects that nothing has to preserve, in any instruction but a call or an `unreachable`.
    pub(crate) fn ignored_effects(self) -> Effects {
        let never_traps = self.traps_never_happen || self.ignore_implicit_traps;
        if never_traps { Effects::TRAP } else { Effects::PURE }
    }

    /// The effects of `inst` that must be preserved. A callee may trap on purpose.
    #[inline]
    pub(crate) fn effects(self, module: &Module, func: &Function, inst: Value) -> Effects {
        let may_ignore = self.traps_never_happen || !func.op(inst).is_call();
        let ignored = if may_ignore { self.ignored_effects() } else { Effects::PURE };
        module.effects(func, inst).without(ignored)
    }
}

/// The choices that hold for a whole run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// What to aim for.
    pub goal: Goal,
    /// What may be assumed.
    pub assume: Assumptions,
    /// Patterns, with `*` as a wildcard, for the names of functions that are never inlined.
    pub no_inline: Vec<String>,
    pub(crate) args: Arguments,
    /// The peephole rules, if they are not just the built-in ones.
    pub(crate) rules: Option<Arc<RuleSet>>,
    /// Whether people will see the names of the functions that passes make.
    pub(crate) keep_names: bool,
    pub(crate) remarks: Remarks,
}

/// How much a pass changed. Add these up with `|=`: each one counts as a rewrite in the statistics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Changed {
    rewrites: u32,
    control_flow: bool,
}

impl Changed {
    /// The function is as it was.
    pub const NOTHING: Changed = Changed { rewrites: 0, control_flow: false };
    /// Instructions, parameters or arguments changed; every edge kept its source, target and position.
    pub const VALUES: Changed = Changed { rewrites: 1, control_flow: false };
    /// Blocks or edges changed.
    pub const CONTROL_FLOW: Changed = Changed { rewrites: 1, control_flow: true };

    /// Whether anything changed.
    pub fn any(self) -> bool {
        self.rewrites > 0
    }

    /// Whether blocks or edges changed.
    pub fn control_flow(self) -> bool {
        self.control_flow
    }

    /// How many changes were added up.
    pub fn rewrites(self) -> u32 {
        self.rewrites
    }
}

impl BitOr for Changed {
    type Output = Changed;
    fn bitor(self, other: Changed) -> Changed {
        let rewrites = self.rewrites.saturating_add(other.rewrites);
        Changed { rewrites, control_flow: self.control_flow || other.control_flow }
    }
}

impl BitOrAssign for Changed {
    fn bitor_assign(&mut self, other: Changed) {
        *self = *self | other;
    }
}

/// Commits `func`, and removes the blocks that `changed` may have cut off.
pub fn tidy(func: &mut Function, changed: Changed) {
    if changed.control_flow() {
        func.remove_unreachable_blocks();
    }
    func.commit();
}

/// What a function pass sees besides its function. It lasts from one pass to the next, so analyses
/// are computed again only after the control flow changes.
#[non_exhaustive]
pub struct Context<'a> {
    /// The module's declarations, without any bodies.
    pub module: &'a Module,
    /// Which function this is.
    pub id: FuncId,
    /// The run's settings.
    pub settings: &'a Settings,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) hit_budget: bool,
    cache: Cache,
}

/// The analyses that have been asked for. Each is that of the function at the last [`Context::tidy`].
#[derive(Default)]
struct Cache {
    cfg: Option<Rc<Cfg>>,
    dominators: Option<Rc<Dominators>>,
    loops: Option<Rc<Loops>>,
    frequencies: Option<Rc<Frequencies>>,
    liveness: Option<Option<Rc<Liveness>>>,
}

impl<'a> Context<'a> {
    /// A context with nothing cached.
    pub fn new(module: &'a Module, id: FuncId, settings: &'a Settings) -> Context<'a> {
        let (warnings, cache) = (Vec::new(), Cache::default());
        Context { module, id, settings, warnings, hit_budget: false, cache }
    }

    pub(crate) fn costs(&self) -> Costs {
        Costs(self.settings.goal)
    }

    /// A cursor that keeps counts.
    pub(crate) fn counting_cursor<'f>(&self, func: &'f mut Function) -> Cursor<'f>
    where
        'a: 'f,
    {
        let mut cursor = Cursor::new(self.module, func);
        cursor.keep_counts(self.settings.assume.ignored_effects());
        cursor
    }

    /// The control flow as it was when first asked for since the last [`Context::tidy`].
    pub fn cfg(&mut self, func: &Function) -> Rc<Cfg> {
        self.cache.cfg.get_or_insert_with(|| Cfg::compute(func).into()).clone()
    }

    /// The dominator tree of [`Context::cfg`].
    pub fn dominators(&mut self, func: &Function) -> Rc<Dominators> {
        let cfg = self.cfg(func);
        self.cache.dominators.get_or_insert_with(|| Dominators::compute(func, &cfg).into()).clone()
    }

    /// The loops of [`Context::cfg`].
    pub fn loops(&mut self, func: &Function) -> Rc<Loops> {
        let cfg = self.cfg(func);
        self.cache.loops.get_or_insert_with(|| Loops::compute(func, &cfg).into()).clone()
    }

    pub(crate) fn frequencies(&mut self, func: &Function) -> Rc<Frequencies> {
        let (cfg, loops) = (self.cfg(func), self.loops(func));
        let compute = || Frequencies::compute(func, &cfg, &loops).into();
        self.cache.frequencies.get_or_insert_with(compute).clone()
    }

    /// Absent where the live sets are too large to list.
    pub(crate) fn liveness(&mut self, func: &Function) -> Option<Rc<Liveness>> {
        let cfg = self.cfg(func);
        self.cache
            .liveness
            .get_or_insert_with(|| Liveness::compute(func, &cfg).map(Rc::new))
            .clone()
    }

    /// Numbers the values of `func` as it is now.
    pub(crate) fn number_values(&mut self, func: &mut Function) -> Numbering {
        let (cfg, dominators, loops) = (self.cfg(func), self.dominators(func), self.loops(func));
        let ignored = self.settings.assume.ignored_effects();
        Numbering::compute(self.module, func, &cfg, &dominators, &loops, ignored)
    }

    /// Does what happens between passes: commits, removes unreachable blocks, drops stale analyses.
    pub fn tidy(&mut self, func: &mut Function, changed: Changed) {
        if changed.control_flow() {
            // The next pass nearly always wants the graph, and it tells which blocks were cut off.
            let cfg = Cfg::compute(func);
            func.keep_blocks(cfg.reverse_postorder().len(), |block| cfg.is_reachable(block));
            self.cache = Cache { cfg: Some(Rc::new(cfg)), ..Cache::default() };
        } else if changed.any() {
            (self.cache.frequencies, self.cache.liveness) = (None, None);
        }
        func.commit();
    }

    /// Tells the user of something suspicious about an instruction.
    pub fn warn(&mut self, func: &Function, inst: Value, message: impl Into<String>) {
        let name = self.module.func_label(self.id);
        self.warnings.push(Warning {
            func: Some(name),
            source: func.source(inst),
            ..Warning::new(message)
        });
    }

    /// Turns variables into values, and notes it if the work budget leaves some as they are.
    pub(crate) fn promote_variables(&mut self, func: &mut Function) {
        let (cfg, dominators) = (self.cfg(func), self.dominators(func));
        self.hit_budget |= !crate::analysis::promote_within_budget(func, &cfg, &dominators);
    }

    /// Notes, for the statistics, that the pass ran out of work budget and did less.
    pub fn note_budget_hit(&mut self) {
        self.hit_budget = true;
    }
}

/// What a module pass sees besides its module.
#[non_exhaustive]
pub struct ModuleContext<'a> {
    /// The run's settings.
    pub settings: &'a Settings,
    /// What the user must be told, such as a change that the host can see.
    pub warnings: Vec<Warning>,
    /// How many changes the pass made, for the statistics.
    pub rewrites: u32,
    /// What the user has asked the pass to explain, a line each.
    pub(crate) notes: Vec<String>,
    pub(crate) renamed: Vec<Renaming>,
    /// How often it ran out of work budget and did less.
    pub(crate) budget_hits: u64,
    /// Runs the level's function passes on a body; does nothing when the pass is run by name.
    pub clean_up: &'a (dyn Fn(&Module, FuncId, &mut Function) + Sync),
    /// The size of a body as the back end would encode it. It costs a whole lowering.
    pub encoded_size: &'a (dyn Fn(&Module, &Function) -> u32 + Sync),
}

impl<'a> ModuleContext<'a> {
    pub(crate) fn costs(&self) -> Costs {
        Costs(self.settings.goal)
    }

    /// A context for one body, through which to reach its analyses.
    pub(crate) fn of<'m>(&'m self, module: &'m Module, id: FuncId) -> Context<'m> {
        Context::new(module, id, self.settings)
    }
}
