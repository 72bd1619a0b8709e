//! Null checks, casts, tests and comparisons of references, and the branches on them.
//!
//! Facts may know a narrower type than a value is declared with. They decide what a check does, but
//! only the declared type says whether a value can stand in for the check's result. A check moves
//! down to its user only within an epoch, where nothing could tell that it trapped later.

use super::engine::{Cut, Engine};
use crate::analysis::facts::CastOutcome;
use crate::ir::{Block, Const, Edge, Features, Imm, Op, RefType, Type, Value};
use crate::passes::Changed;

impl Engine<'_> {
    /// Simplifies an instruction whose operand types are not fixed.
    #[inline]
    pub fn simplify_reference_user(&mut self, inst: Value, op: Op) -> bool {
        if !self.module.features.contains(Features::REFERENCE_TYPES) {
            return false;
        }
        let simplified = match (op, self.func.imm(inst), self.func.args(inst)) {
            (Op::RefIsNull, _, &[input]) => self.simplify_is_null(inst, input),
            (Op::RefAsNonNull, _, &[input]) => self.simplify_null_check(inst, input),
            (Op::RefEq, _, &[a, b]) => self.simplify_ref_eq(inst, a, b),
            (Op::RefTest, Imm::Ref(to), &[input]) => self.simplify_test(inst, input, to),
            (Op::RefCast, Imm::Ref(to), &[input]) => self.simplify_cast(inst, input, to),
            (Op::AnyConvertExtern | Op::ExternConvertAny, _, &[input]) => {
                self.undo_conversion(inst, input)
            }
            (Op::BrOnNull | Op::BrOnCast, imm, &[input]) => self.decide_branch(input, imm),
            (Op::Call | Op::Return, ..) => false,
            _ => self.simplify_object_user(inst, op),
        };
        simplified || self.settings.assume.traps_never_happen && self.skip_checks(inst, op)
    }

    fn replace_by_truth(&mut self, inst: Value, holds: bool) -> bool {
        let constant = self.int_constant(Type::I32, holds.into());
        self.replace(inst, constant);
        true
    }

    /// Notes that `inst` always traps. That is not a rewrite yet, so this returns `false`.
    pub fn traps(&mut self, inst: Value) -> bool {
        self.cut(self.block, Cut::Trap(inst));
        false
    }

    pub fn is_null(&self, value: Value) -> bool {
        self.reference(value).heap.is_bottom()
    }

    pub fn is_declared_within(&self, value: Value, ty: Type) -> bool {
        self.module.types.is_subtype(self.func.ty(value), ty)
    }

    /// Makes `value` fit for the users of a `ty`, if it is or if it merges values that are.
    fn declare_within(&mut self, value: Value, ty: Type) -> bool {
        if self.is_declared_within(value, ty) {
            return true;
        }
        let Some(inputs) = self.merged_values(value) else { return false };
        let fits = inputs.iter().all(|&input| input == value || self.is_declared_within(input, ty));
        if let (true, Some(a), Some(b)) = (fits, self.func.ty(value).reference(), ty.reference()) {
            self.func.set_type(value, self.module.types.meet(a, b).into());
        }
        fits
    }

    /// The values that a `select` or a block parameter chooses among, if they are few.
    pub fn merged_values(&self, value: Value) -> Option<Vec<Value>> {
        const FEW: usize = 16;
        match self.func.op(value) {
            Op::Select => Some(self.func.args(value)[..2].to_vec()),
            Op::Param => {
                let home = self.notes[value].home;
                let (params, incoming) = (&self.func[home].params, self.cfg.incoming(home));
                let index = params.iter().take(FEW).position(|&param| param == value)?;
                let args = incoming.iter().map(|edge| edge.get(self.func).args[index]);
                let is_few = (1..=FEW).contains(&incoming.len());
                is_few.then(|| args.map(|arg| self.func.resolve(arg)).collect())
            }
            _ => None,
        }
    }

    /// The input of `value`, if that is a check that gives back what it was given.
    fn checked(&self, value: Value) -> Option<Value> {
        self.func.op(value).is_check().then(|| self.func.args(value)[0])
    }

    /// The same reference before a few checks.
    pub fn unchecked(&self, value: Value) -> Value {
        let chain = std::iter::successors(Some(value), |&value| self.checked(value));
        chain.take(8).last().unwrap_or(value)
    }

    /// Whether the trap of `check` can be left to its one user, where the sweep is now.
    pub fn can_absorb(&self, check: Value) -> bool {
        self.has_one_use(check) && self.is_current(check)
    }

    /// Makes `inst` take the input of its operand, a check that it now performs itself.
    pub fn absorb(&mut self, inst: Value, index: usize) -> bool {
        let check = self.func.args(inst)[index];
        self.set_operand(inst, index, self.func.args(check)[0]);
        self.erase(check);
        true
    }

    fn simplify_is_null(&mut self, inst: Value, input: Value) -> bool {
        let known = self.reference(input);
        (!known.nullable || known.heap.is_bottom()) && self.replace_by_truth(inst, known.nullable)
    }

    fn simplify_null_check(&mut self, inst: Value, input: Value) -> bool {
        if self.is_null(input) {
            return self.traps(inst);
        }
        // A cast costs the same whether or not it lets null through.
        if let (Op::RefCast | Op::RefCastDescEq, Imm::Ref(to)) =
            (self.func.op(input), self.func.imm(input))
            && self.is_current(input)
        {
            self.retarget(input, to.heap.non_null());
        }
        if !self.reference(input).nullable && self.declare_within(input, self.func.ty(inst)) {
            self.replace(inst, input);
            return true;
        }
        self.drop_null_choice(inst, 0)
    }

    /// Changes the target of a cast, and its type along with it.
    pub fn retarget(&mut self, cast: Value, to: RefType) -> bool {
        self.func.set_imm(cast, Imm::Ref(to));
        self.func.set_type(cast, to.into());
        self.facts.define(self.module, self.func, cast);
        self.changed |= Changed::VALUES;
        true
    }

    fn simplify_ref_eq(&mut self, inst: Value, a: Value, b: Value) -> bool {
        let [bare_a, bare_b] = [a, b].map(|value| self.unchecked(value));
        let small_int = |value| {
            let is_i31 = self.func.op(value) == Op::RefI31;
            is_i31.then(|| self.func.as_i32(self.func.args(value)[0])).flatten()
        };
        let overlap = self.module.types.meet(self.reference(a), self.reference(b));
        if self.same(bare_a, bare_b) {
            self.replace_by_truth(inst, true)
        } else if let (Some(a), Some(b)) = (small_int(bare_a), small_int(bare_b)) {
            self.replace_by_truth(inst, (a ^ b) << 1 == 0)
        } else if overlap.heap.is_bottom() && !overlap.nullable {
            self.replace_by_truth(inst, false)
        } else if self.is_null(a) || self.is_null(b) {
            self.redefine(inst, Op::RefIsNull, &[if self.is_null(b) { a } else { b }], Imm::None);
            true
        } else {
            false
        }
    }

    fn simplify_test(&mut self, inst: Value, input: Value, to: RefType) -> bool {
        let known = self.reference(input);
        match CastOutcome::of(self.module, known, to) {
            CastOutcome::Always => return self.replace_by_truth(inst, true),
            CastOutcome::Never => return self.replace_by_truth(inst, false),
            CastOutcome::IfNull => self.redefine(inst, Op::RefIsNull, &[input], Imm::None),
            CastOutcome::IfNonNull => {
                let is_null = self.emit(Op::RefIsNull, &[input], Imm::None, Type::I32);
                self.redefine(inst, Op::I32Eqz, &[is_null], Imm::None);
            }
            CastOutcome::Unknown if to.nullable && !known.nullable => {
                self.func.set_imm(inst, Imm::Ref(to.heap.non_null()));
            }
            CastOutcome::Unknown => return false,
        }
        true
    }

    fn simplify_cast(&mut self, inst: Value, input: Value, to: RefType) -> bool {
        let (known, ty) = (self.reference(input), self.func.ty(inst));
        let tight = self.module.types.meet(known, to);
        match CastOutcome::of(self.module, known, to) {
            CastOutcome::Never => return self.traps(inst),
            CastOutcome::Always if self.declare_within(input, ty) => self.replace(inst, input),
            CastOutcome::IfNonNull if self.declare_within(input, ty.or_null()) => {
                self.redefine(inst, Op::RefAsNonNull, &[input], Imm::None);
            }
            CastOutcome::IfNull if tight != to => return self.retarget(inst, tight),
            _ if tight.nullable != to.nullable => return self.retarget(inst, to.heap.non_null()),
            _ => {
                let is_implied = match (self.func.op(input), self.func.imm(input)) {
                    (Op::RefAsNonNull, _) => !to.nullable,
                    (Op::RefCast, Imm::Ref(first)) => {
                        self.module.types.is_subtype(to.into(), first.into())
                    }
                    _ => false,
                };
                return is_implied && self.can_absorb(input) && self.absorb(inst, 0);
            }
        }
        true
    }

    fn undo_conversion(&mut self, inst: Value, input: Value) -> bool {
        let undoes = matches!(self.func.op(input), Op::AnyConvertExtern | Op::ExternConvertAny)
            && self.is_declared_within(self.func.args(input)[0], self.func.ty(inst));
        if undoes {
            self.replace(inst, self.func.args(input)[0]);
        }
        undoes
    }

    fn decide_branch(&mut self, input: Value, imm: Imm) -> bool {
        let known = self.reference(input);
        let first_edge_takes = match imm {
            Imm::Cast(_, to) => to,
            _ => self.module.types.bottom(known.heap).nullable(),
        };
        match CastOutcome::of(self.module, known, first_edge_takes) {
            CastOutcome::Always => self.cut(self.block, Cut::Take(0)),
            CastOutcome::Never => self.cut(self.block, Cut::Take(1)),
            _ => {}
        }
        false
    }

    /// Turns the `br_on_*` that ends `block` into a jump along one of its edges.
    pub fn take_edge(&mut self, block: Block, edge: usize) {
        let input = self.func.arg(self.func[block].terminator.inst, 0);
        let edge = self.func[block].edges()[edge].clone();
        if let Some(&receive) = self.func[edge.target].insts.first()
            && let (Op::Receive, Some(ty)) =
                (self.func.op(receive), self.func.ty(receive).reference())
        {
            if self.is_declared_within(input, ty.into()) {
                self.func.replace(receive, input);
            } else if self.is_declared_within(input, ty.heap.nullable().into()) {
                self.func.rewrite(receive, Op::RefAsNonNull, &[input], Imm::None);
            } else {
                self.func.rewrite(receive, Op::RefCast, &[input], Imm::Ref(ty));
            }
        }
        self.func.jump(block, edge);
    }

    /// If traps never happen, an operand that `inst` traps on when null was not null: a `select` took
    /// its other arm, and a merge was not reached from where null comes.
    pub fn drop_null_choice(&mut self, inst: Value, index: usize) -> bool {
        let operand = self.func.args(inst)[index];
        let assumed = self.settings.assume.traps_never_happen;
        let Some(choices) = assumed.then(|| self.merged_values(operand)).flatten() else {
            return false;
        };
        let is_null = |choice| matches!(self.func.as_const(choice), Some(Const::Null(_)));
        let Some(null) = choices.iter().position(|&choice| is_null(choice)) else { return false };
        if self.func.op(operand) == Op::Select {
            self.set_operand(inst, index, choices[1 - null]);
            return true;
        }
        let from = self.cfg.incoming(self.notes[operand].home)[null].from;
        if self.is_current(operand) && self.func.terminator_op(from) == Op::Jump {
            self.cut(from, Cut::Trap(self.func[from].terminator.inst));
        }
        false
    }

    /// The input of a check, if a user that needs only a `ty` can take it without adding a local.
    fn needless_check(&self, check: Value, ty: Type) -> Option<Value> {
        self.checked(check).filter(|&input| {
            (self.has_one_use(check)
                || !self.has_one_use(input)
                || self.func.op(input) == Op::Param)
                && self.is_declared_within(input, ty)
        })
    }

    /// If traps never happen, a check matters only to the users that need its type.
    fn skip_checks(&mut self, inst: Value, op: Op) -> bool {
        // These pass the type of an operand on to their result.
        let is_transparent = matches!(op, Op::RefAsNonNull | Op::BrOnNull | Op::RefGetDesc)
            || matches!(op, Op::AnyConvertExtern | Op::ExternConvertAny);
        let args = self.func.args(inst);
        if is_transparent || !args.iter().any(|&arg| self.checked(arg).is_some()) {
            return false;
        }
        let needed = self.module.operand_types(self.func, op, self.func.imm(inst), args);
        let mut skipped = false;
        for (index, &ty) in needed.iter().enumerate() {
            if let Some(input) = self.needless_check(self.func.args(inst)[index], ty) {
                self.set_operand(inst, index, input);
                skipped = true;
            }
        }
        skipped
    }

    /// Does for the arguments of the current block's edges what `skip_checks` does for operands.
    pub fn skip_checks_on_edges(&mut self) {
        for edge in 0..self.func[self.block].edges().len() {
            for index in 0..self.func[self.block].edges()[edge].args.len() {
                let Edge { target, ref args, .. } = self.func[self.block].edges()[edge];
                let arg = self.func.resolve(args[index]);
                let needed = self.func.ty(self.func[target].params[index]);
                if let Some(input) = self.needless_check(arg, needed) {
                    self.func[self.block].terminator.edges[edge].args[index] = input;
                    self.move_use(arg, input);
                    self.changed |= Changed::VALUES;
                }
            }
        }
    }
}
