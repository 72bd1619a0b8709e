//! Sparse conditional constant propagation (Wegman and Zadeck, 1991), with ranges and known bits.
//!
//! ```text
//!     jump head(1)
//! head(%x: i32):                     %x is 1 as long as `other` does not run,
//!     br_if %x, again(%x), other     and `other` does not run as long as %x is 1
//! ```
//!
//! The [`Solver`] finds what each value can be, in the terms of the [`Lattice`], and which edges can be
//! taken. Its [`Findings`] are then written back. Outside of functions, [`fold_initialisers`] does
//! the same for constant expressions. Linear: a value changes a bounded number of times.

mod cells;
mod findings;
mod guards;
mod initialisers;
mod lattice;
mod objects;
mod solver;
mod transfer;

pub use findings::Findings;
pub use initialisers::fold_initialisers;
pub use lattice::Lattice;
pub use objects::Objects;
pub use solver::Solver;

use crate::ir::Function;
use crate::passes::{Changed, Context, Pass};

pub const PASS: Pass = Pass::function(
    "sccp",
    "Propagate constants and ranges, and fold the branches they decide",
    run,
)
.preserving_summaries()
.with_declarations(fold_initialisers);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut solver = Solver::new(func, cx);
    solver.solve();
    solver.findings().apply(func, cx)
}
