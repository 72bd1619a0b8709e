//! Groups the functions whose bodies are the same but for their constants and callees.
//!
//! A body is written out with its values and blocks numbered in source order, and those parts left
//! blank. Bodies are first told apart by their outer measures, so most are never written out; the
//! rest are compared in full, never by hash alone. Linear.

use std::hash::{Hash, Hasher};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::ir::{Block, Const, FuncId, Function, Imm, Module, Type, Value};

/// Something in which the members of a family may differ.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Constant(Const),
    Callee(FuncId),
}

/// Where a [`Part`] is.
#[derive(Clone, Copy)]
pub enum Hole {
    Operand { inst: Value, index: usize },
    EdgeArgument { block: Block, edge: usize, index: usize },
    Callee(Value),
}

/// One function of a family. Its parts line up with those of the others, and have the same types.
pub struct Member {
    pub id: FuncId,
    pub parts: Vec<Part>,
}

/// The families with several members. Both they and their members are in function order.
pub fn families(module: &Module) -> Vec<Vec<Member>> {
    let measured = module.bodies().map(|(id, body)| {
        ((module.funcs[id].ty, module.funcs[id].idempotent, body.digest().contour), (id, body))
    });
    let split = |alike: Vec<(FuncId, &Function)>| {
        repeats(alike.into_iter().map(|(id, body)| {
            let (mut skeleton, mut parts) = (Transcript::default(), Vec::new());
            describe(module, body, &mut skeleton, |_, part| parts.push(part));
            (skeleton.0, Member { id, parts })
        }))
    };
    let mut families: Vec<_> = repeats(measured).into_par_iter().flat_map_iter(split).collect();
    families.sort_unstable_by_key(|family| family[0].id);
    families
}

/// Where each of a member's parts is.
pub fn holes(module: &Module, body: &Function) -> Vec<Hole> {
    let mut holes = Vec::new();
    describe(module, body, &mut Transcript::default(), |hole, _| holes.push(hole));
    holes
}

/// Groups the items with equal keys, in order of first appearance, and drops those that are alone.
fn repeats<K: Hash + Eq, T>(items: impl Iterator<Item = (K, T)>) -> Vec<Vec<T>> {
    let mut positions = FxHashMap::default();
    let mut groups: Vec<Vec<T>> = Vec::new();
    for (key, item) in items {
        let position = *positions.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(item);
    }
    groups.retain(|group| group.len() > 1);
    groups
}

/// Keeps all that it is fed. `Hash` writes prefix-free data, so equal bytes mean equal values.
#[derive(Default)]
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a transcript is compared whole")
    }
}

fn describe(
    module: &Module,
    func: &Function,
    out: &mut Transcript,
    mut found: impl FnMut(Hole, Part),
) {
    let (mut values, mut blocks) = (func.value_map(0u32), func.block_map(0u32));
    let mut count = 0;
    for (number, block) in (0..).zip(func.blocks()) {
        blocks[block] = number;
        let results = func[block].all_insts().flat_map(|inst| func.results(inst));
        for value in func[block].params.iter().copied().chain(results) {
            count += 1;
            values[value] = count;
        }
    }
    // Constants all keep the number 0.
    let operand = |value, out: &mut Transcript| {
        (values[value], func.ty(value)).hash(out);
        func.as_const(value).map(Part::Constant)
    };

    (func.vars.values().as_slice(), func.slots.values().as_slice()).hash(out);
    for block in func.blocks() {
        let data = &func[block];
        (data.params.len(), data.insts().len(), data.edges().len(), &data.terminator.cases)
            .hash(out);
        data.params.iter().for_each(|&param| func.ty(param).hash(out));
        for inst in data.all_insts() {
            (func.op(inst), func.args(inst).len() as u32).hash(out);
            func.results(inst).map(|result| func.ty(result)).for_each(|ty| ty.hash(out));
            Type::NONE.hash(out);
            if let Imm::Func(callee) = func.imm(inst) {
                module.funcs[callee].ty.hash(out);
                found(Hole::Callee(inst), Part::Callee(callee));
            } else {
                func.imm(inst).hash(out);
            }
            for (index, &arg) in func.args(inst).iter().enumerate() {
                if let Some(part) = operand(arg, out) {
                    found(Hole::Operand { inst, index }, part);
                }
            }
        }
        for (edge, outgoing) in data.edges().iter().enumerate() {
            blocks[outgoing.target].hash(out);
            for (index, &arg) in outgoing.args.iter().enumerate() {
                if let Some(part) = operand(arg, out) {
                    found(Hole::EdgeArgument { block, edge, index }, part);
                }
            }
        }
    }
}
