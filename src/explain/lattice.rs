//! `--show=lattice`: where the solver of `sccp` ends up.

use super::Page;
use super::facts::{describe_int, tested_values};
use crate::analysis::EdgeRef;
use crate::ir::{Block, Value};
use crate::passes::Context;
use crate::passes::function::sccp::{Lattice, Solver};

pub(super) fn annotate(page: &mut Page<'_>, cx: &mut Context<'_>) {
    let (func, cfg) = (page.func, cx.cfg(page.func));
    let mut solver = Solver::new(func, cx);
    solver.solve();
    for block in func.blocks() {
        let edges =
            (0..func[block].edges().len() as u32).map(|index| EdgeRef { from: block, index });
        let (taken, dead): (Vec<_>, Vec<_>) = edges.partition(|&edge| solver.takes(edge));
        page.notes.dead_edges.extend(&dead);
        if !solver.runs(block, 0) {
            page.at_block(block, "never runs");
            page.notes.dead_blocks.insert(block);
            continue;
        }
        for &param in func[block].params.iter().filter(|_| block != func.entry()) {
            page.at_block(block, describe(page, param, solver.state(param)));
        }
        for value in tested_values(func, cfg.forward_and_back(block)[0]) {
            let state = solver.state_at(block, value);
            if state != solver.state(value) {
                page.at_block(block, describe(page, value, state) + " from here");
            }
        }
        instructions(page, &solver, block);
        if !taken.is_empty() && taken.len() + dead.len() > 1 {
            let only = if dead.is_empty() { "" } else { "only " };
            let targets = page.list(taken.iter().map(|edge| edge.get(func).target));
            page.at_inst(func[block].terminator.inst, format!("takes {only}{targets}"));
        }
    }
}

fn instructions(page: &mut Page<'_>, solver: &Solver<'_>, block: Block) {
    let func = page.func;
    for (position, inst) in func[block].all_insts().enumerate() {
        if !solver.runs(block, position) {
            page.at_inst(inst, "never runs");
        } else if !solver.runs(block, position + 1) {
            page.at_inst(inst, "always traps");
        } else {
            for result in func.results(inst) {
                page.at_inst(inst, describe(page, result, solver.state(result)));
            }
        }
    }
}

fn describe(page: &Page<'_>, value: Value, state: Lattice) -> String {
    let name = page.names.name(value);
    match state {
        Lattice::None => format!("{name} has no value"),
        Lattice::Constant(constant) => {
            format!("{name} = {}", page.names.printer.constant(constant, page.func.ty(value)))
        }
        Lattice::Int(ty, facts) if let Some(known) = describe_int(ty, facts) => {
            format!("{name} {known}")
        }
        _ => format!("{name} varies"),
    }
}
