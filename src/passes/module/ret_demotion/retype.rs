//! Replaces the module's types by their demoted forms.
//!
//! Demotion could make two types equal, and an indirect call or a cast that failed would then
//! succeed. Where the module could tell, the demoted type gets unused parameters until it differs.
//! Subtypes cannot differ in that way, so one that would equal a sibling gets a brand: a struct type
//! in its recursion group.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::layout::Layouts;
use super::{Convention, is_demoted};
use crate::ir::{
    Composite, Field, FuncId, Function, Imm, Mentions, Module, Space, Storage, Type, TypeDef,
    TypeId, Types,
};
use crate::{Error, ErrorKind};

/// The most parameters that engines accept.
const MAX_PARAMS: usize = crate::limits::PARAMS.max;

/// How a function type takes part in checks at run time.
#[derive(Clone, Copy, Default)]
pub struct Roles {
    /// A call through a table or a reference expects it.
    pub is_expected: bool,
    /// There is a reference to a function that has it.
    pub is_offered: bool,
}

impl Roles {
    fn add(&mut self, other: Roles) {
        self.is_expected |= other.is_expected;
        self.is_offered |= other.is_offered;
    }

    fn meets(self, other: Roles) -> bool {
        self.is_expected && other.is_offered || self.is_offered && other.is_expected
    }
}

pub struct Reach {
    pub roles: SecondaryMap<TypeId, Roles>,
    has_casts: bool,
}

impl Reach {
    pub fn of(module: &Module) -> Reach {
        let mut reach = Reach { roles: SecondaryMap::new(), has_casts: false };
        let mut offered = Vec::new();
        let mut note = |space, index| offered.extend((space == Space::Func).then_some(index));
        module.constant_expressions().for_each(|expression| expression.visit_entities(&mut note));
        for (_, func) in module.bodies() {
            crate::analysis::mentions::in_constants(func, &mut note);
            for inst in func.insts() {
                match (func.imm(inst), module.called_type(func, inst)) {
                    (Imm::Ref(_) | Imm::Cast(..), _) => reach.has_casts = true,
                    (Imm::Func(_), _) | (_, None) => {}
                    (_, Some(ty)) => reach.roles[ty].is_expected = true,
                }
            }
        }
        for func in offered {
            reach.roles[module.funcs[FuncId::from_u32(func)].ty].is_offered = true;
        }
        reach
    }
}

/// For each demoted type, how many parameters it gains. A subtype gains as many as its supertype.
pub fn added_params(
    module: &Module,
    reach: &Reach,
    pointer: Type,
    convention: Convention,
) -> Result<SecondaryMap<TypeId, usize>, Error> {
    let types = &module.types;
    let root = |ty| std::iter::successors(Some(ty), |&ty| types[ty].supertype).last().unwrap_or(ty);
    // Whatever tells two types apart also tells apart the types that they are part of.
    let mut is_part = SecondaryMap::with_default(false);
    for (id, def) in types.iter() {
        is_part[id] |= types.group(id).len() > 1;
        def.visit_entities(&mut |_, index| is_part[TypeId::from_u32(index)] = true);
    }
    let (mut demoted, mut kept) = (Vec::new(), Vec::new());
    let mut roles: SecondaryMap<TypeId, Roles> = SecondaryMap::new();
    for (id, def) in types.iter().filter(|(_, def)| matches!(def.composite, Composite::Func(_))) {
        let is_tested = reach.has_casts || is_part[id];
        let tested = Roles { is_expected: is_tested, is_offered: is_tested };
        roles[root(id)].add(reach.roles[id]);
        roles[root(id)].add(tested);
        if is_demoted(def) { &mut demoted } else { &mut kept }.push(id);
    }

    // References all count as one type here, since those that they point to may change too.
    let outline = |ty: TypeId| -> Vec<Type> {
        let params = types.func(ty).params.iter();
        params.map(|&ty| if ty.is_reference() { Type::NONE } else { ty }).collect()
    };
    let mut taken: FxHashMap<Vec<Type>, Roles> = FxHashMap::default();
    for ty in kept.into_iter().filter(|&ty| types.func(ty).results.is_empty()) {
        taken.entry(outline(ty)).or_default().add(roles[root(ty)]);
    }
    let mut added = SecondaryMap::new();
    for ty in demoted {
        if root(ty) != ty {
            added[ty] = added[root(ty)];
            continue;
        }
        let mut params = outline(ty);
        let least = usize::from(convention == Convention::Pointer);
        while added[ty] < least || taken.get(&params).is_some_and(|other| other.meets(roles[ty])) {
            if params.len() == MAX_PARAMS {
                let message = format!("a demoted function would have over {MAX_PARAMS} parameters");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            params.push(pointer);
            added[ty] += 1;
        }
        taken.entry(params).or_default().add(roles[ty]);
    }
    Ok(added)
}

/// Builds the types afresh, so that none of the old ones is left, and updates every mention.
pub fn rebuild_types(module: &mut Module, layouts: &Layouts) {
    let old = std::mem::take(&mut module.types);
    let mut types = Types::default();
    let mut new_ids: Vec<u32> = Vec::with_capacity(old.count() as usize);
    while new_ids.len() < old.count() as usize {
        let members = old.group(TypeId::from_u32(new_ids.len() as u32));
        let (start, next) = (members.start, types.count());
        let mut map = |_, index: u32| {
            index.checked_sub(start).map_or_else(|| new_ids[index as usize], |n| next + n)
        };
        let rebuild = |id| {
            let mut def = old[id].map_entities(&mut map);
            if let (Composite::Func(func), Some(layout)) =
                (&mut def.composite, &layouts.of_type[id])
            {
                func.params.extend(std::iter::repeat_n(layouts.pointer, layout.added_params));
                func.results.clear();
            }
            def
        };
        let mut group: Vec<TypeDef> = members.clone().map(TypeId::from_u32).map(rebuild).collect();
        let has_subtype = (members.clone().map(|id| &old[TypeId::from_u32(id)]))
            .any(|def| def.supertype.is_some() && is_demoted(def));
        let mut first = types.intern_group(group.clone());
        while has_subtype && first.as_u32() < next {
            group.push(brand(start));
            first = types.intern_group(group.clone());
        }
        for (new, id) in (first.as_u32()..).zip(members) {
            types.names[TypeId::from_u32(new)] = old.names[TypeId::from_u32(id)].clone();
            new_ids.push(new);
        }
    }
    module.types = types;

    let map =
        |space, index: u32| if space == Space::Type { new_ids[index as usize] } else { index };
    module.redirect(map);
    module.for_each_body(|_, _, func| retype_values(func, &mut &map));
    let map = &mut &map;
    module.funcs.values_mut().for_each(|func| func.ty = func.ty.map_entities(map));
    module.tags.values_mut().for_each(|tag| tag.ty = tag.ty.map_entities(map));
    module.globals.values_mut().for_each(|global| global.ty = global.ty.map_entities(map));
    module.tables.values_mut().for_each(|table| table.element = table.element.map_entities(map));
    module.elems.values_mut().for_each(|elem| elem.ty = elem.ty.map_entities(map));
}

/// A struct type whose fields spell `number` in binary.
fn brand(number: u32) -> TypeDef {
    let digit = |bit| [Storage::I8, Storage::I16][(number >> bit & 1) as usize];
    let digits = (0..u32::BITS - number.leading_zeros()).map(digit);
    TypeDef::new(Composite::Struct(
        digits.map(|storage| Field { storage, mutable: false }).collect(),
    ))
}

fn retype_values(func: &mut Function, map: &mut impl FnMut(Space, u32) -> u32) {
    let params = func.blocks().flat_map(|block| func[block].params.iter().copied());
    let results = func.insts().flat_map(|inst| func.results(inst));
    for value in params.chain(results).collect::<Vec<_>>() {
        func.set_type(value, func.ty(value).map_entities(map));
    }
    for ty in func.result_types.iter_mut().chain(func.vars.values_mut()) {
        *ty = ty.map_entities(map);
    }
}
