//! Gives each register that is still accessed a local.
//!
//! Registers take the first local that is free over their ranges, in the order in which they start;
//! dead parameters count as locals. Declarations are then grouped by type, with the most used locals
//! below index 128, where an index is one byte. [`colour`](super::colour) may later choose other locals.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::SecondaryMap;

use super::coalesce::Classes;
use super::code::{Reg, Step, Structured};
use super::colour::{Colouring, Range};
use super::non_null::Unset;
use super::storage::{Storage, spellable};
use crate::analysis::cost::SHORT_INDICES;
use crate::analysis::ranges::{Point, Span};
use crate::ir::{Function, Imm, Module, Type, Var};

const BUDGET_PER_REGISTER: usize = 64;
const BUDGET_FLOOR: usize = 200_000;

/// The locals of a function, parameters included.
#[derive(Debug, Default)]
pub struct Locals {
    pub types: Vec<Type>,
    pub of_reg: SecondaryMap<Reg, Option<u32>>,
    pub of_var: SecondaryMap<Var, Option<u32>>,
    pub hit_budget: bool,
}

/// Which range of a [`Colouring`] each register and variable belongs to.
#[derive(Default)]
pub struct Members {
    pub of_reg: SecondaryMap<Reg, Option<Range>>,
    pub of_var: SecondaryMap<Var, Option<Range>>,
}

impl Locals {
    /// States the assignment so that it can be changed once the function is gone. It lists no accesses
    /// yet. Where some index is long, another one could change the code's length, so nothing is listed.
    pub fn colouring(&self, param_count: usize, classes: &Classes) -> (Colouring, Members) {
        if self.types.len() > SHORT_INDICES {
            return Default::default();
        }
        let mut colouring =
            Colouring { param_count, types: self.types.clone(), ..Colouring::default() };
        let mut members = Members::default();
        members.of_reg.resize(classes.ranges.len());
        let mut first_in = [None; SHORT_INDICES];
        for (reg, local) in self.of_reg.iter().filter_map(|(reg, &local)| Some((reg, local?))) {
            // The reads of one register may owe their validity to the write of another.
            let first = &mut first_in[local as usize];
            let joined = first.filter(|_| self.types[local as usize].is_non_null());
            let range = joined.unwrap_or_else(|| colouring.colours.push(local as u8));
            *first = Some(range);
            members.of_reg[reg] = Some(range);
            let spans = classes.ranges[reg].spans();
            colouring.spans.extend(spans.iter().map(|span| (span.start, span.end, range)));
        }
        for (var, local) in self.of_var.iter().filter_map(|(var, &local)| Some((var, local?))) {
            let range = colouring.colours.push(local as u8);
            members.of_var[var] = Some(range);
            colouring.spans.push((0, Point::MAX, range));
        }
        colouring.spans.sort_unstable();
        (colouring, members)
    }

    /// Takes over what has become of [`Locals::colouring`].
    pub fn follow(&mut self, colouring: &Colouring, members: &Members) {
        if !colouring.types.is_empty() {
            self.types.clone_from(&colouring.types);
        }
        for (reg, range) in members.of_reg.iter() {
            range.inspect(|&range| self.of_reg[reg] = Some(colouring.colours[range].into()));
        }
    }
}

struct Local {
    ty: Type,
    accesses: u32,
    /// When it is taken, latest first. Spans that are over get dropped.
    taken: Vec<Span>,
}

impl Local {
    fn is_free(&mut self, wanted: &[Span]) -> bool {
        while self.taken.pop_if(|span| span.end <= wanted[0].start).is_some() {}
        let mut taken = self.taken.iter().rev().peekable();
        wanted.iter().all(|span| {
            while taken.next_if(|other| other.end <= span.start).is_some() {}
            taken.peek().is_none_or(|other| other.start >= span.end)
        })
    }

    fn take(&mut self, wanted: &[Span]) {
        let last = wanted[wanted.len() - 1].start;
        let mixed_from = self.taken.partition_point(|span| span.start > last);
        self.taken.extend(wanted.iter().rev());
        if mixed_from + wanted.len() < self.taken.len() {
            self.taken[mixed_from..].sort_by_key(|span| Reverse(span.start));
        }
    }
}

pub fn assign(
    module: &Module,
    func: &Function,
    classes: &Classes,
    code: &mut Structured,
) -> Locals {
    let mut accesses = SecondaryMap::<Reg, u32>::with_capacity(classes.ranges.len());
    let mut var_accesses = SecondaryMap::<Var, u32>::new();
    for step in &code.steps {
        match *step {
            Step::Get(access) | Step::Set(access) | Step::Tee(access) => accesses[access.reg] += 1,
            Step::Inst(inst) if !func.vars.is_empty() => {
                if let Imm::Var(var) = func.imm(inst) {
                    var_accesses[var] += 1;
                }
            }
            _ => {}
        }
    }

    let mut result = Locals::default();
    result.of_reg.resize(classes.ranges.len());
    let mut locals = Vec::new();
    for (index, &param) in (0..).zip(func.params()) {
        let reg = Reg::from_u32(index);
        let taken = classes.ranges[reg].spans().iter().rev().copied().collect();
        locals.push(Local { ty: func.ty(param), accesses: 0, taken });
        result.of_reg[reg] = Some(index);
    }
    let wanted = accesses.iter().skip(locals.len()).filter(|entry| *entry.1 > 0);
    let mut queue: Vec<(Point, Reg)> =
        wanted.map(|(reg, _)| (classes.ranges[reg].spans()[0].start, reg)).collect();
    queue.sort_unstable();

    let unset = Unset::find(func, classes, code);
    let mut budget = BUDGET_FLOOR + BUDGET_PER_REGISTER * queue.len();
    // Once the budget is spent, only the local that falls free first is tried.
    let mut by_end = BinaryHeap::new();
    for (_, reg) in queue {
        let (spans, exact) = (classes.ranges[reg].spans(), classes.storage[reg]);
        let mut storage = exact;
        if unset.regs[reg] {
            storage =
                Storage { narrowest: exact.narrowest.or_null(), widest: exact.widest.or_null() };
        }
        let candidates = match by_end.peek() {
            _ if budget > 0 => 0..locals.len(),
            Some(&Reverse((_, index))) => index..index + 1,
            None => 0..0,
        };
        let found = candidates.into_iter().find(|&index| {
            budget = budget.saturating_sub(1);
            // A parameter is always set.
            let storage = if index < func.params().len() { exact } else { storage };
            storage.accepts(module, locals[index].ty) && locals[index].is_free(spans)
        });
        let index = found.unwrap_or_else(|| {
            locals.push(Local {
                ty: declared_type(module, storage),
                accesses: 0,
                taken: Vec::new(),
            });
            locals.len() - 1
        });
        locals[index].take(spans);
        locals[index].accesses += accesses[reg];
        result.of_reg[reg] = Some(index as u32);
        if budget == 0 {
            if found.is_some() {
                by_end.pop();
            }
            by_end.push(Reverse((locals[index].taken[0].end, index)));
        }
    }
    result.hit_budget = budget == 0;
    for (var, &accesses) in var_accesses.iter().filter(|entry| *entry.1 > 0) {
        result.of_var[var] = Some(locals.len() as u32);
        let ty = if unset.vars[var] { func.vars[var].or_null() } else { func.vars[var] };
        locals.push(Local { ty: spellable(module, ty), accesses, taken: Vec::new() });
    }

    result.types = locals.iter().map(|local| local.ty).collect();
    unset.check_reads(module, func, classes, &result, code);
    renumber(&mut result, &locals, func.params().len());
    result
}

fn declared_type(module: &Module, storage: Storage) -> Type {
    let nullable = storage.narrowest.or_null();
    if storage.accepts(module, nullable) { nullable } else { storage.narrowest }
}

fn renumber(result: &mut Locals, locals: &[Local], param_count: usize) {
    let mut order: Vec<usize> = (0..locals.len()).collect();
    order[param_count..].sort_by_key(|&index| Reverse(locals[index].accesses));
    let (short, long) = order[param_count..]
        .split_at_mut(SHORT_INDICES.saturating_sub(param_count).min(locals.len() - param_count));
    short.sort_by_key(|&index| result.types[index]);
    // Mirrored, so that the type at the border is declared once.
    long.sort_by_key(|&index| Reverse(result.types[index]));

    let mut new_index = vec![0; locals.len()];
    (0..).zip(&order).for_each(|(new, &old)| new_index[old] = new);
    result.types = order.iter().map(|&old| result.types[old]).collect();
    for index in result.of_reg.values_mut().chain(result.of_var.values_mut()).flatten() {
        *index = new_index[*index as usize];
    }
}
