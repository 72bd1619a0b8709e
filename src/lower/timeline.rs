//! Numbers the moments of a function, and notes which registers are written and which values needed at each.
//!
//! That is all that [`holdings`](super::holdings) asks of it, so the function need not be kept until its
//! locals are final.
//!
//! A value stays in its local until that is overwritten, but after its last use it could be stale if a
//! pass copied part of a loop, repaired only the real uses, and did not say so. To be safe, a
//! value outlasts its uses only if it is computed at most once in a call.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use super::code::{Access, Reg, StackCode, Step, Structured};
use super::track::{Kind, Track};
use crate::analysis::{Cfg, Liveness, use_counts};
use crate::ir::trail::{Frame, Label, Site};
use crate::ir::{Block, Function, Op, Value};

/// For how long a debugger may look at a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Unlabelled,
    WhileNeeded,
    UntilOverwritten,
}

/// One block's part of a [`Timeline`].
pub struct Passage {
    pub block: Block,
    pub moments: Range<u32>,
    pub writes: Range<usize>,
    pub needs: Range<usize>,
}

/// A moment is an instruction or a terminator. They are counted in reverse postorder.
pub struct Timeline {
    pub cfg: Cfg,
    pub value_count: usize,
    pub lifetimes: SecondaryMap<Value, Lifetime>,
    pub params: Vec<Value>,
    /// The parameters that are in their registers when their blocks start.
    pub arrivals: Vec<(Block, Reg, Value)>,
    pub passages: Vec<Passage>,
    /// Each write, with the first moment that sees it.
    pub writes: Vec<(u32, Access)>,
    /// For the values that last only while needed: one past each moment that needs them.
    pub needs: Vec<(Value, u32)>,
    /// The values that are still written to their registers in the final code.
    pub written: SecondaryMap<Value, bool>,
    /// The moment of each instruction, and whether it has kept its place among the writes to memory.
    moments: SecondaryMap<Value, Option<(u32, bool)>>,
}

impl Timeline {
    /// `func` and `code` are as leaving SSA made them, and `home_of` is the register of a value.
    /// Nothing if the function has no trail.
    pub fn new(
        func: &Function,
        code: &StackCode,
        home_of: impl Fn(Value) -> Option<Reg>,
    ) -> Option<Timeline> {
        let frames = Some(func.frames()).filter(|frames| !frames.is_empty())?;
        let (cfg, mut lifetimes) = (Cfg::compute(func), lifetimes(func, &frames));
        let liveness = brief_liveness(func, &cfg, &mut lifetimes);
        let is_brief = |value: &&Value| lifetimes[**value] == Lifetime::WhileNeeded;
        let mut moments = func.value_map(None);
        let mut passages = Vec::with_capacity(cfg.reverse_postorder().len());
        let (mut writes, mut needs) = (Vec::new(), Vec::new());
        let (mut start, mut insts) = (0, Vec::new());
        for &block in cfg.reverse_postorder() {
            let (first_write, first_need) = (writes.len(), needs.len());
            insts.clear();
            for &step in code.of(block) {
                match step {
                    Step::Inst(inst) => insts.push(inst),
                    Step::Set(access) | Step::Tee(access) => {
                        writes.push((start + insts.len() as u32, access));
                    }
                    _ => {}
                }
            }
            let (terminator, end) = (func[block].terminator.inst, start + insts.len() as u32 + 1);
            for (moment, &inst) in (start..).zip(insts.iter().chain([&terminator])) {
                moments[inst] = Some((moment, true));
                let args = func.args(inst).iter().filter(is_brief);
                needs.extend(args.map(|&arg| (arg, moment + 1)));
            }
            for inst in func.reordered(func[block].insts(), &insts) {
                moments[inst] = moments[inst].map(|(moment, _)| (moment, false));
            }
            // Every call in a try region shares the jump out of its landing.
            if func.receive(block).is_some() && func.op(terminator) == Op::Jump {
                moments[terminator] = None;
            }
            let passed = func[block].edges().iter().flat_map(|edge| &edge.args);
            let live_out = liveness.as_ref().map_or(&[][..], |liveness| liveness.live_out(block));
            needs.extend(passed.chain(live_out).filter(is_brief).map(|&value| (value, end)));
            let (writes, needs) = (first_write..writes.len(), first_need..needs.len());
            passages.push(Passage { block, moments: start..end, writes, needs });
            start = end;
        }
        Some(Timeline {
            cfg,
            value_count: func.value_count(),
            lifetimes,
            params: func.params().to_vec(),
            arrivals: arrivals(func, &writes, home_of),
            passages,
            writes,
            needs,
            written: func.value_map(false),
            moments,
        })
    }

    /// Takes note of the final code, and gives each action of its track a moment.
    pub fn join(&mut self, code: &Structured, track: &mut Track) {
        for step in &code.steps {
            if let Step::Set(access) | Step::Tee(access) = step {
                self.written[access.value] |= !access.is_copy;
            }
        }
        let moments = std::mem::take(&mut self.moments);
        for stop in track.stops.iter_mut().filter(|stop| stop.kind == Kind::Action) {
            if let Some((moment, in_order)) = stop.inst.and_then(|inst| moments[inst]) {
                (stop.moment, stop.in_order) = (Some(moment), in_order);
            }
        }
    }
}

/// Where the values are live that last only while needed. If that is too much work, they are given up.
fn brief_liveness(
    func: &Function,
    cfg: &Cfg,
    lifetimes: &mut SecondaryMap<Value, Lifetime>,
) -> Option<Liveness> {
    lifetimes.values().find(|&&lifetime| lifetime == Lifetime::WhileNeeded)?;
    let liveness = Liveness::among(func, cfg, |value| lifetimes[value] == Lifetime::WhileNeeded);
    if liveness.is_none() {
        let brief = lifetimes.values_mut().filter(|lifetime| **lifetime == Lifetime::WhileNeeded);
        brief.for_each(|lifetime| *lifetime = Lifetime::Unlabelled);
    }
    liveness
}

fn arrivals(
    func: &Function,
    writes: &[(u32, Access)],
    home_of: impl Fn(Value) -> Option<Reg>,
) -> Vec<(Block, Reg, Value)> {
    let blocks = func.blocks().filter(|&block| block != func.entry());
    let params = blocks.flat_map(|block| func[block].params.iter().map(move |&it| (block, it)));
    let mut arrivals = Vec::from_iter(params.filter_map(|(at, it)| Some((at, home_of(it)?, it))));
    if !arrivals.is_empty() {
        // Nothing is passed for an unused one, and one that its block sets comes on the stack.
        let (uses, mut is_set) = (use_counts(func), func.value_map(false));
        writes.iter().for_each(|(_, access)| is_set[access.value] |= !access.is_copy);
        arrivals.retain(|&(_, _, param)| uses[param] > 0 && !is_set[param]);
    }
    arrivals
}

fn lifetimes(func: &Function, frames: &[Frame]) -> SecondaryMap<Value, Lifetime> {
    // For each frame, the offset from which its code may run more than once.
    let mut repeats_from: Vec<u32> = Vec::with_capacity(frames.len());
    let runs_once = |repeats_from: &[u32], site: Site| {
        (1..repeats_from[site.frame as usize]).contains(&site.offset)
    };
    for Frame { original, call, .. } in frames {
        let own = original.as_ref().map_or(0, |original| original.first_loop);
        let is_called_once = call.is_none_or(|call| runs_once(&repeats_from, call));
        repeats_from.push(if is_called_once { own } else { 0 });
    }
    let has_no_loop = repeats_from.iter().all(|&offset| offset == u32::MAX);

    let mut is_param = func.value_map(false);
    func.params().iter().for_each(|&param| is_param[param] = true);
    let mut lifetimes = func.value_map(Lifetime::Unlabelled);
    for label in frames.iter().flat_map(|frame| &frame.labels) {
        let Label::Value(value) = *label else { continue };
        let site = func.site(func.position(value));
        let is_single =
            has_no_loop || is_param[value] || !site.displaced && runs_once(&repeats_from, site);
        lifetimes[value] =
            if is_single { Lifetime::UntilOverwritten } else { Lifetime::WhileNeeded };
    }
    lifetimes
}
