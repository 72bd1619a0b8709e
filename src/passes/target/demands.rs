//! Finds the features that a module really uses, as opposed to those that it may use. Linear.

use crate::ir::{
    Composite, Const, ConstStep, Features, Function, HeapType, Mentions, Module, Op, Space, Type,
};
use crate::{Error, ErrorKind};

/// Fails if the module needs a feature that is not `allowed`, naming the first function that does.
pub fn first_lacking(module: &Module, allowed: Features) -> Result<(), Error> {
    let functions = module.funcs.iter().map(|(id, func)| {
        let signature = module.signature(id);
        let mut needed = of_types(signature.params.iter().chain(&signature.results).copied());
        needed |= only_if(signature.results.len() > 1, Features::MULTI_VALUE);
        (
            Some(id),
            needed | func.body.as_deref().map_or(Features::MVP, |body| of_body(module, body)),
        )
    });
    let mut users = functions.chain(std::iter::once_with(|| (None, of_declarations(module))));
    let Some((func, needed)) = users.find(|&(_, needed)| !allowed.contains(needed)) else {
        return Ok(());
    };
    // A feature is named after those that it builds on, so the last one is the telling one.
    let lacking = Features::NAMED.iter().filter(|n| needed.contains(n.0) && !allowed.contains(n.0));
    let feature = lacking.map(|named| named.1).next_back().unwrap_or_default();
    let user = func.map_or_else(
        || "the module's declarations use".to_owned(),
        |func| format!("function `{}` uses", module.func_label(func)),
    );
    let message = format!("{user} the feature `{feature}` in a way that cannot be lowered");
    let help = format!("allow it with `--enable-{feature}`, or build the input without it");
    Err(Error::new(ErrorKind::Unsupported, message).with_help(help))
}

/// Takes `feature`, and the lesser one that it includes, from the module unless something needs it.
pub fn withdraw(module: &mut Module, feature: Features) {
    let rest = module.features.without(feature);
    if first_lacking(module, rest).is_ok() {
        module.features = rest;
    }
}

fn only_if(is_needed: bool, feature: Features) -> Features {
    if is_needed { feature } else { Features::MVP }
}

fn of_types(types: impl Iterator<Item = Type>) -> Features {
    types.fold(Features::MVP, |all, ty| all | ty.features())
}

/// Values may have narrower types than the features can spell, so only their hierarchy counts.
fn of_value(module: &Module, ty: Type) -> Features {
    let Some(reference) = ty.reference() else { return ty.features() };
    Type::from(module.types.top(reference.heap).nullable()).features()
}

fn of_body(module: &Module, func: &Function) -> Features {
    let mut needed = of_types(func.vars.values().map(|&ty| ty.or_null()));
    for block in func.blocks() {
        for inst in func[block].all_insts() {
            needed |= func.op(inst).feature();
            func.results(inst).for_each(|result| needed |= of_value(module, func.ty(result)));
            if func.op(inst).is_call() || func.op(inst).is_tail_call() {
                let results = module.callee_signature(func.imm(inst)).results.len();
                needed |= only_if(results > 1, Features::MULTI_VALUE);
            }
            func.imm(inst).visit_entities(&mut |space, index| match space {
                Space::Memory => needed |= only_if(index > 0, Features::MULTI_MEMORY),
                Space::Table => needed |= only_if(index > 0, Features::REFERENCE_TYPES),
                _ => {}
            });
            let is_wide = module.address_type(func.imm(inst)) == Type::I64;
            needed |= only_if(is_wide, Features::MEMORY64);
        }
        func.for_each_use(block, |value| needed |= of_value(module, func.ty(value)));
        // `try_table` hands what it catches to a block, as that block's results.
        if func.terminator_op(block) == Op::Catch {
            let mut clauses = 0..func[block].terminator.clauses().len();
            let several = clauses.any(|edge| module.delivered_types(func, block, edge).len() > 1);
            needed |= only_if(several, Features::MULTI_VALUE);
        }
    }
    needed
}

fn of_declarations(module: &Module) -> Features {
    let mut needed = module.declared_features();
    needed |= of_types(module.globals.values().map(|global| global.ty));
    for (id, def) in module.types.iter() {
        needed |= match &def.composite {
            Composite::Func(func) => of_types(func.params.iter().chain(&func.results).copied()),
            _ => of_types(module.types.fields(id).iter().map(|field| field.storage.unpacked())),
        };
    }
    // The first edition has tables of functions, but no other use for references.
    let elements = module.tables.values().map(|table| table.element);
    needed |= of_types(elements.filter(|&ty| ty != HeapType::Func.nullable()).map(Type::from));
    let items = module.elems.values().flat_map(|elem| &elem.items);
    let mut constants = items.map(|item| item.as_const());
    needed |=
        only_if(constants.any(|c| !matches!(c, Some(Const::Func(..)))), Features::BULK_MEMORY);
    for step in module.constant_expressions().flat_map(|expression| expression.steps()) {
        if let ConstStep::Apply(op, _) = step {
            needed |= op.feature();
        }
    }
    needed
}
