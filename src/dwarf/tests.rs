//! Optimizes modules whose DWARF makes a line of each operator, and reads the result as a debugger would.

use std::collections::HashMap;

use wasmparser::Operator;

use super::{INFO_SECTION, owns};
use crate::pipeline::sections;
use crate::testing::Random;
use crate::testing::compare::{Plan, comparing_engine};
use crate::testing::debugger::{Frame, Outline, Place, Session, Symbols, annotate};
use crate::{Level, Options, Output, Pipeline, optimize};

const SAMPLE: &str = include_str!("sample.wat");

fn assemble(text: &str) -> Vec<u8> {
    annotate(&wat::parse_str(text).unwrap(), &[4, 5], 4)
}

fn with_dwarf(level: Level) -> Options {
    Options { keep_dwarf: true, keep_names: true, verify_each: true, ..Options::new(level) }
}

/// Never hands back the input, whose DWARF would be right for nothing.
fn rewrite(input: &[u8], options: &Options) -> Output {
    let mut pipeline = Pipeline::new(options);
    let mut module = pipeline.read(input).unwrap();
    pipeline.optimize(&mut module).unwrap();
    pipeline.write(module).unwrap()
}

fn operators(binary: &[u8]) -> Vec<(Operator<'_>, u64)> {
    let outline = Outline::of(binary);
    outline.bodies.iter().flat_map(|body| outline.operators(body)).collect()
}

/// The frames at each operator that `select` picks.
fn frames_at(binary: &[u8], select: fn(&Operator<'_>) -> bool) -> Vec<Vec<Frame>> {
    let symbols = Symbols::read(binary).unwrap();
    operators(binary).iter().filter(|it| select(&it.0)).map(|it| symbols.frames(it.1)).collect()
}

fn place(frame: &Frame, name: &str) -> Option<Place> {
    frame.variables.iter().find(|variable| variable.0 == name).map(|variable| variable.1)
}

fn code(binary: &[u8]) -> Vec<&[u8]> {
    sections(binary).filter(|section| section.custom.is_none()).map(|it| it.bytes).collect()
}

fn has_dwarf(binary: &[u8]) -> bool {
    sections(binary).any(|section| section.custom.is_some_and(owns))
}

#[test]
fn the_code_is_the_same_with_and_without_dwarf() {
    let input = assemble(SAMPLE);
    for (level, _) in Level::NAMED {
        let [with, without] =
            [with_dwarf(level), Options::new(level)].map(|it| rewrite(&input, &it));
        assert!(has_dwarf(&with.bytes) && !has_dwarf(&without.bytes));
        assert_eq!((with.warnings.len(), without.warnings.len()), (0, 1));
        assert_eq!(code(&with.bytes), code(&without.bytes), "{level}");
    }
}

#[test]
fn effects_keep_their_lines_and_branches_get_those_of_branches() {
    use Operator::*;
    for (versions, address_size) in [([4, 4], 4), ([5, 5], 4), ([4, 5], 8), ([5, 4], 8)] {
        let input = annotate(&wat::parse_str(SAMPLE).unwrap(), &versions, address_size);
        let by_line: HashMap<_, _> = operators(&input).into_iter().map(|it| (it.1, it.0)).collect();
        let output = rewrite(&input, &with_dwarf(Level::Os)).bytes;
        let (before, after) = (Symbols::read(&input).unwrap(), Symbols::read(&output).unwrap());
        for (operator, address) in operators(&output) {
            let Frame { function, file, line, .. } = after.frames(address).remove(0);
            let is_true = match (&operator, by_line.get(&line)) {
                (Call { .. }, source) => matches!(source, Some(Call { .. })),
                (I32Store { .. } | I32Store8 { .. } | I32RemU, source) => source == Some(&operator),
                (BrIf { .. } | If { .. }, source) => {
                    matches!(source, Some(BrIf { .. } | If { .. }))
                }
                (LocalSet { .. } | LocalTee { .. } | Br { .. }, source) => source.is_some(),
                _ => continue,
            };
            assert!(is_true, "{operator:?} is on line {line}");
            let original = before.frames(line).remove(0);
            assert_eq!((function, file), (original.function, original.file));
        }
        assert_eq!(after.removed(), ["f0"]);
    }
}

#[test]
fn an_inlined_call_is_a_frame_whose_caller_still_shows_its_variables() {
    let input = assemble(SAMPLE);
    let calls = operators(&input).into_iter();
    let call = calls.filter(|it| it.0 == Operator::Call { function_index: 1 }).map(|it| it.1).sum();
    let output = rewrite(&input, &with_dwarf(Level::Os)).bytes;
    let divisions = frames_at(&output, |operator| *operator == Operator::I32RemU);
    let [callee, caller] = &divisions.iter().find(|it| it[0].function == "f1").unwrap()[..] else {
        panic!("{divisions:?}")
    };
    assert_eq!((&*caller.function, &*caller.file, caller.line), ("f4", "f4.c", call));
    assert_eq!(place(callee, "v0"), Some(Place::Local(1)));
    assert_eq!(place(callee, "v1"), Some(Place::Constant(12)));
    assert_eq!(place(caller, "v0"), Some(Place::Local(0)));
}

#[test]
fn every_value_that_a_debugger_sees_is_the_input_s() {
    let (input, engine) = (assemble(SAMPLE), comparing_engine());
    let plan = Plan { seed: 1, rounds: 6, fuel: 100_000, ..Plan::default() };
    let once = rewrite(&input, &with_dwarf(Level::O3)).bytes;
    let runs = [Level::O0, Level::O1, Level::O3, Level::Os, Level::Oz].map(|level| (&input, level));
    for (start, level) in runs.into_iter().chain([(&once, Level::Oz)]) {
        let output = rewrite(start, &with_dwarf(level)).bytes;
        let tally = Session::new([&input, &output]).unwrap().run(&engine, &plan).unwrap();
        assert!(tally.shown > tally.total / 5 && tally.total > 1000, "{level}: {tally:?}");
    }
}

#[test]
fn the_debugger_notices_a_wrong_value() {
    let [input, other] = [SAMPLE, &SAMPLE.replace("69069", "69067")].map(assemble);
    let output = rewrite(&other, &with_dwarf(Level::Os)).bytes;
    let plan = Plan { seed: 1, rounds: 2, fuel: 100_000, ..Plan::default() };
    assert!(Session::new([&input, &output]).unwrap().run(&comparing_engine(), &plan).is_err());
}

#[test]
fn a_condition_that_the_back_end_negates_is_not_shown() {
    let input = assemble(
        r#"(module (import "host" "look" (func $look (param i32) (result i32)))
          (func (export "f") (param $a i32) (param $b i32) (local $is_less i32)
            (local.set $is_less (i32.lt_s (local.get $a) (local.get $b)))
            (block (loop
              (drop (call $look (local.get $a)))
              (br_if 1 (i32.eqz (local.get $is_less)))
              (br_if 0 (call $look (local.get $b)))))))"#,
    );
    let output = rewrite(&input, &with_dwarf(Level::O0)).bytes;
    assert!(operators(&output).iter().any(|it| it.0 == Operator::I32GeS));
    let frame = &frames_at(&output, |operator| matches!(operator, Operator::Call { .. }))[0][0];
    assert_eq!((place(frame, "v0"), place(frame, "v2")), (Some(Place::Local(0)), None));
}

#[test]
fn an_exit_that_stands_for_another_shows_no_variables() {
    let input = assemble(
        r#"(module (import "host" "look" (func $look))
          (func (export "f") (param $a i32) (param $b i32) (result i32) (local $arm i32)
            (if (local.get $a) (then
              (call $look)
              (if (local.get $b) (then (local.set $arm (i32.const 1)) (return (i32.const 7))))
              (local.set $arm (i32.const 2))
              (return (i32.const 7))))
            unreachable))"#,
    );
    let output = rewrite(&input, &with_dwarf(Level::O1)).bytes;
    let exits = frames_at(&output, |operator| *operator == Operator::Return);
    let [frames] = &exits[..] else { panic!("{exits:?}") };
    assert!(frames[0].line != 0 && place(&frames[0], "v2").is_none(), "{frames:?}");
}

#[test]
fn a_variable_in_memory_is_gone_if_one_of_its_stores_is() {
    let input = assemble(
        r#"(module (import "host" "look" (func $look (param i32))) (memory (export "memory") 1)
          (global $top (mut i32) (i32.const 4096))
          (func (export "f") (param $x i32) (local $frame i32)
            (global.set $top (local.tee $frame (i32.sub (global.get $top) (i32.const 16))))
            (i32.store offset=4 (local.get $frame) (local.get $x))
            (i32.store (local.get $frame) (i32.const 1))
            (i32.store (local.get $frame) (i32.const 2))
            (block (br_if 0 (local.get $x)) (call $look (local.get $frame)))
            (global.set $top (i32.add (local.get $frame) (i32.const 16)))))"#,
    );
    for (level, is_kept) in [(Level::O0, true), (Level::O1, false)] {
        let output = rewrite(&input, &with_dwarf(level)).bytes;
        let frame = &frames_at(&output, |operator| matches!(operator, Operator::Call { .. }))[0][0];
        let Some(Place::Local(base)) = place(frame, "v1") else { panic!("{frame:?}") };
        assert_eq!(place(frame, "m1"), Some(Place::Memory(base, 4)));
        assert_eq!(place(frame, "m0"), is_kept.then_some(Place::Memory(base, 0)));
    }
}

#[test]
fn outlined_code_has_one_true_position_and_is_named_after_it() {
    let function = |n: usize| {
        let store = |at| {
            format!("(i32.store offset={at} (local.get 0) (i32.load offset=9{at} (local.get 1)))")
        };
        let stores = String::from_iter([1000, 2000, 3000, 4000].map(store));
        format!("(func $g{n} (export \"{n}\") (param i32 i32 {}) {stores})", "i64 ".repeat(n))
    };
    let input = assemble(&format!(
        "(module (memory (export \"m\") 9) {})",
        String::from_iter((0..8).map(function))
    ));
    let output = rewrite(&input, &with_dwarf(Level::Oz)).bytes;
    let stores = frames_at(&output, |operator| matches!(operator, Operator::I32Store { .. }));
    assert_eq!(stores.len(), 4);
    let (symbols, listing) =
        (Symbols::read(&input).unwrap(), wasmprinter::print_bytes(&output).unwrap());
    for frames in stores {
        let [Frame { function, line, variables, .. }] = &frames[..] else { panic!("{frames:?}") };
        assert!(variables.is_empty() && symbols.frames(*line)[0].function == *function);
        assert!(listing.contains(&format!("$g{}.outlined.0", &function[1..])), "{listing}");
    }
}

#[test]
fn an_input_that_is_handed_back_keeps_its_own_dwarf() {
    let input = assemble(SAMPLE);
    let mut output = rewrite(&input, &with_dwarf(Level::Os));
    crate::pipeline::keep_input(&input, &mut output, &with_dwarf(Level::Os));
    assert!(output.bytes == input);
}

#[test]
fn damage_costs_the_dwarf_and_one_warning_at_most() {
    let input = assemble(SAMPLE);
    let plain = optimize(&input, &Options::default()).unwrap().bytes;
    let debug = sections(&input).filter(|section| section.custom.is_some_and(owns));
    let spans = Vec::from_iter(debug.map(|it| {
        it.payload_offset + 1 + it.custom.unwrap().len()..it.payload_offset + it.payload.len()
    }));
    let (mut random, mut dropped) = (Random(7), 0);
    for _ in 0..400 {
        let (mut damaged, span) = (input.clone(), &spans[random.below(spans.len())]);
        let byte = random.bits() as u8;
        damaged[span.start + random.below(span.len())] = random.pick(&[0, 0xff, byte, byte]);
        let output = optimize(&damaged, &with_dwarf(Level::Os)).unwrap();
        assert_eq!(code(&output.bytes), code(&plain));
        assert_eq!(output.warnings.len(), usize::from(!has_dwarf(&output.bytes)));
        dropped += output.warnings.len();
    }
    assert!(dropped > 40, "{dropped}");
}

#[test]
fn dwarf_for_other_code_is_dropped_and_stripped_dwarf_goes_quietly() {
    let input = assemble(SAMPLE);
    let mut stale =
        wat::parse_str(SAMPLE.replace("(global.get $unused)", "nop nop (i32.const 9999)")).unwrap();
    sections(&input).filter(|it| it.custom.is_some_and(owns)).for_each(|it| stale.extend(it.bytes));
    let output = optimize(&stale, &with_dwarf(Level::Os)).unwrap();
    assert_eq!(output.warnings[0].message, "dropped the DWARF: it describes other code");

    let options = Options { strip: vec![INFO_SECTION.into()], ..with_dwarf(Level::Os) };
    let output = optimize(&input, &options).unwrap();
    assert!(!has_dwarf(&output.bytes) && output.warnings.is_empty());
}

#[test]
fn locals_keep_their_names_in_the_ir_and_in_the_output() {
    let options = with_dwarf(Level::Os);
    let ir = crate::print_ir(&Pipeline::new(&options).read(SAMPLE.as_bytes()).unwrap());
    assert!(ir.contains("%rest = i32.rem_u %a."), "{ir}");
    let listing =
        wasmprinter::print_bytes(optimize(SAMPLE.as_bytes(), &options).unwrap().bytes).unwrap();
    assert!(listing.contains("(param $seed i32) (param $count i32)"), "{listing}");
    assert!(listing.contains("$index") && listing.contains("$frame"), "{listing}");
}

#[test]
fn a_variable_in_memory_is_gone_if_an_inlined_callee_loses_a_store_to_it() {
    let input = assemble(
        r#"(module (import "host" "look" (func $look (param i32))) (memory (export "memory") 1)
          (global $top (mut i32) (i32.const 4096))
          (func $set (param i32) (i32.store (local.get 0) (i32.const 40)))
          (func (export "f") (local $frame i32)
            (global.set $top (local.tee $frame (i32.sub (global.get $top) (i32.const 16))))
            (call $set (local.get $frame))
            (i32.store (local.get $frame) (i32.const 2))
            (call $look (local.get $frame))
            (global.set $top (i32.add (local.get $frame) (i32.const 16)))))"#,
    );
    for (level, is_kept) in [(Level::O1, true), (Level::O3, false)] {
        let output = rewrite(&input, &with_dwarf(level)).bytes;
        let stores = frames_at(&output, |operator| matches!(operator, Operator::I32Store { .. }));
        let frame = &stores.iter().find(|it| it[0].function == "f1").unwrap()[0];
        assert_eq!(place(frame, "m0").is_some(), is_kept, "{level}");
    }
}

#[test]
fn merged_functions_show_no_constants() {
    let body = "(param i32) (result i32) (i32.mul (local.get 0) (i32.const 77777))";
    for (other, constants) in [(body.replace("mul", "add"), 2), (body.into(), 1)] {
        let text = format!(r#"(module (func (export "a") {body}) (func (export "b") {other}))"#);
        let output = rewrite(&assemble(&text), &with_dwarf(Level::Os)).bytes;
        assert_eq!(Symbols::read(&output).unwrap().constants, constants);
    }
}

#[test]
fn a_sunk_value_does_not_become_what_it_is_on_one_path() {
    let input = assemble(
        r#"(module (import "host" "look" (func $look)) (memory (export "memory") 1)
          (func (export "f") (param $a i32) (local $low i32)
            (local.set $low (i32.and (local.get $a) (i32.const 1)))
            (block $join
              (block $zero (br_table $zero $join (local.get $a)))
              (i32.store (local.get $low) (i32.const 0)))
            (call $look)))"#,
    );
    let skip_passes = ["peephole", "gvn"].map(String::from).into();
    let output = rewrite(&input, &Options { skip_passes, ..with_dwarf(Level::O2) }).bytes;
    let calls = frames_at(&output, |operator| matches!(operator, Operator::Call { .. }));
    assert!(place(&calls[0][0], "v0").is_some());
    assert_eq!(place(&calls[0][0], "v1"), None);
}

#[test]
fn a_counter_that_is_removed_does_not_show_its_initial_value() {
    let input = assemble(
        r#"(module (import "host" "look" (func $look)) (global $count (mut i32) (i32.const 3))
          (func (export "f") (param $a i32) (local $old i32) (local $new i32)
            (local.set $old (global.get $count))
            (local.set $new (i32.add (local.get $old) (i32.const 1)))
            (global.set $count (local.get $new))
            (call $look)))"#,
    );
    let output = rewrite(&input, &with_dwarf(Level::Os)).bytes;
    let calls = frames_at(&output, |operator| matches!(operator, Operator::Call { .. }));
    assert!(place(&calls[0][0], "v0").is_some());
    assert_eq!(["v1", "v2"].map(|name| place(&calls[0][0], name)), [None, None]);
}
