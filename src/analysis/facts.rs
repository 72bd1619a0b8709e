//! What is known of each value: the bits and range of an integer, the best type of a reference.
//!
//! Facts are filled in by one walk in reverse postorder, which a pass may interleave with rewrites
//! that keep values the same. A block parameter gets the join over all its edges. A back edge comes
//! from code that the walk has not reached, so its argument is judged by a look of bounded depth,
//! under an assumption about the parameter that the look must confirm. Linear.

use cranelift_entity::SecondaryMap;

use super::bits::{IntFacts, width};
use super::{Cfg, EdgeRef};
use crate::ir::{Block, Const, Function, HeapType, Imm, Module, Op, RefType, Storage, Type, Value};

/// How many operators deep the argument of a back edge is examined.
const LOOK_DEPTH: u32 = 3;

/// Facts about the values of one function. A value that was never defined here is unknown.
#[derive(Clone, Debug)]
pub struct Facts {
    ints: SecondaryMap<Value, IntFacts>,
    references: SecondaryMap<Value, Type>,
}

#[inline]
fn is_int(ty: Type) -> bool {
    ty == Type::I32 || ty == Type::I64
}

impl Facts {
    /// A table in which only constants are known.
    pub fn new(func: &Function) -> Facts {
        Facts {
            ints: func.value_map(IntFacts::NOTHING),
            references: SecondaryMap::with_default(Type::NONE),
        }
    }

    /// What is known of an integer.
    #[inline]
    pub fn int(&self, func: &Function, value: Value) -> IntFacts {
        let known = self.ints[value];
        if !known.is_nothing() {
            return known;
        }
        func.as_int(value).map_or(IntFacts::signed(width(func.ty(value))), IntFacts::exactly)
    }

    /// The narrowest type that a reference is known to have. Its users may need the declared one.
    pub fn reference(&self, module: &Module, func: &Function, value: Value) -> RefType {
        let declared = func.ty(value).reference().expect("the value is a reference");
        match func.as_const(value) {
            Some(Const::Null(heap)) => module.types.bottom(heap).nullable(),
            _ => self.references[value].reference().unwrap_or(declared),
        }
    }

    /// Works out the facts of an instruction from those of its operands. Returns the integer that
    /// it is certain to give, if there is one.
    #[inline]
    pub fn define(&mut self, module: &Module, func: &Function, inst: Value) -> Option<i64> {
        let ty = func.ty(inst);
        if is_int(ty) {
            let args = func.args(inst);
            let facts = of_instruction(module, func, inst, |index| self.int(func, args[index]))?;
            self.ints[inst] = facts;
            return facts.constant();
        }
        if ty.is_reference() {
            self.define_reference(module, func, inst);
        }
        None
    }

    /// Like [`Facts::define`], for an instruction that now gives another value than it did.
    pub fn redefine(&mut self, module: &Module, func: &Function, inst: Value) {
        self.ints[inst] = IntFacts::NOTHING;
        self.define(module, func, inst);
    }

    fn define_reference(&mut self, module: &Module, func: &Function, inst: Value) {
        let input = |index| self.reference(module, func, func.arg(inst, index));
        let Some(declared) = func.ty(inst).reference() else { return };
        let derived = match func.op(inst) {
            Op::RefAsNonNull | Op::RefCast | Op::RefCastDescEq => input(0),
            Op::AnyConvertExtern | Op::ExternConvertAny => {
                RefType { nullable: input(0).nullable, ..declared }
            }
            Op::Select => join(module, input(0), input(1)),
            _ => return,
        };
        self.references[inst] = module.types.meet(declared, derived).into();
    }

    /// Works out the facts of what `block` gets from its predecessors: its parameters, and the
    /// reference that a `br_on_*` delivers.
    #[inline]
    pub fn enter(&mut self, module: &Module, func: &Function, cfg: &Cfg, block: Block) {
        let incoming = cfg.incoming(block);
        let Some(first) = incoming.first() else { return };
        let (forward, back) =
            incoming.split_at(incoming.partition_point(|edge| !cfg.is_back_edge(edge.from, block)));
        for (index, &param) in func[block].params.iter().enumerate() {
            let argument = |edge: &EdgeRef| func.resolve(edge.get(func).args[index]);
            if is_int(func.ty(param)) {
                let [forward, back] = [forward, back].map(|edges| edges.iter().map(&argument));
                self.merge_ints(module, func, param, forward, back);
            } else if func.ty(param).is_reference() {
                let others = incoming.iter().map(argument).filter(|&arg| arg != param);
                let types = others.map(|arg| self.reference(module, func, arg));
                let joined = types.reduce(|a, b| join(module, a, b));
                self.references[param] = joined.map_or(Type::NONE, Type::from);
            }
        }
        let branch = func[first.from].terminator.inst;
        if matches!(func.op(branch), Op::BrOnNull | Op::BrOnCast | Op::BrOnCastDescEq)
            && let Some(&receive) = func[block].insts.first()
            && func.op(receive) == Op::Receive
        {
            let [tested, declared] =
                [func.arg(branch, 0), receive].map(|value| self.reference(module, func, value));
            self.references[receive] = module.types.meet(declared, tested).into();
        }
    }

    fn merge_ints(
        &mut self,
        module: &Module,
        func: &Function,
        param: Value,
        forward: impl Iterator<Item = Value>,
        back: impl Iterator<Item = Value> + Clone,
    ) {
        let unknown = IntFacts::signed(width(func.ty(param)));
        let widen = |so_far: IntFacts, next| Some(so_far.join(next)).filter(|&all| all != unknown);
        let mut entering = forward.map(|arg| self.int(func, arg));
        let Some(mut assumed) = entering.next().and_then(|first| entering.try_fold(first, widen))
        else {
            return;
        };
        // The entry values, then what one round adds to them, then no assumption at all.
        for round in 0..3 {
            self.ints[param] = if round < 2 { assumed } else { unknown };
            let mut around = back.clone().map(|arg| self.look(module, func, arg, LOOK_DEPTH));
            let found = around.try_fold(assumed, widen).unwrap_or(unknown);
            if found == assumed || found == unknown || round == 2 {
                self.ints[param] = found;
                return;
            }
            assumed = found;
        }
    }

    /// The facts of a value that may not have been defined yet.
    fn look(&self, module: &Module, func: &Function, value: Value, depth: u32) -> IntFacts {
        let operand = |index| self.look(module, func, func.arg(value, index), depth - 1);
        let is_open = depth > 0 && self.ints[value].is_nothing();
        let derived = is_open.then(|| of_instruction(module, func, value, operand)).flatten();
        derived.unwrap_or_else(|| self.int(func, value))
    }
}

fn join(module: &Module, a: RefType, b: RefType) -> RefType {
    let joined = module.types.join(a.into(), b.into()).and_then(Type::reference);
    joined.expect("values that merge are of one hierarchy")
}

#[inline]
fn of_instruction(
    module: &Module,
    func: &Function,
    inst: Value,
    operand: impl Fn(usize) -> IntFacts,
) -> Option<IntFacts> {
    match func.op(inst) {
        Op::StructGetS | Op::ArrayGetS => packed_bits(module, func.imm(inst)).map(IntFacts::signed),
        Op::StructGetU | Op::ArrayGetU => {
            packed_bits(module, func.imm(inst)).map(IntFacts::unsigned)
        }
        op => IntFacts::of(op, width(func.ty(inst)), operand),
    }
}

/// The width of the field or array element that `imm` names, if it is packed.
pub fn packed_bits(module: &Module, imm: Imm) -> Option<u32> {
    let (ty, index) = match imm {
        Imm::Field(ty, index) => (ty, index),
        Imm::Type(ty) | Imm::Fixed(ty, _) => (ty, 0),
        _ => return None,
    };
    match module.types.fields(ty)[index as usize].storage {
        Storage::I8 => Some(8),
        Storage::I16 => Some(16),
        Storage::Value(_) => None,
    }
}

/// For which values of one reference type a cast to another succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum CastOutcome {
    Always,
    Never,
    IfNull,
    IfNonNull,
    Unknown,
}

impl CastOutcome {
    /// The outcome of casting a `source` to `target`.
    pub fn of(module: &Module, source: RefType, target: RefType) -> CastOutcome {
        let types = &module.types;
        let is_within = match (source.heap, target.heap) {
            (HeapType::Concrete(a), HeapType::Exact(b)) => a == b && types[a].is_final,
            (source, target) => types.is_heap_subtype(source, target),
        };
        let only_null = source.heap.is_bottom();
        if is_within && (target.nullable || !source.nullable) {
            CastOutcome::Always
        } else if is_within && !only_null {
            CastOutcome::IfNonNull
        } else if !types.meet(source, target).heap.is_bottom() {
            CastOutcome::Unknown
        } else if source.nullable && target.nullable {
            CastOutcome::IfNull
        } else {
            CastOutcome::Never
        }
    }
}
