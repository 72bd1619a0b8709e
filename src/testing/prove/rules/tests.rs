//! The built-in rules are right, and the prover can fail.

use rayon::prelude::*;

use super::samples::{edges, sample};
use super::*;
use crate::ir::{Const, Folded, Imm, Type};
use crate::passes::function::peephole::language;
use crate::testing::Random;
use crate::testing::prove::EFFORT;
use crate::testing::prove::semantics::{self, Value, literal};

fn verdict(source: &'static str, effort: u32) -> Verdict {
    prove(&language::compile(source).unwrap(), effort).unwrap()
}

fn title(rule: &Rule) -> String {
    format!("{}: {}", rule.family, rule.text)
}

/// The titles of the built-in rules that may stay open.
fn open_rules() -> impl Iterator<Item = &'static str> {
    include_str!("open.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

#[test]
#[ignore = "needs z3"]
fn built_in_rules_are_proved_or_listed_as_open() {
    let rules = language::built_in();
    let unproved = lines(&rules).into_par_iter().with_max_len(1).filter_map(|line| {
        // A listed rule would use up all that it is given, on every run.
        let is_listed = open_rules().any(|listed| listed == title(&line[0]));
        let verdict = prove(line, if is_listed { EFFORT / 10 } else { EFFORT }).unwrap();
        (verdict >= Verdict::Open).then(|| (title(&line[0]), verdict))
    });
    let listed = open_rules().map(|title| (title.to_owned(), Verdict::Open));
    assert_eq!(unproved.collect::<Vec<_>>(), listed.collect::<Vec<_>>());
}

#[test]
#[ignore = "needs z3"]
fn wrong_rules_are_rejected() {
    for source in [
        "value:\n x %u -1 => 0",
        "only-at-64-bits:\n x << 32 => x",
        "loses-a-trap:\n x /s -1 => -x",
        "loses-a-trap:\n 0 /u x => 0",
        "adds-a-trap:\n x * 0 => 0 /u x",
        "weak-guard:\n x >>s y if smax(x) >=s 0 => x >>u y",
        "too-few-bits:\n extend8_s(x) if demanded <=u 0x100 => x",
        "more-than-truth:\n x * 2 if tested => x",
        "signalling-nan [f32]:\n x * 1 => x",
        "nan-sign [f32]:\n abs(x + x) => abs(x) + abs(x)",
        "zero-sign [f32]:\n x * -1 => 0 - x",
        "other-lanes [v128]:\n i8x16.neg(i16x8.neg(x)) => x",
        "unordered [f32]:\n !(x < y) => x >= y",
        "beyond-the-laws [f32]:\n -x * -y => -(x * y)",
        "beyond-the-laws [f32]:\n -y + x => y - x",
        "in-one-case [i64]:\n x /s C if popcnt(C) == 1 && smin(x) >=s -1 => x >>u ctz(C)",
        "in-the-last-cases [i64]:\n (x << C) << D if C | D <u N && C + D <u 126 && C + D >=u N - 1 => 0",
    ] {
        assert!(matches!(verdict(source, EFFORT), Verdict::Wrong(_)), "{source}");
    }
    assert_eq!(verdict("a:\n x + C if C == 1 && C == 2 => x", EFFORT), Verdict::Vacuous);
    assert_eq!(verdict("a:\n x %s -1 => 0", EFFORT), Verdict::Proved);
    assert_eq!(verdict("a [i32]:\n x /u y => (x /u y) + 0", EFFORT), Verdict::Proved);
    assert_eq!(verdict("a:\n x %s -1 => 0", 1), Verdict::Open);
    assert_eq!(verdict("a:\n bvadd + true - true => bvadd", EFFORT), Verdict::Proved);
    let deep = format!("a [i32]:\n x + 0 => {}x{}", "rotl(".repeat(16), ", 2)".repeat(16));
    assert_eq!(verdict(deep.leak(), EFFORT), Verdict::Proved);
    let unmodelled = verdict("a [v128]:\n i32x4.mul(x, 0) => 0", EFFORT);
    assert_eq!(unmodelled, Verdict::Meaningless(Op::I32x4Mul));
}

#[test]
#[ignore = "needs z3"]
fn splits_cover_what_they_claim() {
    let source = "a:\n (x /s y) << C if popcnt(C) == 1 && popcnt(-C) == 1 => x\n\
                  b [i32]:\n c ? x : y => x";
    for rule in language::compile(source).unwrap() {
        let splits = cases::splits(&rule);
        assert_eq!(splits.len(), if rule.family == "a" { 6 } else { 1 });
        for cases::Split { name, covered, cases } in splits {
            // The free bits may as well be the variable's own.
            let sort = semantics::sort(rule.ty);
            let premises =
                format!("(declare-const {name} {sort})(define-fun high.{name} () {sort} {name})");
            let mut z3 = Z3::start(ALGEBRA).unwrap();
            z3.assume(&premises).unwrap();
            let mut misses = |cases: &[String]| {
                z3.ask(&format!("(and {covered} (not (or false {})))", cases.join(" ")), EFFORT)
                    .unwrap()
            };
            assert_eq!(misses(&cases), Answer::Unsat);
            assert_eq!(misses(&cases[1..]), Answer::Sat);
        }
    }
}

/// A formula that holds if `outcome` is, or for a NaN allows, what the evaluator gives.
fn agrees((mut value, trap): semantics::Outcome, expected: Folded) -> String {
    let trap = trap.unwrap_or("false".to_owned());
    let Some(expected) = expected.value().map(literal) else { return trap };
    let mut is_allowed = "true".to_owned();
    if let Value::Float(float) = &mut value
        && let Some(any_payload) = &float.any_payload
    {
        float.nan = expected.bits();
        is_allowed =
            format!("(=> (fp.isNaN {}) {})", float.number, float.is_arithmetic_nan(any_payload));
    }
    format!("(and (not {trap}) {is_allowed} (= {} {}))", value.bits(), expected.bits())
}

#[test]
#[ignore = "needs z3"]
fn semantics_agree_with_the_evaluator() {
    const SCALARS: [Type; 4] = [Type::I32, Type::I64, Type::F32, Type::F64];
    const SAMPLES: usize = 100;
    let params = |op: Op| {
        let types: Vec<_> = op.signature()?.params.iter().map(|p| p.to_type(Type::NONE)).collect();
        let is_scalar = !types.is_empty() && types.iter().all(|ty| SCALARS.contains(ty));
        is_scalar.then_some((op, types))
    };
    let selects = SCALARS.map(|ty| (Op::Select, vec![ty, ty, Type::I32]));
    let mut z3 = Z3::start(ALGEBRA).unwrap();
    let mut random = Random(1);
    let mut modelled = 0;
    for (op, types) in Op::ALL.iter().copied().filter_map(params).chain(selects) {
        let mut inputs: Vec<Vec<Const>> = match types[..] {
            [a] => edges(a).into_iter().map(|x| vec![x]).collect(),
            // The edges that matter in pairs come first.
            [a, _] => {
                let few = &edges(a)[..12];
                few.iter().flat_map(|&x| few.iter().map(move |&y| vec![x, y])).collect()
            }
            _ => Vec::new(),
        };
        inputs.extend(
            (0..SAMPLES).map(|_| types.iter().map(|&ty| sample(ty, &mut random)).collect()),
        );
        let literals = |args: &[Const]| args.iter().copied().map(literal).collect::<Vec<_>>();
        if semantics::apply(op, &literals(&inputs[0])).is_none() {
            continue;
        }
        modelled += 1;
        for args in inputs {
            let (operands, expected) = (literals(&args), op.evaluate(Imm::None, &args));
            assert_ne!(expected, Folded::Unknown, "{op}");
            let product = matches!(op, Op::I32Shl | Op::I64Shl)
                .then(|| semantics::shift_as_product(&operands[0], &operands[1]));
            for outcome in product.into_iter().chain([semantics::apply(op, &operands)]) {
                let differs = format!("(not {})", agrees(outcome.unwrap(), expected));
                let answer = z3.ask(&differs, EFFORT).unwrap();
                assert_eq!(answer, Answer::Unsat, "{op} {args:x?} should give {expected:x?}");
            }
        }
    }
    // Wasm 2.0 has 136 operators on numbers.
    assert_eq!(modelled, 136 + SCALARS.len());
}

#[test]
#[ignore = "needs z3"]
fn vector_semantics_agree_with_the_evaluator() {
    const SAMPLES: usize = 20;
    let (mut z3, mut random, mut modelled) = (Z3::start(ALGEBRA).unwrap(), Random(1), 0);
    for (op, signature) in Op::ALL.iter().filter_map(|&op| Some((op, op.signature()?))) {
        let types: Vec<_> = signature.params.iter().map(|p| p.to_type(Type::NONE)).collect();
        for _ in 0..if types.first() == Some(&Type::V128) { SAMPLES } else { 0 } {
            let args: Vec<_> = types.iter().map(|&ty| sample(ty, &mut random)).collect();
            let operands: Vec<_> = args.iter().copied().map(literal).collect();
            let Some(outcome) = semantics::apply(op, &operands) else { break };
            let differs = format!("(not {})", agrees(outcome, op.evaluate(Imm::None, &args)));
            assert_eq!(z3.ask(&differs, EFFORT).unwrap(), Answer::Unsat, "{op} {args:x?}");
            modelled += 1;
        }
    }
    assert_eq!(modelled, 58 * SAMPLES);
}

#[test]
fn a_deep_rule_has_a_short_query() {
    for (ty, call, end) in
        [("v128", "i8x16.abs(", ")"), ("i32", "rotl(", ", 1)"), ("f32", "min(", ", x)")]
    {
        let source = format!("a [{ty}]:\n c ? x : x => {}x{}", call.repeat(40), end.repeat(40));
        let rules = language::compile(source.leak()).unwrap();
        let query = query::Query::new(&rules[0]).unwrap();
        assert!(query.premises.len() + query.violation.len() < 1 << 22, "{ty}");
    }
}

#[test]
fn every_rule_can_be_stated() {
    for rule in language::built_in() {
        assert!(query::Query::new(&rule).is_ok(), "{}", rule.text);
    }
}
