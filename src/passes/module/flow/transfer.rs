//! What each instruction that looks outside its function does to the store, and gets from it.
//!
//! A result that is left without a state is one that never comes to exist, and the solver waits there.

use smallvec::SmallVec;

use super::Flow;
use super::sites::{CALLED, ELEMENT, FIRST_PARAM, I31, LENGTH, Origin};
use super::store::{Direction, Reader};
use crate::analysis::facts::IntFacts;
use crate::analysis::objects::{allocated_type, read_back};
use crate::ir::Op::{self, *};
use crate::ir::{Const, Effects, Function, HeapType, Imm, RefType, Type, TypeId, Value};
use crate::passes::function::sccp::{Lattice, Objects, Solver};

type States = SmallVec<[Lattice; 4]>;

/// Whether the solver is to ask about this operator.
pub fn looks_outside(op: Op) -> bool {
    op.signature().is_none() && !matches!(op, Select | Jump | BrIf | BrTable | VarGet | VarSet)
        || op.is_catch()
        || op.effects().intersects(Effects::WRITE_TABLE | Effects::WRITE_HEAP)
}

fn truth(may_hold: bool, may_fail: bool) -> Lattice {
    if may_hold == may_fail { Lattice::Any } else { Lattice::Constant(Const::I32(may_hold.into())) }
}

impl Flow<'_> {
    /// Evaluates an instruction or a parameter, and seeds the solver with what it gives.
    pub(super) fn transfer(&mut self, solver: &mut Solver<'_>, func: &Function, at: Reader) {
        let (inst, op) = (at.value, func.op(at.value));
        let operands: States = (func.args(inst).iter())
            .map(|&arg| self.sites.restrict(solver.state_at(at.block, arg), func.ty(arg)))
            .collect();
        let mut results = States::new();
        match (op, func.imm(inst)) {
            (Param, _) => {
                let index = func.params().iter().take_while(|&&param| param != inst).count();
                let cell = self.store.part(self.sites.of_func(at.func), FIRST_PARAM + index);
                results.push(self.store.read(cell, at));
            }
            (Return, _) => self.give_back(at, &operands),
            _ if op.is_call() => results = self.call(func, at, &operands),
            _ if op.is_tail_call() => {
                let results = self.call(func, at, &operands);
                self.give_back(at, &results);
            }
            (Throw, Imm::Tag(tag)) => {
                (0..).zip(operands).for_each(|(part, state)| {
                    self.store.write(self.store.entity(tag, part), state)
                });
            }
            (BrOnNull | BrOnCast | Catch | CatchLegacy, _) => {
                for (edge, to) in func[at.block].edges().iter().enumerate() {
                    let Some(receive) = func.receive(to.target) else { continue };
                    let states = self.deliver(func, at, edge, &operands);
                    self.seed(solver, func, receive, &states);
                }
            }
            // The branch that leads here has seen to it.
            (Receive, _) => return,
            _ => results.push(self.operate(func, at, &operands)),
        }
        self.seed(solver, func, inst, &results);
    }

    /// Results beyond `states` may be anything.
    fn seed(&self, solver: &mut Solver<'_>, func: &Function, inst: Value, states: &[Lattice]) {
        let states = states.iter().copied().chain(std::iter::repeat(Lattice::Any));
        for (result, state) in func.results(inst).zip(states) {
            solver.seed(result, self.sites.restrict(state, func.ty(result)));
        }
    }

    /// What the landing at the end of an edge receives, before its type narrows that.
    fn deliver(
        &mut self,
        func: &Function,
        at: Reader,
        edge: usize,
        operands: &[Lattice],
    ) -> States {
        let Some(clause) = func[at.block].terminator.clauses().get(edge) else {
            return States::from_slice(&[match func.imm(at.value) {
                Imm::Cast(_, to) if edge == 1 => Lattice::of_objects(self.failing(operands[0], to)),
                _ => operands[0],
            }]);
        };
        let Some(tag) = clause.tag else { return States::new() };
        let payload = self.module.types.func(self.module.tags[tag].ty).params.len();
        (0..payload).map(|part| self.store.read(self.store.entity(tag, part), at)).collect()
    }

    /// The members of `state` that fail a cast to `to`.
    pub(super) fn failing(&self, state: Lattice, to: RefType) -> Objects {
        let objects = state.objects().without(self.sites.cone(to.heap));
        objects.with_null(objects.nullable && !to.nullable)
    }

    fn give_back(&mut self, at: Reader, results: &[Lattice]) {
        let first = FIRST_PARAM + self.module.signature(at.func).params.len();
        let site = self.sites.of_func(at.func);
        for (part, &state) in (first..).zip(results) {
            self.store.write(self.store.part(site, part), state);
        }
    }

    /// The functions that a call with this immediate and this last operand can reach.
    pub(super) fn callees(&mut self, imm: Imm, target: Lattice, at: Reader) -> Objects {
        let (ty, state) = match imm {
            Imm::Func(callee) => {
                self.name(callee);
                return Objects::one(self.sites.of_func(callee));
            }
            Imm::Indirect(ty, table) => {
                let listed = self.entries(table, ty, target.int(self.module.address_type(imm)));
                (ty, listed.unwrap_or_else(|| self.store.read(self.store.entity(table, 0), at)))
            }
            Imm::Type(ty) => (ty, target),
            _ => unreachable!("{imm:?} is not the immediate of a call"),
        };
        self.instances(state, ty)
    }

    fn call(&mut self, func: &Function, at: Reader, operands: &[Lattice]) -> States {
        let imm = func.imm(at.value);
        let callees = self.callees(imm, operands.last().copied().unwrap_or(Lattice::None), at);
        let signature = self.module.callee_signature(imm);
        self.write(callees, CALLED, Lattice::Any);
        for (part, &state) in (FIRST_PARAM..).zip(&operands[..signature.params.len()]) {
            self.write(callees, part, state);
        }
        let results = (FIRST_PARAM + signature.params.len()..).zip(&signature.results);
        results.map(|(part, _)| self.read(callees, part, at)).collect()
    }

    fn instances(&self, state: Lattice, ty: TypeId) -> Objects {
        self.sites.within(state, HeapType::Concrete(ty).non_null())
    }

    fn read(&mut self, objects: Objects, part: usize, at: Reader) -> Lattice {
        let cell = self.store.parts(objects, part, Direction::Read);
        self.store.read(cell, at)
    }

    fn write(&mut self, objects: Objects, part: usize, state: Lattice) {
        let cell = self.store.parts(objects, part, Direction::Write);
        self.store.write(cell, state);
    }

    /// Evaluates an instruction that has at most one result.
    fn operate(&mut self, func: &Function, at: Reader, operands: &[Lattice]) -> Lattice {
        let (op, imm) = (func.op(at.value), func.imm(at.value));
        // What a segment supplies is known by its cell, or else may be anything.
        let from_segment = |this: &mut Self| match imm {
            Imm::TypeElem(_, elem) | Imm::TableElem(_, elem) => {
                this.store.read(this.store.entity(elem, 0), at)
            }
            _ => Lattice::Any,
        };
        match (op, imm, operands) {
            (ArrayNewData | ArrayNewElem, _, &[_, length]) => {
                let operands = [from_segment(self), length];
                return self.allocate(
                    self.sites.of(Origin::Inst(at.func, at.value)),
                    op,
                    imm,
                    &operands,
                );
            }
            _ if allocated_type(op, imm).is_some() => {
                return self.allocate(
                    self.sites.of(Origin::Inst(at.func, at.value)),
                    op,
                    imm,
                    operands,
                );
            }
            (GlobalGet, Imm::Global(id), _) => {
                return self.store.read(self.store.entity(id, 0), at);
            }
            (TableGet, Imm::Table(id), _) => return self.store.read(self.store.entity(id, 0), at),
            (StructGet | StructGetS | StructGetU, Imm::Field(ty, index), &[object]) => {
                let held = self.read(self.instances(object, ty), index as usize, at);
                return self.unpack(op, imm, held);
            }
            (ArrayGet | ArrayGetS | ArrayGetU, Imm::Type(ty), &[array, _]) => {
                let held = self.read(self.instances(array, ty), ELEMENT, at);
                return self.unpack(op, imm, held);
            }
            (ArrayLen, _, &[array]) => {
                return self.read(self.sites.within(array, HeapType::Array.non_null()), LENGTH, at);
            }
            (RefCast | RefAsNonNull | AnyConvertExtern | ExternConvertAny, _, &[input]) => {
                return input;
            }
            (RefI31, ..) => return Lattice::Objects(Objects::one(I31)),
            (RefIsNull, _, &[input]) => {
                return truth(input.objects().nullable, input.objects().has_objects());
            }
            (RefTest, Imm::Ref(to), &[input]) => {
                let (passing, failing) = (self.sites.within(input, to), self.failing(input, to));
                return truth(passing != Objects::EMPTY, failing != Objects::EMPTY);
            }
            (RefEq, _, &[a, b]) => {
                let (a, b) = (a.objects(), b.objects());
                let is_one_object =
                    a.only().is_some_and(|site| self.sites.all[site as usize].global.is_some());
                let are_same = a == b && (a == Objects::NULL || is_one_object && !a.nullable);
                return truth(a.intersection(b) != Objects::EMPTY, !are_same);
            }

            (GlobalSet, Imm::Global(id), &[value]) => {
                self.store.write(self.store.entity(id, 0), value)
            }
            (TableSet | TableFill, Imm::Table(id), &[_, value, ..])
            | (TableGrow, Imm::Table(id), &[value, _]) => {
                self.store.write(self.store.entity(id, 0), value)
            }
            (_, Imm::TableElem(id, _), _) => {
                let items = from_segment(self);
                self.store.write(self.store.entity(id, 0), items);
            }
            (_, Imm::TablePair(to, from), _) => {
                let entries = self.store.read(self.store.entity(from, 0), at);
                self.store.write(self.store.entity(to, 0), entries);
            }
            (StructSet, Imm::Field(ty, index), &[object, value]) => {
                self.write(self.instances(object, ty), index as usize, value);
            }
            (ArraySet | ArrayFill, Imm::Type(ty), &[array, _, value, ..]) => {
                self.write(self.instances(array, ty), ELEMENT, value);
            }
            (ArrayCopy, Imm::TypePair(to, from), &[target, _, source, ..]) => {
                let elements = self.read(self.instances(source, from), ELEMENT, at);
                self.write(self.instances(target, to), ELEMENT, elements);
            }
            (_, Imm::TypeData(ty, _) | Imm::TypeElem(ty, _), &[array, ..]) => {
                let elements = from_segment(self);
                self.write(self.instances(array, ty), ELEMENT, elements);
            }
            _ => assert!(
                !op.effects().intersects(Effects::WRITE_HEAP | Effects::WRITE_TABLE),
                "`{op}` is unknown"
            ),
        }
        Lattice::Any
    }

    /// What a read gives of the values that were stored.
    fn unpack(&self, op: Op, imm: Imm, held: Lattice) -> Lattice {
        let Some(bits) = self.module.packed_bits(imm) else { return held };
        let is_signed = matches!(op, StructGetS | ArrayGetS);
        let possible = if is_signed { IntFacts::signed(bits) } else { IntFacts::unsigned(bits) };
        match held {
            Lattice::Constant(stored) => Lattice::Constant(read_back(self.module, op, imm, stored)),
            Lattice::Int(_, stored) if stored.join(possible) == possible => held,
            Lattice::None => held,
            _ => Lattice::of_int(Type::I32, possible),
        }
    }

    /// Fills the parts of a site. For an array from a segment, the operands are its items and its length.
    pub(super) fn allocate(
        &mut self,
        site: u32,
        op: Op,
        imm: Imm,
        operands: &[Lattice],
    ) -> Lattice {
        self.sites.all[site as usize].is_live = true;
        let ty = allocated_type(op, imm).expect("it allocates");
        let fields = self.module.types.fields(ty).iter();
        let mut parts = States::new();
        if matches!(op, StructNewDefault | ArrayNewDefault) {
            let defaults = fields.filter_map(|field| Const::zero(field.storage.unpacked()));
            parts.extend(defaults.map(|default| self.literal(default)));
        }
        match imm {
            Imm::Fixed(_, length) => parts.extend([
                operands.iter().copied().fold(Lattice::None, Lattice::join),
                Lattice::Constant(Const::I32(length as i32)),
            ]),
            _ => parts.extend_from_slice(operands),
        }
        (0..)
            .zip(parts)
            .for_each(|(part, state)| self.store.write(self.store.part(site, part), state));
        Lattice::Objects(Objects::one(site))
    }
}
