//! `jump-thread`: sends an edge past a branch whose outcome it decides.
//!
//! ```text
//! a:      jump m(0)                 a:      jump no
//! b:      jump m(%x)         =>     b:      jump m(%x)
//! m(%c):  br_if %c, yes, no         m(%c):  br_if %c, yes, no
//! ```
//!
//! The edge gets its own copy of whatever else the skipped block does. Every new path is an old one
//! less that block, so only its dominance is lost: [`Repair`] mends the uses of its values, and
//! reducibility is at stake only if it heads a loop. Go's dispatcher does. There an edge is threaded
//! only if it comes from inside the loop and then leads forward in one fixed topological order, or
//! back to a block that dominates it. Linear: each edge looks through a bounded number of blocks.

mod arrival;
pub(super) mod repair;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::arrival::{MOST_INSTS, Results};
use self::repair::Repair;
use crate::analysis::cost::{self, BRANCH, Bytes, LABEL, LOCAL};
use crate::analysis::facts::Facts;
use crate::analysis::{Cfg, EdgeRef, Uses, position_in};
use crate::ir::{Block, Cursor, Edge, Function, Op, Value, Values};
use crate::passes::{Changed, Context, Pass};

/// How many blocks in a row one edge may be sent past.
const MOST_HOPS: u8 = 4;
/// How many more arguments an edge may come to have.
const MOST_NEW_ARGUMENTS: usize = 64;

pub const PASS: Pass =
    Pass::function("jump-thread", "Send an edge past a branch that it decides", run)
        .preserving_summaries();

fn run(func: &mut Function, context: &mut Context<'_>) -> Changed {
    let (module, cfg) = (context.module, context.cfg(func));
    let merges_and_branches = |&block: &Block| {
        cfg.incoming(block).len() > 1 && matches!(func.terminator_op(block), Op::BrIf | Op::BrTable)
    };
    if !cfg.reverse_postorder().iter().any(merges_and_branches) {
        return Changed::NOTHING;
    }
    let mut pass = Threader {
        facts: Facts::new(module, func),
        positions: func.value_map(0),
        func: Cursor::new(module, func),
        context,
        cfg: &cfg,
        users: None,
        order: None,
        arrivals: FxHashMap::default(),
        settled: SecondaryMap::new(),
        repair: Repair::default(),
    };
    let mut changed = Changed::NOTHING;
    for &block in cfg.reverse_postorder() {
        changed |= pass.thread_through(block);
    }
    let repair = std::mem::take(&mut pass.repair);
    drop(pass);
    repair.finish(func, context);
    changed
}

struct Threader<'a, 'm> {
    func: Cursor<'a>,
    context: &'a mut Context<'m>,
    cfg: &'a Cfg,
    facts: Facts<'a>,
    positions: SecondaryMap<Value, u32>,
    /// The uses in the function as it came in, found once some edge can be threaded.
    users: Option<Uses>,
    order: Option<SecondaryMap<Block, u32>>,
    /// The edges that threading has led to a block, and how many blocks each has passed.
    arrivals: FxHashMap<Block, Vec<(EdgeRef, u8)>>,
    /// The blocks that the analyses no longer describe well enough to thread through them.
    settled: SecondaryMap<Block, bool>,
    repair: Repair,
}

/// An incoming edge that decides the branch.
struct Thread {
    edge: EdgeRef,
    hops: u8,
    exit: usize,
    results: Results,
    /// The instructions that must still run.
    copied: Values,
    gain: Bytes,
}

/// A value that is used beyond its block.
#[derive(Clone, Copy)]
struct LiveOut {
    value: Value,
    /// The one edge behind which all those uses lie, if there is one.
    behind: Option<usize>,
}

impl LiveOut {
    fn reaches(self, exit: usize) -> bool {
        self.behind.is_none_or(|only| only == exit)
    }
}

impl Threader<'_, '_> {
    fn thread_through(&mut self, block: Block) -> Changed {
        let func = &self.func;
        let is_branch = matches!(func.terminator_op(block), Op::BrIf | Op::BrTable);
        if !is_branch || func[block].insts().len() > MOST_INSTS || self.settled[block] {
            return Changed::NOTHING;
        }
        let later = self.arrivals.remove(&block).unwrap_or_default();
        let incoming = self.cfg.incoming(block).len() + later.len();
        if incoming < 2 || func[block].insts().iter().any(|&inst| func.results(inst).len() > 1) {
            return Changed::NOTHING;
        }
        let mut threads = self.decided_edges(block, later);
        threads.retain(|thread| self.is_safe(block, thread));
        if threads.is_empty() {
            return Changed::NOTHING;
        }
        let Some(live_outs) = self.live_outs(block) else { return Changed::NOTHING };
        threads.iter_mut().for_each(|thread| self.estimate(block, &live_outs, thread));

        let all = self.gain(block, incoming, &threads);
        let (mut chosen, costly): (Vec<_>, _) = threads.into_iter().partition(|t| t.gain >= 0);
        let best = self.gain(block, incoming, &chosen);
        if all > best {
            chosen.extend(costly);
        }
        if all.max(best) <= 0 {
            return Changed::NOTHING;
        }
        chosen.into_iter().fold(Changed::NOTHING, |changed, thread| {
            self.apply(block, &live_outs, &thread);
            changed | Changed::CONTROL_FLOW
        })
    }

    fn decided_edges(&mut self, block: Block, later: Vec<(EdgeRef, u8)>) -> Vec<Thread> {
        let func = &self.func;
        for list in [&func[block].params[..], func[block].insts()] {
            (0..).zip(list).for_each(|(position, &value)| self.positions[value] = position);
        }
        let is_header = self.cfg.is_loop_header(block);
        let original = self.cfg.incoming(block).iter();
        let original =
            original.filter(|edge| !is_header || self.cfg.is_back_edge(edge.from, block));
        let later = later.into_iter().filter(|&(_, hops)| !is_header && hops < MOST_HOPS);
        let decide = |(edge, hops)| {
            let (exit, results) =
                arrival::follow(func, self.cfg, &mut self.facts, &self.positions, edge)?;
            Some(Thread { edge, hops, exit, results, copied: Values::new(), gain: 0 })
        };
        original.map(|&edge| (edge, 0)).chain(later).filter_map(decide).collect()
    }

    /// Whether the graph stays reducible, and its size linear.
    fn is_safe(&mut self, block: Block, thread: &Thread) -> bool {
        let (from, exit) = (thread.edge.from, &self.func[block].edges()[thread.exit]);
        if exit.args.len() > self.func[block].params.len() + MOST_NEW_ARGUMENTS {
            return false;
        }
        if !self.cfg.is_loop_header(block) {
            return true;
        }
        let order = self.order.get_or_insert_with(|| {
            let mut numbers = self.func.block_map(0);
            (0..)
                .zip(self.cfg.topological_order(&self.func))
                .for_each(|(n, block)| numbers[block] = n);
            numbers
        });
        let closes_loop = self.context.dominators(&self.func).dominates(exit.target, from);
        exit.target != block && (order[from] < order[exit.target] || closes_loop)
    }

    /// The block's values that other blocks use, unless one of those is a pad.
    fn live_outs(&mut self, block: Block) -> Option<Vec<LiveOut>> {
        // The first edit comes after the first call, so both describe the function as it came in.
        let dominators = self.context.dominators(&self.func);
        let all_users = self.users.get_or_insert_with(|| Uses::compute(&self.func));
        let data = &self.func[block];
        let arms = if data.edges().len() == 2 { 0..2 } else { 0..0 };
        let mut live_outs = Vec::new();
        for &value in data.params.iter().chain(data.insts()) {
            let users =
                || all_users[value].iter().map(|used| used.block).filter(|&user| user != block);
            if users().any(|user| self.func.is_pad(user)) {
                return None;
            }
            let holds_all = |&index: &usize| {
                let arm = data.edges()[index].target;
                self.cfg.incoming(arm).len() == 1
                    && users().all(|user| dominators.dominates(arm, user))
            };
            if users().next().is_some() {
                live_outs.push(LiveOut { value, behind: arms.clone().find(holds_all) });
            }
        }
        Some(live_outs)
    }

    /// Finds what the edge must still compute, and what it saves by itself.
    fn estimate(&self, block: Block, live_outs: &[LiveOut], thread: &mut Thread) {
        let (func, data) = (&self.func, &self.func[block]);
        let mut needed: SmallVec<[bool; 32]> =
            SmallVec::from_elem(false, data.params.len() + data.insts().len());
        let need = |needed: &mut [bool], value| {
            if let Some(number) = self.number(block, value) {
                needed[number] = true;
            }
        };
        let needed_after = live_outs.iter().filter(|live_out| live_out.reaches(thread.exit));
        needed_after.for_each(|live_out| need(&mut needed, live_out.value));
        data.edges()[thread.exit].args.iter().for_each(|&arg| need(&mut needed, arg));
        for (position, &inst) in data.insts().iter().enumerate().rev() {
            let is_needed = needed[data.params.len() + position];
            if let Some(constant) = thread.results[position] {
                thread.gain -= Bytes::from(is_needed) * (cost::constant(constant) + LOCAL);
            } else if is_needed || !self.context.module.effects(func, inst).is_erasable() {
                func.args(inst).iter().for_each(|&arg| need(&mut needed, arg));
                thread.copied.insert(0, inst);
                thread.gain -= self.size(block, inst) + Bytes::from(is_needed) * LOCAL;
            }
        }
        let passed = thread.edge.get(func).args.iter().zip(&data.params).zip(needed);
        let dropped = passed.filter(|&(_, is_needed)| !is_needed);
        thread.gain +=
            dropped.map(|((&arg, &param), _)| cost::copy(func, arg, param)).sum::<Bytes>();
        let from = thread.edge.from;
        if func.terminator_op(from) == Op::Jump && func.next_block(from) == Some(block) {
            thread.gain -= BRANCH;
        }
        thread.gain += self.context.costs().branch_worth();
    }

    /// Counts through the block's parameters, then its instructions.
    fn number(&self, block: Block, value: Value) -> Option<usize> {
        let data = &self.func[block];
        position_in(&data.params, &self.positions, value).or_else(|| {
            Some(data.params.len() + position_in(data.insts(), &self.positions, value)?)
        })
    }

    /// An instruction of `block` with the operands that are not on the stack.
    fn size(&self, block: Block, inst: Value) -> Bytes {
        let is_pushed = |&&arg: &&Value| !self.func[block].insts().contains(&arg);
        let operands = self.func.args(inst).iter().filter(is_pushed);
        cost::instruction(&self.func, inst)
            + operands.map(|&a| cost::push(&self.func, a)).sum::<Bytes>()
    }

    /// What threading these edges saves together, with the labels that come and go.
    fn gain(&self, block: Block, incoming: usize, threads: &[Thread]) -> Bytes {
        if threads.is_empty() {
            return 0;
        }
        let data = &self.func[block];
        let remaining = incoming - threads.len();
        let mut gain: Bytes = threads.iter().map(|thread| thread.gain).sum();
        gain += match remaining {
            0 => {
                LABEL
                    + cost::OPERATOR
                    + data.all_insts().map(|inst| self.size(block, inst)).sum::<Bytes>()
            }
            1 => LABEL + LOCAL * Bytes::from(!data.params.is_empty()),
            _ => 0,
        };
        if self.func.terminator_op(block) == Op::BrIf {
            for (exit, edge) in data.edges().iter().enumerate() {
                let arriving = threads.iter().filter(|thread| thread.exit == exit).count();
                if self.cfg.incoming(edge.target).len() == 1 && arriving + remaining.min(1) > 1 {
                    gain -= LABEL;
                }
            }
        }
        gain
    }

    /// Leads the edge to a new block that does what `block` would, and then jumps on.
    fn apply(&mut self, block: Block, live_outs: &[LiveOut], thread: &Thread) {
        let copy = self.func.add_block_after(thread.edge.from);
        self.func.note_bypass(block);
        self.func.goto_end(thread.edge.from);
        self.func.continue_in(copy);
        let edge = thread.edge.get_mut(&mut self.func);
        edge.target = copy;
        let mut substitutes = std::mem::take(&mut edge.args);
        let translate = |this: &Self, substitutes: &[Value], value: Value| {
            this.number(block, value).map_or(value, |number| substitutes[number])
        };
        for (position, result) in thread.results.iter().enumerate() {
            let inst = self.func[block].insts()[position];
            let substitute = if let Some(constant) = *result {
                self.func.constant(constant)
            } else if thread.copied.contains(&inst) {
                let args = self.func.args(inst).iter();
                let args: Values = args.map(|&arg| translate(self, &substitutes, arg)).collect();
                self.func.insert_copy(None, inst, &args)
            } else {
                inst
            };
            substitutes.push(substitute);
        }
        for live_out in live_outs.iter().filter(|live_out| live_out.reaches(thread.exit)) {
            let substitute = translate(self, &substitutes, live_out.value);
            self.repair.redefine(&mut self.func, live_out.value, block, substitute);
        }
        let exit = &self.func[block].edges()[thread.exit];
        let args: Values =
            exit.args.iter().map(|&arg| translate(self, &substitutes, arg)).collect();
        let target = exit.target;
        self.func.jump(copy, Edge::new(target, &args));

        self.settled[thread.edge.from] = true;
        self.settled[target] |= self.cfg.is_loop_header(block);
        let onward = (EdgeRef { from: copy, index: 0 }, thread.hops + 1);
        self.arrivals.entry(target).or_default().push(onward);
    }
}
