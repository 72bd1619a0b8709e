//! Lists where each variable is over the stops of one body.
//!
//! At worst the work is stops times variables, so it has a budget.

use std::ops::Range;

use smallvec::SmallVec;

use super::expression::{Globals, Translator};
use super::instances::{Instance, Span};
use super::routines::{Routines, Variable};
use super::stores::LostStores;
use super::view::{Location, View, Window};
use crate::ir::range_map::Finger;
use crate::lower::track::{Kind, Track};

const BUDGET_PER_STOP: usize = 256;
const BUDGET_FLOOR: usize = 1_000_000;

/// An expression for each range of addresses, in order.
#[derive(Default)]
pub struct LocationList(pub Vec<(Range<u32>, SmallVec<[u8; 16]>)>);

/// The addresses of some stops in a row.
#[derive(Clone, Copy, Default)]
struct Run {
    /// Only idle code is between this and `start`.
    idle_from: u32,
    start: u32,
    end: u32,
}

impl LocationList {
    fn extend(&mut self, run: Run, location: &Location) {
        let Some(expression) = location.expression() else { return };
        match self.0.last_mut() {
            Some((range, last)) if range.end >= run.idle_from && **last == *expression => {
                range.end = run.end;
            }
            _ => self.0.push((run.start..run.end, expression.into())),
        }
    }
}

/// Follows the variables of one scope in one frame.
#[derive(Default)]
struct Watch {
    lists: Vec<LocationList>,
    /// Their latest locations where memory is out of order, and where it is in order.
    latest: [Vec<Location>; 2],
    /// The stops since any may have moved, which are not in the lists yet.
    run: Run,
    in_order: bool,
    window: Window,
}

impl Watch {
    /// Takes in the next stop. Nothing if that exceeds the budget.
    fn observe<'a>(
        &mut self,
        view: &View<'_, 'a>,
        variables: &[Variable<'a>],
        stop: Run,
        budget: &mut usize,
    ) -> Option<&[Location]> {
        let goes_on = self.run.end >= stop.idle_from && self.in_order == view.in_order;
        if !(goes_on && view.is_in(&self.window)) {
            *budget = budget.checked_sub(variables.len())?;
            self.end_run();
            (self.run, self.in_order, self.window) = (stop, view.in_order, Window::ALL);
            let latest = &mut self.latest[usize::from(view.in_order)];
            latest.resize_with(variables.len(), Location::default);
            for (variable, location) in variables.iter().zip(latest) {
                if !view.is_in(&location.window) {
                    view.locate(variable, location);
                }
                self.window.narrow(&location.window);
            }
        }
        self.run.end = stop.end;
        Some(&self.latest[usize::from(self.in_order)])
    }

    fn end_run(&mut self) {
        let latest = &self.latest[usize::from(self.in_order)];
        self.lists.resize_with(latest.len(), LocationList::default);
        self.lists.iter_mut().zip(latest).for_each(|(list, it)| list.extend(self.run, it));
    }

    fn finish(mut self) -> Vec<LocationList> {
        self.end_run();
        self.lists
    }
}

/// Fills in the locations and the frame base of `instance`.
pub fn locate(
    routines: &Routines<'_>,
    globals: &Globals,
    track: &Track,
    spans: &[Span],
    instance: &mut Instance,
) {
    let watches = |count| Vec::from_iter(std::iter::repeat_with(Watch::default).take(count));
    let (mut bases, mut scopes) = (watches(track.frames.len()), watches(instance.nodes.len()));
    // What was found before the budget ran out still holds.
    watch(routines, globals, track, spans, instance, &mut bases, &mut scopes);
    let own_base = bases.into_iter().next().and_then(|watch| watch.finish().pop());
    instance.frame_base = own_base.unwrap_or_default();
    instance.nodes.iter_mut().zip(scopes).for_each(|(node, it)| node.locations = it.finish());
}

/// Shows each stop to the watch of each frame base and scope that it is in.
fn watch(
    routines: &Routines<'_>,
    globals: &Globals,
    track: &Track,
    spans: &[Span],
    Instance { nodes, unit, .. }: &Instance,
    bases: &mut [Watch],
    scopes: &mut [Watch],
) -> Option<()> {
    let budget = &mut (BUDGET_FLOOR + BUDGET_PER_STOP * spans.len());
    let lost = LostStores::find(track, budget)?;
    let (mut run, mut fingers) = (Run::default(), vec![Finger::default(); lost.len()]);
    for (stop, (span, node)) in track.stops.iter().zip(spans) {
        if stop.kind == Kind::Idle {
            continue;
        }
        run = Run { idle_from: run.end, start: span.start, end: span.end };
        let Some(moment) = stop.moment else { continue };
        let (mut next, mut site, mut in_order) = (*node, stop.site, stop.in_order);
        // From the innermost frame outward, each at the call that leads to the one before.
        while let (number, offset) = (site.frame as usize, site.offset)
            && let Some(first) = next.filter(|&node| nodes[node].frame == number)
            && !site.displaced
            && offset >= routines.input.code.start
        {
            let (frame, lost) = (&track.frames[number], &lost[number]);
            let routine = &routines.of_body[nodes[first].body];
            let unit = routines.units[routine.unit().unwrap_or(*unit)].reader();
            let translator = Translator { unit, globals };
            in_order &= !lost.precede(offset, &mut fingers[number]);
            let view =
                View { translator, track, frame, lost, offset, moment, in_order, base: None };
            let base = bases[number].observe(&view, routine.frame_base.as_slice(), run, budget)?;
            let view = View { base: base.first(), ..view };
            while let Some(node) = next.filter(|&node| nodes[node].frame == number) {
                let variables = &routine.scopes[nodes[node].scope].variables;
                if !variables.is_empty() {
                    scopes[node].observe(&view, variables, run, budget)?;
                }
                next = nodes[node].parent;
            }
            site = frame.call.unwrap_or_default();
        }
    }
    Some(())
}
