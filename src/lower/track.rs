//! Describes an encoded body for a debugger: where each stretch of it came from, and what it sees.
//!
//! Each instruction or branch makes a [`Stop`] with the pushes before it and the write after it. No
//! local changes until that write has run, so one *moment* describes the whole stop.

use super::code::{Construct, Step, Structured};
use crate::ir::range_map::RangeMap;
use crate::ir::trail::{Frame, Site};
use crate::ir::{Function, Op, Value};

/// A stretch of code, which lasts until the next one starts.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    /// An offset from the first instruction.
    pub start: u32,
    pub kind: Kind,
    /// The instruction that it belongs to.
    pub(super) inst: Option<Value>,
    pub site: Site,
    /// When it runs, as [`Track::holdings`] counts. Absent if it shows no variables.
    pub moment: Option<u32>,
    /// Whether it is on the same side of every write to memory as it was in the input.
    pub in_order: bool,
    pub is_write: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An instruction or a branch.
    Action,
    /// Moves between locals, on the way to an action or after one.
    Moves,
    /// The `end` of constructs, which does nothing.
    Idle,
}

/// What debug information needs to know of a body in the output.
#[derive(Debug, Default)]
pub struct Track {
    /// The function's index in the input.
    pub origin: Option<u32>,
    /// The length of the instructions.
    pub length: u32,
    /// Empty if nothing in it came from the input.
    pub frames: Vec<Frame>,
    pub stops: Vec<Stop>,
    /// The local that holds each labelled value at a moment.
    pub holdings: RangeMap<Value, u32>,
}

impl Track {
    pub(super) fn new(func: &Function, code: &Structured, offsets: &[u32], length: u32) -> Track {
        let stops = Vec::with_capacity(code.steps.len() / 2);
        let mut cutter = Cutter { stops, ..Cutter::default() };
        for (&step, &offset) in code.steps.iter().zip(offsets) {
            cutter.step(func, code, step, offset);
        }
        cutter.step(func, code, Step::End, length - 1);
        let mut stops = cutter.stops;
        for stop in &mut stops {
            let Some(inst) = stop.inst else { continue };
            stop.site = func.site(func.position(inst));
            stop.is_write = stop.kind == Kind::Action && func.is_write(inst);
        }
        // The labels are read only now, since even structuring redefines values.
        Track { length, frames: func.frames(), stops, ..Track::default() }
    }
}

/// Cuts the steps into stops.
#[derive(Default)]
struct Cutter {
    stops: Vec<Stop>,
    /// The stops from here on are moves that wait for the next action.
    placed: usize,
    /// Where the pushes start that are in no stop yet.
    pushes: Option<u32>,
    /// The latest action, unless control can get here without it.
    latest: Option<Value>,
    /// Whether the step before was that action.
    is_adjacent: bool,
}

impl Cutter {
    fn step(&mut self, func: &Function, code: &Structured, step: Step, offset: u32) {
        if matches!(step, Step::Hint(_)) {
            return;
        }
        let is_adjacent = std::mem::take(&mut self.is_adjacent);
        if let Some(inst) = code.cause(func, step) {
            let start = self.pushes.take().unwrap_or(offset);
            self.add(start, Kind::Action);
            (self.latest, self.is_adjacent) = (Some(inst), true);
            return self.place();
        }
        match step {
            Step::Set(_) | Step::Tee(_) | Step::Drop if is_adjacent => {}
            Step::Set(_)
            | Step::Tee(_)
            | Step::Drop
            | Step::Plain(Op::Unreachable)
            | Step::BrOut(_) => {
                let start = self.pushes.take().unwrap_or(offset);
                self.add(start, Kind::Moves);
            }
            Step::Open(scope) if code.scopes[scope].construct != Construct::Loop => self.flush(),
            Step::Open(_) | Step::Else | Step::Catch { .. } | Step::End | Step::Delegate(_) => {
                self.flush();
                self.place();
                self.latest = None;
                // Engines stop at no other piece of structure. It stays on the line before, since a
                // breakpoint there would miss the branches to it.
                if matches!(step, Step::End | Step::Delegate(_)) && !is_adjacent {
                    let inst = self.stops.last().and_then(|stop| stop.inst);
                    self.add(offset, Kind::Idle);
                    self.stops[self.placed..].iter_mut().for_each(|stop| stop.inst = inst);
                    self.placed = self.stops.len();
                }
            }
            _ => _ = self.pushes.get_or_insert(offset),
        }
    }

    fn add(&mut self, start: u32, kind: Kind) {
        let (site, moment) = (Site::default(), None);
        let stop = Stop { start, kind, inst: None, site, moment, in_order: true, is_write: false };
        self.stops.push(stop);
    }

    fn flush(&mut self) {
        if let Some(start) = self.pushes.take() {
            self.add(start, Kind::Moves);
        }
    }

    /// Gives the waiting stops to the latest action.
    fn place(&mut self) {
        self.stops[self.placed..].iter_mut().for_each(|stop| stop.inst = self.latest);
        self.placed = self.stops.len();
    }
}
