//! Predecessors and depth-first orders of the blocks that the entry reaches.

use cranelift_entity::SecondaryMap;

use super::Lists;
use super::lists::Lengths;
use crate::ir::{Block, Edge, Function, Value};

/// An edge, named by where it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EdgeRef {
    /// The block that it leaves.
    pub from: Block,
    /// Its position among that block's edges.
    pub index: u32,
}

impl EdgeRef {
    /// The edge itself.
    #[inline]
    pub fn get(self, func: &Function) -> &Edge {
        &func[self.from].terminator.edges[self.index as usize]
    }

    /// What it passes for a parameter, with replacements applied.
    #[inline]
    pub(crate) fn argument(self, func: &Function, index: usize) -> Value {
        func.resolve(self.get(func).args[index])
    }

    /// The edge itself, to change.
    #[inline]
    pub fn get_mut(self, func: &mut Function) -> &mut Edge {
        &mut func[self.from].terminator.edges[self.index as usize]
    }
}

/// The shape of a function's control flow at one moment.
#[derive(Clone, Debug)]
pub struct Cfg {
    reverse_postorder: Vec<Block>,
    position: SecondaryMap<Block, u32>,
    incoming: Lists<Block, EdgeRef>,
    /// Each block in depth-first preorder, with the preorder number of its parent in that walk.
    pub(super) spanning_tree: Vec<(Block, u32)>,
}

const UNREACHED: u32 = u32::MAX;

impl Cfg {
    /// Walks the function once.
    pub fn compute(func: &Function) -> Cfg {
        let capacity = func.block_count();
        let mut position = func.block_map(UNREACHED);
        let mut order = Vec::with_capacity(capacity);
        let mut spanning_tree = Vec::with_capacity(capacity);
        position[func.entry()] = 0;
        spanning_tree.push((func.entry(), 0));
        let mut degrees = Lengths::new(capacity);
        let mut stack = Vec::with_capacity(capacity);
        stack.push((func.entry(), 0, func[func.entry()].edges().iter()));
        while let Some((block, number, edges)) = stack.last_mut() {
            let Some(&Edge { target, .. }) = edges.next() else {
                order.push(*block);
                stack.pop();
                continue;
            };
            degrees.count(target);
            if position[target] == UNREACHED {
                position[target] = 0;
                spanning_tree.push((target, *number));
                stack.push((target, spanning_tree.len() as u32 - 1, func[target].edges().iter()));
            }
        }

        let mut incoming = degrees.into_lists(EdgeRef { from: func.entry(), index: 0 });
        for (number, &from) in (0..order.len() as u32).rev().zip(&order) {
            position[from] = number;
            for (index, edge) in func[from].edges().iter().enumerate().rev() {
                incoming.prepend(edge.target, EdgeRef { from, index: index as u32 });
            }
        }
        order.reverse();
        Cfg { reverse_postorder: order, position, incoming, spanning_tree }
    }

    /// The reachable blocks, each before its successors unless the edge closes a loop.
    #[inline]
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.reverse_postorder
    }

    /// The reachable blocks in source order, except that a block waits for its forward predecessors.
    /// Only the order of blocks is read from `func`, so its edges may have changed since.
    pub(crate) fn topological_order(&self, func: &Function) -> Vec<Block> {
        let mut successors = Vec::with_capacity(2 * self.reverse_postorder.len());
        let mut awaited = func.block_map(0u32);
        for &block in &self.reverse_postorder {
            let forward = self.forward_and_back(block)[0].iter();
            // One more for the block's own turn.
            awaited[block] = 1 + forward.len() as u32;
            successors.extend(forward.map(|edge| (edge.from, block)));
        }
        let successors = Lists::group(func.block_count(), &successors);
        let (mut order, mut released) =
            (Vec::with_capacity(self.reverse_postorder.len()), Vec::new());
        for block in func.blocks().filter(|&block| self.is_reachable(block)) {
            released.push(block);
            while let Some(block) = released.pop() {
                awaited[block] -= 1;
                if awaited[block] == 0 {
                    order.push(block);
                    released.extend_from_slice(&successors[block]);
                }
            }
        }
        order
    }

    /// The number of blocks, reachable or not.
    pub(crate) fn block_count(&self) -> usize {
        self.position.keys().len()
    }

    /// Where `block` stands in reverse postorder.
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.position[block]
    }

    /// Whether the entry reaches `block`.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.position[block] != UNREACHED
    }

    /// The edges from reachable blocks to `block`, in reverse postorder of their sources.
    #[inline]
    pub fn incoming(&self, block: Block) -> &[EdgeRef] {
        &self.incoming[block]
    }

    /// The edges to `block` that come from before it, and those that close a loop.
    #[inline]
    pub(crate) fn forward_and_back(&self, block: Block) -> [&[EdgeRef]; 2] {
        let incoming = self.incoming(block);
        let back = incoming.iter().rev().take_while(|edge| self.is_back_edge(edge.from, block));
        incoming.split_at(incoming.len() - back.count()).into()
    }

    /// Whether an edge between these blocks closes a loop.
    #[inline]
    pub fn is_back_edge(&self, from: Block, to: Block) -> bool {
        self.position[to] <= self.position[from]
    }

    /// Whether a back edge leads to `block`.
    #[inline]
    pub fn is_loop_header(&self, block: Block) -> bool {
        self.incoming(block).last().is_some_and(|edge| self.is_back_edge(edge.from, block))
    }

    /// The blocks that head a loop, outer ones first.
    pub(crate) fn loop_headers(&self) -> impl Iterator<Item = Block> {
        self.reverse_postorder.iter().copied().filter(|&block| self.is_loop_header(block))
    }
}
