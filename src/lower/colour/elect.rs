//! Colours one body afresh, greedily, granting the wishes with the most votes first.
//!
//! One type is coloured at a time, so that its locals are one declaration that grows as needed. A
//! range with no wish left takes the lowest free index. If a type then does not fit in the short
//! indices, or outgrows the parameters that used to hold it, its ranges share locals as they did.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::{Colouring, Colours, Range, SHORT_INDICES};
use crate::analysis::Lists;
use crate::ir::Type;

/// How far past the locals that a type needs a wish may lie. Engines make room for every local.
const SLACK: usize = 3;

/// What the ranges of a body wish for.
#[derive(Default)]
pub struct Ballots {
    tally: FxHashMap<(Range, u8), u32>,
    /// Ranges, each with one that wants the same index and how much.
    followers: Vec<(Range, (Range, u32))>,
}

impl Ballots {
    #[inline]
    pub fn vote(&mut self, range: Range, colour: u8, weight: u32) {
        *self.tally.entry((range, colour)).or_default() += weight;
    }

    #[inline]
    pub fn pair(&mut self, a: Range, b: Range, weight: u32) {
        if a != b {
            self.followers.extend([(a, (b, weight)), (b, (a, weight))]);
        }
    }
}

/// The movable ranges of one type.
struct Class {
    ty: Type,
    /// In the order of their first accesses.
    ranges: Vec<Range>,
    /// No two are equal, so the order in which they were added does not matter.
    wishes: BinaryHeap<(u32, Reverse<(Range, u8)>)>,
}

#[derive(Clone, Copy, Default)]
struct State {
    class: Option<u8>,
    colour: Option<u8>,
    /// The colours of its neighbours so far.
    taken: Colours,
}

struct Election<'a> {
    old: &'a Colouring,
    graph: &'a Graph,
    tally: FxHashMap<(Range, u8), u32>,
    followers: Lists<Range, (Range, u32)>,
    classes: Vec<Class>,
    states: SecondaryMap<Range, State>,
}

pub fn elect(colouring: &mut Colouring, graph: &Graph, ballots: Ballots) {
    let mut election = Election::new(colouring, graph, ballots);
    let mut types = colouring.types[..colouring.param_count].to_vec();
    let mut unplaced = colouring.types.len() - types.len();
    let mut waiting: Vec<usize> = (0..election.classes.len()).collect();
    while !waiting.is_empty() {
        let class = waiting.remove(election.keenest(&waiting, types.len()));
        let ty = election.classes[class].ty;
        let declared = colouring.types[colouring.param_count..].iter().filter(|&&own| own == ty);
        let (start, needed) = (types.len(), declared.count());
        unplaced -= needed;
        let limit = if needed == 0 { start } else { SHORT_INDICES - unplaced };
        let params = (0..colouring.param_count).filter(|&index| types[index] == ty);
        let possible = params.fold(below(limit) & !below(start), |set, index| set | 1 << index);
        if !election.colour(class, possible, below(start + needed + SLACK)) {
            election.keep(class, start);
        }
        let ranges = election.classes[class].ranges.iter();
        let colours = ranges.filter_map(|&range| election.states[range].colour);
        types.resize(colours.fold(start, |end, colour| end.max(usize::from(colour) + 1)), ty);
    }
    let states = election.states;
    for (range, colour) in colouring.colours.iter_mut() {
        *colour = states[range].colour.expect("every range is a parameter or accessed");
    }
    colouring.types = types;
}

fn below(end: usize) -> Colours {
    !Colours::MAX.unbounded_shl(end as u32)
}

impl<'a> Election<'a> {
    fn new(old: &'a Colouring, graph: &'a Graph, ballots: Ballots) -> Election<'a> {
        let mut states = SecondaryMap::<Range, State>::new();
        states.resize(old.colours.len());
        let mut classes = Vec::<Class>::new();
        for &(_, range) in &old.accesses {
            if old.is_param(range) || states[range].class.is_some() {
                continue;
            }
            let ty = old.ty(range);
            let class = classes.iter().position(|class| class.ty == ty).unwrap_or_else(|| {
                classes.push(Class { ty, ranges: Vec::new(), wishes: BinaryHeap::new() });
                classes.len() - 1
            });
            classes[class].ranges.push(range);
            states[range].class = Some(class as u8);
        }
        let followers = Lists::group(old.colours.len(), &ballots.followers);
        for (&wish, &votes) in &ballots.tally {
            let class = states[wish.0].class.expect("parameters do not vote");
            classes[usize::from(class)].wishes.push((votes, Reverse(wish)));
        }
        let mut this = Election { old, graph, tally: ballots.tally, followers, classes, states };
        for (param, &colour) in old.colours.iter().take(old.param_count) {
            this.settle(param, colour);
        }
        this
    }

    /// The position in `waiting` of the class with the most votes for `index`.
    fn keenest(&self, waiting: &[usize], index: usize) -> usize {
        let rank = |&position: &usize| {
            let Class { ty, wishes, .. } = &self.classes[waiting[position]];
            let wishes = wishes.iter().filter(|wish| usize::from(wish.1.0.1) == index);
            (wishes.map(|wish| u64::from(wish.0)).sum::<u64>(), Reverse(*ty))
        };
        if waiting.len() == 1 { 0 } else { (0..waiting.len()).max_by_key(rank).unwrap_or(0) }
    }

    /// Gives each range of `class` one of `possible`, granting only wishes that are `eligible`.
    fn colour(&mut self, class: usize, possible: Colours, eligible: Colours) -> bool {
        for position in 0..self.classes[class].ranges.len() {
            while let Some((_, Reverse((range, wish)))) = self.classes[class].wishes.pop() {
                let State { colour, taken, .. } = self.states[range];
                if colour.is_none() && (possible & eligible & !taken) >> wish & 1 == 1 {
                    self.settle(range, wish);
                }
            }
            let range = self.classes[class].ranges[position];
            match (self.states[range].colour, possible & !self.states[range].taken) {
                (Some(_), _) => {}
                (None, 0) => return false,
                (None, free) => self.settle(range, free.trailing_zeros() as u8),
            }
        }
        true
    }

    /// Restores the old colouring of `class`, with its declaration moved to `start`.
    fn keep(&mut self, class: usize, start: usize) {
        let Class { ty, ranges, .. } = &self.classes[class];
        let (params, declared) = self.old.types.split_at(self.old.param_count);
        let old_start = params.len() + declared.iter().take_while(|&other| other != ty).count();
        for &range in ranges {
            let old = usize::from(self.old.colours[range]);
            let new = if old < params.len() { old } else { old - old_start + start };
            self.states[range].colour = Some(new as u8);
        }
    }

    fn settle(&mut self, range: Range, colour: u8) {
        self.states[range].colour = Some(colour);
        let bit = 1 << colour;
        self.graph[range].iter().for_each(|&other| self.states[other].taken |= bit);
        for &(follower, weight) in &self.followers[range] {
            if let State { class: Some(class), colour: None, taken } = self.states[follower]
                && taken & bit == 0
            {
                let votes = self.tally.entry((follower, colour)).or_default();
                *votes = votes.saturating_add(weight);
                self.classes[usize::from(class)].wishes.push((*votes, Reverse((follower, colour))));
            }
        }
    }
}
