//! Writing the short runs of code that lowerings are made of.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Const, FuncId, Function, Imm, MemArg, MemoryId, Module, Op, Type, Value};

/// Appends instructions to a block, working out their types.
pub struct Emitter<'a> {
    pub module: &'a Module,
    pub func: &'a mut Function,
    pub block: Block,
}

impl<'a> Emitter<'a> {
    pub fn new(module: &'a Module, func: &'a mut Function, block: Block) -> Emitter<'a> {
        Emitter { module, func, block }
    }

    pub fn with(&mut self, op: Op, imm: Imm, args: &[Value]) -> Value {
        let results = self.module.result_types(self.func, op, imm, args);
        self.func.push(self.block, op, args, imm, &results)
    }

    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        self.with(op, Imm::None, args)
    }

    /// Applies whichever of an `i32` and an `i64` operator suits the first operand.
    pub fn int(&mut self, [narrow, wide]: [Op; 2], args: &[Value]) -> Value {
        self.op(if self.func.ty(args[0]) == Type::I64 { wide } else { narrow }, args)
    }

    /// Like [`Emitter::int`], with a constant as the second operand.
    pub fn int_const(&mut self, ops: [Op; 2], first: Value, second: i64) -> Value {
        let second = self.number(self.func.ty(first), second);
        self.int(ops, &[first, second])
    }

    /// An `i32` or `i64` constant.
    pub fn number(&mut self, ty: Type, number: i64) -> Value {
        self.func.constant(if ty == Type::I64 {
            Const::I64(number)
        } else {
            Const::I32(number as i32)
        })
    }

    pub fn ret(&mut self, values: &[Value]) {
        self.func.terminate(self.block, Op::Return, values, Imm::None, []);
    }
}

pub const ADD: [Op; 2] = [Op::I32Add, Op::I64Add];
pub const SUB: [Op; 2] = [Op::I32Sub, Op::I64Sub];

/// The immediate of an access that is aligned to `size` bytes.
pub fn access(memory: MemoryId, offset: u64, size: u32) -> Imm {
    Imm::MemArg(MemArg { memory, offset, align_log2: size.ilog2() as u8 })
}

/// Replaces each instruction that `is_lowered` by a call with the same operands. `build` makes the
/// callee, once for each operator and immediate. Returns the number of instructions replaced.
pub fn replace_by_helpers(
    module: &mut Module,
    is_lowered: impl Fn(Op) -> bool + Sync,
    build: impl Fn(&Module, Op, Imm) -> Function,
) -> u32 {
    let found = module.for_each_body(|_, _, func| {
        func.insts().filter(|&inst| is_lowered(func.op(inst))).collect::<Vec<_>>()
    });
    let mut helpers: FxHashMap<(Op, Imm), FuncId> = FxHashMap::default();
    let mut count = 0;
    for (id, insts) in found.into_iter().filter(|(_, insts)| !insts.is_empty()) {
        let mut func = module.funcs[id].body.take().expect("it was searched");
        for inst in insts {
            let (op, imm) = (func.op(inst), func.imm(inst));
            let helper = *helpers.entry((op, imm)).or_insert_with(|| {
                let helper = module.add_function(build(module, op, imm));
                module.funcs[helper].name = Some(op.name().replace('.', "_"));
                helper
            });
            func.set_op(inst, Op::Call);
            func.set_imm(inst, Imm::Func(helper));
            count += 1;
        }
        module.funcs[id].body = Some(func);
    }
    count
}
