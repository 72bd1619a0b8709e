//! The one cost model: what code takes in bytes, what those come to once compressed, and what each
//! goal gives for time.

pub mod compression;

mod size;

pub use self::size::{Bits, Size};
use super::Frequency;
use crate::ir::{Const, Function, Imm, Op, Value};

/// A size, or a difference of sizes.
pub type Bytes = i64;

/// How many indices fit in one byte.
pub const SHORT_INDICES: usize = 128;

/// An operator with no immediate.
pub const OPERATOR: Bytes = 1;
/// A `local.get`, `local.set` or `local.tee`, or a `global.get`, with a short index.
pub const LOCAL: Bytes = 2;
/// A `br` or a `br_if`.
pub const BRANCH: Bytes = 2;
/// `block`, its type and its `end`: what a block with several predecessors needs.
pub const LABEL: Bytes = 3;
/// A call, in a module with more functions than short indices.
pub const CALL: Bytes = 3;
/// What a `select` of references adds to spell out their type.
pub const SELECT_TYPE: Bytes = 2;
/// An instruction with its usual share of constants and local accesses.
pub const TYPICAL_INSTRUCTION: Bytes = 5;
/// A body's count of local declarations, and its `end`.
pub const BODY: Bytes = 2;
/// What a function takes besides its code: [`BODY`], its length and its type index.
pub const FUNCTION: Bytes = BODY + 2;
/// A function type of a few parameters.
pub const SIGNATURE: Bytes = 6;
/// A global's type, its mutability and the `end` of its initialiser.
pub const GLOBAL: Bytes = 3;

/// The length of an unsigned LEB128.
#[inline]
pub fn unsigned(number: u64) -> Bytes {
    (u64::BITS - (number | 1).leading_zeros()).div_ceil(7).into()
}

/// The length of a signed LEB128.
#[inline]
pub fn signed(number: i64) -> Bytes {
    (i64::BITS + 1 - (number ^ (number >> 63)).leading_zeros()).div_ceil(7).into()
}

/// Pushing a constant.
#[inline]
pub fn constant(constant: Const) -> Bytes {
    OPERATOR
        + match constant {
            Const::I32(number) => signed(number.into()),
            Const::I64(number) => signed(number),
            Const::F32(_) => 4,
            Const::F64(_) => 8,
            Const::V128(_) => 17,
            Const::Null(_) => 1,
            Const::Func(func, _) => unsigned(func.as_u32().into()),
            Const::Undef(_) => self::constant(constant.defined()) - OPERATOR,
        }
}

/// An operator, and the `i32` constant that it takes.
pub fn with_constant(number: i32) -> Bytes {
    OPERATOR + constant(Const::I32(number))
}

/// An operator without its operands or edges. Indices count as they are numbered now.
pub fn operator(op: Op, imm: Imm) -> Bytes {
    let opcode = match *op.encoding() {
        [_, code] => OPERATOR + unsigned(code.into()),
        _ if matches!(op, Op::Receive | Op::Jump) => 0,
        _ => OPERATOR,
    };
    opcode
        + match imm {
            Imm::None | Imm::Index(_) => 0,
            Imm::MemArg(access) => 1 + unsigned(access.offset),
            Imm::MemLane(access, _) => 2 + unsigned(access.offset),
            Imm::Func(func) => unsigned(func.as_u32().into()),
            Imm::Global(global) => unsigned(global.as_u32().into()),
            Imm::Shuffle(_) => 16,
            Imm::Slot(_) | Imm::Cast(..) => 4,
            Imm::Atomic(..) => 3,
            Imm::Indirect(..) | Imm::Field(..) | Imm::Fixed(..) | Imm::TypePair(..) => 2,
            Imm::TypeData(..) | Imm::TypeElem(..) | Imm::MemoryData(..) => 2,
            Imm::MemoryPair(..) | Imm::TableElem(..) | Imm::TablePair(..) => 2,
            _ => 1,
        }
}

/// An instruction without its operands.
#[inline]
pub fn instruction(func: &Function, inst: Value) -> Bytes {
    operator(func.op(inst), func.imm(inst))
}

/// Pushing a value that is not on the stack already.
#[inline]
pub fn push(func: &Function, value: Value) -> Bytes {
    func.as_const(value).map_or(LOCAL, constant)
}

/// What an edge pays to pass `arg` for `param`. Values that came from one local can nearly always
/// share one again.
pub fn copy(func: &Function, arg: Value, param: Value) -> Bytes {
    let changes_local = func.origin(arg).zip(func.origin(param)).is_some_and(|(a, b)| a != b);
    let is_constant = func.op(arg) == Op::Const && !func.is_undef(arg);
    if changes_local || is_constant { push(func, arg) + LOCAL } else { 0 }
}

/// A `br_table` with this many entries besides its default, with the label that its first target
/// needs because nothing falls through.
pub fn table(entries: usize) -> Bytes {
    BRANCH + unsigned(entries as u64) + entries as Bytes + LABEL
}

/// A function that only passes this many parameters on to another.
pub fn thunk(params: usize) -> Bytes {
    FUNCTION + LOCAL * params as Bytes + CALL
}

/// An active data segment: its flags, the `const` and `end` of its address, its length and its bytes.
pub fn segment(start: u64, length: usize) -> Bytes {
    3 + signed(start as i64) + unsigned(length as u64) + length as Bytes
}

/// Whether an expression of `size` bytes is smaller kept in a local than computed at each of its `uses`.
pub fn sharing_pays(size: Bytes, uses: u32) -> bool {
    Bytes::from(uses.saturating_sub(1)).saturating_mul(size - LOCAL) > LOCAL
}

/// How many plain operators take as long as a mispredicted branch, or as a slow operator.
pub const MISPREDICTION: u32 = 12;

/// How many comparisons in a row take about as long as a `br_table`.
pub const TESTS_PER_TABLE: usize = 3;

/// How long an operator takes, counted in plain ones.
pub fn latency(op: Op) -> u32 {
    if op.is_slow() { MISPREDICTION } else { 1 }
}

/// What counts as better code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// Fastest.
    Speed,
    /// Smallest that runs no slower.
    #[default]
    Size,
    /// Smallest.
    MinSize,
    /// Smallest once compressed.
    Download,
}

/// The trades between bytes and time that a goal makes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Costs(pub Goal);

impl Costs {
    /// What a saving is worth: positive if the rewrite pays. Where raw bytes are the goal, people
    /// still ship compressed ones, so half of what a rewrite loses there counts against it.
    pub fn worth(self, Size { raw, compressed }: Size) -> Bits {
        match self.0 {
            Goal::Download => compressed,
            _ => 8 * raw + compressed.min(0) / 2,
        }
    }

    /// Whether a rewrite that saves time is made whatever its few bytes.
    #[inline]
    pub fn favour_speed(self) -> bool {
        self.0 == Goal::Speed
    }

    /// Whether a byte is worth saving even where the engine then makes worse code.
    pub fn ignore_speed(self) -> bool {
        matches!(self.0, Goal::MinSize | Goal::Download)
    }

    /// Whether raw bytes are spent for compressed ones.
    pub fn favour_download(self) -> bool {
        self.0 == Goal::Download
    }

    /// The bytes that it is worth to spare a path one branch: two copied instructions and a jump.
    pub fn branch_worth(self) -> Bytes {
        if self.favour_speed() { 2 * TYPICAL_INSTRUCTION + BRANCH } else { 0 }
    }

    /// How many instructions may run in vain in place of a branch. Three hide in its latency, and
    /// eight still cost less than a misprediction.
    pub fn most_speculated(self) -> usize {
        if self.ignore_speed() { 8 } else { 3 }
    }

    /// The bytes that it is worth to spare a call to a function of `size` bytes. An accessor takes less
    /// time than its call does, and in a loop so does any [light](Costs::is_light) function.
    pub fn call_worth(self, size: Bytes, frequency: Frequency) -> Bytes {
        const ACCESSOR_GROWTH: Bytes = 4;
        match self.0 {
            Goal::Speed if frequency.is_in_loop() && self.is_light(size) => Bytes::MAX,
            Goal::Speed => ACCESSOR_GROWTH,
            _ => 0,
        }
    }

    /// Whether a function of this size, without loops, takes about as long as calling it: some
    /// sixteen instructions save and restore registers, check the stack and jump twice.
    pub fn is_light(self, size: Bytes) -> bool {
        size <= 16 * TYPICAL_INSTRUCTION
    }

    /// Whether a new call that replaces `saved` bytes is worth its time. Most of the calls that would
    /// run replace only a few bytes, so their length says more about the cost than where they stand.
    pub fn accept_call(self, saved: Bytes, frequency: Frequency) -> bool {
        const LEAST_GAIN: Bytes = 6;
        const LEAST_GAIN_IN_LOOP: Bytes = 10;
        match frequency {
            Frequency::Rare => true,
            Frequency::Once => saved >= CALL + LEAST_GAIN,
            Frequency::Loop => saved >= CALL + LEAST_GAIN_IN_LOOP,
            Frequency::InnerLoop => false,
        }
    }
}
