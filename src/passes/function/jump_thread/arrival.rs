//! What a short block computes when it is entered by one particular edge.
//!
//! The edge's arguments stand in for the parameters, and the branches that led straight to the edge
//! are assumed. Looking at one edge costs a step for each instruction of the block.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::analysis::facts::{Facts, IntFacts, edge_taken};
use crate::analysis::{Cfg, EdgeRef, position_in};
use crate::ir::{Block, Const, Cursor, Op, Type, Value, Values};

/// How many blocks above an edge are asked for their conditions.
const LOOK_BACK: usize = 4;

/// The most instructions that a block may have to be looked through.
pub const MOST_INSTS: usize = 8;

/// For each instruction of a block, its result if an edge decides it.
pub type Results = SmallVec<[Option<Const>; MOST_INSTS]>;

/// The edge by which the target of `edge` is left, if that is certain, and what it computes on the
/// way. `positions` numbers that block's parameters and instructions.
pub fn follow(
    func: &Cursor<'_>,
    cfg: &Cfg,
    facts: &mut Facts<'_>,
    positions: &SecondaryMap<Value, u32>,
    edge: EdgeRef,
) -> Option<(usize, Results)> {
    let (block, args) = (edge.get(func).target, &edge.get(func).args);
    let mut arrival = Arrival { func, block, args, positions, results: Results::new() };
    let above =
        |edge: &EdgeRef| <[EdgeRef; 1]>::try_from(cfg.incoming(edge.from)).ok().map(|[only]| only);
    let path = std::iter::successors(Some(edge), above).take(LOOK_BACK);
    path.filter(|&edge| arrival.cares_about(edge)).for_each(|edge| facts.assume_edge(func, edge));
    for &inst in func[block].insts() {
        arrival.results.push(arrival.evaluate(facts, inst));
    }
    let (terminator, operand) = (&func[block].terminator, func.arg(func[block].terminator.inst, 0));
    let known = match arrival.outside(operand) {
        Some(value) => Some(facts.int(func, value)),
        None if let Some(Const::I32(number)) = arrival.results[positions[operand] as usize] => {
            Some(IntFacts::exactly(number.into()))
        }
        None => None,
    };
    facts.undo_to(0);
    Some((edge_taken(terminator, known?)?, arrival.results))
}

/// A block, seen from one of its incoming edges.
struct Arrival<'a> {
    func: &'a Cursor<'a>,
    block: Block,
    args: &'a [Value],
    positions: &'a SecondaryMap<Value, u32>,
    results: Results,
}

impl Arrival<'_> {
    /// The value before the edge that `value` equals. The block's own instructions have none.
    fn outside(&self, value: Value) -> Option<Value> {
        let data = &self.func[self.block];
        if position_in(data.insts(), self.positions, value).is_some() {
            return None;
        }
        Some(position_in(&data.params, self.positions, value).map_or(value, |at| self.args[at]))
    }

    /// Whether the branch that `edge` leaves tests a value that the block uses. Most do not.
    fn cares_about(&self, edge: EdgeRef) -> bool {
        let func = self.func;
        let branch = func[edge.from].terminator.inst;
        let (Op::BrIf, &[test]) = (func.op(branch), func.args(branch)) else { return false };
        let used = func[self.block].all_insts().flat_map(|inst| func.args(inst));
        let mut inputs =
            used.filter_map(|&arg| self.outside(arg)).filter(|&arg| func.op(arg) != Op::Const);
        inputs.any(|input| input == test || func.args(test).contains(&input))
    }

    fn constant(&self, facts: &Facts<'_>, value: Value) -> Option<Const> {
        let Some(value) = self.outside(value) else {
            return self.results[self.positions[value] as usize];
        };
        match self.func.ty(value) {
            ty @ (Type::I32 | Type::I64) => {
                Some(Const::int(ty, facts.int(self.func, value).constant()?))
            }
            _ => self.func.as_const(value),
        }
    }

    fn evaluate(&self, facts: &Facts<'_>, inst: Value) -> Option<Const> {
        let (op, args) = (self.func.op(inst), self.func.args(inst).iter());
        if !op.effects().is_pure() {
            return None;
        }
        let constants: Option<SmallVec<[Const; 3]>> =
            args.clone().map(|&arg| self.constant(facts, arg)).collect();
        if let Some(constants) = constants {
            return self.func.module.evaluate(op, self.func.imm(inst), &constants).value();
        }
        let args: Values = args
            .map(|&arg| self.outside(arg).filter(|_| op.is_boolean()))
            .collect::<Option<_>>()?;
        Some(Const::I32(facts.outcome(self.func, op, &args)?.into()))
    }
}
