//! The vector operators that rules use, as SMT-LIB terms on 128 bits, written from the specification.

/// The term for the operator with this name, unless it has none. A shift's count has 32 bits.
pub fn apply(name: &str, operands: &[String]) -> Option<String> {
    let (shape, name) = name.split_once('.')?;
    if shape == "v128" {
        return bitwise(name, operands);
    }
    let width: u32 = shape[1..].split_once('x')?.0.parse().ok()?;
    let lanes = (0..128 / width).rev().map(|index| {
        let (low, high) = (index * width, index * width + width - 1);
        let lane = |vector: &String| format!("((_ extract {high} {low}) {vector})");
        match (&shape[..1], operands) {
            ("f", [a]) => float_sign(name, &lane(a), width),
            ("i", [a]) => unary(name, &lane(a), width),
            ("i", [a, count]) if name.starts_with("sh") => shift(name, &lane(a), count, width),
            ("i", [a, b]) => binary(name, &lane(a), &lane(b), width),
            _ => None,
        }
    });
    Some(format!("(concat {})", lanes.collect::<Option<Vec<_>>>()?.join(" ")))
}

fn bitwise(name: &str, operands: &[String]) -> Option<String> {
    Some(match (name, operands) {
        ("not" | "and" | "or" | "xor", _) => format!("(bv{name} {})", operands.join(" ")),
        ("andnot", [a, b]) => format!("(bvand {a} (bvnot {b}))"),
        ("bitselect", [a, b, mask]) => {
            format!("(bvor (bvand {a} {mask}) (bvand {b} (bvnot {mask})))")
        }
        _ => return None,
    })
}

/// These change the sign bit and nothing else, even of a NaN.
fn float_sign(name: &str, a: &str, width: u32) -> Option<String> {
    let sign = format!("(_ bv{} {width})", 1u64 << (width - 1));
    match name {
        "neg" => Some(format!("(bvxor {a} {sign})")),
        "abs" => Some(format!("(bvand {a} (bvnot {sign}))")),
        _ => None,
    }
}

fn unary(name: &str, a: &str, width: u32) -> Option<String> {
    match name {
        "neg" => Some(format!("(bvneg {a})")),
        "abs" => Some(format!("(ite (bvslt {a} (_ bv0 {width})) (bvneg {a}) {a})")),
        _ => None,
    }
}

fn shift(name: &str, a: &str, count: &str, width: u32) -> Option<String> {
    let function = [("shl", "bvshl"), ("shr_s", "bvashr"), ("shr_u", "bvlshr")];
    let (function, low) = (function.iter().find(|known| known.0 == name)?.1, width.ilog2());
    let count = format!("((_ zero_extend {}) ((_ extract {} 0) {count}))", width - low, low - 1);
    Some(format!("({function} {a} {count})"))
}

fn binary(name: &str, a: &str, b: &str, width: u32) -> Option<String> {
    let mask = |test| format!("(ite ({test} {a} {b}) (bvnot (_ bv0 {width})) (_ bv0 {width}))");
    Some(match (name, name.split_once('_')) {
        ("add" | "sub", _) => format!("(bv{name} {a} {b})"),
        ("eq", _) => mask("="),
        ("ne", _) => mask("distinct"),
        (_, Some(("min", sign))) => format!("(ite (bv{sign}lt {a} {b}) {a} {b})"),
        (_, Some(("max", sign))) => format!("(ite (bv{sign}gt {a} {b}) {a} {b})"),
        _ => return None,
    })
}
