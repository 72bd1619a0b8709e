mod spec;

use super::{parse, print};
use crate::analysis::verify_module;
use crate::ir::Module;

#[track_caller]
fn valid(text: &str) -> Module {
    let module = parse(text).unwrap_or_else(|error| panic!("{error} in:\n{text}"));
    verify_module(&module).unwrap_or_else(|error| panic!("{} in:\n{text}", error.message));
    module
}

/// Prints a module, and checks that reading and printing that changes nothing.
#[track_caller]
fn fixpoint(module: &Module) -> String {
    let printed = print(module);
    assert_eq!(print(&valid(&printed)), printed);
    printed
}
