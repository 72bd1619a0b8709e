//! Lays the ordered blocks out as nested code, choosing between `if`, `br_if` and fall-through.
//!
//! `if`, `loop` and `catch` get their exact extent here. A `block` or a `try` only gets its end and
//! the first step that needs it: stackifying opens it once it knows which values cross that step.
//! The end of an `if` or a `try` serves as a label too, so most merges need no `block`.

use cranelift_entity::SecondaryMap;

use super::code::{Construct, Scope, ScopeData, StackCode, Step, Structured, Yield};
use super::flow::free_negation;
use super::order::{Order, is_entered_once};
use crate::analysis::cost;
use crate::ir::{Block, Function, Op, Value};

/// A construct whose end is known.
enum Open {
    Loop { scope: Scope, last_latch: u32 },
    Then { label: Block, end: u32, else_end: Option<u32> },
    Clause { label: Block, end: u32, pad: Block, next: u32 },
}

struct Builder<'a> {
    func: &'a mut Function,
    code: &'a StackCode,
    order: &'a Order,
    uses: &'a SecondaryMap<Value, u32>,
    dead_ends: &'a SecondaryMap<Block, bool>,
    out: Structured,
    open: Vec<Open>,
    /// Where control goes on that runs into each position from the one before.
    skip_to: Vec<u32>,
    /// How many open constructs end at each block.
    open_labels: SecondaryMap<Block, u32>,
    /// The first step that branches or throws to each block with no construct open for it.
    first_use: SecondaryMap<Block, Option<u32>>,
    /// The position after the one being emitted.
    next: u32,
    /// The terminator of the block being emitted.
    terminator: Value,
}

pub fn structure(
    func: &mut Function,
    code: &StackCode,
    order: &Order,
    uses: &SecondaryMap<Value, u32>,
    dead_ends: &SecondaryMap<Block, bool>,
) -> Structured {
    let count = order.run_end.len() as u32;
    let mut builder = Builder {
        code,
        order,
        uses,
        dead_ends,
        out: Structured::default(),
        open: Vec::new(),
        skip_to: (0..=count).collect(),
        open_labels: func.block_map(0),
        first_use: func.block_map(None),
        next: 0,
        terminator: func[func.entry()].terminator.inst,
        func,
    };
    builder.out.steps.reserve(code.steps.len() + 3 * count as usize);
    builder.open_labels[order.blocks[count as usize]] = 1;
    builder.skip_pads();
    while builder.next < count {
        builder.block();
        builder.close_constructs();
    }
    builder.end_without_values(order.blocks[count as usize]);
    builder.out
}

impl Builder<'_> {
    fn emit(&mut self, step: Step) {
        self.out.steps.push(step);
    }

    fn at(&self, position: u32) -> Block {
        self.order.blocks[position as usize]
    }

    fn run_end(&self, block: Block) -> u32 {
        self.order.run_end[self.order.position[block] as usize]
    }

    fn is_exit(&self, block: Block) -> bool {
        self.order.blocks.last() == Some(&block)
    }

    /// Control that runs off the end of a try body or a clause goes on after the last clause.
    fn skip_pads(&mut self) {
        for (position, &pad) in
            (0..).zip(&self.order.blocks).filter(|(_, block)| self.func.is_pad(**block))
        {
            let inline = if self.func.terminator_op(pad) == Op::Catch {
                0
            } else {
                self.func[pad].terminator.clauses().len()
            };
            let landings = &self.func[pad].edges()[..inline];
            let end = landings.last().map_or(position + 1, |edge| self.run_end(edge.target));
            for skipped in landings.iter().map(|edge| edge.target).chain([pad]) {
                self.skip_to[self.order.position[skipped] as usize] = end;
            }
        }
    }

    /// The block that control reaches by running into `position`.
    fn falls_to(&mut self, start: u32) -> Block {
        let mut position = start;
        while self.skip_to[position as usize] != position {
            position = self.skip_to[position as usize];
        }
        self.skip_to[start as usize] = position;
        self.at(position)
    }

    /// What a construct that ends at `label` yields. Only a `block` takes several values, so that
    /// no other needs a type of its own.
    fn single_yield(&self, label: Block) -> Yield {
        if self.code.blocks[label].arrivals.len() == 1 {
            Yield::Arrivals(label)
        } else {
            Yield::Nothing
        }
    }

    fn close_constructs(&mut self) {
        let position = self.next;
        loop {
            match self.open.last_mut() {
                Some(&mut Open::Loop { scope, last_latch }) if last_latch < position => {
                    let label = self.falls_to(position);
                    self.out.scopes[scope].yields = self.single_yield(label);
                }
                Some(Open::Then { end, else_end, .. })
                    if *end == position && else_end.is_some() =>
                {
                    *end = else_end.take().unwrap_or(position);
                    return self.emit(Step::Else);
                }
                Some(Open::Clause { end, pad, next, .. })
                    if *end == position
                        && (*next as usize) < self.func[*pad].terminator.clauses().len() =>
                {
                    let step = Step::Catch { pad: *pad, clause: *next };
                    (*end, *next) = (self.order.run_end[position as usize], *next + 1);
                    return self.emit(step);
                }
                Some(&mut (Open::Then { label, end, .. } | Open::Clause { label, end, .. }))
                    if end == position =>
                {
                    self.open_labels[label] -=
                        u32::from(self.code.blocks[label].arrivals.len() <= 1);
                }
                _ => return,
            }
            self.open.pop();
            self.emit(Step::End);
        }
    }

    fn open_label(&mut self, label: Block) -> Option<Block> {
        let usable = self.code.blocks[label].arrivals.len() <= 1;
        self.open_labels[label] += u32::from(usable);
        usable.then_some(label)
    }

    /// The validator takes the end of a construct to be reachable, and would miss the values.
    fn end_without_values(&mut self, label: Block) {
        if self.code.blocks[label].arrivals.len() > 1 && self.out.steps.last() == Some(&Step::End) {
            self.emit(Step::Plain(Op::Unreachable));
        }
    }

    fn block(&mut self) {
        let block = self.at(self.next);
        self.next += 1;
        if self.func.is_pad(block) {
            return self.pad(block);
        }
        if let Some(first_use) = self.first_use[block] {
            self.end_without_values(block);
            let scope = self.out.scopes.push(ScopeData::new(
                Construct::Block,
                Some(block),
                Yield::Arrivals(block),
            ));
            self.emit(Step::Enclose { scope, first_use });
            self.emit(Step::End);
        }
        if let Some(last_latch) = self.order.last_latch(block) {
            let scope =
                self.out.scopes.push(ScopeData::new(Construct::Loop, Some(block), Yield::Nothing));
            self.emit(Step::Open(scope));
            self.open.push(Open::Loop { scope, last_latch });
        }
        let (body, operands) =
            self.code.of(block).split_at(self.code.blocks[block].exit_start as usize);
        self.out.steps.extend_from_slice(body);
        let inst = self.func[block].terminator.inst;
        self.terminator = inst;
        let op = self.func.op(inst);
        if op == Op::BrIf {
            return self.conditional(block, operands);
        }
        if let Some(pad) = self.func.unwind_edge(block).map(|edge| edge.target) {
            self.throw_to(pad, self.out.steps.len() as u32);
            self.emit(Step::Protect { thrower: inst, pad });
        }
        self.out.steps.extend_from_slice(operands);
        let target = |this: &Self, edge: usize| this.func[block].edges()[edge].target;
        match op {
            Op::Jump => self.jump(target(self, 0)),
            Op::BrTable => {
                (0..self.func[block].edges().len())
                    .for_each(|edge| self.use_label(target(self, edge)));
                self.emit(Step::BrTable(block));
            }
            Op::BrOnNull | Op::BrOnCast | Op::BrOnCastDescEq => {
                let edge = usize::from(self.falls_to(self.next) == target(self, 0));
                self.use_label(target(self, edge));
                self.emit(Step::BrOn { from: block, edge: edge as u8 });
                self.jump(target(self, 1 - edge));
            }
            Op::Unreachable if self.dead_ends[block] && self.can_run_on() => {}
            Op::Rethrow => {
                self.emit(Step::Rethrow(self.order.rethrown_from[block].expect("traced"), inst))
            }
            _ => {
                self.emit(Step::Inst(inst));
                if op.is_call() {
                    self.jump(target(self, 0));
                }
            }
        }
    }

    /// Whether the validator would let control run into whatever comes next.
    fn can_run_on(&mut self) -> bool {
        let next = self.falls_to(self.next);
        self.code.blocks[next].arrivals.is_empty()
    }

    fn throw_to(&mut self, pad: Block, step: u32) {
        if self.first_use[pad].is_none() {
            let label = self.falls_to(self.order.position[pad]);
            self.open_label(label);
        }
        self.first_use[pad] = Some(self.first_use[pad].map_or(step, |first| first.min(step)));
    }

    fn pad(&mut self, pad: Block) {
        let first_use = self.first_use[pad].expect("something throws to every pad");
        let label = self.falls_to(self.next - 1);
        let usable = (self.code.blocks[label].arrivals.len() <= 1).then_some(label);
        let scope = self.out.scopes.push(ScopeData::new(
            Construct::Try(pad),
            usable,
            self.single_yield(label),
        ));
        self.emit(Step::Enclose { scope, first_use });
        let clause_count = self.func[pad].terminator.clauses().len();
        let inline = self.func.terminator_op(pad) == Op::CatchLegacy;
        let next = if inline { 0 } else { clause_count as u32 };
        self.open.push(Open::Clause { label, end: self.next, pad, next });
        for clause in 0..if inline { 0 } else { clause_count } {
            // The label must enclose the region, so the region's own does not count.
            let landing = self.func[pad].edges()[clause].target;
            if self.order.position[landing] >= self.next && !self.is_exit(landing) {
                self.first_use[landing] =
                    Some(self.first_use[landing].map_or(first_use, |f| f.min(first_use)));
            }
        }
        if let Some(parent) = self.func.unwind_edge(pad).map(|edge| edge.target) {
            self.throw_to(parent, first_use);
        }
    }

    fn has_label(&self, target: Block) -> bool {
        self.order.position[target] < self.next
            || self.open_labels[target] > 0
            || self.first_use[target].is_some()
    }

    fn use_label(&mut self, target: Block) {
        if !self.has_label(target) {
            self.first_use[target] = Some(self.out.steps.len() as u32);
        }
    }

    fn jump(&mut self, target: Block) {
        let ends_construct = || match self.open.last() {
            Some(Open::Loop { last_latch, .. }) => *last_latch < self.next,
            Some(Open::Then { end, .. } | Open::Clause { end, .. }) => *end == self.next,
            None => false,
        };
        let fits = self.code.blocks[target].arrivals.len() <= 1
            || (self.at(self.next) == target && !ends_construct());
        if fits && self.falls_to(self.next) == target {
            return;
        }
        if self.is_exit(target) {
            return self.emit(Step::Return(self.terminator));
        }
        if self.func.terminator_op(target) == Op::Unreachable && self.code.of(target).is_empty() {
            return self.emit(Step::Inst(self.func[target].terminator.inst));
        }
        self.use_label(target);
        self.emit(Step::Br(target, self.terminator));
    }

    /// Makes the condition on the stack non-zero when `block` takes `edge`.
    fn test_for(&mut self, block: Block, edge: usize) {
        match free_negation(self.func, self.uses, block) {
            _ if edge == 0 => {}
            Some((condition, negated)) => self.func.set_op(condition, negated),
            None => self.emit(Step::Plain(Op::I32Eqz)),
        }
        if let Some(likely) = self.func[block].edges().iter().position(|edge| edge.likely) {
            self.emit(Step::Hint(likely == edge));
        }
    }

    fn conditional(&mut self, block: Block, condition: &[Step]) {
        let targets = [0, 1].map(|edge| self.func[block].edges()[edge].target);
        let negation_cost = u32::from(free_negation(self.func, self.uses, block).is_none());
        let test_cost = |edge: usize| edge as u32 * negation_cost;
        let follower = self.at(self.next);
        let arm = targets.iter().position(|&target| target == follower);
        let arm =
            arm.filter(|_| is_entered_once(&self.order.cfg, follower) && !self.is_exit(follower));
        if let Some(arm) = arm {
            let (other, end) = (targets[1 - arm], self.run_end(follower));
            let else_end = self.else_end(other, end);
            let other_follows = self.falls_to(end) == other;
            if other_follows && else_end.is_none() && self.branch_with_value(block, arm, condition)
            {
                return self.jump(other);
            }
            let br_if_is_shorter =
                self.has_label(other) && test_cost(1 - arm) <= 1 + test_cost(arm);
            if other_follows && !br_if_is_shorter {
                self.out.steps.extend_from_slice(condition);
                self.test_for(block, arm);
                return self.open_if(end, else_end);
            }
        }

        self.out.steps.extend_from_slice(condition);
        if targets[0] == targets[1] {
            self.emit(Step::Drop);
            return self.jump(targets[0]);
        }
        let falls_to = self.falls_to(self.next);
        let label_cost = |target| {
            let is_new = !self.has_label(target) && is_entered_once(&self.order.cfg, target);
            if is_new { cost::LABEL as u32 } else { 0 }
        };
        let jump_cost = |target| match target {
            _ if target == falls_to => 0,
            _ if self.is_exit(target) => 1,
            _ => 2 + label_cost(target),
        };
        let total =
            |edge| test_cost(edge) + label_cost(targets[edge]) + jump_cost(targets[1 - edge]);
        let edge = usize::from(total(1) < total(0));
        self.test_for(block, edge);
        self.use_label(targets[edge]);
        self.emit(Step::BrIf(targets[edge], self.terminator));
        self.jump(targets[1 - edge]);
    }

    /// Where `other` would end as the `else` of an arm that ends at `end`, if making it one pays.
    fn else_end(&mut self, other: Block, end: u32) -> Option<u32> {
        if self.at(end) != other || self.is_exit(other) || !is_entered_once(&self.order.cfg, other)
        {
            return None;
        }
        let else_end = self.run_end(other);
        let join = self.falls_to(else_end);
        if self.is_exit(join) || self.code.blocks[join].arrivals.len() > 1 {
            return None;
        }
        let last = self.at(end - 1);
        let saves_branch = self.func.terminator_op(last) != Op::BrTable
            && self.func[last].edges().iter().any(|edge| edge.target == join);
        let is_from_arm = |from| (self.next..end).contains(&self.order.position[from]);
        let saves_block = !self.has_label(join)
            && self
                .order
                .cfg
                .incoming(join)
                .iter()
                .take(MAX_EDGES_SEARCHED)
                .any(|edge| is_from_arm(edge.from));
        (saves_branch || saves_block).then_some(else_end)
    }

    fn open_if(&mut self, end: u32, else_end: Option<u32>) {
        let label = self.falls_to(else_end.unwrap_or(end));
        if else_end.is_some() {
            self.skip_to[end as usize] = self.order.position[label];
        }
        let data = ScopeData::new(Construct::If, self.open_label(label), self.single_yield(label));
        let scope = self.out.scopes.push(ScopeData { branch: Some(self.terminator), ..data });
        self.emit(Step::Open(scope));
        self.open.push(Open::Then { label, end, else_end });
    }

    /// Folds a following arm that only pushes a value and jumps into a `br_if` with that value.
    fn branch_with_value(&mut self, block: Block, edge: usize, condition: &[Step]) -> bool {
        let arm = self.at(self.next);
        let (&[push], [jump]) = (self.code.of(arm), self.func[arm].edges()) else { return false };
        let target = jump.target;
        let can_move_up = match push {
            Step::Get(read) => !condition
                .iter()
                .any(|step| matches!(step, Step::Set(w) | Step::Tee(w) if w.reg == read.reg)),
            _ => matches!(push, Step::Const(_)),
        };
        if !can_move_up
            || self.func.terminator_op(arm) != Op::Jump
            || self.run_end(arm) != self.next + 1
        {
            return false;
        }
        self.emit(push);
        self.out.steps.extend_from_slice(condition);
        self.test_for(block, edge);
        self.use_label(target);
        self.out.steps.extend([Step::BrIf(target, self.terminator), Step::Drop]);
        self.next += 1;
        true
    }
}

const MAX_EDGES_SEARCHED: usize = 16;
