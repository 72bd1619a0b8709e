//! The `name` section.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use wasm_encoder::{IndirectNameMap, NameMap, NameSection};
use wasmparser::BinaryReader;

use super::body::Body;
use super::types::TypeIndices;
use crate::ir::{FuncId, Function, Imm, Module, Space};
use crate::lower::code::Step;

/// The names of the values in a body's locals, whose indices may still change.
#[derive(Default)]
pub struct LocalNames {
    params: Vec<(u32, Box<str>)>,
    /// Where in the code an index is written, with the name of the value that is accessed.
    accesses: Vec<(u32, Box<str>)>,
}

impl LocalNames {
    pub fn collect(func: &Function, steps: &[Step], offsets: &[u32]) -> LocalNames {
        let names = &func.names;
        let accessed = |(step, offset): (&Step, &u32)| {
            let name = match *step {
                Step::Get(access) | Step::Set(access) | Step::Tee(access) if !access.is_copy => {
                    &names.values[access.value]
                }
                Step::Inst(inst) if let Imm::Var(var) = func.imm(inst) => &names.vars[var],
                _ => &None,
            };
            Some((offset + 1, name.clone()?))
        };
        let params = (0..).zip(func.params());
        LocalNames {
            params: params.filter_map(|(at, &p)| Some((at, names.values[p].clone()?))).collect(),
            accesses: steps.iter().zip(offsets).filter_map(accessed).collect(),
        }
    }

    /// A local takes the name of the first named value in it.
    fn resolve(&self, code: &[u8]) -> NameMap {
        let mut first = BTreeMap::from_iter(self.params.iter().map(|(local, name)| (*local, name)));
        for (offset, name) in &self.accesses {
            let local = BinaryReader::new(&code[*offset as usize..], 0).read_var_u32();
            first.entry(local.expect("an index was written there")).or_insert(name);
        }
        let (mut names, mut taken) = (NameMap::new(), FxHashSet::default());
        for (local, name) in first {
            match taken.insert(name) {
                true => names.append(local, name),
                false => names.append(local, &format!("{name}.{local}")),
            }
        }
        names
    }
}

/// The section, unless nothing has a name.
pub fn section(
    module: &Module,
    types: &TypeIndices,
    bodies: &[(FuncId, Body)],
) -> Option<NameSection> {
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
    let mut locals = None;
    for (id, body) in bodies {
        let names = body.local_names.resolve(&body.bytes);
        if !names.is_empty() {
            locals.get_or_insert_with(IndirectNameMap::new).append(id.as_u32(), &names);
        }
    }
    locals.inspect(|locals| section.locals(locals));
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
