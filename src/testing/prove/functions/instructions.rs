//! What each instruction that is no terminator does to a [`State`].

use super::memory::{Extent, History};
use super::run::Run;
use super::state::{Arena, State};
use super::terms::{BOOL, FALSE, REFERENCE, Symbol, Term};
use super::{Obstacle, TooLarge, width};
use crate::ir::{Const, Effects, GlobalId, Imm, MemArg, MemoryId, Op, Type, Value};

impl<'a> Run<'a> {
    pub fn constant(&self, constant: Const, arena: &mut Arena) -> Term {
        match self.side.common(&constant) {
            Const::Null(_) => arena.terms.constant(0, REFERENCE),
            Const::Func(func, _) => arena.terms.constant(1 + u128::from(func.as_u32()), REFERENCE),
            number => arena.terms.number(number),
        }
    }

    /// The results of `inst`, unless it is a call or has to be taken for one.
    pub fn instruction(
        &mut self,
        inst: Value,
        args: &[Term],
        state: &mut State,
        arena: &mut Arena,
    ) -> Result<Option<Vec<Term>>, Obstacle> {
        let (module, func, terms) = (self.side.module, self.func, &mut arena.terms);
        let (op, imm) = (func.op(inst), func.imm(inst));
        let result = match (op, imm, args) {
            _ if op.is_call() || op.is_tail_call() => return Ok(None),
            // Threads may act at an atomic instruction, and at any access to what they share.
            _ if module.effects(func, inst).contains(Effects::ATOMIC) => return Ok(None),
            (Op::SlotAddr, ..) => return Err(Obstacle::Unmodelled(op)),
            (Op::Receive, ..) => return Ok(Some(std::mem::take(&mut state.delivered))),
            (Op::VarGet, Imm::Var(var), _) => Some(state.vars[&var]),
            (Op::VarSet, Imm::Var(var), &[value]) => {
                state.vars.insert(var, value);
                None
            }
            (Op::GlobalGet, Imm::Global(global), _) => Some(self.global(global, state, arena)),
            (Op::GlobalSet, Imm::Global(global), &[value]) => {
                self.set_global(global, value, state, arena);
                None
            }
            (Op::Select, _, &[a, b, test]) => {
                let test = terms.is_set(test);
                Some(terms.ite(test, a, b))
            }
            (Op::RefIsNull, _, &[reference]) => {
                let is_null = terms.is_zero(reference);
                Some(terms.truth(is_null))
            }
            (Op::RefEq, _, &[a, b]) => {
                let is_same = terms.eq(a, b);
                Some(terms.truth(is_same))
            }
            (Op::RefAsNonNull, _, &[reference]) => {
                let is_null = terms.is_zero(reference);
                self.trap_if(is_null, state, arena);
                Some(reference)
            }
            (_, Imm::MemArg(access) | Imm::MemLane(access, _), _) if self.is_own(access.memory) => {
                self.access(inst, access, args, state, arena)?
            }
            (Op::MemorySize, Imm::Memory(memory), _) if self.is_own(memory) => {
                let pages = self.extent(memory, state).pages(terms);
                Some(terms.extract(pages, 0, width(func.ty(inst))))
            }
            (Op::MemoryFill, Imm::Memory(memory), &[to, value, length]) if self.is_own(memory) => {
                let (id, byte) = (self.side.common(&memory), terms.extract(value, 0, 8));
                self.check_bounds(memory, to, 0, length, state, arena);
                let before = state.world.contents(&mut arena.memories, id);
                let fill = History::Fill { before, to, length, byte };
                state.world.memories.insert(id, arena.memories.make(fill));
                None
            }
            (Op::MemoryCopy, Imm::MemoryPair(target, origin), &[to, from, length])
                if self.is_own(target)
                    && self.is_own(origin)
                    && terms.width(to) == terms.width(from) =>
            {
                self.check_bounds(origin, from, 0, length, state, arena);
                self.check_bounds(target, to, 0, length, state, arena);
                let ids = [target, origin].map(|memory| self.side.common(&memory));
                let [before, source] = ids.map(|id| state.world.contents(&mut arena.memories, id));
                let copy = History::Copy { before, to, length, source, from };
                state.world.memories.insert(ids[0], arena.memories.make(copy));
                None
            }
            _ if op.signature().is_some() && op.effects().without(Effects::TRAP).is_pure() => {
                let (results, traps) = terms.operator(op, imm, args);
                let is_open = terms.leaves_a_choice(op, results[0]);
                if is_open != FALSE {
                    let reached = state.guard(terms);
                    self.choices.push(terms.and(reached, is_open));
                }
                self.trap_if(traps, state, arena);
                return Ok(Some(results));
            }
            _ if op.effects().is_pure() => {
                let symbol = Symbol::Operator(op, self.side.common(&imm), 0);
                Some(terms.free(symbol, args, width(func.ty(inst))))
            }
            _ => return Ok(None),
        };
        Ok(Some(Vec::from_iter(result)))
    }

    fn global(&self, global: GlobalId, state: &State, arena: &mut Arena) -> Term {
        let (declared, id) = (&self.side.module.globals[global], self.side.common(&global));
        let term = match self.side.module.global_value(global) {
            Some(constant) => return self.constant(constant, arena),
            None if declared.mutable => {
                state.world.global(&mut arena.terms, id, width(declared.ty))
            }
            None => arena.terms.free(Symbol::Global(0, id), &[], width(declared.ty)),
        };
        arena.within(declared.ty, term)
    }

    /// A write to an imported global is also one to each import that is the same global.
    fn set_global(&mut self, global: GlobalId, value: Term, state: &mut State, arena: &mut Arena) {
        let (globals, terms) = (&self.side.module.globals, &mut arena.terms);
        let (id, ty) = (self.side.common(&global), globals[global].ty);
        if globals[global].import.is_some() {
            terms.work += globals.len() / 16;
            let alike =
                globals.iter().filter(|(_, it)| it.import.is_some() && it.mutable && it.ty == ty);
            for other in
                alike.map(|(other, _)| self.side.common(&other)).filter(|&other| other != id)
            {
                let is_same = terms.free(Symbol::Aliased(id.min(other), id.max(other)), &[], BOOL);
                let old = state.world.global(terms, other, width(ty));
                state.world.globals.insert(other, terms.ite(is_same, value, old));
                self.choices.push(is_same);
            }
        }
        state.world.globals.insert(id, value);
    }

    /// Whether no other memory of the module can be the same one, as two imports can.
    fn is_own(&self, memory: MemoryId) -> bool {
        let memories = &self.side.module.memories;
        memories[memory].import.is_none()
            || memories.values().filter(|memory| memory.import.is_some()).count() == 1
    }

    fn extent(&self, memory: MemoryId, state: &State) -> Extent<'a> {
        let declared = &self.side.module.memories[memory];
        Extent { declared, id: self.side.common(&memory), stage: state.world.stage }
    }

    fn check_bounds(
        &mut self,
        memory: MemoryId,
        address: Term,
        offset: u64,
        length: Term,
        state: &mut State,
        arena: &mut Arena,
    ) {
        let overruns =
            self.extent(memory, state).overruns(&mut arena.terms, address, offset, length);
        self.trap_if(overruns, state, arena);
    }

    /// A load, with its result, or a store.
    fn access(
        &mut self,
        inst: Value,
        access: MemArg,
        args: &[Term],
        state: &mut State,
        arena: &mut Arena,
    ) -> Result<Option<Term>, TooLarge> {
        let (op, ty) = (self.func.op(inst), self.func.ty(inst));
        let size = op.access_size().expect("it has a `MemArg`");
        let length = arena.terms.constant(size.into(), 32);
        self.check_bounds(access.memory, args[0], access.offset, length, state, arena);

        let (Arena { terms, memories }, id) = (arena, self.side.common(&access.memory));
        let (before, address) =
            (state.world.contents(memories, id), terms.offset(args[0], access.offset.into()));
        let lane = if let Imm::MemLane(_, lane) = self.func.imm(inst) { lane } else { 0 };
        let bits = 8 * u32::from(size);
        if ty == Type::NONE {
            let value = terms.extract(args[1], bits * u32::from(lane), bits);
            state
                .world
                .memories
                .insert(id, memories.make(History::Store { before, to: address, value }));
            return Ok(None);
        }
        let loaded = memories.load(terms, before, address, size)?;
        if ty == Type::V128 && size < 16 && !op.name().ends_with("_zero") {
            let symbol = Symbol::Operator(op, Imm::Lane(lane), 0);
            return Ok(Some(terms.free(symbol, &[&[loaded], &args[1..]].concat(), 128)));
        }
        let loaded = terms.zero_extend(loaded, width(ty));
        let extend = match op {
            Op::I32Load8S => Op::I32Extend8S,
            Op::I32Load16S => Op::I32Extend16S,
            Op::I64Load8S => Op::I64Extend8S,
            Op::I64Load16S => Op::I64Extend16S,
            Op::I64Load32S => Op::I64Extend32S,
            _ => return Ok(Some(loaded)),
        };
        Ok(Some(terms.operator(extend, Imm::None, &[loaded]).0[0]))
    }
}
