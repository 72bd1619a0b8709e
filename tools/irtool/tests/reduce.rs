//! `irtool extract` and `irtool reduce`.

use insta::assert_snapshot;

use crate::{Folder, IRTOOL, shell};

/// `$inner` divides by a zero that takes `sccp` to see, and `$main` reaches it only through a table.
const PROGRAM: &str = r#"(module
  (type $unused (struct (field f64)))
  (import "env" "log" (func $log (param i32)))
  (memory (export "memory") 1) (data (i32.const 8) "\2a and some text")
  (global $count (mut i32) (i32.const 0)) (global $base i32 (i32.const 8))
  (table 2 funcref) (elem (i32.const 0) $inner $read)
  (tag $oops (param i32))
  (func $main (export "main") (param $x i32) (result i32)
    (call $log (call $read (local.get $x)))
    (call_indirect (param i32) (result i32) (local.get $x) (i32.and (local.get $x) (i32.const 1))))
  (func $read (param $x i32) (result i32)
    (global.set $count (call $double (local.get $x)))
    (i32.load8_u (global.get $base)))
  (func $double (param $x i32) (result i32) (i32.shl (local.get $x) (i32.const 1)))
  (func $inner (param $x i32) (result i32) (local $sum i32)
    (block $done (block $two (block $one (br_table $one $two $done (local.get $x)))
      (loop $again
        (local.set $sum (i32.add (local.get $sum) (i32.load (local.get $x))))
        (local.set $sum (block $caught (result i32)
          (try_table (catch $oops $caught) (call $log (local.get $sum)))
          (i32.rem_u (local.get $sum) (i32.sub (i32.const 7) (i32.const 7)))))
        (br_if $again (local.tee $x (i32.sub (local.get $x) (i32.const 4))))))
      (global.set $count (local.get $sum)))
    (local.get $sum)))"#;

fn program() -> Folder {
    let folder = Folder::new();
    folder.assemble("in.wasm", PROGRAM);
    folder
}

fn text(folder: &Folder, name: &str) -> String {
    String::from_utf8(folder.read(name)).unwrap()
}

#[test]
fn an_extracted_function_imports_what_other_code_could_change() {
    let folder = program();
    assert_snapshot!("extracted", folder.stdout("extract --func read in.wasm"));
    for func in ["main", "inner --func 2", "inner --recursive"] {
        for file in ["out.wasm", "out.wat", "out.ir"] {
            folder.succeed(&format!("extract --func {func} in.wasm -o {file}"));
            folder.succeed(&format!("verify {file}"));
        }
    }
    let failures = folder.failures(&["extract --func raed in.wasm", "extract --func log in.wasm"]);
    assert!(failures.contains("mean `read`?") && failures.contains("is an import"), "{failures}");
}

#[cfg(feature = "wasmtime")]
#[test]
fn a_recursive_extract_runs_as_it_did() {
    let folder = program();
    let reference = PROGRAM.replace(r#"(export "main")"#, "");
    folder.write("read.wat", reference.replace("func $read", r#"func $read (export "read")"#));
    folder.succeed("extract --func read --recursive in.wasm -o out.wasm");
    assert!(folder.stdout("check read.wat out.wasm").contains("20 calls returned"));
    assert!(!folder.disassemble("out.wasm").contains("$inner"));
}

#[test]
fn what_a_pass_trips_over_is_reduced_in_every_format() {
    let folder = program();
    folder.write("in.wat", PROGRAM);
    folder.write("in.ir", folder.stdout("print in.wasm"));
    let test = shell(&format!("'{IRTOOL}' run pass=sccp {{}} 2>&1 | grep -q 'warning.*zero'"));
    for file in ["in.wasm", "in.wat", "in.ir"] {
        folder.succeed(&format!("reduce {file} --test {test} -o out"));
        assert_eq!(folder.read("out")[0], folder.read(file)[0], "it keeps its format");
        let small = folder.stdout("print out");
        assert!(small.contains("i32.rem_u") && small.lines().count() <= 7, "{small}");
    }
}

#[test]
fn what_the_ir_does_not_record_is_reduced_too() {
    let folder = program();
    let with_nops = PROGRAM.replace("(i32.shl (", "(nop) (nop) (nop) (i32.shl (");
    let component = with_nops.replace("(module", "(component (core module") + ")";
    folder.assemble("in.wasm", &with_nops);
    folder.assemble("component.wasm", &component);
    let test = shell(r"od -An -v -tx1 {} | tr -d '\n' | grep -q '00.01.01.01'");
    for file in ["in.wasm", "component.wasm"] {
        folder.succeed(&format!("reduce {file} --test {test} -o out.wat"));
        let small = text(&folder, "out.wat");
        assert!(small.lines().count() <= 12, "{small}");
    }

    folder.write("in.ir", format!("; a comment\n; another\n{}", folder.stdout("print in.wasm")));
    folder.succeed(&format!("reduce in.ir --test {} -o out.ir", shell("grep -q another")));
    let small = text(&folder, "out.ir");
    assert!(small.starts_with("; another\n") && small.lines().count() <= 2, "{small}");
}

#[test]
fn text_that_is_shorter_than_its_printed_form_is_reduced_as_written() {
    let folder = Folder::new();
    let body = "(drop (i32.clz (i32.add (i32.const 2) (i32.const 3))))";
    folder.write("in.wat", format!("\u{feff}(module\r\n(func {body}))"));
    folder.succeed(&format!("reduce in.wat --test {} -o out.wat", shell("grep -q clz")));
    let small = text(&folder, "out.wat");
    assert!(small.contains("clz") && !small.contains("add"), "{small}");
}

#[test]
fn nothing_is_written_unless_the_input_is_valid_and_of_interest() {
    let folder = Folder::new();
    folder.write("cut.wasm", &folder.read("in.wasm")[..30]);
    let failing = format!("reduce in.wasm -o out --test {}", shell("echo why; exit 3 #"));
    let failures = folder.failures(&[&failing, "reduce cut.wasm -o out --test true"]);
    assert!(failures.contains("exits with 3\n  why") && failures.contains("(at offset 0x"));
    assert!(!folder.path("out").exists());
}
