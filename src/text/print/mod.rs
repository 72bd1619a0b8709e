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

use std::fmt::{self, Display};

pub(super) use self::function::BodyPrinter;
pub(super) use self::names::Printer;
use crate::ir::{FuncId, Function, Module};

/// The whole module.
pub fn print(module: &Module) -> String {
    Printer::new(module).module()
}

/// One function, with `func` as its body and the names that [`print`] would use. Choosing those
/// takes time linear in the declarations of the module.
pub fn print_function(module: &Module, id: FuncId, func: &Function) -> String {
    Printer::new(module).function(id, Some(func))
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
