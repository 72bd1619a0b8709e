//! Shared-everything threads, which no engine here runs: modules keep their code and stay valid.

use crate::ir::{ImmKind, Op};
use crate::text::{parse, print};
use crate::{ErrorKind, Level, Options, Pipeline, optimize};

/// A shared function for each atomic operator in each order, and every shared declaration.
fn every_operator() -> String {
    let mut funcs = String::new();
    for op in Op::ALL.iter().filter(|op| op.imm_kind() == ImmKind::Atomic) {
        let (atomic, name) = (op.atomic().unwrap(), op.name());
        let is_packed = name.ends_with("_s") || name.ends_with("_u");
        let (place, value) = match (name.split('.').next().unwrap(), is_packed) {
            ("global", _) => ("$counter", "(local.get $n)"),
            ("table", _) => ("$objects (local.get $n)", "(local.get $s)"),
            ("struct", false) => ("$cell 1 (local.get $s)", "(local.get $n)"),
            ("struct", true) => ("$cell 0 (local.get $s)", ""),
            (_, false) => ("$words (local.get $w) (local.get $n)", "(local.get $n)"),
            (_, true) => ("$bytes (local.get $b) (local.get $n)", ""),
        };
        let values = value.repeat(usize::from(atomic.set.is_some()) + usize::from(atomic.compares));
        for order in ["seqcst", "acqrel"] {
            funcs += &format!(
                "(func (export \"{name} {order}\") (type $user) (param $n i32) (param $s (ref null $cell))
                    (param $w (ref $words)) (param $b (ref $bytes)) ({name} {order} {place} {values}) {})",
                if atomic.get.is_some() { "drop" } else { "" }
            );
        }
    }
    format!(
        r#"(module
        (type $cell (sub (shared (struct (field (mut i8)) (field (mut i32))))))
        (type $leaf (sub final $cell (shared (struct (field (mut i8)) (field (mut i32))))))
        (type $words (shared (array (mut i32))))
        (type $bytes (shared (array (mut i8))))
        (type $user (shared (func (param i32 (ref null $cell) (ref $words) (ref $bytes)))))
        (type $test (shared (func (param (ref null (shared extern))) (result i32))))
        (import "env" "objects" (table $objects shared 1 (ref null (shared eq))))
        (global $counter (shared mut i32) (i32.const 0))
        (global $small (export "small") (shared (ref (shared i31))) (ref.i31_shared (i32.const 1)))
        (func (export "test") (type $test)
            (ref.eq (global.get $small) (ref.cast (ref null (shared eq)) (any.convert_extern (local.get 0))))
            (ref.is_null (extern.convert_any (ref.null (shared none))))
            (i31.get_u (ref.i31_shared (global.get $counter)))
            (array.len (array.new_default $words (global.get $counter)))
            i32.add i32.add i32.add)
        {funcs})"#
    )
}

/// The lines of a binary's text that hold an atomic operator, without the indices of types.
fn atomic_accesses(binary: &[u8]) -> Vec<String> {
    let text = wasmprinter::print_bytes(binary).unwrap();
    let lines = text.lines().filter(|line| line.contains(".atomic.") && !line.contains("export"));
    let mut found =
        Vec::from_iter(lines.map(|line| Vec::from_iter(line.split_whitespace().take(2)).join(" ")));
    found.sort();
    found
}

#[test]
fn every_atomic_operator_survives_the_text_and_every_level() {
    let binary = wat::parse_str(every_operator()).unwrap();
    let expected = atomic_accesses(&binary);
    assert_eq!(expected.len(), 2 * 35);
    let text = print(&Pipeline::new(&Options::default()).read(&binary).unwrap());
    assert_eq!(print(&parse(&text).unwrap()), text);
    for (level, _) in Level::NAMED {
        let options = Options { verify_each: true, ..Options::new(level) };
        let output = optimize(text.as_bytes(), &options).unwrap();
        assert_eq!(atomic_accesses(&output.bytes), expected, "{level}");
    }
}

#[test]
fn a_block_of_a_shared_function_gets_a_shared_type() {
    let text = r#"(module (type $f (shared (func (result i32 i32)))) (tag $t (param i32 i32))
        (import "env" "f" (func $f (type $f)))
        (func (export "g") (type $f) (block $h (type $f) (try_table (type $f) (catch $t $h) (call $f)) return) i32.add (i32.const 1)))"#;
    let output = optimize(text.as_bytes(), &Options::new(Level::O2)).unwrap();
    assert!(wasmprinter::print_bytes(output.bytes).unwrap().contains("try_table"));
}

#[test]
fn a_lowering_is_refused() {
    let text = r#"(module (type $f (shared (func (param f32) (result i32))))
        (func (export "f") (type $f) (i32.trunc_sat_f32_s (local.get 0))))"#;
    let mut options = Options::default();
    options.apply_flag("--disable-nontrapping-fptoint").unwrap();
    assert_eq!(optimize(text.as_bytes(), &options).unwrap_err().kind, ErrorKind::Unsupported);
}
