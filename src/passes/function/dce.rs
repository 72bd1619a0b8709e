//! Dead code elimination, by mark and sweep.
//!
//! Instructions with an effect are live, and so is whatever a live value needs: an instruction its
//! operands, a parameter its arguments. The rest goes, including a loop variable that feeds only
//! itself. Branches all stay, so a loop that never ends still does not. Linear.

use cranelift_entity::{EntityRef, SecondaryMap};

use crate::analysis::Cfg;
use crate::analysis::params::Params;
use crate::ir::{Function, Imm, Op, Value, Var};
use crate::passes::{Changed, Context, Pass};

pub const PASS: Pass =
    Pass::function("dce", "Remove instructions and parameters that nothing needs", run)
        .preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let cfg = cx.cfg(func);
    let assume = cx.settings.assume;
    let is_read = variables_read(func);
    let is_removable =
        |imm| matches!(imm, Imm::Func(callee) if cx.module.funcs[callee].is_removable);
    sweep(func, &cfg, |func, inst| match func.op(inst) {
        Op::VarSet => matches!(func.imm(inst), Imm::Var(var) if is_read[var]),
        Op::Call if assume.closed_world && is_removable(func.imm(inst)) => false,
        _ => !assume.effects(cx.module, func, inst).is_erasable(),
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
    let mut live = vec![false; func.value_count()];
    // What was not live when the scan passed it, and what has been found live since.
    let (mut passed_over, mut revived) = (Vec::new(), Vec::new());
    // In postorder, every use comes before its definition unless it is on a back edge.
    for &block in cfg.reverse_postorder().iter().rev() {
        let data = &func[block];
        func.args(data.terminator.inst).iter().for_each(|arg| live[arg.index()] = true);
        for &inst in data.insts().iter().rev() {
            if live[inst.index()]
                || must_stay(func, inst)
                || func.results(inst).any(|result| live[result.index()])
            {
                live[inst.index()] = true;
                func.for_each_place(inst, |arg, is_operand| live[arg.index()] |= is_operand);
            } else {
                passed_over.push(inst);
            }
        }
        if data.params.is_empty() || block == func.entry() {
            continue;
        }
        passed_over.extend(data.params.iter().filter(|param| !live[param.index()]));
        for edge in cfg.incoming(block) {
            let is_back_edge = cfg.is_back_edge(edge.from, block);
            for (param, &arg) in data.params.iter().zip(&edge.get(func).args) {
                if live[param.index()]
                    && !std::mem::replace(&mut live[arg.index()], true)
                    && is_back_edge
                {
                    revived.push(arg);
                }
            }
        }
    }
    if passed_over.is_empty() {
        return Changed::NOTHING;
    }
    mark_all_needed_by(revived, func, cfg, &mut live);
    let mut changed = Changed::NOTHING;
    for value in passed_over.into_iter().filter(|value| !live[value.index()]) {
        func.remove(value);
        changed |= Changed::VALUES;
    }
    changed
}

fn mark_all_needed_by(mut pending: Vec<Value>, func: &Function, cfg: &Cfg, live: &mut [bool]) {
    let params = Params::new(cfg);
    while let Some(value) = pending.pop() {
        let mut need = |operand: Value| {
            if !std::mem::replace(&mut live[operand.index()], true) {
                pending.push(operand);
            }
        };
        if func.op(value) == Op::Param {
            let param = params.get(func, value);
            cfg.incoming(param.block)
                .iter()
                .for_each(|&edge| need(edge.argument(func, param.index)));
        } else {
            func.args(value).iter().copied().for_each(need);
        }
    }
}
