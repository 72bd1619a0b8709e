//! The stand-in for wasm-opt.

use insta::assert_snapshot;

use crate::{Folder, custom_sections};

/// How build tools call wasm-opt. Each reads `in.wasm`, and leaves its result in the file named.
const CALLERS: &[(&str, &str, &str)] = &[
    ("wasm-pack", "in.wasm -o out -O", "out"),
    ("trunk", "--output=out -Oz in.wasm --enable-reference-types", "out"),
    (
        "cargo-leptos",
        "-Oz --enable-bulk-memory --enable-nontrapping-float-to-int in.wasm -o in.wasm",
        "in.wasm",
    ),
    (
        "dioxus",
        "in.wasm -O4 -o out --enable-reference-types --enable-bulk-memory \
         --enable-mutable-globals --enable-nontrapping-float-to-int --memory-packing --strip-debug",
        "out",
    ),
    ("clang", "in.wasm -O2 -o in.wasm", "in.wasm"),
    (
        "dart2wasm",
        "--enable-gc --enable-reference-types --enable-multivalue --enable-exception-handling \
         --enable-nontrapping-float-to-int --enable-sign-ext --enable-bulk-memory \
         --enable-threads --no-inline=*<noInline>* --closed-world --traps-never-happen \
         --type-unfinalizing -Os --type-ssa --gufa -Os --type-merging -Os --type-finalizing \
         --minimize-rec-groups -o out in.wasm",
        "out",
    ),
    ("CosmWasm", "-Os in.wasm -o out", "out"),
    ("older CosmWasm", "-Os --signext-lowering in.wasm -o out", "out"),
    (
        "Kotlin",
        "--enable-gc --enable-reference-types --enable-exception-handling --enable-bulk-memory \
         --enable-nontrapping-float-to-int --no-inline=kotlin.wasm.internal.throwValue \
         --inline-functions-with-loops --traps-never-happen --fast-math --closed-world \
         --type-ssa -O3 -O3 --gufa -O3 --type-merging -O3 -Oz in.wasm -o out",
        "out",
    ),
    (
        "emscripten",
        "--strip-target-features --post-emscripten -O2 --low-memory-unused --zero-filled-memory \
         --pass-arg=directize-initial-contents-immutable --no-stack-ir in.wasm -o in.wasm \
         --mvp-features --enable-sign-ext --enable-mutable-globals",
        "in.wasm",
    ),
    ("TinyGo", "-Oz -g in.wasm --output out", "out"),
];

#[test]
fn build_tools_get_an_optimized_module_and_no_chatter() {
    for (caller, args, output) in CALLERS {
        let folder = Folder::new();
        let outcome = folder.succeed(&format!("wasm-opt {args}"));
        assert!(outcome.stdout.is_empty() && outcome.stderr.is_empty(), "{caller}: {outcome:?}");
        assert!(folder.disassemble(output).contains("i32.const 42"), "{caller}");
        assert_eq!(custom_sections(&folder.read(output)) == ["name"], args.contains(" -g "));
    }
}

#[cfg(unix)]
#[test]
fn a_link_answers_to_the_name() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(crate::IRTOOL, folder.path("wasm-opt")).unwrap();
    let output = std::process::Command::new(folder.path("wasm-opt")).arg("--version").output();
    let version = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(version.starts_with("wasm-opt version 132 "), "{version}");
    assert_eq!(folder.stdout("wasm-opt --version"), version);
}

#[test]
fn with_no_level_nothing_is_optimized() {
    let folder = Folder::new();
    assert!(folder.stdout("wasm-opt in.wasm -S").contains("i32.mul"));
    assert!(!folder.stdout("wasm-opt --precompute in.wasm -S -o -").contains("i32.mul"));
}

#[test]
fn features_are_taken_away_but_never_added() {
    let folder = Folder::new();
    folder.assemble(
        "in.wasm",
        r#"(module (func (export "f") (param i32) (result i32) (i32.extend8_s (local.get 0)))
             (@custom "target_features" "\01+\08sign-ext"))"#,
    );
    let text = |flags| folder.stdout(&format!("wasm-opt -O in.wasm -S {flags}"));
    for flags in ["--signext-lowering --enable-sign-ext", "-mvp", "-all --disable-sign-ext"] {
        assert!(!text(flags).contains("extend8_s"), "{flags}");
    }
    let allowed = text("--mvp-features --enable-sign-ext --enable-simd");
    assert!(allowed.contains("extend8_s") && !allowed.contains("simd"));
}

#[test]
fn what_cannot_be_done_fails_by_name() {
    let folder = Folder::new();
    let before = folder.read("in.wasm");
    assert_snapshot!(folder.failures(&[
        "wasm-opt --asyncify -Oz in.wasm -o in.wasm",
        "wasm-opt --symbolmap=symbols in.wasm -o in.wasm",
        "wasm-opt --enable-warp-drive in.wasm -o in.wasm",
        "wasm-opt -O in.wasm",
        "wasm-opt -O in.wasm -o",
        "wasm-opt -O in.wasm -o in.wasm -osm out.map",
    ]));
    assert_eq!(folder.read("in.wasm"), before);
}
