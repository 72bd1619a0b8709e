//! Gives each saved value a place in its function's frame.
//!
//! All sites share the code that saves and restores, so each place is one local in the end, and this is
//! register allocation: values that edges join share a place where they do not interfere, and the
//! resulting classes are packed by first fit. Each value's origin tells the back end of the result.

use cranelift_entity::{EntityRef, SecondaryMap, SparseSet};
use petgraph::unionfind::UnionFind;

use super::Problem;
use super::sites::{Sites, liveness};
use crate::analysis::ranges::{Point, Ranges, Span};
use crate::ir::{Block, Const, Function, Op, Type, Value};
use crate::passes::Context;

const BUDGET_PER_VALUE: usize = 64;
const BUDGET_FLOOR: usize = 2_000_000;

type ValueRanges = SecondaryMap<Value, Ranges>;

/// The most that sites times places, and work like it, may come to.
pub fn budget(func: &Function) -> usize {
    BUDGET_FLOOR + BUDGET_PER_VALUE * func.value_count()
}

pub fn too_large() -> Problem {
    "too many values are live across too many calls".into()
}

#[derive(Clone)]
pub struct Frame {
    pub sites: Sites,
    /// The type of each place. Equal ones stand together.
    pub types: Vec<Type>,
    /// For each value that is saved, or that edges join to one.
    pub places: SecondaryMap<Value, Option<u32>>,
    pub is_saved: SecondaryMap<Value, bool>,
    /// For each loop header, the places that hold a value from before it.
    pub held: SecondaryMap<Block, Vec<u32>>,
}

impl Frame {
    /// What is saved, in order: the site's number, if there is a choice, then each place.
    pub fn layout(&self) -> Vec<Type> {
        (self.sites.count > 1)
            .then_some(Type::I32)
            .into_iter()
            .chain(self.types.iter().copied())
            .collect()
    }

    pub fn plan(func: &mut Function, sites: Sites, cx: &mut Context<'_>) -> Result<Frame, Problem> {
        let mut is_saved = func.value_map(false);
        let all_sites = || sites.of_block.values().flatten();
        all_sites().flat_map(|site| &site.saved).for_each(|&value| is_saved[value] = true);
        let (mut ranges, at_headers) = live_ranges(func, &sites, cx)?;
        let mut budget = budget(func);
        let classes = coalesce(func, &mut ranges, &mut budget);
        let leader = |value: Value| Value::new(classes.find(value.index()));

        let mut leaders = Vec::from_iter(is_saved.iter().filter(|it| *it.1).map(|it| leader(it.0)));
        leaders.sort_unstable_by_key(|&it| (func.ty(it), ranges[it].spans()[0].start, it));
        leaders.dedup();
        let (mut types, mut taken) = (Vec::new(), Vec::<Ranges>::new());
        let mut places = func.value_map(None);
        for class in leaders {
            let first = types.partition_point(|&ty| ty < func.ty(class));
            let fits = |&place: &usize| try_merge(&mut taken[place], &ranges[class], &mut budget);
            let place = (first..types.len()).find(fits).unwrap_or_else(|| {
                types.push(func.ty(class));
                taken.push(std::mem::take(&mut ranges[class]));
                types.len() - 1
            });
            places[class] = Some(place as u32);
        }
        for value in (0..func.value_count()).map(Value::new) {
            places[value] = places[leader(value)];
            let apart = (types.len() + leader(value).index()) as u32;
            func.set_origin(
                value,
                places[value].or((func.op(value) != Op::Const).then_some(apart)),
            );
        }
        let mut held = SecondaryMap::<Block, Vec<u32>>::new();
        at_headers.into_iter().for_each(|(header, value)| held[header].extend(places[value]));

        let loops = cx.loops(func);
        let depths =
            sites.of_block.iter().map(|(block, it)| it.len() * loops.depth(block) as usize);
        let headers = func.blocks().filter(|&block| loops.innermost(block) == Some(block));
        if (sites.count + headers.count()) * types.len() + depths.sum::<usize>() > budget {
            return Err(too_large());
        }
        let lacks_filler = |&ty: &Type| Const::filler(ty).is_none();
        let passed_by =
            |site_block| std::iter::successors(loops.innermost(site_block), |&it| loops.parent(it));
        let resumed =
            sites.of_block.iter().filter(|it| !it.1.is_empty()).flat_map(|it| passed_by(it.0));
        let carried = resumed.flat_map(|header| &func[header].params).map(|&param| func.ty(param));
        if sites.count > 0
            && carried.chain(func.result_types.iter().copied()).any(|ty| lacks_filler(&ty))
        {
            return Err(
                "a reference that cannot be null is its result, or goes around a loop that unwinds"
                    .into(),
            );
        }
        Ok(Frame { sites, types, places, is_saved, held })
    }
}

/// Where each value is needed, and the values that are live into each loop header.
fn live_ranges(
    func: &Function,
    sites: &Sites,
    cx: &mut Context<'_>,
) -> Result<(ValueRanges, Vec<(Block, Value)>), Problem> {
    let (liveness, cfg) = (liveness(func, cx)?, cx.cfg(func));
    let (mut ranges, mut at_headers) = (func.value_map(Ranges::default()), Vec::new());
    let (mut live, mut ends, mut start) = (SparseSet::new(), func.value_map::<Point>(0), 0);
    for block in func.blocks() {
        // Each instruction reads at one point, writes at the next, and is checked for unwinding at a third.
        let end = start + 3 * (func[block].insts().len() as Point + 1) + 1;
        let (mut point, mut remaining) = (end, &sites.of_block[block][..]);
        let mut define = |ends: &mut SecondaryMap<Value, Point>, value: Value, start: Point| {
            let end = std::mem::take(&mut ends[value]).max(start + 1);
            ranges[value].append(Span { start, end, value });
        };
        let need = |ends: &mut SecondaryMap<Value, Point>, values: &[Value], until: Point| {
            for &value in values.iter().filter(|&&value| func.op(value) != Op::Const) {
                ends[value] = ends[value].max(until);
            }
        };
        liveness.walk_back(func, block, &mut live, |inst, across| {
            if point == end {
                need(&mut ends, across, end);
                func.results(inst).for_each(|result| ends[result] = end);
            }
            point -= 3;
            if let Some((site, before)) = remaining.split_last().filter(|it| it.0.call == inst) {
                need(&mut ends, &site.saved, point + 3);
                remaining = before;
            }
            func.results(inst).for_each(|result| define(&mut ends, result, point + 1));
            need(&mut ends, func.args(inst), point + 1);
        });
        for &param in &func[block].params {
            live.remove(param);
            define(&mut ends, param, start);
        }
        live.values().for_each(|&value| define(&mut ends, value, start));
        at_headers.extend(
            live.values().filter(|_| cfg.is_loop_header(block)).map(|&value| (block, value)),
        );
        start = end;
    }
    Ok((ranges, at_headers))
}

/// Joins parameters with their arguments where they do not interfere, and gathers each class's ranges
/// at its leader. Those that shared a local in the input go first.
fn coalesce(func: &Function, ranges: &mut ValueRanges, budget: &mut usize) -> UnionFind<usize> {
    let edges = func.blocks().flat_map(|block| func[block].edges());
    let moves = edges.flat_map(|edge| func[edge.target].params.iter().zip(&edge.args));
    let mut moves = Vec::from_iter(moves.filter(|(_, arg)| func.op(**arg) != Op::Const));
    moves.sort_by_key(|(param, arg)| func.origin(**param) != func.origin(**arg));
    let mut classes = UnionFind::new(func.value_count());
    for (param, arg) in moves.into_iter().filter(|(param, _)| !func.ty(**param).is_reference()) {
        let mut pair = [param, arg].map(|value| Value::new(classes.find_mut(value.index())));
        pair.sort_by_key(|&class| ranges[class].spans().len());
        let [small, large] = pair;
        let mut merged = std::mem::take(&mut ranges[large]);
        let is_joined = small != large && try_merge(&mut merged, &ranges[small], budget);
        if is_joined {
            classes.union(small.index(), large.index());
        }
        ranges[Value::new(classes.find_mut(large.index()))] = merged;
    }
    classes
}

fn try_merge(into: &mut Ranges, more: &Ranges, budget: &mut usize) -> bool {
    let mut spans = more.spans().iter().inspect(|_| *budget = budget.saturating_sub(1));
    if spans.any(|&span| into.interferes(span)) || *budget == 0 {
        return false;
    }
    more.spans().iter().for_each(|&span| into.insert(span));
    true
}
