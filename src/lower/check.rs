//! Checks an allocation: every read of a local must see the SSA value that it stands for.
//!
//! Each read is a claim, "this local holds this value here", that is carried backward. A write to the
//! local settles it. At the top of a block, a claim about a parameter becomes one about each argument.
//! At the entry only parameters and zeros hold. Nothing here relies on live ranges.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Reg, StackCode, Step};
use super::locals::Locals;
use crate::analysis::Cfg;
use crate::ir::{Block, Function, Value};

/// Where a register ended up. One that stackifying made needless counts as a place of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Place {
    Local(u32),
    Elided(u32),
}

/// `func` and `code` are as leaving SSA made them, with the edge arguments still there.
pub fn check_allocation(func: &Function, code: &StackCode, locals: &Locals) -> Result<(), String> {
    let place = |reg: Reg| locals.of_reg[reg].map_or(Place::Elided(reg.as_u32()), Place::Local);
    let wrong = |block: Block, place: Place, value: Value| {
        Err(format!("in {block}, {place:?} does not hold {value}"))
    };
    let mut last_written: FxHashMap<(Block, Place), Value> = FxHashMap::default();
    let mut claims_at_top = Vec::new();
    for block in func.blocks() {
        for step in code.of(block) {
            match *step {
                Step::Set(write) | Step::Tee(write) => {
                    _ = last_written.insert((block, place(write.reg)), write.value)
                }
                Step::Get(read) => match last_written.get(&(block, place(read.reg))) {
                    Some(&held) if held == read.value => {}
                    Some(_) => return wrong(block, place(read.reg), read.value),
                    None => claims_at_top.push((block, place(read.reg), read.value)),
                },
                _ => {}
            }
        }
    }

    let cfg = Cfg::compute(func);
    let mut position_of = func.value_map(None);
    for block in func.blocks() {
        (0..)
            .zip(&func[block].params)
            .for_each(|(index, &param)| position_of[param] = Some((block, index)));
    }
    let mut seen = FxHashSet::default();
    while let Some(claim @ (block, place, value)) = claims_at_top.pop() {
        if !seen.insert(claim) {
            continue;
        }
        let position = position_of[value].filter(|home| home.0 == block).map(|home| home.1);
        if block == func.entry() {
            let is_param =
                matches!(place, Place::Local(index) if (index as usize) < func.params().len());
            let is_zero = func.as_const(value).is_some_and(|constant| constant.is_zero());
            if position.map(Place::Local) != Some(place) && (is_param || !is_zero) {
                return wrong(block, place, value);
            }
        }
        for edge in cfg.incoming(block) {
            let value = position.map_or(value, |position| edge.get(func).args[position as usize]);
            match last_written.get(&(edge.from, place)) {
                _ if func.is_undef(value) => {}
                Some(&held) if held == value => {}
                Some(_) => return wrong(edge.from, place, value),
                None => claims_at_top.push((edge.from, place, value)),
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Edge, Imm, Module, Op, Type};
    use crate::lower::{prepare, schedule};

    /// `loop(i = n) { next = i + n; if next goto loop(next) }`, with `i` and `next` in these locals.
    fn check_counter(i_local: u32, next_local: u32) -> Result<(), String> {
        let mut func = Function::new(&[Type::I32; 2], &[]);
        let (start, step) = (func.params()[0], func.params()[1]);
        let (head, done) = (func.add_block(), func.add_block());
        let i = func.add_param(head, Type::I32);
        let next = func.push(head, Op::I32Add, &[i, step], Imm::None, &[Type::I32]);
        func.jump(func.entry(), Edge::new(head, &[start]));
        func.branch(head, next, Edge::new(head, &[next]), Edge::new(done, &[]));

        let module = Module::default();
        let prepared = prepare::prepare(&module, &mut func, Default::default());
        let (code, registers) = schedule::schedule(&module, &mut func, &prepared);
        let mut locals = Locals::default();
        for (value, local) in [(start, 0), (step, 1), (i, i_local), (next, next_local)] {
            locals.of_reg[registers.of_value[value].unwrap()] = Some(local);
        }
        check_allocation(&func, &code, &locals)
    }

    #[test]
    fn accepts_a_counter_that_stays_in_one_local() {
        assert_eq!(check_counter(0, 0), Ok(()));
    }

    #[test]
    fn refuses_a_missing_copy_on_either_edge() {
        assert!(check_counter(2, 2).is_err());
        assert!(check_counter(0, 2).is_err());
    }

    #[test]
    fn refuses_a_write_over_a_live_value() {
        assert!(check_counter(0, 1).is_err());
    }
}
