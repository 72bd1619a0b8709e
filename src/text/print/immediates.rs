//! Immediates, and the list of parts that follows an operator.

use std::fmt::Display;

use super::Printer;
use crate::ir::{Imm, MemArg, ModuleEntity, Op, Order, TypeId};

/// What follows an operator: a space, then parts with commas between them.
pub(super) struct Parts<'a> {
    pub out: &'a mut String,
    separator: &'static str,
}

impl<'a> Parts<'a> {
    pub fn after(op: Op, out: &'a mut String) -> Parts<'a> {
        out.push_str(op.name());
        Parts { out, separator: " " }
    }

    pub fn part(&mut self, part: impl Display) {
        self.out.push_str(std::mem::replace(&mut self.separator, ", "));
        put!(self.out, "{part}");
    }

    /// Adds to the first part, which holds all the immediates.
    pub fn immediate(&mut self, word: impl Display) {
        self.separator = " ";
        self.part(word);
    }

    /// Adds what differs from the defaults of `op`, if it is an access.
    pub fn settings(&mut self, op: Op, imm: Imm) {
        let (Imm::MemArg(access) | Imm::MemLane(access, _)) = imm else { return };
        if access.offset != 0 {
            self.part(format_args!("offset={}", access.offset));
        }
        if op.access_size().map(u8::ilog2) != Some(access.align_log2.into()) {
            self.part(format_args!("align={}", 1u64.unbounded_shl(access.align_log2.into())));
        }
    }
}

impl Printer<'_> {
    /// Prints an immediate, except for a variable, a slot or the settings of an access.
    pub(super) fn immediate(&self, parts: &mut Parts, imm: Imm) {
        match imm {
            Imm::None | Imm::Index(_) | Imm::Var(_) | Imm::Slot(_) => {}
            Imm::Func(func) => self.mention(parts, func),
            Imm::Global(global) => self.mention(parts, global),
            Imm::Type(ty) => self.mention(parts, ty),
            Imm::Tag(tag) => self.mention(parts, tag),
            Imm::Data(data) => self.mention(parts, data),
            Imm::Elem(elem) => self.mention(parts, elem),
            Imm::Table(table) => self.unless_first(parts, &[table]),
            Imm::Memory(memory) | Imm::MemArg(MemArg { memory, .. }) => {
                self.unless_first(parts, &[memory]);
            }
            Imm::MemoryPair(to, from) => self.unless_first(parts, &[to, from]),
            Imm::TablePair(to, from) => self.unless_first(parts, &[to, from]),
            Imm::Lane(lane) => parts.immediate(lane),
            Imm::Shuffle(lanes) => lanes.iter().for_each(|lane| parts.immediate(lane)),
            Imm::MemLane(access, lane) => {
                self.unless_first(parts, &[access.memory]);
                parts.immediate(lane);
            }
            Imm::Indirect(ty, table) => self.qualified(parts, table, ty),
            Imm::MemoryData(memory, data) => self.qualified(parts, memory, data),
            Imm::TableElem(table, elem) => self.qualified(parts, table, elem),
            Imm::Field(ty, index) => match self.fields.get(&(ty, index)) {
                Some(field) => self.typed(parts, ty, field),
                None => self.typed(parts, ty, index),
            },
            Imm::Fixed(ty, length) => self.typed(parts, ty, length),
            Imm::TypeData(ty, data) => self.typed(parts, ty, self.name(data)),
            Imm::TypeElem(ty, elem) => self.typed(parts, ty, self.name(elem)),
            Imm::TypePair(to, from) => self.typed(parts, to, self.name(from)),
            Imm::Atomic(order, place) => {
                parts.immediate(Order::NAMED[order as usize].1);
                self.immediate(parts, place.imm());
            }
            Imm::Ref(ty) => parts.immediate(self.ty(ty)),
            Imm::Cast(from, to) => {
                [from, to].into_iter().for_each(|ty| parts.immediate(self.ty(ty)))
            }
        }
    }

    fn mention(&self, parts: &mut Parts, entity: impl ModuleEntity) {
        parts.immediate(self.name(entity));
    }

    fn unless_first<E: ModuleEntity>(&self, parts: &mut Parts, entities: &[E]) {
        if entities.iter().any(|entity| entity.index() != 0) {
            entities.iter().for_each(|&entity| self.mention(parts, entity));
        }
    }

    fn qualified(&self, parts: &mut Parts, place: impl ModuleEntity, entity: impl ModuleEntity) {
        self.unless_first(parts, &[place]);
        self.mention(parts, entity);
    }

    fn typed(&self, parts: &mut Parts, ty: TypeId, detail: impl Display) {
        self.mention(parts, ty);
        parts.immediate(detail);
    }
}
