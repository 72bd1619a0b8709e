//! What can be in each place outside of function bodies, and who must hear when that grows.
//!
//! A cell passes its state on along its edges. To read or write a part of many sites at once there are
//! cells for aligned blocks of sites, made on demand, as in a segment tree: a block that is read takes from
//! its pieces, and one that is written gives to them.

use std::collections::VecDeque;

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use super::sites::{FIRST_PARAM, LENGTH, Sites};
use crate::ir::{Block, Composite, FuncId, Function, Module, ModuleEntity, Space, Value};
use crate::passes::function::sccp::{Lattice, Objects};

/// A block has `1 << PIECES_LOG2` pieces.
const PIECES_LOG2: u32 = 3;

/// How often a range that code writes may grow, once it has been passed on, before it is widened. The
/// numbers of classes come in one by one, and a range of them is worth waiting for.
const PLAIN_JOINS: u8 = 16;

/// How often a cell passes on a change before it is given up.
const MOST_CHANGES: u8 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell(u32);
entity_impl!(Cell);

/// An instruction or a parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Reader {
    pub func: FuncId,
    pub block: Block,
    pub value: Value,
}

impl Reader {
    /// What waits for the first call of a function.
    pub fn of_call(id: FuncId, func: &Function) -> Reader {
        Reader { func: id, block: func.entry(), value: func[func.entry()].terminator.inst }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Read,
    Write,
}

struct Data {
    state: Lattice,
    edges: Vec<Cell>,
    /// Those that have read it since it last changed.
    readers: Vec<Reader>,
    changes: u8,
    is_pending: bool,
}

pub struct Store {
    cells: PrimaryMap<Cell, Data>,
    /// The cell of the first part of each site.
    first_parts: Vec<usize>,
    /// By space, the first cell of each global, table, element segment and tag.
    entities: Vec<Vec<usize>>,
    /// The cells for several sites, by those, the part and the direction.
    shared: FxHashMap<(Objects, usize, Direction), Cell>,
    pending: VecDeque<Cell>,
    pub work: usize,
}

impl Store {
    /// All the references that the host can have.
    pub const HOST: Cell = Cell(0);

    pub fn new(module: &Module, sites: &Sites) -> Store {
        let mut count = 1;
        let mut reserve = |cells: usize| {
            count += cells;
            count - cells
        };
        let parts = |ty: Option<_>| match ty.map(|ty| &module.types[ty].composite) {
            Some(Composite::Struct(fields)) => fields.len(),
            Some(Composite::Func(func)) => FIRST_PARAM + func.params.len() + func.results.len(),
            // One of the host's own may be an array.
            Some(Composite::Array(_)) | None => LENGTH + 1,
        };
        let first_parts = sites.all.iter().map(|site| reserve(parts(site.ty))).collect();
        let mut entities = vec![Vec::new(); Space::ALL.len()];
        for space in [Space::Global, Space::Table, Space::Elem] {
            entities[space as usize] = (0..module.count(space)).map(|_| reserve(1)).collect();
        }
        let payloads = module.tags.values().map(|tag| module.types.func(tag.ty).params.len());
        entities[Space::Tag as usize] = payloads.map(&mut reserve).collect();
        let (cells, shared, pending) = Default::default();
        let mut store = Store { cells, first_parts, entities, shared, pending, work: 0 };
        (0..count).for_each(|_| _ = store.add());
        store
    }

    pub fn size(&self) -> usize {
        self.cells.len()
    }

    fn add(&mut self) -> Cell {
        let (edges, readers) = Default::default();
        self.cells.push(Data {
            state: Lattice::None,
            edges,
            readers,
            changes: 0,
            is_pending: false,
        })
    }

    pub fn part(&self, site: u32, part: usize) -> Cell {
        Cell::new(self.first_parts[site as usize] + part)
    }

    /// What a global, a table or a segment holds, or one of the values that a tag carries.
    pub fn entity<E: ModuleEntity>(&self, id: E, index: usize) -> Cell {
        Cell::new(self.entities[E::SPACE as usize][id.index()] + index)
    }

    /// The cell through which to read or write a part that all of `objects` have.
    pub fn parts(&mut self, objects: Objects, part: usize, direction: Direction) -> Cell {
        if let Some(site) = objects.only() {
            return self.part(site, part);
        }
        let key = (objects.with_null(false), part, direction);
        if let Some(&cell) = self.shared.get(&key) {
            return cell;
        }
        let cell = self.add();
        self.shared.insert(key, cell);
        let total: usize = objects.runs().map(|run| run.len()).sum();
        for mut run in objects.runs() {
            while !run.is_empty() {
                // The largest block that starts here and fits, short of the whole. This bounds the recursion.
                let room = run.len().min(total - 1).ilog2().min(run.start.trailing_zeros());
                let end = run.start + (1 << (room - room % PIECES_LOG2));
                let piece = self.parts(Objects::of(run.start..end), part, direction);
                match direction {
                    Direction::Read => self.connect(piece, cell),
                    Direction::Write => self.connect(cell, piece),
                }
                run.start = end;
            }
        }
        cell
    }

    /// Makes `to` hold all that `from` ever does.
    pub fn connect(&mut self, from: Cell, to: Cell) {
        self.cells[from].edges.push(to);
        self.join(to, self.cells[from].state);
    }

    pub fn state(&self, cell: Cell) -> Lattice {
        self.cells[cell].state
    }

    /// The state of `cell`. `reader` will be told of its next change.
    pub fn read(&mut self, cell: Cell, reader: Reader) -> Lattice {
        let data = &mut self.cells[cell];
        if data.state != Lattice::Any && data.readers.last() != Some(&reader) {
            data.readers.push(reader);
        }
        data.state
    }

    /// Adds what code has computed, which may go on growing.
    pub fn write(&mut self, cell: Cell, state: Lattice) {
        let data = &self.cells[cell];
        let keeps_growing = data.changes > PLAIN_JOINS && matches!(data.state, Lattice::Int(..));
        self.join(cell, if keeps_growing { data.state.widen(state, &[0]) } else { state });
    }

    fn join(&mut self, cell: Cell, state: Lattice) {
        self.work += 1;
        let data = &mut self.cells[cell];
        let joined = data.state.join(state);
        if joined == data.state {
            return;
        }
        let is_heard = !data.edges.is_empty() || !data.readers.is_empty();
        if is_heard && !std::mem::replace(&mut data.is_pending, true) {
            data.changes += 1;
            self.pending.push_back(cell);
        }
        data.state = if data.changes < MOST_CHANGES { joined } else { Lattice::Any };
    }

    /// Passes on all changes, and returns the readers that must hear of them.
    pub fn settle(&mut self) -> Vec<Reader> {
        let mut told = Vec::new();
        while let Some(cell) = self.pending.pop_front() {
            self.cells[cell].is_pending = false;
            told.append(&mut self.cells[cell].readers);
            for index in 0..self.cells[cell].edges.len() {
                self.join(self.cells[cell].edges[index], self.cells[cell].state);
            }
        }
        told
    }
}
