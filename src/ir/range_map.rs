//! Values that hold over ranges of points, such as offsets in a file.

use std::ops::Range;

/// For each key, a value at some points. Where ranges overlap, the one that starts last hides the rest.
#[derive(Debug)]
pub(crate) struct RangeMap<K, V>(Vec<(K, Range<u32>, V)>);

/// Where the last search ended. Any is right, and a near one is quick.
#[derive(Clone, Copy, Default)]
pub(crate) struct Finger(usize);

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

    /// Adds an entry that sorts after all the others.
    pub fn push(&mut self, key: K, range: Range<u32>, value: V) {
        self.0.push((key, range, value));
    }

    /// The value of `key` at `point`, for points that mostly go up in small steps.
    pub fn get_near(&self, key: K, point: u32, Finger(at): &mut Finger) -> Option<V> {
        let has_started =
            |(own, range, _): &(K, Range<u32>, V)| (*own, range.start) <= (key, point);
        *at = match self.0.get(*at..*at + 3) {
            Some([first, second, third]) if has_started(first) && !has_started(third) => {
                *at + usize::from(has_started(second))
            }
            _ => self.0.partition_point(has_started).checked_sub(1)?,
        };
        let (own, range, value) = &self.0[*at];
        (*own == key && point < range.end).then_some(*value)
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
            let (map, mut finger) = (RangeMap::new(entries.clone()), Finger::default());
            for (key, point) in (0..3).flat_map(|key| (0..32).map(move |point| (key, point))) {
                let mut around = 0..32;
                let found = map.get(key, point, &mut around);
                assert_eq!(map.get_near(key, point, &mut finger), found, "{entries:?}");
                assert!(around.contains(&point), "{entries:?}");
                assert!(around.all(|other| expected(key, other) == found), "{entries:?}");
            }
        }
    }
}
