//! Chooses among overlapping patterns, greedily by what they are worth.
//!
//! A pattern's gain only falls as others take its sites, so it is recounted only when it reaches
//! the front of the queue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::search::Site;
use super::stream::Stream;
use crate::analysis::cost::{self, Bits, Bytes, CALL, Costs, SHORT_INDICES, Size};
use crate::analysis::mentions::Usage;
use crate::ir::Module;
use crate::limits;

/// Ranks long patterns above the short, frequent ones that would cut them up.
const BREADTH_PENALTY: Size = Size { raw: 2, compressed: 0 };

/// A pattern and the places where it occurs, some of which may overlap.
#[derive(Default)]
pub struct Candidate {
    /// The bytes that a call replaces at each site.
    pub saved: Bytes,
    /// The size of the instructions of the function that it would become.
    pub body_size: Bytes,
    pub params: u32,
    pub sites: Vec<Site>,
}

/// What outlining costs in this module.
pub struct Appraiser {
    pub costs: Costs,
    /// A function with more callers than this earns a one-byte index.
    hot_callers: usize,
    /// How many more functions the module may have.
    room: usize,
}

impl Appraiser {
    pub fn of(module: &Module, costs: Costs) -> Appraiser {
        let usage = Usage::count(module);
        let mut mentions: Vec<u32> = (module.funcs.iter())
            .map(|(id, func)| if func.import.is_some() { u32::MAX } else { usage.funcs[id] })
            .collect();
        mentions.sort_unstable_by_key(|&count| Reverse(count));
        // The new functions will take some of the short indices themselves.
        let hot_callers = mentions.get(SHORT_INDICES / 2).map_or(0, |&count| count as usize);
        Appraiser {
            costs,
            hot_callers,
            room: limits::FUNCTIONS.max.saturating_sub(module.funcs.len()),
        }
    }

    /// What outlining a pattern at this many sites is worth.
    pub fn gain(&self, saved: Bytes, body_size: Bytes, sites: usize) -> Bits {
        let call = if sites > self.hot_callers { CALL - 1 } else { CALL };
        let before = Size::novel(saved) + Size::repeated(saved) * (sites as Bytes - 1);
        let after = Size::novel(body_size + cost::FUNCTION) + Size::novel(call) * sites as Bytes;
        self.costs.worth(before - after)
    }

    fn rank(&self, candidate: &Candidate) -> Option<Bits> {
        let sites = candidate.sites.len();
        let gain = self.gain(candidate.saved, candidate.body_size, sites);
        (gain > 0).then_some(gain - self.costs.worth(BREADTH_PENALTY * sites as Bytes))
    }
}

/// The patterns to outline. No token is in two of their sites.
pub fn choose(
    stream: &Stream,
    appraiser: &Appraiser,
    mut candidates: Vec<Candidate>,
) -> Vec<Candidate> {
    let mut taken = Taken::new(stream);
    let ranked = candidates.iter().enumerate();
    let mut queue: BinaryHeap<_> =
        ranked.filter_map(|(index, candidate)| Some((appraiser.rank(candidate)?, index))).collect();
    let mut chosen = Vec::new();
    while let Some((promised, index)) = queue.pop().filter(|_| chosen.len() < appraiser.room) {
        let candidate = &mut candidates[index];
        taken.take_free(&mut candidate.sites);
        match appraiser.rank(candidate) {
            // Settling for nearly the best bounds how often a pattern is recounted.
            Some(rank) if rank >= promised - promised.abs() / 16 => {
                chosen.push(std::mem::take(candidate));
            }
            rank => {
                candidate.sites.iter().for_each(|&site| taken.flip(site));
                queue.extend(rank.map(|rank| (rank, index)));
            }
        }
    }
    chosen
}

/// A bit for each token.
pub struct Taken(Vec<u64>);

impl Taken {
    pub fn new(stream: &Stream) -> Taken {
        Taken(vec![0; stream.tokens.len() / 64 + 2])
    }

    /// Keeps the sites that are free and do not overlap, and takes them.
    pub fn take_free(&mut self, sites: &mut Vec<Site>) {
        sites.retain(|&site| self.is_free(site));
        sites.sort_unstable_by_key(|site| site.start);
        sites.retain(|&site| self.try_take(site));
    }

    /// The first of the two words that a site lies in, and its bits in each.
    fn locate(site: Site) -> (usize, [u64; 2]) {
        let bits = u128::from(site.mask) << (site.start % 64);
        (site.start as usize / 64, [bits as u64, (bits >> 64) as u64])
    }

    fn is_free(&self, site: Site) -> bool {
        let (word, [low, high]) = Taken::locate(site);
        self.0[word] & low == 0 && self.0[word + 1] & high == 0
    }

    pub fn flip(&mut self, site: Site) {
        let (word, [low, high]) = Taken::locate(site);
        self.0[word] ^= low;
        self.0[word + 1] ^= high;
    }

    fn try_take(&mut self, site: Site) -> bool {
        let is_free = self.is_free(site);
        if is_free {
            self.flip(site);
        }
        is_free
    }
}
