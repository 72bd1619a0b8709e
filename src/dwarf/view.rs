//! One frame as a debugger finds it at a stop, and where that puts a variable.
//!
//! The input says which local has the variable at the stop's offset, the trail which value that was,
//! and the track which local has that value now. If any link is missing, so is the variable.
//!
//! Each link holds for a range of offsets or of moments. A location is worked out again only at a stop
//! that is outside one of those ranges.

use std::ops::Range;

use gimli::constants as dw;
use wasm_encoder::Encode;

use super::expression::{self, Reach, State, Translator, Whereabouts};
use super::routines::Variable;
use super::stores::LostStores;
use crate::ir::range_map::narrow;
use crate::ir::trail::{Address, Frame, Label};
use crate::lower::track::Track;

/// The stops within some offsets and moments. By default there are none.
#[derive(Default)]
pub struct Window {
    offsets: Range<u32>,
    moments: Range<u32>,
}

impl Window {
    pub const ALL: Window = Window { offsets: 0..u32::MAX, moments: 0..u32::MAX };

    pub fn narrow(&mut self, other: &Window) {
        narrow(&mut self.offsets, &other.offsets);
        narrow(&mut self.moments, &other.moments);
    }
}

/// Where a variable or a frame base is, throughout a window.
#[derive(Default)]
pub struct Location {
    pub window: Window,
    /// Absent if it is nowhere.
    reach: Option<Reach>,
    expression: Vec<u8>,
}

impl Location {
    pub fn expression(&self) -> Option<&[u8]> {
        self.reach.map(|_| &self.expression[..])
    }
}

pub struct View<'v, 'a> {
    pub translator: Translator<'v, 'a>,
    pub track: &'v Track,
    pub frame: &'v Frame,
    pub lost: &'v LostStores,
    pub offset: u32,
    pub moment: u32,
    /// Whether memory is as the input had it, but for the lost stores.
    pub in_order: bool,
    /// The frame base, unless there is none or it is what is being located.
    pub base: Option<&'v Location>,
}

impl<'a> View<'_, 'a> {
    pub fn is_in(&self, window: &Window) -> bool {
        window.offsets.contains(&self.offset) && window.moments.contains(&self.moment)
    }

    /// Replaces `location` by that of `variable`.
    pub fn locate(&self, variable: &Variable<'a>, location: &mut Location) {
        let Location { window, reach, expression } = location;
        *window = Window::ALL;
        *reach = variable.locations.get((), self.offset, &mut window.offsets).and_then(|input| {
            let mut inquiry = Inquiry { view: self, size: variable.size, window };
            self.translator.translate(input, &mut inquiry, expression)
        });
    }
}

/// Answers the translator, and notes how far the answers hold.
struct Inquiry<'i, 'a> {
    view: &'i View<'i, 'a>,
    /// The size of the variable.
    size: Option<u64>,
    window: &'i mut Window,
}

impl State for Inquiry<'_, '_> {
    fn local(&mut self, index: u32) -> Option<(Whereabouts, Address)> {
        let &View { track, frame, offset, moment, .. } = self.view;
        let Window { offsets, moments } = self.window;
        let original = frame.original.as_ref()?;
        let label = original.bindings.get(index, offset, offsets)? as usize;
        let whereabouts = match *frame.labels.get(label)? {
            Label::Lost => return None,
            Label::Value(value) => Whereabouts::Local(track.holdings.get(value, moment, moments)?),
            Label::Bits(bits) => Whereabouts::Constant(bits),
        };
        Some((whereabouts, original.addresses[label]))
    }

    fn in_frame(&mut self, distance: i64, out: &mut Vec<u8>) -> Option<Reach> {
        let base = self.view.base?;
        self.window.narrow(&base.window);
        let pushes_base = base.expression()?.strip_suffix(&[dw::DW_OP_stack_value.0])?;
        // An inlined frame has no frame base in DWARF.
        if self.view.frame.call.is_none() {
            out.push(dw::DW_OP_fbreg.0);
            distance.encode(out);
        } else {
            out.extend(pushes_base);
            expression::add(distance, out);
        }
        let Some(Reach::Around(address)) = base.reach else { return base.reach };
        Some(Reach::At(Address { distance: address.distance.wrapping_add(distance), ..address }))
    }

    fn is_current(&self, reach: Reach) -> bool {
        self.view.in_order && !self.view.lost.touch(reach, self.size)
    }
}
