//! The two ways in which inlining makes a program run worse, whatever it saves in bytes.
//!
//! **Tiering.** V8 optimizes a function once it is hot, but cannot switch a call that is under way
//! to the new code. Work that moves into the loop of a function that runs once stays in baseline
//! code for good, where as a callee it would have been optimized after a few iterations.
//!
//! **Stack depth.** A frame has room for the most values that its function ever has live. A
//! recursive function that takes in a callee pays for that callee's values at every level.

use cranelift_entity::{PrimaryMap, SecondaryMap, SparseSet};

use super::verdict::Verdict;
use crate::analysis::cost::{Bytes, Costs};
use crate::analysis::{CallGraph, CallSite, Frequency};
use crate::ir::{FuncId, Function, ImmKind, Module, Space, Type};
use crate::passes::{Context, ModuleContext};

/// What every frame holds besides values, in words: the return address, the instance and the like.
const FRAME_HEADER: u32 = 6;

/// A recursive function's frame may grow by one part in this many.
const FRAME_GROWTH: u32 = 4;

/// The most values that are counted one by one at a call, which keeps the work linear.
const MOST_COUNTED: usize = 64;

/// What the calls of a module would cost at run time if they were inlined.
pub struct Slowdowns {
    costs: Costs,
    shapes: PrimaryMap<FuncId, Shape>,
    frames: PrimaryMap<FuncId, Frame>,
    is_recursive: SecondaryMap<FuncId, bool>,
    is_called_often: SecondaryMap<FuncId, bool>,
}

#[derive(Default)]
struct Shape {
    /// Whether it has a loop, or will once its callees are inlined.
    has_loop: bool,
    /// For each direct call. Empty without loops.
    frequencies: Vec<Frequency>,
}

/// A number of live values for each type, since values of two types never share a local.
#[derive(Clone, Copy, Default)]
struct Pressure([u32; 6]);

impl Pressure {
    fn of(types: impl Iterator<Item = Type>) -> Pressure {
        let mut words = [0; 6];
        for ty in types {
            let kinds = [Type::I32, Type::I64, Type::F32, Type::F64, Type::V128];
            let kind = kinds.iter().position(|&kind| kind == ty).unwrap_or(kinds.len());
            words[kind] += 1 + u32::from(ty == Type::V128);
        }
        Pressure(words)
    }

    fn zip(self, other: Pressure, combine: fn(u32, u32) -> u32) -> Pressure {
        Pressure(std::array::from_fn(|kind| combine(self.0[kind], other.0[kind])))
    }

    fn words(self) -> u32 {
        self.0.into_iter().fold(0, u32::saturating_add)
    }
}

#[derive(Default)]
struct Frame {
    /// The most values that are live at once.
    peak: Pressure,
    /// How many words that may become, in a recursive function.
    allowed: u32,
    /// The values that are live across each direct call.
    across: Vec<Pressure>,
}

impl Slowdowns {
    /// Looks at the calls to the functions that `may_inline`.
    pub fn new(
        module: &Module,
        graph: &CallGraph,
        cx: &ModuleContext<'_>,
        may_inline: impl Fn(FuncId) -> bool + Sync,
    ) -> Slowdowns {
        let shapes = module.survey(|id, func| Shape::of(func, graph.sites(id), cx.of(module, id)));
        let (full, mut is_recursive) = (graph.with_indirect_calls(module), SecondaryMap::new());
        module.funcs.keys().for_each(|id| is_recursive[id] = full.is_recursive(id));

        // The host is taken to call once, and a table or a reference to be used often.
        let mut is_called_often = SecondaryMap::new();
        module.funcs.keys().for_each(|id| is_called_often[id] = !graph.is_private(id));
        let exported = module.exports.iter().filter(|export| export.space == Space::Func);
        let entries = exported.map(|export| FuncId::from_u32(export.index)).chain(module.start);
        entries.for_each(|id| is_called_often[id] = false);
        let mut joins_recursion = is_recursive.clone();
        for caller in graph.bottom_up().into_iter().rev() {
            for (index, site) in graph.sites(caller).iter().enumerate() {
                is_called_often[site.callee] |= is_called_often[caller]
                    || shapes[caller].frequency(index).is_in_loop()
                    || site.callee == caller;
                joins_recursion[site.callee] |= joins_recursion[caller] && may_inline(site.callee);
            }
        }
        let frames = module.survey(|id, func| {
            let sites = graph.sites(id);
            let is_involved = may_inline(id) || sites.iter().any(|site| may_inline(site.callee));
            if joins_recursion[id] && is_involved {
                Frame::of(func, cx.of(module, id))
            } else {
                Frame::default()
            }
        });
        Slowdowns { costs: cx.costs(), shapes, frames, is_recursive, is_called_often }
    }

    /// How often the call with this index among those of `caller` runs.
    pub fn frequency(&self, caller: FuncId, index: usize) -> Frequency {
        self.shapes[caller].frequency(index)
    }

    /// Why that call, to a `callee` of `size` bytes, had better stay, if it had.
    pub fn forbid(
        &self,
        caller: FuncId,
        index: usize,
        callee: FuncId,
        size: Bytes,
    ) -> Option<Verdict> {
        // How often a caller runs is a guess, too weak to stake a whole inner loop on.
        let is_heavy = self.shapes[callee].has_loop
            || !self.costs.is_light(size) && !self.is_called_often[caller];
        if self.frequency(caller, index).is_in_loop() && is_heavy {
            return Some(Verdict::HotLoop);
        }
        let words =
            self.is_recursive[caller].then(|| self.peak_with(caller, index, callee).words())?;
        let limit = self.frames[caller].allowed;
        (words > limit).then_some(Verdict::DeepFrame { words, limit })
    }

    /// Notes that the call is inlined.
    pub fn record(&mut self, caller: FuncId, index: usize, callee: FuncId) {
        self.shapes[caller].has_loop |= self.shapes[callee].has_loop;
        self.frames[caller].peak = self.peak_with(caller, index, callee);
    }

    fn peak_with(&self, caller: FuncId, index: usize, callee: FuncId) -> Pressure {
        let across = self.frames[caller].across.get(index).copied().unwrap_or_default();
        across
            .zip(self.frames[callee].peak, u32::saturating_add)
            .zip(self.frames[caller].peak, u32::max)
    }
}

impl Shape {
    fn of(func: &Function, sites: &[CallSite], mut cx: Context<'_>) -> Shape {
        let mut shape = Shape::default();
        if func.digest().may_loop {
            let frequencies = cx.frequencies(func);
            shape.has_loop = !cx.loops(func).is_empty();
            shape.frequencies = sites.iter().map(|site| frequencies[site.block]).collect();
        }
        shape
    }

    fn frequency(&self, index: usize) -> Frequency {
        self.frequencies.get(index).copied().unwrap_or_default()
    }
}

impl Frame {
    fn of(func: &Function, mut cx: Context<'_>) -> Frame {
        // What is too large to measure is large enough to take in any callee, and to spoil any caller.
        let Some(liveness) = cx.liveness(func).filter(|_| func.vars.is_empty()) else {
            return Frame { peak: Pressure([u32::MAX; 6]), allowed: u32::MAX, across: Vec::new() };
        };
        let (mut live, mut peak, mut across) = (SparseSet::new(), Pressure::default(), Vec::new());
        for block in func.blocks() {
            let first = across.len();
            liveness.walk_back(func, block, &mut live, |inst, live| {
                let is_site = func.op(inst).imm_kind() == ImmKind::Func;
                // Only a new high is counted by type, and a crowded call counts as the peak so far.
                let is_high = live.len() as u32 > peak.words();
                if is_high || is_site {
                    let types = live.iter().map(|&value| func.ty(value));
                    let here = if is_high || live.len() <= MOST_COUNTED {
                        Pressure::of(types)
                    } else {
                        peak
                    };
                    peak = peak.zip(here, u32::max);
                    across.extend(is_site.then_some(here));
                }
            });
            across[first..].reverse();
        }
        let allowed = peak.words() + (FRAME_HEADER + peak.words()) / FRAME_GROWTH;
        Frame { peak, allowed, across }
    }
}
