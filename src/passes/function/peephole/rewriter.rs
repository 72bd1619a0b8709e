//! What every rewrite is given: a cursor that counts uses, the facts, and where values are defined.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::tree::{RULES, Tree};
use crate::analysis::cost::Costs;
use crate::analysis::facts::{Facts, IntFacts};
use crate::analysis::{Cfg, Dominators};
use crate::ir::{Block, Cursor, Effects, FuncId, Function, Imm, Module, Op, RefType, Type, Value};
use crate::passes::{Assumptions, Changed, Context, Remarker};

/// How many rewrites one instruction, and those made from it, may undergo in one sweep.
pub const REWRITE_BUDGET: u32 = 16;

/// How many operators deep two values are compared.
const SAME_DEPTH: u32 = 3;

/// A change to the control flow. These wait until the sweeps no longer need the graph.
pub enum Cut {
    /// This instruction traps.
    Trap(Value),
    /// The branch takes this edge.
    Take(usize),
}

pub struct Rewriter<'a> {
    pub func: Cursor<'a>,
    pub module: &'a Module,
    pub rules: &'a Tree,
    pub assume: Assumptions,
    pub costs: Costs,
    pub cfg: &'a Cfg,
    pub dominators: &'a Dominators,
    pub facts: Facts<'a>,
    pub changed: Changed,
    pub remarks: Option<(Remarker<'a>, FuncId)>,
    /// The block and the epoch of each value that the forward sweep has passed. Values of one epoch
    /// are in one block, with nothing but reads and traps between them.
    homes: SecondaryMap<Value, (Block, u32)>,
    epoch: u32,
    /// What the rewrite in progress has created, in the order in which it must run. The sweep
    /// rewrites it in turn, and then places it.
    pub fresh: Vec<Value>,
    /// The latest structs of this block that nothing has used yet.
    pub untouched: Vec<Value>,
    /// The last cast of each reference that the forward sweep has kept.
    pub casts: FxHashMap<Value, Value>,
    cuts: Vec<(Block, Cut)>,
}

impl<'a> Rewriter<'a> {
    pub fn new(
        func: &'a mut Function,
        cx: &Context<'a>,
        cfg: &'a Cfg,
        dominators: &'a Dominators,
    ) -> Rewriter<'a> {
        // No rewrite here asks about an `unreachable`, so the weaker promise is as good.
        let traps_never_happen = cx.settings.assume.ignored_effects().contains(Effects::TRAP);
        Rewriter {
            facts: Facts::new(cx.module, func),
            homes: func.value_map((func.entry(), 0)),
            func: cx.counting_cursor(func),
            module: cx.module,
            rules: cx.settings.rules.as_deref().unwrap_or_else(|| &RULES),
            assume: Assumptions { traps_never_happen, ..cx.settings.assume },
            costs: cx.costs(),
            cfg,
            dominators,
            changed: Changed::NOTHING,
            remarks: cx.settings.remarks.of(super::PASS.name, cx.module).map(|it| (it, cx.id)),
            epoch: 0,
            fresh: Vec::new(),
            untouched: Vec::new(),
            casts: FxHashMap::default(),
            cuts: Vec::new(),
        }
    }

    #[inline]
    pub fn int(&self, value: Value) -> IntFacts {
        self.facts.int(&self.func, value)
    }

    pub fn reference(&self, value: Value) -> RefType {
        self.facts.reference(&self.func, value)
    }

    #[inline]
    pub fn has_one_use(&self, value: Value) -> bool {
        self.func.uses(value) == 1
    }

    /// The block that defines `value`.
    #[inline]
    pub fn home(&self, value: Value) -> Block {
        self.homes[value].0
    }

    /// Notes that `value` is defined where the cursor is.
    #[inline]
    pub fn note_definition(&mut self, value: Value) {
        self.homes[value] = (self.func.block(), self.epoch);
    }

    /// Notes that the cursor has entered a block, or passed more than a read or a trap.
    #[inline]
    pub fn start_epoch(&mut self) {
        self.epoch += 1;
    }

    /// Whether `value` could as well have been computed where the forward sweep is now.
    pub fn is_current(&self, value: Value) -> bool {
        self.homes[value].1 == self.epoch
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
            let undisturbed = self.homes[a].1 == self.homes[b].1;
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

    /// Creates an instruction that runs just before the one being rewritten.
    pub fn emit(&mut self, op: Op, args: &[Value], imm: Imm, ty: Type) -> Value {
        let inst = self.func.create(op, args, imm, &[ty]);
        self.note_definition(inst);
        self.fresh.push(inst);
        inst
    }

    /// Schedules a change to how `block` ends. The first one for a block makes the rest moot.
    pub fn cut(&mut self, block: Block, cut: Cut) {
        self.cuts.push((block, cut));
    }

    /// Makes the scheduled cuts.
    pub fn finish(mut self) -> Changed {
        self.cuts.sort_by_key(|cut| cut.0);
        self.cuts.dedup_by_key(|cut| cut.0);
        // Deciding a branch edits the start of the next block, so traps cut blocks short after that.
        self.cuts.sort_by_key(|cut| matches!(cut.1, Cut::Trap(_)));
        for (block, cut) in std::mem::take(&mut self.cuts) {
            self.func.goto_end(block);
            match cut {
                _ if self.func.incoming(block) == 0 => {}
                Cut::Take(edge) => self.func.take_edge(block, edge),
                Cut::Trap(inst) => {
                    let position =
                        self.func[block].insts().iter().take_while(|&&i| i != inst).count();
                    self.func.goto(block, position);
                    self.func.trap();
                }
            }
            self.changed |= Changed::CONTROL_FLOW;
        }
        self.changed
    }
}
