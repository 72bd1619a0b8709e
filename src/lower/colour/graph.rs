//! The interference graph of one body, from a sweep over its spans.

use cranelift_entity::SecondaryMap;

use super::{Colouring, Range};
use crate::analysis::Lists;
use crate::ir::Type;

const EDGES_PER_ACCESS: usize = 32;
const EDGES_FLOOR: usize = 20_000;

/// For each range, those of its type that are live at the same time. One may be listed repeatedly.
pub type Graph = Lists<Range, Range>;

struct Live {
    start: u32,
    end: u32,
    range: Range,
    ty: Type,
}

/// The graph, unless no range may move or the graph is far larger than the code.
pub fn build(colouring: &Colouring) -> Option<Graph> {
    colouring.movable().next()?;
    let budget = EDGES_FLOOR + EDGES_PER_ACCESS * colouring.accesses.len();
    let mut edges = Vec::with_capacity(8 * colouring.spans.len());
    let mut last_end = SecondaryMap::<Range, u32>::with_capacity(colouring.colours.len());
    // No more are live at once than there are locals.
    let mut live = Vec::<Live>::with_capacity(colouring.types.len());
    for &(start, end, range) in &colouring.spans {
        let (ty, ended) = (colouring.ty(range), std::mem::replace(&mut last_end[range], end));
        live.retain(|other| other.end > start);
        // Those that started before this range's last span ended have met it already.
        let strangers = live.iter().rev().take_while(|other| other.start >= ended);
        for other in strangers.filter(|other| other.ty == ty) {
            edges.extend([(range, other.range), (other.range, range)]);
        }
        if edges.len() > 2 * budget {
            return None;
        }
        live.push(Live { start, end, range, ty });
    }
    Some(Lists::group(colouring.colours.len(), &edges))
}
