//! Laws of the operators whose circuits are too large for SAT to compare: division, and float
//! arithmetic. A rule that follows from these needs no circuit.
//!
//! The laws hold at every width. A test proves them at narrow ones, where z3 can.

use crate::ir::Op;
use crate::testing::prove::semantics::number;

/// An operator, with terms for its operands and a variable for its result.
pub struct Application {
    /// Without the type, as in `rem_s`.
    pub name: &'static str,
    pub width: u32,
    pub operands: [String; 2],
    pub result: String,
}

/// The name of `op` in an [`Application`], if it has laws.
pub fn name(op: Op) -> Option<&'static str> {
    match op.name().split_once('.')? {
        ("i32" | "i64", name @ ("div_s" | "div_u" | "rem_s" | "rem_u"))
        | ("f32" | "f64", name @ ("add" | "sub" | "mul" | "div")) => Some(name),
        _ => None,
    }
}

/// All that the laws say about `applications`.
pub fn laws(applications: &[Application]) -> String {
    let mut laws = Vec::new();
    for first in applications {
        laws.extend(alone(first));
        let others = applications.iter().filter(|second| second.result != first.result);
        laws.extend(others.filter_map(|second| between(first, second)));
    }
    format!("(and true {})", laws.join(" "))
}

fn alone(application: &Application) -> Option<String> {
    let Application { name, width, operands: [a, b], result } = application;
    let zero = number(0, *width);
    let size = |x: &str| match *name {
        "rem_s" => format!("(ite (bvslt {x} {zero}) (bvneg {x}) {x})"),
        _ => x.to_owned(),
    };
    Some(match *name {
        // A remainder is smaller than the divisor, and so is a dividend that is its own remainder.
        "rem_s" | "rem_u" => format!(
            "(or (= {b} {zero}) (bvult {0} {2})) (=> (bvult {1} {2}) (= {result} {a}))",
            size(result),
            size(a),
            size(b)
        ),
        // Signs multiply, and only numbers give a number.
        "mul" | "div" => format!(
            "(or (fp.isNaN {result}) (and (not (fp.isNaN {a})) (not (fp.isNaN {b})) \
             (= (fp.isNegative {result}) (xor (fp.isNegative {a}) (fp.isNegative {b})))))"
        ),
        _ => return None,
    })
}

fn between(first: &Application, second: &Application) -> Option<String> {
    let ([a, b], [c, d]) = (&first.operands, &second.operands);
    let (r, s) = (&first.result, &second.result);
    let same_size = |x, y| format!("(= (fp.abs {x}) (fp.abs {y}))");
    Some(match (first.name, second.name) {
        _ if first.width != second.width => return None,
        // A remainder is what the quotient leaves.
        ("div_s", "rem_s") | ("div_u", "rem_u") if first.operands == second.operands => {
            format!("(= {s} (bvsub {a} (bvmul {r} {b})))")
        }
        // Signs have no effect on the size of a product or a quotient.
        ("mul", "mul") | ("div", "div") => {
            format!("(=> (and {} {}) {})", same_size(a, c), same_size(b, d), same_size(r, s))
        }
        // Exchanging the operands negates a difference, but for the sign of a zero.
        ("sub", "sub") => format!(
            "(=> (and (= {a} {d}) (= {b} {c})) (or (= (fp.neg {r}) {s}) (fp.eq (fp.neg {r}) {s})))"
        ),
        // A difference is a sum with the negation, in either order.
        ("sub", "add") => format!(
            "(=> (or (and (= {a} {c}) (= (fp.neg {b}) {d})) (and (= {a} {d}) (= (fp.neg {b}) {c}))) \
             (= {r} {s}))"
        ),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::prove::z3::{ALGEBRA, Answer, EFFORT, Z3};

    #[test]
    #[ignore = "needs z3"]
    fn laws_hold_at_narrow_widths() {
        let (int, float) = ("(_ BitVec 8)", "(_ FloatingPoint 4 4)");
        for (sort, first, second, operands) in [
            (int, ("div_u", "bvudiv"), ("rem_u", "bvurem"), ["a", "b"]),
            (int, ("div_s", "bvsdiv"), ("rem_s", "bvsrem"), ["a", "b"]),
            (float, ("mul", "fp.mul RNE"), ("mul", "fp.mul RNE"), ["c", "d"]),
            (float, ("div", "fp.div RNE"), ("div", "fp.div RNE"), ["c", "d"]),
            (float, ("sub", "fp.sub RNE"), ("sub", "fp.sub RNE"), ["c", "d"]),
            (float, ("sub", "fp.sub RNE"), ("add", "fp.add RNE"), ["c", "d"]),
        ] {
            let apply = |(name, function), [a, b]: [&str; 2]| Application {
                name,
                width: 8,
                operands: [a.to_owned(), b.to_owned()],
                result: format!("({function} {a} {b})"),
            };
            let pair = [apply(first, ["a", "b"]), apply(second, operands)];
            assert!(between(&pair[0], &pair[1]).is_some());
            let inputs = ["a", "b", "c", "d"].map(|name| format!("(declare-const {name} {sort})"));
            let mut z3 = Z3::start(ALGEBRA).unwrap();
            z3.assume(&inputs.concat()).unwrap();
            let broken = format!("(not {})", laws(&pair));
            assert_eq!(z3.ask(&broken, 10 * EFFORT).unwrap(), Answer::Unsat, "{broken}");
        }
    }
}
