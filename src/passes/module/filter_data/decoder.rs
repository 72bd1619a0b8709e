//! The code that undoes the filters: one function, which a start function calls for each run.
//!
//! ```text
//! for i in 0..length:
//!     scratch[i * step % length] = memory[start + i]
//! for i in 0..length:
//!     prediction = memory[start + i - row] if i % row in above
//!                + memory[start + i - near] if i % row in left
//!     sum = scratch[i] + prediction + (sum >> 8 if i % row in carried)
//!     memory[start + i] = scratch[i] ^ prediction if xor, else sum
//!     scratch[i] = 0
//! ```
//!
//! An argument that is the same for all runs is a constant in it, so what no run needs folds away.

use std::ops::Range;

use super::filter::Filter;
use crate::analysis::cost::Bytes;
use crate::ir::{Const, Cursor, Edge, FuncId, Function, Imm, MemArg, MemoryId, Module};
use crate::ir::{Op, Type, Value};
use crate::passes::ModuleContext;

/// The decoder and the start function with their declarations, compressed.
pub const SIZE: Bytes = 140;

const ARGUMENTS: usize = 9;

/// The arguments of one call.
pub type Call = [i32; ARGUMENTS];

/// The calls that restore these addresses.
pub fn calls(Range { start, end }: Range<u32>, filter: Filter) -> impl Iterator<Item = Call> {
    let Filter { row, above, near, left, carried, xor, .. } = filter;
    [filter.step(), 1].into_iter().take(filter.rounds()).map(move |step| {
        let [row, step, near] = [row, step, near].map(|number| number as u32);
        [start, end - start, row, step, above, carried, near, left, xor.into()]
            .map(u32::cast_signed)
    })
}

/// Adds a decoder, and a start function that makes these calls to it before the module's own runs.
pub fn install(
    module: &mut Module,
    cx: &ModuleContext<'_>,
    memory: MemoryId,
    scratch: u64,
    calls: &[Call],
) {
    let varies: [bool; ARGUMENTS] =
        std::array::from_fn(|i| calls.iter().any(|c| c[i] != calls[0][i]));
    let varying = || (0..varies.len()).filter(|&i| varies[i]);
    let mut body = Function::new(&vec![Type::I32; varying().count()], &[]);
    let mut args = calls[0].map(|number| body.constant(Const::I32(number)));
    varying().zip(body.params()).for_each(|(i, &param)| args[i] = param);
    Writer { func: Cursor::new(module, &mut body), memory }.decoder(args, scratch);
    let decoder = add(module, cx, "unfilter", body);

    let mut body = Function::new(&[], &[]);
    let mut func = Cursor::new(module, &mut body);
    for call in calls {
        let args = Vec::from_iter(varying().map(|i| func.constant(Const::I32(call[i]))));
        func.insert(Op::Call, &args, Imm::Func(decoder));
    }
    if let Some(start) = module.start {
        func.insert(Op::Call, &[], Imm::Func(start));
    }
    func.ret(&[]);
    drop(func);
    module.start = Some(add(module, cx, "unfilter_data", body));
}

fn add(module: &mut Module, cx: &ModuleContext<'_>, name: &str, body: Function) -> FuncId {
    let id = module.add_function(body);
    let mut body = module.funcs[id].body.take().expect("it was just added");
    (cx.clean_up)(module, id, &mut body);
    (module.funcs[id].name, module.funcs[id].body) = (Some(name.into()), Some(body));
    id
}

/// Writes `i32` arithmetic on the bytes of one memory.
struct Writer<'a> {
    func: Cursor<'a>,
    memory: MemoryId,
}

impl Writer<'_> {
    fn decoder(mut self, args: [Value; ARGUMENTS], scratch: u64) {
        let [start, length, row, step, above, carried, near, left, xor] = args;
        let zero = self.func.constant(Const::I32(0));
        self.repeat(length, [], |this, i, []| {
            let spread = this.op(Op::I32Mul, i, step);
            let place = this.op(Op::I32RemU, spread, length);
            let address = this.op(Op::I32Add, start, i);
            let byte = this.access(Op::I32Load8U, address, 0, &[]);
            this.access(Op::I32Store8, place, scratch, &[byte]);
            []
        });
        self.repeat(length, [zero], |this, i, [last_sum]| {
            let address = this.op(Op::I32Add, start, i);
            let stored = this.access(Op::I32Load8U, i, scratch, &[]);
            let column = this.op(Op::I32RemU, i, row);
            let [up, back] = [(row, above), (near, left)].map(|(distance, columns)| {
                let earlier = this.op(Op::I32Sub, address, distance);
                let byte = this.access(Op::I32Load8U, earlier, 0, &[]);
                this.masked(byte, columns, column)
            });
            let prediction = this.op(Op::I32Add, up, back);
            let carry = this.func.insert_with_int(Op::I32ShrU, last_sum, 8);
            let carry = this.masked(carry, carried, column);
            let flipped = this.op(Op::I32Xor, stored, prediction);
            let sum = this.op(Op::I32Add, stored, prediction);
            let sum = this.op(Op::I32Add, sum, carry);
            let sum = this.func.insert(Op::Select, &[flipped, sum, xor], Imm::None);
            this.access(Op::I32Store8, address, 0, &[sum]);
            this.access(Op::I32Store8, i, scratch, &[zero]);
            [sum]
        });
        self.func.ret(&[]);
    }

    /// A loop over `0..count`, which is not empty, that hands `state` from each round to the next.
    fn repeat<const N: usize>(
        &mut self,
        count: Value,
        state: [Value; N],
        body: impl FnOnce(&mut Self, Value, [Value; N]) -> [Value; N],
    ) {
        let (before, zero) = (self.func.block(), self.func.constant(Const::I32(0)));
        let [head, after] = [(); 2].map(|()| self.func.add_block());
        let enter = |index, state: [Value; N]| Edge::new(head, &[&[index], &state[..]].concat());
        self.func.jump(before, enter(zero, state));
        self.func.continue_in(head);
        let index = self.func.add_param(head, Type::I32);
        let state = state.map(|_| self.func.add_param(head, Type::I32));
        let state = body(self, index, state);
        let next = self.func.insert_with_int(Op::I32Add, index, 1);
        let is_left = self.op(Op::I32Ne, next, count);
        self.func.branch(head, is_left, enter(next, state), Edge::new(after, &[]));
        self.func.continue_in(after);
    }

    /// `value` if `column` is among `columns`, and otherwise zero.
    fn masked(&mut self, value: Value, columns: Value, column: Value) -> Value {
        let shifted = self.op(Op::I32ShrU, columns, column);
        let bit = self.func.insert_with_int(Op::I32And, shifted, 1);
        self.op(Op::I32Mul, value, bit)
    }

    fn op(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.func.insert(op, &[a, b], Imm::None)
    }

    fn access(&mut self, op: Op, mut address: Value, offset: u64, rest: &[Value]) -> Value {
        if self.func.module.memories[self.memory].limits.address == Type::I64 {
            address = self.func.insert(Op::I64ExtendI32U, &[address], Imm::None);
        }
        let access = MemArg { memory: self.memory, offset, align_log2: 0 };
        self.func.insert(op, &[&[address], rest].concat(), Imm::MemArg(access))
    }
}
