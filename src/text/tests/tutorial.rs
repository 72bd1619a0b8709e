//! The pass in `docs/adding-a-pass.md` compiles, and does what the page says.

#[path = "mul_to_shift.rs"]
mod mul_to_shift;

use super::{fixpoint, valid};
use crate::{Options, Pipeline};

#[test]
fn the_example_pass_meets_its_checks() {
    let page = include_str!("../../../docs/adding-a-pass.md");
    assert!(page.contains(include_str!("mul_to_shift.rs")));
    let test = page.split("```").nth(1).unwrap().strip_prefix("ir").unwrap();
    let mut module = valid(test);
    Pipeline::new(&Options::default()).run_passes(&mut module, &[mul_to_shift::PASS]).unwrap();
    let printed = fixpoint(&module);
    let checks = test.lines().filter_map(|line| line.strip_prefix("; check")?.split_once(": "));
    assert_eq!(checks.filter(|(_, expected)| printed.contains(expected)).count(), 2, "{printed}");
}
