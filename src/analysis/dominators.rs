//! The dominator tree, by Semi-NCA (Georgiadis, Tarjan and Werneck, "Finding Dominators in
//! Practice", 2006). The iterative algorithm in petgraph is quadratic where many blocks share an
//! exit, so it serves only as the test oracle.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use smallvec::SmallVec;

use super::lists::Lengths;
use super::{Cfg, Lists};
use crate::ir::{Block, Function};

#[derive(Clone, Copy, Debug, Default)]
struct TreeNode {
    parent: PackedOption<Block>,
    /// The subtree is `size` blocks of the preorder from `first`.
    first: u32,
    size: u32,
}

/// Which blocks lie on every path from the entry to which.
#[derive(Clone, Debug)]
pub struct Dominators {
    nodes: SecondaryMap<Block, TreeNode>,
    children: Lists<Block, Block>,
    preorder: Vec<Block>,
}

impl Dominators {
    /// Computes the tree of the reachable blocks.
    pub fn compute(func: &Function, cfg: &Cfg) -> Dominators {
        let mut nodes = func.block_map(TreeNode::default());
        let parents = immediate_dominators(func, cfg);
        for (&(block, _), &parent) in cfg.spanning_tree.iter().zip(&parents).skip(1) {
            nodes[block].parent = cfg.spanning_tree[parent as usize].0.into();
        }

        let order = cfg.reverse_postorder();
        let mut counts = Lengths::new(func.block_count());
        order[1..].iter().for_each(|&block| counts.count(nodes[block].parent.unwrap()));
        let mut children = counts.into_lists(func.entry());
        for &block in order.iter().rev() {
            nodes[block].size += 1;
            if let Some(parent) = nodes[block].parent.expand() {
                nodes[parent].size += nodes[block].size;
                children.prepend(parent, block);
            }
        }
        let mut preorder = order.to_vec();
        for &block in order {
            preorder[nodes[block].first as usize] = block;
            let mut next = nodes[block].first + 1;
            for &child in &children[block] {
                nodes[child].first = next;
                next += nodes[child].size;
            }
        }
        Dominators { nodes, children, preorder }
    }

    /// The immediate dominator. The entry and unreachable blocks have none.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[block].parent.expand()
    }

    /// The blocks that `block` immediately dominates, in reverse postorder.
    #[inline]
    pub fn children(&self, block: Block) -> &[Block] {
        &self.children[block]
    }

    /// The tree in preorder. Every edge but a back edge goes forward in it.
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// `block` and all that it dominates, in preorder.
    #[inline]
    pub fn subtree(&self, block: Block) -> &[Block] {
        let TreeNode { first, size, .. } = self.nodes[block];
        &self.preorder[first as usize..][..size as usize]
    }

    /// Whether `upper` dominates the reachable block `lower`, as it does itself. Constant time.
    #[inline]
    pub fn dominates(&self, upper: Block, lower: Block) -> bool {
        let upper = self.nodes[upper];
        self.nodes[lower].first.wrapping_sub(upper.first) < upper.size
    }

    /// The lowest block that dominates both. Costs a step for each level that it lies above `a`.
    pub fn common(&self, mut a: Block, b: Block) -> Block {
        while !self.dominates(a, b) {
            a = self.parent(a).expect("the entry dominates every reachable block");
        }
        a
    }
}

/// Each block's immediate dominator, both as numbers in depth-first preorder.
fn immediate_dominators(func: &Function, cfg: &Cfg) -> Vec<u32> {
    let tree = &cfg.spanning_tree;
    let mut number = func.block_map(0u32);
    (0..).zip(tree).for_each(|(n, &(block, _))| number[block] = n);
    let parents = tree.iter().map(|&(_, parent)| parent).collect();
    semi_nca(parents, |block| cfg.incoming(tree[block].0).iter().map(|edge| number[edge.from]))
}

/// The immediate dominator of each vertex of any graph, given its parent in a depth-first walk.
/// Vertices are numbered in the preorder of that walk.
pub(crate) fn semi_nca<I: Iterator<Item = u32>>(
    parents: Vec<u32>,
    predecessors: impl Fn(usize) -> I,
) -> Vec<u32> {
    let start = |(own, &ancestor)| Vertex { ancestor, semi: own, least: own, jump: (0, 0) };
    let mut vertices = Vec::from_iter((0..parents.len() as u32).zip(&parents).map(start));
    let mut path = SmallVec::<[usize; 32]>::new();
    for current in (1..parents.len()).rev() {
        let mut semi = current as u32;
        for source in predecessors(current) {
            let source = source as usize;
            let mut top = source;
            while top > current && vertices[top].ancestor as usize > current {
                path.push(top);
                top = vertices[top].ancestor as usize;
            }
            while let Some(below) = path.pop() {
                vertices[below].least = vertices[below].least.min(vertices[top].least);
                vertices[below].ancestor = vertices[top].ancestor;
                top = below;
            }
            semi = semi.min(vertices[source].least);
        }
        (vertices[current].semi, vertices[current].least) = (semi, semi);
    }
    climb(parents, &mut vertices)
}

struct Vertex {
    ancestor: u32,
    semi: u32,
    /// The least semidominator between it and its compressed ancestor.
    least: u32,
    /// A dominator of it, and how many levels up that is.
    jump: (u32, u32),
}

/// Turns each parent into its nearest dominator that is not past the semidominator. Step by step, that
/// is quadratic on nested handlers, so it takes the jumps of Myers' "An applicative random-access
/// stack" (1983).
fn climb(mut dominator: Vec<u32>, vertices: &mut [Vertex]) -> Vec<u32> {
    for current in 1..dominator.len() {
        let (mut parent, semi) = (dominator[current], vertices[current].semi);
        while parent > semi {
            let (far, _) = vertices[parent as usize].jump;
            parent = if far > semi { far } else { dominator[parent as usize] };
        }
        dominator[current] = parent;
        let (far, first) = vertices[parent as usize].jump;
        let (farther, second) = vertices[far as usize].jump;
        vertices[current].jump =
            if first == second { (farther, 1 + first + second) } else { (parent, 1) };
    }
    dominator
}

#[cfg(test)]
mod tests {
    use petgraph::algo::dominators::simple_fast;
    use petgraph::graph::{DiGraph, NodeIndex};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ir::{Edge, Imm, Op};

    #[test]
    fn a_climb_stops_at_every_level_of_a_long_chain() {
        // The walk goes down the chain, so each exit starts its climb at the far end.
        const LENGTH: u32 = 1000;
        let parents = Vec::from_iter((0..2 * LENGTH).map(|v| v.saturating_sub(1).min(LENGTH - 1)));
        let shortcut = |vertex: usize| (vertex as u32).checked_sub(LENGTH);
        let found = semi_nca(parents.clone(), |v| shortcut(v).into_iter().chain([parents[v]]));
        let expected = (0..parents.len()).map(|v| shortcut(v).unwrap_or(parents[v]));
        assert_eq!(found, Vec::from_iter(expected));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_petgraph(
            successors in prop::collection::vec(prop::collection::vec(1..24u32, 0..4), 24),
        ) {
            let mut func = Function::new(&[], &[]);
            (1..successors.len()).for_each(|_| _ = func.add_block());
            let mut graph = DiGraph::<(), ()>::new();
            graph.add_node(());
            for (from, targets) in (0..).zip(&successors) {
                let edges = targets.iter().map(|&to| Edge::new(Block::from_u32(to), &[]));
                func.terminate(Block::from_u32(from), Op::BrTable, &[], Imm::None, edges);
                graph.extend_with_edges(targets.iter().map(|&to| (from, to)));
            }
            let cfg = Cfg::compute(&func);
            let ours = Dominators::compute(&func, &cfg);
            let theirs = simple_fast(&graph, NodeIndex::new(0));
            for &block in cfg.reverse_postorder() {
                let expected = theirs.immediate_dominator(block.as_u32().into());
                prop_assert_eq!(ours.parent(block).map(|b| b.as_u32().into()), expected);
                prop_assert!(ours.parent(block).is_none_or(|parent| ours.dominates(parent, block)));
            }
        }
    }
}
