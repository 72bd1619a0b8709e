//! Copies the input's entries, less all that they say about code.
//!
//! Call sites go, along with the claims that they are complete. So do macros.

use gimli::write::{self, DebugInfoRef, UnitEntryId, UnitId};
use gimli::{AttributeValue, DwAt, constants as dw};

use super::expression::{Globals, Timeless, Translator};
use super::lines::LineTable;
use super::units::{EntryId, Unit, Value, follow};
use super::{Flaw, Result};

/// The output, with a unit for each one of the input.
pub struct Writer<'a> {
    pub units: &'a [Unit<'a>],
    globals: &'a Globals,
    pub dwarf: write::Dwarf,
    pub tables: Vec<LineTable>,
    /// For each unit, its copy and those of its entries.
    copies: Vec<(UnitId, Vec<UnitEntryId>)>,
}

/// Whether an attribute is about addresses in the code, or about sections that are laid out anew.
fn is_stale(name: DwAt) -> bool {
    matches!(
        name,
        dw::DW_AT_low_pc
            | dw::DW_AT_high_pc
            | dw::DW_AT_ranges
            | dw::DW_AT_entry_pc
            | dw::DW_AT_start_scope
            | dw::DW_AT_frame_base
            | dw::DW_AT_sibling
            | dw::DW_AT_call_all_calls
            | dw::DW_AT_call_all_source_calls
            | dw::DW_AT_call_all_tail_calls
            | dw::DW_AT_GNU_all_call_sites
            | dw::DW_AT_GNU_all_source_call_sites
            | dw::DW_AT_GNU_all_tail_call_sites
            | dw::DW_AT_GNU_pubnames
    )
}

impl<'a> Writer<'a> {
    pub fn copy(units: &'a [Unit<'a>], globals: &'a Globals) -> Result<Writer<'a>> {
        let (dwarf, tables, copies) = Default::default();
        let mut writer = Writer { units, globals, dwarf, tables, copies };
        for unit in units {
            let mut copy = write::Unit::new(unit.reader().encoding(), write::LineProgram::none());
            let mut ids = vec![copy.root()];
            ids.extend(unit.entries[1..].iter().map(|_| copy.reserve()));
            writer.copies.push((writer.dwarf.units.add(copy), ids));
            writer.tables.push(LineTable::new(unit, &mut writer.dwarf.line_strings));
        }
        (0..units.len()).try_for_each(|unit| writer.copy_unit(unit))?;
        Ok(writer)
    }

    pub fn finish(mut self) -> write::Dwarf {
        for ((id, _), table) in self.copies.iter().zip(self.tables) {
            self.dwarf.units.get_mut(*id).line_program = table.finish();
        }
        self.dwarf
    }

    pub fn unit(&mut self, unit: usize) -> &mut write::Unit {
        self.dwarf.units.get_mut(self.copies[unit].0)
    }

    pub fn copy_of(&self, entry: EntryId) -> UnitEntryId {
        self.copies[entry.unit].1[entry.index]
    }

    fn copy_unit(&mut self, unit: usize) -> Result<()> {
        let (source, mut index) = (&self.units[unit], 0);
        while let Some(entry) = source.entries.get(index) {
            if matches!(entry.tag, dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site) {
                index = entry.end;
                continue;
            }
            let [copy, parent] = [index, entry.parent].map(|i| self.copies[unit].1[i]);
            if index > 0 {
                self.unit(unit).add_reserved(copy, parent, entry.tag);
            }
            let attributes = source.attributes(index);
            self.unit(unit).get_mut(copy).reserve(attributes.len());
            for &(name, value) in attributes.iter().filter(|attribute| !is_stale(attribute.0)) {
                if let Some(value) = self.convert(unit, value, unit)? {
                    self.unit(unit).get_mut(copy).set(name, value);
                }
            }
            index += 1;
        }
        Ok(())
    }

    /// A reference to the copy of `entry`, from an entry of `unit`.
    pub fn reference(&self, entry: EntryId, unit: usize) -> write::AttributeValue {
        let (home, copy) = (self.copies[entry.unit].0, self.copy_of(entry));
        if entry.unit == unit {
            write::AttributeValue::UnitRef(copy)
        } else {
            write::AttributeValue::DebugInfoRef(DebugInfoRef::Entry(home, copy))
        }
    }

    /// A file of the unit `from`, for an attribute in the unit `to`.
    pub fn file(&mut self, from: usize, index: u64, to: usize) -> Option<write::AttributeValue> {
        let file = self.tables[to].file(self.units, from, index, &mut self.dwarf.line_strings)?;
        Some(write::AttributeValue::FileIndex(Some(file)))
    }

    /// The value of an attribute in the unit `from`, for one in `to`. Nothing if it cannot stay.
    pub fn convert(
        &mut self,
        from: usize,
        value: Value<'a>,
        to: usize,
    ) -> Result<Option<write::AttributeValue>> {
        use write::AttributeValue as New;
        let unit = self.units[from].reader();
        macro_rules! convert {
            ($($same:ident)*; $($rest:tt)*) => {
                match value { $(AttributeValue::$same(it) => New::$same(it),)* $($rest)* }
            };
        }
        Ok(Some(convert! {
            Data1 Data2 Data4 Data8 Data16 Sdata Udata Encoding DecimalSign Endianity Accessibility
            Visibility Virtuality Language AddressClass IdentifierCase CallingConvention Inline Ordering;
            AttributeValue::Flag(true) => New::FlagPresent,
            AttributeValue::Flag(false) => New::Flag(false),
            AttributeValue::Block(bytes) => New::Block(bytes.to_vec()),
            AttributeValue::FileIndex(index) => return Ok(self.file(from, index, to)),
            AttributeValue::UnitRef(_) | AttributeValue::DebugInfoRef(_) => {
                let entry = follow(self.units, from, value);
                self.reference(entry.ok_or_else(|| Flaw::damage("a reference leads to no entry"))?, to)
            }
            AttributeValue::String(_)
            | AttributeValue::DebugStrRef(_)
            | AttributeValue::DebugStrOffsetsIndex(_)
            | AttributeValue::DebugLineStrRef(_) => {
                New::StringRef(self.dwarf.strings.add(unit.attr_string(value)?.slice()))
            }
            AttributeValue::Exprloc(expression) => {
                let (translator, mut bytes) = (Translator { unit, globals: self.globals }, Vec::new());
                if translator.translate(expression, &mut Timeless, &mut bytes).is_none() {
                    return Ok(None);
                }
                New::Exprloc(write::Expression::raw(bytes))
            }
            _ => return Ok(None),
        }))
    }
}
