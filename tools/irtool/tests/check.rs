//! `irtool check` must notice each kind of difference that it claims to compare.

use super::Folder;

const BEFORE: &str = r#"(module
  (import "env" "log" (func $log (param i32)))
  (memory (export "memory") 1)
  (global $count (export "count") (mut i32) (i32.const 0))
  (func (export "f") (param i32) (result i32)
    (call $log (i32.const 11))
    (i32.store8 (i32.const 9) (i32.const 22))
    (global.set $count (i32.const 33))
    (i32.div_u (i32.const 44) (local.get 0))))"#;

fn check(after: &str) -> (i32, String) {
    let folder = Folder::new();
    folder.write("before.wat", BEFORE);
    folder.assemble("after.wasm", after);
    let outcome = folder.pipe("check before.wat after.wasm", b"");
    (outcome.status, String::from_utf8(outcome.stdout).unwrap())
}

#[test]
fn equal_modules_agree() {
    let (status, text) = check(BEFORE);
    assert!(status == 0 && text.starts_with("no difference found"), "{text}");
}

#[test]
fn each_kind_of_difference_is_named() {
    for (old, new, named) in [
        ("11", "12", "the imports that `f("),
        ("22", "23", "byte 9 of memory `memory`"),
        ("33", "34", "global `count`"),
        ("44", "4400", "the outcome of `f("),
        ("\"f\"", "\"g\"", "the exports"),
    ] {
        let (status, text) = check(&BEFORE.replace(old, new));
        assert!(status == 1 && text.contains(named), "{text}");
    }
}

#[test]
fn an_export_that_overflows_the_stack_does_not_hide_the_others() {
    let folder = Folder::new();
    // The two stop at different depths, which `$depth` would show had they not started afresh.
    let module = |step: u32, answer: u32| {
        format!(
            r#"(module (global $depth (mut i32) (i32.const 0))
                 (func $a (export "a")
                   (global.set $depth (i32.add (global.get $depth) (i32.const {step}))) (call $a))
                 (func (export "b") (result i32) (i32.add (global.get $depth) (i32.const {answer}))))"#
        )
    };
    folder.write("before.wat", module(1, 7));
    folder.write("same.wat", module(2, 7));
    folder.write("other.wat", module(1, 8));
    assert_eq!(
        folder.stdout("check before.wat same.wat"),
        "no difference found: 20 calls returned, 0 trapped or threw\n\
         not compared: `a()` ended in a stack overflow\n"
    );
    let outcome = folder.pipe("check before.wat other.wat", b"");
    assert!(
        outcome.status == 1 && outcome.stdout.starts_with(b"the modules differ in the outcome")
    );
}
