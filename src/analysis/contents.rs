//! Which value each local holds where a block starts, whichever path led there: a forward dataflow
//! problem, solved in reverse postorder. Debug information asks it of the input and of the output.
//!
//! The table is blocks by locals, so there is a budget.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

use super::{Cfg, Lists};
use crate::ir::{Block, Value};

const BUDGET_PER_VALUE: usize = 512;
const BUDGET_FLOOR: usize = 4_000_000;
/// The sweeps that nested loops commonly take. The table is not built unless the budget covers them.
const USUAL_SWEEPS: usize = 4;

/// A value, or nothing that is known.
pub type Content = PackedOption<Value>;

pub struct Contents<'a> {
    cfg: &'a Cfg,
    arrivals: Lists<Block, (u32, Value)>,
    width: usize,
    /// A row for each block: what it leaves in the locals.
    exits: Vec<Content>,
    /// The step at which each row last changed, or 0 before its first.
    changed_at: Vec<usize>,
}

impl<'a> Contents<'a> {
    /// `arrivals` are the locals in which blocks find their parameters, and `writes` are in order.
    pub fn solve(
        cfg: &'a Cfg,
        value_count: usize,
        width: usize,
        arrivals: &[(Block, (u32, Value))],
        writes: &[(Block, (u32, Content))],
    ) -> Option<Contents<'a>> {
        let blocks = cfg.reverse_postorder();
        let count = cfg.block_count();
        let edges: usize = blocks.iter().map(|&block| cfg.incoming(block).len()).sum();
        let work = writes.len() + (count + edges) * width;
        let sweeps = (BUDGET_FLOOR + BUDGET_PER_VALUE * value_count) / work.max(1);
        if sweeps < USUAL_SWEEPS {
            return None;
        }
        let (arrivals, writes) = (Lists::group(count, arrivals), Lists::group(count, writes));
        let (exits, changed_at) = (vec![None.into(); count * width], vec![0; count]);
        let mut this = Contents { cfg, arrivals, width, exits, changed_at };
        let (mut row, mut step, mut last_change) = (Vec::new(), 0, 0);
        for sweep in 0..sweeps {
            for &block in blocks {
                step += 1;
                // This block's last turn was one sweep ago.
                let is_news = |from: Block| this.changed_at[from.index()] + blocks.len() >= step;
                if sweep > 0 && !cfg.incoming(block).iter().any(|edge| is_news(edge.from)) {
                    continue;
                }
                this.at_start(block, &mut row);
                writes[block].iter().for_each(|&(local, content)| row[local as usize] = content);
                let exit = &mut this.exits[block.index() * width..][..width];
                if sweep == 0 || *exit != row {
                    exit.copy_from_slice(&row);
                    (this.changed_at[block.index()], last_change) = (step, step);
                }
            }
            if last_change + blocks.len() <= step {
                return Some(this);
            }
        }
        None
    }

    /// Fills `row` with what each local holds where `block` starts.
    pub fn at_start(&self, block: Block, row: &mut Vec<Content>) {
        let sources = self.cfg.incoming(block).iter().map(|edge| edge.from.index());
        let mut exits = (sources.filter(|&from| self.changed_at[from] > 0))
            .map(|from| &self.exits[from * self.width..][..self.width]);
        row.clear();
        row.extend_from_slice(exits.next().unwrap_or_default());
        row.resize(self.width, None.into());
        for exit in exits {
            for (ours, theirs) in row.iter_mut().zip(exit) {
                *ours = if ours == theirs { *theirs } else { None.into() };
            }
        }
        self.arrivals[block].iter().for_each(|&(local, param)| row[local as usize] = param.into());
    }
}
