//! Random tables and code, of the kinds that programs hold.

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

/// A module of about `length` bytes, with statements like those that compilers write.
#[cfg(test)]
pub fn code(random: &mut Random, length: usize) -> Vec<u8> {
    let mut statement = || {
        let [a, b, c] = [0; 3].map(|_| random.below(8));
        let (op, number) = (random.pick(&["add", "add", "and", "shl"]), random.integer(32));
        match random.below(3) {
            0 => format!("(local.set {a} (i32.{op} (local.get {b}) (i32.const {number})))"),
            1 => format!("(local.set {a} (i32.load offset={} (local.get {b})))", 4 * c),
            _ => format!("(if (local.get {a}) (then (i32.store (local.get {b}) (local.get {c}))))"),
        }
    };
    let body: String = (0..length / 8).map(|_| statement()).collect();
    let code = format!("(module (memory 1) (func (local{}) {body}))", " i32".repeat(8));
    wat::parse_str(code).unwrap()
}
