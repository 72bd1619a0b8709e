//! Removes the block parameters that choose nothing.
//!
//! ```text
//!     jump head(%x, %x)
//! head(%a: i32, %b: i32):                    both parameters are always %x
//!     br_if %c, head(%b, %a), done
//! ```
//!
//! A sweep in reverse postorder records replacements as it goes, so it sees the final arguments of
//! every forward edge. If they agree on one value, a search through the back edges finds out whether
//! anything else can arrive; if not, the whole cycle of parameters is that value (Braun et al.,
//! "Simple and Efficient Construction of SSA Form", 2013). Parameters of one block that receive the
//! same arguments are merged, as are [`twins`], and dead ones go last.
//!
//! Without loops, one sweep finds everything. With them, a merge can make two back edges' arguments
//! equal, so the sweep is repeated while that happens. The searches share a linear budget.

mod twins;

use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHashMap;

use super::dce;
use crate::analysis::params::{Param, Params};
use crate::analysis::{Cfg, EdgeRef};
use crate::hash::portable_hash;
use crate::ir::{Block, Function, Op, Value};
use crate::passes::{Changed, Context, Pass};

/// A later sweep finds only what a merge on a back edge has opened up, which is rare.
const MAX_SWEEPS: usize = 4;

/// How many times over the searches may read the function's edge arguments.
const SEARCH_EFFORT: usize = 8;

pub const PASS: Pass =
    Pass::function("phi-elim", "Remove redundant, duplicate and dead block parameters", run)
        .preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let cfg = cx.cfg(func);
    let mut merges = cfg.reverse_postorder()[1..].to_vec();
    merges.retain(|&block| !func[block].params.is_empty());
    if merges.is_empty() {
        return Changed::NOTHING;
    }
    let arguments = |&block: &Block| func[block].params.len() * cfg.incoming(block).len();
    let mut sweeper = Sweeper {
        cfg: &cfg,
        params: Params::new(&cfg),
        budget: SEARCH_EFFORT * merges.iter().map(arguments).sum::<usize>() + func.value_count(),
        marks: FxHashMap::default(),
        path: Vec::new(),
        cycle: Vec::new(),
        hashed: Vec::new(),
        twins: Vec::new(),
        changed: Changed::NOTHING,
    };
    let has_loops = merges.iter().any(|&block| cfg.is_loop_header(block));
    for _ in 0..MAX_SWEEPS {
        let before = sweeper.changed;
        for &block in &merges {
            sweeper.remove_redundant(func, block);
            sweeper.merge_duplicates(func, block);
            sweeper.merge_twins(func, block);
        }
        if !has_loops || sweeper.changed == before {
            break;
        }
    }
    if sweeper.budget == 0 {
        cx.note_budget_hit();
    }
    func.commit();
    sweeper.changed | dce::sweep(func, &cfg, |_, _| true)
}

/// What the searches have learnt of a parameter.
#[derive(Clone, Copy, Default)]
struct Mark {
    /// The search in progress has reached it.
    seen: bool,
    /// It can receive something other than this value.
    is_not_always: PackedOption<Value>,
}

struct Sweeper<'a> {
    cfg: &'a Cfg,
    params: Params<'a>,
    budget: usize,
    marks: FxHashMap<Value, Mark>,
    /// The search's stack: each parameter, and how many of its edges are still to be followed.
    path: Vec<(Value, Param, usize)>,
    /// The parameters that the last search reached.
    cycle: Vec<Value>,
    /// A hash of each parameter's arguments, and its index.
    hashed: Vec<(u64, u32)>,
    /// The pairs of parameters that the last comparison took to be equal.
    twins: Vec<(Value, Value)>,
    changed: Changed,
}

impl Sweeper<'_> {
    fn remove_redundant(&mut self, func: &mut Function, block: Block) {
        let [forward, back] = self.cfg.forward_and_back(block);
        for index in 0..func[block].params.len() {
            let (value, param) = (func[block].params[index], Param { block, index });
            let argument = |edge: &EdgeRef| edge.argument(func, index);
            let only = argument(&forward[0]);
            if forward[1..].iter().any(|edge| argument(edge) != only)
                || func.op(value) == Op::Removed
            {
                continue;
            }
            let mut others =
                back.iter().map(argument).filter(|&arg| arg != only && arg != value).peekable();
            if others.peek().is_none() {
                func.replace(value, only);
                self.changed |= Changed::VALUES;
            } else if others.all(|arg| func.op(arg) == Op::Param)
                && self.is_fed_only_by(func, value, param, only)
            {
                for &member in &self.cycle {
                    func.replace(member, only);
                    self.changed |= Changed::VALUES;
                }
            }
        }
    }

    /// Whether following arguments from a loop's parameter leads to `only` and to nothing else.
    fn is_fed_only_by(&mut self, func: &Function, start: Value, param: Param, only: Value) -> bool {
        let header = self.cfg.position(param.block);
        self.cycle.clear();
        self.enter(start, param);
        while let Some((_, param, edges_left)) = self.path.last_mut() {
            let Some(next) = edges_left.checked_sub(1) else {
                self.path.pop();
                continue;
            };
            *edges_left = next;
            let arg = self.cfg.incoming(param.block)[next].argument(func, param.index);
            self.budget = self.budget.saturating_sub(1);
            let mark = self.marks.get(&arg).copied().unwrap_or_default();
            if arg == only || mark.seen {
                continue;
            }
            if func.op(arg) != Op::Param || self.budget == 0 || mark.is_not_always == only.into() {
                break;
            }
            let param = self.params.get(func, arg);
            // A parameter before the loop has already been found to matter.
            if self.cfg.position(param.block) < header {
                break;
            }
            self.enter(arg, param);
        }
        for &member in &self.cycle {
            self.marks.entry(member).or_default().seen = false;
        }
        let is_redundant = self.path.is_empty();
        for (value, ..) in self.path.drain(..) {
            self.marks.entry(value).or_default().is_not_always = only.into();
        }
        is_redundant
    }

    fn enter(&mut self, value: Value, param: Param) {
        self.marks.entry(value).or_default().seen = true;
        self.cycle.push(value);
        self.path.push((value, param, self.cfg.incoming(param.block).len()));
    }

    fn merge_duplicates(&mut self, func: &mut Function, block: Block) {
        let (params, incoming) = (&func[block].params, self.cfg.incoming(block));
        if params.len() < 2 {
            return;
        }
        self.hashed.clear();
        self.hashed.extend((0..params.len() as u32).map(|index| (0, index)));
        for edge in incoming {
            for ((entry, &param), &arg) in
                self.hashed.iter_mut().zip(params).zip(&edge.get(func).args)
            {
                entry.0 = portable_hash((entry.0, input(param, func.resolve(arg))));
            }
        }
        self.hashed.retain(|&(_, index)| func.op(params[index as usize]) == Op::Param);
        self.hashed.sort_unstable();
        for alike in self.hashed.chunk_by(|a, b| a.0 == b.0) {
            for &(_, index) in &alike[1..] {
                let pair = [alike[0].1, index].map(|index| index as usize);
                let [first, second] = pair.map(|index| func[block].params[index]);
                let agree = |edge: &EdgeRef| {
                    input(first, edge.argument(func, pair[0]))
                        == input(second, edge.argument(func, pair[1]))
                };
                if func.ty(first) == func.ty(second) && incoming.iter().all(agree) {
                    func.replace(second, first);
                    self.changed |= Changed::VALUES;
                }
            }
        }
    }
}

/// An argument of `param`, or `None` if the parameter keeps its value.
fn input(param: Value, arg: Value) -> Option<Value> {
    (arg != param).then_some(arg)
}
