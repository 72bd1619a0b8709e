//! Finds which local holds each labelled value at each stop, once the locals are final.
//!
//! A value stays in its local until that is overwritten, but after its last use it could be stale if a
//! pass copied part of a loop, repaired only the real uses, and did not say so. To be safe, a
//! value outlasts its uses only if it is computed at most once in a call.

use cranelift_entity::SecondaryMap;

use super::check::Evidence;
use super::code::{Reg, Step};
use super::track::{Holding, Kind, Track};
use crate::analysis::contents::{Content, Contents};
use crate::analysis::{Cfg, Liveness, use_counts};
use crate::ir::trail::{Frame, Label, Site};
use crate::ir::{Block, Function, Op, Value};

/// What must be kept from the stages, besides the [`Evidence`].
pub struct Homes {
    /// The register of each value that has one, once they are coalesced.
    pub registers: Vec<(Value, Reg)>,
    /// The values that are still written to their registers in the final code.
    pub written: SecondaryMap<Value, bool>,
}

/// The values that `steps` write to their own registers.
pub fn written(steps: &[Step]) -> SecondaryMap<Value, bool> {
    let mut written = SecondaryMap::new();
    for step in steps {
        if let Step::Set(access) | Step::Tee(access) = step {
            written[access.value] |= !access.is_copy;
        }
    }
    written
}

/// Fills in the moments and the holdings of `track`, unless that is too much work.
pub fn find(track: &mut Track, evidence: &Evidence, homes: &Homes) -> Option<()> {
    let Evidence { func, code, locals, .. } = evidence;
    // A copy counts as unknown, so that no value is in two locals.
    let write = |step: &Step| match *step {
        Step::Set(access) | Step::Tee(access) => {
            let is_home = !access.is_copy && homes.written[access.value];
            Some((locals.of_reg[access.reg]?, Content::from(is_home.then_some(access.value))))
        }
        _ => None,
    };
    let writes_of = |block| code.of(block).iter().filter_map(write).map(move |w| (block, w));
    let writes: Vec<_> = func.blocks().flat_map(writes_of).collect();
    let cfg = Cfg::compute(func);
    let arrivals = arrivals(evidence, homes);
    let contents = Contents::solve(func, &cfg, locals.types.len(), &arrivals, &writes)?;
    let liveness = Liveness::compute(func, &cfg)?;
    let lifetimes = lifetimes(func, &track.frames);

    let mut moments = func.value_map(None);
    let mut reordered = func.value_map(false);
    // One past the last moment that needs each value, among the blocks so far.
    let mut needed_until = func.value_map(0);
    let (mut now, mut row, mut since) = (0, Vec::new(), Vec::new());
    for &block in cfg.reverse_postorder() {
        let (steps, terminator) = (code.of(block), func[block].terminator.inst);
        let as_inst = |step: &Step| if let Step::Inst(inst) = *step { Some(inst) } else { None };
        let insts = Vec::from_iter(steps.iter().filter_map(as_inst));
        func.reordered(func[block].insts(), &insts).into_iter().for_each(|i| reordered[i] = true);
        for (moment, &inst) in (now..).zip(insts.iter().chain([&terminator])) {
            moments[inst] = Some(moment);
            func.args(inst).iter().for_each(|&arg| needed_until[arg] = moment + 1);
        }
        // Every call in a try region shares the jump out of its landing.
        if func.receive(block).is_some() && func.op(terminator) == Op::Jump {
            moments[terminator] = None;
        }
        let end = now + insts.len() as u32 + 1;
        let passed = func[block].edges().iter().flat_map(|edge| &edge.args);
        passed.chain(liveness.live_out(block)).for_each(|&value| needed_until[value] = end);

        let mut hold = |local: u32, content: Content, start: u32, end: u32| {
            let Some(value) = content.expand() else { return };
            let end = match lifetimes[value] {
                Lifetime::Unlabelled => return,
                Lifetime::WhileNeeded => end.min(needed_until[value]),
                Lifetime::UntilOverwritten => end,
            };
            track.holdings.extend((start < end).then_some(Holding {
                value,
                moments: start..end,
                local,
            }));
        };
        contents.at_start(block, &mut row);
        since.clear();
        since.resize(row.len(), now);
        for step in steps {
            now += u32::from(as_inst(step).is_some());
            if let Some((local, content)) = write(step) {
                let old = std::mem::replace(&mut row[local as usize], content);
                hold(local, old, std::mem::replace(&mut since[local as usize], now), now);
            }
        }
        (0..)
            .zip(row.iter().zip(&since))
            .for_each(|(local, (&old, &at))| hold(local, old, at, end));
        now = end;
    }
    track.holdings.sort_unstable_by_key(|holding| (holding.value, holding.moments.start));
    for stop in track.stops.iter_mut().filter(|stop| stop.kind == Kind::Action) {
        let Some(inst) = stop.inst else { continue };
        (stop.moment, stop.in_order) = (moments[inst], !reordered[inst]);
    }
    Some(())
}

/// The parameters that are in their locals when their blocks start.
fn arrivals(evidence: &Evidence, homes: &Homes) -> Vec<(Block, (u32, Value))> {
    let Evidence { func, code, locals, .. } = evidence;
    let (uses, set_by_block) = (use_counts(func), written(&code.steps));
    let mut local_of = func.value_map(None);
    for &(value, reg) in homes.registers.iter().filter(|home| uses[home.0] > 0) {
        local_of[value] = locals.of_reg[reg].filter(|_| !set_by_block[value]);
    }
    (0..).zip(func.params()).for_each(|(local, &param)| local_of[param] = Some(local));
    let params = func.blocks().flat_map(|b| func[b].params.iter().map(move |&param| (b, param)));
    params.filter_map(|(block, param)| Some((block, (local_of[param]?, param)))).collect()
}

/// For how long a debugger may look at a value.
#[derive(Clone, Copy)]
enum Lifetime {
    Unlabelled,
    WhileNeeded,
    UntilOverwritten,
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
