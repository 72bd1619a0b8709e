//! Stores tables as differences, or column by column, and restores them in a start function.
//!
//! A compressor finds repeats, and a table of rising addresses has none until it is written as steps.
//! [`tables`] finds the tables, [`search`] picks a [`filter`] for each, and [`decoder`] undoes them.
//!
//! Nobody can tell, so long as nothing reads the memory between the copying of the segments and the
//! start function. The segments keep their number, places and lengths. Linear, but for sorting them.

mod decoder;
mod filter;
mod fit;
mod search;
mod tables;
#[cfg(all(test, feature = "wasmtime"))]
mod tests;

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use self::search::{Plan, Run};
use crate::Error;
use crate::analysis::cost::Bytes;
use crate::analysis::segments::{active_data, data_may_trap, data_range};
use crate::analysis::segments::{elem_may_trap, reaches_host};
use crate::ir::{DataId, MemoryId, Module};
use crate::passes::{ModuleContext, Pass};

/// The most scratch memory that the decoder uses, which is the longest run.
const SCRATCH: u64 = 1 << 16;
/// How much of a segment one thread searches.
const PART: usize = 1 << 19;
/// The most bytes that are decoded in a module, which takes a few milliseconds.
const BUDGET: usize = 1 << 20;

pub const PASS: Pass =
    Pass::module("filter-data", "Stores tables so that they compress better", run)
        .preserving_summaries();

/// A stretch of a segment, and how to store it.
struct Part {
    data: DataId,
    offset: usize,
    address: u32,
    plan: Plan,
}

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if !starts_first(module) {
        return Ok(());
    }
    let mut budget = BUDGET;
    for (memory, segments) in active_data(module).iter() {
        if module.memories[memory].import.is_some() || module.memories[memory].shared {
            continue;
        }
        let Some((scratch, parts)) = choose(module, memory, segments, budget) else { continue };
        let mut calls = Vec::new();
        for Part { data, offset, address, plan } in parts {
            budget -= work(&plan);
            for Run { range, filter, stored } in plan.runs {
                let [start, end] = [range.start, range.end].map(|at| address + at as u32);
                calls.extend(decoder::calls(start..end, filter));
                module.datas[data].bytes[offset..][range].copy_from_slice(&stored);
                cx.rewrites += 1;
            }
        }
        decoder::install(module, cx, memory, scratch, &calls);
    }
    Ok(())
}

/// Whether the start function is sure to run, and before any other of the module's code can.
///
/// Until then, only an element segment can hand out a function. Initialisers read what is imported,
/// but write to none of it, and exports are not there before instantiation ends.
fn starts_first(module: &Module) -> bool {
    !module.elems.values().any(|elem| reaches_host(module, elem) || elem_may_trap(module, elem))
        && !module.datas.values().any(|data| data_may_trap(module, data))
}

/// The address of the scratch space and the parts to filter, in order, if they pay for a decoder.
fn choose(
    module: &Module,
    memory: MemoryId,
    segments: &[DataId],
    mut budget: usize,
) -> Option<(u64, Vec<Part>)> {
    let place = |&data: &DataId| Some((data_range(module, &module.datas[data])?, data));
    let mut placed: Vec<_> = segments.iter().map(place).collect::<Option<_>>()?;
    placed.retain(|(range, _)| !range.is_empty());
    placed.sort_unstable_by_key(|(range, _)| range.start);
    if placed.windows(2).any(|pair| pair[0].0.end > pair[1].0.start) {
        return None;
    }
    let size = module.memories[memory].bytes_in(module.memories[memory].limits.min);
    let scratch = scratch(&placed, size.try_into().unwrap_or(u64::MAX));
    let longest = (scratch.end - scratch.start) as usize / tables::BLOCK * tables::BLOCK;
    if longest == 0 {
        return None;
    }

    // The decoder counts in 32 bits, whatever the memory does.
    placed.retain(|(range, _)| u32::try_from(range.end).is_ok());
    let parts = placed.par_iter().flat_map(|&(ref range, data)| {
        module.datas[data].bytes.par_chunks(PART).enumerate().map(move |(index, bytes)| {
            let (offset, address) = (index * PART, range.start + (index * PART) as u64);
            let plan = search::plan(bytes, address, longest);
            Part { data, offset, address: address as u32, plan }
        })
    });
    let mut parts: Vec<Part> = parts.filter(|part| part.plan.gain > 0).collect();
    parts.sort_by_cached_key(|part| work(&part.plan) as Bytes * 256 / part.plan.gain);
    parts.retain(|part| budget.checked_sub(work(&part.plan)).map(|left| budget = left).is_some());
    parts.sort_unstable_by_key(|part| part.address);
    let gain: Bytes = parts.iter().map(|part| part.plan.gain).sum();
    (gain > decoder::SIZE).then_some((scratch.start, parts))
}

/// How many bytes the decoder goes through.
fn work(plan: &Plan) -> usize {
    plan.runs.iter().map(|run| run.range.len() * run.filter.rounds()).sum()
}

/// The longest stretch, up to [`SCRATCH`], of a memory of `size` bytes that no segment fills.
fn scratch(placed: &[(Range<u64>, DataId)], size: u64) -> Range<u64> {
    let starts = [0].into_iter().chain(placed.iter().map(|(range, _)| range.end));
    let ends = placed.iter().map(|(range, _)| range.start).chain([size]);
    let gaps = starts.zip(ends).map(|(start, end)| start..start + SCRATCH.min(end - start));
    gaps.min_by_key(|gap| Reverse(gap.end - gap.start)).expect("there is a last gap")
}
