//! Code that leaves the stack as it was.

use std::fmt::Write;

use irtool::ir::Op;

use super::{Exceptions, Label, Program, Ty, spell};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Assign,
    Shuffle,
    Log,
    Discard,
    SetGlobal,
    Store,
    Bulk,
    Call,
    Repeat,
    Idiom,
    Exit,
    SetField,
    SetHook,
    SetTable,
    Stack,
    Frame,
    Flag,
    Atomic,
    SwitchedOff,
    Throw,
    // The rest hold other statements.
    If,
    Block,
    Loop,
    Switch,
    Cast,
    NonNull,
    Try,
}

/// The tags, and what each carries.
const TAGS: [(&str, &[Ty]); 3] = [("$e0", &[Ty::I32]), ("$e1", &[]), ("$e2", &[Ty::I32, Ty::I64])];

impl Program<'_> {
    /// Makes a list in which each kind occurs a random number of times.
    pub(super) fn choose_menu(&mut self) {
        use Kind::*;
        let mut kinds = vec![
            Assign, Assign, Shuffle, Log, Discard, SetGlobal, Store, Store, Call, Call, Call,
            Repeat, Idiom, Idiom, Exit, If, If, Block, Loop, Switch,
        ];
        for (more, is_wanted) in [
            (&[Bulk][..], self.random.one_in(4)),
            (&[Call; 6], self.random.one_in(3)),
            (&[SetField, SetField, Cast, NonNull], self.types.contains(&Ty::Object)),
            (&[SetHook, NonNull], self.types.contains(&Ty::Callee(0)) && !self.has_only_nulls),
            (&[SetTable, SetTable, Call], self.has_table_writes),
            (&[SwitchedOff, SwitchedOff, SwitchedOff, Call], self.has_switches),
            (&[Stack, Stack, Call], self.has_stack),
            (&[Frame; 6], self.has_frames),
            (&[Flag; 4], self.has_flags),
            (&[Atomic; 4], self.has_atomics),
            (&[Throw, Throw, Try, Try, Try], self.exceptions != Exceptions::None),
        ] {
            kinds.extend(if is_wanted { more } else { &[] });
        }
        self.menu = vec![Assign, Log, Idiom, Idiom];
        for kind in kinds {
            self.menu.extend([kind].repeat(self.random.pick(&[0, 1, 1, 3])));
        }
    }

    pub(super) fn sequence(&mut self, depth: usize) -> String {
        let count = self.random.pick(&[0, 1, 1, 2, 2, 3]);
        (0..count).map(|_| self.statement(depth)).collect()
    }

    pub(super) fn statement(&mut self, depth: usize) -> String {
        self.budget = self.budget.saturating_sub(1);
        let kind = self.random.pick(&self.menu);
        let code = match depth.checked_sub(1).filter(|_| self.budget > 0) {
            Some(depth) => self.nested(kind, depth),
            None => None,
        };
        let code = code.or_else(|| self.simple(kind)).unwrap_or_else(|| self.assign()) + "\n";
        if Self::is_portable(&code) {
            self.statements.push(code.clone());
        }
        code
    }

    /// Generates code inside a fresh label, and returns both.
    pub(super) fn labelled(
        &mut self,
        types: &[Ty],
        inside: impl FnOnce(&mut Self) -> String,
    ) -> (String, String) {
        let name = self.fresh_label();
        self.labels.push(Label { name: name.clone(), types: types.to_vec(), is_handler: false });
        let code = inside(self);
        self.labels.pop();
        (name, code)
    }

    pub(super) fn fresh_label(&mut self) -> String {
        self.next_label += 1;
        format!("$L{}", self.next_label)
    }

    fn assign(&mut self) -> String {
        let ty = self.any_type();
        format!("(local.set {} {})", self.local(ty), self.expression(ty, 3))
    }

    /// Takes values of these types off the stack.
    fn consume(&mut self, types: &[Ty]) -> String {
        let take = |&ty| {
            if self.random.one_in(5) {
                "(drop)".to_owned()
            } else {
                format!("(local.set {})", self.local(ty))
            }
        };
        types.iter().rev().map(take).collect()
    }

    pub(super) fn simple(&mut self, kind: Kind) -> Option<String> {
        Some(match kind {
            Kind::Shuffle => {
                let types = self.some_types(4);
                let pushed = self.expressions(&types, 1);
                let between =
                    if self.random.one_in(3) { self.simple(Kind::Store)? } else { String::new() };
                format!("(block {pushed}{between}{})", self.consume(&types))
            }
            Kind::Idiom => self.idiom(),
            Kind::Frame if self.budget > 0 => self.frame(),
            Kind::Atomic => self.atomic_access(),
            Kind::Flag => self.flag_use(),
            Kind::Log => format!("(drop (call $log {}))", self.expression(Ty::I32, 3)),
            Kind::Discard => {
                let ty = self.any_type();
                format!("(drop {})", self.expression(ty, 2))
            }
            Kind::SetGlobal => {
                let (name, ty) = self.random.pick(&[
                    ("$shown", Ty::I32),
                    ("$hidden", Ty::I32),
                    ("$wide", Ty::I64),
                ]);
                format!("(global.set {name} {})", self.expression(ty, 2))
            }
            Kind::Store => {
                let store = self.operator(|op| op.name().contains("store"));
                self.apply(store.unwrap_or(Op::I32Store), 2)
            }
            Kind::Bulk => {
                let length = format!("(i32.const {})", self.random.pick(&[0, 1, 2, 3, 4, 8, 16]));
                match self.random.below(5) {
                    0 => {
                        format!("(local.set $c (memory.grow (i32.const {})))", self.random.below(2))
                    }
                    1 | 2 => {
                        format!("(memory.copy {}{}{length})", self.address(1), self.address(1))
                    }
                    _ => format!(
                        "(memory.fill {}{}{length})",
                        self.address(1),
                        self.expression(Ty::I32, 1)
                    ),
                }
            }
            Kind::Call => {
                let callee = self.callee(|_| true)?;
                let results = self.signature_of(callee).results;
                let rest = match self.random.one_in(3) {
                    true => "(drop)".repeat(results.len()),
                    false => self.consume(&results),
                };
                format!("(block {}{rest})", self.call("call", callee, 1))
            }
            Kind::Repeat => {
                let earlier = self.statements.iter().rev().nth(self.random.below(6))?.clone();
                if self.random.one_in(3) { self.near_copy(&earlier) } else { earlier }
            }
            Kind::Exit => format!("(if {} (then {}))", self.condition(1), self.exit()),
            Kind::SetField => match self.random.below(5) {
                0 => format!("(global.set $kept {})", self.expression(Ty::Object, 1)),
                1 => format!(
                    "(array.set $list (local.get $array) {}{})",
                    self.index(),
                    self.expression(Ty::I32, 1)
                ),
                _ => format!(
                    "(struct.set $base {} {})",
                    self.random.pick(&[0, 0, 2]),
                    self.expressions(&[Ty::Object, Ty::I32], 1)
                ),
            },
            Kind::SetHook => {
                let which = self.random.below(2);
                format!("(global.set $hook{which} {})", self.expression(Ty::Callee(which), 1))
            }
            Kind::SetTable => self.table_write()?,
            // What only dead code refers to stays alive until a pass finds that out.
            Kind::SwitchedOff => {
                let usual = (self.directness, self.always_direct);
                (self.directness, self.always_direct) = (1, 0);
                let call = self.simple(Kind::Call);
                (self.directness, self.always_direct) = usual;
                format!("(if (global.get $off) (then {}))", call?)
            }
            Kind::Stack => self.stack_use(),
            Kind::Throw if self.random.one_in(2) => format!(
                "(local.set {} (call $risky {}))",
                self.local(Ty::I32),
                self.expression(Ty::I32, 1)
            ),
            Kind::Throw => format!("(if {} (then {}))", self.condition(1), self.throw()),
            _ => return None,
        })
    }

    fn throw(&mut self) -> String {
        let mut handlers = self.labels.iter().rev().filter(|label| label.is_handler);
        if let Some(handler) = handlers.nth(self.random.below(2)) {
            return format!("(rethrow {})", handler.name);
        }
        let (tag, payload) = self.random.pick(&TAGS);
        format!("(throw {tag} {})", self.expressions(payload, 1))
    }

    /// Code after which control does not go on.
    fn exit(&mut self) -> String {
        let results = self.results.clone();
        if self.random.one_in(4) && self.is_reckless() {
            return "(unreachable)".to_owned();
        }
        if self.exceptions != Exceptions::None && self.random.one_in(4) {
            return self.throw();
        }
        if !self.labels.is_empty() && !self.random.one_in(5) {
            let label = self.labels[self.random.below(self.labels.len())].clone();
            return format!("(br {} {})", label.name, self.expressions(&label.types, 1));
        }
        match self.callee(|given| given == results).filter(|_| self.has_tail_calls) {
            Some(callee) => self.call("return_call", callee, 1),
            None => format!("(return {})", self.expressions(&results, 1)),
        }
    }

    /// A sequence that sometimes ends by leaving.
    fn arm(&mut self, depth: usize) -> String {
        self.sequence(depth) + &if self.random.one_in(5) { self.exit() } else { String::new() }
    }

    fn nested(&mut self, kind: Kind, depth: usize) -> Option<String> {
        Some(match kind {
            Kind::If => {
                let (condition, then) = (self.condition(2), self.arm(depth));
                let otherwise = match self.random.below(6) {
                    0 | 1 => return Some(format!("(if {condition} (then {then}))")),
                    2 => self.near_copy(&then),
                    _ => self.arm(depth),
                };
                let [head, tail] = [(); 2].map(|()| {
                    if self.random.one_in(5) { self.statement(0) } else { String::new() }
                });
                format!("(if {condition} (then {head}{then}{tail}) (else {head}{otherwise}{tail}))")
            }
            Kind::Block => {
                let types = self.some_types(2);
                let (label, body) = self.labelled(&types, |this| {
                    let first = this.sequence(depth);
                    first
                        + &this.simple(Kind::Exit).unwrap_or_default()
                        + &this.sequence(depth)
                        + &this.expressions(&types, 1)
                });
                format!(
                    "(block (block {label} {} {body}){})",
                    spell("result", &types),
                    self.consume(&types)
                )
            }
            Kind::Loop => self.counted_loop(depth),
            Kind::Switch => self.switch(depth),
            Kind::Cast => {
                let (label, object) = (self.fresh_label(), self.expression(Ty::Object, 1));
                let branch = match self.random.below(4) {
                    0 => format!("(br_on_non_null {label} {object})"),
                    1 => format!("(block {label}n (br {label} (br_on_null {label}n {object})))"),
                    2 => format!(
                        "(local.set $q (br_on_cast {label} (ref null $base) (ref $derived) {object}))"
                    ),
                    _ => format!(
                        "(local.set $q (br_on_cast_fail {label} (ref null $base) (ref null $derived) {object}))"
                    ),
                };
                format!(
                    "(local.set $o (block {label} (result (ref null $base)) {branch}{}{}))",
                    self.sequence(depth),
                    self.expression(Ty::Object, 1)
                )
            }
            Kind::NonNull => self.non_null_scope(depth),
            Kind::Try if self.exceptions == Exceptions::Legacy => self.legacy_try(depth),
            Kind::Try => self.try_table(depth),
            _ => return None,
        })
    }

    /// Sets a local that cannot be null, which the rest of the block may then read.
    fn non_null_scope(&mut self, depth: usize) -> String {
        let references = Vec::from_iter(self.types.iter().copied().filter(|ty| ty.is_reference()));
        let ty = self.random.pick(&references);
        let (local, value) = (ty.non_null_local(), self.expression(ty, 1));
        self.non_null.push(ty);
        let body = self.statement(depth) + &self.sequence(depth);
        self.non_null.pop();
        let keep = format!("(local.set {} (local.get {local}))", self.local(ty));
        format!("(block (local.set {local} (ref.as_non_null {value})) {body}{keep})")
    }

    fn counted_loop(&mut self, depth: usize) -> String {
        let counter = format!("$n{}", self.counters);
        self.counters += 1;
        let rounds = 1 + self.random.below(4);
        let step = format!("(local.tee {counter} (i32.add (local.get {counter}) (i32.const 0x1)))");
        let name = self.fresh_label();
        let (exit, body) = self.labelled(&[], |this| {
            let exit = this.labels[this.labels.len() - 1].name.clone();
            let used = format!("(local.set {} (local.get {counter}))", this.local(Ty::I32));
            let used = if this.random.one_in(3) { &used } else { "" };
            if this.random.one_in(2) {
                let body = this.statement(depth) + &this.sequence(depth);
                return format!(
                    "{used}{body}(br_if {name} (i32.lt_u {step} (i32.const {rounds:#x})))"
                );
            }
            // With the test first, any branch may go round again.
            this.labels.push(Label { name: name.clone(), types: Vec::new(), is_handler: false });
            let body = this.statement(depth) + &this.sequence(depth);
            this.labels.pop();
            format!(
                "(br_if {exit} (i32.gt_u {step} (i32.const {rounds:#x}))){used}{body}(br {name})"
            )
        });
        format!("(block {exit} (loop {name} {body}))")
    }

    fn switch(&mut self, depth: usize) -> String {
        let outer = self.labels.len();
        for _ in 0..2 + self.random.below(3) {
            let name = self.fresh_label();
            self.labels.push(Label { name, types: Vec::new(), is_handler: false });
        }
        let plain: Vec<&str> = self
            .labels
            .iter()
            .filter(|label| label.types.is_empty())
            .map(|label| &label.name[..])
            .collect();
        let near = &plain[plain.len().saturating_sub(5)..];
        let targets: Vec<&str> =
            (0..1 + self.random.below(6)).map(|_| self.random.pick(near)).collect();
        let mut code = format!("(br_table {} ", targets.join(" "));
        code += &(self.expression(Ty::I32, 1) + ")");
        while self.labels.len() > outer {
            let label = self.labels.pop().expect("there are more than before");
            code = format!("(block {} {code}){}", label.name, self.arm(depth));
        }
        format!("(block {code})")
    }

    fn protected(&mut self, depth: usize) -> String {
        self.sequence(depth) + &self.simple(Kind::Throw).unwrap_or_default() + &self.arm(depth)
    }

    fn try_table(&mut self, depth: usize) -> String {
        let (done, code) = self.labelled(&[], |this| {
            let done = this.labels[this.labels.len() - 1].name.clone();
            let (mut clauses, mut handlers) = (String::new(), Vec::new());
            for _ in 0..1 + this.random.below(2) {
                let (label, captures) = (this.fresh_label(), this.random.one_in(3));
                let (tag, payload) =
                    if this.random.one_in(3) { ("", &[][..]) } else { this.random.pick(&TAGS) };
                let (all, reference) =
                    (if tag.is_empty() { "_all" } else { "" }, if captures { "_ref" } else { "" });
                _ = write!(clauses, "(catch{all}{reference} {tag} {label})");
                handlers.push((label, payload, captures));
            }
            let mut code = format!("(try_table {clauses} {})", this.protected(depth));
            for (label, payload, captures) in handlers {
                let results =
                    spell("result", payload) + if captures { "(result exnref)" } else { "" };
                let handler = match captures {
                    true => format!("{}(throw_ref)", this.sequence(depth)),
                    false => this.consume(payload) + &this.arm(depth),
                };
                code = format!("(block {label} {results} {code} (br {done})) {handler}");
            }
            code
        });
        format!("(block {done} {code})")
    }

    fn legacy_try(&mut self, depth: usize) -> String {
        let outer = self.random.below(self.labels.len() + 1);
        let target = self.labels.get(outer).map_or("0".to_owned(), |label| label.name.clone());
        let (label, code) = self.labelled(&[], |this| {
            let mut code = this.protected(depth);
            if this.random.one_in(4) {
                return format!("{code} delegate {target}");
            }
            this.labels.last_mut().expect("this `try` has one").is_handler = true;
            for (tag, payload) in TAGS {
                if this.random.one_in(3) {
                    code += &format!(" catch {tag} {}{}", this.consume(payload), this.arm(depth));
                }
            }
            if !this.random.one_in(3) {
                code += &format!(" catch_all {}", this.arm(depth));
            }
            code + " end"
        });
        format!("(block try {label} {code})")
    }
}
