//! Counts of the uses of each value and of the edges into each block, kept true through edits.
//!
//! With them a rewrite sees at once what the one before it left dead, so one sweep does the work of
//! a fixed point. A count may be too high, since a dead loop keeps itself alive, but never too low.

use cranelift_entity::SecondaryMap;

use crate::ir::{Block, Edge, Function, Imm, Op, Type, Value};

pub struct Counts {
    pub uses: SecondaryMap<Value, u32>,
    pub incoming: SecondaryMap<Block, u32>,
    unused: Vec<Value>,
}

impl Counts {
    pub fn compute(func: &Function) -> Counts {
        let (mut uses, mut incoming) = (func.value_map(0), func.block_map(0));
        incoming[func.entry()] = 1;
        for block in func.blocks() {
            func.for_each_use(block, |value| uses[value] += 1);
            func[block].edges().iter().for_each(|edge| incoming[edge.target] += 1);
        }
        Counts { uses, incoming, unused: Vec::new() }
    }

    /// Counts a new use of each value.
    pub fn hold(&mut self, func: &Function, values: &[Value]) {
        values.iter().for_each(|&value| self.uses[func.resolve(value)] += 1);
    }

    /// Counts a new edge.
    pub fn hold_edge(&mut self, func: &Function, edge: &Edge) {
        self.incoming[edge.target] += 1;
        self.hold(func, &edge.args);
    }

    /// Forgets one use of each value, and removes the pure instructions that this leaves unused.
    pub fn release(&mut self, func: &mut Function, values: &[Value]) {
        self.unused.extend_from_slice(values);
        while let Some(value) = self.unused.pop() {
            let value = func.resolve(value);
            self.uses[value] -= 1;
            let op = func.op(value);
            if self.uses[value] == 0 && op.is_instruction() && op.effects().is_pure() {
                self.unused.extend_from_slice(func.args(value));
                func.remove(value);
            }
        }
    }

    /// Forgets an edge, and the edges of every block that only it led to.
    pub fn release_edge(&mut self, func: &mut Function, edge: Edge) {
        let mut pending = Vec::new();
        let mut next = Some(edge);
        while let Some(edge) = next {
            self.release(func, &edge.args);
            self.incoming[edge.target] -= 1;
            if self.incoming[edge.target] == 0 {
                pending.extend(std::mem::take(&mut func[edge.target].terminator.edges));
            }
            next = pending.pop();
        }
    }

    /// Replaces a parameter or an instruction by another value.
    pub fn replace(&mut self, func: &mut Function, old: Value, new: Value) {
        self.uses[func.resolve(new)] += std::mem::take(&mut self.uses[old]);
        func.replace_uses(old, new);
    }

    /// Appends a pure instruction to `block`. It starts without uses.
    pub fn push(
        &mut self,
        func: &mut Function,
        block: Block,
        op: Op,
        args: &[Value],
        ty: Type,
    ) -> Value {
        self.hold(func, args);
        func.attribute_to(func.source(func[block].terminator.inst));
        let inst = func.push(block, op, args, Imm::None, &[ty]);
        func.attribute_to(None);
        inst
    }

    /// Gives `block` a new terminator, which may share operands and targets with the old one.
    pub fn terminate(
        &mut self,
        func: &mut Function,
        block: Block,
        op: Op,
        args: &[Value],
        edges: impl IntoIterator<Item = Edge>,
    ) {
        self.retarget(func, block, |func| func.terminate(block, op, args, Imm::None, edges));
    }

    /// Lets `terminate` give `block` a new terminator, and counts the difference.
    pub fn retarget(
        &mut self,
        func: &mut Function,
        block: Block,
        terminate: impl FnOnce(&mut Function),
    ) {
        let old_args = crate::ir::Values::from_slice(func.args(func[block].terminator.inst));
        let old_edges = std::mem::take(&mut func[block].terminator.edges);
        terminate(func);
        self.hold(func, func.args(func[block].terminator.inst));
        func[block].edges().iter().for_each(|edge| self.hold_edge(func, edge));
        self.release(func, &old_args);
        old_edges.into_iter().for_each(|edge| self.release_edge(func, edge));
    }

    /// Ends `block` with a jump instead.
    pub fn jump(&mut self, func: &mut Function, block: Block, edge: Edge) {
        self.terminate(func, block, Op::Jump, &[], [Edge { likely: false, ..edge }]);
    }
}

/// The instructions of `block` that have not been removed.
pub fn live_insts(func: &Function, block: Block) -> impl DoubleEndedIterator<Item = Value> + '_ {
    func[block].insts.iter().copied().filter(|&inst| func.op(inst) != Op::Removed)
}

/// Whether two edges have the same target and arguments.
pub fn same_edge(func: &Function, a: &Edge, b: &Edge) -> bool {
    a.target == b.target
        && a.args.iter().zip(&b.args).all(|(&a, &b)| func.resolve(a) == func.resolve(b))
}
