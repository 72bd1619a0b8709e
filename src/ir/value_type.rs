//! The types of values.

use std::fmt;

use super::{Features, Mentions, Space, TypeId};

/// The type of a value, packed into 32 bits. Match it against the constants.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Type(u32);

/// A reference type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RefType {
    /// Whether null is among its values.
    pub nullable: bool,
    /// What it points to.
    pub heap: HeapType,
}

/// What a reference points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum HeapType {
    Func,
    NoFunc,
    Extern,
    NoExtern,
    Exn,
    NoExn,
    Any,
    Eq,
    I31,
    Struct,
    Array,
    None,
    /// A defined type or any of its subtypes.
    Concrete(TypeId),
    /// A defined type and none of its subtypes.
    Exact(TypeId),
    /// The shared form of an abstract type. It is in a hierarchy of its own.
    Shared(SharedHeap),
}

/// Which abstract type a [`HeapType::Shared`] is the shared form of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SharedHeap(u8);

impl HeapType {
    /// The heap types that no module defines, each with its name and its binary code.
    pub const ABSTRACT: &[(HeapType, &str, u8)] = &[
        (HeapType::Func, "func", 0x70),
        (HeapType::NoFunc, "nofunc", 0x73),
        (HeapType::Extern, "extern", 0x6f),
        (HeapType::NoExtern, "noextern", 0x72),
        (HeapType::Exn, "exn", 0x69),
        (HeapType::NoExn, "noexn", 0x74),
        (HeapType::Any, "any", 0x6e),
        (HeapType::Eq, "eq", 0x6d),
        (HeapType::I31, "i31", 0x6c),
        (HeapType::Struct, "struct", 0x6b),
        (HeapType::Array, "array", 0x6a),
        (HeapType::None, "none", 0x71),
    ];

    /// The defined type, if this names one.
    pub fn defined(self) -> Option<TypeId> {
        match self {
            HeapType::Concrete(id) | HeapType::Exact(id) => Some(id),
            _ => None,
        }
    }

    /// Whether only null has this type.
    pub fn is_bottom(self) -> bool {
        matches!(
            self.unshared(),
            HeapType::None | HeapType::NoFunc | HeapType::NoExtern | HeapType::NoExn
        )
    }

    /// An abstract type's shared form, if `shared`; otherwise the type as it is.
    #[inline]
    pub fn shared_if(self, shared: bool) -> HeapType {
        let row = if shared { self.abstract_row() } else { None };
        row.map_or(self, |row| HeapType::Shared(SharedHeap(row as u8)))
    }

    /// The unshared form of an abstract type. A defined type stays as it is.
    #[inline]
    pub fn unshared(self) -> HeapType {
        if let HeapType::Shared(row) = self { Self::ABSTRACT[usize::from(row.0)].0 } else { self }
    }

    /// `(ref null self)`
    pub fn nullable(self) -> RefType {
        RefType { nullable: true, heap: self }
    }

    /// `(ref self)`
    pub fn non_null(self) -> RefType {
        RefType { nullable: false, heap: self }
    }

    /// The row of [`HeapType::ABSTRACT`] that describes this type.
    pub(crate) fn abstract_row(self) -> Option<usize> {
        Self::ABSTRACT.iter().position(|row| row.0 == self)
    }
}

const REFERENCE: u32 = 1 << 31;
const NULLABLE: u32 = 1 << 30;
const DEFINED: u32 = 1 << 29;
const EXACT: u32 = 1 << 28;
/// Only a defined type can be exact, so the others use its bit.
const SHARED: u32 = EXACT;

#[allow(missing_docs)]
impl Type {
    /// The "type" of an instruction that has no result, or several.
    pub const NONE: Type = Type(0);
    pub const I32: Type = Type(1);
    pub const I64: Type = Type(2);
    pub const F32: Type = Type(3);
    pub const F64: Type = Type(4);
    pub const V128: Type = Type(5);
    /// A caught legacy exception. Only `rethrow` takes it; it cannot be stored or passed to a block.
    pub const TOKEN: Type = Type(6);
}

impl Type {
    /// Whether this is a reference type.
    #[inline]
    pub fn is_reference(self) -> bool {
        self.0 & REFERENCE != 0
    }

    /// The reference type, if this is one.
    #[inline]
    pub fn reference(self) -> Option<RefType> {
        if !self.is_reference() {
            return None;
        }
        let index = self.0 & (EXACT - 1);
        let heap = match (self.0 & DEFINED != 0, self.0 & EXACT != 0) {
            (false, false) => HeapType::ABSTRACT[index as usize].0,
            (false, true) => HeapType::Shared(SharedHeap(index as u8)),
            (true, false) => HeapType::Concrete(TypeId::from_u32(index)),
            (true, true) => HeapType::Exact(TypeId::from_u32(index)),
        };
        Some(RefType { nullable: self.0 & NULLABLE != 0, heap })
    }

    /// Whether this is a reference type that excludes null, and so has no default value.
    #[inline]
    pub fn is_non_null(self) -> bool {
        self.0 & (REFERENCE | NULLABLE) == REFERENCE
    }

    /// This type, with null added if it is a reference type.
    #[inline]
    pub fn or_null(self) -> Type {
        if self.is_reference() { Type(self.0 | NULLABLE) } else { self }
    }

    /// The features that a module needs in order to spell this type.
    pub fn features(self) -> Features {
        let Some(RefType { nullable, heap }) = self.reference() else {
            return if self == Type::V128 { Features::SIMD } else { Features::MVP };
        };
        let typed = Features::FUNCTION_REFERENCES;
        let of_heap = match heap {
            HeapType::Func | HeapType::Extern => Features::MVP,
            HeapType::Exn | HeapType::NoExn => Features::EXCEPTIONS,
            HeapType::Concrete(_) => typed,
            HeapType::Exact(_) => typed | Features::CUSTOM_DESCRIPTORS,
            HeapType::Shared(_) => {
                Features::SHARED_EVERYTHING_THREADS
                    | Type::from(heap.unshared().nullable()).features()
            }
            _ => typed | Features::GC,
        };
        Features::REFERENCE_TYPES | of_heap | if nullable { Features::MVP } else { typed }
    }
}

impl From<RefType> for Type {
    fn from(ty: RefType) -> Type {
        let heap = match ty.heap {
            HeapType::Concrete(id) => DEFINED | id.as_u32(),
            HeapType::Exact(id) => DEFINED | EXACT | id.as_u32(),
            HeapType::Shared(row) => SHARED | u32::from(row.0),
            heap => heap.abstract_row().expect("every abstract heap type has a row") as u32,
        };
        Type(REFERENCE | heap | if ty.nullable { NULLABLE } else { 0 })
    }
}

impl Mentions for HeapType {
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self {
        match *self {
            HeapType::Concrete(id) => HeapType::Concrete(id.map_entities(map)),
            HeapType::Exact(id) => HeapType::Exact(id.map_entities(map)),
            heap => heap,
        }
    }
}

impl Mentions for RefType {
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self {
        RefType { nullable: self.nullable, heap: self.heap.map_entities(map) }
    }
}

impl Mentions for Type {
    #[inline]
    fn map_entities(&self, map: &mut impl FnMut(Space, u32) -> u32) -> Self {
        self.reference().map_or(*self, |ty| ty.map_entities(map).into())
    }
}

impl fmt::Display for HeapType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self, self.abstract_row()) {
            (HeapType::Concrete(id), _) => write!(f, "{id}"),
            (HeapType::Exact(id), _) => write!(f, "exact {id}"),
            (HeapType::Shared(_), _) => write!(f, "shared.{}", self.unshared()),
            (_, row) => f.write_str(Self::ABSTRACT[row.ok_or(fmt::Error)?].1),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reference() {
            Some(RefType { nullable: true, heap }) => write!(f, "(ref null {heap})"),
            Some(RefType { nullable: false, heap }) => write!(f, "(ref {heap})"),
            None => {
                f.write_str(["none", "i32", "i64", "f32", "f64", "v128", "token"][self.0 as usize])
            }
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
