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
use crate::ir::{Composite, FuncId, Imm, Mentions, Module, Space, Type, TypeId};
use crate::passes::module::type_graph::{Identity, TypeGraph};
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
    let mut graph = TypeGraph::pinned(module);
    for (id, entry) in &mut graph.types {
        if let (Composite::Func(func), Some(layout)) =
            (&mut entry.def.composite, &layouts.of_type[id])
        {
            func.params.extend(std::iter::repeat_n(layouts.pointer, layout.added_params));
            func.results.clear();
            if entry.def.supertype.is_some() {
                entry.identity = Identity::Unique;
            }
        }
    }
    graph.install(module);
}
