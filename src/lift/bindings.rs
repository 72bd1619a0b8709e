//! Starts a function's [trail](crate::ir::trail): which value each local holds at each offset.
//!
//! A local that is written once holds that value for as long as the write dominates. The others take a
//! dataflow problem, since pruned SSA says nothing of a local that is dead.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use wasmparser::Operator;

use super::body::Lifter;
use crate::analysis::contents::{Content, Contents};
use crate::analysis::{Cfg, Dominators};
use crate::ir::range_map::RangeMap;
use crate::ir::trail::{Address, Frame, Label, Original, Store, Trail};
use crate::ir::{Block, Effects, Function, Imm, Op, Value};

/// How many constant additions an address is followed through. Compilers write two at most.
const MAX_ADDITIONS: usize = 4;

#[derive(Clone, Copy)]
struct Write {
    block: Block,
    /// The first offset at which the local holds the value.
    from: u32,
    local: u32,
    value: Value,
}

/// Watches a body being decoded.
pub struct Recorder {
    original: Original,
    local_count: usize,
    writes: Vec<Write>,
    /// Where the operators of each block start, in order.
    starts: Vec<(u32, Block)>,
    /// The offset of the latest operator. The last one is an `end` that belongs to no one block.
    last: u32,
    /// The values from here on are those that SSA construction adds.
    decoded: usize,
}

impl Recorder {
    pub fn new(func: &mut Function, index: u32) -> Recorder {
        // This one only logs what becomes of each read.
        func.trail = Some(Trail::new(Frame::default()));
        let block = func.entry();
        let params = (0..).zip(func.params());
        Recorder {
            original: Original { index, first_loop: u32::MAX, ..Original::default() },
            local_count: func.vars.len(),
            writes: params.map(|(local, &value)| Write { block, from: 0, local, value }).collect(),
            starts: vec![(0, block)],
            last: 0,
            decoded: 0,
        }
    }

    /// Notes an operator that is about to be decoded.
    pub fn note(&mut self, lifter: &Lifter<'_>, operator: &Operator<'_>) {
        let (block, offset) = (lifter.block, lifter.offset);
        self.last = offset;
        if self.starts.last().is_some_and(|start| start.1 != block) {
            self.starts.push((offset, block));
        }
        match (operator, lifter.stack.last()) {
            (Operator::Loop { .. }, _) => {
                self.original.first_loop = self.original.first_loop.min(offset);
            }
            (
                &(Operator::LocalSet { local_index } | Operator::LocalTee { local_index }),
                Some(&value),
            ) => self.writes.push(Write { block, from: offset + 1, local: local_index, value }),
            _ => {}
        }
    }

    pub fn note_end(&mut self, func: &Function) {
        self.decoded = func.value_count();
    }

    /// Gives the function its trail, once it is in SSA form.
    pub fn finish(mut self, func: &mut Function, cfg: &Cfg, dominators: &Dominators) {
        let fate = func.fates();
        self.writes.iter_mut().for_each(|write| write.value = fate(write.value).expect("in use"));
        let (mut numbers, mut labels) = (func.value_map(None), Vec::new());
        let held = self.held(func, cfg, dominators);
        labels.reserve(held.len());
        self.original.addresses.reserve(held.len());
        let bind = |(local, start, end, value)| {
            let label = *numbers[value].get_or_insert_with(|| {
                labels.push(Label::Value(value));
                self.original.addresses.push(address(func, value, 0));
                labels.len() as u32 - 1
            });
            (local, start..end, label)
        };
        self.original.bindings = RangeMap::new(held.into_iter().map(bind).collect());
        self.original.stores = stores(func, self.last);
        let original = Some(Arc::new(self.original));
        func.trail = Some(Trail::new(Frame { original, labels, ..Frame::default() }));
    }

    /// For each block, the offset at which the run of blocks that it dominates ends.
    fn reaches(&self, func: &Function, dominators: &Dominators) -> SecondaryMap<Block, u32> {
        let (mut reaches, mut open) = (func.block_map(self.last), Vec::new());
        for &(start, block) in &self.starts {
            while let Some(closed) = open.pop_if(|top| !dominators.dominates(*top, block)) {
                reaches[closed] = start;
            }
            open.push(block);
        }
        reaches
    }

    /// Lists a local, a start, an end, and the value that the local holds in between.
    fn held(
        &self,
        func: &Function,
        cfg: &Cfg,
        dominators: &Dominators,
    ) -> Vec<(u32, u32, u32, Value)> {
        let mut counts = vec![0u32; self.local_count];
        self.writes.iter().for_each(|write| counts[write.local as usize] += 1);
        let (once, often): (Vec<Write>, Vec<Write>) =
            self.writes.iter().partition(|write| counts[write.local as usize] == 1);
        let reaches = self.reaches(func, dominators);
        let mut held =
            Vec::from_iter(once.iter().map(|w| (w.local, w.from, reaches[w.block], w.value)));

        let locals = Vec::from_iter((0..).zip(&counts).filter(|c| *c.1 > 1).map(|c| c.0));
        let column = |local: u32| Some(locals.binary_search(&local).ok()? as u32);
        let params =
            func.blocks().flat_map(|b| func[b].params.iter().map(move |&param| (b, param)));
        let arrivals: Vec<_> = params
            .filter(|(_, param)| param.as_u32() as usize >= self.decoded)
            .filter_map(|(block, param)| Some((block, (column(func.origin(param)?)?, param))))
            .collect();
        let writes: Vec<_> = (often.iter())
            .filter_map(|write| Some((write.block, (column(write.local)?, write.value.into()))))
            .collect();
        let Some(contents) =
            Contents::solve(cfg, func.value_count(), locals.len(), &arrivals, &writes)
        else {
            return held;
        };

        let mut open = vec![(0, Content::default()); locals.len()];
        let mut change = |column: usize, from: u32, content: Content| {
            if open[column].1 != content {
                let (start, old) = std::mem::replace(&mut open[column], (from, content));
                let old = old.expand().filter(|_| start < from);
                held.extend(old.map(|value| (locals[column], start, from, value)));
            }
        };
        let (mut row, mut rest) = (Vec::new(), often.iter().zip(&writes).peekable());
        for &(start, block) in &self.starts {
            contents.at_start(block, &mut row);
            row.iter().enumerate().for_each(|(column, &content)| change(column, start, content));
            while let Some((write, &(_, (column, content)))) = rest.next_if(|w| w.0.block == block)
            {
                change(column as usize, write.from, content);
            }
        }
        (0..locals.len()).for_each(|column| change(column, self.last, None.into()));
        held
    }
}

fn address(func: &Function, mut base: Value, mut distance: i64) -> Address {
    for _ in 0..MAX_ADDITIONS {
        let sign = match func.op(base) {
            Op::I32Add | Op::I64Add => 1,
            Op::I32Sub | Op::I64Sub => -1,
            _ => break,
        };
        let Some(number) = func.as_int(func.args(base)[1]) else { break };
        (base, distance) = (func.args(base)[0], distance.wrapping_add(number.wrapping_mul(sign)));
    }
    Address { base, distance }
}

fn stores(func: &Function, last: u32) -> Vec<Store> {
    let mut stores = Vec::new();
    for block in func.blocks() {
        let end = func.source(func[block].terminator.inst).map_or(last, |end| end + 1);
        for &inst in func[block].insts() {
            let (op, args) = (func.op(inst), func.args(inst));
            if op.effects().contains(Effects::WRITE_MEMORY)
                && !op.is_call()
                && let (Some(&pointer), Some(start)) = (args.first(), func.source(inst))
            {
                let distance = match func.imm(inst) {
                    Imm::MemArg(access) | Imm::MemLane(access, _) => access.offset as i64,
                    _ => 0,
                };
                let length = args.get(2).and_then(|&length| func.as_int(length)?.try_into().ok());
                let size = op.access_size().map(u32::from).or(length).unwrap_or(u32::MAX);
                let address = address(func, pointer, distance);
                let is_own = func.op(address.base) == Op::GlobalGet;
                stores.push(Store { offsets: start..end, address, size, is_own });
            }
        }
    }
    stores.sort_by_key(|store| store.offsets.start);
    stores
}
