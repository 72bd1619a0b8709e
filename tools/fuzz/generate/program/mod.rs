//! Structured programs, in folded wasm text, that run to a result and give passes work to do.
//!
//! Every function has the same few locals, so a piece of code can be repeated anywhere; repeats are
//! what merging, outlining and value numbering look for. Each module draws on a small random subset
//! of the operators, so that they meet in patterns. Loops count their rounds and recursion
//! spends fuel, so every program ends. A NaN is replaced before its bits can be seen.

pub mod atomics;
mod calls;
mod expressions;
mod frames;
mod idioms;
mod linkage;
mod memory;
mod statements;

use std::fmt::Write;

use irtool::internal::Random;
use irtool::ir::{Features, Op, Operand};

use self::calls::Helper;
use self::linkage::Failure;
use super::{CALLBACK, ENTRY_PREFIX, HOST_SLOTS, Terms};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ty {
    I32,
    I64,
    F32,
    F64,
    V128,
    /// A `$base` or one of its subtypes, or null.
    Object,
    /// A function of the first or the second signature, or null.
    Callee(usize),
}

impl Ty {
    const ALL: [Ty; 8] =
        [Ty::I32, Ty::I64, Ty::F32, Ty::F64, Ty::V128, Ty::Object, Ty::Callee(0), Ty::Callee(1)];

    /// The name of the type, and of the locals that have it.
    fn spelling(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Ty::I32 => ("i32", &["$a", "$b", "$c", "$d"]),
            Ty::I64 => ("i64", &["$x", "$y"]),
            Ty::F32 => ("f32", &["$s"]),
            Ty::F64 => ("f64", &["$t"]),
            Ty::V128 => ("v128", &["$v"]),
            Ty::Object => ("(ref null $base)", &["$o", "$q"]),
            Ty::Callee(0) => ("(ref null $sig0)", &["$g"]),
            Ty::Callee(_) => ("(ref null $sig1)", &["$h"]),
        }
    }

    fn name(self) -> &'static str {
        self.spelling().0
    }

    fn locals(self) -> &'static [&'static str] {
        self.spelling().1
    }

    fn is_reference(self) -> bool {
        matches!(self, Ty::Object | Ty::Callee(_))
    }

    /// A local of this reference type that cannot be null. Like a label, it has a scope.
    fn non_null_local(self) -> String {
        self.locals()[0].replace('$', "$L")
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
    allowed: Features,
    types: Vec<Ty>,
    operators: Vec<Op>,
    constants: Vec<i64>,
    exceptions: Exceptions,
    has_tail_calls: bool,
    has_relays: bool,
    has_flags: bool,
    has_atomics: bool,
    has_recursion: bool,
    has_table_writes: bool,
    /// Whether the functions in the table leave it alone.
    spares_running_entries: bool,
    /// Whether code tests constant globals, as it does the options of a build.
    has_switches: bool,
    /// Whether some indirect calls expect a type that is almost right.
    has_near_misses: bool,
    /// Whether no function has a type that references refer to, so that they are only passed on.
    has_only_nulls: bool,
    has_stack: bool,
    balances_stack: bool,
    has_frames: bool,
    sets_stack_late: bool,
    shares_table: bool,
    hides_sign_of_zero: bool,
    failure: Option<Failure>,
    /// Where in memory the program's data starts.
    heap: usize,
    /// One in this many pieces of code that could trap goes unguarded.
    caution: usize,
    /// One in this many calls goes through the table.
    directness: usize,
    /// A bit for each signature that only code which is switched off calls through the table.
    always_direct: u64,
    /// How many functions the host calls.
    entries: usize,
    /// How often each kind of statement is chosen.
    menu: Vec<statements::Kind>,
    signatures: Vec<Signature>,
    helpers: Vec<Helper>,
    expressions: Vec<(Ty, String)>,
    statements: Vec<String>,
    /// The rest is about the current function.
    results: Vec<Ty>,
    labels: Vec<Label>,
    /// The types whose non-null local is set.
    non_null: Vec<Ty>,
    next_label: usize,
    counters: usize,
    budget: usize,
}

fn spell(keyword: &str, types: &[Ty]) -> String {
    types.iter().map(|ty| format!("({keyword} {})", ty.name())).collect()
}

pub fn generate(random: &mut Random, is_legacy: bool, terms: Terms) -> String {
    let allowed = terms.features;
    let mut has = |feature, rarity| allowed.contains(feature) && random.one_in(rarity);
    let floats = if terms.assume.fast_math { 2 } else { 6 };
    // Demotion changes function types, which references make visible.
    let references = if terms.has_stack { 2 } else { 4 };
    let mut types = vec![Ty::I32, Ty::I32, Ty::I32, Ty::I64];
    for (more, feature, rarity) in [
        (&[Ty::I64][..], Features::MVP, 3),
        (&[Ty::F32], Features::MVP, floats),
        (&[Ty::F64], Features::MVP, floats),
        (&[Ty::V128], Features::SIMD, 12),
        (&[Ty::Object], Features::GC, 4),
        (&[Ty::Callee(0), Ty::Callee(1)], Features::FUNCTION_REFERENCES, references),
    ] {
        types.extend(if has(feature, rarity) { more } else { &[] });
    }
    let exceptions = match is_legacy {
        true => Exceptions::Legacy,
        false if has(Features::EXCEPTIONS, 4) => Exceptions::TryTable,
        false => Exceptions::None,
    };
    let has_tail_calls = has(Features::TAIL_CALL, 4);
    let has_table_writes = has(Features::REFERENCE_TYPES, 6);
    let shares_table = has(Features::REFERENCE_TYPES, 6);
    let failures = [Failure::Elements, Failure::Elements, Failure::Data, Failure::Start];
    let has_frames = terms.assume.private_frames && !random.one_in(8);
    let mut program = Program {
        operators: expressions::choose_operators(random, &types, allowed),
        constants: (0..4).map(|_| random.integer(64)).collect(),
        has_relays: random.one_in(3),
        has_atomics: terms.lowers_atomics && types.contains(&Ty::Object) && random.one_in(3),
        has_flags: random.one_in(5),
        has_recursion: random.one_in(4),
        has_switches: random.one_in(3),
        has_near_misses: random.one_in(references),
        has_only_nulls: types.contains(&Ty::Callee(0)) && random.one_in(3),
        has_stack: terms.has_stack,
        balances_stack: has_frames || random.one_in(2),
        has_frames,
        sets_stack_late: terms.has_stack && random.one_in(4) && !terms.presets_stack,
        spares_running_entries: terms.unwinds,
        hides_sign_of_zero: terms.assume.fast_math,
        failure: (shares_table && random.one_in(2)).then(|| random.pick(&failures)),
        heap: if terms.assume.low_memory_unused { 0x800 } else { 0 },
        caution: if terms.assume.traps_never_happen || terms.assume.ignore_implicit_traps {
            1000
        } else {
            random.pick(&[4, 30, 1000])
        },
        directness: random.pick(&[2, 2, 3, 12, 1000]),
        always_direct: if random.one_in(2) { random.bits() } else { 0 },
        entries: random.pick(&[1, 1, 2, 3]),
        random,
        allowed,
        types,
        exceptions,
        has_tail_calls,
        has_table_writes,
        shares_table,
        menu: Vec::new(),
        signatures: Vec::new(),
        helpers: Vec::new(),
        expressions: Vec::new(),
        statements: Vec::new(),
        results: Vec::new(),
        labels: Vec::new(),
        non_null: Vec::new(),
        next_label: 0,
        counters: 0,
        budget: 0,
    };
    program.choose_menu();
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
        let most = self.random.pick(&[6, 6, 6, 10, 24]);
        let count = self.random.below(most) + if self.has_switches { 3 } else { 0 };
        self.choose_signatures(count);
        let declarations = self.declarations();
        let (mut code, mut last) = (String::new(), String::new());
        for index in 0..self.helpers.len() {
            let ty = self.helpers[index].signature;
            let is_alike = index > 0 && self.helpers[index - 1].signature == ty;
            last = match self.random.below(8) {
                0..3 if is_alike => self.near_copy(&last),
                0 | 3 | 4 => self.pure_function(self.signature_of(index)),
                _ => self.function(self.signature_of(index), false),
            };
            self.helpers[index].cost = Some(self.cost(&last));
            _ = writeln!(code, "(func $f{index} (type $sig{ty}) {last})");
        }
        for index in 0..self.entries {
            let (params, results) = (vec![Ty::I32, Ty::I32, Ty::I64], vec![Ty::I64]);
            let body = self.function(Signature { params, results }, true);
            let export = match self.shares_table && self.random.one_in(2) {
                true => String::new(),
                false => format!("(export \"{ENTRY_PREFIX}{index}\")"),
            };
            _ = writeln!(code, "(func $main{index} {export} {body})");
        }
        let linkage = self.linkage(&code);
        format!("(module\n{declarations}{code}{linkage})")
    }

    fn declarations(&mut self) -> String {
        let mut text = String::from(
            r#"(import "env" "log" (func $log (param i32) (result i32)))
            (import "env" "risky" (func $risky (param i32) (result i32)))
            "#,
        );
        if self.shares_table {
            _ = writeln!(text, r#"(import "env" "table" (table $shared {HOST_SLOTS} funcref))"#);
        }
        text += match self.random.below(8) {
            0 => "(memory 1 2)",
            1 => r#"(import "env" "memory" (memory 1 2))"#,
            _ => r#"(memory (export "memory") 1 2)"#,
        };
        text += r#"
            (global $shown (export "shown") (mut i32) (i32.const 1))
            (global $zero (export "zero") (mut i32) (i32.const 0))
            (global $hidden (mut i32) (i32.const 2))
            (global $wide (mut i64) (i64.const 3))
            (global $fixed i32 (i32.const 5))
            (global $off i32 (i32.const 0))
            (global $fuel (mut i32) (i32.const 0))
            "#;
        if self.heap > 0 {
            _ = writeln!(
                text,
                "(global $heap (export \"heap\") (mut i32) (i32.const {}))",
                self.heap
            );
        }
        if self.has_stack {
            text += &self.stack_globals();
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
        for (index, Signature { params, results }) in self.signatures.iter().enumerate() {
            let types = spell("param", params) + &spell("result", results);
            _ = writeln!(text, "(type $sig{index} (func {types}))");
        }
        let hooks = if self.types.contains(&Ty::Callee(0)) { 2 } else { 0 };
        for ty in 0..hooks {
            let first = self.constant(Ty::Callee(ty));
            _ = writeln!(text, "(global $hook{ty} (mut (ref null $sig{ty})) {first})");
        }
        if self.has_relays {
            text += &self.relays();
        }
        if self.has_frames {
            text += frames::HELPERS;
        }
        if self.has_atomics {
            text += &atomics::helpers(false);
        }
        if self.has_flags {
            text += &self.initialisers();
        }
        if !self.random.one_in(3) {
            let (first, second) = (self.heap, self.heap + 4);
            _ = writeln!(
                text,
                "(func (export \"{CALLBACK}\") (result i32)
                (i32.add (i32.load (i32.const {first})) (i32.mul (i32.load (i32.const {second})) (global.get $hidden)))
                (i32.xor (global.get $shown))
                (i32.store8 (i32.const {second}) (global.get $hidden))
                (global.set $hidden (i32.add (global.get $hidden) (i32.const 1))))"
            );
        }
        text
    }

    /// The parameters and results of a function, and the locals that are not among the parameters.
    fn header(&self, signature: &Signature) -> (String, Vec<(Ty, &'static str)>) {
        let types = Ty::ALL.into_iter().filter(|ty| self.types.contains(ty));
        let mut unset: Vec<_> =
            types.flat_map(|ty| ty.locals().iter().map(move |&name| (ty, name))).collect();
        let mut header = String::new();
        for &ty in &signature.params {
            let name = unset.iter().position(|local| local.0 == ty).map(|at| unset.remove(at).1);
            _ = write!(header, "(param {} {})", name.unwrap_or(""), ty.name());
        }
        header += &spell("result", &signature.results);
        header.extend(unset.iter().map(|(ty, name)| format!("(local {name} {})", ty.name())));
        (header, unset)
    }

    /// A function with no effects, which chance would hardly ever write.
    fn pure_function(&mut self, signature: Signature) -> String {
        let result = |&ty: &Ty| match ty {
            Ty::I32 | Ty::I64 => {
                let (op, local) = (self.random.pick(&["add", "mul", "xor"]), self.local(ty));
                format!("({}.{op} (local.get {local}) {})", ty.name(), self.constant(ty))
            }
            _ => self.constant(ty),
        };
        let body: String = signature.results.iter().map(result).collect();
        self.header(&signature).0 + &body
    }

    /// A function's signature, locals and body. Only the host calls an entry.
    fn function(&mut self, signature: Signature, is_entry: bool) -> String {
        (self.results, self.counters) = (signature.results.clone(), 0);
        // Many functions get less each, so that modules cost about the same.
        let budgets = &[3, 3, 8, 16, 40][..if self.helpers.len() > 9 && !is_entry { 3 } else { 5 }];
        self.budget = self.random.pick(&budgets[usize::from(is_entry)..]);
        let (mut header, unset) = self.header(&signature);
        let mut body = String::new();
        if is_entry {
            body += "(global.set $fuel (i32.const 0x10))\n";
            body += &self.stack_setup();
        } else if self.has_switches && self.random.one_in(2) {
            _ = writeln!(body, "(if {} (then (unreachable)))", self.switch_test());
        }
        if self.types.contains(&Ty::Object) {
            header += "(local $array (ref null $list))";
            body += "(local.set $array (array.new $list (local.get $a) (i32.const 0x4)))\n";
        }
        for (ty, name) in unset {
            let value = match ty {
                Ty::Object => "(struct.new_default $derived)".to_owned(),
                Ty::Callee(_) => self.constant(ty),
                Ty::I32 if self.random.one_in(2) => {
                    let address = format!("(i32.const {})", self.random.below(16));
                    format!("(i32.load {})", self.in_heap(&address))
                }
                _ => continue,
            };
            _ = writeln!(body, "(local.set {name} {value})");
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
        header += "(local $p i32) (local $k i32)";
        header.extend((0..self.counters).map(|index| format!("(local $n{index} i32)")));
        for ty in self.types.iter().filter(|ty| ty.is_reference()) {
            _ = write!(
                header,
                "(local {} {})",
                ty.non_null_local(),
                ty.name().replace(" null", "")
            );
        }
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
