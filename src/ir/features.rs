//! The WebAssembly proposals that irtool supports, as a set.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

use wasmparser::WasmFeatures;

/// A set of WebAssembly features beyond the MVP.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct Features(u64);

macro_rules! features {
    ($($constant:ident $name:literal,)*) => {
        impl Features {
            $(
                #[doc = concat!("`", $name, "`")]
                pub const $constant: Features = Features(WasmFeatures::$constant.bits());
            )*
            /// Every supported feature.
            pub const ALL: Features = Features(0 $(| Features::$constant.0)*);
            /// Each feature with its name, which is the one in `target_features` where that has one.
            /// A feature comes after those that it builds on.
            pub const NAMED: &[(Features, &str)] = &[$((Features::$constant, $name),)*];
        }
    };
}

features! {
    MUTABLE_GLOBAL "mutable-globals",
    SIGN_EXTENSION "sign-ext",
    SATURATING_FLOAT_TO_INT "nontrapping-fptoint",
    MULTI_VALUE "multivalue",
    BULK_MEMORY_OPT "bulk-memory-opt",
    BULK_MEMORY "bulk-memory",
    CALL_INDIRECT_OVERLONG "call-indirect-overlong",
    REFERENCE_TYPES "reference-types",
    SIMD "simd128",
    RELAXED_SIMD "relaxed-simd",
    TAIL_CALL "tail-call",
    EXTENDED_CONST "extended-const",
    MULTI_MEMORY "multimemory",
    MEMORY64 "memory64",
    THREADS "atomics",
    LEGACY_EXCEPTIONS "legacy-exceptions",
    EXCEPTIONS "exception-handling",
    FUNCTION_REFERENCES "function-references",
    GC "gc",
    WIDE_ARITHMETIC "wide-arithmetic",
    CUSTOM_PAGE_SIZES "custom-page-sizes",
    CUSTOM_DESCRIPTORS "custom-descriptors",
    SHARED_EVERYTHING_THREADS "shared-everything",
}

impl Features {
    /// No feature at all.
    pub const MVP: Features = Features(0);
    /// Tags and `throw`, which the validator files under `exception-handling` in both dialects.
    pub(super) const TAGS: Features = Features::EXCEPTIONS;

    /// `return_call_ref` belongs to both proposals, so passes may turn it into any other tail call.
    pub(super) const TYPED_TAIL_CALL: Features =
        Features::FUNCTION_REFERENCES.union(Features::TAIL_CALL);

    /// The feature with this name.
    pub fn from_name(name: &str) -> Option<Features> {
        Self::NAMED.iter().find(|named| named.1 == name).map(|named| named.0)
    }

    /// The names of the features in this set.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Self::NAMED.iter().filter(move |named| self.contains(named.0)).map(|named| named.1)
    }

    /// Whether all of `other` is in this set.
    #[inline]
    pub const fn contains(self, other: Features) -> bool {
        self.0 & other.0 == other.0
    }

    /// The features in either set.
    pub const fn union(self, other: Features) -> Features {
        Features(self.0 | other.0)
    }

    /// This set less all of `other`.
    pub const fn without(self, other: Features) -> Features {
        Features(self.0 & !other.0)
    }

    /// This set and the features that its members cannot work without.
    pub fn with_prerequisites(mut self) -> Features {
        for (feature, prerequisite) in [
            (Features::SHARED_EVERYTHING_THREADS, Features::GC.union(Features::BULK_MEMORY)),
            (Features::CUSTOM_DESCRIPTORS, Features::GC),
            (Features::GC, Features::FUNCTION_REFERENCES),
            (Features::FUNCTION_REFERENCES, Features::REFERENCE_TYPES),
            (Features::RELAXED_SIMD, Features::SIMD),
            (Features::LEGACY_EXCEPTIONS, Features::TAGS),
        ] {
            if self.contains(feature) {
                self |= prerequisite;
            }
        }
        self
    }

    /// The validator's configuration that allows exactly these features.
    pub(crate) fn for_validator(self) -> WasmFeatures {
        WasmFeatures::MVP | WasmFeatures::from_bits_retain(self.0)
    }
}

impl BitOr for Features {
    type Output = Features;
    fn bitor(self, other: Features) -> Features {
        self.union(other)
    }
}

impl BitOrAssign for Features {
    fn bitor_assign(&mut self, other: Features) {
        self.0 |= other.0;
    }
}

impl fmt::Debug for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
