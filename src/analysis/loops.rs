//! The natural loops of a reducible function, and how they nest. Nearly linear: inner loops are
//! found first and then skipped as a whole (Tarjan, "Testing Flow Graph Reducibility", 1974).

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use super::Cfg;
use crate::ir::{Block, Function};

/// The loop forest. A loop is named by its header.
#[derive(Clone, Debug)]
pub struct Loops {
    /// For a header, the loop around its own; for any other block, the loop that it is in.
    enclosing: SecondaryMap<Block, PackedOption<Block>>,
    is_header: SecondaryMap<Block, bool>,
    depth: SecondaryMap<Block, u32>,
}

impl Loops {
    /// Finds the loops.
    pub fn compute(func: &Function, cfg: &Cfg) -> Loops {
        let mut enclosing = func.block_map(PackedOption::default());
        let mut is_header = func.block_map(false);
        let mut outermost = enclosing.clone();
        let mut pending = Vec::new();
        for &header in cfg.reverse_postorder().iter().rev().filter(|&&b| cfg.is_loop_header(b)) {
            is_header[header] = true;
            let sources = cfg.incoming(header).iter().map(|edge| edge.from);
            pending.extend(sources.filter(|&from| cfg.is_back_edge(from, header)));
            while let Some(mut block) = pending.pop() {
                while let Some(outer) = outermost[block].expand() {
                    outermost[block] = header.into();
                    block = outer;
                }
                if block != header {
                    enclosing[block] = header.into();
                    outermost[block] = header.into();
                    pending.extend(cfg.incoming(block).iter().map(|edge| edge.from));
                }
            }
        }
        let mut depth = func.block_map(0);
        for &block in cfg.reverse_postorder() {
            let outer = enclosing[block].map(|header| depth[header]).unwrap_or(0);
            depth[block] = outer + u32::from(is_header[block]);
        }
        Loops { enclosing, is_header, depth }
    }

    /// The innermost loop that holds `block`. A header is in its own loop.
    pub fn innermost(&self, block: Block) -> Option<Block> {
        if self.is_header[block] { Some(block) } else { self.enclosing[block].expand() }
    }

    /// The loop around the one with this header.
    pub fn parent(&self, header: Block) -> Option<Block> {
        self.enclosing[header].expand()
    }

    /// How many loops hold `block`.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.depth[block]
    }
}
