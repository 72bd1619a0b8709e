//! How often functions and globals are mentioned. One walk over the module.

use cranelift_entity::SecondaryMap;
use rayon::prelude::*;

use crate::ir::{Const, FuncId, Function, GlobalId, Imm, Mentions, Module, Space};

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

enum Mention {
    Call(FuncId),
    Reference(FuncId),
    Global(GlobalId),
}

fn mentions(body: &Function) -> Vec<Mention> {
    let mut mentions = Vec::new();
    let has_references = body.has_reference_constants();
    for block in body.blocks() {
        for inst in body[block].all_insts() {
            match body.imm(inst) {
                Imm::Func(callee) => mentions.push(Mention::Call(callee)),
                Imm::Global(global) => mentions.push(Mention::Global(global)),
                _ => {}
            }
        }
        if has_references {
            body.for_each_use(block, |value| {
                if let Some(Const::Func(func, _)) = body.as_const(value) {
                    mentions.push(Mention::Reference(func));
                }
            });
        }
    }
    mentions
}

impl Usage {
    pub fn count(module: &Module) -> Usage {
        let bodies: Vec<_> = module.bodies().map(|(_, body)| body).collect();
        let in_bodies: Vec<_> = bodies.par_iter().map(|body| mentions(body)).collect();
        let mut usage = Usage::default();
        for mention in in_bodies.into_iter().flatten() {
            match mention {
                Mention::Call(callee) => {
                    usage.funcs[callee] += 1;
                    usage.calls[callee] += 1;
                }
                Mention::Reference(func) => usage.funcs[func] += 1,
                Mention::Global(global) => usage.globals[global] += 1,
            }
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
