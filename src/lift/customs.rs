//! Custom sections: which are understood, which rewriting makes stale, and which are copied.
//!
//! A malformed custom section never invalidates a module, so reading one stops quietly at a fault.

use cranelift_entity::{EntityRef, PrimaryMap};
use rustc_hash::FxHashMap;
use wasmparser::Operator::{Call, ReturnCall};
use wasmparser::{BinaryReader, KnownCustom, Name, NameMap, NameSectionReader, OperatorsReader};
use wasmparser::{Parser, Payload, Result};

use super::Debugging;
use super::sections::Declarations;
use crate::ir::{Custom, Func, FuncId, HOST_CALLED, Module};
use crate::{Error, ErrorKind, Location, Warning};

/// A branch's offset in its body, and whether it is usually taken.
pub type BranchHint = (u32, bool);

/// What the custom sections say about the code.
#[derive(Default)]
pub struct Findings<'a> {
    pub branch_hints: FxHashMap<FuncId, Vec<BranchHint>>,
    /// Functions, each with 0 if it must not be inlined, or with the offset of a call that must not.
    pub never_inlined: Vec<(u32, u32)>,
    pub local_names: FxHashMap<FuncId, FxHashMap<u32, &'a str>>,
    pub needs_trails: bool,
    pub warnings: Vec<Warning>,
}

/// Names the module's entities and hands it the sections to keep.
pub fn apply<'a>(
    declarations: &mut Declarations<'a>,
    debugging: Debugging,
) -> Result<Findings<'a>, Error> {
    let mut findings = Findings { needs_trails: debugging.trails, ..Findings::default() };
    let mut debug_section = None;
    for section in std::mem::take(&mut declarations.customs) {
        let name = section.name();
        match section.as_known() {
            _ if name == "linking" || name.starts_with("reloc.") => {
                let message = format!("this is an object file: it has a `{name}` section");
                return Err(Error::new(ErrorKind::Unsupported, message)
                    .at(Location::Binary(section.range().start as usize))
                    .with_help("link it first, then optimize the result"));
            }
            KnownCustom::Name(names) => {
                if debugging.local_names {
                    _ = read_local_names(names.clone(), &mut findings);
                }
                _ = read_names(names, declarations);
            }
            KnownCustom::BranchHints(functions) => {
                for function in functions.into_iter().map_while(Result::ok) {
                    let hints = function.hints.into_iter().map_while(Result::ok);
                    let hints = hints.map(|hint| (hint.func_offset, hint.taken)).collect();
                    if (function.func as usize) < declarations.module.funcs.len() {
                        findings.branch_hints.insert(FuncId::from_u32(function.func), hints);
                    }
                }
            }
            _ if name.starts_with(".debug_") && debugging.expects_dwarf => {}
            _ if name.starts_with(".debug_")
                || ["external_debug_info", "sourceMappingURL"].contains(&name) =>
            {
                debug_section = debug_section.or(Some(name));
            }
            _ if name == "binaryen.inline" || name == "metadata.code.inline" => {
                // The byte 0 says "never".
                _ = read_metadata(section.data(), |func, offset, data| {
                    findings.never_inlined.extend((data == [0]).then_some((func, offset)));
                });
            }
            _ if name == "binaryen.idempotent" => {
                mark(section.data(), &mut declarations.module, |func| func.idempotent = true);
            }
            _ if name == HOST_CALLED => {
                mark(section.data(), &mut declarations.module, |func| func.is_host_called = true);
            }
            _ if name == "binaryen.removable.if.unused" => {
                mark(section.data(), &mut declarations.module, |func| func.is_removable = true);
            }
            // Binaryen's other annotations have the format of code metadata, and go stale likewise.
            _ if name.starts_with("metadata.code.") || name.starts_with("binaryen.") => {}
            _ if name == "name" || name == "build_id" => {}
            _ => {
                declarations.module.customs.push(Custom::new(name.into(), section.data().to_vec()));
            }
        }
    }
    findings.warnings.extend(debug_section.map(|name| {
        Warning::new(format!("dropped debug information (`{name}`), which optimizing makes stale"))
    }));
    Ok(findings)
}

/// Applies an annotation to the functions that have it as a whole, which offset 0 stands for.
fn mark(section: &[u8], module: &mut Module, apply: impl Fn(&mut Func)) {
    _ = read_metadata(section, |func, offset, _| {
        if offset == 0 && (func as usize) < module.funcs.len() {
            apply(&mut module.funcs[FuncId::from_u32(func)]);
        }
    });
}

/// Visits each item of code metadata: a function, an offset that is 0 for the whole of it, and data.
fn read_metadata(section: &[u8], mut visit: impl FnMut(u32, u32, &[u8])) -> Result<()> {
    let mut reader = BinaryReader::new(section, 0);
    for _ in 0..reader.read_var_u32()? {
        let func = reader.read_var_u32()?;
        for _ in 0..reader.read_var_u32()? {
            let (offset, length) = (reader.read_var_u32()?, reader.read_var_u32()?);
            visit(func, offset, reader.read_bytes(length as usize)?);
        }
    }
    Ok(())
}

impl Findings<'_> {
    /// Marks the functions that must not be inlined. A hint on one call counts for all of its callee's.
    pub fn bar_inlining(&self, binary: &[u8], module: &mut Module) {
        if self.never_inlined.is_empty() {
            return;
        }
        let mut bodies =
            vec![&[][..]; module.funcs.values().filter(|f| f.import.is_some()).count()];
        for payload in Parser::new(0).parse_all(binary).flatten() {
            if let Payload::CodeSectionEntry(body) = payload {
                bodies.push(body.as_bytes());
            }
        }
        let barred = self.never_inlined.iter().filter_map(|&(func, offset)| {
            let code = bodies.get(func as usize)?.get(offset as usize..)?;
            match OperatorsReader::new(BinaryReader::new(code, 0)).read() {
                _ if offset == 0 => Some(func),
                Ok(Call { function_index } | ReturnCall { function_index }) => Some(function_index),
                _ => None,
            }
        });
        for index in barred.filter(|&index| (index as usize) < bodies.len()) {
            module.funcs[FuncId::from_u32(index)].never_inline = true;
        }
    }
}

fn read_names(
    subsections: NameSectionReader<'_>,
    declarations: &mut Declarations<'_>,
) -> Result<()> {
    let module = &mut declarations.module;
    let type_id = |index: u32| declarations.type_ids.0.get(index as usize).copied();
    for subsection in subsections {
        match subsection? {
            Name::Module { name, .. } => module.name = Some(name.into()),
            Name::Function(names) => name_each(names, &mut module.funcs, |e| &mut e.name)?,
            Name::Table(names) => name_each(names, &mut module.tables, |e| &mut e.name)?,
            Name::Memory(names) => name_each(names, &mut module.memories, |e| &mut e.name)?,
            Name::Global(names) => name_each(names, &mut module.globals, |e| &mut e.name)?,
            Name::Tag(names) => name_each(names, &mut module.tags, |e| &mut e.name)?,
            Name::Element(names) => name_each(names, &mut module.elems, |e| &mut e.name)?,
            Name::Data(names) => name_each(names, &mut module.datas, |e| &mut e.name)?,
            Name::Type(names) => {
                for naming in names {
                    let naming = naming?;
                    if let Some(id) = type_id(naming.index) {
                        module.types.names[id].name.get_or_insert_with(|| naming.name.into());
                    }
                }
            }
            Name::Field(types) => {
                for naming in types {
                    let naming = naming?;
                    if let Some(id) = type_id(naming.index) {
                        let fields = naming.names.map(|f| f.map(|f| (f.index, f.name.into())));
                        module.types.names[id].fields = fields.collect::<Result<_>>()?;
                    }
                }
            }
            // Labels do not survive the trip through SSA, and locals belong to their bodies.
            _ => {}
        }
    }
    Ok(())
}

fn read_local_names<'a>(
    subsections: NameSectionReader<'a>,
    findings: &mut Findings<'a>,
) -> Result<()> {
    for subsection in subsections {
        let Name::Local(functions) = subsection? else { continue };
        for function in functions {
            let function = function?;
            let names = function.names.map(|naming| naming.map(|n| (n.index, n.name)));
            // The largest index is reserved, and no module has that many functions.
            let id = FuncId::from_u32(function.index.min(u32::MAX - 1));
            findings.local_names.insert(id, names.collect::<Result<_>>()?);
        }
    }
    Ok(())
}

fn name_each<K: EntityRef, V>(
    names: NameMap<'_>,
    entities: &mut PrimaryMap<K, V>,
    name_of: impl Fn(&mut V) -> &mut Option<String>,
) -> Result<()> {
    for naming in names {
        let naming = naming?;
        if (naming.index as usize) < entities.len() {
            *name_of(&mut entities[K::new(naming.index as usize)]) = Some(naming.name.into());
        }
    }
    Ok(())
}
