//! Keeps `ir-spec/` true.

use super::{fixpoint, valid};

#[test]
fn examples_are_valid() {
    for example in include_str!("../../../ir-spec/syntax.md").split("```ir\n").skip(1) {
        fixpoint(&valid(example.split("```").next().unwrap()));
    }
}
