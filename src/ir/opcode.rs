//! What can be asked of an operator. The answers come from the table in `opcode_table.rs`.

use std::fmt;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{Effects, Features, ImmKind, Op, Type};

/// One row of the opcode table.
pub(super) struct OpInfo {
    pub name: &'static str,
    pub encoding: &'static [u16],
    pub imm: ImmKind,
    pub signature: Option<Signature>,
    pub effects: Effects,
    pub properties: u8,
    pub feature: Features,
}

/// What a row can say of an operator after its effects.
pub(super) mod property {
    /// Gives 0 or 1.
    pub const BOOLEAN: u8 = 1 << 0;
    /// Takes about as long as a mispredicted branch.
    pub const SLOW: u8 = 1 << 1;
    /// Traps if its last operand is zero. Engines multiply instead where that is a constant.
    pub const DIVIDES: u8 = 1 << 2;
    /// Its last operand is a length. Engines expand it in line where that is a constant.
    pub const SIZED: u8 = 1 << 3;
    /// Gives back its first operand, or traps.
    pub const CHECK: u8 = 1 << 4;
    /// Traps if its first, third or last operand is null.
    pub const NULL_FIRST: u8 = 1 << 5;
    pub const NULL_THIRD: u8 = 1 << 6;
    pub const NULL_LAST: u8 = 1 << 7;
}

/// The operand and result types of an operator whose row spells them out.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Signature {
    /// The operands, first pushed first.
    pub params: &'static [Operand],
    /// The results.
    pub results: &'static [Operand],
}

/// A type in a [`Signature`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Operand {
    I32,
    I64,
    F32,
    F64,
    V128,
    /// The address type of the memory or table that the immediate names.
    Addr,
}

impl Operand {
    /// The value type, given what `Addr` stands for.
    pub fn to_type(self, address: Type) -> Type {
        match self {
            Operand::I32 => Type::I32,
            Operand::I64 => Type::I64,
            Operand::F32 => Type::F32,
            Operand::F64 => Type::F64,
            Operand::V128 => Type::V128,
            Operand::Addr => address,
        }
    }
}

macro_rules! opcodes {
    ($($feature:ident { $(
        $op:ident $name:literal [$($code:literal)*] $imm:ident $(:$size:literal)?
        ($($signature:tt)*) $($effect:ident)|+ $(, $($property:ident)|+)?;
    )* })*) => {
        /// An operator. Those that wasm has keep their wasm names.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u16)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[doc = concat!("`", $name, "`")] $op,)*)*
        }

        impl Op {
            /// Every operator, in table order.
            pub const ALL: &[Op] = &[$($(Op::$op,)*)*];
        }

        pub(super) static TABLE: [OpInfo; Op::ALL.len()] = [$($(OpInfo {
            name: $name,
            encoding: &[$($code),*],
            imm: ImmKind::$imm $(($size))?,
            signature: opcodes!(@signature ($($signature)*)),
            effects: Effects::PURE$(.union(Effects::$effect))+,
            properties: 0 $($(| property::$property)+)?,
            feature: Features::$feature,
        },)*)*];
    };
    (@signature (*)) => { None };
    (@signature ($($param:ident)* -> $($result:ident)*)) => {
        Some(Signature { params: &[$(Operand::$param),*], results: &[$(Operand::$result),*] })
    };
}
pub(super) use opcodes;

impl Op {
    #[inline]
    fn info(self) -> &'static OpInfo {
        &super::opcode_table::TABLE[self as usize]
    }

    /// The name in the textual IR.
    pub fn name(self) -> &'static str {
        self.info().name
    }

    /// The instruction or terminator with this name.
    pub fn from_name(name: &str) -> Option<Op> {
        static BY_NAME: LazyLock<FxHashMap<&str, Op>> = LazyLock::new(|| {
            let instructions = Op::ALL.iter().filter(|op| op.is_instruction());
            instructions.map(|&op| (op.name(), op)).collect()
        });
        BY_NAME.get(name).copied()
    }

    /// The opcode byte, then the sub-opcode if that byte is a prefix. Empty if wasm has none.
    #[inline]
    pub fn encoding(self) -> &'static [u16] {
        self.info().encoding
    }

    /// The shape of the immediate.
    #[inline]
    pub fn imm_kind(self) -> ImmKind {
        self.info().imm
    }

    /// The signature, unless it depends on the module or on the operands.
    #[inline]
    pub fn signature(self) -> Option<Signature> {
        self.info().signature
    }

    /// The most that this operator can do. [`Module::effects`](super::Module::effects) knows better.
    #[inline]
    pub fn effects(self) -> Effects {
        self.info().effects
    }

    /// The feature that a module needs in order to use this operator.
    #[inline]
    pub fn feature(self) -> Features {
        self.info().feature
    }

    #[inline]
    fn has(self, any: u8) -> bool {
        self.info().properties & any != 0
    }

    #[inline]
    pub(crate) fn is_boolean(self) -> bool {
        self.has(property::BOOLEAN)
    }

    pub(crate) fn is_slow(self) -> bool {
        self.has(property::SLOW | property::DIVIDES) || self.is_call()
    }

    pub(crate) fn is_division(self) -> bool {
        self.has(property::DIVIDES)
    }

    #[inline]
    pub(crate) fn is_check(self) -> bool {
        self.has(property::CHECK)
    }

    /// Whether engines make much faster code where this operand, out of `count`, is a constant.
    pub(crate) fn wants_constant(self, index: usize, count: usize) -> bool {
        index + 1 == count && self.has(property::DIVIDES | property::SIZED)
    }

    /// The operands, out of `count`, on which this traps if they are null.
    #[inline]
    pub(crate) fn dereferenced(self, count: usize) -> impl Iterator<Item = usize> {
        use property::{NULL_FIRST, NULL_LAST, NULL_THIRD};
        let operands = [(NULL_FIRST, 0), (NULL_THIRD, 2), (NULL_LAST, count.wrapping_sub(1))];
        operands.into_iter().filter(move |entry| self.has(entry.0)).map(|entry| entry.1)
    }

    /// Whether this can sit in a block, unlike a parameter, a constant or one of several results.
    #[inline]
    pub fn is_instruction(self) -> bool {
        !matches!(self, Op::Param | Op::Const | Op::Result | Op::Removed)
    }

    /// Whether this can only end a block. A call ends one too, where it is protected.
    pub fn is_terminator(self) -> bool {
        self.effects().contains(Effects::CONTROL)
            || self.is_tail_call()
            || self.is_throw()
            || self == Op::Unreachable
    }

    /// Whether this is a call that comes back.
    #[inline]
    pub fn is_call(self) -> bool {
        matches!(self, Op::Call | Op::CallIndirect | Op::CallRef)
    }

    /// Whether this is a call that replaces the frame.
    #[inline]
    pub fn is_tail_call(self) -> bool {
        matches!(self, Op::ReturnCall | Op::ReturnCallIndirect | Op::ReturnCallRef)
    }

    /// The call that comes back, for a tail call.
    pub(crate) fn returning(self) -> Option<Op> {
        match self {
            Op::ReturnCall => Some(Op::Call),
            Op::ReturnCallIndirect => Some(Op::CallIndirect),
            Op::ReturnCallRef => Some(Op::CallRef),
            _ => None,
        }
    }

    /// Whether this always throws.
    #[inline]
    pub fn is_throw(self) -> bool {
        matches!(self, Op::Throw | Op::ThrowRef | Op::Rethrow)
    }

    /// Whether this is the terminator of a pad.
    #[inline]
    pub fn is_catch(self) -> bool {
        matches!(self, Op::Catch | Op::CatchLegacy)
    }

    /// How many bytes a load, store or atomic operator accesses.
    #[inline]
    pub fn access_size(self) -> Option<u8> {
        match self.imm_kind() {
            ImmKind::MemArg(size) | ImmKind::MemLane(size) => Some(size),
            _ => None,
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Defines a symmetric relation on operators as a function.
macro_rules! involution {
    ($(#[$doc:meta])* $name:ident: $($same:ident)*; $($a:ident $b:ident,)*) => {
        $(#[$doc])*
        pub fn $name(self) -> Option<Op> {
            match self {
                $(Op::$same => Some(self),)*
                $(Op::$a => Some(Op::$b), Op::$b => Some(Op::$a),)*
                _ => None,
            }
        }
    };
}

impl Op {
    involution! {
        /// The operator that gives the same result with its two operands exchanged.
        ///
        /// Float arithmetic is left out: engines pick the NaN payload by operand position.
        mirrored:
        I32Add I32Mul I32And I32Or I32Xor I32Eq I32Ne I64Add I64Mul I64And I64Or I64Xor I64Eq I64Ne
        F32Eq F32Ne F64Eq F64Ne RefEq V128And V128Or V128Xor
        I8x16Add I16x8Add I32x4Add I64x2Add I16x8Mul I32x4Mul I64x2Mul;
        I32LtS I32GtS, I32LtU I32GtU, I32LeS I32GeS, I32LeU I32GeU,
        I64LtS I64GtS, I64LtU I64GtU, I64LeS I64GeS, I64LeU I64GeU,
        F32Lt F32Gt, F32Le F32Ge, F64Lt F64Gt, F64Le F64Ge,
    }

    involution! {
        /// The comparison that holds exactly when this one does not.
        negated: ;
        I32Eq I32Ne, I32LtS I32GeS, I32LtU I32GeU, I32GtS I32LeS, I32GtU I32LeU,
        I64Eq I64Ne, I64LtS I64GeS, I64LtU I64GeU, I64GtS I64LeS, I64GtU I64LeU,
        F32Eq F32Ne, F64Eq F64Ne,
    }
}
