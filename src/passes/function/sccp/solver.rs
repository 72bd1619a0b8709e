//! The optimistic solver: a value has no value, and a block does not run, until shown otherwise.
//!
//! One worklist holds the blocks that an executable edge has reached, the other the values that have
//! moved down the lattice. A block runs only after its dominators, so an operand always has a value
//! by the time that it is read. Most results are [`Lattice::Any`] at once and never change again;
//! only the others record what they depend on, which spares building use lists.
//!
//! To solve across calls, [`Solver::seed`] the parameters and call results, [`Solver::solve`], read
//! the arguments and returned values, and repeat with what changed. The solver carries on from where
//! it stopped, so all rounds together are linear.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use super::transfer;
use crate::ir::{Block, Const, Effects, Folded, Function, Module, Op, Type, Value};

/// What is known of a value. It only ever moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lattice {
    /// No execution has been seen to produce it.
    None,
    /// Every execution so far produces this.
    Constant(Const),
    /// It may vary.
    Any,
}

impl Lattice {
    /// The constant, written so that every user of a `ty` accepts it: each null has a type.
    pub fn constant(self, ty: Type) -> Option<Const> {
        let Lattice::Constant(constant) = self else { return None };
        if matches!(constant, Const::Null(_)) { Const::zero(ty) } else { Some(constant) }
    }

    /// What is known of a value that may be either.
    pub fn join(self, other: Lattice) -> Lattice {
        match (self, other) {
            (Lattice::None, either) | (either, Lattice::None) => either,
            (Lattice::Constant(Const::Null(_)), Lattice::Constant(Const::Null(_))) => self,
            _ if self == other => self,
            _ => Lattice::Any,
        }
    }
}

/// A [`Lattice`] in four bytes: one of these two, or an index into [`Solver::cells`].
const NONE: u32 = u32::MAX;
const ANY: u32 = u32::MAX - 1;

/// A value that has been constant.
#[derive(Clone, Copy)]
struct Cell {
    value: Value,
    constant: Const,
    /// The head of its list in [`Solver::watchers`].
    watchers: u32,
}

/// What must be looked at again when a value stops being constant.
#[derive(Clone, Copy)]
enum Watcher {
    /// A parameter or a `receive` that it is passed to.
    Copy(Value),
    /// An instruction that it makes constant.
    Inst(Value),
    /// A block that it stops, or whose branch it decides.
    Block(Block),
}

/// How far execution has come in a block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Unreached,
    /// It waits at the instruction with this index, which has not been seen to finish.
    At(u32),
    /// The terminator has taken only the edge with this index.
    Took(u32),
    Finished,
}

/// The state of constant propagation in one function.
pub struct Solver {
    states: SecondaryMap<Value, u32>,
    cells: Vec<Cell>,
    /// Linked lists: each entry holds the index of the next, or [`NONE`].
    watchers: Vec<(Watcher, u32)>,
    progress: SecondaryMap<Block, Progress>,
    seeded: EntitySet<Value>,
    /// The blocks that wait for a seed.
    waiting: FxHashMap<Value, Block>,
    selects: Vec<Value>,
    pending_blocks: Vec<Block>,
    /// The watcher lists of the values that have stopped being constant.
    pending_values: Vec<u32>,
}

impl Solver {
    /// A solver that knows nothing yet.
    pub fn new(func: &Function) -> Solver {
        Solver {
            states: func.value_map(NONE),
            cells: Vec::new(),
            watchers: Vec::new(),
            progress: func.block_map(Progress::Unreached),
            seeded: EntitySet::new(),
            waiting: FxHashMap::default(),
            selects: Vec::new(),
            pending_blocks: Vec::new(),
            pending_values: Vec::new(),
        }
    }

    /// Joins `state` into a parameter of the function or a result of a call. Those that are not
    /// seeded before the first [`Solver::solve`] are `Any`. While a parameter is `None` the function
    /// does not start, and while a result is `None` its call does not return.
    pub fn seed(&mut self, value: Value, state: Lattice) {
        self.seeded.insert(value);
        self.lower(value, state);
        self.pending_blocks.extend(self.waiting.remove(&value));
    }

    /// Runs until nothing changes.
    pub fn solve(&mut self, module: &Module, func: &Function) {
        let entry = func.entry();
        if self.progress[entry] == Progress::Unreached
            && self.arrive(entry, func.params().iter().copied())
        {
            self.reach(entry);
        }
        loop {
            if let Some(list) = self.pending_values.pop() {
                self.notify(module, func, list);
            } else if let Some(block) = self.pending_blocks.pop() {
                self.resume(module, func, block);
            } else {
                return;
            }
        }
    }

    /// What is known of `value`.
    #[inline]
    pub fn state(&self, func: &Function, value: Value) -> Lattice {
        match self.states[value] {
            NONE => func.as_const(value).map_or(Lattice::None, Lattice::Constant),
            _ => self.computed_state(value),
        }
    }

    /// The instructions of `block` that can run, the terminator included if it can.
    pub fn executed<'f>(
        &self,
        func: &'f Function,
        block: Block,
    ) -> impl Iterator<Item = Value> + use<'f> {
        let count = match self.progress[block] {
            Progress::Unreached => 0,
            Progress::At(index) => index as usize + 1,
            Progress::Took(_) | Progress::Finished => usize::MAX,
        };
        func[block].all_insts().take(count)
    }

    pub(super) fn is_seeded(&self, value: Value) -> bool {
        self.seeded.contains(value)
    }

    /// The values that are constant without being literals.
    pub(super) fn constant_values(&self) -> impl Iterator<Item = Value> {
        self.cells.iter().map(|cell| cell.value).filter(|&value| self.states[value] != ANY)
    }

    /// The `select`s whose condition has been constant.
    pub(super) fn selects(&self) -> &[Value] {
        &self.selects
    }

    /// The blocks that run, but not to their end or not along all of their edges.
    pub(super) fn partly_executed_blocks(&self) -> impl Iterator<Item = Block> {
        let is_partial =
            |progress: &Progress| matches!(progress, Progress::At(_) | Progress::Took(_));
        self.progress.iter().filter(move |entry| is_partial(entry.1)).map(|entry| entry.0)
    }

    /// How many instructions of `block` start, if one of them never finishes.
    pub(super) fn executed_insts(&self, block: Block) -> Option<usize> {
        if let Progress::At(index) = self.progress[block] { Some(index as usize + 1) } else { None }
    }

    /// The one edge that a partly executed block takes.
    pub(super) fn only_edge(&self, block: Block) -> usize {
        if let Progress::Took(edge) = self.progress[block] { edge as usize } else { 0 }
    }

    fn computed_state(&self, value: Value) -> Lattice {
        match self.states[value] {
            NONE => Lattice::None,
            ANY => Lattice::Any,
            cell => Lattice::Constant(self.cells[cell as usize].constant),
        }
    }

    #[inline]
    fn lower(&mut self, value: Value, to: Lattice) {
        match (self.states[value], to) {
            (ANY, _) | (_, Lattice::None) => {}
            (NONE, Lattice::Any) => self.states[value] = ANY,
            (NONE, Lattice::Constant(constant)) => {
                self.states[value] = self.cells.len() as u32;
                self.cells.push(Cell { value, constant, watchers: NONE });
            }
            (cell, _) => {
                if self.computed_state(value).join(to) == Lattice::Any {
                    self.states[value] = ANY;
                    self.pending_values.push(self.cells[cell as usize].watchers);
                }
            }
        }
    }

    fn watch(&mut self, values: &[Value], watcher: Watcher) {
        for &value in values {
            if let Some(cell) = self.cells.get_mut(self.states[value] as usize) {
                self.watchers.push((watcher, cell.watchers));
                cell.watchers = self.watchers.len() as u32 - 1;
            }
        }
    }

    fn notify(&mut self, module: &Module, func: &Function, mut list: u32) {
        while let Some(&(watcher, next)) = self.watchers.get(list as usize) {
            match watcher {
                Watcher::Copy(copy) => self.lower(copy, Lattice::Any),
                Watcher::Inst(inst) => _ = self.evaluate(module, func, inst),
                Watcher::Block(block) => self.pending_blocks.push(block),
            }
            list = next;
        }
    }

    /// Brings in values from outside the function. Returns whether they all exist yet.
    fn arrive(&mut self, block: Block, values: impl Iterator<Item = Value>) -> bool {
        for value in values {
            if !self.seeded.contains(value) {
                self.states[value] = ANY;
            } else if self.states[value] == NONE {
                self.waiting.insert(value, block);
                return false;
            }
        }
        true
    }

    fn reach(&mut self, block: Block) {
        if self.progress[block] == Progress::Unreached {
            self.progress[block] = Progress::At(0);
            self.pending_blocks.push(block);
        }
    }

    /// Runs `block` from where it stopped.
    fn resume(&mut self, module: &Module, func: &Function, block: Block) {
        if let Progress::At(start) = self.progress[block] {
            for (index, &inst) in (start..).zip(&func[block].insts()[start as usize..]) {
                if !self.execute(module, func, block, inst) {
                    self.progress[block] = Progress::At(index);
                    return;
                }
            }
        }
        if matches!(self.progress[block], Progress::At(_) | Progress::Took(_)) {
            self.branch(module, func, block);
        }
    }

    /// Runs an instruction for the first time. Returns whether it can finish.
    #[inline]
    fn execute(&mut self, module: &Module, func: &Function, block: Block, inst: Value) -> bool {
        let (op, args) = (func.op(inst), func.args(inst));
        if op.is_call() {
            return self.arrive(block, func.results(inst));
        }
        if op == Op::Receive && self.states[inst] != NONE {
            return true;
        }
        if self.plainly_varies(func, op, args) {
            self.vary(func, inst);
            return true;
        }
        if op == Op::Select && self.states[args[2]] != ANY {
            self.selects.push(inst);
        }
        match self.evaluate(module, func, inst) {
            Folded::Unknown => {}
            Folded::Trap => {
                self.watch(args, Watcher::Block(block));
                return false;
            }
            _ => self.watch(args, Watcher::Inst(inst)),
        }
        true
    }

    /// A quick test that spares most instructions the evaluator.
    #[inline]
    fn plainly_varies(&self, func: &Function, op: Op, args: &[Value]) -> bool {
        if op.effects().intersects(Effects::READ_MEMORY | Effects::WRITE_MEMORY) {
            return true;
        }
        let varies = |value: Value| self.states[value] == ANY;
        // Only 0 and -1 decide an integer operator alone.
        let is_ordinary =
            |value| func.as_int(value).is_some_and(|number| !matches!(number, 0 | -1));
        match *args {
            [] => op != Op::GlobalGet,
            [a] => varies(a),
            [a, b] if varies(a) => varies(b) || is_ordinary(b),
            [a, b] => varies(b) && is_ordinary(a),
            _ => args.iter().all(|&arg| varies(arg)),
        }
    }

    fn evaluate(&mut self, module: &Module, func: &Function, inst: Value) -> Folded {
        let known = |value| match self.state(func, value) {
            Lattice::Constant(constant) => Some(constant),
            _ => None,
        };
        let folded = transfer::instruction(module, func, inst, known);
        match folded {
            Folded::Value(constant) => self.lower(inst, Lattice::Constant(constant)),
            Folded::Pair(low, high) => {
                for (result, constant) in func.results(inst).zip([low, high]) {
                    self.lower(result, Lattice::Constant(constant));
                }
            }
            Folded::Trap => {}
            Folded::Unknown => self.vary(func, inst),
        }
        folded
    }

    #[inline]
    fn vary(&mut self, func: &Function, inst: Value) {
        if func.ty(inst) == Type::NONE {
            func.results(inst).for_each(|result| self.lower(result, Lattice::Any));
        } else {
            self.lower(inst, Lattice::Any);
        }
    }

    /// Takes the edges of `block` that have become executable.
    fn branch(&mut self, module: &Module, func: &Function, block: Block) {
        let terminator = &func[block].terminator;
        let (op, args) = (func.op(terminator.inst), func.args(terminator.inst));
        let input = args.first().filter(|&&arg| self.states[arg] != ANY);
        let decided = match input.map(|&arg| self.state(func, arg)) {
            _ if op.is_call() => (!self.arrive(block, func.results(terminator.inst))).then_some(1),
            Some(Lattice::Constant(input)) if op.effects().contains(Effects::CONTROL) => {
                transfer::edge_taken(module, func, terminator, input)
            }
            _ => None,
        };
        let progress = decided.map_or(Progress::Finished, Progress::Took);
        if std::mem::replace(&mut self.progress[block], progress) == progress {
            return;
        }
        match decided {
            Some(edge) => {
                self.watch(args, Watcher::Block(block));
                self.take(func, block, edge as usize);
            }
            // Last first, so that the first edge comes off the worklist first.
            None => (0..terminator.edges.len()).rev().for_each(|edge| self.take(func, block, edge)),
        }
    }

    fn take(&mut self, func: &Function, block: Block, index: usize) {
        let terminator = &func[block].terminator;
        let edge = &terminator.edges[index];
        for (index, &arg) in edge.args.iter().enumerate() {
            self.copy(func, func[edge.target].params[index], arg);
        }
        if matches!(func.op(terminator.inst), Op::BrOnNull | Op::BrOnCast)
            && let Some(receive) = func.receive(edge.target)
        {
            // On an undecided branch, the input may not have the type that this edge delivers.
            match self.progress[block] {
                Progress::Took(_) => self.copy(func, receive, func.args(terminator.inst)[0]),
                _ => self.lower(receive, Lattice::Any),
            }
        }
        self.reach(edge.target);
    }

    #[inline]
    fn copy(&mut self, func: &Function, to: Value, from: Value) {
        if self.states[from] == ANY {
            self.lower(to, Lattice::Any);
        } else if self.states[to] != ANY {
            self.lower(to, self.state(func, from));
            self.watch(&[from], Watcher::Copy(to));
        }
    }
}
