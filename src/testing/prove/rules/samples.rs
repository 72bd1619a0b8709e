//! Tries every rule on edge values with irtool's own evaluator. This needs no solver, and reaches
//! the rules that z3 leaves open.

use crate::ir::{Const, Imm, Type};
use crate::passes::function::peephole::language::{self, Fact, Rule, Scope, Term};
use crate::testing::Random;
use crate::testing::prove::semantics::bits;

/// Trials go on until this many have passed a rule's guards,
const WANTED: usize = 1000;
/// or this many have been made.
const TRIALS: usize = 100_000;
/// A rule whose guards fewer trials pass has not been tested.
const NEEDED: usize = 50;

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

/// Values at which operators change their behaviour, each with its negation.
pub fn edges(ty: Type) -> Vec<Const> {
    let width = bits(ty);
    if ty == Type::I32 || ty == Type::I64 {
        let max = i64::MAX >> (64 - width);
        // Past 24 and 53 bits, conversions to floats round.
        let ties = [(1 << 24) + 1, (1 << 24) + 3, (1 << 53) + 1, (1 << 53) + (1 << 29) + 1];
        let edges = [0, max, 1, 2, width.into(), 7, 0x7f, 0x80, 0x7fff, 0x8000, 1 << 31, 1 << 32];
        let all = edges
            .into_iter()
            .chain(ties)
            .flat_map(|raw| [raw, if raw == max { !max } else { -raw }]);
        return all.map(|raw| number(ty, raw)).collect();
    }
    let narrow = ty == Type::F32;
    let encode = |x: f64| if narrow { (x as f32).to_bits().into() } else { x.to_bits() };
    let infinity = encode(f64::INFINITY);
    // With the least number, the greatest, and a signalling NaN.
    let special = [0, encode(1.0), infinity, encode(f64::NAN), infinity + 1, 1, infinity - 1];
    let powers = [-1, 0, 1, 23, 31, 32, 52, 63, 64].map(|exponent| encode(2f64.powi(exponent)));
    let near = powers.into_iter().flat_map(|power| [power - 1, power, power + 1]);
    let plain = [1.5, 2.5, 3.0, 2147483648.5, 2147483649.0, 4294967295.5].map(encode);
    let all =
        special.into_iter().chain(near).chain(plain).flat_map(|raw| [raw, raw | 1 << (width - 1)]);
    all.map(|raw| if narrow { Const::F32(raw as u32) } else { Const::F64(raw) }).collect()
}

pub fn sample(ty: Type, random: &mut Random) -> Const {
    if ty == Type::V128 {
        let halves = [(); 2].map(|()| raw(sample(Type::I64, random)).to_le_bytes());
        return Const::V128(halves.concat().try_into().expect("two halves make a vector"));
    }
    let small = random.below(64) as i64;
    let int = match (ty, random.below(7)) {
        (Type::F32, 0) => return Const::F32(random.bits() as u32),
        (Type::F64, 0) => return Const::F64(random.bits()),
        (Type::F32 | Type::F64, _) | (_, 0) => return random.pick(&edges(ty)),
        (_, 1) => small % 3,
        (_, 2 | 3) => small,
        (_, 4) => 1 << small,
        (_, 5) => !(-1 << small),
        _ => random.bits() as i64 >> small,
    };
    number(ty, if random.one_in(8) { int.wrapping_neg() } else { int })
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
fn observe(rule: &Rule, result: Const, demanded: Const) -> i128 {
    let float = match (result, rule.scope) {
        (Const::V128(bytes), _) => return i128::from_le_bytes(bytes),
        (Const::F32(bits), _) => f32::from_bits(bits).into(),
        (Const::F64(bits), _) => f64::from_bits(bits),
        (_, Scope::Value) => return raw(result).into(),
        (_, Scope::Bits) => return (raw(result) & raw(demanded)).into(),
        (_, Scope::Truth) => return (raw(result) != 0).into(),
    };
    let unsigned_zero = if rule.fast_math { float + 0.0 } else { float };
    if float.is_nan() { -1 } else { unsigned_zero.to_bits().into() }
}

#[derive(Debug, PartialEq)]
enum Failure {
    /// The two sides differ on these inputs.
    Counterexample(Vec<Const>),
    /// Only this many trials passed the guards.
    Untested(usize),
}

fn try_out(rule: &Rule) -> Result<(), Failure> {
    let mut random = Random(1);
    let mut next = |ty| sample(ty, &mut random);
    let Term::Apply(_, operands) = &rule.pattern else { unreachable!("the compiler checks") };
    let mut passed = 0;
    for _ in 0..TRIALS {
        let inputs: Vec<_> = rule.variables.iter().map(|variable| next(variable.ty)).collect();
        let demanded = next(rule.ty);
        let value = |term| evaluate(term, &inputs, demanded);
        let seen = |term| value(term).map(|result| observe(rule, result, demanded));
        let applies = operands.iter().all(|operand| value(operand).is_some())
            && rule.guards.iter().all(|guard| value(guard).is_some_and(|c| raw(c) != 0));
        if applies && seen(&rule.pattern) != seen(&rule.result) {
            return Err(Failure::Counterexample(inputs));
        }
        passed += usize::from(applies);
        if passed == WANTED {
            break;
        }
    }
    if passed < NEEDED { Err(Failure::Untested(passed)) } else { Ok(()) }
}

#[test]
fn rules_hold_on_samples() {
    let rules = language::built_in();
    let failures = rules.iter().filter_map(|rule| Some((rule.text, try_out(rule).err()?)));
    assert_eq!(failures.collect::<Vec<_>>(), []);
}

#[test]
fn samples_catch_wrong_rules() {
    for source in ["a:\n (x << C) << D => x << C + D", "a [f32 f64]:\n x / C => x * (1 / C)"] {
        for rule in language::compile(source).unwrap() {
            assert!(matches!(try_out(&rule), Err(Failure::Counterexample(_))), "{source}");
        }
    }
}

#[test]
fn a_guard_that_no_trial_passes_is_a_failure() {
    let rules = language::compile("a:\n x + C if C == 0x12345678 => 0").unwrap();
    assert_eq!(try_out(&rules[0]), Err(Failure::Untested(0)));
}
