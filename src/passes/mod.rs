//! The passes, and what the pipeline hands to them.
//!
//! A function pass may assume that the function is committed and that every block is reachable.
//! The pipeline restores both afterwards, going by the [`Changed`] that the pass returns. A module
//! pass restores them itself, with [`tidy`].

#![deny(clippy::disallowed_fields, clippy::disallowed_methods)]

mod arguments;
mod context;
pub mod function;
pub mod module;
mod remarks;

pub use context::{Assumptions, Changed, Context, ModuleContext, Settings, tidy};

pub use self::arguments::Arguments;
pub use self::module::minify::Renaming;
pub use self::remarks::{Remark, RemarkFilter, Remarker, Remarks};
pub use crate::analysis::cost::Goal;

use crate::Error;
use crate::ir::{Function, Module};

/// A pass over one function. It runs on many at once.
pub type FunctionPass = fn(&mut Function, &mut Context<'_>) -> Changed;

/// A pass over the whole module.
pub type ModulePass = fn(&mut Module, &mut ModuleContext<'_>) -> Result<(), Error>;

/// A named transformation.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// What follows `pass=` on the command line.
    pub name: &'static str,
    /// One line on what it does.
    pub summary: &'static str,
    /// The code.
    pub run: Run,
    pub(crate) preserves_summaries: bool,
    /// What a function pass does outside of bodies, before it sees them. It returns its rewrites.
    pub(crate) declarations: Option<fn(&mut Module) -> u32>,
    /// If present, a series runs it again only after more than one rewrite for this many values.
    pub(crate) values_per_rewrite: Option<u64>,
}

/// What a [`Pass`] works on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Run {
    Function(FunctionPass),
    Module(ModulePass),
}

impl Pass {
    /// A pass over each function.
    pub const fn function(name: &'static str, summary: &'static str, run: FunctionPass) -> Pass {
        Pass {
            name,
            summary,
            run: Run::Function(run),
            preserves_summaries: false,
            declarations: None,
            values_per_rewrite: None,
        }
    }

    /// A pass over the module.
    pub const fn module(name: &'static str, summary: &'static str, run: ModulePass) -> Pass {
        Pass {
            name,
            summary,
            run: Run::Module(run),
            preserves_summaries: false,
            declarations: None,
            values_per_rewrite: None,
        }
    }

    /// This pass, with the promise that [`Func::effects`](crate::ir::Func::effects) and
    /// [`Func::never_returns`](crate::ir::Func::never_returns) stay true of every function. Without
    /// it, the pipeline drops them. [`Options::verify_each`](crate::Options::verify_each) checks it.
    pub const fn preserving_summaries(self) -> Pass {
        Pass { preserves_summaries: true, ..self }
    }

    pub(crate) const fn revisiting(self, values_per_rewrite: u64) -> Pass {
        Pass { values_per_rewrite: Some(values_per_rewrite), ..self }
    }

    pub(crate) const fn with_declarations(self, run: fn(&mut Module) -> u32) -> Pass {
        Pass { declarations: Some(run), ..self }
    }
}
