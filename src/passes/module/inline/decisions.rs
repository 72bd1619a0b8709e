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
use super::verdict::Verdict;
use crate::Error;
use crate::analysis::cost::{self, Bytes, Size};
use crate::analysis::{CallGraph, CallSite, Lists};
use crate::ir::{Func, FuncId, Module};
use crate::passes::arguments::matches;
use crate::passes::{Arguments, ModuleContext, Settings};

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
        let is_allowed = module.skim(|id, _| {
            graph.call_count(id) > 0 && bar(&module.funcs[id], cx.settings).is_none()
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
        let remarker = cx.settings.remarks.of(super::PASS.name, module);
        for callee in graph.bottom_up() {
            is_final[callee] = true;
            let (size, calls) = (sizes[callee], &calls[callee]);
            let tell = |&(caller, index): &Call, verdict: Verdict| {
                if let Some(remarker) = remarker {
                    verdict.tell(remarker, caller, graph.sites(caller)[index], size);
                }
            };
            if !is_candidate(callee) || !fits(callee, size) {
                if remarker.is_some() && module.funcs[callee].body.is_some() {
                    let verdict = match bar(&module.funcs[callee], cx.settings) {
                        Some(why) => Verdict::Barred(why),
                        None if moves(callee) => Verdict::TooLargeToMove { limit: most.once },
                        None => Verdict::TooLargeToCopy { calls: calls.len() },
                    };
                    calls.iter().for_each(|call| tell(call, verdict));
                }
                continue;
            }
            let growth = |&(caller, index): &Call| size + overheads[caller][index];
            let obstacle = |&(caller, index): &Call,
                            sizes: &PrimaryMap<FuncId, Bytes>,
                            slowdowns: &Slowdowns| match sizes[caller] {
                _ if is_final[caller] => Some(Verdict::Recursive),
                _ if module.funcs[caller].is_sealed => Some(Verdict::SealedCaller),
                caller if caller + size > most.into => {
                    Some(Verdict::CallerFull { caller, limit: most.into })
                }
                _ => slowdowns.forbid(caller, index, callee, size),
            };
            let can_go = graph.is_private(callee)
                && calls.iter().all(|call| obstacle(call, &sizes, &slowdowns).is_none());
            let gain = can_go.then(|| cx.costs().worth(removal(size, calls.iter().map(growth))));
            let all_pay = match gain {
                _ if moves(callee) => Some(Verdict::OnlyCall),
                _ if size <= most.always => Some(Verdict::Always { limit: most.always }),
                Some(gain @ 0..) => Some(Verdict::AllPay { calls: calls.len(), gain }),
                _ => None,
            };
            let mut inlined = 0;
            for call @ &(caller, index) in calls {
                let growth = growth(call);
                let worth = match most.copies {
                    Some(_) if size <= wanted => Bytes::MAX,
                    Some(_) => 0,
                    None => cx.costs().call_worth(size, slowdowns.frequency(caller, index)),
                };
                let refusal = obstacle(call, &sizes, &slowdowns).or(match growth {
                    _ if all_pay.is_some() || growth <= 0 => None,
                    _ if growth > worth => {
                        Some(Verdict::Costly { growth, worth, calls: calls.len(), gain })
                    }
                    _ => (growth > budget).then_some(Verdict::OverBudget { growth, budget }),
                });
                tell(call, refusal.or(all_pay).unwrap_or(Verdict::Pays { growth }));
                if refusal.is_some() {
                    continue;
                }
                budget -= if all_pay.is_some() { 0 } else { growth.max(0) };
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

/// Why no call to a function may be inlined, if none may.
fn bar(func: &Func, settings: &Settings) -> Option<&'static str> {
    let is_named = |pattern: &String| func.name.as_deref().is_some_and(|it| matches(pattern, it));
    let bars = [
        (func.body.as_ref().is_some_and(|body| !body.slots.is_empty()), "has stack slots"),
        (func.never_inline, "is marked never to be inlined"),
        (func.is_sealed, "is sealed for Asyncify"),
        (settings.no_inline.iter().any(is_named), "matches `--no-inline`"),
    ];
    bars.into_iter().find_map(|(holds, why)| holds.then_some(why))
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
