//! Removing, reordering and redirecting a module's entities.

use cranelift_entity::{EntityRef, PrimaryMap};
use rayon::prelude::*;

use super::ConstStep::Push;
use super::parallel::SKIMMED_PER_THREAD;
use super::{Const, ConstExpr, Mentions, Mode, Module, Space};

impl Module {
    /// Replaces each mention of an entity, in bodies and in declarations, by what `map` returns for
    /// it. The entities stay where they are. `map` must leave types alone.
    pub fn redirect(&mut self, map: impl Fn(Space, u32) -> u32 + Sync) {
        let funcs = self.funcs.values_mut().into_slice().par_iter_mut();
        let bodies = funcs.with_min_len(SKIMMED_PER_THREAD).filter_map(|func| func.body.as_mut());
        bodies.for_each(|body| body.renumber_entities(&mut &map));
        let map = &mut &map;
        let tables = self.tables.values_mut().filter_map(|table| table.init.as_mut());
        let globals = self.globals.values_mut().filter_map(|global| global.init.as_mut());
        for init in tables.chain(globals) {
            *init = init.map_entities(map);
        }
        for elem in self.elems.values_mut() {
            redirect_mode(&mut elem.mode, map);
            elem.items.iter_mut().for_each(|item| *item = item.map_entities(map));
        }
        for data in self.datas.values_mut() {
            redirect_mode(&mut data.mode, map);
        }
        for export in &mut self.exports {
            export.index = map(export.space, export.index);
        }
        self.start = self.start.map(|start| start.map_entities(map));
        self.stack_pointer = self.stack_pointer.map(|global| global.map_entities(map));
    }

    /// Replaces each constant in initialisers and elements by what `map` returns for it.
    pub(crate) fn map_constants(&mut self, map: impl Fn(&Module, Const) -> Const) {
        self.map_constant_expressions(|module, expr| {
            let step =
                |&step| if let Push(constant) = step { Push(map(module, constant)) } else { step };
            ConstExpr::from_iter(expr.steps().iter().map(step))
        });
    }

    /// Replaces each initialiser and element by what `rewrite` returns for it.
    pub(crate) fn map_constant_expressions(
        &mut self,
        rewrite: impl Fn(&Module, &ConstExpr) -> ConstExpr,
    ) {
        for id in self.tables.keys() {
            self.tables[id].init = self.tables[id].init.as_ref().map(|init| rewrite(self, init));
        }
        for id in self.globals.keys() {
            self.globals[id].init = self.globals[id].init.as_ref().map(|init| rewrite(self, init));
        }
        for id in self.elems.keys() {
            self.elems[id].items =
                self.elems[id].items.iter().map(|it| rewrite(self, it)).collect();
        }
    }

    /// Keeps only the listed entities of each given space, in the listed order. Nothing that is kept
    /// may mention one that is not. Types cannot be rearranged: the encoder does that.
    pub fn rearrange(&mut self, orders: &[(Space, Vec<u32>)]) {
        let mut new_index = vec![Vec::new(); Space::ALL.len()];
        for (space, order) in orders {
            let indices = &mut new_index[*space as usize];
            *indices = vec![None; self.count(*space)];
            for (new, &old) in order.iter().enumerate() {
                indices[old as usize] = Some(new as u32);
            }
            match space {
                Space::Func => select(&mut self.funcs, order),
                Space::Table => select(&mut self.tables, order),
                Space::Memory => select(&mut self.memories, order),
                Space::Global => select(&mut self.globals, order),
                Space::Tag => select(&mut self.tags, order),
                Space::Elem => select(&mut self.elems, order),
                Space::Data => select(&mut self.datas, order),
                Space::Type => panic!("types keep their ids"),
            }
        }
        let globals = &new_index[Space::Global as usize];
        self.stack_pointer.take_if(|global| globals.get(global.index()) == Some(&None));
        self.redirect(|space, index| match new_index[space as usize].get(index as usize) {
            Some(new) => new.expect("a removed entity is not mentioned"),
            None => index,
        });
    }
}

fn redirect_mode<T: Mentions>(mode: &mut Mode<T>, map: &mut impl FnMut(Space, u32) -> u32) {
    if let Mode::Active(target, offset) = mode {
        *target = target.map_entities(map);
        *offset = ConstExpr::map_entities(offset, map);
    }
}

fn select<K: EntityRef, V>(entities: &mut PrimaryMap<K, V>, order: &[u32]) {
    let mut old: Vec<_> = std::mem::take(entities).into_iter().map(|(_, v)| Some(v)).collect();
    *entities = order.iter().map(|&i| old[i as usize].take().expect("listed once")).collect();
}
