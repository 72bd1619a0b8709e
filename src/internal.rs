//! What the programs in `tools/` need beyond the documented API. Any release may change it.

pub use crate::explain::{View, Viewer};
pub use crate::lower::STAGES;
pub use crate::passes::function::peephole::RuleSet;
pub use crate::passes::{Arguments, Remark, RemarkFilter, Run};
pub use crate::pipeline::{
    Format, Item, OPTIMIZATIONS, Observer, Request, Statistics, all_passes, all_transformations,
    catch_panic, checked_binary, keeping_customs, schedule, sections,
};
#[cfg(feature = "wasmtime")]
pub use crate::testing::bisect::{Finding, bisect};
#[cfg(feature = "wasmtime")]
pub use crate::testing::compare::{
    Agreement, Disagreement, Plan, compare, compare_aloud, comparing_engine,
};
#[cfg(any(test, feature = "cli"))]
pub use crate::testing::compressors::{brotli_size, gzip_size};
#[cfg(feature = "wasmtime")]
pub use crate::testing::debugger;
#[cfg(feature = "wasmtime")]
pub use crate::testing::engine::{Stop, Tuning, engine};
#[cfg(feature = "cli")]
pub use crate::testing::prove;
#[cfg(feature = "wasmtime")]
pub use crate::testing::wasmtime;
pub use crate::testing::{Random, extract::extract, files_below, reduce::reduce, table};
pub use crate::text::{format, nearest, parse, print_function};
pub mod component {
    pub use crate::pipeline::component::{core_modules, parts, read_each, rewrite, with_binary};
}
#[cfg(feature = "report")]
pub mod report {
    pub use crate::report::{grouped, html, share, size};
}
pub mod language {
    pub use crate::passes::function::peephole::language::{Rule, compile};
}
#[cfg(feature = "cli")]
pub mod filetest {
    pub use crate::testing::filetest::{Report, run};
}
