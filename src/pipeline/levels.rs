//! What each optimization level runs, by pass name.
//!
//! Function passes that follow one another run back to back on each function, and one that has
//! already seen the function as it now is does not run again. Repeating a pass is therefore cheap.

use super::Level;

/// Stands in a schedule for the level's [`Plan::clean_up`].
pub const CLEAN_UP: &str = "clean-up";

/// The passes of one level.
pub struct Plan {
    /// The function passes that a module pass can run on a body that it has changed.
    pub clean_up: &'static [&'static str],
    /// Everything that runs, in order.
    pub schedule: &'static [&'static str],
}

/// The plan of a level.
pub fn plan(level: Level) -> Plan {
    match level {
        Level::O0 => Plan { clean_up: &[], schedule: &[] },
        Level::O1 => Plan { clean_up: FUNCTION_PASSES, schedule: &[CLEAN_UP] },
        Level::O2 | Level::O3 => Plan { clean_up: FUNCTION_PASSES, schedule: &[CLEAN_UP] },
        Level::Os => Plan { clean_up: FUNCTION_PASSES, schedule: &[CLEAN_UP] },
        Level::Oz => Plan { clean_up: FUNCTION_PASSES, schedule: &[CLEAN_UP] },
    }
}

const FUNCTION_PASSES: &[&str] = &[];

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
