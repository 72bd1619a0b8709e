//! Removes the calls to an initialiser that has already run.
//!
//! A *flag* is a private global that starts as zero and is only ever given one other constant, so
//! once it is set it stays set. It is known to be after a write, after a branch on it, and after a
//! call to a function that returns only with it set. There, a read is that constant, and a call to a
//! function that begins by returning if it is set does nothing.
//!
//! Nothing is ever unlearned, so one walk that ignores back edges is exact. Callees go first.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use smallvec::SmallVec;

use crate::analysis::{CallGraph, Cfg};
use crate::ir::Value;
use crate::ir::{Block, Const, ConstExpr, EdgeKind, FuncId, Function, GlobalId, Imm, Module, Op};
use crate::passes::module::bodies::edit;
use crate::passes::{Changed, ModuleContext};

/// How many flags a call can tell of.
const MAX_SET_BY_CALL: usize = 8;

type Accesses = PrimaryMap<FuncId, Vec<(Value, GlobalId)>>;

/// What a call has to do with flags.
#[derive(Clone, Default)]
struct Summary {
    /// They are set when it returns.
    sets: SmallVec<[GlobalId; 4]>,
    /// It does nothing if this is set.
    guard: Option<GlobalId>,
}

struct Flags {
    /// What each flag is set to.
    values: SecondaryMap<GlobalId, Option<i32>>,
    summaries: SecondaryMap<FuncId, Summary>,
}

pub fn fold(
    module: &mut Module,
    cx: &mut ModuleContext<'_>,
    accesses: &Accesses,
    visible: &SecondaryMap<GlobalId, bool>,
) {
    let values = find_flags(module, accesses, visible);
    if values.values().all(Option::is_none) {
        return;
    }
    let mut flags = Flags { values, summaries: SecondaryMap::new() };
    let graph = CallGraph::compute(module);
    let mut decided = SecondaryMap::<FuncId, Vec<Value>>::new();
    for id in graph.bottom_up() {
        let Some(func) = &module.funcs[id].body else { continue };
        let is_involved = accesses[id].iter().any(|access| flags.values[access.1].is_some())
            || graph.sites(id).iter().any(|site| !flags.summaries[site.callee].sets.is_empty());
        if is_involved {
            flags.summaries[id] = flags.walk(func, &mut decided[id]);
        }
    }
    if decided.values().all(Vec::is_empty) {
        return;
    }
    edit(module, cx, |_, id, func| {
        decided[id].iter().fold(Changed::NOTHING, |changed, &inst| {
            if let Some(value) = flags.named_by(func, inst).and_then(|flag| flags.values[flag]) {
                let value = func.constant(Const::I32(value));
                func.results(inst).for_each(|read| func.replace_uses(read, value));
            }
            func.remove(inst);
            changed | Changed::VALUES
        })
    });
}

fn find_flags(
    module: &Module,
    accesses: &Accesses,
    visible: &SecondaryMap<GlobalId, bool>,
) -> SecondaryMap<GlobalId, Option<i32>> {
    let mut values = SecondaryMap::<GlobalId, Option<i32>>::new();
    let mut is_ruled_out = visible.clone();
    for (id, func) in module.bodies() {
        for &(inst, global) in &accesses[id] {
            let &[value] = func.args(inst) else { continue };
            let (declared, value) = (&module.globals[global], func.as_i32(value).unwrap_or(0));
            is_ruled_out[global] |= value == 0
                || *values[global].get_or_insert(value) != value
                || !declared.mutable
                || declared.init.as_ref().and_then(ConstExpr::as_const) != Some(Const::I32(0));
        }
    }
    for (global, value) in values.iter_mut() {
        value.take_if(|_| is_ruled_out[global]);
    }
    values
}

/// The first 64 flags that a function meets, each of which gets a bit.
#[derive(Default)]
struct Bits(Vec<GlobalId>);

impl Bits {
    fn of(&mut self, flag: GlobalId) -> u64 {
        if self.0.len() < u64::BITS as usize && !self.0.contains(&flag) {
            self.0.push(flag);
        }
        self.0.iter().position(|&met| met == flag).map_or(0, |index| 1 << index)
    }
}

impl Flags {
    fn named_by(&self, func: &Function, inst: Value) -> Option<GlobalId> {
        let Imm::Global(global) = func.imm(inst) else { return None };
        self.values[global].map(|_| global)
    }

    /// The flag that `block` branches on, and the edge that it takes if that is set.
    fn tested_by(&self, func: &Function, block: Block) -> Option<(GlobalId, usize)> {
        let branch = Some(func[block].terminator.inst).filter(|&inst| func.op(inst) == Op::BrIf)?;
        let (read, edge) = match func.arg(branch, 0) {
            test if func.op(test) == Op::I32Eqz => (func.arg(test, 0), 1),
            read => (read, 0),
        };
        Some((self.named_by(func, read)?, edge))
    }

    fn guard_of(&self, func: &Function) -> Option<GlobalId> {
        let entry = &func[func.entry()];
        let (flag, edge) = self.tested_by(func, func.entry())?;
        let exit = entry.edges()[edge].target;
        let mut insts = entry.insts().iter().chain(func[exit].insts());
        let does_nothing = func.terminator_op(exit) == Op::Return
            && func.result_types.is_empty()
            && insts.all(|&inst| func.op(inst).effects().is_erasable());
        does_nothing.then_some(flag)
    }

    /// Lists the reads, writes and calls that find their flag set.
    fn walk(&self, func: &Function, decided: &mut Vec<Value>) -> Summary {
        let (cfg, mut bits) = (Cfg::compute(func), Bits::default());
        let (mut at_start, mut at_exit) = (func.block_map(u64::MAX), u64::MAX);
        at_start[func.entry()] = 0;
        for &block in cfg.reverse_postorder() {
            let (mut known, mut if_thrown) = (at_start[block], 0);
            for inst in func[block].all_insts() {
                if_thrown = known;
                let is_last = inst == func[block].terminator.inst;
                let (needed, sets) = match (func.imm(inst), self.named_by(func, inst)) {
                    (Imm::Func(callee), _) => {
                        let Summary { sets, guard } = &self.summaries[callee];
                        (guard.filter(|_| !is_last), &sets[..])
                    }
                    (_, Some(flag)) if func.op(inst) == Op::GlobalSet => (Some(flag), &[flag][..]),
                    (_, flag) => (flag, &[][..]),
                };
                decided.extend(needed.filter(|&flag| known & bits.of(flag) != 0).map(|_| inst));
                sets.iter().for_each(|&flag| known |= bits.of(flag));
            }
            let (op, test) = (func.terminator_op(block), self.tested_by(func, block));
            if op == Op::Return || op.is_tail_call() {
                at_exit &= known;
            }
            for (index, edge) in func[block].edges().iter().enumerate() {
                at_start[edge.target] &= match test {
                    Some((flag, if_set)) if if_set == index => known | bits.of(flag),
                    _ if func.edge_kind(block, index) == EdgeKind::Unwind => if_thrown,
                    _ => known,
                };
            }
        }
        let set = bits.0.iter().enumerate().filter(|(index, _)| at_exit >> index & 1 == 1);
        let sets = set.map(|(_, &flag)| flag).take(MAX_SET_BY_CALL).collect();
        Summary { sets, guard: self.guard_of(func) }
    }
}
