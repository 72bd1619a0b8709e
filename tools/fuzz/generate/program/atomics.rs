//! Atomic accesses to unshared structs. No engine here runs them, so the reference has plain ones in
//! their place, and only a treatment that removes them all gets the others.

use super::{Program, Ty};

/// An atomic operator, its operands after the object, and the value that it leaves in the field. One that
/// may turn out to change nothing is not `seqcst`, since it would stay as an atomic read.
const ACCESSES: [(&str, &str, &str); 11] = [
    ("get acqrel", "", "(local.get $old)"),
    ("rmw.add acqrel", "(local.get 1)", "(i32.add (local.get $old) (local.get 1))"),
    ("rmw.sub acqrel", "(local.get 1)", "(i32.sub (local.get $old) (local.get 1))"),
    ("rmw.and acqrel", "(local.get 1)", "(i32.and (local.get $old) (local.get 1))"),
    ("rmw.or acqrel", "(local.get 1)", "(i32.or (local.get $old) (local.get 1))"),
    ("rmw.xor acqrel", "(local.get 1)", "(i32.xor (local.get $old) (local.get 1))"),
    ("rmw.xchg seqcst", "(local.get 1)", "(local.get 1)"),
    ("rmw.and acqrel", "(i32.const -1)", "(local.get $old)"),
    ("rmw.and acqrel", "(i32.const 0)", "(i32.const 0)"),
    ("rmw.cmpxchg acqrel", "(local.get 1) (local.get 1)", "(local.get $old)"),
    (
        "rmw.cmpxchg acqrel",
        "(local.get 1) (i32.const 7)",
        "(select (i32.const 7) (local.get $old) (i32.eq (local.get $old) (local.get 1)))",
    ),
];

/// A function for each access, which returns the field's old value.
pub fn helpers(are_atomic: bool) -> String {
    let helper = |(index, (op, operands, new)): (usize, &(&str, &str, &str))| {
        let body = match are_atomic {
            true => format!("(struct.atomic.{op} $base 0 (local.get 0) {operands})"),
            false => format!(
                "(local.tee $old (struct.get $base 0 (local.get 0))) (struct.set $base 0 (local.get 0) {new})"
            ),
        };
        format!(
            "(func $atomic{index} (param (ref null $base) i32) (result i32) (local $old i32) {body})\n"
        )
    };
    ACCESSES.iter().enumerate().map(helper).collect()
}

impl Program<'_> {
    pub(super) fn atomic_access(&mut self) -> String {
        let (index, object) = (self.random.below(ACCESSES.len()), self.local(Ty::Object));
        let call =
            format!("(call $atomic{index} (local.get {object}) {})", self.expression(Ty::I32, 0));
        self.observe(Ty::I32, &call)
    }
}
