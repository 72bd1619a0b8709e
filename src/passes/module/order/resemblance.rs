//! Lines bodies up so that each has much in common with those just before it.
//!
//! A body's features are hashes of its short runs of instructions. An index lists, for each
//! feature, the bodies that have it. Placing a body gives credit to the unplaced ones that share
//! its features, rare features counting most; credit fades as code is laid down, the way text
//! leaves a compressor's window. The body with most credit for its size goes next. Each feature
//! credits a bounded number of bodies, so the work is linear but for the sorts.

use std::hash::BuildHasher;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use crate::analysis::Lists;
use crate::ir::{FuncId, Function};

/// How many instructions make a feature.
const RUN_LENGTH: u32 = 2;
/// Of a large body, only about this many features count: those with the lowest hashes.
const MAX_FEATURES: u64 = 256;
/// How many bodies one feature gives credit to.
const FAN_OUT: usize = 8;
/// How many bodies keep their credit from one placement to the next.
const CONTENDERS: usize = 16;
/// The share of its credit that a body keeps.
const FADE: f32 = 0.5;
/// Added to each body's weight, so that a tiny one does not win on a single feature.
const WEIGHT_FLOOR: f32 = 8.0;
/// The score for having come next in the input, where related code often lies together.
const NEIGHBOUR: f32 = 0.1;
/// A feature with this many holders gives half the credit of the rarest.
const COMMON: f32 = 4.0;

/// The positions of `bodies`, in the order in which to write them.
pub fn chain(bodies: &[&Function]) -> Vec<usize> {
    let sets: Vec<Vec<u32>> = bodies.par_iter().map(|body| features_of(body)).collect();
    let mut index = Index::build(&sets);
    let mut ranking = Ranking {
        weights: sets.iter().map(|set| (set.len() as f32).sqrt() + WEIGHT_FLOOR).collect(),
        credit: vec![0.0; bodies.len()],
        contenders: Vec::new(),
    };
    let mut is_placed = vec![false; bodies.len()];
    let mut order = Vec::with_capacity(bodies.len());
    let mut in_input_order = 0..bodies.len();
    while let Some(body) = ranking.take_best().or_else(|| in_input_order.find(|&b| !is_placed[b])) {
        is_placed[body] = true;
        order.push(body);
        if is_placed.get(body + 1) == Some(&false) {
            ranking.give(body + 1, NEIGHBOUR * ranking.weights[body + 1]);
        }
        index.credit_relatives(body, &is_placed, &mut ranking);
    }
    order
}

/// The distinct hashes of the runs of instructions in `func`.
fn features_of(func: &Function) -> Vec<u32> {
    let mut window = 0u64;
    let feature = |inst| {
        let constant = func.args(inst).iter().find_map(|&arg| func.as_const(arg));
        let hash = FxBuildHasher.hash_one((func.op(inst), func.imm(inst), constant));
        // Older instructions are shifted out.
        window = window.unbounded_shl(u64::BITS.div_ceil(RUN_LENGTH)) ^ hash;
        (window.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    };
    let length: usize = func.blocks().map(|block| func[block].insts().len() + 1).sum();
    let highest = u64::from(u32::MAX) * MAX_FEATURES / length as u64;
    let is_sampled = |&feature: &u32| u64::from(feature) <= highest;
    let mut features: Vec<u32> = func.insts().map(feature).filter(is_sampled).collect();
    features.sort_unstable();
    features.dedup();
    features
}

/// The features that several bodies share.
struct Index {
    holders: Vec<u32>,
    /// For each feature: its stretch of `holders`, less some that are placed, and its credit.
    features: Vec<(Range<usize>, f32)>,
    features_of: Lists<FuncId, u32>,
}

impl Index {
    fn build(sets: &[Vec<u32>]) -> Index {
        let mut pairs: Vec<u64> = (0..)
            .zip(sets)
            .flat_map(|(body, set)| set.iter().map(move |&hash| u64::from(hash) << 32 | body))
            .collect();
        pairs.par_sort_unstable();
        let (mut holders, mut features, mut held) = (Vec::new(), Vec::new(), Vec::new());
        for shared in pairs.chunk_by(|a, b| a >> 32 == b >> 32).filter(|run| run.len() > 1) {
            let (start, feature) = (holders.len(), features.len() as u32);
            holders.extend(shared.iter().map(|&pair| pair as u32));
            held.extend(holders[start..].iter().map(|&body| (FuncId::from_u32(body), feature)));
            features.push((start..holders.len(), COMMON / (COMMON + shared.len() as f32 - 2.0)));
        }
        Index { holders, features, features_of: Lists::group(sets.len(), &held) }
    }

    fn credit_relatives(&mut self, body: usize, is_placed: &[bool], ranking: &mut Ranking) {
        for &feature in &self.features_of[FuncId::from_u32(body as u32)] {
            let (stretch, credit) = &mut self.features[feature as usize];
            for position in stretch.clone() {
                let holder = self.holders[position] as usize;
                if is_placed[holder] {
                    self.holders.swap(position, stretch.start);
                    stretch.start += 1;
                } else if position - stretch.start < FAN_OUT {
                    ranking.give(holder, *credit);
                } else {
                    break;
                }
            }
        }
    }
}

/// The unplaced bodies that have credit.
struct Ranking {
    weights: Vec<f32>,
    credit: Vec<f32>,
    contenders: Vec<usize>,
}

impl Ranking {
    fn give(&mut self, body: usize, amount: f32) {
        if self.credit[body] == 0.0 {
            self.contenders.push(body);
        }
        self.credit[body] += amount;
    }

    /// Removes the best contender, and lets the credit of the others fade.
    fn take_best(&mut self) -> Option<usize> {
        let Ranking { weights, credit, contenders } = self;
        let rank = |&body: &usize| (!(credit[body] / weights[body]).to_bits(), body);
        let best = (0..contenders.len()).min_by_key(|&position| rank(&contenders[position]))?;
        let best = contenders.swap_remove(best);
        if contenders.len() > CONTENDERS {
            contenders.select_nth_unstable_by_key(CONTENDERS, rank);
            contenders.drain(CONTENDERS..).for_each(|body| credit[body] = 0.0);
        }
        contenders.iter().for_each(|&b| credit[b] = (credit[b] * FADE).max(f32::MIN_POSITIVE));
        Some(best)
    }
}
