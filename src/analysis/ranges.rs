//! Live ranges with holes. Each piece says which value it holds, and equal values do not interfere.

use smallvec::SmallVec;

use crate::ir::Value;

/// A place in the code, numbered block after block.
pub type Point = u32;

/// `value` is needed from `start` up to, but not at, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: Point,
    pub end: Point,
    pub value: Value,
}

/// Spans that are sorted and do not overlap.
#[derive(Clone, Debug, Default)]
pub struct Ranges(SmallVec<[Span; 1]>);

impl Ranges {
    #[inline]
    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    /// Adds a span that starts no earlier than the last one. Fails if they interfere.
    #[inline]
    pub fn append(&mut self, span: Span) -> bool {
        match self.0.last_mut() {
            Some(last) if span.start <= last.end && span.value == last.value => {
                last.end = last.end.max(span.end)
            }
            Some(last) if span.start < last.end => return false,
            _ => self.0.push(span),
        }
        true
    }

    /// The union of `spans`, unless two of them interfere.
    pub fn from_spans(spans: &mut [Span]) -> Option<Ranges> {
        spans.sort_unstable_by_key(|span| span.start);
        let mut ranges = Ranges(SmallVec::with_capacity(spans.len()));
        spans.iter().all(|&span| ranges.append(span)).then_some(ranges)
    }

    fn overlapping(&self, start: Point, end: Point) -> std::ops::Range<usize> {
        let first = self.0.partition_point(|span| span.end <= start);
        first..first + self.0[first..].partition_point(|span| span.start < end)
    }

    /// The last span that has a point between `start` and `end`.
    pub fn last_within(&self, start: Point, end: Point) -> Option<Span> {
        self.0[self.overlapping(start, end)].last().copied()
    }

    /// Whether some other value is needed during `span`.
    pub fn interferes(&self, span: Span) -> bool {
        self.0[self.overlapping(span.start, span.end)].iter().any(|other| other.value != span.value)
    }

    /// Adds a span that does not interfere.
    pub fn insert(&mut self, span: Span) {
        let covered = self.overlapping(span.start, span.end);
        if covered.is_empty() {
            return self.0.insert(covered.start, span);
        }
        let (start, end) = (self.0[covered.start].start, self.0[covered.end - 1].end);
        self.0[covered.start] =
            Span { start: start.min(span.start), end: end.max(span.end), ..span };
        self.0.drain(covered.start + 1..covered.end);
    }
}
