//! Translation validation: whether a function means the same in two modules, for all inputs.
//!
//! | file | job |
//! | --- | --- |
//! | [`pairing`] | finds what corresponds to what |
//! | [`run`], [`instructions`], [`state`] | run a function on unknown inputs, from call to call |
//! | [`terms`], [`operators`], [`memory`] | hold what those runs compute |
//! | [`claims`] | says what must be equal |
//! | [`script`], [`decide`] | ask z3 |
//! | [`replay`] | runs a counterexample on the engine |
//!
//! Whatever is not modelled is an unknown function or is taken for a call, which can only make a
//! proof fail. So z3's solutions are mere suspicions, and only the engine refutes.

mod claims;
mod decide;
mod instructions;
mod memory;
mod operators;
mod pairing;
#[cfg(feature = "wasmtime")]
mod replay;
mod report;
mod run;
mod script;
mod state;
mod terms;
#[cfg(all(test, feature = "wasmtime"))]
mod tests;

use rayon::prelude::*;

use self::claims::{Claim, Claims, Subject};
use self::decide::{Decider, Witness};
use self::pairing::{Pairing, label};
pub use self::report::{Counterexample, Report, Verdict};
use self::run::Ending;
use super::z3::{Answer, EFFORT};
use crate::ir::{FuncId, Function, Imm, Module, Op, Space, Type};
use crate::pipeline::{Item, Request};
use crate::{Assumptions, Error, Level, Options, passes};

/// How often a loop is unrolled unless the user says otherwise.
pub const UNROLL: u32 = 4;

/// How many steps building the terms for one function may take.
const MAX_WORK: usize = 2_000_000;

/// It has taken more.
struct TooLarge;

/// Why there is nothing to ask z3.
enum Obstacle {
    TooLarge,
    Unmodelled(Op),
}

impl From<TooLarge> for Obstacle {
    fn from(_: TooLarge) -> Obstacle {
        Obstacle::TooLarge
    }
}

fn width(ty: Type) -> u32 {
    if ty.is_reference() || ty == Type::TOKEN {
        terms::REFERENCE
    } else {
        super::semantics::bits(ty)
    }
}

/// What to prove, and how hard to try.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The bound on loops, if the user has settled for one.
    pub unroll: Option<u32>,
    /// z3's `rlimit` for each question.
    pub effort: u32,
    /// What the second module may rely on.
    pub assume: Assumptions,
    /// Whether it may also rely on what callers pass and callees do, if that is known.
    pub across_calls: Option<bool>,
}

impl Default for Plan {
    fn default() -> Plan {
        Plan { unroll: None, effort: EFFORT, assume: Assumptions::default(), across_calls: None }
    }
}

impl Plan {
    /// This plan, for a second module that these passes have made of the first.
    pub fn after(self, request: &Request, options: &Options) -> Plan {
        let across_calls = request.items.iter().any(|item| match item {
            Item::Pass(pass) => matches!(pass.run, passes::Run::Module(_)),
            Item::Level(level) => !matches!(level, Level::O0 | Level::O1),
        });
        Plan { assume: options.assume, across_calls: Some(across_calls), ..self }
    }
}

/// Two verified modules, whose functions are to be compared.
pub struct Validator<'a> {
    pairing: Pairing<'a>,
    declarations: Option<String>,
    plan: Plan,
    #[cfg(feature = "wasmtime")]
    replayer: replay::Replayer,
}

impl<'a> Validator<'a> {
    pub fn new(before: &'a Module, after: &'a Module, plan: Plan) -> Validator<'a> {
        let pairing = Pairing::new([before, after]);
        Validator {
            declarations: pairing.difference(),
            pairing,
            plan,
            #[cfg(feature = "wasmtime")]
            replayer: Default::default(),
        }
    }

    /// Compares these functions of the first module, or else the whole modules. `done` is called
    /// after each function.
    pub fn report(&self, only: Option<&[FuncId]>, done: impl Fn() + Sync) -> Result<Report, Error> {
        let original = self.pairing.modules[0];
        let all = Vec::from_iter(original.bodies().map(|(id, _)| id));
        let verdicts = only.unwrap_or(&all).par_iter().with_max_len(1).map(|&id| {
            let verdict = match self.verdict(id)? {
                gone @ Verdict::Removed if only.is_some() => Verdict::Unknown(gone.to_string()),
                verdict => verdict,
            };
            done();
            Ok((label(original, Space::Func, id.as_u32()), verdict))
        });
        Ok(Report {
            verdicts: verdicts.collect::<Result<_, Error>>()?,
            declarations: self.declarations.clone().filter(|_| only.is_none()),
            accepts_bounded: self.plan.unroll.is_some(),
        })
    }

    fn verdict(&self, id: FuncId) -> Result<Verdict, Error> {
        let Some(other) = self.pairing.counterpart(Space::Func, id.as_u32()) else {
            return Ok(Verdict::Removed);
        };
        let sides = [(0, id), (1, FuncId::from_u32(other))].map(|(index, id)| {
            let side = self.pairing.side(index);
            let func = &side.module.funcs[id];
            (side, side.common(&func.ty), func.body.as_deref().expect("imports pair with imports"))
        });
        let [(first, a, before), (second, b, after)] = sides;
        if a != b {
            Ok(Verdict::Unknown("its type has changed".into()))
        } else if first.tokens(before) == second.tokens(after) {
            Ok(Verdict::Unchanged)
        } else {
            self.compare(id, [before, after])
        }
    }

    fn compare(&self, id: FuncId, funcs: [&Function; 2]) -> Result<Verdict, Error> {
        let unknown = |reason: String| Ok(Verdict::Unknown(reason));
        let unroll = self.plan.unroll.unwrap_or(UNROLL);
        let ignores_traps = self.plan.assume.traps_never_happen;
        let mut all = match Claims::new(&self.pairing, funcs, unroll, ignores_traps) {
            Ok(claims) => claims,
            Err(Obstacle::TooLarge) => return unknown("it is too large to put to z3".into()),
            Err(Obstacle::Unmodelled(op)) => {
                return unknown(format!("`{op}` has no meaning in SMT"));
            }
        };
        let excluded = all.ends(if ignores_traps { &[Ending::Trap] } else { &[] });
        let allowed = all.terms.not(excluded);
        let mut decider = Decider::new(self.plan.effort);
        for claim in std::mem::take(&mut all.claims) {
            let violation = all.terms.and(allowed, claim.violation);
            let subject = || self.subject(&claim);
            match decider.solve(&mut all.terms, violation)? {
                Answer::Unsat => continue,
                Answer::Unknown => {
                    return unknown(format!("z3 ran out of effort on {}", subject()));
                }
                Answer::Sat => {}
            }
            let why = match decider.witness(self.pairing.modules[0], &mut all, &claim, violation)? {
                None => {
                    "z3 found no run that shows it without the bits of a NaN, `undef`, a call that \
                     throws or the like"
                        .to_owned()
                }
                Some(witness) => match self.refute(id, &witness) {
                    Ok(counterexample) => return Ok(Verdict::Refuted(counterexample)),
                    Err(why) => why,
                },
            };
            return unknown(format!("they may differ in {}, but {why}", subject()));
        }
        let is_cut = all.ends(&[Ending::Cut]);
        if decider.solve(&mut all.terms, is_cut)? == Answer::Unsat {
            return Ok(Verdict::Proved);
        }
        let is_whole = all.terms.not(is_cut);
        match decider.solve(&mut all.terms, is_whole)? {
            Answer::Unsat => unknown(format!("every run repeats a loop more than {unroll} times")),
            _ => Ok(Verdict::Bounded(unroll)),
        }
    }

    /// What the engine makes of `witness`, or why that is no counterexample.
    #[cfg(feature = "wasmtime")]
    fn refute(&self, id: FuncId, witness: &Witness) -> Result<Counterexample, String> {
        use replay::Callees;
        let Plan { assume, across_calls, .. } = self.plan;
        let is_changed_as_a_whole = across_calls == Some(true) || self.declarations.is_some();
        let replay = |callees| self.replayer.replay(&self.pairing, id, witness, callees);
        let (seen, callees) = match replay(Callees::Real) {
            Ok(Some(seen)) => (seen, Callees::Real),
            _ if !is_changed_as_a_whole && let Ok(Some(seen)) = replay(Callees::StandIns) => {
                (seen, Callees::StandIns)
            }
            Ok(None) => return Err("on z3's inputs the engine shows no difference".into()),
            Err(why) => return Err(format!("the engine cannot try z3's inputs: {why}")),
        };
        let mut exports = self.pairing.modules[0].exports.iter();
        let is_reachable = exports.any(|it| (it.space, it.index) == (Space::Func, id.as_u32()))
            && self.pairing.modules.iter().all(|module| module.start.is_none())
            && witness.start.globals.is_empty();
        let assumes_more =
            Assumptions { traps_never_happen: false, ..assume } != Assumptions::default();
        if assumes_more || assume.traps_never_happen && seen.traps {
            Err("the flags may rule out the run that shows it".into())
        } else if is_changed_as_a_whole && !is_reachable {
            Err("the rest of the module may rule out the run that shows it".into())
        } else if callees == Callees::StandIns && across_calls.is_none() {
            Err(format!(
                "the engine shows it only with stand-ins for the module's own functions\n{seen}"
            ))
        } else {
            Ok(seen)
        }
    }

    #[cfg(not(feature = "wasmtime"))]
    fn refute(&self, _: FuncId, _: &Witness) -> Result<Counterexample, String> {
        Err("this build lacks the `wasmtime` feature, which runs counterexamples".into())
    }

    fn subject(&self, claim: &Claim) -> String {
        let deed = match claim.ending {
            Ending::Return => "returns".to_owned(),
            Ending::Trap => "traps".to_owned(),
            Ending::Throw => "throws".to_owned(),
            Ending::Cut => unreachable!("nothing is claimed past the bound"),
            Ending::Call(_, Imm::Func(callee), _) => {
                format!("calls {}", label(self.pairing.modules[0], Space::Func, callee.as_u32()))
            }
            Ending::Call(op, ..) => format!("runs `{op}`"),
        };
        match claim.subject {
            Subject::Ending => format!("whether it {deed}"),
            Subject::Operands => format!("the values with which it {deed}"),
            Subject::Globals => format!("the globals when it {deed}"),
            Subject::Memory(_) => format!("memory when it {deed}"),
        }
    }
}
