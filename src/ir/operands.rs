//! Walks over operands, which every pass makes several of.

use cranelift_entity::SecondaryMap;

use super::{Block, Const, Function, Value};

impl Function {
    /// Calls `visit` for each operand in `block`: of its instructions, its terminator and its edges.
    #[inline]
    pub fn for_each_use(&self, block: Block, mut visit: impl FnMut(Value)) {
        self[block]
            .all_insts()
            .for_each(|inst| self.args(inst).iter().copied().for_each(&mut visit));
        for edge in self[block].edges() {
            edge.args.iter().copied().for_each(&mut visit);
        }
    }

    /// Calls `visit` with each operand and `true`, and perhaps with the first value and `false`.
    /// A loop over one or two operands is mispredicted so often that a wasted call is cheaper.
    #[inline]
    pub(crate) fn for_each_place(&self, inst: Value, visit: impl FnMut(Value, bool)) {
        self.nodes[inst].for_each_place(&self.pools, visit);
    }

    /// Whether an operand passes `test`, which is cheap and takes any value.
    #[inline]
    pub(crate) fn has_operand(&self, inst: Value, test: impl Fn(Value) -> bool) -> bool {
        self.nodes[inst].has_operand(&self.pools, test)
    }

    /// Adds the operands and edge arguments in `block` to `counts`.
    #[inline]
    pub(crate) fn count_uses(&self, block: Block, counts: &mut SecondaryMap<Value, u32>) {
        for inst in self[block].all_insts() {
            self.for_each_place(inst, |value, is_operand| counts[value] += u32::from(is_operand));
        }
        for edge in self[block].edges() {
            edge.args.iter().for_each(|&arg| counts[arg] += 1);
        }
    }

    /// For each value, whether it is a constant that passes `test`.
    pub(crate) fn constants_where(
        &self,
        test: impl Fn(Value, Const) -> bool,
    ) -> SecondaryMap<Value, bool> {
        let mut passes = self.value_map(false);
        for value in self.nodes.keys() {
            self.as_const(value).inspect(|&constant| passes[value] = test(value, constant));
        }
        passes
    }
}
