//! Facts about a function or a module that passes and the back end share. None recurses on input depth.

mod call_graph;
mod cfg;
pub(crate) mod contents;
pub(crate) mod cost;
mod dominators;
mod escape;
pub(crate) mod facts;
pub(crate) mod features;
mod frequency;
mod lists;
mod liveness;
mod loops;
pub(crate) mod memory;
pub(crate) mod mentions;
mod numbering;
pub(crate) mod objects;
pub(crate) mod params;
mod promote;
pub(crate) mod ranges;
pub(crate) mod segments;
pub(crate) mod similarity;
pub(crate) mod summaries;
pub(crate) mod tables;
pub(crate) mod type_uses;
mod uses;
pub(crate) mod value_flow;
mod verify;

pub(crate) use call_graph::{
    CallGraph, CallSite, FullCallGraph, all_direct_calls, direct_calls, top_supertype,
};
pub use cfg::{Cfg, EdgeRef};
pub use dominators::Dominators;
#[cfg(feature = "report")]
pub(crate) use dominators::semi_nca;
pub(crate) use escape::{escaping_types, host_visible, public_types};
pub(crate) use frequency::{Frequencies, Frequency};
pub use lists::Lists;
pub(crate) use liveness::Liveness;
pub use loops::Loops;
pub(crate) use numbering::Numbering;
pub use promote::promote_variables;
pub(crate) use promote::{promote_all, promote_within_budget};
pub(crate) use uses::position_in;
pub use uses::{Use, UseSite, Uses, defining_blocks, use_counts};
pub use verify::{VerifyError, verify_function, verify_module};
pub(crate) use verify::{verify_declarations, verify_ignoring_reducibility};
