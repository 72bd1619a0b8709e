//! Cuts functions out of a module, with the declarations that they need.

use cranelift_entity::SecondaryMap;

use crate::analysis::features;
use crate::analysis::type_uses::{self, Usage};
use crate::ir::{Export, Features, FuncId, Import, Mentions, Mode, Module, Space, TypeId};
use crate::passes::module::{remove_unused, type_graph::TypeGraph};
use crate::{Error, Level, Options, Pass, Pipeline};

/// Leaves `funcs`, exported, and what they name. With `recursive` that includes the bodies that they
/// reach, the start function and the contents of memories and tables, so they run as they did.
pub fn extract(module: &mut Module, funcs: &[FuncId], recursive: bool) -> Result<(), Error> {
    module.customs.clear();
    module.exports.retain(|export| match export.space {
        Space::Func => funcs.contains(&FuncId::from_u32(export.index)),
        space => recursive && space == Space::Memory,
    });
    for &id in funcs {
        let exports_it =
            |export: &Export| (export.space, export.index) == (Space::Func, id.as_u32());
        if !module.exports.iter().any(exports_it) {
            let mut name = module.func_label(id);
            while module.exports.iter().any(|export| export.name == name) {
                name.push('_');
            }
            module.exports.push(Export::new(name, Space::Func, id.as_u32()));
        }
    }
    if !recursive {
        import_the_rest(module, funcs);
    }
    run_pass(module, remove_unused::PASS)?;
    remove_unused_types(module);
    module.features = (module.features | features::of_declarations(module)).with_prerequisites();
    Ok(())
}

/// Turns the other functions into imports, and with them all that they could write to. Passes would
/// otherwise take that state to be constant.
fn import_the_rest(module: &mut Module, kept: &[FuncId]) {
    fn import(import: &mut Option<Import>, name: &Option<String>, id: impl ToString) {
        let field = || name.clone().unwrap_or_else(|| id.to_string());
        import.get_or_insert_with(|| Import::new("env".to_owned(), field()));
    }
    module.start = None;
    let is_exact = module.features.contains(Features::CUSTOM_DESCRIPTORS);
    for (id, func) in module.funcs.iter_mut().filter(|(id, _)| !kept.contains(id)) {
        func.exact |= func.body.take().is_some() && is_exact;
        import(&mut func.import, &func.name, id);
    }
    for (id, global) in module.globals.iter_mut().filter(|(_, global)| global.mutable) {
        global.init = None;
        import(&mut global.import, &global.name, id);
    }
    for (id, table) in &mut module.tables {
        table.init = None;
        import(&mut table.import, &table.name, id);
    }
    module
        .memories
        .iter_mut()
        .for_each(|(id, memory)| import(&mut memory.import, &memory.name, id));
    // To an instruction that names it, an active segment is an empty one.
    for elem in module.elems.values_mut().filter(|elem| matches!(elem.mode, Mode::Active(..))) {
        (elem.mode, elem.items) = (Mode::Declared, Vec::new());
    }
    for data in module.datas.values_mut().filter(|data| data.mode != Mode::Passive) {
        (data.mode, data.bytes) = (Mode::Passive, Vec::new());
    }
}

pub(super) fn run_pass(module: &mut Module, pass: Pass) -> Result<(), Error> {
    Pipeline::new(&Options::new(Level::Oz)).run_passes(module, &[pass])
}

/// Recursion groups stay whole, so no type changes.
pub(super) fn remove_unused_types(module: &mut Module) {
    let usage = type_uses::compute(module);
    let named = module.types.iter().map(|(id, _)| id).filter(|&id| usage[id].has(Usage::NAMED));
    let (mut pending, mut is_needed) = (Vec::from_iter(named), SecondaryMap::<_, bool>::new());
    while let Some(id) = pending.pop() {
        for member in module.types.group(id).map(TypeId::from_u32) {
            if std::mem::replace(&mut is_needed[member], true) {
                break;
            }
            let def = &module.types[member];
            def.visit_entities(&mut |_, other| pending.push(TypeId::from_u32(other)));
        }
    }
    let mut graph = TypeGraph::pinned(module);
    for (_, entry) in graph.types.iter_mut().filter(|(id, _)| !is_needed[*id]) {
        (entry.is_pinned, entry.usage) = (false, Usage::default());
    }
    graph.install(module);
}
