//! Where each variable is at each stop of one body.
//!
//! The input says which local has the variable at the stop's offset, the trail which value that was,
//! and the track which local has that value now. If any link is missing, so is the variable.
//!
//! A variable in memory also needs its stores: one that lost any is not shown, nor is one that an inlined
//! callee may have, and nothing in memory is from a lost store to the end of its block. The work is stops times variables, so it has a budget.

use std::ops::Range;

use gimli::constants as dw;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use wasm_encoder::Encode;

use super::expression::{self, Globals, Reach, State, Translator, Whereabouts};
use super::instances::{Instance, Span};
use super::routines::Routines;
use crate::ir::trail::{Address, Frame, Label, Original, Site};
use crate::lower::track::{Kind, Track};

const BUDGET_PER_STOP: usize = 256;
const BUDGET_FLOOR: usize = 1_000_000;

/// An expression for each range of addresses, in order.
#[derive(Default)]
pub struct LocationList(pub Vec<(Range<u32>, SmallVec<[u8; 16]>)>);

impl LocationList {
    /// Goes on with the last range if that is alike and reaches `idle_from`.
    fn extend(&mut self, span: &Range<u32>, idle_from: u32, expression: &[u8]) {
        match self.0.last_mut() {
            Some((range, last)) if range.end >= idle_from && **last == *expression => {
                range.end = span.end;
            }
            _ => self.0.push((span.clone(), expression.into())),
        }
    }
}

/// The stores of a frame that the output lacks.
#[derive(Default)]
struct LostStores {
    /// Each is sorted and disjoint.
    offsets: Vec<Range<u32>>,
    addresses: Vec<Range<Address>>,
    /// Whether one went through a pointer, which may lead into a caller's frame.
    may_reach_callers: bool,
    /// Whether a frame that is inlined into this one has lost such a store.
    in_callee: bool,
}

impl LostStores {
    fn of(original: &Original, is_kept: impl Fn(u32) -> bool) -> LostStores {
        let lost = original.stores.iter().filter(|store| !is_kept(store.offsets.start));
        let may_reach_callers = lost.clone().any(|store| !store.is_own);
        let (offsets, addresses) = lost
            .map(|store| {
                (store.offsets.clone(), store.address..beyond(store.address, store.size.into()))
            })
            .unzip();
        let (offsets, addresses) = (disjoint(offsets), disjoint(addresses));
        LostStores { offsets, addresses, may_reach_callers, in_callee: false }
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

fn overlaps<T: Copy + Ord>(ranges: &[Range<T>], wanted: Range<T>) -> bool {
    let first = ranges.partition_point(|range| range.end <= wanted.start);
    ranges.get(first).is_some_and(|range| range.start < wanted.end)
}

/// One frame, as a debugger finds it at a stop.
#[derive(Clone, Copy)]
struct View<'a> {
    track: &'a Track,
    moment: u32,
    frame: &'a Frame,
    site: Site,
    lost: &'a LostStores,
    /// Whether memory is as the input had it, but for the lost stores.
    in_order: bool,
    /// Code that pushes the frame base.
    base: Option<(&'a [u8], Reach)>,
    /// The size of the variable.
    size: Option<u64>,
}

impl State for View<'_> {
    fn local(&self, index: u32) -> Option<(Whereabouts, Address)> {
        let original = self.frame.original.as_ref()?;
        let label = original.label_of(index, self.site.offset)?;
        let whereabouts = match *self.frame.labels.get(label)? {
            Label::Lost => return None,
            Label::Value(value) => Whereabouts::Local(self.track.local_of(value, self.moment)?),
            Label::Bits(bits) => Whereabouts::Constant(bits),
        };
        Some((whereabouts, original.addresses[label]))
    }

    fn in_frame(&self, distance: i64, out: &mut Vec<u8>) -> Option<Reach> {
        let (base, reach) = self.base?;
        // An inlined frame has no frame base in DWARF.
        if self.frame.call.is_none() {
            out.push(dw::DW_OP_fbreg.0);
            distance.encode(out);
        } else {
            out.extend(base);
            expression::add(distance, out);
        }
        let Reach::Around(address) = reach else { return Some(reach) };
        Some(Reach::At(Address { distance: address.distance.wrapping_add(distance), ..address }))
    }

    fn is_current(&self, reach: Reach) -> bool {
        let addresses = match reach {
            Reach::Unknown => return self.in_order,
            Reach::Around(address) => {
                Address { distance: i64::MIN, ..address }..beyond(address, u64::MAX)
            }
            Reach::At(address) => address..beyond(address, self.size.unwrap_or(u64::MAX)),
        };
        self.in_order && !self.lost.in_callee && !overlaps(&self.lost.addresses, addresses)
    }
}

/// Fills in the locations and the frame base of `instance`.
pub fn locate(
    routines: &Routines<'_>,
    globals: &Globals,
    track: &Track,
    spans: &[Span],
    instance: &mut Instance,
) -> Option<()> {
    let mut budget = BUDGET_FLOOR + BUDGET_PER_STOP * spans.len();
    let writes = track.stops.iter().filter(|stop| stop.is_write && !stop.site.displaced);
    let kept: FxHashSet<_> = writes.map(|stop| (stop.site.frame, stop.site.offset)).collect();
    let mut lost = Vec::new();
    for (index, frame) in (0..).zip(&track.frames) {
        let original = frame.original.as_deref();
        budget = budget.checked_sub(original.map_or(0, |original| original.stores.len()))?;
        let is_kept = |offset| kept.contains(&(index, offset));
        lost.push(original.map_or_else(Default::default, |it| LostStores::of(it, is_kept)));
    }
    // A frame comes after the one that it is inlined into.
    for (index, frame) in track.frames.iter().enumerate().rev() {
        let spreads = lost[index].may_reach_callers || lost[index].in_callee;
        frame.call.inspect(|call| lost[call.frame as usize].in_callee |= spreads);
    }

    let (mut base, mut translated) = (Vec::new(), Vec::new());
    let mut idle_from = 0;
    for (stop, (span, node)) in track.stops.iter().zip(spans) {
        if stop.kind == Kind::Idle {
            continue;
        }
        let idle_from = std::mem::replace(&mut idle_from, span.end);
        let Some(moment) = stop.moment else { continue };
        let (mut next, mut site, mut in_order) = (*node, stop.site, stop.in_order);
        // From the innermost frame outward, each at the call that leads to the one before.
        while let Some(first) =
            next.filter(|&node| instance.nodes[node].frame == site.frame as usize)
            && !site.displaced
            && let Some(address) = site.offset.checked_sub(routines.input.code.start)
        {
            let (frame, lost) = (&track.frames[site.frame as usize], &lost[site.frame as usize]);
            let routine = &routines.of_body[instance.nodes[first].body];
            let unit = routines.units[routine.unit().unwrap_or(instance.unit)].reader();
            let translator = Translator { unit, globals };
            in_order &= !overlaps(&lost.offsets, site.offset..site.offset + 1);
            let mut view =
                View { track, moment, frame, site, lost, in_order, base: None, size: None };
            if let Some(expression) = routine.frame_base.at(address)
                && let Some(reach) = translator.translate(expression, &view, &mut base)
            {
                if frame.call.is_none() {
                    instance.frame_base.extend(span, idle_from, &base);
                }
                view.base = base.strip_suffix(&[dw::DW_OP_stack_value.0]).map(|code| (code, reach));
            }
            while let Some(node) = next.map(|node| &mut instance.nodes[node])
                && node.frame == site.frame as usize
            {
                let variables = &routine.scopes[node.scope].variables;
                budget = budget.checked_sub(variables.len())?;
                node.locations.resize_with(variables.len(), LocationList::default);
                for (variable, list) in variables.iter().zip(&mut node.locations) {
                    let view = View { size: variable.size, ..view };
                    if let Some(expression) = variable.locations.at(address)
                        && translator.translate(expression, &view, &mut translated).is_some()
                    {
                        list.extend(span, idle_from, &translated);
                    }
                }
                next = node.parent;
            }
            site = frame.call.unwrap_or_default();
        }
    }
    Some(())
}
