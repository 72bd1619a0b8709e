//! Divides a frame into cells, which are the runs of bytes that accesses overlap in, and gives each
//! a variable.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use super::trace::{FARTHEST, Trace};
use crate::ir::Op::*;
use crate::ir::{Cursor, Effects, Features, Function, Imm, Type, Value, Var};
use crate::passes::Changed;

/// What a function does with the addresses that come from the stack pointer.
#[derive(Default)]
pub struct Layout {
    /// Whether it only accesses them, and only below the pointer that it was entered with.
    pub is_private: bool,
    /// Whether it may find its caller's frame through the pointer, as outlined code does.
    pub reaches_caller: bool,
    /// Whether every cell gets a variable.
    pub vanishes: bool,
    /// The cells that do.
    cells: Vec<Cell>,
}

#[derive(Clone)]
struct Access {
    inst: Value,
    bytes: Range<i64>,
    /// The type that is loaded or stored, unless this does more.
    ty: Option<Type>,
    reads: bool,
    stores_address: bool,
}

struct Cell {
    bytes: Range<i64>,
    accesses: Vec<Access>,
}

impl Layout {
    pub fn of(func: &Function, trace: &Trace) -> Layout {
        let mut accesses = Vec::new();
        // The highest address that is put to any other use.
        let mut escaped = None;
        let mut is_set = SecondaryMap::new();
        trace.sets.iter().for_each(|set| is_set[set.0] = true);
        for block in func.blocks() {
            let is_followed = |&inst: &Value| trace.addresses[inst].is_some() || is_set[inst];
            for inst in func[block].all_insts().filter(|inst| !is_followed(inst)) {
                let before = accesses.len();
                for (index, &arg) in func.args(inst).iter().enumerate() {
                    let Some(address) = trace.addresses[arg] else { continue };
                    match (Access::of(func, inst, index, address.offset), &mut accesses[before..]) {
                        (Some(access), _) => accesses.push(access),
                        (_, [store @ Access { reads: false, ty: Some(_), .. }]) => {
                            store.stores_address = true
                        }
                        _ => escaped = escaped.max(Some(address.offset)),
                    }
                }
            }
            let passed = func[block].edges().iter().flat_map(|edge| &edge.args);
            escaped = passed.map(|&arg| Some(trace.addresses[arg]?.offset)).fold(escaped, Ord::max);
        }

        let mut cells = divide(accesses);
        // Debug builds spill addresses that only a debugger reads.
        for cell in cells.iter().filter(|cell| cell.accesses.iter().any(|access| access.reads)) {
            let spills = cell.accesses.iter().filter(|access| access.stores_address);
            let stored = spills.map(|spill| Some(trace.addresses[func.arg(spill.inst, 1)]?.offset));
            escaped = stored.fold(escaped, Ord::max);
        }
        let reaches_caller = trace.goes_astray
            || escaped.is_some_and(|offset| offset >= 0)
            || cells.last().is_some_and(|cell| cell.bytes.end > 0);
        let vanishes = cells.iter().all(|cell| cell.ty().is_some());
        // Shifts and masks are longer than the accesses, so only the end of the frame pays for them.
        cells.retain(|cell| vanishes || cell.ty().is_some() && cell.is_accessed_whole());
        Layout { is_private: escaped.is_none() && !reaches_caller, reaches_caller, vanishes, cells }
    }

    /// Turns the accesses to each cell into those of a variable.
    pub fn promote(&self, func: &mut Cursor<'_>) -> Changed {
        let mut changed = Changed::NOTHING;
        let mut parts = SecondaryMap::new();
        for cell in &self.cells {
            let var = func.vars.push(cell.ty().expect("other cells are left out"));
            for access in &cell.accesses {
                let [low, high] =
                    [access.bytes.start, access.bytes.end].map(|at| 8 * (at - cell.bytes.start));
                let is_whole = access.bytes == cell.bytes;
                parts[access.inst] = Some(Part { var, low, bits: high - low, is_whole });
            }
            changed |= Changed::VALUES;
        }
        for block in func.block_ids() {
            for position in 0..func[block].insts().len() {
                let Some(part) = parts[func[block].insts()[position]] else { continue };
                let inst = func.goto(block, position);
                if let &[_, value] = func.args(inst) {
                    part.store(func, value);
                    func.remove(inst);
                } else {
                    let value = part.load(func, inst);
                    func.replace(inst, value);
                }
            }
        }
        changed
    }
}

impl Access {
    /// What `inst` accesses through the operand `index`, which is `offset` from the top of the frame.
    fn of(func: &Function, inst: Value, index: usize, offset: i64) -> Option<Access> {
        let (op, args) = (func.op(inst), func.args(inst));
        let length = || func.as_int(args[2]).filter(|length| (0..FARTHEST).contains(length));
        let (memory, added, size) = match (op, func.imm(inst), index) {
            _ if op.effects().contains(Effects::ATOMIC) => return None,
            (_, Imm::MemArg(arg) | Imm::MemLane(arg, _), 0) => {
                (arg.memory, arg.offset, op.access_size()?.into())
            }
            (MemoryFill, Imm::Memory(memory), 0)
            | (MemoryCopy, Imm::MemoryPair(memory, _), 0)
            | (MemoryCopy, Imm::MemoryPair(_, memory), 1) => (memory, 0, length()?),
            _ => return None,
        };
        let start = offset + added.min(FARTHEST as u64) as i64;
        let is_plain = op.feature() == Features::MVP || matches!(op, V128Load | V128Store);
        (memory.as_u32() == 0).then(|| Access {
            inst,
            bytes: start..start + size,
            ty: is_plain.then(|| func.ty(args.get(1).copied().unwrap_or(inst))),
            reads: op.effects().contains(Effects::READ_MEMORY),
            stores_address: false,
        })
    }
}

/// The cells, lowest first.
fn divide(mut accesses: Vec<Access>) -> Vec<Cell> {
    accesses.sort_by_key(|access| access.bytes.start);
    let mut cells: Vec<Cell> = Vec::new();
    for access in accesses {
        match cells.last_mut().filter(|cell| access.bytes.start < cell.bytes.end) {
            Some(cell) => {
                cell.bytes.end = cell.bytes.end.max(access.bytes.end);
                cell.accesses.push(access);
            }
            None => cells.push(Cell { bytes: access.bytes.clone(), accesses: vec![access] }),
        }
    }
    cells
}

impl Cell {
    fn is_accessed_whole(&self) -> bool {
        self.accesses.iter().all(|access| access.bytes == self.bytes)
    }

    /// The type of a variable that can hold it.
    fn ty(&self) -> Option<Type> {
        let first = self.accesses[0].ty;
        match self.bytes.end - self.bytes.start {
            _ if self.accesses.iter().any(|access| access.ty.is_none()) => None,
            _ if self.is_accessed_whole() && self.accesses.iter().all(|a| a.ty == first) => first,
            ..=4 => Some(Type::I32),
            5..=8 => Some(Type::I64),
            _ => None,
        }
    }
}

/// The bits of a variable that one access stands for. Those above the cell's may hold anything.
#[derive(Clone, Copy)]
struct Part {
    var: Var,
    low: i64,
    bits: i64,
    is_whole: bool,
}

impl Part {
    fn load(self, func: &mut Cursor<'_>, load: Value) -> Value {
        let (op, ty) = (func.op(load), func.ty(load));
        let mut value = func.insert(VarGet, &[], Imm::Var(self.var));
        if self.low > 0 {
            value = func.insert_with_int(I32ShrU, value, self.low);
        }
        value = convert(func, value, ty);
        let spare = match ty {
            Type::I32 if self.bits < 32 => 32 - self.bits,
            Type::I64 if self.bits < 64 => 64 - self.bits,
            _ => return value,
        };
        if matches!(op, I32Load8S | I32Load16S | I64Load8S | I64Load16S | I64Load32S) {
            value = func.insert_with_int(I32Shl, value, spare);
            func.insert_with_int(I32ShrS, value, spare)
        } else {
            func.insert_with_int(I32And, value, (1 << self.bits) - 1)
        }
    }

    fn store(self, func: &mut Cursor<'_>, value: Value) {
        let ty = func.vars[self.var];
        let mut value = convert(func, value, ty);
        if !self.is_whole {
            let (mask, old) = ((1 << self.bits) - 1, func.insert(VarGet, &[], Imm::Var(self.var)));
            let rest = func.insert_with_int(I32And, old, !(mask << self.low));
            value = func.insert_with_int(I32And, value, mask);
            value = func.insert_with_int(I32Shl, value, self.low);
            value = func.insert_int(I32Or, &[rest, value]);
        }
        func.insert(VarSet, &[value], Imm::Var(self.var));
    }
}

/// A value of type `to` with the same low bits.
fn convert(func: &mut Cursor<'_>, mut value: Value, to: Type) -> Value {
    while func.ty(value) != to {
        let op = match (func.ty(value), to) {
            (Type::F32, _) => I32ReinterpretF32,
            (Type::F64, _) => I64ReinterpretF64,
            (Type::I32, Type::F32) => F32ReinterpretI32,
            (Type::I64, Type::F64) => F64ReinterpretI64,
            (Type::I32, _) => I64ExtendI32U,
            _ => I32WrapI64,
        };
        value = func.insert(op, &[value], Imm::None);
    }
    value
}
