//! `rotate-loops`: moves the test at the top of a loop to its bottom, and guards the loop with a copy.
//!
//! ```text
//!         jump head(0)                              br_if %n, body, done
//! head(%i):                                 body:   ...
//!         br_if %i < %n, body, done   =>            br_if %next < %n, body, done
//! body:   ...
//!         jump head(%next)
//! ```
//!
//! Each round then takes one branch instead of two, and the body starts the loop, so that what may
//! trap in it can be hoisted. Every path runs the instructions that it ran before. Only short headers
//! are copied, each once, so the pass is linear.

use cranelift_entity::SecondaryMap;

use super::jump_thread::repair::Repair;
use crate::analysis::cost::{self, Bytes};
use crate::analysis::{Cfg, Frequency, Loops};
use crate::ir::{Block, Cursor, Edge, Function, Imm, Op, Value, Values};
use crate::passes::{Changed, Context, Pass};

/// The longest header that is copied: enough for a test of two loaded values.
const MAX_HEADER: Bytes = 6 * cost::TYPICAL_INSTRUCTION;

pub const PASS: Pass =
    Pass::function("rotate-loops", "Test at the bottom of a loop", run).preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut changed = Changed::NOTHING;
    if !func.digest().may_loop {
        return changed;
    }
    let (cfg, loops, frequencies) = (cx.cfg(func), cx.loops(func), cx.frequencies(func));
    // A pad cannot read the variable that would stand for a value with two definitions.
    let mut is_used_by_pad = SecondaryMap::new();
    for pad in func.blocks().filter(|&block| func.is_pad(block)) {
        func.for_each_use(pad, |value| is_used_by_pad[value] = true);
    }
    let rotations: Vec<(Block, usize)> = (cfg.loop_headers())
        .filter(|&header| frequencies[header] == Frequency::InnerLoop)
        .filter(|&header| !definitions(func, header).any(|value| is_used_by_pad[value]))
        .filter_map(|header| Some((header, edge_to_body(func, &cfg, &loops, header)?)))
        .collect();
    let (mut repair, mut copies) = (Repair::default(), SecondaryMap::new());
    let mut cursor = Cursor::new(cx.module, func);
    // Last first, so that an exit into another loop is copied only after it has been redirected.
    for &(header, edge) in rotations.iter().rev() {
        let [entries, back] = cfg.forward_and_back(header);
        let body = cursor.split_edge(header, edge);
        let guard = copy_block(&mut cursor, header, &mut copies, &mut repair);
        entries.iter().for_each(|entry| entry.get_mut(&mut cursor).target = guard);
        cursor.move_block_after(body, guard);
        cursor.move_block_after(header, back[0].from);
        changed |= Changed::CONTROL_FLOW;
    }
    drop(cursor);
    repair.finish(func, cx);
    changed
}

/// The edge by which `header` stays in its loop, if rotation pays: the header is a short test for the
/// exit, and the way back to it is one `jump`.
fn edge_to_body(func: &Function, cfg: &Cfg, loops: &Loops, header: Block) -> Option<usize> {
    let [_, &[back]] = cfg.forward_and_back(header) else { return None };
    let size = |inst| {
        let operands = func.args(inst).iter().map(|&arg| cost::push(func, arg));
        cost::instruction(func, inst) + operands.sum::<Bytes>()
    };
    let pays = func.terminator_op(header) == Op::BrIf
        && func.terminator_op(back.from) == Op::Jump
        && func[header].insts().iter().map(|&inst| size(inst)).sum::<Bytes>() <= MAX_HEADER;
    let stays = |edge: &Edge| loops.contains(header, edge.target);
    match func[header].edges() {
        [yes, no] if pays && stays(yes) != stays(no) => Some(usize::from(stays(no))),
        _ => None,
    }
}

fn definitions(func: &Function, block: Block) -> impl Iterator<Item = Value> {
    let results = func[block].insts().iter().flat_map(|&inst| func.results(inst));
    func[block].params.iter().copied().chain(results)
}

/// Adds a copy of `block`, which ends in a `br_if`, just after it.
fn copy_block(
    func: &mut Cursor<'_>,
    block: Block,
    copies: &mut SecondaryMap<Value, Option<Value>>,
    repair: &mut Repair,
) -> Block {
    let copy = func.add_block_after(block);
    func.note_bypass(block);
    func.goto_end(block);
    func.continue_in(copy);
    for param in func[block].params.clone() {
        let ty = func.ty(param);
        copies[param] = Some(func.add_param(copy, ty));
    }
    let translate = |copies: &SecondaryMap<Value, Option<Value>>, values: &[Value]| -> Values {
        values.iter().map(|&value| copies[value].unwrap_or(value)).collect()
    };
    for inst in func[block].insts().to_vec() {
        let args = translate(copies, func.args(inst));
        let new = func.insert_copy(None, inst, &args);
        func.results(inst).zip(func.results(new)).for_each(|(old, new)| copies[old] = Some(new));
    }
    let condition = translate(copies, func.args(func[block].terminator.inst));
    let mut edges = func[block].terminator.edges.clone();
    edges.iter_mut().for_each(|edge| edge.args = translate(copies, &edge.args));
    func.terminate(copy, Op::BrIf, &condition, Imm::None, edges);
    for value in Values::from_iter(definitions(func, block)) {
        let new = copies[value].take().expect("it was copied");
        func.origin(value).inspect(|&local| func.suggest_origin(new, local));
        repair.redefine(func, value, block, new);
    }
    copy
}
