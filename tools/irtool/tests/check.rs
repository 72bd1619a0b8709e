//! `irtool check` must notice each kind of difference that it claims to compare.

use super::Folder;

const BEFORE: &str = r#"(module
  (import "env" "log" (func $log (param i32)))
  (memory (export "memory") 1)
  (global $count (export "count") (mut i32) (i32.const 0))
  (func (export "f") (param i32) (result i32)
    (call $log (i32.const 11))
    (i32.store8 (i32.const 9) (i32.const 22))
    (global.set $count (i32.const 33))
    (i32.div_u (i32.const 44) (local.get 0))))"#;

fn check(after: &str) -> (i32, String) {
    let folder = Folder::new();
    folder.write("before.wat", BEFORE);
    folder.assemble("after.wasm", after);
    let outcome = folder.pipe("check before.wat after.wasm", b"");
    (outcome.status, String::from_utf8(outcome.stdout).unwrap())
}

#[test]
fn equal_modules_agree() {
    let (status, text) = check(BEFORE);
    assert!(status == 0 && text.starts_with("no difference found"), "{text}");
}

#[test]
fn each_kind_of_difference_is_named() {
    for (old, new, named) in [
        ("11", "12", "the imports that `f("),
        ("22", "23", "byte 9 of memory `memory`"),
        ("33", "34", "global `count`"),
        ("44", "4400", "the outcome of `f("),
        ("\"f\"", "\"g\"", "the exports"),
    ] {
        let (status, text) = check(&BEFORE.replace(old, new));
        assert!(status == 1 && text.contains(named), "{text}");
    }
}

#[test]
fn an_export_that_overflows_the_stack_does_not_hide_the_others() {
    let folder = Folder::new();
    // The two stop at different depths, which `$depth` would show had they not started afresh.
    let module = |step: u32, answer: u32| {
        format!(
            r#"(module (global $depth (mut i32) (i32.const 0))
                 (func $a (export "a")
                   (global.set $depth (i32.add (global.get $depth) (i32.const {step}))) (call $a))
                 (func (export "b") (result i32) (i32.add (global.get $depth) (i32.const {answer}))))"#
        )
    };
    folder.write("before.wat", module(1, 7));
    folder.write("same.wat", module(2, 7));
    folder.write("other.wat", module(1, 8));
    assert_eq!(
        folder.stdout("check before.wat same.wat"),
        "no difference found: 20 calls returned, 0 trapped or threw\n\
         not compared: `a()` ended in a stack overflow\n"
    );
    let outcome = folder.pipe("check before.wat other.wat", b"");
    assert!(
        outcome.status == 1 && outcome.stdout.starts_with(b"the modules differ in the outcome")
    );
}

/// Only `$risky` has a trap to lose, which `--traps-never-happen` allows.
const RISKY: &str = r#"(module
  (func $first (export "first") (param i32) (result i32) (i32.mul (local.get 0) (i32.const 8)))
  (func $risky (export "risky") (param i32) (drop (i32.div_u (i32.const 1) (i32.and (local.get 0) (i32.const 1)))))
  (func $last (export "last") (result i32) (i32.add (i32.const 1) (i32.const 2))))"#;

fn verdict(folder: &Folder, line: &str) -> (i32, String) {
    let outcome = folder.pipe(line, b"");
    (outcome.status, String::from_utf8(outcome.stdout).unwrap() + &outcome.stderr)
}

#[test]
fn bisecting_names_the_pass_and_the_function() {
    let folder = Folder::new();
    folder.write("in.wat", RISKY);
    assert!(folder.stdout("check in.wat --bisect").starts_with("no difference found"));
    let (status, text) = verdict(&folder, "check in.wat --traps-never-happen --bisect");
    assert!(status == 1 && text.contains("` on function `risky`\n"), "{text}");

    // The step that it names is the first that `opt` gets wrong.
    let last_good: u64 = text
        .split(['`', ' '])
        .skip_while(|word| *word != "--bisect-limit")
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    for (limit, status) in [(last_good, 0), (last_good + 1, 1)] {
        folder.succeed(&format!("opt in.wat --traps-never-happen --bisect-limit {limit} -o out"));
        assert_eq!(verdict(&folder, "check in.wat out").0, status);
    }
    let (status, text) = verdict(&folder, "check in.wat out --bisect");
    assert!(status == 1 && text.contains("give the flags that made the other module"), "{text}");
}

#[cfg(unix)]
#[test]
fn the_users_test_decides_and_a_module_pass_is_narrowed_to_a_function() {
    let folder = Folder::new();
    // Without names, a function goes by its index in the input, though the first is removed.
    folder.write(
        "in.wat",
        r#"(module (func)
             (func (export "a") (param i32) (result i32) (i32.clz (local.get 0)))
             (func (export "b") (param i32) (result i32) (i32.add (call 4 (local.get 0)) (i32.const 5)))
             (func (export "c") (param i32) (result i32) (i32.ctz (local.get 0)))
             (func (param i32) (result i32) (i32.popcnt (local.get 0))))"#,
    );
    let wanting = |word| crate::shell(&format!("'{}' print {{}} | grep -q {word}", crate::IRTOOL));
    let check = |word| verdict(&folder, &format!("check in.wat --bisect --run {}", wanting(word)));
    assert_eq!(check("popcnt"), (0, "no difference found: the test passes on both\n".into()));
    let (status, text) = check("call");
    assert!(status == 1 && text.contains(": `inline` on function `func2`\n"), "{text}");
    assert!(text.contains("bisect: 0 steps: good\n"), "{text}");
    let (status, text) = check("absent");
    assert!(status == 1 && text.contains("must pass on in.wat, but it exits with 1"), "{text}");

    let names = crate::shell("grep -q unused");
    let (status, text) = verdict(&folder, &format!("check in.wasm --bisect --run {names}"));
    assert!(status == 1 && text.contains("no pass to blame"), "{text}");
}

#[cfg(unix)]
#[test]
fn a_test_that_hangs_is_stopped_with_all_that_it_started() {
    let folder = Folder::new();
    // Reading the pipe ends only when `sleep` is gone.
    std::process::Command::new("mkfifo").arg(folder.path("pipe")).status().unwrap();
    let pipe = folder.path("pipe");
    let reader = std::thread::spawn(|| std::fs::read(pipe));
    let test = crate::shell("sleep 100000 >pipe & wait #");
    let (status, text) = verdict(&folder, &format!("check in.wasm --timeout 1 --run {test}"));
    assert!(status == 1 && text.contains("does not finish within 1.0 s"), "{text}");
    reader.join().unwrap().unwrap();
}

#[test]
fn a_comparison_that_runs_out_of_time_is_no_pass() {
    let folder = Folder::new();
    folder.write("in.wat", r#"(module (func (export "spin") (loop (br 0))))"#);
    let line = format!("check in.wat in.wat --timeout 0.2 --fuel {}", u64::MAX);
    assert!(folder.failures(&[&line]).contains("no verdict within 0.2 s"));
}
