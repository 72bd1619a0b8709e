//! Wasm's operators on numbers and vectors as terms.
//!
//! A NaN that arithmetic yields is the positive canonical one, as in wasm's deterministic profile.

use super::terms::{BOOL, FALSE, Head, Symbol, TRUE, Term, Terms};
use crate::ir::{Const, Effects, Features, Folded, Imm, Op, Operand, Type};
use crate::testing::prove::semantics::{self, Outcome, Value, bits};

fn types(operands: &[Operand]) -> impl Iterator<Item = Type> {
    operands.iter().map(|operand| operand.to_type(Type::NONE))
}

fn params(op: Op) -> impl Iterator<Item = Type> {
    types(op.signature().map_or(&[], |signature| signature.params))
}

/// What `op` makes of operands with these bits.
pub fn meaning(op: Op, operands: impl Iterator<Item = String>) -> Option<Outcome> {
    let operands = operands.zip(params(op)).map(|(raw, ty)| Value::from_bits(raw, ty));
    let (mut value, trap) = semantics::apply(op, &Vec::from_iter(operands))?;
    if let Value::Float(float) = &mut value
        && float.nan.is_empty()
    {
        float.nan = float.canonical_bits();
    }
    Some((value, trap))
}

fn is_float(ty: Type) -> bool {
    ty == Type::F32 || ty == Type::F64
}

/// Whether `op` rounds, which takes a large circuit and leaves the choice of a NaN to the engine.
fn is_float_arithmetic(op: Op) -> bool {
    let (shape, name) = op.name().split_once('.').unwrap_or_default();
    (shape.starts_with('f') || params(op).any(is_float))
        && !op.is_boolean()
        && !matches!(name, "abs" | "neg" | "copysign")
        && !name.starts_with("reinterpret")
}

impl Terms {
    /// The term for a number or a vector.
    pub fn number(&mut self, constant: Const) -> Term {
        let raw = match constant {
            Const::I32(raw) => raw as u128,
            Const::I64(raw) => raw as u128,
            Const::F32(raw) => raw.into(),
            Const::F64(raw) => raw.into(),
            Const::V128(bytes) => u128::from_le_bytes(bytes),
            _ => unreachable!("operators on numbers give numbers"),
        };
        self.constant(raw, bits(constant.ty()))
    }

    fn as_number(&self, term: Term, ty: Type) -> Option<Const> {
        let raw = self.as_constant(term)?;
        Some(match ty {
            Type::F32 => Const::F32(raw as u32),
            Type::F64 => Const::F64(raw as u64),
            Type::V128 => Const::V128(raw.to_le_bytes()),
            _ => Const::int(ty, raw as i64),
        })
    }

    /// The results of an operator whose row has a signature, and where it traps.
    pub fn operator(&mut self, op: Op, imm: Imm, args: &[Term]) -> (Vec<Term>, Term) {
        let widths = Vec::from_iter(types(op.signature().expect("it has one").results).map(bits));
        let constants = args.iter().zip(params(op)).map(|(&arg, ty)| self.as_number(arg, ty));
        match constants.collect::<Option<Vec<_>>>().map(|args| op.evaluate(imm, &args)) {
            Some(Folded::Value(a)) => return (vec![self.number(a)], FALSE),
            Some(Folded::Pair(a, b)) => return (vec![self.number(a), self.number(b)], FALSE),
            Some(Folded::Trap) => return (vec![self.constant(0, widths[0])], TRUE),
            _ => {}
        }
        if let Some(term) = self.normal_form(op, args) {
            return (vec![term], FALSE);
        }
        let (op, args) = match (op.mirrored(), args) {
            (Some(mirror), &[a, b]) if (mirror, b) < (op, a) => (mirror, &[b, a][..]),
            _ => (op, args),
        };
        if imm != Imm::None || meaning(op, args.iter().map(Term::to_string)).is_none() {
            assert!(op.effects().is_pure(), "every operator that traps has a meaning");
            let result = |(n, &width)| self.free(Symbol::Operator(op, imm, n), args, width);
            return ((0..).zip(&widths).map(result).collect(), FALSE);
        }
        let traps = op.effects().contains(Effects::TRAP);
        let trap = if traps { self.make(Head::Traps(op), args, BOOL) } else { FALSE };
        (vec![self.make(Head::Wasm(op), args, widths[0])], trap)
    }

    /// The result of an operator that has a normal form among the terms.
    fn normal_form(&mut self, op: Op, args: &[Term]) -> Option<Term> {
        use Op::*;
        let formula = match (op, args) {
            (I32Add | I64Add, &[a, b]) => return Some(self.add(a, b)),
            (I32Sub | I64Sub, &[a, b]) => return Some(self.sub(a, b)),
            (I32WrapI64, &[a]) => return Some(self.extract(a, 0, 32)),
            (I64ExtendI32U, &[a]) => return Some(self.zero_extend(a, 64)),
            (_, &[a]) if op.name().contains(".reinterpret") => return Some(a),
            (I32Eqz | I64Eqz, &[a]) => self.is_zero(a),
            (I32Eq | I64Eq, &[a, b]) => self.eq(a, b),
            (I32Ne | I64Ne, &[a, b]) => self.ne(a, b),
            (I32LtU | I64LtU, &[a, b]) | (I32GtU | I64GtU, &[b, a]) => self.below(a, b),
            (I32LeU | I64LeU, &[a, b]) | (I32GeU | I64GeU, &[b, a]) => self.at_most(a, b),
            _ => return None,
        };
        Some(self.truth(formula))
    }

    /// Where an engine may give something else than `result` for `op`.
    pub fn leaves_a_choice(&mut self, op: Op, result: Term) -> Term {
        let ty = op.signature().and_then(|signature| types(signature.results).next());
        let nan = match ty {
            _ if op.feature() == Features::RELAXED_SIMD => return TRUE,
            _ if !is_float_arithmetic(op) => return FALSE,
            Some(Type::V128) => return TRUE,
            Some(Type::F32) => Const::F32(0x7fc0_0000),
            Some(Type::F64) => Const::F64(0x7ff8 << 48),
            _ => return FALSE,
        };
        let nan = self.number(nan);
        self.eq(result, nan)
    }

    /// Whether the circuit for `term` is so large that a proof should first do without it.
    pub fn is_costly(&self, term: Term) -> bool {
        let node = &self.nodes[term];
        match node.head {
            Head::Wasm(Op::I32Mul | Op::I64Mul) => {
                node.args.iter().all(|&arg| self.as_constant(arg).is_none())
            }
            Head::Wasm(op) => op.is_division() || is_float_arithmetic(op),
            Head::Traps(op) => is_float_arithmetic(op),
            _ => false,
        }
    }
}
