//! Lists where each variable is over the stops of one body.
//!
//! The work is stops times variables, so it has a budget.

use std::ops::Range;

use smallvec::SmallVec;

use super::expression::{Globals, Translator};
use super::instances::{Instance, Span};
use super::routines::Routines;
use super::stores::LostStores;
use super::view::{Location, Memo, View};
use crate::lower::track::{Kind, Track};

const BUDGET_PER_STOP: usize = 256;
const BUDGET_FLOOR: usize = 1_000_000;

/// An expression for each range of addresses, in order.
#[derive(Default)]
pub struct LocationList(pub Vec<(Range<u32>, SmallVec<[u8; 16]>)>);

impl LocationList {
    /// Goes on with the last range if that is alike and reaches `idle_from`.
    fn extend(&mut self, span: &Range<u32>, idle_from: u32, location: &Location) {
        let Some(expression) = location.expression() else { return };
        match self.0.last_mut() {
            Some((range, last)) if range.end >= idle_from && **last == *expression => {
                range.end = span.end;
            }
            _ => self.0.push((span.clone(), expression.into())),
        }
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
    let lost = LostStores::find(track, &mut budget)?;
    let mut bases = Vec::from_iter(track.frames.iter().map(|_| Memo::default()));
    let mut memos = Vec::from_iter(instance.nodes.iter().map(|_| Vec::new()));
    let mut idle_from = 0;
    for (stop, (span, node)) in track.stops.iter().zip(spans) {
        if stop.kind == Kind::Idle {
            continue;
        }
        let idle_from = std::mem::replace(&mut idle_from, span.end);
        let Some(moment) = stop.moment else { continue };
        let (mut next, mut site, mut in_order) = (*node, stop.site, stop.in_order);
        // From the innermost frame outward, each at the call that leads to the one before.
        while let (number, offset) = (site.frame as usize, site.offset)
            && let Some(first) = next.filter(|&node| instance.nodes[node].frame == number)
            && !site.displaced
            && offset >= routines.input.code.start
        {
            let (frame, lost) = (&track.frames[number], &lost[number]);
            let routine = &routines.of_body[instance.nodes[first].body];
            let unit = routines.units[routine.unit().unwrap_or(instance.unit)].reader();
            let translator = Translator { unit, globals };
            in_order &= !lost.precede(offset);
            let view =
                View { translator, track, frame, lost, offset, moment, in_order, base: None };
            let base = view.locate(&routine.frame_base, None, &mut bases[number]);
            if frame.call.is_none() {
                instance.frame_base.extend(span, idle_from, base);
            }
            let view = View { base: Some(base), ..view };
            while let Some((node, memos)) = next.map(|it| (&mut instance.nodes[it], &mut memos[it]))
                && node.frame == number
            {
                let variables = &routine.scopes[node.scope].variables;
                budget = budget.checked_sub(variables.len())?;
                node.locations.resize_with(variables.len(), LocationList::default);
                memos.resize_with(variables.len(), Memo::default);
                for ((variable, list), memo) in variables.iter().zip(&mut node.locations).zip(memos)
                {
                    let location = view.locate(&variable.locations, variable.size, memo);
                    list.extend(span, idle_from, location);
                }
                next = node.parent;
            }
            site = frame.call.unwrap_or_default();
        }
    }
    Some(())
}
