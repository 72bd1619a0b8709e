//! Values that hold over ranges of points, such as offsets in a file.

use std::ops::Range;

/// For each key, a value at some points. Where ranges overlap, the one that starts last hides the rest.
#[derive(Debug)]
pub(crate) struct RangeMap<K, V>(Vec<(K, Range<u32>, V)>);

impl<K, V> Default for RangeMap<K, V> {
    fn default() -> Self {
        RangeMap(Vec::new())
    }
}

impl<K: Copy + Ord, V: Copy> RangeMap<K, V> {
    pub fn new(mut entries: Vec<(K, Range<u32>, V)>) -> Self {
        entries.retain(|(_, range, _)| !range.is_empty());
        entries.sort_by_key(|(key, range, _)| (*key, range.start));
        RangeMap(entries)
    }

    /// The value of `key` at `point`. Narrows `around` to points that have the same answer.
    pub fn get(&self, key: K, point: u32, around: &mut Range<u32>) -> Option<V> {
        let after = self.0.partition_point(|(own, range, _)| (*own, range.start) <= (key, point));
        if let Some((_, next, _)) = self.0.get(after).filter(|entry| entry.0 == key) {
            around.end = around.end.min(next.start);
        }
        let (_, range, value) = self.0[..after].last().filter(|entry| entry.0 == key)?;
        let is_inside = point < range.end;
        narrow(around, &if is_inside { range.clone() } else { range.end..u32::MAX });
        is_inside.then_some(*value)
    }
}

/// Leaves in `range` what is also in `other`.
pub(crate) fn narrow(range: &mut Range<u32>, other: &Range<u32>) {
    *range = range.start.max(other.start)..range.end.min(other.end);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Random;

    #[test]
    fn an_answer_holds_throughout_its_range() {
        for mut random in (0..200).map(Random) {
            let entries = Vec::from_iter((0..random.below(10)).map(|value| {
                let start = random.below(24) as u32;
                (random.below(3), start..start + random.below(8) as u32, value)
            }));
            let expected = |key: usize, point: u32| {
                let started = entries.iter().filter(|it| it.0 == key && it.1.start <= point);
                let last = started.filter(|it| !it.1.is_empty()).max_by_key(|it| it.1.start)?;
                last.1.contains(&point).then_some(last.2)
            };
            let map = RangeMap::new(entries.clone());
            for (key, point) in (0..3).flat_map(|key| (0..32).map(move |point| (key, point))) {
                let mut around = 0..32;
                let found = map.get(key, point, &mut around);
                assert!(around.contains(&point), "{entries:?}");
                assert!(around.all(|other| expected(key, other) == found), "{entries:?}");
            }
        }
    }
}
