//! Stack frames as compilers lay them out, which keep the promise of `--private-frames`.
//!
//! Every byte is written before it is read, and no address decides a result.

use super::calls::fuelled;
use super::statements::Kind;
use super::{Program, Ty};

const SIZE: usize = 32;

/// The size of an access, its store, and a load that suits it.
const ACCESSES: [(usize, &str, &str); 10] = [
    (1, "i32.store8", "i32.load8_s"),
    (1, "i64.store8", "i32.load8_u"),
    (2, "i32.store16", "i32.load16_u"),
    (2, "i32.store16", "i64.load16_s"),
    (4, "i32.store", "i32.load"),
    (4, "i32.store", "i64.load32_s"),
    (4, "i64.store32", "f32.load"),
    (4, "f32.store", "i64.load32_u"),
    (8, "i64.store", "f64.load"),
    (8, "f64.store", "i64.load"),
];

/// An offset in a frame, and an index into [`ACCESSES`].
type Cell = (usize, usize);

/// `$below` goes down from its pointer, `$allocate` leaves the stack pointer moved, and `$outlined`
/// finds its caller's frame there.
pub const HELPERS: &str = "
    (func $below (param i32) (result i32)
        (i32.store8 (i32.sub (local.get 0) (i32.const 2)) (i32.const 7))
        (i32.load (i32.sub (local.get 0) (i32.const 4))))
    (func $allocate
        (global.set $__stack_pointer (i32.sub (global.get $__stack_pointer) (i32.const 16))))
    (func $outlined (result i32) (i32.load offset=4 (global.get $__stack_pointer)))\n";

impl Program<'_> {
    pub(super) fn frame(&mut self) -> String {
        let [top, base] = [0, 1].map(|index| format!("$n{}", self.counters + index));
        self.counters += 2;
        let (is_leaf, is_aligned) = (self.random.one_in(5), self.random.one_in(5));
        let mut lowered = format!(
            "(i32.sub (local.tee {top} (global.get $__stack_pointer)) (i32.const {SIZE:#x}))"
        );
        if is_aligned {
            lowered = format!("(i32.and {lowered} (i32.const 0xffffffc0))");
        }
        let mut code = format!("(local.set {base} {lowered})");
        let base = format!("(local.get {base})");
        let take =
            if is_leaf { String::new() } else { format!("(global.set $__stack_pointer {base})") };
        code += &take;

        let (mut cells, mut offset) = (Vec::<Cell>::new(), 0);
        while offset < SIZE {
            let access = self.random.below(ACCESSES.len());
            if offset % ACCESSES[access].0 == 0 {
                cells.push((offset, access));
                code += &self.store_cell(&base, (offset, access));
                offset += ACCESSES[access].0;
            }
        }
        for _ in 0..1 + self.random.below(8) {
            let cell = self.some_cell(&cells);
            code += &match self.random.below(if is_leaf { 4 } else { 8 }) {
                0 => self.store_cell(&base, cell),
                1 => format!("(if {} (then {}))", self.local_test(), self.store_cell(&base, cell)),
                2 if self.random.one_in(3) => self.odd_use(&base, is_leaf),
                2..5 => self.load_cell(&base, cell),
                5 => self.simple(Kind::Call).unwrap_or_default(),
                // A handler puts the stack pointer back, as LLVM's do.
                _ => self.statement(2) + &take,
            };
        }
        for cell in cells {
            code +=
                &if self.random.one_in(3) { self.load_cell(&base, cell) } else { String::new() };
        }
        if !is_leaf {
            code += &match is_aligned || self.random.one_in(2) {
                true => format!("(global.set $__stack_pointer (local.get {top}))"),
                false => {
                    format!("(global.set $__stack_pointer (i32.add {base} (i32.const {SIZE:#x})))")
                }
            };
        }
        fuelled(&self.fresh_label(), &code, "")
    }

    fn local_test(&mut self) -> String {
        format!("(i32.and (local.get {}) (i32.const 1))", self.local(Ty::I32))
    }

    /// Mostly one of `cells`, and now and then something across them.
    fn some_cell(&mut self, cells: &[Cell]) -> Cell {
        let access = self.random.below(ACCESSES.len());
        let size = ACCESSES[access].0;
        match self.random.below(12) {
            0 => (self.random.below(SIZE - size + 1), access),
            1..4 => (size * self.random.below(SIZE / size), access),
            _ => self.random.pick(cells),
        }
    }

    /// The offset and the address of an access.
    fn place(&mut self, base: &str, offset: usize) -> String {
        match self.random.below(4) {
            0 if offset < 16 => format!("(i32.or {base} (i32.const {offset:#x}))"),
            0 | 1 => format!("(i32.add {base} (i32.const {offset:#x}))"),
            _ => format!("offset={offset} {base}"),
        }
    }

    /// The value makes no call, which would overwrite the frame of a leaf.
    fn store_cell(&mut self, base: &str, (offset, access): Cell) -> String {
        let store = ACCESSES[access].1;
        let ty = if store[1..].starts_with("32") { Ty::I32 } else { Ty::I64 };
        let (name, local, constant) = (ty.name(), self.local(ty), self.constant(ty));
        let mut value = format!("({name}.xor (local.get {local}) {constant})");
        if store.starts_with('f') {
            value = format!("({}.reinterpret_{name} {value})", &store[..3]);
        }
        format!("({store} {} {value})", self.place(base, offset))
    }

    fn load_cell(&mut self, base: &str, (offset, access): Cell) -> String {
        let load = ACCESSES[access].2;
        let value = format!("({load} {})", self.place(base, offset));
        let value = match &load[..3] {
            "f32" => format!("(i32.reinterpret_f32 {value})"),
            "f64" => {
                format!("(i32.wrap_i64 (i64.rotl (i64.reinterpret_f64 {value}) (i64.const 20)))")
            }
            "i64" => format!("(i32.wrap_i64 (i64.rem_u {value} (i64.const 0xfffffffb)))"),
            _ => value,
        };
        mix(&value)
    }

    /// Something that keeps a frame, or a part of it, in memory.
    fn odd_use(&mut self, base: &str, is_leaf: bool) -> String {
        let at = |offset: usize| format!("(i32.add {base} (i32.const {offset:#x}))");
        let (first, second) = (at(self.random.below(SIZE - 8)), at(self.random.below(SIZE - 8)));
        let has_bulk = self.allowed.contains(irtool::ir::Features::BULK_MEMORY_OPT);
        match self.random.below(if is_leaf { 4 } else { 8 }) {
            // Lowered, these are calls.
            0 if has_bulk && !is_leaf => {
                format!("(memory.fill {first} (local.get $a) (i32.const 0x5))")
            }
            1 if has_bulk && !is_leaf => format!("(memory.copy {first} {second} (i32.const 0x6))"),
            0..3 => mix(&format!(
                "(i32.load8_u (i32.add {first} (i32.and (local.get $b) (i32.const 0x7))))"
            )),
            3 => {
                let (spill, target) = (at(0), at(4 + self.random.below(SIZE - 4)));
                let through = mix(&format!("(i32.load8_u (i32.load {spill}))"));
                format!("(i32.store {spill} {target}) {through} (i32.store {spill} (local.get $a))")
            }
            4 | 5 => mix(&format!("(call $below {})", at(4 + self.random.below(SIZE - 3)))),
            6 => format!("(call $allocate) (global.set $__stack_pointer {base})"),
            _ => format!("(global.set $__stack_pointer {base}) {}", mix("(call $outlined)")),
        }
    }
}

/// Makes a value count towards the outcome, without a call.
fn mix(value: &str) -> String {
    format!("(global.set $shown (i32.add {value} (i32.mul (global.get $shown) (i32.const 31))))")
}
