//! Random tables of the kinds that programs keep in their data.

use super::Random;

/// A table of `length` bytes: a checksum's, a smooth curve, or records of rising and small numbers.
pub fn table(random: &mut Random, length: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let width = random.pick(&[2, 4, 4, 8]);
    let (kind, fields) = (random.below(5), 1 + random.below(4));
    let seeds = [0; 16].map(|_| random.bits());
    let mut row = seeds.map(|seed| seed >> 44);
    for index in 0..length.div_ceil(width) {
        let (field, small) = (index % fields, random.below(12) as u64);
        row[field] = match kind {
            0 => (0..16).filter(|bit| index >> bit & 1 != 0).fold(0, |sum, bit| sum ^ seeds[bit]),
            1 => (index as u64).pow(2) * (1 + seeds[0] % 500),
            // Addresses and lengths.
            2 if field % 2 == 1 => small,
            2 => row[field] + row[field + 1] + 1,
            _ => row[field].wrapping_add(seeds[field] % 600 + small / 4).wrapping_sub(100),
        };
        bytes.extend_from_slice(&row[field].to_le_bytes()[..width]);
    }
    bytes.truncate(length);
    bytes
}
