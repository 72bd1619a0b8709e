//! Counts the short stretches of code around accesses, and says what one more of each is worth.
//!
//! A gram's hash is that of its blanked bytes plus a multiple of each index in it, so the hash under
//! another colouring is one multiplication away. The counts have no keys: a collision costs a little
//! compression, never correctness.

use super::{Colouring, GZIP_WINDOW, Range, Sheet, hash, word};

/// The multiplier of each index in a gram. The first are small to keep alternatives in one cache line.
const FACTORS: [u32; 4] = [1, 37, 0x9e37_79b9, 0x85eb_ca6b];
/// The longest gram, and the padding around a body.
const MAX_LENGTH: usize = 8;

/// The bytes that a gram takes in around its access, and how much it counts.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    before: u32,
    after: u32,
    weight: u8,
    /// Grams are equal only within one stretch of this many bytes.
    scope: u32,
}

impl Shape {
    /// A gram that Brotli can find at any distance.
    pub const fn anywhere(before: u32, after: u32, weight: u8) -> Shape {
        assert!(before + 1 + after <= MAX_LENGTH as u32);
        Shape { before, after, weight, scope: u32::MAX }
    }

    /// A gram that counts only where gzip can find it too.
    pub const fn nearby(before: u32, after: u32, weight: u8) -> Shape {
        Shape { scope: GZIP_WINDOW as u32, ..Shape::anywhere(before, after, weight) }
    }
}

/// One stretch of one body.
#[derive(Clone, Copy)]
pub struct Gram {
    pub hash: u32,
    /// The accesses in it.
    first: u32,
    count: u8,
    weight: u8,
}

impl Gram {
    /// The range of each access in it, with the factor of its index.
    #[inline]
    pub fn terms(self, colouring: &Colouring) -> impl Iterator<Item = (Range, u32)> {
        let accesses = &colouring.accesses[self.first as usize..][..self.count.into()];
        accesses.iter().map(|access| access.1).zip(FACTORS)
    }

    /// The gram once an index with this factor has changed.
    #[inline]
    pub fn changed(self, factor: u32, from: u8, to: u8) -> Gram {
        let change = factor.wrapping_mul(u32::from(to).wrapping_sub(from.into()));
        Gram { hash: self.hash.wrapping_add(change), ..self }
    }
}

/// How often each gram occurs.
pub struct Counts(Vec<u16>);

/// Eight times the logarithm of `1 + 20 * count`. Having occurred at all matters most, since one
/// earlier copy is enough for a match.
const WORTH: [u8; 256] = {
    let (mut worth, mut count) = ([0; 256], 0);
    while count < worth.len() {
        worth[count] = (1 + 20 * count as u128).pow(8).ilog2() as u8;
        count += 1;
    }
    worth
};

impl Counts {
    /// Counts the grams of `sheets`, and lists those of each. One that has no look-alike is left out.
    pub fn survey(sheets: &[Sheet<'_>], shapes: &[Shape]) -> (Counts, Vec<Vec<Gram>>) {
        let mut place = 0;
        let list = |sheet: &Sheet<'_>| {
            place += sheet.code.len() as u32;
            blank_grams(sheet, place - sheet.code.len() as u32, shapes)
        };
        let mut lists: Vec<Vec<Gram>> = sheets.iter().map(list).collect();
        let total: usize = lists.iter().map(Vec::len).sum();
        let mut counts = Counts(vec![0; (3 * total).next_power_of_two()]);
        lists.iter().flatten().for_each(|&gram| counts.add(gram));
        for grams in &mut lists {
            grams.retain(|&gram| counts.0[counts.slot(gram)] != 1);
        }
        counts.0.fill(0);
        for (Sheet { colouring, .. }, grams) in sheets.iter().zip(&mut lists) {
            for gram in grams {
                for (range, factor) in gram.terms(colouring) {
                    *gram = gram.changed(factor, 0, colouring.colours[range]);
                }
                counts.add(*gram);
            }
        }
        (counts, lists)
    }

    #[inline]
    fn slot(&self, gram: Gram) -> usize {
        gram.hash as usize & (self.0.len() - 1)
    }

    #[inline]
    pub fn add(&mut self, gram: Gram) {
        let slot = self.slot(gram);
        self.0[slot] = self.0[slot].wrapping_add(1);
    }

    #[inline]
    pub fn remove(&mut self, gram: Gram) {
        let slot = self.slot(gram);
        self.0[slot] = self.0[slot].wrapping_sub(1);
    }

    /// What it is worth to write `gram` rather than something new.
    #[inline]
    pub fn worth(&self, gram: Gram) -> i64 {
        let count = usize::from(self.0[self.slot(gram)]).min(WORTH.len() - 1);
        i64::from(WORTH[count]) * i64::from(gram.weight)
    }

    /// Adds to the score of each index the worth of `gram` with it in the place that `factor` names,
    /// which holds zero.
    #[inline]
    pub fn rate(&self, gram: Gram, factor: u32, scores: &mut [(u8, i64)]) {
        for (colour, score) in scores {
            *score += self.worth(gram.changed(factor, 0, *colour));
        }
    }
}

/// The grams of a body that starts at `place`, as if every index were zero.
fn blank_grams(Sheet { code, colouring }: &Sheet<'_>, place: u32, shapes: &[Shape]) -> Vec<Gram> {
    let accesses = &colouring.accesses;
    let mut text = Vec::with_capacity(code.len() + 2 * MAX_LENGTH);
    text.extend([0; MAX_LENGTH]);
    colouring.blank(code, &mut text);
    text.extend([0; MAX_LENGTH]);
    let mut grams = Vec::with_capacity(accesses.len() * shapes.len());
    for (number, &Shape { before, after, weight, scope }) in (0u64..).zip(shapes) {
        let (mut first, mut end) = (0, 0);
        for &(at, _) in accesses {
            while accesses[first].0 + before < at {
                first += 1;
            }
            while accesses.get(end).is_some_and(|access| access.0 <= at + after) {
                end += 1;
            }
            let bytes = word(&text, MAX_LENGTH + at as usize - before as usize);
            let salt = hash(number << 32 | u64::from((place + at) / scope), 8);
            let hash = hash(bytes, before + 1 + after) ^ salt;
            grams.push(Gram { hash, first: first as u32, count: (end - first) as u8, weight });
        }
    }
    grams
}
