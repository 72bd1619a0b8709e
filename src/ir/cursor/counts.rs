//! Counts of the uses of each value and of the edges into each block. They may be too high, but are
//! never too low.

use cranelift_entity::SecondaryMap;

use crate::ir::{Block, Edge, Effects, Function, Module, Type, Value};

pub struct Counts {
    pub uses: SecondaryMap<Value, u32>,
    pub incoming: SecondaryMap<Block, u32>,
    /// The effects that do not keep an unused instruction alive.
    ignored: Effects,
    released: Vec<Value>,
}

impl Counts {
    pub fn compute(func: &Function, ignored: Effects) -> Counts {
        let (mut uses, mut incoming) = (func.value_map(0), func.block_map(0));
        incoming[func.entry()] = 1;
        for block in func.blocks() {
            func.count_uses(block, &mut uses);
            func[block].edges().iter().for_each(|edge| incoming[edge.target] += 1);
        }
        Counts { uses, incoming, ignored, released: Vec::new() }
    }

    /// A call may end its block, so calls are left to `dce`.
    #[inline]
    pub fn is_erasable(&self, module: &Module, func: &Function, value: Value) -> bool {
        let op = func.op(value);
        op.is_instruction()
            && func.ty(value) != Type::NONE
            && !op.is_call()
            && module.effects(func, value).without(self.ignored).is_erasable()
    }

    #[inline]
    pub fn hold(&mut self, func: &Function, values: &[Value]) {
        values.iter().for_each(|&value| self.uses[func.resolve(value)] += 1);
    }

    /// Forgets one use of each value, and removes the instructions that this leaves unused.
    pub fn release(&mut self, module: &Module, func: &mut Function, values: &[Value]) {
        self.released.extend_from_slice(values);
        while let Some(value) = self.released.pop() {
            let value = func.resolve(value);
            self.uses[value] -= 1;
            if self.uses[value] == 0 && self.is_erasable(module, func, value) {
                self.released.extend_from_slice(func.args(value));
                func.remove(value);
            }
        }
    }

    /// Forgets an edge, and the edges of every block that only it led to.
    pub fn release_edge(&mut self, module: &Module, func: &mut Function, edge: Edge) {
        let (mut pending, mut next) = (Vec::new(), Some(edge));
        while let Some(edge) = next {
            self.release(module, func, &edge.args);
            self.incoming[edge.target] -= 1;
            if self.incoming[edge.target] == 0 {
                pending.extend(std::mem::take(&mut func[edge.target].terminator.edges));
            }
            next = pending.pop();
        }
    }
}
