//! The hash for values that steer a decision, where the output must not depend on the machine.
//!
//! `FxHasher` has a state as wide as a pointer, so on wasm32 it would sample, sort and collide
//! differently. This is the same polynomial, in 64 bits everywhere.

use std::hash::{Hash, Hasher};

const MULTIPLIER: u64 = 0xf135_7aea_2e62_a9c5;
/// Digits of pi, which keep a zero half from wiping out a product.
const WHITENING: u128 = 0x1319_8a2e_0370_7344_243f_6a88_85a3_08d3;

#[derive(Default)]
pub struct PortableHasher(u64);

#[inline]
pub fn portable_hash(value: impl Hash) -> u64 {
    let mut hasher = PortableHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Hasher for PortableHasher {
    /// Takes a vector's worth at a time, and folds the product of its halves.
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(16) {
            let mut vector = [0; 16];
            vector[..chunk.len()].copy_from_slice(chunk);
            let vector = u128::from_le_bytes(vector) ^ WHITENING;
            let product = (vector >> 64) * u128::from(vector as u64);
            self.write_u64((product >> 64) as u64 ^ product as u64 ^ chunk.len() as u64);
        }
    }

    #[inline]
    fn write_u8(&mut self, word: u8) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u16(&mut self, word: u16) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0 = self.0.wrapping_add(word).wrapping_mul(MULTIPLIER);
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    /// The high bits are the best mixed, and callers keep the low ones.
    #[inline]
    fn finish(&self) -> u64 {
        self.0.rotate_left(26)
    }
}
