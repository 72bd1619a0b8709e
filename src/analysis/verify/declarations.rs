//! Everything outside function bodies: types, entities, constant expressions and exports.

use rustc_hash::FxHashSet;

use super::immediates::{self, check_constant, check_features, check_func_type};
use super::instructions::check_operands;
use super::sharing;
use super::{
    Check, check_mentions, check_storable, check_subtype, counted, entity_name, kind, require,
    type_name,
};
use crate::ir::{
    Composite, ConstExpr, ConstStep, Data, Elem, Features, Field, Func, Function, Global, GlobalId,
    Imm, Limits, Memory, Mentions, Mode, Module, ModuleEntity, Op, Space, Storage, Table, Tag,
    Type, TypeDef, TypeId,
};

/// The longest chain of supertypes that engines accept. It also bounds each subtype query.
const MAX_SUBTYPE_DEPTH: usize = crate::limits::SUBTYPE_DEPTH.max;

pub(super) fn check(module: &Module) -> Check {
    let all = Declarations { module };
    all.each(module.types.iter(), |id, def| all.type_shape(id, def))?;
    all.each(module.types.iter(), |id, def| all.type_relations(id, def))?;
    all.each(module.types.iter(), |id, def| sharing::check_definition(module, id, def))?;
    all.each(module.funcs.iter(), |_, func| all.func(func))?;
    all.each(module.tags.iter(), |_, tag| all.tag(tag))?;
    all.each(module.globals.iter(), |_, global| all.spelled(global.ty))?;
    all.each(module.globals.iter(), |id, global| all.global(id, global))?;
    all.each(module.memories.iter(), |_, memory| all.memory(memory))?;
    all.each(module.tables.iter(), |_, table| all.table(table))?;
    all.each(module.elems.iter(), |_, elem| all.elem(elem))?;
    all.each(module.datas.iter(), |_, data| all.data(data))?;
    all.needs(module.memories.len() > 1, Features::MULTI_MEMORY, "a second memory")?;
    all.needs(module.tables.len() > 1, Features::REFERENCE_TYPES, "a second table")?;
    module.stack_pointer.iter().try_for_each(|global| check_mentions(module, global))?;
    all.start()?;
    all.exports()
}

#[derive(Clone, Copy)]
struct Declarations<'a> {
    module: &'a Module,
}

impl Declarations<'_> {
    /// Checks each entity, and names the one at fault.
    fn each<Id: ModuleEntity, T>(
        self,
        mut entities: impl Iterator<Item = (Id, T)>,
        check: impl Fn(Id, T) -> Check,
    ) -> Check {
        entities.try_for_each(|(id, entity)| {
            let name = || entity_name(self.module, Id::SPACE, id.index() as u32);
            check(id, entity).map_err(|message| format!("{}: {message}", name()))
        })
    }

    fn needs(self, is_used: bool, feature: Features, what: &str) -> Check {
        if is_used { check_features(self.module, feature, || what.into()) } else { Ok(()) }
    }

    /// Checks a type that the binary has to spell out as it is.
    fn spelled(self, ty: Type) -> Check {
        check_storable(self.module, ty)?;
        check_features(self.module, ty.features(), || type_name(self.module, ty))
    }

    fn shared(self, is_shared: bool, content: Type) -> Check {
        self.needs(is_shared, Features::SHARED_EVERYTHING_THREADS, "`shared`")?;
        if is_shared { sharing::check_content(self.module, content) } else { Ok(()) }
    }

    /// Checks what subtype queries rely on.
    fn type_shape(self, id: TypeId, def: &TypeDef) -> Check {
        let types = &self.module.types;
        let mut last = 0;
        def.visit_entities(&mut |_, index| last = last.max(index));
        require!(last < types.group(id).end, "it mentions a type of a later recursion group");
        require!(def.supertype.is_none_or(|parent| parent < id), "its supertype must come first");
        let depth = std::iter::successors(def.supertype, |&parent| types[parent].supertype).count();
        require!(depth <= MAX_SUBTYPE_DEPTH, "it has more than {MAX_SUBTYPE_DEPTH} supertypes");
        let storable = |ty| check_storable(self.module, ty);
        match &def.composite {
            Composite::Func(func) => {
                func.params.iter().chain(&func.results).copied().try_for_each(storable)
            }
            _ => {
                types.fields(id).iter().map(|field| field.storage.unpacked()).try_for_each(storable)
            }
        }
    }

    fn type_relations(self, id: TypeId, def: &TypeDef) -> Check {
        let types = &self.module.types;
        self.needs(def.shared, Features::SHARED_EVERYTHING_THREADS, "`shared`")?;
        let mutual = def.descriptor.is_none_or(|other| types[other].describes == Some(id))
            && def.describes.is_none_or(|other| other < id && types[other].descriptor == Some(id));
        require!(mutual, "a type and its descriptor must name each other, the type first");
        let is_paired = def.descriptor.or(def.describes).is_some();
        let is_struct = matches!(def.composite, Composite::Struct(_));
        require!(!is_paired || is_struct, "only a struct can have or be a descriptor");
        let Some(parent) = def.supertype.map(|parent| &types[parent]) else { return Ok(()) };
        require!(!parent.is_final, "its supertype is final");
        let all_fit = |narrow: &[Type], wide: &[Type]| {
            narrow.len() == wide.len()
                && narrow.iter().zip(wide).all(|(&a, &b)| types.is_subtype(a, b))
        };
        let refines = |own: &Field, inherited: &Field| match (own.storage, inherited.storage) {
            (Storage::Value(a), Storage::Value(b)) if !own.mutable && !inherited.mutable => {
                types.is_subtype(a, b)
            }
            _ => own == inherited,
        };
        let matches = match (&def.composite, &parent.composite) {
            (Composite::Func(own), Composite::Func(inherited)) => {
                all_fit(&inherited.params, &own.params) && all_fit(&own.results, &inherited.results)
            }
            (Composite::Struct(own), Composite::Struct(inherited)) => {
                own.len() >= inherited.len()
                    && own.iter().zip(inherited).all(|(a, b)| refines(a, b))
            }
            (Composite::Array(own), Composite::Array(inherited)) => refines(own, inherited),
            _ => false,
        };
        require!(matches, "it does not match its supertype");
        Ok(())
    }

    fn signature(self, ty: TypeId) -> Check {
        check_func_type(self.module, ty)?;
        let signature = self.module.types.func(ty);
        self.needs(signature.results.len() > 1, Features::MULTI_VALUE, "a second result")?;
        signature.params.iter().chain(&signature.results).try_for_each(|&ty| self.spelled(ty))
    }

    fn func(self, func: &Func) -> Check {
        require!(
            func.import.is_some() != func.body.is_some(),
            "it needs either an import or a body"
        );
        self.signature(func.ty)
    }

    fn tag(self, tag: &Tag) -> Check {
        self.needs(true, Features::EXCEPTIONS, "a tag")?;
        self.signature(tag.ty)?;
        require!(self.module.types.func(tag.ty).results.is_empty(), "a tag cannot have results");
        Ok(())
    }

    fn global(self, id: GlobalId, global: &Global) -> Check {
        self.shared(global.shared, global.ty)?;
        let has_one = global.import.is_some() != global.init.is_some();
        require!(has_one, "it needs either an import or an initialiser");
        global.init.iter().try_for_each(|init| self.expression(init, global.ty, id.as_u32()))
    }

    /// Checks limits that count units of `1 << unit_log2` addresses.
    fn limits(self, Limits { address, min, max }: Limits, unit_log2: u32) -> Check {
        require!(matches!(address, Type::I32 | Type::I64), "its address type must be i32 or i64");
        self.needs(address == Type::I64, Features::MEMORY64, "a 64-bit address")?;
        require!(max.is_none_or(|max| min <= max), "its minimum size is above its maximum");
        let highest = if address == Type::I32 { u32::MAX.into() } else { u64::MAX };
        let most = (highest >> unit_log2) + u64::from(unit_log2 > 0);
        require!(max.unwrap_or(min) <= most, "its size can be at most {most}");
        Ok(())
    }

    fn memory(self, memory: &Memory) -> Check {
        let page_log2 = memory.page_size_log2.unwrap_or(16);
        require!(matches!(page_log2, 0 | 16), "its page size must be 1 or 65536");
        self.needs(memory.page_size_log2.is_some(), Features::CUSTOM_PAGE_SIZES, "a page size")?;
        self.needs(memory.shared, Features::THREADS, "a shared memory")?;
        require!(!memory.shared || memory.limits.max.is_some(), "a shared memory needs a maximum");
        self.limits(memory.limits, page_log2)
    }

    fn table(self, table: &Table) -> Check {
        check_mentions(self.module, &table.element)?;
        self.shared(table.shared, table.element.into())?;
        self.limits(table.limits, 0)?;
        match (&table.init, &table.import) {
            (Some(_), Some(_)) => Err("an import cannot have an initialiser".into()),
            (Some(init), None) => self.expression(init, table.element.into(), 0),
            (None, None) if !table.element.nullable => Err("it needs an initialiser".into()),
            (None, _) => Ok(()),
        }
    }

    fn elem(self, elem: &Elem) -> Check {
        let module = self.module;
        check_mentions(module, &elem.ty)?;
        if let Mode::Active(table, offset) = &elem.mode {
            check_mentions(module, table)?;
            let table = &module.tables[*table];
            check_subtype(module, elem.ty.into(), table.element.into(), || "the segment".into())?;
            self.expression(offset, table.limits.address, u32::MAX)?;
        }
        elem.items.iter().try_for_each(|item| self.expression(item, elem.ty.into(), u32::MAX))
    }

    fn data(self, data: &Data) -> Check {
        match &data.mode {
            Mode::Active(memory, offset) => {
                check_mentions(self.module, memory)?;
                self.expression(offset, self.module.memories[*memory].limits.address, u32::MAX)
            }
            Mode::Passive => Ok(()),
            Mode::Declared => Err("only an element segment can be declarative".into()),
        }
    }

    fn start(self) -> Check {
        let Some(start) = self.module.start else { return Ok(()) };
        check_mentions(self.module, &start)?;
        let signature = self.module.signature(start);
        let is_plain = signature.params.is_empty() && signature.results.is_empty();
        require!(is_plain, "the start function cannot have parameters or results");
        Ok(())
    }

    fn exports(self) -> Check {
        let mut seen = FxHashSet::default();
        for export in &self.module.exports {
            let (name, space) = (&export.name, export.space);
            require!(seen.insert(name), "{name:?} is exported twice");
            let can_be = !matches!(space, Space::Type | Space::Elem | Space::Data);
            let exists = (export.index as usize) < self.module.count(space);
            require!(can_be && exists, "{name:?} cannot export {} {}", kind(space), export.index);
        }
        Ok(())
    }

    /// Checks a constant expression that may read imported globals, and those below `globals`.
    fn expression(self, expression: &ConstExpr, wanted: Type, globals: u32) -> Check {
        let module = self.module;
        check_mentions(module, expression)?;
        // The typing queries take values, so each stack entry is a parameter of a scratch function.
        let mut scratch = Function::new(&[], &[]);
        let mut stack = Vec::new();
        for &step in expression.steps() {
            let ty = match step {
                ConstStep::Push(constant) => {
                    check_constant(module, constant).map(|()| constant.ty())?
                }
                ConstStep::Apply(op, imm) => {
                    self.constant_operator(op, imm, globals)?;
                    let fixed = if let Imm::Fixed(_, count) = imm { count as usize } else { 0 };
                    immediates::check(module, &scratch, op, imm, fixed.min(stack.len()))?;
                    let arity = module.operand_types(&scratch, op, imm, &[]).len();
                    let args = stack.split_off(stack.len().saturating_sub(arity));
                    check_operands(module, &scratch, (op, imm), &args, |_| "a constant".into())?;
                    module.result_types(&scratch, op, imm, &args)[0]
                }
            };
            stack.push(scratch.add_param(scratch.entry(), ty));
        }
        let [result] = stack[..] else {
            return Err(format!(
                "the constant expression leaves {}",
                counted(stack.len(), "value")
            ));
        };
        check_subtype(module, scratch.ty(result), wanted, || "the constant expression".into())
    }

    fn constant_operator(self, op: Op, imm: Imm, globals: u32) -> Check {
        use Op::*;
        match (op, imm) {
            (GlobalGet, Imm::Global(id)) => {
                let global = &self.module.globals[id];
                let name = || entity_name(self.module, Space::Global, id.as_u32());
                require!(
                    !global.mutable,
                    "a constant expression cannot read the mutable {}",
                    name()
                );
                let is_own = global.import.is_none();
                require!(!is_own || id.as_u32() < globals, "{} is not initialised yet", name());
                self.needs(is_own, Features::GC, "a constant that reads the module's own global")
            }
            (I32Add | I32Sub | I32Mul | I64Add | I64Sub | I64Mul, _) => {
                self.needs(true, Features::EXTENDED_CONST, "arithmetic in a constant expression")
            }
            (StructNew | StructNewDefault | StructNewDesc | StructNewDefaultDesc, _)
            | (ArrayNew | ArrayNewDefault | ArrayNewFixed, _)
            | (RefI31 | RefI31Shared | AnyConvertExtern | ExternConvertAny, _) => Ok(()),
            _ => Err(format!("`{op}` is not allowed in a constant expression")),
        }
    }
}
