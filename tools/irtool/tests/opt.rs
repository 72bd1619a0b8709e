//! `irtool opt`.

use insta::assert_snapshot;

use irtool::internal::gzip_size;

use crate::{Folder, SAMPLE, custom_sections};

#[test]
fn the_extension_picks_the_output_format_and_the_content_the_input_format() {
    let folder = Folder::new();
    for output in ["out.wasm", "out.wat", "out.ir"] {
        folder.succeed(&format!("opt in.wasm -o {output}"));
        std::fs::copy(folder.path(output), folder.path("misnamed.txt")).unwrap();
        folder.succeed("opt -O0 misnamed.txt -o again");
        assert_eq!(folder.disassemble("again"), folder.disassemble("out.wasm"), "{output}");
    }
    assert!(folder.disassemble("out.wasm").contains("i32.const 42"));
    assert!(folder.read("out.wat").starts_with(b"(module"));
}

#[test]
fn streams_and_in_place_output_give_the_same_bytes() {
    let folder = Folder::new();
    let piped = folder.pipe("opt -q -O - -o -", &folder.read("in.wasm"));
    assert_eq!((piped.status, piped.stderr.as_str()), (0, ""));
    let before = folder.read("in.wasm").len();
    let summary = folder.succeed("opt in.wasm -o in.wasm -j 7").stderr;
    assert_eq!(piped.stdout, folder.read("in.wasm"));
    assert!(summary.starts_with(&format!("in.wasm: {before} -> {} bytes", piped.stdout.len())));
}

#[test]
fn text_as_editors_save_it_reads_like_clean_text() {
    let folder = Folder::new();
    folder.write("saved.wat", format!("\u{feff};; note\r\n\t{}", SAMPLE.replace('\n', "\r\n")));
    let binary = |input| folder.succeed(&format!("opt {input} -o -")).stdout;
    assert_eq!(binary("saved.wat"), binary("in.wasm"));
}

#[test]
fn bad_input_is_explained_and_leaves_the_output_alone() {
    let folder = Folder::new();
    folder.write("out", "precious");
    folder.write("empty", "");
    folder.write("cut.wasm", &folder.read("in.wasm")[..30]);
    folder.write("app.gz", [0x1f, 0x8b, 8, 0]);
    folder.write("page.wasm", "<!DOCTYPE html>\n<title>404</title>");
    folder.write("photo", [0xff, 0xd8, 0xff]);
    folder.write("syntax.wat", "\u{feff}(module\n  (func i32.cnst 1))");
    folder.write("types.wat", "(module\n  (func (result i32)\n    (i32.eqz (i64.const 1))))");
    folder.write("limits.wat", "(module\n  (memory (export \"m\") 1)\n  (memory 2 1))");
    folder.write("types.ir", "func $f(%x: i64) -> i32 {\n    %y = i32.eqz %x\n    return %y\n}");
    assert_snapshot!(folder.failures(&[
        "opt empty -o out",
        "opt cut.wasm -o out",
        "opt app.gz -o out",
        "opt page.wasm -o out",
        "opt photo -o out",
        "opt syntax.wat -o out",
        "opt types.wat -o out",
        "opt limits.wat -o out",
        "opt types.ir -o out",
        "opt in.wasm -o out -O7",
        "opt in.wasm -o out --no-pass scp",
        "opt in.wasm -o out --disable-sign-exp",
        "opt in.wasm -o out --stack-pointer sp",
    ]));
    assert!(folder.failures(&["opt missing -o out"]).contains("cannot read missing"));
    assert!(folder.failures(&["opt in.wasm -o no/out"]).contains("cannot write no/out"));
    assert_eq!(folder.read("out"), b"precious");
}

#[cfg(unix)]
#[test]
fn an_output_keeps_its_link_and_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::new();
    std::fs::set_permissions(folder.path("in.wasm"), PermissionsExt::from_mode(0o750)).unwrap();
    symlink("in.wasm", folder.path("link")).unwrap();
    folder.succeed("opt link -o link");
    assert!(folder.path("link").is_symlink());
    assert!(folder.disassemble("in.wasm").contains("i32.const 42"));
    assert_eq!(folder.path("in.wasm").metadata().unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn custom_sections_are_kept_updated_or_stripped() {
    let folder = Folder::new();
    folder.assemble(
        "in.wasm",
        r#"(module (func $f (export "f"))
             (@custom "notes" "kept") (@producers (language "C" "11")))"#,
    );
    folder.succeed("opt in.wasm -o once");
    folder.succeed("opt once -o twice");
    assert_eq!(custom_sections(&folder.read("twice")), ["notes", "producers"]);
    let text = folder.disassemble("twice");
    assert!(text.contains(r#"(language "C" "11")"#));
    assert_eq!(text.matches(r#"(processed-by "irtool""#).count(), 1);

    folder.succeed("opt in.wasm -o named -g --strip notes,producers");
    assert_eq!(custom_sections(&folder.read("named")), ["name"]);
}

#[test]
fn a_target_lowers_code_and_rewrites_the_feature_list() {
    let folder = Folder::new();
    folder.assemble(
        "in.wasm",
        r#"(module (func (export "f") (param i32) (result i32) (i32.extend8_s (local.get 0)))
             (@custom "target_features" "\02+\08sign-ext+\0fmutable-globals"))"#,
    );
    for flags in ["--target wasm1", "--disable-sign-ext", "--disable sign-ext"] {
        folder.succeed(&format!("opt in.wasm -o out {flags}"));
        let text = folder.disassemble("out");
        assert!(!text.contains("extend8_s") && !text.contains("sign-ext"), "{text}");
        assert!(text.contains("mutable-globals"), "{text}");
    }
    folder.succeed("opt in.wasm -o out --target wasm1 --enable-sign-ext");
    assert!(folder.disassemble("out").contains("extend8_s"));
}

#[test]
fn modules_are_optimized_at_any_depth_of_a_component() {
    let folder = Folder::new();
    let core = SAMPLE.replace("(module", "(core module $m");
    let text = format!(
        r#"(component {core} (component {core} (@custom "notes" "kept"))
             (core instance $i (instantiate $m))
             (func (export "answer") (param "x" u32) (result u32)
               (canon lift (core func $i "answer"))))"#
    );
    folder.assemble("in.wasm", &text);
    folder.succeed("opt in.wasm -o out");
    folder.write("in.wat", &text);
    folder.succeed("verify in.wat out");
    let text = folder.disassemble("out");
    assert_eq!(text.matches("i32.const 42").count(), 2, "{text}");
    assert!(text.contains("canon lift") && text.contains("kept"), "{text}");
}

#[test]
fn bisecting_finds_the_step_that_folds() {
    let folder = Folder::new();
    let culprit = (0..100).find_map(|limit| {
        let outcome = folder.succeed(&format!("opt -q -O1 in.wasm -o out --bisect-limit {limit}"));
        folder.disassemble("out").contains("i32.const 42").then_some(outcome.stderr)
    });
    assert!(culprit.as_ref().unwrap().ends_with("on function `answer`\n"), "{culprit:?}");
}

#[test]
fn statistics_account_for_the_bytes_saved() {
    let folder = Folder::new();
    let report = folder.succeed("opt -O1 in.wasm -o out --stats=json").stderr;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let passes = report["passes"].as_array().unwrap();
    let saved: i64 = passes.iter().map(|pass| pass["bytes_saved"].as_i64().unwrap()).sum();
    // One constant of two bytes, and the multiplication.
    assert_eq!(saved, 3);
    assert_eq!((&report["functions"], &report["functions_kept"]), (&2.into(), &0.into()));
    assert!(folder.succeed("opt in.wasm -o out --time-passes").stderr.contains("\nlower "));
}

#[test]
fn warnings_about_code_need_verbose_and_come_once() {
    let folder = Folder::new();
    let text = "(module (func $f (export \"f\") (param i32) (result i32)\n  \
                (i32.div_u (local.get 0) (i32.const 0))))";
    folder.write("in.wat", text);
    assert_eq!(folder.succeed("opt -q in.wat -o out").stderr, "");
    assert_snapshot!(folder.succeed("opt -q -v in.wat -o out").stderr);

    // The dividend has no sign, so the operator changes between two runs of `sccp`.
    let signed = text.replace("div_u (local.get 0)", "div_s (i32.clz (local.get 0))");
    folder.write("signed.wat", &signed);
    let warnings = folder.succeed("opt -O3 -q -v signed.wat -o out").stderr;
    assert_eq!(warnings.matches("division by zero").count(), 1, "{warnings}");
}

#[test]
fn statistics_show_where_a_budget_ran_out() {
    // Each local is live at each merge, so SSA form would be quadratic in size.
    const LOCALS: usize = 700;
    let each = |code: &dyn Fn(usize) -> String| String::from_iter((1..=LOCALS).map(code));
    let text = format!(
        "(module (func (export \"f\") (param i32) (result i32) (local {}) {} {} (local.get 0) {}))",
        "i32 ".repeat(LOCALS),
        "block ".repeat(LOCALS),
        each(&|n| format!("(br_if {} (local.get 0)) (local.set {n} (i32.const {n})) ", LOCALS - n))
            + &"end ".repeat(LOCALS),
        each(&|n| format!("(i32.add (local.get {n}))")),
    );
    let folder = Folder::new();
    folder.assemble("large.wasm", &text);
    let hits = |input: &str| {
        let report = folder.succeed(&format!("opt -O0 {input} -o out --stats=json")).stderr;
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        let passes = report["passes"].as_array().unwrap().iter();
        let spent = passes.filter(|pass| pass["budget_hits"] != 0);
        Vec::from_iter(spent.map(|pass| pass["name"].as_str().unwrap().to_owned()))
    };
    assert_eq!(hits("in.wasm"), [""; 0]);
    assert_eq!(hits("large.wasm"), ["lift"]);
}

#[test]
fn only_the_level_for_downloads_reports_the_gzipped_size() {
    let folder = Folder::new();
    let summary = folder.succeed("opt -Od in.wasm -o out.wasm").stderr;
    let [before, after] = ["in.wasm", "out.wasm"].map(|name| gzip_size(&folder.read(name)));
    assert!(summary.contains(&format!("{before} -> {after} gzipped")), "{summary}");
    assert!(!folder.succeed("opt -Oz in.wasm -o out.wasm").stderr.contains("gzipped"));
}
