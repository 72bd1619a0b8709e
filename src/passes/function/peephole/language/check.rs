//! What a rule must be like before the matcher and the prover can take it.
//!
//! A test checks the built-in rules, so that no run pays for it.

use super::{Rule, Scope, Term};
use crate::ir::{Effects, Features, ImmKind, Op, Type};

/// The most operands, at any depth, that a pattern may have.
pub const MAX_SLOTS: usize = 12;
pub const MAX_VARIABLES: usize = 6;

pub fn check(rule: &Rule) -> Result<(), String> {
    if rule.variables.len() > MAX_VARIABLES {
        return Err(format!("a pattern has at most {MAX_VARIABLES} variables"));
    }
    if rule.pattern.subterms().len() > MAX_SLOTS + 1 {
        return Err(format!("a pattern has at most {MAX_SLOTS} operands, at any depth"));
    }
    if rule.pattern == rule.result {
        return Err("the result is the pattern itself".into());
    }
    if rule.scope != Scope::Value {
        integer(rule.ty)?;
    }
    rule.guards.iter().try_for_each(|guard| expect(rule, guard, Type::I32))?;
    [&rule.pattern, &rule.result].into_iter().try_for_each(|term| expect(rule, term, rule.ty))
}

fn integer(ty: Type) -> Result<Type, String> {
    match ty {
        Type::I32 | Type::I64 => Ok(ty),
        _ => Err(format!("facts, `tested`, `demanded` and `shortest` are for integers, not {ty}")),
    }
}

fn expect(rule: &Rule, term: &Term, wanted: Type) -> Result<(), String> {
    let ty = match term {
        Term::Literal(constant) => constant.ty(),
        Term::Var(var) => rule.variables[usize::from(*var)].ty,
        Term::Fact(_, var) => integer(rule.variables[usize::from(*var)].ty)?,
        Term::Demanded if rule.scope == Scope::Bits => rule.ty,
        Term::Demanded => return Err("a rule cannot use both `tested` and `demanded`".into()),
        Term::Shortest(operands) => {
            operands.iter().try_for_each(|operand| expect(rule, operand, wanted))?;
            integer(wanted)?
        }
        Term::Apply(op, operands) => {
            let (params, result) = match op.signature() {
                Some(signature) if is_numeric(*op) => (
                    signature.params.iter().map(|param| param.to_type(Type::NONE)).collect(),
                    signature.results[0].to_type(Type::NONE),
                ),
                Some(_) => return Err(format!("`{op}` is not a function of its operands alone")),
                None => (vec![wanted, wanted, Type::I32], wanted),
            };
            operands.iter().zip(params).try_for_each(|(operand, ty)| expect(rule, operand, ty))?;
            result
        }
    };
    if ty == wanted { Ok(()) } else { Err(format!("expected {wanted}, found {ty}")) }
}

fn is_numeric(op: Op) -> bool {
    op.imm_kind() == ImmKind::None
        && op.effects().without(Effects::TRAP).is_pure()
        && op.feature() != Features::RELAXED_SIMD
}
