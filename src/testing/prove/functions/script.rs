//! Writes the terms that a question depends on as SMT-LIB.
//!
//! Each application of an unknown function is a variable, with Ackermann's constraints between
//! them, so the question needs nothing but bit vectors and floats.

use std::collections::BTreeSet;
use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::operators::meaning;
use super::terms::{BOOL, FALSE, Head, Node, TRUE, Term, Terms};

/// The most pairs of applications that one script relates.
const MAX_PAIRS: usize = 200_000;

/// How much z3 is told. Each allows all that the next does, so a proof under any of them stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    /// Different reads of memory are unrelated, and so are different costly operations.
    Loose,
    /// They are equal where their operands are.
    Congruent,
    /// Costly operators have their meaning.
    Exact,
}

pub struct Script {
    pub text: String,
    /// The inputs and the applications of unknown functions that it has.
    pub free: Vec<Term>,
}

impl Terms {
    /// How a script that has `term` spells it.
    pub fn name(&self, term: Term) -> String {
        match (term, self.as_constant(term)) {
            (FALSE | TRUE, _) => (term == TRUE).to_string(),
            (_, Some(raw)) => format!("(_ bv{raw} {})", self.width(term)),
            _ => term.to_string(),
        }
    }

    /// `roots`, and all that they and the axioms about them are made of.
    pub fn cone(&self, roots: &[Term]) -> BTreeSet<Term> {
        let (mut cone, mut pending) = (BTreeSet::new(), roots.to_vec());
        while let Some(term) = pending.pop() {
            if cone.insert(term) {
                pending.extend(self.nodes[term].args.iter().chain(self.axioms.get(&term)));
            }
        }
        cone
    }

    /// Defines `roots`, unless that takes too many constraints.
    pub fn script(&mut self, roots: &[Term], precision: Precision) -> Option<Script> {
        let is_free = |terms: &Terms, term: Term| {
            matches!(terms.nodes[term].head, Head::Free(_))
                || precision != Precision::Exact && terms.is_costly(term)
        };
        let cone = self.cone(roots);
        let free = Vec::from_iter(cone.iter().copied().filter(|&term| is_free(self, term)));
        let mut facts =
            Vec::from_iter(free.iter().filter_map(|term| self.axioms.get(term).copied()));
        if precision != Precision::Loose {
            facts.extend(self.congruences(&free)?);
        }
        let mut text = String::new();
        for term in self.cone(&[roots, &facts].concat()) {
            match self.width(term) {
                _ if self.as_constant(term).is_some() => continue,
                BOOL => _ = write!(text, "(declare-const {term} Bool)"),
                width => _ = write!(text, "(declare-const {term} (_ BitVec {width}))"),
            }
            if !is_free(self, term) {
                _ = write!(text, "(assert (= {term} {}))", self.definition(&self.nodes[term]));
            }
            text.push('\n');
        }
        text.extend(facts.iter().map(|&fact| format!("(assert {})\n", self.name(fact))));
        Some(Script { text, free })
    }

    fn definition(&self, node: &Node) -> String {
        let args = node.args.iter().map(|&arg| self.name(arg));
        match node.head {
            Head::Smt(function) => format!("({function} {})", Vec::from_iter(args).join(" ")),
            Head::Extract(low) => {
                format!("((_ extract {} {low}) {})", low + node.width - 1, String::from_iter(args))
            }
            Head::Wasm(op) => meaning(op, args).expect("it was asked before").0.bits(),
            Head::Traps(op) => {
                meaning(op, args).and_then(|outcome| outcome.1).expect("it can trap")
            }
            Head::Const(_) | Head::Free(_) => unreachable!("these have no definition"),
        }
    }

    /// That each two applications of one function are equal where their operands are.
    fn congruences(&mut self, free: &[Term]) -> Option<Vec<Term>> {
        let mut earlier = FxHashMap::<(Head, u32), Vec<Term>>::default();
        let (mut facts, mut pairs_left) = (Vec::new(), MAX_PAIRS);
        for &term in free {
            let Node { head, args, width } = self.nodes[term].clone();
            let others = earlier.entry((head, width)).or_default();
            pairs_left = pairs_left.checked_sub(others.len())?;
            for &other in others.iter() {
                let operands = args.iter().zip(self.nodes[other].args.clone());
                let differences = Vec::from_iter(operands.map(|(&a, b)| self.ne(a, b)));
                let differ = self.any(&differences);
                if differ != TRUE {
                    let equal = self.make(Head::Smt("="), &[other, term], BOOL);
                    facts.push(self.or(differ, equal));
                }
            }
            others.push(term);
        }
        Some(facts)
    }
}
