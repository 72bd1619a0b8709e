//! From a module to text that parses back to it. Bodies are printed in parallel.
//!
//! Only what the parser cannot infer is printed. The module need not be valid, but its immediates
//! must name things that exist.

/// Appends to a `String`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        use std::fmt::Write;
        let _ = write!($out, $($format)*);
    }};
}

mod declarations;
mod function;
mod immediates;
mod names;
pub(super) mod notes;

use std::fmt::{self, Display};

pub use self::function::BodyPrinter;
pub use self::names::Printer;
pub use self::notes::Notes;
use crate::ir::{FuncId, Function, Module};

/// The whole module.
pub fn print(module: &Module) -> String {
    let printer = Printer::new(module);
    printer.module(&|_, func| BodyPrinter::new(&printer, func))
}

/// One function, with `func` as its body and the names that [`print`] would use. Choosing those
/// takes time linear in the declarations of the module.
pub fn print_function(module: &Module, id: FuncId, func: &Function) -> String {
    let printer = Printer::new(module);
    printer.definition(id, &BodyPrinter::new(&printer, func))
}

/// The items with commas between them.
fn commas<T: Display>(items: impl Iterator<Item = T> + Clone) -> impl Display {
    fmt::from_fn(move |f| {
        for (index, item) in items.clone().enumerate() {
            f.write_str(if index == 0 { "" } else { ", " })?;
            item.fmt(f)?;
        }
        Ok(())
    })
}
