//! The one estimate of how often code runs, from branch hints and the shape of its function. Linear.
//!
//! There is no profile. Finer estimates from branch shapes and the call graph predict the cost of an
//! added call little better than these classes do.

use std::ops::Index;

use cranelift_entity::SecondaryMap;

use super::{Cfg, Loops};
use crate::ir::{Block, Function, Op};

/// An innermost loop of up to this many instructions is tight even if it makes calls.
const TIGHT_LOOP: usize = 40;

/// How often a block runs for each call of its function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Frequency {
    /// Outside loops, and hinted against or certain to end in `unreachable` or a throw.
    Rare,
    /// Anywhere else outside loops.
    #[default]
    Once,
    /// In a loop that is long and makes calls, or that holds another.
    Loop,
    /// In any other loop: there, one more call or load in each iteration shows in the run time.
    InnerLoop,
}

impl Frequency {
    pub fn is_in_loop(self) -> bool {
        self >= Frequency::Loop
    }
}

/// The frequency of each block.
pub struct Frequencies(SecondaryMap<Block, Frequency>);

impl Frequencies {
    pub fn compute(func: &Function, cfg: &Cfg, loops: &Loops) -> Frequencies {
        let mut of = func.block_map(Frequency::Once);
        // A loop's header comes after its body in this order, so a back edge never leads to failure.
        for &block in cfg.reverse_postorder().iter().rev() {
            let (op, edges) = (func.terminator_op(block), func[block].edges());
            let leads_to_failure =
                !edges.is_empty() && edges.iter().all(|edge| of[edge.target] == Frequency::Rare);
            let is_hinted_against = matches!(*cfg.incoming(block), [edge]
                if Frequencies::is_predictable(func, edge.from) && !edge.get(func).likely);
            if op == Op::Unreachable || op.is_throw() || leads_to_failure || is_hinted_against {
                of[block] = Frequency::Rare;
            }
        }
        for &block in cfg.reverse_postorder() {
            let Some(header) = loops.innermost(block) else { continue };
            let is_tight = || is_tight(func, loops, header);
            of[block] = match block == header {
                true if is_tight() => Frequency::InnerLoop,
                true => Frequency::Loop,
                false => of[header],
            };
        }
        Frequencies(of)
    }

    /// Whether the branch that ends `block` nearly always goes one way, which makes it faster than
    /// any `select` or table.
    pub fn is_predictable(func: &Function, block: Block) -> bool {
        func.terminator_op(block) == Op::BrIf && func[block].edges().iter().any(|edge| edge.likely)
    }
}

fn is_tight(func: &Function, loops: &Loops, header: Block) -> bool {
    let members = loops.members(header);
    let insts = || members.iter().flat_map(|&block| func[block].all_insts());
    // Inner loops come last among the members.
    members.last().and_then(|&last| loops.innermost(last)) == Some(header)
        && (insts().nth(TIGHT_LOOP).is_none() || !insts().any(|inst| func.op(inst).is_call()))
}

impl Index<Block> for Frequencies {
    type Output = Frequency;
    fn index(&self, block: Block) -> &Frequency {
        &self.0[block]
    }
}
