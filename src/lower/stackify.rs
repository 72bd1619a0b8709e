//! Keeps values on the stack across statements and whole constructs, and opens `block`s and `try`s.
//!
//! One forward scan runs the operand stack symbolically. A `set` is *pending* while its value could
//! have stayed on the stack; a later `get` of that value then goes, and the `set` becomes a `tee` or
//! goes too. Operands that should lie below the value are moved above its computation if they are
//! constants or unchanged locals, or else the user is commuted.
//!
//! A `block` opens at the last place before its first branch that no such value, and no other
//! construct, straddles.

use cranelift_entity::SecondaryMap;

use super::code::{Access, Construct, Reg, Scope, StackCode, Step, Structured, Yield};
use crate::ir::{Block, Effects, Function, Module, Op, Value};

/// An entry of the operand stack.
#[derive(Clone, Copy)]
struct Operand {
    /// The step where its computation starts.
    start: u32,
    /// Whether that step alone pushes it, and could do so earlier.
    is_leaf: bool,
}

#[derive(Clone, Copy)]
struct Pending {
    value: Value,
    start: u32,
    /// The `set`, or the `drop` after a `br_if`.
    step: u32,
}

/// An `if`, a `loop`, or a `block` or `try` that has been given its start.
struct Frame {
    scope: Scope,
    start: u32,
    /// Values from before this step are out of reach inside.
    floor: u32,
}

/// Tracks where code last threw to some other handler than the most recent one.
#[derive(Default)]
struct Throws {
    handler: Option<Block>,
    last: u32,
    last_elsewhere: u32,
}

struct Stackifier<'a> {
    module: &'a Module,
    func: &'a mut Function,
    code: &'a StackCode,
    reads: SecondaryMap<Value, u32>,
    out: &'a mut Structured,
    stack: Vec<Operand>,
    pending: Vec<Pending>,
    pending_index: SecondaryMap<Value, u32>,
    /// The steps before which a construct could open.
    boundaries: Vec<u32>,
    frames: Vec<Frame>,
    /// One more than the step that last wrote each register.
    written_by: SecondaryMap<Reg, u32>,
    removed: Vec<bool>,
    /// Steps to put before others. Of two for the same place, the later goes first.
    inserted: Vec<(u32, Step)>,
    /// Present if the function has pads.
    throws: Option<Throws>,
    /// The protected terminator whose operands are being pushed, and its pad.
    protected: Option<(Value, Block)>,
}

pub fn stackify(
    module: &Module,
    func: &mut Function,
    code: &StackCode,
    reads: SecondaryMap<Value, u32>,
    out: &mut Structured,
) {
    let has_pads = out.scopes.values().any(|scope| matches!(scope.construct, Construct::Try(_)));
    let mut stackifier = Stackifier {
        code,
        reads,
        stack: Vec::with_capacity(16),
        pending: Vec::with_capacity(16),
        pending_index: func.value_map(0),
        boundaries: Vec::with_capacity(out.steps.len() / 2),
        frames: Vec::new(),
        written_by: SecondaryMap::with_capacity(func.value_count()),
        removed: vec![false; out.steps.len()],
        inserted: Vec::new(),
        throws: has_pads.then(Throws::default),
        protected: None,
        module,
        func,
        out,
    };
    (0..stackifier.out.steps.len() as u32).for_each(|index| stackifier.step(index));
    stackifier.finish();
}

impl Stackifier<'_> {
    #[inline]
    fn step(&mut self, index: u32) {
        if self.stack.is_empty() {
            self.boundaries.push(index);
        }
        match self.out.steps[index as usize] {
            Step::Get(access) => self.get(index, access),
            Step::Const(_) => self.stack.push(Operand { start: index, is_leaf: true }),
            Step::Tee(access) => {
                self.apply(index, 1, 1);
                self.written_by[access.reg] = index + 1;
            }
            Step::Set(access) => {
                let start = self.apply(index, 1, 0);
                self.written_by[access.reg] = index + 1;
                // A `tee` would give a reference the type of the other local.
                if !(access.is_copy && self.func.ty(access.value).is_reference()) {
                    self.keep_pending(Pending { value: access.value, start, step: index });
                }
            }
            Step::Drop | Step::BrTable(_) => _ = self.apply(index, 1, 0),
            Step::Inst(inst) => {
                let start =
                    self.apply(index, self.func.args(inst).len(), self.func.results(inst).len());
                let op = self.func.op(inst);
                let may_throw = || {
                    !op.is_tail_call()
                        && self.module.effects(self.func, inst).contains(Effects::THROW)
                };
                if self.protected.is_some_and(|(thrower, _)| thrower == inst)
                    || (self.throws.is_some() && may_throw())
                {
                    self.guard(
                        index,
                        start,
                        if op.is_call() { Yield::Results(inst) } else { Yield::Nothing },
                    );
                }
                if op.is_terminator() {
                    self.apply(index, self.stack.len(), 0);
                }
            }
            Step::Rethrow(..) => self.guard(index, index, Yield::Nothing),
            Step::Plain(Op::I32Eqz) => _ = self.apply(index, 1, 1),
            Step::Plain(_) | Step::Br(..) | Step::BrOut(_) | Step::Return(_) => {
                _ = self.apply(index, self.stack.len(), 0)
            }
            Step::BrIf(target, _) => {
                let carried = self.code.blocks[target].arrivals.len();
                self.apply(index, 1 + carried, carried);
            }
            Step::BrOn { from, edge } => {
                let inst = self.func[from].terminator.inst;
                let consumes_null = (self.func.op(inst), edge) == (Op::BrOnNull, 1);
                self.apply(index, self.func.args(inst).len(), usize::from(!consumes_null));
            }
            Step::Protect { thrower, pad } => {
                self.protected = Some((thrower, pad));
                self.removed[index as usize] = true;
            }
            Step::Open(scope) => {
                let start = self.apply(
                    index,
                    usize::from(self.out.scopes[scope].construct == Construct::If),
                    0,
                );
                self.frames.push(Frame { scope, start, floor: index + 1 });
            }
            Step::Enclose { scope, first_use } => {
                self.apply(index, self.stack.len(), 0);
                while self.boundaries.pop_if(|&mut boundary| boundary > first_use).is_some() {}
                let start = *self.boundaries.last().expect("the first step is a boundary");
                self.inserted.push((start, Step::Open(scope)));
                self.removed[index as usize] = true;
                self.frames.push(Frame { scope, start, floor: index });
            }
            Step::Else => self.next_arm(index, 0),
            Step::Catch { pad, clause } => {
                let landing = self.func[pad].edges()[clause as usize].target;
                self.next_arm(index, self.code.blocks[landing].arrivals.len());
            }
            Step::End => {
                let frame = self.frames.pop().expect("every end has its construct");
                self.stack.clear();
                self.seal(frame.start);
                if let Yield::Arrivals(label) = self.out.scopes[frame.scope].yields {
                    let result = Operand { start: frame.start, is_leaf: false };
                    self.stack.resize(self.code.blocks[label].arrivals.len(), result);
                }
            }
            Step::Hint(_) | Step::Delegate(_) | Step::Guard(..) | Step::EndGuard => {}
        }
    }

    /// A payload is on the stack before its clause starts, so nothing can open or be pushed before it.
    /// It is given a start below the floor, which keeps it from ever being pending.
    fn next_arm(&mut self, index: u32, payload: usize) {
        self.frames.last_mut().expect("an arm has its construct").floor = index + 1;
        self.stack.clear();
        self.stack.resize(payload, Operand { start: index, is_leaf: false });
    }

    /// Makes everything from `start` on one piece.
    #[inline]
    fn seal(&mut self, start: u32) {
        while self.boundaries.pop_if(|&mut boundary| boundary > start).is_some() {}
        while self.pending.pop_if(|pending| pending.step >= start).is_some() {}
    }

    /// Runs a step on the symbolic stack, and returns where its expression starts.
    #[inline]
    fn apply(&mut self, index: u32, operands: usize, results: usize) -> u32 {
        let base = self.stack.len() - operands;
        let start = self.stack.get(base).map_or(index, |operand| operand.start);
        self.stack.truncate(base);
        self.seal(start);
        self.stack.resize(base + results, Operand { start, is_leaf: false });
        start
    }

    fn keep_pending(&mut self, pending: Pending) {
        self.pending_index[pending.value] = self.pending.len() as u32;
        self.pending.push(pending);
    }

    fn guard(&mut self, index: u32, start: u32, yields: Yield) {
        let handler = self.protected.take().map(|(_, pad)| pad);
        self.inserted.push((start, Step::Guard(handler.into(), yields)));
        self.inserted.push((index, Step::EndGuard));
        let throws = self.throws.get_or_insert_default();
        if throws.handler != handler {
            (throws.handler, throws.last_elsewhere) = (handler, throws.last);
        }
        throws.last = index + 1;
    }

    #[inline]
    fn get(&mut self, index: u32, access: Access) {
        let slot = self.pending_index[access.value] as usize;
        let pending =
            self.pending.get(slot).copied().filter(|pending| pending.value == access.value);
        match pending {
            Some(pending)
                if !self.removed[pending.step as usize] && self.try_fuse(index, pending) =>
            {
                self.removed[index as usize] = true;
                self.reads[access.value] -= u32::from(!access.is_copy);
                self.pending_index[access.value] = u32::MAX;
                if let Step::Set(write) = self.out.steps[pending.step as usize] {
                    self.out.steps[pending.step as usize] = Step::Tee(write);
                }
            }
            _ => self.stack.push(Operand { start: index, is_leaf: true }),
        }
    }

    /// Pushes the pending value as it was left, if what is on the stack can be made to lie below it.
    fn try_fuse(&mut self, index: u32, pending: Pending) -> bool {
        let mut floor = self.frames.last().map_or(0, |frame| frame.floor);
        if let (Some(throws), Some((_, pad))) = (&self.throws, self.protected) {
            // A try region around the user would come to hold calls that it must not catch.
            floor = floor.max(if throws.handler == Some(pad) {
                throws.last_elsewhere
            } else {
                throws.last
            });
        }
        if pending.start < floor {
            return false;
        }
        let fused = Operand { start: pending.start, is_leaf: false };
        let above = self
            .stack
            .iter()
            .rev()
            .take(MAX_HOISTED + 1)
            .take_while(|operand| operand.start >= pending.start)
            .count();
        let base = self.stack.len() - above;
        let can_hoist = |operand: &Operand| {
            operand.is_leaf
                && match self.out.steps[operand.start as usize] {
                    Step::Get(read) => self.written_by[read.reg] <= pending.start,
                    _ => true,
                }
        };
        let user = match self.out.steps.get(index as usize + 1) {
            Some(&Step::Inst(user)) => Some(user),
            _ => None,
        };
        // A try region may open where the value starts, and must hold no operand of an outer user.
        let stays_whole = self.throws.is_none()
            || above == 0
            || user.is_some_and(|user| self.func.args(user).len() > above);
        if above <= MAX_HOISTED && stays_whole && self.stack[base..].iter().all(can_hoist) {
            for operand in self.stack[base..].iter_mut().rev() {
                self.inserted.push((pending.start, self.out.steps[operand.start as usize]));
                self.removed[operand.start as usize] = true;
                *operand = fused;
            }
            self.stack.push(fused);
            return true;
        }
        if above == 1
            && self.stack[base].start > pending.step
            && let Some(user) = user
            && let Some(mirrored) = self.func.op(user).mirrored()
        {
            self.func.set_op(user, mirrored);
            self.func.args_mut(user).swap(0, 1);
            self.stack.insert(base, fused);
            return true;
        }
        false
    }

    /// Applies the insertions and removals, and drops the writes that nothing reads any more.
    fn finish(mut self) {
        self.inserted.reverse();
        self.inserted.sort_by_key(|&(index, step)| (index, step == Step::EndGuard));
        let mut inserted = self.inserted.iter().peekable();
        let mut steps = Vec::with_capacity(self.out.steps.len() + self.inserted.len());
        for (index, &step) in (0..).zip(&self.out.steps) {
            while let Some(&(_, before)) =
                inserted.next_if(|entry| entry.0 == index && entry.1 != Step::EndGuard)
            {
                steps.push(before);
            }
            let is_dead = |write: Access| !write.is_copy && self.reads[write.value] == 0;
            match step {
                _ if self.removed[index as usize] => {}
                Step::Tee(write) if is_dead(write) => {}
                Step::Set(write) if is_dead(write) => match steps.last_mut() {
                    Some(last @ &mut Step::Tee(kept)) => *last = Step::Set(kept),
                    _ => steps.push(Step::Drop),
                },
                _ => steps.push(step),
            }
            steps.extend(inserted.next_if(|entry| entry.0 == index).map(|entry| entry.1));
        }
        self.out.steps = steps;
    }
}

const MAX_HOISTED: usize = 16;
