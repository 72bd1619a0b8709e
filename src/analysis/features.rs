//! The features that a module requires of an engine, as opposed to those that it may use. Linear.

use crate::ir::{
    Composite, Const, ConstStep, Features, FuncType, Function, HeapType, Imm, Mode, Module, Op,
    Space, Type,
};

/// What the back end needs in order to write `func`, beyond what the declarations need.
pub fn of_body(module: &Module, func: &Function) -> Features {
    let mut needed = of_types(func.vars.values().map(|ty| ty.or_null()));
    let has_references = func.has_reference_constants();
    for block in func.blocks() {
        func[block].params.iter().for_each(|&param| needed |= of_value(module, func.ty(param)));
        for inst in func[block].all_insts() {
            let op = func.op(inst);
            if op.feature() != Features::MVP {
                needed |= op.feature() | of_immediate(module, func.imm(inst));
            } else if op.signature().is_some() {
                continue;
            }
            func.results(inst).for_each(|result| needed |= of_value(module, func.ty(result)));
        }
        if has_references {
            func.for_each_use(block, |value| {
                needed |= func.as_const(value).map_or(Features::MVP, |constant| {
                    constant.features() | of_value(module, constant.ty())
                });
            });
        }
        // `try_table` hands what it catches to a block, as that block's results.
        if func.terminator_op(block) == Op::Catch {
            let mut clauses = 0..func[block].terminator.clauses().len();
            if clauses.any(|edge| module.delivered_types(func, block, edge).len() > 1) {
                needed |= Features::MULTI_VALUE;
            }
        }
    }
    needed
}

/// Whether the module uses shared-everything threads, as opposed to being allowed to.
pub fn uses_sharing(module: &Module) -> bool {
    let has = |features: Features| features.contains(Features::SHARED_EVERYTHING_THREADS);
    has(module.features)
        && (has(of_declarations(module))
            || module.bodies().any(|(_, func)| has(of_body(module, func))))
}

/// What a function type's parameters and results need.
pub fn of_signature(signature: &FuncType) -> Features {
    let several = if signature.results.len() > 1 { Features::MULTI_VALUE } else { Features::MVP };
    several | of_types(signature.params.iter().chain(&signature.results).copied())
}

/// What everything but the bodies needs. The module need not have been verified.
pub fn of_declarations(module: &Module) -> Features {
    let mut features = of_types(module.globals.values().map(|global| global.ty));
    let mut need = |feature, needed: bool| features |= if needed { feature } else { Features::MVP };
    for (id, def) in module.types.iter() {
        let plain = def.is_final && def.supertype.is_none() && module.types.group(id).len() == 1;
        need(Features::GC, !plain);
        need(Features::SHARED_EVERYTHING_THREADS, def.shared);
        need(Features::CUSTOM_DESCRIPTORS, def.descriptor.or(def.describes).is_some());
        if let Composite::Func(func) = &def.composite {
            let is_own = |ty: &Type| ty.reference().is_some_and(|ty| ty.heap.defined() == Some(id));
            need(Features::GC, func.params.iter().chain(&func.results).any(is_own));
            need(of_signature(func), true);
        } else {
            let fields = module.types.fields(id).iter().map(|field| field.storage.unpacked());
            need(Features::GC | of_types(fields), true);
        }
    }
    need(Features::CUSTOM_DESCRIPTORS, module.funcs.values().any(|func| func.exact));
    need(Features::SHARED_EVERYTHING_THREADS, module.globals.values().any(|global| global.shared));
    need(Features::EXCEPTIONS, !module.tags.is_empty());
    need(Features::MULTI_MEMORY, module.memories.len() > 1);
    need(Features::REFERENCE_TYPES, module.tables.len() > 1);
    for memory in module.memories.values() {
        need(Features::MEMORY64, memory.limits.address == Type::I64);
        need(Features::THREADS, memory.shared);
        need(Features::CUSTOM_PAGE_SIZES, memory.page_size_log2.is_some());
    }
    // The first edition has tables and segments of functions, but no other use for references.
    for table in module.tables.values() {
        need(Type::from(table.element).features(), table.element != HeapType::Func.nullable());
        need(Features::MEMORY64, table.limits.address == Type::I64);
        need(Features::FUNCTION_REFERENCES, table.init.is_some());
    }
    for elem in module.elems.values() {
        let mut items = elem.items.iter().map(|item| item.as_const());
        let plain = elem.ty.heap == HeapType::Func
            && items.all(|item| matches!(item, Some(Const::Func(..))));
        need(Type::from(elem.ty).features() | Features::BULK_MEMORY, !plain);
        need(Features::BULK_MEMORY, !matches!(elem.mode, Mode::Active(..)));
    }
    need(Features::BULK_MEMORY, module.datas.values().any(|data| data.mode == Mode::Passive));
    let globals = module.globals.values().as_slice();
    let exported = module.exports.iter().filter(|export| export.space == Space::Global);
    let mut shared = (globals.iter().filter(|global| global.import.is_some()))
        .chain(exported.map(|export| &globals[export.index as usize]));
    need(Features::MUTABLE_GLOBAL, shared.any(|global| global.mutable));
    for step in module.constant_expressions().flat_map(|expression| expression.steps()) {
        match *step {
            ConstStep::Apply(Op::GlobalGet, Imm::Global(global)) => {
                need(Features::GC, module.globals[global].import.is_none());
            }
            ConstStep::Apply(op, _) => {
                need(op.feature(), true);
                need(Features::EXTENDED_CONST, op.signature().is_some());
            }
            ConstStep::Push(Const::Func(_, HeapType::Concrete(_))) => {}
            ConstStep::Push(constant) => need(constant.ty().features(), true),
        }
    }
    features
}

fn of_types(types: impl Iterator<Item = Type>) -> Features {
    types.fold(Features::MVP, |all, ty| all | ty.features())
}

fn of_immediate(module: &Module, imm: Imm) -> Features {
    match imm {
        Imm::Ref(ty) => Type::from(ty).features(),
        // Code that names a segment needs the data count section.
        Imm::TypeData(..) => Features::BULK_MEMORY,
        // Descriptors let a branching cast's target be wider than its source.
        Imm::Cast(from, to) if !module.types.is_subtype(to.into(), from.into()) => {
            Features::CUSTOM_DESCRIPTORS | of_types([from.into(), to.into()].into_iter())
        }
        Imm::Cast(from, to) => of_types([from.into(), to.into()].into_iter()),
        _ => Features::MVP,
    }
}

/// A value whose type cannot be spelled is kept at the top of its hierarchy. That suits every user
/// that can be spelled, unless the type is a bottom or an exact one, which fit narrower users too.
#[inline]
fn of_value(module: &Module, ty: Type) -> Features {
    match ty.reference().map(|ty| ty.heap) {
        Some(heap) if !heap.is_bottom() && !matches!(heap, HeapType::Exact(_)) => {
            Type::from(module.types.top(heap).nullable()).features()
        }
        _ => ty.or_null().features(),
    }
}
