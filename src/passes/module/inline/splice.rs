//! Puts a copy of a callee's body in the place of one call. Linear in the callee.

use crate::analysis::{CallSite, direct_calls};
use crate::ir::{Block, Const, Edge, Effects, Function, Imm, Module, Op, Terminator, TypeList};
use crate::ir::{Value, Values};

/// Inlines the call at `site`, and returns the copies of the callee's direct calls, in source order.
pub fn inline_call(
    module: &Module,
    func: &mut Function,
    site: CallSite,
    callee: &Function,
) -> Vec<CallSite> {
    let CallSite { block, inst, .. } = site;
    let args = Values::from_slice(func.args(inst));
    func.attribute_to(func.source(inst));
    let (continuation, unwind) = detach_call(func, site);

    let end = func.next_block(block);
    let first_var = func.vars.len();
    let copies = func.append_copy(callee, block);
    let entry = copies[0];
    for (param, arg) in std::mem::take(&mut func[entry].params).into_iter().zip(args) {
        func.replace_uses(param, arg);
    }
    // The copy may run again, and must then find its variables as a call would.
    for var in func.vars.keys().skip(first_var) {
        if let Some(zero) = Const::zero(func.vars[var]) {
            let zero = func.constant(zero);
            func.push(block, Op::VarSet, &[zero], Imm::Var(var), &[]);
        }
    }
    func.jump(block, Edge::new(entry, &[]));

    for &copy in &copies {
        if let Some(continuation) = continuation {
            return_to(module, func, copy, continuation);
        }
        if let Some(unwind) = &unwind {
            protect(module, func, copy, unwind);
        }
    }
    let blocks = std::iter::successors(Some(entry), |&block| func.next_block(block));
    blocks.take_while(|&block| Some(block) != end).flat_map(|b| direct_calls(func, b)).collect()
}

/// Takes the call out of its block. Returns the block whose parameters now stand for its results,
/// unless it is a tail call, and its unwind edge if it is protected.
fn detach_call(func: &mut Function, site: CallSite) -> (Option<Block>, Option<Edge>) {
    let CallSite { block, inst, position, .. } = site;
    let (continuation, unwind) = if inst == func[block].terminator.inst {
        let mut edges = func.take_terminator(block).edges.into_iter();
        (edges.next().map(|edge| edge.target), edges.next())
    } else {
        let tail = func.split_block(block, position as usize + 1);
        func[block].insts.pop();
        (Some(tail), None)
    };
    if let Some(continuation) = continuation {
        for result in func.results(inst) {
            let param = func.add_param(continuation, func.ty(result));
            func.replace_uses(result, param);
        }
    }
    (continuation, unwind)
}

/// Makes `block` go to `continuation` if it leaves the function by a return or a tail call.
fn return_to(module: &Module, func: &mut Function, block: Block, continuation: Block) {
    let inst = func[block].terminator.inst;
    let mut values = Values::from_slice(func.args(inst));
    let call = match func.op(inst) {
        Op::Return => None,
        Op::ReturnCall => Some(Op::Call),
        Op::ReturnCallIndirect => Some(Op::CallIndirect),
        Op::ReturnCallRef => Some(Op::CallRef),
        _ => return,
    };
    if let Some(op) = call {
        let imm = func.imm(inst);
        let types: TypeList = module.result_types(func, op, imm, &values);
        let call = func.push(block, op, &values, imm, &types);
        values = func.results(call).collect();
    }
    func.jump(block, Edge::new(continuation, &values));
}

/// Sends the exceptions that would leave the function from `block` along `unwind`.
fn protect(module: &Module, func: &mut Function, block: Block, unwind: &Edge) {
    let op = func.terminator_op(block);
    let catches_all = func[block].terminator.clauses().iter().any(|clause| clause.tag.is_none());
    if (op.is_throw() || op.is_catch() && !catches_all) && func.unwind_edge(block).is_none() {
        func[block].terminator.edges.push(unwind.clone());
    }
    let throws = |func: &Function, inst: Value| module.effects(func, inst).contains(Effects::THROW);
    for position in (0..func[block].insts.len()).rev() {
        let call = func[block].insts[position];
        if throws(func, call) {
            let landing = func.split_block(block, position + 1);
            func[block].insts.pop();
            func[block].terminator =
                Terminator::new(call, [Edge::new(landing, &[]), unwind.clone()]);
        }
    }
}
