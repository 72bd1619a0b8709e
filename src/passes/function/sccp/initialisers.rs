//! Folds the constant expressions of globals, tables and segments.
//!
//! Their arithmetic cannot trap, and they read only immutable globals that come before them, so one sweep
//! in order finds everything. Linear.

use cranelift_entity::SecondaryMap;

use crate::analysis::cost;
use crate::ir::{Const, ConstExpr, ConstStep, Features, GlobalId, Imm, Mode, Module, Op};

/// Folds what can be folded, and returns how many expressions that changed.
pub fn fold_initialisers(module: &mut Module) -> u32 {
    // Before GC, a constant expression can read no global but an imported one.
    let may_read = module.features.contains(Features::GC);
    let mut folder = Folder { numbers: SecondaryMap::new(), may_read, changed: 0 };
    for (id, global) in &mut module.globals {
        let value = global.init.as_mut().and_then(|init| folder.fold(init));
        folder.numbers[id] = value.filter(|value| !global.mutable && !value.ty().is_reference());
    }
    fn offset<T>(mode: &mut Mode<T>) -> Option<&mut ConstExpr> {
        if let Mode::Active(_, offset) = mode { Some(offset) } else { None }
    }
    let tables = module.tables.values_mut().filter_map(|table| table.init.as_mut());
    let elems = (module.elems.values_mut())
        .flat_map(|elem| elem.items.iter_mut().chain(offset(&mut elem.mode)));
    let datas = module.datas.values_mut().filter_map(|data| offset(&mut data.mode));
    tables.chain(elems).chain(datas).for_each(|expr| _ = folder.fold(expr));
    folder.changed
}

struct Folder {
    /// The number that each global so far always holds.
    numbers: SecondaryMap<GlobalId, Option<Const>>,
    may_read: bool,
    changed: u32,
}

impl Folder {
    /// The constant that `step` pushes without popping anything.
    fn pushed_by(&self, step: ConstStep) -> Option<Const> {
        match step {
            ConstStep::Push(constant) => Some(constant),
            ConstStep::Apply(Op::GlobalGet, Imm::Global(global)) => self.numbers[global],
            ConstStep::Apply(..) => None,
        }
    }

    /// What the last three of `steps` come to, if they are an operator and its two known operands.
    fn last_operation(&self, steps: &[ConstStep]) -> Option<Const> {
        let &[a, b, ConstStep::Apply(op, imm)] = steps.last_chunk()? else { return None };
        op.signature().filter(|signature| signature.params.len() == 2)?;
        op.evaluate(imm, &[self.pushed_by(a)?, self.pushed_by(b)?]).value()
    }

    /// Folds `expr`, and returns its value if that is known.
    fn fold(&mut self, expr: &mut ConstExpr) -> Option<Const> {
        if let Some(constant) = expr.as_const() {
            return Some(constant);
        }
        let mut steps = Vec::with_capacity(expr.steps().len());
        for &step in expr.steps() {
            let is_better =
                |&constant: &Const| !self.may_read || cost::constant(constant) <= cost::LOCAL;
            steps.push(self.pushed_by(step).filter(is_better).map_or(step, ConstStep::Push));
            if let Some(result) = self.last_operation(&steps) {
                steps.splice(steps.len() - 3.., [ConstStep::Push(result)]);
            }
        }
        if steps != expr.steps() {
            *expr = steps.into_iter().collect();
            self.changed += 1;
        }
        if let [only] = *expr.steps() { self.pushed_by(only) } else { None }
    }
}
