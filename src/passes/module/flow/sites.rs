//! Numbers the places that references come from, so that the values of any type form one run.
//!
//! ```text
//! the host's values, i31, structs, arrays | functions | exceptions | functions without a reference
//! ```
//!
//! Within a kind, a type's sites come before those of its subtypes. A conversion between `any` and `extern`
//! keeps the site. Each site has numbered *parts*: a struct its fields, an array its element and its
//! length, and a function whether it is called, its parameters and its results.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::analysis::objects::{allocated_type, evaluate};
use crate::analysis::segments::as_address;
use crate::analysis::{mentions, public_types};
use crate::ir::{Composite, Const, ConstStep, FuncId, GlobalId, HeapType, Module, RefType};
use crate::ir::{Space, Type, TypeId, Value};
use crate::passes::function::sccp::{Lattice, Objects};

pub const ELEMENT: usize = 0;
pub const LENGTH: usize = 1;
pub const CALLED: usize = 0;
pub const FIRST_PARAM: usize = 1;

pub const I31: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Whatever the host makes of a public type, or that has no defined type.
    Host,
    Func(FuncId),
    Inst(FuncId, Value),
    /// An allocation in a constant expression, counted from the first of all.
    Step(usize),
}

#[derive(Clone, Copy)]
pub struct Site {
    pub origin: Origin,
    pub ty: Option<TypeId>,
    /// The immutable global that holds its one object.
    pub global: Option<GlobalId>,
    pub is_live: bool,
}

pub struct Sites {
    pub all: Vec<Site>,
    pub public: SecondaryMap<TypeId, bool>,
    numbers: FxHashMap<Origin, u32>,
    cones: SecondaryMap<TypeId, Range<u32>>,
    /// The structs, the arrays and the functions. Each kind starts with the host's own.
    kinds: [Range<u32>; 3],
    live: Vec<u32>,
}

const OPAQUE: Site = Site { origin: Origin::Host, ty: None, global: None, is_live: true };

impl Sites {
    pub fn number(module: &Module) -> Sites {
        let public = public_types(module);
        let mut of_type = SecondaryMap::<TypeId, Vec<(Option<i64>, Origin)>>::new();
        for (id, _) in module.types.iter().filter(|entry| public[entry.0]) {
            of_type[id].push((None, Origin::Host));
        }
        let is_referenced = list_origins(module, &mut of_type);

        let mut subtypes = SecondaryMap::<TypeId, Vec<TypeId>>::new();
        let mut roots: [Vec<TypeId>; 3] = Default::default();
        for (id, def) in module.types.iter() {
            match (def.supertype, &def.composite) {
                (Some(supertype), _) => subtypes[supertype].push(id),
                (None, Composite::Struct(_)) => roots[0].push(id),
                (None, Composite::Array(_)) => roots[1].push(id),
                (None, Composite::Func(_)) => roots[2].push(id),
            }
        }
        let (mut all, mut cones) = (vec![OPAQUE; 2], SecondaryMap::<TypeId, Range<u32>>::new());
        let site = |origin, ty| Site {
            origin,
            ty: Some(ty),
            global: None,
            is_live: origin == Origin::Host,
        };
        let kinds = [0, 1, 2].map(|kind| {
            let start = all.len() as u32;
            all.push(OPAQUE);
            let mut pending = Vec::from_iter(roots[kind].iter().rev().map(|&id| (id, true)));
            while let Some((id, is_entered)) = pending.pop() {
                if is_entered {
                    cones[id].start = all.len() as u32;
                    of_type[id].sort_by_key(|entry| entry.0);
                    all.extend(of_type[id].iter().map(|entry| site(entry.1, id)));
                    pending.push((id, false));
                    pending.extend(subtypes[id].iter().rev().map(|&id| (id, true)));
                }
                cones[id].end = all.len() as u32;
            }
            start..all.len() as u32
        });
        all.push(OPAQUE);
        let others = module.funcs.iter().filter(|entry| !is_referenced[entry.0]);
        all.extend(others.map(|(id, func)| site(Origin::Func(id), func.ty)));
        let numbers = all.iter().map(|site| site.origin).zip(0..).collect();
        Sites { all, public, numbers, cones, kinds, live: Vec::new() }
    }

    pub fn of(&self, origin: Origin) -> u32 {
        self.numbers[&origin]
    }

    pub fn of_func(&self, func: FuncId) -> u32 {
        self.of(Origin::Func(func))
    }

    /// The sites whose objects have the type `heap`.
    pub fn cone(&self, heap: HeapType) -> Range<u32> {
        let [structs, arrays, funcs] = self.kinds.clone();
        match heap {
            HeapType::Concrete(id) => self.cones[id].clone(),
            HeapType::Any | HeapType::Extern => 0..arrays.end,
            HeapType::Eq => I31..arrays.end,
            HeapType::I31 => I31..I31 + 1,
            HeapType::Struct => structs,
            HeapType::Array => arrays,
            HeapType::Func => funcs,
            HeapType::Exn => funcs.end..funcs.end + 1,
            _ => 0..0,
        }
    }

    /// The references that `state` allows a value of type `ty` to be.
    pub fn within(&self, state: Lattice, ty: RefType) -> Objects {
        let possible = Objects::of(self.cone(ty.heap)).with_null(ty.nullable);
        match state {
            Lattice::None => Objects::EMPTY,
            Lattice::Objects(objects) => objects.intersection(possible),
            _ => possible,
        }
    }

    /// `state`, less what a value of type `ty` cannot be.
    pub fn restrict(&self, state: Lattice, ty: Type) -> Lattice {
        ty.reference().map_or(state, |ty| Lattice::of_objects(self.within(state, ty)))
    }

    /// To be called once no more sites come to life.
    pub fn list_live(&mut self) {
        self.live =
            (0..).zip(&self.all).filter(|entry| entry.1.is_live).map(|entry| entry.0).collect();
    }

    /// The first and the last member that ever makes an object.
    pub fn live_span(&self, objects: Objects) -> Option<(u32, u32)> {
        let live = objects.runs().filter_map(|run| {
            let [start, end] =
                [run.start, run.end].map(|at| self.live.partition_point(|&site| site < at));
            (start < end).then(|| (self.live[start], self.live[end - 1]))
        });
        live.reduce(|first, last| (first.0, last.1))
    }
}

/// Files each allocation and each function that has a reference under its type, and returns those functions.
///
/// A key brings together the sites that tend to meet: objects whose first field names one class, and
/// functions in one slot of their vtables.
fn list_origins(
    module: &Module,
    of_type: &mut SecondaryMap<TypeId, Vec<(Option<i64>, Origin)>>,
) -> SecondaryMap<FuncId, bool> {
    let mut referenced = Vec::new();
    let mut count = 0;
    let mut slots = SecondaryMap::<FuncId, Option<i64>>::new();
    for expr in module.constant_expressions() {
        evaluate(module, expr, |step, operands: &[Option<Const>]| {
            let (op, imm) = match step {
                ConstStep::Apply(op, imm) => (op, imm),
                ConstStep::Push(constant) => {
                    if let Const::Func(func, _) = constant {
                        referenced.push(func);
                    }
                    return Some(constant);
                }
            };
            let first = operands.first().and_then(|&first| as_address(first?));
            of_type[allocated_type(op, imm)?].push((first.map(|n| n as i64), Origin::Step(count)));
            count += 1;
            for (slot, operand) in (0..).zip(operands) {
                if let Some(Const::Func(func, _)) = *operand {
                    slots[func].get_or_insert(slot);
                }
            }
            None
        });
    }
    let in_bodies = module.survey(|id, func| {
        let allocation = |inst| {
            let ty = allocated_type(func.op(inst), func.imm(inst))?;
            Some((
                ty,
                func.args(inst).first().and_then(|&arg| func.as_int(arg)),
                Origin::Inst(id, inst),
            ))
        };
        let mut references = Vec::new();
        mentions::in_constants(func, |space, index| {
            references.extend((space == Space::Func).then(|| FuncId::from_u32(index)));
        });
        (Vec::from_iter(func.insts().filter_map(allocation)), references)
    });
    for (allocations, references) in in_bodies.values() {
        allocations.iter().for_each(|&(ty, first, origin)| of_type[ty].push((first, origin)));
        referenced.extend(references);
    }
    // The host gets a reference to each export.
    let exported = module.exports.iter().filter(|export| export.space == Space::Func);
    referenced.extend(exported.map(|export| FuncId::from_u32(export.index)));
    let mut is_referenced = SecondaryMap::new();
    for func in referenced {
        if !std::mem::replace(&mut is_referenced[func], true) {
            of_type[module.funcs[func].ty].push((slots[func], Origin::Func(func)));
        }
    }
    is_referenced
}
