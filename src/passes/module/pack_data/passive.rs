//! Takes the long runs of zeros out of a passive segment, and has `memory.fill` write them.
//!
//! The copy is known to be within bounds, so it traps only if the segment was dropped. The first piece
//! is copied before anything is written, which keeps that trap.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use super::super::bodies::edit;
use super::{Piece, cut, starts_blank};
use crate::analysis::cost::Bytes;
use crate::analysis::segments::passive_places;
use crate::ir::{Cursor, Data, DataId, Features, Imm, Mode, Module, Op, Value};
use crate::limits;
use crate::passes::{Changed, ModuleContext};

/// A `memory.init`, a `memory.fill` and a `data.drop` take as much as this many headers of active segments.
const HEADERS_PER_SPLIT: Bytes = 5;

/// The parts of a segment that stay, each with its new segment, and its old length.
type Split = (Vec<(DataId, Range<u64>)>, u64);

pub fn split(module: &mut Module, margin: Bytes, cx: &mut ModuleContext<'_>) {
    let margin = HEADERS_PER_SPLIT * margin;
    let mut splits = SecondaryMap::<DataId, Option<Split>>::new();
    for (id, place) in passive_places(module).iter() {
        if !place.is_some_and(|(memory, _)| starts_blank(module, memory, cx))
            || !module.features.contains(Features::BULK_MEMORY_OPT)
        {
            continue;
        }
        let whole = Piece { start: 0, bytes: module.datas[id].bytes.clone() };
        let length = whole.bytes.len() as u64;
        let room = 1 + limits::HOSTED_DATA_SEGMENTS.max.saturating_sub(module.datas.len());
        let mut ranges = cut(&Vec::from_iter(whole.non_zero_runs()), margin, room);
        ranges.extend(ranges.is_empty().then_some(0..length.min(1)));
        let last = ranges.len() - 1;
        if ranges[0].start <= margin as u64 {
            ranges[0].start = 0;
        }
        if length - ranges[last].end <= margin as u64 {
            ranges[last].end = length;
        }
        if ranges[0] == (0..length) {
            continue;
        }
        let bytes =
            |range: &Range<u64>| whole.bytes[range.start as usize..range.end as usize].to_vec();
        module.datas[id].bytes = bytes(&ranges[0]);
        let more = ranges[1..]
            .iter()
            .map(|range| module.datas.push(Data::new(Mode::Passive, bytes(range))));
        splits[id] =
            Some((std::iter::once(id).chain(more).zip(ranges.iter().cloned()).collect(), length));
    }
    if splits.is_empty() {
        return;
    }
    edit(module, cx, |module, _, func| {
        let (mut func, mut changed) = (Cursor::new(module, func), Changed::NOTHING);
        for block in func.block_ids() {
            for position in 0..func[block].insts().len() {
                let inst = func.goto(block, position);
                if let Imm::Data(data) | Imm::MemoryData(_, data) = func.imm(inst)
                    && let Some(split) = &splits[data]
                {
                    expand(&mut func, inst, split);
                    changed |= Changed::VALUES;
                }
            }
        }
        changed
    });
}

fn expand(func: &mut Cursor<'_>, inst: Value, (pieces, length): &Split) {
    let Imm::MemoryData(memory, _) = func.imm(inst) else {
        return pieces[1..]
            .iter()
            .for_each(|piece| _ = func.insert(Op::DataDrop, &[], Imm::Data(piece.0)));
    };
    let start = func.as_int(func.arg(inst, 0)).expect("the address is constant");
    let mut write = |op, imm, range: Range<u64>| {
        let types = func.module.operand_types(func, op, imm, &[]);
        let numbers = [start.wrapping_add(range.start as i64), 0, (range.end - range.start) as i64];
        let args = [0, 1, 2].map(|index| func.int(types[index], numbers[index]));
        func.insert(op, &args, imm);
    };
    for (data, range) in pieces {
        write(Op::MemoryInit, Imm::MemoryData(memory, *data), range.clone());
    }
    let gap_starts = std::iter::once(0).chain(pieces.iter().map(|piece| piece.1.end));
    let gap_ends = pieces.iter().map(|piece| piece.1.start).chain([*length]);
    for (from, to) in gap_starts.zip(gap_ends).filter(|(from, to)| from < to) {
        write(Op::MemoryFill, Imm::Memory(memory), from..to);
    }
    func.remove(inst);
}
