//! One function from each side, as aligned lines of text.

use std::time::Duration;

use anyhow::Result;
use irtool::internal::component;
use irtool::ir::{FuncId, Module};
use similar::{DiffTag, TextDiff};

use super::difference::Row;
use super::profile::Profile;
use crate::listing;

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
pub enum Notation {
    Wat,
    Ir,
}

/// A module, ready to show any of its functions.
enum Printed {
    /// Each line, after the offset of what it shows.
    Wat(Vec<(usize, String)>),
    /// Each core module.
    Ir(Vec<Module>),
}

impl Printed {
    fn new(binary: &[u8], notation: Notation) -> Result<Printed> {
        if notation == Notation::Ir {
            return Ok(Printed::Ir(component::read_each(binary, |_, module| Ok(module))?));
        }
        let mut storage = String::new();
        let lines = wasmprinter::Config::new().offsets_and_lines(binary, &mut storage)?;
        let placed = lines.filter_map(|(offset, line)| Some((offset? as usize, line.to_owned())));
        Ok(Printed::Wat(placed.collect()))
    }
}

/// Shows the functions of two modules.
pub struct Viewer<'a> {
    profiles: &'a [Profile; 2],
    printed: [Printed; 2],
}

/// A line from each side. One is empty where the other has no counterpart.
pub struct Line {
    pub sides: [String; 2],
    pub differs: bool,
}

impl<'a> Viewer<'a> {
    pub fn new(profiles: &'a [Profile; 2], notation: Notation) -> Result<Viewer<'a>> {
        let [ours, theirs] = profiles.each_ref().map(|side| Printed::new(&side.binary, notation));
        Ok(Viewer { profiles, printed: [ours?, theirs?] })
    }

    fn text(&self, side: usize, position: usize) -> String {
        let body = &self.profiles[side].bodies[position];
        match &self.printed[side] {
            Printed::Wat(lines) => {
                let own = lines.iter().filter(|line| body.range.contains(&line.0));
                own.map(|line| line.1.strip_prefix("  ").unwrap_or(&line.1)).collect()
            }
            Printed::Ir(modules) => {
                let (module, id) = (&modules[body.module], FuncId::from_u32(body.index));
                module.funcs[id].body.iter().map(|f| listing::function(module, id, f)).collect()
            }
        }
    }

    /// Aligns the two versions of a function. Indentation is no difference.
    pub fn align(&self, function: &Row) -> Vec<Line> {
        let texts = [0, 1].map(|side| function.bodies[side].map(|at| self.text(side, at)));
        let lines =
            texts.each_ref().map(|text| Vec::from_iter(text.iter().flat_map(|t| t.lines())));
        let bare = lines.each_ref().map(|side| Vec::from_iter(side.iter().map(|line| line.trim())));
        let diff =
            TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&bare[0], &bare[1]);
        let mut aligned = Vec::new();
        for (tag, ours, theirs) in diff.ops().iter().map(|op| op.as_tag_tuple()) {
            let runs = [&lines[0][ours], &lines[1][theirs]];
            aligned.extend((0..runs[0].len().max(runs[1].len())).map(|row| Line {
                sides: runs.map(|run| run.get(row).copied().unwrap_or_default().to_owned()),
                differs: tag != DiffTag::Equal,
            }));
        }
        aligned
    }
}
