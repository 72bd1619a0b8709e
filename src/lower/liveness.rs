//! Where each register's value is needed, found by walking back from its uses to its definition.
//! It is the walk of `analysis/liveness.rs`, on points of scheduled code, which SSA does not have.
//! The cost is the total size of the live sets. Past a work budget, ranges get no holes.

use std::ops::Range;

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::code::{Reg, StackCode, Step};
use super::prepare::Prepared;
use super::schedule::Registers;
use crate::analysis::Lists;
use crate::analysis::ranges::{Point, Ranges, Span};
use crate::ir::{Block, EdgeKind, Function};

/// Numbers the places in the code, block after block in source order.
///
/// A block starts with a point at which its parameters are set. Before each step, and after the last,
/// is a gap where a copy can go. The last point is where a pad's parameters are set before a throw.
pub struct Points(SecondaryMap<Block, (Point, Point)>);

impl Points {
    fn number(func: &Function, code: &StackCode) -> Points {
        let mut bounds = func.block_map((0, 0));
        let mut next = 0;
        for block in func.blocks() {
            bounds[block] = (next, next + 2 * code.of(block).len() as u32 + 3);
            next = bounds[block].1;
        }
        Points(bounds)
    }

    #[inline]
    pub fn start(&self, block: Block) -> Point {
        self.0[block].0
    }

    #[inline]
    pub fn gap_before(&self, block: Block, step: usize) -> Point {
        self.start(block) + 1 + 2 * step as u32
    }

    #[inline]
    pub fn before_throw(&self, block: Block) -> Point {
        self.end(block) - 1
    }

    #[inline]
    pub fn end(&self, block: Block) -> Point {
        self.0[block].1
    }
}

pub struct Liveness {
    pub points: Points,
    pub definitions: PrimaryMap<Reg, (Block, Point)>,
    pub ranges: PrimaryMap<Reg, Ranges>,
    pub hit_budget: bool,
}

const BUDGET_PER_STEP: usize = 24;
const BUDGET_FLOOR: usize = 1_000_000;

pub fn compute(
    func: &Function,
    prepared: &Prepared,
    code: &StackCode,
    registers: &Registers,
) -> Liveness {
    let points = Points::number(func, code);
    // What nothing writes is a parameter or a zero, and there from the start.
    let mut definitions: PrimaryMap<Reg, _> =
        registers.values.keys().map(|_| (func.entry(), 0)).collect();
    let mut uses = Vec::with_capacity(code.steps.len() / 2);
    for block in func.blocks() {
        for reg in func[block].params.iter().filter_map(|&param| registers.of_value[param].expand())
        {
            definitions[reg] = (block, points.start(block));
        }
        for (index, step) in code.of(block).iter().enumerate() {
            let point = points.gap_before(block, index) + 1;
            match *step {
                Step::Get(access) => uses.push((access.reg, (block, point))),
                Step::Set(access) | Step::Tee(access) => definitions[access.reg] = (block, point),
                _ => {}
            }
        }
        for (index, edge) in
            func[block].edges().iter().enumerate().filter(|(_, e)| !e.args.is_empty())
        {
            let throws = func.edge_kind(block, index) == EdgeKind::Unwind;
            let point = if throws { points.before_throw(block) } else { points.end(block) };
            let passed =
                (0..).zip(&edge.args).filter(|arg| Some(arg.0) != prepared.carried[edge.target]);
            let regs = passed.filter_map(|(_, &arg)| registers.of_value[arg].expand());
            uses.extend(regs.map(|reg| (reg, (block, point))));
        }
    }
    let uses = Lists::group(registers.values.len(), &uses);

    let mut budget = BUDGET_FLOOR + BUDGET_PER_STEP * code.steps.len();
    // For the register at hand: how far into each block it is needed, or 0.
    let mut needed_until = func.block_map(0);
    let mut touched: Vec<(Point, Block)> = Vec::new();
    let mut cycles = None;
    let mut all = PrimaryMap::with_capacity(registers.values.len());
    for (reg, &value) in &registers.values {
        let (home, defined_at) = definitions[reg];
        needed_until[home] = defined_at + 1;
        touched.push((defined_at, home));
        let mut need = |touched: &mut Vec<_>, block: Block, until: Point| {
            if needed_until[block] == 0 {
                touched.push((points.start(block), block));
            }
            needed_until[block] = needed_until[block].max(until);
        };
        uses[reg].iter().for_each(|&(block, point)| need(&mut touched, block, point));
        let mut next = 1;
        while next < touched.len() && budget > 0 {
            let incoming = prepared.cfg.incoming(touched[next].1);
            incoming.iter().for_each(|edge| need(&mut touched, edge.from, points.end(edge.from)));
            budget = budget.saturating_sub(incoming.len());
            next += 1;
        }

        let mut ranges = Ranges::default();
        if next < touched.len() {
            let cycles = cycles.get_or_insert_with(|| backward_stretches(func, &points));
            let bounds = touched.iter().map(|&(start, block)| (start, needed_until[block]));
            let (start, end) = bounds
                .fold((Point::MAX, 0), |hull, (start, end)| (hull.0.min(start), hull.1.max(end)));
            let around = |point| {
                cycles
                    .get(cycles.partition_point(|cycle| cycle.end <= point))
                    .filter(|cycle| cycle.start <= point)
            };
            let start = around(start).map_or(start, |cycle| cycle.start);
            let end = around(end - 1).map_or(end, |cycle| cycle.end);
            ranges.append(Span { start, end, value });
        }
        // The walk finds blocks in long descending runs, which the stable sort exploits.
        touched.sort_by_key(|entry| entry.0);
        for (start, block) in touched.drain(..) {
            ranges.append(Span { start, end: std::mem::take(&mut needed_until[block]), value });
        }
        all.push(ranges);
    }
    Liveness { points, definitions, ranges: all, hit_budget: budget == 0 }
}

/// The stretches of code that edges span backward, joined where they overlap. A path between two points
/// strays from the code between them only within the stretches that hold those points.
fn backward_stretches(func: &Function, points: &Points) -> Vec<Range<Point>> {
    let mut stretches: Vec<Range<Point>> = Vec::new();
    for block in func.blocks() {
        let earliest = func[block].edges().iter().map(|edge| points.start(edge.target)).min();
        let Some(mut start) = earliest.filter(|&start| start <= points.start(block)) else {
            continue;
        };
        while let Some(overlapped) = stretches.pop_if(|last| last.end > start) {
            start = start.min(overlapped.start);
        }
        stretches.push(start..points.end(block));
    }
    stretches
}
