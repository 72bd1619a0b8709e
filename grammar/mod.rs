//! The syntax of the textual IR: tokens, grammars, and the trees that they build.
//!
//! To the grammar for modules a function body is a single token, so bodies can be parsed in parallel,
//! by a grammar that reserves no word. Neither nests, so no input can make a deep tree. The third
//! grammar here is that of the peephole rules.

pub mod ast;
pub mod tokens;

use lalrpop_util::lalrpop_mod;

lalrpop_mod!(#[allow(clippy::all, unused, missing_docs)] pub body, "/body.rs");
lalrpop_mod!(#[allow(clippy::all, unused, missing_docs)] pub module, "/module.rs");
