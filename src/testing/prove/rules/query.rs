//! States in SMT-LIB what it means for a rule to be right.
//!
//! The operands of the matched instruction stay in place if they can trap, so the claim is about
//! executions that get past them: the result traps exactly when the root would, and otherwise gives
//! what the root could give, as far as the rule's scope reaches. Facts are free variables that hold
//! of their subject, so the proof covers whatever the analysis may find.

use std::fmt::Write;

use super::cases;
use super::laws::{self, Application};
use crate::ir::{Op, Type};
use crate::passes::function::peephole::language::{Fact, Rule, Scope, Term};
use crate::testing::prove::semantics::{self, Float, Value, bits, literal, number};

/// An operand with a longer text gets a name. An operator may spell one dozens of times.
const MAX_TEXT: usize = 1 << 12;

/// The name in SMT-LIB of a rule's variable, which may be called `and` or `true`.
pub fn symbol(variable: &str) -> String {
    format!("${variable}")
}

/// The parts of the questions that are asked about one rule.
pub struct Query {
    /// Declarations, and the assertions that the pattern has matched and the guards hold.
    pub premises: String,
    /// A formula that gives their meaning to the results of the operators that have laws.
    pub definitions: String,
    /// What can stand in for the definitions, if there are any.
    pub laws: Option<String>,
    /// A formula that holds where the rewrite is wrong.
    pub violation: String,
    /// What makes up a counterexample: how the rule spells each part, and its symbol.
    pub inputs: Vec<(String, String)>,
    /// For the pattern and the result: its bits, and where it traps.
    pub sides: [(String, String); 2],
}

struct Encoder<'a> {
    rule: &'a Rule,
    script: String,
    /// Equal terms are one value, down to the choice of NaN.
    seen: Vec<(&'a Term, Value)>,
    /// Where the terms met since this was last emptied trap.
    traps: Vec<String>,
    inputs: Vec<(String, String)>,
    definitions: String,
    applications: Vec<Application>,
}

fn any(conditions: &[String]) -> String {
    format!("(or false {})", conditions.join(" "))
}

impl Query {
    /// Fails with an operator that has no meaning in SMT.
    pub fn new(rule: &Rule) -> Result<Query, Op> {
        let (script, seen, traps, inputs, definitions, applications) = Default::default();
        let mut encoder = Encoder { rule, script, seen, traps, inputs, definitions, applications };
        for variable in &rule.variables {
            let name = symbol(variable.name);
            encoder.input(variable.name, &name, variable.ty);
            // No premise mentions this, so a case may use it for bits that can be anything.
            encoder.declare(&format!("high.{name}"), variable.ty);
        }
        if rule.scope == Scope::Bits {
            encoder.input("demanded", "demanded", rule.ty);
        }
        let Term::Apply(root, operands) = &rule.pattern else {
            unreachable!("the compiler checks")
        };
        for operand in operands {
            encoder.term(operand)?;
        }
        for guard in &rule.guards {
            let holds = encoder.term(guard)?.bits();
            encoder.assume(format!("(distinct {holds} {})", number(0, 32)));
        }
        let earlier_trap = encoder.take_traps();
        encoder.assume(format!("(not {earlier_trap})"));

        let before = encoder.term(&rule.pattern)?;
        let traps_before = encoder.take_traps();
        // A term is encoded once, so a result that holds the pattern would not meet its trap.
        if cases::applications(&rule.result).contains(&(*root, &operands[..])) {
            encoder.traps.push(traps_before.clone());
        }
        let after = encoder.term(&rule.result)?;
        let traps_after = encoder.take_traps();
        let agrees = agreement(rule, &before, &after);
        let violation =
            format!("(not (and (= {traps_before} {traps_after}) (or {traps_before} {agrees})))");
        let Encoder { script: premises, inputs, definitions, applications, .. } = encoder;
        let laws = (!applications.is_empty()).then(|| laws::laws(&applications));
        let definitions = format!("(and true{definitions})");
        let sides = [(before.bits(), traps_before), (after.bits(), traps_after)];
        Ok(Query { premises, definitions, laws, violation, inputs, sides })
    }
}

/// Whether the pattern only adds, multiplies and shifts left. z3 settles those by algebra.
fn is_polynomial(rule: &Rule) -> bool {
    let names: Vec<_> =
        cases::applications(&rule.pattern).iter().map(|found| found.0.name()).collect();
    let all_among =
        |ends: &[&str]| names.iter().all(|name| ends.iter().any(|end| name.ends_with(end)));
    rule.scope == Scope::Value && all_among(&["add", "sub", "mul", "shl"]) && !all_among(&["shl"])
}

/// Whether `after` may stand for `before`.
fn agreement(rule: &Rule, before: &Value, after: &Value) -> String {
    let zero = number(0, bits(rule.ty));
    match (before, after, rule.scope) {
        (Value::Float(a), Value::Float(b), _) => float_agreement(a, b, rule),
        (a, b, Scope::Value) => format!("(= {} {})", a.bits(), b.bits()),
        (a, b, Scope::Truth) => format!("(= (= {} {zero}) (= {} {zero}))", a.bits(), b.bits()),
        (a, b, Scope::Bits) => {
            format!("(= (bvand {} demanded) (bvand {} demanded))", a.bits(), b.bits())
        }
    }
}

fn float_agreement(before: &Float, after: &Float, rule: &Rule) -> String {
    let (a, b) = (&before.number, &after.number);
    if rule.any_nan {
        return format!("(= {a} {b})");
    }
    if rule.fast_math {
        return format!("(or (= {a} {b}) (fp.eq {a} {b}))");
    }
    let nan_agrees = match &before.any_payload {
        Some(any_payload) => after.is_arithmetic_nan(any_payload),
        None => format!("(= {} {})", before.nan, after.nan),
    };
    format!("(and (= {a} {b}) (=> (fp.isNaN {a}) {nan_agrees}))")
}

impl<'a> Encoder<'a> {
    fn declare(&mut self, name: &str, ty: Type) {
        _ = writeln!(self.script, "(declare-const {name} (_ BitVec {}))", bits(ty));
    }

    fn input(&mut self, spelling: &str, name: &str, ty: Type) {
        self.declare(name, ty);
        self.inputs.push((spelling.to_owned(), name.to_owned()));
    }

    fn assume(&mut self, formula: String) {
        _ = writeln!(self.script, "(assert {formula})");
    }

    fn take_traps(&mut self) -> String {
        any(&std::mem::take(&mut self.traps))
    }

    /// A new variable, which stands for any choice that is left open.
    fn choice(&mut self, ty: Type) -> String {
        let name = format!("choice{}", self.script.len());
        self.declare(&name, ty);
        name
    }

    /// The value of `term`, in a text that does not grow with its depth.
    fn operand(&mut self, term: &'a Term) -> Result<Value, Op> {
        let mut value = self.term(term)?;
        let raw = format!("(_ BitVec {})", bits(value.ty()));
        match &mut value {
            Value::Int(text, _) => self.abbreviate(text, &raw),
            Value::Float(float) => {
                self.abbreviate(&mut float.number, &semantics::sort(float.ty));
                self.abbreviate(&mut float.nan, &raw);
            }
        }
        Ok(value)
    }

    fn abbreviate(&mut self, text: &mut String, sort: &str) {
        if text.len() > MAX_TEXT {
            let name = format!("part{}", self.script.len());
            _ = writeln!(self.script, "(define-fun {name} () {sort} {text})");
            *text = name;
        }
    }

    fn term(&mut self, term: &'a Term) -> Result<Value, Op> {
        if let Some((_, value)) = self.seen.iter().find(|(other, _)| *other == term) {
            return Ok(value.clone());
        }
        let value = match *term {
            Term::Literal(constant) => literal(constant),
            Term::Var(var) => {
                let variable = self.rule.variables[usize::from(var)];
                Value::from_bits(symbol(variable.name), variable.ty)
            }
            Term::Demanded => Value::from_bits("demanded".to_owned(), self.rule.ty),
            Term::Fact(fact, var) => self.fact(fact, var),
            Term::Shortest(ref operands) => {
                let (original, mask) = (self.term(&operands[0])?, self.term(&operands[1])?.bits());
                let (ty, original) = (original.ty(), original.bits());
                let chosen = self.choice(ty);
                self.assume(format!("(= (bvand {chosen} {mask}) (bvand {original} {mask}))"));
                Value::from_bits(chosen, ty)
            }
            Term::Apply(op, ref operands) => {
                let operands = operands.iter().map(|operand| self.operand(operand));
                let operands = operands.collect::<Result<Vec<_>, _>>()?;
                let (mut value, trap) = match op {
                    Op::I32Shl | Op::I64Shl if is_polynomial(self.rule) => {
                        semantics::shift_as_product(&operands[0], &operands[1])
                    }
                    _ => semantics::apply(op, &operands),
                }
                .ok_or(op)?;
                self.traps.extend(trap);
                if let Some(name) = laws::name(op) {
                    self.name_result(name, &operands, &mut value);
                }
                if let Value::Float(float) = &mut value
                    && float.nan.is_empty()
                {
                    float.nan = self.choice(float.ty);
                    let any_payload = float.any_payload.as_deref().unwrap_or("false");
                    self.assume(float.is_arithmetic_nan(any_payload));
                }
                value
            }
        };
        self.seen.push((term, value.clone()));
        Ok(value)
    }

    /// Makes `value` a variable, so that either its definition or laws can speak for it.
    fn name_result(&mut self, name: &'static str, operands: &[Value], value: &mut Value) {
        let (ty, result) = (value.ty(), format!("result.{}", self.applications.len()));
        let (Value::Int(term, _) | Value::Float(Float { number: term, .. })) = value;
        _ = write!(self.definitions, " (= {result} {term})");
        term.clone_from(&result);
        _ = writeln!(self.script, "(declare-const {result} {})", semantics::sort(ty));
        let operands = [0, 1].map(|index| match &operands[index] {
            Value::Int(term, _) | Value::Float(Float { number: term, .. }) => term.clone(),
        });
        self.applications.push(Application { name, width: bits(ty), operands, result });
    }

    fn fact(&mut self, fact: Fact, var: u8) -> Value {
        let variable = self.rule.variables[usize::from(var)];
        let x = symbol(variable.name);
        let bound = format!("{fact:?}.{x}");
        self.input(&format!("{}({})", fact.name(), variable.name), &bound, variable.ty);
        self.assume(match fact {
            Fact::Ones => format!("(= {x} (bvand {x} {bound}))"),
            Fact::Zeros => format!("(= (bvnot {x}) (bvand (bvnot {x}) {bound}))"),
            Fact::SignedMin => format!("(bvsge {x} {bound})"),
            Fact::SignedMax => format!("(bvsle {x} {bound})"),
            Fact::UnsignedMin => format!("(bvuge {x} {bound})"),
            Fact::UnsignedMax => format!("(bvule {x} {bound})"),
        });
        Value::from_bits(bound, variable.ty)
    }
}
