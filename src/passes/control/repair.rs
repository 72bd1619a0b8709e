//! Restores SSA form after blocks have been copied, so that some values have several definitions.
//!
//! Each such value becomes a variable that every definition sets, and SSA construction does the
//! rest. The cost is one sweep over the function and one promotion, however many values there are.

use cranelift_entity::SecondaryMap;

use crate::ir::{Block, Function, Imm, Op, Value, Var};
use crate::passes::{Changed, Context};

/// The values that have other definitions besides their own.
#[derive(Default)]
pub struct Repair {
    variables: SecondaryMap<Value, Option<(Var, Block)>>,
    originals: Vec<Value>,
}

impl Repair {
    /// Says that from the end of `copy` on, `stand_in` takes the place of `value`, which `home`
    /// defines. No pad may use `value`, since a pad cannot read a variable.
    pub fn redefine(
        &mut self,
        func: &mut Function,
        (value, home): (Value, Block),
        (stand_in, copy): (Value, Block),
    ) {
        let (var, _) = *self.variables[value].get_or_insert_with(|| {
            self.originals.push(value);
            let ty = func.ty(value);
            (func.vars.push(ty), home)
        });
        if stand_in != value {
            let set = func.push(copy, Op::VarSet, &[stand_in], Imm::Var(var), &[]);
            func.origin(value).inspect(|&local| func.suggest_origin(set, local));
        }
    }

    /// Makes each use see the definition that reaches it.
    pub fn finish(self, func: &mut Function, context: &mut Context<'_>) {
        if self.originals.is_empty() {
            return;
        }
        context.tidy(func, Changed::CONTROL_FLOW);
        self.insert_reads(func);
        for &value in &self.originals {
            if let Some((var, home)) = self.variables[value]
                && func.contains_block(home)
            {
                func.push(home, Op::VarSet, &[value], Imm::Var(var), &[]);
            }
        }
        context.promote_variables(func);
    }

    /// Reads go first in their block, so a copy reads the old values before it sets the new ones.
    fn insert_reads(&self, func: &mut Function) {
        let mut latest: SecondaryMap<Var, Option<(Block, Value)>> = SecondaryMap::new();
        let mut reads = Vec::new();
        for block in func.block_ids() {
            let mut read = |func: &mut Function, value: Value| match self.variables[value] {
                Some((var, home)) if home != block => match latest[var] {
                    Some((reader, read)) if reader == block => read,
                    _ => {
                        let read = func.create(Op::VarGet, &[], Imm::Var(var), &[func.ty(value)]);
                        latest[var] = Some((block, read));
                        reads.push(read);
                        read
                    }
                },
                _ => value,
            };
            let mut insts = std::mem::take(&mut func[block].insts);
            for &inst in insts.iter().chain(&[func[block].terminator.inst]) {
                for index in 0..func.args(inst).len() {
                    func.args_mut(inst)[index] = read(func, func.args(inst)[index]);
                }
            }
            let mut edges = std::mem::take(&mut func[block].terminator.edges);
            for arg in edges.iter_mut().flat_map(|edge| &mut edge.args) {
                *arg = read(func, *arg);
            }
            let start = usize::from(insts.first().is_some_and(|&i| func.op(i) == Op::Receive));
            insts.splice(start..start, reads.drain(..));
            (func[block].insts, func[block].terminator.edges) = (insts, edges);
        }
    }
}
