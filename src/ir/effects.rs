//! What an instruction can do besides computing its results: the one query that every pass asks.
//!
//! Instruction order is the only dependency between effects. Traps may swap with each other, but
//! never vanish or cross a write.

use std::ops::{BitOr, BitOrAssign};

use super::{Features, Function, Imm, Module, Op, Value};

/// A set of effects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Effects(u32);

/// Each class of state has a read bit, and a write bit this far above it.
const WRITE_SHIFT: u32 = 8;

/// Arrays up to this length are taken to fit in memory, as structs are.
pub(crate) const SMALL_ARRAY: u32 = 10_000;

#[allow(missing_docs)]
impl Effects {
    pub const PURE: Effects = Effects(0);

    pub const READ_MEMORY: Effects = Effects(1 << 0);
    pub const READ_GLOBAL: Effects = Effects(1 << 1);
    pub const READ_TABLE: Effects = Effects(1 << 2);
    /// Reads a mutable field of a struct or an array.
    pub const READ_HEAP: Effects = Effects(1 << 3);
    pub const READ_SEGMENT: Effects = Effects(1 << 4);
    pub const READ_VAR: Effects = Effects(1 << 5);
    pub const READS: Effects = Effects((1 << 6) - 1);

    pub const WRITE_MEMORY: Effects = Self::READ_MEMORY.as_writes();
    pub const WRITE_GLOBAL: Effects = Self::READ_GLOBAL.as_writes();
    pub const WRITE_TABLE: Effects = Self::READ_TABLE.as_writes();
    pub const WRITE_HEAP: Effects = Self::READ_HEAP.as_writes();
    pub const WRITE_SEGMENT: Effects = Self::READ_SEGMENT.as_writes();
    pub const WRITE_VAR: Effects = Self::READ_VAR.as_writes();
    pub const WRITES: Effects = Self::READS.as_writes();

    pub const TRAP: Effects = Effects(1 << 16);
    pub const THROW: Effects = Effects(1 << 17);
    /// May never finish.
    pub const DIVERGE: Effects = Effects(1 << 18);
    /// Synchronises with other threads, or touches memory that they share.
    pub const ATOMIC: Effects = Effects(1 << 19);
    /// Makes an object with an identity: removable, but two are never the same.
    pub const ALLOCATE: Effects = Effects(1 << 20);
    /// Belongs at the start of its block: never moved, copied or removed on its own.
    pub const PINNED: Effects = Effects(1 << 21);
    /// Chooses where control goes next.
    pub const CONTROL: Effects = Effects(1 << 22);

    pub const LOAD: Effects = Self::READ_MEMORY.union(Self::TRAP);
    pub const STORE: Effects = Self::WRITE_MEMORY.union(Self::TRAP);
    /// Other threads may act at an atomic access, and a wait may last for ever.
    pub const ATOMIC_ACCESS: Effects =
        Self::LOAD.union(Self::STORE).union(Self::ATOMIC).union(Self::DIVERGE);
    /// All that an unknown function can do.
    pub const CALL: Effects = Self::READS
        .union(Self::WRITES)
        .without(Self::READ_VAR.union(Self::WRITE_VAR))
        .union(Self::ATOMIC_ACCESS)
        .union(Self::THROW)
        .union(Self::ALLOCATE);
}

impl Effects {
    /// Where threads share more than memory, they may change any state at an atomic access.
    pub(crate) const BARRIER: Effects = Self::CALL.without(Self::THROW.union(Self::ALLOCATE));

    const fn as_writes(self) -> Effects {
        Effects((self.0 & Self::READS.0) << WRITE_SHIFT)
    }

    /// The effects in either set.
    pub const fn union(self, other: Effects) -> Effects {
        Effects(self.0 | other.0)
    }

    /// This set less all of `other`.
    pub const fn without(self, other: Effects) -> Effects {
        Effects(self.0 & !other.0)
    }

    /// Whether all of `other` is in this set.
    #[inline]
    pub const fn contains(self, other: Effects) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether any of `other` is in this set.
    #[inline]
    pub const fn intersects(self, other: Effects) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether the results depend on the operands alone, and nothing else happens.
    #[inline]
    pub const fn is_pure(self) -> bool {
        self.0 == 0
    }

    /// Whether the instruction can go once its results are unused, or run where it did not before.
    #[inline]
    pub const fn is_erasable(self) -> bool {
        self.without(Self::READS.union(Self::ALLOCATE)).is_pure()
    }

    /// Whether this writes state that `other` reads or writes.
    #[inline]
    pub const fn clobbers(self, other: Effects) -> bool {
        self.0 & Self::WRITES.0 & (other.0 | other.as_writes().0) != 0
    }

    /// Whether two neighbouring instructions with these effects may change places.
    #[inline]
    pub const fn commutes_with(self, other: Effects) -> bool {
        !self.must_stay_beside(other) && !other.must_stay_beside(self)
    }

    #[inline]
    const fn must_stay_beside(self, other: Effects) -> bool {
        let leaves = Self::THROW.union(Self::DIVERGE).union(Self::CONTROL);
        self.clobbers(other)
            || self.contains(Self::PINNED)
            || self.contains(Self::ATOMIC) && other.contains(Self::ATOMIC)
            || self.contains(Self::TRAP) && other.intersects(Self::WRITES.without(Self::WRITE_VAR))
            || self.intersects(leaves) && !other.is_erasable()
    }
}

impl BitOr for Effects {
    type Output = Effects;
    fn bitor(self, other: Effects) -> Effects {
        self.union(other)
    }
}

impl BitOrAssign for Effects {
    fn bitor_assign(&mut self, other: Effects) {
        self.0 |= other.0;
    }
}

impl Module {
    /// What `inst` can do, given its operands, the module's declarations and its callee's summary.
    #[inline]
    pub fn effects(&self, func: &Function, inst: Value) -> Effects {
        let most = func.op(inst).effects();
        if most.is_pure() {
            return most;
        }
        let refined = self.refine_effects(func, inst, most);
        if self.features.contains(Features::SHARED_EVERYTHING_THREADS) {
            return refined | self.effects_of_sharing(func, inst, refined);
        }
        refined
    }

    /// A plain access to what is shared is treated as one to a shared memory is.
    #[cold]
    fn effects_of_sharing(&self, func: &Function, inst: Value, own: Effects) -> Effects {
        if func.op(inst).feature() == Features::THREADS {
            Effects::BARRIER
        } else if own.intersects(Effects::READS | Effects::WRITES)
            && self.names_shared(func.imm(inst))
        {
            Effects::ATOMIC
        } else {
            Effects::PURE
        }
    }

    /// Whether two neighbouring instructions may change places, leaving aside each other's results.
    pub fn commute(&self, func: &Function, a: Value, b: Value) -> bool {
        if let (Imm::Global(a), Imm::Global(b)) = (func.imm(a), func.imm(b)) {
            // Two imports may be one global.
            if a != b && (self.globals[a].import.is_none() || self.globals[b].import.is_none()) {
                return true;
            }
        }
        self.effects(func, a).commutes_with(self.effects(func, b))
    }

    fn refine_effects(&self, func: &Function, inst: Value, most: Effects) -> Effects {
        let unless = |ruled_out: bool, effect| if ruled_out { effect } else { Effects::PURE };
        let non_null = |index| func.ty(func.arg(inst, index)).is_non_null();
        let operand = |index| func.as_int(func.arg(inst, index));
        let shared = |memory| most | unless(self.memories[memory].shared, Effects::ATOMIC);
        let immutable = |ty, field: u32| !self.types.fields(ty)[field as usize].mutable;
        let safe = |cannot_trap: bool| most.without(unless(cannot_trap, Effects::TRAP));
        match (func.op(inst), func.imm(inst)) {
            (_, Imm::MemArg(access) | Imm::MemLane(access, _)) => shared(access.memory),
            (_, Imm::Memory(memory) | Imm::MemoryData(memory, _)) => shared(memory),
            (_, Imm::MemoryPair(to, from)) => shared(to) | shared(from),
            (_, Imm::Func(callee)) => self.funcs[callee].effects,
            (Op::GlobalGet, Imm::Global(global)) => unless(self.globals[global].mutable, most),
            (Op::I32DivS | Op::I64DivS, _) => safe(operand(1).is_some_and(|n| n != 0 && n != -1)),
            (op, _) if op.is_division() => safe(operand(1).is_some_and(|n| n != 0)),
            (_, Imm::Field(ty, field)) => {
                safe(non_null(0)).without(unless(immutable(ty, field), Effects::READ_HEAP))
            }
            (Op::ArrayGet | Op::ArrayGetS | Op::ArrayGetU, Imm::Type(ty)) => {
                most.without(unless(immutable(ty, 0), Effects::READ_HEAP))
            }
            (Op::ArrayNew | Op::ArrayNewDefault, _) => {
                let length = operand(func.args(inst).len() - 1);
                safe(length.is_some_and(|length| length as u32 <= SMALL_ARRAY))
            }
            (Op::RefAsNonNull | Op::ArrayLen | Op::I31GetS | Op::I31GetU | Op::RefGetDesc, _) => {
                safe(non_null(0))
            }
            (Op::StructNewDesc | Op::StructNewDefaultDesc, _) => {
                safe(non_null(func.args(inst).len() - 1))
            }
            _ => most,
        }
    }
}
