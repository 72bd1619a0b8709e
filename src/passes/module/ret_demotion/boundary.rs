//! What the host sees: the signatures that cannot change, and the exports that get a wrapper.

use cranelift_entity::SecondaryMap;

use super::super::lower_slots::Stack;
use super::layout::{Home, Layout, Layouts, add_carrier, field, pack};
use super::retype::Reach;
use super::{Convention, is_demoted};
use crate::ir::{
    Const, Cursor, Export, Features, FuncId, Function, GlobalId, HeapType, Imm, Mentions, Mode,
    Module, Op, Space, TableId, TagId, Type, TypeId, Values,
};
use crate::{Error, ErrorKind, Warning};

/// Fails, naming the import or export, if the host could meet a type that is about to change.
pub fn check(module: &Module, reach: &Reach) -> Result<(), Error> {
    let changes = changing_types(module);
    let travels = module
        .types
        .iter()
        .any(|(id, _)| changes[id] && (reach.roles[id].is_expected || reach.roles[id].is_offered));
    // An untyped function reference could be to anything that is referenced or called indirectly.
    let is_affected = |ty: Type| {
        ty.reference().is_some_and(|ty| match ty.heap.defined() {
            Some(id) => changes[id],
            None => travels && ty.heap == HeapType::Func,
        })
    };
    let passes_affected = |ty: TypeId| {
        let signature = module.types.func(ty);
        signature.params.iter().chain(&signature.results).any(|&ty| is_affected(ty))
    };
    let conflict = module.interface().find(|&(space, index)| match space {
        Space::Func => {
            let func = &module.funcs[FuncId::from_u32(index)];
            // A demoted export gets a wrapper, and a warning.
            let is_wrapped = func.import.is_none() && is_demoted(&module.types[func.ty]);
            passes_affected(func.ty) || changes[func.ty] && !is_wrapped
        }
        Space::Tag => {
            let ty = module.tags[TagId::from_u32(index)].ty;
            passes_affected(ty) || changes[ty]
        }
        Space::Global => is_affected(module.globals[GlobalId::from_u32(index)].ty),
        Space::Table => {
            let table = TableId::from_u32(index);
            let element = module.tables[table].element;
            is_affected(element.into())
                && (element.heap != HeapType::Func || may_exchange(module, table, &changes))
        }
        _ => false,
    });
    let Some((space, index)) = conflict else { return Ok(()) };

    let kind =
        if space == Space::Func { "function".into() } else { format!("{space:?}").to_lowercase() };
    let name = match module.import(space, index) {
        Some(import) => format!("imported {kind} `{}.{}`", import.module, import.field),
        None => {
            let export = module.exports.iter().find(|e| (e.space, e.index) == (space, index));
            format!("exported {kind} `{}`", export.map_or("", |export| &export.name))
        }
    };
    let message =
        format!("cannot demote results: the host would see a signature change in the {name}");
    Err(Error::new(ErrorKind::Unsupported, message)
        .with_help("keep functions with several results out of it, or allow `multivalue`"))
}

/// The demoted types, and those whose recursion group mentions one that changes.
fn changing_types(module: &Module) -> SecondaryMap<TypeId, bool> {
    let mut changes = SecondaryMap::with_default(false);
    for (id, def) in module.types.iter() {
        let mut is_changed = is_demoted(def);
        def.visit_entities(&mut |_, index| is_changed |= changes[TypeId::from_u32(index)]);
        if is_changed && !changes[id] {
            module.types.group(id).for_each(|member| changes[TypeId::from_u32(member)] = true);
        }
    }
    changes
}

/// Whether a function whose type changes may be put in a `funcref` table, or expected there.
fn may_exchange(module: &Module, table: TableId, changes: &SecondaryMap<TypeId, bool>) -> bool {
    let active = module
        .elems
        .values()
        .filter(|elem| matches!(elem.mode, Mode::Active(to, _) if to == table));
    let mut entries = active.flat_map(|elem| &elem.items).chain(&module.tables[table].init);
    let is_filled = entries.any(|entry| match entry.as_const() {
        Some(Const::Func(func, _)) => changes[module.funcs[func].ty],
        other => other.is_none(),
    });
    let is_used = |func: &Function| {
        func.insts().any(|inst| match func.imm(inst) {
            Imm::Indirect(ty, used) => used == table && changes[ty],
            Imm::Table(used) | Imm::TableElem(used, _) => {
                used == table && func.op(inst) != Op::TableSize
            }
            Imm::TablePair(to, from) => to == table || from == table,
            _ => false,
        })
    };
    is_filled || module.bodies().any(|(_, func)| is_used(func))
}

/// Points each export of a demoted function at one that returns the address of the results.
pub fn wrap_exports(
    module: &mut Module,
    layouts: &Layouts,
    warnings: &mut Vec<Warning>,
) -> Result<(), Error> {
    let mut stack = None;
    let mut wrappers: SecondaryMap<FuncId, Option<(FuncId, Vec<String>)>> = SecondaryMap::new();
    for position in 0..module.exports.len() {
        let Export { name, space: Space::Func, index } = module.exports[position].clone() else {
            continue;
        };
        let func = FuncId::from_u32(index);
        let Some(layout) = &layouts.of_type[module.funcs[func].ty] else { continue };
        if stack.is_none() && layout.results.iter().any(|result| !result.0.is_reference()) {
            stack = Some(Stack::of(module, &name)?);
        }
        let (wrapper, places) = wrappers[func]
            .get_or_insert_with(|| wrap(module, func, &name, layouts, layout, stack.as_ref()));
        module.exports[position].index = wrapper.as_u32();
        warnings.push(Warning::new(format!(
            "export `{name}` now returns the address of its results, valid until the next call: {}",
            places.join(", "),
        )));
    }
    Ok(())
}

/// Adds the wrapper, and says where it leaves each result. They lie just below the stack pointer,
/// which nothing disturbs until the module next runs.
fn wrap(
    module: &mut Module,
    inner: FuncId,
    name: &str,
    layouts: &Layouts,
    layout: &Layout,
    stack: Option<&Stack>,
) -> (FuncId, Vec<String>) {
    let (offsets, storage) = pack(&module.signature(inner).results);
    let mut func = Function::new(&module.signature(inner).params, &[layouts.pointer]);
    let mut args = Values::from_slice(func.params());
    let slot = (layout.storage.size > 0).then(|| func.slots.push(layout.storage));
    let mut cursor = Cursor::new(module, &mut func);
    let zero = cursor.int(layouts.pointer, 0);
    let mut address = slot.map_or(zero, |slot| cursor.insert(Op::SlotAddr, &[], Imm::Slot(slot)));
    args.extend((0..layout.added_params).map(|n| if n == 0 { address } else { zero }));
    // The callee still has its old type.
    let call = cursor.create(Op::Call, &args, Imm::Func(inner), &[]);
    cursor.place(call);
    if let (Convention::Globals, Some(stack), 1..) = (layouts.convention, stack, storage.size) {
        // Only now is the stack pointer read, since the call may have set or moved it.
        (_, address) = stack.below(&mut cursor, storage.size.into(), storage.align.into());
        for (&(ty, home), &offset) in layout.results.iter().zip(&offsets) {
            if let (Home::Global { global, .. }, Some(offset)) = (home, offset) {
                let value = cursor.insert(Op::GlobalGet, &[], Imm::Global(global));
                let (_, store, imm) = field(ty, offset);
                cursor.insert(store, &[address, value], imm);
            }
        }
    }
    cursor.ret(&[address]);
    drop(cursor);

    let describe = |(position, &(ty, home)): (usize, &(Type, Home))| match (offsets[position], home)
    {
        (Some(offset), _) | (_, Home::Memory { offset }) => format!("{ty} at offset {offset}"),
        (None, Home::Global { global, .. }) => {
            let mut exported = format!("{name}.result{position}");
            while module.exports.iter().any(|export| export.name == exported) {
                exported.push('_');
            }
            let own = add_carrier(module, ty);
            let mut cursor = Cursor::new(module, &mut func);
            let value = cursor.insert(Op::GlobalGet, &[], Imm::Global(global));
            cursor.insert(Op::GlobalSet, &[value], Imm::Global(own));
            drop(cursor);
            module.exports.push(Export::new(exported.clone(), Space::Global, own.as_u32()));
            module.features |= Features::MUTABLE_GLOBAL;
            format!("{ty} in the exported global `{exported}`")
        }
    };
    let places = layout.results.iter().enumerate().map(describe).collect();
    let wrapper = module.add_function(func);
    module.funcs[wrapper].name = Some(format!("{name}.entry"));
    (wrapper, places)
}
