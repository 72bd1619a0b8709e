//! The filters: reversible ways to write a table that a compressor does better on.

use std::ops::Range;

/// The widest row. A set of columns fits in an `i32`.
pub const WIDEST_ROW: usize = 32;

/// Bit `n` stands for byte `n` of each row.
pub type Columns = u32;

/// A table, after the bytes that its first row is predicted from.
pub fn with_context<'a>(bytes: &'a [u8], table: &Range<usize>) -> &'a [u8] {
    &bytes[table.start - WIDEST_ROW..table.end]
}

/// Each byte is stored as its difference from a prediction, and then the bytes may be transposed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Filter {
    /// The bytes in a row, and the columns whose prediction adds the byte one row back.
    pub row: usize,
    pub above: Columns,
    /// A shorter distance, and the columns whose prediction adds the byte that far back.
    pub near: usize,
    pub left: Columns,
    /// The columns that go on with the subtraction in the column before.
    pub carried: Columns,
    /// Whether the difference is an exclusive or, which suits checksums and other codes over GF(2).
    pub xor: bool,
    /// Whether the differences are taken twice, which suits a smooth curve.
    pub twice: bool,
    /// Whether the table is stored column by column.
    pub transposed: bool,
}

impl Filter {
    /// The filter that changes nothing.
    pub fn plain(row: usize) -> Filter {
        Filter { row, ..Filter::default() }
    }

    /// Subtracts from each number of `field` bytes the one above it.
    pub fn delta(row: usize, field: usize) -> Filter {
        let above = Columns::MAX >> (WIDEST_ROW - row);
        let carried = (0..row).step_by(field).fold(above, |set, column| set & !(1 << column));
        Filter { above, carried, ..Filter::plain(row) }
    }

    /// This filter, and then column by column.
    pub fn transposing(self) -> Filter {
        Filter { transposed: self.row > 1, ..self }
    }

    /// How many times the decoder goes through a table.
    pub fn rounds(self) -> usize {
        1 + usize::from(self.twice)
    }

    pub fn predicts(self) -> bool {
        self.above | self.left != 0
    }

    /// Stored byte `i` of `n` belongs at `i * step % n`. That transposes whole rows, less their last
    /// byte, which would not move anyway.
    pub fn step(self) -> usize {
        if self.transposed { self.row } else { 1 }
    }

    /// The differences, taken once and row by row, for a table [`with_context`].
    pub fn differences(self, bytes: &[u8]) -> Vec<u8> {
        let [table, above, left] = [0, self.row, self.near].map(|by| &bytes[WIDEST_ROW - by..]);
        let (mut column, mut borrow) = (0, 0);
        let differences = table.iter().zip(above).zip(left).map(|((&byte, &above), &left)| {
            let masked = |columns: Columns, value: i32| (columns >> column & 1) as i32 * value;
            let prediction = masked(self.above, above.into()) + masked(self.left, left.into());
            let difference = i32::from(byte) - prediction - masked(self.carried, borrow);
            borrow = -(difference >> 8);
            column = if column + 1 == self.row { 0 } else { column + 1 };
            if self.xor { byte ^ prediction as u8 } else { difference as u8 }
        });
        differences.collect()
    }

    /// What is stored for a table [`with_context`]. It must be one byte short of whole rows.
    pub fn apply(self, bytes: &[u8]) -> Vec<u8> {
        let mut differences = self.differences(bytes);
        if self.twice {
            differences = self.differences(&[&bytes[..WIDEST_ROW], &differences].concat());
        }
        let (step, mut stored) = (self.step(), Vec::with_capacity(differences.len()));
        (0..step).for_each(|first| stored.extend(differences[first..].iter().step_by(step)));
        stored
    }
}
