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
mod repair;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::arrival::{MOST_INSTS, Results};
use self::repair::Repair;
use crate::analysis::cost::{self, BRANCH, Bytes, LABEL, LOCAL};
use crate::analysis::facts::Facts;
use crate::analysis::{Cfg, EdgeRef, Lists, position_in};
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
    let mut pass = Threader {
        func: Cursor::new(module, func),
        context,
        cfg: &cfg,
        facts: Facts::new(module),
        positions: SecondaryMap::new(),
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
    /// The [`outside_users`] of the function as it came in, found once some edge can be threaded.
    users: Option<Lists<Value, Block>>,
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
struct Escape {
    value: Value,
    /// The one edge behind which all those uses lie, if there is one.
    behind: Option<usize>,
}

impl Escape {
    fn reaches(self, exit: usize) -> bool {
        self.behind.is_none_or(|only| only == exit)
    }
}

impl Threader<'_, '_> {
    fn thread_through(&mut self, block: Block) -> Changed {
        let func = &self.func;
        if !can_be_passed(func, block) || self.settled[block] {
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
        let Some(escapes) = self.escapes(block) else { return Changed::NOTHING };
        threads.iter_mut().for_each(|thread| self.appraise(block, &escapes, thread));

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
            self.apply(block, &escapes, &thread);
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
        let order = self.order.get_or_insert_with(|| topological_order(&self.func, self.cfg));
        let closes_loop = self.context.dominators(&self.func).dominates(exit.target, from);
        exit.target != block && (order[from] < order[exit.target] || closes_loop)
    }

    /// The block's values that other blocks use, unless one of those is a pad.
    fn escapes(&mut self, block: Block) -> Option<Vec<Escape>> {
        // The first edit comes after the first call, so both describe the function as it came in.
        let dominators = self.context.dominators(&self.func);
        let all_users = self.users.get_or_insert_with(|| outside_users(&self.func));
        let data = &self.func[block];
        let arms = if data.edges().len() == 2 { 0..2 } else { 0..0 };
        let mut escapes = Vec::new();
        for &value in data.params.iter().chain(data.insts()) {
            let users = || all_users[value].iter().copied();
            if users().any(|user| self.func.is_pad(user)) {
                return None;
            }
            let holds_all = |&index: &usize| {
                let arm = data.edges()[index].target;
                self.cfg.incoming(arm).len() == 1
                    && users().all(|user| dominators.dominates(arm, user))
            };
            if users().next().is_some() {
                escapes.push(Escape { value, behind: arms.clone().find(holds_all) });
            }
        }
        Some(escapes)
    }

    /// Finds what the edge must still compute, and what it saves by itself.
    fn appraise(&self, block: Block, escapes: &[Escape], thread: &mut Thread) {
        let (func, data) = (&self.func, &self.func[block]);
        let mut needed: SmallVec<[bool; 32]> =
            SmallVec::from_elem(false, data.params.len() + data.insts().len());
        let need = |needed: &mut [bool], value| {
            if let Some(number) = self.number(block, value) {
                needed[number] = true;
            }
        };
        let escaping = escapes.iter().filter(|escape| escape.reaches(thread.exit));
        escaping.for_each(|escape| need(&mut needed, escape.value));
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
            0 => LABEL + 1 + data.all_insts().map(|inst| self.size(block, inst)).sum::<Bytes>(),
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
    fn apply(&mut self, block: Block, escapes: &[Escape], thread: &Thread) {
        let copy = self.func.add_block_after(thread.edge.from);
        self.func.continue_in(copy);
        let edge = thread.edge.get_mut(&mut self.func);
        edge.target = copy;
        let mut stand_ins = std::mem::take(&mut edge.args);
        let translate = |this: &Self, stand_ins: &[Value], value: Value| {
            this.number(block, value).map_or(value, |number| stand_ins[number])
        };
        for (position, result) in thread.results.iter().enumerate() {
            let inst = self.func[block].insts()[position];
            let stand_in = if let Some(constant) = *result {
                self.func.constant(constant)
            } else if thread.copied.contains(&inst) {
                let args = self.func.args(inst).iter();
                let args: Values = args.map(|&arg| translate(self, &stand_ins, arg)).collect();
                self.func.insert_copy(None, inst, &args)
            } else {
                inst
            };
            stand_ins.push(stand_in);
        }
        for escape in escapes.iter().filter(|escape| escape.reaches(thread.exit)) {
            let stand_in = translate(self, &stand_ins, escape.value);
            self.repair.redefine(&mut self.func, escape.value, block, stand_in);
        }
        let exit = &self.func[block].edges()[thread.exit];
        let args: Values = exit.args.iter().map(|&arg| translate(self, &stand_ins, arg)).collect();
        let target = exit.target;
        self.func.jump(copy, Edge::new(target, &args));

        self.settled[thread.edge.from] = true;
        self.settled[target] |= self.cfg.is_loop_header(block);
        let onward = (EdgeRef { from: copy, index: 0 }, thread.hops + 1);
        self.arrivals.entry(target).or_default().push(onward);
    }
}

/// Whether `block` is a short one that ends in a branch.
fn can_be_passed(func: &Function, block: Block) -> bool {
    matches!(func.terminator_op(block), Op::BrIf | Op::BrTable)
        && func[block].insts().len() <= MOST_INSTS
}

/// For each value of a block that can be passed: the other blocks that use it, each once.
fn outside_users(func: &Function) -> Lists<Value, Block> {
    let mut homes = func.value_map(PackedOption::default());
    for block in func.blocks().filter(|&block| can_be_passed(func, block)) {
        let values = func[block].params.iter().chain(func[block].insts());
        values.for_each(|&value| homes[value] = block.into());
    }
    let mut latest = homes.clone();
    let mut pairs = Vec::new();
    for block in func.blocks() {
        func.for_each_use(block, |value| {
            if homes[value].expand().is_some_and(|home: Block| home != block)
                && std::mem::replace(&mut latest[value], block.into()) != block.into()
            {
                pairs.push((value, block));
            }
        });
    }
    Lists::group(func.value_count(), &pairs)
}

/// Numbers the blocks so that only back edges lead to a lower number, in source order where it can.
fn topological_order(func: &Function, cfg: &Cfg) -> SecondaryMap<Block, u32> {
    let mut numbers = func.block_map(0);
    (0..).zip(cfg.topological_order(func)).for_each(|(number, block)| numbers[block] = number);
    numbers
}
