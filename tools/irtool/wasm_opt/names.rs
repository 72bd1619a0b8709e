//! Binaryen's names for passes, options and features.

use irtool::ir::Features;

/// Binaryen's passes that only optimize. Any of them asks for `-Os`, unless a level is given.
pub const OPTIMIZING: &str = "abstract-type-refining avoid-reinterprets cfp cfp-reftest \
    coalesce-locals coalesce-locals-learning code-folding code-pushing const-hoisting \
    constraint-analysis dae dae-optimizing dae2 dce dfo directize duplicate-function-elimination \
    duplicate-import-elimination global-refining gsi gsi-desc-cast gto gufa gufa-cast-all \
    gufa-optimizing heap-store-optimization heap2local inline-main inlining inlining-optimizing \
    licm local-cse local-subtyping memory-packing merge-blocks merge-locals \
    merge-similar-functions minimize-rec-groups monomorphize monomorphize-always once-reduction \
    optimize-added-constants optimize-added-constants-propagate optimize-casts optimize-for-js \
    optimize-instructions pick-load-signs precompute precompute-propagate \
    propagate-globals-globally remove-unused-brs remove-unused-module-elements \
    remove-unused-names remove-unused-nonfunction-module-elements remove-unused-types \
    reorder-functions reorder-globals reorder-locals reorder-types rereloop rse \
    signature-pruning signature-refining simplify-globals simplify-globals-optimizing \
    simplify-locals simplify-locals-nonesting simplify-locals-nostructure simplify-locals-notee \
    simplify-locals-notee-nostructure tuple-optimization type-merging type-refining \
    type-refining-gufa unsubtyping vacuum optimize-j2cl merge-j2cl-itables string-gathering";

/// Flags that steer Binaryen's own machinery, or grant an assumption that we have no use for.
/// No output has more segments than `limit-segments` allows.
pub const IGNORED: &str = "converge c debug d \
    inline-functions-with-loops ifwl detect-features no-validation n flatten ssa ssa-nomerge untee \
    roundtrip type-ssa type-finalizing type-unfinalizing generate-global-effects \
    discard-global-effects generate-stack-ir no-stack-ir strip-toolchain-annotations \
    propagate-debug-locs preserve-type-order limit-segments mark-js-called name-types poppify \
    reorder-functions-by-name mod-asyncify-never-unwind mod-asyncify-always-and-only-unwind";

/// Each of Binaryen's limits on inlining, in nodes or in bytes, with the argument that is ours.
pub const THRESHOLDS: [(&str, &str, f64); 4] = [
    ("always-inline-max-function-size aimfs", "inline-always", BYTES_PER_NODE),
    ("flexible-inline-max-function-size fimfs", "inline-copies", BYTES_PER_NODE),
    ("one-caller-inline-max-function-size ocimfs", "inline-once", BYTES_PER_NODE),
    ("inline-max-combined-binary-size imcbs", "inline-into", 1.0),
];

/// Binaryen's own estimate.
const BYTES_PER_NODE: f64 = 2.5;

/// The passes that take a feature away. Where irtool has no such lowering, the module must lack it.
pub const LOWERINGS: [(&str, Features); 6] = [
    ("signext-lowering", Features::SIGN_EXTENSION),
    ("llvm-nontrapping-fptoint-lowering", Features::SATURATING_FLOAT_TO_INT),
    ("llvm-memory-copy-fill-lowering", Features::BULK_MEMORY),
    ("multi-memory-lowering multi-memory-lowering-with-bounds-checks", Features::MULTI_MEMORY),
    ("remove-relaxed-simd", Features::RELAXED_SIMD),
    ("strip-eh", Features::EXCEPTIONS.union(Features::LEGACY_EXCEPTIONS)),
];

/// Binaryen's features that irtool lacks. A module that uses one is refused when it is read.
const FOREIGN_FEATURES: &str = "strings stack-switching fp16 multibyte \
    acquire-release-atomics relaxed-atomics compact-imports typed-continuations \
    typed-function-references";

pub fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// What Binaryen calls one of our features.
pub fn binaryen_feature(name: &str) -> &str {
    match name {
        "nontrapping-fptoint" => "nontrapping-float-to-int",
        "simd128" => "simd",
        "atomics" => "threads",
        "legacy-exceptions" => "exception-handling",
        "function-references" => "gc",
        name => name,
    }
}

/// Our features that go by Binaryen's `name`.
pub fn features_called(name: &str) -> Option<Features> {
    let named = Features::NAMED.iter().filter(|named| binaryen_feature(named.1) == name);
    let features = named.fold(Features::MVP, |all, named| all | named.0);
    (features != Features::MVP || lists(FOREIGN_FEATURES, name)).then_some(features)
}
