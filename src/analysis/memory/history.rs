//! The writes that lead up to the current instruction: a light form of memory SSA.
//!
//! Memory, globals and the GC heap each have a current [`Version`], and every write makes a new one
//! that points back to the last. A read walks back past the writes that cannot touch its place. Two
//! reads that stop at the same version see the same contents.

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

use super::place::{Place, reads_whole_value};
use crate::analysis::facts::Numbers;
use crate::analysis::{Cfg, Dominators, Loops, summaries};
use crate::ir::{Block, Const, Effects, Function, Imm, Module, Op, Type, Value};

/// A state of memory, of the globals or of the heap.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version(u32);
entity_impl!(Version);

/// The state before the function starts, and the only one that immutable fields have.
const INITIAL: Version = Version(0);

const CLASSES: [Effects; 3] = [Effects::READ_MEMORY, Effects::READ_GLOBAL, Effects::READ_HEAP];
const HEAP: usize = 2;

/// How many writes one read looks past.
const MAX_STEPS: u32 = 32;

/// What made a version.
#[derive(Clone, Copy)]
enum Event {
    Unknown,
    Store {
        previous: Version,
        place: Place,
        op: Op,
        value: Value,
    },
    Allocation {
        previous: Version,
        object: Value,
    },
    /// The predecessors of this block end in different versions.
    Merge(Block),
}

pub struct History<'a> {
    module: &'a Module,
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    events: PrimaryMap<Version, Event>,
    current: [Version; 3],
    at_exit: SecondaryMap<Block, [Version; 3]>,
    /// What the loop with each header can do.
    loop_effects: SecondaryMap<Block, Effects>,
}

impl<'a> History<'a> {
    pub fn new(
        module: &'a Module,
        func: &Function,
        cfg: &'a Cfg,
        dominators: &'a Dominators,
        loops: &Loops,
    ) -> Self {
        let mut events = PrimaryMap::with_capacity(func.value_count() / 4 + 1);
        events.push(Event::Unknown);
        let (current, loop_effects) = ([INITIAL; 3], loop_effects(module, func, cfg, loops));
        History {
            module,
            cfg,
            dominators,
            events,
            current,
            at_exit: func.block_map(current),
            loop_effects,
        }
    }

    /// Starts a block. All of its predecessors but those on back edges have been left.
    pub fn enter(&mut self, block: Block) {
        let incoming = self.cfg.incoming(block);
        let Some(first) = incoming.first() else { return };
        self.current = self.at_exit[first.from];
        if incoming.len() == 1 {
            return;
        }
        let merge = self.events.push(Event::Merge(block));
        for edge in self.cfg.forward_and_back(block)[0] {
            for (current, other) in self.current.iter_mut().zip(self.at_exit[edge.from]) {
                if *current != other {
                    *current = merge;
                }
            }
        }
        self.clobber(self.loop_effects[block]);
    }

    pub fn leave(&mut self, block: Block) {
        self.at_exit[block] = self.current;
    }

    /// Records that anything which `effects` may write has changed.
    pub fn clobber(&mut self, effects: Effects) {
        if effects.intersects(Effects::WRITES | Effects::ATOMIC) {
            let unknown = self.events.push(Event::Unknown);
            for (current, class) in self.current.iter_mut().zip(CLASSES) {
                if effects.clobbers(class) || effects.contains(Effects::ATOMIC) {
                    *current = unknown;
                }
            }
        }
    }

    pub fn store(&mut self, place: Place, op: Op, value: Value) {
        let current = &mut self.current[class_of(place)];
        *current = self.events.push(Event::Store { previous: *current, place, op, value });
    }

    pub fn allocate(&mut self, object: Value) {
        let current = &mut self.current[HEAP];
        *current = self.events.push(Event::Allocation { previous: *current, object });
    }

    /// A version since which `place` has certainly not changed: the oldest that is found quickly.
    #[inline]
    pub fn last_write(&self, func: &Function, place: Place) -> Version {
        if self.is_immutable(place) {
            return INITIAL;
        }
        self.walk_back(func, place, self.current[class_of(place)], INITIAL, &mut { MAX_STEPS })
    }

    fn is_immutable(&self, place: Place) -> bool {
        match place {
            Place::Field { ty, index, .. } => !self.module.types.fields(ty)[index as usize].mutable,
            Place::Element { ty, .. } => !self.module.types.fields(ty)[0].mutable,
            _ => false,
        }
    }

    /// Goes back from `version` while `place` stays the same, but no further than `goal`.
    /// Each level of recursion costs a step.
    fn walk_back(
        &self,
        func: &Function,
        place: Place,
        mut version: Version,
        goal: Version,
        steps: &mut u32,
    ) -> Version {
        while version != goal && *steps > 0 {
            *steps -= 1;
            version = match self.events[version] {
                Event::Store { previous, place: written, .. }
                    if !written.may_overlap(place, self.module, func) =>
                {
                    previous
                }
                Event::Allocation { previous, object } if !is_field_of(place, object) => previous,
                Event::Merge(block) => {
                    let at_exit = |block| self.at_exit[block][class_of(place)];
                    let fork = self.dominators.parent(block).map_or(INITIAL, at_exit);
                    let incoming = self.cfg.incoming(block);
                    let mut forward = self.cfg.forward_and_back(block)[0].iter();
                    if incoming.len() > *steps as usize
                        || !forward.all(|edge| {
                            self.walk_back(func, place, at_exit(edge.from), fork, steps) == fork
                        })
                    {
                        break;
                    }
                    fork
                }
                _ => break,
            };
        }
        version
    }

    /// Whether `version` was made by storing `value` to exactly `place`.
    pub fn is_store_of(&self, version: Version, place: Place, value: Value) -> bool {
        matches!(self.events[version], Event::Store { place: p, value: v, .. } if p == place && v == value)
    }

    /// What `load` reads from `place`, if the write that made `version` tells.
    #[inline]
    pub fn contents(
        &self,
        func: &mut Function,
        numbers: &Numbers,
        version: Version,
        load: Op,
        place: Place,
    ) -> Option<Value> {
        match (self.events[version], place) {
            (Event::Store { place: written, op, value, .. }, _) => {
                let position = written.position_of(place)?;
                if op.access_size() == load.access_size() && comes_back_intact(func, value, load) {
                    return Some(value);
                }
                let constant = func.as_const(value)?;
                Some(func.constant(self.read_from(constant, position, load, place)?))
            }
            (event, Place::Field { object, ty, index }) => {
                let is_unchanged = self.is_immutable(place)
                    || matches!(event, Event::Allocation { object: new, .. } if new == object);
                let initial = match func.op(object) {
                    Op::StructNew if is_unchanged => {
                        numbers.of(*func.args(object).get(index as usize)?)
                    }
                    Op::StructNewDefault if is_unchanged => {
                        let field = self.module.types.fields(ty)[index as usize];
                        func.constant(Const::zero(field.storage.unpacked())?)
                    }
                    _ => return None,
                };
                if reads_whole_value(load) {
                    return Some(initial);
                }
                let constant = func.as_const(initial)?;
                Some(func.constant(self.read_from(constant, 0, load, place)?))
            }
            _ => None,
        }
    }

    /// What `load` reads from `place`, which starts `position` bytes into a stored constant.
    fn read_from(&self, stored: Const, position: usize, load: Op, place: Place) -> Option<Const> {
        use Op::{ArrayGetS, I32Load8S, I32Load16S, I64Load8S, I64Load16S, I64Load32S, StructGetS};
        let packed = |imm| Some((self.module.packed_bits(imm)? as u8 / 8, Type::I32));
        let (size, ty) = match place {
            Place::Bytes { size, .. } => (size, result_type(load)?),
            Place::Field { ty, index, .. } => packed(Imm::Field(ty, index))?,
            Place::Element { ty, .. } => packed(Imm::Type(ty))?,
            Place::Global(_) => return None,
        };
        let spare = 128 - 8 * u32::from(size);
        let on_top = bits_of(stored)? >> (8 * position) << spare;
        let is_signed = matches!(
            load,
            I32Load8S | I32Load16S | I64Load8S | I64Load16S | I64Load32S | StructGetS | ArrayGetS
        );
        let bits = if is_signed { (on_top as i128 >> spare) as u128 } else { on_top >> spare };
        match ty {
            Type::I32 => Some(Const::I32(bits as i32)),
            Type::I64 => Some(Const::I64(bits as i64)),
            Type::F32 => Some(Const::F32(bits as u32)),
            Type::F64 => Some(Const::F64(bits as u64)),
            _ => None,
        }
    }
}

/// The bytes that storing a number writes, the first lowest.
fn bits_of(constant: Const) -> Option<u128> {
    match constant {
        Const::I32(number) => Some((number as u32).into()),
        Const::I64(number) => Some((number as u64).into()),
        Const::F32(bits) => Some(bits.into()),
        Const::F64(bits) => Some(bits.into()),
        Const::V128(bytes) => Some(u128::from_le_bytes(bytes)),
        _ => None,
    }
}

fn result_type(load: Op) -> Option<Type> {
    Some(load.signature()?.results.first()?.to_type(Type::NONE))
}

/// Whether `load` gives back `stored` after a store of the same size.
fn comes_back_intact(func: &Function, stored: Value, load: Op) -> bool {
    let ty = func.ty(stored);
    if reads_whole_value(load) {
        // Only memory can be read as another type.
        return result_type(load).is_none_or(|loaded| loaded == ty);
    }
    // A narrow load extends its result, which changes nothing if the value came from such a load.
    func.op(stored) == load && load.access_size().is_some() && ty != Type::V128
}

fn is_field_of(place: Place, new: Value) -> bool {
    matches!(place, Place::Field { object, .. } if object == new)
}

fn class_of(place: Place) -> usize {
    CLASSES.iter().position(|&class| class == place.read_effect()).unwrap_or(HEAP)
}

fn loop_effects(
    module: &Module,
    func: &Function,
    cfg: &Cfg,
    loops: &Loops,
) -> SecondaryMap<Block, Effects> {
    let mut effects = SecondaryMap::new();
    // A header comes after all of its loop in this order, so its sum is complete when passed on.
    for &block in cfg.reverse_postorder().iter().rev() {
        let Some(header) = loops.innermost(block) else { continue };
        let mut sum: Effects = effects[header];
        if sum != Effects::CALL {
            func[block].all_insts().for_each(|inst| sum |= module.effects(func, inst));
            sum = sum.without(summaries::LOCAL);
            effects[header] = sum;
        }
        if block == header
            && let Some(outer) = loops.parent(header)
        {
            effects[outer] |= sum;
        }
    }
    effects
}
