//! Finds which local holds each labelled value at each moment, once the locals are final.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use super::code::Access;
use super::locals::Locals;
use super::timeline::{Lifetime, Passage, Timeline};
use crate::analysis::contents::{Content, Contents};
use crate::ir::Value;
use crate::ir::range_map::RangeMap;

/// Nothing if that is too much work.
pub fn find(timeline: &Timeline, locals: &Locals) -> Option<RangeMap<Value, u32>> {
    let Timeline { cfg, passages, lifetimes, .. } = timeline;
    // A copy counts as unknown, so that no value is in two locals.
    let write = |access: Access| {
        let is_home = !access.is_copy && timeline.written[access.value];
        Some((locals.of_reg[access.reg]?, Content::from(is_home.then_some(access.value))))
    };
    let mut writes = Vec::with_capacity(timeline.writes.len());
    for passage in passages {
        let own = timeline.writes[passage.writes.clone()].iter();
        writes.extend(own.filter_map(|&(_, access)| Some((passage.block, write(access)?))));
    }
    let entry = passages[0].block;
    let params = (0..).zip(&timeline.params).map(|(local, &param)| (entry, (local, param)));
    let arrivals = (timeline.arrivals.iter())
        .filter_map(|&(block, reg, param)| Some((block, (locals.of_reg[reg]?, param))));
    let (arrivals, width) = (Vec::from_iter(params.chain(arrivals)), locals.types.len());
    let contents = Contents::solve(cfg, timeline.value_count, width, &arrivals, &writes)?;

    let mut holdings: Vec<(Value, Range<u32>, u32)> = Vec::new();
    // Each local's latest holding, which often goes on in the next block.
    let mut latest = vec![usize::MAX; width];
    // One past the last moment that needs each value, among the blocks so far.
    let mut needed_until = SecondaryMap::with_capacity(timeline.value_count);
    let (mut row, mut since) = (Vec::new(), vec![0; width]);
    for Passage { block, moments, writes, needs } in passages {
        timeline.needs[needs.clone()].iter().for_each(|&(value, end)| needed_until[value] = end);
        let mut hold = |local: u32, content: Content, start: u32, end: u32| {
            let Some(value) = content.expand() else { return };
            let end = match lifetimes[value] {
                Lifetime::Unlabelled => return,
                Lifetime::WhileNeeded => end.min(needed_until[value]),
                Lifetime::UntilOverwritten => end,
            };
            match holdings.get_mut(latest[local as usize]) {
                _ if start >= end => {}
                Some((held, until, _)) if *held == value && until.end == start => until.end = end,
                _ => {
                    latest[local as usize] = holdings.len();
                    holdings.push((value, start..end, local));
                }
            }
        };
        contents.at_start(*block, &mut row);
        since.fill(moments.start);
        for &(now, access) in &timeline.writes[writes.clone()] {
            if let Some((local, content)) = write(access) {
                let old = std::mem::replace(&mut row[local as usize], content);
                hold(local, old, std::mem::replace(&mut since[local as usize], now), now);
            }
        }
        for (local, (&content, &start)) in (0..).zip(row.iter().zip(&since)) {
            hold(local, content, start, moments.end);
        }
    }
    Some(RangeMap::new(holdings))
}
