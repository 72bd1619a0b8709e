//! The contents of a memory as the history of its writes, through which a read looks back.

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use super::terms::{BOOL, FALSE, Head, Stage, Symbol, TRUE, Term, Terms};
use super::{MAX_WORK, TooLarge};
use crate::ir::{Memory, MemoryId};
use crate::testing::prove::semantics::bits;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Contents(u32);
entity_impl!(Contents, "m");

/// A write, with the contents before it. Addresses wrap around, since bounds are checked apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum History {
    Start(Stage, MemoryId),
    Store { before: Contents, to: Term, value: Term },
    Fill { before: Contents, to: Term, length: Term, byte: Term },
    Copy { before: Contents, to: Term, length: Term, source: Contents, from: Term },
    Either(Term, Contents, Contents),
}

#[derive(Default)]
pub struct Memories {
    histories: PrimaryMap<Contents, History>,
    interned: FxHashMap<History, Contents>,
    bytes: FxHashMap<(Contents, Term), Term>,
}

/// A read that has to be made first.
type Needed = (Contents, Term);

impl Memories {
    pub fn make(&mut self, history: History) -> Contents {
        match history {
            History::Either(_, a, b) if a == b => a,
            _ => *self.interned.entry(history).or_insert_with(|| self.histories.push(history)),
        }
    }

    /// The little-endian number that `size` bytes make.
    pub fn load(
        &mut self,
        terms: &mut Terms,
        contents: Contents,
        address: Term,
        size: u8,
    ) -> Result<Term, TooLarge> {
        let mut value = self.byte(terms, contents, address)?;
        for index in 1..size {
            let address = terms.offset(address, index.into());
            let byte = self.byte(terms, contents, address)?;
            value = terms.concat(byte, value);
        }
        Ok(value)
    }

    fn byte(&mut self, terms: &mut Terms, contents: Contents, at: Term) -> Result<Term, TooLarge> {
        let mut pending = vec![(contents, at)];
        while let Some(&read) = pending.last() {
            match self.look_back(terms, read) {
                _ if terms.work > MAX_WORK => return Err(TooLarge),
                Ok(byte) => {
                    self.bytes.insert(read, byte);
                    pending.pop();
                }
                Err(needed) => pending.push(needed),
            }
        }
        Ok(self.bytes[&(contents, at)])
    }

    /// Takes a read past one write.
    fn look_back(&self, terms: &mut Terms, (contents, at): Needed) -> Result<Term, Needed> {
        let known = |read: Needed| self.bytes.get(&read).copied().ok_or(read);
        terms.work += 1;
        let (hit, byte, before) = match self.histories[contents] {
            History::Start(stage, memory) => {
                return Ok(terms.free(Symbol::Byte(stage, memory), &[at], 8));
            }
            History::Store { before, to, value } => {
                let (size, distance) = (terms.width(value) / 8, terms.sub(at, to));
                match terms.as_constant(distance) {
                    Some(n) if n < size.into() => return Ok(terms.extract(value, 8 * n as u32, 8)),
                    Some(_) => return known((before, at)),
                    None => {}
                }
                return Ok((0..size).fold(known((before, at))?, |rest, index| {
                    let address = terms.offset(to, index.into());
                    let (hit, byte) = (terms.eq(at, address), terms.extract(value, 8 * index, 8));
                    terms.ite(hit, byte, rest)
                }));
            }
            History::Fill { before, to, length, byte } => {
                let distance = terms.sub(at, to);
                (terms.below(distance, length), Ok(byte), before)
            }
            History::Copy { before, to, length, source, from } => {
                let distance = terms.sub(at, to);
                (terms.below(distance, length), known((source, terms.add(from, distance))), before)
            }
            History::Either(test, a, b) => (test, known((a, at)), b),
        };
        match hit {
            TRUE => byte,
            FALSE => known((before, at)),
            _ => Ok(terms.ite(hit, byte?, known((before, at))?)),
        }
    }
}

/// A memory as it is declared, at one stage of a run.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    pub declared: &'a Memory,
    pub id: MemoryId,
    pub stage: Stage,
}

impl Extent<'_> {
    /// Wide enough that no sum of an address, an offset and a size wraps around or looks negative.
    fn width(self) -> u32 {
        bits(self.declared.limits.address) + 2
    }

    /// The number of pages. It lies within the limits, and no call makes it less.
    pub fn pages(self, terms: &mut Terms) -> Term {
        let (limits, width) = (self.declared.limits, self.width());
        let pages_at = |terms: &mut Terms, at| terms.free(Symbol::Pages(at, self.id), &[], width);
        let addressable = (1 << (width - 2)) / self.declared.bytes_in(1);
        for stage in (0..=self.stage).rev() {
            let pages = pages_at(terms, stage);
            if terms.axioms.contains_key(&pages) {
                break;
            }
            let least = match stage {
                0 => terms.constant(limits.min.into(), width),
                _ => pages_at(terms, stage - 1),
            };
            let most = terms.constant(limits.max.map_or(addressable, u128::from), width);
            let bounds = [terms.at_most(least, pages), terms.at_most(pages, most)];
            let bounds = terms.all(&bounds);
            terms.axioms.insert(pages, bounds);
        }
        pages_at(terms, self.stage)
    }

    /// Whether the `length` bytes that start `offset` past `address` reach out of the memory.
    pub fn overruns(self, terms: &mut Terms, address: Term, offset: u64, length: Term) -> Term {
        let width = self.width();
        let [address, length] = [address, length].map(|term| terms.zero_extend(term, width));
        let reach = terms.offset(length, offset.into());
        let end = terms.as_constant(address).zip(terms.as_constant(reach)).map(|(a, b)| a + b);
        if end.is_some_and(|end| end <= self.declared.bytes_in(self.declared.limits.min)) {
            return FALSE;
        }
        let (pages, page) = (self.pages(terms), self.declared.bytes_in(1).ilog2());
        let shift = terms.constant(page.into(), width);
        let size = terms.make(Head::Smt("bvshl"), &[pages, shift], width);
        // All accesses from one address share this subtraction, and differ only in a constant.
        let room = terms.sub(size, address);
        terms.make(Head::Smt("bvslt"), &[room, reach], BOOL)
    }
}
