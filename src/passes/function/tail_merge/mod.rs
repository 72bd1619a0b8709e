//! `tail-merge`: keeps one copy of the code with which several blocks end.
//!
//! ```text
//! a:  call $log(1)              a:      jump m(1)
//!     jump next          =>     b:      jump m(2)
//! b:  call $log(2)              m(%n):  call $log(%n)
//!     jump next                         jump next
//! ```
//!
//! Blocks are grouped by terminator and targets, and a group that does not pay as a whole is split by
//! the next instruction up, as in a trie. Exact matches go first, then those that need parameters.
//!
//! The blocks of a group share their successors, and each edge is a back edge in all or in none. So
//! they lie in the same loops, which keeps the graph reducible, and none dominates a successor, so no
//! other block uses the values that move. A work budget keeps the time linear.

mod hoist;
mod merged_operand;
mod suffix;

use std::hash::{Hash, Hasher};

use cranelift_entity::SecondaryMap;

use self::suffix::{Tails, inst_at, is_movable, operands};
use super::simplify_cfg;
use crate::analysis::Cfg;
use crate::analysis::cost::{BRANCH, Bits, Bytes, Costs, LABEL, OPERATOR};
use crate::hash::PortableHasher;
use crate::ir::{Block, Cursor, Edge, FuncId, Function, Op, Value};
use crate::passes::{Changed, Context, Pass, Remark, Remarker};

/// How many times each value may be looked at in one round.
const WORK_PER_VALUE: usize = 8;
/// Joining merged blocks can make more of them alike. That is done this often in one run.
const ROUNDS: usize = 3;

/// What an arm saves when it moves out whole: a `br_if` takes the place of `if`, `br` and `end`.
const WHOLE_BLOCK: Bytes = LABEL;

pub const PASS: Pass =
    Pass::function("tail-merge", "Share the code with which blocks end or begin", run)
        .preserving_summaries();

fn run(func: &mut Function, context: &mut Context<'_>) -> Changed {
    if func[func.entry()].edges().is_empty() {
        return Changed::NOTHING;
    }
    let mut changed = hoist::hoist_prefixes(func, context);
    context.tidy(func, changed);
    let moved = merged_operand::move_past_merges(func, context);
    context.tidy(func, moved);
    changed |= moved;
    for number in 1..=ROUNDS {
        let cfg = context.cfg(func);
        let mut merger = Merger::new(Cursor::new(context.module, func), &cfg, context.costs());
        merger.remarks =
            context.settings.remarks.of(PASS.name, context.module).map(|it| (it, context.id));
        merger.merge_all(Likeness::Exact);
        if !context.costs().favour_speed() {
            merger.merge_all(Likeness::Operators);
        }
        let Merger { changed: round, emptied, work, .. } = merger;
        drop(merger);
        if work == 0 {
            context.note_budget_hit();
        }
        changed |= round;
        if !emptied || number == ROUNDS {
            break;
        }
        context.tidy(func, round);
        let cleaned = simplify_cfg::run(func, context);
        context.tidy(func, cleaned);
    }
    changed
}

/// How much instructions must have in common to stay in one group.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Likeness {
    Exact,
    Operators,
}

struct Merger<'a> {
    func: Cursor<'a>,
    cfg: &'a Cfg,
    costs: Costs,
    positions: SecondaryMap<Value, u32>,
    /// Source order. A shared block has the rank of the block that it follows.
    rank: SecondaryMap<Block, u32>,
    /// For a shared block: the block of the original graph whose terminator it took.
    original: SecondaryMap<Block, Option<Block>>,
    incoming: SecondaryMap<Block, u32>,
    work: usize,
    changed: Changed,
    /// Whether some block moved out whole.
    emptied: bool,
    remarks: Option<(Remarker<'a>, FuncId)>,
}

impl<'a> Merger<'a> {
    fn new(func: Cursor<'a>, cfg: &'a Cfg, costs: Costs) -> Merger<'a> {
        let (mut rank, mut incoming) = (func.block_map(0), func.block_map(0));
        for (number, block) in (0..).zip(func.blocks()) {
            rank[block] = number;
            incoming[block] = cfg.incoming(block).len() as u32;
        }
        let (work, original) = (WORK_PER_VALUE * func.value_count(), SecondaryMap::new());
        let (positions, changed) = (func.value_map(0), Changed::NOTHING);
        Merger {
            func,
            cfg,
            costs,
            positions,
            rank,
            original,
            incoming,
            work,
            changed,
            emptied: false,
            remarks: None,
        }
    }

    fn tails<'b>(&'b self, blocks: &'b [Block]) -> Tails<'b> {
        Tails { func: &self.func, positions: &self.positions, blocks }
    }

    fn merge_all(&mut self, likeness: Likeness) {
        let candidates: Vec<_> =
            self.func.blocks().filter(|&block| self.is_candidate(block)).collect();
        if candidates.len() < 2 {
            return;
        }
        let mut pending = Vec::new();
        self.offer(candidates, likeness, &mut pending);
        while let Some((mut group, agreed)) = pending.pop() {
            group.retain(|&block| self.incoming[block] > 0);
            let Some(&first) = group.first() else { continue };
            group.retain(|&block| self.ends_alike(block, first));
            if group.len() < 2 || self.work == 0 {
                continue;
            }
            // An exact group is followed down for as long as it holds together.
            let mut depth = agreed + 1;
            while self.tails(&group).agree_at(depth) && self.hash_alike(&group, depth, likeness) {
                depth += 1;
            }
            let looked_at = depth + operands(&self.func, first, 0).count();
            self.work = self.work.saturating_sub(group.len() * looked_at);
            let overhead = self.overhead(&group);
            let (cut, gain) = self.tails(&group).best_cut(self.costs, depth, overhead);
            self.tell(&group, depth, cut, gain);
            if let Some(cut) = cut {
                self.merge(&group, cut);
                let above = group.iter().filter_map(|&block| self.bypass(block)).collect();
                self.offer(above, likeness, &mut pending);
                group.retain(|&block| self.incoming[block] > 0);
                self.split(group.into_iter(), 0, likeness, &mut pending);
            } else {
                self.split(group.into_iter(), depth, likeness, &mut pending);
            }
        }
    }

    /// Says what becomes of blocks that agree down to `depth`, unless that is only their terminator.
    #[inline]
    fn tell(&self, group: &[Block], depth: usize, cut: Option<usize>, gain: Option<Bits>) {
        let Some((remarker, id)) = self.remarks.filter(|_| cut.is_some() || depth > 1) else {
            return;
        };
        let remark = match (cut, gain) {
            (Some(_), _) => Remark::applied("merged", "blocks that end alike share their code"),
            (None, Some(_)) => {
                Remark::missed("costly", "blocks end alike, but sharing saves nothing")
            }
            (None, None) => Remark::missed(
                "pinned",
                "blocks end alike, but differ in what cannot be a parameter",
            ),
        };
        let shared = cut.unwrap_or(depth - 1);
        let remark = remark.with("blocks", group.len()).with("instructions", shared + 1);
        let remark = gain.into_iter().fold(remark, |remark, gain| remark.with("gain_bits", gain));
        let first = inst_at(&self.func, group[0], shared);
        remarker.add(id, remark.at(first.and_then(|inst| self.func.source(inst))));
    }

    /// Adds the groups among `blocks`, which are in no group yet.
    fn offer(
        &mut self,
        blocks: Vec<Block>,
        likeness: Likeness,
        pending: &mut Vec<(Vec<Block>, usize)>,
    ) {
        for &block in &blocks {
            let insts = (0..).zip(self.func[block].insts());
            insts.for_each(|(position, &inst)| self.positions[inst] = position);
        }
        self.split(blocks.into_iter(), 0, likeness, pending);
    }

    /// If the branch above a block that has moved out whole can be led to merges on both sides, does so and
    /// returns it. It may now be like the branches above the others, so a whole region merges in one round.
    fn bypass(&mut self, block: Block) -> Option<Block> {
        let only_edge = |block: Block| match *self.cfg.incoming(block) {
            [edge] if self.incoming[block] == 1 && self.original[block].is_none() => Some(edge),
            _ => None,
        };
        let above = only_edge(block)?.from;
        let is_shell = |arm: Block| {
            let data = &self.func[arm];
            only_edge(arm).is_some()
                && data.insts().is_empty()
                && data.params.is_empty()
                && self.func.terminator_op(arm) == Op::Jump
                && self.original[data.edges()[0].target].is_some()
                && self.incoming[data.edges()[0].target] > 1
        };
        let (Op::BrIf, [yes, no]) = (self.func.terminator_op(above), self.func[above].edges())
        else {
            return None;
        };
        let arms = [yes.target, no.target].map(|arm| (arm, is_shell(arm)));
        if !arms.iter().all(|&(arm, is_shell)| is_shell || self.incoming[arm] > 1) {
            return None;
        }
        for (index, (arm, _)) in arms.into_iter().enumerate().filter(|(_, arm)| arm.1) {
            let likely = self.func[above].edges()[index].likely;
            let onward = Edge { likely, ..self.func[arm].edges()[0].clone() };
            self.func.edit_terminator(above, |func| func[above].terminator.edges[index] = onward);
            self.incoming[arm] = 0;
        }
        Some(above)
    }

    fn is_candidate(&self, block: Block) -> bool {
        let edges = self.func[block].edges();
        match self.func.terminator_op(block) {
            _ if self.incoming[block] == 0 => false,
            Op::Jump | Op::BrIf => edges.iter().all(|edge| self.incoming[edge.target] > 1),
            // A `rethrow` must stay inside its handler.
            op => edges.is_empty() && op != Op::Rethrow,
        }
    }

    fn is_back_edge(&self, from: Block, to: Block) -> bool {
        self.original[to].is_none()
            && self.cfg.is_back_edge(self.original[from].unwrap_or(from), to)
    }

    /// The targets of `block`, and whether the edge to each closes a loop.
    fn targets(&self, block: Block) -> impl Iterator<Item = (Block, bool)> + '_ {
        let edges = self.func[block].edges().iter();
        edges.map(move |edge| (edge.target, self.is_back_edge(block, edge.target)))
    }

    fn ends_alike(&self, a: Block, b: Block) -> bool {
        let shape = |block| {
            (self.func.terminator_op(block), self.func.imm(self.func[block].terminator.inst))
        };
        shape(a) == shape(b) && self.targets(a).eq(self.targets(b))
    }

    fn hash(&self, block: Block, depth: usize, likeness: Likeness) -> Option<u64> {
        let func = &*self.func;
        let inst = inst_at(func, block, depth).filter(|&inst| is_movable(func, inst))?;
        let mut hasher = PortableHasher::default();
        (func.op(inst), func.imm(inst), func.ty(inst)).hash(&mut hasher);
        if depth == 0 {
            self.targets(block).for_each(|target| target.hash(&mut hasher));
        }
        if likeness == Likeness::Exact {
            for value in operands(func, block, depth) {
                self.tails(&[]).depth_of(block, value).ok_or(value).hash(&mut hasher);
            }
        }
        Some(hasher.finish())
    }

    fn hash_alike(&self, group: &[Block], depth: usize, likeness: Likeness) -> bool {
        let hash = |&block: &Block| self.hash(block, depth, likeness);
        likeness == Likeness::Operators || group[1..].iter().all(|b| hash(b) == hash(&group[0]))
    }

    /// Adds the groups of blocks that look the same at `depth`, each in source order.
    fn split(
        &self,
        blocks: impl Iterator<Item = Block>,
        depth: usize,
        likeness: Likeness,
        pending: &mut Vec<(Vec<Block>, usize)>,
    ) {
        let key = |block| Some((self.hash(block, depth, likeness)?, self.rank[block], block));
        let mut keyed: Vec<_> = blocks.filter_map(key).collect();
        keyed.sort_unstable();
        let mut groups: Vec<_> =
            keyed.chunk_by(|a, b| a.0 == b.0).filter(|g| g.len() > 1).collect();
        groups.sort_unstable_by_key(|group| (group[0].1, group[0].2));
        pending.extend(groups.iter().map(|group| (group.iter().map(|k| k.2).collect(), depth)));
    }

    /// What the jumps to a shared block cost, as a function of how deep it is cut.
    fn overhead(&self, group: &[Block]) -> impl Fn(usize) -> Bytes + use<> {
        let (func, count) = (&*self.func, group.len() as Bytes);
        let takes_over = |edge: &Edge| self.incoming[edge.target] == count as u32;
        let freed = func[group[0]].edges().iter().filter(|&edge| takes_over(edge)).count() as Bytes;
        let are_arms = self.are_arms(group);
        let base = match func.terminator_op(group[0]) {
            Op::Jump => LABEL * (1 - freed),
            // The join needs no label, and an `else` takes the place of the jump.
            _ if are_arms => 0,
            _ => LABEL * (1 - freed) + BRANCH * (count - 1),
        };
        // A block that moves out whole is reached by its predecessors' own branches.
        let lengths = group.iter().map(|&block| func[block].insts().len());
        let shortest = lengths.clone().min().unwrap_or(0);
        let whole = lengths.filter(|&length| length == shortest).count() as Bytes;
        move |depth| match depth {
            0 if are_arms && base == 0 => OPERATOR,
            _ if depth == shortest => base - whole.min(count - 1) * WHOLE_BLOCK,
            _ => base,
        }
    }

    /// Whether `group` is the two arms of one branch.
    fn are_arms(&self, group: &[Block]) -> bool {
        let above = |&block: &Block| match *self.cfg.incoming(block) {
            [edge] if self.func.terminator_op(edge.from) == Op::BrIf => Some(edge.from),
            _ => None,
        };
        matches!(group, [a, b] if above(a).is_some() && above(a) == above(b))
    }

    fn merge(&mut self, group: &[Block], depth: usize) {
        let last = group[group.len() - 1];
        let shared = self.tails(group).plan(depth).apply(&mut self.func, group, last);
        self.rank[shared] = self.rank[last];
        self.original[shared] = self.original[group[0]].or(Some(group[0]));
        self.incoming[shared] = group.len() as u32;
        for edge in self.func[shared].edges() {
            self.incoming[edge.target] -= group.len() as u32 - 1;
        }

        self.emptied |= group.iter().any(|&block| self.func[block].insts().is_empty());
        self.changed |= Changed::CONTROL_FLOW;
    }
}
