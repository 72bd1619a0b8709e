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
use super::routines::Locations;
use super::stores::LostStores;
use crate::ir::range_map::narrow;
use crate::ir::trail::{Address, Frame, Label};
use crate::lower::track::Track;

/// Where a variable or a frame base is, at the stops within some offsets and moments.
#[derive(Default)]
pub struct Location {
    offsets: Range<u32>,
    moments: Range<u32>,
    /// Absent if it is nowhere.
    reach: Option<Reach>,
    expression: Vec<u8>,
}

impl Location {
    pub fn expression(&self) -> Option<&[u8]> {
        self.reach.map(|_| &self.expression[..])
    }
}

/// The latest locations of one variable in one frame: where memory is out of order, and where not.
#[derive(Default)]
pub struct Memo([Location; 2]);

pub struct View<'v, 'a> {
    pub translator: Translator<'v, 'a>,
    pub track: &'v Track,
    pub frame: &'v Frame,
    pub lost: &'v LostStores,
    pub offset: u32,
    pub moment: u32,
    /// Whether memory is as the input had it, but for the lost stores.
    pub in_order: bool,
    /// The frame base, unless that is what is being located.
    pub base: Option<&'v Location>,
}

impl<'a> View<'_, 'a> {
    /// Where the variable is that the input has at `locations`.
    #[inline]
    pub fn locate<'m>(
        &self,
        locations: &Locations<'a>,
        size: Option<u64>,
        memo: &'m mut Memo,
    ) -> &'m Location {
        let location = &mut memo.0[usize::from(self.in_order)];
        if !(location.offsets.contains(&self.offset) && location.moments.contains(&self.moment)) {
            self.update(locations, size, location);
        }
        location
    }

    fn update(&self, locations: &Locations<'a>, size: Option<u64>, location: &mut Location) {
        let Location { offsets, moments, reach, expression } = location;
        (*offsets, *moments) = (0..u32::MAX, 0..u32::MAX);
        *reach = locations.get((), self.offset, offsets).and_then(|original| {
            let mut inquiry = Inquiry { view: self, size, offsets, moments };
            self.translator.translate(original, &mut inquiry, expression)
        });
    }
}

/// Answers the translator, and notes how far the answers hold.
struct Inquiry<'i, 'a> {
    view: &'i View<'i, 'a>,
    /// The size of the variable.
    size: Option<u64>,
    offsets: &'i mut Range<u32>,
    moments: &'i mut Range<u32>,
}

impl State for Inquiry<'_, '_> {
    fn local(&mut self, index: u32) -> Option<(Whereabouts, Address)> {
        let &View { track, frame, offset, moment, .. } = self.view;
        let original = frame.original.as_ref()?;
        let label = original.bindings.get(index, offset, self.offsets)? as usize;
        let whereabouts = match *frame.labels.get(label)? {
            Label::Lost => return None,
            Label::Value(it) => Whereabouts::Local(track.holdings.get(it, moment, self.moments)?),
            Label::Bits(bits) => Whereabouts::Constant(bits),
        };
        Some((whereabouts, original.addresses[label]))
    }

    fn in_frame(&mut self, distance: i64, out: &mut Vec<u8>) -> Option<Reach> {
        let base = self.view.base?;
        narrow(self.offsets, &base.offsets);
        narrow(self.moments, &base.moments);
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
