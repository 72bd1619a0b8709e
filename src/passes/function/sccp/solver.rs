//! The optimistic solver: a value has no value, and a block does not run, until shown otherwise.
//!
//! One worklist holds the blocks that an executable edge has reached, in reverse postorder, the other
//! the values that have moved down the lattice. A block runs only after its dominators, so an operand
//! always has a value by the time that it is read, and the [`Guards`] that narrow it are in place. A range
//! that grows along a back edge is widened (Cousot and Cousot, 1977), and then narrowed by that edge.
//!
//! To solve across functions, [`Solver::seed`] the values that come from outside, [`Solver::solve`], read
//! what leaves with [`Solver::state_at`], and repeat with what changed. The solver carries on from where it
//! stopped, so all rounds together are linear. Where what comes from outside depends on operands, as a field
//! does on its object, [`Solver::delegate`] those operators and answer each [`Solver::next_question`].

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Lattice;
use super::cells::{Cells, Watcher};
use super::findings::{Ending, Findings};
use super::guards::{Guards, for_each_clue};
use super::transfer::{self, Outcome};
use crate::analysis::facts::{self, Clue, Orders, is_int, width};
use crate::analysis::{Cfg, EdgeRef};
use crate::ir::{Block, Effects, Function, Module, Op, Type, Value};
use crate::passes::Context;

/// How often a value may change where news keeps coming from all over a program.
const MOST_DELEGATED_CHANGES: u8 = 64;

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

/// The state of propagation in one function.
pub struct Solver<'a> {
    module: &'a Module,
    func: &'a Function,
    cfg: Rc<Cfg>,
    cells: Cells,
    guards: Guards,
    progress: SecondaryMap<Block, Progress>,
    seeded: EntitySet<Value>,
    /// The blocks that wait for a seed.
    waiting: FxHashMap<Value, Block>,
    /// The instructions that have been seen to give back an operand.
    idle: Vec<(Block, Value)>,
    /// Positions in reverse postorder, so that a merge is run after the paths to it.
    pending_blocks: BinaryHeap<Reverse<u32>>,
    delegated: Option<fn(Op) -> bool>,
    /// The delegated instructions that have run, and those of them that need an answer.
    asked: EntitySet<Value>,
    questions: Vec<(Block, Value)>,
}

impl<'a> Solver<'a> {
    /// A solver that knows nothing yet.
    pub fn new<'m: 'a>(func: &'a Function, cx: &mut Context<'m>) -> Solver<'a> {
        Solver {
            module: cx.module,
            func,
            cfg: cx.cfg(func),
            cells: Cells::new(func),
            guards: Guards::new(func, cx.dominators(func)),
            progress: func.block_map(Progress::Unreached),
            seeded: EntitySet::new(),
            waiting: FxHashMap::default(),
            idle: Vec::new(),
            pending_blocks: BinaryHeap::new(),
            delegated: None,
            asked: EntitySet::new(),
            questions: Vec::new(),
        }
    }

    /// Joins `state` into a parameter of the function, a result of a call, or the result of any other
    /// instruction, which is then not evaluated. Only values that were seeded before the first
    /// [`Solver::solve`] can be seeded later. While one is `None`, execution does not get past it.
    pub fn seed(&mut self, value: Value, state: Lattice) {
        self.seeded.insert(value);
        self.cells.lower(value, state);
        if let Some(block) = self.waiting.remove(&value) {
            self.schedule(block);
        }
    }

    /// Leaves the operators that `is_delegated` to the caller, who seeds their results and what they deliver.
    pub fn delegate(&mut self, is_delegated: fn(Op) -> bool) {
        self.delegated = Some(is_delegated);
        self.cells.most_changes = MOST_DELEGATED_CHANGES;
    }

    /// Runs up to a delegated instruction that is new, or whose operands have changed.
    pub fn next_question(&mut self) -> Option<(Block, Value)> {
        self.solve();
        self.questions.pop()
    }

    /// Runs until nothing changes, or until there is a question.
    pub fn solve(&mut self) {
        let entry = self.func.entry();
        if self.progress[entry] == Progress::Unreached
            && self.arrive(entry, self.func.params().iter().copied())
        {
            self.reach(entry);
        }
        while self.questions.is_empty() {
            if let Some(watcher) = self.cells.next_watcher() {
                self.notify(watcher);
            } else if let Some(Reverse(position)) = self.pending_blocks.pop() {
                self.resume(self.cfg.reverse_postorder()[position as usize]);
            } else {
                return;
            }
        }
    }

    /// What is known of `value` at all its uses.
    #[inline]
    pub fn state(&self, value: Value) -> Lattice {
        match self.cells.get(value) {
            Lattice::None => self.func.as_const(value).map_or(Lattice::None, Lattice::Constant),
            Lattice::Any => Lattice::evident(self.module, self.func, value),
            known => known,
        }
    }

    /// What is known of `value` at its uses in `block`.
    #[inline]
    pub fn state_at(&self, block: Block, value: Value) -> Lattice {
        let state = self.state(value);
        if !self.guards.exist(value) {
            return state;
        }
        self.narrow(state, value, self.guards.at(block, value))
    }

    /// Whether the instruction at `position` of `block` can run. One past the last is the terminator.
    pub fn runs(&self, block: Block, position: usize) -> bool {
        match self.progress[block] {
            Progress::Unreached => false,
            Progress::At(index) => position <= index as usize,
            Progress::Took(_) | Progress::Finished => true,
        }
    }

    /// Whether `edge` is executable.
    pub fn takes(&self, edge: EdgeRef) -> bool {
        [Progress::Finished, Progress::Took(edge.index)].contains(&self.progress[edge.from])
    }

    /// What can be changed in the function, if the seeds are final.
    pub fn findings(&self) -> Findings {
        let func = self.func;
        let constant = |(value, state): (Value, Lattice)| {
            Some((value, state.constant(func.ty(value))?, self.seeded.contains(value)))
        };
        let copy = |&(block, inst): &(Block, Value)| {
            Some((inst, transfer::given_back(func, inst, &self.operands(block, inst))?))
        };
        // A wait for a seed is left alone: a trap after a call would be an effect that the function lacked.
        let ending = |(block, &progress): (Block, &Progress)| match progress {
            Progress::At(index) if self.is_computed(func[block].insts()[index as usize]) => {
                Some((block, Ending::Trap(index as usize)))
            }
            Progress::Took(edge) if !func.terminator_op(block).is_call() => {
                Some((block, Ending::Take(edge as usize)))
            }
            _ => None,
        };
        Findings {
            constants: self.cells.known().filter_map(constant).collect(),
            copies: self.idle.iter().filter_map(copy).collect(),
            endings: self.progress.iter().filter_map(ending).collect(),
        }
    }

    #[inline]
    fn is_computed(&self, inst: Value) -> bool {
        !self.func.op(inst).is_call() && !self.seeded.contains(inst)
    }

    /// Asks about `inst` from now on, if it is delegated. Returns whether it is.
    #[inline]
    fn ask(&mut self, block: Block, inst: Value) -> bool {
        let is_delegated =
            self.delegated.is_some_and(|is_delegated| is_delegated(self.func.op(inst)));
        if is_delegated && self.asked.insert(inst) {
            self.seeded.extend(self.func.results(inst).chain([inst]));
            self.watch(block, self.func.args(inst), Watcher::Question(block, inst));
            self.questions.push((block, inst));
        }
        is_delegated
    }

    fn narrow(&self, state: Lattice, value: Value, clues: impl Iterator<Item = Clue>) -> Lattice {
        let ty = self.func.ty(value);
        clues.fold(state, |state, clue| state.narrow(ty, clue, |other| self.state(other)))
    }

    fn operands(&self, block: Block, inst: Value) -> SmallVec<[Lattice; 3]> {
        let state = |arg| self.state_at(block, arg);
        match *self.func.args(inst) {
            [a] => SmallVec::from_buf_and_len([state(a), Lattice::None, Lattice::None], 1),
            [a, b] => SmallVec::from_buf_and_len([state(a), state(b), Lattice::None], 2),
            ref args => args.iter().copied().map(state).collect(),
        }
    }

    /// Has `watcher` told when what is known of one of `values` in `block` changes.
    fn watch(&mut self, block: Block, values: &[Value], watcher: Watcher) {
        for &value in values {
            self.cells.watch(value, watcher);
            for bound in self.guards.at(block, value).filter_map(compared_with) {
                self.cells.watch(bound, watcher);
            }
        }
    }

    fn notify(&mut self, watcher: Watcher) {
        match watcher {
            Watcher::Argument(edge, index) => self.pass(edge, index as usize),
            Watcher::Receive(receive) => self.cells.give_up(receive),
            Watcher::Inst(_, inst) if self.cells.is_any(inst) => {}
            Watcher::Inst(block, inst) => {
                let operands = self.operands(block, inst);
                self.record(inst, transfer::instruction(self.module, self.func, inst, &operands));
            }
            Watcher::Question(block, inst) => self.questions.push((block, inst)),
            Watcher::Block(block) if self.progress[block] == Progress::Finished => {}
            Watcher::Block(block) => self.schedule(block),
        }
    }

    /// Brings in values from outside the function. Returns whether they all exist yet.
    fn arrive(&mut self, block: Block, values: impl Iterator<Item = Value>) -> bool {
        for value in values {
            if !self.seeded.contains(value) {
                self.cells.give_up(value);
            } else if self.cells.is_none(value) {
                self.waiting.insert(value, block);
                return false;
            }
        }
        true
    }

    fn schedule(&mut self, block: Block) {
        self.pending_blocks.push(Reverse(self.cfg.position(block)));
    }

    fn reach(&mut self, block: Block) {
        self.progress[block] = Progress::At(0);
        self.schedule(block);
    }

    /// Runs `block` from where it stopped.
    fn resume(&mut self, block: Block) {
        if let Progress::At(start) = self.progress[block] {
            for (index, &inst) in (start..).zip(&self.func[block].insts()[start as usize..]) {
                if !self.execute(block, inst) {
                    self.progress[block] = Progress::At(index);
                    return;
                }
            }
        }
        if matches!(self.progress[block], Progress::At(_) | Progress::Took(_)) {
            self.branch(block);
        }
    }

    /// Runs an instruction that has not finished before. Returns whether it does now.
    #[inline]
    fn execute(&mut self, block: Block, inst: Value) -> bool {
        let (op, args) = (self.func.op(inst), self.func.args(inst));
        if self.ask(block, inst) || !self.is_computed(inst) {
            return self.arrive(block, self.func.results(inst));
        }
        if op == Op::Receive && !self.cells.is_none(inst) {
            return true;
        }
        if self.plainly_varies(op, args) {
            self.vary(inst);
            return true;
        }
        let operands = self.operands(block, inst);
        let outcome = transfer::instruction(self.module, self.func, inst, &operands);
        if matches!(outcome, Outcome::Trap) {
            self.watch(block, args, Watcher::Block(block));
            return false;
        }
        if transfer::given_back(self.func, inst, &operands).is_some() {
            self.idle.push((block, inst));
        }
        if !matches!(outcome, Outcome::One(Lattice::Any)) {
            self.watch(block, args, Watcher::Inst(block, inst));
        }
        self.record(inst, outcome);
        true
    }

    #[inline]
    fn is_arbitrary(&self, value: Value) -> bool {
        self.cells.is_any(value) && !self.guards.exist(value)
    }

    /// A quick test that spares most instructions the evaluator. What their operators alone show is
    /// worked out only if something asks, by [`Lattice::evident`].
    #[inline]
    fn plainly_varies(&self, op: Op, args: &[Value]) -> bool {
        if op.effects().intersects(Effects::READ_MEMORY | Effects::WRITE_MEMORY) {
            return true;
        }
        let varies = |value: Value| self.is_arbitrary(value);
        // Only 0 and -1 decide an integer operator alone, unless it asks about its other operand.
        let is_ordinary = |value| {
            self.func.as_int(value).is_some_and(|number| !matches!(number, 0 | -1))
                && !op.is_boolean()
                && !matches!(op, Op::I32And | Op::I64And)
        };
        match *args {
            [] => op != Op::GlobalGet,
            [a] => varies(a),
            [a, b] if varies(a) => varies(b) || is_ordinary(b),
            [a, b] => varies(b) && is_ordinary(a),
            _ => args.iter().all(|&arg| varies(arg)),
        }
    }

    fn record(&mut self, inst: Value, outcome: Outcome) {
        match outcome {
            Outcome::One(Lattice::Any) | Outcome::Trap => self.vary(inst),
            Outcome::One(state) => self.cells.lower(inst, state),
            Outcome::Pair(low, high) => {
                for (result, constant) in self.func.results(inst).zip([low, high]) {
                    self.cells.lower(result, Lattice::Constant(constant));
                }
            }
        }
    }

    #[inline]
    fn vary(&mut self, inst: Value) {
        if self.func.ty(inst) == Type::NONE {
            self.func.results(inst).for_each(|result| self.cells.give_up(result));
        } else {
            self.cells.give_up(inst);
        }
    }

    /// Takes the edges of `block` that have become executable.
    fn branch(&mut self, block: Block) {
        let (func, before) = (self.func, self.progress[block]);
        let terminator = &func[block].terminator;
        let (op, args) = (func.op(terminator.inst), func.args(terminator.inst));
        self.ask(block, terminator.inst);
        let decided = match *args {
            _ if op.is_call() => (!self.arrive(block, func.results(terminator.inst))).then_some(1),
            _ if terminator.edges.is_empty() => None,
            [input, ..] if self.is_arbitrary(input) && func.op(input).is_boolean() => None,
            [input, ..] => {
                transfer::edge_taken(self.module, func, terminator, self.state_at(block, input))
            }
            [] => None,
        };
        match (before, decided) {
            (Progress::At(_), Some(index)) => {
                self.progress[block] = Progress::Took(index);
                self.watch(block, args, Watcher::Block(block));
                self.take(EdgeRef { from: block, index });
            }
            (Progress::Took(earlier), Some(index)) if earlier == index => {}
            _ => {
                self.progress[block] = Progress::Finished;
                let indices = 0..terminator.edges.len() as u32;
                indices.for_each(|index| self.take(EdgeRef { from: block, index }));
            }
        }
    }

    fn take(&mut self, edge: EdgeRef) {
        let func = self.func;
        let (branch, target) = (func[edge.from].terminator.inst, edge.get(func).target);
        for (index, &arg) in edge.get(func).args.iter().enumerate() {
            self.pass(edge, index);
            if !self.cells.is_any(func[target].params[index]) {
                let watcher = Watcher::Argument(edge, index as u32);
                self.cells.watch(arg, watcher);
                for bound in self.clues_on(edge, arg).into_iter().filter_map(compared_with) {
                    self.cells.watch(bound, watcher);
                }
            }
        }
        if matches!(func.op(branch), Op::BrOnNull | Op::BrOnCast)
            && self.delegated.is_none()
            && let Some(receive) = func.receive(target)
        {
            // On an undecided branch, the input may not have the type that this edge delivers.
            let input = func.args(branch)[0];
            let is_decided = self.progress[edge.from] != Progress::Finished;
            self.cells.lower(receive, if is_decided { self.state(input) } else { Lattice::Any });
            self.cells.watch(input, Watcher::Receive(receive));
        }
        if self.progress[target] == Progress::Unreached {
            self.reach(target);
            if self.cfg.forward_and_back(target)[0].len() == 1 {
                self.add_guards(edge, target);
            }
        }
    }

    /// Keeps the clues of the only edge into `block` that can narrow a range by much.
    fn add_guards(&mut self, edge: EdgeRef, block: Block) {
        for_each_clue(self.func, edge, |value, clue| {
            let gives_bound = matches!(clue, Clue::Ordered(orders, other)
                if orders != !Orders::EQUAL && other.is_none_or(|other| !self.cells.is_any(other)));
            if gives_bound || !self.cells.is_any(value) {
                self.guards.add(value, clue, block);
            }
        });
    }

    /// What holds of `value` on `edge`.
    fn clues_on(&self, edge: EdgeRef, value: Value) -> SmallVec<[Clue; 4]> {
        let mut found = SmallVec::new();
        if self.func.op(value) != Op::Const {
            found.extend(self.guards.at(edge.from, value));
            for_each_clue(self.func, edge, |of, clue| found.extend((of == value).then_some(clue)));
        }
        found
    }

    /// Joins an argument of `edge` into its parameter.
    #[inline]
    fn pass(&mut self, edge: EdgeRef, index: usize) {
        let func = self.func;
        let target = edge.get(func).target;
        let (param, arg) = (func[target].params[index], edge.get(func).args[index]);
        if self.cells.is_any(param) {
            return;
        }
        let clues = self.clues_on(edge, arg);
        let state = self.narrow(self.state(arg), arg, clues.iter().copied());
        // A flag settles after one round. A counter does not.
        let keeps_growing = self.cells.has_changed(param)
            || matches!(func.op(arg), Op::I32Add | Op::I32Sub | Op::I64Add | Op::I64Sub);
        if keeps_growing && self.cfg.is_back_edge(edge.from, target) && is_int(func.ty(arg)) {
            self.cells.lower(param, self.extrapolate(edge, param, arg, state, &clues));
        }
        self.cells.lower(param, state);
    }

    /// A guess at all that a back edge will ever pass to `param` as `arg`, which is now in `state`.
    fn extrapolate(
        &self,
        edge: EdgeRef,
        param: Value,
        arg: Value,
        state: Lattice,
        clues: &[Clue],
    ) -> Lattice {
        let (ty, old) = (self.func.ty(arg), self.cells.get(param));
        if old.join(state) == old {
            return old;
        }
        // A test for equality bounds a counter only if the range ends exactly there.
        let stop = |&clue: &Clue| {
            compared_with(clue).map_or(Some(0), |other| self.state(other).int(ty).constant())
        };
        let of_param = self.clues_on(edge, param);
        let stops: SmallVec<[i64; 4]> = clues.iter().chain(&of_param).filter_map(stop).collect();
        let possible = facts::evident(self.module, self.func, arg);
        let widened = old.widen(state, &stops).int(ty).meet(possible, width(ty));
        self.narrow(widened.map_or(state, |w| Lattice::of_int(ty, w)), arg, clues.iter().copied())
    }
}

/// The other value that a clue depends on.
fn compared_with(clue: Clue) -> Option<Value> {
    if let Clue::Ordered(_, other) = clue { other } else { None }
}
