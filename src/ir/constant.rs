//! Constants, and the constant expressions that initialise globals, tables and segments.

use smallvec::{SmallVec, smallvec};

use super::{Features, FuncId, HeapType, Imm, Mentions, Op, Space, Type};

/// A value known at compile time. Floats are held, and compared, as bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Const {
    I32(i32),
    I64(i64),
    F32(u32),
    F64(u64),
    /// The bytes as they lie in memory.
    V128([u8; 16]),
    /// Null, as written: nulls of one hierarchy are the same value whatever their heap types.
    Null(HeapType),
    /// A function reference and its heap type. [`Module::func_ref`](super::Module::func_ref) makes one.
    Func(FuncId, HeapType),
    /// Any number or vector of this type, and perhaps another at each use. Passing it along an edge
    /// takes no code.
    Undef(Type),
}

impl Const {
    /// The constant of an integer type with these low bits.
    #[inline]
    pub(crate) fn int(ty: Type, number: i64) -> Const {
        if ty == Type::I32 { Const::I32(number as i32) } else { Const::I64(number) }
    }

    /// The constant's type.
    pub fn ty(self) -> Type {
        match self {
            Const::I32(_) => Type::I32,
            Const::I64(_) => Type::I64,
            Const::F32(_) => Type::F32,
            Const::F64(_) => Type::F64,
            Const::V128(_) => Type::V128,
            Const::Null(heap) => heap.nullable().into(),
            Const::Func(_, heap) => heap.non_null().into(),
            Const::Undef(ty) => ty,
        }
    }

    /// The features that a module needs in order to spell this constant.
    #[inline]
    pub fn features(self) -> Features {
        match self {
            Const::Func(..) => Features::REFERENCE_TYPES,
            Const::Null(_) | Const::V128(_) | Const::Undef(_) => self.ty().features(),
            _ => Features::MVP,
        }
    }

    /// What a fresh local of this type holds, if the type has a default.
    pub fn zero(ty: Type) -> Option<Const> {
        Some(match ty {
            Type::I32 => Const::I32(0),
            Type::I64 => Const::I64(0),
            Type::F32 => Const::F32(0),
            Type::F64 => Const::F64(0),
            Type::V128 => Const::V128([0; 16]),
            _ => Const::Null(ty.reference().filter(|ty| ty.nullable)?.heap),
        })
    }

    /// The cheapest value of a type, for a place where any will do.
    pub(crate) fn filler(ty: Type) -> Option<Const> {
        if ty.is_reference() {
            Const::zero(ty)
        } else {
            Const::zero(ty).and(Some(Const::Undef(ty)))
        }
    }

    /// This constant as code spells it.
    pub(crate) fn defined(self) -> Const {
        if let Const::Undef(ty) = self { Const::zero(ty).unwrap_or(self) } else { self }
    }

    /// Whether this is the default value of its type.
    pub fn is_zero(self) -> bool {
        Const::zero(self.ty()) == Some(self)
    }
}

impl Mentions for Const {
    #[inline]
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self {
        match *self {
            Const::Null(heap) => Const::Null(heap.map_entities(map)),
            Const::Func(func, heap) => Const::Func(func.map_entities(map), heap.map_entities(map)),
            number => number,
        }
    }
}

/// One step of a [`ConstExpr`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConstStep {
    /// Pushes a constant.
    Push(Const),
    /// Applies an operator to the top of the stack.
    Apply(Op, Imm),
}

/// A constant expression, in postfix order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ConstExpr {
    pub(crate) steps: SmallVec<[ConstStep; 1]>,
}

impl ConstExpr {
    /// The steps, in the order in which they run.
    pub fn steps(&self) -> &[ConstStep] {
        &self.steps
    }

    /// The constant, if the expression is nothing else.
    pub fn as_const(&self) -> Option<Const> {
        match self.steps[..] {
            [ConstStep::Push(constant)] => Some(constant),
            _ => None,
        }
    }
}

impl From<Const> for ConstExpr {
    fn from(constant: Const) -> ConstExpr {
        ConstExpr { steps: smallvec![ConstStep::Push(constant)] }
    }
}

impl FromIterator<ConstStep> for ConstExpr {
    fn from_iter<I: IntoIterator<Item = ConstStep>>(steps: I) -> ConstExpr {
        ConstExpr { steps: steps.into_iter().collect() }
    }
}

impl Mentions for ConstExpr {
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self {
        let step = |step: &ConstStep| match *step {
            ConstStep::Push(constant) => ConstStep::Push(constant.map_entities(map)),
            ConstStep::Apply(op, imm) => ConstStep::Apply(op, imm.map_entities(map)),
        };
        self.steps.iter().map(step).collect()
    }
}
