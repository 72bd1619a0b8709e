//! Facts about a function that passes and the back end share. None recurses on input depth.

pub(crate) mod bits;
mod call_graph;
mod cfg;
mod dominators;
pub(crate) mod facts;
pub(crate) mod features;
mod lists;
mod liveness;
mod loops;
mod promote;
pub(crate) mod summaries;
mod uses;
mod verify;

pub(crate) use call_graph::{CallGraph, CallSite, direct_calls, host_visible};
pub use cfg::{Cfg, EdgeRef};
pub use dominators::Dominators;
pub use lists::Lists;
pub(crate) use liveness::Liveness;
pub use loops::Loops;
pub use promote::promote_variables;
pub(crate) use promote::promote_within_budget;
pub use uses::{Use, UseSite, Uses, defining_blocks, use_counts};
pub use verify::{VerifyError, verify_function, verify_module};
pub(crate) use verify::{verify_declarations, verify_ignoring_reducibility};
