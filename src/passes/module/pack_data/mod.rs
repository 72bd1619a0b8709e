//! Rewrites the active data segments of a memory as fewer bytes that give the same image.
//!
//! A memory that the module defines starts as zeros, as `--zero-filled-memory` promises of any. So segments can overlap less, join across short
//! gaps and skip long runs of zeros. Nothing changes if a segment might trap, since the writes before
//! a trap can be seen, or if an instruction names one. Linear, but for sorting the segments.

mod passive;

use std::cmp::Reverse;
use std::ops::Range;

use cranelift_entity::SecondaryMap;

use crate::analysis::cost::compression::compressed;
use crate::analysis::cost::{self, Bytes};
use crate::analysis::mentions;
use crate::analysis::segments::{active_data, data_may_trap, data_range};
use crate::ir::{Const, Data, DataId, Function, MemoryId, Mode, Module, Space};
use crate::passes::{ModuleContext, Pass};
use crate::{Error, limits};

/// What a split must save where raw bytes count. Zeros compress to next to nothing and a header does
/// not, so each split costs the download a header: it must save two more.
const MARGIN: Bytes = 12;
/// How many times larger the segments may get for the download's sake.
const GROWTH: Bytes = 2;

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
    let download_margin = cx.costs().favour_download().then(download_margin);
    passive::split(module, download_margin.unwrap_or(MARGIN), cx);
    let mut is_named = SecondaryMap::<DataId, bool>::new();
    let named = module.skim(|_, body| named_segments(body));
    named.values().flatten().for_each(|&data| is_named[data] = true);

    let mut count = module.datas.len();
    let mut is_replaced = SecondaryMap::<DataId, bool>::new();
    for (memory, old) in active_data(module).iter() {
        if !starts_blank(module, memory, cx) || old.iter().any(|&data| is_named[data]) {
            continue;
        }
        let room = old.len() + limits::HOSTED_DATA_SEGMENTS.max.saturating_sub(count);
        let Some(pieces) = repack(module, old, room, download_margin) else { continue };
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

fn starts_blank(module: &Module, memory: MemoryId, cx: &ModuleContext<'_>) -> bool {
    module.memories[memory].import.is_none() || cx.settings.assume.zero_filled_memory
}

fn named_segments(func: &Function) -> Vec<DataId> {
    let mut named = Vec::new();
    mentions::in_instructions(func, |_, space, index| {
        named.extend((space == Space::Data).then(|| DataId::from_u32(index)));
    });
    named
}

/// About how many zeros compress to more than the header that would skip them.
fn download_margin() -> Bytes {
    let header = cost::segment(u32::MAX.into(), 0);
    let mut widths = (0..).map(|doublings| 1 << doublings);
    widths.find(|&width| compressed(&vec![0; width as usize]) > header).expect("zeros are not free")
}

/// At most `room` segments that replace `old`, if they are better.
fn repack(
    module: &Module,
    old: &[DataId],
    room: usize,
    download_margin: Option<Bytes>,
) -> Option<Vec<Piece>> {
    let placed = |&id: &DataId| {
        let data = &module.datas[id];
        Some((data_range(module, data)?, &data.bytes[..]))
    };
    let writes: Vec<_> = old.iter().map(placed).collect::<Option<_>>()?;
    let size = |range: &Range<u64>| cost::segment(range.start, (range.end - range.start) as usize);
    let old_size: Bytes = writes.iter().map(|(range, _)| size(range)).sum();
    let is_better = |ranges: &Vec<Range<u64>>| {
        let new_size: Bytes = ranges.iter().map(size).sum();
        let saves_headers = download_margin.is_some() && ranges.len() < old.len();
        new_size < old_size || saves_headers && new_size <= GROWTH * old_size
    };

    // The widest margin compresses best. A narrower one is only for keeping splits that were there.
    let (image, widest) = (image(&writes), download_margin.unwrap_or(MARGIN));
    let margins = std::iter::successors(Some(widest), |&margin| (margin > 0).then_some(margin / 4));
    let room = |margin| if margin == widest { room } else { old.len() };
    let runs = Vec::from_iter(image.iter().flat_map(Piece::non_zero_runs));
    let ranges = margins.map(|margin| cut(&runs, margin, room(margin))).find(is_better)?;
    let mut pieces: Vec<Piece> = ranges.iter().map(Piece::blank).collect();
    write(&mut pieces, runs.into_iter());
    Some(pieces)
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
    let mut pieces: Vec<Piece> = ranges.iter().map(Piece::blank).collect();
    write(&mut pieces, writes.iter().map(|(range, bytes)| (range.start, *bytes)));
    pieces
}

/// Copies bytes to addresses, each within one of `pieces`.
fn write<'a>(pieces: &mut [Piece], writes: impl Iterator<Item = (u64, &'a [u8])>) {
    for (address, bytes) in writes {
        let index = pieces.partition_point(|piece| piece.start <= address) - 1;
        let Piece { start, bytes: target } = &mut pieces[index];
        target[(address - *start) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// At most `room` ranges that cover `runs`: split at the widest gaps, wherever that
/// saves more than `margin`.
fn cut(runs: &[(u64, &[u8])], margin: Bytes, room: usize) -> Vec<Range<u64>> {
    let gaps = runs.array_windows().filter_map(|&[(before, bytes), (start, _)]| {
        let width = start - before - bytes.len() as u64;
        (width > (cost::segment(start, 0) + margin) as u64).then_some((Reverse(width), start))
    });
    let mut splits: Vec<_> = gaps.collect();
    splits.sort_unstable();
    splits.truncate(room.saturating_sub(1));
    splits.sort_unstable_by_key(|&(_, start)| Reverse(start));

    let mut ranges: Vec<Range<u64>> = Vec::new();
    for &(start, run) in runs {
        let end = start + run.len() as u64;
        match (ranges.last_mut(), splits.pop_if(|split| split.1 == start)) {
            (Some(last), None) => last.end = end,
            _ => ranges.push(start..end),
        }
    }
    ranges
}

impl Piece {
    fn blank(range: &Range<u64>) -> Piece {
        Piece { start: range.start, bytes: vec![0; (range.end - range.start) as usize] }
    }

    /// Each run of bytes other than zero, with its address.
    fn non_zero_runs(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut address = self.start;
        self.bytes.chunk_by(|a, b| (*a == 0) == (*b == 0)).filter_map(move |run| {
            address += run.len() as u64;
            (run[0] != 0).then_some((address - run.len() as u64, run))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Options, Pipeline};

    /// How many segments the download gets for 100 runs of 100 bytes, each followed by this gap.
    fn segments_for_download(gap: impl Fn(usize) -> usize) -> Option<usize> {
        let (mut text, mut at) = (String::from("memory 200\n"), 0);
        for index in 0..100 {
            text += &format!("data at {at} = \"{}\"\n", "x".repeat(100));
            at += 100 + gap(index);
        }
        let module = Pipeline::new(&Options::default()).read(text.as_bytes()).unwrap();
        let old = Vec::from_iter(module.datas.keys());
        repack(&module, &old, 1000, Some(download_margin())).map(|pieces| pieces.len())
    }

    #[test]
    fn the_download_spends_raw_bytes_on_fewer_headers_within_bounds() {
        assert_eq!(segments_for_download(|_| 90), Some(1));
        assert_eq!(segments_for_download(|index| if index == 50 { 9000 } else { 0 }), Some(2));
        assert_eq!(segments_for_download(|index| [60, 400][index % 2]), Some(50));
        assert_eq!(segments_for_download(|_| 400), None);
    }
}
