//! Settles the flow graph once copies are placed: one exit, and no block that only passes control on.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use super::code::{StackCode, Step};
use crate::ir::{Block, Edge, Function, Imm, Module, Op, Value};

/// Returns the exit: a block with no code that stands for the end of the function.
/// From here on, edges have no arguments and a landing edge may lead to any block that takes its values.
pub fn settle(
    func: &mut Function,
    code: &mut StackCode,
    reads: &SecondaryMap<Value, u32>,
) -> Block {
    let blocks = func.block_ids();
    let exit = func.add_block();
    code.blocks[exit].arrivals = func.result_types[..].into();
    let mut onward = func.block_map(PackedOption::<Block>::default());
    for &block in &blocks {
        if func.terminator_op(block) == Op::Return {
            func.jump(block, Edge::new(exit, &[]));
        }
        if func.terminator_op(block) == Op::Jump && passes_through(code, block, reads) {
            onward[block] = func[block].edges()[0].target.into();
        }
    }
    // A legacy clause has its body inline, even if that is only a branch.
    for &pad in blocks.iter().filter(|&&block| func.terminator_op(block) == Op::CatchLegacy) {
        func[pad].edges().iter().for_each(|edge| onward[edge.target] = None.into());
    }

    let mut path = Vec::new();
    for &block in &blocks {
        for index in 0..func[block].edges().len() {
            let mut target = func[block].edges()[index].target;
            // Unlinking while walking stops the walk in a loop of empty blocks.
            while let Some(next) = onward[target].take() {
                path.push(target);
                target = next;
            }
            path.drain(..)
                .filter(|&passed| passed != target)
                .for_each(|passed| onward[passed] = target.into());
            func[block].terminator.edges[index].target = target;
        }
    }
    exit
}

/// Whether the block leaves on the stack just what it found there.
fn passes_through(code: &StackCode, block: Block, reads: &SecondaryMap<Value, u32>) -> bool {
    let (steps, count) = (code.of(block), code.blocks[block].arrivals.len());
    steps.len() == 2 * count
        && steps[..count].iter().rev().zip(&steps[count..]).all(|pair| {
            matches!(pair, (Step::Set(set), Step::Get(get)) if set == get && reads[set.value] == 1)
        })
}

/// How many reads depend on the write that defines each value.
pub fn count_reads(
    func: &Function,
    code: &StackCode,
    read_by_edge: &SecondaryMap<Value, bool>,
) -> SecondaryMap<Value, u32> {
    let mut reads = func.value_map(0);
    read_by_edge.iter().for_each(|(value, &is_read)| reads[value] = u32::from(is_read));
    for step in &code.steps {
        if let Step::Get(access) = step {
            reads[access.value] += u32::from(!access.is_copy);
        }
    }
    reads
}

/// The blocks whose `unreachable` is itself never reached, because a call before it never returns.
///
/// Leaving it out saves a byte, but shows the engine a path from the call back into hot code.
pub fn dead_ends(module: &Module, func: &Function) -> SecondaryMap<Block, bool> {
    let mut dead_ends = SecondaryMap::new();
    for block in func.blocks().filter(|&block| func.terminator_op(block) == Op::Unreachable) {
        let callee = func[block].insts.last().map(|&inst| func.imm(inst));
        dead_ends[block] = matches!(callee, Some(Imm::Func(id)) if module.funcs[id].never_returns);
    }
    dead_ends
}

/// Whether the condition that ends `block` can be negated without adding an `i32.eqz`, and how.
pub fn free_negation(
    func: &Function,
    uses: &SecondaryMap<Value, u32>,
    block: Block,
) -> Option<(Value, Op)> {
    let condition = func.args(func[block].terminator.inst)[0];
    let negated = match func.op(condition) {
        Op::I32Xor | Op::I32Sub => Op::I32Eq,
        op => op.negated()?,
    };
    (uses[condition] == 1).then_some((condition, negated))
}
