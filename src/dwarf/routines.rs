//! What the input's DWARF says about each function whose code is still somewhere in the output.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{AttributeValue, DwAt, DwTag, Expression, constants as dw};
use rayon::prelude::*;

use super::units::{EntryId, Line, Rows, Unit, follow};
use super::{Bytes, Code, Flaw, Input, Result};
use crate::ir::range_map::{Finger, RangeMap};
use crate::lower::track::Track;

/// How many references are followed to find the size of a variable.
const MAX_TYPE_LINKS: usize = 16;

/// The expression that holds at each offset of the input file.
type Locations<'a> = RangeMap<(), Expression<Bytes<'a>>>;

fn locations<'a>(unit: &Unit<'a>, entry: usize, name: DwAt, code: &Code) -> Result<Locations<'a>> {
    let mut locations = Vec::new();
    match unit.attribute(entry, name) {
        Some(AttributeValue::Exprloc(expression)) => {
            locations = vec![((), 0..u32::MAX, expression)]
        }
        Some(list) if let Some(mut list) = unit.reader().attr_locations(list)? => {
            while let Some(item) = list.next()? {
                locations.push(((), code.offsets(item.range.begin..item.range.end), item.data));
            }
        }
        _ => {}
    }
    Ok(RangeMap::new(locations))
}

pub struct Variable<'a> {
    pub entry: usize,
    pub locations: Locations<'a>,
    /// In bytes, where that is easily known.
    pub size: Option<u64>,
}

/// A function, a block or an inlined call.
#[derive(Default)]
pub struct Scope<'a> {
    pub entry: usize,
    pub parent: usize,
    pub variables: Vec<Variable<'a>>,
}

/// A function of the input. It may lack a subprogram, rows, or both.
#[derive(Default)]
pub struct Routine<'a> {
    pub name: Option<&'a str>,
    pub addresses: Range<u32>,
    pub subprogram: Option<EntryId>,
    pub rows: Option<&'a Rows>,
    pub frame_base: Option<Variable<'a>>,
    /// The first is the function itself.
    pub scopes: Vec<Scope<'a>>,
    /// The innermost scope at each offset of the input file, unless that is the function.
    pub innermost: RangeMap<(), usize>,
}

pub fn is_scope(tag: DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_lexical_block
            | dw::DW_TAG_inlined_subroutine
            | dw::DW_TAG_try_block
            | dw::DW_TAG_catch_block
    )
}

impl<'a> Routine<'a> {
    pub fn unit(&self) -> Option<usize> {
        self.subprogram.map(|entry| entry.unit).or(self.rows.map(|rows| rows.unit))
    }

    pub fn line_at(&self, address: u32, finger: &mut Finger) -> Line {
        let found = self.rows.and_then(|rows| rows.lines.get_near((), address, finger));
        found.filter(|line| line.line != 0).unwrap_or_default()
    }

    fn read_scopes(&mut self, units: &[Unit<'a>], root: EntryId, code: &Code) -> Result<()> {
        let unit = &units[root.unit];
        let base = locations(unit, root.index, dw::DW_AT_frame_base, code)?;
        self.frame_base = Some(Variable { entry: root.index, locations: base, size: None });
        self.scopes[0].entry = root.index;
        // Each scope that the entry is in, with the index at which it ends.
        let mut open = vec![(0, unit.entries[root.index].end)];
        let (mut index, mut cover) = (root.index + 1, Cover::default());
        loop {
            while open.pop_if(|scope| scope.1 <= index).is_some() {}
            let Some(&(parent, _)) = open.last() else { break };
            let entry = &unit.entries[index];
            if is_scope(entry.tag) && unit.has_code(index) {
                unit.ranges(index)?.into_iter().for_each(|it| cover.add(it, self.scopes.len()));
                open.push((self.scopes.len(), entry.end));
                self.scopes.push(Scope { entry: index, parent, variables: Vec::new() });
            } else if matches!(entry.tag, dw::DW_TAG_variable | dw::DW_TAG_formal_parameter) {
                let locations = locations(unit, index, dw::DW_AT_location, code)?;
                let size = size_of(units, EntryId { index, ..root });
                self.scopes[parent].variables.push(Variable { entry: index, locations, size });
            }
            // A block with no addresses of its own is part of the scope around it.
            let is_entered =
                entry.tag == dw::DW_TAG_lexical_block || open[open.len() - 1].0 != parent;
            index = if is_entered { index + 1 } else { entry.end };
        }
        let steps = cover.0.iter().zip(cover.0.keys().skip(1));
        let stretches = steps.map(|((&start, &scope), &end)| ((), code.offsets(start..end), scope));
        self.innermost = RangeMap::new(stretches.collect());
        Ok(())
    }
}

/// Each address from which on a scope is the innermost of those so far.
#[derive(Default)]
struct Cover(BTreeMap<u64, usize>);

impl Cover {
    fn add(&mut self, range: Range<u64>, scope: usize) {
        let after = self.0.range(..=range.end).next_back().map_or(0, |found| *found.1);
        self.0.extract_if(range.clone(), |_, _| true).for_each(drop);
        self.0.extend([(range.start, scope), (range.end, after)]);
    }
}

fn size_of(units: &[Unit<'_>], mut entry: EntryId) -> Option<u64> {
    for _ in 0..MAX_TYPE_LINKS {
        let unit = &units[entry.unit];
        let attribute = |name| unit.attribute(entry.index, name);
        match (attribute(dw::DW_AT_byte_size), unit.entries[entry.index].tag) {
            (Some(size), _) => return size.udata_value(),
            (_, dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type) => {
                return Some(unit.reader().encoding().address_size.into());
            }
            (_, dw::DW_TAG_array_type | dw::DW_TAG_ptr_to_member_type) => return None,
            _ => {}
        }
        let next = attribute(dw::DW_AT_type).or_else(|| attribute(dw::DW_AT_abstract_origin))?;
        entry = follow(units, entry.unit, next)?;
    }
    None
}

pub struct Routines<'a> {
    pub units: &'a [Unit<'a>],
    pub input: &'a Input,
    /// One for each body of the input. Only those that are in use have their scopes.
    pub of_body: Vec<Routine<'a>>,
}

impl<'a> Routines<'a> {
    pub fn read(units: &'a [Unit<'a>], input: &'a Input, tracks: &[Track]) -> Result<Routines<'a>> {
        let blank = |(name, addresses): (&'a Option<String>, &Range<u32>)| Routine {
            name: name.as_deref(),
            addresses: addresses.clone(),
            scopes: vec![Scope::default()],
            ..Routine::default()
        };
        let mut of_body = Vec::from_iter(input.names.iter().zip(&input.code.bodies).map(blank));
        find_subprograms(units, input, &mut of_body)?;
        for (index, unit) in units.iter().enumerate() {
            for rows in &unit.rows {
                let routine = &mut of_body[rows.body];
                if routine.unit().is_none_or(|own| own == index) {
                    routine.rows.get_or_insert(rows);
                }
            }
        }

        let mut is_used = vec![false; of_body.len()];
        for track in tracks {
            let originals = track.frames.iter().filter_map(|frame| frame.original.as_ref());
            let indices = originals.map(|original| original.index).chain(track.origin);
            indices.filter_map(|index| input.body_of(index)).for_each(|body| is_used[body] = true);
        }
        let flaw = of_body.par_iter_mut().zip(is_used).find_map_first(|(routine, is_used)| {
            routine.read_scopes(units, routine.subprogram.filter(|_| is_used)?, &input.code).err()
        });
        flaw.map_or(Ok(Routines { units, input, of_body }), Err)
    }
}

/// A tool that changed the code and copied the DWARF leaves subprograms that end where no body does.
fn find_subprograms(units: &[Unit<'_>], input: &Input, routines: &mut [Routine<'_>]) -> Result<()> {
    let (mut fitting, mut stray) = (0, 0);
    for (number, unit) in units.iter().enumerate() {
        let entries = unit.entries.iter().enumerate();
        for (index, _) in entries.filter(|(_, entry)| entry.tag == dw::DW_TAG_subprogram) {
            let Some(range) = unit.ranges(index)?.pop() else { continue };
            let Some(body) = input.code.body_at(range.start) else { continue };
            // Some tools leave the last `end` out.
            if range.end.abs_diff(routines[body].addresses.end.into()) <= 1 {
                routines[body].subprogram.get_or_insert(EntryId { unit: number, index });
                fitting += 1;
            } else {
                stray += 1;
            }
        }
    }
    if stray > fitting { Err(Flaw("it describes other code".into())) } else { Ok(()) }
}
