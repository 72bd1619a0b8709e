//! Immediates. Each is checked to suit its operator, which the typing queries take for granted.

use super::cursor::Cursor;
use super::literals;
use crate::ir::{
    AtomicPlace, Composite, Imm, ImmKind, MemArg, ModuleEntity, Op, Order, RefType, TypeId,
};
use crate::text::diagnostics::{Parsed, count, error, unknown};
use crate::text::grammar::tokens::Kind;
use crate::text::spelling::keyword;

impl Cursor<'_> {
    /// Reads the immediate of `op`, unless that names a variable or a slot.
    pub fn immediate(&mut self, op: Op) -> Parsed<Imm> {
        Ok(match op.imm_kind() {
            ImmKind::None => Imm::None,
            ImmKind::Index | ImmKind::Var | ImmKind::Slot => {
                return Err(error(self.head, format!("`{op}` is not constant")));
            }
            ImmKind::Func => Imm::Func(self.entity()?),
            ImmKind::Global => Imm::Global(self.entity()?),
            ImmKind::Tag => Imm::Tag(self.entity()?),
            ImmKind::Data => Imm::Data(self.entity()?),
            ImmKind::Elem => Imm::Elem(self.entity()?),
            ImmKind::Table => Imm::Table(self.optional(0)?),
            ImmKind::Memory => Imm::Memory(self.optional(0)?),
            ImmKind::MemoryData => Imm::MemoryData(self.optional(1)?, self.entity()?),
            ImmKind::TableElem => Imm::TableElem(self.optional(1)?, self.entity()?),
            ImmKind::MemoryPair => self.pair(Imm::MemoryPair)?,
            ImmKind::TablePair => self.pair(Imm::TablePair)?,
            ImmKind::MemArg(size) => Imm::MemArg(self.access(size)?),
            ImmKind::MemLane(size) => Imm::MemLane(self.access(size)?, self.lane(16 / size)?),
            ImmKind::Lane(lanes) => Imm::Lane(self.lane(lanes)?),
            ImmKind::Shuffle => {
                let mut lanes = [0; 16];
                for lane in &mut lanes {
                    *lane = self.lane(32)?;
                }
                Imm::Shuffle(lanes)
            }
            ImmKind::Indirect => {
                let table = self.optional(1)?;
                Imm::Indirect(self.defined_type(op)?, table)
            }
            ImmKind::Type => Imm::Type(self.defined_type(op)?),
            ImmKind::Field => self.field(op)?,
            ImmKind::Fixed => {
                let (ty, length) = (self.defined_type(op)?, self.unsigned("a length")?);
                Imm::Fixed(ty, length)
            }
            ImmKind::TypeData => Imm::TypeData(self.defined_type(op)?, self.entity()?),
            ImmKind::TypeElem => Imm::TypeElem(self.defined_type(op)?, self.entity()?),
            ImmKind::TypePair => Imm::TypePair(self.defined_type(op)?, self.defined_type(op)?),
            ImmKind::Ref => Imm::Ref(self.reference_type()?),
            ImmKind::Cast => Imm::Cast(self.reference_type()?, self.reference_type()?),
            ImmKind::Atomic => self.atomic(op)?,
        })
    }

    fn atomic(&mut self, op: Op) -> Parsed<Imm> {
        let word = self.expect(Kind::Word, "`seqcst` or `acqrel`")?;
        let named = Order::NAMED.iter().find(|named| named.1 == self.text(word));
        let missing = || unknown(self.scope.text, word, "order", Order::NAMED.map(|named| named.1));
        let order = named.ok_or_else(missing)?.0;
        let plain = op.atomic().expect("it takes this immediate").plain();
        Ok(Imm::Atomic(order, AtomicPlace::of(self.immediate(plain)?)))
    }

    pub fn entity<E: ModuleEntity>(&mut self) -> Parsed<E> {
        match self.take(Kind::Name) {
            Some(name) => self.scope.entity(name),
            None => Err(self.expected(&format!("the $name of a `{}`", keyword(E::SPACE)))),
        }
    }

    /// A memory or table that may be left out, ahead of `required` other names.
    fn optional<E: ModuleEntity>(&mut self, required: usize) -> Parsed<E> {
        let names = self.rest.iter().take_while(|atom| atom.kind == Kind::Name);
        let name = (names.count() > required).then(|| self.advance().span);
        self.scope.entity_or_first(name, self.head)
    }

    /// A destination and a source: both or neither.
    fn pair<E: ModuleEntity>(&mut self, make: fn(E, E) -> Imm) -> Parsed<Imm> {
        let is_named = self.at(Kind::Name);
        let to = self.optional(0)?;
        Ok(make(to, if is_named { self.entity()? } else { to }))
    }

    fn access(&mut self, size: u8) -> Parsed<MemArg> {
        let text = self.scope.text;
        let [offset, align] = self.settings(["offset", "align"])?;
        Ok(MemArg {
            memory: self.optional(0)?,
            offset: offset.map_or(Ok(0), |offset| literals::unsigned(text, offset))?,
            align_log2: align.map_or(Ok(size.ilog2()), |align| literals::log2(text, align))? as u8,
        })
    }

    fn lane(&mut self, lanes: u8) -> Parsed<u8> {
        match self.unsigned("a lane")? {
            lane if lane < lanes => Ok(lane),
            lane => Err(error(self.last, format!("lane {lane} is not among the {lanes} lanes"))),
        }
    }

    fn reference_type(&mut self) -> Parsed<RefType> {
        self.scope.reference_type(self.type_atom()?)
    }

    fn defined_type(&mut self, op: Op) -> Parsed<TypeId> {
        let id = self.entity()?;
        let def = &self.module.types[id];
        let (wanted, fits) = match op.name().split('.').next() {
            Some("array") => ("an array type", matches!(def.composite, Composite::Array(_))),
            Some("struct") => ("a struct type", matches!(def.composite, Composite::Struct(_))),
            Some("ref") => ("a type with a descriptor", def.descriptor.is_some()),
            _ => ("a function type", matches!(def.composite, Composite::Func(_))),
        };
        if !fits {
            let name = self.text(self.last);
            return Err(error(
                self.last,
                format!("`{op}` needs {wanted}, and `{name}` is not one"),
            ));
        }
        Ok(id)
    }

    fn field(&mut self, op: Op) -> Parsed<Imm> {
        let ty = self.defined_type(op)?;
        let type_name = self.last;
        let index = match self.take(Kind::Name) {
            Some(name) => {
                self.scope.declared_type(type_name)?.fields.find(self.scope.text, name, "field")?
            }
            None => self.unsigned("a field")?,
        };
        let fields = self.module.types.fields(ty).len();
        if index as usize >= fields {
            let (name, fields) = (self.text(type_name), count(fields, "field"));
            return Err(error(self.last, format!("no field {index}: `{name}` has {fields}")));
        }
        Ok(Imm::Field(ty, index))
    }
}
