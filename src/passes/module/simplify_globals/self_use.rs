//! Finds the reads of a global that decide nothing but whether it is written, and with what.
//!
//! If all its reads are such, as those of a counter or a guard can be, no value of it matters. The
//! walk from each read is bounded.

use rustc_hash::FxHashSet;

use crate::analysis::{UseSite, Uses};
use crate::ir::{Block, Edge, Function, GlobalId, Imm, Module, Op, Value};

/// How many instructions the walk from one read visits, and how long an arm of a branch may be.
const MAX_STEPS: usize = 16;

pub struct SelfUses<'a> {
    module: &'a Module,
    func: &'a Function,
    accesses: &'a [(Value, GlobalId)],
    /// These two are computed when first needed, which for most functions is never.
    written: Option<FxHashSet<GlobalId>>,
    uses: Option<Uses>,
    /// What the reads so far flow into, themselves included. Kept only for a debugger's sake.
    pub reached: Vec<(GlobalId, Value)>,
}

impl<'a> SelfUses<'a> {
    pub fn new(module: &'a Module, func: &'a Function, accesses: &'a [(Value, GlobalId)]) -> Self {
        SelfUses { module, func, accesses, written: None, uses: None, reached: Vec::new() }
    }

    pub fn contains(&mut self, read: Value, global: GlobalId) -> bool {
        let (module, func) = (self.module, self.func);
        let writes = self.accesses.iter().filter(|access| func.op(access.0) == Op::GlobalSet);
        let written = || writes.map(|access| access.1).collect();
        // Lazily made objects are many, and each is used.
        if !module.globals[global].mutable
            || module.globals[global].ty.is_reference()
            || !self.written.get_or_insert_with(written).contains(&global)
        {
            return false;
        }
        let uses = self.uses.get_or_insert_with(|| Uses::compute(func));
        let is_harmless =
            |inst| func.imm(inst) == Imm::Global(global) || module.effects(func, inst).is_pure();
        let (mut pending, mut steps) = (vec![read], 0);
        while let Some(value) = pending.pop() {
            self.reached.extend(func.trail.is_some().then_some((global, value)));
            for user in &uses[value] {
                steps += 1;
                let (UseSite::Inst(inst), ..=MAX_STEPS) = (user.site, steps) else { return false };
                if func.op(inst) == Op::BrIf && arms_agree(func, user.block, is_harmless) {
                    continue;
                }
                if func.op(inst).is_call() || func.op(inst).is_terminator() || !is_harmless(inst) {
                    return false;
                }
                pending.extend(func.results(inst));
            }
        }
        true
    }
}

/// Whether both edges of a branch lead to the same, past at most one block of harmless instructions.
fn arms_agree(func: &Function, block: Block, is_harmless: impl Fn(Value) -> bool) -> bool {
    // `None` stands for a bare `return`.
    let destinations = |index: usize| {
        let edge = &func[block].edges()[index];
        let arm = &func[edge.target];
        let is_skipped = arm.params.is_empty()
            && arm.insts().len() <= MAX_STEPS
            && arm.insts().iter().all(|&inst| is_harmless(inst));
        let beyond: Option<Option<&Edge>> = match func.terminator_op(edge.target) {
            Op::Jump if is_skipped => Some(arm.edges().first()),
            Op::Return if is_skipped && func.result_types.is_empty() => Some(None),
            _ => None,
        };
        beyond.into_iter().chain([Some(edge)])
    };
    destinations(0)
        .any(|a| destinations(1).any(|b| a.zip(b).map_or(a == b, |(a, b)| func.same_edge(a, b))))
}
