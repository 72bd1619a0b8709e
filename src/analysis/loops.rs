//! The natural loops of a reducible function, and how they nest. Nearly linear: inner loops are
//! found first and then skipped as a whole (Tarjan, "Testing Flow Graph Reducibility", 1974).

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use super::{Cfg, EdgeRef};
use crate::ir::{Block, Function, Op};

/// The loop forest. A loop is named by its header.
#[derive(Clone, Debug, Default)]
pub struct Loops {
    /// For a header, the loop around its own; for any other block, the loop that it is in.
    enclosing: SecondaryMap<Block, PackedOption<Block>>,
    depth: SecondaryMap<Block, u32>,
    /// The blocks in loops, with each loop in one run.
    members: Vec<Block>,
    /// For a header, that run.
    runs: SecondaryMap<Block, Range<u32>>,
}

impl Loops {
    pub(crate) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Finds the loops. The graph must be reducible, as that of a verified function is.
    pub fn compute(func: &Function, cfg: &Cfg) -> Loops {
        let headers = Vec::from_iter(cfg.loop_headers());
        if headers.is_empty() {
            return Loops::default();
        }
        let mut enclosing = func.block_map(PackedOption::default());
        let (mut outermost, mut sizes) = (enclosing.clone(), func.block_map(1u32));
        let mut pending = Vec::new();
        for &header in headers.iter().rev() {
            pending.extend(cfg.forward_and_back(header)[1].iter().map(|edge| edge.from));
            while let Some(mut block) = pending.pop() {
                while let Some(outer) = outermost[block].expand() {
                    outermost[block] = header.into();
                    block = outer;
                }
                if block != header {
                    (enclosing[block], outermost[block]) = (header.into(), header.into());
                    sizes[header] += sizes[block];
                    pending.extend(cfg.incoming(block).iter().map(|edge| edge.from));
                }
            }
        }
        let mut loops = Loops {
            enclosing,
            depth: func.block_map(0),
            members: Vec::new(),
            runs: func.block_map(0..0),
        };
        // The part of each run that is still free: a loop's own blocks fill it from the front.
        let mut free = func.block_map(0..0);
        for &block in cfg.reverse_postorder() {
            let (outer, is_header) = (loops.enclosing[block].expand(), cfg.is_loop_header(block));
            let start = match (outer, is_header) {
                (None, false) => continue,
                (None, true) => {
                    loops.members.resize(loops.members.len() + sizes[block] as usize, block);
                    loops.members.len() as u32 - sizes[block]
                }
                (Some(outer), false) => free[outer].next().expect("it was counted"),
                (Some(outer), true) => {
                    free[outer].end -= sizes[block];
                    free[outer].end
                }
            };
            loops.members[start as usize] = block;
            loops.depth[block] = outer.map_or(0, |outer| loops.depth[outer]) + u32::from(is_header);
            if is_header {
                loops.runs[block] = start..start + sizes[block];
                free[block] = start + 1..start + sizes[block];
            }
        }
        loops
    }

    /// The innermost loop that holds `block`. A header is in its own loop.
    pub fn innermost(&self, block: Block) -> Option<Block> {
        if self.runs[block].is_empty() { self.enclosing[block].expand() } else { Some(block) }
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

    /// The blocks of a loop: its own in reverse postorder, then those of its inner loops.
    pub fn members(&self, header: Block) -> &[Block] {
        &self.members[self.runs[header].start as usize..self.runs[header].end as usize]
    }

    /// Whether a loop holds `block`, at any depth.
    pub fn contains(&self, header: Block, block: Block) -> bool {
        self.innermost(block).is_some_and(|own| self.runs[header].contains(&self.runs[own].start))
    }

    /// The edges that leave a loop.
    pub fn exits(&self, func: &Function, header: Block) -> impl Iterator<Item = EdgeRef> {
        let edges = |&from: &Block| {
            (0..func[from].edges().len() as u32).map(move |index| EdgeRef { from, index })
        };
        let all = self.members(header).iter().flat_map(edges);
        all.filter(move |edge| !self.contains(header, edge.get(func).target))
    }

    /// The block that jumps to a loop and is the only way into it, if there is one.
    pub fn preheader(&self, func: &Function, cfg: &Cfg, header: Block) -> Option<Block> {
        let [&[entry], [_, ..]] = cfg.forward_and_back(header) else { return None };
        Some(entry.from).filter(|&from| func.terminator_op(from) == Op::Jump)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nest_has_its_members_exits_and_preheaders() {
        let text = "func $f(%c: i32) {\n jump outer\n outer:\n br_if %c, inner, done\n\
                    inner:\n br_if %c, inner, latch\n latch:\n jump outer\n done:\n return\n}";
        let module = crate::text::parse(text).unwrap();
        let func = module.bodies().next().unwrap().1;
        let [entry, outer, inner, latch, done] = func.block_ids()[..] else {
            panic!("five blocks")
        };
        let cfg = Cfg::compute(func);
        let loops = Loops::compute(func, &cfg);
        assert_eq!(loops.members(outer), [outer, latch, inner]);
        assert_eq!(loops.members(inner), [inner]);
        assert_eq!(
            [entry, outer, inner, latch, done].map(|block| loops.depth(block)),
            [0, 1, 2, 1, 0]
        );
        assert!(loops.contains(outer, inner) && !loops.contains(inner, latch));
        let exits =
            |header| Vec::from_iter(loops.exits(func, header).map(|edge| edge.get(func).target));
        assert_eq!([outer, inner].map(exits), [[done], [latch]]);
        assert_eq!(
            [outer, inner].map(|header| loops.preheader(func, &cfg, header)),
            [Some(entry), None]
        );
    }
}
