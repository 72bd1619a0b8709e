//! Tries every rule on edge values with irtool's own evaluator. This needs no solver, and reaches
//! the rules that z3 leaves open.

use irtool::ir::{Const, Imm, Type};
use irtool::passes::function::peephole::language::{self, Fact, Rule, Scope, Term};
use irtool::testing::Random;

const TRIALS: usize = 2000;

fn number(ty: Type, raw: i64) -> Const {
    if ty == Type::I32 { Const::I32(raw as i32) } else { Const::I64(raw) }
}

fn raw(constant: Const) -> i64 {
    match constant {
        Const::I32(raw) => raw.into(),
        Const::I64(raw) => raw,
        _ => unreachable!("only integers have facts"),
    }
}

fn sample(ty: Type, random: u64) -> Const {
    const FLOATS: [f64; 12] =
        [0.0, 0.5, 1.0, 2.0, 2.5, 3.0, 1e-45, 5e-324, 3e38, 1e308, f64::INFINITY, f64::NAN];
    let float = FLOATS[(random >> 8) as usize % FLOATS.len()].copysign((random as i8).into());
    let small = (random >> 8) as i64 % 64;
    let int = match random % 6 {
        0 => small % 3,
        1 | 2 => small,
        3 => 1 << small,
        4 => !(-1 << small),
        _ => random as i64 >> small,
    };
    match ty {
        Type::F32 => Const::F32((float as f32).to_bits()),
        Type::F64 => Const::F64(float.to_bits()),
        _ => number(ty, if random >> 61 == 0 { int.wrapping_neg() } else { int }),
    }
}

/// The value of `term` where facts are exact, or `None` for a trap.
fn evaluate(term: &Term, inputs: &[Const], demanded: Const) -> Option<Const> {
    match *term {
        Term::Literal(constant) => Some(constant),
        Term::Demanded => Some(demanded),
        Term::Fact(Fact::Zeros, var) => {
            let input = inputs[usize::from(var)];
            Some(number(input.ty(), !raw(input)))
        }
        Term::Var(var) | Term::Fact(_, var) => Some(inputs[usize::from(var)]),
        Term::Shortest(ref operands) => {
            let original = evaluate(&operands[0], inputs, demanded)?;
            let mask = evaluate(&operands[1], inputs, demanded)?;
            Some(number(original.ty(), raw(original) ^ !raw(mask)))
        }
        Term::Apply(op, ref operands) => {
            let args = operands.iter().map(|operand| evaluate(operand, inputs, demanded));
            op.evaluate(Imm::None, &args.collect::<Option<Vec<_>>>()?).value()
        }
    }
}

/// What users see of a result. Which NaN it is is left to the proofs.
fn observe(rule: &Rule, result: Const, demanded: Const) -> i64 {
    let float = match (result, rule.scope) {
        (Const::F32(bits), _) => f32::from_bits(bits).into(),
        (Const::F64(bits), _) => f64::from_bits(bits),
        (_, Scope::Value) => return raw(result),
        (_, Scope::Bits) => return raw(result) & raw(demanded),
        (_, Scope::Truth) => return (raw(result) != 0).into(),
    };
    let unsigned_zero = if rule.fast_math { float + 0.0 } else { float };
    if float.is_nan() { -1 } else { unsigned_zero.to_bits() as i64 }
}

/// Inputs on which the two sides of `rule` differ, if the trials find any.
fn counterexample(rule: &Rule) -> Option<Vec<Const>> {
    let mut random = Random(1);
    let mut next = |ty| sample(ty, random.bits());
    let Term::Apply(_, operands) = &rule.pattern else { unreachable!("the compiler checks") };
    (0..TRIALS).find_map(|_| {
        let inputs: Vec<_> = rule.variables.iter().map(|variable| next(variable.ty)).collect();
        let demanded = next(rule.ty);
        let value = |term| evaluate(term, &inputs, demanded);
        let seen = |term| value(term).map(|result| observe(rule, result, demanded));
        let applies = operands.iter().all(|operand| value(operand).is_some())
            && rule.guards.iter().all(|guard| value(guard).is_some_and(|c| raw(c) != 0));
        (applies && seen(&rule.pattern) != seen(&rule.result)).then(|| inputs.clone())
    })
}

#[test]
fn rules_hold_on_samples() {
    for rule in language::built_in() {
        assert_eq!(counterexample(&rule), None, "{}", rule.text);
    }
}

#[test]
fn samples_catch_wrong_rules() {
    for source in ["a:\n (x << C) << D => x << C + D", "a [f32 f64]:\n x / C => x * (1 / C)"] {
        let rules = language::compile(source).unwrap();
        assert!(rules.iter().all(|rule| counterexample(rule).is_some()), "{source}");
    }
}
