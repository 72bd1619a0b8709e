//! Which values are live where, found by walking back from each value's uses to its definition
//! (Brandner et al., "Computing Liveness Sets for SSA-Form Programs", 2011).
//!
//! The cost is the total size of the live sets, which can be quadratic, so there is a budget.

use cranelift_entity::SparseSet;
use cranelift_entity::packed_option::PackedOption;

use super::{Cfg, Lists, defining_blocks};
use crate::ir::{Block, Function, Op, Value};

const BUDGET_PER_VALUE: usize = 32;
const BUDGET_FLOOR: usize = 100_000;

/// The values that each block's successors need, apart from the arguments of its edges.
pub struct Liveness {
    live_out: Lists<Block, Value>,
}

impl Liveness {
    /// Finds the live sets, unless they are too large.
    pub fn compute(func: &Function, cfg: &Cfg) -> Option<Liveness> {
        Liveness::among(func, cfg, |_| true)
    }

    /// [`Liveness::compute`], with only the values that are wanted.
    pub(crate) fn among(
        func: &Function,
        cfg: &Cfg,
        is_wanted: impl Fn(Value) -> bool,
    ) -> Option<Liveness> {
        let budget = BUDGET_FLOOR + BUDGET_PER_VALUE * func.value_count();
        let homes = defining_blocks(func);
        let mut remote_uses = Vec::new();
        for &block in cfg.reverse_postorder() {
            func.for_each_use(block, |value| {
                if homes[value].expand().is_some_and(|home| home != block) && is_wanted(value) {
                    remote_uses.push((value, block));
                }
            });
        }
        let users = Lists::group(func.value_count(), &remote_uses);
        // The last value that was found live at the end of each block.
        let mut latest = func.block_map(PackedOption::<Value>::default());
        let (mut live_out, mut pending) = (Vec::new(), Vec::new());
        for (value, home) in homes.iter().filter(|&(value, _)| !users[value].is_empty()) {
            pending.extend_from_slice(&users[value]);
            pending.dedup();
            while let Some(block) = pending.pop() {
                for edge in cfg.incoming(block) {
                    if std::mem::replace(&mut latest[edge.from], value.into()) != value.into() {
                        live_out.push((edge.from, value));
                        pending.extend((*home != edge.from.into()).then_some(edge.from));
                    }
                }
            }
            if live_out.len() > budget {
                return None;
            }
        }
        Some(Liveness { live_out: Lists::group(func.block_count(), &live_out) })
    }

    /// What the successors of `block` need, apart from the arguments of its edges.
    pub fn live_out(&self, block: Block) -> &[Value] {
        &self.live_out[block]
    }

    /// Calls `visit` for each instruction of `block`, last first, with the values that are live
    /// across it. `live` is scratch space, and ends as what the first instruction finds.
    pub fn walk_back(
        &self,
        func: &Function,
        block: Block,
        live: &mut SparseSet<Value>,
        mut visit: impl FnMut(Value, &[Value]),
    ) {
        let add = |live: &mut SparseSet<Value>, values: &[Value]| {
            for &value in values.iter().filter(|&&value| func.op(value) != Op::Const) {
                live.insert(value);
            }
        };
        live.clear();
        add(live, &self.live_out[block]);
        func[block].edges().iter().for_each(|edge| add(live, &edge.args));
        for inst in func[block].all_insts().rev() {
            func.results(inst).for_each(|result| _ = live.remove(result));
            visit(inst, live.as_slice());
            add(live, func.args(inst));
        }
    }
}
