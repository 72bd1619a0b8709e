//! Fits filters to a table. Each column gets the prediction that leaves it the least entropy.

use super::filter::{Columns, Filter};
use crate::analysis::cost::compression::{BYTE, Information, entropy};

/// The widest field, and the usual one.
const WORD: usize = 4;

/// A few filters that may suit a table whose rows have about this width, none of them transposed.
/// `bytes` is the table with its context.
pub fn candidates(bytes: &[u8], width: usize) -> [Filter; 3] {
    let mut fits = Vec::new();
    for row in [width].into_iter().chain(width.is_multiple_of(2).then_some(width / 2)) {
        let plain = Trial::of(Filter::plain(row), bytes);
        let fields = if row == width { &[WORD, 2, 1][..] } else { &[WORD] };
        for &field in fields.iter().filter(|&&field| row.is_multiple_of(field)) {
            let above = Trial::of(Filter::delta(row, field), bytes);
            fits.push((combine(&plain, &[&above], field), field));
            // An address is often the one above plus a length, which lies a few words back.
            for near in (WORD..row).step_by(WORD).take(if field == WORD { 4 } else { 0 }) {
                let both = Filter { near, left: above.filter.above, ..above.filter };
                let [left, both] = [Filter { above: 0, ..both }, both].map(|f| Trial::of(f, bytes));
                fits.push((combine(&plain, &[&above, &left, &both], field), field));
            }
        }
    }
    let ((_, best), field) = fits.into_iter().min_by_key(|fit| fit.0.0).expect("bytes are fields");
    // Entropy is blind to repeats, which the simplest filters keep best.
    [Filter::plain(width), Filter::delta(best.row, field), best]
}

/// A filter that treats all fields alike, and what it leaves in each column.
struct Trial {
    filter: Filter,
    columns: Vec<Information>,
}

impl Trial {
    fn of(filter: Filter, bytes: &[u8]) -> Trial {
        /// What a compressor pays to learn that a byte occurs.
        const NEW_SYMBOL: Information = BYTE / 2;
        let (differences, mut counts) = (filter.differences(bytes), [0; 256]);
        let mut column = |first: usize| {
            let column =
                || differences[first..].iter().step_by(filter.row).map(|&b| usize::from(b));
            let mut symbols = Vec::with_capacity(256);
            for symbol in column() {
                if counts[symbol] == 0 {
                    symbols.push(symbol);
                }
                counts[symbol] += 1;
            }
            entropy(symbols.iter().map(|&symbol| std::mem::take(&mut counts[symbol])))
                + NEW_SYMBOL * symbols.len() as Information
        };
        Trial { filter, columns: (0..filter.row).map(&mut column).collect() }
    }
}

/// The filter that takes the low bytes of each field from the best trial, and what it leaves.
fn combine(plain: &Trial, trials: &[&Trial], field: usize) -> (Information, Filter) {
    let (mut total, mut filter) = (plain.columns.iter().sum::<Information>(), plain.filter);
    for first in (0..filter.row).step_by(field) {
        let (mut best_gain, mut best_columns, mut best) = (0, 0 as Columns, plain.filter);
        for trial in trials {
            let (mut gain, mut columns) = (0, 0);
            for column in first..first + field {
                gain += plain.columns[column] - trial.columns[column];
                columns |= 1 << column;
                if gain > best_gain {
                    (best_gain, best_columns, best) = (gain, columns, trial.filter);
                }
            }
        }
        total -= best_gain;
        filter.near = filter.near.max(best.near);
        filter.above |= best.above & best_columns;
        filter.left |= best.left & best_columns;
        filter.carried |= best.carried & best_columns;
    }
    (total, filter)
}
