//! What bytes take once compressed: a model that lands between gzip and Brotli at their best.
//!
//! Like both, it parses the bytes into literals and copies of earlier bytes (LZ77). Each symbol costs
//! its information, going by how common it has been of late, which stands for the Huffman codes that a
//! compressor fits to each stretch. Linear, and in integers, so that every machine agrees.

use super::Bytes;

/// An amount of information, in units of which [`BYTE`] make a byte.
pub type Information = i64;

const BIT: Information = 64;
pub const BYTE: Information = 8 * BIT;

/// The shortest copy that is searched for, and how many earlier places are tried.
const SHORTEST_COPY: usize = 4;
const TRIES: usize = 6;
/// gzip's longest copy, and Brotli's usual window.
const LONGEST_COPY: usize = 258;
const WINDOW: usize = 1 << 22;

/// The size of `bytes` after compression.
pub fn compressed(bytes: &[u8]) -> Bytes {
    let parts = bytes.chunks(WINDOW).map(|part| Compressor::new(part.len()).push(part));
    (parts.sum::<Information>() + BYTE - 1) / BYTE
}

/// The information in a sample whose symbols occur this often, with no regard to their order.
pub fn entropy(counts: impl Iterator<Item = u32>) -> Information {
    let weighted = |count: u32| Information::from(count) * log2(count);
    let (total, sum) = counts.fold((0, 0), |(total, sum), n| (total + n, sum + weighted(n)));
    weighted(total) - sum
}

/// A stream that is being compressed, of less than 4 GiB. All of it is within reach of a copy.
pub struct Compressor {
    stream: Vec<u8>,
    /// For each hash, the last position that has it; for each position, the one before. Zero is none.
    latest: Vec<u32>,
    earlier: Vec<u32>,
    codes: Codes,
}

/// What the compressor has learnt.
#[derive(Clone)]
struct Codes {
    /// Brotli picks a literal's code by the byte before it.
    literals: [Code<256>; 4],
    /// For how many literals come before a copy, its length and its distance.
    gaps: Code<64>,
    lengths: Code<64>,
    distances: Code<64>,
    last_distance: usize,
    gap: usize,
}

impl Compressor {
    /// An empty stream that will grow to about `capacity` bytes.
    pub fn new(capacity: usize) -> Compressor {
        let codes = Codes {
            literals: [Code::EVEN; 4],
            gaps: Code::EVEN,
            lengths: Code::EVEN,
            distances: Code::EVEN,
            last_distance: 1,
            gap: 0,
        };
        let latest = vec![0; capacity.clamp(1 << 8, 1 << 17).next_power_of_two()];
        Compressor { stream: Vec::new(), latest, earlier: Vec::new(), codes }
    }

    /// What `bytes` would add to the compressed stream.
    pub fn price(&mut self, bytes: &[u8]) -> Information {
        let (length, indexed, codes) = (self.stream.len(), self.earlier.len(), self.codes.clone());
        let price = self.push(bytes);
        for position in (indexed..self.earlier.len()).rev() {
            let hash = self.hash(position);
            self.latest[hash] = self.earlier[position];
        }
        self.stream.truncate(length);
        self.earlier.truncate(indexed);
        self.codes = codes;
        price
    }

    /// Appends `bytes`, and returns what they add.
    pub fn push(&mut self, bytes: &[u8]) -> Information {
        let (mut at, mut total) = (self.stream.len(), 0);
        self.stream.extend_from_slice(bytes);
        while at < self.stream.len() {
            if let Some((distance, length)) = self.best_copy(at) {
                total += self.codes.copy_price(distance, length);
                self.codes.learn_copy(distance, length);
                at += length;
            } else {
                total += self.literal_price(at);
                let context = self.context(at);
                self.codes.literals[context].learn(self.stream[at].into());
                self.codes.gap += 1;
                at += 1;
            }
        }
        total
    }

    /// The distance and length of the best copy found for `at`, if it is cheaper than literals.
    fn best_copy(&mut self, at: usize) -> Option<(usize, usize)> {
        if at == 0 || at + SHORTEST_COPY > self.stream.len() {
            return None;
        }
        for position in self.earlier.len()..=at {
            let hash = self.hash(position);
            self.earlier.push(std::mem::replace(&mut self.latest[hash], position as u32));
        }
        let ahead = &self.stream[at..self.stream.len().min(at + LONGEST_COPY)];
        let mut distance = self.codes.last_distance;
        let mut length = common_prefix(&self.stream[at - distance..], ahead);
        let mut from = at;
        for _ in 0..TRIES {
            from = self.earlier[from] as usize;
            if from == 0 || length == ahead.len() {
                break;
            }
            if self.stream[from + length] == ahead[length] {
                let found = common_prefix(&self.stream[from..], ahead);
                // One more byte does not pay for a distance that is much longer.
                if found > length + usize::from((at - from) >> 6 > distance) {
                    (distance, length) = (at - from, found);
                }
            }
        }
        // Only the last distance can give a copy this short.
        if length < SHORTEST_COPY - 1 {
            return None;
        }
        let mut left = self.codes.copy_price(distance, length);
        let pays = (at..at + length).any(|position| {
            left -= self.literal_price(position);
            left < 0
        });
        pays.then_some((distance, length))
    }

    fn hash(&self, at: usize) -> usize {
        let word = u32::from_le_bytes(*self.stream[at..].first_chunk().expect("a copy fits"));
        (word.wrapping_mul(0x9e37_79b1) >> (u32::BITS - self.latest.len().ilog2())) as usize
    }

    fn context(&self, at: usize) -> usize {
        match self.stream[at.saturating_sub(1)] {
            0 => 0,
            1..16 => 1,
            16..128 => 2,
            128.. => 3,
        }
    }

    #[inline]
    fn literal_price(&self, at: usize) -> Information {
        self.codes.literals[self.context(at)].price(self.stream[at].into()).max(BIT)
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = 8 * words.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

impl Codes {
    /// The three numbers that spell a copy. The last distance and the longest length are cheap to say.
    fn spell(&self, distance: usize, length: usize) -> [usize; 3] {
        [self.gap, length % LONGEST_COPY, if distance == self.last_distance { 0 } else { distance }]
    }

    fn copy_price(&self, distance: usize, length: usize) -> Information {
        let codes = [&self.gaps, &self.lengths, &self.distances];
        let numbers = self.spell(distance, length).map(bucket);
        let prices = codes.iter().zip(numbers).map(|(code, (of, rest))| code.price(of) + rest);
        prices.sum::<Information>().max(2 * BIT)
    }

    fn learn_copy(&mut self, distance: usize, length: usize) {
        let numbers = self.spell(distance, length).map(bucket);
        let codes = [&mut self.gaps, &mut self.lengths, &mut self.distances];
        codes.into_iter().zip(numbers).for_each(|(code, (bucket, _))| code.learn(bucket));
        (self.last_distance, self.gap) = (distance, 0);
    }
}

/// A number as a symbol for its two leading bits, and the price of the others.
fn bucket(number: usize) -> (usize, Information) {
    let rest = (number | 2).ilog2() - 1;
    (2 * rest as usize + (number >> rest), BIT * Information::from(rest))
}

/// How often each of `N` symbols has occurred. Old occurrences fade.
#[derive(Clone, Copy)]
struct Code<const N: usize> {
    counts: [u16; N],
    total: u16,
}

impl<const N: usize> Code<N> {
    const EVEN: Self = Code { counts: [1; N], total: N as u16 };

    fn price(&self, symbol: usize) -> Information {
        log2(self.total.into()) - log2(self.counts[symbol].into())
    }

    fn learn(&mut self, symbol: usize) {
        const STEP: u16 = 2;
        const MEMORY: u16 = 2048;
        self.counts[symbol] += STEP;
        self.total += STEP;
        if self.total >= MEMORY {
            self.counts.iter_mut().for_each(|count| *count = count.div_ceil(2));
            self.total = self.counts.iter().sum();
        }
    }
}

/// The binary logarithm, or zero for zero.
fn log2(number: u32) -> Information {
    /// Squaring a number doubles its logarithm, which brings out the next bit.
    const TABLE: [u16; 1024] = {
        let (mut table, mut number) = ([0; 1024], 1usize);
        while number < table.len() {
            let mut log = number.ilog2();
            let (mut mantissa, mut unit) = ((number as u64) << (30 - log), 1);
            while unit < BIT {
                mantissa = (mantissa * mantissa) >> 30;
                let bit = mantissa >> 31;
                (log, mantissa, unit) = (2 * log + bit as u32, mantissa >> bit, 2 * unit);
            }
            table[number] = log as u16;
            number += 1;
        }
        table
    };
    let shift = (number | 512).ilog2() - 9;
    Information::from(TABLE[(number >> shift) as usize]) + BIT * Information::from(shift)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::compressors::download_sizes;
    use crate::testing::{Random, samples::code, table};

    const LENGTH: usize = 24_000;

    fn samples() -> Vec<(&'static str, Vec<u8>)> {
        let random = &mut Random(1);
        let letters = b"eeeettaaooiinnsshrdlucmfwypvbgk";
        let mut word = || Vec::from_iter((0..2 + random.below(8)).map(|_| random.pick(letters)));
        let words = Vec::from_iter((0..800).map(|_| [word(), vec![b' ']].concat()));
        let text = std::iter::repeat_with(|| &words[random.below(800) * random.below(800) / 800]);
        let text = text.flatten().copied().take(LENGTH).collect();

        let noise = Vec::from_iter((0..LENGTH).map(|_| random.bits() as u8));
        let tables = (0..8).flat_map(|_| table(random, LENGTH / 8)).collect();
        let sparse = noise.iter().map(|&byte| if random.one_in(20) { byte } else { 0 }).collect();

        vec![
            ("text", text),
            ("tables", tables),
            ("zeros", vec![0; LENGTH]),
            ("sparse", sparse),
            ("repeated noise", noise[..LENGTH / 12].repeat(12)),
            ("noise", noise),
            ("code", code(random, LENGTH)),
        ]
    }

    #[test]
    fn the_model_is_close_to_gzip_and_brotli_and_ranks_as_they_do() {
        let measure =
            |(name, bytes): (_, Vec<u8>)| (name, compressed(&bytes), download_sizes(&bytes));
        let sizes = Vec::from_iter(samples().into_iter().map(measure));
        for &(name, model, [gzip, brotli]) in &sizes {
            let bounds = brotli * 92 / 100..=gzip * 108 / 100;
            assert!(bounds.contains(&model), "{name}: {sizes:?}");
            for &(other, its_model, its) in &sizes {
                let is_smaller = gzip * 11 / 10 < its[0] && brotli * 11 / 10 < its[1];
                assert!(!is_smaller || model < its_model, "{name} and {other}: {sizes:?}");
            }
        }
    }

    #[test]
    fn asking_a_price_leaves_no_trace() {
        let (mut asked, mut fresh) = (Compressor::new(LENGTH), Compressor::new(LENGTH));
        for (name, bytes) in samples() {
            for piece in [&bytes[..0], &bytes[..3], &bytes[3..1000]] {
                asked.price(&bytes[500..2000]);
                let price = asked.price(piece);
                assert_eq!([asked.push(piece), fresh.push(piece)], [price; 2], "{name}");
            }
        }
    }

    #[test]
    fn logarithms_are_right_to_a_unit_or_so() {
        for number in (1..5000).chain([1 << 20, u32::MAX]) {
            let exact = f64::from(number).log2() * BIT as f64;
            assert!((exact - log2(number) as f64).abs() < 1.2, "{number}");
        }
    }
}
