//! Moves code that repeats across the module into shared functions.
//!
//! ```text
//! store(p + 8, load(q) & 255)              shared(p, q)
//! ...                               =>     ...
//! store(r + 8, load(f(s)) & 255)           shared(r, f(s))
//! ```
//!
//! There are four steps:
//!
//! 1. [`stream`] spells every block outside inner loops as tokens, much as the back end will.
//! 2. [`search`] finds the patterns that repeat. A pattern is an expression or a run of statements,
//!    with a hole for an operand; it says which operands are the same value, but never which value.
//! 3. [`select`] takes the patterns that save most, until none that is left pays.
//! 4. [`extract`] builds their functions and calls them.
//!
//! An instruction only ever moves down its block, past instructions that it commutes with. Protected
//! calls end their blocks and so are never moved: no exception changes its handler. The work is
//! bounded for each token.

mod extract;
mod remarks;
mod search;
mod select;
mod stream;

use self::stream::Stream;
use crate::Error;
use crate::ir::Module;
use crate::passes::{ModuleContext, Pass};

pub const PASS: Pass = Pass::module("outline", "Moves repeated code into shared functions", run);

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let stream = Stream::of(module, cx);
    let appraiser = select::Appraiser::of(module, cx.costs());
    let (candidates, budget_hits) = search::find_repeats(module, &stream, Some(&appraiser));
    cx.budget_hits += budget_hits;
    let chosen = select::choose(&stream, &appraiser, candidates);
    if let Some(remarker) = cx.settings.remarks.of(PASS.name, module) {
        remarks::explain(remarker, &stream, &appraiser, &chosen);
    }
    let chosen = Vec::from_iter(chosen.into_iter().map(|candidate| candidate.sites));
    if !chosen.is_empty() {
        cx.rewrites += chosen.iter().map(|sites| sites.len() as u32).sum::<u32>();
        extract::extract(module, &stream, &chosen, cx.settings.keep_names);
    }
    Ok(())
}
