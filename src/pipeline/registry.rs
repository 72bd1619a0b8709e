//! Every pass, by name.

use crate::passes::{Pass, function::*, module::*};
use crate::text::nearest;
use crate::{Error, ErrorKind};

#[rustfmt::skip]
pub const OPTIMIZATIONS: &[Pass] = &[
    dce::PASS, phi_elim::PASS, sccp::PASS, gvn::PASS,
    dead_stores::PASS,
    local_throw::PASS, relax_atomics::PASS, rotate_loops::PASS, licm::PASS, promote_frames::PASS,
    scalar_replace::PASS, reread_globals::PASS, simplify_cfg::PASS, jump_thread::PASS,
    tail_merge::PASS, form_select::PASS, form_branch::PASS, sink::PASS,
    peephole::PASS, remove_unused::PASS, summarize_effects::PASS, simplify_globals::PASS,
    direct_calls::PASS, ipsccp::PASS, dead_args::PASS, refine_types::PASS,
    inline::PASS, pack_data::PASS, merge_functions::PASS, merge_similar::PASS,
    filter_data::PASS, outline::PASS, pool_constants::PASS, silence_traps::PASS, order::PASS,
];

#[rustfmt::skip]
const LOWERINGS: &[Pass] = &[
    ret_demotion::PASS, lower_slots::PASS, lower_multivalue::PASS, lower_sign_ext::PASS,
    lower_nontrapping_fptoint::PASS, lower_bulk_memory_opt::PASS, lower_call_indirect_overlong::PASS,
];

/// Every pass: the optimizations, then the lowerings.
pub fn all_passes() -> impl Iterator<Item = &'static Pass> {
    OPTIMIZATIONS.iter().chain(LOWERINGS)
}

/// The built-in pass with this name, as `irtool passes` lists them.
pub fn find_pass(name: &str) -> Result<Pass, Error> {
    all_passes().find(|pass| pass.name == name).copied().ok_or_else(|| {
        let help = match nearest(name, all_passes().map(|pass| pass.name)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`irtool passes` lists them".to_owned(),
        };
        Error::new(ErrorKind::Usage, format!("unknown pass `{name}`")).with_help(help)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_unique() {
        let stages = crate::lower::STAGES.iter().map(|stage| stage.0);
        let mut names: Vec<_> = all_passes().map(|pass| pass.name).chain(stages).collect();
        names.sort_unstable();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
