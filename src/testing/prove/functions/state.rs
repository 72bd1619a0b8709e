//! What a run knows at one point of a function, and how paths merge.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use super::memory::{Contents, History, Memories};
use super::terms::{FALSE, REFERENCE, Stage, Symbol, TRUE, Term, Terms};
use crate::ir::{GlobalId, MemoryId, Type, Value, Var};

/// What the two sides build their terms in.
pub struct Arena {
    pub terms: Terms,
    pub memories: Memories,
}

impl Arena {
    /// An argument of the function, or a result of the call before `stage`.
    pub fn received(&mut self, stage: Stage, index: u32, ty: Type) -> Term {
        let term = self.terms.free(Symbol::Received(stage, index), &[], super::width(ty));
        self.within(ty, term)
    }

    /// `term`, unless it is a null that `ty` does not allow.
    pub fn within(&mut self, ty: Type, term: Term) -> Term {
        if !ty.is_non_null() {
            return term;
        }
        let (is_null, object) = (self.terms.is_zero(term), self.terms.constant(1, REFERENCE));
        self.terms.ite(is_null, object, term)
    }
}

/// The state that outlasts a function, as far as it has been written in this stage.
#[derive(Clone, Default, PartialEq)]
pub struct World {
    pub stage: Stage,
    pub globals: BTreeMap<GlobalId, Term>,
    pub memories: BTreeMap<MemoryId, Contents>,
}

impl World {
    pub fn global(&self, terms: &mut Terms, id: GlobalId, width: u32) -> Term {
        let initial = || terms.free(Symbol::Global(self.stage, id), &[], width);
        self.globals.get(&id).copied().unwrap_or_else(initial)
    }

    pub fn contents(&self, memories: &mut Memories, id: MemoryId) -> Contents {
        let initial = || memories.make(History::Start(self.stage, id));
        self.memories.get(&id).copied().unwrap_or_else(initial)
    }
}

#[derive(Clone, Default)]
pub struct State {
    pub values: SecondaryMap<Value, PackedOption<Term>>,
    pub vars: BTreeMap<Var, Term>,
    /// What the edge into this block brings: the exception for a pad, or what `receive` yields.
    pub delivered: Vec<Term>,
    pub world: World,
    /// The branches that lead here. Those of two states never hold together.
    pub path: Vec<Term>,
    /// That nothing on the way has trapped. It is kept apart so that no value depends on it.
    pub safe: Vec<Term>,
}

/// Takes off what `a` and `b` do not start with alike, and returns that as a formula for each.
fn diverge(terms: &mut Terms, a: &mut Vec<Term>, b: &[Term]) -> [Term; 2] {
    let common = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    [terms.all(&a.split_off(common)), terms.all(&b[common..])]
}

impl State {
    /// Where a run gets here.
    pub fn guard(&self, terms: &mut Terms) -> Term {
        let (path, safe) = (terms.all(&self.path), terms.all(&self.safe));
        terms.and(path, safe)
    }

    /// This state on a branch, unless that is plainly never taken.
    pub fn provided(&self, condition: Term, arena: &mut Arena) -> Option<State> {
        if condition == FALSE || self.path.contains(&arena.terms.not(condition)) {
            return None;
        }
        let mut state = State { delivered: Vec::new(), ..self.clone() };
        if condition != TRUE && !self.path.contains(&condition) {
            state.path.push(condition);
        }
        Some(state)
    }

    /// About the work that a copy or a merge takes, in the units of [`Terms::work`].
    pub fn size(&self) -> usize {
        let World { globals, memories, .. } = &self.world;
        let entries = self.vars.len() + globals.len() + memories.len();
        1 + entries + (self.values.values().len() + self.path.len() + self.safe.len()) / 16
    }

    pub fn merge(&mut self, other: State, arena: &mut Arena) {
        let Arena { terms, memories } = arena;
        let [is_mine, is_other] = diverge(terms, &mut self.path, &other.path);
        self.path.extend(Some(terms.or(is_mine, is_other)).filter(|&either| either != TRUE));
        let [mine, others] = diverge(terms, &mut self.safe, &other.safe);
        self.safe.extend(Some(terms.ite(is_mine, mine, others)).filter(|&safe| safe != TRUE));

        // A value that only one side has does not dominate this block.
        for (value, mine) in self.values.iter_mut() {
            let both = mine.expand().zip(other.values[value].expand());
            *mine = both.map(|(mine, others)| terms.ite(is_mine, mine, others)).into();
        }
        let vars = self.vars.values_mut().zip(other.vars.values());
        for (mine, &others) in vars.chain(self.delivered.iter_mut().zip(&other.delivered)) {
            *mine = terms.ite(is_mine, *mine, others);
        }
        let worlds = [&self.world.clone(), &other.world];
        for (&id, &written) in worlds.iter().flat_map(|world| &world.globals) {
            let width = terms.width(written);
            let [mine, others] = worlds.map(|world| world.global(terms, id, width));
            self.world.globals.insert(id, terms.ite(is_mine, mine, others));
        }
        for &id in BTreeSet::from_iter(worlds.iter().flat_map(|world| world.memories.keys())) {
            let [mine, others] = worlds.map(|world| world.contents(memories, id));
            self.world.memories.insert(id, memories.make(History::Either(is_mine, mine, others)));
        }
    }
}
