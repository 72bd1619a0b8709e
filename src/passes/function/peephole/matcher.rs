//! Applies the rule files to one instruction: walks the decision tree, evaluates guards, weighs the
//! result and builds it.
//!
//! The most specific pattern is tried first, and rules with equal patterns in the order of the files.

use super::engine::{Engine, typed};
use super::language::{Fact, Payoff, Rule, Scope, Term};
use super::ledger::Ledger;
use super::tree::{MAX_SLOTS, Match, Node};
use crate::analysis::bits::sign_extend;
use crate::analysis::cost;
use crate::ir::{Const, Imm, Op, Type, Value, Values};

/// The instruction being matched, and the operands that the walk has uncovered.
struct Row {
    root: Value,
    slots: [Value; MAX_SLOTS],
}

/// A rule whose pattern has matched.
#[derive(Clone, Copy)]
struct Binding<'r> {
    rule: &'static Rule,
    found: &'static Match,
    row: &'r Row,
}

impl Binding<'_> {
    #[inline]
    fn value(&self, var: u8) -> Value {
        self.row.slots[usize::from(self.found.slots[usize::from(var)])]
    }
}

/// The number with the shortest encoding that equals `number` in the bits of `mask`.
pub fn shortest(number: i64, mask: i64) -> i64 {
    let length = cost::signed(number);
    if length == 1 {
        return number;
    }
    let plain = sign_extend(number, 64 - (mask | 1).leading_zeros());
    let low_bits = (1..length).map(|bytes| (1 << (7 * bytes - 1)) - 1);
    let mut candidates = low_bits.flat_map(|low: i64| [plain & low, plain | !low]);
    candidates.find(|candidate| (candidate ^ number) & mask == 0).unwrap_or(number)
}

impl Engine<'_> {
    /// Applies the first rule of this scope that fits `inst`. Returns whether there was one.
    #[inline]
    pub fn apply_rules(&mut self, inst: Value, op: Op, scope: Scope) -> bool {
        let Some(node) = self.tree.root(op, scope) else { return false };
        let mut row = Row { root: inst, slots: [inst; MAX_SLOTS] };
        let filled = self.uncover(&mut row, 0, inst);
        let Some(found) = self.search(node, &mut row, 0, filled) else { return false };
        let rule = &self.tree.rules[usize::from(found.rule)];
        let binding = Binding { rule, found, row: &row };
        match (&rule.result, found.result_slot) {
            (_, Some(slot)) => self.replace(inst, row.slots[usize::from(slot)]),
            (Term::Apply(op, operands), _) if !rule.is_static(&rule.result) => {
                let args = self.build_operands(binding, *op, operands, rule.ty);
                self.redefine(inst, *op, &args, Imm::None);
            }
            (constant, _) => {
                let value = self.build(binding, constant, rule.ty);
                self.replace(inst, value);
            }
        }
        true
    }

    /// Appends the operands of `inst` to the row, and returns its new length.
    #[inline]
    fn uncover(&self, row: &mut Row, filled: usize, inst: Value) -> usize {
        let args = self.func.args(inst);
        row.slots[filled..].iter_mut().zip(args).for_each(|(slot, &arg)| *slot = arg);
        filled + args.len()
    }

    /// The first match at or below `node` whose rule applies. `node` tests the slot at `depth`.
    fn search(
        &self,
        node: &'static Node,
        row: &mut Row,
        depth: usize,
        filled: usize,
    ) -> Option<&'static Match> {
        let tree = self.tree;
        if depth < filled {
            let value = row.slots[depth];
            let (exact, loose, widened) = match self.func.as_const(value) {
                Some(constant) => (tree.on_literal(node, constant), tree.on_constant(node), filled),
                None => match tree.on_operator(node, self.func.op(value)) {
                    Some(next) => (Some(next), None, self.uncover(row, filled, value)),
                    None => (None, None, filled),
                },
            };
            let mut descend = |next: Option<_>, filled| self.search(next?, row, depth + 1, filled);
            let found = descend(exact, widened)
                .or_else(|| descend(loose, filled))
                .or_else(|| descend(tree.on_anything(node), filled));
            if found.is_some() {
                return found;
            }
        }
        node.matches.iter().find(|found| self.accepts(found, row))
    }

    fn accepts(&self, found: &'static Match, row: &Row) -> bool {
        let rule = &self.tree.rules[usize::from(found.rule)];
        let binding = Binding { rule, found, row };
        let slot = |index: u8| row.slots[usize::from(index)];
        let holds = |guard| self.evaluate(binding, guard).is_some_and(|c| c != Const::I32(0));
        found.repeats.iter().all(|&(a, b)| self.same(slot(a), slot(b)))
            // The operator settles the type of every root but a `select`.
            && self.func.ty(row.root) == rule.ty
            && (!rule.fast_math || self.settings.assume.fast_math)
            && rule.guards.iter().all(holds)
            && self.module.features.contains(found.features)
            && (found.result_slot.is_some() || self.pays(binding))
    }

    /// The value of a static term, unless it traps.
    fn evaluate(&self, binding: Binding<'_>, term: &Term) -> Option<Const> {
        match *term {
            Term::Literal(constant) => Some(constant),
            Term::Var(var) => self.func.as_const(binding.value(var)),
            Term::Demanded => {
                Some(typed(binding.rule.ty, self.notes[binding.row.root].demand.visible_bits()))
            }
            Term::Fact(fact, var) => {
                let known = self.int(binding.value(var));
                let number = match fact {
                    Fact::Ones => known.ones,
                    Fact::Zeros => known.zeros,
                    Fact::SignedMin => known.min,
                    Fact::SignedMax => known.max,
                    Fact::UnsignedMin => known.unsigned_range().0 as i64,
                    Fact::UnsignedMax => known.unsigned_range().1 as i64,
                };
                Some(typed(binding.rule.variables[usize::from(var)].ty, number))
            }
            Term::Shortest(ref operands) => {
                match operands.each_ref().map(|operand| self.evaluate(binding, operand)) {
                    [Some(Const::I32(a)), Some(Const::I32(b))] => {
                        Some(Const::I32(shortest(a.into(), b.into()) as i32))
                    }
                    [Some(Const::I64(a)), Some(Const::I64(b))] => Some(Const::I64(shortest(a, b))),
                    _ => None,
                }
            }
            Term::Apply(op, ref operands) => {
                let mut args = [Const::I32(0); 3];
                for (arg, operand) in args.iter_mut().zip(operands) {
                    *arg = self.evaluate(binding, operand)?;
                }
                op.evaluate(Imm::None, &args[..operands.len()]).value()
            }
        }
    }

    /// Whether the result is worth building. A constant always is.
    fn pays(&self, binding: Binding<'_>) -> bool {
        let rule = binding.rule;
        let mut ledger = Ledger::new(self);
        if self.tally(binding, &rule.result, &mut ledger).is_none() {
            return false;
        }
        match rule.payoff {
            Payoff::Shorter => ledger.saving(binding.row.root) > 0,
            Payoff::Faster if self.costs.favour_speed() => true,
            _ => rule.is_static(&rule.result) || ledger.saving(binding.row.root) >= 0,
        }
    }

    fn tally(&self, binding: Binding<'_>, term: &Term, ledger: &mut Ledger<'_, '_>) -> Option<()> {
        match *term {
            Term::Var(var) => ledger.add_use(binding.value(var)),
            Term::Apply(op, ref operands) if !binding.rule.is_static(term) => {
                ledger.add_instruction(op, Imm::None);
                operands.iter().try_for_each(|operand| self.tally(binding, operand, ledger))?;
            }
            _ => ledger.add_constant(self.evaluate(binding, term)?),
        }
        Some(())
    }

    fn build(&mut self, binding: Binding<'_>, term: &Term, ty: Type) -> Value {
        match *term {
            Term::Var(var) => binding.value(var),
            Term::Apply(op, ref operands) if !binding.rule.is_static(term) => {
                let args = self.build_operands(binding, op, operands, ty);
                self.emit(op, &args, Imm::None, ty)
            }
            _ => {
                let constant = self.evaluate(binding, term).expect("the tally has evaluated it");
                self.func.constant(constant)
            }
        }
    }

    fn build_operands(&mut self, binding: Binding<'_>, op: Op, terms: &[Term], ty: Type) -> Values {
        let operand_type = |index: usize| match op.signature() {
            Some(signature) => signature.params[index].to_type(Type::NONE),
            None => [ty, ty, Type::I32][index],
        };
        let built = |(index, term)| self.build(binding, term, operand_type(index));
        terms.iter().enumerate().map(built).collect()
    }
}
