//! The state that both sweeps share, and the edits that every rewrite is made of. The edits keep
//! use counts exact, and remove whatever loses its last use.

use cranelift_entity::SecondaryMap;

use super::backward::Demand;
use super::tree::{RULES, Tree};
use crate::analysis::Cfg;
use crate::analysis::bits::IntFacts;
use crate::analysis::cost::Costs;
use crate::analysis::facts::Facts;
use crate::ir::{Block, Const, Effects, Function, Imm, Module, Op, RefType, Type, Value, Values};
use crate::passes::{Changed, Context, Settings};

/// How many rewrites one instruction, and those made from it, may undergo in one sweep.
pub const REWRITE_BUDGET: u32 = 16;

/// How many operators deep two values are compared.
const SAME_DEPTH: u32 = 3;

#[derive(Clone, Copy)]
pub struct Note {
    pub uses: u32,
    /// Values of one epoch are in one block, with nothing but reads and traps between them.
    pub epoch: u32,
    pub home: Block,
    pub demand: Demand,
}

/// A change to the control flow. These wait until the sweeps no longer need the graph.
pub enum Cut {
    /// This instruction traps.
    Trap(Value),
    /// The `br_on_*` takes this edge.
    Take(usize),
}

pub struct Engine<'a> {
    pub func: &'a mut Function,
    pub module: &'a Module,
    pub settings: &'a Settings,
    pub costs: Costs,
    pub cfg: &'a Cfg,
    pub tree: &'static Tree,
    pub facts: Facts,
    pub notes: SecondaryMap<Value, Note>,
    /// Where the sweep is.
    pub block: Block,
    pub epoch: u32,
    /// What the rewrite in progress has created, in the order in which it must run.
    pub fresh: Vec<Value>,
    /// New instructions of this block, each with the position of the one that it goes before.
    pub insertions: Vec<(usize, Value)>,
    pub worklist: Vec<Value>,
    pub changed: Changed,
    cuts: Vec<(Block, Cut)>,
    released: Vec<Value>,
}

impl<'a> Engine<'a> {
    pub fn new(func: &'a mut Function, cx: &Context<'a>, cfg: &'a Cfg) -> Engine<'a> {
        let block = func.entry();
        let mut notes =
            func.value_map(Note { uses: 0, epoch: 0, home: block, demand: Demand::NONE });
        for &block in cfg.reverse_postorder() {
            func.for_each_use(block, |value| notes[value].uses += 1);
        }
        Engine {
            facts: Facts::new(func),
            func,
            module: cx.module,
            settings: cx.settings,
            costs: cx.costs(),
            cfg,
            tree: &RULES,
            notes,
            block,
            epoch: 0,
            fresh: Vec::new(),
            insertions: Vec::new(),
            worklist: Vec::new(),
            changed: Changed::NOTHING,
            cuts: Vec::new(),
            released: Vec::new(),
        }
    }

    #[inline]
    pub fn int(&self, value: Value) -> IntFacts {
        self.facts.int(self.func, value)
    }

    pub fn reference(&self, value: Value) -> RefType {
        self.facts.reference(self.module, self.func, value)
    }

    /// The operands, to hold while the function changes.
    pub fn operands(&self, inst: Value) -> Values {
        Values::from_slice(self.func.args(inst))
    }

    #[inline]
    pub fn has_one_use(&self, value: Value) -> bool {
        self.notes[value].uses == 1
    }

    /// Whether `value` could as well have been computed where the forward sweep is now.
    pub fn is_current(&self, value: Value) -> bool {
        self.notes[value].epoch == self.epoch
    }

    /// Whether `value` is an instruction that can go once it is unused. Calls are left to `dce`.
    pub fn is_erasable(&self, value: Value) -> bool {
        let op = self.func.op(value);
        let ignored =
            if self.settings.assume.traps_never_happen { Effects::TRAP } else { Effects::PURE };
        op.is_instruction()
            && self.func.ty(value) != Type::NONE
            && !op.is_call()
            && self.module.effects(self.func, value).without(ignored).is_erasable()
    }

    /// Whether two values are certain to be equal, bit for bit.
    #[inline]
    pub fn same(&self, a: Value, b: Value) -> bool {
        a == b || self.func.op(a) == self.func.op(b) && self.computed_alike(a, b, SAME_DEPTH)
    }

    fn computed_alike(&self, a: Value, b: Value, depth: u32) -> bool {
        let func = &*self.func;
        let (left, right) = (func.args(a), func.args(b));
        let repeatable = || {
            let effects = self.module.effects(func, a).without(Effects::TRAP);
            let undisturbed = self.notes[a].epoch == self.notes[b].epoch;
            effects.is_pure() || effects.without(Effects::READS).is_pure() && undisturbed
        };
        a == b
            || depth > 0
                && func.op(a).is_instruction()
                && (func.op(a), func.imm(a), left.len()) == (func.op(b), func.imm(b), right.len())
                && left.len() <= 3
                && repeatable()
                && left.iter().zip(right).all(|(&a, &b)| self.computed_alike(a, b, depth - 1))
    }

    pub fn int_constant(&mut self, ty: Type, number: i64) -> Value {
        self.func.constant(typed(ty, number))
    }

    /// Creates an instruction that runs just before the one being rewritten.
    pub fn emit(&mut self, op: Op, args: &[Value], imm: Imm, ty: Type) -> Value {
        args.iter().for_each(|&arg| self.notes[arg].uses += 1);
        let inst = self.func.create(op, args, imm, &[ty]);
        (self.notes[inst].home, self.notes[inst].epoch) = (self.block, self.epoch);
        self.fresh.push(inst);
        inst
    }

    /// Computes the value of `inst` in another way.
    pub fn redefine(&mut self, inst: Value, op: Op, args: &[Value], imm: Imm) {
        args.iter().for_each(|&arg| self.notes[arg].uses += 1);
        self.released.extend_from_slice(self.func.args(inst));
        self.func.rewrite(inst, op, args, imm);
        self.release();
    }

    pub fn set_operand(&mut self, inst: Value, index: usize, operand: Value) {
        let old = std::mem::replace(&mut self.func.args_mut(inst)[index], operand);
        self.move_use(old, operand);
    }

    /// Accounts for one use that was of `old` and is now of `new`.
    pub fn move_use(&mut self, old: Value, new: Value) {
        self.notes[new].uses += 1;
        self.released.push(old);
        self.release();
    }

    /// Hands the users of `inst` over to `value`. `inst` goes unless it has an effect.
    pub fn bypass(&mut self, inst: Value, value: Value) {
        let Note { uses, demand, .. } = self.notes[inst];
        self.notes[inst].uses = 0;
        self.notes[value].uses += uses;
        self.notes[value].demand |= demand;
        self.func.replace_uses(inst, value);
        if self.is_erasable(inst) {
            self.erase(inst);
        }
    }

    /// Hands the users of `inst` over to `value`, and removes it: its effect is known not to matter.
    pub fn replace(&mut self, inst: Value, value: Value) {
        self.bypass(inst, value);
        self.erase(inst);
    }

    pub fn erase(&mut self, inst: Value) {
        self.released.extend_from_slice(self.func.args(inst));
        self.func.remove(inst);
        self.release();
    }

    fn release(&mut self) {
        while let Some(value) = self.released.pop() {
            let value = self.func.resolve(value);
            self.notes[value].uses -= 1;
            if self.notes[value].uses == 0 && self.is_erasable(value) {
                self.released.extend_from_slice(self.func.args(value));
                self.func.remove(value);
            }
        }
    }

    /// Schedules a change to how `block` ends. The first one for a block makes the rest moot.
    pub fn cut(&mut self, block: Block, cut: Cut) {
        self.cuts.push((block, cut));
    }

    /// Puts the insertions, which are in order, into the current block.
    #[inline]
    pub fn flush_insertions(&mut self) {
        if self.insertions.is_empty() {
            return;
        }
        let insts = &mut self.func[self.block].insts;
        let mut merged = Vec::with_capacity(insts.len() + self.insertions.len());
        let mut copied = 0;
        for (position, inst) in self.insertions.drain(..) {
            merged.extend_from_slice(&insts[copied..position]);
            merged.push(inst);
            copied = position;
        }
        merged.extend_from_slice(&insts[copied..]);
        *insts = merged;
    }

    /// Makes the scheduled cuts.
    pub fn finish(mut self) -> Changed {
        let mut cuts = std::mem::take(&mut self.cuts);
        cuts.sort_by_key(|cut| cut.0);
        cuts.dedup_by_key(|cut| cut.0);
        // Deciding a branch edits the start of the next block, so traps cut blocks short after that.
        cuts.sort_by_key(|cut| matches!(cut.1, Cut::Trap(_)));
        for (block, cut) in cuts {
            match cut {
                Cut::Take(edge) => self.take_edge(block, edge),
                Cut::Trap(inst) => {
                    let insts = &mut self.func[block].insts;
                    insts.truncate(insts.iter().take_while(|&&other| other != inst).count());
                    self.func.attribute_to(self.func.source(inst));
                    self.func.terminate(block, Op::Unreachable, &[], Imm::None, []);
                }
            }
            self.changed |= Changed::CONTROL_FLOW;
        }
        self.changed
    }
}

/// The constant of an integer type with these low bits.
#[inline]
pub fn typed(ty: Type, number: i64) -> Const {
    if ty == Type::I32 { Const::I32(number as i32) } else { Const::I64(number) }
}
