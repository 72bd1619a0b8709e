//! Where a module names its own entities: the one walk, and the counts made from it. Linear.

use cranelift_entity::SecondaryMap;

use crate::ir::{Const, FuncId, Function, GlobalId, Mentions, Mode, Module, Site, Space, Value};

/// Calls `visit` for each mention by an immediate or a catch clause, with the instruction that has it.
/// One load or store stands for all those of memory 0.
#[inline]
pub fn in_instructions(func: &Function, mut visit: impl FnMut(Value, Space, u32)) {
    for &site in func.sites() {
        at_site(func, site, &mut |space, index| visit(site.inst, space, index));
    }
}

/// Calls `visit` for the mentions of [`in_instructions`] and [`in_constants`].
pub fn in_body(func: &Function, mut visit: impl FnMut(Space, u32)) {
    in_instructions(func, |_, space, index| visit(space, index));
    in_constants(func, visit);
}

#[inline]
fn at_site(func: &Function, site: Site, visit: &mut impl FnMut(Space, u32)) {
    func.imm(site.inst).visit_entities(visit);
    if func.op(site.inst).is_catch() {
        let tags = func[site.block].terminator.clauses().iter().filter_map(|clause| clause.tag);
        tags.for_each(|tag| visit(Space::Tag, tag.as_u32()));
    }
}

/// Each `global.get` and `global.set`, with its global.
pub fn of_globals(func: &Function) -> Vec<(Value, GlobalId)> {
    let mut found = Vec::new();
    in_instructions(func, |inst, space, index| {
        found.extend((space == Space::Global).then(|| (inst, GlobalId::from_u32(index))));
    });
    found
}

/// Calls `visit` for each mention by a use of a constant.
pub fn in_constants(func: &Function, mut visit: impl FnMut(Space, u32)) {
    if !func.has_reference_constants() {
        return;
    }
    for block in func.blocks() {
        func.for_each_use(block, |value| {
            func.as_const(value).inspect(|constant| constant.visit_entities(&mut visit));
        });
    }
}

/// Calls `visit` for each mention by a constant expression, an export or the start.
pub fn in_declarations(module: &Module, mut visit: impl FnMut(Space, u32)) {
    module.constant_expressions().for_each(|expr| expr.visit_entities(&mut visit));
    module.exports.iter().for_each(|export| visit(export.space, export.index));
    module.start.inspect(|start| start.visit_entities(&mut visit));
}

/// Calls `visit` for each type that a declaration spells out, among other mentions.
pub fn types_in_declarations(module: &Module, visit: &mut impl FnMut(Space, u32)) {
    module.funcs.values().for_each(|func| func.ty.visit_entities(visit));
    module.tags.values().for_each(|tag| tag.ty.visit_entities(visit));
    for table in module.tables.values() {
        table.element.visit_entities(visit);
        table.init.iter().for_each(|init| init.visit_entities(visit));
    }
    for global in module.globals.values() {
        global.ty.visit_entities(visit);
        global.init.iter().for_each(|init| init.visit_entities(visit));
    }
    for elem in module.elems.values() {
        elem.ty.visit_entities(visit);
        // A function reference names its function, whose type is counted already.
        let spelled =
            elem.items.iter().filter(|item| !matches!(item.as_const(), Some(Const::Func(..))));
        spelled.for_each(|item| item.visit_entities(visit));
        if let Mode::Active(_, offset) = &elem.mode {
            offset.visit_entities(visit);
        }
    }
}

/// Calls `visit` for each mention by the type of a parameter, a result or a variable.
pub fn types_of_values(func: &Function, visit: &mut impl FnMut(Space, u32)) {
    let params = func.blocks().flat_map(|block| func[block].params.iter().copied());
    let values = params.chain(func.insts().flat_map(|inst| func.results(inst)));
    let others = func.result_types.iter().chain(func.vars.values()).copied();
    values.map(|value| func.ty(value)).chain(others).for_each(|ty| ty.visit_entities(visit));
}

impl Function {
    /// Calls `visit` for each mention of a module entity by an immediate, a use of a constant or a
    /// catch clause. The types of values are not mentions.
    pub fn visit_entities(&self, visit: &mut impl FnMut(Space, u32)) {
        self.all_sites().for_each(|site| at_site(self, site, visit));
        in_constants(self, visit);
    }
}

/// The number of places that spell out the index of each function and global.
#[derive(Default)]
pub struct Usage {
    pub funcs: SecondaryMap<FuncId, u32>,
    pub globals: SecondaryMap<GlobalId, u32>,
}

impl Usage {
    pub fn count(module: &Module) -> Usage {
        let in_bodies = module.skim(|_, body| {
            let mut found = Vec::new();
            in_body(body, |space, index| {
                found
                    .extend(matches!(space, Space::Func | Space::Global).then_some((space, index)));
            });
            found
        });
        let mut usage = Usage::default();
        let mut note = |space, index| match space {
            Space::Func => usage.funcs[FuncId::from_u32(index)] += 1,
            Space::Global => usage.globals[GlobalId::from_u32(index)] += 1,
            _ => {}
        };
        in_bodies.values().flatten().for_each(|&(space, index)| note(space, index));
        in_declarations(module, note);
        usage
    }
}
