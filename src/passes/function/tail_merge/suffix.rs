//! Compares the ends of several blocks, and replaces them by one shared block.
//!
//! The blocks end in the same terminator with the same targets. Their instructions are lined up from
//! the end; the terminator has depth 0, the last instruction depth 1. Where operands differ, the
//! shared block takes a parameter. Both steps are linear in the instructions that they look at.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::cost::{self, BRANCH, Bits, Bytes, Costs, LOCAL, Size};
use crate::analysis::position_in;
use crate::ir::{Block, Cursor, Edge, Function, Op, Type, Value, Values, map_uses};

/// What the blocks hold in one operand position.
enum Column {
    /// One value from outside.
    Same(Value),
    /// Each block's own instruction at this depth.
    Own(usize),
    /// Anything else. The shared block must start below this depth, where one of them is defined.
    Mixed { limit: usize },
}

/// A view of blocks that end alike.
#[derive(Clone, Copy)]
pub struct Tails<'a> {
    pub func: &'a Function,
    /// Each instruction's place in its block.
    pub positions: &'a SecondaryMap<Value, u32>,
    pub blocks: &'a [Block],
}

/// The instruction of `block` at `depth`, if it has that many.
pub fn inst_at(func: &Function, block: Block, depth: usize) -> Option<Value> {
    let data = &func[block];
    match depth {
        0 => Some(data.terminator.inst),
        _ => Some(data.insts()[data.insts().len().checked_sub(depth)?]),
    }
}

/// The operands of the instruction at `depth`. A terminator's edge arguments count among them.
pub fn operands(func: &Function, block: Block, depth: usize) -> impl Iterator<Item = Value> + '_ {
    let own = inst_at(func, block, depth).map_or(&[][..], |inst| func.args(inst));
    let edges = if depth == 0 { func[block].edges() } else { &[] };
    own.iter().chain(edges.iter().flat_map(|edge| &edge.args)).copied()
}

/// Whether an instruction can move to a shared block.
pub fn is_movable(func: &Function, inst: Value) -> bool {
    func.op(inst) != Op::Receive && func.results(inst).len() <= 1
}

impl Tails<'_> {
    /// How deep in `block` the instruction that defines `value` is, if it is there.
    pub fn depth_of(&self, block: Block, value: Value) -> Option<usize> {
        let insts = self.func[block].insts();
        Some(insts.len() - position_in(insts, self.positions, value)?)
    }

    /// Whether every block has the same movable operator at `depth`.
    pub fn agree_at(&self, depth: usize) -> bool {
        let func = self.func;
        let shape = |&block: &Block| {
            let inst = inst_at(func, block, depth).filter(|&inst| is_movable(func, inst))?;
            Some((func.op(inst), func.imm(inst), func.ty(inst)))
        };
        let first = shape(&self.blocks[0]);
        first.is_some() && self.blocks[1..].iter().all(|block| shape(block) == first)
    }

    fn values(&self, depth: usize, index: usize) -> Values {
        self.blocks
            .iter()
            .filter_map(|&block| operands(self.func, block, depth).nth(index))
            .collect()
    }

    fn classify(&self, values: &[Value]) -> Column {
        let mut depths = self.blocks.iter().zip(values).map(|(&b, &v)| self.depth_of(b, v));
        let limit = depths.clone().flatten().min();
        match limit {
            None if values.iter().all(|&value| value == values[0]) => Column::Same(values[0]),
            Some(depth) if depths.all(|other| other == limit) => Column::Own(depth),
            _ => Column::Mixed { limit: limit.unwrap_or(usize::MAX) },
        }
    }

    fn can_be_parameter(&self, values: &[Value]) -> bool {
        let ty = self.func.ty(values[0]);
        ty != Type::TOKEN && values.iter().all(|&value| self.func.ty(value) == ty)
    }

    /// Finds the depth of the cut that saves most, where `overhead` gives what the jumps to a cut of some depth
    /// cost. Only depths below `limit` are tried. With it comes the best gain of any cut that can be made.
    pub fn best_cut(
        &self,
        costs: Costs,
        mut limit: usize,
        overhead: impl Fn(usize) -> Bytes,
    ) -> (Option<usize>, Option<Bits>) {
        let (func, first) = (self.func, self.blocks[0]);
        let mut ledger = Ledger { copies: self.blocks.len() as Bytes - 1, ..Ledger::default() };
        let (mut best, mut depth) = (None, 0);
        let (mut best_gain, mut closest) = (0, None);
        while depth < limit && (depth == 0 || self.agree_at(depth)) {
            let inst = inst_at(func, first, depth).expect("the blocks agree");
            let size =
                if func.op(inst) == Op::BrIf { BRANCH } else { cost::instruction(func, inst) };
            ledger.share_instruction(depth, size);
            let mut edge_params = func[first].edges().iter().flat_map(|e| &func[e.target].params);
            for index in 0..operands(func, first, depth).count() {
                let values = self.values(depth, index);
                let param = if index < func.args(inst).len() { None } else { edge_params.next() };
                match (self.classify(&values), param) {
                    (Column::Same(value), None) => ledger.share(cost::push(func, value)),
                    (Column::Same(value), Some(&param)) => {
                        ledger.share(cost::copy(func, value, param))
                    }
                    (Column::Own(at), _) => {
                        ledger.pass_own(at, param.is_some(), self.can_be_parameter(&values))
                    }
                    (Column::Mixed { limit: defined }, _) => {
                        let has_constant = values.iter().any(|&v| func.op(v) == Op::Const);
                        if !self.can_be_parameter(&values)
                            || has_constant
                                && func.op(inst).wants_constant(index, func.args(inst).len())
                        {
                            return (best, closest);
                        }
                        limit = limit.min(defined);
                        // An edge argument was being passed already.
                        if param.is_none() {
                            ledger.pass_mixed(values);
                        }
                    }
                }
            }
            let gain = costs.worth(ledger.saving(overhead(depth)));
            if ledger.blockers == 0 && ledger.saved > 0 && gain > best_gain {
                (best, best_gain) = (Some(depth), gain);
            }
            let counted = if ledger.saved > 0 { gain } else { gain.min(0) };
            closest = closest.max((ledger.blockers == 0).then_some(counted));
            depth += 1;
        }
        (best, closest)
    }

    /// Decides, for each operand below the cut, whether it becomes a parameter.
    pub fn plan(&self, cut: usize) -> SharedBlock {
        let mut plan = SharedBlock { cut, operands: Vec::new(), columns: Vec::new() };
        let mut numbers = FxHashMap::default();
        for depth in (0..=cut).rev() {
            for index in 0..operands(self.func, self.blocks[0], depth).count() {
                let values = self.values(depth, index);
                plan.operands.push(match self.classify(&values) {
                    Column::Same(_) => None,
                    Column::Own(at) if at <= cut => None,
                    _ => Some(*numbers.entry(values).or_insert_with_key(|values| {
                        plan.columns.push(values.clone());
                        plan.columns.len() - 1
                    })),
                });
            }
        }
        plan
    }
}

/// The bytes saved by a cut that moves up one instruction at a time.
#[derive(Default)]
struct Ledger {
    /// How many blocks lose their copy.
    copies: Bytes,
    /// What each copy holds.
    shared: Bytes,
    saved: Bytes,
    /// The operands that differ, as lists of what each block passes.
    mixed: FxHashSet<Values>,
    /// By depth, the instructions above the cut that are used below it: what sharing one will give
    /// back, and whether it can be a parameter until then.
    own: FxHashMap<usize, (Bytes, bool)>,
    /// How many of those cannot.
    blockers: u32,
}

impl Ledger {
    fn share(&mut self, size: Bytes) {
        self.shared += size;
        self.saved += self.copies * size;
    }

    /// The copies go, and the code that passes parameters and jumps is new.
    fn saving(&self, jumps: Bytes) -> Size {
        let copies = Size::repeated(self.shared) * self.copies;
        copies - Size::novel(copies.raw - self.saved + jumps)
    }

    fn share_instruction(&mut self, depth: usize, size: Bytes) {
        self.share(size);
        if let Some((refund, can_pass)) = self.own.remove(&depth) {
            self.saved += refund;
            self.blockers -= u32::from(!can_pass);
        }
    }

    /// One more parameter takes a `get`, and a `set` in all blocks but one, whose local it shares. The first
    /// may stay on the stack.
    fn charge_parameter(&mut self) -> Bytes {
        let is_first = self.own.is_empty() && self.mixed.is_empty();
        let price = if is_first { cost::OPERATOR } else { (self.copies + 1) * LOCAL };
        self.saved -= price;
        price
    }

    fn pass_own(&mut self, depth: usize, is_edge_argument: bool, can_pass: bool) {
        if let Some((refund, _)) = self.own.get_mut(&depth) {
            // With a second use, the value sits in a local on either side of the cut.
            *refund = (*refund).max((self.copies + 1) * LOCAL);
            return self.share(if is_edge_argument { 0 } else { LOCAL });
        }
        let refund = if is_edge_argument { self.copies * LOCAL } else { self.charge_parameter() };
        self.own.insert(depth, (refund, can_pass));
        self.blockers += u32::from(!can_pass);
    }

    fn pass_mixed(&mut self, values: Values) {
        if self.mixed.contains(&values) {
            self.share(LOCAL);
        } else {
            self.charge_parameter();
            self.mixed.insert(values);
        }
    }
}

/// How to build a shared block.
pub struct SharedBlock {
    cut: usize,
    /// For each operand, in order: the parameter that replaces it.
    operands: Vec<Option<usize>>,
    /// For each parameter: what each block passes.
    columns: Vec<Values>,
}

impl SharedBlock {
    /// Moves the end of the first block to a new block after `previous`, and makes all jump there.
    pub fn apply(self, func: &mut Cursor<'_>, blocks: &[Block], previous: Block) -> Block {
        func.goto(blocks[0], func[blocks[0]].insts().len() - self.cut);
        let shared = func.split();
        if previous != blocks[0] {
            func.move_block_after(shared, previous);
        }
        for column in &self.columns {
            let ty = func.ty(column[0]);
            func.add_param(shared, ty);
        }
        let params = func[shared].params.clone();
        let mut replacements = self.operands.into_iter();
        map_uses(func, shared, |_, old| replacements.next().flatten().map_or(old, |n| params[n]));

        for (member, &block) in blocks.iter().enumerate() {
            if member > 0 {
                func.goto(block, func[block].insts().len() - self.cut);
                func.truncate();
            }
            let args: Values = self.columns.iter().map(|column| column[member]).collect();
            func.jump(block, Edge::new(shared, &args));
        }
        shared
    }
}
