//! Reads DWARF as a debugger does. It shares no code with the rewriter that it is there to check.

use std::collections::HashMap;
use std::ops::Range;

use gimli::{AttributeValue, EndianSlice, LittleEndian, Operation, UnitRef, constants as dw};

use crate::pipeline::sections;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;
type Locations<'a> = Vec<(Range<u64>, Vec<Operation<Bytes<'a>>>)>;

/// Where a variable is. Other expressions than these count as none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In this local.
    Local(u32),
    /// Nowhere, since it has this value.
    Constant(u64),
    /// In memory, this far from the address in a local.
    Memory(u32, u64),
}

/// A function that is running at some address.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Frame {
    pub function: String,
    pub file: String,
    /// 0 if there is none.
    pub line: u64,
    pub column: u64,
    /// Those that are not optimized out.
    pub variables: Vec<(String, Place)>,
}

struct Scope<'a> {
    depth: isize,
    ranges: Vec<Range<u64>>,
    /// For a function or an inlined call: its offset, and where it was called.
    function: Option<(usize, Frame)>,
    frame_base: Locations<'a>,
    variables: Vec<(usize, Locations<'a>)>,
}

/// The DWARF of a module.
#[derive(Default)]
pub struct Symbols<'a> {
    /// The scopes of each function, in preorder.
    functions: Vec<Vec<Scope<'a>>>,
    /// Each address from which on a place in the source holds.
    rows: Vec<(u64, Frame)>,
    /// By offset: each entry's name, or the entry that has it.
    names: HashMap<usize, Result<String, usize>>,
    /// The offsets of the functions whose code is gone.
    removed: Vec<usize>,
    /// How many entries have a constant value.
    pub constants: usize,
}

impl<'a> Symbols<'a> {
    /// Fails if the DWARF is malformed.
    pub fn read(binary: &'a [u8]) -> gimli::Result<Symbols<'a>> {
        let dwarf = gimli::Dwarf::load(|id| {
            let section = sections(binary).find(|section| section.custom == Some(id.name()));
            let data = section.map_or(&[][..], |section| &section.payload[1 + id.name().len()..]);
            gimli::Result::Ok(Bytes::new(data, LittleEndian))
        })?;
        let (mut symbols, mut headers) = (Symbols::default(), dwarf.units());
        while let Some(header) = headers.next()? {
            let unit = dwarf.unit(header)?;
            symbols.read_entries(unit.unit_ref(&dwarf))?;
            let Some(mut rows) = unit.line_program.clone().map(|it| it.rows()) else { continue };
            while let Some((_, row)) = rows.next_row()? {
                let line = row.line().filter(|_| !row.end_sequence()).map_or(0, u64::from);
                let column = match row.column() {
                    gimli::ColumnType::Column(column) => column.get(),
                    gimli::ColumnType::LeftEdge => 0,
                };
                let file = file_name(unit.unit_ref(&dwarf), row.file_index());
                symbols
                    .rows
                    .push((row.address(), Frame { file, line, column, ..Frame::default() }));
            }
        }
        symbols.rows.sort_by_key(|row| row.0);
        Ok(symbols)
    }

    fn read_entries(&mut self, unit: UnitRef<'_, Bytes<'a>>) -> gimli::Result<()> {
        let global = |offset: gimli::UnitOffset| offset.to_unit_section_offset(&unit.header).0;
        let (mut cursor, mut open) = (unit.entries(), Vec::<(isize, usize, usize)>::new());
        while let Some(entry) = cursor.next_dfs()? {
            let (offset, depth, tag) = (global(entry.offset()), entry.depth(), entry.tag());
            let links = [dw::DW_AT_name, dw::DW_AT_abstract_origin, dw::DW_AT_specification];
            let name = match links.into_iter().find_map(|link| entry.attr_value(link)) {
                Some(AttributeValue::UnitRef(origin)) => Err(global(origin)),
                Some(AttributeValue::DebugInfoRef(origin)) => Err(origin.0),
                Some(name) => Ok(unit.attr_string(name)?.to_string_lossy().into()),
                None => Ok(String::new()),
            };
            self.names.insert(offset, name);
            self.constants += usize::from(entry.has_attr(dw::DW_AT_const_value));
            while open.pop_if(|scope| scope.0 >= depth).is_some() {}
            if let (dw::DW_TAG_variable | dw::DW_TAG_formal_parameter, Some(scope)) =
                (tag, open.last())
            {
                let locations = locations(unit, entry, dw::DW_AT_location)?;
                self.functions[scope.1][scope.2].variables.push((offset, locations));
            }
            if tag == dw::DW_TAG_subprogram {
                self.functions.push(Vec::new());
            } else if open.is_empty()
                || !entry.has_attr(dw::DW_AT_low_pc) && !entry.has_attr(dw::DW_AT_ranges)
            {
                continue;
            }
            let (mut ranges, low) = (Vec::new(), entry.attr_value(dw::DW_AT_low_pc));
            if let Some(AttributeValue::Addr(low)) = low
                && unit.header.is_tombstone_address(low)
            {
                self.removed.extend((tag == dw::DW_TAG_subprogram).then_some(offset));
            } else if let Ok(mut list) = unit.die_ranges(entry) {
                while let Some(range) = list.next()? {
                    ranges.push(range.begin..range.end);
                }
            }
            let number = |name| entry.attr(name).and_then(|it| it.raw_value().udata_value());
            let call = Frame {
                file: number(dw::DW_AT_call_file).map_or(String::new(), |it| file_name(unit, it)),
                line: number(dw::DW_AT_call_line).unwrap_or(0),
                ..Frame::default()
            };
            let is_function = matches!(tag, dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine);
            let owner = open.last().filter(|_| tag != dw::DW_TAG_subprogram);
            let owner = owner.map_or(self.functions.len() - 1, |scope| scope.1);
            open.push((depth, owner, self.functions[owner].len()));
            let (function, variables) = (is_function.then_some((offset, call)), Vec::new());
            let frame_base = locations(unit, entry, dw::DW_AT_frame_base)?;
            self.functions[owner].push(Scope { depth, ranges, function, frame_base, variables });
        }
        Ok(())
    }

    fn name(&self, mut offset: usize) -> String {
        loop {
            match &self.names[&offset] {
                Ok(name) => return name.clone(),
                Err(origin) => offset = *origin,
            }
        }
    }

    /// The names of the functions that have tombstones.
    pub fn removed(&self) -> Vec<String> {
        self.removed.iter().map(|&offset| self.name(offset)).collect()
    }

    /// The frames at an address, the innermost first.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let covers = |scope: &&Scope<'_>| scope.ranges.iter().any(|range| range.contains(&address));
        let Some(scopes) = self.functions.iter().find(|scopes| covers(&&scopes[0])) else {
            return Vec::new();
        };
        let row = self.rows[..self.rows.partition_point(|row| row.0 <= address)].last();
        let base = place(&scopes[0].frame_base, address, None);
        let mut frame = row.map_or_else(Frame::default, |row| row.1.clone());
        let (mut frames, mut depth) = (Vec::new(), isize::MAX);
        for scope in scopes.iter().rev().filter(covers) {
            assert!(std::mem::replace(&mut depth, scope.depth) > scope.depth, "scopes overlap");
            for (offset, locations) in &scope.variables {
                frame
                    .variables
                    .extend(place(locations, address, base).map(|it| (self.name(*offset), it)));
            }
            if let Some((offset, call)) = &scope.function {
                frame.function = self.name(*offset);
                frames.push(std::mem::replace(&mut frame, call.clone()));
            }
        }
        frames
    }
}

fn file_name(unit: UnitRef<'_, Bytes<'_>>, index: u64) -> String {
    let file = unit.line_program.as_ref().and_then(|program| program.header().file(index));
    let name = file.and_then(|file| unit.attr_string(file.path_name()).ok());
    name.map_or(String::new(), |name| name.to_string_lossy().into())
}

fn locations<'a>(
    unit: UnitRef<'_, Bytes<'a>>,
    entry: &Entry<'a>,
    name: gimli::DwAt,
) -> gimli::Result<Locations<'a>> {
    let parse = |expression: gimli::Expression<Bytes<'a>>| {
        let mut operations = expression.operations(unit.encoding());
        std::iter::from_fn(|| operations.next().transpose()).collect::<Result<Vec<_>, _>>()
    };
    let mut found = Vec::new();
    match entry.attr_value(name) {
        Some(AttributeValue::Exprloc(expression)) => found.push((0..u64::MAX, parse(expression)?)),
        Some(list) if let Some(mut list) = unit.attr_locations(list)? => {
            while let Some(item) = list.next()? {
                found.push((item.range.begin..item.range.end, parse(item.data)?));
            }
        }
        _ => {}
    }
    Ok(found)
}

fn place(locations: &Locations<'_>, address: u64, base: Option<Place>) -> Option<Place> {
    use Operation::*;
    Some(match (&locations.iter().find(|it| it.0.contains(&address))?.1[..], base) {
        (&[WasmLocal { index }, StackValue], _) => Place::Local(index),
        (&[UnsignedConstant { value }, StackValue], _) => Place::Constant(value),
        (&[SignedConstant { value }, StackValue], _) => Place::Constant(value as u64),
        (&[WasmLocal { index }, PlusConstant { value }], _) => Place::Memory(index, value),
        (&[FrameOffset { offset }], Some(Place::Local(index))) => {
            Place::Memory(index, offset as u64)
        }
        _ => return None,
    })
}
