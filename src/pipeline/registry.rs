//! Every pass, by name.

use crate::passes::{Pass, function::*, module::*};
use crate::text::nearest;
use crate::{Error, ErrorKind};

#[rustfmt::skip]
pub const OPTIMIZATIONS: &[Pass] = &[
    dce::PASS, phi_elim::PASS, sccp::PASS, gvn::PASS,
    dead_stores::PASS, promote::PASS,
    local_throw::PASS, relax_atomics::PASS, rotate_loops::PASS, licm::PASS, promote_frames::PASS,
    scalar_replace::PASS, reread_globals::PASS, simplify_cfg::PASS, jump_thread::PASS,
    tail_merge::PASS, form_select::PASS, form_branch::PASS, sink::PASS,
    peephole::PASS, remove_unused::PASS, summarize_effects::PASS, simplify_globals::PASS,
    flow::PASS, prune_fields::PASS, merge_types::PASS, know_builtins::PASS,
    direct_calls::PASS, ipsccp::PASS, dead_args::PASS, refine_types::PASS,
    inline::PASS, pack_data::PASS, merge_functions::PASS, merge_similar::PASS,
    filter_data::PASS, outline::PASS, pool_constants::PASS, silence_traps::PASS, order::PASS,
];

#[rustfmt::skip]
const LOWERINGS: &[Pass] = &[
    ret_demotion::PASS, lower_slots::PASS, lower_multivalue::PASS, lower_sign_ext::PASS,
    lower_nontrapping_fptoint::PASS, lower_bulk_memory_opt::PASS, lower_call_indirect_overlong::PASS,
];

/// For each pass, the names of Binaryen's that do its job.
const BINARYEN_NAMES: &[(Pass, &str)] = &[
    (peephole::PASS, "optimize-instructions optimize-added-constants optimize-casts"),
    (phi_elim::PASS, "merge-locals"),
    (promote::PASS, "ssa ssa-nomerge"),
    (sccp::PASS, "precompute precompute-propagate"),
    (dce::PASS, "vacuum"),
    (gvn::PASS, "local-cse rse"),
    (simplify_cfg::PASS, "remove-unused-brs merge-blocks"),
    (tail_merge::PASS, "code-folding"),
    (sink::PASS, "code-pushing"),
    (scalar_replace::PASS, "heap2local"),
    (refine_types::PASS, "global-refining signature-refining"),
    (dead_args::PASS, "dae dae-optimizing"),
    (direct_calls::PASS, "directize"),
    (inline::PASS, "inlining inlining-optimizing"),
    (merge_functions::PASS, "duplicate-function-elimination"),
    (merge_similar::PASS, "merge-similar-functions"),
    (order::PASS, "reorder-functions reorder-globals"),
    (outline::PASS, "outlining"),
    (pack_data::PASS, "memory-packing"),
    (remove_unused::PASS, "remove-unused-module-elements"),
    (simplify_globals::PASS, "simplify-globals-optimizing"),
    (
        translate_exceptions::PASS,
        "translate-to-exnref translate-to-new-eh emit-exnref experimental-new-eh",
    ),
    (lower_memory64::PASS, "memory64-lowering table64-lowering"),
    (lower_intrinsics::PASS, "intrinsic-lowering"),
];

/// Every pass: the optimizations, the lowerings, then the transformations.
pub fn all_passes() -> impl Iterator<Item = &'static Pass> {
    OPTIMIZATIONS.iter().chain(LOWERINGS).chain(super::all_transformations())
}

/// The built-in pass with this name, as `irtool passes` lists them, or that does the job of Binaryen's.
pub fn find_pass(name: &str) -> Result<Pass, Error> {
    let alike = || BINARYEN_NAMES.iter().find(|it| it.1.split(' ').any(|other| other == name));
    all_passes().find(|pass| pass.name == name).or_else(|| Some(&alike()?.0)).copied().ok_or_else(
        || {
            let help = match nearest(name, all_passes().map(|pass| pass.name)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "`irtool passes` lists them".to_owned(),
            };
            Error::new(ErrorKind::Usage, format!("unknown pass `{name}`")).with_help(help)
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binaryens_names_lead_to_ours() {
        let found =
            ["merge-locals", "optimize-instructions"].map(|name| find_pass(name).unwrap().name);
        assert_eq!(found, ["phi-elim", "peephole"]);
    }

    #[test]
    fn names_are_unique() {
        let stages = crate::lower::STAGES.iter().map(|stage| stage.0);
        let mut names: Vec<_> = all_passes().map(|pass| pass.name).chain(stages).collect();
        names.sort_unstable();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
