//! The textual IR, which `ir-spec/syntax.md` describes.

mod diagnostics;
mod dot;
mod format;
#[path = "../../grammar/mod.rs"]
mod grammar;
mod parse;
mod print;
mod spelling;

pub use diagnostics::nearest;
pub use dot::dot;
pub use format::format;
pub use parse::parse;
pub use print::{BodyPrinter, Notes, Printer, print, print_function};
#[cfg(feature = "report")]
pub(crate) use spelling::keyword;
pub use spelling::spell_effects;

#[cfg(test)]
mod tests;
