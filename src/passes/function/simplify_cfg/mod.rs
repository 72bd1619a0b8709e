//! `simplify-cfg`: folds decided branches, skips empty blocks and joins straight-line ones.
//!
//! ```text
//! a:  br_if %c, b, d            a:  call $f
//! b:  jump d              =>        return
//! d:  call $f
//!     return
//! ```
//!
//! Every rewrite drops an edge or contracts one, and no loop header is skipped, so the graph stays
//! reducible. One sweep goes backwards, so that each edge skips a whole chain of empty blocks in one
//! step; one goes forwards, so that each instruction moves once. Both are linear.

pub(super) mod tables;

use cranelift_entity::SecondaryMap;

use crate::analysis::facts::{IntFacts, edge_taken};
use crate::analysis::{Cfg, EdgeRef, cost, position_in};
use crate::ir::{Block, Cursor, Edge, EdgeKind, Effects, Function, Imm, Module, Op, Value, Values};
use crate::passes::{Changed, Context, Pass};

/// How many edge arguments skipping one block may add. This keeps the pass linear.
const MOST_NEW_ARGUMENTS: usize = 256;

pub const PASS: Pass =
    Pass::function("simplify-cfg", "Fold decided branches, and skip or join blocks", run)
        .preserving_summaries();

pub(super) fn run(func: &mut Function, context: &mut Context<'_>) -> Changed {
    let changed = cut_after_final_calls(&mut Cursor::new(context.module, func));
    context.tidy(func, changed);
    if func[func.entry()].edges().is_empty() && !context.settings.assume.traps_never_happen {
        return changed;
    }
    // The sweeps only take paths away, so the order and the loop headers found now stay usable.
    let cfg = context.cfg(func);
    if !context.settings.assume.traps_never_happen
        && !func.blocks().any(|block| looks_simplifiable(func, context.module, &cfg, block))
    {
        return changed;
    }
    let mut pass = Simplifier {
        skippable: func.block_map(false),
        position: SecondaryMap::new(),
        table_edge: SecondaryMap::new(),
        changed,
        func: context.counting_cursor(func),
        cfg: &cfg,
        context,
    };
    for &block in cfg.reverse_postorder().iter().rev() {
        if pass.func.incoming(block) > 0 {
            pass.shorten_edges(block);
            pass.fold(block);
            pass.skippable[block] = !cfg.is_loop_header(block) && pass.is_worth_skipping(block);
            if pass.skippable[block] {
                pass.func.note_bypass(block);
            }
        }
    }
    for &block in cfg.reverse_postorder() {
        while pass.func.incoming(block) > 0 && pass.absorb_successor(block) {
            pass.fold(block);
        }
    }
    pass.changed
}

/// Drops whatever follows a call that never returns.
fn cut_after_final_calls(func: &mut Cursor<'_>) -> Changed {
    let module = func.module;
    let is_final = |func: &Function, inst| {
        func.op(inst) == Op::Call
            && matches!(func.imm(inst), Imm::Func(callee) if module.funcs[callee].never_returns)
    };
    let mut changed = Changed::NOTHING;
    let calls = func.sites().iter().filter(|site| is_final(func, site.inst));
    let mut blocks = Vec::from_iter(calls.map(|site| site.block));
    blocks.dedup();
    for block in blocks {
        let (cut, kept) = match func[block].insts().iter().position(|&inst| is_final(func, inst)) {
            Some(position) => (block, position + 1),
            None if is_final(func, func[block].terminator.inst) => {
                (func[block].edges()[0].target, 0)
            }
            None => continue,
        };
        if kept < func[cut].insts().len() || func.terminator_op(cut) != Op::Unreachable {
            func.goto(cut, kept);
            func.trap();
            changed |= Changed::CONTROL_FLOW;
        }
    }
    changed
}

/// A test that needs no use counts, and so spares most runs from making them.
fn looks_simplifiable(func: &Function, module: &Module, cfg: &Cfg, block: Block) -> bool {
    let terminator = &func[block].terminator;
    match (func.op(terminator.inst), &terminator.edges[..]) {
        (Op::Jump, [edge]) => {
            let is_plain =
                |by: &EdgeRef| func.edge_kind(by.from, by.index as usize) == EdgeKind::Plain;

            let may_be_skipped = is_empty(func, block)
                && match cfg.incoming(block) {
                    [only] => is_plain(only),
                    [] => false,
                    _ => edge.args.iter().all(|&arg| func.op(arg) != Op::Const),
                };
            may_be_skipped
                || cfg.incoming(edge.target).len() == 1
                || is_bare_exit(func, edge.target) && !finds_result_in_place(func, cfg, edge.target)
        }
        (Op::BrIf, [yes, no]) => {
            let condition = func.arg(terminator.inst, 0);
            func.op(condition) == Op::Const
                || test_of_zero(func, condition).is_some()
                || func.same_edge(yes, no)
                || leave_alike(func, yes.target, no.target)
        }
        (Op::BrTable, _) => tables::smaller_form(func, block).is_some(),
        (op, _) => op.is_call() && !module.effects(func, terminator.inst).contains(Effects::THROW),
    }
}

fn is_empty(func: &Function, block: Block) -> bool {
    func.live_insts(block).next().is_none()
}

fn only_traps(func: &Function, block: Block) -> bool {
    func.terminator_op(block) == Op::Unreachable && is_empty(func, block)
}

/// Whether two blocks do nothing but trap, or return the same values from before them.
fn leave_alike(func: &Function, a: Block, b: Block) -> bool {
    let [left, right] = [a, b].map(|block| func[block].terminator.inst);
    let is_bare = |block: Block| is_empty(func, block) && func[block].params.is_empty();
    match (func.op(left), func.op(right)) {
        (Op::Unreachable, Op::Unreachable) => is_empty(func, a) && is_empty(func, b),
        (Op::Return, Op::Return) => {
            is_bare(a) && is_bare(b) && func.operands(left) == func.operands(right)
        }
        _ => false,
    }
}

/// Whether `block` does nothing but trap, or return its parameters.
fn is_bare_exit(func: &Function, block: Block) -> bool {
    let exit = func[block].terminator.inst;
    let returns = func.op(exit) == Op::Return && func.args(exit) == &func[block].params[..];
    returns && is_empty(func, block) || only_traps(func, block)
}

/// Whether `exit` joins two paths, on one of which its result is in its local already. Reading it there for
/// a `return` of its own would cost more than the join.
fn finds_result_in_place(func: &Function, cfg: &Cfg, exit: Block) -> bool {
    let (&[result], edges @ [_, _]) = (&func[exit].params[..], cfg.incoming(exit)) else {
        return false;
    };
    let is_in_place = |edge: &EdgeRef| {
        let current = func[edge.from].edges().get(edge.index as usize).filter(|e| e.target == exit);
        current.is_some_and(|current| {
            let arg = current.args[0];
            func.origin(arg).is_some_and(|local| func.origin(result) == Some(local))
                && func[edge.from].insts().last() != Some(&arg)
        })
    };
    edges.iter().any(is_in_place)
}

/// If `test` compares its first operand with zero: whether it holds when they are equal.
fn test_of_zero(func: &Function, test: Value) -> Option<bool> {
    match func.op(test) {
        Op::I32Eqz => Some(true),
        op @ (Op::I32Eq | Op::I32Ne) if func.as_i32(func.arg(test, 1)) == Some(0) => {
            Some(op == Op::I32Eq)
        }
        _ => None,
    }
}

struct Simplifier<'a, 'm> {
    func: Cursor<'a>,
    context: &'a Context<'m>,
    /// The graph as it was before the sweeps.
    cfg: &'a Cfg,
    /// The empty blocks that edges should go past.
    skippable: SecondaryMap<Block, bool>,
    /// For a parameter of an empty block: its position.
    position: SecondaryMap<Value, u32>,
    /// For a target of the table at hand: the edge that leads to it.
    table_edge: SecondaryMap<Block, Option<u32>>,
    changed: Changed,
}

impl Simplifier<'_, '_> {
    fn is_worth_skipping(&mut self, block: Block) -> bool {
        let func = &self.func;
        if func.terminator_op(block) != Op::Jump || !is_empty(&self.func, block) {
            return false;
        }
        let (params, onward) = (&func[block].params, &func[block].edges()[0]);
        (0..).zip(params).for_each(|(position, &param)| self.position[param] = position);
        let (mut passed_on, mut added, mut copies) = (0, 0, false);
        for (&arg, &param) in onward.args.iter().zip(&func[onward.target].params) {
            if position_in(params, &self.position, arg).is_some() {
                passed_on += 1;
            } else {
                added += 1;
                copies |= cost::copy(func, arg, param) > 0;
            }
        }
        let others = self.func.incoming(block) as usize - 1;
        let uses: u32 = params.iter().map(|&param| self.func.uses(param)).sum();
        uses == passed_on && (others == 0 || !copies && others * added <= MOST_NEW_ARGUMENTS)
    }

    /// The edge that does what `edge` and the empty block behind it do together.
    fn shortcut(&self, edge: &Edge) -> Option<Edge> {
        if !self.skippable[edge.target] {
            return None;
        }
        let skipped = &self.func[edge.target];
        let onward = &skipped.edges()[0];
        let pass_on = |&arg: &Value| {
            position_in(&skipped.params, &self.position, arg)
                .map_or(arg, |position| edge.args[position])
        };
        let args = onward.args.iter().map(pass_on).collect();
        Some(Edge { target: onward.target, args, likely: edge.likely })
    }

    fn shorten_edges(&mut self, block: Block) {
        if self.func.terminator_op(block) == Op::BrTable {
            return self.shorten_table_edges(block);
        }
        for index in 0..self.func[block].edges().len() {
            if self.func.edge_kind(block, index) == EdgeKind::Plain
                && let Some(shortcut) = self.shortcut(&self.func[block].edges()[index])
            {
                self.func
                    .edit_terminator(block, |func| func[block].terminator.edges[index] = shortcut);
                self.changed |= Changed::CONTROL_FLOW;
            }
        }
    }

    /// A table has one edge to each target, so a shortcut must find its target free or agree with
    /// the edge that is there.
    fn shorten_table_edges(&mut self, block: Block) {
        if !self.func[block].edges().iter().any(|edge| self.skippable[edge.target]) {
            return;
        }
        let mut edges = self.func[block].edges().to_vec();
        let mut table = self.func[block].terminator.table().to_vec();
        (0..).zip(&edges).for_each(|(index, edge)| self.table_edge[edge.target] = Some(index));
        let mut renumbered: Vec<u32> = (0..edges.len() as u32).collect();
        let mut shortened = false;
        for index in 0..edges.len() {
            let Some(shortcut) = self.shortcut(&edges[index]) else { continue };
            let target = shortcut.target;
            let holds_target =
                |&at: &u32| edges.get(at as usize).is_some_and(|e| e.target == target);
            match self.table_edge[target].filter(holds_target) {
                // That edge may yet move on, and take the entries along.
                Some(_) if self.skippable[target] => {}
                Some(rival) if !self.func.same_edge(&edges[rival as usize], &shortcut) => {}
                Some(rival) => (renumbered[index], shortened) = (rival, true),
                None => {
                    self.table_edge[target] = Some(index as u32);
                    (edges[index], shortened) = (shortcut, true);
                }
            }
        }
        if shortened {
            table.iter_mut().for_each(|entry| *entry = renumbered[*entry as usize]);
            self.set_table(block, &edges, table);
        }
    }

    fn set_table(&mut self, block: Block, edges: &[Edge], table: Vec<u32>) {
        let index = self.func.arg(self.func[block].terminator.inst, 0);
        self.func.switch(block, index, edges, table);
        self.changed |= Changed::CONTROL_FLOW;
    }

    /// Simplifies the terminator. Each step can only lead to a later one.
    fn fold(&mut self, block: Block) {
        let traps_never_happen = self.context.settings.assume.traps_never_happen;
        let last = self.func[block].terminator.inst;
        if self.func.op(last).is_call()
            && !self.func.module.effects(&self.func, last).contains(Effects::THROW)
        {
            self.func.unprotect(block);
            self.changed |= Changed::CONTROL_FLOW;
        }
        if self.func.terminator_op(block) == Op::BrTable {
            if traps_never_happen {
                self.drop_trapping_cases(block);
            }
            self.changed |= tables::simplify(&mut self.func, block);
        }
        if self.func.terminator_op(block) == Op::BrIf {
            self.strip_condition(block);
            if let Some(index) = self.decided_edge(block) {
                let edge = self.func[block].edges()[index].clone();
                self.func.jump(block, edge);
                self.changed |= Changed::CONTROL_FLOW;
            }
        }
        if self.func.terminator_op(block) == Op::Jump {
            self.copy_exit(block);
        }
        if traps_never_happen && self.func.terminator_op(block) == Op::Unreachable {
            self.drop_dead_end(block);
        }
    }

    /// Branches on `x` instead of on its comparison with zero.
    fn strip_condition(&mut self, block: Block) {
        let branch = self.func[block].terminator.inst;
        loop {
            let test = self.func.arg(branch, 0);
            let Some(flips) = test_of_zero(&self.func, test) else { return };
            let tested = self.func.arg(test, 0);
            // If the test stays, its operand may need a local for the second use.
            if self.func.uses(test) > 1 {
                return;
            }
            self.func.set_operand(branch, 0, tested);
            if flips {
                self.func[block].terminator.edges.swap(0, 1);
            }
            self.changed |= Changed::CONTROL_FLOW;
        }
    }

    /// The edge of a `br_if` that can stand for both.
    fn decided_edge(&mut self, block: Block) -> Option<usize> {
        let terminator = &self.func[block].terminator;
        if let Some(known) = self.func.as_i32(self.func.arg(terminator.inst, 0)) {
            return edge_taken(terminator, IntFacts::exactly(known.into()));
        }
        let targets = [0, 1].map(|index| terminator.edges[index].target);
        if leave_alike(&self.func, targets[0], targets[1]) {
            self.func.note_shared_exit(targets[0]);
            return Some(0);
        }
        let traps = targets.map(|target| only_traps(&self.func, target));
        match traps {
            [true, _] | [_, true] if self.context.settings.assume.traps_never_happen => {
                Some(usize::from(traps[0]))
            }
            _ => self.func.same_edge(&terminator.edges[0], &terminator.edges[1]).then_some(0),
        }
    }

    /// Replaces a jump to a bare `unreachable`, or to a `return` of its arguments, by that exit.
    fn copy_exit(&mut self, block: Block) {
        let edge = &self.func[block].edges()[0];
        if !is_bare_exit(&self.func, edge.target)
            || finds_result_in_place(&self.func, self.cfg, edge.target)
        {
            return;
        }
        let op = self.func.terminator_op(edge.target);
        let args = if op == Op::Return { edge.args.clone() } else { Values::new() };
        // An empty block is better skipped, so that a `br_if` can share the exit.
        if !args.is_empty() || !is_empty(&self.func, block) {
            self.func.terminate(block, op, &args, Imm::None, []);
            self.changed |= Changed::CONTROL_FLOW;
        }
    }

    /// Drops the instructions after which the trap is certain: no execution gets to them.
    fn drop_dead_end(&mut self, block: Block) {
        let may_not_get_past = Effects::THROW | Effects::DIVERGE | Effects::PINNED;
        while let Some(&last) = self.func[block].insts().last()
            && !self.func.module.effects(&self.func, last).intersects(may_not_get_past)
        {
            self.func.remove(last);
            let position = self.func[block].insts().len() - 1;
            self.func.goto(block, position);
            self.func.truncate();
            self.changed |= Changed::VALUES;
        }
    }

    /// Sends the cases that would trap along with the last one that does not.
    fn drop_trapping_cases(&mut self, block: Block) {
        let terminator = &self.func[block].terminator;
        let traps = |entry: u32| only_traps(&self.func, terminator.edges[entry as usize].target);
        let table = terminator.table();
        let Some(&spare) = table.iter().rfind(|&&entry| !traps(entry)) else { return };
        if table.iter().any(|&entry| traps(entry)) {
            let table = table.iter().map(|&entry| if traps(entry) { spare } else { entry });
            self.set_table(block, &terminator.edges.clone(), table.collect());
        }
    }

    /// Appends to `block` the block that it jumps to, if nothing else leads there.
    fn absorb_successor(&mut self, block: Block) -> bool {
        if self.func.terminator_op(block) != Op::Jump {
            return false;
        }
        let next = self.func[block].edges()[0].target;
        if self.func.incoming(next) != 1 || next == block {
            return false;
        }
        self.func.continue_in(block);
        self.func.merge_successor();
        self.changed |= Changed::CONTROL_FLOW;
        true
    }
}
