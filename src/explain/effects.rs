//! `--show=effects`: each function's summary, and what each instruction can do.

use cranelift_entity::PrimaryMap;

use super::Page;
use crate::analysis::summaries::Summary;
use crate::ir::{Effects, FuncId, Imm};
use crate::passes::Context;
use crate::text::spell_effects;

pub(super) fn annotate(
    page: &mut Page<'_>,
    cx: &Context<'_>,
    summaries: &PrimaryMap<FuncId, Summary>,
) {
    let func = page.func;
    page.notes.function.push(format!("{}: {}", page.view, describe(summaries[cx.id])));
    for inst in func.insts() {
        // Where an instruction stands is plain from the text.
        let effects = cx.module.effects(func, inst).without(Effects::CONTROL | Effects::PINNED);
        match func.imm(inst) {
            Imm::Func(callee) => page.at_inst(inst, describe(summaries[callee])),
            _ if effects.is_pure() => {}
            _ => page.at_inst(inst, describe(Summary { effects, never_returns: false })),
        }
    }
}

fn describe(Summary { effects, never_returns }: Summary) -> String {
    let words = if effects.is_pure() { "none".into() } else { spell_effects(effects, "anything") };
    words + if never_returns { ", never returns" } else { "" }
}
