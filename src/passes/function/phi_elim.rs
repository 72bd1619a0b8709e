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
//! same arguments are merged, and dead ones go last.
//!
//! Without loops, one sweep finds everything. With them, a merge can make two back edges' arguments
//! equal, so the sweep is repeated while that happens. The searches share a linear budget.

use std::hash::{Hash, Hasher};

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHasher;

use super::dce;
use super::params::Params;
use crate::analysis::Cfg;
use crate::ir::{Block, Function, Op, Value};
use crate::passes::{Changed, Context};

const MAX_SWEEPS: usize = 4;

/// How many times over the searches may read the function's edge arguments.
const SEARCH_EFFORT: usize = 8;

/// Runs the pass.
pub fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let cfg = cx.cfg(func);
    let mut merges = cfg.reverse_postorder()[1..].to_vec();
    merges.retain(|&block| !func[block].params.is_empty());
    if merges.is_empty() {
        return Changed::NOTHING;
    }
    let arguments = |&block: &Block| func[block].params.len() * cfg.incoming(block).len();
    let mut sweeper = Sweeper {
        cfg: &cfg,
        params: Params::new(func, &cfg),
        budget: SEARCH_EFFORT * merges.iter().map(arguments).sum::<usize>(),
        marks: SecondaryMap::new(),
        path: Vec::new(),
        cycle: Vec::new(),
        hashed: Vec::new(),
        changed: Changed::NOTHING,
    };
    let has_loops = merges.iter().any(|&block| cfg.is_loop_header(block));
    for _ in 0..MAX_SWEEPS {
        let before = sweeper.changed;
        for &block in &merges {
            sweeper.remove_redundant(func, block);
            sweeper.merge_duplicates(func, block);
        }
        if !has_loops || sweeper.changed == before {
            break;
        }
    }
    if sweeper.budget == 0 {
        cx.note_budget_hit();
    }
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
    marks: SecondaryMap<Value, Mark>,
    /// The search's stack: each parameter, and how many of its edges are still to be followed.
    path: Vec<(Value, usize)>,
    /// The parameters that the last search reached.
    cycle: Vec<Value>,
    hashed: Vec<(u64, Value)>,
    changed: Changed,
}

impl Sweeper<'_> {
    fn remove_redundant(&mut self, func: &mut Function, block: Block) {
        let incoming = self.cfg.incoming(block);
        let forward = incoming.partition_point(|edge| !self.cfg.is_back_edge(edge.from, block));
        for index in 0..func[block].params.len() {
            let param = func[block].params[index];
            if func.op(param) == Op::Removed {
                continue;
            }
            let argument = |&edge| self.params.argument(func, param, edge);
            let only = argument(&incoming[0]);
            if incoming[1..forward].iter().any(|edge| argument(edge) != only) {
                continue;
            }
            if forward == incoming.len() {
                func.replace(param, only);
                self.changed |= Changed::VALUES;
            } else if self.is_fed_only_by(func, param, only) {
                for &member in &self.cycle {
                    func.replace(member, only);
                    self.changed |= Changed::VALUES;
                }
            }
        }
    }

    /// Whether following arguments from a loop's parameter leads to `only` and to nothing else.
    fn is_fed_only_by(&mut self, func: &Function, start: Value, only: Value) -> bool {
        let header = self.cfg.position(self.params.block(start));
        self.cycle.clear();
        self.enter(start);
        while let Some((param, edges_left)) = self.path.last_mut() {
            let Some(next) = edges_left.checked_sub(1) else {
                self.path.pop();
                continue;
            };
            *edges_left = next;
            let arg = self.params.argument(func, *param, self.params.incoming(*param)[next]);
            self.budget = self.budget.saturating_sub(1);
            if arg == only || self.marks[arg].seen {
                continue;
            }
            // Instructions count as the entry's, and an earlier parameter has been found to matter.
            let is_in_loop = self.cfg.position(self.params.block(arg)) >= header;
            if !is_in_loop || self.budget == 0 || self.marks[arg].is_not_always == only.into() {
                break;
            }
            self.enter(arg);
        }
        self.cycle.iter().for_each(|&param| self.marks[param].seen = false);
        let is_redundant = self.path.is_empty();
        self.path.drain(..).for_each(|(param, _)| self.marks[param].is_not_always = only.into());
        is_redundant
    }

    fn enter(&mut self, param: Value) {
        self.marks[param].seen = true;
        self.cycle.push(param);
        self.path.push((param, self.params.incoming(param).len()));
    }

    fn merge_duplicates(&mut self, func: &mut Function, block: Block) {
        if func[block].params.len() < 2 {
            return;
        }
        self.hashed.clear();
        for &param in func[block].params.iter().filter(|&&param| func.op(param) == Op::Param) {
            let mut hasher = FxHasher::default();
            func.ty(param).hash(&mut hasher);
            inputs(func, &self.params, param).for_each(|input| input.hash(&mut hasher));
            self.hashed.push((hasher.finish(), param));
        }
        self.hashed.sort_unstable();
        for alike in self.hashed.chunk_by(|a, b| a.0 == b.0) {
            let first = alike[0].1;
            for &(_, param) in &alike[1..] {
                if func.ty(param) == func.ty(first)
                    && inputs(func, &self.params, param).eq(inputs(func, &self.params, first))
                {
                    func.replace(param, first);
                    self.changed |= Changed::VALUES;
                }
            }
        }
    }
}

/// The arguments of `param`, with `None` where it keeps its value.
fn inputs(
    func: &Function,
    params: &Params<'_>,
    param: Value,
) -> impl Iterator<Item = Option<Value>> {
    let arguments =
        params.incoming(param).iter().map(move |&edge| params.argument(func, param, edge));
    arguments.map(move |arg| Some(arg).filter(|&arg| arg != param))
}
