//! Keeps references that are never null in locals that validation takes to be unset.
//!
//! A non-nullable local counts as set only until the end of the construct that set it, which is
//! stricter than dominance. A register that is read beyond that lives in a nullable local, or in a
//! dead parameter. Of its reads, only those whose user refuses null get a `ref.as_non_null`. Linear.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::coalesce::Classes;
use super::code::{Reg, Step, Structured};
use super::locals::Locals;
use super::storage::widest_operands;
use crate::ir::{Function, Imm, Module, Op, Value, Var};

/// How many operands that refuse null name each value.
pub fn strict_uses(module: &Module, func: &Function) -> SecondaryMap<Value, u32> {
    let mut uses = func.value_map(0);
    let is_suspect = |&arg: &Value| func.op(arg) == Op::Param && func.ty(arg).is_non_null();
    for inst in func.insts().filter(|&inst| func.args(inst).iter().any(is_suspect)) {
        for (&arg, widest) in func.args(inst).iter().zip(widest_operands(module, func, inst)) {
            uses[arg] += u32::from(widest.is_non_null());
        }
    }
    uses
}

/// The registers and variables of non-nullable types that are read where they count as unset.
#[derive(Default)]
pub struct Unset {
    pub regs: SecondaryMap<Reg, bool>,
    pub vars: SecondaryMap<Var, bool>,
    any: bool,
}

impl Unset {
    pub fn find(func: &Function, classes: &Classes, code: &Structured) -> Unset {
        let mut unset = Unset::default();
        let types = classes.storage.values().map(|storage| storage.narrowest);
        let types = types.chain(func.vars.values().copied());
        if !types.clone().any(|ty| ty.is_non_null()) {
            return unset;
        }
        // Variables are numbered after the registers.
        let first_var = classes.storage.len();
        let mut is_set: Vec<bool> = types.map(|ty| !ty.is_non_null()).collect();
        is_set[..func.params().len()].fill(true);
        let (mut newly_set, mut marks) = (Vec::<usize>::new(), Vec::new());
        for &step in &code.steps {
            let (place, is_write) = match step {
                Step::Get(read) => (read.reg.index(), false),
                Step::Set(write) | Step::Tee(write) => (write.reg.index(), true),
                Step::Inst(inst) if let Imm::Var(var) = func.imm(inst) => {
                    (first_var + var.index(), func.op(inst) == Op::VarSet)
                }
                Step::Open(_) => {
                    marks.push(newly_set.len());
                    continue;
                }
                Step::Else | Step::Catch { .. } | Step::End | Step::Delegate(_) => {
                    newly_set
                        .drain(marks[marks.len() - 1]..)
                        .for_each(|place| is_set[place] = false);
                    marks.pop_if(|_| matches!(step, Step::End | Step::Delegate(_)));
                    continue;
                }
                _ => continue,
            };
            match place.checked_sub(first_var) {
                _ if is_set[place] => continue,
                _ if is_write => {
                    is_set[place] = true;
                    newly_set.push(place);
                    continue;
                }
                Some(var) => unset.vars[Var::new(var)] = true,
                None => unset.regs[Reg::new(place)] = true,
            }
            unset.any = true;
        }
        unset
    }

    /// Checks each value that comes from a nullable local, unless its user is seen to take null.
    pub fn check_reads(
        &self,
        module: &Module,
        func: &Function,
        classes: &Classes,
        locals: &Locals,
        code: &mut Structured,
    ) {
        if !self.any {
            return;
        }
        let takes_null = |reg: Reg| {
            locals.of_reg[reg].is_some_and(|local| !locals.types[local as usize].is_non_null())
        };
        let mut needs_check = vec![false; code.steps.len()];
        // The steps that pushed the operands since the last branch or label.
        let mut stack: Vec<usize> = Vec::new();
        for (index, &step) in code.steps.iter().enumerate() {
            let mut pop = |takes_null: bool| {
                stack.pop().inspect(|&pusher| needs_check[pusher] &= !takes_null);
            };
            let (results, is_suspect) = match step {
                Step::Const(_) => (1, false),
                Step::Get(access) | Step::Set(access) | Step::Tee(access) => {
                    if !matches!(step, Step::Get(_)) {
                        pop(takes_null(access.reg));
                    }
                    let is_demoted =
                        takes_null(access.reg) && classes.storage[access.reg].widest.is_non_null();
                    let pushes = !matches!(step, Step::Set(_));
                    (usize::from(pushes), pushes && is_demoted)
                }
                Step::Inst(inst) => {
                    widest_operands(module, func, inst)
                        .iter()
                        .rev()
                        .for_each(|ty| pop(!ty.is_non_null()));
                    let is_demoted = matches!(func.imm(inst), Imm::Var(var) if self.vars[var]);
                    (func.results(inst).len(), is_demoted && func.ty(inst).is_non_null())
                }
                Step::Drop => {
                    pop(true);
                    continue;
                }
                _ => {
                    stack.clear();
                    continue;
                }
            };
            needs_check[index] = is_suspect;
            stack.extend(std::iter::repeat_n(index, results));
        }
        let checked = |(&step, needs_check): (&Step, bool)| {
            [Some(step), needs_check.then_some(Step::Plain(Op::RefAsNonNull))].into_iter().flatten()
        };
        code.steps = code.steps.iter().zip(needs_check).flat_map(checked).collect();
    }
}
