//! What filetests cannot say: properties, scale, snapshots, and that the reference is true.

mod diagnostics;
mod irreducible;
mod layout;
mod released;
mod round_trip;
mod sharing;
mod spec;
mod tutorial;

use super::{parse, print};
use crate::analysis::verify_module;
use crate::ir::Module;

const OPERATORS: &str = include_str!("../../../filetests/parser/operators.ir");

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

/// The same cases on every run.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
