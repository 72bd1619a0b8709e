//! Wasm's scalar operators as SMT-LIB terms, written from the specification.
//!
//! SMT-LIB has one NaN, and wasm has many. So a float is a pair: its number, and the bits that it
//! has if that number is a NaN.

use crate::ir::{Const, Op, Type};

#[derive(Clone)]
pub enum Value {
    Int(String, Type),
    Float(Float),
}

#[derive(Clone)]
pub struct Float {
    pub ty: Type,
    pub number: String,
    /// Empty in the result of arithmetic, until the caller names the engine's choice.
    pub nan: String,
    /// For a NaN that an engine chooses: where it need not be the canonical one.
    pub any_payload: Option<String>,
}

pub fn bits(ty: Type) -> u32 {
    match ty {
        Type::I32 | Type::F32 => 32,
        Type::V128 => 128,
        _ => 64,
    }
}

/// The bit vector with the low `width` bits of `raw`.
pub fn number(raw: u64, width: u32) -> String {
    format!("(_ bv{} {width})", raw & (u64::MAX >> 64u32.saturating_sub(width)))
}

/// The widths of the exponent and the significand.
fn shape(ty: Type) -> &'static str {
    if ty == Type::F32 { "8 24" } else { "11 53" }
}

/// The sort of an integer, or of a float's number.
pub fn sort(ty: Type) -> String {
    match ty {
        Type::I32 | Type::I64 => format!("(_ BitVec {})", bits(ty)),
        _ => format!("(_ FloatingPoint {})", shape(ty)),
    }
}

pub fn literal(constant: Const) -> Value {
    let raw = match constant {
        Const::I32(raw) => raw as u64,
        Const::I64(raw) => raw as u64,
        Const::F32(raw) => raw.into(),
        Const::F64(raw) => raw,
        Const::V128(bytes) => {
            return Value::Int(format!("(_ bv{} 128)", u128::from_le_bytes(bytes)), Type::V128);
        }
        _ => unreachable!("rules hold only numbers"),
    };
    Value::from_bits(number(raw, bits(constant.ty())), constant.ty())
}

fn sign_bit(ty: Type) -> String {
    number(1 << (bits(ty) - 1), bits(ty))
}

impl Value {
    pub fn from_bits(raw: String, ty: Type) -> Value {
        if matches!(ty, Type::I32 | Type::I64 | Type::V128) {
            return Value::Int(raw, ty);
        }
        let number = format!("((_ to_fp {}) {raw})", shape(ty));
        Value::Float(Float { ty, number, nan: raw, any_payload: None })
    }

    pub fn ty(&self) -> Type {
        match self {
            Value::Int(_, ty) | Value::Float(Float { ty, .. }) => *ty,
        }
    }

    pub fn bits(&self) -> String {
        match self {
            Value::Int(raw, _) => raw.clone(),
            Value::Float(Float { number, nan, .. }) => {
                format!("(ite (fp.isNaN {number}) {nan} (fp.to_ieee_bv {number}))")
            }
        }
    }
}

impl Float {
    pub fn canonical_bits(&self) -> String {
        number(if self.ty == Type::F32 { 0x7fc0_0000 } else { 0x7ff8 << 48 }, bits(self.ty))
    }

    fn is_canonical(&self) -> String {
        format!("(= (bvand {} (bvnot {})) {})", self.nan, sign_bit(self.ty), self.canonical_bits())
    }

    /// Whether arithmetic may give this NaN.
    pub fn is_arithmetic_nan(&self, any_payload: &str) -> String {
        let quiet = self.canonical_bits();
        let is_quiet = format!("(= (bvand {} {quiet}) {quiet})", self.nan);
        format!("(ite {any_payload} {is_quiet} {})", self.is_canonical())
    }

    fn is_negative(&self) -> String {
        let nan_is = format!("(bvuge {} {})", self.nan, sign_bit(self.ty));
        format!("(ite (fp.isNaN {0}) {nan_is} (fp.isNegative {0}))", self.number)
    }
}

/// A result, and where computing it traps if it can.
pub type Outcome = (Value, Option<String>);

fn truth(condition: String) -> Value {
    Value::Int(format!("(ite {condition} {} {})", number(1, 32), number(0, 32)), Type::I32)
}

/// What `op` does, unless it has no meaning here.
pub fn apply(op: Op, operands: &[Value]) -> Option<Outcome> {
    use Value::Int;
    let name = op.name().split_once('.').map_or(op.name(), |parts| parts.1);
    let result = op.signature().and_then(|signature| signature.results.first());
    let ty = result.map_or(operands[0].ty(), |result| result.to_type(Type::NONE));
    match operands {
        [a, b, Int(test, _)] if op == Op::Select => {
            let chosen = format!("(ite (= {test} {}) {} {})", number(0, 32), b.bits(), a.bits());
            Some((Value::from_bits(chosen, ty), None))
        }
        [Int(_, Type::V128), ..] => {
            let terms: Vec<_> = operands.iter().map(Value::bits).collect();
            super::vectors::apply(op.name(), &terms).map(|term| (Int(term, ty), None))
        }
        [a] if name.starts_with("reinterpret") => Some((Value::from_bits(a.bits(), ty), None)),
        [Int(a, from)] => integer_unary(name, a, bits(*from), ty).map(|value| (value, None)),
        [Int(a, from), Int(b, _)] => integer_binary(name, a, b, *from),
        [Value::Float(a)] if name.starts_with("trunc_") => Some(truncate(name, a, ty)),
        [Value::Float(a)] => float_unary(name, a, ty).map(|value| (value, None)),
        [Value::Float(a), Value::Float(b)] => float_binary(name, a, b).map(|value| (value, None)),
        _ => None,
    }
}

/// `a << count`, as the product with a power of two that it is.
pub fn shift_as_product(a: &Value, count: &Value) -> Option<Outcome> {
    let ty = a.ty();
    let [shift, multiply] =
        if ty == Type::I32 { [Op::I32Shl, Op::I32Mul] } else { [Op::I64Shl, Op::I64Mul] };
    let (power, _) = apply(shift, &[Value::Int(number(1, bits(ty)), ty), count.clone()])?;
    apply(multiply, &[a.clone(), power])
}

fn integer_unary(name: &str, a: &str, width: u32, ty: Type) -> Option<Value> {
    let n = |raw: u32| number(raw.into(), width);
    let bit = |index: u32| format!("((_ extract {index} {index}) a)");
    let count_until_one = |position: &dyn Fn(u32) -> u32| {
        let step =
            |rest, count| format!("(ite (= {} #b1) {} {rest})", bit(position(count)), n(count));
        format!("(let ((a {a})) {})", (0..width).rev().fold(n(width), step))
    };
    let sign_extend = |from: u32| {
        format!("((_ sign_extend {}) ((_ extract {} 0) {a}))", bits(ty) - from, from - 1)
    };
    let convert = |how| arithmetic(ty, format!("((_ {how} {}) RNE {a})", shape(ty)), &[]);
    let term = match name {
        "eqz" => return Some(truth(format!("(= {a} {})", n(0)))),
        "convert_i32_s" | "convert_i64_s" => return Some(convert("to_fp")),
        "convert_i32_u" | "convert_i64_u" => return Some(convert("to_fp_unsigned")),
        "clz" => count_until_one(&|count| width - 1 - count),
        "ctz" => count_until_one(&|count| count),
        "popcnt" => {
            let terms: String =
                (0..width).map(|i| format!(" ((_ zero_extend 6) {})", bit(i))).collect();
            format!("(let ((a {a})) ((_ zero_extend {}) (bvadd{terms})))", width - 7)
        }
        "wrap_i64" => format!("((_ extract 31 0) {a})"),
        "extend_i32_u" => format!("((_ zero_extend 32) {a})"),
        "extend_i32_s" | "extend32_s" => sign_extend(32),
        "extend16_s" => sign_extend(16),
        "extend8_s" => sign_extend(8),
        _ => return None,
    };
    Some(Value::Int(term, ty))
}

fn integer_binary(name: &str, a: &str, b: &str, ty: Type) -> Option<Outcome> {
    let width = bits(ty);
    let n = |raw: i64| number(raw as u64, width);
    let low = width.ilog2();
    let modulo = |count: &str| {
        format!("((_ zero_extend {}) ((_ extract {} 0) {count}))", width - low, low - 1)
    };
    let (count, rest) = (modulo(b), modulo(&format!("(bvneg {b})")));
    let plain = |function: &str| format!("({function} {a} {b})");
    let by_zero = format!("(= {b} {})", n(0));
    let overflows = format!("(and (= {a} {}) (= {b} {}))", sign_bit(ty), n(-1));
    let (term, trap) = match (name, name.split_once('_')) {
        ("add" | "sub" | "mul" | "and" | "or" | "xor", _) => (plain(&format!("bv{name}")), None),
        ("shl", _) => (format!("(bvshl {a} {count})"), None),
        ("shr_u", _) => (format!("(bvlshr {a} {count})"), None),
        ("shr_s", _) => (format!("(bvashr {a} {count})"), None),
        ("rotl", _) => (format!("(bvor (bvshl {a} {count}) (bvlshr {a} {rest}))"), None),
        ("rotr", _) => (format!("(bvor (bvlshr {a} {count}) (bvshl {a} {rest}))"), None),
        ("div_u", _) => (plain("bvudiv"), Some(by_zero)),
        ("rem_u", _) => (plain("bvurem"), Some(by_zero)),
        ("div_s", _) => (plain("bvsdiv"), Some(format!("(or {by_zero} {overflows})"))),
        ("rem_s", _) => (plain("bvsrem"), Some(by_zero)),
        ("eq", _) => return Some((truth(plain("=")), None)),
        ("ne", _) => return Some((truth(plain("distinct")), None)),
        (_, Some((order @ ("lt" | "le" | "gt" | "ge"), sign))) => {
            return Some((truth(plain(&format!("bv{sign}{order}"))), None));
        }
        _ => return None,
    };
    Some((Value::Int(term, ty), trap))
}

/// The result of float arithmetic, whose NaN is canonical unless an operand is another NaN.
fn arithmetic(ty: Type, number: String, operands: &[&Float]) -> Value {
    let is_odd = |x: &&Float| format!(" (and (fp.isNaN {}) (not {}))", x.number, x.is_canonical());
    let any_payload = format!("(or false{})", operands.iter().map(is_odd).collect::<String>());
    Value::Float(Float { ty, number, nan: String::new(), any_payload: Some(any_payload) })
}

/// `a` with its sign bit set where `negative` holds.
fn with_sign(a: &Float, negative: &str) -> Value {
    let sign = sign_bit(a.ty);
    let number = format!("(ite {negative} (fp.neg (fp.abs {0})) (fp.abs {0}))", a.number);
    let nan = format!("(ite {negative} (bvor {0} {sign}) (bvand {0} (bvnot {sign})))", a.nan);
    Value::Float(Float { ty: a.ty, number, nan, any_payload: None })
}

fn float_unary(name: &str, a: &Float, ty: Type) -> Option<Value> {
    let x = &a.number;
    let round = |mode| format!("(fp.roundToIntegral {mode} {x})");
    let number = match name {
        "abs" => {
            let nan = format!("(bvand {} (bvnot {}))", a.nan, sign_bit(ty));
            return Some(Value::Float(Float {
                ty,
                number: format!("(fp.abs {x})"),
                nan,
                any_payload: None,
            }));
        }
        // An engine that chooses a NaN also chooses its sign, so that freedom passes through.
        "neg" => {
            let nan = format!("(bvxor {} {})", a.nan, sign_bit(ty));
            return Some(Value::Float(Float { number: format!("(fp.neg {x})"), nan, ..a.clone() }));
        }
        "ceil" => round("RTP"),
        "floor" => round("RTN"),
        "trunc" => round("RTZ"),
        "nearest" => round("RNE"),
        "sqrt" => format!("(fp.sqrt RNE {x})"),
        "promote_f32" | "demote_f64" => format!("((_ to_fp {}) RNE {x})", shape(ty)),
        _ => return None,
    };
    Some(arithmetic(ty, number, &[a]))
}

fn float_binary(name: &str, a: &Float, b: &Float) -> Option<Value> {
    let (x, y) = (&a.number, &b.number);
    let pick = |order, on_tie| {
        let nan = format!("(_ NaN {})", shape(a.ty));
        let first = format!("(or ({order} {x} {y}) (and (fp.eq {x} {y}) ({on_tie} {x})))");
        format!("(ite (or (fp.isNaN {x}) (fp.isNaN {y})) {nan} (ite {first} {x} {y}))")
    };
    let number = match name {
        "add" | "sub" | "mul" | "div" => format!("(fp.{name} RNE {x} {y})"),
        "min" => pick("fp.lt", "fp.isNegative"),
        "max" => pick("fp.gt", "fp.isPositive"),
        "copysign" => return Some(with_sign(a, &b.is_negative())),
        "eq" | "lt" | "gt" => return Some(truth(format!("(fp.{name} {x} {y})"))),
        "le" | "ge" => return Some(truth(format!("(fp.{name}q {x} {y})"))),
        "ne" => return Some(truth(format!("(not (fp.eq {x} {y}))"))),
        _ => return None,
    };
    Some(arithmetic(a.ty, number, &[a, b]))
}

/// A conversion to an integer, trapping or saturating.
fn truncate(name: &str, a: &Float, ty: Type) -> Outcome {
    let (x, width) = (&a.number, bits(ty));
    let (convert, least, limit) = if name.ends_with("_s") {
        ("fp.to_sbv", -1i128 << (width - 1), 1i128 << (width - 1))
    } else {
        ("fp.to_ubv", 0, 1 << width)
    };
    let float = |bound: i128| format!("((_ to_fp {}) RNE {})", shape(a.ty), bound.abs());
    let too_low = format!("(fp.lt (fp.roundToIntegral RTZ {x}) (fp.neg {}))", float(least));
    let too_high = format!("(fp.geq {x} {})", float(limit));
    let [zero, least, most] = [0, least, limit - 1].map(|raw| number(raw as u64, width));
    let inside = format!("(ite {too_high} {most} ((_ {convert} {width}) RTZ {x}))");
    let term = format!("(ite (fp.isNaN {x}) {zero} (ite {too_low} {least} {inside}))");
    let trap = format!("(or (fp.isNaN {x}) {too_low} {too_high})");
    (Value::Int(term, ty), (!name.starts_with("trunc_sat")).then_some(trap))
}
