//! Class hierarchies as compilers for GC languages write them, in folded wasm text.
//!
//! Each object starts with the number of its class and its vtable, and methods are called through both.
//! Some classes are never instantiated, some look just like their siblings, and some fields are never
//! read or written. The host only holds references, hands them back, and calls the one function that is
//! marked for it, so every module keeps the promise of `--closed-world`. Calls spend fuel, so they end.

mod code;

use std::fmt::Write;

use irtool::internal::Random;
use irtool::ir::Features;

use super::{ENTRY_PREFIX, Terms};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ty {
    Int,
    /// An object of this class or a subclass, and whether it may be null.
    Class(usize, bool),
    Box,
    Any,
    /// An array of the objects of the first class, or of bytes.
    List,
    Bytes,
    /// A function that could be the method in this slot.
    Method(usize),
}

impl Ty {
    fn name(self) -> String {
        match self {
            Ty::Int => "i32".to_owned(),
            Ty::Class(class, true) => format!("(ref null $c{class})"),
            Ty::Class(class, false) => format!("(ref $c{class})"),
            Ty::Box => "(ref $box)".to_owned(),
            Ty::Any => "eqref".to_owned(),
            Ty::List => "(ref $list)".to_owned(),
            Ty::Bytes => "(ref $bytes)".to_owned(),
            Ty::Method(slot) => format!("(ref $m{slot})"),
        }
    }
}

#[derive(Clone, Copy)]
struct Field {
    ty: Ty,
    is_mutable: bool,
    is_packed: bool,
}

#[derive(Clone, Default)]
struct Class {
    parent: Option<usize>,
    /// Those after the class number and the vtable.
    fields: Vec<Field>,
    /// For each slot, the class whose method this one has.
    methods: Vec<usize>,
    is_abstract: bool,
}

#[derive(Clone)]
struct Signature {
    params: Vec<Ty>,
    result: Ty,
}

struct Classes<'a> {
    random: &'a mut Random,
    classes: Vec<Class>,
    /// The methods, less their receivers, and the plain functions.
    slots: Vec<Signature>,
    helpers: Vec<Signature>,
    globals: Vec<Ty>,
    /// Whether all types are in one recursion group, so that any can name any other.
    is_one_group: bool,
    has_exceptions: bool,
    has_tail_calls: bool,
    /// One in this many pieces of code that could trap goes unguarded.
    caution: usize,
    /// Which kinds of expression and statement this module has, as bits. Few make for more to optimize.
    menu: u64,
    /// The locals of the current function, and how many labels it has had.
    locals: Vec<Ty>,
    labels: usize,
}

pub fn generate(random: &mut Random, terms: Terms) -> String {
    let mut has = |feature, rarity| terms.features.contains(feature) && random.one_in(rarity);
    let (has_exceptions, has_tail_calls) =
        (has(Features::EXCEPTIONS, 3), has(Features::TAIL_CALL, 4));
    let mut generator = Classes {
        is_one_group: random.one_in(2),
        caution: if terms.assume.traps_never_happen { 200 } else { random.pick(&[10, 40, 200]) },
        menu: random.bits() | if random.one_in(2) { random.bits() } else { 0 },
        random,
        has_exceptions,
        has_tail_calls,
        classes: Vec::new(),
        slots: Vec::new(),
        helpers: Vec::new(),
        globals: Vec::new(),
        locals: Vec::new(),
        labels: 0,
    };
    generator.design();
    format!("(module\n{}{}{})", generator.types(), generator.declarations(), generator.functions())
}

impl Classes<'_> {
    fn design(&mut self) {
        let (count, slots) = (2 + self.random.below(9), 1 + self.random.below(3));
        for index in 0..count {
            let parent = (index > 0).then(|| self.random.below(index));
            let mut class = parent.map_or_else(Class::default, |it| self.classes[it].clone());
            class.parent = parent;
            class.is_abstract = self.random.one_in(3);
            class.methods.resize(slots, 0);
            class.methods.iter_mut().filter(|_| self.random.one_in(2)).for_each(|it| *it = index);
            let known = if self.is_one_group { count } else { index + 1 };
            for field in class.fields.iter_mut().filter(|field| !field.is_mutable) {
                if field.ty == Ty::Any && self.random.one_in(2) {
                    field.ty = Ty::Class(self.random.below(known), true);
                }
            }
            for _ in 0..self.random.pick(&[0, 0, 1, 2, 3]) {
                let (object, method) = (self.random.below(known), self.random.below(slots));
                let ty = self.random.pick(&[
                    Ty::Int,
                    Ty::Int,
                    Ty::Class(object, true),
                    Ty::Box,
                    Ty::Any,
                    Ty::Bytes,
                    Ty::Method(method),
                ]);
                let is_packed = ty == Ty::Int && self.random.one_in(4);
                class.fields.push(Field { ty, is_mutable: self.random.one_in(2), is_packed });
            }
            self.classes.push(class);
        }
        // Every class needs an object to stand for it.
        for index in 0..count {
            self.classes[index].is_abstract &=
                self.classes.iter().any(|it| it.parent == Some(index));
        }
        self.slots = (0..slots).map(|_| self.signature(self.is_one_group)).collect();
        self.helpers = (0..self.random.below(4)).map(|_| self.signature(true)).collect();
        self.globals = (0..1 + self.random.below(3)).map(|_| self.any_type(true)).collect();
    }

    fn any_type(&mut self, may_name_classes: bool) -> Ty {
        let class = self.random.below(self.classes.len());
        let all = [
            Ty::Int,
            Ty::Int,
            Ty::Any,
            Ty::Box,
            Ty::Bytes,
            Ty::List,
            Ty::Class(0, true),
            Ty::Class(0, false),
            Ty::Class(class, true),
            Ty::Class(class, false),
        ];
        self.random.pick(&all[..if may_name_classes { all.len() } else { 5 }])
    }

    fn signature(&mut self, may_name_classes: bool) -> Signature {
        let params = (0..self.random.below(3)).map(|_| self.any_type(may_name_classes)).collect();
        Signature { params, result: self.any_type(may_name_classes) }
    }

    fn is_below(&self, class: usize, ancestor: usize) -> bool {
        std::iter::successors(Some(class), |&it| self.classes[it].parent).any(|it| it == ancestor)
    }

    /// A class that is instantiated and has the type of `ancestor`.
    fn concrete(&mut self, ancestor: usize) -> usize {
        let all = (0..self.classes.len()).filter(|&it| !self.classes[it].is_abstract);
        let fitting = Vec::from_iter(all.filter(|&it| self.is_below(it, ancestor)));
        self.random.pick(&fitting)
    }

    fn receiver(&self) -> &'static str {
        if self.is_one_group { "(ref $c0)" } else { "(ref struct)" }
    }

    fn types(&mut self) -> String {
        let mut text = String::from(
            "(type $box (struct (field i32) (field (mut i32))))\n(type $bytes (array (mut i8)))\n",
        );
        for (slot, signature) in self.slots.iter().enumerate() {
            _ = writeln!(
                text,
                "(type $m{slot} (func (param {}) {}))",
                self.receiver(),
                signature.text()
            );
        }
        let methods =
            String::from_iter((0..self.slots.len()).map(|slot| format!("(field (ref $m{slot}))")));
        _ = writeln!(text, "(type $vtable (struct {methods}))");
        for (index, class) in self.classes.iter().enumerate() {
            let parent = class.parent.map_or(String::new(), |parent| format!("$c{parent}"));
            _ = write!(
                text,
                "(type $c{index} (sub {parent} (struct (field i32) (field (ref $vtable))"
            );
            for field in &class.fields {
                let storage = if field.is_packed { "i8".to_owned() } else { field.ty.name() };
                text += &match field.is_mutable {
                    true => format!(" (field (mut {storage}))"),
                    false => format!(" (field {storage})"),
                };
            }
            text += ")))\n";
        }
        text += "(type $list (array (mut (ref null $c0))))\n";
        if self.is_one_group { format!("(rec\n{text})\n") } else { text }
    }

    fn declarations(&mut self) -> String {
        // The first function after the three imports is the one that the host calls.
        let mut text = String::from(
            r#"(import "env" "log" (func $log (param i32) (result i32)))
            (import "env" "swap" (func $swap (param externref) (result externref)))
            (import "env" "invoke" (func $invoke (param funcref i32) (result i32)))
            (@custom "binaryen.js.called" "\01\03\01\00\00")
            (tag $thrown (param (ref null $c0) i32))
            (global $fuel (mut i32) (i32.const 0))
            (global $sum (export "sum") (mut i32) (i32.const 0))
            (global $one (ref $box) (struct.new $box (i32.const 1) (i32.const 2)))
            (elem declare func $called)
            "#,
        );
        if !self.has_exceptions {
            text = text.replace("(tag $thrown (param (ref null $c0) i32))", "");
        }
        let (count, slots) = (self.classes.len(), self.slots.len());
        _ = writeln!(text, "(table $methods {} funcref)", count * slots);
        for (index, class) in self.classes.iter().enumerate() {
            let name = |slot: usize| format!("$c{}m{slot}", class.methods[slot]);
            let references =
                String::from_iter((0..slots).map(|slot| format!("(ref.func {})", name(slot))));
            _ = writeln!(
                text,
                "(global $v{index} (ref $vtable) (struct.new $vtable {references}))"
            );
            for slot in (0..slots).filter(|_| !class.is_abstract) {
                let place = slot * count + index;
                _ = writeln!(
                    text,
                    "(elem (table $methods) (i32.const {place}) func {})",
                    name(slot)
                );
            }
        }
        for index in 0..count {
            if !self.classes[index].is_abstract {
                let object = self.new_object(index, |this, ty| match ty {
                    Ty::Class(class, _) => {
                        let earlier = Some(this.concrete(class)).filter(|&it| it < index);
                        earlier.map_or("(ref.null none)".to_owned(), |it| {
                            format!("(global.get $k{it})")
                        })
                    }
                    Ty::Any => "(global.get $one)".to_owned(),
                    _ => this.constant(ty),
                });
                _ = writeln!(text, "(global $k{index} (ref $c{index}) {object})");
            }
        }
        for (index, ty) in self.globals.clone().into_iter().enumerate() {
            _ = writeln!(text, "(global $g{index} (mut {}) {})", ty.name(), self.constant(ty));
        }
        text
    }

    fn functions(&mut self) -> String {
        let number = Signature { params: vec![Ty::Int], result: Ty::Int };
        let mut text = format!("(func $called {} {})\n", number.text(), self.body(&number, None));
        for class in 0..self.classes.len() {
            for slot in 0..self.slots.len() {
                if self.classes[class].methods[slot] == class {
                    let body = self.body(&self.slots[slot].clone(), Some(class));
                    _ = writeln!(text, "(func $c{class}m{slot} (type $m{slot}) {body})");
                }
            }
        }
        for (index, signature) in self.helpers.clone().iter().enumerate() {
            _ = writeln!(
                text,
                "(func $f{index} {} {})",
                signature.text(),
                self.body(signature, None)
            );
        }
        if self.random.one_in(5) {
            // This makes a class and all that it names public.
            let class = self.random.below(self.classes.len());
            _ = writeln!(
                text,
                "(func (export \"number\") (param (ref null $c{class})) (result i32)
                (if (result i32) (ref.is_null (local.get 0)) (then (i32.const 0)) (else (struct.get $c0 0 (local.get 0)))))"
            );
        }
        let entry = Signature { params: vec![Ty::Int; 2], result: Ty::Int };
        for index in 0..1 + self.random.below(2) {
            _ = writeln!(
                text,
                "(func $run{index} {} {})
                (func (export \"{ENTRY_PREFIX}{index}\") (param i32 i32 i64) (result i64)
                (global.set $fuel (i32.const 24))
                (i64.extend_i32_u (call $run{index} (local.get 0) (local.get 1))))",
                entry.text(),
                self.body(&entry, None)
            );
        }
        text
    }
}

impl Signature {
    fn text(&self) -> String {
        let params =
            String::from_iter(self.params.iter().map(|ty| format!("(param {}) ", ty.name())));
        format!("{params}(result {})", self.result.name())
    }
}
