//! Removes the functions, globals, tables, memories, tags and segments that nothing reaches.
//!
//! Marking starts at the exports, the start function, the segments that write to what the host can
//! see, and every declaration that might trap at instantiation. Taking a function's reference keeps
//! the function but not its body: that runs only if the reference can escape to the host, or if live
//! code makes an indirect call of a matching type. Linear.

use cranelift_entity::{EntityRef, SecondaryMap};

use crate::Error;
use crate::analysis::segments::{data_may_trap, elem_may_trap, expr_may_trap};
use crate::analysis::{Lists, escaping_types, host_visible, mentions};
use crate::ir::{
    AtomicPlace, Const, ConstExpr, DataId, ElemId, FuncId, Function, GlobalId, Imm, MemoryId,
    Mentions,
};
use crate::ir::{Mode, Module, ModuleEntity, Op, Space, TableId, TagId, Type, TypeId};
use crate::passes::{ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("remove-unused", "Removes what the host cannot reach", run).preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let Marks { kept, runs, .. } = Marks::compute(module, cx.settings.assume.closes(module));
    for id in module.funcs.keys().filter(|&id| !runs[id] && kept[Space::Func as usize][id.index()])
    {
        if module.funcs[id].body.as_ref().is_some_and(|it| it.any_op(|op| op != Op::Unreachable)) {
            module.take_body(id);
            cx.rewrites += 1;
        }
    }
    let mut orders = Vec::new();
    for &space in Space::ALL.iter().filter(|&&space| space != Space::Type) {
        let kept = &kept[space as usize];
        let order: Vec<u32> = (0..kept.len() as u32).filter(|&i| kept[i as usize]).collect();
        if order.len() < kept.len() {
            cx.rewrites += (kept.len() - order.len()) as u32;
            orders.push((space, order));
        }
    }
    if !orders.is_empty() {
        module.rearrange(&orders);
    }
    Ok(())
}

/// Something that live code or a live declaration relies on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    /// The entity exists.
    Entity(Space, u32),
    /// The function's body runs.
    Body(FuncId),
    /// A reference to the function is a value that can go wherever its type can.
    Reference(FuncId),
    /// A call goes through a table or a reference with this type.
    IndirectCall(TypeId),
    /// The table's entries become values.
    Entries(TableId),
}

impl Need {
    fn entity<E: ModuleEntity>(id: E) -> Need {
        Need::Entity(E::SPACE, id.index() as u32)
    }

    /// For a mention outside a direct call.
    fn mention(space: Space, index: u32) -> Need {
        match space {
            Space::Func => Need::Reference(FuncId::from_u32(index)),
            _ => Need::Entity(space, index),
        }
    }
}

fn needs_of_body(module: &Module, func: &Function) -> Vec<Need> {
    let mut needs = Vec::new();
    let mut add = |need| {
        if needs.last() != Some(&need) && !matches!(need, Need::Entity(Space::Type, _)) {
            needs.push(need);
        }
    };
    mentions::in_instructions(func, |inst, space, index| {
        add(match (func.op(inst), space) {
            (_, Space::Func) => Need::Body(FuncId::from_u32(index)),
            (op, Space::Type) if op.is_call() || op.is_tail_call() => {
                Need::IndirectCall(TypeId::from_u32(index))
            }
            _ => Need::Entity(space, index),
        });
        if let (Op::TableGet, Imm::Table(table))
        | (_, Imm::TablePair(_, table) | Imm::Atomic(_, AtomicPlace::Table(table))) =
            (func.op(inst), func.imm(inst))
        {
            add(Need::Entries(table));
        }
    });
    mentions::in_constants(func, |space, index| add(Need::mention(space, index)));
    if !func.slots.is_empty() {
        needs.extend(module.memories.keys().next().map(Need::entity));
        needs.extend(module.find_stack_pointer().map(Need::entity));
    }
    needs
}

struct Marks<'a> {
    module: &'a Module,
    pending: Vec<Need>,
    /// By space, then by index.
    kept: Vec<Vec<bool>>,
    runs: SecondaryMap<FuncId, bool>,
    escapes: SecondaryMap<TypeId, bool>,
    called: SecondaryMap<TypeId, bool>,
    /// The referenced functions whose bodies a call of each type would start.
    waiting: SecondaryMap<TypeId, Vec<FuncId>>,
    entries_read: SecondaryMap<TableId, bool>,
    elems_of: Lists<TableId, ElemId>,
    datas_of: Lists<MemoryId, DataId>,
}

impl<'a> Marks<'a> {
    fn compute(module: &'a Module, is_closed: bool) -> Marks<'a> {
        let mut needs = module.skim(|_, body| needs_of_body(module, body));
        let elems: Vec<_> =
            module.elems.iter().filter_map(|(id, e)| Some((target(&e.mode)?, id))).collect();
        let datas: Vec<_> =
            module.datas.iter().filter_map(|(id, d)| Some((target(&d.mode)?, id))).collect();
        let mut marks = Marks {
            module,
            pending: roots(module, is_closed),
            kept: Space::ALL.iter().map(|&space| vec![false; module.count(space)]).collect(),
            runs: SecondaryMap::new(),
            escapes: escaping_types(module, is_closed),
            called: SecondaryMap::new(),
            waiting: SecondaryMap::new(),
            entries_read: SecondaryMap::new(),
            elems_of: Lists::group(module.tables.len(), &elems),
            datas_of: Lists::group(module.memories.len(), &datas),
        };
        while let Some(need) = marks.pending.pop() {
            match need {
                Need::Entity(space, index) => marks.keep(space, index),
                Need::Body(func) => {
                    marks.runs[func] = true;
                    marks.kept[Space::Func as usize][func.index()] = true;
                    marks.pending.append(&mut needs[func]);
                }
                Need::Reference(func) if marks.escapes[module.funcs[func].ty] => {
                    marks.pending.push(Need::Body(func));
                }
                Need::Reference(func) => marks.pending.push(Need::entity(func)),
                Need::IndirectCall(ty) => {
                    marks.called[ty] = true;
                    marks.pending.extend(marks.waiting[ty].drain(..).map(Need::Body));
                }
                Need::Entries(table) => marks.read_entries(table),
            }
        }
        marks
    }

    fn keep(&mut self, space: Space, index: u32) {
        if std::mem::replace(&mut self.kept[space as usize][index as usize], true) {
            return;
        }
        let module = self.module;
        match space {
            Space::Func => self.await_call(FuncId::from_u32(index)),
            Space::Global => self.evaluate(&module.globals[GlobalId::from_u32(index)].init),
            Space::Table => {
                let table = TableId::from_u32(index);
                self.evaluate(&module.tables[table].init);
                self.pending.extend(self.elems_of[table].iter().copied().map(Need::entity));
            }
            Space::Memory => {
                let datas = &self.datas_of[MemoryId::from_u32(index)];
                self.pending.extend(datas.iter().copied().map(Need::entity));
            }
            Space::Elem => {
                let elem = &module.elems[ElemId::from_u32(index)];
                self.place(&elem.mode);
                for item in &elem.items {
                    match (&elem.mode, item.as_const()) {
                        // Until the table is read, an entry can only be called.
                        (Mode::Active(..), Some(Const::Func(func, _))) => {
                            self.pending.push(Need::entity(func));
                        }
                        _ => self.evaluate([item]),
                    }
                }
            }
            Space::Data => self.place(&module.datas[DataId::from_u32(index)].mode),
            Space::Type | Space::Tag => {}
        }
    }

    /// Arranges for the body of `func` to run once an indirect call could reach it.
    fn await_call(&mut self, func: FuncId) {
        let types = &self.module.types;
        for ty in std::iter::successors(Some(self.module.funcs[func].ty), |&ty| types[ty].supertype)
        {
            match self.called[ty] {
                true => self.pending.push(Need::Body(func)),
                false => self.waiting[ty].push(func),
            }
        }
    }

    fn read_entries(&mut self, table: TableId) {
        if !std::mem::replace(&mut self.entries_read[table], true) {
            let module = self.module;
            for index in 0..self.elems_of[table].len() {
                self.evaluate(&module.elems[self.elems_of[table][index]].items);
            }
        }
    }

    fn place<T: ModuleEntity>(&mut self, mode: &Mode<T>) {
        if let Mode::Active(target, offset) = mode {
            self.pending.push(Need::entity(*target));
            self.evaluate([offset]);
        }
    }

    fn evaluate<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ConstExpr>) {
        for expr in exprs {
            expr.visit_entities(&mut |space, index| self.pending.push(Need::mention(space, index)));
        }
    }
}

fn target<T: Copy>(mode: &Mode<T>) -> Option<T> {
    if let Mode::Active(target, _) = mode { Some(*target) } else { None }
}

/// Whether a type would stop being public without this part of the interface.
fn publishes_types(module: &Module, space: Space, index: u32) -> bool {
    let is_defined = |ty: &Type| ty.reference().is_some_and(|ty| ty.heap.defined().is_some());
    let passes_defined = |ty| {
        let signature = module.types.func(ty);
        signature.params.iter().chain(&signature.results).any(is_defined)
    };
    match space {
        Space::Func => passes_defined(module.funcs[FuncId::from_u32(index)].ty),
        Space::Tag => passes_defined(module.tags[TagId::from_u32(index)].ty),
        Space::Global => is_defined(&module.globals[GlobalId::from_u32(index)].ty),
        _ => space == Space::Table,
    }
}

fn roots(module: &Module, is_closed: bool) -> Vec<Need> {
    let mut roots: Vec<Need> = module.start.map(Need::Body).into_iter().collect();
    if is_closed {
        let kept = module.interface().filter(|it| publishes_types(module, it.0, it.1));
        roots.extend(kept.map(|(space, index)| Need::Entity(space, index)));
    }
    roots.extend(module.exports.iter().map(|export| match export.space {
        Space::Func => Need::Body(FuncId::from_u32(export.index)),
        space => Need::Entity(space, export.index),
    }));
    let (tables, memories) = (host_visible::<TableId>(module), host_visible::<MemoryId>(module));
    for (id, table) in &module.tables {
        roots.extend(tables[id].then_some(Need::Entries(id)));
        roots.extend(table.init.as_ref().is_some_and(expr_may_trap).then_some(Need::entity(id)));
    }
    for (id, global) in &module.globals {
        roots.extend(global.init.as_ref().is_some_and(expr_may_trap).then_some(Need::entity(id)));
    }
    for (id, elem) in &module.elems {
        let is_seen = target(&elem.mode).is_some_and(|table| tables[table]);
        roots.extend((is_seen || elem_may_trap(module, elem)).then_some(Need::entity(id)));
    }
    for (id, data) in &module.datas {
        let is_seen = target(&data.mode).is_some_and(|memory| memories[memory]);
        roots.extend((is_seen || data_may_trap(module, data)).then_some(Need::entity(id)));
    }
    roots
}
