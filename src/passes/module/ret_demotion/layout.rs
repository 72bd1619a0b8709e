//! Where each demoted result goes.
//!
//! In memory, numbers and vectors lie in result order, each aligned to its size. What is not stored
//! travels in globals: one for each type that the n-th such result of any list has. A callee sets all
//! that its value fits, since the caller may know a reference by a wider type.

use cranelift_entity::SecondaryMap;

use super::{Convention, is_demoted};
use crate::ir::{Const, Global, GlobalId, Imm, MemoryId, Module, Op, SlotData, Type, TypeId};

#[derive(Clone, Copy)]
pub enum Home {
    Memory {
        offset: u32,
    },
    /// Of the list's results that are not stored, the one with this number, in this global.
    Global {
        number: usize,
        global: GlobalId,
    },
}

#[derive(Clone)]
pub struct Layout {
    pub results: Vec<(Type, Home)>,
    pub storage: SlotData,
    /// The pointer, if there is one, and any padding after it.
    pub added_params: usize,
}

pub struct Layouts {
    pub convention: Convention,
    pub pointer: Type,
    pub of_type: SecondaryMap<TypeId, Option<Layout>>,
    /// For each n, the globals for the n-th results that are not stored.
    pub carriers: Vec<Vec<GlobalId>>,
}

impl Layouts {
    /// Lays out every demoted type, and adds the globals that this takes.
    pub fn plan(
        module: &mut Module,
        convention: Convention,
        pointer: Type,
        added: SecondaryMap<TypeId, usize>,
    ) -> Layouts {
        let mut layouts =
            Layouts { convention, pointer, of_type: SecondaryMap::new(), carriers: Vec::new() };
        let demoted = module.types.iter().filter(|(_, def)| is_demoted(def)).map(|(id, _)| id);
        for id in demoted.collect::<Vec<_>>() {
            let types = module.types.func(id).results.clone();
            let stored = if convention == Convention::Pointer { &types[..] } else { &[] };
            let ((offsets, storage), mut numbers) = (pack(stored), 0..);
            let place = |(position, ty): (usize, Type)| match offsets.get(position) {
                Some(&Some(offset)) => (ty, Home::Memory { offset }),
                _ => {
                    let number = numbers.next().expect("the range is endless");
                    (ty, Home::Global { number, global: layouts.carrier(module, number, ty) })
                }
            };
            let results = types.into_iter().enumerate().map(place).collect();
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

/// The offset in memory of each result but the references, and the room that they all take.
pub fn pack(types: &[Type]) -> (Vec<Option<u32>>, SlotData) {
    let mut storage = SlotData { size: 0, align: 1 };
    let place = |&ty: &Type| {
        let (size, ..) = ty.accesses()?;
        let offset = storage.size.next_multiple_of(size);
        storage = SlotData { size: offset + size, align: storage.align.max(size) };
        Some(offset)
    };
    let offsets = types.iter().map(place).collect();
    storage.size = storage.size.next_multiple_of(storage.align);
    (offsets, storage)
}

/// Adds a mutable global that can hold a value of this type.
pub fn add_carrier(module: &mut Module, ty: Type) -> GlobalId {
    let mut global = Global::new(ty.or_null(), true);
    global.init = Const::zero(global.ty).map(Into::into);
    module.globals.push(global)
}

/// The load, the store and the immediate for a result at this offset.
pub fn field(ty: Type, offset: u32) -> (Op, Op, Imm) {
    let (size, load, store) = ty.accesses().expect("only such types are placed in memory");
    (load, store, Imm::access(MemoryId::from_u32(0), offset.into(), size))
}
