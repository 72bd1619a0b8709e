//! `local-throw`: turns a `throw` whose handler is in the same function into a jump.
//!
//! ```text
//!          throw $t %x unwind pad                   jump body(%x)
//! pad:     catch $t => handler          =>
//! handler: %y = receive                    body(%y):
//! ```
//!
//! The tag decides the clause, so the exception need not exist unless the handler uses it. A throw
//! that no clause takes goes straight to the pad's parent. Only pads are skipped, and none that heads
//! a loop, so the graph stays reducible. Each round is linear, and takes a throw past one pad.

use cranelift_entity::SecondaryMap;

use crate::analysis::{UseSite, Uses, position_in};
use crate::ir::{Block, Cursor, Edge, Function, HeapType, Imm, Module, Op, TagId, Value, Values};
use crate::passes::{Changed, Context, Pass};

/// How many pads a throw is taken past. Handlers rarely nest deeper within one function.
const MAX_ROUNDS: usize = 4;
/// A pad with more edges is left alone, since each throw and each use is compared with all of them.
const MAX_EDGES: usize = 16;

pub const PASS: Pass =
    Pass::function("local-throw", "Jump to the handler of a throw in the same function", run)
        .preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut changed = Changed::NOTHING;
    for _ in 0..if cx.module.tags.is_empty() { 0 } else { MAX_ROUNDS } {
        let round = skip_pads(func, cx);
        if !round.any() {
            break;
        }
        cx.tidy(func, round);
        changed |= round;
    }
    changed
}

/// Where a pad sends an exception.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Caught { clause: usize },
    Passed,
}

fn outcome(module: &Module, func: &Function, pad: Block, thrown: TagId) -> Option<Outcome> {
    let is_imported = |tag: TagId| module.tags[tag].import.is_some();
    // JavaScript's own tag throws its payload, which may be an exception of any other.
    let payload = &module.types.func(module.tags[thrown].ty).params;
    let may_be_js = is_imported(thrown) && payload[..] == [HeapType::Extern.nullable().into()];
    for (index, clause) in func[pad].terminator.clauses().iter().enumerate() {
        if may_be_js && clause.tag.is_some() {
            return None;
        }
        match clause.tag.filter(|&tag| tag != thrown) {
            None => return Some(Outcome::Caught { clause: index }),
            // Two imports may be one tag.
            Some(other) if is_imported(other) && is_imported(thrown) => return None,
            Some(_) => {}
        }
    }
    Some(Outcome::Passed)
}

/// A throw that can skip its pad.
struct Throw {
    block: Block,
    pad: Block,
    outcome: Outcome,
}

fn skip_pads(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let decide = |block: Block| {
        let inst = func[block].terminator.inst;
        let (Op::Throw, Imm::Tag(tag)) = (func.op(inst), func.imm(inst)) else { return None };
        let pad = Some(func.unwind_edge(block)?.target);
        let pad = pad.filter(|&pad| func[pad].edges().len() <= MAX_EDGES)?;
        Some(Throw { block, pad, outcome: outcome(cx.module, func, pad, tag)? })
    };
    let mut throws: Vec<Throw> = func.blocks().filter_map(decide).collect();
    if throws.is_empty() {
        return Changed::NOTHING;
    }
    let (uses, cfg, dominators) = (Uses::compute(func), cx.cfg(func), cx.dominators(func));
    let landings = |func: &Function, pad: Block| {
        let edges = &func[pad].edges()[..func[pad].terminator.clauses().len()];
        Vec::from_iter(edges.iter().map(|edge| edge.target))
    };
    // Past a merge of handlers, or in the parent's, a parameter would be left without a definition.
    let mut is_skippable = SecondaryMap::<Block, Option<bool>>::new();
    throws.retain(|&Throw { pad, outcome, .. }| {
        let needs_exception = matches!(outcome, Outcome::Caught { clause }
            if exception(func, pad, clause).is_some_and(|value| !uses[value].is_empty()));
        !needs_exception
            && *is_skippable[pad].get_or_insert_with(|| {
                let handlers = landings(func, pad);
                let mut users = func[pad].params.iter().flat_map(|&param| &uses[param]);
                !cfg.is_loop_header(pad)
                    && users.all(|user| {
                        user.block == pad
                            || handlers.iter().any(|&to| dominators.dominates(to, user.block))
                    })
            })
    });

    let func = &mut Cursor::new(cx.module, func);
    let (mut bodies, mut opened) = (SecondaryMap::<Block, Option<Block>>::new(), Vec::new());
    for throw in &throws {
        func.note_bypass(throw.pad);
        let Outcome::Caught { clause } = throw.outcome else { continue };
        let landing = func[throw.pad].edges()[clause].target;
        if bodies[landing].is_none() {
            func.note_bypass(landing);
            let in_handler = |block| dominators.dominates(landing, block);
            bodies[landing] = Some(add_body(func, throw.pad, clause, &uses, in_handler));
            opened.push((throw.pad, clause, landing));
        }
    }
    let (mut changed, mut positions) = (Changed::NOTHING, SecondaryMap::new());
    for &Throw { block, pad, outcome } in &throws {
        let given = func[block].edges()[0].args.clone();
        if let Outcome::Caught { clause } = outcome {
            let throw = func.goto_end(block);
            let payload = func.args(throw).iter().take(payload(func, pad, clause).len());
            let args: Values = payload.chain(&given).copied().collect();
            let body = bodies[func[pad].edges()[clause].target].expect("it was added");
            func.jump(block, Edge::new(body, &args));
        } else {
            let (params, mut onward) = (&func[pad].params, func.unwind_edge(pad).cloned());
            (0..).zip(params).for_each(|(index, &param)| positions[param] = index);
            for arg in onward.iter_mut().flat_map(|edge| &mut edge.args) {
                *arg = position_in(params, &positions, *arg).map_or(*arg, |index| given[index]);
            }
            func[block].terminator.edges = onward.into_iter().collect();
        }
        changed |= Changed::CONTROL_FLOW;
    }
    // Last, because a landing may end in one of the throws.
    for (pad, clause, landing) in opened {
        let body = bodies[landing].expect("it was added");
        func.goto_start(landing);
        let rest = func.split();
        func.jump(body, Edge::new(rest, &[]));
        let args: Values =
            payload(func, pad, clause).into_iter().chain(func[pad].params.clone()).collect();
        func.jump(landing, Edge::new(body, &args));
        func.move_block_after(body, landing);
    }
    changed
}

/// What the landing of a clause receives, apart from the exception itself.
fn payload(func: &Function, pad: Block, clause: usize) -> Values {
    let mut values = received(func, pad, clause);
    values.truncate(values.len() - usize::from(exception(func, pad, clause).is_some()));
    values
}

fn exception(func: &Function, pad: Block, clause: usize) -> Option<Value> {
    received(func, pad, clause).pop().filter(|_| func[pad].terminator.clauses()[clause].captures)
}

fn received(func: &Function, pad: Block, clause: usize) -> Values {
    let receive = func.receive(func[pad].edges()[clause].target);
    receive.into_iter().flat_map(|receive| func.results(receive)).collect()
}

/// Adds a block whose parameters stand, in a clause's handler, for its payload and the pad's own.
fn add_body(
    func: &mut Cursor<'_>,
    pad: Block,
    clause: usize,
    uses: &Uses,
    in_handler: impl Fn(Block) -> bool,
) -> Block {
    let body = func.add_block();
    for old in payload(func, pad, clause).into_iter().chain(func[pad].params.clone()) {
        let ty = func.ty(old);
        let new = func.add_param(body, ty);
        for user in uses[old].iter().filter(|user| in_handler(user.block)) {
            match user.site {
                UseSite::Inst(inst) => {
                    let index = func.args(inst).iter().position(|&arg| arg == old);
                    func.set_operand(inst, index.expect("each use is listed once"), new);
                }
                UseSite::Edge { edge, position } => {
                    func.set_argument(user.block, edge as usize, position as usize, new)
                }
            }
        }
    }
    body
}
