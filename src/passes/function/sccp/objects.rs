//! A set of references, for a solver that is told where each one can come from.
//!
//! Allocation sites are numbered so that those of a type and its subtypes lie together. A few runs of
//! numbers then hold one object, some exact types or a whole subtree, and every operation takes constant
//! time. When runs are too many, the nearest two become one.

use std::ops::Range;

use smallvec::SmallVec;

/// As many as fit in the room that the facts of an integer take.
const MOST_RUNS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Objects {
    /// Ascending, with a gap between any two. The unused ones are `(0, 0)`.
    runs: [(u32, u32); MOST_RUNS],
    pub nullable: bool,
}

impl Objects {
    pub const EMPTY: Objects = Objects { runs: [(0, 0); MOST_RUNS], nullable: false };
    pub const NULL: Objects = Objects { nullable: true, ..Objects::EMPTY };

    pub fn of(sites: Range<u32>) -> Objects {
        Objects::collect([sites].into_iter(), false)
    }

    pub fn one(site: u32) -> Objects {
        Objects::of(site..site + 1)
    }

    pub fn runs(self) -> impl Iterator<Item = Range<u32>> {
        self.runs.into_iter().take_while(|run| run.0 < run.1).map(|run| run.0..run.1)
    }

    /// Whether it holds anything but null.
    pub fn has_objects(self) -> bool {
        self.runs[0].1 > 0
    }

    /// The site, if there is just one.
    pub fn only(self) -> Option<u32> {
        (self.runs[0].0 + 1 == self.runs[0].1 && self.runs[1].1 == 0).then_some(self.runs[0].0)
    }

    pub fn with_null(self, nullable: bool) -> Objects {
        Objects { nullable, ..self }
    }

    /// A set that holds both.
    pub fn union(self, other: Objects) -> Objects {
        if self.runs == other.runs {
            return self.with_null(self.nullable || other.nullable);
        }
        let mut runs: SmallVec<[_; 2 * MOST_RUNS]> = self.runs().chain(other.runs()).collect();
        runs.sort_unstable_by_key(|run| run.start);
        Objects::collect(runs.into_iter(), self.nullable || other.nullable)
    }

    /// A set that holds what is in both. It is exact if either has one run.
    pub fn intersection(self, other: Objects) -> Objects {
        let parts =
            |a: Range<u32>| other.runs().map(move |b| a.start.max(b.start)..a.end.min(b.end));
        Objects::collect(self.runs().flat_map(parts), self.nullable && other.nullable)
    }

    /// The members that are not among `sites`, and perhaps more of this set.
    pub fn without(self, sites: Range<u32>) -> Objects {
        let parts = |run: Range<u32>| {
            [run.start..run.end.min(sites.start), run.start.max(sites.end)..run.end]
        };
        if sites.is_empty() {
            self
        } else {
            Objects::collect(self.runs().flat_map(parts), self.nullable)
        }
    }

    /// From runs that start in ascending order.
    fn collect(runs: impl Iterator<Item = Range<u32>>, nullable: bool) -> Objects {
        let mut kept = SmallVec::<[(u32, u32); 2 * MOST_RUNS]>::new();
        for run in runs.filter(|run| !run.is_empty()) {
            match kept.last_mut() {
                Some(last) if run.start <= last.1 => last.1 = last.1.max(run.end),
                _ => kept.push((run.start, run.end)),
            }
        }
        while kept.len() > MOST_RUNS {
            let nearest =
                (1..kept.len()).min_by_key(|&at| kept[at].0 - kept[at - 1].1).unwrap_or(1);
            kept[nearest - 1].1 = kept.remove(nearest).1;
        }
        let mut set = Objects::EMPTY.with_null(nullable);
        set.runs[..kept.len()].copy_from_slice(&kept);
        set
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn set(sites: &[u32]) -> Objects {
        sites.iter().fold(Objects::EMPTY, |set, &site| set.union(Objects::one(site)))
    }

    fn holds(set: Objects, site: u32) -> bool {
        set.runs().any(|run| run.contains(&site))
    }

    proptest! {
        #[test]
        fn no_operation_loses_a_member(
            [a, b] in prop::array::uniform2(prop::collection::vec(0..40u32, 0..12)),
            start in 0..40u32, length in 0..20u32,
        ) {
            let (left, right, range) = (set(&a), set(&b), start..start + length);
            prop_assert_eq!(left.union(right).union(right), left.union(right));
            for &site in &a {
                prop_assert!(holds(left.union(right), site));
                prop_assert!(holds(left.intersection(right), site) || !b.contains(&site));
                prop_assert!(holds(left.without(range.clone()), site) || range.contains(&site));
                let within = left.intersection(Objects::of(range.clone()));
                prop_assert_eq!(holds(within, site), range.contains(&site));
            }
        }
    }
}
