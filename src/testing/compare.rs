//! Runs two modules side by side, and finds the first thing that a host could tell apart.
//!
//! Every exported function is called with the same seeded arguments. After each call the results,
//! the calls to imports, and every exported or imported memory, global and table must agree. All
//! traps count as one, since optimization may reorder them.

use std::collections::HashSet;
use std::ops::Range;

use wasmtime::{Engine, Extern, Module, Val};

use super::Random;
use super::engine::{self, Stop, Tuning, describe};
use super::sandbox::{self, Host, Sandbox, random_value};

/// How much to try.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Decides the arguments, and what imports return.
    pub seed: u64,
    /// How many times each exported function is called.
    pub rounds: u32,
    /// About how many instructions a call to the first module may run.
    pub fuel: u64,
    /// An export of type `() -> i32` that each imported function calls back.
    pub callback: Option<&'static str>,
    /// Compares no call in which the first module traps, since the second may assume that none does.
    pub until_trap: bool,
    /// Ends at the first trap, which the second module may take before it changes its state.
    pub early_traps: bool,
    /// Bytes of memory that may differ, as those of a shadow stack do.
    pub scratch: Range<usize>,
}

/// The second module may be this many times slower before that counts as an endless loop.
const SLOWDOWN: u64 = 100;

/// A call that runs fewer instructions than this is nowhere near overflowing the stack.
const SHALLOW: u64 = 1000;

/// How many entries of a table are compared.
const TABLE_PREFIX: u64 = 4096;

/// What came of the calls on which two modules agreed.
#[derive(Clone, Debug, Default)]
pub struct Agreement {
    /// Calls that returned.
    pub returned: u32,
    /// Calls that trapped or threw.
    pub stopped: u32,
    /// Exports that were not called, since they take references that cannot be null.
    pub uncallable: u32,
    /// Each step that could not be compared, and why. Such an export is not called again.
    pub cut_short: Vec<String>,
}

/// Why two modules were not found to agree.
#[derive(Clone, Debug)]
pub enum Disagreement {
    /// wasmtime cannot run the first (0) or the second (1).
    Unrunnable(usize, String),
    /// They differ.
    Mismatch {
        /// What was looked at.
        what: String,
        /// What each module showed.
        sides: [String; 2],
    },
}

/// The engine that [`compare`] needs.
pub fn comparing_engine() -> Engine {
    engine::engine(Tuning { fuel: true, canonical_nans: true })
}

/// Compares two binary modules.
pub fn compare(
    engine: &Engine,
    binaries: [&[u8]; 2],
    plan: &Plan,
) -> Result<Agreement, Disagreement> {
    compare_aloud(engine, binaries, plan, &|_| {})
}

/// Like [`compare`], and says what it is about to do.
pub fn compare_aloud(
    engine: &Engine,
    binaries: [&[u8]; 2],
    plan: &Plan,
    tell: &dyn Fn(&str),
) -> Result<Agreement, Disagreement> {
    let compile = |side: usize| {
        tell(["starting the first module", "starting the second module"][side]);
        sandbox::compile(engine, binaries[side]).map_err(|why| Disagreement::Unrunnable(side, why))
    };
    let first = compile(0)?;
    // A first module that cannot run is no fault of the second.
    let reference = start(&first, 0, plan)?;
    let modules = [first, compile(1)?];
    let sides = [reference, start(&modules[1], 1, plan)?];
    let mut pair = Pair { modules, sides, plan, agreement: Agreement::default() };
    let outcomes = pair.sides.each_ref().map(|side| side.instance.clone().map(|_| Vec::new()));
    let failure = outcomes[0].clone().err();
    if pair.agree("instantiation", outcomes)? {
        match failure {
            None => pair.call_exports(tell)?,
            Some(stop) => pair.agreement.cut_short.push(format!("instantiation ended in {stop}")),
        }
    }
    Ok(pair.agreement)
}

impl Plan {
    fn fuel_of(&self, side: usize) -> u64 {
        self.fuel.saturating_mul([1, SLOWDOWN][side])
    }
}

fn start(module: &Module, side: usize, plan: &Plan) -> Result<Sandbox, Disagreement> {
    let host = Host { random: Some(Random(plan.seed)), callback: plan.callback };
    match Sandbox::start(module, host, plan.fuel_of(side)) {
        Ok(Sandbox { instance: Err(Stop::Refused(reason)), .. }) if side == 0 => Err(reason),
        other => other,
    }
    .map_err(|reason| Disagreement::Unrunnable(side, reason))
}

struct Pair<'a> {
    modules: [Module; 2],
    sides: [Sandbox; 2],
    plan: &'a Plan,
    agreement: Agreement,
}

fn same(what: impl FnOnce() -> String, sides: [String; 2]) -> Result<(), Disagreement> {
    if sides[0] == sides[1] { Ok(()) } else { Err(Disagreement::Mismatch { what: what(), sides }) }
}

/// Compares two lists by the first entry in which they differ.
fn same_lists(what: impl FnOnce() -> String, lists: [Vec<String>; 2]) -> Result<(), Disagreement> {
    let shared = lists[0].iter().zip(&lists[1]).take_while(|(a, b)| a == b).count();
    same(what, lists.map(|list| list.into_iter().nth(shared).unwrap_or("no more".into())))
}

impl Pair<'_> {
    fn call_exports(&mut self, tell: &dyn Fn(&str)) -> Result<(), Disagreement> {
        let plan = self.plan;
        same_lists(|| "the exports".into(), self.sides.each_mut().map(export_list))?;
        let names: Vec<String> = self.sides[0].items.keys().cloned().collect();
        let mut random = Random(!plan.seed);
        let mut given_up = HashSet::new();
        for (round, name) in
            (0..plan.rounds).flat_map(|round| names.iter().map(move |name| (round, name)))
        {
            if given_up.contains(name) {
                continue;
            }
            let [Some(first), Some(second)] = self.sides.each_mut().map(|side| side.func(name))
            else {
                continue;
            };
            let ty = first.ty(&self.sides[0].store);
            let args: Option<Vec<Val>> =
                ty.params().map(|ty| random_value(&mut random, &ty)).collect();
            let Some(args) = args else {
                self.agreement.uncallable += u32::from(round == 0);
                continue;
            };
            let call = format!("{name}({})", describe(&mut self.sides[0].store, &args));
            tell(&format!("calling `{call}` in round {} of {}", round + 1, plan.rounds));
            let outcomes = [(0, first), (1, second)]
                .map(|(side, func)| self.sides[side].call(func, &args, plan.fuel_of(side)));
            let returned = outcomes[0].is_ok();
            if !self.agree(&format!("`{call}`"), outcomes)? {
                // The two were stopped at different points, so both start afresh.
                given_up.insert(name);
                self.sides = [start(&self.modules[0], 0, plan)?, start(&self.modules[1], 1, plan)?];
                continue;
            }
            self.agreement.returned += u32::from(returned);
            self.agreement.stopped += u32::from(!returned);
        }
        Ok(())
    }

    /// Compares the effects of one step. Returns false if a limit of the engine cut it off, after
    /// which the two are no longer in the same state.
    fn agree(
        &mut self,
        step: &str,
        outcomes: [Result<Vec<Val>, Stop>; 2],
    ) -> Result<bool, Disagreement> {
        let spent = self.plan.fuel - self.sides[0].store.get_fuel().unwrap_or(0);
        let limit = match &outcomes {
            [Err(stop @ (Stop::Exhausted | Stop::Overflow)), _] => Some(stop),
            [Err(stop @ Stop::Trap), _] if self.plan.until_trap => Some(stop),
            [_, Err(stop @ Stop::Overflow)] if spent > SHALLOW => Some(stop),
            _ => None,
        };
        if let Some(stop) = limit {
            self.agreement.cut_short.push(format!("{step} ended in {stop}"));
            return Ok(false);
        }
        let calls = self.sides.each_mut().map(Sandbox::take_calls);
        same_lists(|| format!("the imports that {step} calls"), calls)?;
        let shown = [0, 1].map(|side| match &outcomes[side] {
            Ok(values) if values.is_empty() => "no results".to_owned(),
            Ok(values) => describe(&mut self.sides[side].store, values),
            Err(stop) => stop.to_string(),
        });
        same(|| format!("the outcome of {step}"), shown)?;
        if self.plan.early_traps && matches!(outcomes[0], Err(Stop::Trap)) {
            return Ok(false);
        }
        self.same_state(step).map(|()| true)
    }

    fn same_state(&mut self, step: &str) -> Result<(), Disagreement> {
        let [first, second] = &mut self.sides;
        let stores = [&mut first.store, &mut second.store];
        for (name, item) in &first.items {
            let what = |part: &str| format!("{part} `{name}` after {step}");
            match (item, second.items.get(name)) {
                (Extern::Memory(a), Some(Extern::Memory(b))) => {
                    let bytes = [a.data(&*stores[0]), b.data(&*stores[1])];
                    same(
                        || what("the size of memory"),
                        bytes.map(|bytes| bytes.len().to_string()),
                    )?;
                    let differs = |at: &usize| bytes[0][*at] != bytes[1][*at];
                    if bytes[0] != bytes[1]
                        && let Some(at) = (0..bytes[0].len())
                            .filter(differs)
                            .find(|at| !self.plan.scratch.contains(at))
                    {
                        let shown = bytes.map(|bytes| format!("{:#04x}", bytes[at]));
                        same(|| what(&format!("byte {at} of memory")), shown)?;
                    }
                }
                (Extern::Global(a), Some(Extern::Global(b))) => {
                    let shown = [(0, a), (1, b)].map(|(side, global)| {
                        let value = global.get(&mut *stores[side]);
                        describe(&mut *stores[side], &[value])
                    });
                    same(|| what("global"), shown)?;
                }
                (Extern::Table(a), Some(Extern::Table(b))) => {
                    let entries = [(0, a), (1, b)].map(|(side, table)| {
                        let store = &mut *stores[side];
                        let size = format!("{} entries", table.size(&*store));
                        let entry = |index| {
                            let value = table.get(&mut *store, index)?.into();
                            Some(format!("{} at {index}", describe(&mut *store, &[value])))
                        };
                        [size].into_iter().chain((0..TABLE_PREFIX).map_while(entry)).collect()
                    });
                    same_lists(|| what("table"), entries)?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Each export's name and kind, in the order of the names.
fn export_list(side: &mut Sandbox) -> Vec<String> {
    let Ok(instance) = side.instance else { return Vec::new() };
    let exports: Vec<_> =
        instance.exports(&mut side.store).map(|e| (e.name().to_owned(), e.into_extern())).collect();
    let show = |(name, item): (String, Extern)| match item {
        Extern::Func(func) => {
            let ty = func.ty(&side.store);
            format!(
                "`{name}`, a function from {} to {} values",
                ty.params().len(),
                ty.results().len()
            )
        }
        Extern::Global(_) => format!("`{name}`, a global"),
        Extern::Table(_) => format!("`{name}`, a table"),
        Extern::Tag(_) => format!("`{name}`, a tag"),
        _ => format!("`{name}`, a memory"),
    };
    let mut list: Vec<_> = exports.into_iter().map(show).collect();
    list.sort_unstable();
    list
}
