//! Global value numbering, for expressions, loads, stores and tests.
//!
//! ```text
//!     i32.store offset=8 %p, %x
//!     i32.store offset=12 %p, %y       another place, since it has the same base
//!     %z = i32.load offset=8 %p        so this is %x
//! ```
//!
//! One walk of the dominator tree gives each value a *number*: the first value known to equal it.
//! An expression is looked up by its operator and the numbers of its operands (Briggs, Cooper and
//! Simpson, "Value Numbering", 1997). A read is looked up by its [`place`] and by the last write that
//! may have touched it, which [`history`] finds. A test is decided by the [`facts`] that dominating
//! branches and accesses have established.
//!
//! An instruction whose number is another value is redundant: if it could trap, the earlier one has.
//! Whether to drop it is a separate question, since a shared value needs a local; [`sharing`] answers
//! it in bytes. [`offsets`] shortens addresses, and [`stores`] removes writes that are overwritten unseen.
//!
//! Accesses to shared memory and atomics are never numbered, and end all knowledge of memory.
//! Every search has a fixed bound, so the pass is linear.

mod facts;
mod history;
mod offsets;
mod place;
mod sharing;
mod stores;

use std::collections::hash_map::Entry;
use std::hash::Hash;

use cranelift_entity::packed_option::{PackedOption, ReservedValue};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use self::facts::Facts;
use self::history::{History, Version};
use self::place::{Access, Place};
use crate::analysis::{Cfg, Dominators, use_counts};
use crate::ir::{Block, Const, Effects, Function, Imm, Module, Op, Type, Value};
use crate::passes::{Changed, Context, Pass};

pub const PASS: Pass = Pass::function(
    "gvn",
    "Reuse equal values and loads, decide repeated tests, remove dead stores",
    run,
)
.preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (cfg, dominators) = (cx.cfg(func), cx.dominators(func));
    let mut walk = Walk {
        module: cx.module,
        traps_never_happen: cx.settings.assume.traps_never_happen,
        dominators: &dominators,
        block: func.entry(),
        numbers: Numbers(func.value_map(None.into())),
        expressions: Table::with_capacity(func.value_count() / 2),
        reads: Table::with_capacity(func.value_count() / 8),
        immediates: FxHashMap::default(),
        facts: Facts::new(func),
        history: History::new(cx.module, func, &cfg, &dominators, &cx.loops(func)),
        cannot_trap: EntitySet::with_capacity(func.value_count()),
        redundant: Vec::new(),
        exact_sums: Vec::new(),
        decided: Vec::new(),
        changed: Changed::NOTHING,
    };
    for &block in dominators.preorder() {
        walk.visit(func, &cfg, block);
    }
    let Walk { numbers, cannot_trap, redundant, exact_sums, decided, mut changed, .. } = walk;
    if !exact_sums.is_empty() || !redundant.is_empty() {
        let mut uses = use_counts(func);
        changed |= offsets::fold(func, &mut uses, &exact_sums);
        changed |= sharing::share(func, cx, &numbers, uses, &redundant);
    }
    changed |= stores::remove_dead(func, cx, &cfg, &numbers, &cannot_trap);
    for (block, edge) in decided {
        let mut edge = func[block].edges()[edge].clone();
        edge.likely = false;
        func.jump(block, edge);
        changed |= Changed::CONTROL_FLOW;
    }
    changed
}

/// For each redundant value, the constant or dominating value that it equals.
struct Numbers(SecondaryMap<Value, PackedOption<Value>>);

impl Numbers {
    #[inline]
    fn of(&self, value: Value) -> Value {
        self.0[value].expand().unwrap_or(value)
    }
}

/// The values computed so far, each with its block.
///
/// Nothing is undone on leaving a subtree. In preorder, an entry that does not dominate the current
/// block dominates no later one either, so it is simply overwritten.
struct Table<K>(FxHashMap<K, (Value, Block)>);

impl<K: Hash + Eq> Table<K> {
    fn with_capacity(capacity: usize) -> Table<K> {
        Table(FxHashMap::with_capacity_and_hasher(capacity, Default::default()))
    }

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
    numbers: Numbers,
    expressions: Table<Expression>,
    reads: Table<Read>,
    /// A small code for each immediate that an expression has had.
    immediates: FxHashMap<Imm, u32>,
    facts: Facts,
    history: History<'a>,
    /// The accesses that an earlier one has shown to be in bounds, or not null.
    cannot_trap: EntitySet<Value>,
    /// The instructions that are not their own number, in the order of the walk.
    redundant: Vec<Value>,
    /// The accesses whose address is a sum that does not wrap around.
    exact_sums: Vec<Value>,
    /// The branches that always take one edge.
    decided: Vec<(Block, usize)>,
    changed: Changed,
}

impl Walk<'_> {
    fn visit(&mut self, func: &mut Function, cfg: &Cfg, block: Block) {
        self.block = block;
        self.history.enter(block);
        self.facts.enter(block, self.dominators);
        if let [edge] = *cfg.incoming(block) {
            self.facts.assume_edge(func, &self.numbers, edge);
        }
        for index in 0..func[block].insts.len() {
            let inst = func[block].insts[index];
            if let Some(number) = self.number(func, inst)
                && self.module.types.is_subtype(func.ty(number), func.ty(inst))
            {
                self.numbers.0[inst] = number.into();
                self.redundant.push(inst);
            }
        }
        let terminator = &func[block].terminator;
        if let Some(edge) = self.facts.edge_taken(func, &self.numbers, terminator) {
            self.decided.push((block, edge));
        }
        if func.op(terminator.inst).is_call() {
            self.history.clobber(self.module.effects(func, terminator.inst));
        }
        self.history.leave(block);
    }

    /// Notes what `inst` does, and returns an earlier value that it equals.
    #[inline]
    fn number(&mut self, func: &mut Function, inst: Value) -> Option<Value> {
        if func.op(inst).effects().is_pure() {
            return self.decide(func, inst).or_else(|| self.expression(func, inst));
        }
        if let Some(access) = Access::of(self.module, func, &self.numbers, inst) {
            return self.access(func, inst, access);
        }
        let effects = self.module.effects(func, inst);
        self.history.clobber(effects);
        if matches!(func.op(inst), Op::StructNew | Op::StructNewDefault) {
            self.history.allocate(inst);
        }
        self.facts.assume_finished(func, &self.numbers, inst);
        let is_repeatable = effects.without(Effects::TRAP | Effects::DIVERGE).is_pure();
        is_repeatable.then(|| self.expression(func, inst))?
    }

    /// The result of a test or a `select`, if the facts settle it.
    #[inline]
    fn decide(&mut self, func: &mut Function, inst: Value) -> Option<Value> {
        if let (Op::Select, &[a, b, test]) = (func.op(inst), func.args(inst)) {
            let picks_a = self.facts.truth(func, &self.numbers, test)?;
            return Some(self.numbers.of(if picks_a { a } else { b }));
        }
        let holds = self.facts.outcome(func, &self.numbers, inst)?;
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
            *field = self.numbers.of(arg).as_u32();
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
            && let Some((_, added)) = self.facts.exact_sum(
                self.module,
                func,
                &self.numbers,
                func.args(inst)[0],
                arg.memory,
            )
            && arg.offset.saturating_add(added) <= u32::MAX.into()
        {
            self.exact_sums.push(inst);
        }
        let cannot_trap = self.facts.note_access(self.module, func, &self.numbers, inst, place)
            || self.traps_never_happen;
        if cannot_trap {
            self.cannot_trap.insert(inst);
        }
        // Two spellings of one address can differ in whether they wrap around, and so trap.
        let can_go = cannot_trap || !matches!(place, Place::Bytes { .. });
        let version = self.history.last_write(func, place);
        let Some(stored) = stored else {
            let op = func.op(inst);
            let known = self.history.contents(func, &self.numbers, version, op, place);
            let key = Read(op, place, version);
            let earlier = || self.reads.find_or_add(key, inst, self.block, self.dominators);
            return known.or_else(earlier).filter(|_| can_go);
        };
        let stored = self.numbers.of(stored);
        if can_go && self.holds(func, place, version, func.op(inst), stored) {
            func.remove(inst);
            self.changed |= Changed::VALUES;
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
            || place::round_trips(load, store)
                && self.reads.get(&Read(load, place, version), self.block, self.dominators)
                    == Some(value)
    }
}
