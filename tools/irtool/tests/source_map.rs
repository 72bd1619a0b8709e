//! Source maps.

use sourcemap::{SourceMap, SourceMapBuilder};
use wasmparser::{Operator, Parser, Payload};

use crate::{Folder, custom_sections};

/// Once `$unused` is gone and `$divide` is inlined, no instruction is where it was.
const MODULE: &str = r#"(module
  (func $unused (result i32) (i32.const 1))
  (func $divide (param i32 i32) (result i32) (i32.div_u (local.get 0) (local.get 1)))
  (func (export "main") (param i32) (result i32)
    (call $divide (i32.mul (i32.const 6) (i32.const 7)) (local.get 0))))"#;

fn operators(binary: &[u8]) -> Vec<(Operator<'_>, u32)> {
    let mut all = Vec::new();
    for payload in Parser::new(0).parse_all(binary) {
        if let Payload::CodeSectionEntry(body) = payload.unwrap() {
            let operators = body.get_operators_reader().unwrap().into_iter_with_offsets();
            all.extend(operators.map(Result::unwrap).map(|(op, offset)| (op, offset as u32)));
        }
    }
    all
}

fn offset_of_division(binary: &[u8]) -> u32 {
    operators(binary).iter().find(|(op, _)| matches!(op, Operator::I32DivU)).unwrap().1
}

/// A folder with the module, and a map that gives each of its instructions a line of its own.
fn mapped() -> Folder {
    let folder = Folder::new();
    folder.assemble("in.wasm", MODULE);
    let mut map = SourceMapBuilder::new(None);
    for (_, offset) in operators(&folder.read("in.wasm")) {
        map.add(0, offset, offset, 0, Some("main.c"), None, false);
    }
    let mut json = Vec::new();
    map.into_sourcemap().to_writer(&mut json).unwrap();
    folder.write("in.map", json);
    folder
}

#[test]
fn an_instruction_that_traps_keeps_its_line() {
    let folder = mapped();
    let line = offset_of_division(&folder.read("in.wasm"));
    for command in [
        "opt -Oz in.wasm -o out --input-source-map in.map --output-source-map out.map",
        "wasm-opt -O3 in.wasm -o out -ism in.map -osm out.map -osu out.map",
    ] {
        folder.succeed(command);
        let (output, map) = (folder.read("out"), folder.read("out.map"));
        let (offset, map) = (offset_of_division(&output), SourceMap::from_slice(&map).unwrap());
        assert_ne!(offset, line);
        let token = map.lookup_token(0, offset).unwrap();
        assert_eq!((token.get_source(), token.get_src_line()), (Some("main.c"), line));
        assert_eq!(custom_sections(&output), ["sourceMappingURL"]);
        assert!(output.ends_with(b"\x07out.map"));
    }
}

#[test]
fn a_broken_map_stops_the_run() {
    let folder = mapped();
    folder.write("in.map", "{");
    let line = "opt in.wasm -o out --input-source-map in.map --output-source-map out.map";
    assert!(folder.failures(&[line]).contains("in.map is not a source map"));
    assert!(!folder.path("out").exists() && !folder.path("out.map").exists());
}

#[test]
fn a_failed_run_changes_neither_file() {
    let folder = mapped();
    let before = ["in.wasm", "in.map"].map(|name| folder.read(name));
    let line = |module, map| {
        format!("opt in.wasm -o {module} --input-source-map in.map --output-source-map {map}")
    };
    folder.failures(&[&line("no/out", "in.map"), &line("in.wasm", "no/map"), &line(".", "in.map")]);
    #[cfg(target_os = "linux")]
    folder.failures(&[&line("/dev/full", "in.map"), &line("in.wasm", "/dev/full")]);
    for (module, map) in [("out", "out"), ("in.wasm", "./in.wasm"), ("-", "-")] {
        assert!(folder.failures(&[&line(module, map)]).contains("two outputs cannot both go to"));
    }
    assert_eq!(["in.wasm", "in.map"].map(|name| folder.read(name)), before);
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 2);
}

#[test]
fn each_function_starts_an_entry_and_other_fields_survive() {
    let folder = Folder::new();
    folder.assemble(
        "in.wasm",
        r#"(module (func (export "a") (result i32) (i32.clz (i32.load (i32.const 0))))
            (func (export "b")) (memory 1) (@custom "sourceMappingURL" "\07old.map"))"#,
    );
    let fields = r#""x_own":[7],"file":"app","sourceRoot":"/src/","sources":["a.c"],"version":3"#;
    folder.write("in.map", format!(r#"{{"names":[],"mappings":"AAAA",{fields}}}"#));
    folder.succeed("wasm-opt -O1 in.wasm -o out -ism in.map -osm out.map");
    let (output, json) = (folder.read("out"), String::from_utf8(folder.read("out.map")).unwrap());
    assert!(fields.split(',').all(|field| json.contains(field)), "{json}");
    assert!(output.ends_with(b"\x07old.map"));
    let starts = Parser::new(0).parse_all(&output).filter_map(|payload| match payload.unwrap() {
        Payload::CodeSectionEntry(body) => Some(body.range().start as u32),
        _ => None,
    });
    let map = SourceMap::from_slice(json.as_bytes()).unwrap();
    let entries =
        Vec::from_iter(map.tokens().map(|token| (token.get_dst_col(), token.has_source())));
    assert_eq!(entries, Vec::from_iter(starts.zip([true, false])));
}
