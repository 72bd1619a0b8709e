//! Runs a function on unknown inputs, along all its paths at once, from one call to the next.
//!
//! Paths merge where they meet in the same iteration of each loop around them.

use std::collections::BTreeMap;

use super::pairing::Side;
use super::state::{Arena, State, World};
use super::terms::{FALSE, REFERENCE, Symbol, TRUE, Term};
use super::{MAX_WORK, Obstacle, TooLarge};
use crate::analysis::{Cfg, Loops};
use crate::ir::{Block, Const, Edge, Effects, Function, Imm, Op, TagId, TypeId, Value};

/// How a stage ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Ending {
    Return,
    Trap,
    Throw,
    /// A loop goes round more often than it is unrolled.
    Cut,
    /// A call of this type, or another instruction that is taken for one, since it has no meaning here.
    Call(Op, Imm, Option<TypeId>),
}

/// One way for a stage to end, with all that can be seen of it. No two have guards that hold together.
pub struct Exit {
    pub ending: Ending,
    pub guard: Term,
    pub operands: Vec<Term>,
    pub world: World,
}

/// For each loop around an instruction, the number of its header in reverse postorder and of the
/// iteration; then those of the block and the instruction. Control only moves to greater places.
type Place = Vec<(u32, u32)>;

pub struct Run<'a> {
    pub side: Side<'a>,
    pub func: &'a Function,
    cfg: Cfg,
    loops: Loops,
    unroll: u32,
    /// Whether calls may throw. That matters only if a function can catch, or traps are ignored.
    may_throw: bool,
    pending: BTreeMap<Place, State>,
    /// The calls that end this stage.
    calls: Vec<(Ending, Place, State)>,
    exits: Vec<Exit>,
    /// Where the run depends on something that a counterexample cannot rely on.
    pub choices: Vec<Term>,
}

impl<'a> Run<'a> {
    pub fn new(
        side: Side<'a>,
        func: &'a Function,
        unroll: u32,
        may_throw: bool,
        arena: &mut Arena,
    ) -> Run<'a> {
        let cfg = Cfg::compute(func);
        let loops = Loops::compute(func, &cfg);
        let (pending, calls, exits, choices) = Default::default();
        let mut run =
            Run { side, func, cfg, loops, unroll, may_throw, pending, calls, exits, choices };
        let mut state = State::default();
        run.receive(func.params().iter().copied(), &mut state, arena);
        for (var, &ty) in &func.vars {
            state.vars.insert(var, arena.terms.constant(0, super::width(ty)));
        }
        run.pending.insert(vec![(0, 0)], state);
        run
    }

    /// Runs every path until it calls or ends.
    pub fn stage(&mut self, arena: &mut Arena) -> Result<Vec<Exit>, Obstacle> {
        while let Some((place, state)) = self.pending.pop_first() {
            self.block(place, state, arena)?;
        }
        Ok(std::mem::take(&mut self.exits))
    }

    /// Goes on after the calls. `reached` says where both sides make each, which from now on stands
    /// for all that led up to it.
    pub fn resume(&mut self, reached: &[(Ending, Term)], arena: &mut Arena) {
        let calls = std::mem::take(&mut self.calls);
        let endings = Vec::from_iter(calls.iter().map(|call| call.0));
        for (ending, mut place, mut state) in calls {
            arena.terms.work += endings.len();
            let Some(&(_, guard)) = reached.iter().find(|call| call.0 == ending) else { continue };
            if endings.iter().filter(|&&other| other == ending).count() == 1 {
                state.path.clear();
            }
            state.path.insert(0, guard);
            state.safe.clear();
            state.world = World { stage: state.world.stage + 1, ..World::default() };

            let (block, index) = self.position(&place);
            let inst = self.inst(block, index);
            let (op, is_last) = (self.func.op(inst), index == self.func[block].insts.len());
            // A stand-in would not keep what the producer has promised of a callee.
            if let Imm::Func(callee) = self.func.imm(inst)
                && let callee = &self.side.module.funcs[callee]
                && (callee.idempotent
                    || callee.is_removable
                    || callee.import.is_some()
                        && (callee.effects != Effects::CALL || callee.never_returns))
            {
                self.choices.push(guard);
            }
            if self.may_throw && (op.is_call() || op.is_tail_call()) {
                let thrown = arena.terms.free(Symbol::Thrown(state.world.stage), &[], REFERENCE);
                let throws = arena.terms.is_set(thrown);
                self.choices.push(throws);
                if let Some(state) = state.provided(throws, arena) {
                    let edge = self.func.unwind_edge(block).filter(|_| is_last);
                    self.unwind(&place, edge, thrown, state, arena);
                }
                state.path.push(arena.terms.not(throws));
            }
            if op.is_tail_call() {
                let types = (0..).zip(&self.func.result_types);
                let results = types.map(|(n, &ty)| arena.received(state.world.stage, n, ty));
                self.exit(Ending::Return, results.collect(), &state, TRUE, arena);
                continue;
            }
            self.receive(self.func.results(inst), &mut state, arena);
            if is_last {
                self.follow(&place, &self.func[block].edges()[0], state, arena);
            } else {
                place.last_mut().expect("it has a block").1 += 1;
                self.enqueue(place, state, arena);
            }
        }
    }

    fn receive(&self, values: impl Iterator<Item = Value>, state: &mut State, arena: &mut Arena) {
        for (index, value) in (0..).zip(values) {
            state.values[value] =
                arena.received(state.world.stage, index, self.func.ty(value)).into();
        }
    }

    fn inst(&self, block: Block, index: usize) -> Value {
        self.func[block].insts.get(index).copied().unwrap_or(self.func[block].terminator.inst)
    }

    fn position(&self, place: &Place) -> (Block, usize) {
        let &(block, index) = place.last().expect("it has a block");
        (self.cfg.reverse_postorder()[block as usize], index as usize)
    }

    fn block(
        &mut self,
        mut place: Place,
        mut state: State,
        arena: &mut Arena,
    ) -> Result<(), Obstacle> {
        let (func, (block, first)) = (self.func, self.position(&place));
        for index in first..=func[block].insts.len() {
            if arena.terms.work > MAX_WORK {
                return Err(TooLarge.into());
            }
            let inst = self.inst(block, index);
            let op = func.op(inst);
            let args = self.operands(func.args(inst), &state, arena);
            if op.is_terminator() && !op.is_tail_call() {
                return self.terminator(&place, block, &args, state, arena);
            }
            let Some(results) = self.instruction(inst, &args, &mut state, arena)? else {
                let callee =
                    self.side.module.called_type(func, inst).map(|ty| self.side.common(&ty));
                let imm = self.side.common(&func.imm(inst));
                let ending = Ending::Call(op.returning().unwrap_or(op), imm, callee);
                self.exit(ending, args, &state, TRUE, arena);
                place.last_mut().expect("it has a block").1 = index as u32;
                self.calls.push((ending, place, state));
                break;
            };
            for (value, term) in func.results(inst).zip(results) {
                state.values[value] = term.into();
            }
        }
        Ok(())
    }

    fn operands(&mut self, values: &[Value], state: &State, arena: &mut Arena) -> Vec<Term> {
        let func = self.func;
        let operand = |&value: &Value| match func.as_const(value) {
            None => state.values[value].expect("a definition dominates its uses"),
            // The original may pick any value, so it picks one. The other side must be right for all.
            Some(Const::Undef(ty)) if !self.side.is_original() => {
                let unique = arena.terms.nodes.len() as u32;
                arena.terms.free(Symbol::Undef(unique), &[], super::width(ty))
            }
            Some(constant) => {
                self.choices.extend(func.is_undef(value).then(|| state.guard(&mut arena.terms)));
                self.constant(constant.defined(), arena)
            }
        };
        values.iter().map(operand).collect()
    }

    fn terminator(
        &mut self,
        place: &Place,
        block: Block,
        args: &[Term],
        mut state: State,
        arena: &mut Arena,
    ) -> Result<(), Obstacle> {
        let (func, terminator) = (self.func, &self.func[block].terminator);
        let (op, terms) = (func.op(terminator.inst), &mut arena.terms);
        // Where each edge is taken, and what it delivers.
        let mut outcomes: Vec<(Term, Vec<Term>)> = Vec::new();
        let mut thrown = None;
        match (op, func.imm(terminator.inst), args) {
            (Op::Return, ..) => self.exit(Ending::Return, args.to_vec(), &state, TRUE, arena),
            (Op::Unreachable, ..) => self.exit(Ending::Trap, Vec::new(), &state, TRUE, arena),
            (Op::Jump, ..) => outcomes.push((TRUE, Vec::new())),
            (Op::BrIf, _, &[test]) => {
                outcomes.extend([terms.is_set(test), terms.is_zero(test)].map(|t| (t, Vec::new())));
            }
            (Op::BrOnNull, _, &[it]) => {
                outcomes.extend([(terms.is_zero(it), Vec::new()), (terms.is_set(it), vec![it])]);
            }
            (Op::BrTable, _, &[index]) => {
                outcomes.resize(terminator.edges.len(), (FALSE, Vec::new()));
                for (number, &edge) in terminator.table().iter().enumerate() {
                    let is_default = number + 1 == terminator.table().len();
                    let number = terms.constant(number as u128, 32);
                    let taken = if is_default {
                        terms.at_most(number, index)
                    } else {
                        terms.eq(index, number)
                    };
                    outcomes[edge as usize].0 = terms.or(outcomes[edge as usize].0, taken);
                }
            }
            (Op::Throw, Imm::Tag(tag), _) => thrown = Some(self.exception(tag, args, arena)),
            (Op::ThrowRef | Op::Rethrow, _, &[exception]) => {
                let is_null = terms.is_zero(exception);
                self.trap_if(is_null, &mut state, arena);
                thrown = Some(exception);
            }
            (Op::Catch | Op::CatchLegacy, ..) => {
                let (exception, mut uncaught) = (state.delivered[0], TRUE);
                for (edge, clause) in terminator.clauses().iter().enumerate() {
                    let fits = clause.tag.map_or(TRUE, |tag| self.has_tag(exception, tag, arena));
                    let types = self.side.module.delivered_types(func, block, edge);
                    let payload = (0..).zip(&types[..types.len() - usize::from(clause.captures)]);
                    let terms = &mut arena.terms;
                    let field =
                        |(n, &ty)| terms.free(Symbol::Payload(n), &[exception], super::width(ty));
                    let delivered = payload.map(field).chain(clause.captures.then_some(exception));
                    let delivered = delivered.collect();
                    outcomes.push((terms.and(uncaught, fits), delivered));
                    let misses = terms.not(fits);
                    uncaught = terms.and(uncaught, misses);
                }
                if let Some(state) = state.provided(uncaught, arena) {
                    self.unwind(place, func.unwind_edge(block), exception, state, arena);
                }
            }
            _ => return Err(Obstacle::Unmodelled(op)),
        }
        for ((taken, delivered), edge) in outcomes.into_iter().zip(&terminator.edges) {
            if arena.terms.work > MAX_WORK {
                return Err(TooLarge.into());
            }
            if let Some(state) = state.provided(taken, arena) {
                self.follow(place, edge, State { delivered, ..state }, arena);
            }
        }
        if let Some(exception) = thrown {
            self.unwind(place, func.unwind_edge(block), exception, state, arena);
        }
        Ok(())
    }

    /// Two imported tags may be one. They are odd, and the module's own are even.
    fn has_tag(&self, exception: Term, tag: TagId, arena: &mut Arena) -> Term {
        let (terms, id) = (&mut arena.terms, self.side.common(&tag));
        let number = match self.side.module.tags[tag].import {
            None => terms.constant(2 * u128::from(id.as_u32()), 32),
            Some(_) => {
                let (high, odd) =
                    (terms.free(Symbol::ImportedTag(id), &[], 31), terms.constant(1, 1));
                terms.concat(high, odd)
            }
        };
        let own = terms.free(Symbol::TagOf, &[exception], 32);
        terms.eq(own, number)
    }

    fn exception(&self, tag: TagId, payload: &[Term], arena: &mut Arena) -> Term {
        let symbol = Symbol::Exception(self.side.common(&tag));
        let exception = arena.terms.free(symbol, payload, REFERENCE);
        let mut facts = vec![self.has_tag(exception, tag, arena), arena.terms.is_set(exception)];
        let terms = &mut arena.terms;
        for (index, &given) in (0..).zip(payload) {
            let held = terms.free(Symbol::Payload(index), &[exception], terms.width(given));
            facts.push(terms.eq(held, given));
        }
        let facts = terms.all(&facts);
        terms.axioms.insert(exception, facts);
        exception
    }

    fn unwind(
        &mut self,
        from: &Place,
        edge: Option<&Edge>,
        thrown: Term,
        state: State,
        arena: &mut Arena,
    ) {
        match edge {
            Some(edge) => {
                self.follow(from, edge, State { delivered: vec![thrown], ..state }, arena)
            }
            None => self.exit(Ending::Throw, vec![thrown], &state, TRUE, arena),
        }
    }

    fn follow(&mut self, from: &Place, edge: &Edge, mut state: State, arena: &mut Arena) {
        let (target, number) = (edge.target, self.cfg.position(edge.target));
        let depth = self.loops.depth(target) as usize;
        let mut place = from[..depth.min(from.len() - 1)].to_vec();
        if self.cfg.is_back_edge(self.position(from).0, target) {
            place[depth - 1].1 += 1;
            if place[depth - 1].1 > self.unroll {
                return self.exit(Ending::Cut, Vec::new(), &state, TRUE, arena);
            }
        } else if self.cfg.is_loop_header(target) {
            place.truncate(depth - 1);
            place.push((number, 0));
        }
        place.push((number, 0));
        let args = self.operands(&edge.args, &state, arena);
        for (&param, arg) in self.func[target].params.iter().zip(args) {
            state.values[param] = arg.into();
        }
        self.enqueue(place, state, arena);
    }

    fn enqueue(&mut self, place: Place, state: State, arena: &mut Arena) {
        arena.terms.work += place.len() + state.size();
        match self.pending.get_mut(&place) {
            Some(waiting) => waiting.merge(state, arena),
            None => _ = self.pending.insert(place, state),
        }
    }

    pub fn trap_if(&mut self, condition: Term, state: &mut State, arena: &mut Arena) {
        let passes = arena.terms.not(condition);
        if passes != TRUE && !state.safe.contains(&passes) {
            self.exit(Ending::Trap, Vec::new(), state, condition, arena);
            state.safe.push(passes);
        }
    }

    /// Ends the stage for the runs that are in `state`, and for which `condition` holds.
    fn exit(
        &mut self,
        ending: Ending,
        operands: Vec<Term>,
        state: &State,
        condition: Term,
        arena: &mut Arena,
    ) {
        let (reached, world) = (state.guard(&mut arena.terms), state.world.clone());
        let guard = arena.terms.and(reached, condition);
        arena.terms.work += state.size();
        match self.exits.last_mut() {
            _ if guard == FALSE => {}
            Some(last)
                if (last.ending, &last.operands, &last.world) == (ending, &operands, &world) =>
            {
                last.guard = arena.terms.or(last.guard, guard);
            }
            _ => self.exits.push(Exit { ending, guard, operands, world }),
        }
    }
}
