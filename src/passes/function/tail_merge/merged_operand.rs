//! Part of `tail-merge`: an operator that every edge applies to its argument moves past the merge.
//!
//! ```text
//! a:      %p = i32.eqz %x            a:      jump m(%x)
//!         jump m(%p)          =>     b:      jump m(0)
//! b:      jump m(1)                  m(%w):  %v = i32.eqz %w
//! m(%v):
//! ```
//!
//! The operator is pure, so unlike a shared suffix it may stand anywhere before the edge. For `eqz`,
//! 0 and 1 count as results too. Each step removes an instruction or is the last, so this is linear.

use crate::analysis::EdgeRef;
use crate::analysis::cost::{self, LOCAL};
use crate::ir::{Block, Const, Cursor, Function, Op, Value, Values};
use crate::passes::{Changed, Context};

/// Moves the operators, earlier merges first.
pub fn move_past_merges(func: &mut Function, context: &mut Context<'_>) -> Changed {
    let cfg = context.cfg(func);
    let mut changed = Changed::NOTHING;
    let func = &mut Cursor::new(context.module, func);
    for &block in cfg.reverse_postorder() {
        let incoming = cfg.incoming(block);
        if incoming.len() < 2 || cfg.is_loop_header(block) || func.is_pad(block) {
            continue;
        }
        let mut moved = Vec::new();
        for position in 0..func[block].params.len() {
            while let Some((model, operands)) = common_operator(func, incoming, position) {
                func.keep_counts(context.settings.assume.ignored_effects());
                if !pays(func, block, incoming, position, model) {
                    break;
                }
                moved.push(move_one(func, block, position, model));
                for (edge, operand) in incoming.iter().zip(operands) {
                    func.set_argument(edge.from, edge.index as usize, position, operand);
                }
                changed |= Changed::VALUES;
            }
        }
        if !moved.is_empty() {
            func.goto_start(block);
            moved.into_iter().rev().for_each(|inst| _ = func.place(inst));
            func.flush();
        }
    }
    changed
}

/// One instruction that stands for what all the edges apply, and the operand on each edge.
fn common_operator(
    func: &mut Function,
    incoming: &[EdgeRef],
    position: usize,
) -> Option<(Value, Values)> {
    let args = incoming.iter().map(|&edge| edge.argument(func, position));
    let model = args.clone().find(|&arg| func.op(arg) != Op::Const)?;
    let op = func.op(model);
    if !op.is_instruction() || !op.effects().is_pure() || func.args(model).len() != 1 {
        return None;
    }
    let shape = |inst| (func.op(inst), func.imm(inst), func.ty(inst));
    let ty = func.ty(func.arg(model, 0));
    let fits = |arg| match func.as_i32(arg) {
        Some(number) => matches!(op, Op::I32Eqz | Op::I64Eqz) && matches!(number, 0 | 1),
        None => shape(arg) == shape(model) && func.ty(func.arg(arg, 0)) == ty,
    };
    if !args.clone().all(fits) {
        return None;
    }
    let args: Values = args.collect();
    let operand = |arg| match func.as_i32(arg) {
        Some(truth) if op == Op::I32Eqz => func.constant(Const::I32(1 - truth)),
        Some(truth) => func.constant(Const::I64((1 - truth).into())),
        None => func.arg(arg, 0),
    };
    Some((model, args.into_iter().map(operand).collect()))
}

fn pays(
    func: &Cursor<'_>,
    block: Block,
    incoming: &[EdgeRef],
    position: usize,
    model: Value,
) -> bool {
    let args = incoming.iter().map(|&edge| edge.argument(func, position));
    let mut insts = args.filter(|&arg| func.op(arg) != Op::Const);
    let (param, last) = (func[block].params[position], func[block].terminator.inst);
    // A branch takes in an `eqz` for nothing; a result with several uses needs a second local.
    let is_branched_on = func.op(last) == Op::BrIf && func.arg(last, 0) == param;
    let price = match func.uses(param) {
        1 if is_branched_on && func.op(model) == Op::I32Eqz => 0,
        1 => cost::instruction(func, model),
        _ => cost::instruction(func, model) + LOCAL,
    };
    insts.clone().count() as cost::Bytes * cost::instruction(func, model) > price
        && insts.all(|inst| func.uses(inst) == 1)
}

/// Replaces a parameter by a copy of `model` that takes a new one. The copy is in no block yet.
fn move_one(func: &mut Cursor<'_>, block: Block, position: usize, model: Value) -> Value {
    let (op, imm, ty, source) =
        (func.op(model), func.imm(model), func.ty(model), func.position(model));
    let operand_type = func.ty(func.arg(model, 0));
    let operand = func.add_param(block, operand_type);
    let old = func[block].params.swap_remove(position);
    let inst = func.create(op, &[operand], imm, &[ty]);
    func.set_position(inst, source);
    func.replace_uses(old, inst);
    inst
}
