//! Gives a parsed line its types, once for each width and alternative.
//!
//! A subtree has the type that its own parts imply, else the one that its place calls for, else the
//! width of the instance. Operators on literals are folded here, so `N - 1` can stand in a pattern.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::syntax::{self, Heading, Line, Tree, number_type};
use super::{Fact, Payoff, Rule, Scope, Term, Variable};
use crate::analysis::facts::width;
use crate::ir::{Const, Imm, Op, Operand, Type};

/// Adds the rules that a line stands for.
pub fn expand(heading: &Heading, text: &'static str, rules: &mut Vec<Rule>) -> Result<(), String> {
    let (line, alternatives) = syntax::line(text)?;
    for alternative in 0..alternatives {
        for &width in &heading.widths {
            let mut instance = Instance {
                alternative,
                width,
                used_width: false,
                in_pattern: true,
                variables: Vec::new(),
                scope: Scope::Value,
            };
            rules.push(instance.rule(heading.family, &line)?);
            if !instance.used_width {
                break;
            }
        }
    }
    Ok(())
}

struct Instance {
    alternative: usize,
    width: Type,
    used_width: bool,
    in_pattern: bool,
    variables: Vec<Variable>,
    scope: Scope,
}

/// The operator `ty.name`.
fn generic(ty: Type, name: &str) -> Result<Op, String> {
    static OPS: LazyLock<FxHashMap<(Type, &str), Op>> = LazyLock::new(|| {
        let split = |&op: &Op| {
            let (prefix, name) = op.name().split_once('.')?;
            Some(((number_type(prefix)?, name), op))
        };
        Op::ALL.iter().filter_map(split).collect()
    });
    OPS.get(&(ty, name)).copied().ok_or_else(|| format!("no operator `{ty}.{name}`"))
}

/// The operator that a name stands for at every width.
fn specific(name: &str) -> Option<Op> {
    match name {
        "wrap" => Some(Op::I32WrapI64),
        "zext" => Some(Op::I64ExtendI32U),
        "sext" => Some(Op::I64ExtendI32S),
        _ if name.contains('.') => Op::from_name(name),
        _ => None,
    }
}

fn fact(name: &str) -> Option<Fact> {
    Fact::ALL.into_iter().find(|fact| fact.name() == name)
}

fn is_compare(name: &str) -> bool {
    matches!(name.as_bytes(), b"eqz" | b"eq" | b"ne" | [b'l' | b'g', b't' | b'e', ..])
}

fn value_type(operand: Operand) -> Type {
    operand.to_type(Type::NONE)
}

fn literal(text: &str, ty: Type) -> Option<Const> {
    let int = || {
        Some(match (text, text.strip_prefix("0x")) {
            ("N", _) => width(ty).into(),
            ("MIN", _) => -1 << (width(ty) - 1),
            ("MAX", _) => !(-1 << (width(ty) - 1)),
            (_, Some(digits)) => i64::from_str_radix(digits, 16).ok()?,
            (_, None) => text.parse().ok()?,
        })
    };
    Some(match ty {
        Type::I32 => Const::I32(int()? as i32),
        Type::I64 => Const::I64(int()?),
        Type::V128 => (text == "0").then_some(Const::V128([0; 16]))?,
        Type::F32 => Const::F32(text.parse::<f32>().ok()?.to_bits()),
        _ => Const::F64(text.parse::<f64>().ok()?.to_bits()),
    })
}

fn apply<const N: usize>(op: Op, operands: [Term; N]) -> Term {
    let folded = match operands[..] {
        [Term::Literal(a)] => op.evaluate(Imm::None, &[a]).value(),
        [Term::Literal(a), Term::Literal(b)] => op.evaluate(Imm::None, &[a, b]).value(),
        _ => None,
    };
    folded.map_or_else(|| Term::Apply(op, operands.into()), Term::Literal)
}

impl Instance {
    fn rule(&mut self, family: &'static str, line: &Line) -> Result<Rule, String> {
        let ty = self.common_type([&line.pattern]);
        let pattern = self.term(&line.pattern, ty)?;
        self.in_pattern = false;
        let (mut payoff, mut any_nan, mut fast_math) = (Payoff::NoLonger, false, false);
        let mut guards = Vec::new();
        for guard in &line.guards {
            match guard.name(self.alternative) {
                "tested" => self.scope = Scope::Truth,
                "shorter" => payoff = Payoff::Shorter,
                "faster" => payoff = Payoff::Faster,
                "any_nan" => any_nan = true,
                "fast_math" => fast_math = true,
                _ => guards.push(self.term(guard, Type::I32)?),
            }
        }
        let result = self.term(&line.result, ty)?;
        let (text, variables, scope) = (line.text, std::mem::take(&mut self.variables), self.scope);
        let rule = Rule {
            family,
            text,
            variables,
            pattern,
            guards,
            result,
            ty,
            scope,
            payoff,
            any_nan,
            fast_math,
        };
        if !matches!(rule.pattern, Term::Apply(..)) {
            return Err("a pattern starts with an operator".into());
        }
        if !rule.guards.iter().all(|guard| rule.is_static(guard)) {
            return Err("a guard can only read constants and facts".into());
        }
        Ok(rule)
    }

    fn width(&mut self) -> Type {
        self.used_width = true;
        self.width
    }

    fn variable(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|variable| variable.name == name)
    }

    /// The type that `tree` has wherever it stands.
    fn own_type(&mut self, tree: &Tree) -> Option<Type> {
        match (tree.name(self.alternative), &tree.operands[..]) {
            (name, []) => self.variable(name).map(|index| self.variables[index].ty),
            (name, _) if is_compare(name) => Some(Type::I32),
            ("i32", _) => Some(Type::I32),
            ("T", _) => Some(self.width()),
            ("select", [a, b, _]) => self.own_type(a).or_else(|| self.own_type(b)),
            (name, operands) => match specific(name).and_then(Op::signature) {
                Some(signature) => signature.results.first().copied().map(value_type),
                None => operands.iter().find_map(|operand| self.own_type(operand)),
            },
        }
    }

    fn common_type<'t>(&mut self, trees: impl IntoIterator<Item = &'t Tree>) -> Type {
        trees.into_iter().find_map(|tree| self.own_type(tree)).unwrap_or_else(|| self.width())
    }

    fn term(&mut self, tree: &Tree, ty: Type) -> Result<Term, String> {
        let name = tree.name(self.alternative);
        let is_int = ty == Type::I32 || ty == Type::I64;
        let number = |text| Term::Literal(literal(text, ty).expect("a plain number"));
        let (term, actual) = match (name, &tree.operands[..], fact(name)) {
            ("demanded" | "shortest", ..) | (_, _, Some(_)) if self.in_pattern => {
                return Err("a pattern holds only operators, numbers and variables".into());
            }
            ("demanded", [], _) => {
                self.scope = Scope::Bits;
                (Term::Demanded, ty)
            }
            (_, [], _) => self.leaf(name, ty)?,
            (_, [subject], Some(fact)) => match self.term(subject, ty)? {
                Term::Var(var) => (Term::Fact(fact, var), ty),
                _ => return Err(format!("`{name}` takes a variable")),
            },
            ("shortest", [a, b], _) => {
                (Term::Shortest([self.term(a, ty)?, self.term(b, ty)?].into()), ty)
            }
            ("select", [a, b, test], _) => {
                let operands = [self.term(a, ty)?, self.term(b, ty)?, self.term(test, Type::I32)?];
                (apply(Op::Select, operands), ty)
            }
            ("neg", [a], _) if is_int => {
                (apply(generic(ty, "sub")?, [number("0"), self.term(a, ty)?]), ty)
            }
            ("not", [a], _) if is_int => {
                (apply(generic(ty, "xor")?, [self.term(a, ty)?, number("-1")]), ty)
            }
            ("i32" | "T", [a], _) => {
                let from = self.common_type([a]);
                let term = self.term(a, from)?;
                let convert = if ty == Type::I32 { Op::I32WrapI64 } else { Op::I64ExtendI32U };
                (if from == ty { term } else { apply(convert, [term]) }, self.common_type([tree]))
            }
            (_, operands, _) => self.operator(name, operands, ty)?,
        };
        if actual == ty { Ok(term) } else { Err(format!("`{name}` is {actual}, not {ty}")) }
    }

    fn leaf(&mut self, name: &'static str, ty: Type) -> Result<(Term, Type), String> {
        if let Some(index) = self.variable(name) {
            return Ok((Term::Var(index as u8), self.variables[index].ty));
        }
        if let Some(constant) = literal(name, ty) {
            return Ok((Term::Literal(constant), ty));
        }
        if !self.in_pattern || !name.starts_with(char::is_alphabetic) {
            return Err(format!("the pattern does not bind `{name}`"));
        }
        // The lexer lets anything into a list, and a variable's name goes into SMT.
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.')) {
            return Err(format!("`{name}` is no name; only spaces part the members of a list"));
        }
        self.variables.push(Variable { name, ty });
        Ok((Term::Var(self.variables.len() as u8 - 1), ty))
    }

    fn operator(&mut self, name: &str, args: &[Tree], ty: Type) -> Result<(Term, Type), String> {
        let op = match specific(name) {
            Some(op) => op,
            None => generic(if is_compare(name) { self.common_type(args) } else { ty }, name)?,
        };
        let mut operand = |tree, ty: &Operand| self.term(tree, value_type(*ty));
        let (term, result) = match (op.signature().map(|s| (s.params, s.results)), args) {
            (Some(([p], [result])), [a]) => (apply(op, [operand(a, p)?]), result),
            (Some(([p, q], [result])), [a, b]) => {
                (apply(op, [operand(a, p)?, operand(b, q)?]), result)
            }
            (Some(([p, q, r], [result])), [a, b, c]) => {
                (apply(op, [operand(a, p)?, operand(b, q)?, operand(c, r)?]), result)
            }
            _ => return Err(format!("`{op}` does not take {} operands", args.len())),
        };
        Ok((term, value_type(*result)))
    }
}
