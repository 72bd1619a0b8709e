//! Chooses the order of the blocks.
//!
//! A preorder of the dominator tree makes every conditional with an arm of its own an `if`, and needs
//! one label for each merge (Ramsey, "Beyond Relooper", 2022). Siblings keep their source order, and
//! the two arms of a branch go whichever way saves an `i32.eqz` or an `else`.
//!
//! That order would pull the code after a `try` into its body, so a function with pads keeps its
//! source order as long as that can still be nested.

use cranelift_entity::SecondaryMap;

use super::flow::free_negation;
use crate::analysis::{Cfg, Dominators, Lists};
use crate::ir::{Block, Function, Op, Value};

/// An order in which only back edges go backward.
pub struct Order {
    pub cfg: Cfg,
    /// Every reachable block, then the exit.
    pub blocks: Vec<Block>,
    pub position: SecondaryMap<Block, u32>,
    /// For each position, the end of the run of blocks that the one there dominates.
    pub run_end: Vec<u32>,
    /// For each block that ends in `rethrow`, the pad that caught the exception.
    pub rethrown_from: SecondaryMap<Block, Option<Block>>,
}

impl Order {
    /// The position of the last block that branches back to `header`.
    pub fn last_latch(&self, header: Block) -> Option<u32> {
        let sources = self.cfg.incoming(header).iter().map(|edge| self.position[edge.from]);
        self.cfg.is_loop_header(header).then(|| sources.max()).flatten()
    }
}

pub fn compute(func: &Function, exit: Block, uses: &SecondaryMap<Value, u32>) -> Order {
    let cfg = Cfg::compute(func);
    let dominators = Dominators::compute(func, &cfg);
    let mut source = cfg.topological_order(func);
    source.retain(|&block| block != exit);
    let mut order = Order {
        cfg,
        blocks: source,
        position: func.block_map(0),
        run_end: Vec::new(),
        rethrown_from: SecondaryMap::new(),
    };
    order.index(&dominators, exit);
    if order.blocks.iter().any(|&block| func.is_pad(block)) && order.trace_rethrows_and_check(func)
    {
        return order;
    }
    order.blocks = tree_order(func, &order, &dominators, uses);
    order.index(&dominators, exit);
    order
}

impl Order {
    fn index(&mut self, dominators: &Dominators, exit: Block) {
        let count = self.blocks.len() as u32;
        self.run_end = vec![count; count as usize];
        let mut open: Vec<Block> = Vec::new();
        for (position, &block) in (0..).zip(&self.blocks) {
            self.position[block] = position;
            while let Some(ended) = open.pop_if(|&mut top| !dominators.dominates(top, block)) {
                self.run_end[self.position[ended] as usize] = position;
            }
            open.push(block);
        }
        self.position[exit] = count;
        self.blocks.push(exit);
    }

    /// Fills `rethrown_from`, and says whether loops and legacy clauses each lie within their run.
    fn trace_rethrows_and_check(&mut self, func: &Function) -> bool {
        let mut catchers = SecondaryMap::<Value, Option<(Block, u32)>>::new();
        let mut nests = true;
        for (position, &block) in (0..).zip(&self.blocks[..self.run_end.len()]) {
            nests &=
                self.last_latch(block).is_none_or(|latch| latch < self.run_end[position as usize]);
            let terminator = &func[block].terminator;
            if func.op(terminator.inst) == Op::CatchLegacy {
                let mut next = position + 1;
                for edge in &terminator.edges[..terminator.clauses().len()] {
                    nests &= self.position[edge.target] == next;
                    next = self.run_end[self.position[edge.target] as usize];
                    catchers[func[edge.target].insts[0]] = Some((block, next));
                }
            } else if func.op(terminator.inst) == Op::Rethrow {
                let receive = func.definition(func.args(terminator.inst)[0]);
                let (pad, end) = catchers[receive].expect("a token comes from a legacy clause");
                self.rethrown_from[block] = Some(pad);
                nests &= position < end;
            }
        }
        nests
    }
}

fn tree_order(
    func: &Function,
    source: &Order,
    dominators: &Dominators,
    uses: &SecondaryMap<Value, u32>,
) -> Vec<Block> {
    let (cfg, blocks) = (&source.cfg, &source.blocks[..source.run_end.len()]);
    // An arm follows the branch that leads to it; every other block needs a label.
    let mut arm_of = func.block_map(None);
    for &block in blocks.iter().filter(|&&block| is_entered_once(cfg, block) && !func.is_pad(block))
    {
        arm_of[block] = Some(cfg.incoming(block)[0].from)
            .filter(|&from| func.terminator_op(from) != Op::BrTable);
    }
    let arms = |block: Block| {
        let arm_of = &arm_of;
        func[block]
            .edges()
            .iter()
            .map(|edge| edge.target)
            .filter(move |&target| arm_of[target] == Some(block))
    };
    let links = blocks[1..].iter().filter(|&&block| arm_of[block].is_none());
    let links: Vec<_> = links.map(|&block| (dominators.parent(block).unwrap(), block)).collect();
    let merges = Lists::group(func.block_count(), &links);

    // Bottom up: which arm goes first, and the position that each subtree would like to fall into.
    const NOWHERE: u32 = u32::MAX;
    let mut falls_to = func.block_map(NOWHERE);
    let mut reversed = func.block_map(false);
    for &block in blocks.iter().rev() {
        let edges = func[block].edges();
        if let [taken, otherwise] = edges
            && arms(block).count() == 2
            && !func.is_pad(block)
        {
            let (taken, otherwise) = (taken.target, otherwise.target);
            let needs_eqz =
                func.terminator_op(block) == Op::BrIf && free_negation(func, uses, block).is_none();
            let cost = |first: Block, second: Block, eqz: bool| {
                (
                    u32::from(eqz) + u32::from(falls_to[first] < falls_to[second]),
                    source.position[first],
                )
            };
            reversed[block] = cost(otherwise, taken, needs_eqz) < cost(taken, otherwise, false);
        }
        let last_arm = if reversed[block] { arms(block).next() } else { arms(block).next_back() };
        falls_to[block] = match merges[block].last().copied().or(last_arm) {
            Some(last) => falls_to[last],
            None if func.terminator_op(block) == Op::BrTable => NOWHERE,
            None => {
                let forward = edges.iter().filter(|edge| !cfg.is_back_edge(block, edge.target));
                let positions = forward.map(|edge| source.position[edge.target]);
                // A `return` is as short as an `else`.
                positions
                    .filter(|&position| position < blocks.len() as u32)
                    .min()
                    .unwrap_or(NOWHERE)
            }
        };
    }

    let mut order = Vec::with_capacity(source.blocks.len());
    let mut pending = vec![func.entry()];
    while let Some(block) = pending.pop() {
        order.push(block);
        pending.extend(merges[block].iter().rev());
        let first_arm = pending.len();
        pending.extend(arms(block));
        if !reversed[block] {
            pending[first_arm..].reverse();
        }
    }
    order
}

/// Whether exactly one edge that is not a back edge leads to `block`.
pub fn is_entered_once(cfg: &Cfg, block: Block) -> bool {
    match cfg.incoming(block) {
        [] => false,
        [_, second, ..] => cfg.is_back_edge(second.from, block),
        [_] => true,
    }
}
