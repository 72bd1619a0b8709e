//! Where the analysis starts: instantiation, and all that the host of a closed world can do.
//!
//! One cell holds every reference that the host has, and any of them may come back wherever its type
//! fits. The host calls the exports, and those of its functions that have a public type. It makes objects
//! of the public types, and reads and writes the fields that those types declare.

use super::Flow;
use super::sites::{CALLED, FIRST_PARAM, I31, LENGTH, Origin};
use super::store::{Cell, Direction, Store};
use crate::analysis::objects::{allocated_type, evaluate};
use crate::ir::{
    Composite, Const, ConstExpr, ConstStep, FuncId, GlobalId, HeapType, Imm, Mode, Op,
};
use crate::ir::{Space, TableId, TagId, Type, TypeId};
use crate::passes::function::sccp::{Lattice, Objects};

impl Flow<'_> {
    pub(super) fn instantiate(&mut self) {
        let module = self.module;
        for site in 0..self.sites.all.len() as u32 {
            self.connect_site(site);
        }
        self.store.write(Store::HOST, Lattice::Objects(Objects::NULL));
        self.initialise();
        for (id, _) in module.types.iter() {
            if self.sites.public[id] {
                self.connect_fields(id);
            }
        }
        for (space, index) in module.interface() {
            self.connect_entity(space, index);
        }
        if let Some(start) = module.start {
            self.expose(start);
        }
    }

    /// Sees to what the host makes or implements, and notes the functions that it could call.
    fn connect_site(&mut self, site: u32) {
        let (module, data) = (self.module, self.sites.all[site as usize]);
        if let (Origin::Func(func), Some(ty)) = (data.origin, data.ty)
            && module.funcs[func].import.is_none()
        {
            let mut ancestors = std::iter::successors(Some(ty), |&ty| module.types[ty].supertype);
            self.awaited_by_host.extend(ancestors.any(|ty| self.sites.public[ty]).then_some(func));
            return;
        }
        match data.origin {
            Origin::Host => self.store.write(Store::HOST, Lattice::Objects(Objects::one(site))),
            Origin::Func(_) => {}
            _ => return,
        }
        match data.ty.map(|ty| (ty, &module.types[ty].composite)) {
            Some((_, Composite::Func(signature))) => {
                let mut parts = (FIRST_PARAM..).map(|part| self.store.part(site, part));
                let params = Vec::from_iter(signature.params.iter().zip(parts.by_ref()));
                let results = Vec::from_iter(signature.results.iter().zip(parts));
                params.into_iter().for_each(|(&ty, cell)| self.give_to_host(cell, ty));
                results.into_iter().for_each(|(&ty, cell)| self.take_from_host(cell, ty));
            }
            Some((_, Composite::Struct(fields))) => {
                for (part, field) in fields.iter().enumerate() {
                    self.take_from_host(self.store.part(site, part), field.storage.unpacked());
                }
            }
            array => {
                array.inspect(|&(ty, _)| {
                    let element = module.types.fields(ty)[0].storage.unpacked();
                    self.take_from_host(self.store.part(site, 0), element);
                });
                self.take_from_host(self.store.part(site, LENGTH), Type::I32);
            }
        }
    }

    fn give_to_host(&mut self, cell: Cell, ty: Type) {
        if ty.is_reference() {
            self.store.connect(cell, Store::HOST);
        }
    }

    fn take_from_host(&mut self, cell: Cell, ty: Type) {
        match ty.is_reference() {
            true => self.store.connect(Store::HOST, cell),
            false => self.store.write(cell, Lattice::Any),
        }
    }

    fn connect_fields(&mut self, ty: TypeId) {
        let objects = Objects::of(self.sites.cone(HeapType::Concrete(ty)));
        for (part, field) in self.module.types.fields(ty).iter().enumerate() {
            let read = self.store.parts(objects, part, Direction::Read);
            self.give_to_host(read, field.storage.unpacked());
            if field.mutable {
                let written = self.store.parts(objects, part, Direction::Write);
                self.take_from_host(written, field.storage.unpacked());
            }
        }
    }

    fn connect_entity(&mut self, space: Space, index: u32) {
        let module = self.module;
        let share = |this: &mut Self, cell, ty, is_written| {
            this.give_to_host(cell, ty);
            if is_written {
                this.take_from_host(cell, ty);
            }
        };
        match space {
            Space::Func => {
                let func = FuncId::from_u32(index);
                if module.funcs[func].import.is_none() {
                    // Once the host has it, it is exposed like any other of a public type.
                    let reference = self.literal(module.func_ref(func));
                    self.store.write(Store::HOST, reference);
                }
            }
            Space::Global => {
                let id = GlobalId::from_u32(index);
                share(
                    self,
                    self.store.entity(id, 0),
                    module.globals[id].ty,
                    module.globals[id].mutable,
                );
            }
            Space::Table => {
                let id = TableId::from_u32(index);
                share(self, self.store.entity(id, 0), module.tables[id].element.into(), true);
            }
            Space::Tag => {
                let id = TagId::from_u32(index);
                for (part, &ty) in module.types.func(module.tags[id].ty).params.iter().enumerate() {
                    share(self, self.store.entity(id, part), ty, true);
                }
            }
            _ => {}
        }
    }

    /// Lets the host call the functions that have reached it. Returns whether there were any.
    pub(super) fn expose_what_escaped(&mut self) -> bool {
        let held = self.sites.within(self.store.state(Store::HOST), HeapType::Func.non_null());
        if std::mem::replace(&mut self.held_by_host, held) == held {
            return false;
        }
        let is_held =
            |func: &mut FuncId| held.runs().any(|run| run.contains(&self.sites.of_func(*func)));
        let escaped = Vec::from_iter(self.awaited_by_host.extract_if(.., is_held));
        self.store.work += self.awaited_by_host.len();
        escaped.iter().for_each(|&func| self.expose(func));
        !escaped.is_empty()
    }

    fn expose(&mut self, func: FuncId) {
        let (site, signature) = (self.sites.of_func(func), self.module.signature(func));
        self.name(func);
        self.store.write(self.store.part(site, CALLED), Lattice::Any);
        for (part, &ty) in (FIRST_PARAM..).zip(&signature.params) {
            self.take_from_host(self.store.part(site, part), ty);
        }
        for (part, &ty) in (FIRST_PARAM + signature.params.len()..).zip(&signature.results) {
            self.give_to_host(self.store.part(site, part), ty);
        }
    }

    /// Runs the constant expressions, in the order in which their sites were counted.
    fn initialise(&mut self) {
        let (module, mut count) = (self.module, 0);
        for (id, global) in &module.globals {
            let state = match &global.init {
                Some(init) => self.run_initialiser(init, &mut count),
                // Before instantiation the host has nothing of the module's.
                None => self.sites.restrict(self.before_start(global.ty), global.ty),
            };
            let is_made_here = |init: &ConstExpr| matches!(init.steps(), [.., ConstStep::Apply(op, imm)] if allocated_type(*op, *imm).is_some());
            if !global.mutable && global.init.as_ref().is_some_and(is_made_here) {
                let site = self.sites.of(Origin::Step(count - 1));
                self.sites.all[site as usize].global = Some(id);
            }
            self.store.write(self.store.entity(id, 0), state);
        }
        for (id, table) in &module.tables {
            let state = table.init.as_ref().map(|init| self.run_initialiser(init, &mut count));
            self.store
                .write(self.store.entity(id, 0), state.unwrap_or(Lattice::Objects(Objects::NULL)));
        }
        for (id, elem) in &module.elems {
            for item in &elem.items {
                let state = self.run_initialiser(item, &mut count);
                self.store.write(self.store.entity(id, 0), state);
            }
            if let Mode::Active(table, _) = elem.mode {
                self.store.connect(self.store.entity(id, 0), self.store.entity(table, 0));
            }
        }
    }

    fn before_start(&self, ty: Type) -> Lattice {
        if ty.is_reference() { self.store.state(Store::HOST) } else { Lattice::Any }
    }

    fn run_initialiser(&mut self, expr: &ConstExpr, count: &mut usize) -> Lattice {
        evaluate(self.module, expr, |step, operands: &[Lattice]| match step {
            ConstStep::Push(constant) => self.literal(constant),
            ConstStep::Apply(_, Imm::Global(global)) => {
                self.store.state(self.store.entity(global, 0))
            }
            ConstStep::Apply(op, imm) if allocated_type(op, imm).is_some() => {
                *count += 1;
                self.allocate(self.sites.of(Origin::Step(*count - 1)), op, imm, operands)
            }
            ConstStep::Apply(Op::RefI31, _) => Lattice::Objects(Objects::one(I31)),
            ConstStep::Apply(Op::AnyConvertExtern | Op::ExternConvertAny, _) => operands[0],
            ConstStep::Apply(..) => Lattice::Any,
        })
    }

    /// The state of a constant.
    pub(super) fn literal(&mut self, constant: Const) -> Lattice {
        match constant {
            Const::Null(_) => Lattice::Objects(Objects::NULL),
            Const::Func(func, heap) => {
                let (site, decl) = (self.sites.of_func(func), &self.module.funcs[func]);
                self.sites.all[site as usize].is_live = true;
                self.name(func);
                // An import may have a subtype of the type that it is declared with.
                let is_exact = decl.import.is_none() || self.module.types[decl.ty].is_final;
                Lattice::Objects(if is_exact {
                    Objects::one(site)
                } else {
                    Objects::of(self.sites.cone(heap))
                })
            }
            number => Lattice::Constant(number),
        }
    }
}
