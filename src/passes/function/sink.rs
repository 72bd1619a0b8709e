//! `sink`: moves an expression into the one block that uses it, where it needs no local.
//!
//! ```text
//!     %y = i32.add %x, 1               br_if %c, a, b
//!     br_if %c, a, b         =>    a:  %y = i32.add %x, 1
//! a:  call $f(%y)                      call $f(%y)
//! ```
//!
//! An expression is an instruction with the operands that only it uses. It moves whole or not at all,
//! since an operand left behind would need the local instead. It neither traps nor reads state, so it
//! may run later or never, and it does not move into a loop, so it runs no more often. Each
//! instruction moves at most once, so the pass is linear.

use cranelift_entity::SecondaryMap;

use crate::ir::{Block, Cursor, Effects, Function, Type, Value, Values};
use crate::passes::{Changed, Context, Pass};

/// Where a value is used.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Users {
    None,
    /// By one operand in this block.
    One(Block),
    /// By several operands, all in this block, or by one of its edges as a step of a loop.
    Several(Block),
    /// By several blocks, or by another edge.
    Scattered,
}

/// What an instruction does when the expression that it belongs to moves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mobility {
    /// It is in a local already, and stays there.
    InLocal,
    /// It would have to get a local.
    Stuck,
    /// It goes along.
    Follows,
    /// It has left its block, and waits to be placed before its first user.
    InTransit,
}

pub const PASS: Pass =
    Pass::function("sink", "Move an expression into the block that uses it", run)
        .preserving_summaries();

fn run(func: &mut Function, context: &mut Context<'_>) -> Changed {
    if func[func.entry()].edges().is_empty() {
        return Changed::NOTHING;
    }
    let users = find_users(func);
    let cfg = context.cfg(func);
    let mut mobility = func.value_map(Mobility::InLocal);
    let mut receives = func.block_map(false);
    let mut changed = Changed::NOTHING;
    let mut pending = Vec::new();
    let func = &mut Cursor::new(context.module, func);
    for &block in cfg.reverse_postorder() {
        let mut has_left = false;
        for &inst in func[block].insts() {
            let (Users::One(to) | Users::Several(to)) = users[inst] else { continue };
            let is_free = func.ty(inst) != Type::NONE
                && context.module.effects(func, inst).without(Effects::ALLOCATE).is_pure()
                && func
                    .args(inst)
                    .iter()
                    .all(|&arg| matches!(mobility[arg], Mobility::InLocal | Mobility::Follows));
            if to == block {
                if users[inst] == Users::One(block) {
                    mobility[inst] = if is_free { Mobility::Follows } else { Mobility::Stuck };
                }
                continue;
            }
            if !is_free {
                continue;
            }
            let loops = context.loops(func);
            if loops.depth(to) > 0 && loops.innermost(to) != loops.innermost(block) {
                continue;
            }
            pending.push(inst);
            while let Some(inst) = pending.pop() {
                mobility[inst] = Mobility::InTransit;
                pending
                    .extend(func.args(inst).iter().filter(|&&a| mobility[a] == Mobility::Follows));
            }
            (has_left, receives[to]) = (true, true);
            changed |= Changed::VALUES;
        }
        if has_left {
            let staying =
                func.live_insts(block).filter(|&inst| mobility[inst] != Mobility::InTransit);
            func.reschedule(block, staying.collect());
        }
        if receives[block] {
            place_arrivals(func, block, &mut mobility);
        }
    }
    changed
}

fn find_users(func: &Function) -> SecondaryMap<Value, Users> {
    let mut users = func.value_map(Users::None);
    for block in func.blocks() {
        for &arg in func[block].all_insts().flat_map(|inst| func.args(inst)) {
            users[arg] = match users[arg] {
                Users::None => Users::One(block),
                Users::One(other) | Users::Several(other) if other == block => {
                    Users::Several(block)
                }
                _ => Users::Scattered,
            };
        }
        for edge in func[block].edges() {
            for (&arg, &param) in edge.args.iter().zip(&func[edge.target].params) {
                // The next value of a loop's variable can share its local if it is computed last.
                let is_step = users[arg] == Users::None && func.args(arg).first() == Some(&param);
                users[arg] = if is_step { Users::Several(block) } else { Users::Scattered };
            }
        }
    }
    users
}

/// Puts each expression that has come to `block` right before its first user, operands first.
fn place_arrivals(
    func: &mut Cursor<'_>,
    block: Block,
    mobility: &mut SecondaryMap<Value, Mobility>,
) {
    let mut placed = Vec::with_capacity(func[block].insts().len() + 4);
    let (mut stack, mut arrivals) = (Vec::new(), Values::new());
    let passed = func[block].edges().iter().flat_map(|edge| &edge.args);
    let last_uses: Values =
        func.args(func[block].terminator.inst).iter().chain(passed).copied().collect();
    for (position, user) in func[block].all_insts().enumerate() {
        let is_last = position == func[block].insts().len();
        stack.push((user, if is_last { last_uses.iter() } else { func.args(user).iter() }));
        while let Some((inst, args)) = stack.last_mut() {
            match args.find(|&&arg| mobility[arg] == Mobility::InTransit) {
                Some(&arg) => {
                    mobility[arg] = Mobility::InLocal;
                    arrivals.push(arg);
                    stack.push((arg, func.args(arg).iter()));
                }
                None => {
                    placed.push(*inst);
                    stack.pop();
                }
            }
        }
    }
    // The last one is the terminator.
    placed.pop();
    // What is known here may fold them to what they are on this path alone.
    arrivals.into_iter().for_each(|inst| func.drop_labels(inst));
    func.reschedule(block, placed);
}
