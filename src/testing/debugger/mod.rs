//! Debugs a module and its optimized form side by side, each through its own DWARF.
//!
//! Both stop at every operator of the same lines. Whatever the second shows there, the first must show
//! too: at some pass through the line, or if both stop equally often, exactly as often.

mod annotate;
mod probes;
mod symbols;

use std::collections::{HashMap, HashSet};

use wasmparser::{FunctionBody, Operator, Parser, Payload, ValType, Validator, WasmFeatures};

pub use self::annotate::annotate;
pub use self::symbols::{Frame, Place, Symbols};

/// The bodies of a valid module.
pub struct Outline<'a> {
    /// The offset in the file of DWARF's address 0.
    pub code_start: u64,
    #[allow(missing_docs)]
    pub bodies: Vec<FunctionBody<'a>>,
    types: wasmparser::types::Types,
}

impl<'a> Outline<'a> {
    #[allow(missing_docs)]
    pub fn of(binary: &'a [u8]) -> Outline<'a> {
        let types = Validator::new_with_features(WasmFeatures::all()).validate_all(binary);
        let (mut code_start, mut bodies) = (0, Vec::new());
        for payload in Parser::new(0).parse_all(binary).flatten() {
            match payload {
                Payload::CodeSectionStart { unchecked_range, .. } => {
                    code_start = unchecked_range.start
                }
                Payload::CodeSectionEntry(body) => bodies.push(body),
                _ => {}
            }
        }
        Outline { code_start, bodies, types: types.expect("the module is valid") }
    }

    /// Each operator of a body, with its address.
    pub fn operators(&self, body: &FunctionBody<'a>) -> Vec<(Operator<'a>, u64)> {
        let reader = body.get_operators_reader().into_iter();
        let operators = reader.flat_map(|reader| reader.into_iter_with_offsets().flatten());
        operators.map(|(operator, offset)| (operator, offset - self.code_start)).collect()
    }

    fn locals(&self, body: usize) -> Vec<ValType> {
        let types = self.types.as_ref();
        let index = types.function_count() as usize - self.bodies.len() + body;
        let mut locals =
            types[types.core_function_at(index as u32)].unwrap_func().params().to_vec();
        for (count, ty) in self.bodies[body].get_locals_reader().into_iter().flatten().flatten() {
            locals.extend(std::iter::repeat_n(ty, count as usize));
        }
        locals
    }
}

/// A function, a file, a line and a column.
type Position = (String, String, u64, u64);

/// An operator to stop before.
#[derive(Debug)]
pub struct Breakpoint {
    /// An offset in the file.
    pub offset: u64,
    position: Position,
    /// Each is named after its function too.
    pub variables: Vec<(String, Place)>,
}

impl Breakpoint {
    /// Says how `row` differs from the most similar one of the input.
    fn complaint<'r>(&self, row: &[u32], expected: impl Iterator<Item = &'r Vec<u32>>) -> String {
        let differences = |other: &Vec<u32>| {
            let differing = (0..row.len()).filter(|&at| row[at] != other[at]);
            let describe =
                |at: usize| format!("{:?} is {}, not {}", self.variables[at], row[at], other[at]);
            Vec::from_iter(differing.map(describe))
        };
        let nearest = expected.map(differences).min_by_key(|found| (found.len(), found.clone()));
        let problem = match nearest {
            None => "the input never stops there".into(),
            Some(found) if found.is_empty() => format!("{row:?} is seen too often"),
            Some(found) => found.join("; "),
        };
        format!("at offset {}, on {:?}: {problem}", self.offset, self.position)
    }
}

/// The index of a breakpoint that was hit, and the low 32 bits of each of its variables.
pub type Sighting = (usize, Vec<u32>);

/// Variables at stops, counted each time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Those that the second module shows.
    pub shown: usize,
    /// Those that the first does at the same lines.
    pub total: usize,
}

/// Where to stop in two modules.
pub struct Session<'a> {
    binaries: [&'a [u8]; 2],
    /// For each module, in the order of their offsets.
    pub breakpoints: [Vec<Breakpoint>; 2],
}

impl<'a> Session<'a> {
    /// Fails if either has malformed DWARF.
    pub fn new(binaries: [&'a [u8]; 2]) -> Result<Session<'a>, String> {
        let [first, second] = binaries.map(|binary| breakpoints(binary).map_err(|e| e.to_string()));
        let (mut first, mut second) = (first?, second?);
        let mut known = HashMap::<&Position, HashSet<&str>>::new();
        for stop in &first {
            known.entry(&stop.position).or_default().extend(stop.variables.iter().map(|it| &*it.0));
        }
        // The callers of an inlined function have frames of their own in the first, which are not read.
        second.retain_mut(|stop| {
            let names = known.get(&stop.position);
            stop.variables.retain(|it| names.is_some_and(|names| names.contains(&*it.0)));
            names.is_some()
        });
        let wanted = HashSet::<&Position>::from_iter(second.iter().map(|stop| &stop.position));
        first.retain(|stop| wanted.contains(&stop.position));
        Ok(Session { binaries, breakpoints: [first, second] })
    }

    /// Fails with the first values of the second module that the first does not bear out.
    pub fn check(&self, seen: &[Vec<Sighting>; 2]) -> Result<Tally, String> {
        let [expected, actual] = [0, 1].map(|side| {
            let mut rows = vec![Vec::new(); self.breakpoints[side].len()];
            seen[side].iter().for_each(|(index, values)| rows[*index].push(&values[..]));
            rows
        });
        let mut twins = HashMap::<&Position, Vec<_>>::new();
        for (stop, rows) in self.breakpoints[0].iter().zip(&expected) {
            twins.entry(&stop.position).or_default().push((stop, rows));
        }
        let mut tally = Tally::default();
        for (stop, rows) in self.breakpoints[1].iter().zip(&actual).filter(|it| !it.1.is_empty()) {
            let twins = &twins[&stop.position];
            tally.shown += rows.len() * stop.variables.len();
            tally.total +=
                rows.len() * twins.iter().map(|it| it.0.variables.len()).max().unwrap_or(0);
            let mut supply = HashMap::<Vec<u32>, usize>::new();
            for (twin, rows) in twins {
                let column =
                    |(name, _): &(String, _)| twin.variables.iter().position(|it| it.0 == *name);
                let Some(columns) = stop.variables.iter().map(column).collect::<Option<Vec<_>>>()
                else {
                    continue;
                };
                for row in *rows {
                    *supply
                        .entry(columns.iter().map(|&column| row[column]).collect())
                        .or_default() += 1;
                }
            }
            let is_exact = matches!(twins[..], [(_, expected)] if expected.len() == rows.len());
            for &row in rows.iter().filter(|row| !row.is_empty()) {
                match supply.get_mut(row) {
                    Some(left @ 1..) => *left -= usize::from(is_exact),
                    _ => return Err(stop.complaint(row, supply.keys())),
                }
            }
        }
        Ok(tally)
    }
}

fn breakpoints(binary: &[u8]) -> gimli::Result<Vec<Breakpoint>> {
    use Operator::*;
    let (outline, symbols, mut found) = (Outline::of(binary), Symbols::read(binary)?, Vec::new());
    for (operator, address) in outline.bodies.iter().flat_map(|body| outline.operators(body)) {
        // Where there is an `end`, there may be no telling whether it ran.
        let is_structure = matches!(
            operator,
            Block { .. }
                | Loop { .. }
                | Else
                | End
                | Try { .. }
                | Catch { .. }
                | CatchAll
                | Delegate { .. }
                | TryTable { .. }
        );
        let frames = if is_structure { Vec::new() } else { symbols.frames(address) };
        let Some(inner) = frames.first().filter(|frame| frame.line != 0) else { continue };
        let mut variables: Vec<(String, Place)> = Vec::new();
        for (depth, frame) in frames.iter().enumerate() {
            // Of the frames of one function, only the innermost counts.
            if frames[..depth].iter().all(|inner| inner.function != frame.function) {
                let named = |(name, place): &(String, Place)| {
                    (format!("{}::{name}", frame.function), *place)
                };
                variables.extend(frame.variables.iter().map(named));
            }
        }
        let names = Vec::from_iter(variables.iter().map(|it| it.0.clone()));
        variables.retain(|it| names.iter().filter(|&name| *name == it.0).count() == 1);
        let position = (inner.function.clone(), inner.file.clone(), inner.line, inner.column);
        found.push(Breakpoint { offset: outline.code_start + address, position, variables });
    }
    Ok(found)
}
