//! `form-branch`: spends bytes on a branch where that spares work. It acts only when speed is the goal.
//!
//! - A `call_ref` of a `select` between two functions becomes a branch to two direct calls.
//! - A branch on `a or b`, or on `a and b` for booleans, computes `b` only if `a` does not decide it,
//!   where `b` is costly, pure and used by nothing else.
//!
//! New edges join blocks of one former block, so the graph stays reducible. Blocks are split from
//! their end, so each instruction moves once.

use crate::analysis::{cost, use_counts};
use crate::ir::{Block, Const, Cursor, Edge, FuncId, Function, Imm, Op, Value, Values};
use crate::passes::{Changed, Context, Pass};

use cranelift_entity::SecondaryMap;

pub const PASS: Pass = Pass::function("form-branch", "Branch around costly work, for speed", run)
    .preserving_summaries();

fn run(func: &mut Function, context: &mut Context<'_>) -> Changed {
    let mut changed = Changed::NOTHING;
    if !context.costs().favour_speed() {
        return changed;
    }
    let (uses, func) = (use_counts(func), &mut Cursor::new(context.module, func));
    for block in func.block_ids() {
        changed |= short_circuit(func, &uses, block);
        for position in (0..=func[block].insts().len()).rev() {
            changed |= split_call(func, block, position);
        }
    }
    changed
}

/// The condition and the two functions between which a `call_ref` selects, and its arguments.
fn selected_callees(func: &Function, call: Value, op: Op) -> Option<(Value, [FuncId; 2], Values)> {
    let (&callee, args) = func.args(call).split_last().filter(|_| func.op(call) == op)?;
    let function = |index| match func.as_const(func.arg(callee, index))? {
        Const::Func(id, _) => Some(id),
        _ => None,
    };
    if func.op(callee) != Op::Select {
        return None;
    }
    Some((func.arg(callee, 2), [function(0)?, function(1)?], args.into()))
}

/// A protected call is left alone.
fn split_call(func: &mut Cursor<'_>, block: Block, position: usize) -> Changed {
    let call = func.goto(block, position);
    let op = if position < func[block].insts().len() { Op::CallRef } else { Op::ReturnCallRef };
    let Some((condition, callees, args)) = selected_callees(func, call, op) else {
        return Changed::NOTHING;
    };
    let (rest, _) = func.detach_call();
    let yes = func.add_block_after(block);
    let no = func.add_block_after(yes);
    func.terminate(
        block,
        Op::BrIf,
        &[condition],
        Imm::None,
        [yes, no].map(|arm| Edge::new(arm, &[])),
    );
    for (arm, callee) in [yes, no].into_iter().zip(callees.map(Imm::Func)) {
        func.continue_in(arm);
        if let Some(rest) = rest {
            let direct = func.insert(Op::Call, &args, callee);
            func.jump(arm, Edge::new(rest, &Values::from_iter(func.results(direct))));
        } else {
            func.terminate(arm, Op::ReturnCall, &args, callee, []);
        }
    }
    Changed::CONTROL_FLOW
}

fn short_circuit(func: &mut Cursor<'_>, uses: &SecondaryMap<Value, u32>, block: Block) -> Changed {
    let (Op::BrIf, Some((&joined, before))) =
        (func.terminator_op(block), func[block].insts().split_last())
    else {
        return Changed::NOTHING;
    };
    if func.arg(func[block].terminator.inst, 0) != joined || uses[joined] != 1 {
        return Changed::NOTHING;
    }
    let (decided, first, second) = match (func.op(joined), func.args(joined)) {
        (Op::I32Or, &[a, b]) => (0, a, b),
        (Op::I32And, &[a, b]) if func.op(a).is_boolean() && func.op(b).is_boolean() => (1, a, b),
        _ => return Changed::NOTHING,
    };
    // The second operand's own instructions, as they stand in stack order before the operator.
    let mut wanted = vec![second];
    let (mut length, mut work) = (0, 0);
    for &inst in before.iter().rev() {
        let Some(at) = wanted.iter().rposition(|&value| value == inst) else { break };
        if uses[inst] != 1 || !func.module.effects(func, inst).is_erasable() {
            break;
        }
        wanted.truncate(at);
        wanted.extend_from_slice(func.args(inst));
        length += 1;
        work += cost::latency(func.op(inst));
    }
    if work < cost::MISPREDICTION {
        return Changed::NOTHING;
    }
    func.goto(block, before.len() - length);
    let rest = func.split();
    func.remove(joined);
    let branch = func[rest].terminator.inst;
    func.set_operand(branch, 0, second);
    let mut edges = [Edge::new(rest, &[]), Edge::new(rest, &[])];
    edges[decided] =
        Edge::new(func[rest].edges()[decided].target, &func[rest].edges()[decided].args);
    func.terminate(block, Op::BrIf, &[first], Imm::None, edges);
    Changed::CONTROL_FLOW
}
