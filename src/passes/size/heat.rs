//! Where saving bytes would cost noticeable time.

use cranelift_entity::SecondaryMap;

use crate::analysis::{Cfg, Loops};
use crate::ir::{Block, Function, Op};

/// An innermost loop of up to this many instructions is tight even if it makes calls.
const TIGHT_LOOP: usize = 40;

#[derive(Clone, Copy, Default)]
struct LoopBody {
    insts: usize,
    has_call: bool,
    has_inner_loop: bool,
}

/// The blocks of the innermost loops that are short or make no calls: there, one more call or load
/// in each iteration shows in the run time.
pub fn inner_loop_blocks(func: &Function) -> SecondaryMap<Block, bool> {
    let mut is_hot = SecondaryMap::new();
    if !has_backward_edge(func) {
        return is_hot;
    }
    let cfg = Cfg::compute(func);
    let loops = Loops::compute(func, &cfg);
    let mut bodies = func.block_map(LoopBody::default());
    let in_loops = || func.blocks().filter_map(|block| Some((block, loops.innermost(block)?)));
    for (block, header) in in_loops() {
        bodies[header].insts += func[block].insts.len() + 1;
        bodies[header].has_call |= func[block].all_insts().any(|inst| func.op(inst).is_call());
        if let Some(outer) = loops.parent(header) {
            bodies[outer].has_inner_loop = true;
        }
    }
    for (block, header) in in_loops() {
        let body = bodies[header];
        is_hot[block] = !body.has_inner_loop && (body.insts <= TIGHT_LOOP || !body.has_call);
    }
    is_hot
}

/// Every loop has one, and looking for it is much cheaper than finding loops.
fn has_backward_edge(func: &Function) -> bool {
    let mut is_passed = func.block_map(false);
    func.blocks().any(|block| {
        is_passed[block] = true;
        func[block].edges().iter().any(|edge| is_passed[edge.target])
    })
}

/// Whether this operand is a divisor. Engines turn division by a constant into multiplication.
pub fn is_divisor(op: Op, index: usize) -> bool {
    use Op::*;
    index == 1
        && matches!(
            op,
            I32DivS | I32DivU | I32RemS | I32RemU | I64DivS | I64DivU | I64RemS | I64RemU
        )
}
