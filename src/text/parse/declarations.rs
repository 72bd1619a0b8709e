//! Everything in a module but its types and its bodies.

use super::cursor::{Cursor, operator};
use super::function::Source;
use super::scope::{Scope, debug_name};
use super::{literals, types};
use crate::ir::{
    ConstExpr, ConstStep, Custom, Data, DataId, Elem, ElemId, Export, Func, FuncId, Global,
    GlobalId, HeapType, Import, Limits, Memory, MemoryId, Mode, Module, ModuleEntity, Space, Table,
    TableId, Tag, Type,
};
use crate::text::diagnostics::{Parsed, error};
use crate::text::grammar::ast::{self, Entity, Expr, Head, Item, Link};
use crate::text::grammar::tokens::{Kind, Span};
use crate::text::spelling::keyword;

/// Adds the declarations to the module, and returns the bodies that are still to be read.
pub fn define<'a>(
    scope: &Scope,
    module: &mut Module,
    items: &'a [Item],
) -> Parsed<Vec<Source<'a>>> {
    let mut reader = Reader { scope, module, imports: 0, sources: Vec::new() };
    items.iter().try_for_each(|item| reader.declare(item))?;
    // Constant expressions come second, as they may mention what is declared after them.
    let mut counts = [0; Space::ALL.len()];
    for item in items {
        if let Item::Entity(head, entity) = item {
            let count = &mut counts[entity.space() as usize];
            reader.initialise(head, entity, *count)?;
            *count += 1;
        }
    }
    Ok(reader.sources)
}

struct Reader<'a, 'r> {
    scope: &'r Scope<'r>,
    module: &'r mut Module,
    imports: u32,
    sources: Vec<Source<'a>>,
}

impl<'a> Reader<'a, '_> {
    fn declare(&mut self, item: &'a Item) -> Parsed<()> {
        let (scope, text) = (self.scope, self.scope.text);
        match *item {
            Item::Features(_) | Item::Types(_) => {}
            Item::Entity(ref head, ref entity) => self.declare_entity(head, entity)?,
            Item::Export(name, space, target) => {
                self.export(name, space, scope.position(space, target)?)?;
            }
            Item::Custom(name, ref pieces) => {
                let (name, bytes) = (literals::string(text, name)?, literals::bytes(text, pieces)?);
                self.module.customs.push(Custom::new(name, bytes));
            }
            Item::Module(name) => {
                set_once(&mut self.module.name, debug_name(text, Some(name))?, name, "name")?;
            }
            Item::Start(name) => {
                set_once(
                    &mut self.module.start,
                    Some(scope.entity(name)?),
                    name,
                    "start function",
                )?;
            }
            Item::StackPointer(name) => {
                let global = Some(scope.entity(name)?);
                set_once(&mut self.module.stack_pointer, global, name, "stack pointer")?;
            }
        }
        Ok(())
    }

    fn export(&mut self, name: Span, space: Space, index: u32) -> Parsed<()> {
        let name = literals::string(self.scope.text, name)?;
        self.module.exports.push(Export::new(name, space, index));
        Ok(())
    }

    /// Records an entity's exports, and returns its import.
    fn link(&mut self, head: &Head, space: Space) -> Parsed<Option<Import>> {
        let text = self.scope.text;
        let mut import = None;
        for link in &head.links {
            match *link {
                Link::Export(name) => self.export(name, space, self.module.count(space) as u32)?,
                Link::Import { module, .. } if import.is_some() => {
                    return Err(error(module, format!("a {} has one import", keyword(space))));
                }
                Link::Import { module, field, order } => {
                    let order = order.map(|order| literals::unsigned(text, order)).transpose()?;
                    import = Some(Import {
                        module: literals::string(text, module)?,
                        field: literals::string(text, field)?,
                        position: order.unwrap_or(self.imports),
                    });
                    self.imports += 1;
                }
            }
        }
        Ok(import)
    }

    fn declare_entity(&mut self, head: &Head, entity: &'a Entity) -> Parsed<()> {
        let (scope, text) = (self.scope, self.scope.text);
        let name = debug_name(text, head.name)?;
        let import = self.link(head, entity.space())?;
        check_origin(head, entity, import.is_some())?;
        let module = &mut *self.module;
        match *entity {
            Entity::Func { ref signature, ty, exact, is_host_called, is_removable, body } => {
                let ty = types::function_type(scope, module, signature, ty)?;
                let id = module.funcs.push(Func {
                    name,
                    import,
                    exact,
                    is_host_called,
                    is_removable,
                    ..Func::new(ty)
                });
                self.sources.extend(body.map(|body| Source { id, signature, body }));
            }
            Entity::Tag { ref signature, ty } => {
                let ty = types::function_type(scope, module, signature, ty)?;
                module.tags.push(Tag { name, import, ty });
            }
            Entity::Table { limits: ref written, shared, element, .. } => {
                let table = Table::new(scope.reference_type(element)?, limits(text, written)?);
                module.tables.push(Table { name, import, shared, ..table });
            }
            Entity::Memory { limits: ref written, shared, page_size } => {
                let page_size_log2 =
                    page_size.map(|size| literals::log2(text, size)).transpose()?;
                let limits = limits(text, written)?;
                module.memories.push(Memory { name, import, limits, shared, page_size_log2 });
            }
            Entity::Global { shared, mutable, ty, .. } => {
                let global = Global::new(scope.wasm_type(ty)?, mutable);
                module.globals.push(Global { name, import, shared, ..global });
            }
            Entity::Elem { ty, .. } => {
                let ty = ty.map_or(Ok(HeapType::Func.nullable()), |ty| scope.reference_type(ty))?;
                module.elems.push(Elem { name, ..Elem::new(ty, Mode::Passive, Vec::new()) });
            }
            Entity::Data { ref pieces, .. } => {
                let data = Data::new(Mode::Passive, literals::bytes(text, pieces)?);
                module.datas.push(Data { name, ..data });
            }
        }
        Ok(())
    }

    fn initialise(&mut self, head: &Head, entity: &Entity, index: u32) -> Parsed<()> {
        match entity {
            Entity::Table { init: Some(init), .. } => {
                let table = TableId::from_u32(index);
                let ty = self.module.tables[table].element.into();
                self.module.tables[table].init = Some(self.expression(init, ty)?);
            }
            Entity::Global { init: Some(init), .. } => {
                let global = GlobalId::from_u32(index);
                let ty = self.module.globals[global].ty;
                self.module.globals[global].init = Some(self.expression(init, ty)?);
            }
            Entity::Elem { mode, items, .. } => {
                let id = ElemId::from_u32(index);
                let address = |table: TableId| self.module.tables[table].limits.address;
                let mode = self.mode(head, mode, address)?;
                let ty = self.module.elems[id].ty.into();
                let items = items.iter().map(|item| self.expression(item, ty));
                self.module.elems[id].items = items.collect::<Parsed<_>>()?;
                self.module.elems[id].mode = mode;
            }
            Entity::Data { mode, .. } => {
                let address = |memory: MemoryId| self.module.memories[memory].limits.address;
                let mode = self.mode(head, mode, address)?;
                self.module.datas[DataId::from_u32(index)].mode = mode;
            }
            _ => {}
        }
        Ok(())
    }

    fn mode<E: ModuleEntity>(
        &self,
        head: &Head,
        mode: &ast::Mode,
        address_type: impl Fn(E) -> Type,
    ) -> Parsed<Mode<E>> {
        Ok(match mode {
            ast::Mode::Passive => Mode::Passive,
            ast::Mode::Declared => Mode::Declared,
            ast::Mode::Active(target, offset) => {
                let target = self.scope.entity_or_first(*target, head.keyword)?;
                Mode::Active(target, self.expression(offset, address_type(target))?)
            }
        })
    }

    fn expression(&self, expr: &Expr, ty: Type) -> Parsed<ConstExpr> {
        let mut cursor = Cursor::new(self.scope, self.module, expr.span, &expr.atoms, &[]);
        if let Some(name) = cursor.take(Kind::Name) {
            return Ok(self.module.func_ref(self.scope.entity::<FuncId>(name)?).into());
        }
        // The numbers that go into a struct or an array are not of the type of the whole.
        let literal_type = if expr.atoms.len() > 1 && ty.is_reference() { Type::NONE } else { ty };
        let mut steps = Vec::new();
        while !cursor.is_done() {
            steps.push(if cursor.at_constant() {
                ConstStep::Push(cursor.constant(literal_type)?)
            } else {
                cursor.head = cursor.expect(Kind::Word, "a constant or an operator")?;
                let op = operator(self.scope.text, cursor.head)?;
                self.scope.note_use(op.feature());
                ConstStep::Apply(op, cursor.immediate(op)?)
            });
        }
        Ok(steps.into_iter().collect())
    }
}

fn set_once<T>(slot: &mut Option<T>, value: Option<T>, span: Span, what: &str) -> Parsed<()> {
    match std::mem::replace(slot, value) {
        None => Ok(()),
        Some(_) => Err(error(span, format!("the module already has a {what}"))),
    }
}

/// Checks that an entity is either imported or defined.
fn check_origin(head: &Head, entity: &Entity, imported: bool) -> Parsed<()> {
    let message = match (entity, imported) {
        (Entity::Func { body: Some(_), .. }, true) => "an imported function cannot have a body",
        (Entity::Func { body: None, .. }, false) => "a function needs an `import` or a body",
        (Entity::Func { exact: true, .. }, false) => "only an imported function can be `exact`",
        (Entity::Global { init: None, .. }, false) => "a global needs an `import` or an `=`",
        (Entity::Global { init: Some(_), .. } | Entity::Table { init: Some(_), .. }, true) => {
            "an import cannot have an initial value"
        }
        _ => return Ok(()),
    };
    Err(error(head.name.unwrap_or(head.keyword), message))
}

fn limits(text: &str, written: &ast::Limits) -> Parsed<Limits> {
    let address = match written.address.map(|word| (word, word.of(text))) {
        None | Some((_, "i32")) => Type::I32,
        Some((_, "i64")) => Type::I64,
        Some((span, word)) => {
            return Err(error(span, format!("expected `i32`, `i64` or a size, found `{word}`")));
        }
    };
    let max = written.max.map(|max| literals::unsigned(text, max)).transpose()?;
    Ok(Limits { address, min: literals::unsigned(text, written.min)?, max })
}
