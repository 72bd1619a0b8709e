//! Proofs with z3: that a peephole rule is right, and that a function means the same before and
//! after a change. `docs/proving.md` says what a proof assumes.
//!
//! Both kinds take an operator's meaning from [`semantics`], and ask through [`z3`].

pub mod functions;
pub mod rules;
mod semantics;
mod vectors;
mod z3;

pub use z3::{EFFORT, require_z3};
