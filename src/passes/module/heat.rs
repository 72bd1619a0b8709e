//! Where saving bytes would cost noticeable time.

use cranelift_entity::SecondaryMap;

use crate::analysis::{Cfg, Loops};
use crate::ir::{Block, Function, Op};

/// An innermost loop of up to this many instructions is tight even if it makes calls.
const TIGHT_LOOP: usize = 40;

/// A guess at how often a block runs, from the shape of its function alone.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Heat {
    /// Every path from here ends in `unreachable` or a throw, without looping.
    Failing,
    /// Outside loops. Its function may still be called from one.
    #[default]
    Straight,
    /// In a loop that is long and makes calls, or that holds another.
    Loop,
    /// In any other loop: there, one more call or load in each iteration shows in the run time.
    InnerLoop,
}

#[derive(Clone, Copy, Default)]
struct LoopBody {
    insts: usize,
    has_call: bool,
    has_inner_loop: bool,
}

/// The heat of each block. Linear.
pub fn block_heat(func: &Function) -> SecondaryMap<Block, Heat> {
    let cfg = Cfg::compute(func);
    let mut heat = func.block_map(Heat::Straight);
    mark_failing(func, &cfg, &mut heat);
    mark_loops(func, &cfg, &mut heat);
    heat
}

fn mark_failing(func: &Function, cfg: &Cfg, heat: &mut SecondaryMap<Block, Heat>) {
    // A loop's header comes after its body in this order, so a back edge never counts as failing.
    for &block in cfg.reverse_postorder().iter().rev() {
        let (op, edges) = (func.terminator_op(block), func[block].edges());
        let leads_to_failure =
            !edges.is_empty() && edges.iter().all(|edge| heat[edge.target] == Heat::Failing);
        if op == Op::Unreachable || op.is_throw() || leads_to_failure {
            heat[block] = Heat::Failing;
        }
    }
}

fn mark_loops(func: &Function, cfg: &Cfg, heat: &mut SecondaryMap<Block, Heat>) {
    let loops = Loops::compute(func, cfg);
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
        let is_inner = !body.has_inner_loop && (body.insts <= TIGHT_LOOP || !body.has_call);
        heat[block] = if is_inner { Heat::InnerLoop } else { Heat::Loop };
    }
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
