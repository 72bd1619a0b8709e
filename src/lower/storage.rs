//! The types of the locals that a value can be kept in.
//!
//! SSA knows a reference's narrowest type, but its users often accept a wider one. Widening lets it
//! share a local with a block parameter, spares declarations, and avoids non-nullable locals.

use cranelift_entity::PrimaryMap;

use super::code::Reg;
use super::moves::Move;
use super::schedule::Registers;
use crate::ir::{Function, Module, Op, Type, TypeList, Value};

/// A local will do if its type lies between these two.
#[derive(Clone, Copy, Debug)]
pub struct Storage {
    pub narrowest: Type,
    pub widest: Type,
}

impl Storage {
    pub fn accepts(self, module: &Module, local: Type) -> bool {
        module.types.is_subtype(self.narrowest, local)
            && module.types.is_subtype(local, self.widest)
    }

    /// Rules out locals that are wider than `limit`.
    pub fn restrict(&mut self, module: &Module, limit: Type) {
        if let Some((own, limit)) = self.widest.reference().zip(limit.reference()) {
            self.widest = module.types.meet(own, limit).into();
        }
    }
}

/// The narrowest supertype of `ty` that the module's features can spell.
pub fn spellable(module: &Module, ty: Type) -> Type {
    let Some(reference) = ty.reference() else { return ty };
    let widest = module.types.top(reference.heap).nullable().into();
    [ty, ty.or_null()]
        .into_iter()
        .find(|ty| module.features.contains(ty.features()))
        .unwrap_or(widest)
}

/// The widest type with which each operand of `inst` may reach the stack.
pub fn widest_operands(module: &Module, func: &Function, inst: Value) -> TypeList {
    let (op, args) = (func.op(inst), func.args(inst));
    let mut types = module.operand_types(func, op, func.imm(inst), args);
    // Where the result's type follows from the operand's, that must not be lost.
    match op {
        Op::RefAsNonNull | Op::BrOnNull | Op::RefGetDesc => types[0] = func.ty(args[0]).or_null(),
        Op::AnyConvertExtern | Op::ExternConvertAny => types[0] = func.ty(args[0]),
        Op::Select => types[..2].fill(func.ty(inst)),
        _ => {}
    }
    types
}

pub fn compute(
    module: &Module,
    func: &Function,
    registers: &Registers,
    moves: &[Move],
) -> PrimaryMap<Reg, Storage> {
    let unrestricted = |&value| {
        let ty = func.ty(value);
        let widest = ty.reference().map_or(ty, |ty| module.types.top(ty.heap).nullable().into());
        Storage { narrowest: spellable(module, ty), widest }
    };
    let mut storage: PrimaryMap<Reg, Storage> =
        registers.values.values().map(unrestricted).collect();
    if !storage.values().any(|storage| storage.widest.is_reference()) {
        return storage;
    }

    let mut restrict = |value, limit| {
        if let Some(reg) = registers.of_value[value].expand() {
            storage[reg].restrict(module, spellable(module, limit));
        }
    };
    for block in func.blocks() {
        for inst in func[block].all_insts() {
            let args = func.args(inst);
            if !args.iter().any(|&arg| func.ty(arg).is_reference()) {
                continue;
            }
            for (&arg, widest) in args.iter().zip(widest_operands(module, func, inst)) {
                restrict(arg, widest);
            }
        }
        for edge in func[block].edges() {
            for (&arg, &param) in edge.args.iter().zip(&func[edge.target].params) {
                restrict(arg, func.ty(param));
            }
        }
    }
    for step in moves.iter().rev() {
        let wanted = spellable(module, func.ty(step.param));
        if let Some(reg) = registers.of_value[step.arg].expand()
            && reg.as_u32() as usize >= func.params().len()
            && storage[reg].accepts(module, wanted)
        {
            storage[reg].narrowest = wanted;
        }
    }
    storage
}
