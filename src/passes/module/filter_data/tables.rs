//! Finds the stretches of data that look like tables, and the width of their rows.
//!
//! In a table, a byte tends to be near the one a row before it. Each block of bytes is scored for each
//! width, and Viterbi's algorithm picks the best sequence of widths, at a price for each change.

use std::ops::Range;

use super::filter::WIDEST_ROW;

/// Tables start and end at multiples of this from the first byte searched.
pub const BLOCK: usize = 16;

/// The misfit of a block that is taken for text or noise, and of a change of shape.
const FORMLESS: u32 = 116;
const CHANGE: u32 = 70;

#[derive(Clone, Copy)]
pub enum Shape {
    /// Rows of this width, each like the last.
    Rows(usize),
    /// Words of this width that are linear in the bits of their index, as in the table of a CRC.
    Linear(usize),
}

/// The tables in `bytes[start..]`. [`WIDEST_ROW`] bytes must come before.
pub fn find(bytes: &[u8], start: usize) -> Vec<(Range<usize>, Shape)> {
    let shapes = (1..=WIDEST_ROW).map(Shape::Rows).chain([2, 4, 8].map(Shape::Linear));
    let shapes = Vec::from_iter([None].into_iter().chain(shapes.map(Some)));

    // How far the best path that ends in each shape is behind the best of all.
    let (mut behind, mut best) = (vec![0; shapes.len()], 0);
    // For each block, the shapes whose path changes to them there, and the shape that it comes from.
    let mut changes: Vec<(u64, usize)> = Vec::new();
    for block in 0..bytes.len().saturating_sub(start) / BLOCK {
        let window = bytes[start + block * BLOCK - WIDEST_ROW..].first_chunk().expect("it fits");
        let mut changed = 0;
        for (index, (score, shape)) in behind.iter_mut().zip(&shapes).enumerate() {
            changed |= u64::from(*score > CHANGE) << index;
            *score = CHANGE.min(*score) + shape.map_or(FORMLESS, |shape| shape.misfit(window));
        }
        changes.push((changed, best));
        best = (0..shapes.len()).min_by_key(|&index| behind[index]).expect("there are shapes");
        let least = behind[best];
        behind.iter_mut().for_each(|score| *score -= least);
    }

    let (mut tables, mut end) = (Vec::new(), changes.len());
    for (block, &(changed, from)) in changes.iter().enumerate().rev() {
        if changed >> best & 1 != 0 || block == 0 {
            let range = start + block * BLOCK..start + end * BLOCK;
            tables.extend(shapes[best].map(|shape| (range, shape)));
            (best, end) = (from, block);
        }
    }
    tables.reverse();
    tables
}

impl Shape {
    /// Roughly the bits that the last block of `window` holds beyond what this shape predicts.
    fn misfit(self, window: &[u8; WIDEST_ROW + BLOCK]) -> u32 {
        let back = |by: usize| *window[WIDEST_ROW - by..].first_chunk::<BLOCK>().expect("it fits");
        // All in bytes, so that a block takes a few vector instructions.
        let (block, mut bits) = (back(0), [0u8; BLOCK]);
        let handicap = match self {
            Shape::Rows(width) => {
                let above = back(width);
                for i in 0..BLOCK {
                    let error = block[i].abs_diff(above[i]);
                    let past = |bound| u8::from(error > bound);
                    bits[i] = 3 * past(0) + error.min(3) + past(3) + past(15);
                }
                // A multiple of the true width fits as well as it does.
                width.ilog2()
            }
            Shape::Linear(width) => {
                let [a, b, c] = [1, 2, 3].map(|words| back(words * width));
                (0..BLOCK).for_each(|i| bits[i] = 8 * u8::from(block[i] != a[i] ^ b[i] ^ c[i]));
                // Constant and evenly rising tables fit too, and are better off as rows.
                24
            }
        };
        handicap + u32::from(bits.into_iter().sum::<u8>())
    }
}
