//! Counts the bytes that a rewrite would save, before anything is changed.
//!
//! An operand that other instructions share does not go away with its user, and a value that gains
//! a second use needs a local. Both can turn a rule that looks shorter into a loss.

use smallvec::SmallVec;

use super::rewriter::Rewriter;
use crate::analysis::cost::{self, Bytes, LOCAL};
use crate::ir::{Const, Imm, Op, Value};

/// How many instructions that die with the old one are counted.
const MOST_DEATHS: u32 = 8;

/// How the uses of one value change.
struct Entry {
    value: Value,
    gained: u32,
    lost: u32,
}

/// The cost of the new code, to be set against the instruction that it replaces.
pub struct Ledger<'e, 'a> {
    rw: &'e Rewriter<'a>,
    saved: Bytes,
    entries: SmallVec<[Entry; 8]>,
}

impl<'e, 'a> Ledger<'e, 'a> {
    pub fn new(rw: &'e Rewriter<'a>) -> Self {
        Ledger { rw, saved: 0, entries: SmallVec::new() }
    }

    pub fn add_instruction(&mut self, op: Op, imm: Imm) {
        self.saved -= cost::operator(op, imm);
    }

    pub fn add_constant(&mut self, constant: Const) {
        self.saved -= cost::constant(constant);
    }

    pub fn add_use(&mut self, value: Value) {
        match self.rw.func.as_const(value) {
            Some(constant) => self.add_constant(constant),
            None => self.entry(value).gained += 1,
        }
    }

    fn entry(&mut self, value: Value) -> &mut Entry {
        let found = self.entries.iter().position(|entry| entry.value == value);
        let index = found.unwrap_or_else(|| {
            self.entries.push(Entry { value, gained: 0, lost: 0 });
            self.entries.len() - 1
        });
        &mut self.entries[index]
    }

    /// The bytes saved if what was added takes the place of `old`.
    pub fn saving(mut self, old: Value) -> Bytes {
        let rw = self.rw;
        let func = &*rw.func;
        let mut dying = SmallVec::<[Value; 8]>::from_slice(&[old]);
        for _ in 0..MOST_DEATHS {
            let Some(inst) = dying.pop() else { break };
            self.saved += cost::instruction(func, inst);
            for &operand in func.args(inst) {
                if let Some(constant) = func.as_const(operand) {
                    self.saved += cost::constant(constant);
                    continue;
                }
                let &mut Entry { gained, ref mut lost, .. } = self.entry(operand);
                *lost += 1;
                let (uses, lost) = (rw.func.uses(operand), *lost);
                if uses == 1 && rw.home(operand) != rw.home(inst) {
                    self.saved += crossing_cost(rw, operand);
                }
                if uses + gained == lost && rw.func.is_erasable(operand) {
                    dying.push(operand);
                }
            }
        }
        let outlives =
            |entry: &Entry| entry.lost > entry.gained && rw.func.uses(entry.value) > entry.lost;
        let keeps_operand = self.entries.iter().any(outlives);
        for &Entry { value, gained, lost } in &self.entries {
            // Reaching past a value that stays keeps two alive. A loop's variable then needs a copy.
            let is_variable =
                rw.func.op(value) == Op::Param && rw.cfg.is_loop_header(rw.home(value));
            if gained > lost && keeps_operand && is_variable {
                self.saved -= 2 * LOCAL;
            }
            let uses = rw.func.uses(value);
            let after = uses + gained - lost;
            self.saved += traffic(rw, value, uses) - traffic(rw, value, after);
            if after == 1 && gained == 1 && rw.home(value) != rw.func.block() {
                self.saved -= crossing_cost(rw, value);
            }
        }
        self.saved
    }
}

/// The local accesses, or the `drop`, that a value with this many uses in its own block needs.
fn traffic(rw: &Rewriter<'_>, value: Value, uses: u32) -> Bytes {
    match uses {
        _ if rw.func.op(value) == Op::Param => LOCAL * Bytes::from(uses),
        0 => Bytes::from(!rw.func.is_erasable(value)),
        1 => 0,
        _ => LOCAL * Bytes::from(uses),
    }
}

/// What it adds to [`traffic`] if the only use is in another block.
fn crossing_cost(rw: &Rewriter<'_>, value: Value) -> Bytes {
    if rw.func.op(value) == Op::Param { 0 } else { 2 * LOCAL }
}

/// Redefines `inst` unless that adds bytes. Returns whether it did.
pub fn redefine_if_no_longer(
    rw: &mut Rewriter<'_>,
    inst: Value,
    op: Op,
    args: &[Value],
    imm: Imm,
) -> bool {
    let mut ledger = Ledger::new(rw);
    ledger.add_instruction(op, imm);
    args.iter().for_each(|&arg| ledger.add_use(arg));
    let pays = ledger.saving(inst) >= 0;
    if pays {
        rw.func.rewrite(inst, op, args, imm);
    }
    pays
}
