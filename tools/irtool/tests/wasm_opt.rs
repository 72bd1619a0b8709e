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
    ("TinyGo", "--asyncify -Oz -g in.wasm --output out", "out"),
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
    assert!(folder.stdout("wasm-opt -s 2 -ol 5 in.wasm -S").contains("i32.mul"));
    for flags in ["-Oz -O0", "-O0 --dce", "-s 2 --optimize-stack-ir"] {
        assert!(
            !folder.stdout(&format!("wasm-opt {flags} in.wasm -S")).contains("i32.mul"),
            "{flags}"
        );
    }
    assert!(folder.stdout("IRTOOL_FLAGS=-Od wasm-opt in.wasm -S").contains("i32.mul"));
    assert!(folder.stdout("IRTOOL_FLAGS=-O0 wasm-opt -O in.wasm -S").contains("i32.mul"));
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
    for flags in [
        "--signext-lowering --enable-sign-ext",
        "-mvp --disable-sign-ext",
        "-all --disable-sign-ext",
    ] {
        assert!(!text(flags).contains("extend8_s"), "{flags}");
    }
    let allowed = text("--mvp-features --enable-sign-ext --enable-simd");
    assert!(allowed.contains("extend8_s") && !allowed.contains("simd"));
    assert!(text("-mvp").contains("extend8_s"), "the section allows it");
    folder.succeed("wasm-opt --strip-target-features in.wasm -o in.wasm");
    assert!(!text("-mvp").contains("extend8_s"));
    assert!(text("--emit-target-features").contains("+\\08sign-ext"));
    assert_eq!(folder.stdout("wasm-opt in.wasm --print-features"), "--enable-sign-ext\n");
}

#[test]
fn what_cannot_be_done_fails_by_name() {
    let folder = Folder::new();
    let before = folder.read("in.wasm");
    folder.write("pair.wat", r#"(module (func (export "f") (result i32 i32) unreachable))"#);
    assert_snapshot!(folder.failures(&[
        "wasm-opt --safe-heap -Oz in.wasm -o in.wasm",
        "wasm-opt --asyncify --pass-arg=asyncify-import@env.f in.wasm -o in.wasm",
        "wasm-opt --fast-math=false in.wasm -o in.wasm",
        "wasm-opt -mvp pair.wat -o in.wasm",
        "IRTOOL_FLAGS=-Ox wasm-opt -O in.wasm -o in.wasm",
        "opt --pass asincify in.wasm -o in.wasm",
        "wasm-opt --enable-warp-drive in.wasm -o in.wasm",
        "wasm-opt -O in.wasm -o",
    ]));
    assert_eq!(folder.read("in.wasm"), before);
}

#[test]
fn input_and_output_are_optional() {
    let folder = Folder::new();
    assert!(folder.succeed("wasm-opt in.wasm").stderr.contains("only checked"));
    assert_eq!(folder.succeed("wasm-opt -q in.wasm").stderr, "");
    assert_eq!(folder.pipe("wasm-opt -O -o out", &folder.read("in.wasm")).status, 0);
    assert!(folder.disassemble("out").contains("i32.const 42"));
}

#[test]
fn the_version_decides_how_new_names_are_printed() {
    let folder = Folder::new();
    folder.assemble("in.wasm", r#"(module (import "env" "a\"b" (func)) (export "run" (func 0)))"#);
    let line = "wasm-opt --minify-imports-and-exports in.wasm -o out";
    let json = r#"{"exports":[["run","b"]],"imports":[["env","a\"b","a"]]}"#;
    assert_eq!(folder.stdout(line).trim_end(), json);
    assert_eq!(
        folder.stdout("opt -q --pass minify-imports-and-exports in.wasm -o out").trim_end(),
        json
    );
    let old = |line| folder.stdout(&format!("IRTOOL_WASM_OPT_VERSION=123 {line}"));
    assert_eq!(old(line), "a\"b => a\nrun => b\n");
    assert!(old("wasm-opt --version").starts_with("wasm-opt version 123 "));
}

#[test]
fn a_function_map_describes_the_output_and_adds_no_names_to_it() {
    let folder = Folder::new();
    assert_eq!(folder.stdout("wasm-opt --print-function-map in.wasm"), "0:unused\n1:answer\n");
    folder.succeed("wasm-opt -O --symbolmap=symbols in.wasm -o out");
    assert_eq!(folder.read("symbols"), b"0:answer\n");
    assert!(custom_sections(&folder.read("out")).is_empty());
    folder.assemble("in.wasm", "(module $app (func $f))");
    let text = folder.stdout("wasm-opt --emit-module-names in.wasm -S");
    assert!(text.contains("$app") && !text.contains("$f"), "{text}");
}

#[test]
fn what_the_user_or_the_producer_forbids_is_not_inlined() {
    let folder = Folder::new();
    let module = |annotation| {
        format!(
            r#"(module (import "e" "f" (func)) {annotation}
                (func $small (call 0) (call 0)) (func (export "main") (call $small) (call 0)))"#
        )
    };
    let stays = |annotation, flags| {
        folder.assemble("in.wasm", &module(annotation));
        folder.stdout(&format!("wasm-opt -g -Os {flags} -S")).contains("call $small")
    };
    assert!(!stays("", "in.wasm") && !stays("", "--no-inline in.wasm"));
    for flags in [
        "--no-inline=sm* in.wasm",
        "-pa no-inline@small in.wasm",
        "-sp inlining in.wasm",
        "-ocimfs 1 in.wasm",
    ] {
        assert!(stays("", flags), "{flags}");
    }
    assert!(stays(r#"(@custom "binaryen.inline" "\01\01\01\00\01\00")"#, "in.wasm"));
    assert!(stays(r#"(@custom "metadata.code.inline" "\01\02\01\01\01\00")"#, "in.wasm"));
}

#[test]
fn asyncify_reads_lists_from_files_and_explains_itself() {
    let folder = Folder::new();
    folder.assemble(
        "in.wasm",
        r#"(module (import "env" "sleep" (func $sleep)) (import "env" "log" (func $log))
            (func $a (call $sleep)) (func $b (call $log)))"#,
    );
    folder.write("list", "\u{feff}env.other\r\nenv.sl*");
    let flags = "-pa asyncify-imports@@list -pa asyncify-verbose";
    assert_eq!(
        folder.stdout(&format!("wasm-opt --asyncify {flags} in.wasm -o out")),
        "[asyncify] sleep can unwind, since it is an import\n[asyncify] a can unwind, since it calls sleep\n"
    );
    assert!(
        folder
            .failures(&["opt --asyncify out -o out"])
            .contains("exports `asyncify_start_unwind` already")
    );
}

#[cfg(unix)]
#[test]
fn what_irtool_cannot_serve_goes_to_the_fallback() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    folder.write("real", "#!/bin/sh\necho \"$@\"; exit 3");
    std::fs::set_permissions(folder.path("real"), PermissionsExt::from_mode(0o755)).unwrap();
    let run = |flags| folder.pipe(&format!("IRTOOL_FALLBACK=./real wasm-opt {flags} -o out"), &[]);
    let outcome = run("--safe-heap in.wasm");
    assert_eq!((outcome.status, &outcome.stdout[..]), (3, &b"--safe-heap in.wasm -o out\n"[..]));
    assert_eq!(outcome.stderr.lines().count(), 1, "{}", outcome.stderr);
    assert_eq!([run("-O in.wasm").status, run("-O missing.wasm").status], [0, 1]);
}
