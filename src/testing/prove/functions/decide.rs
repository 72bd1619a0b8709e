//! Puts the claims about one function to z3, and reads a counterexample out of its answer.

use std::collections::BTreeMap;

use super::claims::{Claim, Claims, Subject};
use super::run::Ending;
use super::script::{Precision, Script};
use super::terms::{FALSE, Head, Stage, Symbol, TRUE, Term, Terms};
use crate::Error;
use crate::ir::{FuncId, GlobalId, Imm, MemoryId, Module, Op};
use crate::testing::prove::z3::{Answer, CIRCUITS, Z3};

/// A counterexample's memory is no more than the first of these past its minimum if it can be, and
/// else the second, which the engine can still provide.
const SPARE_BYTES: [u128; 2] = [1 << 16, 1 << 29];

/// What a function receives at the start of a stage. What is left out does not matter.
#[derive(Clone, Default)]
pub struct Inputs {
    /// By position and width.
    pub values: BTreeMap<(u32, u32), u128>,
    pub globals: BTreeMap<GlobalId, u128>,
    pub pages: BTreeMap<MemoryId, u64>,
    pub bytes: BTreeMap<(MemoryId, u64), u8>,
}

/// Inputs on which z3 finds a claim violated.
#[derive(Clone, Default)]
pub struct Witness {
    pub start: Inputs,
    /// The direct calls, each with what it leaves.
    pub answers: Vec<(FuncId, Inputs)>,
    /// The byte that differs, if it is one.
    pub probe: Option<(MemoryId, u64)>,
}

impl Inputs {
    /// Takes over the state that a callee is to leave, if it cannot be told to. Most leave most alone.
    fn anticipate(&mut self, later: &Inputs) {
        later.globals.iter().for_each(|(&id, &raw)| _ = self.globals.entry(id).or_insert(raw));
        later.bytes.iter().for_each(|(&at, &byte)| _ = self.bytes.entry(at).or_insert(byte));
        self.pages.extend(&later.pages);
    }
}

impl Witness {
    /// The nearest thing for a run in which the module's own functions do as they like.
    #[cfg_attr(not(feature = "wasmtime"), allow(dead_code))]
    pub fn for_imports_only(&self, original: &Module) -> Witness {
        let mut witness = self.clone();
        for (_, later) in witness.answers.extract_if(.., |it| original.funcs[it.0].import.is_none())
        {
            witness.start.anticipate(&later);
        }
        witness
    }
}

pub struct Decider {
    /// Each function that needs a process has its own, so that no other has a say in its verdict.
    z3: Option<Z3>,
    effort: u32,
}

impl Decider {
    pub fn new(effort: u32) -> Decider {
        Decider { z3: None, effort }
    }

    fn ask(&mut self, script: &Script, formula: &str) -> Result<Answer, Error> {
        let z3 = match &mut self.z3 {
            Some(z3) => z3,
            none => none.insert(Z3::start(CIRCUITS)?),
        };
        z3.assume(&script.text)?;
        z3.ask(formula, self.effort)
    }

    /// Whether `formula` has a solution. Most have none even when z3 is told little.
    pub fn solve(&mut self, terms: &mut Terms, formula: Term) -> Result<Answer, Error> {
        match formula {
            FALSE => return Ok(Answer::Unsat),
            TRUE => return Ok(Answer::Sat),
            _ => {}
        }
        let mut asked = String::new();
        for precision in [Precision::Loose, Precision::Congruent, Precision::Exact] {
            let Some(script) = terms.script(&[formula], precision) else {
                return Ok(Answer::Unknown);
            };
            if script.text != asked {
                match self.ask(&script, &terms.name(formula))? {
                    Answer::Sat => asked = script.text,
                    answer => return Ok(answer),
                }
            }
        }
        Ok(Answer::Sat)
    }

    /// Inputs for which `violation` holds, and that an engine can be given.
    pub fn witness(
        &mut self,
        original: &Module,
        all: &mut Claims,
        claim: &Claim,
        violation: Term,
    ) -> Result<Option<Witness>, Error> {
        let terms = &mut all.terms;
        let calls =
            Vec::from_iter(all.endings.iter().filter_map(|&(stage, ending, guard)| match ending {
                Ending::Call(Op::Call, Imm::Func(id), _) if stage < claim.stage => {
                    Some((stage + 1, id, guard))
                }
                _ => None,
            }));
        let has_choice = terms.any(&all.choices);
        let is_certain = terms.not(has_choice);
        let mut roots = vec![violation, is_certain];
        roots.extend(calls.iter().map(|call| call.2));
        for spare in SPARE_BYTES {
            let mut wanted = vec![violation, is_certain];
            for term in terms.cone(&roots) {
                if let Head::Free(Symbol::Pages(_, id)) = terms.nodes[term].head
                    && let Some(memory) = original.memories.get(id)
                {
                    let most = u128::from(memory.limits.min) + spare / memory.bytes_in(1);
                    let most = terms.constant(most, terms.width(term));
                    wanted.push(terms.at_most(term, most));
                }
            }
            let wanted = terms.all(&wanted);
            let Some(script) = terms.script(&[&roots[..], &[wanted]].concat(), Precision::Exact)
            else {
                break;
            };
            match self.ask(&script, &terms.name(wanted))? {
                Answer::Sat => return self.read(terms, &script, claim, &calls).map(Some),
                Answer::Unsat => {}
                Answer::Unknown => break,
            }
        }
        Ok(None)
    }

    /// Reads the last solution. Each of `calls` starts a stage where its guard holds.
    fn read(
        &mut self,
        terms: &Terms,
        script: &Script,
        claim: &Claim,
        calls: &[(Stage, FuncId, Term)],
    ) -> Result<Witness, Error> {
        let z3 = self.z3.as_mut().expect("it has just answered");
        let mut value = |term: Term| z3.value(&terms.name(term));
        let (mut stages, mut witness) = (BTreeMap::<Stage, Inputs>::new(), Witness::default());
        for &term in &script.free {
            let (node, raw) = (&terms.nodes[term], value(term)?);
            match (node.head, claim.subject) {
                (Head::Free(Symbol::Received(stage, index)), _) => {
                    stages.entry(stage).or_default().values.insert((index, node.width), raw);
                }
                (Head::Free(Symbol::Global(stage, id)), _) => {
                    stages.entry(stage).or_default().globals.insert(id, raw);
                }
                (Head::Free(Symbol::Pages(stage, id)), _) => {
                    stages.entry(stage).or_default().pages.insert(id, raw as u64);
                }
                (Head::Free(Symbol::Byte(stage, id)), _) => {
                    let address = value(node.args[0])? as u64;
                    stages.entry(stage).or_default().bytes.insert((id, address), raw as u8);
                }
                (Head::Free(Symbol::Probe), Subject::Memory(id)) => {
                    witness.probe = Some((id, raw as u64))
                }
                _ => {}
            }
        }
        witness.start = stages.remove(&0).unwrap_or_default();
        for &(stage, callee, guard) in calls {
            if value(guard)? != 0 {
                witness.answers.push((callee, stages.remove(&stage).unwrap_or_default()));
            }
        }
        stages.range(..=claim.stage).for_each(|(_, later)| witness.start.anticipate(later));
        Ok(witness)
    }
}
