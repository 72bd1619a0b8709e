//! Turns each block into stack code, by growing expression trees from the end of the block upward.
//!
//! An operand's definition moves down to its first use if it commutes with all that it passes; if it
//! has other uses, a `tee` keeps it for them. Every other value goes through a register of its own.
//! Linear: an instruction with effects gives up after passing a fixed number of others.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::code::{Access, BlockCode, Reg, StackCode, Step};
use super::prepare::Prepared;
use crate::ir::{Block, Effects, Function, Module, Op, Type, Value, Values};

const MAX_SINK: usize = 64;

/// Which values live in registers.
#[derive(Clone, Debug, Default)]
pub struct Registers {
    pub of_value: SecondaryMap<Value, PackedOption<Reg>>,
    pub values: PrimaryMap<Reg, Value>,
}

impl Registers {
    #[inline]
    fn access(&mut self, value: Value) -> Access {
        let reg = self.of_value[value].expand().unwrap_or_else(|| self.values.push(value));
        self.of_value[value] = reg.into();
        Access { reg, value, is_copy: false }
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    /// One more than its index in `waiting`, while it is there.
    slot: u32,
    /// Its uses in the current block that have no code yet.
    uses_ahead: u32,
}

struct Scheduler<'a> {
    module: &'a Module,
    func: &'a mut Function,
    prepared: &'a Prepared,
    registers: Registers,
    states: SecondaryMap<Value, State>,
    /// The block's instructions that have no code yet. The last entry is never empty.
    waiting: Vec<PackedOption<Value>>,
    /// Operands still to be pushed, the last one first.
    operands: Vec<Value>,
    /// The block's code so far, last step first.
    steps: Vec<Step>,
    /// Whether the tree being grown is inside a try region, where nothing else may throw.
    protected: bool,
    has_pads: bool,
}

pub fn schedule(
    module: &Module,
    func: &mut Function,
    prepared: &Prepared,
) -> (StackCode, Registers) {
    let mut registers = Registers {
        of_value: func.value_map(None.into()),
        values: PrimaryMap::with_capacity(func.value_count() / 2),
    };
    func.params().iter().for_each(|&param| _ = registers.access(param));
    let mut blocks = func.block_map(BlockCode::default());
    let has_pads = func.blocks().any(|block| func.is_pad(block));
    let mut scheduler = Scheduler {
        module,
        prepared,
        registers,
        states: func.value_map(State::default()),
        waiting: Vec::with_capacity(64),
        operands: Vec::with_capacity(16),
        steps: Vec::with_capacity(2 * func.value_count()),
        protected: false,
        has_pads,
        func,
    };
    for block in scheduler.func.block_ids() {
        blocks[block] = scheduler.block(block);
    }
    (StackCode { steps: scheduler.steps, blocks }, scheduler.registers)
}

impl Scheduler<'_> {
    fn block(&mut self, block: Block) -> BlockCode {
        let start = self.steps.len();
        let data = &self.func[block];
        for &inst in &data.insts {
            self.waiting.push(inst.into());
            self.states[inst] = State { slot: self.waiting.len() as u32, uses_ahead: 0 };
            self.func.args(inst).iter().for_each(|&arg| self.states[arg].uses_ahead += 1);
        }
        self.operands.extend_from_slice(self.func.args(data.terminator.inst));
        for edge in data.edges() {
            let carried = self.prepared.carried[edge.target];
            for (position, (&arg, &param)) in
                (0..).zip(edge.args.iter().zip(&self.func[edge.target].params))
            {
                if carried == Some(position) {
                    self.operands.push(arg);
                    continue;
                }
                self.registers.access(param);
                if !self.prepared.is_inline_constant(self.func, arg) {
                    self.registers.access(arg);
                }
            }
        }
        self.operands.iter().for_each(|&arg| self.states[arg].uses_ahead += 1);

        self.protected = self.func.unwind_edge(block).is_some();
        let [after_test, before_test] = self.late_steps(block);
        let exit_operands = std::mem::take(&mut self.operands);
        after_test.into_iter().for_each(|step| self.statement(step));
        self.operands = exit_operands;
        self.push_operands();
        self.protected = false;
        let exit_steps = self.steps.len() - start;
        before_test.into_iter().for_each(|step| self.statement(step));
        while let Some(root) = self.waiting.last().and_then(|root| root.expand()) {
            self.statement(root);
        }
        let delivered = self.delivered(block);
        delivered.iter().for_each(|&value| self.store(value));
        self.steps[start..].reverse();

        let received = self.func.receive(block).into_iter().flat_map(|r| self.func.results(r));
        let types = delivered.into_iter().chain(received).map(|value| self.func.ty(value));
        BlockCode {
            steps: start as u32..self.steps.len() as u32,
            exit_start: (self.steps.len() - start - exit_steps) as u32,
            arrivals: types.filter(|&ty| ty != Type::TOKEN).collect(),
        }
    }

    #[inline]
    fn statement(&mut self, root: Value) {
        self.func.results(root).for_each(|result| self.store(result));
        self.place(root);
        self.push_operands();
    }

    /// The next values of a loop's variables that should wait until the old ones have been read, so that both
    /// can have one local: those that must follow the branch's condition, and the others.
    fn late_steps(&self, block: Block) -> [Values; 2] {
        let (func, mut late) = (&*self.func, [Values::new(), Values::new()]);
        let terminator = &func[block].terminator;
        if !matches!(func.op(terminator.inst), Op::BrIf | Op::Jump) {
            return late;
        }
        let test = func.args(terminator.inst).first();
        for edge in
            terminator.edges.iter().filter(|e| self.prepared.cfg.is_back_edge(block, e.target))
        {
            for (&next, &old) in edge.args.iter().zip(&func[edge.target].params).take(MAX_SINK) {
                let State { slot, uses_ahead } = self.states[next];
                let is_step = slot != 0
                    && uses_ahead == 0
                    && matches!(*func.args(next), [a, b] if a == old && func.op(b) != Op::Param)
                    && self.states[old].uses_ahead > 1
                    && self.module.effects(func, next).is_pure();
                if is_step && !late.iter().any(|list| list.contains(&next)) {
                    let is_tested = test.is_some_and(|&t| t == old || func.args(t).contains(&old));
                    late[usize::from(!is_tested)].push(next);
                }
            }
        }
        late
    }

    /// The values that arrive on the stack without a `receive`.
    fn delivered(&self, block: Block) -> Values {
        match (self.prepared.carried[block], self.prepared.cfg.incoming(block)) {
            (Some(position), _) => {
                Values::from_slice(&[self.func[block].params[position as usize]])
            }
            (None, [edge]) if edge.index == 0 && self.func.terminator_op(edge.from).is_call() => {
                self.func.results(self.func[edge.from].terminator.inst).collect()
            }
            _ => Values::new(),
        }
    }

    fn store(&mut self, value: Value) {
        if self.func.ty(value) != Type::TOKEN {
            let is_used = self.prepared.uses[value] > 0;
            self.steps.push(if is_used {
                Step::Set(self.registers.access(value))
            } else {
                Step::Drop
            });
        }
    }

    /// Emits `inst` and queues its operands.
    #[inline]
    fn place(&mut self, inst: Value) {
        let slot = std::mem::take(&mut self.states[inst].slot);
        self.waiting[slot as usize - 1] = None.into();
        while self.waiting.pop_if(|entry| entry.is_none()).is_some() {}
        match self.func.op(inst) {
            Op::Receive => {}
            Op::Const => self.steps.push(Step::Const(inst)),
            op => {
                // Operands that stand in the order of their definitions need not pass each other.
                if let [left, right] = *self.func.args(inst)
                    && self.states[left].slot > self.states[right].slot
                    && self.is_first_use(right)
                    && self.is_first_use(left)
                    && let Some(mirrored) = op.mirrored()
                    && !self.can_sink(right)
                {
                    self.func.set_op(inst, mirrored);
                    self.func.args_mut(inst).swap(0, 1);
                }
                self.steps.push(Step::Inst(inst));
                self.operands.extend_from_slice(self.func.args(inst));
            }
        }
    }

    #[inline]
    fn is_first_use(&self, value: Value) -> bool {
        self.states[value].slot != 0 && self.states[value].uses_ahead == 1
    }

    fn push_operands(&mut self) {
        while let Some(value) = self.operands.pop() {
            if self.prepared.is_inline_constant(self.func, value) {
                self.steps.push(Step::Const(value));
                continue;
            }
            let sinks = self.is_first_use(value) && self.can_sink(value);
            self.states[value].uses_ahead -= 1;
            if sinks {
                if self.prepared.uses[value] > 1 {
                    self.steps.push(Step::Tee(self.registers.access(value)));
                }
                self.place(value);
            } else if self.func.ty(value) != Type::TOKEN && !self.sink_all_results(value) {
                self.steps.push(Step::Get(self.registers.access(value)));
            }
        }
    }

    /// Whether `inst` may run after all that still waits.
    #[inline]
    fn can_sink(&self, inst: Value) -> bool {
        let passed = &self.waiting[self.states[inst].slot as usize..];
        let effects = self.module.effects(self.func, inst);
        if effects.contains(Effects::PINNED) || (self.protected && effects.contains(Effects::THROW))
        {
            return false;
        }
        effects.is_pure()
            || passed.len() <= MAX_SINK
                && passed
                    .iter()
                    .filter_map(|other| other.expand())
                    .all(|other| self.module.commute(self.func, inst, other))
    }

    /// Leaves all of an instruction's results on the stack, if `last` ends a run of operands that is
    /// exactly those, and nothing else uses them.
    fn sink_all_results(&mut self, last: Value) -> bool {
        let inst = self.func.definition(last);
        // The results may have different users, and a try region around one would trap the rest.
        if inst == last || self.states[inst].slot == 0 || self.has_pads {
            return false;
        }
        let results = self.func.results(inst);
        let Some(base) = (self.operands.len() + 1).checked_sub(results.len()) else { return false };
        let sinks = self.operands[base..].iter().copied().chain([last]).eq(results.clone())
            && results.clone().all(|result| self.prepared.uses[result] == 1)
            && self.can_sink(inst);
        if sinks {
            self.operands.truncate(base);
            self.place(inst);
        }
        sinks
    }
}
