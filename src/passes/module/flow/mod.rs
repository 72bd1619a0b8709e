//! In a closed world, finds which constants and which objects can reach every value, and uses that.
//!
//! ```text
//!     %vtable = struct.get $shape 0, %shape        only circles get here,
//!     %area = struct.get $vtable 2, %vtable        so this is one global,
//!     call_ref $method, %shape, %area              and this calls one function
//! ```
//!
//! Objects are known by their allocation [`sites`]. Each function that can run has an SCCP solver, which
//! leaves references, calls and all else that looks outside the function to [`transfer`]. That reads and
//! writes the [`store`], which has a cell for each field of each site, and for each global, table, tag,
//! parameter and result. All starts empty, so what the [`host`] cannot set going is never reached. The
//! answer is written back by [`rewrite`].
//!
//! Every state changes a bounded number of times, and an access to a set of sites takes a logarithmic
//! number of cells. Should the work still exceed its budget, nothing is changed.

mod host;
mod rewrite;
mod sites;
mod store;
mod tables;
#[cfg(test)]
mod tests;
mod transfer;

use std::collections::VecDeque;

use cranelift_entity::{PrimaryMap, SecondaryMap};

use self::rewrite::Plan;
use self::sites::Sites;
use self::store::{Reader, Store};
use self::tables::Tables;
use super::bodies::edit;
use crate::Error;
use crate::ir::{Block, FuncId, Function, Module, Op, Value};
use crate::passes::function::sccp::{Lattice, Objects, Solver};
use crate::passes::{Changed, Context, ModuleContext, Pass, Settings};

/// The steps that are allowed for each value, site and cell. Real programs take two or three.
const BUDGET_PER_ITEM: usize = 64;

pub const PASS: Pass =
    Pass::module("flow", "Follows constants and objects through a closed world", run);

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if !cx.settings.assume.closes(module) {
        return Ok(());
    }
    let Some(plans) = Flow::new(module, cx.settings).solve() else {
        cx.budget_hits += 1;
        return Ok(());
    };
    let settings = cx.settings;
    edit(module, cx, |module, id, func| match &plans[id] {
        Some(plan) => plan.apply(func, &mut Context::new(module, id, settings)),
        None => Changed::NOTHING,
    });
    for (id, plan) in &plans {
        let has_code = |body: &Function| body.any_op(|op| op != Op::Unreachable);
        if plan.is_none() && module.funcs[id].body.as_deref().is_some_and(has_code) {
            module.take_body(id);
            cx.rewrites += 1;
        }
        // A call that never returns has just lost the users of its result.
        module.funcs[id].is_removable &= plan.as_ref().is_none_or(|plan| plan.returns);
    }
    Ok(())
}

/// The analysis in progress.
struct Flow<'a> {
    module: &'a Module,
    settings: &'a Settings,
    sites: Sites,
    store: Store,
    tables: Tables,
    /// The functions with news, and for each the instructions and parameters that have some.
    queue: VecDeque<FuncId>,
    news: SecondaryMap<FuncId, Vec<(Block, Value)>>,
    /// The functions that something names in a call, or has a reference to.
    is_named: SecondaryMap<FuncId, bool>,
    /// The functions that the host would call, once it had them.
    awaited_by_host: Vec<FuncId>,
    /// The functions that it had when that list was last looked through.
    held_by_host: Objects,
}

impl<'a> Flow<'a> {
    fn new(module: &'a Module, settings: &'a Settings) -> Flow<'a> {
        let sites = Sites::number(module);
        let (store, tables) = (Store::new(module, &sites), Tables::list(module));
        let (queue, news, is_named, awaited_by_host, held_by_host) = Default::default();
        Flow {
            module,
            settings,
            sites,
            store,
            tables,
            queue,
            news,
            is_named,
            awaited_by_host,
            held_by_host,
        }
    }

    /// What to do to each function that can run.
    fn solve(mut self) -> Option<PrimaryMap<FuncId, Option<Plan>>> {
        let module = self.module;
        let values: usize = module.bodies().map(|(_, func)| func.value_count()).sum();
        let budget = BUDGET_PER_ITEM * (values + self.store.size());
        let mut solvers: PrimaryMap<FuncId, _> = module.funcs.keys().map(|_| None).collect();
        self.instantiate();
        loop {
            // The store settles in between, so that a reader hears of many writes at once.
            while let Some(id) = self.queue.pop_front() {
                self.visit(id, &mut solvers[id]);
                if self.store.work > budget {
                    return None;
                }
            }
            for reader in self.store.settle() {
                self.tell(reader);
            }
            if !self.expose_what_escaped() && self.queue.is_empty() {
                break;
            }
        }
        self.sites.list_live();
        let never_traps = self.settings.assume.traps_never_happen;
        let plan = |(id, solver): (_, Option<Solver<'_>>)| {
            Some(Plan::new(&mut self, id, &solver?, never_traps))
        };
        Some(solvers.into_iter().map(plan).collect())
    }

    fn tell(&mut self, Reader { func, block, value }: Reader) {
        if self.news[func].is_empty() {
            self.queue.push_back(func);
        }
        self.news[func].push((block, value));
    }

    /// Makes a function start as soon as it is called. Until it is named, a set only holds it by accident.
    fn name(&mut self, id: FuncId) {
        if !std::mem::replace(&mut self.is_named[id], true)
            && let Some(func) = &self.module.funcs[id].body
        {
            self.tell(Reader::of_call(id, func));
        }
    }

    /// Brings one function up to date.
    fn visit(&mut self, id: FuncId, solver: &mut Option<Solver<'a>>) {
        let func = self.module.funcs[id].body.as_deref().expect("only bodies read");
        let mut news = std::mem::take(&mut self.news[id]);
        if solver.is_none() {
            let called = self.store.part(self.sites.of_func(id), sites::CALLED);
            if self.store.read(called, Reader::of_call(id, func)) == Lattice::None {
                return;
            }
            *solver = Some(self.start(id, func));
            news = func.params().iter().map(|&param| (func.entry(), param)).collect();
        }
        let Some(solver) = solver else { return };
        news.sort_unstable();
        news.dedup();
        let mut news = news.into_iter();
        while let Some((block, value)) = news.next().or_else(|| solver.next_question()) {
            self.store.work += 1;
            self.transfer(solver, func, Reader { func: id, block, value });
        }
    }

    fn start(&mut self, id: FuncId, func: &'a Function) -> Solver<'a> {
        let mut solver = Solver::new(func, &mut Context::new(self.module, id, self.settings));
        solver.delegate(transfer::looks_outside);
        if func.has_reference_constants() {
            for block in func.blocks() {
                func.for_each_use(block, |value| {
                    if let Some(constant) = func.as_const(value).filter(|it| it.ty().is_reference())
                    {
                        solver.seed(value, self.literal(constant));
                    }
                });
            }
        }
        solver
    }
}
