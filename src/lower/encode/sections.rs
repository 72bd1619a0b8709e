//! Puts the declarations and the encoded bodies together into a module.

use std::borrow::Cow;

use cranelift_entity::SecondaryMap;
use wasm_encoder::{self as wasm, Encode};

use super::body::{Body, Sink};
use super::types::TypeIndices;
use crate::ir::{
    Const, ConstExpr, ConstStep, Custom, Elem, Features, FuncId, Global, HeapType, Import, Memory,
    Mode, Module, Space, Table, Tag, Type,
};
use crate::lower::Lowered;

/// Renumbers the entities, if need be, so that each id is the entity's index in the output.
pub fn put_imports_first(module: &mut Module) {
    let misordered = |space| {
        let key = |&index: &u32| {
            module.import(space, index).map_or(u64::MAX, |import| import.position.into())
        };
        let mut order: Vec<u32> = (0..module.count(space) as u32).collect();
        (!order.is_sorted_by_key(key)).then(|| {
            order.sort_by_key(key);
            (space, order)
        })
    };
    let spaces = [Space::Func, Space::Table, Space::Memory, Space::Global, Space::Tag];
    let orders: Vec<_> = spaces.into_iter().filter_map(misordered).collect();
    if !orders.is_empty() {
        module.rearrange(&orders);
    }
}

struct Assembler<'a> {
    module: &'a Module,
    types: &'a TypeIndices,
    out: wasm::Module,
}

pub fn assemble(
    module: &Module,
    types: &TypeIndices,
    bodies: &[(FuncId, Body)],
    keep_names: bool,
) -> Lowered {
    let mut this = Assembler { module, types, out: wasm::Module::new() };
    let undeclared = undeclared_functions(module, bodies);
    // A declarative segment needs bulk memory, and room; a global that holds the reference does as well.
    let has_room = module.elems.len() < crate::limits::ELEMENT_SEGMENTS.max;
    let (in_globals, in_segment) = if has_room && module.features.contains(Features::BULK_MEMORY) {
        (&[][..], &undeclared[..])
    } else {
        (&undeclared[..], &[][..])
    };

    this.customs(|name| name == "dylink.0");
    let type_section = types.section(module);
    this.section(type_section.len(), &type_section);
    this.imports();
    this.definitions(in_globals);
    this.exports();
    if let Some(start) = module.start {
        this.out.section(&wasm::StartSection { function_index: start.as_u32() });
    }
    this.elements(in_segment);
    if bodies.iter().any(|(_, body)| body.names_data) {
        this.out.section(&wasm::DataCountSection { count: module.datas.len() as u32 });
    }
    this.branch_hints(bodies);
    this.host_called();
    let positions = this.code(bodies);
    this.data();
    this.customs(|name| !["dylink.0", "producers", "target_features"].contains(&name));
    if let Some(names) = keep_names.then(|| super::names::section(module, types, bodies)).flatten()
    {
        this.out.section(&names);
    }
    this.customs(|name| name == "producers");
    this.customs(|name| name == "target_features");
    let origins = bodies.iter().map(|&(id, _)| module.funcs[id].input_index).collect();
    Lowered { bytes: this.out.finish(), positions, origins, ..Lowered::default() }
}

/// The targets of `ref.func` in code that nothing outside the code mentions.
fn undeclared_functions(module: &Module, bodies: &[(FuncId, Body)]) -> Vec<u32> {
    let mut declared = SecondaryMap::<FuncId, bool>::new();
    for step in module.constant_expressions().flat_map(ConstExpr::steps) {
        if let ConstStep::Push(Const::Func(func, _)) = *step {
            declared[func] = true;
        }
    }
    for export in module.exports.iter().filter(|export| export.space == Space::Func) {
        declared[FuncId::from_u32(export.index)] = true;
    }
    let referenced = bodies.iter().flat_map(|(_, body)| &body.referenced_funcs);
    referenced
        .filter(|&&func| !std::mem::replace(&mut declared[func], true))
        .map(|func| func.as_u32())
        .collect()
}

impl Assembler<'_> {
    fn section(&mut self, len: u32, section: &impl wasm::Section) {
        if len > 0 {
            self.out.section(section);
        }
    }

    fn customs(&mut self, select: impl Fn(&str) -> bool) {
        for Custom { name, bytes } in
            self.module.customs.iter().filter(|custom| select(&custom.name))
        {
            self.out.section(&wasm::CustomSection { name: name.into(), data: bytes.into() });
        }
    }

    fn expr(&self, expr: &ConstExpr) -> wasm::ConstExpr {
        let mut sink = Sink { module: self.module, types: self.types, bytes: Vec::new() };
        for step in expr.steps() {
            match *step {
                ConstStep::Push(constant) => sink.constant(constant),
                ConstStep::Apply(op, imm) => sink.instruction(op, imm),
            }
        }
        wasm::ConstExpr::raw(sink.bytes)
    }

    fn table_type(&self, Table { element, limits, shared, .. }: &Table) -> wasm::TableType {
        let (element_type, table64) = (self.types.reference(*element), limits.address == Type::I64);
        wasm::TableType {
            element_type,
            table64,
            minimum: limits.min,
            maximum: limits.max,
            shared: *shared,
        }
    }

    fn memory_type(&Memory { limits, shared, page_size_log2, .. }: &Memory) -> wasm::MemoryType {
        let memory64 = limits.address == Type::I64;
        wasm::MemoryType {
            minimum: limits.min,
            maximum: limits.max,
            memory64,
            shared,
            page_size_log2,
        }
    }

    fn global_type(&self, global: &Global) -> wasm::GlobalType {
        wasm::GlobalType {
            val_type: self.types.value(global.ty),
            mutable: global.mutable,
            shared: global.shared,
        }
    }

    fn tag_type(&self, tag: &Tag) -> wasm::TagType {
        wasm::TagType { kind: wasm::TagKind::Exception, func_type_idx: self.types.index(tag.ty) }
    }

    fn imports(&mut self) {
        use wasm::EntityType;
        let module = self.module;
        let mut imports: Vec<(&Import, EntityType)> = Vec::new();
        imports.extend(module.funcs.values().filter_map(|func| {
            let kind = if func.exact { EntityType::FunctionExact } else { EntityType::Function };
            Some((func.import.as_ref()?, kind(self.types.index(func.ty))))
        }));
        imports.extend(
            module
                .tables
                .values()
                .filter_map(|e| Some((e.import.as_ref()?, self.table_type(e).into()))),
        );
        imports.extend(
            module
                .memories
                .values()
                .filter_map(|e| Some((e.import.as_ref()?, Self::memory_type(e).into()))),
        );
        imports.extend(
            module
                .globals
                .values()
                .filter_map(|e| Some((e.import.as_ref()?, self.global_type(e).into()))),
        );
        imports.extend(
            module
                .tags
                .values()
                .filter_map(|e| Some((e.import.as_ref()?, self.tag_type(e).into()))),
        );
        imports.sort_by_key(|(import, _)| import.position);
        let mut section = wasm::ImportSection::new();
        imports
            .into_iter()
            .for_each(|(import, ty)| _ = section.import(&import.module, &import.field, ty));
        self.section(section.len(), &section);
    }

    fn definitions(&mut self, declared_by_globals: &[u32]) {
        let module = self.module;
        let mut funcs = wasm::FunctionSection::new();
        for func in module.funcs.values().filter(|func| func.import.is_none()) {
            funcs.function(self.types.index(func.ty));
        }
        self.section(funcs.len(), &funcs);

        let mut tables = wasm::TableSection::new();
        for table in module.tables.values().filter(|table| table.import.is_none()) {
            match &table.init {
                Some(init) => tables.table_with_init(self.table_type(table), &self.expr(init)),
                None => tables.table(self.table_type(table)),
            };
        }
        self.section(tables.len(), &tables);

        let mut memories = wasm::MemorySection::new();
        for memory in module.memories.values().filter(|memory| memory.import.is_none()) {
            memories.memory(Self::memory_type(memory));
        }
        self.section(memories.len(), &memories);

        let mut tags = wasm::TagSection::new();
        for tag in module.tags.values().filter(|tag| tag.import.is_none()) {
            tags.tag(self.tag_type(tag));
        }
        self.section(tags.len(), &tags);

        let mut globals = wasm::GlobalSection::new();
        for (global, init) in
            module.globals.values().filter_map(|global| Some((global, global.init.as_ref()?)))
        {
            globals.global(self.global_type(global), &self.expr(init));
        }
        let holder = self.global_type(&Global::new(HeapType::Func.nullable().into(), false));
        declared_by_globals
            .iter()
            .for_each(|&func| _ = globals.global(holder, &wasm::ConstExpr::ref_func(func)));
        self.section(globals.len(), &globals);
    }

    fn exports(&mut self) {
        let mut section = wasm::ExportSection::new();
        for export in &self.module.exports {
            let kind = match export.space {
                Space::Func => wasm::ExportKind::Func,
                Space::Table => wasm::ExportKind::Table,
                Space::Memory => wasm::ExportKind::Memory,
                Space::Global => wasm::ExportKind::Global,
                Space::Tag => wasm::ExportKind::Tag,
                Space::Type | Space::Elem | Space::Data => {
                    unreachable!("the verifier refuses this export")
                }
            };
            section.export(&export.name, kind, export.index);
        }
        self.section(section.len(), &section);
    }

    fn items(&self, elem: &Elem) -> wasm::Elements<'static> {
        let index = |item: &ConstExpr| match item.as_const()? {
            Const::Func(func, _) if elem.ty.heap == HeapType::Func => Some(func.as_u32()),
            _ => None,
        };
        match elem.items.iter().map(index).collect::<Option<Vec<u32>>>() {
            Some(indices) if elem.ty.heap == HeapType::Func => {
                wasm::Elements::Functions(indices.into())
            }
            _ => {
                let ty = crate::lower::storage::spellable(self.module, elem.ty.into())
                    .reference()
                    .unwrap_or(elem.ty);
                wasm::Elements::Expressions(
                    self.types.reference(ty),
                    elem.items.iter().map(|item| self.expr(item)).collect(),
                )
            }
        }
    }

    fn elements(&mut self, undeclared: &[u32]) {
        let mut section = wasm::ElementSection::new();
        for elem in self.module.elems.values() {
            match &elem.mode {
                Mode::Active(table, offset) => section.active(
                    Some(table.as_u32()).filter(|&index| index != 0),
                    &self.expr(offset),
                    self.items(elem),
                ),
                Mode::Passive => section.passive(self.items(elem)),
                Mode::Declared => section.declared(self.items(elem)),
            };
        }
        if !undeclared.is_empty() {
            section.declared(wasm::Elements::Functions(Cow::Borrowed(undeclared)));
        }
        self.section(section.len(), &section);
    }

    fn branch_hints(&mut self, bodies: &[(FuncId, Body)]) {
        let mut section = wasm::BranchHints::new();
        for (func, body) in bodies.iter().filter(|(_, body)| !body.hints.is_empty()) {
            let hint = |&(offset, taken): &(u32, bool)| wasm::BranchHint {
                branch_func_offset: body.locals.len() as u32 + offset,
                branch_hint_value: taken.into(),
            };
            section.function_hints(func.as_u32(), body.hints.iter().map(hint));
        }
        self.section(u32::from(!section.is_empty()), &section);
    }

    /// Keeps the one annotation without which a later tool could break the module.
    fn host_called(&mut self) {
        let marked =
            Vec::from_iter(self.module.funcs.iter().filter(|entry| entry.1.is_host_called));
        let mut data = Vec::new();
        marked.len().encode(&mut data);
        for (id, _) in &marked {
            // One entry, for the whole function, with no bytes.
            [id.as_u32(), 1, 0, 0].iter().for_each(|number| number.encode(&mut data));
        }
        let section =
            wasm::CustomSection { name: crate::ir::HOST_CALLED.into(), data: data.into() };
        self.section(marked.len() as u32, &section);
    }

    /// Returns the source positions, as offsets in the module.
    fn code(&mut self, bodies: &[(FuncId, Body)]) -> Vec<(u32, u32)> {
        let (mut data, mut positions) = (Vec::new(), Vec::new());
        bodies.len().encode(&mut data);
        for (_, body) in bodies {
            body.size().encode(&mut data);
            data.extend(&body.locals);
            let start = data.len() as u32;
            data.extend(&body.bytes);
            positions
                .extend(body.positions.iter().map(|&(offset, source)| (start + offset, source)));
        }
        self.section(
            bodies.len() as u32,
            &wasm::RawSection { id: wasm::SectionId::Code.into(), data: &data },
        );
        positions
            .iter_mut()
            .for_each(|position| position.0 += (self.out.len() - data.len()) as u32);
        positions
    }

    fn data(&mut self) {
        let mut section = wasm::DataSection::new();
        for data in self.module.datas.values() {
            let bytes = data.bytes.iter().copied();
            match &data.mode {
                Mode::Active(memory, offset) => {
                    section.active(memory.as_u32(), &self.expr(offset), bytes)
                }
                Mode::Passive | Mode::Declared => section.passive(bytes),
            };
        }
        self.section(section.len(), &section);
    }
}
