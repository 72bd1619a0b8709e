//! Where each demoted result goes.
//!
//! Numbers and vectors lie in result order, each aligned to its size. References cannot be stored,
//! so they travel in globals: one for each type that the n-th reference of any result list has. A
//! callee sets all that its value fits, since the caller may know it by a wider type.

use cranelift_entity::SecondaryMap;

use super::is_demoted;
use crate::ir::{Const, Global, GlobalId, Module, Op, SlotData, Type, TypeId};

#[derive(Clone, Copy)]
pub enum Home {
    Memory {
        offset: u32,
    },
    /// The list's reference with this number, in this global.
    Global {
        number: usize,
        global: GlobalId,
    },
}

#[derive(Clone)]
pub struct Layout {
    pub results: Vec<(Type, Home)>,
    pub storage: SlotData,
    /// The pointer, and any padding after it.
    pub added_params: usize,
}

pub struct Layouts {
    pub pointer: Type,
    pub of_type: SecondaryMap<TypeId, Option<Layout>>,
    /// For each n, the globals for n-th references.
    pub carriers: Vec<Vec<GlobalId>>,
}

impl Layouts {
    /// Lays out every demoted type, and adds the globals that this takes.
    pub fn plan(module: &mut Module, pointer: Type, added: SecondaryMap<TypeId, usize>) -> Layouts {
        let mut layouts = Layouts { pointer, of_type: SecondaryMap::new(), carriers: Vec::new() };
        let demoted = module.types.iter().filter(|(_, def)| is_demoted(def)).map(|(id, _)| id);
        for id in demoted.collect::<Vec<_>>() {
            let (mut storage, mut references) = (SlotData { size: 0, align: 1 }, 0..);
            let types = module.types.func(id).results.clone();
            let place = |ty: Type| match memory_access(ty) {
                Some((size, ..)) => {
                    let offset = storage.size.next_multiple_of(size);
                    storage = SlotData { size: offset + size, align: storage.align.max(size) };
                    (ty, Home::Memory { offset })
                }
                None => {
                    let number = references.next().expect("the range is endless");
                    (ty, Home::Global { number, global: layouts.carrier(module, number, ty) })
                }
            };
            let results = types.into_iter().map(place).collect();
            storage.size = storage.size.next_multiple_of(storage.align);
            layouts.of_type[id] = Some(Layout { results, storage, added_params: added[id] });
        }
        layouts
    }

    fn carrier(&mut self, module: &mut Module, number: usize, ty: Type) -> GlobalId {
        self.carriers.resize_with(self.carriers.len().max(number + 1), Vec::new);
        let carriers = &mut self.carriers[number];
        let known = carriers.iter().find(|&&global| module.globals[global].ty == ty.or_null());
        known.copied().unwrap_or_else(|| {
            let global = add_carrier(module, ty);
            carriers.push(global);
            global
        })
    }
}

/// Adds a mutable global that can hold a reference of this type.
pub fn add_carrier(module: &mut Module, ty: Type) -> GlobalId {
    let mut global = Global::new(ty.or_null(), true);
    global.init = Const::zero(global.ty).map(Into::into);
    module.globals.push(global)
}

/// The size of a value in memory, with its load and its store.
pub fn memory_access(ty: Type) -> Option<(u32, Op, Op)> {
    Some(match ty {
        Type::I32 => (4, Op::I32Load, Op::I32Store),
        Type::I64 => (8, Op::I64Load, Op::I64Store),
        Type::F32 => (4, Op::F32Load, Op::F32Store),
        Type::F64 => (8, Op::F64Load, Op::F64Store),
        Type::V128 => (16, Op::V128Load, Op::V128Store),
        _ => return None,
    })
}
