//! With `--silent-traps`, makes a path that can only end in a trap take that trap at once.
//!
//! ```text
//! failed:                                failed:
//!     call $format_message(%index)  =>       unreachable
//!     call $print(%buffer)
//!     unreachable
//! ```
//!
//! A path is spared if it may return, or *leave* in any other way: throw, call an import that is not
//! known to print, touch shared memory, or stay in an endless loop. A loop counts as endless if no
//! return can follow it, unless it prints nothing and can go on to report a failure. What a call may do
//! is summed over the call graph, in which an indirect call reaches every function of a related type. Linear.

use cranelift_entity::{EntityRef, SecondaryMap};
use petgraph::graph::NodeIndex;
use petgraph::visit::{Dfs, Reversed};

use super::bodies::edit;
use crate::Error;
use crate::analysis::{CallGraph, Cfg, FullCallGraph, escaping_types, host_visible};
use crate::ir::{Block, Cursor, Effects, FuncId, Function, Imm, Module, Op, TableId, Value};
use crate::passes::{Changed, ModuleContext, Pass};

/// The imports that print and then return, as their module and their name.
const PRINTERS: &[(&str, &str)] = &[
    ("wasi_snapshot_preview1", "fd_write"),
    ("wasi_unstable", "fd_write"),
    ("env", "emscripten_console_error"),
    ("env", "emscripten_console_log"),
    ("env", "emscripten_console_warn"),
    ("env", "emscripten_err"),
    ("gojs", "runtime.wasmWrite"),
];

pub const PASS: Pass =
    Pass::module("silence-traps", "With --silent-traps, traps without a message first", run);

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if !cx.settings.assume.silent_traps {
        return Ok(());
    }
    let graph = CallGraph::compute(module).with_indirect_calls(module);
    let is_printer = |id: FuncId| {
        let import = module.funcs[id].import.as_ref();
        import.is_some_and(|import| PRINTERS.contains(&(&import.module, &import.field)))
    };
    let prints = callers_of(&graph, module.funcs.keys().filter(|&id| is_printer(id)));

    let (tables, mut types) = (host_visible::<TableId>(module), escaping_types(module, false));
    // A call reaches functions of its subtypes too. Supertypes are declared first.
    for (id, ty) in Vec::from_iter(module.types.iter()).into_iter().rev() {
        if let Some(supertype) = ty.supertype {
            types[supertype] |= types[id];
        }
    }
    let leaves_by_itself = |module: &Module, func: &Function, inst: Value| match func.imm(inst) {
        Imm::Indirect(_, table) if tables[table] => true,
        // The host may have made the callee.
        Imm::Indirect(ty, _) | Imm::Type(ty) if func.op(inst).effects() == Effects::CALL => {
            types[ty]
        }
        Imm::Func(_) => false,
        _ => module.effects(func, inst).intersects(Effects::THROW | Effects::ATOMIC),
    };
    let leavers = module.survey(|id, func| {
        let cfg = Cfg::compute(func);
        func.insts().any(|inst| leaves_by_itself(module, func, inst))
            || !endless_loops(func, &cfg, prints[id.index()]).is_empty()
            || graph.is_recursive(id) && func.any_op(Op::is_tail_call)
    });
    let leaves = |&id: &FuncId| leavers[id] || module.funcs[id].import.is_some() && !is_printer(id);
    let may_leave = callers_of(&graph, module.funcs.keys().filter(leaves));

    edit(module, cx, |module, id, func| {
        let is_spared = |func: &Function, inst| {
            leaves_by_itself(module, func, inst)
                || graph.callee(module, func, inst).is_some_and(|node| may_leave[node.index()])
        };
        silence(&mut Cursor::new(module, func), prints[id.index()], is_spared)
    });
    Ok(())
}

/// For each node of the graph, whether it is one of `callees` or may call one.
fn callers_of(graph: &FullCallGraph, callees: impl Iterator<Item = FuncId>) -> Vec<bool> {
    let (reversed, mut found) = (Reversed(&graph.calls), vec![false; graph.calls.node_count()]);
    let mut walk = Dfs::empty(reversed);
    walk.stack.extend(callees.map(|id| NodeIndex::new(id.index())));
    std::iter::from_fn(|| walk.next(reversed)).for_each(|node| found[node.index()] = true);
    found
}

/// The blocks from which one of `goals` can be reached.
fn reaching(
    func: &Function,
    cfg: &Cfg,
    goals: impl Iterator<Item = Block>,
) -> SecondaryMap<Block, bool> {
    let (mut reaches, mut pending) = (func.block_map(false), Vec::from_iter(goals));
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut reaches[block], true) {
            pending.extend(cfg.incoming(block).iter().map(|edge| edge.from));
        }
    }
    reaches
}

fn returns(func: &Function, block: Block) -> bool {
    func.terminator_op(block) == Op::Return || func.terminator_op(block).is_tail_call()
}

/// The headers of the loops that may be meant to run for ever, in a function that may print or not.
/// Code that formats a message has loops too, which lead on to a call and then the trap.
fn endless_loops(func: &Function, cfg: &Cfg, prints: bool) -> Vec<Block> {
    let reports = |block: Block| {
        let mut ops = func[block].insts().iter().map(|&inst| func.op(inst));
        func.terminator_op(block) == Op::Unreachable && ops.any(Op::is_call)
    };
    let is_end = |&block: &Block| returns(func, block) || !prints && reports(block);
    let ends = reaching(func, cfg, func.blocks().filter(is_end));
    cfg.loop_headers().filter(|&block| !ends[block]).collect()
}

fn silence(
    func: &mut Cursor<'_>,
    prints: bool,
    is_spared: impl Fn(&Function, Value) -> bool,
) -> Changed {
    let cfg = Cfg::compute(func);
    // How many instructions of each block must still run.
    let mut kept = func.block_map(0);
    for block in func.blocks() {
        let spared = (1..).zip(func[block].all_insts()).filter(|&(_, inst)| is_spared(func, inst));
        kept[block] =
            if returns(func, block) { usize::MAX } else { spared.last().map_or(0, |last| last.0) };
    }
    let goals =
        func.blocks().filter(|&block| kept[block] > 0).chain(endless_loops(func, &cfg, prints));
    let matters = reaching(func, &cfg, goals);

    let mut changed = Changed::NOTHING;
    for block in func.block_ids() {
        let (data, cut) =
            (&func[block], kept[block].max(usize::from(func.receive(block).is_some())));
        let is_bare = cut == data.insts().len() && func.terminator_op(block) == Op::Unreachable;
        let goes_on = data.edges().iter().any(|edge| matters[edge.target]);
        if cut <= data.insts().len() && !is_bare && !goes_on && !func.is_pad(block) {
            func.goto(block, cut);
            func.trap();
            changed |= Changed::CONTROL_FLOW;
        }
    }
    changed
}
