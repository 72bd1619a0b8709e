//! The runner must fail what is wrong, or no filetest means anything.

use super::Report;

const ADD: &str = r#"
func $f(%x: i32) -> i32 export "f" {
    %unused = i32.mul %x, 7
    %sum = i32.add %x, 30
    %quotient = i32.div_u %sum, %x
    return %quotient
}

func $f2(%p: i32) -> i32 export "g" {
    %p1 = i32.shl %p, %p
    %p12 = i32.xor %p1, 5
    return %p12
}

data = "{{x}} [[y]]"
"#;

fn run(source: &str, bless: bool) -> Report {
    super::run("test.ir".as_ref(), source, bless)
}

fn outcome(directives: &str) -> Report {
    run(&format!("{directives}{ADD}"), false)
}

#[test]
fn accepts_directives_that_hold() {
    for directives in [
        "; check: i32.add  %x, 30\n; check-next: div_u\n; check-not: i32.add",
        "; check-count: 2 %sum\n; wat: i32.div_u\n; wat-not: i32.sub",
        "; passes: dce\n; check-not: i32.mul",
        "; unchanged",
        "; check-label: func $f\n; check-not: i32.xor\n; check-count: 1 return",
        "; check-count: 2 return\n; check-label: func $f2\n; check-next: entry\n; check-not: data",
        "; wat-label: (func $f\n; wat-not: i32.xor\n; wat-label: (func $f2\n; wat: i32.xor",
        "; check: [[s:]] = i32.add %x, {{[0-9]+}}\n; check-next: div_u [[s]], %x",
        "; check: [[a:%[a-z]]], [[a]]\n; check: [[b:]] = i32.xor\n; check-next: return [[b]]",
        "; check: [[a:]] = i32.shl\n; check-not: return [[a]]",
        "; check-count: 2 {{^}}{{%\\w{3}}} =",
        "; check: \"{{x}} [[y]]\"",
        "; passes: O1,dce,-Oz\n; check-not: i32.mul",
        "; passes: dec\n; error: unknown pass",
        #[cfg(feature = "wasmtime")]
        "; passes: dce\n; run: f(10) == 4\n; run: f(0) == trap",
    ] {
        assert_eq!(outcome(directives), Report::default(), "{directives}");
    }
}

#[test]
fn rejects_directives_that_do_not() {
    for (directives, problem) in [
        ("; passes: dce", "checks nothing"),
        ("; chek: return", "did you mean `check:`"),
        ("; check:", "needs text"),
        ("; check: i32.add %x, 3", "not found"),
        ("; check: return\n; check: i32.add", "not found"),
        ("; check: i32.mul\n; check-next: div_u", "not found on the line after"),
        ("; check: i32.mul\n; check-not: i32.add\n; check: return", "must not occur"),
        ("; check-count: 1 %sum", "occurs 2 times"),
        ("; wat: i32.sub", "not found"),
        ("; check-label: func $f\n; check: i32.xor", "not found"),
        ("; check: i32.xor\n; check-label: func $f2", "not found"),
        ("; check-label: func $f2\n; check: i32.add", "not found"),
        ("; check-label: func $f2\n; check-label: func $f\n; check: nothing", "`func $f` is not"),
        ("; check-label: func $f2\n; check-not: i32.{{xor|or}}", "must not occur"),
        ("; wat-label: (func $f\n; wat: i32.xor", "not found"),
        ("; check: [[a:]] = i32.shl\n; check: return [[a]]", "where `a` is `%p1`"),
        ("; check: i32.add [[a:]], [[a]]", "not found"),
        ("; check: [[a:]] = i32.shl\n; check: return [[a]]{{.*}}", "where `a` is `%p1`"),
        ("; check: i32.xor\n; check: {{.*}}[[a:]], 5\n; check: return [[a]]", "`a` is `%p1`"),
        ("; check: %sum =\n; check-not: i32.{{.*}}\n; check: 30", "must not occur"),
        ("; check-not: i32.shl [[a:]]{{.*}}[[a]]", "beside a wildcard"),
        ("; check: {{i32}}.add %x, 3", "not found"),
        ("; check: return [[a]]", "nothing has captured `a`"),
        ("; check: {{a)(b}}", "not a regular expression"),
        ("; check: [[a:]] = nothing\n; check-next: more\n; check: [[a]]", "line 1"),
        ("; passes: dce\n; unchanged", "-    %unused"),
        ("; expect:\n;| nothing", "-nothing"),
        ("; error: anything", "no error"),
        ("; passes: dec\n; error: something else", "another error"),
        ("; warning: anything", "no such warning"),
        #[cfg(feature = "wasmtime")]
        ("; run: f(10) == 5", "gives 4, not 5"),
        #[cfg(feature = "wasmtime")]
        ("; run: f(1) == trap", "gives 31, not trap"),
        #[cfg(feature = "wasmtime")]
        ("; run: f(0)", "gives a trap"),
    ] {
        let failures = outcome(directives).failures;
        assert!(
            matches!(&failures[..], [it] if it.contains(problem)),
            "{directives}: {failures:?}"
        );
    }
}

#[test]
fn a_name_is_matched_whole() {
    for (prefix, other) in [("check", "f-2"), ("wat", "f-2"), ("wat", "f::g")] {
        let code = format!("func $\"{other}\"() export \"a\" {{\n    return\n}}\n{ADD}");
        let failures = |checks: String| run(&format!("{checks}\n{code}"), false).failures;
        let label = format!("; {prefix}-label: func $f\n; {prefix}-not: i32.div_u");
        assert!(failures(label).concat().contains("must not occur"), "{prefix}, {other}");
        let capture = format!("; {prefix}: func [[a:]]\n; {prefix}: nothing [[a]]");
        let failure = failures(capture).concat();
        assert!(failure.contains(&format!("`a` is `${other}`")), "{failure}");
    }
}

#[test]
fn blessing_makes_a_stale_test_pass() {
    let stale = format!("; expect:\n;| stale\n{ADD}; expect-wat:");
    for source in [stale.replace('\n', "\r\n"), stale] {
        let blessed = run(&source, true).blessed.expect("the expectations are stale");
        assert!(!blessed.contains("stale") && blessed.contains(";|     return %quotient"));
        assert_eq!(blessed.contains('\r'), source.contains('\r'));
        assert_eq!(run(&blessed, false), Report::default());
        assert_eq!(run(&blessed, true), Report::default());
    }
}

#[test]
fn every_failure_is_reported() {
    let directives = [
        "; chek: return",
        "; check: i32.sub",
        "; check-count: 3 return",
        "; check-label: func $f2",
        "; check-not: i32.xor",
        "; wat: i32.sub",
        "; warning: anything",
        #[cfg(feature = "wasmtime")]
        "; run: f(10) == 5\n; run: g(0) == 6",
    ];
    let failures = outcome(&directives.join("\n")).failures;
    let mut lines = Vec::from_iter(failures.iter().map(|failure| &failure[5..6]));
    lines.sort_unstable();
    assert_eq!(lines.concat(), if cfg!(feature = "wasmtime") { "12356789" } else { "123567" });
    assert!(failures.concat().contains("5>     %p12 = i32.xor"), "{failures:#?}");
}

#[test]
fn a_comment_that_is_nearly_a_directive_is_a_warning() {
    let warnings = |comment| {
        let report = outcome(&format!("; check: return\n; {comment}"));
        assert_eq!(report.failures, [""; 0]);
        report.warnings.concat()
    };
    for (comment, meant) in [
        ("check i32.add %x, 30", "check"),
        ("CHECK-NEXT return the sum", "check-next"),
        ("chek_nxt: return", "check-next"),
        ("run f(1) == 31", "run"),
        ("rnu: f(1) == 31", "run"),
        ("passes sccp, dce", "passes"),
        ("Unchanged.", "unchanged"),
        ("// check: return", "check"),
        ("the sum ; check-not: i32.add", "check-not"),
    ] {
        assert!(warnings(comment).ends_with(&format!("`{meant}:`")), "{comment}");
    }
    for prose in ["Check that the sum stays.", "run it twice and see", "note: slow", "", "checked"]
    {
        assert_eq!(warnings(prose), "", "{prose}");
    }
}
