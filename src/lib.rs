//! An SSA optimizer for WebAssembly.

pub mod analysis;
mod error;
pub mod ir;
#[doc(hidden)]
pub mod lift;
#[doc(hidden)]
pub mod lower;
#[doc(hidden)]
pub mod passes;
#[doc(hidden)]
pub mod pipeline;
#[doc(hidden)]
pub mod text;

pub use error::{Error, ErrorKind, Location, Warning};
pub use passes::{Assumptions, Changed, Context, Goal, ModuleContext, Pass, Settings};
pub use pipeline::{Level, Options, Output, Pipeline, find_pass, optimize};
