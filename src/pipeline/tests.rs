//! What the runner promises to passes, and what it does when one goes wrong.

use std::sync::atomic::{AtomicU32, Ordering};

use super::*;
use crate::ir::{Function, Imm, Op};
use crate::passes::{Changed, Context};

const TWO_FUNCTIONS: &[u8] = b"
func $calm() -> i32 {\n return 1\n }
func $wild(%x: i32) -> i32 {\n return %x\n }";

fn run(passes: &[Pass], clean_up: Option<&[Pass]>) -> Result<(), Error> {
    let options = Options { verify_each: true, ..Options::default() };
    let mut pipeline = Pipeline::new(&options);
    let mut module = pipeline.read(TWO_FUNCTIONS)?;
    pipeline.run(&mut module, passes, clean_up)
}

const EXPLODE: Pass = Pass::function("explode", "", |func, _| {
    assert!(func.params().is_empty(), "too many parameters");
    Changed::NOTHING
});

#[test]
fn a_panic_names_the_pass_and_the_function() {
    let error = run(&[EXPLODE], None).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Internal);
    assert_eq!(error.message, "`explode` on function `wild` panicked: too many parameters");
}

#[test]
fn a_panic_in_a_clean_up_names_both_passes() {
    let outer = Pass::module("outer", "", |module, context| {
        module.for_each_body(context.clean_up);
        Ok(())
    });
    let message = run(&[outer], Some(&[EXPLODE])).unwrap_err().message;
    assert!(message.starts_with("`explode` on function `wild`") && message.contains("`outer`"));
}

#[test]
fn the_verifier_blames_the_pass_that_broke_the_ir() {
    let forget = Pass::function("forget", "", |func, _| {
        func.terminate(func.entry(), Op::Return, &[], Imm::None, []);
        Changed::VALUES
    });
    let message = run(&[forget], None).unwrap_err().message;
    assert!(message.starts_with("`forget` left invalid IR in function `calm`"), "{message}");
}

#[test]
fn a_level_reruns_a_pass_only_after_a_change() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    fn count(_: &mut Function, _: &mut Context<'_>) -> Changed {
        RUNS.fetch_add(1, Ordering::Relaxed);
        Changed::NOTHING
    }
    let count = Pass::function("count", "", count);
    let touch_wild = Pass::function("touch", "", |func, _| match func.params() {
        [] => Changed::NOTHING,
        _ => Changed::VALUES,
    });
    run(&[count, touch_wild, count], Some(&[])).unwrap();
    assert_eq!(RUNS.swap(0, Ordering::Relaxed), 3);
    run(&[count, touch_wild, count], None).unwrap();
    assert_eq!(RUNS.swap(0, Ordering::Relaxed), 4);
}

#[test]
fn output_that_uses_another_feature_is_refused() {
    let text = "(module (func (param i32) (result i32) (i32.extend8_s (local.get 0))))";
    let binary = ::wat::parse_str(text).unwrap();
    output::validate(&binary, crate::ir::Features::SIGN_EXTENSION).unwrap();
    let error = output::validate(&binary, crate::ir::Features::MVP).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Internal);
}

#[test]
fn a_kept_input_has_its_own_code_and_the_custom_sections_of_the_output() {
    let input = r#"(module (@custom "stale" (before first) "..") (func $f nop))"#;
    let optimized = r#"(module (func $g nop nop) (@custom "notes" ""))"#;
    let [input, bytes] = [input, optimized].map(|text| ::wat::parse_str(text).unwrap());
    let mut output = Output { bytes, ..Output::default() };
    let options = Options { keep_names: true, track_positions: true, ..Options::default() };
    output::keep_input(&input, &mut output, &options);

    let customs = Vec::from_iter(sections(&output.bytes).filter_map(|section| section.custom));
    assert_eq!(customs, ["name", "notes"]);
    assert!(wasmprinter::print_bytes(&output.bytes).unwrap().contains("$f"));
    assert_eq!(size_without_customs(&output.bytes), size_without_customs(&input));
    let opcodes = |&(new, old): &(u32, u32)| (output.bytes[new as usize], input[old as usize]);
    assert_eq!(Vec::from_iter(output.positions.iter().map(opcodes)), [(1, 1), (11, 11)]);
    assert_eq!(output.statistics.functions_kept, 1);
}
