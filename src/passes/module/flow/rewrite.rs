//! Writes the answer back, with no change of types but that a cast may ask for a narrower one.
//!
//! Sets hold some sites by accident, so here only those count that ever make an object.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use super::Flow;
use super::sites::Origin;
use super::store::Reader;
use crate::analysis::use_counts;
use crate::ir::{Block, Const, Cursor, FuncId, Function, GlobalId, HeapType, Imm, Op, RefType};
use crate::ir::{Type, Value};
use crate::passes::function::sccp::{Findings, Lattice, Objects, Solver};
use crate::passes::{Changed, Context, tidy};

/// What is known of a value or an instruction.
#[derive(Clone, Copy)]
enum Fact {
    /// It never comes to exist.
    Never,
    Constant(Const),
    Global(GlobalId),
    /// A cast lets through only this type.
    Narrower(RefType),
    /// A call through a table or a reference has one callee, and its reference may be null.
    Calls(FuncId, bool),
    /// A `br_on_cast` or a `br_on_null` takes only this edge.
    Takes(usize),
}

/// What to do to one function.
pub struct Plan {
    findings: Findings,
    /// About values, and about what instructions do.
    values: FxHashMap<Value, Fact>,
    insts: FxHashMap<Value, Fact>,
    /// The reads and checks that never trap, and so can go once they are unused.
    harmless: EntitySet<Value>,
    pub returns: bool,
}

impl Plan {
    pub(super) fn new(
        flow: &mut Flow<'_>,
        id: FuncId,
        solver: &Solver<'_>,
        never_traps: bool,
    ) -> Plan {
        let func = flow.module.funcs[id].body.as_deref().expect("it has a solver");
        let (values, insts, harmless) = Default::default();
        let mut plan =
            Plan { findings: solver.findings(), values, insts, harmless, returns: false };
        let mut examiner = Examiner { flow, func, solver, never_traps };
        for block in func.blocks().filter(|&block| solver.runs(block, 0)) {
            // A merge is better left in its local.
            let params = func[block].params.iter().filter(|_| block == func.entry());
            plan.values.extend(params.filter_map(|&param| Some((param, examiner.value(param)?))));
            let running =
                func[block].all_insts().enumerate().take_while(|at| solver.runs(block, at.0));
            for (_, inst) in running {
                let facts =
                    func.results(inst).filter_map(|result| Some((result, examiner.value(result)?)));
                plan.values.extend(facts);
                let fact = examiner.inst(Reader { func: id, block, value: inst });
                plan.insts.extend(fact.map(|fact| (inst, fact)));
                plan.harmless.extend(examiner.is_harmless(inst).then_some(inst));
                plan.returns |= func.op(inst) == Op::Return;
            }
        }
        plan
    }

    pub fn apply(&self, func: &mut Function, cx: &mut Context<'_>) -> Changed {
        let mut changed = self.findings.apply(func, cx);
        tidy(func, changed);
        let mut uses = use_counts(func);
        let mut cursor = Cursor::new(cx.module, func);
        // A landing must still start with its `receive` when its branch is decided.
        for block in cursor.block_ids() {
            if let Some(&Fact::Takes(edge)) = self.insts.get(&cursor[block].terminator.inst)
                && matches!(cursor.terminator_op(block), Op::BrOnNull | Op::BrOnCast)
            {
                cursor.take_edge(block, edge);
                changed |= Changed::CONTROL_FLOW;
            }
        }
        for block in cursor.block_ids() {
            changed |= self.rewrite_block(&mut cursor, block, |value| uses[value] > 0);
        }
        drop(cursor);
        tidy(func, changed);
        uses = use_counts(func);
        let harmless = Vec::from_iter(func.insts().filter(|&inst| self.harmless.contains(inst)));
        for inst in harmless.into_iter().rev() {
            if uses[inst] == 0 {
                func.args(inst).iter().for_each(|&arg| uses[arg] -= 1);
                func.remove(inst);
                changed |= Changed::VALUES;
            }
        }
        changed
    }

    fn rewrite_block(
        &self,
        func: &mut Cursor<'_>,
        block: Block,
        is_used: impl Fn(Value) -> bool,
    ) -> Changed {
        let mut changed = Changed::NOTHING;
        func.goto_start(block);
        for param in func[block].params.clone() {
            if is_used(param) {
                changed |= self.replace(func, param);
            }
        }
        func.flush();
        for position in 0..=func[block].insts().len() {
            let inst = func.goto(block, position);
            if func.op(inst) == Op::Removed {
                continue;
            }
            changed |= self.rewrite_inst(func, inst);
            let mut results =
                func.results(inst).filter(|result| self.values.contains_key(result)).peekable();
            if results.peek().is_none() {
                continue;
            }
            func.step_past();
            if results.clone().any(|result| matches!(self.values[&result], Fact::Never)) {
                func.trap();
                return Changed::CONTROL_FLOW;
            }
            results
                .filter(|&result| is_used(result))
                .for_each(|result| changed |= self.replace(func, result));
        }
        changed
    }

    fn rewrite_inst(&self, func: &mut Cursor<'_>, inst: Value) -> Changed {
        match self.insts.get(&inst) {
            Some(&Fact::Narrower(to)) => {
                func.set_imm(inst, Imm::Ref(to));
                func.set_type(inst, to.into());
            }
            Some(&Fact::Calls(callee, may_be_null)) => {
                let mut args = func.operands(inst);
                let target = args.pop().expect("an indirect call has a target");
                if may_be_null {
                    func.insert(Op::RefAsNonNull, &[target], Imm::None);
                }
                let op = if func.op(inst).is_call() { Op::Call } else { Op::ReturnCall };
                func.rewrite(inst, op, &args, Imm::Func(callee));
            }
            _ => return Changed::NOTHING,
        }
        Changed::VALUES
    }

    fn replace(&self, func: &mut Cursor<'_>, value: Value) -> Changed {
        let known = match self.values.get(&value) {
            _ if func.resolve(value) != value => return Changed::NOTHING,
            Some(&Fact::Constant(constant)) => func.constant(constant),
            Some(&Fact::Global(global)) => func.insert(Op::GlobalGet, &[], Imm::Global(global)),
            _ => return Changed::NOTHING,
        };
        func.replace_uses(value, known);
        Changed::VALUES
    }
}

struct Examiner<'a, 'f> {
    flow: &'a mut Flow<'f>,
    func: &'a Function,
    solver: &'a Solver<'a>,
    never_traps: bool,
}

impl Examiner<'_, '_> {
    fn objects(&self, value: Value) -> Objects {
        self.flow.sites.restrict(self.solver.state(value), self.func.ty(value)).objects()
    }

    fn is_empty(&self, objects: Objects) -> bool {
        !objects.nullable && self.flow.sites.live_span(objects).is_none()
    }

    /// Whether some value of `input` passes a cast to `to`, and whether some fails it.
    fn outcomes(&self, input: Value, to: RefType) -> [bool; 2] {
        let input = Lattice::of_objects(self.objects(input));
        [self.flow.sites.within(input, to), self.flow.failing(input, to)]
            .map(|set| !self.is_empty(set))
    }

    fn value(&self, value: Value) -> Option<Fact> {
        let (func, module, ty) = (self.func, self.flow.module, self.func.ty(value));
        if self.solver.state(value) == Lattice::None {
            return Some(Fact::Never);
        }
        if let (Op::RefTest, Imm::Ref(to)) = (func.op(value), func.imm(value)) {
            let [passes, fails] = self.outcomes(func.args(value)[0], to);
            return (passes != fails).then_some(Fact::Constant(Const::I32(passes.into())));
        }
        let objects = ty.is_reference().then(|| self.objects(value))?;
        let site = match self.flow.sites.live_span(objects) {
            None if objects.nullable => return Const::zero(ty).map(Fact::Constant),
            None => return Some(Fact::Never),
            Some((first, last)) if first == last && !objects.nullable => {
                self.flow.sites.all[first as usize]
            }
            Some(_) => return None,
        };
        let fits = |known: Type| module.types.is_subtype(known, ty);
        match (site.origin, site.global) {
            (Origin::Func(callee), _) => {
                Some(module.func_ref(callee)).filter(|it| fits(it.ty())).map(Fact::Constant)
            }
            (_, Some(global)) if func.imm(value) != Imm::Global(global) => {
                fits(module.globals[global].ty).then_some(Fact::Global(global))
            }
            _ => None,
        }
    }

    fn inst(&mut self, at: Reader) -> Option<Fact> {
        let (func, inst) = (self.func, at.value);
        let only_edge =
            |[first, second]: [bool; 2]| (first != second).then_some(Fact::Takes(second.into()));
        match (func.op(inst), func.imm(inst), func.args(inst)) {
            (Op::BrOnCast, Imm::Cast(_, to), &[input]) => only_edge(self.outcomes(input, to)),
            (Op::BrOnNull, _, &[input]) => {
                only_edge(self.outcomes(input, HeapType::None.nullable()))
            }
            (Op::RefCast, Imm::Ref(to), _) => {
                // The sites of a type lie together, so the first and the last speak for all.
                let (first, last) = self.flow.sites.live_span(self.objects(inst))?;
                let [first, last] = [first, last].map(|site| self.flow.sites.all[site as usize].ty);
                let heap = HeapType::Concrete(first.filter(|_| first == last)?);
                (heap != to.heap).then_some(Fact::Narrower(RefType { heap, ..to }))
            }
            (op, imm @ (Imm::Type(_) | Imm::Indirect(..)), &[.., target])
                if op.is_call() || op.is_tail_call() =>
            {
                // Only a reference can be checked without making the call.
                let is_reference = func.ty(target).is_reference();
                let callees = self.flow.callees(imm, self.solver.state_at(at.block, target), at);
                let (first, last) = self.flow.sites.live_span(callees)?;
                let Origin::Func(callee) = self.flow.sites.all[first as usize].origin else {
                    return None;
                };
                let may_be_null =
                    !self.never_traps && is_reference && self.objects(target).nullable;
                (first == last && (is_reference || self.never_traps))
                    .then_some(Fact::Calls(callee, may_be_null))
            }
            _ => None,
        }
    }

    fn is_harmless(&self, inst: Value) -> bool {
        match (self.func.op(inst), self.func.imm(inst), self.func.args(inst)) {
            (Op::RefCast, Imm::Ref(to), &[input]) => !self.outcomes(input, to)[1],
            (
                Op::StructGet | Op::StructGetS | Op::StructGetU | Op::ArrayLen | Op::RefAsNonNull,
                _,
                &[input],
            ) => !self.objects(input).nullable,
            _ => false,
        }
    }
}
