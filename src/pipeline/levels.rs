//! What each optimization level runs, by pass name.
//!
//! Function passes that follow one another run back to back on each function, and one that has
//! already seen the function as it now is does not run again. The clean-up skips the functions that
//! no module pass has changed since it last ran. Repeating a pass or a phase is therefore cheap.

use super::Level;

/// Stands in a schedule for the level's [`Plan::clean_up`].
pub const CLEAN_UP: &str = "clean-up";

type Passes = &'static [&'static str];

/// The passes of one level.
pub struct Plan {
    /// The function passes that a module pass can run on a body that it has changed.
    pub clean_up: Passes,
    /// Everything that runs, in order.
    pub schedule: Vec<&'static str>,
}

/// The plan of a level.
pub fn plan(level: Level) -> Plan {
    let phases: &[Passes] = match level {
        Level::O0 => return Plan { clean_up: &[], schedule: Vec::new() },
        Level::O1 => &[&[CLEAN_UP]],
        Level::O2 => &[PRUNE, ACROSS_CALLS, FINISH, FOR_SPEED, LAY_OUT],
        Level::O3 => &[PRUNE, ACROSS_CALLS, SWEEP, ACROSS_CALLS, FINISH, FOR_SPEED, LAY_OUT],
        Level::Os => &[PRUNE, ACROSS_CALLS, FINISH, MERGE, LAY_OUT],
        Level::Oz => &[PRUNE, ACROSS_CALLS, SWEEP, ACROSS_CALLS, FINISH, MERGE, SHARE, LAY_OUT],
    };
    Plan { clean_up: FUNCTION_PASSES, schedule: phases.concat() }
}

#[rustfmt::skip]
const FUNCTION_PASSES: Passes = &[
    "sccp", "simplify-cfg", "jump-thread", "phi-elim",
    "scalar-replace", "peephole", "gvn", "dce", "simplify-cfg",
    // These count uses, and merging tails hides what is known on each path.
    "tail-merge", "form-select", "simplify-cfg", "phi-elim", "dce", "sink",
];

/// Drops what is dead or duplicated before any time is spent on it.
const PRUNE: Passes = &["remove-unused", "merge-functions"];

/// Makes all the changes across calls in one batch, so that a body is optimized only once for them.
const ACROSS_CALLS: Passes = &[
    "simplify-globals",
    "direct-calls",
    "ipsccp",
    "dead-args",
    "refine-types",
    "inline",
    "summarize-effects",
    CLEAN_UP,
];

/// Drops what a batch has left without callers, so that the next neither visits it nor counts its calls.
const SWEEP: Passes = &["remove-unused"];

const FINISH: Passes = &["remove-unused", "merge-functions", "pack-data"];

const FOR_SPEED: Passes = &["form-branch"];

const MERGE: Passes = &["merge-similar"];

/// Inlining and the function passes would undo these.
const SHARE: Passes = &[
    "summarize-effects",
    "reread-globals",
    "dce",
    "summarize-effects",
    "outline",
    "pool-constants",
];

/// The back end goes by the summaries, which merging and sharing have dropped.
const LAY_OUT: Passes = &["order", "summarize-effects"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::passes::Run;
    use crate::pipeline::find_pass;

    #[test]
    fn plans_name_passes_that_exist() {
        for (level, _) in Level::NAMED {
            for name in plan(level).clean_up {
                assert!(matches!(find_pass(name).unwrap().run, Run::Function(_)), "{name}");
            }
            for name in plan(level).schedule.iter().filter(|&&name| name != CLEAN_UP) {
                find_pass(name).unwrap();
            }
        }
    }
}
