//! Dispatchers leave any control flow reducible, and walking the same path.

use std::fmt::Write;

use proptest::prelude::*;

use super::{fixpoint, seeded, valid};
use crate::ir::{Function, Op};

const STEPS: usize = 40;

/// Follows a function made by [`text`], and lists the marks that it passes with their operands.
fn walk(func: &Function, choices: u64) -> Vec<(i32, i32)> {
    let mut numbers = func.value_map(0);
    let mut marks = Vec::new();
    let mut block = func.entry();
    while marks.len() < STEPS {
        let number = |value| func.as_i32(value).unwrap_or(numbers[value]);
        for &mark in &func[block].insts {
            marks.push((number(func.arg(mark, 0)), number(func.arg(mark, 1))));
        }
        let terminator = &func[block].terminator;
        let taken = match func.op(terminator.inst) {
            Op::BrIf => (choices >> marks.len() & 1) as usize,
            _ => terminator.table()[number(func.arg(terminator.inst, 0)) as usize] as usize,
        };
        let edge = &terminator.edges[taken];
        let args: Vec<i32> = edge.args.iter().map(|&arg| number(arg)).collect();
        block = edge.target;
        func[block].params.iter().zip(args).for_each(|(&param, arg)| numbers[param] = arg);
    }
    marks
}

/// Each block marks its own number and that of the block before. Odd ones have more parameters.
fn text(successors: &[[usize; 2]]) -> String {
    let mut text = "func(%c: i32) {\nentry:\n".to_owned();
    for (block, targets) in successors.iter().enumerate() {
        if block > 0 {
            let more = format!("%wide{block}: i64, %spare{block}: i32, ").repeat(block % 2);
            writeln!(text, "b{block}({more}%from{block}: i32):").unwrap();
            writeln!(text, "i32.add {block}, %from{block}").unwrap();
        }
        let [a, b] = targets.map(|to| format!("b{to}({}{block})", "-1, -2, ".repeat(to % 2)));
        writeln!(text, "br_if %c, {a}, {b}").unwrap();
    }
    text + "}"
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_path_is_unchanged(picks in prop::collection::vec(any::<[u8; 2]>(), 2..16), choices: u64) {
        let target = |pick| 1 + usize::from(pick) % (picks.len() - 1);
        let successors: Vec<_> = picks.iter().map(|pair| pair.map(target)).collect();
        let mut block = 0;
        let step = |step: usize| {
            let next = successors[block][(choices >> step & 1) as usize];
            (next as i32, std::mem::replace(&mut block, next) as i32)
        };
        let expected: Vec<_> = (0..STEPS).map(step).collect();
        let module = valid(&text(&successors));
        fixpoint(&module);
        prop_assert_eq!(walk(module.bodies().next().unwrap().1, choices), expected);
    }
}
