//! What the stages that work on the whole module gain, and what they leave alone.

use std::collections::BTreeMap;

use wasmparser::{Operator, Parser, Payload};

use super::*;
use crate::testing::Random;
use crate::{Level, Options, Pipeline};

const EFFORTS: [Effort; 3] = [Effort::Low, Effort::Medium, Effort::High];

fn lower_text(text: &str, effort: Effort, order_functions: bool) -> Lowered {
    let mut options = Options::new(Level::O0);
    options.track_positions = true;
    let module = Pipeline::new(&options).read(&wat::parse_str(text).unwrap()).unwrap();
    let options = LowerOptions { check: true, track_positions: true, ..LowerOptions::default() };
    let lowered = lower(module, LowerOptions { effort, order_functions, ..options }).unwrap();
    wasmparser::validate(&lowered.bytes).unwrap();
    lowered
}

/// The operators of each body, with their offsets.
fn bodies(binary: &[u8]) -> Vec<Vec<(Operator<'_>, u32)>> {
    let mut bodies = Vec::new();
    for payload in Parser::new(0).parse_all(binary) {
        if let Payload::CodeSectionEntry(body) = payload.unwrap() {
            let operators = body.get_operators_reader().unwrap().into_iter_with_offsets();
            bodies.push(operators.map(Result::unwrap).map(|(op, at)| (op, at as u32)).collect());
        }
    }
    bodies
}

/// Straight-line code in which three values are live at once. It reads no parameter.
const PHRASE: &str = "
    (local.set $a (i32.load offset=4 (i32.const 100)))
    (local.set $b (i32.load offset=8 (local.get $a)))
    (local.set $c (i32.load offset=12 (local.get $b)))
    (i32.store offset=16 (local.get $a) (local.get $c))
    (i32.store offset=20 (local.get $c) (local.get $b))
    (i32.store offset=24 (local.get $b) (local.get $a))";

/// Whether two functions with these parameters, then `PHRASE`, then these ends, spell it alike.
fn phrases_agree(params: [&str; 2], ends: [&str; 2], effort: Effort) -> bool {
    let func = |which: usize| {
        let locals = "(local $a i32) (local $b i32) (local $c i32)";
        format!("(func (param {}) {locals} {PHRASE} {})", params[which], ends[which])
    };
    let text = format!("(module (memory 1) {} {})", func(0), func(1));
    let lowered = lower_text(&text, effort, false);
    let bodies = bodies(&lowered.bytes);
    bodies[0].iter().zip(&bodies[1]).take(12).all(|(a, b)| a.0 == b.0)
}

#[test]
fn code_that_looks_alike_gets_the_same_locals() {
    let agree = |effort| phrases_agree(["f32 f32", "f32"], ["", ""], effort);
    assert!(!agree(Effort::None));
    assert!(EFFORTS.into_iter().all(agree));
}

#[test]
fn a_live_parameter_keeps_its_local() {
    let ends = ["", "(i32.store (local.get 0) (local.get 0))"];
    assert!(!phrases_agree(["", "i32"], ends, Effort::Low));
}

#[test]
fn recolouring_lets_earlier_code_follow_later_code() {
    // The first function could use any of four locals, and the others cannot use the first of those.
    let func = |end| {
        format!("(func (param i32) (local $a i32) (local $b i32) (local $c i32) {PHRASE} {end})")
    };
    let pinned = func("(i32.store (local.get 0) (local.get 0))");
    let crowded = "(local.set 0 (i32.load (i32.const 0))) (local.set $a (i32.load (i32.const 4)))
        (local.set $b (i32.load (i32.const 8))) (local.set $c (i32.load (i32.const 12))) (call $sink)
        (call $take (local.get $c) (local.get $b) (local.get $a) (local.get 0))
        (call $take (local.get $c) (local.get $b) (local.get $a) (local.get 0))";
    let text = format!(
        r#"(module (import "m" "sink" (func $sink)) (import "m" "take" (func $take (param i32 i32 i32 i32)))
        (memory 1) {} {})"#,
        func(crowded),
        pinned.repeat(4)
    );
    let agree = |effort| {
        let lowered = lower_text(&text, effort, false);
        let bodies = bodies(&lowered.bytes);
        bodies[0].iter().zip(&bodies[1]).take(12).all(|(a, b)| a.0 == b.0)
    };
    assert_eq!(EFFORTS.map(agree), [false, true, true]);
}

/// Functions of a few repeated statements over many locals, some of them non-nullable.
fn random_module(random: &mut Random, count: usize) -> String {
    let mut text = String::from("(module (memory 1) (type $s (struct (field i32)))");
    for index in 0..count {
        let unused = " f32".repeat(random.below(3));
        text +=
            &format!(r#"(func $f{index} (export "f{index}") (param $v0 i32) (param $r0 (ref $s))"#);
        text += &format!("(param{unused}) (local $w i64) (local $r1 (ref $s))");
        let width = if random.one_in(20) { 140 } else { 2 + random.below(8) };
        (1..width).for_each(|local| text += &format!("(local $v{local} i32)"));
        text += "(local.set $r1 (local.get $r0))";
        for local in 1..width {
            text += &format!("(local.set $v{local} (i32.load (i32.const {local})))");
        }
        for _ in 0..random.below(30) {
            let [a, b] = [(); 2].map(|_| format!("$v{}", random.below(width)));
            let (r, callee) = (random.below(2), random.below(count));
            text += &match random.below(7) {
                0 => format!("(local.set {a} (i32.load offset=8 (local.get {b})))"),
                1 => format!("(if (local.get {a}) (then (local.set {b} (i32.const 7))))"),
                2 => format!("(loop (br_if 0 (local.tee {a} (i32.load (local.get {a})))))"),
                3 => format!("(i64.store (local.get {a}) (local.get $w))"),
                4 => format!("(local.set $w (i64.load (local.get {a})))"),
                5 => format!(
                    "(local.set {a} (struct.get $s 0 (local.get $r{r})))
                     (local.set $r{r} (struct.new $s (local.get {b})))"
                ),
                _ => format!(
                    "(i32.store (local.get {a}) (ref.test (ref nofunc) (ref.func $f{callee})))"
                ),
            };
        }
        (0..width)
            .for_each(|local| text += &format!("(i32.store (i32.const 0) (local.get $v{local}))"));
        text += ")";
    }
    text + ")"
}

/// The operator at each source position.
fn operators_by_source(lowered: &Lowered) -> BTreeMap<u32, String> {
    let by_offset: BTreeMap<u32, Operator<'_>> =
        bodies(&lowered.bytes).into_iter().flatten().map(|(op, at)| (at, op)).collect();
    lowered.positions.iter().map(|(at, source)| (*source, format!("{:?}", by_offset[at]))).collect()
}

/// For each exported function, the export names of the functions that it mentions.
fn mentions(binary: &[u8]) -> BTreeMap<&str, Vec<&str>> {
    let mut names = BTreeMap::new();
    for payload in Parser::new(0).parse_all(binary) {
        if let Payload::ExportSection(exports) = payload.unwrap() {
            names.extend(exports.into_iter().map(Result::unwrap).map(|e| (e.index, e.name)));
        }
    }
    let mentioned = |(op, _): &(Operator<'_>, u32)| match op {
        Operator::RefFunc { function_index } | Operator::Call { function_index } => {
            Some(names[function_index])
        }
        _ => None,
    };
    let bodies = (0..).zip(bodies(binary));
    bodies
        .map(|(index, body)| (names[&index], body.iter().filter_map(mentioned).collect()))
        .collect()
}

#[test]
fn random_modules_keep_their_size_positions_and_references() {
    for seed in 0..2 {
        let text = random_module(&mut Random(seed), 150);
        let plain = lower_text(&text, Effort::None, false);
        for effort in EFFORTS {
            let lowered = lower_text(&text, effort, true);
            assert!(effort == Effort::High || lowered.bytes.len() <= plain.bytes.len());
            assert!(lowered.bytes != plain.bytes);
            assert!(operators_by_source(&lowered) == operators_by_source(&plain), "seed {seed}");
            assert_eq!(mentions(&lowered.bytes), mentions(&plain.bytes));
        }
    }
}

#[test]
fn the_thread_count_changes_nothing() {
    let text = random_module(&mut Random(9), 1500);
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| lower_text(&text, Effort::Medium, true).bytes)
    };
    let bytes = on(1);
    assert!(bytes.len() > 256 << 10, "{} bytes are only one shard", bytes.len());
    assert!(bytes == on(3));
}

#[test]
fn similar_bodies_come_together() {
    let like = format!("(func (local $a i32) (local $b i32) (local $c i32) {PHRASE})");
    let text = format!("(module (memory 1) {like} (func (call 0) (call 2)) {like})");
    let lowered = lower_text(&text, Effort::High, true);
    let last: Vec<_> = bodies(&lowered.bytes).remove(2).into_iter().map(|entry| entry.0).collect();
    let call = |function_index| Operator::Call { function_index };
    assert_eq!(last, [call(0), call(1), Operator::End]);
}
