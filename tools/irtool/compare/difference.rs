//! Sets two profiles side by side.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::profile::{Body, Profile};

/// The bytes that one thing takes on each side, which is 0 where it is absent.
pub struct Row {
    pub name: String,
    pub sizes: [usize; 2],
    /// For a function: its position in each side's [`Profile::bodies`].
    pub bodies: [Option<usize>; 2],
}

impl Row {
    /// How much larger the first side is.
    pub fn excess(&self) -> i64 {
        self.sizes[0] as i64 - self.sizes[1] as i64
    }
}

/// Each list starts with the first side's worst loss, and ends with its best win.
pub struct Difference {
    pub sections: Vec<Row>,
    pub classes: Vec<Row>,
    pub functions: Vec<Row>,
}

impl Difference {
    pub fn between([ours, theirs]: &[Profile; 2]) -> Difference {
        let worst_first = |mut rows: Vec<Row>| {
            rows.sort_by_key(|row| -row.excess());
            rows
        };
        Difference {
            sections: worst_first(join([&ours.sections, &theirs.sections])),
            classes: worst_first(join([&ours.classes, &theirs.classes])),
            functions: worst_first(pair_functions(&ours.bodies, &theirs.bodies)),
        }
    }

    /// The functions on both sides that are smaller on `side`, by the widest margin first.
    pub fn wins(&self, side: usize) -> Vec<&Row> {
        let shared = self.functions.iter().filter(|row| row.bodies.iter().all(Option::is_some));
        let mut wins = Vec::from_iter(shared.filter(|row| row.sizes[side] < row.sizes[1 - side]));
        wins.sort_by_key(|row| -row.excess().abs());
        wins
    }

    /// How many functions only `side` has, and their bytes.
    pub fn only_in(&self, side: usize) -> (usize, usize) {
        let rows = self.functions.iter().filter(|row| row.bodies[1 - side].is_none());
        rows.fold((0, 0), |(count, bytes), row| (count + 1, bytes + row.sizes[side]))
    }
}

fn join(sides: [&BTreeMap<String, usize>; 2]) -> Vec<Row> {
    let names: BTreeSet<&String> = sides.iter().flat_map(|side| side.keys()).collect();
    let size = |name| sides.map(|side| side.get(name).copied().unwrap_or(0));
    let row = |name: &String, sizes| Row { name: name.clone(), sizes, bodies: [None; 2] };
    names.into_iter().map(|name| row(name, size(name))).collect()
}

/// Pairs functions by name where both modules have names, and otherwise by index.
fn pair_functions(ours: &[Body], theirs: &[Body]) -> Vec<Row> {
    let by_name = [ours, theirs].iter().all(|side| side.iter().any(|body| body.name.is_some()));
    let key = |body: &Body| (body.module, body.name.clone().filter(|_| by_name).ok_or(body.index));
    let mut unpaired: HashMap<_, VecDeque<usize>> = HashMap::new();
    for (position, body) in theirs.iter().enumerate() {
        unpaired.entry(key(body)).or_default().push_back(position);
    }
    let partner = |(position, body)| {
        [Some(position), unpaired.get_mut(&key(body)).and_then(VecDeque::pop_front)]
    };
    let mut pairs: Vec<_> = ours.iter().enumerate().map(partner).collect();
    let leftover: BTreeSet<usize> = unpaired.into_values().flatten().collect();
    pairs.extend(leftover.into_iter().map(|position| [None, Some(position)]));

    let row = |bodies: [Option<usize>; 2]| {
        let found = [bodies[0].map(|at| &ours[at]), bodies[1].map(|at| &theirs[at])];
        let best_named = found.iter().flatten().min_by_key(|body| body.name.is_none());
        let name = best_named.map(|body| body.label()).unwrap_or_default();
        Row { name, sizes: found.map(|body| body.map_or(0, |body| body.range.len())), bodies }
    };
    pairs.into_iter().map(row).collect()
}
