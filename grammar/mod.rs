//! The syntax of the textual IR: tokens, grammars, and the trees that they build.
//!
//! There are two grammars. To the one for modules a function body is a single token, so bodies can
//! be parsed in parallel, by a grammar that has no keywords. Neither knows any operator, and
//! neither nests, so no input can make a deep tree.

pub mod ast;
pub mod tokens;

use lalrpop_util::lalrpop_mod;

lalrpop_mod!(#[allow(clippy::all, unused, missing_docs)] pub body, "/body.rs");
lalrpop_mod!(#[allow(clippy::all, unused, missing_docs)] pub module, "/module.rs");
