//! Copy coalescing: puts block parameters and their arguments in the same register.
//!
//! SSA has no copies, so after `y = x` the reads of both name one value, and it goes to whichever
//! register suits it; the direction of the original copy plays no part. Registers joined by moves form
//! a *web*. Most webs have no interference and are merged whole. In the rest:
//!
//! 1. Each parameter is *isolated*: a slot takes its place on the edges and is copied to it at the
//!    top of its block (Boissinot et al., "Revisiting Out-of-SSA Translation", 2009). That solves the
//!    lost-copy problem with one copy, however many edges there are.
//! 2. Values that shared a local in the input are merged if they still can be.
//! 3. The remaining moves are tried one by one, most frequent first, under a work budget.
//!
//! Only registers of equal type are merged. There is no interference matrix, only sorted ranges.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use petgraph::unionfind::UnionFind;

use super::code::Reg;
use super::liveness::Liveness;
use super::moves::Move;
use super::schedule::Registers;
use super::storage::Storage;
use crate::analysis::ranges::{Ranges, Span};
use crate::ir::{Block, Function, Module, Value};

const BUDGET_PER_MOVE: usize = 256;
const BUDGET_FLOOR: usize = 1_000_000;

/// The registers after coalescing. Each class is named by its lowest member.
pub struct Classes {
    leaders: PrimaryMap<Reg, Reg>,
    /// The slot of each isolated parameter. One that must not be isolated is its own.
    slots: SecondaryMap<Reg, Option<Reg>>,
    /// The isolated parameters, with the blocks at whose top each is copied from its slot.
    pub head_copies: Vec<(Block, Value)>,
    pub ranges: PrimaryMap<Reg, Ranges>,
    pub storage: PrimaryMap<Reg, Storage>,
    pub hit_budget: bool,
}

impl Classes {
    #[inline]
    pub fn of(&self, mut reg: Reg) -> Reg {
        while self.leaders[reg] != reg {
            reg = self.leaders[reg];
        }
        reg
    }

    /// The class that edges write in order to set the parameter in `param`.
    #[inline]
    pub fn of_slot(&self, param: Reg) -> Reg {
        self.of(self.slots[param].unwrap_or(param))
    }
}

struct Coalescer<'a> {
    module: &'a Module,
    func: &'a Function,
    registers: &'a Registers,
    liveness: &'a Liveness,
    classes: Classes,
    /// The value of each register, slots included.
    values: PrimaryMap<Reg, Value>,
    spans: Vec<Span>,
    budget: usize,
}

pub fn coalesce(
    module: &Module,
    func: &Function,
    registers: &Registers,
    liveness: &mut Liveness,
    storage: PrimaryMap<Reg, Storage>,
    moves: &[Move],
) -> Classes {
    let classes = Classes {
        leaders: registers.values.keys().collect(),
        slots: SecondaryMap::with_capacity(registers.values.len()),
        head_copies: Vec::new(),
        ranges: std::mem::take(&mut liveness.ranges),
        storage,
        hit_budget: false,
    };
    let (values, budget) = (registers.values.clone(), BUDGET_FLOOR + BUDGET_PER_MOVE * moves.len());
    let mut coalescer =
        Coalescer { module, func, registers, liveness, classes, values, spans: Vec::new(), budget };
    if !moves.is_empty() {
        coalescer.isolate_pad_params(moves);
        coalescer.merge_webs(moves);
    }
    let mut classes = Classes { hit_budget: coalescer.budget == 0, ..coalescer.classes };
    for reg in classes.leaders.keys() {
        classes.leaders[reg] = classes.of(reg);
    }
    classes
}

impl Coalescer<'_> {
    fn reg(&self, value: Value) -> Reg {
        self.registers.of_value[value].expect("a parameter that is moved to has a register")
    }

    /// Gives the parameter in `reg` a slot, and returns it.
    fn isolate(&mut self, reg: Reg) -> Reg {
        let (value, (block, start)) = (self.values[reg], self.liveness.definitions[reg]);
        let slot = self.values.push(value);
        self.classes.leaders.push(slot);
        self.classes.storage.push(Storage {
            widest: self.classes.storage[reg].narrowest,
            ..self.classes.storage[reg]
        });
        self.classes.ranges.push(Ranges::default());
        self.classes.ranges[slot].insert(Span { start, end: start + 1, value });
        self.classes.slots[reg] = Some(slot);
        if !self.func.is_pad(block) {
            self.classes.head_copies.push((block, value));
            return slot;
        }
        // A pad holds no code, so each of its landings makes the copy.
        let points = &self.liveness.points;
        self.classes.ranges[slot].insert(Span { start, end: points.end(block), value });
        for edge in &self.func[block].edges()[..self.func[block].terminator.clauses().len()] {
            let start = points.start(edge.target);
            for reg in [reg, slot] {
                self.classes.ranges[reg].insert(Span { start, end: start + 1, value });
            }
            self.classes.head_copies.push((edge.target, value));
        }
        slot
    }

    /// Makes room for each pad's parameters before the throws. With a slot, a parameter that cannot
    /// share a register with its arguments costs a copy for each clause rather than for each throw.
    fn isolate_pad_params(&mut self, moves: &[Move]) {
        for step in moves.iter().filter(|step| step.before_throw) {
            let reg = self.reg(step.param);
            let slot = match self.classes.slots[reg] {
                Some(slot) => slot,
                // No landing lies on the way to the parent, so nothing could make the copy.
                None if self.is_needed_by_parent(reg) => *self.classes.slots[reg].insert(reg),
                None => self.isolate(reg),
            };
            let points = &self.liveness.points;
            let (start, end) = (points.before_throw(step.edge.from), points.end(step.edge.from));
            let (span, ranges) = (Span { start, end, value: step.arg }, &mut self.classes.ranges);
            // A pad heads no loop, so only a range without holes can hold the parameter here.
            let value = if ranges[slot].interferes(span) { step.param } else { step.arg };
            ranges[slot].insert(Span { value, ..span });
        }
    }

    /// Whether a pad's parameter is still needed after that pad has passed the exception on.
    fn is_needed_by_parent(&self, reg: Reg) -> bool {
        self.func.unwind_edge(self.liveness.definitions[reg].0).is_some_and(|onward| {
            let start = self.liveness.points.start(onward.target);
            self.classes.ranges[reg].last_within(start, start + 1).is_some()
        })
    }

    /// The two registers that `step` would like to be one.
    #[inline]
    fn ends(&self, step: &Move) -> Option<(Reg, Reg)> {
        let (param, arg) = (self.reg(step.param), self.registers.of_value[step.arg].expand()?);
        let storage = &self.classes.storage;
        (storage[param].narrowest == storage[arg].narrowest)
            .then(|| (self.classes.slots[param].unwrap_or(param), arg))
    }

    fn merge_webs(&mut self, moves: &[Move]) {
        let mut webs = UnionFind::<u32>::new(self.values.len());
        let mut is_member = vec![false; self.values.len()];
        let slots = self.classes.slots.iter().filter_map(|(reg, slot)| Some((reg, (*slot)?)));
        for (a, b) in moves.iter().filter_map(|step| self.ends(step)).chain(slots) {
            webs.union(a.as_u32(), b.as_u32());
            is_member[a.as_u32() as usize] = true;
            is_member[b.as_u32() as usize] = true;
        }
        let members = self.values.keys().filter(|reg| is_member[reg.as_u32() as usize]);
        let mut members: Vec<(u32, Reg)> =
            members.map(|reg| (webs.find_mut(reg.as_u32()), reg)).collect();
        members.sort_unstable();

        let mut tangled = SecondaryMap::<Reg, bool>::new();
        let mut group = Vec::new();
        for web in members.chunk_by(|a, b| a.0 == b.0) {
            group.clear();
            group.extend(web.iter().map(|member| member.1));
            if !self.merge_all(&group) {
                group.iter().for_each(|&reg| tangled[reg] = true);
                self.merge_by_origin(&mut group);
            }
        }
        if !tangled.is_empty() {
            self.merge_greedily(
                moves.iter().filter(|step| tangled[self.registers.of_value[step.param].unwrap()]),
            );
        }
    }

    fn merge_by_origin(&mut self, web: &mut Vec<Reg>) {
        for index in 0..web.len() {
            let reg = web[index];
            let is_block_param =
                self.liveness.definitions.get(reg).is_some_and(|&(block, point)| {
                    block != self.func.entry() && point == self.liveness.points.start(block)
                });
            if is_block_param && self.classes.slots[reg].is_none() {
                web.push(self.isolate(reg));
            }
        }
        let mut keyed: Vec<_> = web
            .iter()
            .filter_map(|&reg| Some((self.func.origin(self.values[reg])?, reg)))
            .collect();
        keyed.sort_unstable();
        for group in keyed.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1) {
            web.clear();
            web.extend(group.iter().map(|member| member.1));
            self.merge_all(web);
        }
    }

    /// Merges registers that are still on their own, in ascending order, unless any two interfere.
    fn merge_all(&mut self, group: &[Reg]) -> bool {
        self.spans.clear();
        self.spans.extend(group.iter().flat_map(|&reg| self.classes.ranges[reg].spans()));
        let Some(ranges) = Ranges::from_spans(&mut self.spans) else { return false };
        group[1..].iter().for_each(|&reg| self.link(group[0], reg));
        self.classes.ranges[group[0]] = ranges;
        true
    }

    fn link(&mut self, leader: Reg, member: Reg) {
        self.classes.leaders[member] = leader;
        self.classes.ranges[member] = Ranges::default();
        let limit = self.classes.storage[member].widest;
        self.classes.storage[leader].restrict(self.module, limit);
    }

    fn find(&mut self, mut reg: Reg) -> Reg {
        let leaders = &mut self.classes.leaders;
        while leaders[reg] != reg {
            leaders[reg] = leaders[leaders[reg]];
            reg = leaders[reg];
        }
        reg
    }

    fn merge_greedily<'m>(&mut self, moves: impl Iterator<Item = &'m Move>) {
        let mut pairs = Vec::new();
        for step in moves {
            let Some((slot, arg)) = self.ends(step) else { continue };
            if self.find(slot) != self.find(arg) {
                pairs.push((self.func.origin(step.param) != self.func.origin(step.arg), slot, arg));
            }
        }
        pairs.sort_unstable();
        let mut counted: Vec<_> =
            pairs.chunk_by(|a, b| a == b).map(|same| (same[0], same.len())).collect();
        counted.sort_by_key(|&((strangers, ..), count)| (strangers, std::cmp::Reverse(count)));
        for ((_, slot, arg), _) in counted {
            self.merge_pair(slot, arg);
        }
        for index in 0..self.classes.head_copies.len() {
            let param = self.reg(self.classes.head_copies[index].1);
            self.merge_pair(self.classes.of_slot(param), param);
        }
    }

    fn merge_pair(&mut self, a: Reg, b: Reg) {
        let (a, b) = (self.find(a), self.find(b));
        if a == b || self.budget == 0 {
            return;
        }
        let ranges = &mut self.classes.ranges;
        let (small, large) =
            if ranges[a].spans().len() < ranges[b].spans().len() { (a, b) } else { (b, a) };
        let count = ranges[small].spans().len();
        self.budget = self.budget.saturating_sub(count);
        if ranges[small].spans().iter().any(|&span| ranges[large].interferes(span)) {
            return;
        }
        let (few, mut merged) =
            (std::mem::take(&mut ranges[small]), std::mem::take(&mut ranges[large]));
        // Shifting spans along is far cheaper than comparing them.
        self.budget = self.budget.saturating_sub(count * merged.spans().len() / 256);
        few.spans().iter().for_each(|&span| merged.insert(span));
        self.link(a.min(b), a.max(b));
        self.classes.ranges[a.min(b)] = merged;
    }
}
