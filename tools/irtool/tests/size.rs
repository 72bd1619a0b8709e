//! `irtool size`, and components in the commands that only read.

use insta::assert_snapshot;
use irtool::internal::{brotli_size, gzip_size};
use serde_json::{Value, json};

use crate::{Folder, SAMPLE};

/// `left` and `right` share a callee, which therefore only `main` retains.
const SHOP: &str = r#"(module
  (import "env" "log" (func $log))
  (memory (export "memory") 1) (data $text (i32.const 0) "hello")
  (table 1 funcref) (elem (i32.const 0) $callback)
  (func $main (export "run") (call $_ZN4shop4left17h0123456789abcdefE) (call $_ZN4shop5rightEi))
  (func $_ZN4shop4left17h0123456789abcdefE (call $fmt.shared) (call_indirect (i32.const 0)))
  (func $_ZN4shop5rightEi (call $fmt.shared) (call $fmt.own))
  (func $fmt.shared (call $log) (call $fmt.shared))
  (func $fmt.own nop nop nop)
  (func $callback nop)
  (func $"</title><b>'&" (call $fmt.own)))"#;

fn shop() -> Folder {
    let folder = Folder::new();
    folder.assemble("shop.wasm", SHOP);
    folder
}

/// Holds `in.wat` and `in.wasm`, which have [`SAMPLE`] and, one level down, [`SHOP`].
fn component() -> Folder {
    let folder = Folder::new();
    let [sample, shop] = [SAMPLE, SHOP].map(|text| text.replace("(module", "(core module"));
    let text = format!(
        r#"(component {sample} (component {shop} (@custom "notes" "kept"))
             (core instance (instantiate 0)))"#
    );
    folder.assemble("in.wasm", &text);
    folder.write("in.wat", text);
    folder
}

fn json(folder: &Folder, line: &str) -> Value {
    serde_json::from_str(&folder.stdout(line)).unwrap()
}

fn total(list: &Value) -> usize {
    list.as_array().unwrap().iter().map(|row| row["bytes"].as_u64().unwrap() as usize).sum()
}

#[test]
fn bytes_are_listed_by_section_namespace_and_function() {
    assert_snapshot!("tables", shop().stdout("size shop.wasm --top 6"));
}

#[test]
fn a_chain_leads_from_the_host_to_the_function() {
    let folder = shop();
    let why = |name| {
        format!("$ --why {name}\n{}", folder.stdout(&format!("size shop.wasm --why {name}")))
    };
    assert_snapshot!("why", ["callback", "0", "shop::", "fmt.shared", "<b>"].map(why).join("\n"));
    let chain = json!([{"relation": "export", "name": "main"}]);
    assert_eq!(json(&folder, "size shop.wasm --why run --json")[0]["chain"], chain);
    assert!(folder.failures(&["size shop.wasm --why mian"]).contains("did you mean `main`?"));
}

#[test]
fn the_rows_add_up_to_the_file() {
    let folder = component();
    folder.assemble("shop.wasm", SHOP);
    folder.assemble("empty.wasm", "(module)");
    folder.assemble("hollow.wasm", "(component (component))");
    // A linker pads lengths, and a custom section may come twice.
    folder.write("padded.wasm", b"\0asm\x01\0\0\0\0\x82\x80\0\x01a\0\x02\x01a");
    for file in ["in.wasm", "shop.wasm", "empty.wasm", "hollow.wasm", "padded.wasm"] {
        let report = json(&folder, &format!("size {file} --json --html page.html"));
        assert_eq!([&report["rows"], &report["sections"]].map(total), [folder.read(file).len(); 2]);
    }
    assert_eq!(json(&folder, "size in.wat --json"), json(&folder, "size in.wasm --json"));
}

#[test]
fn the_treemap_has_a_tile_for_each_function_and_names_stay_text() {
    let folder = shop();
    folder.succeed("size shop.wasm --html page.html");
    let page = String::from_utf8(folder.read("page.html")).unwrap();
    assert!(page.contains("<title>shop::right(int)\n6 bytes, "), "{page}");
    assert!(page.contains("<title>&lt;/title&gt;&lt;b&gt;") && !page.contains("<b>'&"));
    assert!(!page.contains("NaN"));
}

#[test]
fn a_truncated_component_is_refused() {
    let folder = component();
    folder.write("cut.wasm", &folder.read("in.wasm")[..60]);
    let lines = ["size cut.wasm", "print cut.wasm", "compare --against in.wasm cut.wasm"];
    assert_eq!(folder.failures(&lines).matches("(at offset 0x").count(), 3);
}

#[test]
fn a_component_is_printed_module_by_module() {
    let folder = component();
    let text = folder.stdout("print in.wat");
    assert!(text.starts_with("; core module 0") && text.contains("\n; core module 1"), "{text}");
    let one = folder.stdout("print in.wasm --func callback");
    assert!(one.starts_with("; core module 1") && !one.contains("answer"), "{one}");
    assert!(folder.failures(&["print in.wasm --func calback"]).contains("mean `callback`?"));
    assert!(folder.stdout("size in.wasm --why callback").contains("in core module 1"));
}

#[test]
fn components_are_compared_function_by_function() {
    let folder = component();
    folder.succeed("opt -O1 -g in.wasm -o out.wasm");
    let report = json(&folder, "compare --against in.wasm out.wasm --json");
    let functions = report[0]["functions"].as_array().unwrap();
    assert!(functions.contains(&json!({"name": "answer", "ours": 7, "theirs": 10})), "{report}");
    assert!(functions.contains(&json!({"name": "1: fmt.own", "ours": 2, "theirs": 5})), "{report}");
    let code = |flags| folder.stdout(&format!("compare --against in.wasm out.wasm {flags}"));
    assert_eq!(code("--func fmt.own").matches("nop").count(), 3);
    assert!(code("--func callback --as ir").contains("func $callback"));
}

#[test]
fn compressed_sizes_are_those_of_the_binary() {
    let folder = shop();
    let binary = folder.read("shop.wasm");
    let [gzip, brotli] = [gzip_size(&binary), brotli_size(&binary)];
    let report = json(&folder, "size shop.wasm --json --compressed");
    assert_eq!([&report["gzip"], &report["brotli"]], [gzip, brotli]);
    folder.write("shop.wat", SHOP);
    let title = format!("bytes, {gzip} after gzip, {brotli} after Brotli\n");
    assert!(folder.stdout("size shop.wat --compressed").contains(&title));
}
