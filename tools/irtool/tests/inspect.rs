//! `irtool run`, and the commands that only look.

use insta::assert_snapshot;

use crate::Folder;

const IR: &str = "\
func $first(%x: i32) -> i32 export \"main\" {
entry:
    %six = i32.add 2, 4
    %y = i32.mul %x, %six
    return %y
}

func $second() -> i32 {
entry:
    %two = i32.add 1, 1
    return %two
}
";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("f.ir", IR);
    folder
}

#[test]
fn run_prints_ir_from_a_file_or_a_pipe() {
    let folder = folder();
    let text = folder.stdout("run pass=sccp,dce f.ir");
    assert!(text.contains("i32.mul %x, 6") && text.contains("return 2"), "{text}");
    assert_eq!(folder.pipe("run pass=sccp pass=dce", IR.as_bytes()).stdout, text.as_bytes());
    folder.succeed("run pass=sccp,dce f.ir -o out.wasm");
    assert!(folder.disassemble("out.wasm").contains("i32.const 6"));
}

#[test]
fn run_shows_what_changed() {
    let folder = folder();
    assert_snapshot!("diff", folder.stdout("run pass=sccp,dce --diff --func main f.ir"));
    let steps = folder.succeed("run pass=sccp --print-after-all --verify-each --func second f.ir");
    assert_snapshot!("print_after_all", steps.stderr);
    assert_eq!(folder.stdout("run pass=phi-elim --diff f.ir"), "");
}

#[test]
fn every_listed_pass_and_stage_runs() {
    let folder = folder();
    for line in folder.stdout("passes").lines() {
        let name = line.split(' ').next().unwrap();
        let text = folder.stdout(&format!("run pass={name} --verify-each f.ir"));
        assert!(text.contains("first"), "{name}: {text}");
    }
}

#[test]
fn mistakes_are_explained() {
    assert_snapshot!(folder().failures(&[
        "run f.ir",
        "run pass=scp f.ir",
        "run pass=coalesce,dce f.ir",
        "run pass=dce f.ir in.wasm",
        "run pass=dce f.ir --func first -o out.wasm",
        "print f.ir --func frist",
        "fmt in.wasm",
    ]));
}

#[test]
fn a_function_is_found_by_name_export_or_index() {
    let folder = folder();
    let text = folder.stdout("print f.ir --func first");
    assert!(text.contains("$first") && !text.contains("$second"));
    for name in ["$first", "main", "0"] {
        assert_eq!(folder.stdout(&format!("print f.ir --func {name}")), text);
    }
    assert_eq!(folder.stdout("cfg f.ir --func second").matches("digraph").count(), 1);
}

#[test]
fn verify_reports_every_bad_file() {
    let folder = folder();
    folder.write("a.ir", IR.replace("return %y", "return"));
    folder.write("b.ir", IR.replace("i32.mul", "i32.mull"));
    folder.succeed("verify f.ir in.wasm");
    let messages = folder.failures(&["verify a.ir f.ir b.ir"]);
    assert!(messages.contains("a.ir:5:") && messages.contains("b.ir:4:"), "{messages}");
}

#[test]
fn fmt_rewrites_unless_it_only_checks() {
    let folder = folder();
    let untidy = format!("; kept\n{}", IR.replace("    ", "\t"));
    folder.write("f.ir", &untidy);
    assert_eq!(folder.pipe("fmt --check f.ir", &[]).status, 1);
    assert_eq!(folder.read("f.ir"), untidy.as_bytes());
    folder.succeed("fmt f.ir");
    assert_eq!(folder.read("f.ir"), format!("; kept\n{IR}").as_bytes());
    folder.succeed("fmt --check f.ir");
}

#[test]
fn help_has_examples_and_completions_have_flags() {
    let folder = folder();
    for command in ["--help", "opt --help", "run -h", "help compare"] {
        assert!(folder.stdout(command).contains("Examples:\n  irtool "), "{command}");
    }
    assert!(folder.stdout("completions bash").contains("--traps-never-happen"));
}
