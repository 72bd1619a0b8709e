//! Lets each access vote for the index that its longest earlier look-alike uses.
//!
//! This is a compressor's match finder, run on code whose indices are blanked and asked only at
//! accesses. A vote weighs as much as the match is long. A look-alike in the same body has no index
//! yet, so the two ranges vote for each other instead. The work for each access is bounded.

use std::iter::successors;

use super::elect::{Ballots, elect};
use super::{Colouring, GZIP_WINDOW, Sheet, graph, hash, word};

/// How many bytes, from an access's opcode on, select its hash chain.
const KEY_LENGTH: u32 = 5;
/// How many accesses of a chain are compared.
const DEPTH: usize = 3;
/// How far a match is followed in each direction.
const REACH: usize = 32;
/// A shorter match saves a compressor nothing.
const MIN_MATCH: u32 = 6;

pub fn run(sheets: &mut [Sheet<'_>]) {
    let mut history = History::new(sheets);
    for sheet in sheets {
        let ballots = history.poll(sheet.colouring);
        if let Some(graph) = graph::build(sheet.colouring) {
            elect(sheet.colouring, &graph, ballots);
            sheet.write_indices();
        }
        let Colouring { accesses, colours, .. } = &*sheet.colouring;
        history.colours.extend(accesses.iter().map(|access| colours[access.1]));
    }
}

/// The blanked code of a shard. Accesses are numbered through all of it, from 1.
struct History {
    text: Vec<u8>,
    /// For each access: its place in `text`, and the last one before it with the same hash, or 0.
    accesses: Vec<(u32, u32)>,
    /// The latest access with each hash, or 0.
    heads: Vec<u32>,
    /// The index that each access of a finished body uses.
    colours: Vec<u8>,
}

impl History {
    fn new(sheets: &[Sheet<'_>]) -> History {
        let (mut text, mut accesses) = (vec![0; REACH], vec![(0, 0)]);
        for Sheet { code, colouring } in sheets {
            let start = text.len() as u32;
            accesses.extend(colouring.accesses.iter().map(|access| (start + access.0, 0)));
            colouring.blank(code, &mut text);
        }
        text.extend([0; REACH]);
        let heads = vec![0; accesses.len().next_power_of_two()];
        History { text, accesses, heads, colours: vec![0] }
    }

    /// The votes of the next body.
    fn poll(&mut self, colouring: &Colouring) -> Ballots {
        let first = self.colours.len() as u32;
        let mut ballots = Ballots::default();
        // Along a long match the chain may offer only nearer, shorter ones.
        let mut sequel = None;
        for (access, &(_, range)) in (first..).zip(&colouring.accesses) {
            let at = self.accesses[access as usize].0 as usize;
            let key = hash(word(&self.text, at - 1), KEY_LENGTH);
            let slot = key as usize & (self.heads.len() - 1);
            let latest = std::mem::replace(&mut self.heads[slot], access);
            self.accesses[access as usize].1 = latest;
            if colouring.is_param(range) {
                sequel = sequel.map(|other| other + 1);
                continue;
            }

            let chain = successors(Some(latest), |&other| Some(self.accesses[other as usize].1));
            let chain = chain.take(DEPTH).take_while(|&other| other != 0);
            let best = chain.chain(sequel).map(|other| (self.weigh(at, other), other)).max();
            let best = best.filter(|best| best.0 >= MIN_MATCH);
            sequel = best.map(|best| best.1 + 1);
            match best {
                Some((weight, other)) if other < first => {
                    ballots.vote(range, self.colours[other as usize], weight)
                }
                Some((weight, other)) => {
                    ballots.pair(range, colouring.accesses[(other - first) as usize].1, weight)
                }
                None => {}
            }
        }
        ballots
    }

    /// How many bytes agree around `at` and an earlier access, discounted for distance.
    #[inline]
    fn weigh(&self, at: usize, other: u32) -> u32 {
        let there = self.accesses[other as usize].0 as usize;
        let (here_text, there_text) =
            (&self.text[at - REACH..at + REACH], &self.text[there - REACH..there + REACH]);
        let difference = |step: usize| word(here_text, 8 * step) ^ word(there_text, 8 * step);
        let mut length = 0;
        for difference in (REACH / 8..REACH / 4).map(difference) {
            length += difference.trailing_zeros() / 8;
            if difference != 0 {
                break;
            }
        }
        for difference in (0..REACH / 8).rev().map(difference) {
            length += difference.leading_zeros() / 8;
            if difference != 0 {
                break;
            }
        }
        if at - there < GZIP_WINDOW { length } else { length * 3 / 4 }
    }
}
