//! The stores of the input that the output lacks.
//!
//! A variable in memory needs its stores: one that lost any is not shown, nor is one that an inlined
//! callee may have, and nothing in memory is from a lost store to the end of its block.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::expression::Reach;
use crate::ir::range_map::{Finger, RangeMap};
use crate::ir::trail::{Address, Original};
use crate::lower::track::Track;

/// Those of one frame.
#[derive(Default)]
pub struct LostStores {
    /// From each to the end of its block.
    offsets: RangeMap<(), ()>,
    /// Sorted and disjoint.
    addresses: Vec<Range<Address>>,
    /// Whether one went through a pointer, which may lead into a caller's frame.
    may_reach_callers: bool,
    /// Whether a frame that is inlined into this one has lost such a store.
    in_callee: bool,
}

impl LostStores {
    /// One for each frame of `track`, unless there are more stores than `budget`.
    pub fn find(track: &Track, budget: &mut usize) -> Option<Vec<LostStores>> {
        let writes = track.stops.iter().filter(|stop| stop.is_write && !stop.site.displaced);
        let kept: FxHashSet<_> = writes.map(|stop| (stop.site.frame, stop.site.offset)).collect();
        let mut lost = Vec::new();
        for (index, frame) in (0..).zip(&track.frames) {
            let original = frame.original.as_deref();
            *budget = budget.checked_sub(original.map_or(0, |original| original.stores.len()))?;
            let is_kept = |offset| kept.contains(&(index, offset));
            lost.push(original.map_or_else(Default::default, |it| LostStores::of(it, is_kept)));
        }
        // A frame comes after the one that it is inlined into.
        for (index, frame) in track.frames.iter().enumerate().rev() {
            let spreads = lost[index].may_reach_callers || lost[index].in_callee;
            frame.call.inspect(|call| lost[call.frame as usize].in_callee |= spreads);
        }
        Some(lost)
    }

    fn of(original: &Original, is_kept: impl Fn(u32) -> bool) -> LostStores {
        let lost = original.stores.iter().filter(|store| !is_kept(store.offsets.start));
        let may_reach_callers = lost.clone().any(|store| !store.is_own);
        let (offsets, addresses) = lost
            .map(|store| {
                (store.offsets.clone(), store.address..beyond(store.address, store.size.into()))
            })
            .unzip();
        let offsets = RangeMap::new(disjoint(offsets).into_iter().map(|it| ((), it, ())).collect());
        LostStores { offsets, addresses: disjoint(addresses), may_reach_callers, in_callee: false }
    }

    /// Whether one came before `offset` in its block.
    pub fn precede(&self, offset: u32, finger: &mut Finger) -> bool {
        self.offsets.get_near((), offset, finger).is_some()
    }

    /// Whether one may have written to a variable of this size.
    pub fn touch(&self, reach: Reach, size: Option<u64>) -> bool {
        let addresses = match reach {
            Reach::Unknown => return false,
            Reach::Around(address) => {
                Address { distance: i64::MIN, ..address }..beyond(address, u64::MAX)
            }
            Reach::At(address) => address..beyond(address, size.unwrap_or(u64::MAX)),
        };
        let first = self.addresses.partition_point(|lost| lost.end <= addresses.start);
        self.in_callee || self.addresses.get(first).is_some_and(|lost| lost.start < addresses.end)
    }
}

fn beyond(address: Address, size: u64) -> Address {
    Address { distance: address.distance.saturating_add_unsigned(size), ..address }
}

fn disjoint<T: Copy + Ord>(mut ranges: Vec<Range<T>>) -> Vec<Range<T>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    ranges
}
