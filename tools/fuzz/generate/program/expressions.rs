//! Code that leaves one value.

use irtool::internal::Random;
use irtool::ir::{Effects, Features, ImmKind, Op};

use super::idioms::COMPARISONS;
use super::{Program, Ty, spell};

/// A random subset of the numeric operators and memory accesses whose types are all in `types`.
pub fn choose_operators(random: &mut Random, types: &[Ty], allowed: Features) -> Vec<Op> {
    let fits = |op: &Op| {
        let Some(signature) = op.signature() else { return false };
        let mut operands = signature.params.iter().chain(signature.results);
        let is_float_vector = op.name().starts_with("f32x4") || op.name().starts_with("f64x2");
        operands.all(|&operand| types.contains(&Ty::of(operand)))
            && (signature.results.len() == 1 || op.access_size().is_some())
            && matches!(op.imm_kind(), ImmKind::None | ImmKind::Lane(_) | ImmKind::MemArg(_))
            && !matches!(op.feature(), Features::RELAXED_SIMD | Features::THREADS)
            && allowed.contains(op.feature())
            && !is_float_vector
    };
    let all: Vec<Op> = Op::ALL.iter().copied().filter(fits).collect();
    let common = [
        Op::I32Add,
        Op::I32Sub,
        Op::I32And,
        Op::I32Eqz,
        Op::I32Shl,
        Op::I32ShrU,
        Op::I32Load,
        Op::I32Store,
    ];
    let mut chosen: Vec<Op> = common.into_iter().filter(|_| random.one_in(2)).collect();
    chosen.extend((0..random.pick(&[4, 8, 16, 40])).map(|_| random.pick(&all)));
    chosen
}

impl Program<'_> {
    pub(super) fn expression(&mut self, ty: Ty, depth: usize) -> String {
        if depth == 0 || self.budget == 0 || self.random.one_in(5) {
            return self.leaf(ty);
        }
        self.budget -= 1;
        if self.random.one_in(6) {
            let mut earlier = self.expressions.iter().rev().filter(|known| known.0 == ty);
            if let Some((_, code)) = earlier.nth(self.random.below(4)) {
                return code.clone();
            }
        }
        let code = self.compound(ty, depth - 1).unwrap_or_else(|| self.leaf(ty));
        if Self::is_portable(&code) {
            self.expressions.push((ty, code.clone()));
        }
        code
    }

    pub(super) fn expressions(&mut self, types: &[Ty], depth: usize) -> String {
        types.iter().map(|&ty| self.expression(ty, depth)).collect()
    }

    /// An `i32` that is often zero. Many compare a local with a constant, as facts about ranges need.
    pub(super) fn condition(&mut self, depth: usize) -> String {
        let ty = self.random.pick(&[Ty::I32, Ty::I32, Ty::I32, Ty::I64]);
        let test = self.random.pick(&COMPARISONS);
        match self.random.below(8) {
            5 | 6 if self.has_switches => self.switch_test(),
            0 | 1 => self.expression(Ty::I32, depth),
            2 => format!("(i32.eqz {})", self.condition(depth)),
            3 => format!("(i32.and {} (i32.const 1))", self.expression(Ty::I32, depth)),
            4 if depth > 0 => {
                let join = self.random.pick(&["and", "or"]);
                format!("(i32.{join} {}{})", self.condition(depth - 1), self.condition(depth - 1))
            }
            _ => format!("({}.{test} {}{})", ty.name(), self.expression(ty, depth), self.leaf(ty)),
        }
    }

    /// A condition that is constant, which a pass must first find out.
    pub(super) fn switch_test(&mut self) -> String {
        self.random.pick(&["(global.get $off)", "(i32.eqz (global.get $off))"]).to_owned()
    }

    pub(super) fn local(&mut self, ty: Ty) -> &'static str {
        let locals = ty.locals();
        locals[self.random.below(locals.len()).min(self.random.below(locals.len() + 1))]
    }

    fn leaf(&mut self, ty: Ty) -> String {
        match (self.random.below(12), ty) {
            (0, Ty::I32) => {
                format!("(global.get {})", self.random.pick(&["$shown", "$hidden", "$fixed"]))
            }
            (0, Ty::I64) => "(global.get $wide)".to_owned(),
            (0 | 1, Ty::Object) => "(global.get $kept)".to_owned(),
            (0 | 1, Ty::Callee(which)) => format!("(global.get $hook{which})"),
            (4..9, _) if self.non_null.contains(&ty) => {
                format!("(local.get {})", ty.non_null_local())
            }
            (0..4, _) => self.constant(ty),
            _ => format!("(local.get {})", self.local(ty)),
        }
    }

    pub(super) fn constant(&mut self, ty: Ty) -> String {
        let width = if ty == Ty::I32 { 32 } else { 64 };
        let number = match self.random.below(4) {
            0 => self.random.pick(&self.constants),
            1 => self.random.pick(&[0, 1, 8, 16, 24, width - 1, width, 255, -1]),
            _ => self.random.integer(width as u32),
        };
        match ty {
            Ty::I32 => format!("(i32.const {})", number as i32),
            Ty::I64 => format!("(i64.const {number})"),
            Ty::F32 => format!("(f32.const {:?})", self.random.float() as f32).to_lowercase(),
            Ty::F64 => format!("(f64.const {:?})", self.random.float()).to_lowercase(),
            Ty::V128 => format!("(v128.const i64x2 {number} {})", self.random.pick(&[0, number])),
            Ty::Object if self.is_reckless() => "(ref.null $base)".to_owned(),
            Ty::Object => "(struct.new_default $base)".to_owned(),
            Ty::Callee(which) if self.has_only_nulls || self.is_reckless() => {
                format!("(ref.null $sig{which})")
            }
            Ty::Callee(which) => format!("(ref.func $f{})", self.helper_of_type(which)),
        }
    }

    pub(super) fn is_reckless(&mut self) -> bool {
        self.random.one_in(self.caution)
    }

    fn compound(&mut self, ty: Ty, depth: usize) -> Option<String> {
        let result = spell("result", &[ty]);
        Some(match self.random.below(32) {
            0 | 1 => format!("(local.tee {} {})", self.local(ty), self.expression(ty, depth)),
            2 | 3 => format!(
                "(select {} {}{})",
                if ty.is_reference() { &result } else { "" },
                self.expressions(&[ty, ty], depth),
                self.condition(depth)
            ),
            4 => {
                let condition = self.condition(depth);
                format!(
                    "(if {result} {condition} (then {}) (else {}))",
                    self.expression(ty, depth),
                    self.expression(ty, depth)
                )
            }
            5 => {
                let (label, body) = self.labelled(&[ty], |this| {
                    this.sequence(depth.min(1)) + &this.expression(ty, depth)
                });
                format!("(block {label} {result} {body})")
            }
            6 | 7 => {
                let callee = self.callee(|results| results == [ty])?;
                self.call("call", callee, depth)
            }
            8 if ty == Ty::I32 => format!("(call $log {})", self.expression(ty, depth)),
            9 | 10 if ty == Ty::I32 => self.condition(depth),
            11 => {
                let label =
                    self.labels.iter().rev().find(|label| label.types == [ty])?.name.clone();
                format!("(br_if {label} {}{})", self.expression(ty, depth), self.condition(depth))
            }
            12..20 if ty == Ty::I32 && self.types.contains(&Ty::Object) => self.object_query(depth),
            _ if ty == Ty::Object => self.object(depth),
            _ if let Ty::Callee(which) = ty => self.reference(which, depth),
            _ => {
                let gives = |op: &Op| {
                    op.signature()
                        .is_some_and(|s| s.results.first().map(|&r| Ty::of(r)) == Some(ty))
                };
                let op = self.operator(gives)?;
                self.apply(op, depth)
            }
        })
    }

    pub(super) fn operator(&mut self, is_wanted: impl Fn(&Op) -> bool) -> Option<Op> {
        let fitting: Vec<Op> = self.operators.iter().copied().filter(is_wanted).collect();
        (!fitting.is_empty()).then(|| self.random.pick(&fitting))
    }

    pub(super) fn apply(&mut self, op: Op, depth: usize) -> String {
        let params = op.signature().expect("only such operators are chosen").params;
        let mut code = format!("({op} ");
        match op.imm_kind() {
            ImmKind::Lane(lanes) => code += &format!("{} ", self.random.below(lanes.into())),
            ImmKind::MemArg(_) => {
                code += &format!("offset={} ", self.random.pick(&[0, 0, 0, 4, 4, 8, 1, 2]))
            }
            _ => {}
        }
        let shows_bits =
            ["reinterpret", "copysign", "store"].iter().any(|part| op.name().contains(part));
        let hides_zero = self.hides_sign_of_zero && (shows_bits || op.name().ends_with("div"));
        let mut previous = String::new();
        for (position, &param) in params.iter().enumerate() {
            let ty = Ty::of(param);
            let mut operand = match position {
                0 if op.access_size().is_some() => self.address(depth),
                1 if params[0] == param
                    && self.random.one_in(10)
                    && Self::is_portable(&previous) =>
                {
                    previous
                }
                1 if self.random.one_in(2) => self.constant(ty),
                _ => self.expression(ty, depth),
            };
            let name = ty.name();
            let is_integer = matches!(ty, Ty::I32 | Ty::I64);
            let is_constant =
                operand.starts_with(&format!("({name}.const")) && !operand.ends_with(" 0)");
            let may_trap = op.effects() == Effects::TRAP && position + 1 == params.len();
            if matches!(ty, Ty::F32 | Ty::F64) && (shows_bits || may_trap && !self.is_reckless()) {
                let local = ty.locals()[0];
                let limit = if may_trap { "100" } else { "inf" };
                let is_fine =
                    format!("({name}.le ({name}.abs (local.get {local})) ({name}.const {limit}))");
                operand =
                    format!("(select (local.tee {local} {operand}) ({name}.const 7) {is_fine})");
            } else if may_trap && is_integer && !is_constant && !self.is_reckless() {
                operand = format!("({name}.or {operand} ({name}.const 0x1))");
            }
            if matches!(ty, Ty::F32 | Ty::F64) && hides_zero {
                let local = ty.locals()[0];
                let is_fine = format!("({name}.ne (local.get {local}) ({name}.const 0))");
                operand =
                    format!("(select (local.tee {local} {operand}) ({name}.const 9) {is_fine})");
            }
            code += &operand;
            previous = operand;
        }
        code + ")"
    }

    fn object(&mut self, depth: usize) -> String {
        let fields = [Ty::I32, Ty::I32, Ty::I32, Ty::I64];
        match self.random.below(6) {
            0 => format!("(ref.as_non_null {})", self.expression(Ty::Object, depth)),
            1 if self.is_reckless() => {
                format!("(ref.cast (ref null $derived) {})", self.expression(Ty::Object, depth))
            }
            1 => format!("(ref.cast (ref $base) {})", self.expression(Ty::Object, depth)),
            2 | 3 => format!("(struct.new $derived {})", self.expressions(&fields, depth)),
            _ => format!("(struct.new $base {})", self.expressions(&fields[..3], depth)),
        }
    }

    fn object_query(&mut self, depth: usize) -> String {
        let object = self.expression(Ty::Object, depth);
        match self.random.below(11) {
            0 => format!("(ref.is_null {object})"),
            1 => format!("(ref.eq {object}{})", self.expression(Ty::Object, depth)),
            2 => format!(
                "(ref.test {} {object})",
                self.random.pick(&[
                    "(ref $derived)",
                    "(ref null $derived)",
                    "(ref $base)",
                    "i31ref"
                ])
            ),
            3 => format!("(struct.get_{} $base 2 {object})", self.random.pick(&["s", "u"])),
            4 => format!(
                "(i31.get_{} (ref.i31 {}))",
                self.random.pick(&["s", "u"]),
                self.expression(Ty::I32, depth)
            ),
            5 => format!("(array.get $list (local.get $array) {})", self.index()),
            6 => "(array.len (local.get $array))".to_owned(),
            _ => format!("(struct.get $base {} {object})", self.random.pick(&[0, 0, 1])),
        }
    }

    pub(super) fn index(&mut self) -> String {
        match self.random.below(3) {
            0 if self.is_reckless() => self.leaf(Ty::I32),
            0 => format!("(i32.and {} (i32.const 0x3))", self.leaf(Ty::I32)),
            _ => format!("(i32.const {:#x})", self.random.below(2)),
        }
    }
}
