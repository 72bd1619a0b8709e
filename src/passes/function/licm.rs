//! `licm`: computes before a loop what is the same in each of its rounds.
//!
//! An instruction moves if its operands come from outside and nothing in the loop writes what it
//! reads. One that may trap must also be in the header, and free to pass all that stays before it: the
//! first round would have met the trap in the same state.
//!
//! Each hoisted value takes a register for the whole loop. So only tight loops are treated, only the
//! blocks that run before any exit, and only a few values. Those loops do not nest, so the pass is linear.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHashSet;

use crate::analysis::{Frequency, Loops, defining_blocks};
use crate::ir::{Block, Cursor, Effects, Function, Imm, Module, Op, Type, Value};
use crate::passes::{Changed, Context, Pass};

/// How many instructions leave one loop: about the registers that an engine has to spare.
const MAX_HOISTED: usize = 8;

pub const PASS: Pass =
    Pass::function("licm", "Hoist invariant code out of loops", run).preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut changed = Changed::NOTHING;
    if !func.digest().may_loop {
        return changed;
    }
    let (cfg, loops) = (cx.cfg(func), cx.loops(func));
    let (dominators, frequencies) = (cx.dominators(func), cx.frequencies(func));
    let mut homes = defining_blocks(func);
    let func = &mut Cursor::new(cx.module, func);
    for header in cfg.loop_headers().filter(|&block| frequencies[block] == Frequency::InnerLoop) {
        let [&[entry], back] = cfg.forward_and_back(header) else { continue };
        if func.is_pad(header) {
            continue;
        }
        let latches = back.iter().map(|edge| edge.from);
        let ends = latches.chain(loops.exits(func, header).map(|edge| edge.from));
        let last = ends.reduce(|a, b| dominators.common(a, b)).expect("a loop has a back edge");
        let members = loops.members(header);
        let spine = Vec::from_iter(
            members.iter().filter(|&&block| dominators.dominates(block, last)).copied(),
        );
        let invariants = find_invariants(func.module, func, &loops, &spine, &mut homes);
        if invariants.is_empty() {
            continue;
        }
        for &block in &spine {
            let staying = func.live_insts(block).filter(|inst| !invariants.contains(inst));
            func.reschedule(block, staying.collect());
        }
        let preheader = loops.preheader(func, &cfg, header).unwrap_or_else(|| {
            changed |= Changed::CONTROL_FLOW;
            func.split_edge(entry.from, entry.index as usize)
        });
        func.continue_in(preheader);
        for inst in invariants {
            func.place(inst);
            changed |= Changed::VALUES;
        }
    }
    changed
}

/// The instructions of `spine`, which starts with a loop's header, that leave that loop, in order.
/// They lose their entries in `homes`.
fn find_invariants(
    module: &Module,
    func: &Function,
    loops: &Loops,
    spine: &[Block],
    homes: &mut SecondaryMap<Value, PackedOption<Block>>,
) -> Vec<Value> {
    let header = spine[0];
    let writes = Writes::of(module, func, loops.members(header));
    let (mut invariants, mut passed) = (Vec::new(), Effects::PURE);
    for &block in spine {
        for &inst in func[block].insts() {
            let effects = module.effects(func, inst);
            let is_outside =
                |&arg: &Value| homes[arg].expand().is_none_or(|home| !loops.contains(header, home));
            let may_trap_early = block == header && effects.commutes_with(passed);
            let allowed =
                Effects::READS | if may_trap_early { Effects::TRAP } else { Effects::PURE };
            if invariants.len() < MAX_HOISTED
                && func.ty(inst) != Type::NONE
                && allowed.contains(effects)
                && func.args(inst).iter().all(is_outside)
                && !writes.clobber(func, inst, effects)
            {
                homes[inst] = None.into();
                invariants.push(inst);
            } else {
                passed |= effects;
            }
        }
    }
    // Reading a global takes no longer than reading the local that would hold it.
    let all = invariants.clone();
    invariants.retain(|inst| {
        func.op(*inst) != Op::GlobalGet || all.iter().any(|&user| func.args(user).contains(inst))
    });
    invariants
}

/// What a loop may write.
struct Writes {
    /// Those that a `global.set` names, unless they are imported: two imports may be one global.
    globals: FxHashSet<Imm>,
    others: Effects,
}

impl Writes {
    fn of(module: &Module, func: &Function, members: &[Block]) -> Writes {
        let mut writes = Writes { globals: FxHashSet::default(), others: Effects::PURE };
        for inst in members.iter().flat_map(|&block| func[block].all_insts()) {
            match (func.op(inst), func.imm(inst)) {
                (Op::GlobalSet, imm @ Imm::Global(id)) if module.globals[id].import.is_none() => {
                    writes.globals.insert(imm);
                }
                _ => writes.others |= module.effects(func, inst),
            }
        }
        writes
    }

    fn clobber(&self, func: &Function, inst: Value, effects: Effects) -> bool {
        let reads_written_global = match func.op(inst) {
            Op::GlobalGet => self.globals.contains(&func.imm(inst)),
            _ => effects.contains(Effects::READ_GLOBAL) && !self.globals.is_empty(),
        };
        reads_written_global || self.others.clobbers(effects)
    }
}
