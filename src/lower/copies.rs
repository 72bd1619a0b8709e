//! Finds the cheapest place for each move that coalescing left.
//!
//! A move needs no code if the register already holds the value: a zero since entry, or an earlier
//! copy. Otherwise one copy above several edges can serve them all, and a `tee` beside a step that
//! has the value on the stack is half the size of a `get` and a `set`. Each of these stretches the
//! register's live range, so each is checked by walking back from the edges, under a work budget.
//! What is left goes on the edge itself.

use cranelift_entity::SecondaryMap;

use super::coalesce::Classes;
use super::code::{Reg, StackCode, Step};
use super::liveness::Liveness;
use super::moves::Move;
use super::prepare::Prepared;
use super::schedule::Registers;
use crate::analysis::ranges::Span;
use crate::ir::{Block, Function, Op, Value};

const BUDGET_PER_BLOCK: usize = 32;
const BUDGET_FLOOR: usize = 20_000;
/// How many steps at the end of a block are searched for the value.
const LOOKBACK: usize = 64;

/// A place inside a block for a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub block: Block,
    pub before_step: u32,
    /// Whether the value is on top of the stack there.
    pub on_stack: bool,
}

/// Where the moves went. Each register here is the class that is written.
#[derive(Default)]
pub struct Copies {
    pub in_blocks: Vec<(Site, Reg, Value)>,
    pub on_edges: Vec<(Move, Reg)>,
    /// The values that a block parameter finds in their own register, with no step to show for it.
    pub read_by_edge: SecondaryMap<Value, bool>,
    pub hit_budget: bool,
}

struct Placer<'a> {
    func: &'a Function,
    prepared: &'a Prepared,
    code: &'a StackCode,
    registers: &'a Registers,
    liveness: &'a Liveness,
    classes: &'a mut Classes,
    copies: Copies,
    visited: SecondaryMap<Block, u32>,
    walk: u32,
    pending: Vec<(Block, u32)>,
    spans: Vec<Span>,
    budget: usize,
}

pub fn place(
    func: &Function,
    prepared: &Prepared,
    code: &StackCode,
    registers: &Registers,
    liveness: &Liveness,
    classes: &mut Classes,
    moves: &[Move],
) -> Copies {
    let read_by_edge = if moves.is_empty() { SecondaryMap::new() } else { func.value_map(false) };
    let mut copies = Copies { read_by_edge, ..Copies::default() };
    let mut left = Vec::new();
    for &step in moves {
        let target = classes.of_slot(registers.of_value[step.param].unwrap());
        if registers.of_value[step.arg].map(|reg| classes.of(reg)) == Some(target) {
            copies.read_by_edge[step.arg] = true;
        } else {
            left.push((step, target));
        }
    }
    left.sort_by_key(|&(step, target)| (target, step.arg));
    let mut placer = Placer {
        func,
        prepared,
        code,
        registers,
        liveness,
        classes,
        copies,
        visited: SecondaryMap::new(),
        walk: 0,
        pending: Vec::new(),
        spans: Vec::new(),
        budget: BUDGET_FLOOR + BUDGET_PER_BLOCK * func.block_count(),
    };
    for group in left.chunk_by(|a, b| (a.1, a.0.arg) == (b.1, b.0.arg)) {
        placer.place_group(group);
    }
    Copies { hit_budget: placer.budget == 0, ..placer.copies }
}

impl Placer<'_> {
    /// Places moves of one value to one class.
    fn place_group(&mut self, group: &[(Move, Reg)]) {
        let value = group[0].0.arg;
        let mut may_be_there = self.is_zero(value) || self.func.op(value) == Op::Param;
        let mut rest = group;
        while let Some(&first) = rest.first() {
            let mut served = usize::from(may_be_there && self.stretch(&rest[..1], None));
            let whole = if rest.len() == group.len() && rest.len() > 2 { rest.len() } else { 0 };
            for count in [whole, 2, 1] {
                if served == 0 && (1..=rest.len()).contains(&count) && self.hoist(&rest[..count]) {
                    (served, may_be_there) = (count, true);
                }
            }
            if served == 0 {
                self.copies.on_edges.push(first);
            }
            rest = &rest[served.max(1)..];
        }
    }

    fn is_zero(&self, value: Value) -> bool {
        self.func.as_const(value).is_some_and(|constant| constant.is_zero())
    }

    /// Tries to serve all of `moves` with one copy that costs less than putting them on their edges.
    fn hoist(&mut self, moves: &[(Move, Reg)]) -> bool {
        let (first, value) = (moves[0].0, moves[0].0.arg);
        let mut block = first.edge.from;
        for (step, _) in moves {
            while !self.prepared.dominators.dominates(block, step.edge.from) {
                let Some(left) = self.budget.checked_sub(1) else { return false };
                self.budget = left;
                block = self.prepared.dominators.parent(block).expect("the entry dominates all");
            }
        }
        if self.func.is_pad(block) {
            return false;
        }

        let points = &self.liveness.points;
        let definition = self.registers.of_value[value].map(|reg| self.liveness.definitions[reg]);
        // A `tee` would change the type that a reference has on the stack.
        let can_tee = !self.func.ty(value).is_reference();
        let at_definition =
            definition.filter(|&(home, point)| can_tee && point != points.start(home));
        let at_definition = at_definition.map(|(block, point)| Site {
            block,
            before_step: (point - points.gap_before(block, 0)) / 2,
            on_stack: true,
        });
        let edge_is_free =
            moves.len() == 1 && (first.before_throw || self.func.terminator_op(block) == Op::Jump);
        let plain = [self.code.blocks[block].exit_start, self.code.of(block).len() as u32].map(
            |before_step| {
                let point = points.gap_before(block, before_step as usize);
                let exists =
                    definition.is_none_or(|(home, defined)| home != block || defined < point);
                (exists && !edge_is_free).then_some(Site { block, before_step, on_stack: false })
            },
        );
        let sites = [self.last_push(block, value).filter(|_| can_tee), at_definition]
            .into_iter()
            .chain(plain);
        sites.flatten().any(|site| self.stretch(moves, Some(site)))
    }

    fn last_push(&self, block: Block, value: Value) -> Option<Site> {
        let mut steps = self.code.of(block).iter().enumerate().rev().take(LOOKBACK);
        let (index, _) = steps.find(|(_, step)| match **step {
            Step::Get(access) | Step::Tee(access) => access.value == value,
            step => step == Step::Const(value),
        })?;
        Some(Site { block, before_step: index as u32 + 1, on_stack: true })
    }

    /// If, with a copy at `site`, the class would hold the value on every path to the edges of
    /// `moves`, makes it so.
    fn stretch(&mut self, moves: &[(Move, Reg)], site: Option<Site>) -> bool {
        let (value, class) = (moves[0].0.arg, moves[0].1);
        let (points, ranges) = (&self.liveness.points, &self.classes.ranges[class]);
        let copy =
            site.map(|site| (site.block, points.gap_before(site.block, site.before_step as usize)));
        self.walk += 1;
        self.spans.clear();
        self.pending.clear();
        self.pending.extend(moves.iter().map(|(Move { edge, before_throw, .. }, _)| {
            (
                edge.from,
                if *before_throw { points.before_throw(edge.from) } else { points.end(edge.from) },
            )
        }));
        let mut copy_is_read = false;
        while let Some((block, end)) = self.pending.pop() {
            let Some(left) = self.budget.checked_sub(1) else { return false };
            self.budget = left;
            let copied_at = copy.filter(|copy| copy.0 == block).map(|copy| copy.1);
            let start = copied_at.unwrap_or(points.start(block));
            match ranges.last_within(start, end) {
                Some(last) if last.value != value => return false,
                Some(last) => {
                    self.spans.push(Span { end, ..last });
                    continue;
                }
                None => self.spans.push(Span { start, end, value }),
            }
            if copied_at.is_some() {
                copy_is_read = true;
                continue;
            }
            if block == self.func.entry() && !self.is_zero(value) {
                return false;
            }
            for edge in self.prepared.cfg.incoming(block) {
                if std::mem::replace(&mut self.visited[edge.from], self.walk) != self.walk {
                    self.pending.push((edge.from, points.end(edge.from)));
                }
            }
        }

        let ranges = &mut self.classes.ranges[class];
        self.budget = self.budget.saturating_sub(self.spans.len() * ranges.spans().len() / 1024);
        self.spans.iter().for_each(|&span| ranges.insert(span));
        self.copies
            .in_blocks
            .extend(site.filter(|_| copy_is_read).map(|site| (site, class, value)));
        true
    }
}
