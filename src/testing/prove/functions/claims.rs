//! What has to hold for two functions to mean the same.
//!
//! They are run in step. Wherever the original ends a stage, the other must end it in the same way,
//! with the same operands, globals and memories. Both then get the same unknown results and state
//! from the call, so the claims about a stage rest on those about the stages before it.

use std::collections::{BTreeMap, BTreeSet};

use super::memory::Memories;
use super::pairing::Pairing;
use super::run::{Ending, Exit, Run};
use super::state::Arena;
use super::terms::{FALSE, Stage, Symbol, Term, Terms};
use super::{MAX_WORK, Obstacle, TooLarge};
use crate::ir::{Function, GlobalId, MemoryId};
use crate::testing::prove::semantics::bits;

/// A pass that rotates or peels a loop shifts its count, so the second function may go further.
const SLACK: u32 = 2;

/// What a claim is about.
#[derive(Clone, Copy)]
pub enum Subject {
    /// That the second function also ends the stage in this way.
    Ending,
    Operands,
    Globals,
    Memory(MemoryId),
}

pub struct Claim {
    pub stage: Stage,
    pub ending: Ending,
    pub subject: Subject,
    /// Where it does not hold.
    pub violation: Term,
}

pub struct Claims {
    pub terms: Terms,
    /// Those that do not hold by construction, in the order of the stages.
    pub claims: Vec<Claim>,
    /// Where the original ends each stage in each way.
    pub endings: Vec<(Stage, Ending, Term)>,
    /// Where the original depends on something that a counterexample cannot rely on.
    pub choices: Vec<Term>,
}

impl Claims {
    pub fn new(
        pairing: &Pairing<'_>,
        funcs: [&Function; 2],
        unroll: u32,
        ignores_traps: bool,
    ) -> Result<Claims, Obstacle> {
        let mut arena = Arena { terms: Terms::new(), memories: Memories::default() };
        // A call that a trap follows may never come back, and that run must not be left out.
        let may_throw =
            ignores_traps || funcs.iter().any(|func| func.blocks().any(|block| func.is_pad(block)));
        let mut runs = [(0, unroll), (1, unroll.saturating_add(SLACK))]
            .map(|(n, unroll)| Run::new(pairing.side(n), funcs[n], unroll, may_throw, &mut arena));
        let (mut claims, mut endings) = (Vec::new(), Vec::new());
        for stage in 0.. {
            let exits = [runs[0].stage(&mut arena)?, runs[1].stage(&mut arena)?];
            let mut reached: Vec<(Ending, Term)> = Vec::new();
            for ending in exits[0].iter().map(|exit| exit.ending) {
                arena.terms.work += (exits[0].len() + exits[1].len()) / 16;
                if arena.terms.work > MAX_WORK {
                    return Err(TooLarge.into());
                } else if reached.iter().any(|earlier| earlier.0 == ending) {
                    continue;
                }
                let alike = exits
                    .each_ref()
                    .map(|all| Vec::from_iter(all.iter().filter(|it| it.ending == ending)));
                let guard = guard(&alike[0], &mut arena.terms);
                reached.push((ending, guard));
                if ending != Ending::Cut {
                    for (subject, differs) in differences(pairing, &alike, &mut arena)? {
                        let violation = arena.terms.and(guard, differs);
                        claims.push(Claim { stage, ending, subject, violation });
                    }
                }
            }
            endings.extend(reached.iter().map(|&(ending, guard)| (stage, ending, guard)));
            if !reached.iter().any(|(ending, _)| matches!(ending, Ending::Call(..))) {
                break;
            }
            runs.iter_mut().for_each(|run| run.resume(&reached, &mut arena));
        }
        claims.retain(|claim| claim.violation != FALSE);
        let [Run { choices, .. }, _] = runs;
        Ok(Claims { terms: arena.terms, claims, endings, choices })
    }

    /// Where the original ends in one of these ways, in any stage.
    pub fn ends(&mut self, ways: &[Ending]) -> Term {
        let guards = self.endings.iter().filter(|it| ways.contains(&it.1)).map(|it| it.2);
        self.terms.any(&Vec::from_iter(guards))
    }
}

fn guard(exits: &[&Exit], terms: &mut Terms) -> Term {
    exits.iter().fold(FALSE, |any, exit| terms.or(any, exit.guard))
}

/// The ways in which the two sides' exits of one kind can differ.
fn differences(
    pairing: &Pairing<'_>,
    exits: &[Vec<&Exit>; 2],
    arena: &mut Arena,
) -> Result<Vec<(Subject, Term)>, TooLarge> {
    let follows = guard(&exits[1], &mut arena.terms);
    let mut found = vec![(Subject::Ending, arena.terms.not(follows))];
    if exits[1].is_empty() {
        return Ok(found);
    }
    let all = || exits.iter().flatten();
    let operands = (0..exits[0][0].operands.len())
        .map(|index| differs(exits, arena, |exit, _| Ok(exit.operands[index])));
    let operands = operands.collect::<Result<Vec<_>, _>>()?;
    found.push((Subject::Operands, arena.terms.any(&operands)));

    let written = all().flat_map(|exit| &exit.world.globals);
    let widths: BTreeMap<GlobalId, u32> =
        written.map(|(&id, &it)| (id, arena.terms.width(it))).collect();
    let globals = widths.into_iter().map(|(id, width)| {
        differs(exits, arena, |exit, arena| Ok(exit.world.global(&mut arena.terms, id, width)))
    });
    let globals = globals.collect::<Result<Vec<_>, _>>()?;
    found.push((Subject::Globals, arena.terms.any(&globals)));

    for &id in BTreeSet::from_iter(all().flat_map(|exit| exit.world.memories.keys())) {
        let mut declared = pairing.modules.iter().flat_map(|module| module.memories.values());
        let address =
            declared.nth(id.as_u32() as usize).expect("it has a common number").limits.address;
        let probe = arena.terms.free(Symbol::Probe, &[], bits(address));
        let byte = differs(exits, arena, |exit, Arena { terms, memories }| {
            let contents = exit.world.contents(memories, id);
            memories.load(terms, contents, probe, 1)
        });
        found.push((Subject::Memory(id), byte?));
    }
    Ok(found)
}

/// Whether `observe` sees different things at the exits that the two sides take.
fn differs(
    exits: &[Vec<&Exit>; 2],
    arena: &mut Arena,
    observe: impl Fn(&Exit, &mut Arena) -> Result<Term, TooLarge>,
) -> Result<Term, TooLarge> {
    let mut seen = |exits: &[&Exit]| {
        let (last, rest) = exits.split_last().expect("both sides have an exit");
        rest.iter().rev().try_fold(observe(last, arena)?, |otherwise, exit| {
            let here = observe(exit, arena)?;
            if arena.terms.work > MAX_WORK {
                Err(TooLarge)
            } else {
                Ok(arena.terms.ite(exit.guard, here, otherwise))
            }
        })
    };
    let (a, b) = (seen(&exits[0])?, seen(&exits[1])?);
    Ok(arena.terms.ne(a, b))
}
