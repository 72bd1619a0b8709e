//! The functions that a `call_indirect` can reach through a range of a table that never changes.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::Flow;
use crate::analysis::facts::IntFacts;
use crate::analysis::segments::elem_range;
use crate::analysis::tables::varying_tables;
use crate::ir::{Const, FuncId, Mode, Module, TableId, Type, TypeId};
use crate::passes::function::sccp::{Lattice, Objects};

/// Where more entries than this are in range, the whole table counts.
const MOST_ENTRIES: usize = 256;

pub struct Tables {
    is_unlisted: SecondaryMap<TableId, bool>,
    /// The entries that a call of each type can reach, by index. Some may have been overwritten.
    entries: FxHashMap<(TableId, TypeId), Vec<(u64, FuncId)>>,
    /// The functions in runs of those lists.
    known: FxHashMap<(TableId, TypeId, usize, usize), Objects>,
}

impl Tables {
    pub fn list(module: &Module) -> Tables {
        let mut is_unlisted = varying_tables(module);
        module.tables.iter().for_each(|(id, table)| is_unlisted[id] |= table.init.is_some());
        let mut entries = FxHashMap::<_, Vec<_>>::default();
        for elem in module.elems.values() {
            let Mode::Active(table, _) = elem.mode else { continue };
            let range = elem_range(module, elem);
            is_unlisted[table] |= range.is_none();
            for (index, item) in range.into_iter().flatten().zip(&elem.items) {
                let Some(Const::Func(func, _)) = item.as_const() else {
                    is_unlisted[table] |= !matches!(item.as_const(), Some(Const::Null(_)));
                    continue;
                };
                let (ty, types) = (module.funcs[func].ty, &module.types);
                // An import may have a subtype of the type that it is declared with.
                is_unlisted[table] |= module.funcs[func].import.is_some() && !types[ty].is_final;
                for ty in std::iter::successors(Some(ty), |&ty| types[ty].supertype) {
                    entries.entry((table, ty)).or_default().push((index, func));
                }
            }
        }
        entries.values_mut().for_each(|list| list.sort_unstable());
        Tables { is_unlisted, entries, known: FxHashMap::default() }
    }
}

impl Flow<'_> {
    /// The functions of type `ty` at the places that `index` allows, if they can be listed.
    pub(super) fn entries(
        &mut self,
        table: TableId,
        ty: TypeId,
        index: IntFacts,
    ) -> Option<Lattice> {
        let Tables { is_unlisted, entries, known } = &mut self.tables;
        let list = entries.get(&(table, ty)).map_or(&[][..], Vec::as_slice);
        // An `i32` is held sign-extended, so the bounds of one are compared with indices in that form.
        let is_narrow = self.module.tables[table].limits.address == Type::I32;
        let held = |place: u64| if is_narrow { place as i32 as u64 } else { place };
        let start = list.partition_point(|entry| held(entry.0) < index.umin);
        let end = list.partition_point(|entry| held(entry.0) <= index.umax);
        if is_unlisted[table] || end - start > MOST_ENTRIES {
            return None;
        }
        let sites = list[start..end].iter().map(|entry| Objects::one(self.sites.of_func(entry.1)));
        let union = || sites.fold(Objects::EMPTY, Objects::union);
        Some(Lattice::of_objects(*known.entry((table, ty, start, end)).or_insert_with(union)))
    }
}
