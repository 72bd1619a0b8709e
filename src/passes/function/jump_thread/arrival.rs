//! What a short block computes when it is entered by one particular edge.
//!
//! The edge's arguments stand in for the parameters, and the branches that led straight to the edge
//! say which conditions held. Looking at one edge costs a step for each instruction of the block.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::analysis::{Cfg, EdgeRef, position_in};
use crate::ir::{Block, Const, Function, Module, Op, Value};

/// How many blocks above an edge are asked for their conditions.
const LOOK_BACK: usize = 4;

/// The most instructions that a block may have to be looked through.
pub const MOST_INSTS: usize = 8;

/// A block, seen from one of its incoming edges.
pub struct Arrival<'a> {
    func: &'a Function,
    block: Block,
    args: &'a [Value],
    positions: &'a SecondaryMap<Value, u32>,
    /// Values that were branched on, and whether they were non-zero.
    conditions: SmallVec<[(Value, bool); LOOK_BACK]>,
    /// For each instruction of the block, its result if this edge decides it.
    pub results: SmallVec<[Option<Const>; MOST_INSTS]>,
}

impl<'a> Arrival<'a> {
    /// Follows `edge` into its target. `positions` numbers that block's parameters and instructions.
    pub fn new(
        module: &Module,
        func: &'a Function,
        cfg: &Cfg,
        positions: &'a SecondaryMap<Value, u32>,
        edge: EdgeRef,
    ) -> Arrival<'a> {
        let above = |edge: &EdgeRef| match *cfg.incoming(edge.from) {
            [only] => Some(only),
            _ => None,
        };
        let conditions = std::iter::successors(Some(edge), above)
            .take(LOOK_BACK)
            .filter(|edge| func.terminator_op(edge.from) == Op::BrIf)
            .map(|edge| (func.arg(func[edge.from].terminator.inst, 0), edge.index == 0))
            .collect();
        let (block, args) = (edge.get(func).target, &edge.get(func).args);
        let mut arrival =
            Arrival { func, block, args, positions, conditions, results: SmallVec::new() };
        for &inst in &func[block].insts {
            arrival.results.push(arrival.evaluate(module, inst));
        }
        arrival
    }

    /// The edge by which the block is then left, if that is certain.
    pub fn exit(&self) -> Option<usize> {
        let terminator = &self.func[self.block].terminator;
        let operand = self.func.arg(terminator.inst, 0);
        match (self.constant(operand), terminator.table()) {
            (Some(Const::I32(number)), []) => Some(usize::from(number == 0)),
            (Some(Const::I32(number)), table) => {
                Some(table[(number as u32 as usize).min(table.len() - 1)] as usize)
            }
            (_, []) if self.is_non_zero(operand) => Some(0),
            _ => None,
        }
    }

    /// The value before the edge that `value` equals. The block's own instructions have none.
    fn outside(&self, value: Value) -> Option<Value> {
        let data = &self.func[self.block];
        if position_in(&data.insts, self.positions, value).is_some() {
            return None;
        }
        Some(position_in(&data.params, self.positions, value).map_or(value, |at| self.args[at]))
    }

    fn is_non_zero(&self, value: Value) -> bool {
        self.outside(value).is_some_and(|value| self.conditions.contains(&(value, true)))
    }

    fn constant(&self, value: Value) -> Option<Const> {
        let func = self.func;
        let Some(value) = self.outside(value) else {
            return self.results[self.positions[value] as usize];
        };
        let implied = |&(condition, held): &(Value, bool)| match (func.op(condition), held) {
            (_, false) if condition == value => Some(Const::I32(0)),
            (op, true) if condition == value => op.negated().map(|_| Const::I32(1)),
            (Op::I32Eq | Op::I64Eq, true) | (Op::I32Ne | Op::I64Ne, false)
                if func.arg(condition, 0) == value =>
            {
                func.as_const(func.arg(condition, 1))
            }
            _ => None,
        };
        func.as_const(value).or_else(|| self.conditions.iter().find_map(implied))
    }

    fn evaluate(&self, module: &Module, inst: Value) -> Option<Const> {
        let (op, args) = (self.func.op(inst), self.func.args(inst));
        if !op.effects().is_pure() {
            return None;
        }
        let constants: Option<SmallVec<[Const; 3]>> =
            args.iter().map(|&arg| self.constant(arg)).collect();
        if let Some(constants) = constants {
            return module.evaluate(op, self.func.imm(inst), &constants).value();
        }
        let is_non_null = |arg| self.outside(arg).is_some_and(|v| self.func.ty(v).is_non_null());
        let truth = match op {
            Op::I32Eqz if self.is_non_zero(args[0]) => false,
            Op::RefIsNull if is_non_null(args[0]) => false,
            _ => self.conditions.iter().find_map(|&(test, held)| self.repeats(inst, test, held))?,
        };
        Some(Const::I32(truth.into()))
    }

    /// The outcome of the comparison `inst`, if `test` made the same one or its opposite.
    fn repeats(&self, inst: Value, test: Value, held: bool) -> Option<bool> {
        let (op, earlier) = (self.func.op(inst), self.func.op(test));
        let is_test = op.negated().is_some() || matches!(op, Op::I64Eqz | Op::RefIsNull);
        let outcome = match earlier {
            _ if is_test && earlier == op => held,
            _ if op.negated() == Some(earlier) => !held,
            _ => return None,
        };
        let mut operands = self.func.args(inst).iter().zip(self.func.args(test));
        operands.all(|(&own, &other)| self.outside(own) == Some(other)).then_some(outcome)
    }
}
