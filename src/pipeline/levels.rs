//! What each optimization level runs.
//!
//! Function passes that follow one another run back to back on each function, and one that has
//! already seen the function as it now is does not run again. The clean-up skips the functions that
//! no module pass has changed since it last ran. Repeating a pass or a phase is therefore cheap.
//! A pass that is marked as revisiting runs again only on a function that has changed much for its size.

use self::Step::{CleanUp, Run};
use super::Level;
use crate::ir::Features;
use crate::passes::{Pass, function::*, module::*};

/// One entry of a schedule.
#[derive(Clone, Copy)]
pub enum Step {
    Run(Pass),
    /// [`CLEAN_UP`], on the bodies that are not settled.
    CleanUp,
}

/// The steps of a level for a module with these features, in order.
pub fn schedule(level: Level, features: Features) -> Vec<Step> {
    let phases: &[&[Step]] = match level {
        Level::O0 => &[],
        Level::O1 => &[&[CleanUp]],
        Level::O2 => &[PRUNE, ACROSS_CALLS, FINISH, FOR_SPEED, LAY_OUT],
        Level::O3 => &[PRUNE, ACROSS_CALLS, SWEEP, ACROSS_CALLS, FINISH, FOR_SPEED, LAY_OUT],
        // With GC, the clean-up makes many calls direct or dead, which elsewhere it seldom does.
        Level::Os if features.contains(Features::GC) => {
            &[PRUNE, ACROSS_CALLS, SWEEP, ACROSS_CALLS, FINISH, MERGE, POOL, LAY_OUT]
        }
        Level::Os => &[PRUNE, ACROSS_CALLS, FINISH, MERGE, POOL, LAY_OUT],
        Level::Oz => &[PRUNE, ACROSS_CALLS, SWEEP, ACROSS_CALLS, FINISH, MERGE, SHARE, LAY_OUT],
        #[rustfmt::skip]
        Level::Od => &[
            PRUNE, ACROSS_CALLS, SWEEP, ACROSS_CALLS, SWEEP, ACROSS_CALLS, FINISH, MERGE, SHARE, FILTER, LAY_OUT,
        ],
    };
    phases.concat()
}

/// The passes of a level one by one, each with whether it is part of a clean-up.
pub fn expanded(level: Level, features: Features, is_closed: bool) -> Vec<(Pass, bool)> {
    let mut steps = schedule(level, features);
    if is_closed {
        close_world(level, &mut steps);
    }
    let expand = |step| match step {
        Run(pass) => vec![(pass, false)],
        CleanUp => CLEAN_UP.iter().map(|&pass| (pass, true)).collect(),
    };
    steps.into_iter().flat_map(expand).collect()
}

/// Adds the steps of a closed world to those of a level, if that has module passes.
pub fn close_world(level: Level, steps: &mut Vec<Step>) {
    let runs = |step: Step, pass: Pass| matches!(step, Run(it) if it.name == pass.name);
    let Some(finish) = steps.iter().position(|&step| runs(step, pack_data::PASS)) else { return };
    steps.splice(finish..finish, MERGE_TYPES.iter().copied());
    // Each batch across calls starts with `simplify-globals`. Only the last may nest initialisers.
    let batches = Vec::from_iter((0..finish).filter(|&at| runs(steps[at], simplify_globals::PASS)));
    // `flow` finds most of what a second batch would, and `-Os` has no time for both.
    if let (Level::Os, &[first, second]) = (level, &batches[..]) {
        steps.splice(first..second, FOLLOW_OBJECTS.iter().copied());
        return;
    }
    for &at in batches.iter().rev() {
        if Some(&at) != batches.last() {
            steps[at] = Run(simplify_globals::UNNESTED);
        }
        steps.splice(at..at, FOLLOW_OBJECTS.iter().copied());
    }
}

/// A revisit costs by the size of a function, and gains by what has changed in it. These are the values
/// for each rewrite that make one worth its time. Merging tails again finds far more than the rest.
const DENSE: u64 = 12;
const SPARSE: u64 = 64;

/// The function passes that every level runs, and that a module pass can run on a body.
#[rustfmt::skip]
pub const CLEAN_UP: &[Pass] = &[
    local_throw::PASS, relax_atomics::PASS,
    sccp::PASS, simplify_cfg::PASS, jump_thread::PASS, phi_elim::PASS,
    scalar_replace::PASS, peephole::PASS, gvn::PASS, dce::PASS, simplify_cfg::PASS,
    tail_merge::PASS, form_select::PASS, simplify_cfg::PASS, phi_elim::PASS, dce::PASS,
    jump_thread::PASS.revisiting(DENSE), peephole::PASS.revisiting(DENSE), gvn::PASS.revisiting(DENSE),
    dce::PASS, simplify_cfg::PASS, tail_merge::PASS.revisiting(SPARSE), form_select::PASS.revisiting(DENSE),
    simplify_cfg::PASS, phi_elim::PASS, sink::PASS,
];

/// Whether a pass is sound where threads share more than memory. The other module passes would
/// overlook an atomic write, or give a shared function something unshared to use.
pub fn handles_sharing(pass: &Pass) -> bool {
    #[rustfmt::skip]
    const MODULE_PASSES: &[Pass] = &[
        remove_unused::PASS, merge_functions::PASS, inline::PASS, summarize_effects::PASS,
        pack_data::PASS, order::PASS,
    ];
    match pass.run {
        crate::passes::Run::Function(_) => pass.name != reread_globals::PASS.name,
        crate::passes::Run::Module(_) => MODULE_PASSES.iter().any(|sound| sound.name == pass.name),
    }
}

/// Drops what is dead or duplicated before any time is spent on it.
#[rustfmt::skip]
const PRUNE: &[Step] = &[
    Run(silence_traps::PASS), Run(remove_unused::PASS), Run(merge_functions::PASS),
    Run(promote_frames::PASS),
];

/// Makes all the changes across calls in one batch, so that a body is optimized only once for them.
#[rustfmt::skip]
const ACROSS_CALLS: &[Step] = &[
    Run(simplify_globals::PASS), Run(direct_calls::PASS), Run(ipsccp::PASS), Run(dead_args::PASS),
    Run(refine_types::PASS), Run(inline::PASS), Run(promote_frames::PASS),
    Run(summarize_effects::PASS), CleanUp,
];

/// Removable calls go first. What `flow` makes constant is no longer read, so its field goes too.
#[rustfmt::skip]
const FOLLOW_OBJECTS: &[Step] = &[
    Run(know_builtins::PASS), Run(dce::PASS), Run(flow::PASS), Run(dce::PASS),
    Run(remove_unused::PASS), Run(prune_fields::PASS),
];

const MERGE_TYPES: &[Step] =
    &[Run(prune_fields::PASS), Run(merge_types::PASS), Run(merge_functions::PASS)];

/// Drops what a batch has left without callers, so that the next neither visits it nor counts its calls.
const SWEEP: &[Step] = &[Run(remove_unused::PASS)];

const FINISH: &[Step] =
    &[Run(remove_unused::PASS), Run(merge_functions::PASS), Run(pack_data::PASS)];

#[rustfmt::skip]
const FOR_SPEED: &[Step] = &[
    Run(rotate_loops::PASS), Run(sccp::PASS), Run(simplify_cfg::PASS), Run(licm::PASS),
    Run(form_branch::PASS),
];

const MERGE: &[Step] = &[Run(merge_similar::PASS)];

const POOL: &[Step] = &[Run(pool_constants::PASS)];

/// The calls that `outline` leaves form new repeats.
#[rustfmt::skip]
const SHARE: &[Step] = &[
    Run(summarize_effects::PASS), Run(reread_globals::PASS), Run(dce::PASS),
    Run(outline::PASS), Run(outline::PASS), Run(pool_constants::PASS),
];

const FILTER: &[Step] = &[Run(filter_data::PASS)];

const LAY_OUT: &[Step] = &[Run(order::PASS), Run(summarize_effects::PASS)];

#[cfg(test)]
mod tests {
    use super::*;

    /// The last run of the first pass comes before the last run of the second, for this reason.
    const ORDER: &[(Pass, Pass, &str)] = &[
        (direct_calls::PASS, inline::PASS, "only direct calls are inlined"),
        (silence_traps::PASS, remove_unused::PASS, "the formatting code is left unused"),
        (ipsccp::PASS, dead_args::PASS, "a constant parameter is left unused"),
        (flow::PASS, prune_fields::PASS, "a constant field is left unread"),
        (flow::PASS, merge_types::PASS, "types that have merged tell it less"),
        (inline::PASS, sccp::PASS, "constant arguments fold in the copy"),
        (inline::PASS, remove_unused::PASS, "callees are left behind"),
        (inline::PASS, outline::PASS, "inlining would undo it"),
        (inline::PASS, merge_similar::PASS, "thunks would be inlined again"),
        (scalar_replace::PASS, peephole::PASS, "packed fields leave masks behind"),
        (peephole::PASS, gvn::PASS, "equal values look equal once they are canonical"),
        (gvn::PASS, tail_merge::PASS, "merging hides what is known on each path"),
        (gvn::PASS, form_select::PASS, "a branch teaches facts that a `select` does not"),
        (tail_merge::PASS, phi_elim::PASS, "shared blocks get parameters that may be alike"),
        (form_select::PASS, form_branch::PASS, "it would flatten the branches again"),
        (inline::PASS, promote_frames::PASS, "an address no longer escapes to an inlined callee"),
        (tail_merge::PASS, rotate_loops::PASS, "it would merge the two tests again"),
        (rotate_loops::PASS, licm::PASS, "what may trap is hoisted only from a header"),
        (gvn::PASS, reread_globals::PASS, "it would share the new reads again"),
        (reread_globals::PASS, dce::PASS, "the old copies are left dead"),
        (sccp::PASS, pool_constants::PASS, "it would fold the pooled constants again"),
        (merge_functions::PASS, merge_similar::PASS, "identical functions need no parameters"),
        (
            pack_data::PASS,
            filter_data::PASS,
            "segments must not overlap, and must stay as filtered",
        ),
        (filter_data::PASS, order::PASS, "the decoder competes for short indices"),
        (outline::PASS, order::PASS, "the new functions compete for short indices"),
        (pool_constants::PASS, order::PASS, "the new globals compete for short indices"),
    ];

    fn passes(level: Level) -> Vec<Pass> {
        expanded(level, Features::ALL, true).into_iter().map(|step| step.0).collect()
    }

    #[test]
    fn every_level_keeps_the_order_that_passes_need() {
        for (first, second, reason) in ORDER {
            let last = |level, pass: &Pass| passes(level).iter().rposition(|p| p.name == pass.name);
            let places = Level::NAMED.map(|(level, _)| last(level, first).zip(last(level, second)));
            let pair = format!("`{}` before `{}`", first.name, second.name);
            assert!(places.iter().any(Option::is_some), "no level has {pair}");
            assert!(places.iter().flatten().all(|(a, b)| a < b), "{pair}: {reason}");
        }
    }

    #[test]
    fn the_back_end_gets_summaries_wherever_a_level_computes_them() {
        for passes in Level::NAMED.map(|(level, _)| passes(level)) {
            let last = passes.iter().rposition(|pass| pass.name == summarize_effects::PASS.name);
            let rest = &passes[last.unwrap_or(0)..];
            assert!(rest.iter().all(|pass| pass.preserves_summaries));
        }
    }
}
