//! Sizes before and after compression, for code that has not been encoded yet.
//!
//! gzip and Brotli spell a repeat as a length and a distance, whatever its size, and everything else
//! byte by byte. So removing a repeat saves far less than its bytes, and new code costs nearly all of its.

use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use super::Bytes;

/// A compressed size, or a difference of them.
pub type Bits = i64;

/// What a byte of code takes where it is spelled out.
const LITERAL: Bits = 6;
/// What a length and a distance take.
const COPY: Bits = 18;
/// A longer copy lies further back, and takes one more bit for about this many bytes.
const BYTES_PER_BIT: Bytes = 4;

/// A size, or a difference of sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub raw: Bytes,
    pub compressed: Bits,
}

impl Size {
    /// Code that has not come before.
    pub fn novel(raw: Bytes) -> Size {
        Size { raw, compressed: LITERAL * raw }
    }

    /// Code that has.
    pub fn repeated(raw: Bytes) -> Size {
        Size { raw, compressed: Size::novel(raw).compressed.min(COPY + raw / BYTES_PER_BIT) }
    }

    /// Bytes within a repeat, which costs the same without them. So are most constants.
    pub fn within_repeat(raw: Bytes) -> Size {
        Size { raw, compressed: 0 }
    }

    /// What it adds that an index in code is less predictable than the constant that it stands for.
    pub const INDEX_SURPRISE: Size = Size { raw: 0, compressed: 4 };
}

impl Add for Size {
    type Output = Size;
    fn add(self, other: Size) -> Size {
        Size { raw: self.raw + other.raw, compressed: self.compressed + other.compressed }
    }
}

impl Sub for Size {
    type Output = Size;
    fn sub(self, other: Size) -> Size {
        self + other * -1
    }
}

impl Mul<i64> for Size {
    type Output = Size;
    fn mul(self, count: i64) -> Size {
        Size { raw: self.raw * count, compressed: self.compressed * count }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Size>>(sizes: I) -> Size {
        sizes.fold(Size::default(), Size::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::compressors::download_sizes;
    use crate::testing::{Random, samples::code};

    /// Checks the bits that each of many stretches adds, when they are strewn over other code.
    fn assert_close(model: Size, mut stretch: impl FnMut(&[u8]) -> Vec<u8>) {
        const SPACING: usize = 100;
        let plain = code(&mut Random(1), 16_000);
        let mut strewn = plain[..4000].to_vec();
        for piece in plain[4000..].chunks(SPACING) {
            strewn.extend([&stretch(&strewn), piece].concat());
        }
        let count = plain[4000..].len().div_ceil(SPACING) as Bits;
        for (with, without) in download_sizes(&strewn).into_iter().zip(download_sizes(&plain)) {
            let real = 8 * (with - without) / count;
            assert!(
                real <= 2 * model.compressed && model.compressed <= 2 * real,
                "{model:?}: {real}"
            );
        }
    }

    #[test]
    fn novel_and_repeated_code_cost_what_gzip_and_brotli_charge_within_a_factor_of_two() {
        let random = &mut Random(2);
        for length in [16, 64] {
            assert_close(Size::novel(length as Bytes), |before| {
                (0..length).map(|_| random.pick(before)).collect()
            });
            assert_close(Size::repeated(length as Bytes), |before| {
                before[before.len() - length - random.below(1000)..][..length].to_vec()
            });
        }
    }
}
