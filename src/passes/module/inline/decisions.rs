//! Decides which calls to inline.
//!
//! Functions are taken callees first, so each one's size includes what will be inlined into it. A
//! call is inlined if that alone saves bytes, and all calls to a private function are if removing it
//! pays for the copies. For speed, accessors are also inlined, and small functions into loops, within
//! a budget. A call back up the order is never inlined, which keeps expansion finite under recursion,
//! and neither is one that [`Slowdowns`] forbids.

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::profile::{Profile, overheads};
use super::slowdowns::Slowdowns;
use crate::Error;
use crate::analysis::cost::{self, Bytes, Size};
use crate::analysis::{CallGraph, CallSite, Lists};
use crate::ir::{FuncId, Module};
use crate::passes::arguments::matches;
use crate::passes::{Arguments, ModuleContext};

/// No function grows past this many bytes. A local takes at least four, so this keeps functions well
/// within the engines' limits on locals and on size.
const MAX_FUNCTION: Bytes = 100_000;

/// A larger function is never inlined, even into its only caller. That would save about as much as
/// it loses to wider local indices, and engines optimize a function at a time: hot code in a giant
/// waits longer for that, and in one that is entered only once it may never get its turn.
const MAX_CALLEE: Bytes = 1000;

/// About the most that removing a small function saves beyond one copy of its code.
const MAX_SAVING: Bytes = 32;

/// For speed: inlining may add one byte in this many.
const GROWTH_RATIO: Bytes = 64;

/// For speed: what may be added however small the module is.
const MIN_GROWTH: Bytes = 32;

/// The sizes, in bytes, that the user may set.
pub struct Thresholds {
    /// A callee up to this size is inlined whatever that costs.
    always: Bytes,
    /// For speed, a callee up to this size is copied within the budget, and no larger one is.
    copies: Option<Bytes>,
    /// The largest callee that moves into its only caller.
    once: Bytes,
    /// The most that a caller may grow to.
    into: Bytes,
}

impl Thresholds {
    pub fn read(args: &Arguments) -> Result<Thresholds, Error> {
        let size = |key| args.number(key).map(|number| number.map(Bytes::from));
        Ok(Thresholds {
            always: size("inline-always")?.unwrap_or(Bytes::MIN),
            copies: size("inline-copies")?,
            once: size("inline-once")?.unwrap_or(MAX_CALLEE),
            into: size("inline-into")?.unwrap_or(MAX_FUNCTION),
        })
    }
}

/// Which calls to inline.
pub struct Decisions {
    /// For each function, a choice for each of its direct calls.
    choices: PrimaryMap<FuncId, Vec<bool>>,
    /// Whether any call to each function is inlined.
    pub is_inlined: SecondaryMap<FuncId, bool>,
    /// Whether nothing will lead to each function afterwards.
    pub vanishes: SecondaryMap<FuncId, bool>,
}

/// A call, as its caller and its index among that one's calls.
type Call = (FuncId, usize);

impl Decisions {
    /// Decides every call.
    pub fn compute(
        module: &Module,
        graph: &CallGraph,
        most: &Thresholds,
        cx: &ModuleContext<'_>,
    ) -> Decisions {
        let is_allowed = module.survey(|id, body| {
            let name = module.funcs[id].name.as_deref();
            let is_barred = |pattern: &String| name.is_some_and(|name| matches(pattern, name));
            graph.call_count(id) > 0
                && body.slots.is_empty()
                && !(module.funcs[id].never_inline || module.funcs[id].is_sealed)
                && !cx.settings.no_inline.iter().any(is_barred)
        });
        let moves = |id| is_allowed[id] && graph.is_private(id) && graph.call_count(id) == 1;
        let for_speed = cx.costs().favour_speed();
        let profiles = module.survey(|id, body| {
            let copies = Bytes::from(graph.call_count(id));
            let may_pay = |growth: Bytes| {
                let may_vanish = graph.is_private(id) && (copies - 1) * growth <= MAX_SAVING;
                is_allowed[id] && !moves(id) && (growth <= 0 || may_vanish || for_speed)
            };
            Profile::new(module, body, may_pay, cx)
        });
        let overheads = module.survey(|id, body| {
            let sites = graph.sites(id);
            match sites.iter().any(|site| profiles[site.callee].is_measured) {
                true => overheads(body, sites, |site| &profiles[site.callee]),
                false => vec![0; sites.len()],
            }
        });
        let calls = calls_by_callee(module, graph);
        let wanted = most.always.max(most.copies.filter(|_| for_speed).unwrap_or(Bytes::MIN));
        let fits = |id, size| match size {
            _ if size <= most.always => is_allowed[id],
            _ if moves(id) => size <= most.once,
            _ if size <= wanted => is_allowed[id],
            _ => profiles[id].is_measured && size <= MAX_CALLEE,
        };
        let is_candidate = |id| fits(id, profiles[id].size);
        let mut slowdowns = Slowdowns::new(module, graph, cx, is_candidate);

        let mut decisions = Decisions {
            choices: overheads.values().map(|sites| vec![false; sites.len()]).collect(),
            is_inlined: SecondaryMap::new(),
            vanishes: SecondaryMap::new(),
        };
        let mut sizes: PrimaryMap<FuncId, Bytes> = profiles.values().map(|p| p.size).collect();
        let mut budget = MIN_GROWTH + sizes.values().sum::<Bytes>() / GROWTH_RATIO;
        let mut is_final = SecondaryMap::<FuncId, bool>::new();
        for callee in graph.bottom_up() {
            is_final[callee] = true;
            if !is_candidate(callee) || !fits(callee, sizes[callee]) {
                continue;
            }
            let (size, calls) = (sizes[callee], &calls[callee]);
            let growth = |&(caller, index): &Call| size + overheads[caller][index];
            let must_stay = |&(caller, index): &Call,
                             sizes: &PrimaryMap<FuncId, Bytes>,
                             slowdowns: &Slowdowns| {
                is_final[caller]
                    || module.funcs[caller].is_sealed
                    || sizes[caller] + size > most.into
                    || slowdowns.forbid(caller, index, callee, size)
            };
            let all_pay = moves(callee)
                || size <= most.always
                || graph.is_private(callee)
                    && !calls.iter().any(|call| must_stay(call, &sizes, &slowdowns))
                    && cx.costs().worth(removal(size, calls.iter().map(growth))) >= 0;
            let mut inlined = 0;
            for call @ &(caller, index) in calls {
                let growth = growth(call);
                let worth = match most.copies {
                    Some(_) if size <= wanted => Bytes::MAX,
                    Some(_) => 0,
                    None => cx.costs().call_worth(size, slowdowns.frequency(caller, index)),
                };
                if must_stay(call, &sizes, &slowdowns) {
                    continue;
                }
                if !all_pay && growth > 0 {
                    if growth > worth.min(budget) {
                        continue;
                    }
                    budget -= growth;
                }
                // A caller never counts as smaller, which bounds the work of expanding it.
                sizes[caller] += growth.max(1);
                decisions.choices[caller][index] = true;
                slowdowns.record(caller, index, callee);
                inlined += 1;
            }
            decisions.is_inlined[callee] = inlined > 0;
            decisions.vanishes[callee] = inlined == calls.len() && graph.is_private(callee);
        }
        decisions
    }

    /// Those of `sites`, the direct calls of `func` or of a copy of it, that are inlined.
    pub fn chosen(&self, func: FuncId, sites: &[CallSite]) -> impl Iterator<Item = CallSite> {
        debug_assert_eq!(sites.len(), self.choices[func].len());
        sites.iter().zip(&self.choices[func]).filter(|(_, chosen)| **chosen).map(|(site, _)| *site)
    }
}

/// What it saves to remove a function of `size` bytes, if its calls grow by these amounts.
fn removal(size: Bytes, growths: impl Iterator<Item = Bytes>) -> Size {
    let copies =
        growths.map(|growth| Size::repeated(cost::CALL + growth) - Size::novel(cost::CALL));
    Size::repeated(size) + Size::novel(cost::FUNCTION) - copies.sum()
}

fn calls_by_callee(module: &Module, graph: &CallGraph) -> Lists<FuncId, Call> {
    let calls_of =
        |caller| (0..).zip(graph.sites(caller)).map(move |(i, site)| (site.callee, (caller, i)));
    Lists::group(module.funcs.len(), &module.funcs.keys().flat_map(calls_of).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use crate::{Options, Pipeline, find_pass, print_ir};

    #[test]
    fn a_large_function_stays_out_of_its_only_caller() {
        let stays = |stores: usize| {
            let text = format!(
                "memory 1\nfunc $once(%p: i32) {{\n{}return\n}}\n\
                 func $f() export \"f\" {{\ncall $once(8)\nreturn\n}}",
                "i32.store %p, 1\n".repeat(stores)
            );
            let options = Options::default();
            let mut pipeline = Pipeline::new(&options);
            let mut module = pipeline.read(text.as_bytes()).unwrap();
            pipeline.run_passes(&mut module, &[find_pass("inline").unwrap()]).unwrap();
            print_ir(&module).contains("call $once")
        };
        assert_eq!([100, 300].map(stays), [false, true]);
    }
}
