//! Each part of the model tells two functions apart where it should, and only there.

use super::*;
use crate::testing::Random;
use crate::testing::compare::{self, comparing_engine};
use crate::{Level, Options, Pipeline};

const DECLARATIONS: &str = r#"
    (import "env" "log" (func $log (param i32) (result i32)))
    (import "env" "a" (global $a (mut i32)))
    (import "env" "b" (global $b (mut i32)))
    (memory (export "memory") 1)
    (global $g (export "g") (mut i32) (i32.const 0))
    (tag $oops (param i32))
    (tag $other (param i32))
    (func $twice (param i32) (result i32) (i32.shl (local.get 0) (i32.const 1)))"#;

/// A module whose export has this body, in which `X`, `Y`, `P` and `Q` read parameters and `#1` is a constant.
fn binary(body: &str) -> Vec<u8> {
    let word = |word: &str| match (
        word.strip_prefix('#'),
        ["X", "Y", "P", "Q"].iter().position(|&it| it == word),
    ) {
        (Some(number), _) => format!("i32.const {number}"),
        (_, Some(index)) => format!("local.get {index}"),
        _ => word.to_owned(),
    };
    let body = Vec::from_iter(body.split_whitespace().map(word)).join(" ");
    let func = format!(r#"(func (export "f") (param i32 i32 f32 f32) (result i32) {body})"#);
    wat::parse_str(format!("(module {DECLARATIONS} {func})")).unwrap()
}

fn report(inputs: [&[u8]; 2], plan: Plan) -> Report {
    let options = Options::new(Level::O0);
    let [before, after] = inputs.map(|input| Pipeline::new(&options).read(input).unwrap());
    Validator::new(&before, &after, plan).report(None, || {}).unwrap()
}

fn verdict(before: &str, after: &str, plan: Plan) -> Verdict {
    report([&binary(before), &binary(after)], plan).verdicts.pop().unwrap().1
}

/// Checks that the verdict on each pair has the text that follows it.
fn expect(cases: &[(&str, &str, &str)]) {
    for (before, after, wanted) in cases {
        let verdict = verdict(before, after, Plan::default()).to_string();
        let fits = if *wanted == "proved" { verdict == *wanted } else { verdict.contains(wanted) };
        assert!(fits, "{before}\n{after}\n{verdict}");
    }
}

#[test]
#[ignore = "needs z3"]
fn numbers_branches_and_traps() {
    expect(&[
        ("X #8 i32.mul", "X #3 i32.shl", "proved"),
        ("X #0x1234567 i32.eq", "#0", "the arguments (19088743, "),
        ("X Y i32.lt_s", "Y X i32.gt_s", "proved"),
        ("X Y i32.lt_s", "X Y i32.lt_u", "refuted"),
        ("X if (result i32) Y else #3 end", "Y #3 X select", "proved"),
        ("block block X br_table 0 1 0 end #5 return end #6", "#6 #5 X #1 i32.eq select", "proved"),
        ("block block X br_table 0 1 end #5 return end #6", "#6 #5 X #1 i32.eq select", "refuted"),
        ("X Y i32.div_u drop #0", "#0", "before  traps"),
        ("#0", "X Y i32.div_u drop #0", "after   traps"),
        ("X Y i32.rem_u drop #1 X i32.div_u", "#1 X i32.div_u X Y i32.rem_u drop", "proved"),
        (
            "#1 global.set $g #1 X i32.div_u",
            "#1 X i32.div_u #1 global.set $g",
            "global `g` when it traps",
        ),
    ]);
}

#[test]
#[ignore = "needs z3"]
fn floats() {
    expect(&[
        ("P Q f32.lt", "Q P f32.gt", "proved"),
        ("P Q f32.lt i32.eqz", "P Q f32.ge", "nan"),
        ("P f32.const 2 f32.mul i32.reinterpret_f32", "P P f32.add i32.reinterpret_f32", "proved"),
        (
            "P f32.const 0 f32.add f32.const 0 f32.add i32.reinterpret_f32",
            "P i32.reinterpret_f32",
            "refuted",
        ),
        ("P i32.trunc_f32_s", "P i32.trunc_sat_f32_s", "before  traps"),
        // The engine may choose either sign, so this is no miscompile.
        (
            "P Q f32.min f32.neg i32.reinterpret_f32",
            "P f32.neg Q f32.neg f32.max i32.reinterpret_f32",
            "bits of a NaN",
        ),
    ]);
}

#[test]
#[ignore = "needs z3"]
fn memory_and_globals() {
    expect(&[
        ("X Y i32.store X i32.load", "X Y i32.store Y", "proved"),
        (
            "X Y i32.store X i32.load8_s offset=1",
            "X Y i32.store Y #16 i32.shl #24 i32.shr_s",
            "proved",
        ),
        ("X #1 i32.store Y #2 i32.store X i32.load", "X #1 i32.store Y #2 i32.store #1", "refuted"),
        ("X #1 i32.store X #2 i32.store #0", "X #2 i32.store #0", "proved"),
        ("X #1 i32.store X #2 i32.store8 #0", "X #2 i32.store8 #0", "refuted"),
        ("X #4 i32.add i32.load", "X i32.load offset=4", "after   traps"),
        ("X i32.load offset=4 X i32.load drop", "X i32.load offset=4", "proved"),
        ("X i32.load X i32.load offset=1 drop", "X i32.load", "before  traps"),
        ("X #2 i32.mul i32.load", "X X i32.add i32.load", "proved"),
        ("X Y #4 memory.copy #0", "X Y i32.load i32.store #0", "proved"),
        ("X Y #5 memory.copy #0", "X Y i32.load i32.store #0", "refuted"),
        ("X #1 #2 memory.fill #0", "X #257 i32.store16 #0", "proved"),
        ("X #0 #0 memory.fill #0", "#0", "before  traps"),
        ("memory.size", "#1", "has 2 pages"),
        ("X global.set $g global.get $g", "X global.set $g X", "proved"),
        ("Y if X global.set $g end #0", "X global.set $g #0", "global `g` when it returns 0"),
        (
            "X global.set $a Y global.set $b global.get $a",
            "X global.set $a Y global.set $b X",
            "unknown",
        ),
    ]);
}

#[test]
#[ignore = "needs z3"]
fn calls() {
    expect(&[
        (
            "X if (result i32) #1 call $log else #2 call $log end",
            "#1 #2 X select call $log",
            "proved",
        ),
        ("X call $log drop #0", "#0", "before  calls env.log("),
        ("X call $log #77 i32.eq", "X call $log drop #0", "then env.log returns 77"),
        ("X call $log X call $log i32.sub", "X call $log drop X call $log drop #0", "refuted"),
        ("X call $log drop global.get $g", "global.get $g X call $log drop", "refuted"),
        (
            "#0 #1 i32.store X call $log #0 #2 i32.store",
            "X call $log #0 #2 i32.store",
            "when it calls env.log",
        ),
        ("X i32.load drop Y call $log X i32.load drop", "X i32.load drop Y call $log", "proved"),
        ("X return_call $log", "X call $log", "proved"),
        ("X call $twice", "X #1 i32.add call $twice", "refuted"),
        // Inlining is right, though nothing that is known of a call says so.
        ("X call $twice", "X X i32.add", "unknown"),
    ]);
    // The real callee gives no odd number, which a pass that sees one function cannot know.
    let pair = ("X call $twice #7 i32.eq", "X call $twice drop #0");
    for (across_calls, wanted) in [
        (Some(false), "refuted"),
        (None, "only with stand-ins"),
        (Some(true), "the engine shows no difference"),
    ] {
        let verdict = verdict(pair.0, pair.1, Plan { across_calls, ..Plan::default() }).to_string();
        assert!(verdict.contains(wanted), "{verdict}");
        assert_eq!(verdict.contains("then self.twice returns 7"), across_calls != Some(true));
    }
}

#[test]
#[ignore = "needs z3"]
fn exceptions() {
    let caught =
        |tag: &str, body: &str| format!("try_table (result i32) (catch {tag} 0) {body} end");
    expect(&[
        (&caught("$oops", "X throw $oops"), "X", "proved"),
        (&caught("$other", "X throw $oops"), "X throw $oops", "proved"),
        (&caught("$other", "X throw $oops"), "X", "before  throws an exception"),
        ("X throw $oops", "Y throw $oops", "refuted"),
        (
            &caught("$oops", "X X i32.add call $log"),
            &caught("$oops", "X #1 i32.shl call $log"),
            "proved",
        ),
        (&caught("$oops", "X call $log"), "X call $log", "unknown"),
    ]);
}

#[test]
#[ignore = "needs z3"]
fn loops_are_proved_up_to_a_bound() {
    let count = |start: &str, step: &str| {
        format!(
            "{start} local.set 0 loop {step} local.set 1 X #1 i32.sub local.tee 0 br_if 0 end Y"
        )
    };
    let late = "Y #1 i32.add #0 X #9 i32.ne select";
    expect(&[
        (&count("#3", "Y #2 i32.add"), "Y #6 i32.add", "proved"),
        (&count("X", "Y Y i32.add"), &count("X", "Y #1 i32.shl"), "more than 4 times"),
        (&count("X", "Y #1 i32.add"), &count("X", late), "bounded"),
        (&count("#99", "Y"), "#0", "unknown: every run repeats a loop"),
        ("#0", "loop X br_if 0 end #0", "after   has not ended"),
    ]);
    let deeper = Plan { unroll: Some(9), ..Plan::default() };
    let verdict = verdict(&count("X", "Y #1 i32.add"), &count("X", late), deeper);
    assert!(matches!(verdict, Verdict::Refuted(_)), "{verdict}");
}

#[test]
#[ignore = "needs z3"]
fn flags_excuse_a_difference_but_prove_only_what_they_model() {
    let with = |assume| verdict("X i32.load drop #0", "#0", Plan { assume, ..Plan::default() });
    assert_eq!(
        with(Assumptions { traps_never_happen: true, ..Default::default() }),
        Verdict::Proved
    );
    let plan = Plan {
        assume: Assumptions { traps_never_happen: true, ..Default::default() },
        ..Plan::default()
    };
    let unmodelled = verdict("#0 i32.atomic.load offset=1", "#0", plan);
    assert!(unmodelled.to_string().contains("the flags may rule out"), "{unmodelled}");
    let verdict = with(Assumptions { ignore_implicit_traps: true, ..Default::default() });
    assert!(matches!(verdict, Verdict::Unknown(_)), "{verdict}");
}

#[test]
#[ignore = "needs z3"]
fn a_later_trap_does_not_excuse_a_call() {
    let assume = Assumptions { traps_never_happen: true, ..Default::default() };
    let plan = Plan { assume, ..Plan::default() };
    let before = "X if Y call $log unreachable end #0";
    let dropped = verdict(before, "#0", plan);
    assert!(matches!(dropped, Verdict::Unknown(_)), "{dropped}");
    assert_eq!(verdict(before, "X if Y call $log drop end #0", plan), Verdict::Proved);
}

#[test]
#[ignore = "needs z3"]
fn too_little_effort_is_no_proof() {
    let verdict = verdict(
        "X Y i32.and X Y i32.or i32.add",
        "X Y i32.add",
        Plan { effort: 1, ..Plan::default() },
    );
    assert!(verdict.to_string().starts_with("unknown: z3 ran out of effort"), "{verdict}");
}

#[test]
fn endless_unrolling_is_refused() {
    let plan = Plan { unroll: Some(u32::MAX), ..Plan::default() };
    let verdict = verdict("loop br 0 end #0", "#0", plan);
    assert_eq!(verdict, Verdict::Unknown("it is too large to put to z3".into()));
}

#[test]
fn equal_bodies_do_not_make_equal_modules() {
    let module = r#"
        memory 1
        table 1 funcref
        global $limit: i32 = 7
        func $log(i32) import "env" "log"
        func $one() -> i32 export "one" {
            return 1
        }
        func $two() -> i32 export "two" {
            return 2
        }
        elem at 0 = [$one]
        data at 0 = "a""#;
    let compare = |from, to| {
        report([module.as_bytes(), module.replace(from, to).as_bytes()], Plan::default())
    };
    assert!(compare("$one", "$uno").holds());
    for (from, to, difference) in [
        ("\"a\"", "\"b\"", "data 0 is declared differently"),
        ("= 7", "= 8", "global `limit` is declared differently"),
        ("[$one]", "[$two]", "elem 0 is declared differently"),
        ("data at 0 = \"a\"", "", "they differ in the data segments"),
        ("export \"two\"", "", "they differ in the export `two`"),
        ("\"log\"", "\"print\"", "function `log` is declared differently"),
        (
            "memory 1",
            "memory 1\nfunc $new() import \"a\" \"b\"",
            "only the second imports function `new`",
        ),
    ] {
        let report = compare(from, to);
        assert!(!report.holds());
        assert!(report.declarations.as_ref().is_some_and(|it| it == difference), "{report}");
    }
}

/// Words for statements over two locals, with small addresses that often overlap.
fn statements(random: &mut Random, count: usize) -> Vec<&'static str> {
    let mut words = Vec::new();
    for _ in 0..count {
        let [a, b, c] = [(); 3].map(|()| random.pick(KINDS[0]));
        let (op, set) = (random.pick(KINDS[1]), random.pick(KINDS[2]));
        words.extend(match random.below(6) {
            0 => vec![a, b, op, set],
            1 => vec![a, "#7 i32.and", random.pick(KINDS[3]), set],
            2 => vec![a, "#7 i32.and", b, random.pick(KINDS[4])],
            3 => vec![a, b, op, "if", c, set, "end"],
            4 => vec![a, "if", b, "call $log", set, "end"],
            _ => vec![a, b, c, op, "br_if 0 drop"],
        });
    }
    words.push("X Y i32.xor");
    words
}

/// Words that can take each other's place.
#[rustfmt::skip]
const KINDS: [&[&str]; 5] = [
    &["X", "Y", "#0", "#1", "#-1", "global.get $g"],
    &["i32.add", "i32.sub", "i32.and", "i32.eq", "i32.ne", "i32.lt_u", "i32.ge_u", "i32.gt_s", "i32.shl"],
    &["local.set 0", "local.set 1", "global.set $g"],
    &["i32.load", "i32.load8_s offset=2", "i32.load16_u offset=1", "i32.load offset=65530"],
    &["i32.store", "i32.store8 offset=2", "i32.store16 offset=1", "i32.store offset=65530"],
];

#[test]
#[ignore = "needs z3"]
fn each_mutant_is_refuted_or_runs_like_the_original() {
    let (engine, plan) =
        (comparing_engine(), compare::Plan { rounds: 200, fuel: 10_000, ..Default::default() });
    let is_proved = |seed| {
        let mut random = Random(seed);
        let original = statements(&mut random, 5);
        let mut mutant = original.clone();
        while mutant == original {
            let word = &mut mutant[random.below(original.len())];
            *word = KINDS
                .iter()
                .find(|kind| kind.contains(word))
                .map_or(word, |kind| random.pick(kind));
        }
        let [before, after] = [&original, &mutant].map(|words| binary(&words.join(" ")));
        let after = crate::optimize(&after, &Options::new(Level::O1)).unwrap().bytes;
        let report = report([&before, &after], Plan::default());
        let is_refuted = matches!(report.verdicts[1].1, Verdict::Refuted(_));
        let agrees = || compare::compare(&engine, [&before, &after], &plan).is_ok();
        assert!(is_refuted || report.holds() && agrees(), "{original:?}\n{mutant:?}\n{report}");
        !is_refuted
    };
    let proved = (0..60).into_par_iter().filter(|&seed| is_proved(seed)).count();
    assert!((10..50).contains(&proved), "{proved}");
}
