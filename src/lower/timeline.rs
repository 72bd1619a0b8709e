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
use crate::analysis::{Cfg, Lists, Liveness, use_counts};
use crate::ir::trail::{Frame, Label, Site};
use crate::ir::{Block, Function, Op, Value};

/// For how long a debugger may look at a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Unlabelled,
    WhileNeeded,
    UntilOverwritten,
}

/// A moment is an instruction or a terminator. They are counted in reverse postorder.
pub struct Timeline {
    pub cfg: Cfg,
    pub value_count: usize,
    pub lifetimes: SecondaryMap<Value, Lifetime>,
    pub params: Vec<Value>,
    /// The parameters that are in their registers when their blocks start.
    pub arrivals: Vec<(Block, Reg, Value)>,
    /// Each block in order, with its moments.
    pub blocks: Vec<(Block, Range<u32>)>,
    /// Each write, with the first moment that sees it.
    pub writes: Lists<Block, (u32, Access)>,
    /// For the values that last only while needed: one past each moment that needs them, in order.
    pub needs: Lists<Block, (Value, u32)>,
    /// The values that are still written to their registers in the final code.
    pub written: SecondaryMap<Value, bool>,
    /// The moment of each instruction, and whether it has kept its place among the writes to memory.
    moments: SecondaryMap<Value, Option<(u32, bool)>>,
}

impl Timeline {
    /// `func` and `code` are as leaving SSA made them, and `homes` has the register of each value.
    /// Nothing if it has no trail, or if that is too much work.
    pub fn new(func: &Function, code: &StackCode, homes: &[(Value, Reg)]) -> Option<Timeline> {
        let frames = Some(func.frames()).filter(|frames| !frames.is_empty())?;
        let (cfg, lifetimes) = (Cfg::compute(func), lifetimes(func, &frames));
        let is_brief = |value: &&Value| lifetimes[**value] == Lifetime::WhileNeeded;
        let liveness = match lifetimes.values().any(|&it| it == Lifetime::WhileNeeded) {
            true => Some(Liveness::among(func, &cfg, |value| is_brief(&&value))?),
            false => None,
        };
        let mut moments = func.value_map(None);
        let (mut blocks, mut writes, mut needs) = (Vec::new(), Vec::new(), Vec::new());
        let (mut start, mut insts) = (0, Vec::new());
        for &block in cfg.reverse_postorder() {
            insts.clear();
            for &step in code.of(block) {
                match step {
                    Step::Inst(inst) => insts.push(inst),
                    Step::Set(access) | Step::Tee(access) => {
                        writes.push((block, (start + insts.len() as u32, access)));
                    }
                    _ => {}
                }
            }
            let (terminator, end) = (func[block].terminator.inst, start + insts.len() as u32 + 1);
            for (moment, &inst) in (start..).zip(insts.iter().chain([&terminator])) {
                moments[inst] = Some((moment, true));
                let args = func.args(inst).iter().filter(is_brief);
                needs.extend(args.map(|&arg| (block, (arg, moment + 1))));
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
            needs.extend(passed.chain(live_out).filter(is_brief).map(|&it| (block, (it, end))));
            blocks.push((block, start..end));
            start = end;
        }
        Some(Timeline {
            cfg,
            value_count: func.value_count(),
            lifetimes,
            params: func.params().to_vec(),
            arrivals: arrivals(func, code, homes),
            blocks,
            writes: Lists::group(func.block_count(), &writes),
            needs: Lists::group(func.block_count(), &needs),
            written: SecondaryMap::new(),
            moments,
        })
    }

    /// Takes note of the final code, and gives each action of its track a moment.
    pub fn join(&mut self, code: &Structured, track: &mut Track) {
        self.written = written(&code.steps);
        let moments = std::mem::take(&mut self.moments);
        for stop in track.stops.iter_mut().filter(|stop| stop.kind == Kind::Action) {
            if let Some((moment, in_order)) = stop.inst.and_then(|inst| moments[inst]) {
                (stop.moment, stop.in_order) = (Some(moment), in_order);
            }
        }
    }
}

/// The values that `steps` write to their own registers.
fn written(steps: &[Step]) -> SecondaryMap<Value, bool> {
    let mut written = SecondaryMap::new();
    for step in steps {
        if let Step::Set(access) | Step::Tee(access) = step {
            written[access.value] |= !access.is_copy;
        }
    }
    written
}

fn arrivals(func: &Function, code: &StackCode, homes: &[(Value, Reg)]) -> Vec<(Block, Reg, Value)> {
    let (uses, set_by_block) = (use_counts(func), written(&code.steps));
    let mut reg_of = func.value_map(None);
    for &(value, reg) in homes.iter().filter(|home| uses[home.0] > 0 && !set_by_block[home.0]) {
        reg_of[value] = Some(reg);
    }
    let blocks = func.blocks().filter(|&block| block != func.entry());
    let params = blocks.flat_map(|block| func[block].params.iter().map(move |&it| (block, it)));
    params.filter_map(|(block, param)| Some((block, reg_of[param]?, param))).collect()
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
