//! Puts a copy of a callee's body in the place of one call. Linear in the callee.

use crate::analysis::{CallSite, direct_calls};
use crate::ir::{Block, Const, Cursor, Edge, Function, Imm, Op};

/// Inlines the call at `site`, and returns the copies of the callee's direct calls, in source order.
pub fn inline_call(func: &mut Cursor<'_>, site: CallSite, callee: &Function) -> Vec<CallSite> {
    let CallSite { block, inst, position, .. } = site;
    func.goto(block, position as usize);
    let args = func.operands(inst);
    let (continuation, unwind) = func.detach_call();

    let (end, first_var) = (func.next_block(block), func.vars.len());
    let copies = func.insert_blocks(callee);
    let entry = copies[0];
    for (param, arg) in std::mem::take(&mut func[entry].params).into_iter().zip(args) {
        func.replace_uses(param, arg);
    }
    // The copy may run again, and must then find its variables as a call would.
    for var in func.vars.keys().skip(first_var) {
        if let Some(zero) = Const::zero(func.vars[var]) {
            let zero = func.constant(zero);
            func.insert(Op::VarSet, &[zero], Imm::Var(var));
        }
    }
    func.jump(block, Edge::new(entry, &[]));

    for &copy in &copies {
        continuation.inspect(|&continuation| return_to(func, copy, continuation));
        unwind.iter().for_each(|unwind| func.protect(copy, unwind));
    }
    let blocks = std::iter::successors(Some(entry), |&block| func.next_block(block));
    blocks.take_while(|&block| Some(block) != end).flat_map(|b| direct_calls(func, b)).collect()
}

/// Makes `block` go to `continuation` if it leaves the function by a return or a tail call.
fn return_to(func: &mut Cursor<'_>, block: Block, continuation: Block) {
    func.expand_tail_call(block);
    if func.terminator_op(block) == Op::Return {
        let exit = func.goto_end(block);
        func.jump(block, Edge::new(continuation, &func.operands(exit)));
    }
}
