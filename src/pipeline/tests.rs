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
    pipeline.run(&mut module, &Vec::from_iter(passes.iter().copied().map(Step::Run)), clean_up)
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

const UNUSED_CALL: &[u8] = b"
func $quiet() -> i32 {\n return 1\n }
func $f() export \"f\" {\n %r = call $quiet()\n return\n }";

fn make_quiet_trap(func: &mut Function) {
    if !func.result_types.is_empty() {
        func.terminate(func.entry(), Op::Unreachable, &[], Imm::None, []);
    }
}

const BREAKERS: [Pass; 2] = [
    Pass::function("break", "", |func, _| {
        make_quiet_trap(func);
        Changed::CONTROL_FLOW
    }),
    Pass::module("break", "", |module, _| {
        module.for_each_body(|_, _, func| make_quiet_trap(func));
        Ok(())
    }),
];

/// Whether the call outlasts `dce`, if `between` happens once its callee is known to be pure.
fn call_stays(
    between: impl Fn(&mut Pipeline<'_>, &mut Module) -> Result<(), Error>,
) -> Result<bool, Error> {
    let options = Options { verify_each: true, ..Options::default() };
    let mut pipeline = Pipeline::new(&options);
    let mut module = pipeline.read(UNUSED_CALL)?;
    pipeline.run_passes(&mut module, &[find_pass("summarize-effects")?])?;
    between(&mut pipeline, &mut module)?;
    pipeline.run_passes(&mut module, &[find_pass("dce")?])?;
    Ok(crate::print_ir(&module).contains("call $quiet"))
}

#[test]
fn summaries_last_until_a_pass_or_an_edit_may_have_made_them_untrue() {
    assert!(!call_stays(|_, _| Ok(())).unwrap());
    for pass in BREAKERS {
        let then_dce = [pass, find_pass("dce").unwrap()];
        assert!(call_stays(|pipeline, module| pipeline.run_passes(module, &then_dce)).unwrap());
    }
    let by_hand = |_: &mut Pipeline<'_>, module: &mut Module| {
        module.for_each_body(|_, _, func| make_quiet_trap(func));
        Ok(())
    };
    assert!(call_stays(by_hand).unwrap());
}

#[test]
fn the_verifier_catches_a_false_promise_to_preserve_summaries() {
    for pass in BREAKERS.map(Pass::preserving_summaries) {
        let error =
            call_stays(|pipeline, module| pipeline.run_passes(module, &[pass])).unwrap_err();
        assert_eq!(error.message, "`break` left a stale summary of function `quiet`");
    }
}

#[test]
fn the_cast_that_a_decided_branch_leaves_is_no_new_trap() {
    let text = b"(module (type $base (sub (struct))) (type $leaf (sub $base (struct)))
        (global $object (ref $base) (struct.new $leaf))
        (func (result anyref)
            (br_on_cast 0 anyref (ref $leaf) (global.get $object)) drop (ref.null any)))";
    let options = Options { verify_each: true, ..Options::default() };
    let mut pipeline = Pipeline::new(&options);
    let mut module = pipeline.read(text).unwrap();
    let passes = ["summarize-effects", "peephole"].map(|name| find_pass(name).unwrap());
    pipeline.run_passes(&mut module, &passes).unwrap();
    let (id, body) = module.bodies().next().unwrap();
    assert!(body.any_op(|op| op == Op::RefCast) && module.funcs[id].effects.is_pure());

    // A caller may have had the module since, and gets no such trust.
    pipeline.tidy(&mut module).unwrap();
    assert!(!module.funcs[id].effects.is_pure());
}

#[test]
fn a_function_that_would_get_too_many_locals_is_optimized_less_and_alone() {
    let sum = |step: &str| -> String {
        let term = |n| format!("local.get 0 i32.const {n} i32.div_u {step} ");
        (2..crate::limits::LOCALS.max + 10).map(term).collect()
    };
    let text = format!(
        "(module (func (export \"giant\") (param i32) (result i32) local.get 0 {} {})\
         (func (export \"small\") (result i32) (i32.mul (i32.const 6) (i32.const 7))))",
        sum("i32.add"),
        sum("i32.xor")
    );
    let output = optimize(text.as_bytes(), &Options::new(Level::O2)).unwrap();
    assert!(output.warnings[0].message.contains("optimized less"));
    assert!(output.bytes.windows(3).any(|code| code == [0x41, 42, 0x0b]));
}

#[test]
fn data_is_not_split_into_more_segments_than_strict_hosts_take() {
    let segments = |islands: usize| {
        let data = format!("\\01{}", "\\00".repeat(40)).repeat(islands);
        let text = format!("(module (memory (export \"m\") 2) (data (i32.const 0) \"{data}\"))");
        let output = optimize(text.as_bytes(), &Options::default()).unwrap();
        wasmprinter::print_bytes(output.bytes).unwrap().matches("(data ").count()
    };
    assert_eq!([900, 1200].map(segments), [900, 1000]);
}

#[cfg(feature = "wasmtime")]
#[test]
fn no_jump_table_is_longer_than_engines_take() {
    use crate::testing::engine::{Tuning, engine};
    use crate::testing::wasmtime::{Instance, Module, Store};

    let length = crate::limits::TABLE_ENTRIES.max as i32 + 100;
    let table: String =
        (0..=length).map(|index| format!(" {}", i32::from(index % 3 == 0))).collect();
    let test = |index| format!("(br_if 1 (i32.eq (local.get 0) (i32.const {index})))");
    let tests: String = (0..=length).step_by(3).map(test).collect();
    for dispatch in [format!("(br_table{table} 0 (local.get 0))"), tests] {
        let text = format!(
            "(module (func (export \"f\") (param i32) (result i32)\
             (block (block {dispatch}) (return (local.get 0))) (i32.const -1)))"
        );
        let output = optimize(text.as_bytes(), &Options::new(Level::O2)).unwrap();
        assert_eq!((crate::limits::excesses(&output.bytes), output.warnings), (vec![], vec![]));
        let engine = engine(Tuning::default());
        let mut store = Store::new(&engine, ());
        let module = Module::new(&engine, &output.bytes).unwrap();
        let instance = Instance::new(&mut store, &module, &[]).unwrap();
        let f = instance.get_typed_func::<i32, i32>(&mut store, "f").unwrap();
        for index in (0..4).chain(length - 104..length + 4).chain([-3]) {
            let is_listed = (0..=length).contains(&index) && index % 3 == 0;
            assert_eq!(f.call(&mut store, index).unwrap(), if is_listed { -1 } else { index });
        }
    }
}

#[test]
fn threading_a_long_chain_of_checks_takes_no_more_locals_than_a_short_one() {
    let check = "(if (i32.eqz (local.get 1)) (then (local.set 1 \
                 (if (result i32) (local.tee 0 (call 0 (local.get 0))) (then (i32.const 0)) (else (i32.const 1))))))";
    let text = format!(
        "(module (import \"\" \"\" (func (param i32) (result i32)))\
         (func (export \"f\") (param i32 i32) (result i32) {} (i32.add (local.get 0) (local.get 1))))",
        check.repeat(10_000)
    );
    let output = optimize(text.as_bytes(), &Options::new(Level::O2)).unwrap();
    let printed = wasmprinter::print_bytes(output.bytes).unwrap();
    let declared = printed.lines().find(|line| line.contains("(local ")).unwrap_or_default();
    assert!(declared.matches("i32").count() < 10, "{declared}");
}

#[test]
fn a_listed_feature_is_not_granted_and_stays_listed() {
    let text = br#"(module (func (export "f")) (@custom "target_features" "\01+\0amultivalue"))"#;
    let lists = |options: &Options| {
        let output = optimize(text, options).unwrap();
        wasmprinter::print_bytes(&output.bytes).unwrap().contains("multivalue")
    };
    let options = Options::default();
    assert_eq!(Pipeline::new(&options).read(text).unwrap().features, Features::MVP);
    assert!(lists(&options));
    assert!(!lists(&Options { disable: Features::MULTI_VALUE, ..options }));
}

#[test]
fn lifting_finds_the_features_that_the_output_needs() {
    for (fields, features) in [
        ("(table 1 funcref) (func) (elem (i32.const 0) 0)", Features::MVP),
        ("(tag)", Features::EXCEPTIONS),
        ("(global (export \"g\") (mut i32) (i32.const 0))", Features::MUTABLE_GLOBAL),
        (
            "(func (export \"f\") (result i32) (ref.is_null (ref.func 0)))",
            Features::REFERENCE_TYPES,
        ),
        ("(global funcref (ref.null nofunc))", Features::GC.with_prerequisites()),
        ("(type (struct (field v128)))", Features::GC.with_prerequisites() | Features::SIMD),
    ] {
        let (text, options) = (format!("(module {fields})"), Options::new(Level::O0));
        let mut pipeline = Pipeline::new(&options);
        let module = pipeline.read(text.as_bytes()).unwrap();
        assert_eq!(module.features, features, "{fields}");
        pipeline.write(module).unwrap();
    }
}

#[test]
fn an_array_can_be_filled_from_an_active_segment() {
    for user in ["(drop (array.new_data $bytes 0 X X))", "(array.init_data $bytes 0 A X X X)"] {
        let user = user.replace('X', "(local.get 0)").replace('A', "(local.get 1)");
        let text = format!(
            r#"(module (type $bytes (array (mut i8))) (memory 1) (data (i32.const 0) "a")
                 (func (export "f") (param i32 (ref $bytes)) {user}))"#
        );
        let options = Options::new(Level::O0);
        let mut module = Pipeline::new(&options).read(text.as_bytes()).unwrap();
        assert!(module.features.contains(Features::BULK_MEMORY));
        module.features = module.features.without(Features::BULK_MEMORY);
        for input in [text, crate::print_ir(&module)] {
            let output = optimize(input.as_bytes(), &options).unwrap();
            assert!(output.features.contains(Features::BULK_MEMORY));
        }
    }
}

#[test]
fn a_cast_that_only_descriptors_allow_is_refused_without_them() {
    let text = b"(module (func (param (ref any)) (result anyref)
        (br_on_cast 0 (ref any) structref (local.get 0))))";
    let options = Options { disable: Features::CUSTOM_DESCRIPTORS, ..Options::new(Level::O0) };
    assert_eq!(optimize(text, &options).unwrap_err().kind, ErrorKind::Unsupported);
}

#[test]
fn a_target_cannot_change_an_export_inside_a_component() {
    let text =
        br#"(component (core module (memory 1) (global $__stack_pointer (mut i32) (i32.const 64))
        (func (export "two") (result i32 i64) i32.const 1 i64.const 2)))"#;
    let options = Options { disable: Features::MULTI_VALUE, ..Options::default() };
    let error = optimize(text, &options).unwrap_err();
    assert!(error.kind == ErrorKind::Unsupported && error.message.contains("`two`"), "{error}");
}

#[test]
fn losing_the_last_return_leaves_the_summaries_of_callers_true() {
    let text = b"(module (tag) (func $f (export \"f\") (param i32) \
        (if (i32.or (local.get 0) (i32.const 1)) (then (throw 0))))\
        (func (export \"g\") (param i32) (call $f (local.get 0))))";
    let options = Options { verify_each: true, no_inline: vec!["f".into()], ..Options::default() };
    assert!(optimize(text, &options).is_ok());
}

#[test]
fn retargeting_adds_what_a_lowering_needs_and_refuses_what_it_cannot_do() {
    let outcome = |flag, text: &str| {
        let mut options = Options::default();
        options.apply_flag(flag).unwrap();
        optimize(text.as_bytes(), &options).map(drop).map_err(|error| error.kind)
    };
    let references = "(module (func (export \"f\") (param externref) (result externref externref) \
        local.get 0 local.get 0))";
    assert_eq!(outcome("--disable-multivalue", references), Ok(()));
    let neighbour = "(module (rec (type (func)) (type (func (result i32 i32)))) (func (export \"f\") (type 0)))";
    assert_eq!(outcome("--disable-multivalue", neighbour), Err(ErrorKind::Unsupported));
    let filled = "(module (func) (table (export \"t\") 2 funcref (ref.func 0)))";
    assert_eq!(outcome("--disable-reference-types", filled), Err(ErrorKind::Unsupported));
}

#[test]
fn a_reference_is_declared_even_where_no_segment_can_be_added() {
    let segments = "(elem (i32.const 0) 1)".repeat(crate::limits::ELEMENT_SEGMENTS.max);
    let text = format!(
        "(module (import \"\" \"\" (table 1 funcref)) (global (export \"g\") (mut funcref) (ref.null func))\
         (func (export \"f\") (table.copy (i32.const 0) (i32.const 0) (i32.const 0)) (global.set 0 (global.get 1)))\
         (func) (func (param i32)) (global funcref (ref.func 2)) {segments})"
    );
    assert_eq!(optimize(text.as_bytes(), &Options::default()).unwrap().warnings, []);
}

#[test]
fn a_call_that_is_declared_idempotent_is_not_repeated() {
    let calls = |annotation: &str| {
        let text = format!(
            "(module (import \"env\" \"get\" (func $get (param i32) (result i32))) {annotation}
             (func (export \"f\") (param i32) (result i32)
               (i32.mul (call $get (local.get 0)) (call $get (local.get 0)))))"
        );
        let options = Options::default();
        let mut pipeline = Pipeline::new(&options);
        let mut module = pipeline.read(text.as_bytes()).unwrap();
        pipeline.optimize(&mut module).unwrap();
        crate::print_ir(&module).matches("= call ").count()
    };
    assert_eq!([r#"(@custom "binaryen.idempotent" "\01\00\01\00\00")"#, ""].map(calls), [1, 2]);
}
