//! Brings a `br_table` to its smallest form: a shorter table, a few comparisons, or a jump.

use std::ops::Range;

use smallvec::SmallVec;

use crate::analysis::cost::{self, BRANCH, Bytes, LOCAL, OPERATOR, TESTS_PER_TABLE};
use crate::analysis::facts::{IntFacts, edge_taken};
use crate::ir::{Block, Cursor, Edge, Function, Imm, Op, Value};
use crate::passes::Changed;

/// Consecutive indices that take one edge.
pub struct Run {
    first: u32,
    length: u32,
    edge: u32,
}

impl Run {
    /// The comparison and the branch, without the index.
    fn test_size(&self) -> Bytes {
        let with = |number: u32| cost::with_constant(number as i32);
        BRANCH
            + match (self.first, self.length) {
                (0, 1) => OPERATOR,
                (first, 1) => with(first),
                (0, length) => with(length),
                (first, length) => with(first) + with(length),
            }
    }
}

/// Something smaller that does what a `br_table` does.
pub enum Form {
    /// A jump along this edge.
    Jump(u32),
    /// A comparison for each run.
    Tests(SmallVec<[Run; TESTS_PER_TABLE]>),
    /// A table of only these entries.
    Table(Range<usize>),
}

/// The smallest form of the `br_table` that ends `block`, unless it has that already.
pub fn smaller_form(func: &Function, block: Block) -> Option<Form> {
    let terminator = &func[block].terminator;
    let (&default, all) = terminator.table().split_last()?;
    if let Some(index) = func.as_i32(func.arg(terminator.inst, 0)) {
        return Some(Form::Jump(edge_taken(terminator, IntFacts::exactly(index.into()))? as u32));
    }
    let Some(last) = all.iter().rposition(|&entry| entry != default) else {
        return Some(Form::Jump(default));
    };
    let leading = all.iter().take_while(|&&entry| entry == default).count();
    let subtraction = cost::with_constant(leading as i32) as usize;
    let (first, rebasing) = if leading > subtraction { (leading, subtraction) } else { (0, 0) };
    let kept = first..last + 1;
    if let Some(runs) = few_runs(all, default) {
        let reloads = if runs.len() > 1 { LOCAL * runs.len() as Bytes } else { 0 };
        let as_tests = runs.iter().map(Run::test_size).sum::<Bytes>() + reloads;
        if as_tests <= cost::table(kept.len() + rebasing) {
            return Some(Form::Tests(runs));
        }
    }
    (kept.len() < all.len()).then_some(Form::Table(kept))
}

/// Simplifies the `br_table` that ends `block`.
pub fn simplify(func: &mut Cursor<'_>, block: Block) -> Changed {
    let Some(form) = smaller_form(func, block) else { return Changed::NOTHING };
    func.goto_end(block);
    let old = func[block].terminator.clone();
    let default = old.table()[old.table().len() - 1];
    match form {
        Form::Jump(edge) => func.jump(block, old.edges[edge as usize].clone()),
        Form::Tests(runs) => expand(func, block, &runs, default),
        Form::Table(kept) => {
            let index = rebase(func, func.arg(old.inst, 0), kept.start as i32);
            let table = old.table()[kept].iter().copied().chain([default]).collect();
            func.switch(block, index, &old.edges, table);
        }
    }
    Changed::CONTROL_FLOW
}

/// `index - base`. An index below the base wraps around, and so takes the default.
pub fn rebase(func: &mut Cursor<'_>, index: Value, base: i32) -> Value {
    if base == 0 { index } else { func.insert_with_int(Op::I32Sub, index, base.into()) }
}

fn few_runs(entries: &[u32], default: u32) -> Option<SmallVec<[Run; TESTS_PER_TABLE]>> {
    let mut runs = SmallVec::new();
    let mut first = 0;
    for chunk in entries.chunk_by(|a, b| a == b) {
        let length = chunk.len() as u32;
        if chunk[0] != default {
            if runs.len() == TESTS_PER_TABLE {
                return None;
            }
            runs.push(Run { first, length, edge: chunk[0] });
        }
        first += length;
    }
    Some(runs)
}

/// Replaces the table by one comparison for each run, building the chain from its end.
fn expand(func: &mut Cursor<'_>, block: Block, runs: &[Run], default: u32) {
    let index = func.arg(func[block].terminator.inst, 0);
    let edges = func[block].terminator.edges.clone();
    let mut otherwise = edges[default as usize].clone();
    for (position, run) in runs.iter().enumerate().rev() {
        let tester = if position == 0 { block } else { func.add_block_after(block) };
        let mut pair = [edges[run.edge as usize].clone(), otherwise];
        func.continue_in(tester);
        let mut compare = |op, base: u32, with: u32| {
            let left = rebase(func, index, base as i32);
            func.insert_with_int(op, left, with.into())
        };
        let condition = match (run.first, run.length) {
            (0, 1) => {
                pair.reverse();
                index
            }
            (first, 1) => compare(Op::I32Eq, 0, first),
            (first, length) => compare(Op::I32LtU, first, length),
        };
        func.terminate(tester, Op::BrIf, &[condition], Imm::None, pair);
        otherwise = Edge::new(tester, &[]);
    }
}
