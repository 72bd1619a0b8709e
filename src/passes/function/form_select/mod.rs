//! `form-select`: replaces short branches by `select`, `and` and `or`, and chains of them by tables.
//!
//! ```text
//!         br_if %c, a, m(%x)
//! a:      %y = i32.add %x, 1     =>     %y = i32.add %x, 1
//!         jump m(%y)                    %v = select %y, %x, %c
//! m(%v):
//! ```
//!
//! An arm's instructions then run on both paths, so they must be few and unable to trap or to write.
//! Blocks are visited backwards, so that inner branches are gone when the outer ones are tried. Only
//! a block with one predecessor is merged into it, which keeps the graph reducible. Linear.

mod tables;

use super::simplify_cfg;
use crate::analysis::Frequencies;
use crate::analysis::cost::{self, BRANCH, LABEL, LOCAL, OPERATOR};
use crate::ir::{Block, Cursor, Edge, Effects, Function, Imm, Op, Type, Value, Values};
use crate::passes::{Changed, Context, Pass};

pub const PASS: Pass =
    Pass::function("form-select", "Turn short branches into selects and tables", run)
        .preserving_summaries();

fn run(func: &mut Function, context: &mut Context<'_>) -> Changed {
    if func[func.entry()].edges().is_empty() {
        return Changed::NOTHING;
    }
    let cfg = context.cfg(func);
    let mut pass = Flattener { func: context.counting_cursor(func), context };
    let mut changed = tables::form_tables(&mut pass.func, &cfg);
    for &block in cfg.reverse_postorder().iter().rev() {
        if pass.func.incoming(block) > 0 && pass.func.terminator_op(block) == Op::BrIf {
            if pass.join_conditions(block, 0) || pass.join_conditions(block, 1) {
                changed |= Changed::CONTROL_FLOW;
            }
            if pass.select(block) {
                changed |= Changed::CONTROL_FLOW;
            }
        }
    }
    drop(pass);
    if changed.any() {
        context.tidy(func, changed);
        changed |= simplify_cfg::run(func, context);
    }
    changed
}

struct Flattener<'a, 'm> {
    func: Cursor<'a>,
    context: &'a Context<'m>,
}

/// One side of a branch, up to where the sides meet.
struct Arm {
    /// The block in between, if there is one.
    block: Option<Block>,
    /// Where it ends: at a block, or by returning.
    target: Option<Block>,
    args: Values,
}

impl Flattener<'_, '_> {
    /// Whether only `edge` leads to its target, whose instructions could run whether it is taken or not.
    fn can_speculate(&self, edge: &Edge) -> bool {
        let most = self.context.costs().most_speculated();
        let is_cheap = |inst| {
            let effects = self.context.module.effects(&self.func, inst);
            effects.is_erasable()
                && !effects.contains(Effects::ALLOCATE)
                && !self.func.op(inst).is_slow()
        };
        self.func.incoming(edge.target) == 1
            && edge.args.is_empty()
            && self.func.live_insts(edge.target).nth(most).is_none()
            && self.func.live_insts(edge.target).all(is_cheap)
    }

    fn arm(&self, edge: &Edge) -> Arm {
        let data = &self.func[edge.target];
        let block = Some(edge.target);
        match self.func.terminator_op(edge.target) {
            Op::Jump if self.can_speculate(edge) => {
                let onward = &data.edges()[0];
                Arm { block, target: Some(onward.target), args: onward.args.clone() }
            }
            Op::Return if self.can_speculate(edge) => {
                Arm { block, target: None, args: self.func.args(data.terminator.inst).into() }
            }
            _ => Arm { block: None, target: block, args: edge.args.clone() },
        }
    }

    /// Turns a branch whose sides differ in one value into a `select`.
    fn select(&mut self, block: Block) -> bool {
        let func = &self.func;
        let edges = func[block].edges();
        let arms = [self.arm(&edges[0]), self.arm(&edges[1])];
        if arms[0].target != arms[1].target || Frequencies::is_predictable(func, block) {
            return false;
        }
        let pairs = arms[0].args.iter().zip(&arms[1].args).enumerate();
        let mut differing = pairs.filter(|(_, (a, b))| a != b);
        let (Some((position, (&yes, &no))), None) = (differing.next(), differing.next()) else {
            return false;
        };
        let Some(ty) = self.context.module.types.join(func.ty(yes), func.ty(no)) else {
            return false;
        };
        let wanted = arms[0].target.map_or_else(
            || func.result_types[position],
            |target| func.ty(func[target].params[position]),
        );
        if !self.context.module.types.is_subtype(ty, wanted)
            || !self.select_pays(&arms, position, ty)
        {
            return false;
        }

        let condition = func.arg(func[block].terminator.inst, 0);
        self.func.goto_end(block);
        arms.iter().filter_map(|arm| arm.block).for_each(|arm| self.func.hoist(arm, ..));
        let [Arm { target, mut args, .. }, _] = arms;
        args[position] = self.func.insert(Op::Select, &[yes, no, condition], Imm::None);
        match target {
            Some(target) => self.func.jump(block, Edge::new(target, &args)),
            None => self.func.ret(&args),
        }
        true
    }

    fn select_pays(&self, arms: &[Arm; 2], position: usize, ty: Type) -> bool {
        let func = &self.func;
        let select = OPERATOR + if ty.is_reference() { cost::SELECT_TYPE } else { 0 };
        // An `if` with its `else`. A defined type takes a second byte there, as in the `select`.
        let is_defined = ty.reference().is_some_and(|ty| ty.heap.defined().is_some());
        let diamond = LABEL + OPERATOR + cost::Bytes::from(is_defined);
        let Some(target) = arms[0].target else { return select <= diamond };
        let param = func[target].params[position];
        // A side that leaves its value in the local where it is has no code of its own.
        let is_free = |arm: &Arm| {
            let arg = arm.args[position];
            let is_own = arm.block.is_some_and(|block| func[block].insts().contains(&arg));
            !is_own && cost::copy(func, arg, param) == 0
        };
        let merges_alone = self.func.incoming(target) == 2;
        // Two values cannot both be in that local already.
        if arms.iter().any(is_free) && !(merges_alone && arms.iter().all(is_free)) {
            select + LOCAL <= if merges_alone { LABEL } else { BRANCH }
        } else {
            select <= diamond
        }
    }

    /// Turns two branches in a row that share a target into one, where `side` leads to the second.
    fn join_conditions(&mut self, block: Block, side: usize) -> bool {
        let func = &self.func;
        let (inward, shared) = (&func[block].edges()[side], &func[block].edges()[1 - side]);
        let second = inward.target;
        if func.terminator_op(second) != Op::BrIf || !self.can_speculate(inward) {
            return false;
        }
        let edges = func[second].edges();
        let Some(also) = edges.iter().position(|edge| func.same_edge(edge, shared)) else {
            return false;
        };
        if [block, second].iter().any(|&block| Frequencies::is_predictable(func, block)) {
            return false;
        }
        let pair = [shared.clone(), edges[1 - also].clone()];
        // Each condition, and whether the shared target is taken when it is non-zero.
        let tests = [(block, side == 1), (second, also == 0)]
            .map(|(block, holds)| (func.arg(func[block].terminator.inst, 0), holds));
        let can_negate =
            |test: Value| self.func.uses(test) == 1 && func.op(test).negated().is_some();
        let (op, polarity) = if tests.iter().all(|&(test, holds)| holds || can_negate(test)) {
            (Op::I32Or, true)
        } else if tests
            .iter()
            .all(|&(test, holds)| func.op(test).is_boolean() && (!holds || can_negate(test)))
        {
            (Op::I32And, false)
        } else {
            return false;
        };

        for (test, holds) in tests {
            if let Some(negated) = self.func.op(test).negated().filter(|_| holds != polarity) {
                self.func.set_op(test, negated);
            }
        }
        self.func.goto_end(block);
        self.func.hoist(second, ..);
        let joined = self.func.insert(op, &tests.map(|test| test.0), Imm::None);
        let [shared, rest] = pair;
        let pair = if polarity { [shared, rest] } else { [rest, shared] };
        self.func.terminate(block, Op::BrIf, &[joined], Imm::None, pair);
        // The second block is dead, and no longer needs its condition.
        self.func.terminate(second, Op::Unreachable, &[], Imm::None, []);
        true
    }
}
