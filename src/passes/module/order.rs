//! Orders functions and globals: the most mentioned get the shortest indices, and among functions
//! whose indices are equally long, similar bodies sit together for the compressor.
//!
//! Where the back end orders the encoded bodies, which is slower and better, that is left to it.
//! Imports keep their places, and a global still follows those that its initialiser reads.
//! Linear, but for the sorts.

use std::cmp::Reverse;

use cranelift_entity::SecondaryMap;
use rayon::prelude::*;

use crate::Error;
use crate::analysis::cost::{Costs, SHORT_INDICES, TYPICAL_INSTRUCTION};
use crate::analysis::mentions::Usage;
use crate::analysis::similarity::{Sketch, chain};
use crate::hash::portable_hash;
use crate::ir::{FuncId, Function, GlobalId, Mentions, Module, Space};
use crate::passes::{ModuleContext, Pass};

/// The first index that takes two bytes, three bytes, and four.
const INDEX_LIMITS: [usize; 3] = [SHORT_INDICES, SHORT_INDICES.pow(2), SHORT_INDICES.pow(3)];

/// Reading more steps than this again for every global that needs them would be quadratic.
const LONG_INITIALISER: usize = 128;

/// How many other globals a hot one may pull forward with it.
const MAX_DEPENDENCIES: usize = 3;

/// Of a large body, only about this many features count: those with the lowest hashes.
const MAX_FEATURES: u64 = 128;

pub const PASS: Pass =
    Pass::module("order", "Shortens hot indices and puts similar bodies together", run)
        .preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let usage = Usage::count(module);
    let orders = [
        (
            Space::Func,
            function_order(module, &usage, cx.costs()).into_iter().map(FuncId::as_u32).collect(),
        ),
        (Space::Global, global_order(module, &usage).into_iter().map(GlobalId::as_u32).collect()),
    ];
    let moved = |order: &Vec<u32>| (0..).zip(order).filter(|(new, old)| new != *old).count();
    let moves: usize = orders.iter().map(|(_, order)| moved(order)).sum();
    if moves > 0 {
        cx.rewrites += moves as u32;
        module.rearrange(&orders);
    }
    Ok(())
}

fn function_order(module: &Module, usage: &Usage, costs: Costs) -> Vec<FuncId> {
    let (mut order, mut by_mentions): (Vec<_>, Vec<_>) =
        module.funcs.keys().partition(|&func| module.funcs[func].import.is_some());
    by_mentions.sort_by_key(|&func| Reverse(usage.funcs[func]));
    let mut rest = &mut by_mentions[..];
    for limit in INDEX_LIMITS.into_iter().chain([usize::MAX]) {
        let room = limit.saturating_sub(order.len()).min(rest.len());
        let (tier, colder) = rest.split_at_mut(room);
        tier.sort_unstable();
        if costs.ignore_speed() {
            order.extend(&*tier);
        } else {
            let bodies = tier.par_iter().filter_map(|&func| module.funcs[func].body.as_deref());
            let sketches: Vec<_> = bodies.map(sketch).collect();
            order.extend(chain(&sketches).into_iter().map(|position| tier[position]));
        }
        rest = colder;
    }
    order
}

/// A body's features are its pairs of consecutive instructions.
fn sketch(func: &Function) -> Sketch {
    let mut previous = 0;
    let feature = |inst| {
        let constant = func.args(inst).iter().find_map(|&arg| func.as_const(arg));
        let hash = portable_hash((func.op(inst), func.imm(inst), constant));
        portable_hash((std::mem::replace(&mut previous, hash), hash)) as u32
    };
    let length = func.digest().inst_count as usize;
    let highest = u64::from(u32::MAX) * MAX_FEATURES / length as u64;
    let sample = func.insts().map(feature).filter(|&feature| u64::from(feature) <= highest);
    Sketch::new(length * TYPICAL_INSTRUCTION as usize, sample.collect())
}

fn global_order(module: &Module, usage: &Usage) -> Vec<GlobalId> {
    if module.globals.len() <= SHORT_INDICES {
        return module.globals.keys().collect();
    }
    let (imports, mut by_mentions): (Vec<_>, Vec<_>) =
        module.globals.keys().partition(|&global| module.globals[global].import.is_some());
    by_mentions.sort_by_key(|&global| Reverse(usage.globals[global]));

    // Each tier keeps the old order, in which initialisers only look back.
    let mut tiers = SecondaryMap::with_default(u8::MAX);
    imports.iter().for_each(|&global| tiers[global] = 0);
    let mut placed = imports.len();
    for (tier, limit) in (1..).zip(INDEX_LIMITS) {
        for &global in &by_mentions {
            if placed >= limit {
                break;
            }
            let group = with_dependencies(module, global, |other| tiers[other] <= tier);
            if let Some(group) = group.filter(|group| placed + group.len() <= limit) {
                placed += group.len();
                group.into_iter().for_each(|member| tiers[member] = tier);
            }
        }
    }
    let mut order: Vec<GlobalId> = module.globals.keys().collect();
    order.sort_by_key(|&global| tiers[global]);
    order
}

/// The unplaced among `global` and all that it needs, unless those are too many.
fn with_dependencies(
    module: &Module,
    global: GlobalId,
    is_placed: impl Fn(GlobalId) -> bool,
) -> Option<Vec<GlobalId>> {
    let mut group = Vec::from_iter((!is_placed(global)).then_some(global));
    let mut next = 0;
    while let Some(&member) = group.get(next) {
        next += 1;
        let init = module.globals[member].init.as_ref().expect("imports are placed");
        // A long initialiser is not read again for every global that needs it.
        if next > 1 && init.steps().len() > LONG_INITIALISER {
            return None;
        }
        init.visit_entities(&mut |space, index| {
            let needed = GlobalId::from_u32(index);
            let is_new = space == Space::Global && !is_placed(needed) && !group.contains(&needed);
            if is_new && group.len() <= MAX_DEPENDENCIES + 1 {
                group.push(needed);
            }
        });
    }
    (group.len() <= MAX_DEPENDENCIES + 1).then_some(group)
}
