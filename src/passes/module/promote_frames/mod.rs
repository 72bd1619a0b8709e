//! With `--private-frames`, turns what a function keeps on the shadow stack into SSA values.
//!
//! ```text
//!     %top = global.get $__stack_pointer
//!     %frame = i32.sub %top, 16
//!     global.set $__stack_pointer, %frame
//!     i32.store %frame, %x, offset=12       =>      call $f()
//!     call $f()                                     return %x
//!     %y = i32.load %frame, offset=12
//!     global.set $__stack_pointer, %top
//!     return %y
//! ```
//!
//! If every address in a frame is a constant distance from the stack pointer and is only accessed,
//! then by the assumption nothing else can see the frame. One address that escapes, or that gets a
//! variable index, pins the whole frame: the code does not say where its objects begin and end, and
//! a program may go down from the end of an array, or from a member to its container.
//!
//! A frame stays where it is unless it vanishes. As slots, the frames of inlined functions would all
//! be taken at once, and a recursive program could run out of stack.
//!
//! Linear, but for sorting each frame's accesses.

mod cells;
mod trace;

use cranelift_entity::SecondaryMap;

use self::cells::Layout;
use self::trace::Trace;
use super::bodies::edit;
use super::lower_slots::find_pointer;
use crate::Error;
use crate::analysis::{CallGraph, Cfg, Lists, host_visible};
use crate::ir::{Cursor, FuncId, Function, GlobalId, Imm, Module, Op};
use crate::passes::{Changed, Context, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("promote-frames", "With --private-frames, turns stack frames into values", run)
        .preserving_summaries();

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let pointer = find_pointer(module).ok().filter(|_| cx.settings.assume.private_frames);
    let Some(pointer) = pointer else { return Ok(()) };
    let calls = CallGraph::compute(module);
    let movers = Movers::find(module, &calls, pointer);
    let traces = module.survey(|_, func| {
        let trace =
            Trace::of(func, &Cfg::compute(func), pointer, &|callee| movers.contains(callee));
        Some((Layout::of(func, &trace), trace))
    });

    let peeks = |id| traces[id].as_ref().is_some_and(|found| found.0.reaches_caller);
    let mut links = Vec::new();
    for (caller, found) in &traces {
        let callees = found.iter().flat_map(|found| &found.1.frameless_calls);
        links.extend(callees.map(|&callee| (callee, caller)));
    }
    let mut peeking = SecondaryMap::new();
    let callers = Lists::group(module.funcs.len(), &links);
    spread(&mut peeking, module.funcs.keys().filter(|&id| peeks(id)), &callers);

    let settings = cx.settings;
    edit(module, cx, |module, id, func| match &traces[id] {
        Some((layout, trace)) if !calls.sites(id).iter().any(|site| peeking[site.callee]) => {
            promote(func, &mut Context::new(module, id, settings), pointer, layout, trace)
        }
        _ => Changed::NOTHING,
    });
    Ok(())
}

/// Marks `first`, and whatever `callers` leads to from there.
fn spread(
    marked: &mut SecondaryMap<FuncId, bool>,
    first: impl Iterator<Item = FuncId>,
    callers: &Lists<FuncId, FuncId>,
) {
    let mut pending = Vec::from_iter(first);
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut marked[id], true) {
            pending.extend_from_slice(&callers[id]);
        }
    }
}

/// The callees that may return with the stack pointer moved, as Emscripten's `stackAlloc` does.
struct Movers {
    funcs: SecondaryMap<FuncId, bool>,
    /// Whether an import or an indirect call may.
    unknown: bool,
}

impl Movers {
    fn find(module: &Module, calls: &CallGraph, pointer: GlobalId) -> Movers {
        #[derive(Default)]
        struct Habit {
            moves: bool,
            follows_callees: bool,
            calls_indirectly: bool,
        }
        let habits = module.survey(|_, func| {
            let cfg = Cfg::compute(func);
            let moves_if = |callees| !Trace::of(func, &cfg, pointer, &|_| callees).is_balanced;
            let is_indirect =
                |op: Op| trace::is_any_call(op) && !matches!(op, Op::Call | Op::ReturnCall);
            Habit {
                moves: moves_if(false),
                follows_callees: moves_if(true),
                calls_indirectly: func.any_op(is_indirect),
            }
        });
        let followers = || habits.keys().filter(|&id| habits[id].follows_callees);
        let links =
            followers().flat_map(|id| calls.sites(id).iter().map(move |to| (to.callee, id)));
        let callers = Lists::group(module.funcs.len(), &Vec::from_iter(links));
        let mut funcs = SecondaryMap::new();
        spread(&mut funcs, habits.keys().filter(|&id| habits[id].moves), &callers);
        let unknown = host_visible(module)[pointer]
            || module.funcs.keys().any(|id| funcs[id] && !calls.is_private(id));
        if unknown {
            let imports = module.funcs.keys().filter(|&id| module.funcs[id].import.is_some());
            let indirect = followers().filter(|&id| habits[id].calls_indirectly);
            spread(&mut funcs, imports.chain(indirect), &callers);
        }
        Movers { funcs, unknown }
    }

    fn contains(&self, callee: Imm) -> bool {
        if let Imm::Func(id) = callee { self.funcs[id] } else { self.unknown }
    }
}

fn promote(
    func: &mut Function,
    cx: &mut Context<'_>,
    pointer: GlobalId,
    layout: &Layout,
    trace: &Trace,
) -> Changed {
    if !layout.is_private || !trace.is_balanced || !func.slots.is_empty() {
        return Changed::NOTHING;
    }
    let mut cursor = Cursor::new(cx.module, func);
    let mut changed = layout.promote(&mut cursor);
    if layout.vanishes {
        changed |= drop_frame(&mut cursor, pointer, trace);
    }
    drop(cursor);
    if changed.any() {
        func.commit();
        cx.promote_variables(func);
    }
    changed
}

/// Leaves the stack pointer where it was on entry. After an exception, or a callee that moves it, it
/// must still be put back there.
fn drop_frame(func: &mut Cursor<'_>, pointer: GlobalId, trace: &Trace) -> Changed {
    let (mut changed, mut top) = (Changed::NOTHING, None);
    for &(set, was_known) in &trace.sets {
        if was_known {
            func.remove(set);
        } else if func.op(func.arg(set, 0)) == Op::GlobalGet {
            continue;
        } else {
            let top = *top.get_or_insert_with(|| {
                let entry = func.entry();
                func.goto_start(entry);
                func.insert(Op::GlobalGet, &[], Imm::Global(pointer))
            });
            func.set_operand(set, 0, top);
        }
        changed |= Changed::VALUES;
    }
    changed
}
