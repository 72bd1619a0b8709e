//! Counts the bytes that a rewrite would save, before anything is changed.
//!
//! An operand that other instructions share does not go away with its user, and a value that gains
//! a second use needs a local. Both can turn a rule that looks shorter into a loss.

use smallvec::SmallVec;

use super::engine::Engine;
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
    engine: &'e Engine<'a>,
    saved: Bytes,
    entries: SmallVec<[Entry; 8]>,
}

impl<'e, 'a> Ledger<'e, 'a> {
    pub fn new(engine: &'e Engine<'a>) -> Self {
        Ledger { engine, saved: 0, entries: SmallVec::new() }
    }

    pub fn add_instruction(&mut self, op: Op, imm: Imm) {
        self.saved -= cost::operator(op, imm);
    }

    pub fn add_constant(&mut self, constant: Const) {
        self.saved -= cost::constant(constant);
    }

    pub fn add_use(&mut self, value: Value) {
        match self.engine.func.as_const(value) {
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
        let engine = self.engine;
        let func = &*engine.func;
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
                let (note, lost) = (engine.notes[operand], *lost);
                if note.uses == 1 && note.home != engine.notes[inst].home {
                    self.saved += crossing_cost(engine, operand);
                }
                if note.uses + gained == lost && engine.is_erasable(operand) {
                    dying.push(operand);
                }
            }
        }
        for &Entry { value, gained, lost } in &self.entries {
            let note = engine.notes[value];
            let after = note.uses + gained - lost;
            self.saved += traffic(engine, value, note.uses) - traffic(engine, value, after);
            if after == 1 && gained == 1 && note.home != engine.block {
                self.saved -= crossing_cost(engine, value);
            }
        }
        self.saved
    }
}

/// The local accesses, or the `drop`, that a value with this many uses in its own block needs.
fn traffic(engine: &Engine<'_>, value: Value, uses: u32) -> Bytes {
    match uses {
        _ if engine.func.op(value) == Op::Param => LOCAL * Bytes::from(uses),
        0 => Bytes::from(!engine.is_erasable(value)),
        1 => 0,
        _ => LOCAL * Bytes::from(uses),
    }
}

/// What it adds to [`traffic`] if the only use is in another block.
fn crossing_cost(engine: &Engine<'_>, value: Value) -> Bytes {
    if engine.func.op(value) == Op::Param { 0 } else { 2 * LOCAL }
}

impl Engine<'_> {
    /// Redefines `inst` unless that adds bytes. Returns whether it did.
    pub fn redefine_if_no_longer(&mut self, inst: Value, op: Op, args: &[Value], imm: Imm) -> bool {
        let mut ledger = Ledger::new(self);
        ledger.add_instruction(op, imm);
        args.iter().for_each(|&arg| ledger.add_use(arg));
        let pays = ledger.saving(inst) >= 0;
        if pays {
            self.redefine(inst, op, args, imm);
        }
        pays
    }
}
