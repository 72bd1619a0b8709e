//! Chooses a filter for each table, by what the model of compression makes of the result.
//!
//! Tables are taken in order, and each is priced after everything before it as that will be stored. So
//! a table that repeats an earlier one gets the same filter, or none, and is still a repeat.

use std::ops::Range;

use super::filter::{Filter, WIDEST_ROW, with_context};
use super::fit;
use super::tables::{self, BLOCK, Shape};
use crate::analysis::cost::Bytes;
use crate::analysis::cost::compression::{BYTE, Compressor, Information, compressed};

/// A call to the decoder with its arguments, compressed.
const CALL: Information = 14 * BYTE;
/// What a byte must save to be worth the time that decoding it takes.
const TIME_PER_BYTE: Information = BYTE / 128;
/// Filters are compared on at most this much of a table, and tried on none that is shorter than this.
const LONGEST_SAMPLE: usize = 2048;
const SHORTEST_TABLE: usize = 2 * WIDEST_ROW;

/// A stretch of bytes that is better stored through a filter.
pub struct Run {
    pub range: Range<usize>,
    pub filter: Filter,
    pub stored: Vec<u8>,
}

/// Runs in order, and what they save once their calls to the decoder are paid for.
#[derive(Default)]
pub struct Plan {
    pub runs: Vec<Run>,
    pub gain: Bytes,
}

/// The best way found to store `bytes`, which lie at `address`, with no run longer than `longest`.
pub fn plan(bytes: &[u8], address: u64, longest: usize) -> Plan {
    // Fields are aligned in memory.
    let first = WIDEST_ROW + address.wrapping_neg() as usize % BLOCK;
    let (mut stream, mut done, mut size) = (Compressor::new(bytes.len()), 0, 0);
    let mut runs = Vec::new();
    for (whole, shape) in tables::find(bytes, first) {
        let pieces = whole.clone().step_by(longest).map(|at| at..whole.end.min(at + longest));
        for table in pieces.filter(|table| table.len() >= SHORTEST_TABLE) {
            size += stream.push(&bytes[done..table.start]);
            done = table.start;
            if let Some(run) = best_run(&mut stream, bytes, table, shape) {
                size += stream.push(&run.stored) + CALL * run.filter.rounds() as Information;
                done = run.range.end;
                runs.push(run);
            }
        }
    }
    if runs.is_empty() {
        return Plan::default();
    }
    // The gains of the runs do not add up: each copy of a table seems to gain as much as the first.
    size += stream.push(&bytes[done..]);
    Plan { runs, gain: compressed(bytes) - size / BYTE }
}

fn best_run(
    stream: &mut Compressor,
    bytes: &[u8],
    table: Range<usize>,
    shape: Shape,
) -> Option<Run> {
    let (Shape::Rows(width) | Shape::Linear(width)) = shape;
    let rows = |start: usize, length: usize| start..start + length / width * width - 1;
    let spare = table.len().saturating_sub(LONGEST_SAMPLE);
    let range = rows(table.start, table.len());
    let sample = rows(table.start + spare / 2 / width * width, table.len() - spare);

    // What a filter costs on some rows, with their share of its calls.
    let price = |stream: &mut Compressor, filter: Filter, rows: &Range<usize>| {
        let size = stream.price(&filter.apply(with_context(bytes, rows)));
        let [length, whole, rounds] = [rows.len(), range.len(), filter.rounds()].map(|n| n as i64);
        // Brotli finds more in a plain table than the model does, above all in its columns.
        let doubt = size / if filter.transposed { 12 } else { 24 };
        size + doubt + rounds * (CALL * length / whole + TIME_PER_BYTE * length)
    };
    let plain = stream.price(&bytes[sample.clone()]);
    let fitted = match shape {
        Shape::Linear(_) => vec![Filter { xor: true, ..Filter::delta(width, 1) }],
        Shape::Rows(_) if is_promising(stream, with_context(bytes, &sample), width, plain) => {
            fit::candidates(with_context(bytes, &sample), width).to_vec()
        }
        Shape::Rows(_) => return None,
    };
    let mut filters = Vec::from_iter(fitted.iter().flat_map(|&f| [f, f.transposing()]));
    filters.retain(|filter| filter.predicts() || filter.transposed);
    filters.sort_unstable();
    filters.dedup();

    let mut priced = |filter| (price(stream, filter, &sample), filter);
    let mut best = filters.into_iter().map(&mut priced).min().filter(|best| best.0 < plain)?;
    if best.1.predicts() {
        best = best.min(priced(Filter { twice: true, ..best.1 }));
    }
    let filter = best.1;
    // Only a narrow win on a sample is worth checking on the whole.
    let is_sure = sample == range || best.0 < plain * 3 / 4;
    let pays = is_sure || price(stream, filter, &range) < stream.price(&bytes[range.clone()]);
    pays.then(|| Run { stored: filter.apply(with_context(bytes, &range)), range, filter })
}

/// Whether one of two simple filters helps at all. Most tables fail this, and are spared the fitting.
fn is_promising(stream: &mut Compressor, table: &[u8], width: usize, plain: Information) -> bool {
    let field = 1 << width.trailing_zeros().min(2);
    let mut simple = [Filter::delta(width, field), Filter::plain(width)].into_iter();
    plain > CALL / 2
        && simple.any(|filter| stream.price(&filter.transposing().apply(table)) < plain)
}
