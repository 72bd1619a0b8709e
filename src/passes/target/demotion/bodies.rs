//! Rewrites returns and calls. The module still has its old types while this runs.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::super::emit::Emitter;
use super::layout::{Home, Layout, Layouts, field};
use crate::analysis::use_counts;
use crate::ir::{FuncId, Function, Imm, Module, Op, Slot, SlotData, TypeId, Value, Values};

/// The function type that a call calls.
pub fn called_type(module: &Module, func: &Function, inst: Value) -> Option<TypeId> {
    let op = func.op(inst);
    match (op.is_call() || op.is_tail_call()).then(|| func.imm(inst))? {
        Imm::Func(callee) => Some(module.funcs[callee].ty),
        Imm::Indirect(ty, _) | Imm::Type(ty) => Some(ty),
        _ => None,
    }
}

/// Returns how many calls and returns changed.
pub fn rewrite(module: &Module, layouts: &Layouts, id: FuncId, func: &mut Function) -> u32 {
    let layout_of =
        |func: &Function, inst| layouts.of_type[called_type(module, func, inst)?].as_ref();
    let entry = func.entry();
    let own = layouts.of_type[module.funcs[id].ty].as_ref().map(|layout| {
        func.result_types.clear();
        let added = (0..layout.added_params).map(|_| func.add_param(entry, layouts.pointer));
        let pointer = added.collect::<Values>().first().copied();
        // Where nothing is stored, nothing reads the pointer.
        (
            layout,
            pointer.unwrap_or_else(|| Emitter::new(module, func, entry).number(layouts.pointer, 0)),
        )
    });
    let blocks = func.block_ids();
    let mut rewriter = Rewriter {
        uses: use_counts(func),
        emit: Emitter::new(module, func, entry),
        layouts,
        slots: FxHashMap::default(),
    };
    let mut count = 0;
    for block in blocks {
        rewriter.emit.block = block;
        for inst in std::mem::take(&mut rewriter.emit.func[block].insts) {
            let Some(layout) = layout_of(rewriter.emit.func, inst) else {
                rewriter.emit.func[block].insts.push(inst);
                continue;
            };
            let pointer = rewriter.storage_for(inst, layout);
            let call = rewriter.new_call(inst, layout, pointer);
            rewriter.emit.func[block].insts.push(call);
            rewriter.load_results(inst, layout, pointer);
            count += 1;
        }

        let last = rewriter.emit.func[block].terminator.inst;
        let op = rewriter.emit.func.op(last);
        match (layout_of(rewriter.emit.func, last), own) {
            (None, Some((layout, pointer))) if op == Op::Return => {
                rewriter.store_results(last, layout, pointer);
            }
            (Some(layout), Some((_, pointer))) if op.is_tail_call() => {
                rewriter.emit.func[block].terminator.inst =
                    rewriter.new_call(last, layout, pointer);
            }
            (Some(layout), _) => rewriter.protected_call(last, layout),
            _ => continue,
        }
        count += 1;
    }
    func.commit();
    count
}

struct Rewriter<'a> {
    emit: Emitter<'a>,
    layouts: &'a Layouts,
    uses: SecondaryMap<Value, u32>,
    /// Results are loaded at once, so calls with the same needs share a slot.
    slots: FxHashMap<SlotData, Slot>,
}

impl Rewriter<'_> {
    fn storage_for(&mut self, call: Value, layout: &Layout) -> Value {
        let func = &mut *self.emit.func;
        func.attribute_to(func.source(call));
        if layout.storage.size == 0 {
            return self.emit.number(self.layouts.pointer, 0);
        }
        let slot =
            *self.slots.entry(layout.storage).or_insert_with(|| func.slots.push(layout.storage));
        self.emit.with(Op::SlotAddr, Imm::Slot(slot), &[])
    }

    /// A call like `old` that passes `pointer` and has no results.
    fn new_call(&mut self, old: Value, layout: &Layout, pointer: Value) -> Value {
        let padding = self.emit.number(self.layouts.pointer, 0);
        let func = &mut *self.emit.func;
        let (imm, mut args) = (func.imm(old), Values::from_slice(func.args(old)));
        // An indirect call's target stays last.
        let end = args.len() - usize::from(!matches!(imm, Imm::Func(_)));
        args.insert_many(
            end,
            (0..layout.added_params).map(|n| if n == 0 { pointer } else { padding }),
        );
        func.attribute_to(func.source(old));
        func.create(func.op(old), &args, imm, &[])
    }

    fn protected_call(&mut self, old: Value, layout: &Layout) {
        let block = self.emit.block;
        let pointer = self.storage_for(old, layout);
        self.emit.func[block].terminator.inst = self.new_call(old, layout, pointer);
        let landing = self.emit.func[block].edges()[0].target;
        let rest = std::mem::take(&mut self.emit.func[landing].insts);
        self.emit.block = landing;
        self.load_results(old, layout, pointer);
        self.emit.func[landing].insts.extend(rest);
    }

    fn load_results(&mut self, old: Value, layout: &Layout, pointer: Value) {
        for (result, &(ty, home)) in self.emit.func.results(old).zip(&layout.results) {
            if self.uses[result] == 0 {
                continue;
            }
            let mut value = match home {
                Home::Memory { offset } => {
                    let (load, _, imm) = field(ty, offset);
                    self.emit.with(load, imm, &[pointer])
                }
                Home::Global { global, .. } => {
                    self.emit.with(Op::GlobalGet, Imm::Global(global), &[])
                }
            };
            if ty.is_non_null() {
                value = self.emit.op(Op::RefAsNonNull, &[value]);
            }
            let names = &mut self.emit.func.names.values;
            if let Some(name) = names[result].clone() {
                names[value] = Some(name);
            }
            self.emit.func.replace_uses(result, value);
        }
    }

    fn store_results(&mut self, ret: Value, layout: &Layout, pointer: Value) {
        let (module, values) = (self.emit.module, Values::from_slice(self.emit.func.args(ret)));
        self.emit.func.attribute_to(self.emit.func.source(ret));
        for (value, &(ty, home)) in values.into_iter().zip(&layout.results) {
            match home {
                Home::Memory { offset } => {
                    let (_, store, imm) = field(ty, offset);
                    self.emit.with(store, imm, &[pointer, value]);
                }
                Home::Global { number, .. } => {
                    for &global in &self.layouts.carriers[number] {
                        if module.types.is_subtype(ty, module.globals[global].ty) {
                            self.emit.with(Op::GlobalSet, Imm::Global(global), &[value]);
                        }
                    }
                }
            }
        }
        self.emit.ret(&[]);
    }
}
