//! Rewrites the active data segments of a memory as the fewest bytes that give the same image.
//!
//! A memory that the module defines starts as zeros, so segments can overlap less, join across short
//! gaps and skip long runs of zeros. Nothing changes if a segment might trap, since the writes before
//! a trap can be seen, or if an instruction names one. Linear, but for sorting the segments.

use std::cmp::Reverse;
use std::ops::Range;

use cranelift_entity::SecondaryMap;

use crate::analysis::cost::{self, Bytes};
use crate::analysis::mentions;
use crate::analysis::segments::{data_may_trap, data_range};
use crate::ir::Space;
use crate::ir::{Const, Data, DataId, Function, MemoryId, Mode, Module};
use crate::passes::{ModuleContext, Pass};
use crate::{Error, limits};

/// What a split must save, for the two bytes of its address and the one of its length.
const MARGIN: Bytes = cost::compression_margin(3);

/// Bytes and the address of the first.
struct Piece {
    start: u64,
    bytes: Vec<u8>,
}

pub const PASS: Pass =
    Pass::module("pack-data", "Joins data segments and leaves out their zeros", run)
        .preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if module.datas.is_empty() || module.datas.values().any(|data| data_may_trap(module, data)) {
        return Ok(());
    }
    let mut is_named = SecondaryMap::<DataId, bool>::new();
    let named = module.survey(|_, body| named_segments(body));
    named.values().flatten().for_each(|&data| is_named[data] = true);
    let mut segments = SecondaryMap::<MemoryId, Vec<DataId>>::new();
    for (id, data) in &module.datas {
        if let Mode::Active(memory, _) = data.mode {
            segments[memory].push(id);
        }
    }

    let mut count = module.datas.len();
    let mut is_replaced = SecondaryMap::<DataId, bool>::new();
    for (memory, old) in segments.iter() {
        if module.memories[memory].import.is_some() || old.iter().any(|&data| is_named[data]) {
            continue;
        }
        let room = old.len() + limits::HOSTED_DATA_SEGMENTS.max.saturating_sub(count);
        let Some(pieces) = repack(module, old, room) else { continue };
        count = count - old.len() + pieces.len();
        old.iter().for_each(|&data| is_replaced[data] = true);
        for Piece { start, bytes } in pieces {
            let offset = Const::int(module.memories[memory].limits.address, start as i64);
            module.datas.push(Data::new(Mode::Active(memory, offset.into()), bytes));
        }
        cx.rewrites += 1;
    }

    if is_named.values().any(|&named| named) {
        let kept = module.datas.keys().filter(|&data| !is_replaced[data]).map(DataId::as_u32);
        module.rearrange(&[(Space::Data, kept.collect())]);
    } else {
        // No body names a segment, which spares renumbering them all.
        let datas = std::mem::take(&mut module.datas).into_iter();
        module.datas = datas.filter(|(id, _)| !is_replaced[*id]).map(|(_, data)| data).collect();
    }
    Ok(())
}

fn named_segments(func: &Function) -> Vec<DataId> {
    let mut named = Vec::new();
    mentions::in_instructions(func, |_, space, index| {
        named.extend((space == Space::Data).then(|| DataId::from_u32(index)));
    });
    named
}

/// At most `room` segments that replace `old`, if they are smaller.
fn repack(module: &Module, old: &[DataId], room: usize) -> Option<Vec<Piece>> {
    let placed = |&id: &DataId| {
        let data = &module.datas[id];
        Some((data_range(module, data)?, &data.bytes[..]))
    };
    let writes: Vec<_> = old.iter().map(placed).collect::<Option<_>>()?;
    let old_size: Bytes =
        writes.iter().map(|(range, bytes)| cost::segment(range.start, bytes.len())).sum();
    let image = image(&writes);
    // No margin gives the fewest bytes.
    let mut candidates = [MARGIN, 0].into_iter().map(|margin| cut(&image, margin, room));
    candidates.find(|pieces| {
        pieces.iter().map(|piece| cost::segment(piece.start, piece.bytes.len())).sum::<Bytes>()
            < old_size
    })
}

/// What the writes leave in memory, as disjoint pieces in address order.
fn image(writes: &[(Range<u64>, &[u8])]) -> Vec<Piece> {
    let mut ranges: Vec<_> = writes.iter().map(|(range, _)| range.clone()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    let blank = |range: &Range<u64>| Piece {
        start: range.start,
        bytes: vec![0; (range.end - range.start) as usize],
    };
    let mut pieces: Vec<Piece> = ranges.iter().map(blank).collect();
    for (range, bytes) in writes {
        let index = pieces.partition_point(|piece| piece.start <= range.start) - 1;
        let Piece { start, bytes: target } = &mut pieces[index];
        target[(range.start - *start) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    pieces
}

/// The non-zero bytes of `image`, in at most `room` pieces: split at the widest gaps, wherever that
/// saves more than `margin`.
fn cut(image: &[Piece], margin: Bytes, room: usize) -> Vec<Piece> {
    let runs = || image.iter().flat_map(Piece::non_zero_runs);
    let gaps = runs().zip(runs().skip(1)).filter_map(|((before, bytes), (start, _))| {
        let width = start - before - bytes.len() as u64;
        (width > (cost::segment(start, 0) + margin) as u64).then_some((Reverse(width), start))
    });
    let mut splits: Vec<_> = gaps.collect();
    splits.sort_unstable();
    splits.truncate(room.saturating_sub(1));
    splits.sort_unstable_by_key(|&(_, start)| Reverse(start));

    let mut pieces: Vec<Piece> = Vec::new();
    for (start, run) in runs() {
        match (pieces.last_mut(), splits.pop_if(|split| split.1 == start)) {
            (Some(last), None) => {
                last.bytes.resize((start - last.start) as usize, 0);
                last.bytes.extend_from_slice(run);
            }
            _ => pieces.push(Piece { start, bytes: run.to_vec() }),
        }
    }
    pieces
}

impl Piece {
    /// Each run of bytes other than zero, with its address.
    fn non_zero_runs(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut address = self.start;
        self.bytes.chunk_by(|a, b| (*a == 0) == (*b == 0)).filter_map(move |run| {
            address += run.len() as u64;
            (run[0] != 0).then_some((address - run.len() as u64, run))
        })
    }
}
