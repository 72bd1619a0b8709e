//! Where the bytes of a module or a component go, and what keeps them there.

mod json;
mod keepers;
mod page;
mod symbols;
mod treemap;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wasmparser::{Parser, Payload};

use self::keepers::Keepers;
pub use self::keepers::{Chain, Link};
use crate::ir::{Module, Space};
use crate::lift::refusal;
use crate::pipeline::component::{self, CoreModule};
use crate::text::nearest;
use crate::{Error, ErrorKind};

/// What the functions outside any crate or namespace are listed under.
const NO_NAMESPACE: &str = "(no namespace)";

/// The bytes of one binary.
pub struct Report {
    pub bytes: usize,
    /// Every byte is in exactly one row. The largest come first.
    pub rows: Vec<Row>,
    pub is_component: bool,
    /// For each core module.
    keepers: Vec<Keepers>,
}

/// A function's body, a data segment, or all else in the sections of one name.
pub struct Row {
    /// Which core module it is in, or `None` for what belongs to a component itself.
    pub module: Option<usize>,
    pub section: String,
    pub kind: Kind,
    /// Demangled.
    pub name: String,
    pub bytes: usize,
    /// Present for a function or a data segment.
    pub entity: Option<Entity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Function,
    Data,
    Section,
}

/// What is known of a function or a data segment besides its size.
pub struct Entity {
    pub index: u32,
    /// Its name as the module spells it.
    pub symbol: Option<String>,
    pub namespace: Option<String>,
    /// Its bytes, and those of all that is reached only through it. `None` if nothing reaches it.
    pub retained: Option<usize>,
}

/// The rows that have something in common.
pub struct Group<'a> {
    pub name: &'a str,
    pub bytes: usize,
    pub rows: Vec<&'a Row>,
}

impl Row {
    pub fn retained(&self) -> Option<usize> {
        self.entity.as_ref()?.retained
    }

    fn namespace(&self) -> &str {
        self.entity.as_ref().and_then(|it| it.namespace.as_deref()).unwrap_or(NO_NAMESPACE)
    }
}

impl Report {
    /// Takes a module or a component apart. Text is measured as the binary that it assembles to.
    pub fn of(input: &[u8]) -> Result<Report, Error> {
        component::with_binary(input, |binary| {
            let (mut rows, mut keepers) = (Vec::new(), Vec::new());
            component::read_each(binary, |core, module| {
                keepers.push(add_entities(core, &module, &mut rows)?);
                Ok(())
            })?;
            add_remainders(binary, &mut rows);
            rows.sort_by_key(|row| Reverse(row.bytes));
            let is_component = Parser::is_component(binary);
            Ok(Report { bytes: binary.len(), rows, is_component, keepers })
        })
    }

    /// The sections, largest first. Those of one name count together, in whichever module.
    pub fn sections(&self) -> Vec<Group<'_>> {
        group(&self.rows, |row| &row.section)
    }

    /// The functions by crate or namespace, largest first.
    pub fn namespaces(&self) -> Vec<Group<'_>> {
        group(self.functions(), Row::namespace)
    }

    /// The bytes of each core module.
    pub fn modules(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.keepers.len()];
        for row in &self.rows {
            row.module.inspect(|&module| sizes[module] += row.bytes);
        }
        sizes
    }

    /// The functions that have bodies, largest first.
    pub fn functions(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.kind == Kind::Function)
    }

    /// The functions that are reached, by the most retained first.
    pub fn retainers(&self) -> Vec<&Row> {
        let mut rows = Vec::from_iter(self.functions().filter(|row| row.retained().is_some()));
        rows.sort_by_key(|row| Reverse(row.retained()));
        rows
    }

    /// Sentences on what the tables do not show.
    pub fn remarks(&self) -> Vec<String> {
        let unreached = Vec::from_iter(self.functions().filter(|row| row.retained().is_none()));
        let bytes = super::grouped(unreached.iter().map(|row| row.bytes).sum::<usize>());
        let is_named = |row: &Row| row.entity.as_ref().is_some_and(|it| it.symbol.is_some());
        let mut remarks = Vec::new();
        if !unreached.is_empty() {
            let count = super::grouped(unreached.len());
            remarks.push(format!("functions that nothing reaches: {count}, of {bytes} bytes"));
        }
        if self.functions().next().is_some() && !self.functions().any(is_named) {
            remarks.push("the functions have no names; build and optimize with `-g`".to_owned());
        }
        remarks
    }

    /// What keeps the functions with this name, symbol, export name or index; or if there are none,
    /// those whose names contain it. Returns the `most` that retain most, and how many there are.
    pub fn why(&self, name: &str, most: usize) -> Result<(Vec<Chain>, usize), Error> {
        let name = name.strip_prefix('$').unwrap_or(name);
        let all = || {
            let modules = self.keepers.iter().enumerate();
            modules.flat_map(|(module, it)| it.functions().map(move |node| (module, node)))
        };
        let mut found = Vec::from_iter(all().filter(|(_, node)| node.is_called(name)));
        if found.is_empty() {
            found.extend(all().filter(|(_, node)| node.name.contains(name)));
        }
        if found.is_empty() {
            let mut error = Error::new(ErrorKind::Usage, format!("there is no function `{name}`"));
            let near = nearest(name, all().map(|(_, node)| node.name.as_str()));
            error.help = near.map(|near| format!("did you mean `{near}`?"));
            return Err(error);
        }
        found.sort_by_key(|(_, node)| Reverse(node.retained));
        let shown = found.iter().take(most);
        let chains = shown.map(|&(module, node)| self.keepers[module].chain(module, node));
        Ok((chains.collect(), found.len()))
    }
}

/// Adds a row for each body and data segment of a module.
fn add_entities(
    core: CoreModule<'_>,
    module: &Module,
    rows: &mut Vec<Row>,
) -> Result<Keepers, Error> {
    let sizes = entity_sizes(core.bytes, module).map_err(|error| refusal(core.bytes, error))?;
    let keepers = Keepers::compute(module, &sizes);
    rows.extend(sizes.iter().map(|&(space, index, bytes)| {
        let node = keepers.node(space, index);
        let (kind, section) =
            if space == Space::Func { (Kind::Function, "code") } else { (Kind::Data, "data") };
        let has_namespace = kind == Kind::Function && node.symbol.is_some();
        let namespace = has_namespace.then(|| symbols::namespace(&node.name)).flatten();
        let entity =
            Entity { index, symbol: node.symbol.clone(), namespace, retained: node.retained };
        let (module, name) = (Some(core.index), node.name.clone());
        Row { module, section: section.to_owned(), kind, name, bytes, entity: Some(entity) }
    }));
    Ok(keepers)
}

fn entity_sizes(binary: &[u8], module: &Module) -> wasmparser::Result<Vec<(Space, u32, usize)>> {
    let (mut sizes, mut defined) = (Vec::new(), module.bodies().map(|(id, _)| id.as_u32()));
    for payload in Parser::new(0).parse_all(binary) {
        match payload? {
            Payload::CodeSectionEntry(body) => {
                sizes.extend(defined.next().map(|id| (Space::Func, id, body.as_bytes().len())));
            }
            Payload::DataSection(segments) => {
                for (index, segment) in (0..).zip(segments) {
                    let range = segment?.range;
                    sizes.push((Space::Data, index, (range.end - range.start) as usize));
                }
            }
            _ => {}
        }
    }
    Ok(sizes)
}

/// Adds a row for whatever each section holds besides the rows so far.
fn add_remainders(binary: &[u8], rows: &mut Vec<Row>) {
    let mut remainders: BTreeMap<(Option<usize>, String), usize> = BTreeMap::new();
    for part in component::parts(binary) {
        *remainders.entry((part.module, part.name)).or_default() += part.bytes;
    }
    for row in &*rows {
        remainders.entry((row.module, row.section.clone())).and_modify(|rest| *rest -= row.bytes);
    }
    rows.extend(remainders.into_iter().map(|((module, section), bytes)| {
        let is_divided = section == "code" || section == "data";
        let name = if is_divided { "(counts and lengths)".to_owned() } else { section.clone() };
        Row { module, section, kind: Kind::Section, name, bytes, entity: None }
    }));
}

/// Groups rows by name, largest group first. The rows of a group keep their order.
fn group<'a>(
    rows: impl IntoIterator<Item = &'a Row>,
    name: impl Fn(&'a Row) -> &'a str,
) -> Vec<Group<'a>> {
    let mut by_name: BTreeMap<&str, Vec<&Row>> = BTreeMap::new();
    rows.into_iter().for_each(|row| by_name.entry(name(row)).or_default().push(row));
    let sum = |rows: &[&Row]| rows.iter().map(|row| row.bytes).sum();
    let groups = by_name.into_iter().map(|(name, rows)| Group { name, bytes: sum(&rows), rows });
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|group| Reverse(group.bytes));
    groups
}
