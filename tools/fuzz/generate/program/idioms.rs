//! Short sequences whose parts are related, as passes look for and as chance rarely brings about.

use super::statements::Kind;
use super::{Exceptions, Program, Ty};

const STORES: [&str; 7] = [
    "i32.store",
    "i32.store",
    "i32.store8",
    "i32.store16",
    "i64.store",
    "i64.store8",
    "i64.store32",
];
const LOADS: [&str; 9] = [
    "i32.load",
    "i32.load8_s",
    "i32.load8_u",
    "i32.load16_s",
    "i32.load16_u",
    "i64.load",
    "i64.load8_s",
    "i64.load32_s",
    "i64.load32_u",
];
pub const COMPARISONS: [&str; 10] =
    ["eq", "ne", "lt_s", "lt_u", "gt_s", "gt_u", "le_s", "le_u", "ge_s", "ge_u"];

fn type_of(access: &str) -> Ty {
    if access.starts_with("i64") { Ty::I64 } else { Ty::I32 }
}

impl Program<'_> {
    pub(super) fn idiom(&mut self) -> String {
        let code = match self.random.below(8) {
            7 => self.ranged_loop(),
            6 if self.has_relays => self.relayed_call(),
            0 => self.overwrite(),
            1 => self.reload(),
            2 => self.guarded_trap(),
            3 => self.retest(),
            4 => self.read_across_write(),
            _ => self.fold(),
        };
        format!("(block {code})")
    }

    /// Makes the value of `code` count towards the outcome.
    pub(super) fn observe(&mut self, ty: Ty, code: &str) -> String {
        match (ty, self.random.below(3)) {
            (Ty::I32, 0) => format!("(drop (call $log {code}))"),
            (Ty::I32, _) => format!("(global.set $shown (i32.add {code} (global.get $shown)))"),
            _ => self.observe(
                Ty::I32,
                &format!("(i32.wrap_i64 (i64.rem_u {code} (i64.const 0xfffffffb)))"),
            ),
        }
    }

    /// Nothing, or something that may or may not get in the way.
    fn interruption(&mut self) -> String {
        match self.random.below(6) {
            0..3 => String::new(),
            3 => {
                format!("(local.set $d (i32.rem_u (local.get $d) {}))", self.expression(Ty::I32, 1))
            }
            _ => self.statement(0),
        }
    }

    fn store_at(&mut self, store: &str, address: &str) -> String {
        let ty = type_of(store);
        let value = if self.random.one_in(2) { self.constant(ty) } else { self.expression(ty, 1) };
        format!("({store} {address} {value})")
    }

    fn overwrite(&mut self) -> String {
        let (first, address) = (self.random.pick(&STORES), self.address(0));
        let second = if self.random.one_in(3) { self.random.pick(&STORES) } else { first };
        self.store_at(first, &address) + &self.interruption() + &self.store_at(second, &address)
    }

    fn reload(&mut self) -> String {
        let (store, load, address) =
            (self.random.pick(&STORES), self.random.pick(&LOADS), self.address(0));
        let read = format!("({load} offset={} {address})", self.random.pick(&[0, 0, 0, 1, 3]));
        let first = if self.random.one_in(4) {
            self.observe(type_of(load), &read)
        } else {
            self.store_at(store, &address)
        };
        first + &self.interruption() + &self.observe(type_of(load), &read)
    }

    fn guarded_trap(&mut self) -> String {
        let (value, other) =
            (format!("(local.get {})", self.local(Ty::I32)), self.expression(Ty::I32, 0));
        let (guard, risky) = match self.random.one_in(2) {
            true => (value.clone(), format!("(i32.rem_u {other} {value})")),
            false => (
                format!("(i32.lt_u {value} (i32.const 0x40))"),
                format!("(i32.load {})", self.in_heap(&value)),
            ),
        };
        self.observe(Ty::I32, &format!("(if (result i32) {guard} (then {risky}) (else {other}))"))
    }

    /// Two comparisons of the same operands, the second inside or after a branch on the first.
    fn retest(&mut self) -> String {
        let (left, right) =
            (format!("(local.get {})", self.local(Ty::I32)), self.expression(Ty::I32, 0));
        let tests = self.random.pick(&[
            &COMPARISONS[..],
            &["eq", "ne"],
            &["lt_s", "ge_s"],
            &["gt_u", "le_u"],
        ]);
        let first = format!("(i32.{} {left} {right})", self.random.pick(tests));
        let operands = if self.random.one_in(4) { right + &left } else { left + &right };
        let second = format!("(i32.{} {operands})", self.random.pick(tests));
        let [one, two] = [(); 2].map(|()| {
            let mark = self.constant(Ty::I32);
            self.observe(Ty::I32, &mark)
        });
        match self.random.below(3) {
            0 => format!("(if {first} (then {one} (if {second} (then {two}))))"),
            _ => format!("(if {first} (then {one})) (if {second} (then {two}))"),
        }
    }

    /// A counter between constant bounds, with tests that its range decides or only nearly does.
    fn ranged_loop(&mut self) -> String {
        let start: i32 = self.random.pick(&[0, 0, 1, 8, -3, 250, i32::MAX - 9, i32::MIN + 2]);
        let step: i32 = self.random.pick(&[1, 1, 1, 2, 3, 4, 16, -1, -4, 1 << 28]);
        let end = start.wrapping_add(step.wrapping_mul(1 + self.random.below(6) as i32));
        let mut probe = || {
            let near = self.random.pick(&[start, end, end.wrapping_sub(step), 0, 7, 255]);
            let near = near.wrapping_add(self.random.pick(&[0, 0, 1, -1]));
            let op = self.random.pick(&[&COMPARISONS[..], &["and", "rem_u", "shr_u"]].concat());
            self.observe(Ty::I32, &format!("(i32.{op} (local.get $k) (i32.const {near}))"))
        };
        let [inside, stepped, after] = [probe(), probe(), probe()];
        // A second counter, which is mostly a twin of the first.
        let [first, stride] = [start, step].map(|n| n.wrapping_add(self.random.one_in(5).into()));
        let shadow = format!("(local.set $d (i32.add (local.get $d) (i32.const {stride})))");
        let (stepped, after) =
            (stepped + &shadow, after + &self.observe(Ty::I32, "(local.get $d)"));
        // Each of these stops the counter at its end, if not before.
        let tests = if step > 0 { ["ne", "lt_s", "lt_u"] } else { ["ne", "gt_s", "gt_u"] };
        let more = format!("(i32.{} (local.get $k) (i32.const {end}))", self.random.pick(&tests));
        let count = format!("(local.set $k (i32.add (local.get $k) (i32.const {step})))");
        let body = match self.random.one_in(2) {
            true => format!("{inside}{count}{stepped}(br_if 0 {more})"),
            false => format!("(if {more} (then {inside}{count}{stepped}(br 1)))"),
        };
        let setup = format!("(local.set $k (i32.const {start}))(local.set $d (i32.const {first}))");
        format!("{setup}(loop {body}){after}")
    }

    /// A value that is read before a write and used only after it.
    fn read_across_write(&mut self) -> String {
        let (read, write) = match self.random.below(3) {
            0 => (format!("(i32.load {})", self.address(0)), Kind::Store),
            _ => (
                format!("(global.get {})", self.random.pick(&["$shown", "$hidden"])),
                Kind::SetGlobal,
            ),
        };
        let write = self.random.pick(&[write, write, Kind::Call, Kind::Log]);
        let write = self.simple(write).unwrap_or_default();
        let used = if self.random.one_in(2) {
            "(local.get $k)".to_owned()
        } else {
            format!("(i32.sub (local.get $k) {read})")
        };
        format!("(local.set $k {read}){write}{}", self.observe(Ty::I32, &used))
    }

    /// Functions whose effects are a callee's: `$near` is small enough to inline, and `$far` is not.
    pub(super) fn relays(&self) -> String {
        let stir =
            "i32.const 0x9e3779b1 i32.mul i32.const 13 i32.rotl local.get 0 i32.xor ".repeat(8);
        let throw = match self.exceptions {
            Exceptions::None => "",
            _ => "(if (i32.and (local.get 0) (i32.const 1)) (then (throw $e0 (local.get 0))))",
        };
        let ty = "(param i32) (result i32)";
        format!(
"(func $leaf (export \"leaf\") {ty} global.get $shown {stir} global.set $shown {throw} local.get 0)
            (func $near {ty} (call $leaf (i32.add (local.get 0) (i32.const 1))))
            (func $far (export \"far\") {ty} (call $leaf (local.get 0)) {stir})\n"
)
    }

    /// A write and a throw that are two calls away, between two reads and inside a handler.
    fn relayed_call(&mut self) -> String {
        let (relay, operand) = (self.random.pick(&["$near", "$far"]), self.local(Ty::I32));
        let call = format!("(local.set $d (call {relay} (local.get {operand})))");
        let call = match self.exceptions {
            Exceptions::None => call,
            Exceptions::TryTable => format!("(block (try_table (catch_all 0) {call}))"),
            Exceptions::Legacy => format!("try {call} catch_all end"),
        };
        let change = self.observe(Ty::I32, "(i32.sub (global.get $shown) (local.get $k))");
        format!("(local.set $k (global.get $shown)) {call} {change}")
    }

    /// `$once` runs its body once, unless that throws first, and `$maybe` calls it on some paths.
    pub(super) fn initialisers(&mut self) -> String {
        let mut steps =
            ["(global.set $done (i32.const 1))", "(drop (call $risky (global.get $shown)))"];
        steps.rotate_left(self.random.below(2));
        let (steps, read) = (steps.concat(), "(global.get $done)");
        let once = match self.random.below(4) {
            0 => format!("(if (i32.eqz {read}) (then {steps}))"),
            1 => format!(
                "(if (i32.eqz {read}) (then (br_if 1 (i32.and (global.get $shown) (i32.const 1))) {steps}))"
            ),
            _ => format!("(if {read} (then (return))) {steps}"),
        };
        format!(
            "(global $done (mut i32) (i32.const 0)) (global $count (mut i32) (i32.const 0))
            (func $once {once})
            (func $maybe (param i32) (if (local.get 0) (then (call $once))))\n"
        )
    }

    /// A use of the flag of [`Self::initialisers`], or of a counter that is rarely looked at.
    pub(super) fn flag_use(&mut self) -> String {
        let count = "(global.set $count (i32.add (global.get $count) (i32.const 1)))";
        match self.random.below(24) {
            0 => format!("(global.set $done (i32.const {}))", self.random.below(3)),
            1 => {
                format!("(if (global.get $count) (then {count} (global.set $shown (i32.const 9))))")
            }
            2..5 => format!("(if (i32.lt_u (global.get $count) (i32.const 3)) (then {count}))"),
            5..9 => self.observe(Ty::I32, "(global.get $done)"),
            9..13 => format!("(call $maybe {})", self.condition(0)),
            _ => "(call $once)".to_owned(),
        }
    }

    /// An operator that wraps or masks, on constants.
    fn fold(&mut self) -> String {
        let ty = self.random.pick(&[Ty::I32, Ty::I64]);
        let op = self.random.pick(&["shl", "shr_s", "shr_u", "rotl", "rotr", "mul", "sub"]);
        let code = format!("({}.{op} {}{})", ty.name(), self.constant(ty), self.constant(ty));
        self.observe(ty, &code)
    }
}
