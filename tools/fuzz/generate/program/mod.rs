//! Structured programs, in folded wasm text, that run to a result and give passes work to do.
//!
//! Every function has the same few locals, so a piece of code can be repeated anywhere; repeats are
//! what merging, outlining and value numbering look for. Each module draws on a small random subset
//! of the operators, so that they meet in patterns. Loops count their rounds and calls go only to
//! earlier functions, so every program ends. A NaN is replaced before its bits can be seen.

mod expressions;
mod idioms;
mod statements;

use std::fmt::Write;

use irtool::internal::Random;
use irtool::ir::{Op, Operand};

use super::CALLBACK;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ty {
    I32,
    I64,
    F32,
    F64,
    V128,
    /// A `$base` or one of its subtypes, or null.
    Object,
}

impl Ty {
    fn name(self) -> &'static str {
        ["i32", "i64", "f32", "f64", "v128", "(ref null $base)"][self as usize]
    }

    fn locals(self) -> &'static [&'static str] {
        const LOCALS: [&[&str]; 6] =
            [&["$a", "$b", "$c", "$d"], &["$x", "$y"], &["$s"], &["$t"], &["$v"], &["$o", "$q"]];
        LOCALS[self as usize]
    }

    fn of(operand: Operand) -> Ty {
        match operand {
            Operand::I64 => Ty::I64,
            Operand::F32 => Ty::F32,
            Operand::F64 => Ty::F64,
            Operand::V128 => Ty::V128,
            _ => Ty::I32,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exceptions {
    None,
    TryTable,
    Legacy,
}

#[derive(Clone)]
struct Signature {
    params: Vec<Ty>,
    results: Vec<Ty>,
}

#[derive(Clone)]
struct Label {
    name: String,
    /// What a branch to it carries.
    types: Vec<Ty>,
    /// Whether this is a legacy `catch`, which `rethrow` can name.
    is_handler: bool,
}

struct Program<'a> {
    random: &'a mut Random,
    types: Vec<Ty>,
    operators: Vec<Op>,
    constants: Vec<i64>,
    exceptions: Exceptions,
    has_tail_calls: bool,
    has_relays: bool,
    /// One in this many pieces of code that could trap goes unguarded.
    caution: usize,
    /// How often each kind of statement is chosen.
    menu: Vec<statements::Kind>,
    functions: Vec<Signature>,
    expressions: Vec<(Ty, String)>,
    statements: Vec<String>,
    /// The rest is about the current function.
    results: Vec<Ty>,
    labels: Vec<Label>,
    next_label: usize,
    loops: usize,
    budget: usize,
}

fn spell(keyword: &str, types: &[Ty]) -> String {
    types.iter().map(|ty| format!("({keyword} {})", ty.name())).collect()
}

pub fn generate(random: &mut Random, is_legacy: bool) -> String {
    let mut types = vec![Ty::I32, Ty::I32, Ty::I32, Ty::I64];
    for (ty, rarity) in [(Ty::I64, 3), (Ty::F32, 6), (Ty::F64, 6), (Ty::V128, 12), (Ty::Object, 4)]
    {
        types.extend(random.one_in(rarity).then_some(ty));
    }
    let exceptions = match is_legacy {
        true => Exceptions::Legacy,
        false if random.one_in(4) => Exceptions::TryTable,
        false => Exceptions::None,
    };
    let mut program = Program {
        operators: expressions::choose_operators(random, &types),
        constants: (0..4).map(|_| random.integer(64)).collect(),
        menu: statements::choose_menu(random, exceptions, types.contains(&Ty::Object)),
        has_tail_calls: random.one_in(4),
        has_relays: random.one_in(3),
        caution: random.pick(&[4, 30, 1000]),
        random,
        types,
        exceptions,
        functions: Vec::new(),
        expressions: Vec::new(),
        statements: Vec::new(),
        results: Vec::new(),
        labels: Vec::new(),
        next_label: 0,
        loops: 0,
        budget: 0,
    };
    program.module()
}

impl Program<'_> {
    fn any_type(&mut self) -> Ty {
        self.random.pick(&self.types)
    }

    fn some_types(&mut self, most: usize) -> Vec<Ty> {
        (0..self.random.below(most + 1)).map(|_| self.any_type()).collect()
    }

    fn module(&mut self) -> String {
        let mut text = self.declarations();
        let mut last = String::new();
        for index in 0..self.random.below(6) {
            if index > 0 && self.random.one_in(3) {
                last = self.near_copy(&last);
                self.functions.push(self.functions[index - 1].clone());
            } else {
                let (params, results) = (self.some_types(3), self.some_types(2));
                last = self.function(Signature { params, results });
            }
            _ = writeln!(text, "(func $f{index} {last})");
        }
        let callable = self.functions.len();
        let main = self.function(Signature {
            params: vec![Ty::I32, Ty::I32, Ty::I64],
            results: vec![Ty::I64],
        });
        _ = writeln!(text, "(func (export \"main\") {main})");
        if text.contains("call_indirect") {
            let entries: String = (0..callable).map(|index| format!(" $f{index}")).collect();
            _ = writeln!(text, "(table funcref (elem{entries}))");
        }
        text + ")"
    }

    fn declarations(&mut self) -> String {
        let mut text = String::from(
            r#"(module
            (import "env" "log" (func $log (param i32) (result i32)))
            (import "env" "risky" (func $risky (param i32) (result i32)))
            (global $shown (export "shown") (mut i32) (i32.const 1))
            (global $hidden (mut i32) (i32.const 2))
            (global $wide (mut i64) (i64.const 3))
            (global $fixed i32 (i32.const 5))
            "#,
        );
        text += if self.random.one_in(8) {
            "(memory 1 2)\n"
        } else {
            "(memory (export \"memory\") 1 2)\n"
        };
        for _ in 0..self.random.below(3) {
            let piece = |random: &mut Random| {
                random.pick(&[
                    "\\01",
                    "\\ff\\80",
                    "abcd",
                    "\\00",
                    "\\00\\00\\00\\00\\00\\00\\00\\00\\00\\00\\00\\00",
                ])
            };
            let bytes: String = (0..self.random.below(8)).map(|_| piece(self.random)).collect();
            _ = writeln!(text, "(data (i32.const {}) \"{bytes}\")", self.random.below(24));
        }
        if self.exceptions != Exceptions::None {
            text += "(tag $e0 (param i32)) (tag $e1) (tag $e2 (param i32 i64))\n";
        }
        if self.types.contains(&Ty::Object) {
            text += "(type $base (sub (struct (field (mut i32)) (field i32) (field (mut i8)))))
                (type $derived (sub $base (struct (field (mut i32)) (field i32) (field (mut i8)) (field (mut i64)))))
                (type $list (array (mut i32)))
                (global $kept (mut (ref null $base)) (struct.new_default $base))\n";
        }
        if self.has_relays {
            text += &self.relays();
        }
        if !self.random.one_in(3) {
            _ = writeln!(
                text,
                "(func (export \"{CALLBACK}\") (result i32)
                (i32.add (i32.load (i32.const 0)) (i32.mul (i32.load (i32.const 4)) (global.get $hidden)))
                (i32.xor (global.get $shown))
                (i32.store8 (i32.const 4) (global.get $hidden))
                (global.set $hidden (i32.add (global.get $hidden) (i32.const 1))))"
            );
        }
        text
    }

    /// A function's signature, locals and body.
    fn function(&mut self, signature: Signature) -> String {
        (self.results, self.loops) = (signature.results.clone(), 0);
        self.budget = self.random.pick(&[3, 8, 16, 40]);
        let mut body = String::new();
        let mut unset: Vec<(Ty, &str)> = Vec::new();
        for ty in [Ty::I32, Ty::I64, Ty::F32, Ty::F64, Ty::V128, Ty::Object] {
            unset.extend(
                ty.locals().iter().filter(|_| self.types.contains(&ty)).map(|&name| (ty, name)),
            );
        }
        let mut header = String::new();
        for &ty in &signature.params {
            let name = unset.iter().position(|local| local.0 == ty).map(|at| unset.remove(at).1);
            _ = write!(header, "(param {} {})", name.unwrap_or(""), ty.name());
        }
        header += &spell("result", &signature.results);
        for (ty, name) in unset {
            _ = write!(header, "(local {name} {})", ty.name());
            if ty == Ty::Object {
                _ = writeln!(body, "(local.set {name} (struct.new_default $derived))");
            } else if ty == Ty::I32 && self.random.one_in(2) {
                _ = writeln!(
                    body,
                    "(local.set {name} (i32.load (i32.const {})))",
                    self.random.below(16)
                );
            }
        }
        if self.random.one_in(2) {
            body += "(local.set $p (i32.and (local.get $a) (i32.const 0xc)))\n";
        }
        while self.budget > 0 {
            body += &self.statement(3);
        }
        for &ty in &signature.results {
            self.budget = 2;
            body += &self.summary(ty);
        }
        self.functions.push(signature);
        header += "(local $p i32) (local $k i32)";
        if self.types.contains(&Ty::Object) {
            header += "(local $array (ref null $list))";
            body.insert_str(
                0,
                "(local.set $array (array.new $list (local.get $a) (i32.const 0x4)))\n",
            );
        }
        header.extend((0..self.loops).map(|index| format!("(local $n{index} i32)")));
        format!("{header}\n{body}")
    }

    /// An expression that shows what several locals hold.
    fn summary(&mut self, ty: Ty) -> String {
        let mut text = self.expression(ty, 2);
        for _ in 0..if matches!(ty, Ty::I32 | Ty::I64) { self.random.below(5) } else { 0 } {
            let local = self.random.pick(Ty::I32.locals());
            text = match ty {
                Ty::I32 => format!("(i32.add (i32.mul {text} (i32.const 31)) (local.get {local}))"),
                _ => format!(
                    "(i64.add (i64.rotl {text} (i64.const 7)) (i64.extend_i32_u (local.get {local})))"
                ),
            };
        }
        text
    }

    /// The same code, with up to two constants changed. Those in hex keep it safe, and stay.
    fn near_copy(&mut self, code: &str) -> String {
        let mut code = code.to_owned();
        for _ in 0..self.random.below(3) {
            let starts = code.match_indices("i32.const ").map(|(at, found)| at + found.len());
            let starts: Vec<usize> = starts.filter(|&at| !code[at..].starts_with("0x")).collect();
            if !starts.is_empty() {
                let start = self.random.pick(&starts);
                let end = start + code[start..].find(')').expect("the text is folded");
                code.replace_range(start..end, &self.random.below(40).to_string());
            }
        }
        code
    }

    /// Whether `code` means the same in any place of any later function.
    fn is_portable(code: &str) -> bool {
        code.len() < 400 && !code.contains("$L") && !code.contains("return")
    }
}
