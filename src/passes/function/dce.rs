//! Dead code elimination, by mark and sweep.
//!
//! Instructions with an effect are live, and so is whatever a live value needs: an instruction its
//! operands, a parameter its arguments. The rest goes, including a loop variable that feeds only
//! itself. Branches all stay, so a loop that never ends still does not. Linear.

use cranelift_entity::SecondaryMap;

use super::params::Params;
use crate::analysis::Cfg;
use crate::ir::{Effects, Function, Imm, Op, Value, Var};
use crate::passes::{Changed, Context};

/// Runs the pass.
pub fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let cfg = cx.cfg(func);
    let ignored = if cx.settings.assume.traps_never_happen { Effects::TRAP } else { Effects::PURE };
    let is_read = variables_read(func);
    sweep(func, &cfg, |func, inst| match func.op(inst) {
        Op::VarSet => matches!(func.imm(inst), Imm::Var(var) if is_read[var]),
        _ => !cx.module.effects(func, inst).without(ignored).is_erasable(),
    })
}

fn variables_read(func: &Function) -> SecondaryMap<Var, bool> {
    let mut is_read = SecondaryMap::new();
    if !func.vars.is_empty() {
        for inst in func.insts().filter(|&inst| func.op(inst) == Op::VarGet) {
            if let Imm::Var(var) = func.imm(inst) {
                is_read[var] = true;
            }
        }
    }
    is_read
}

/// Removes what no terminator and no instruction that `must_stay` depends on.
pub(super) fn sweep(
    func: &mut Function,
    cfg: &Cfg,
    must_stay: impl Fn(&Function, Value) -> bool,
) -> Changed {
    let live = mark(func, cfg, must_stay);
    let mut dead = Vec::new();
    for &block in cfg.reverse_postorder() {
        let params = if block == func.entry() { &[][..] } else { &func[block].params };
        dead.extend(params.iter().chain(&func[block].insts).filter(|&&value| !live[value]));
    }
    let mut changed = Changed::NOTHING;
    for value in dead {
        if func.op(value) != Op::Removed {
            func.remove(value);
            changed |= Changed::VALUES;
        }
    }
    changed
}

fn mark(
    func: &Function,
    cfg: &Cfg,
    must_stay: impl Fn(&Function, Value) -> bool,
) -> SecondaryMap<Value, bool> {
    let params = Params::new(func, cfg);
    let mut live = func.value_map(false);
    let mut pending = Vec::new();
    for &block in cfg.reverse_postorder() {
        let data = &func[block];
        // Backwards, most operands are marked before they are reached and need no effects query.
        for inst in data.all_insts().rev() {
            if live[inst] || inst != data.terminator.inst && !must_stay(func, inst) {
                continue;
            }
            live[inst] = true;
            pending.push(inst);
            while let Some(value) = pending.pop() {
                let mut need = |operand: Value| {
                    if !std::mem::replace(&mut live[operand], true) {
                        pending.push(operand);
                    }
                };
                if func.op(value) == Op::Param {
                    let edges = params.incoming(value).iter();
                    edges.for_each(|&edge| need(params.argument(func, value, edge)));
                } else {
                    func.args(value).iter().for_each(|&arg| need(func.resolve(arg)));
                }
            }
        }
    }
    live
}
