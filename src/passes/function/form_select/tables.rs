//! Part of `form-select`: a chain of tests of one value against constants becomes a `br_table`.
//!
//! The blocks after the first hold only their test, so nothing moves. Each chain is walked once.

use rustc_hash::FxHashMap;

use crate::analysis::cost::{self, BRANCH, Bytes, LOCAL, OPERATOR};
use crate::analysis::{Cfg, Frequencies};
use crate::ir::{Block, Cursor, Edge, Op, Value};
use crate::limits;
use crate::passes::Changed;
use crate::passes::function::simplify_cfg::tables::rebase;

/// A branch that compares a value with a constant.
#[derive(Clone, Copy)]
struct Test {
    block: Block,
    subject: Value,
    constant: i32,
    /// The edge taken when they are equal.
    equal: usize,
}

fn test(func: &Cursor<'_>, block: Block) -> Option<Test> {
    if func.terminator_op(block) != Op::BrIf || Frequencies::is_predictable(func, block) {
        return None;
    }
    let condition = func.arg(func[block].terminator.inst, 0);
    let op = func.op(condition);
    if matches!(op, Op::I32Eq | Op::I32Ne)
        && func.uses(condition) == 1
        && let Some(constant) = func.as_i32(func.arg(condition, 1))
    {
        let (subject, equal) = (func.arg(condition, 0), usize::from(op == Op::I32Ne));
        return Some(Test { block, subject, constant, equal });
    }
    Some(Test { block, subject: condition, constant: 0, equal: 1 })
}

/// Forms every table that is smaller than its chain.
pub fn form_tables(func: &mut Cursor<'_>, cfg: &Cfg) -> Changed {
    let mut changed = Changed::NOTHING;
    let mut seen = func.block_map(false);
    let mut chain = Vec::new();
    for &block in cfg.reverse_postorder() {
        if seen[block] || func.incoming(block) == 0 {
            continue;
        }
        let follow = |previous: &Test| {
            let edge = &func[previous.block].edges()[1 - previous.equal];
            let next = test(func, edge.target)?;
            let condition = func.arg(func[next.block].terminator.inst, 0);
            let only_tests = func.live_insts(next.block).all(|inst| inst == condition);
            let is_private = func.incoming(next.block) == 1 && edge.args.is_empty();
            (next.subject == previous.subject && is_private && only_tests).then_some(next)
        };
        chain.clear();
        // A chain that is too wide for one table goes on as another.
        let (mut least, mut most) = (i64::MAX, i64::MIN);
        let fits = |test: &Test| {
            (least, most) = (least.min(test.constant.into()), most.max(test.constant.into()));
            most - base(least) < limits::TABLE_ENTRIES.max as i64
        };
        chain.extend(std::iter::successors(test(func, block), follow).take_while(fits));
        chain.iter().for_each(|test| seen[test.block] = true);
        if chain.len() >= cost::TESTS_PER_TABLE && form_table(func, &chain) {
            changed |= Changed::CONTROL_FLOW;
        }
    }
    changed
}

/// The constant that a table starts at: zero, if the entries below `least` cost less than skipping them.
fn base(least: i64) -> i64 {
    if (0..=cost::with_constant(least as i32)).contains(&least) { 0 } else { least }
}

fn form_table(func: &mut Cursor<'_>, chain: &[Test]) -> bool {
    let constants = chain.iter().map(|test| i64::from(test.constant));
    let (least, most) = (constants.clone().min().unwrap_or(0), constants.max().unwrap_or(0));
    let base = base(least);
    let compare = |test: &Test| match test.constant {
        0 => OPERATOR,
        constant => cost::with_constant(constant),
    };
    let as_chain: Bytes = chain.iter().map(|test| LOCAL + compare(test) + BRANCH).sum();
    if most - base >= as_chain {
        return false;
    }

    let last = chain[chain.len() - 1];
    let mut edges: Vec<Edge> = vec![func[last.block].edges()[1 - last.equal].clone()];
    let mut numbers = FxHashMap::from_iter([(edges[0].target, 0)]);
    let mut table = vec![0; (most - base) as usize + 2];
    // Backwards, so that the first test of a constant wins.
    for test in chain.iter().rev() {
        let edge = &func[test.block].edges()[test.equal];
        let number = *numbers.entry(edge.target).or_insert_with(|| {
            edges.push(edge.clone());
            edges.len() as u32 - 1
        });
        if !func.same_edge(edge, &edges[number as usize]) {
            return false;
        }
        table[(i64::from(test.constant) - base) as usize] = number;
    }
    // An arm that was the body of an `if` needs a label, which is a byte longer than `if` and `end`
    // less the branch.
    let arms = edges[1..].iter().filter(|edge| func.incoming(edge.target) == 1).count() as Bytes;
    let rebasing = if base == 0 { 0 } else { cost::with_constant(base as i32) };
    if LOCAL + rebasing + cost::table(table.len() - 1) + BRANCH * arms >= as_chain {
        return false;
    }
    let Test { block, subject, .. } = chain[0];
    func.goto_end(block);
    let index = rebase(func, subject, base as i32);
    func.switch(block, index, &edges, table);
    true
}
