//! Moves each range to the index that makes the code around its accesses commonest.
//!
//! The vote looks only backward, and at one look-alike. This local search sees the whole shard. Where
//! the best index is taken, it tries to swap the two indices along the range's Kempe chain, which
//! keeps the colouring valid. A chain may cost only a multiple of what its first range does.

use std::cmp::Reverse;

use super::grams::{Counts, Gram, Shape};
use super::graph::{self, Graph};
use super::{Colouring, Colours, Range, Sheet};
use crate::analysis::Lists;
use crate::lower::Effort;

/// How far the search goes.
struct Plan {
    shapes: &'static [Shape],
    rounds: u32,
    /// How many chains are tried for one range.
    tries: u32,
    /// How many times the work of its first range a chain may take.
    chain_work: usize,
}

const QUICK: Plan = Plan {
    shapes: &[
        Shape::anywhere(1, 2, 6),
        Shape::anywhere(2, 5, 6),
        Shape::nearby(1, 4, 10),
        Shape::nearby(4, 1, 10),
    ],
    rounds: 2,
    tries: 2,
    chain_work: 6,
};

const THOROUGH: Plan = Plan {
    shapes: &[
        Shape::anywhere(1, 0, 3),
        Shape::anywhere(1, 2, 5),
        Shape::anywhere(3, 0, 5),
        Shape::anywhere(1, 5, 10),
        Shape::anywhere(4, 1, 10),
        Shape::anywhere(3, 4, 10),
        Shape::nearby(1, 2, 5),
        Shape::nearby(1, 4, 10),
        Shape::nearby(4, 1, 10),
    ],
    rounds: 4,
    tries: 5,
    chain_work: 20,
};

const MAX_CHAIN: usize = 16;

pub fn run(sheets: &mut [Sheet<'_>], effort: Effort) {
    let plan = if effort == Effort::High { &THOROUGH } else { &QUICK };
    let (mut counts, mut lists) = Counts::survey(sheets, plan.shapes);
    for _ in 0..plan.rounds {
        for (sheet, grams) in sheets.iter_mut().zip(&mut lists) {
            let colouring = &mut *sheet.colouring;
            let Some(graph) = graph::build(colouring) else { continue };
            let grams_of = grams_by_range(colouring, grams);
            let (counts, ranges) = (&mut counts, colouring.movable());
            let (scores, chain) = (Vec::new(), Vec::new());
            let mut search =
                Search { plan, counts, colouring, graph, grams, grams_of, scores, chain };
            ranges.for_each(|range| search.improve(range));
            sheet.write_indices();
        }
    }
}

/// The grams that each movable range is in, and its factor in each.
fn grams_by_range(colouring: &Colouring, grams: &[Gram]) -> Lists<Range, (u32, u32)> {
    let mut pairs = Vec::<(Range, (u32, u32))>::with_capacity(2 * grams.len());
    for (index, gram) in (0..).zip(grams) {
        let first = pairs.len();
        for (range, factor) in gram.terms(colouring).filter(|term| !colouring.is_param(term.0)) {
            match pairs[first..].iter_mut().find(|pair| pair.0 == range) {
                Some((_, (_, sum))) => *sum = sum.wrapping_add(factor),
                None => pairs.push((range, (index, factor))),
            }
        }
    }
    Lists::group(colouring.colours.len(), &pairs)
}

struct Search<'a> {
    plan: &'a Plan,
    counts: &'a mut Counts,
    colouring: &'a mut Colouring,
    graph: Graph,
    grams: &'a mut [Gram],
    grams_of: Lists<Range, (u32, u32)>,
    /// Indices for the range at hand, each with its worth.
    scores: Vec<(u8, i64)>,
    chain: Vec<Range>,
}

impl Search<'_> {
    fn improve(&mut self, range: Range) {
        self.rank_better_colours(range);
        if self.scores.is_empty() {
            return;
        }
        let colours = self.graph[range].iter().map(|&other| self.colouring.colours[other]);
        let taken: Colours = colours.fold(0, |set, colour| set | 1 << colour);
        for position in 0..self.scores.len() {
            let colour = self.scores[position].0;
            if taken >> colour & 1 == 0 {
                self.paint(range, colour);
                return;
            }
            if (position as u32) < self.plan.tries && self.try_swap(range, colour) {
                return;
            }
        }
    }

    /// Fills `scores` with the indices, free or not, that suit `range` better than its own.
    fn rank_better_colours(&mut self, range: Range) {
        self.scores.clear();
        if self.grams_of[range].is_empty() {
            return;
        }
        let (own, ty) = (self.colouring.colours[range], self.colouring.ty(range));
        let locals = (0..).zip(&self.colouring.types).filter(|local| *local.1 == ty);
        self.scores.extend(locals.map(|local| (local.0, 0)));
        let grams = self.grams_of[range].iter();
        let grams = grams.map(|&(gram, factor)| (self.grams[gram as usize], factor));
        grams.clone().for_each(|(gram, _)| self.counts.remove(gram));
        for (gram, factor) in grams.clone() {
            self.counts.rate(gram.changed(factor, own, 0), factor, &mut self.scores);
        }
        grams.for_each(|(gram, _)| self.counts.add(gram));
        let present = self.scores.iter().find(|score| score.0 == own).expect("it has its type").1;
        self.scores.retain(|score| score.1 > present);
        self.scores.sort_unstable_by_key(|&(colour, score)| (Reverse(score), colour));
    }

    /// Moves `range`, and returns the gain.
    fn paint(&mut self, range: Range, colour: u8) -> i64 {
        let old = std::mem::replace(&mut self.colouring.colours[range], colour);
        let mut gain = 0;
        for &(gram, factor) in &self.grams_of[range] {
            let gram = &mut self.grams[gram as usize];
            self.counts.remove(*gram);
            gain -= self.counts.worth(*gram);
            *gram = gram.changed(factor, old, colour);
            gain += self.counts.worth(*gram);
            self.counts.add(*gram);
        }
        gain
    }

    /// Swaps the index of `range` with `colour` along their chain, if that is possible and gains.
    fn try_swap(&mut self, range: Range, colour: u8) -> bool {
        let toggle = self.colouring.colours[range] ^ colour;
        if !self.find_chain(range, toggle) {
            return false;
        }
        let gains = self.flip_chain(toggle) > 0;
        if !gains {
            self.flip_chain(toggle);
        }
        gains
    }

    fn find_chain(&mut self, range: Range, toggle: u8) -> bool {
        let work = |range| self.grams_of[range].len() + self.graph[range].len() / 8;
        let mut budget = (self.plan.chain_work - 1) * work(range);
        self.chain.clear();
        self.chain.push(range);
        let mut next = 0;
        while let Some(&member) = self.chain.get(next) {
            next += 1;
            let wanted = self.colouring.colours[member] ^ toggle;
            for &other in &self.graph[member] {
                if self.colouring.colours[other] != wanted || self.chain.contains(&other) {
                    continue;
                }
                let is_full = self.chain.len() == MAX_CHAIN || work(other) > budget;
                if is_full || self.colouring.is_param(other) {
                    return false;
                }
                budget -= work(other);
                self.chain.push(other);
            }
        }
        true
    }

    fn flip_chain(&mut self, toggle: u8) -> i64 {
        let positions = 0..self.chain.len();
        let flip = |position: usize| {
            let range = self.chain[position];
            self.paint(range, self.colouring.colours[range] ^ toggle)
        };
        positions.map(flip).sum()
    }
}
