//! Reassigns locals across the encoded module, so that code that looks alike is alike.
//!
//! Which index a live range gets is free, and a compressor's match ends at the first index that
//! differs. Each body arrives with a valid colouring and its ranges. Only one-byte indices change, in
//! place, so no instruction moves. A range keeps its type, and no type gains a declaration.
//!
//! The bodies are cut into shards by their sizes alone, and shards are worked on in parallel.

mod elect;
mod grams;
mod graph;
mod recolour;
mod vote;

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use rayon::prelude::*;

use super::Effort;
use crate::analysis::cost::SHORT_INDICES;
use crate::ir::Type;

/// How far back gzip finds a match.
const GZIP_WINDOW: usize = 32 << 10;

/// A set of short indices.
type Colours = u128;

/// What must be kept in one local: a register, a variable, or registers that cannot be parted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Range(u32);
entity_impl!(Range);

/// A body's live ranges and their locals. The default has none, and leaves a body as it is.
#[derive(Clone, Debug, Default)]
pub struct Colouring {
    /// The first ranges are the parameters, which stay in the first locals.
    pub param_count: usize,
    /// The type of each local. Past the parameters, equal types are together.
    pub types: Vec<Type>,
    pub colours: PrimaryMap<Range, u8>,
    /// When each range is live, as a start and an end, sorted.
    pub spans: Vec<(u32, u32, Range)>,
    /// Where in the code each index is written, in order.
    pub accesses: Vec<(u32, Range)>,
}

impl Colouring {
    #[inline]
    fn ty(&self, range: Range) -> Type {
        self.types[usize::from(self.colours[range])]
    }

    #[inline]
    fn is_param(&self, range: Range) -> bool {
        range.index() < self.param_count
    }

    /// The ranges that may move.
    fn movable(&self) -> impl Iterator<Item = Range> + use<> {
        (self.param_count..self.colours.len()).map(Range::new)
    }

    /// Appends `code` to `text` with every index blanked, which leaves what no colouring changes.
    pub fn blank(&self, code: &[u8], text: &mut Vec<u8>) {
        let start = text.len();
        text.extend_from_slice(code);
        self.accesses.iter().for_each(|access| text[start + access.0 as usize] = u8::MAX);
    }
}

/// An encoded body whose locals may still change.
pub struct Sheet<'a> {
    pub code: &'a mut [u8],
    pub colouring: &'a mut Colouring,
}

impl Sheet<'_> {
    fn write_indices(&mut self) {
        for &(offset, range) in &self.colouring.accesses {
            self.code[offset as usize] = self.colouring.colours[range];
        }
    }
}

/// Reassigns the locals of `sheets`, which are in the order in which they will be written.
pub fn improve(sheets: &mut [Sheet<'_>], effort: Effort) {
    // Brotli matches across megabytes, so larger shards compress better; smaller ones fill more cores.
    let shard_size = match effort {
        Effort::High => 2 << 20,
        Effort::Medium => 1 << 20,
        _ => 256 << 10,
    };
    shards(sheets, shard_size).into_par_iter().for_each(|shard| {
        vote::run(shard);
        if effort >= Effort::Medium {
            recolour::run(shard, effort);
        }
    });
}

/// Cuts `sheets` into even runs of up to about `limit` bytes.
fn shards<'a, 'b>(mut sheets: &'a mut [Sheet<'b>], limit: usize) -> Vec<&'a mut [Sheet<'b>]> {
    let total: usize = sheets.iter().map(|sheet| sheet.code.len()).sum();
    let share = total / total.div_ceil(limit).max(1);
    let mut shards = Vec::new();
    while !sheets.is_empty() {
        let mut size = 0;
        let starts_within = |sheet: &&Sheet<'_>| {
            size += sheet.code.len();
            size - sheet.code.len() <= share
        };
        let count = sheets.iter().take_while(starts_within).count();
        shards.extend(sheets.split_off_mut(..count));
    }
    shards
}

/// The eight bytes from `at` on.
#[inline]
pub fn word(text: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*text[at..].first_chunk().expect("the text is padded"))
}

/// Hashes the first `length` bytes of `word`, the same way on every machine.
#[inline]
pub fn hash(word: u64, length: u32) -> u32 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (word & u64::MAX >> (64 - 8 * length)).wrapping_mul(ODD);
    ((mixed ^ mixed >> 32).wrapping_mul(ODD) >> 32) as u32
}
