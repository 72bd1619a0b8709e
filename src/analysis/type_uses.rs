//! What a module does with each of its defined types. Linear.

use cranelift_entity::SecondaryMap;

use super::mentions;
use super::objects::allocated_type;
use crate::ir::{Const, ConstStep, FuncId, Function, Imm, Mentions, Module, Op, Space, TypeId};

/// The ways in which one type is used.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage(u8);

impl Usage {
    /// Code or a declaration names it, or a type that is named does.
    pub const NAMED: Usage = Usage(1 << 0);
    /// Objects of this very type are made, or there is a reference to a function that has it.
    pub const CREATED: Usage = Usage(1 << 1);
    /// A `ref.test` or a `br_on_cast` asks for it.
    pub const TESTED: Usage = Usage(1 << 2);
    /// A `ref.cast` or a `call_indirect` traps on anything else.
    pub const DEMANDED: Usage = Usage(1 << 3);
    /// A call through a table or a reference expects it.
    pub const CALLED: Usage = Usage(1 << 4);

    pub fn has(self, other: Usage) -> bool {
        self.0 & other.0 != 0
    }
}

/// The usage of each type.
pub fn compute(module: &Module) -> SecondaryMap<TypeId, Usage> {
    let mut found = Notes::default();
    mentions::types_in_declarations(module, &mut |space, index| found.mention(space, index));
    for &step in module.constant_expressions().flat_map(|expr| expr.steps()) {
        match step {
            ConstStep::Push(Const::Func(func, _)) => {
                found.add(module.funcs[func].ty, Usage::CREATED)
            }
            ConstStep::Apply(op, imm) => found.operator(op, imm),
            ConstStep::Push(_) => {}
        }
    }
    let in_bodies = module.survey(|_, func| Notes::of(module, func));
    let mut usage = SecondaryMap::<TypeId, Usage>::new();
    let mut pending = Vec::new();
    for &(ty, how) in in_bodies.values().chain([&found]).flat_map(|notes| &notes.0) {
        usage[ty].0 |= how.0;
        pending.push(ty);
        while let Some(ty) = pending.pop() {
            if !usage[ty].has(Usage::NAMED) {
                usage[ty].0 |= Usage::NAMED.0;
                module.types[ty]
                    .visit_entities(&mut |_, other| pending.push(TypeId::from_u32(other)));
            }
        }
    }
    usage
}

#[derive(Default)]
struct Notes(Vec<(TypeId, Usage)>);

impl Notes {
    fn of(module: &Module, func: &Function) -> Notes {
        let mut notes = Notes::default();
        mentions::types_of_values(func, &mut |space, index| notes.mention(space, index));
        mentions::in_constants(func, |space, index| match space {
            Space::Func => notes.add(module.funcs[FuncId::from_u32(index)].ty, Usage::CREATED),
            _ => notes.mention(space, index),
        });
        mentions::in_instructions(func, |inst, space, index| {
            if space == Space::Type {
                notes.mention(space, index);
                notes.operator(func.op(inst), func.imm(inst));
            }
        });
        notes
    }

    fn add(&mut self, ty: TypeId, how: Usage) {
        if self.0.last() != Some(&(ty, how)) {
            self.0.push((ty, how));
        }
    }

    fn mention(&mut self, space: Space, index: u32) {
        if space == Space::Type {
            self.add(TypeId::from_u32(index), Usage::default());
        }
    }

    fn operator(&mut self, op: Op, imm: Imm) {
        let (ty, how) = match (op, imm) {
            (Op::RefCast, Imm::Ref(to)) => (to.heap.defined(), Usage::DEMANDED),
            (_, Imm::Ref(to) | Imm::Cast(_, to)) => (to.heap.defined(), Usage::TESTED),
            (_, Imm::Indirect(ty, _)) => (Some(ty), Usage(Usage::CALLED.0 | Usage::DEMANDED.0)),
            (Op::CallRef | Op::ReturnCallRef, Imm::Type(ty)) => (Some(ty), Usage::CALLED),
            _ => (allocated_type(op, imm), Usage::CREATED),
        };
        ty.inspect(|&ty| self.add(ty, how));
    }
}
