//! Applies the rule files to one instruction: walks the decision tree, evaluates guards, weighs the
//! result and builds it.
//!
//! The most specific pattern is tried first, and rules with equal patterns in the order of the files.

use super::language::{Fact, MAX_SLOTS, Payoff, Rule, Scope, Term};
use super::ledger::Ledger;
use super::remarks;
use super::rewriter::Rewriter;
use super::tree::{Match, Node};
use crate::analysis::cost;
use crate::analysis::facts::sign_extend;
use crate::ir::{Const, Imm, Op, Type, Value, Values};

/// The instruction being matched, and the operands that the walk has uncovered.
pub struct Row {
    pub root: Value,
    /// The bits of its result that some user observes.
    demanded: i64,
    slots: [Value; MAX_SLOTS],
}

/// A rule whose pattern has matched.
#[derive(Clone, Copy)]
pub struct Binding<'r> {
    pub rule: &'r Rule,
    pub found: &'r Match,
    pub row: &'r Row,
}

impl Binding<'_> {
    #[inline]
    fn value(&self, var: u8) -> Value {
        self.row.slots[usize::from(self.found.slots[usize::from(var)])]
    }

    /// Whether a repeated variable is one value. The operator settles the type of every root but a `select`.
    #[inline]
    pub fn is_whole(&self, rw: &Rewriter<'_>) -> bool {
        let slot = |index: u8| self.row.slots[usize::from(index)];
        self.found.repeats.iter().all(|&(a, b)| rw.same(slot(a), slot(b)))
            && rw.func.ty(self.row.root) == self.rule.ty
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

/// Applies the first rule of this scope that fits `inst`. Returns whether there was one.
#[inline]
pub fn apply_rules(
    rw: &mut Rewriter<'_>,
    inst: Value,
    op: Op,
    scope: Scope,
    demanded: i64,
) -> bool {
    let tree = rw.rules;
    let Some(node) = tree.root(op, scope) else { return false };
    let mut row = Row { root: inst, demanded, slots: [inst; MAX_SLOTS] };
    let filled = uncover(rw, &mut row, 0, inst);
    let Some(found) = search(rw, node, &mut row, 0, filled) else { return false };
    let rule = &tree.rules[usize::from(found.rule)];
    let binding = Binding { rule, found, row: &row };
    rw.remark(inst, || remarks::applied(rw, binding));
    match (&rule.result, found.result_slot) {
        (_, Some(slot)) => rw.func.replace(inst, row.slots[usize::from(slot)]),
        (Term::Apply(op, operands), _) if !rule.is_static(&rule.result) => {
            let args = build_operands(rw, binding, *op, operands, rule.ty);
            rw.func.rewrite(inst, *op, &args, Imm::None);
        }
        (constant, _) => {
            let value = build(rw, binding, constant, rule.ty);
            rw.func.replace(inst, value);
        }
    }
    true
}

/// Appends the operands of `inst` to the row, and returns its new length.
#[inline]
fn uncover(rw: &Rewriter<'_>, row: &mut Row, filled: usize, inst: Value) -> usize {
    let args = rw.func.args(inst);
    row.slots[filled..].iter_mut().zip(args).for_each(|(slot, &arg)| *slot = arg);
    filled + args.len()
}

/// The first match at or below `node` whose rule applies. `node` tests the slot at `depth`.
fn search<'a>(
    rw: &Rewriter<'a>,
    node: &'a Node,
    row: &mut Row,
    depth: usize,
    filled: usize,
) -> Option<&'a Match> {
    let tree = rw.rules;
    if depth < filled {
        let value = row.slots[depth];
        let (exact, loose, widened) = match rw.func.as_const(value) {
            Some(constant) => (tree.on_literal(node, constant), tree.on_constant(node), filled),
            None => match tree.on_operator(node, rw.func.op(value)) {
                Some(next) => (Some(next), None, uncover(rw, row, filled, value)),
                None => (None, None, filled),
            },
        };
        let mut descend = |next: Option<_>, filled| search(rw, next?, row, depth + 1, filled);
        let found = descend(exact, widened)
            .or_else(|| descend(loose, filled))
            .or_else(|| descend(tree.on_anything(node), filled));
        if found.is_some() {
            return found;
        }
    }
    node.matches.iter().find(|found| accepts(rw, found, row))
}

fn accepts(rw: &Rewriter<'_>, found: &Match, row: &Row) -> bool {
    let rule = &rw.rules.rules[usize::from(found.rule)];
    let binding = Binding { rule, found, row };
    let holds = |guard| evaluate(rw, binding, guard).is_some_and(|c| c != Const::I32(0));
    let is_accepted = binding.is_whole(rw)
        && (!rule.any_nan || rw.assume.any_nan || rw.assume.fast_math)
        && (!rule.fast_math || rw.assume.fast_math)
        && rule.guards.iter().all(holds)
        && rw.module.features.contains(found.features)
        && (found.result_slot.is_some() || pays(rw, binding));
    if rw.remarks.is_some() && !is_accepted {
        remarks::refused(rw, binding);
    }
    is_accepted
}

/// The value of a static term, unless it traps.
pub fn evaluate(rw: &Rewriter<'_>, binding: Binding<'_>, term: &Term) -> Option<Const> {
    match *term {
        Term::Literal(constant) => Some(constant),
        Term::Var(var) => rw.func.as_const(binding.value(var)),
        Term::Demanded => Some(Const::int(binding.rule.ty, binding.row.demanded)),
        Term::Fact(fact, var) => {
            let known = rw.int(binding.value(var));
            let number = match fact {
                Fact::Ones => known.ones,
                Fact::Zeros => known.zeros,
                Fact::SignedMin => known.min,
                Fact::SignedMax => known.max,
                Fact::UnsignedMin => known.umin as i64,
                Fact::UnsignedMax => known.umax as i64,
            };
            Some(Const::int(binding.rule.variables[usize::from(var)].ty, number))
        }
        Term::Shortest(ref operands) => {
            match operands.each_ref().map(|operand| evaluate(rw, binding, operand)) {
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
                *arg = evaluate(rw, binding, operand)?;
            }
            op.evaluate(Imm::None, &args[..operands.len()]).value()
        }
    }
}

/// Whether the result is worth building. A constant always is.
fn pays(rw: &Rewriter<'_>, binding: Binding<'_>) -> bool {
    let rule = binding.rule;
    let mut ledger = Ledger::new(rw);
    if tally(rw, binding, &rule.result, &mut ledger).is_none() {
        return false;
    }
    match rule.payoff {
        Payoff::Shorter => ledger.saving(binding.row.root) > 0,
        Payoff::Faster if rw.costs.favour_speed() => true,
        _ => rule.is_static(&rule.result) || ledger.saving(binding.row.root) >= 0,
    }
}

pub fn tally(
    rw: &Rewriter<'_>,
    binding: Binding<'_>,
    term: &Term,
    ledger: &mut Ledger<'_, '_>,
) -> Option<()> {
    match *term {
        Term::Var(var) => ledger.add_use(binding.value(var)),
        Term::Apply(op, ref operands) if !binding.rule.is_static(term) => {
            ledger.add_instruction(op, Imm::None);
            operands.iter().try_for_each(|operand| tally(rw, binding, operand, ledger))?;
        }
        _ => ledger.add_constant(evaluate(rw, binding, term)?),
    }
    Some(())
}

fn build(rw: &mut Rewriter<'_>, binding: Binding<'_>, term: &Term, ty: Type) -> Value {
    match *term {
        Term::Var(var) => binding.value(var),
        Term::Apply(op, ref operands) if !binding.rule.is_static(term) => {
            let args = build_operands(rw, binding, op, operands, ty);
            rw.emit(op, &args, Imm::None, ty)
        }
        _ => {
            let constant = evaluate(rw, binding, term).expect("the tally has evaluated it");
            rw.func.constant(constant)
        }
    }
}

fn build_operands(
    rw: &mut Rewriter<'_>,
    binding: Binding<'_>,
    op: Op,
    terms: &[Term],
    ty: Type,
) -> Values {
    let operand_type = |index: usize| match op.signature() {
        Some(signature) => signature.params[index].to_type(Type::NONE),
        None => [ty, ty, Type::I32][index],
    };
    let built = |(index, term)| build(rw, binding, term, operand_type(index));
    terms.iter().enumerate().map(built).collect()
}
