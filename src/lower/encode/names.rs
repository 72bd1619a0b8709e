//! The `name` section.

use wasm_encoder::{IndirectNameMap, NameMap, NameSection};

use super::types::TypeIndices;
use crate::ir::{Module, Space};

/// The section, unless nothing has a name.
pub fn section(module: &Module, types: &TypeIndices) -> Option<NameSection> {
    let mut section = NameSection::new();
    module.name.as_ref().inspect(|name| section.module(name));
    let mut written: Vec<_> =
        module.types.iter().filter_map(|(id, _)| Some((types.get(id)?, id))).collect();
    written.sort_unstable();

    let add = |section: &mut NameSection, space, write: fn(&mut NameSection, &NameMap)| {
        let entities: Vec<(u32, u32)> = match space {
            Space::Type => written.iter().map(|&(index, id)| (index, id.as_u32())).collect(),
            _ => (0..module.count(space) as u32).map(|index| (index, index)).collect(),
        };
        let mut names = NameMap::new();
        for (index, id) in entities {
            module.entity_name(space, id).inspect(|name| names.append(index, name));
        }
        if !names.is_empty() {
            write(section, &names);
        }
    };
    add(&mut section, Space::Func, NameSection::functions);
    add(&mut section, Space::Type, NameSection::types);
    add(&mut section, Space::Table, NameSection::tables);
    add(&mut section, Space::Memory, NameSection::memories);
    add(&mut section, Space::Global, NameSection::globals);
    add(&mut section, Space::Elem, NameSection::elements);
    add(&mut section, Space::Data, NameSection::data);
    let mut fields = None;
    for &(index, id) in
        written.iter().filter(|entry| !module.types.names[entry.1].fields.is_empty())
    {
        let mut names = NameMap::new();
        module.types.names[id].fields.iter().for_each(|(field, name)| names.append(*field, name));
        fields.get_or_insert_with(IndirectNameMap::new).append(index, &names);
    }
    fields.inspect(|fields| section.fields(fields));
    add(&mut section, Space::Tag, NameSection::tags);
    (!section.as_custom().data.is_empty()).then_some(section)
}
