//! What types alone say about a cast.

use crate::ir::{HeapType, Module, RefType};

/// For which values of one reference type a cast to another succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CastOutcome {
    Always,
    Never,
    IfNull,
    IfNonNull,
    Unknown,
}

impl CastOutcome {
    /// The outcome of casting a `source` to `target`.
    pub fn of(module: &Module, source: RefType, target: RefType) -> CastOutcome {
        let types = &module.types;
        let is_within = match (source.heap, target.heap) {
            (HeapType::Concrete(a), HeapType::Exact(b)) => a == b && types[a].is_final,
            (source, target) => types.is_heap_subtype(source, target),
        };
        let only_null = source.heap.is_bottom();
        if is_within && (target.nullable || !source.nullable) {
            CastOutcome::Always
        } else if is_within && !only_null {
            CastOutcome::IfNonNull
        } else if !types.meet(source, target).heap.is_bottom() {
            CastOutcome::Unknown
        } else if source.nullable && target.nullable {
            CastOutcome::IfNull
        } else {
            CastOutcome::Never
        }
    }
}
