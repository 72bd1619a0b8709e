//! Where outputs go, and what reaches a terminal.

use crate::Folder;

#[cfg(unix)]
#[test]
fn a_link_is_written_through_even_if_it_dangles() {
    use std::os::unix::fs::symlink;
    let folder = Folder::new();
    std::fs::create_dir(folder.path("sub")).unwrap();
    symlink("sub/second", folder.path("first")).unwrap();
    symlink("target", folder.path("sub/second")).unwrap();
    folder.succeed("opt in.wasm -o first");
    assert!(folder.path("first").is_symlink() && folder.path("sub/second").is_symlink());
    assert!(folder.disassemble("sub/target").contains("i32.const 42"));

    symlink("cycle", folder.path("cycle")).unwrap();
    folder.failures(&["opt in.wasm -o cycle", "opt in.wasm -o sub", "opt in.wasm -o absent/"]);
    assert!(folder.path("cycle").is_symlink() && !folder.path("absent").exists());
}

#[cfg(unix)]
#[test]
fn an_open_descriptor_is_appended_to() {
    let folder = Folder::new();
    let module = folder.succeed("opt in.wasm -o -").stdout;
    for device in ["/dev/stdout", "/dev/fd/1", "/dev/stderr"] {
        folder.write("log", "first\n");
        let log = || std::fs::File::options().append(true).open(folder.path("log")).unwrap();
        let mut command = std::process::Command::new(crate::IRTOOL);
        command.args(["opt", "-q", "in.wasm", "-o", device]).current_dir(&folder.0);
        assert!(command.stdout(log()).stderr(log()).status().unwrap().success());
        assert_eq!(folder.read("log"), [b"first\n", &module[..]].concat(), "{device}");
    }
}

#[test]
fn names_from_the_input_stay_text_in_every_command() {
    let folder = Folder::new();
    let name = r"\1b[2J\0d\c2\9b\u{202e}";
    let module = |result: u32| {
        format!(
            r#"(module (@custom ".debug_{name}" "") (@custom "{name}" "{result}{result}")
                 (func $"{name}" (export "{name}") (param i32) (result i32)
                   (drop (i32.div_u (local.get 0) (i32.const 0))) (i32.const 1))
                 (func (export "{name}2") (result i32) (i32.const {result})))"#
        )
    };
    folder.assemble("in.wasm", &module(1));
    folder.assemble("other.wasm", &module(1000));
    folder.write("bad.wat", "(module (; \x1b[2J ;) (func i32.cnst))");
    folder.write("ugly.ir", "; \x1b[2J\nfunc   $f() {\nreturn\n}\n");
    for line in [
        "opt -v in.wasm -o out --print-after-all --bisect-limit 3",
        "opt in.wasm -o out.wat --stack-pointer \x1b[2J",
        "opt bad.wat -o out",
        "print in.wasm",
        "cfg in.wasm",
        "run pass=sccp --diff in.wasm",
        "run pass=coalesce in.wasm",
        "fmt --check ugly.ir",
        "compare in.wasm --against other.wasm",
        "compare in.wasm --against other.wasm --func 0",
        #[cfg(feature = "wasmtime")]
        "check in.wasm other.wasm",
    ] {
        let outcome = folder.pipe(line, &[]);
        let shown = String::from_utf8(outcome.stdout).unwrap() + &outcome.stderr;
        assert!(!shown.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']), "{line}: {shown:?}");
        assert!(shown.contains("[2J"), "{line}: {shown:?}");
    }
}
