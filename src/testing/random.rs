//! Seeded random numbers that are the same on every machine and in every release (SplitMix64).

/// A stream of random numbers.
#[derive(Clone, Debug)]
pub struct Random(pub u64);

impl Random {
    /// A stream that depends on this one's state and on `text`.
    pub fn keyed(&self, text: &str) -> Random {
        Random(text.bytes().fold(self.0, |state, byte| Random(state ^ u64::from(byte)).bits()))
    }

    /// 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// A number in `0..bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    /// True once in `times`.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// One of `items`.
    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// An integer of `width` bits, sign-extended. Most are small or lie next to a power of two.
    pub fn integer(&mut self, width: u32) -> i64 {
        let power = 1i64 << self.below(width as usize);
        let number = match self.below(12) {
            0..4 => self.below(3) as i64,
            4..6 => self.below(70) as i64,
            6 => -1 - self.below(3) as i64,
            7 => power,
            8 => power.wrapping_sub(1),
            9 => {
                self.pick(&[255, 65535, 0xffff_ffff, 1 << (width - 1), !(-1 << (width - 1)), -128])
            }
            10 => power.wrapping_neg(),
            _ => self.bits() as i64,
        };
        number << (64 - width) >> (64 - width)
    }

    /// A float, often one at which some operator changes its behaviour.
    pub fn float(&mut self) -> f64 {
        let edges = [0.0, 1.0, 0.5, 2.0, 2.5, 2147483648.0, 4294967296.0, 1e-40, f64::INFINITY];
        let magnitude = match self.below(16) {
            0 => return f64::NAN,
            1..10 => self.pick(&edges),
            _ => self.integer(32) as f64 / 3.0,
        };
        if self.one_in(3) { -magnitude } else { magnitude }
    }
}
