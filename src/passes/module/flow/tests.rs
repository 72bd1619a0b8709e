//! The stress shape: a hierarchy in which every class's code can meet every other class's objects.

use std::fmt::Write;

use crate::{Level, Options, optimize};

/// Each class has a vtable, a method that is called, one that is not, and a function that makes an object.
fn hierarchy(classes: usize) -> String {
    let fields = "(struct (field (ref $vtable)) (field (mut i32)) (field i64))";
    let mut text = format!(
        "(module (type $method (func (param (ref struct)) (result i32)))
        (type $vtable (struct (field (ref $method)) (field (ref $method))))
        (rec (type $c0 (sub {fields}))"
    );
    (1..classes).for_each(|class| {
        _ = writeln!(text, "(type $c{class} (sub $c{} {fields}))", (class - 1) / 8)
    });
    text += ") (global $last (mut (ref null $c0)) (ref.null none)) (export \"run\" (func $make0))";
    for class in 0..classes {
        let next = |side| Some(2 * class + side).filter(|&next| next < classes);
        let calls = String::from_iter(
            [1, 2].into_iter().filter_map(next).map(|next| format!("(call $make{next})")),
        );
        _ = writeln!(
            text,
            "(global $v{class} (ref $vtable) (struct.new $vtable (ref.func $used{class}) (ref.func $unused{class})))
            (func $used{class} (type $method) (i32.add (struct.get $c0 1 (global.get $last)) (ref.test (ref $c{class}) (local.get 0))))
            (func $unused{class} (type $method) (i32.const {class}))
            (func $make{class} (param i32) (result i32)
              (global.set $last (struct.new $c{class} (global.get $v{class}) (local.get 0) (i64.const 0)))
              (local.get 0) {calls}
              (struct.set $c0 1 (global.get $last) (call_ref $method (ref.as_non_null (global.get $last))
                (struct.get $vtable 0 (struct.get $c0 0 (global.get $last)))))
              (i32.add (struct.get $c0 1 (global.get $last))))"
        );
    }
    text + ")"
}

#[test]
fn twenty_thousand_classes_stay_within_the_budget() {
    let mut options = Options::new(Level::Os);
    options.assume.closed_world = true;
    let input = hierarchy(20_000);
    let output = optimize(input.as_bytes(), &options).unwrap();
    let flow = output.statistics.passes.iter().find(|pass| pass.name == "flow").unwrap();
    assert_eq!(flow.budget_hits, 0);
    assert!(output.statistics.functions < 2 * 20_000, "the methods that nothing calls go");
}
