//! `irtool prove`, `--rules`, `run --prove` and `prove:`.

use crate::Folder;

const MISS: &str = r#"func $f(%x: i32, %y: i32) -> i32 export "f" {
    %either = i32.or %x, %y
    %both = i32.and %x, %y
    %r = i32.sub %either, %both
    return %r
}
"#;

const RIGHT: &str = "mine:\n    (x | y) - (x & y) => x ^ y\n";
const WRONG: &str = "mine:\n    (x | y) - (x & y) => x + y\n";

/// A loop that `peephole` changes.
const LOOP: &str = r#"func $f(%n: i32) -> i32 export "f" {
entry:
    jump head(%n, 1)
head(%left: i32, %power: i32):
    %rest = i32.sub %left, 1
    %next = i32.mul %power, 2
    br_if %left, head(%rest, %next), done
done:
    return %power
}
"#;

fn folder() -> Folder {
    let folder = Folder::new();
    for (name, text) in
        [("f.ir", MISS), ("loop.ir", LOOP), ("right.rules", RIGHT), ("wrong.rules", WRONG)]
    {
        folder.write(name, text);
    }
    folder
}

impl Folder {
    /// Puts z3 on this folder's PATH.
    fn with_z3(self) -> Folder {
        let path = std::env::var_os("PATH").unwrap();
        let z3 =
            std::env::split_paths(&path).map(|folder| folder.join("z3")).find(|z3| z3.exists());
        std::os::unix::fs::symlink(z3.expect("z3 is on the PATH"), self.path("z3")).unwrap();
        self
    }

    /// All that a command prints, which must exit with 1.
    #[track_caller]
    fn complaint(&self, line: &str) -> String {
        let outcome = self.pipe(line, &[]);
        assert_eq!(outcome.status, 1, "irtool {line}\n{}", outcome.stderr);
        String::from_utf8(outcome.stdout).unwrap() + &outcome.stderr
    }
}

#[test]
fn a_users_rules_join_the_built_in_ones() {
    let folder = folder();
    assert!(!folder.stdout("run pass=peephole f.ir").contains("i32.xor"));
    assert!(folder.stdout("run pass=peephole --rules right.rules f.ir").contains("i32.xor %x, %y"));
    assert!(folder.stdout("run pass=peephole --rules right.rules loop.ir").contains("i32.shl"));
    folder.write("crlf.rules", format!("\u{feff}{}", RIGHT.trim_end().replace('\n', "\r\n")));
    folder.succeed("opt -O1 --rules crlf.rules --rules wrong.rules f.ir -o out.wasm");
    assert!(folder.disassemble("out.wasm").contains("i32.xor"));
}

#[test]
fn rules_that_undo_each_other_come_to_an_end() {
    let folder = folder();
    folder.write("cycle.rules", "there:\n x | y => x ^ y\nback:\n x ^ y => x | y\n");
    folder.succeed("opt -Oz --verify-each --rules cycle.rules f.ir -o out.wasm");
}

#[test]
fn mistakes_are_explained() {
    let folder = folder();
    folder.write("bad.rules", "mine:\n    x + 0 => x\n    x * 1 => y\n");
    folder.write("empty.rules", "# nothing\n");
    insta::assert_snapshot!(folder.failures(&[
        "run pass=peephole --rules bad.rules f.ir",
        "prove bad.rules",
        "prove empty.rules",
        "prove f.ir",
        "prove right.rules f.ir",
        "prove right.rules --unroll 2",
        "prove f.ir f.ir --func g",
        "prove right.rules",
        "prove f.ir f.ir",
        "run pass=dce --prove f.ir",
    ]));
}

#[test]
fn without_z3_a_proof_is_skipped_unless_it_is_required() {
    let folder = folder();
    folder.write(
        "test.ir",
        format!("; passes: peephole\n; flags: --rules=wrong.rules\n{MISS}; prove:\n"),
    );
    assert_eq!(
        folder.stdout("test test.ir"),
        "1 passed, 0 failed; skipped for lack of z3: 1 `prove:` line\n"
    );
    assert!(folder.complaint("IRTOOL_REQUIRE_Z3=1 test test.ir").contains("proofs need z3"));
}

#[test]
#[ignore = "needs z3"]
fn a_prove_line_fails_unless_all_that_it_names_is_proved() {
    let folder = folder().with_z3();
    let write = |code: &str, line: &str| {
        let other = "func $g() {\n    return\n}\n";
        folder.write(
            "test.ir",
            format!("; passes: peephole\n; flags: --rules=wrong.rules\n{code}{other}; {line}\n"),
        );
    };
    for (code, line) in [(MISS, "prove: $g"), (LOOP, "prove: unroll=3")] {
        write(code, line);
        assert_eq!(folder.stdout("test test.ir"), "1 passed, 0 failed\n");
    }
    for (code, line, complaint) in [
        (MISS, "prove:", "function `f`: refuted"),
        (MISS, "prove: $g $f", "function `f`: refuted"),
        (MISS, "prove: $h", "there is no function `$h`"),
        (LOOP, "prove:", "function `f`: bounded"),
    ] {
        write(code, line);
        let text = folder.complaint("test test.ir");
        assert!(text.contains(complaint), "{text}");
    }
}

#[test]
#[ignore = "needs z3"]
fn rules_are_proved_or_refuted() {
    let folder = folder().with_z3();
    assert_eq!(folder.stdout("prove right.rules"), "proved 1 of 1 rule\n");
    folder.write("trap.rules", "mine [i32]:\n    x /s -1 => -x\n");
    assert_eq!(
        folder.complaint("prove right.rules trap.rules"),
        "mine: x /s -1 => -x\n    refuted at i32, x = 0x80000000: the pattern traps, and the result \
         gives 0x80000000\nproved 1 of 2 rules\n"
    );
    assert!(folder.complaint("prove right.rules --effort 1").contains("unknown: z3 ran out"));
}

#[test]
#[ignore = "needs z3"]
fn run_writes_nothing_that_it_cannot_prove() {
    let folder = folder().with_z3();
    let text = folder.complaint("run pass=peephole --rules wrong.rules --prove f.ir -o out.ir");
    assert!(text.contains("function `f`: refuted") && !folder.path("out.ir").exists(), "{text}");
    let outcome = folder.succeed("run pass=peephole --rules right.rules --prove f.ir -o out.ir");
    assert_eq!(outcome.stderr, "proved 1 of 1 function\n");
    assert!(folder.path("out.ir").exists());
}

#[test]
#[ignore = "needs z3"]
fn a_bound_passes_only_if_it_is_asked_for() {
    let folder = folder().with_z3();
    folder.succeed("opt -O1 loop.ir -o loop.wasm");
    assert!(folder.complaint("prove loop.ir loop.wasm").contains("no loop more than 4 times"));
    assert!(
        folder.stdout("prove loop.ir loop.wasm --unroll 6").contains("no loop more than 6 times")
    );
    assert!(
        folder.complaint("prove loop.ir loop.wasm --loop-free").contains("no function to prove")
    );
}

#[test]
#[ignore = "needs z3"]
fn functions_can_be_chosen() {
    let folder = folder().with_z3();
    folder.succeed("opt -O1 in.wasm -o out.wasm");
    for (flags, summary) in [
        ("-j1", "proved 2 of 2 functions (1 unchanged)\n"),
        ("--func answer", "proved 1 of 1 function\n"),
        ("--under 5", "proved 1 of 1 function (1 unchanged)\n"),
        ("--loop-free --sample 1", "proved 1 of 1 function"),
    ] {
        let text = folder.stdout(&format!("prove in.wasm out.wasm {flags}"));
        assert!(text.starts_with(summary), "{flags}: {text}");
    }
}

/// Each second file is what a pass made of the first while it had the fault that the first describes.
#[test]
#[ignore = "needs z3"]
fn miscompiles_are_refuted() {
    let folder = Folder::new().with_z3();
    for (pass, symptom) in [
        ("sccp", "compare what it does\n    before  returns"),
        ("dce", "the arguments (-2147483648)"),
        ("form-select", "before  returns 0\n    after   traps"),
        ("dead-stores", "of memory `memory` when it traps"),
        ("gvn", "after   returns 7\n"),
    ] {
        for side in ["before", "after"] {
            let pairs = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/irtool/tests/miscompiles");
            folder.write(side, std::fs::read(format!("{pairs}/{pass}.{side}.ir")).unwrap());
        }
        let text = folder.complaint("prove before after");
        assert!(text.contains("refuted, by this run") && text.contains(symptom), "{pass}: {text}");
        folder.succeed(&format!("run pass={pass} --prove before"));
    }
}

/// A block is a file if the text before it ends in the file's name and a colon.
#[test]
#[ignore = "needs z3"]
fn the_walk_through_does_what_it_says() {
    let folder = Folder::new().with_z3();
    let page = include_str!("../../../docs/adding-a-rule.md").replace("\r\n", "\n");
    let mut commands = 0;
    for [prose, block] in Vec::from_iter(page.split("```")).as_chunks().0 {
        let (language, text) = block.split_once('\n').unwrap();
        if language != "console" {
            let name = prose.trim_end().strip_suffix("`:").and_then(|it| it.rsplit('`').next());
            folder.write(name.expect(prose), text);
            continue;
        }
        for (line, shown) in text.split("$ irtool ").filter_map(|it| it.split_once('\n')) {
            let outcome = folder.succeed(line);
            assert_eq!(outcome.stderr + str::from_utf8(&outcome.stdout).unwrap(), shown, "{line}");
            commands += 1;
        }
    }
    assert_eq!(commands, 4);
}
