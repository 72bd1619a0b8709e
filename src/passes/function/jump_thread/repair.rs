//! Restores SSA form after blocks have been copied, so that some values have several definitions.
//!
//! Each such value becomes a variable that every definition sets, and SSA construction does the
//! rest. The cost is one sweep over the function and one promotion, however many values there are.

use cranelift_entity::SecondaryMap;

use crate::ir::{Block, Cursor, Function, Imm, Op, Value, Var, map_uses};
use crate::passes::{Changed, Context};

/// The values that have other definitions besides their own.
#[derive(Default)]
pub struct Repair {
    variables: SecondaryMap<Value, Option<(Var, Block)>>,
    originals: Vec<Value>,
}

impl Repair {
    /// Says that from the cursor on, `substitute` takes the place of `value`, which `home` defines.
    /// No pad may use `value`, since a pad cannot read a variable.
    pub fn redefine(
        &mut self,
        func: &mut Cursor<'_>,
        value: Value,
        home: Block,
        substitute: Value,
    ) {
        let (var, _) = *self.variables[value].get_or_insert_with(|| {
            self.originals.push(value);
            let ty = func.ty(value);
            (func.vars.push(ty), home)
        });
        func.drop_labels(value);
        if substitute != value {
            let set = func.insert(Op::VarSet, &[substitute], Imm::Var(var));
            func.origin(value).inspect(|&local| func.suggest_origin(set, local));
        }
    }

    /// Makes each use see the definition that reaches it.
    pub fn finish(self, func: &mut Function, context: &mut Context<'_>) {
        if self.originals.is_empty() {
            return;
        }
        context.tidy(func, Changed::CONTROL_FLOW);
        self.insert_accesses(&mut Cursor::new(context.module, func));
        context.promote_variables(func);
    }

    /// Reads go first in their block, so a copy reads the old values before it sets the new ones.
    fn insert_accesses(&self, func: &mut Cursor<'_>) {
        let mut latest: SecondaryMap<Var, Option<(Block, Value)>> = SecondaryMap::new();
        for block in func.block_ids() {
            func.goto_start(block);
            map_uses(func, block, |func, value| match self.variables[value] {
                Some((var, home)) if home != block => {
                    latest[var].take_if(|&mut (reader, _)| reader != block);
                    let fresh = || (block, func.insert(Op::VarGet, &[], Imm::Var(var)));
                    latest[var].get_or_insert_with(fresh).1
                }
                _ => value,
            });
        }
        for &value in &self.originals {
            if let Some((var, home)) =
                self.variables[value].filter(|entry| func.contains_block(entry.1))
            {
                func.goto_end(home);
                func.insert(Op::VarSet, &[value], Imm::Var(var));
            }
        }
    }
}
