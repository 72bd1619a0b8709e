//! Global value numbering, for expressions, loads and tests.
//!
//! One walk of the dominator tree gives each value a *number*: the first value known to equal it.
//! An expression is looked up by its operator and the numbers of its operands (Briggs, Cooper and
//! Simpson, "Value Numbering", 1997). A read is looked up by its [`Place`] and by the last write that
//! may have touched it, which the [`History`] finds. A test is decided by the [`Facts`]. A call that only
//! reads, or is declared idempotent, repeats an earlier one if nothing at all has been written since.
//!
//! Accesses to shared memory and atomics are never numbered, and end all knowledge of memory.
//! Every search has a fixed bound, so this is linear.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use cranelift_entity::packed_option::ReservedValue;
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::facts::{Facts, IntFacts, Numbers, edge_taken};
use super::memory::{self, Access, History, Place, Version};
use super::{Cfg, Dominators, Loops};
use crate::ir::{
    Block, Const, Effects, Func, FuncId, Function, Imm, Module, Op, Type, Value, Values,
};

/// What the walk finds.
#[derive(Default)]
pub struct Numbering {
    pub numbers: Numbers,
    /// The instructions that are not their own number, in the order of the walk. If one could trap,
    /// the earlier one has.
    pub redundant: Vec<Value>,
    /// The stores of what their place holds already.
    pub redundant_stores: Vec<Value>,
    /// The accesses that an earlier one has shown to be in bounds, or not null.
    pub cannot_trap: EntitySet<Value>,
    /// The accesses whose address is a sum that does not wrap around.
    pub exact_sums: Vec<Value>,
    /// The branches that always take one edge.
    pub decided: Vec<(Block, usize)>,
}

impl Numbering {
    /// Numbers the values, as if nothing had the `ignored` effects. `func` only gains constants.
    pub fn compute(
        module: &Module,
        func: &mut Function,
        cfg: &Cfg,
        dominators: &Dominators,
        loops: &Loops,
        ignored: Effects,
    ) -> Numbering {
        let count = func.value_count();
        let mut walk = Walk {
            module,
            traps_never_happen: ignored.contains(Effects::TRAP),
            dominators,
            block: func.entry(),
            expressions: Table(FxHashMap::with_capacity_and_hasher(count / 2, FxBuildHasher)),
            reads: Table(FxHashMap::with_capacity_and_hasher(count / 8, FxBuildHasher)),
            calls: Table(FxHashMap::default()),
            last_write: None,
            last_writes: func.block_map(None),
            immediates: FxHashMap::default(),
            facts: Facts::new(module, func),
            history: History::new(module, func, cfg, dominators, loops),
            found: Numbering::default(),
        };
        dominators.preorder().iter().for_each(|&block| walk.visit(func, cfg, block));
        Numbering { numbers: walk.facts.numbers, ..walk.found }
    }
}

/// The values computed so far, each with its block.
///
/// Nothing is undone on leaving a subtree. In preorder, an entry that does not dominate the current
/// block dominates no later one either, so it is simply overwritten.
struct Table<K>(FxHashMap<K, (Value, Block)>);

impl<K: Hash + Eq> Table<K> {
    fn get(&self, key: &K, block: Block, dominators: &Dominators) -> Option<Value> {
        self.0.get(key).filter(|entry| dominators.dominates(entry.1, block)).map(|entry| entry.0)
    }

    /// The dominating value with this key. If there is none, `value` becomes it.
    #[inline]
    fn find_or_add(
        &mut self,
        key: K,
        value: Value,
        block: Block,
        tree: &Dominators,
    ) -> Option<Value> {
        match self.0.entry(key) {
            Entry::Occupied(entry) if tree.dominates(entry.get().1, block) => Some(entry.get().0),
            entry => {
                entry.insert_entry((value, block));
                None
            }
        }
    }
}

/// An operator, its immediate and the numbers of its operands, packed to hash in two steps.
#[derive(PartialEq, Eq, Hash)]
struct Expression(u64, u64);

/// How a place is read, and in which state.
#[derive(PartialEq, Eq, Hash)]
struct Read(Op, Place, Version);

struct Walk<'a> {
    module: &'a Module,
    traps_never_happen: bool,
    dominators: &'a Dominators,
    block: Block,
    expressions: Table<Expression>,
    reads: Table<Read>,
    /// Each call, with the `last_write` that it left.
    calls: Table<(FuncId, Values, Option<Value>)>,
    /// The last instruction that may have written anything, or else the terminator of the last merge.
    last_write: Option<Value>,
    /// What that was at the end of each block.
    last_writes: SecondaryMap<Block, Option<Value>>,
    /// A small code for each immediate that an expression has had.
    immediates: FxHashMap<Imm, u32>,
    facts: Facts<'a>,
    history: History<'a>,
    found: Numbering,
}

impl Walk<'_> {
    fn visit(&mut self, func: &mut Function, cfg: &Cfg, block: Block) {
        self.block = block;
        self.history.enter(block);
        self.last_write = match cfg.incoming(block) {
            [edge] if !func.terminator_op(edge.from).is_call() => self.last_writes[edge.from],
            _ => Some(func[block].terminator.inst),
        };
        self.facts.enter(func, cfg, self.dominators, block);
        for index in 0..func[block].insts.len() {
            let inst = func[block].insts[index];
            if let Some(number) = self.number(func, inst)
                && self.module.types.is_subtype(func.ty(number), func.ty(inst))
            {
                self.facts.numbers.set(inst, number);
                self.found.redundant.push(inst);
            }
        }
        let terminator = &func[block].terminator;
        if let (op @ (Op::BrIf | Op::BrTable), &[operand]) =
            (func.op(terminator.inst), func.args(terminator.inst))
        {
            let known = match op {
                Op::BrIf => IntFacts::of_test(self.facts.truth(func, operand)),
                _ => self.facts.int(func, operand),
            };
            self.found.decided.extend(edge_taken(terminator, known).map(|edge| (block, edge)));
        }
        if func.op(terminator.inst).is_call() {
            self.history.clobber(self.module.effects(func, terminator.inst));
        }
        self.history.leave(block);
        self.last_writes[block] = self.last_write;
    }

    /// Notes what `inst` does, and returns an earlier value that it equals.
    #[inline]
    fn number(&mut self, func: &mut Function, inst: Value) -> Option<Value> {
        if func.op(inst).effects().is_pure() {
            return self.decide(func, inst).or_else(|| self.expression(func, inst));
        }
        if let Some(access) = Access::of(self.module, func, &self.facts.numbers, inst) {
            self.last_write = access.stored.and(Some(inst)).or(self.last_write);
            return self.access(func, inst, access);
        }
        let effects = self.module.effects(func, inst);
        let earlier = self.last_write;
        if effects.intersects(Effects::WRITES | Effects::ATOMIC) {
            self.last_write = Some(inst);
        }
        self.history.clobber(effects);
        if matches!(func.op(inst), Op::StructNew | Op::StructNewDefault) {
            self.history.allocate(inst);
        }
        self.facts.assume_finished(func, inst);
        if func.op(inst) == Op::ArrayLen {
            let array = self.facts.numbers.identity(func, func.args(inst)[0]);
            match (func.op(array), func.args(array)) {
                (Op::ArrayNewFixed, elements) => {
                    return Some(func.constant(Const::I32(elements.len() as i32)));
                }
                (Op::ArrayNew | Op::ArrayNewDefault, &[.., length]) => {
                    return Some(self.facts.numbers.of(length));
                }
                _ => {}
            }
        }
        let is_repeatable = effects.without(Effects::TRAP | Effects::DIVERGE).is_pure();
        match func.imm(inst) {
            _ if is_repeatable => self.expression(func, inst),
            Imm::Func(callee) => self.call(func, inst, callee, earlier),
            _ => None,
        }
    }

    /// The call that this one repeats. `earlier` was the last write before it.
    fn call(
        &mut self,
        func: &Function,
        inst: Value,
        callee: FuncId,
        earlier: Option<Value>,
    ) -> Option<Value> {
        let Func { effects, idempotent, .. } = self.module.funcs[callee];
        let differs = Effects::WRITES | Effects::ATOMIC | Effects::ALLOCATE;
        if effects.intersects(differs) && !idempotent || func.ty(inst) == Type::NONE {
            return None;
        }
        let args: Values = func.args(inst).iter().map(|&arg| self.facts.numbers.of(arg)).collect();
        let repeated =
            self.calls.get(&(callee, args.clone(), earlier), self.block, self.dominators);
        let key = (callee, args, self.last_write);
        self.calls.find_or_add(key, repeated.unwrap_or(inst), self.block, self.dominators);
        repeated
    }

    /// The result of a test or a `select`, if the facts settle it.
    #[inline]
    fn decide(&mut self, func: &mut Function, inst: Value) -> Option<Value> {
        if let (Op::Select, &[a, b, test]) = (func.op(inst), func.args(inst)) {
            let picks_a = self.facts.truth(func, test)?;
            return Some(self.facts.numbers.of(if picks_a { a } else { b }));
        }
        let holds = self.facts.outcome(func, func.op(inst), func.args(inst))?;
        Some(func.constant(Const::I32(holds.into())))
    }

    #[inline]
    fn expression(&mut self, func: &Function, inst: Value) -> Option<Value> {
        let (mut op, args) = (func.op(inst), func.args(inst));
        let mut fields = [Value::reserved_value().as_u32(); 3];
        if func.ty(inst) == Type::NONE || args.len() > fields.len() {
            return None;
        }
        for (field, &arg) in fields.iter_mut().zip(args) {
            *field = self.facts.numbers.of(arg).as_u32();
        }
        if fields[0] > fields[1]
            && let Some(mirrored) = op.mirrored()
        {
            op = mirrored;
            fields.swap(0, 1);
        }
        let imm = match func.imm(inst) {
            Imm::None => 0,
            imm => {
                let fresh = self.immediates.len() as u32;
                u16::try_from(*self.immediates.entry(imm).or_insert(fresh)).ok()?
            }
        };
        let [a, b, c] = fields.map(u64::from);
        let key = Expression(a << 32 | b, c << 32 | u64::from(imm) << 16 | op as u64);
        self.expressions.find_or_add(key, inst, self.block, self.dominators)
    }

    fn access(&mut self, func: &mut Function, inst: Value, access: Access) -> Option<Value> {
        let Access { place, stored } = access;
        if let Imm::MemArg(arg) = func.imm(inst)
            && let Some((_, added)) =
                memory::exact_sum(self.module, func, &self.facts, func.args(inst)[0], arg.memory)
            && arg.offset.saturating_add(added) <= u32::MAX.into()
        {
            self.found.exact_sums.push(inst);
        }
        let cannot_trap = memory::note_access(self.module, func, &mut self.facts, inst, place)
            || self.traps_never_happen;
        if cannot_trap {
            self.found.cannot_trap.insert(inst);
        }
        // Two spellings of one address can differ in whether they wrap around, and so trap.
        let can_go = cannot_trap || !matches!(place, Place::Bytes { .. });
        let version = self.history.last_write(func, place);
        let Some(stored) = stored else {
            let op = func.op(inst);
            let known = self.history.contents(func, &self.facts.numbers, version, op, place);
            let key = Read(op, place, version);
            let earlier = || self.reads.find_or_add(key, inst, self.block, self.dominators);
            return known.or_else(earlier).filter(|_| can_go);
        };
        let stored = self.facts.numbers.of(stored);
        if can_go && self.holds(func, place, version, func.op(inst), stored) {
            self.found.redundant_stores.push(inst);
        } else {
            self.history.store(place, func.op(inst), stored);
        }
        None
    }

    /// Whether storing `value` to `place` would leave it as it is.
    fn holds(
        &self,
        func: &Function,
        place: Place,
        version: Version,
        store: Op,
        value: Value,
    ) -> bool {
        let load = func.op(value);
        self.history.is_store_of(version, place, value)
            || memory::round_trips(load, store)
                && self.reads.get(&Read(load, place, version), self.block, self.dominators)
                    == Some(value)
    }
}
