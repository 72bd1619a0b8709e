//! Reads each unit of the input into flat lists of entries and of rows.

use std::ops::Range;

use gimli::{AttributeValue, DwAt, DwTag, UnitRef, UnitType, constants as dw};
use rayon::prelude::*;

use super::{Bytes, Flaw, Input, MAX_DEPTH, Result};
use crate::ir::range_map::RangeMap;

/// A little less than compilers take, so that the list need not grow.
const BYTES_PER_ATTRIBUTE: usize = 3;

pub type Value<'a> = AttributeValue<Bytes<'a>>;

/// An entry of the input: the index of its unit, and its own in that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EntryId {
    pub unit: usize,
    pub index: usize,
}

pub struct Entry {
    pub tag: DwTag,
    pub parent: usize,
    /// The index after its last descendant.
    pub end: usize,
    attributes: Range<usize>,
}

/// A place in the source. Line 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// The unit whose table `file` is an index of.
    unit: u32,
    file: u32,
    pub line: u32,
    pub column: u32,
}

impl Line {
    pub fn unit(self) -> usize {
        self.unit as usize
    }

    pub fn file(self) -> u64 {
        self.file.into()
    }

    pub fn without_column(self) -> Line {
        Line { column: 0, ..self }
    }
}

/// The rows of one body.
#[derive(Default)]
pub struct Rows {
    pub unit: usize,
    pub body: usize,
    /// By address.
    pub lines: RangeMap<(), Line>,
    pub prologue_end: u32,
}

pub struct Unit<'a> {
    dwarf: &'a gimli::Dwarf<Bytes<'a>>,
    unit: gimli::Unit<Bytes<'a>>,
    /// In preorder, so the root is the first.
    pub entries: Vec<Entry>,
    /// Where each entry is.
    offsets: Vec<gimli::UnitOffset>,
    attributes: Vec<(DwAt, Value<'a>)>,
    pub rows: Vec<Rows>,
}

pub fn read<'a>(dwarf: &'a gimli::Dwarf<Bytes<'a>>, input: &Input) -> Result<Vec<Unit<'a>>> {
    let (mut headers, mut reader) = (Vec::new(), dwarf.units());
    while let Some(header) = reader.next()? {
        headers.push(header);
    }
    let is_plain = |header: &gimli::UnitHeader<_>| header.type_() == UnitType::Compilation;
    if !headers.iter().all(is_plain) || !input.section(".debug_types").is_empty() {
        return Err(Flaw("it has type units or split units".into()));
    }
    let sizes = || headers.iter().map(|header| header.address_size());
    if !(sizes().all(|size| size == 4) || sizes().all(|size| size == 8)) {
        return Err(Flaw::damage("its addresses are not all 4 or all 8 bytes long"));
    }
    let read_unit = |(index, header)| {
        let unit = dwarf.unit(header)?;
        if unit.dwo_id.is_some() {
            return Err(Flaw("it has split units".into()));
        }
        let (entries, offsets, rows) = Default::default();
        let attributes = Vec::with_capacity(unit.header.unit_length() / BYTES_PER_ATTRIBUTE);
        let mut unit = Unit { dwarf, unit, entries, offsets, attributes, rows };
        unit.read_entries()?;
        unit.read_rows(index as u32, input)?;
        Ok(unit)
    };
    // The first flaw is the same on any number of threads.
    let units: Vec<Result<_>> = headers.into_par_iter().enumerate().map(read_unit).collect();
    units.into_iter().collect()
}

/// The entry that an attribute of one in `unit` refers to.
pub fn follow(units: &[Unit<'_>], unit: usize, reference: Value<'_>) -> Option<EntryId> {
    let (unit, offset) = match reference {
        AttributeValue::UnitRef(offset) => (unit, offset),
        AttributeValue::DebugInfoRef(offset) => {
            let starts_before =
                |unit: &Unit<'_>| unit.unit.header.debug_info_offset() <= Some(offset);
            let unit = units.partition_point(starts_before).checked_sub(1)?;
            (unit, offset.to_unit_offset(&units[unit].unit.header)?)
        }
        _ => return None,
    };
    let index = units[unit].offsets.binary_search(&offset).ok()?;
    Some(EntryId { unit, index })
}

impl<'a> Unit<'a> {
    pub fn reader(&self) -> UnitRef<'_, Bytes<'a>> {
        self.unit.unit_ref(self.dwarf)
    }

    pub fn attributes(&self, entry: usize) -> &[(DwAt, Value<'a>)] {
        &self.attributes[self.entries[entry].attributes.clone()]
    }

    pub fn attribute(&self, entry: usize, name: DwAt) -> Option<Value<'a>> {
        self.attributes(entry).iter().find(|attribute| attribute.0 == name).map(|found| found.1)
    }

    /// Whether an entry says where its code is, or that it has been removed.
    pub fn has_code(&self, entry: usize) -> bool {
        self.attributes(entry).iter().any(|it| matches!(it.0, dw::DW_AT_low_pc | dw::DW_AT_ranges))
    }

    /// The addresses of an entry's code.
    pub fn ranges(&self, entry: usize) -> Result<Vec<Range<u64>>> {
        let (reader, mut ranges) = (self.reader(), Vec::new());
        let attribute = |name| self.attribute(entry, name);
        if let Some(list) = attribute(dw::DW_AT_ranges) {
            let mut list = reader.attr_ranges(list)?.ok_or(gimli::Error::UnsupportedOffset)?;
            while let Some(range) = list.next()? {
                ranges.push(range.begin..range.end);
            }
        } else if let (Some(low), Some(high)) =
            (attribute(dw::DW_AT_low_pc), attribute(dw::DW_AT_high_pc))
            && let Some(low) = reader.attr_address(low)?
        {
            let end = high.udata_value().map(|length| low.saturating_add(length));
            ranges.extend(reader.attr_address(high)?.or(end).map(|end| low..end));
        }
        ranges.retain(|range| !range.is_empty());
        Ok(ranges)
    }

    fn read_entries(&mut self) -> Result<()> {
        let mut reader = self.unit.entries_raw(None)?;
        let (mut entry, mut open) = (gimli::DebuggingInformationEntry::null(), Vec::<usize>::new());
        while !reader.is_empty() && (self.entries.is_empty() || !open.is_empty()) {
            let index = self.entries.len();
            if !reader.read_entry(&mut entry)? {
                open.pop().inspect(|&closed| self.entries[closed].end = index);
                continue;
            }
            let start = self.attributes.len();
            self.attributes.extend(entry.attrs().iter().map(|it| (it.name(), it.value())));
            self.offsets.push(entry.offset());
            self.entries.push(Entry {
                tag: entry.tag(),
                parent: open.last().copied().unwrap_or(0),
                end: index + 1,
                attributes: start..self.attributes.len(),
            });
            open.extend(entry.has_children().then_some(index));
            if open.len() > MAX_DEPTH {
                return Err(Flaw(format!("its entries nest more than {MAX_DEPTH} deep")));
            }
        }
        let count = self.entries.len();
        open.into_iter().for_each(|unclosed| self.entries[unclosed].end = count);
        match self.entries.first() {
            Some(root) if root.tag == dw::DW_TAG_compile_unit => Ok(()),
            _ => Err(Flaw::damage("a unit does not start with `DW_TAG_compile_unit`")),
        }
    }

    fn read_rows(&mut self, unit: u32, input: &Input) -> Result<()> {
        let Some(program) = self.unit.line_program.clone() else { return Ok(()) };
        let mut reader = program.rows();
        let (mut is_live, mut current, mut previous) = (None, None, 0);
        while let Some((_, row)) = reader.next_row()? {
            // gimli hides the end of a sequence that is at a tombstone.
            if row.address() < std::mem::replace(&mut previous, row.address()) {
                (is_live, current) = (None, None);
            }
            let is_inside = |&body: &usize| input.code.is_in(body, row.address());
            let body = current.filter(is_inside).or_else(|| input.code.body_at(row.address()));
            // The later rows of a removed function may well look like addresses in another.
            let is_kept = *is_live.get_or_insert(body.is_some());
            let body = body.filter(|_| is_kept);
            if let Some(body) = body.filter(|&body| !row.end_sequence() || current == Some(body)) {
                if current.replace(body) != Some(body) {
                    self.rows.push(Rows { unit: unit as usize, body, ..Rows::default() });
                }
                let rows = self.rows.last_mut().expect("one was just added");
                let line = row.line().filter(|_| !row.end_sequence()).map_or(0, u64::from) as u32;
                let column = match row.column() {
                    gimli::ColumnType::LeftEdge => 0,
                    gimli::ColumnType::Column(column) => column.get() as u32,
                };
                let address = row.address() as u32;
                let file = row.file_index().try_into().unwrap_or(u32::MAX);
                rows.lines.push((), address..u32::MAX, Line { unit, file, line, column });
                if row.prologue_end() && rows.prologue_end == 0 {
                    rows.prologue_end = address;
                }
            }
            if row.end_sequence() {
                (is_live, current) = (None, None);
            }
        }
        Ok(())
    }
}
