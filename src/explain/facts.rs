//! `--show=facts`: the bits, ranges, orders and reference types that `peephole` and `gvn` go by.

use cranelift_entity::SecondaryMap;

use super::Page;
use crate::analysis::EdgeRef;
use crate::analysis::facts::{Clue, Facts, IntFacts, clues, fill_down, is_int, width, zero_extend};
use crate::ir::{Block, Function, Op, Type, Value};
use crate::passes::Context;

/// A longer run of equal bits at the top of a number is cut short.
const LONGEST_RUN: usize = 4;

/// The signed and the unsigned comparisons, each before those that it implies. They serve both widths.
const ORDERS: [[Op; 6]; 2] = [
    [Op::I32Eq, Op::I32LtS, Op::I32GtS, Op::I32LeS, Op::I32GeS, Op::I32Ne],
    [Op::I32Eq, Op::I32LtU, Op::I32GtU, Op::I32LeU, Op::I32GeU, Op::I32Ne],
];

pub(super) fn annotate(page: &mut Page<'_>, cx: &mut Context<'_>) {
    let func = page.func;
    let (cfg, dominators) = (cx.cfg(func), cx.dominators(func));
    let mut facts = Facts::new(cx.module, func);
    let mut defined = SecondaryMap::<Value, Option<String>>::new();
    for &block in dominators.preorder() {
        facts.enter(func, &cfg, &dominators, block);
        facts.define_inputs(func, &cfg, block);
        for &param in &func[block].params {
            defined[param] = describe(page, &facts, param);
            defined[param].iter().for_each(|known| page.at_block(block, known));
        }
        for value in tested_values(func, cfg.incoming(block)) {
            let news =
                describe(page, &facts, value).filter(|now| Some(now) != defined[value].as_ref());
            news.into_iter().for_each(|known| page.at_block(block, known + " from here"));
        }
        if let [edge] = *cfg.incoming(block) {
            orders(page, &facts, edge, block);
        }
        for inst in func[block].all_insts() {
            facts.define(func, inst);
            for result in func.results(inst) {
                defined[result] = describe(page, &facts, result);
                defined[result].iter().for_each(|known| page.at_inst(inst, known));
            }
            if inst != func[block].terminator.inst {
                facts.assume_finished(func, inst);
            }
        }
    }
}

/// The values that a branch tells of, if `incoming` is just one of its edges. The tests themselves
/// are left out.
pub(super) fn tested_values(func: &Function, incoming: &[EdgeRef]) -> Vec<Value> {
    let [edge] = *incoming else { return Vec::new() };
    let mut values = Vec::new();
    for (value, clue) in clues(func, edge, |value| value) {
        match clue {
            Clue::Outcome(_) => {}
            Clue::Ordered(_, Some(other)) => values.extend([value, other]),
            _ => values.push(value),
        }
    }
    values.retain(|&value| func.op(value) != Op::Const);
    values.sort_unstable();
    values.dedup();
    values
}

/// Says how the values that `edge` compares stand to each other.
fn orders(page: &mut Page<'_>, facts: &Facts<'_>, edge: EdgeRef, block: Block) {
    let func = page.func;
    for (left, clue) in clues(func, edge, |value| value) {
        let Clue::Ordered(_, Some(right)) = clue else { continue };
        if func.op(left) == Op::Const || func.op(right) == Op::Const {
            continue;
        }
        let holds = |op: &Op| facts.outcome(func, *op, &[left, right]) == Some(true);
        let mut known =
            Vec::from_iter(ORDERS.iter().filter_map(|ops| ops.iter().copied().find(holds)));
        known.dedup();
        if known.len() > 1 {
            known.retain(|&op| op != Op::I32Ne);
        }
        for op in known {
            let (left, right) = (page.names.name(left), page.names.name(right));
            let order = op.name().trim_start_matches("i32.");
            page.at_block(block, format!("{left} {order} {right} from here"));
        }
    }
}

/// What is known of a value beyond its type.
fn describe(page: &Page<'_>, facts: &Facts<'_>, value: Value) -> Option<String> {
    let (func, ty) = (page.func, page.func.ty(value));
    let known = if is_int(ty) {
        describe_int(ty, facts.int(func, value))?
    } else {
        let (declared, mut best) = (ty.reference()?, facts.reference(func, value));
        match facts.is_null(func, value) {
            Some(true) => "is null".to_owned(),
            is_null => {
                best.nullable &= is_null.is_none();
                (best != declared).then(|| format!("is {}", page.names.printer.ty(best)))?
            }
        }
    };
    Some(format!("{} {known}", page.names.name(value)))
}

/// `= 3`, or those of the signed range, the unsigned range and the bits that say anything new.
pub(super) fn describe_int(ty: Type, facts: IntFacts) -> Option<String> {
    if let Some(number) = facts.constant() {
        return Some(format!("= {number}"));
    }
    let (bits, any) = (width(ty), IntFacts::signed(width(ty)));
    let mut parts = Vec::new();
    if (facts.min, facts.max) != (any.min, any.max) {
        parts.push(format!("in [{}, {}]", facts.min, facts.max));
    }
    if facts.min ^ facts.max < 0 && (facts.umin, facts.umax) != (any.umin, any.umax) {
        let [least, most] = [facts.umin, facts.umax].map(|bound| zero_extend(bound as i64, bits));
        parts.push(format!("unsigned [{least}, {most}]"));
    }
    // The range already shows the bits that its ends share.
    if facts.ones & facts.zeros != fill_down(facts.min ^ facts.max) {
        let digit = |bit: u32| match [facts.ones, facts.zeros].map(|may| may >> bit & 1 == 1) {
            [true, false] => '1',
            [false, true] => '0',
            _ => '?',
        };
        let (top, all) = (digit(bits - 1), String::from_iter((0..bits).rev().map(digit)));
        let rest = all.trim_start_matches(top);
        let is_long = all.len() - rest.len() > LONGEST_RUN;
        parts.push(if is_long {
            format!("bits {top}..{top}{rest}")
        } else {
            format!("bits {all}")
        });
    }
    (!parts.is_empty()).then(|| parts.join(", "))
}
