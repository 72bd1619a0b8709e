//! Passes on the whole module, each in a file or folder of its name, and the helpers that they share.
//!
//! None of them runs function passes. A body that one replaces, or changes through `bodies::edit`, is
//! unsettled, so that a level can run several and then optimize those bodies once.

pub mod asyncify;
mod bodies;
pub mod dead_args;
pub mod direct_calls;
mod families;
pub mod filter_data;
pub mod flow;
pub mod fpcast_emu;
pub mod inline;
pub mod ipsccp;
pub mod know_builtins;
pub mod lower_bulk_memory_opt;
pub mod lower_call_indirect_overlong;
pub mod lower_intrinsics;
pub mod lower_memory64;
pub mod lower_multivalue;
pub mod lower_nontrapping_fptoint;
pub mod lower_sign_ext;
pub mod lower_slots;
pub mod merge_functions;
pub mod merge_similar;
pub mod merge_types;
pub mod minify;
pub mod order;
pub mod outline;
pub mod pack_data;
pub mod pool_constants;
pub mod post_emscripten;
pub mod promote_frames;
pub mod prune_fields;
pub mod refine_types;
pub mod remove_exports;
pub mod remove_unused;
pub mod ret_demotion;
pub mod retarget;
pub mod silence_traps;
pub mod simplify_globals;
pub mod summarize_effects;
mod thunks;
pub mod translate_exceptions;
pub mod type_graph;
