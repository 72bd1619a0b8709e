//! How often functions and globals are mentioned. One walk over the module.

use cranelift_entity::SecondaryMap;
use rayon::prelude::*;

use crate::ir::{FuncId, GlobalId, Imm, Mentions, Module, Space};

/// How many indices fit in one byte.
pub const SHORT_INDICES: usize = 128;

/// The number of places that spell out each index.
#[derive(Default)]
pub struct Usage {
    /// Every mention of each function, calls included.
    pub funcs: SecondaryMap<FuncId, u32>,
    /// The direct calls to each function.
    pub calls: SecondaryMap<FuncId, u32>,
    /// Every mention of each global.
    pub globals: SecondaryMap<GlobalId, u32>,
}

impl Usage {
    pub fn count(module: &Module) -> Usage {
        let bodies: Vec<_> = module.bodies().map(|(_, body)| body).collect();
        let in_bodies: Vec<_> = (bodies.par_iter())
            .map(|body| {
                let (mut mentions, mut callees) = (Vec::new(), Vec::new());
                body.visit_entities(&mut |space, index| {
                    if matches!(space, Space::Func | Space::Global) {
                        mentions.push((space, index));
                    }
                });
                for inst in body.insts() {
                    if let Imm::Func(callee) = body.imm(inst) {
                        callees.push(callee);
                    }
                }
                (mentions, callees)
            })
            .collect();

        let mut usage = Usage::default();
        for (mentions, callees) in in_bodies {
            mentions.into_iter().for_each(|(space, index)| usage.note(space, index));
            callees.into_iter().for_each(|callee| usage.calls[callee] += 1);
        }
        for expr in module.constant_expressions() {
            expr.visit_entities(&mut |space, index| usage.note(space, index));
        }
        module.exports.iter().for_each(|export| usage.note(export.space, export.index));
        module.start.inspect(|start| usage.note(Space::Func, start.as_u32()));
        usage
    }

    fn note(&mut self, space: Space, index: u32) {
        match space {
            Space::Func => self.funcs[FuncId::from_u32(index)] += 1,
            Space::Global => self.globals[GlobalId::from_u32(index)] += 1,
            _ => {}
        }
    }

    /// Whether nothing but direct calls mention `func`.
    pub fn is_only_called(&self, func: FuncId) -> bool {
        self.funcs[func] == self.calls[func]
    }
}
