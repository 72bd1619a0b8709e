//! `irtool compare`.

use insta::assert_snapshot;
use serde_json::Value;

use crate::Folder;

/// Holds `a.wasm` and `b.wasm`, whose functions are in different orders.
fn pair() -> Folder {
    let folder = Folder::new();
    folder.assemble(
        "a.wasm",
        r#"(module (func $"<b>&" (param i32) local.get 0 local.set 0) (func $wins) (func $extra))"#,
    );
    folder.assemble("b.wasm", r#"(module (func $wins nop) (func $"<b>&" (param i32)))"#);
    folder
}

#[test]
fn two_modules_are_compared_worst_first() {
    let folder = pair();
    let text = folder.stdout("compare --against b.wasm a.wasm");
    // The size after gzip depends on the library's version.
    let lines = text.lines().filter(|line| !line.starts_with("gzip"));
    assert_snapshot!("tables", Vec::from_iter(lines).join("\n"));
    assert_snapshot!("function", folder.stdout("compare --against b.wasm a.wasm --func 0"));
}

#[test]
fn functions_without_names_are_matched_by_index() {
    let folder = pair();
    folder.assemble("b.wasm", "(module (func) (func nop nop))");
    let json = folder.stdout("compare --against b.wasm a.wasm --json");
    let json: Value = serde_json::from_str(&json).unwrap();
    let expected = serde_json::json!([
        {"name": "<b>&", "ours": 6, "theirs": 2},
        {"name": "extra", "ours": 2, "theirs": 0},
        {"name": "wins", "ours": 2, "theirs": 4},
    ]);
    assert_eq!(json[0]["functions"], expected);
}

#[test]
fn names_stay_text_in_html() {
    let folder = pair();
    folder.succeed("compare --against b.wasm a.wasm --html page.html");
    let page = String::from_utf8(folder.read("page.html")).unwrap();
    assert!(page.contains("<code>&lt;b&gt;&amp;</code>") && !page.contains("<b>&"));
}

#[cfg(unix)]
#[test]
fn a_missing_or_false_wasm_opt_is_noticed() {
    let folder = Folder::new();
    assert!(folder.failures(&["compare in.wasm"]).contains("apt install binaryen"));
    std::os::unix::fs::symlink(crate::IRTOOL, folder.path("wasm-opt")).unwrap();
    assert!(folder.failures(&["compare in.wasm"]).contains("is irtool itself"));
}

#[cfg(unix)]
#[test]
fn wasm_opt_gets_the_level_and_the_features_that_it_knows() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    // It notes its arguments, and copies the input.
    let script = r#"#!/bin/sh
        case $1 in
          --version) echo wasm-opt version 1 ;;
          --help) echo --enable-simd --enable-gc ;;
          *) echo "$1 $2 $3" >arguments; /bin/cp "$4" "$6" ;;
        esac"#;
    folder.write("wasm-opt", script);
    std::fs::set_permissions(folder.path("wasm-opt"), PermissionsExt::from_mode(0o755)).unwrap();
    folder.assemble(
        "in.wasm",
        r#"(module (func (export "f") (param v128) (result i32) (i32.extend8_s (i32.const 1))))"#,
    );
    let json = folder.stdout("compare -Oz in.wasm --json --keep kept");
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(folder.read("arguments"), b"--enable-simd -Oz -g\n");
    let size = |side: &str| json[0][side]["size"].as_u64().unwrap();
    assert_eq!((size("theirs"), size("ours")), (size("input"), size("input") - 1));
    assert_eq!(json[0]["functions"][0]["name"], "f");
    assert!(json[0]["ours"]["peak_memory"].as_u64().unwrap() > 1 << 20);

    let extends = |file| folder.stdout(&format!("print kept/{file}")).contains("extend8_s");
    assert_eq!(["in.irtool.wasm", "in.wasm-opt.wasm"].map(extends), [false, true]);
    assert!(folder.failures(&["compare in.wasm in.wasm --keep kept"]).contains("different names"));

    // wasm-opt gets the core modules of a component one by one.
    let core = crate::SAMPLE.replace("(module", "(core module (func (param v128))");
    folder.assemble("in.wasm", &format!("(component {core} (component {core}))"));
    folder.succeed("compare -Oz in.wasm --keep kept");
    let folded = |file| folder.disassemble(&format!("kept/{file}")).matches("const 42").count();
    assert_eq!(["in.irtool.wasm", "in.wasm-opt.wasm"].map(folded), [2, 0]);
}
