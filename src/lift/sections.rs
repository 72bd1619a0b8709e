//! Reads the declarations of a validated module.

use wasmparser::{
    CompositeInnerType, CustomSectionReader, DataKind, ElementItems, ElementKind, ExternalKind,
    Operator, Parser, Payload, RecGroup, Result, StorageType, TableInit, TypeRef,
};

use super::decode::{self, TypeIds};
use crate::ir::{
    Composite, Const, ConstExpr, ConstStep, Data, Elem, Export, Field, Func, FuncId, FuncType,
    Global, HeapType, Import, Limits, Memory, MemoryId, Mode, Module, Space, Storage, Table,
    TableId, Tag, Type, TypeDef, TypeId,
};

/// A module without its bodies and custom sections.
#[derive(Default)]
pub struct Declarations<'a> {
    pub module: Module,
    pub type_ids: TypeIds,
    pub customs: Vec<CustomSectionReader<'a>>,
}

impl<'a> Declarations<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let mut this = Self::default();
        let mut parser = Parser::new(0);
        parser.set_features(wasmparser::WasmFeatures::all());
        for payload in parser.parse_all(bytes) {
            this.section(payload?)?;
        }
        Ok(this)
    }

    fn section(&mut self, payload: Payload<'a>) -> Result<()> {
        match payload {
            Payload::TypeSection(groups) => {
                for group in groups {
                    self.type_group(&group?);
                }
            }
            Payload::ImportSection(imports) => {
                for (position, entry) in (0..).zip(imports.into_imports()) {
                    let entry = entry?;
                    let import =
                        Import { position, ..Import::new(entry.module.into(), entry.name.into()) };
                    self.declare(entry.ty, Some(import), None);
                }
            }
            Payload::FunctionSection(types) => {
                for ty in types {
                    self.declare(TypeRef::Func(ty?), None, None);
                }
            }
            Payload::TableSection(tables) => {
                for table in tables {
                    let table = table?;
                    let init = match &table.init {
                        TableInit::RefNull => None,
                        TableInit::Expr(expr) => Some(self.expr(expr)?),
                    };
                    self.declare(TypeRef::Table(table.ty), None, init);
                }
            }
            Payload::MemorySection(memories) => {
                for memory in memories {
                    self.declare(TypeRef::Memory(memory?), None, None);
                }
            }
            Payload::TagSection(tags) => {
                for tag in tags {
                    self.declare(TypeRef::Tag(tag?), None, None);
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    let global = global?;
                    self.declare(
                        TypeRef::Global(global.ty),
                        None,
                        Some(self.expr(&global.init_expr)?),
                    );
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    let space = match export.kind {
                        ExternalKind::Func | ExternalKind::FuncExact => Space::Func,
                        ExternalKind::Table => Space::Table,
                        ExternalKind::Memory => Space::Memory,
                        ExternalKind::Global => Space::Global,
                        ExternalKind::Tag => Space::Tag,
                    };
                    self.module.exports.push(Export::new(export.name.into(), space, export.index));
                }
            }
            Payload::StartSection { func, .. } => self.module.start = Some(FuncId::from_u32(func)),
            Payload::ElementSection(segments) => {
                for segment in segments {
                    self.module.elems.push(self.element_segment(segment?)?);
                }
            }
            Payload::DataSection(segments) => {
                for segment in segments {
                    let segment = segment?;
                    let mode = match &segment.kind {
                        DataKind::Passive => Mode::Passive,
                        DataKind::Active { memory_index, offset_expr } => {
                            Mode::Active(MemoryId::from_u32(*memory_index), self.expr(offset_expr)?)
                        }
                    };
                    self.module.datas.push(Data::new(mode, segment.data.to_vec()));
                }
            }
            Payload::CustomSection(custom) => self.customs.push(custom),
            _ => {}
        }
        Ok(())
    }

    fn type_group(&mut self, group: &RecGroup) {
        let (start, len) = (self.type_ids.0.len(), group.types().len() as u32);
        let ids_from = |first: u32| (first..first + len).map(TypeId::from_u32);
        self.type_ids.0.extend(ids_from(self.module.types.count()));
        let ids = &self.type_ids;
        let values = |types: &[_]| types.iter().map(|&ty| ids.value(ty)).collect();
        let field = |field: &wasmparser::FieldType| Field {
            mutable: field.mutable,
            storage: match field.element_type {
                StorageType::I8 => Storage::I8,
                StorageType::I16 => Storage::I16,
                StorageType::Val(ty) => Storage::Value(ids.value(ty)),
            },
        };
        let id = |index: wasmparser::PackedIndex| ids.unpacked(index.unpack());
        let defs = group.types().map(|ty| TypeDef {
            composite: match &ty.composite_type.inner {
                CompositeInnerType::Func(func) => Composite::Func(FuncType {
                    params: values(func.params()),
                    results: values(func.results()),
                }),
                CompositeInnerType::Struct(ty) => {
                    Composite::Struct(ty.fields.iter().map(field).collect())
                }
                CompositeInnerType::Array(array) => Composite::Array(field(&array.0)),
                CompositeInnerType::Cont(_) => unreachable!("validation refuses stack switching"),
            },
            is_final: ty.is_final,
            shared: ty.composite_type.shared,
            supertype: ty.supertype_idxs.first().copied().map(id),
            descriptor: ty.composite_type.descriptor_idx.map(id),
            describes: ty.composite_type.describes_idx.map(id),
        });
        let first = self.module.types.intern_group(defs.collect());
        self.type_ids.0.splice(start.., ids_from(first.as_u32()));
    }

    fn declare(&mut self, entity: TypeRef, import: Option<Import>, init: Option<ConstExpr>) {
        let (module, ids) = (&mut self.module, &self.type_ids);
        let limits =
            |wide, min, max| Limits { address: if wide { Type::I64 } else { Type::I32 }, min, max };
        match entity {
            TypeRef::Func(ty) | TypeRef::FuncExact(ty) => {
                let exact = matches!(entity, TypeRef::FuncExact(_));
                module.funcs.push(Func { import, exact, ..Func::new(ids.id(ty)) });
            }
            TypeRef::Table(ty) => {
                let limits = limits(ty.table64, ty.initial, ty.maximum);
                module.tables.push(Table {
                    import,
                    init,
                    shared: ty.shared,
                    ..Table::new(ids.reference(ty.element_type), limits)
                });
            }
            TypeRef::Memory(ty) => {
                let plain = Memory::new(limits(ty.memory64, ty.initial, ty.maximum));
                module.memories.push(Memory {
                    import,
                    shared: ty.shared,
                    page_size_log2: ty.page_size_log2,
                    ..plain
                });
            }
            TypeRef::Global(ty) => {
                module.globals.push(Global {
                    import,
                    init,
                    shared: ty.shared,
                    ..Global::new(ids.value(ty.content_type), ty.mutable)
                });
            }
            TypeRef::Tag(ty) => {
                module.tags.push(Tag { import, ..Tag::new(ids.id(ty.func_type_idx)) });
            }
        }
    }

    fn element_segment(&self, segment: wasmparser::Element<'_>) -> Result<Elem> {
        let mode = match &segment.kind {
            ElementKind::Passive => Mode::Passive,
            ElementKind::Declared => Mode::Declared,
            ElementKind::Active { table_index, offset_expr } => {
                Mode::Active(TableId::from_u32(table_index.unwrap_or(0)), self.expr(offset_expr)?)
            }
        };
        Ok(match segment.items {
            ElementItems::Functions(funcs) => {
                let items = funcs
                    .into_iter()
                    .map(|f| Ok(self.module.func_ref(FuncId::from_u32(f?)).into()));
                Elem::new(HeapType::Func.non_null(), mode, items.collect::<Result<_>>()?)
            }
            ElementItems::Expressions(ty, exprs) => {
                let items = exprs.into_iter().map(|expr| self.expr(&expr?));
                Elem::new(self.type_ids.reference(ty), mode, items.collect::<Result<_>>()?)
            }
        })
    }

    fn expr(&self, expr: &wasmparser::ConstExpr<'_>) -> Result<ConstExpr> {
        let step = |operator: Operator<'_>| match decode::constant(
            &self.module,
            &self.type_ids,
            &operator,
        ) {
            Some(constant) => ConstStep::Push(constant),
            None => {
                let (op, imm) = decode::instruction(&self.type_ids, &operator);
                ConstStep::Apply(op, imm)
            }
        };
        let operators = expr.get_operators_reader().into_iter();
        operators.take_while(|op| !matches!(op, Ok(Operator::End))).map(|op| op.map(step)).collect()
    }
}

/// Gives each `ref.func` in the declarations the type that the module's features now give it.
pub fn retype_function_references(module: &mut Module) {
    let references: Vec<Const> = module.funcs.keys().map(|func| module.func_ref(func)).collect();
    let tables = module.tables.values_mut().filter_map(|table| table.init.as_mut());
    let globals = module.globals.values_mut().filter_map(|global| global.init.as_mut());
    let items = module.elems.values_mut().flat_map(|elem| &mut elem.items);
    for step in tables.chain(globals).chain(items).flat_map(|expr| &mut expr.steps) {
        if let ConstStep::Push(Const::Func(func, _)) = *step {
            *step = ConstStep::Push(references[func.as_u32() as usize]);
        }
    }
}
