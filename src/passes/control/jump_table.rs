//! Brings a `br_table` to its smallest form: a shorter table, a few comparisons, or a jump.

use smallvec::SmallVec;

use super::cost::{BRANCH, LABEL, LOCAL};
use super::counts::Counts;
use crate::ir::{Block, Cases, Const, Edge, Function, Op, Type, Value, size};
use crate::passes::Changed;

/// More comparisons in a row than this are slower than a table.
const MOST_TESTS: usize = 3;

/// Consecutive indices that take one edge.
struct Run {
    first: u32,
    length: u32,
    edge: u32,
}

impl Run {
    /// The comparison and the branch, without the index.
    fn test_size(&self) -> i32 {
        let with = |number: u32| size::constant(Const::I32(number as i32)) as i32 + 1;
        BRANCH
            + match (self.first, self.length) {
                (0, 1) => 1,
                (first, 1) => with(first),
                (0, length) => with(length),
                (first, length) => with(first) + with(length),
            }
    }
}

/// What a `br_table` with this many entries besides its default takes, with the label that its
/// first target needs because nothing falls through.
pub fn table_size(entries: usize) -> i32 {
    2 + size::unsigned(entries as u64) as i32 + entries as i32 + LABEL
}

/// Ends `block` with a `br_table`, keeping only the edges that `table` names.
pub fn set_table(
    func: &mut Function,
    counts: &mut Counts,
    block: Block,
    index: Value,
    edges: &[Edge],
    mut table: Vec<u32>,
) {
    let mut numbers = vec![None; edges.len()];
    let mut kept = Vec::new();
    for entry in &mut table {
        *entry = *numbers[*entry as usize].get_or_insert_with(|| {
            kept.push(Edge { likely: false, ..edges[*entry as usize].clone() });
            kept.len() as u32 - 1
        });
    }
    counts.terminate(func, block, Op::BrTable, &[index], kept);
    func[block].terminator.cases = Cases::Table(table.into());
}

/// Simplifies the `br_table` that ends `block`.
pub fn simplify(func: &mut Function, counts: &mut Counts, block: Block) -> Changed {
    let terminator = &func[block].terminator;
    let index = func.arg(terminator.inst, 0);
    let (&default, entries) = terminator.table().split_last().expect("a table has a default");
    let end = entries.iter().rposition(|&entry| entry != default).map_or(0, |last| last + 1);
    let trailing = entries.len() - end;
    let entries = &entries[..end];

    let decided = func.as_i32(index).map(|index| index as u32 as usize);
    if let Some(index) = decided.or(entries.is_empty().then_some(0)) {
        let edge = terminator.edges[*entries.get(index).unwrap_or(&default) as usize].clone();
        counts.jump(func, block, edge);
        return Changed::CONTROL_FLOW;
    }

    let leading = entries.iter().take_while(|&&entry| entry == default).count();
    let subtraction = 1 + size::constant(Const::I32(leading as i32)) as usize;
    let skipped = if leading > subtraction { leading } else { 0 };
    let as_table = table_size(end - skipped + if skipped > 0 { subtraction } else { 0 });
    if let Some(runs) = few_runs(entries, default) {
        let reloads = if runs.len() > 1 { LOCAL * runs.len() as i32 } else { 0 };
        if runs.iter().map(Run::test_size).sum::<i32>() + reloads <= as_table {
            expand(func, counts, block, &runs, default);
            return Changed::CONTROL_FLOW;
        }
    }
    if skipped + trailing == 0 {
        return Changed::NOTHING;
    }
    let table = entries[skipped..].iter().copied().chain([default]).collect();
    let edges = terminator.edges.clone();
    let index = rebase(func, counts, block, index, skipped as i32);
    set_table(func, counts, block, index, &edges, table);
    Changed::CONTROL_FLOW
}

/// `index - base`. An index below the base wraps around, and so takes the default.
pub fn rebase(
    func: &mut Function,
    counts: &mut Counts,
    block: Block,
    index: Value,
    base: i32,
) -> Value {
    if base == 0 {
        return index;
    }
    let base = func.constant(Const::I32(base));
    counts.push(func, block, Op::I32Sub, &[index, base], Type::I32)
}

fn few_runs(entries: &[u32], default: u32) -> Option<SmallVec<[Run; MOST_TESTS]>> {
    let mut runs = SmallVec::new();
    let mut first = 0;
    for chunk in entries.chunk_by(|a, b| a == b) {
        let length = chunk.len() as u32;
        if chunk[0] != default {
            if runs.len() == MOST_TESTS {
                return None;
            }
            runs.push(Run { first, length, edge: chunk[0] });
        }
        first += length;
    }
    Some(runs)
}

/// Replaces the table by one comparison for each run, building the chain from its end.
fn expand(func: &mut Function, counts: &mut Counts, block: Block, runs: &[Run], default: u32) {
    let index = func.arg(func[block].terminator.inst, 0);
    let edges = func[block].terminator.edges.clone();
    let mut otherwise = edges[default as usize].clone();
    for (position, run) in runs.iter().enumerate().rev() {
        let tester = if position == 0 { block } else { func.add_block_after(block) };
        let mut pair = [edges[run.edge as usize].clone(), otherwise];
        let mut compare = |func: &mut Function, op, base: u32, with: u32| {
            let left = rebase(func, counts, tester, index, base as i32);
            let right = func.constant(Const::I32(with as i32));
            counts.push(func, tester, op, &[left, right], Type::I32)
        };
        let condition = match (run.first, run.length) {
            (0, 1) => {
                pair.reverse();
                index
            }
            (first, 1) => compare(func, Op::I32Eq, 0, first),
            (first, length) => compare(func, Op::I32LtU, first, length),
        };
        counts.terminate(func, tester, Op::BrIf, &[condition], pair);
        otherwise = Edge::new(tester, &[]);
    }
}
