//! What each optimization level runs, by pass name.
//!
//! Function passes that follow one another run back to back on each function, and one that has
//! already seen the function as it now is does not run again. Such a series skips the functions that
//! no module pass has changed since the last one. Repeating a pass or a phase is therefore cheap.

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
        Level::O2 => &[PRUNE, ACROSS_CALLS, FINISH, LAY_OUT],
        Level::O3 => &[PRUNE, ACROSS_CALLS, ACROSS_CALLS, FINISH, LAY_OUT],
        Level::Os => &[PRUNE, ACROSS_CALLS, ACROSS_CALLS, FINISH, MERGE, LAY_OUT],
        Level::Oz => &[PRUNE, ACROSS_CALLS, ACROSS_CALLS, FINISH, MERGE, SHARE, LAY_OUT],
    };
    Plan { clean_up: FUNCTION_PASSES, schedule: phases.concat() }
}

#[rustfmt::skip]
const FUNCTION_PASSES: Passes = &[
    "sccp", "simplify-cfg", "phi-elim",
    "jump-thread", "simplify-cfg", "phi-elim",
    "scalar-replace", "gvn", "peephole", "sccp", "simplify-cfg", "phi-elim", "dce",
    // These count uses, and merging tails hides what is known on each path.
    "tail-merge", "simplify-cfg", "phi-elim", "form-select", "dce", "sink",
];

/// Drops what is dead or duplicated before any time is spent on it, then optimizes the rest.
const PRUNE: Passes =
    &["remove-unused", "simplify-globals", "merge-functions", "summarize-effects", CLEAN_UP];

/// Makes all the changes across calls in one batch, so that a body is optimized again only once.
const ACROSS_CALLS: Passes = &[
    "simplify-globals",
    "direct-calls",
    "remove-unused",
    "merge-functions",
    "ipsccp",
    "dead-args",
    "refine-types",
    "inline",
    "summarize-effects",
    CLEAN_UP,
];

const FINISH: Passes = &["remove-unused", "merge-functions", "pack-data"];

const MERGE: Passes = &["merge-similar"];

/// Inlining and the function passes would undo these.
const SHARE: Passes = &["outline", "pool-constants"];

const LAY_OUT: Passes = &["order"];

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
