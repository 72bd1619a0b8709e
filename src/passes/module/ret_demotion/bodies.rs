//! Rewrites returns and calls. The module still has its old types while this runs.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::layout::{Home, Layout, Layouts, field};
use crate::analysis::use_counts;
use crate::ir::{Const, Cursor, FuncId, Function, Imm, Module, Op, Slot, SlotData, Value, Values};

/// Returns how many calls and returns changed.
pub fn rewrite(module: &Module, layouts: &Layouts, id: FuncId, func: &mut Function) -> u32 {
    let (entry, zero) = (func.entry(), func.constant(Const::int(layouts.pointer, 0)));
    let own = layouts.of_type[module.funcs[id].ty].as_ref().map(|layout| {
        func.result_types.clear();
        let added = (0..layout.added_params).map(|_| func.add_param(entry, layouts.pointer));
        // Where nothing is stored, nothing reads the pointer.
        (layout, added.collect::<Values>().first().copied().unwrap_or(zero))
    });
    let (uses, slots, mut count) = (use_counts(func), FxHashMap::default(), 0);
    let mut rewriter = Rewriter { func: Cursor::new(module, func), layouts, uses, zero, slots };
    for block in rewriter.func.block_ids() {
        rewriter.func.goto_start(block);
        let length = rewriter.func[block].insts().len();
        for position in 0..=length {
            let func = &mut rewriter.func;
            let inst =
                if position < length { func.goto(block, position) } else { func.goto_end(block) };
            let op = rewriter.func.op(inst);
            match (
                module
                    .called_type(&rewriter.func, inst)
                    .and_then(|ty| layouts.of_type[ty].as_ref()),
                own,
            ) {
                (None, Some((layout, pointer))) if op == Op::Return => {
                    rewriter.store_results(inst, layout, pointer)
                }
                (Some(layout), Some((_, pointer))) if op.is_tail_call() => {
                    rewriter.pass(inst, layout, pointer)
                }
                (Some(layout), _) => {
                    let pointer = rewriter.storage_for(layout);
                    rewriter.pass(inst, layout, pointer);
                    rewriter.func.step_past();
                    rewriter.load_results(inst, layout, pointer);
                }
                _ => continue,
            }
            count += 1;
        }
    }
    drop(rewriter);
    func.commit();
    count
}

struct Rewriter<'a> {
    func: Cursor<'a>,
    layouts: &'a Layouts,
    uses: SecondaryMap<Value, u32>,
    zero: Value,
    /// Results are loaded at once, so calls with the same needs share a slot.
    slots: FxHashMap<SlotData, Slot>,
}

impl Rewriter<'_> {
    fn storage_for(&mut self, layout: &Layout) -> Value {
        if layout.storage.size == 0 {
            return self.zero;
        }
        let slot = *self
            .slots
            .entry(layout.storage)
            .or_insert_with(|| self.func.slots.push(layout.storage));
        self.func.insert(Op::SlotAddr, &[], Imm::Slot(slot))
    }

    /// Makes the call at the cursor pass `pointer`, and have no results.
    fn pass(&mut self, call: Value, layout: &Layout, pointer: Value) {
        let (imm, mut args) = (self.func.imm(call), self.func.operands(call));
        // An indirect call's target stays last.
        let end = args.len() - usize::from(!matches!(imm, Imm::Func(_)));
        args.insert_many(
            end,
            (0..layout.added_params).map(|n| if n == 0 { pointer } else { self.zero }),
        );
        self.func.substitute(self.func.op(call), &args, imm, &[]);
    }

    fn load_results(&mut self, old: Value, layout: &Layout, pointer: Value) {
        for (result, &(ty, home)) in self.func.results(old).zip(&layout.results) {
            if self.uses[result] == 0 {
                continue;
            }
            let mut value = match home {
                Home::Memory { offset } => {
                    let (load, _, imm) = field(ty, offset);
                    self.func.insert(load, &[pointer], imm)
                }
                Home::Global { global, .. } => {
                    self.func.insert(Op::GlobalGet, &[], Imm::Global(global))
                }
            };
            if ty.is_non_null() {
                value = self.func.insert(Op::RefAsNonNull, &[value], Imm::None);
            }
            let names = &mut self.func.names.values;
            if let Some(name) = names[result].clone() {
                names[value] = Some(name);
            }
            self.func.replace_uses(result, value);
        }
    }

    fn store_results(&mut self, ret: Value, layout: &Layout, pointer: Value) {
        let (module, values) = (self.func.module, Values::from_slice(self.func.args(ret)));
        for (value, &(ty, home)) in values.into_iter().zip(&layout.results) {
            match home {
                Home::Memory { offset } => {
                    let (_, store, imm) = field(ty, offset);
                    self.func.insert(store, &[pointer, value], imm);
                }
                Home::Global { number, .. } => {
                    for &global in &self.layouts.carriers[number] {
                        if module.types.is_subtype(ty, module.globals[global].ty) {
                            self.func.insert(Op::GlobalSet, &[value], Imm::Global(global));
                        }
                    }
                }
            }
        }
        self.func.ret(&[]);
    }
}
