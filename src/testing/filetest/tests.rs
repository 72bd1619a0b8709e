//! The runner must fail what is wrong, or no filetest means anything.

use super::run;

const ADD: &str = r#"
func $f(%x: i32) -> i32 export "f" {
    %unused = i32.mul %x, 7
    %sum = i32.add %x, 30
    %quotient = i32.div_u %sum, %x
    return %quotient
}
"#;

fn outcome(directives: &str) -> Result<Option<String>, String> {
    run(&format!("{directives}{ADD}"), false)
}

#[test]
fn accepts_directives_that_hold() {
    for directives in [
        "; check: i32.add  %x, 30\n; check-next: div_u\n; check-not: i32.add",
        "; check-count: 2 %sum\n; wat: i32.div_u\n; wat-not: i32.sub",
        "; passes: dce\n; check-not: i32.mul",
        "; unchanged",
        "; passes: dec\n; error: unknown pass",
        #[cfg(feature = "wasmtime")]
        "; passes: dce\n; run: f(10) == 4\n; run: f(0) == trap",
    ] {
        assert_eq!(outcome(directives), Ok(None), "{directives}");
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
        let failure = outcome(directives).expect_err(directives);
        assert!(failure.contains(problem), "{directives}: {failure}");
    }
}

#[test]
fn blessing_makes_a_stale_test_pass() {
    let stale = format!("; expect:\n;| stale\n{ADD}; expect-wat:");
    for source in [stale.replace('\n', "\r\n"), stale] {
        let blessed = run(&source, true).unwrap().expect("the expectations are stale");
        assert!(!blessed.contains("stale") && blessed.contains(";|     return %quotient"));
        assert_eq!(blessed.contains('\r'), source.contains('\r'));
        assert_eq!(run(&blessed, false), Ok(None));
        assert_eq!(run(&blessed, true), Ok(None));
    }
}
