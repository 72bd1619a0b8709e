//! Adds the output's code to the copied entries.
//!
//! A function that has one instance keeps its own entries. One that was inlined or copied becomes
//! abstract, unless it had an abstract origin already, and each instance gets new entries that refer
//! to that. Whatever had code and is left without gets a tombstone, as a linker would give it.

use std::ops::Range;

use gimli::write::{self, Address, AttributeValue, Expression, UnitEntryId};
use gimli::{DwAt, DwTag, constants as dw};

use super::Result;
use super::entries::Writer;
use super::instances::{Instance, Node};
use super::routines::{Routine, Routines, is_scope};
use super::units::{EntryId, follow};
use super::variables::LocationList;

/// What a concrete entry says that its abstract origin does not.
const CONCRETE: [DwAt; 5] = [
    dw::DW_AT_abstract_origin,
    dw::DW_AT_const_value,
    dw::DW_AT_call_file,
    dw::DW_AT_call_line,
    dw::DW_AT_call_column,
];

/// Compilers write one abstract origin and irtool adds another. Damaged ones may form a cycle.
const MOST_ORIGINS: usize = 8;

pub fn describe<'a>(
    writer: &mut Writer<'a>,
    routines: &Routines<'a>,
    instances: Vec<Instance>,
) -> Result<()> {
    let units = writer.units;
    // How often each body occurs, where any but the function itself counts twice.
    let mut occurrences = vec![0; routines.of_body.len()];
    for instance in &instances {
        for node in instance.nodes.iter().filter(|node| node.scope == 0) {
            occurrences[node.body] +=
                if instance.is_original && node.parent.is_none() { 1 } else { 2 };
        }
    }
    let mut is_settled = Vec::from_iter(units.iter().map(|unit| vec![false; unit.entries.len()]));
    for (routine, _) in routines.of_body.iter().zip(occurrences).filter(|entry| entry.1 > 1) {
        let Some(entry @ EntryId { unit, index }) = routine.subprogram else { continue };
        if units[unit].attribute(index, dw::DW_AT_abstract_origin).is_none() {
            is_settled[unit][index..units[unit].entries[index].end].fill(true);
            let copy = writer.copy_of(entry);
            let inlined = AttributeValue::Inline(dw::DW_INL_inlined);
            writer.unit(unit).get_mut(copy).set(dw::DW_AT_inline, inlined);
        }
    }

    let mut unit_ranges = vec![Vec::new(); units.len()];
    for instance in instances {
        let unit = instance.unit;
        unit_ranges[unit].push(instance.addresses.clone());
        writer.tables[unit].add_sequence(units, &instance, &mut writer.dwarf.line_strings);
        let own = routines.of_body[instance.nodes[0].body].subprogram;
        let reuses = instance.is_original && own.is_some_and(|own| !is_settled[unit][own.index]);
        Placer { writer, unit, is_settled: &mut is_settled[unit] }
            .place(routines, instance, reuses)?;
    }

    for (unit, (source, ranges)) in units.iter().zip(unit_ranges).enumerate() {
        let root = writer.unit(unit).root();
        if !ranges.is_empty() {
            // The base of the unit's lists.
            set(writer.unit(unit), root, dw::DW_AT_low_pc, address(0));
            set_range_list(writer.unit(unit), root, &ranges);
        }
        let tombstone = u64::MAX >> (64 - 8 * writer.unit(unit).address_size());
        for (index, entry) in source.entries.iter().enumerate() {
            let can_have_code = entry.tag == dw::DW_TAG_subprogram || is_scope(entry.tag);
            if can_have_code && !is_settled[unit][index] && source.has_code(index) {
                let copy = writer.copy_of(EntryId { unit, index });
                set_extent(writer.unit(unit), copy, tombstone, 0);
            }
        }
    }
    Ok(())
}

/// Makes the entries of one instance.
struct Placer<'w, 'a> {
    writer: &'w mut Writer<'a>,
    unit: usize,
    /// The entries of that unit that have their code, or are abstract.
    is_settled: &'w mut [bool],
}

impl<'a> Placer<'_, 'a> {
    fn place(&mut self, routines: &Routines<'a>, instance: Instance, reuses: bool) -> Result<()> {
        let mut placed: Vec<UnitEntryId> = Vec::with_capacity(instance.nodes.len());
        for node in instance.nodes {
            let routine = &routines.of_body[node.body];
            let scope = &routine.scopes[node.scope];
            let source = |index| routine.subprogram.map(|own| EntryId { index, ..own });
            let reuses = reuses && node.frame == 0;
            let parent =
                node.parent.map_or(self.writer.unit(self.unit).root(), |node| placed[node]);
            let entry = match source(scope.entry) {
                Some(source) if reuses => self.reuse(source),
                Some(source) if node.scope != 0 => self.instantiate(source, parent, None)?,
                _ => self.add_function(routine, &node, parent)?,
            };
            placed.push(entry);
            match &node.ranges[..] {
                [only] => {
                    let (start, length) = (only.start.into(), only.len() as u64);
                    set_extent(self.writer.unit(self.unit), entry, start, length);
                }
                ranges => set_range_list(self.writer.unit(self.unit), entry, ranges),
            }

            let mut locations = node.locations.into_iter();
            for source in scope.variables.iter().filter_map(|variable| source(variable.entry)) {
                let variable = if reuses {
                    self.reuse(source)
                } else {
                    self.instantiate(source, entry, None)?
                };
                if node.is_shared || !instance.is_original {
                    self.forget_constant(source, variable);
                }
                let list = locations.next().unwrap_or_default();
                // A static variable has kept its address, which also holds outside the scope.
                let copy = self.writer.copy_of(source);
                if self
                    .writer
                    .unit(source.unit)
                    .get(copy)
                    .get(dw::DW_AT_location)
                    .is_none_or(is_list)
                {
                    self.set_locations(variable, dw::DW_AT_location, list);
                }
            }
        }

        // Few debuggers take a list here. Each variable has its own, so one place will do if it can.
        match &instance.frame_base.0[..] {
            [(_, first), rest @ ..] if rest.iter().all(|other| other.1 == *first) => {
                let base = AttributeValue::Exprloc(Expression::raw(first.to_vec()));
                set(self.writer.unit(self.unit), placed[0], dw::DW_AT_frame_base, base);
            }
            _ => self.set_locations(placed[0], dw::DW_AT_frame_base, instance.frame_base),
        }
        Ok(())
    }

    /// Takes a variable's constant from its new entry, and from all that a debugger would inherit it from.
    fn forget_constant(&mut self, source: EntryId, variable: UnitEntryId) {
        let units = self.writer.units;
        let origin = |it: &EntryId| {
            follow(units, it.unit, units[it.unit].attribute(it.index, dw::DW_AT_abstract_origin)?)
        };
        self.writer.unit(self.unit).get_mut(variable).delete(dw::DW_AT_const_value);
        for entry in std::iter::successors(Some(source), origin).take(MOST_ORIGINS) {
            let copy = self.writer.copy_of(entry);
            self.writer.unit(entry.unit).get_mut(copy).delete(dw::DW_AT_const_value);
        }
    }

    fn reuse(&mut self, source: EntryId) -> UnitEntryId {
        self.is_settled[source.index] = true;
        self.writer.copy_of(source)
    }

    /// Adds a concrete entry for `source`, with its tag unless another is given.
    fn instantiate(
        &mut self,
        source: EntryId,
        parent: UnitEntryId,
        tag: Option<DwTag>,
    ) -> Result<UnitEntryId> {
        let from = &self.writer.units[source.unit];
        let entry =
            self.writer.unit(self.unit).add(parent, tag.unwrap_or(from.entries[source.index].tag));
        let origin = self.writer.reference(source, self.unit);
        set(self.writer.unit(self.unit), entry, dw::DW_AT_abstract_origin, origin);
        for &(name, value) in from.attributes(source.index) {
            if CONCRETE.contains(&name)
                && let Some(value) = self.writer.convert(source.unit, value, self.unit)?
            {
                set(self.writer.unit(self.unit), entry, name, value);
            }
        }
        Ok(entry)
    }

    /// Adds the entry for the outermost scope of a frame.
    fn add_function(
        &mut self,
        routine: &Routine<'_>,
        node: &Node,
        parent: UnitEntryId,
    ) -> Result<UnitEntryId> {
        let tag = node.parent.map_or(dw::DW_TAG_subprogram, |_| dw::DW_TAG_inlined_subroutine);
        let mut attributes = Vec::new();
        let entry = match routine.subprogram {
            Some(source) => self.instantiate(source, parent, Some(tag))?,
            None => {
                let name = routine.name.filter(|name| !name.contains('\0'));
                let name = name.map(|name| self.writer.dwarf.strings.add(name));
                attributes
                    .extend(name.map(|name| (dw::DW_AT_name, AttributeValue::StringRef(name))));
                self.writer.unit(self.unit).add(parent, tag)
            }
        };
        if node.call.line != 0
            && let Some(file) = self.writer.file(node.call.unit(), node.call.file(), self.unit)
        {
            attributes.extend([
                (dw::DW_AT_call_file, file),
                (dw::DW_AT_call_line, AttributeValue::Udata(node.call.line.into())),
                (dw::DW_AT_call_column, AttributeValue::Udata(node.call.column.into())),
            ]);
        }
        let unit = self.writer.unit(self.unit);
        attributes.into_iter().for_each(|(name, value)| set(unit, entry, name, value));
        Ok(entry)
    }

    fn set_locations(&mut self, entry: UnitEntryId, name: DwAt, list: LocationList) {
        if list.0.is_empty() {
            return;
        }
        let locations = list.0.into_iter().map(|(range, bytes)| write::Location::OffsetPair {
            begin: range.start.into(),
            end: range.end.into(),
            data: Expression::raw(bytes.into_vec()),
        });
        let unit = self.writer.unit(self.unit);
        let list = unit.locations.add(write::LocationList(locations.collect()));
        set(unit, entry, name, AttributeValue::LocationListRef(list));
    }
}

fn is_list(location: &AttributeValue) -> bool {
    matches!(location, AttributeValue::LocationListRef(_))
}

fn address(address: u64) -> AttributeValue {
    AttributeValue::Address(Address::Constant(address))
}

fn set(unit: &mut write::Unit, entry: UnitEntryId, name: DwAt, value: AttributeValue) {
    unit.get_mut(entry).set(name, value);
}

fn set_extent(unit: &mut write::Unit, entry: UnitEntryId, start: u64, length: u64) {
    // Before version 4, the end is an address too.
    let end =
        if unit.version() < 4 { address(start + length) } else { AttributeValue::Udata(length) };
    set(unit, entry, dw::DW_AT_low_pc, address(start));
    set(unit, entry, dw::DW_AT_high_pc, end);
}

fn set_range_list(unit: &mut write::Unit, entry: UnitEntryId, ranges: &[Range<u32>]) {
    let pair =
        |it: &Range<u32>| write::Range::OffsetPair { begin: it.start.into(), end: it.end.into() };
    let list = unit.ranges.add(write::RangeList(ranges.iter().map(pair).collect()));
    set(unit, entry, dw::DW_AT_ranges, AttributeValue::RangeListRef(list));
}
