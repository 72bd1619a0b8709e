//! The state of each value, and what depends on it.
//!
//! Most values are [`Lattice::Any`] at once and never change again. Only the others get a cell, and only
//! what is computed from those is recorded, which spares building use lists.

use cranelift_entity::SecondaryMap;

use super::Lattice;
use crate::analysis::EdgeRef;
use crate::ir::{Block, Function, Value};

/// How often a value may change before it is given up. This is the height of the lattice.
const MOST_CHANGES: u8 = 10;

/// A state in four bytes: one of these two, or an index into [`Cells::cells`].
const NONE: u32 = u32::MAX;
const ANY: u32 = u32::MAX - 1;

struct Cell {
    value: Value,
    state: Lattice,
    /// The head of its list in [`Cells::watchers`].
    watchers: u32,
    /// How often it has changed after something had read it.
    changes: u8,
    is_pending: bool,
}

/// What must be looked at again when a value changes.
#[derive(Clone, Copy)]
pub enum Watcher {
    /// The argument at this position of an edge.
    Argument(EdgeRef, u32),
    /// A `receive` that it is delivered to.
    Receive(Value),
    Inst(Block, Value),
    /// An instruction that the solver has delegated.
    Question(Block, Value),
    /// A block that it stops, or whose branch it decides.
    Block(Block),
}

pub struct Cells {
    states: SecondaryMap<Value, u32>,
    cells: Vec<Cell>,
    /// Linked lists: each entry holds the index of the next, or [`NONE`].
    watchers: Vec<(Watcher, u32)>,
    /// The cells that have changed.
    pending: Vec<u32>,
    /// What is left of the list that is being told.
    telling: u32,
    pub most_changes: u8,
}

impl Cells {
    pub fn new(func: &Function) -> Cells {
        let (cells, watchers, pending) = Default::default();
        Cells {
            states: func.value_map(NONE),
            cells,
            watchers,
            pending,
            telling: NONE,
            most_changes: MOST_CHANGES,
        }
    }

    /// The state of a value. A literal has none.
    #[inline]
    pub fn get(&self, value: Value) -> Lattice {
        match self.states[value] {
            NONE => Lattice::None,
            ANY => Lattice::Any,
            cell => self.cells[cell as usize].state,
        }
    }

    #[inline]
    pub fn is_none(&self, value: Value) -> bool {
        self.states[value] == NONE
    }

    #[inline]
    pub fn is_any(&self, value: Value) -> bool {
        self.states[value] == ANY
    }

    /// Whether `value` has changed since it was first read.
    pub fn has_changed(&self, value: Value) -> bool {
        self.cells.get(self.states[value] as usize).is_some_and(|cell| cell.changes > 0)
    }

    /// The values of which something is or was known.
    pub fn known(&self) -> impl Iterator<Item = (Value, Lattice)> {
        self.cells.iter().map(|cell| (cell.value, cell.state))
    }

    /// Makes `value` [`Lattice::Any`].
    #[inline]
    pub fn give_up(&mut self, value: Value) {
        match self.states[value] {
            NONE | ANY => self.states[value] = ANY,
            _ => self.lower(value, Lattice::Any),
        }
    }

    /// Joins `to` into the state of `value`.
    pub fn lower(&mut self, value: Value, to: Lattice) {
        match (self.states[value], to) {
            (ANY, _) | (_, Lattice::None) => {}
            (NONE, Lattice::Any) => self.states[value] = ANY,
            (NONE, state) => {
                self.states[value] = self.cells.len() as u32;
                self.cells.push(Cell {
                    value,
                    state,
                    watchers: NONE,
                    changes: 0,
                    is_pending: false,
                });
            }
            (index, _) => {
                let cell = &mut self.cells[index as usize];
                let joined = cell.state.join(to);
                if joined == cell.state {
                    return;
                }
                if cell.watchers != NONE && !std::mem::replace(&mut cell.is_pending, true) {
                    cell.changes += 1;
                    self.pending.push(index);
                }
                cell.state = if cell.changes < self.most_changes { joined } else { Lattice::Any };
                if matches!(cell.state, Lattice::Any) {
                    self.states[value] = ANY;
                }
            }
        }
    }

    /// Has `watcher` told of every change to `value` from now on.
    #[inline]
    pub fn watch(&mut self, value: Value, watcher: Watcher) {
        if let Some(cell) = self.cells.get_mut(self.states[value] as usize) {
            self.watchers.push((watcher, cell.watchers));
            cell.watchers = self.watchers.len() as u32 - 1;
        }
    }

    /// The next watcher that has yet to hear of a change.
    #[inline]
    pub fn next_watcher(&mut self) -> Option<Watcher> {
        if self.telling == NONE {
            let cell = &mut self.cells[self.pending.pop()? as usize];
            (cell.is_pending, self.telling) = (false, cell.watchers);
        }
        let (watcher, next) = self.watchers[self.telling as usize];
        self.telling = next;
        Some(watcher)
    }
}
