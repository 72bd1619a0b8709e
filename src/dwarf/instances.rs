//! The scopes and lines of one body of the output.
//!
//! Each stop is in the input's innermost scope at its offset, in one frame. A frame's outermost scope
//! hangs in the scope of the call that it stands for. Linear in stops times the depth of the tree.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::MAX_DEPTH;
use super::expression::Globals;
use super::routines::{Routine, Routines};
use super::units::Line;
use super::variables::{self, LocationList};
use crate::ir::range_map::Finger;
use crate::ir::trail::Site;
use crate::lower::track::{Kind, Track};

/// A scope of the input, in one frame.
pub struct Node {
    pub parent: Option<usize>,
    depth: usize,
    pub frame: usize,
    /// Whether that frame's code runs for other functions too.
    pub is_shared: bool,
    /// The body in the input, and which of its scopes.
    pub body: usize,
    pub scope: usize,
    /// For the outermost scope of an inlined frame: where it was called.
    pub call: Line,
    pub ranges: Vec<Range<u32>>,
    /// For each of the scope's variables, unless none has any.
    pub locations: Vec<LocationList>,
}

/// A row of the output's line table.
pub struct Row {
    pub address: u32,
    pub line: Line,
    pub is_statement: bool,
    pub ends_prologue: bool,
}

pub struct Instance {
    /// The unit that describes it.
    pub unit: usize,
    pub addresses: Range<u32>,
    /// Whether this is the input's function itself, and not one that a pass made of its code.
    pub is_original: bool,
    /// Parents come first, so the first is the function.
    pub nodes: Vec<Node>,
    pub rows: Vec<Row>,
    pub frame_base: LocationList,
}

impl Instance {
    /// Nothing if the input's DWARF knows of none of its code.
    pub fn new(
        routines: &Routines<'_>,
        globals: &Globals,
        track: &Track,
        addresses: Range<u32>,
    ) -> Option<Instance> {
        let indices = track.frames.iter().map(|frame| Some(frame.original.as_ref()?.index));
        let mut indices = Vec::from_iter(indices);
        indices.resize(indices.len().max(1), None);
        indices[0] = indices[0].or(track.origin);
        let bodies = Vec::from_iter(indices.iter().map(|&index| routines.input.body_of(index?)));
        let home = bodies[0]?;
        let unit = bodies.iter().find_map(|&body| routines.of_body[body?].unit())?;

        let mut tree =
            Tree { routines, track, bodies, nodes: Vec::new(), found: Default::default() };
        tree.add(None, 0, home, 0, Line::default());
        let first = addresses.end - track.length;
        let ends = track.stops.iter().skip(1).map(|next| next.start).chain([track.length]);
        // Stops in a row are mostly in one scope.
        let (mut frame, mut offsets, mut node) = (0, 0..0, None);
        let spans = Vec::from_iter(track.stops.iter().zip(ends).map(|(stop, end)| {
            if stop.site.frame != frame || !offsets.contains(&stop.site.offset) {
                (frame, offsets) = (stop.site.frame, 0..0);
                node = tree.node_of(stop.site, &mut offsets);
            }
            (first + stop.start..first + end, node)
        }));
        for run in spans.chunk_by(|a, b| a.1 == b.1) {
            let mut next = run[0].1;
            while let Some(node) = next {
                extend(&mut tree.nodes[node].ranges, run[0].0.start..run[run.len() - 1].0.end);
                next = tree.nodes[node].parent;
            }
        }
        tree.nodes[0].ranges = vec![addresses.clone()];

        let rows = tree.rows(&routines.of_body[home], addresses.start, &spans);
        let (nodes, frame_base) = (tree.nodes, LocationList::default());
        let is_original = indices[0] == track.origin;
        let mut instance = Instance { unit, addresses, is_original, nodes, rows, frame_base };
        // Shared code computes with what its callers pass, and so not with one caller's variables.
        if is_original {
            variables::locate(routines, globals, track, &spans, &mut instance);
        }
        Some(instance)
    }
}

fn extend(ranges: &mut Vec<Range<u32>>, span: Range<u32>) {
    match ranges.last_mut() {
        Some(last) if last.end == span.start => last.end = span.end,
        _ => ranges.extend((!span.is_empty()).then_some(span)),
    }
}

/// The addresses of a stop, and its innermost scope if it has a position.
pub type Span = (Range<u32>, Option<usize>);

struct Tree<'t, 'a> {
    routines: &'t Routines<'a>,
    track: &'t Track,
    /// The input's body behind each frame.
    bodies: Vec<Option<usize>>,
    nodes: Vec<Node>,
    /// The node for a frame and a scope.
    found: FxHashMap<(usize, usize), usize>,
}

impl<'t, 'a> Tree<'t, 'a> {
    /// The function and the address of a site, unless it has lost track of its frame.
    fn locate(&self, site: Site) -> Option<(&'t Routine<'a>, u32)> {
        let routine = &self.routines.of_body[self.bodies[site.frame as usize]?];
        let address = site.offset.checked_sub(self.routines.input.code.start)?;
        routine.addresses.contains(&address).then_some((routine, address))
    }

    fn line_of(&self, site: Site, finger: &mut Finger) -> Line {
        self.locate(site).map_or(Line::default(), |(routine, at)| routine.line_at(at, finger))
    }

    /// The frame and the scope of a site. Narrows `around` to offsets that have the same.
    fn key_of(&self, site: Site, around: &mut Range<u32>) -> (usize, usize) {
        let scope = self.locate(site).and_then(|it| it.0.innermost.get((), site.offset, around));
        (site.frame as usize, scope.unwrap_or(0))
    }

    fn add(&mut self, parent: Option<usize>, frame: usize, body: usize, scope: usize, call: Line) {
        let depth = parent.map_or(0, |parent| self.nodes[parent].depth + 1);
        let (ranges, locations) = Default::default();
        self.found.insert((frame, scope), self.nodes.len());
        let is_shared = self.track.frames.get(frame).is_some_and(|frame| frame.is_shared);
        self.nodes.push(Node {
            parent,
            depth,
            frame,
            is_shared,
            body,
            scope,
            call,
            ranges,
            locations,
        });
    }

    /// The innermost scope of a site, which is added with those around it. If the site has a position,
    /// `around` becomes offsets that have the same answer.
    fn node_of(&mut self, site: Site, around: &mut Range<u32>) -> Option<usize> {
        let Range { start, end } = self.locate(site)?.0.addresses;
        *around = self.routines.input.code.offsets(start.into()..end.into());
        let (mut key, mut missing) = (self.key_of(site, around), Vec::new());
        let mut node = loop {
            if let Some(&node) = self.found.get(&key) {
                break node;
            }
            let (frame, scope) = key;
            let mut call = Line::default();
            if let Some(body) = self.bodies[frame].filter(|_| scope != 0) {
                key.1 = self.routines.of_body[body].scopes[scope].parent;
            } else {
                let site = self.track.frames[frame].call?;
                (key, call) =
                    (self.key_of(site, &mut (0..0)), self.line_of(site, &mut Finger::default()));
            }
            missing.push((frame, scope, call));
            if missing.len() > MAX_DEPTH {
                return None;
            }
        };
        if self.nodes[node].depth + missing.len() > MAX_DEPTH {
            return None;
        }
        for (frame, scope, call) in missing.into_iter().rev() {
            // A frame of a function that a pass made has nothing to show.
            let Some(body) = self.bodies[frame] else { continue };
            self.add(Some(node), frame, body, scope, call);
            node = self.nodes.len() - 1;
        }
        Some(node)
    }

    /// The input marks a statement at its first push, which SSA does not keep. So a statement starts
    /// wherever an action is on another line than the one before.
    fn rows(&self, home: &Routine<'_>, start: u32, spans: &[Span]) -> Vec<Row> {
        let finger = &mut Finger::default();
        let line = home.line_at(home.addresses.start, finger);
        let mut rows = vec![Row { address: start, line, is_statement: true, ends_prologue: false }];
        let mut prologue_end =
            home.rows.map(|rows| rows.prologue_end + self.routines.input.code.start);
        let mut statement = None;
        for (stop, (span, node)) in self.track.stops.iter().zip(spans) {
            let line = node.map_or(Line::default(), |_| self.line_of(stop.site, finger));
            let is_action = stop.kind == Kind::Action && line.line != 0;
            let place = (stop.site.frame, line.without_column());
            let is_past = |end: &mut u32| stop.site.frame != 0 || stop.site.offset >= *end;
            let ends_prologue = is_action && prologue_end.take_if(is_past).is_some();
            let is_statement =
                is_action && statement.replace(place) != Some(place) || ends_prologue;
            if is_statement || line != rows[rows.len() - 1].line {
                rows.push(Row { address: span.start, line, is_statement, ends_prologue });
            }
        }
        rows
    }
}
