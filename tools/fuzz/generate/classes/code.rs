//! The statements and expressions of a class hierarchy's functions.

use std::fmt::Write;

use super::{Classes, Signature, Ty};

/// The fields that every object starts with.
const HEADER: usize = 2;

impl Classes<'_> {
    /// The locals and the code of a function, which may be a method of a class.
    pub(super) fn body(&mut self, signature: &Signature, class: Option<usize>) -> String {
        // A receiver is only read through the local that holds it cast.
        self.locals = class.map(|_| Ty::Method(usize::MAX)).into_iter().collect();
        self.locals.extend(&signature.params);
        let (mut locals, mut code) = (String::new(), String::new());
        for _ in 0..1 + self.random.below(3) {
            let ty = self.any_type(true);
            _ = writeln!(code, "(local.set {} {})", self.locals.len(), self.leaf(ty));
            self.declare(ty, &mut locals);
        }
        if let Some(class) = class {
            let ty = Ty::Class(class, false);
            let cast = self.narrow("(local.get 0)", "structref", ty);
            _ = writeln!(code, "(local.set {} {cast})", self.locals.len());
            self.declare(ty, &mut locals);
        }
        _ = writeln!(
            code,
            "(if (i32.eqz (global.get $fuel)) (then (return {})))
            (global.set $fuel (i32.sub (global.get $fuel) (i32.const 1)))",
            self.leaf(signature.result)
        );
        for _ in 0..self.random.below(if class.is_some() { 3 } else { 8 }) {
            code += &self.statement(2);
        }
        let result = self.expression(signature.result, 2);
        let is_call =
            ["(call $f", "(call_ref", "(call_indirect"].iter().any(|it| result.starts_with(it));
        let result = if is_call && self.has_tail_calls {
            result.replacen('(', "(return_", 1)
        } else {
            result
        };
        format!("{locals} (local $this (ref null $c0))\n{code}{result}")
    }

    fn declare(&mut self, ty: Ty, locals: &mut String) {
        _ = write!(locals, "(local {})", ty.name());
        self.locals.push(ty);
    }

    fn fits(&self, narrow: Ty, wide: Ty) -> bool {
        match (narrow, wide) {
            (Ty::Class(a, is_nullable), Ty::Class(b, takes_null)) => {
                self.is_below(a, b) && is_nullable <= takes_null
            }
            (Ty::Int | Ty::Method(_), Ty::Any) => false,
            _ => narrow == wide || wide == Ty::Any,
        }
    }

    /// The position of one of `types` that fits `wanted`.
    fn choose(&mut self, types: Vec<Ty>, wanted: Ty) -> Option<usize> {
        let fitting = Vec::from_iter((0..types.len()).filter(|&at| self.fits(types[at], wanted)));
        (!fitting.is_empty()).then(|| self.random.pick(&fitting))
    }

    /// One of `count` kinds of code, if this module has that kind. They are on the menu from bit `first` on.
    fn kind(&mut self, first: usize, count: usize) -> Option<usize> {
        Some(self.random.below(count)).filter(|kind| self.menu >> (first + kind) & 1 == 1)
    }

    pub(super) fn new_object(
        &mut self,
        class: usize,
        mut value: impl FnMut(&mut Self, Ty) -> String,
    ) -> String {
        let fields = self.classes[class].fields.clone();
        let fields = String::from_iter(fields.iter().map(|field| value(self, field.ty)));
        format!("(struct.new $c{class} (i32.const {class}) (global.get $v{class}) {fields})")
    }

    /// A constant expression.
    pub(super) fn constant(&mut self, ty: Ty) -> String {
        match ty {
            Ty::Int => format!("(i32.const {})", self.random.pick(&[0, 0, 1, 1, 7, 200, -3])),
            Ty::Class(_, true) | Ty::Any if self.random.one_in(4) => "(ref.null none)".to_owned(),
            Ty::Class(class, _) => format!("(global.get $k{})", self.concrete(class)),
            Ty::Box if self.random.one_in(2) => "(global.get $one)".to_owned(),
            Ty::Box => format!("(struct.new $box {} (i32.const 0))", self.constant(Ty::Int)),
            Ty::Any if self.random.one_in(3) => format!("(ref.i31 {})", self.constant(Ty::Int)),
            Ty::Any => self.constant(Ty::Class(0, false)),
            Ty::List => format!(
                "(array.new_fixed $list 2 {} {})",
                self.constant(Ty::Class(0, true)),
                self.constant(Ty::Class(0, true))
            ),
            Ty::Bytes => format!("(array.new $bytes {} (i32.const 2))", self.constant(Ty::Int)),
            Ty::Method(slot) => {
                let class = self.random.below(self.classes.len());
                format!("(ref.func $c{}m{slot})", self.classes[class].methods[slot])
            }
        }
    }

    fn leaf(&mut self, ty: Ty) -> String {
        match (self.choose(self.locals.clone(), ty), self.choose(self.globals.clone(), ty)) {
            (Some(local), _) if !self.random.one_in(3) => format!("(local.get {local})"),
            (_, Some(global)) if self.random.one_in(2) => format!("(global.get $g{global})"),
            _ => self.constant(ty),
        }
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$l{}", self.labels)
    }

    /// `value` as a `ty`, or another value if it is not one.
    fn narrow(&mut self, value: &str, from: &str, ty: Ty) -> String {
        let (to, label) = (ty.name(), self.label());
        match self.random.one_in(self.caution) {
            true => format!("(ref.cast {to} {value})"),
            false => format!(
                "(block {label} (result {to}) (drop (br_on_cast {label} {from} {to} {value})) {})",
                self.leaf(ty)
            ),
        }
    }

    fn object(&mut self, class: usize, depth: u32) -> String {
        let is_nullable = self.random.one_in(self.caution);
        self.expression(Ty::Class(class, is_nullable), depth)
    }

    fn arguments(&mut self, signature: Signature, depth: u32) -> String {
        signature.params.iter().map(|&ty| self.expression(ty, depth)).collect()
    }

    fn expression(&mut self, ty: Ty, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        (0..4).find_map(|_| self.compound(ty, depth)).unwrap_or_else(|| self.leaf(ty))
    }

    fn compound(&mut self, ty: Ty, depth: u32) -> Option<String> {
        let (class, name) = (self.random.below(self.classes.len()), ty.name());
        let results =
            |signatures: &[Signature]| Vec::from_iter(signatures.iter().map(|it| it.result));
        Some(match (self.kind(0, 18)?, ty) {
            (0..3, _) => {
                let fields = self.classes[class].fields.clone();
                let index = self.choose(fields.iter().map(|field| field.ty).collect(), ty)?;
                let suffix =
                    if fields[index].is_packed { self.random.pick(&["_s", "_u"]) } else { "" };
                format!(
                    "(struct.get{suffix} $c{class} {} {})",
                    HEADER + index,
                    self.object(class, depth)
                )
            }
            (kind @ 3..6, _) => {
                let slot = self.choose(results(&self.slots), ty)?;
                let receiver =
                    format!("(ref.as_non_null (local.tee $this {}))", self.object(class, depth));
                // The arguments must leave `$this` alone.
                let args = self.arguments(self.slots[slot].clone(), 0);
                match kind {
                    3 => format!(
                        "(call_ref $m{slot} {receiver} {args} (struct.get $vtable {slot} (struct.get $c0 1 (local.get $this))))"
                    ),
                    4 => {
                        let expected = if self.random.one_in(self.caution) { 0 } else { slot };
                        let index = format!(
                            "(i32.add (struct.get $c0 0 (local.get $this)) (i32.const {}))",
                            expected * self.classes.len()
                        );
                        format!(
                            "(call_indirect $methods (type $m{slot}) {receiver} {args} {index})"
                        )
                    }
                    _ => format!(
                        "(call_ref $m{slot} {receiver} {args} {})",
                        self.expression(Ty::Method(slot), depth)
                    ),
                }
            }
            (6, _) => {
                let helper = self.choose(results(&self.helpers), ty)?;
                format!("(call $f{helper} {})", self.arguments(self.helpers[helper].clone(), depth))
            }
            (7, _) => {
                let [test, yes, no] = [Ty::Int, ty, ty].map(|ty| self.expression(ty, depth));
                match self.random.one_in(2) {
                    true => format!("(select (result {name}) {yes} {no} {test})"),
                    false => format!("(if (result {name}) {test} (then {yes}) (else {no}))"),
                }
            }
            (8 | 9, Ty::Class(class, _)) => {
                let class = self.concrete(class);
                self.new_object(class, |this, ty| this.expression(ty, depth))
            }
            (10 | 11, Ty::Class(..) | Ty::Box | Ty::List | Ty::Bytes) => {
                let value =
                    self.expression(Ty::Any, depth + u32::from(depth == 0 && class % 2 == 0));
                self.narrow(&value, "eqref", ty)
            }
            (12, Ty::Class(0, true) | Ty::Any) => {
                format!("(array.get $list {} {})", self.expression(Ty::List, depth), self.index())
            }
            (13, Ty::Any) => {
                let given = self.expression(Ty::Any, depth);
                format!(
                    "(ref.cast eqref (any.convert_extern (call $swap (extern.convert_any {given}))))"
                )
            }
            (14, Ty::Class(class, false)) => {
                let (done, null, value) =
                    (self.label(), self.label(), self.expression(Ty::Class(class, true), depth));
                format!(
                    "(block {done} (result {name}) (block {null} (br {done} (br_on_null {null} {value}))) {})",
                    self.leaf(ty)
                )
            }
            (15, Ty::Box) => format!(
                "(struct.new $box {} {})",
                self.expression(Ty::Int, depth),
                self.leaf(Ty::Int)
            ),
            (15, Ty::List) => format!(
                "(array.new $list {} (i32.const 2))",
                self.expression(Ty::Class(0, true), depth)
            ),
            (16, Ty::List) => "(array.new_default $list (i32.const 3))".to_owned(),
            (_, Ty::Any) => {
                let narrower = Some(self.any_type(true)).filter(|&ty| ty != Ty::Int)?;
                self.expression(narrower, depth)
            }
            (_, Ty::Int) => self.number(class, depth)?,
            _ => return None,
        })
    }

    fn index(&mut self) -> String {
        format!("(i32.and {} (i32.const 1))", self.leaf(Ty::Int))
    }

    fn number(&mut self, class: usize, depth: u32) -> Option<String> {
        let (kind, is_nullable) = (self.kind(20, 12)?, self.random.one_in(4));
        let mut operand = |ty| self.expression(ty, depth);
        Some(match kind {
            0 | 1 => {
                format!("(ref.test {} {})", Ty::Class(class, is_nullable).name(), operand(Ty::Any))
            }
            2 => format!("(ref.is_null {})", operand(Ty::Class(class, true))),
            3 => format!("(ref.eq {} {})", operand(Ty::Any), operand(Ty::Class(class, true))),
            4 => format!("(struct.get $c0 0 {})", operand(Ty::Class(class, false))),
            5 => format!("(struct.get $box {} {})", class % 2, operand(Ty::Box)),
            6 => format!("(array.get_s $bytes {} (i32.const {}))", operand(Ty::Bytes), class % 2),
            7 => format!("(array.len {})", operand(Ty::List)),
            8 => format!("(call $invoke (ref.func $called) {})", operand(Ty::Int)),
            9 => format!(
                "(ref.test (ref {}) {})",
                ["i31", "struct", "array", "$box"][class % 4],
                operand(Ty::Any)
            ),
            _ => format!(
                "(i32.{} {} {})",
                ["add", "lt_u", "eq", "xor"][class % 4],
                operand(Ty::Int),
                operand(Ty::Int)
            ),
        })
    }

    fn statement(&mut self, depth: u32) -> String {
        let observe = |this: &mut Self| {
            let value = this.expression(Ty::Int, 3);
            format!(
                "(global.set $sum (i32.add {value} (i32.mul (global.get $sum) (i32.const 31))))"
            )
        };
        self.effect(depth).unwrap_or_else(|| observe(self)) + "\n"
    }

    fn effect(&mut self, depth: u32) -> Option<String> {
        let class = self.random.below(self.classes.len());
        Some(match self.kind(34, 14)? {
            0..3 => {
                let fields = &self.classes[class].fields;
                let index = self.random.below(fields.len().max(1));
                let field = *fields.get(index).filter(|field| field.is_mutable)?;
                let (object, value) = (self.object(class, 1), self.expression(field.ty, 2));
                format!("(struct.set $c{class} {} {object} {value})", HEADER + index)
            }
            3 => {
                let global = self.random.below(self.globals.len());
                format!("(global.set $g{global} {})", self.expression(self.globals[global], 2))
            }
            4 | 5 => {
                let local = self.locals.len() - 1 - self.random.below(self.locals.len().min(2));
                let ty = Some(self.locals[local]).filter(|ty| !matches!(ty, Ty::Method(_)))?;
                format!("(local.set {local} {})", self.expression(ty, 2))
            }
            6 => {
                let [list, value] = [Ty::List, Ty::Class(0, true)].map(|ty| self.expression(ty, 1));
                format!("(array.set $list {list} {} {value})", self.index())
            }
            7 => {
                let [to, from] = [Ty::List; 2].map(|ty| self.expression(ty, 1));
                format!(
                    "(array.copy $list $list {to} (i32.const 0) {from} (i32.const 1) (i32.const 1))"
                )
            }
            8 => {
                let [bytes, value] = [Ty::Bytes, Ty::Int].map(|ty| self.expression(ty, 1));
                format!("(array.fill $bytes {bytes} (i32.const 0) {value} (i32.const 1))")
            }
            9 => format!(
                "(struct.set $box 1 {} {})",
                self.expression(Ty::Box, 1),
                self.expression(Ty::Int, 1)
            ),
            10 => format!("(drop (call $log {}))", self.expression(Ty::Int, 2)),
            11 if depth > 0 => {
                format!("(if {} (then {}))", self.expression(Ty::Int, 2), self.statement(depth - 1))
            }
            12 if depth > 0 => {
                let (again, body) = (self.label(), self.statement(depth - 1));
                format!(
                    "(loop {again} {body} (if (i32.gt_u (global.get $fuel) (i32.const 16)) (then
                    (global.set $fuel (i32.sub (global.get $fuel) (i32.const 3))) (br {again}))))"
                )
            }
            13 if depth > 0 && self.has_exceptions => {
                let (caught, done, body) = (self.label(), self.label(), self.statement(depth - 1));
                let [test, object, number] =
                    [Ty::Int, Ty::Class(0, true), Ty::Int].map(|ty| self.expression(ty, 1));
                format!(
                    "(block {done} (block {caught} (result (ref null $c0) i32)
                    (try_table (catch $thrown {caught}) {body} (if {test} (then (throw $thrown {object} {number})))) (br {done}))
                    (drop (call $log)) (drop (call $log (ref.test (ref $c{class})))))"
                )
            }
            _ => return None,
        })
    }
}
