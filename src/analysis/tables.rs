//! What tables hold. Linear.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::host_visible;
use super::segments::{elem_range, first_uncertain_elem};
use crate::ir::{Const, Effects, FuncId, Imm, Mode, Module, TableId};

/// Functions, by their places in tables.
pub type Entries = FxHashMap<(TableId, u64), FuncId>;

/// The tables that the host can see or that an instruction writes.
pub fn varying_tables(module: &Module) -> SecondaryMap<TableId, bool> {
    let written = module.skim(|_, func| {
        let writes =
            func.site_insts().filter(|&i| func.op(i).effects().contains(Effects::WRITE_TABLE));
        Vec::from_iter(writes.filter_map(|inst| match func.imm(inst) {
            Imm::Table(table) | Imm::TableElem(table, _) | Imm::TablePair(table, _) => Some(table),
            _ => None,
        }))
    });
    let mut varies = host_visible(module);
    written.values().flatten().for_each(|&table| varies[table] = true);
    varies
}

/// The entries that segments are certain to have filled by the time that any code runs.
pub fn first_entries(module: &Module) -> Entries {
    let mut entries = Entries::default();
    let mut is_unknown = SecondaryMap::<TableId, bool>::new();
    let first_uncertain = first_uncertain_elem(module);
    for (id, elem) in &module.elems {
        let is_copied = first_uncertain.is_none_or(|first| id < first);
        let Mode::Active(table, _) = elem.mode else { continue };
        let range = elem_range(module, elem);
        is_unknown[table] |= range.is_none();
        for (index, item) in range.into_iter().flatten().zip(&elem.items) {
            match module.fold_const_expr(item) {
                Some(Const::Func(func, _)) if is_copied => entries.insert((table, index), func),
                _ => entries.remove(&(table, index)),
            };
        }
    }
    entries.retain(|&(table, _), _| !is_unknown[table]);
    entries
}
