//! Makes 64-bit memories and tables 32-bit, while the program keeps its `i64` addresses. Linear.
//!
//! Operands are wrapped and results extended, so an address past 4 GiB aliases a lower one where it
//! used to trap. That is why no target asks for this on its own.

use super::bodies::edit;
use super::retarget::withdraw;
use crate::ir::{Const, ConstExpr, ConstStep, Cursor, Features, Global, GlobalId, Imm, Import};
use crate::ir::{Limits, MemArg, Mode, Module, Op, Type, Value};
use crate::passes::{Changed, ModuleContext, Pass};
use crate::{Error, ErrorKind};

pub const PASS: Pass =
    Pass::module("lower-memory64", "Makes 64-bit memories and tables 32-bit", run);

/// A dynamic linker offers each of these in 32 bits too, under its name and `32`.
const BASES: [&str; 2] = ["__memory_base", "__table_base"];

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if !module.features.contains(Features::MEMORY64) {
        return Ok(());
    }
    // The stack pointer stays an `i64`.
    super::lower_slots::run(module, cx)?;
    for id in module.datas.keys() {
        module.datas[id].mode = narrow_offset(module.datas[id].mode.clone(), module)?;
    }
    for id in module.elems.keys() {
        module.elems[id].mode = narrow_offset(module.elems[id].mode.clone(), module)?;
    }
    for memory in module.memories.values_mut() {
        let most = ((1 << 32) / memory.bytes_in(1)).min(u32::MAX.into()) as u64;
        narrow_limits(&mut memory.limits, most, "memory")?;
    }
    for table in module.tables.values_mut() {
        narrow_limits(&mut table.limits, u32::MAX.into(), "table")?;
    }
    cx.rewrites += 1;
    edit(module, cx, |module, _, func| {
        let (mut func, mut changed) = (Cursor::new(module, func), Changed::NOTHING);
        for block in func.block_ids() {
            for position in 0..=func[block].insts().len() {
                let inst = func.goto(block, position);
                changed |= narrow_access(&mut func, inst);
            }
        }
        changed
    });
    withdraw(module, Features::MEMORY64)
}

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, format!("cannot lower to 32 bits: {message}"))
}

fn narrow_limits(limits: &mut Limits, most: u64, kind: &str) -> Result<(), Error> {
    if limits.min > most {
        return Err(unsupported(format!("a {kind} starts with a size of {}", limits.min)));
    }
    *limits = Limits { address: Type::I32, max: limits.max.map(|max| max.min(most)), ..*limits };
    Ok(())
}

/// An address that stays out of bounds if it was.
fn saturate(address: u64) -> u32 {
    address.try_into().unwrap_or(u32::MAX)
}

fn narrow_offset<T>(mode: Mode<T>, module: &mut Module) -> Result<Mode<T>, Error> {
    let Mode::Active(target, offset) = mode else { return Ok(mode) };
    if let Some(Const::I64(address)) = module.fold_const_expr(&offset) {
        return Ok(Mode::Active(target, Const::I32(saturate(address as u64) as i32).into()));
    }
    let steps = offset.steps().iter().map(|&step| {
        Ok(match step {
            ConstStep::Push(Const::I64(number)) => ConstStep::Push(Const::I32(number as i32)),
            ConstStep::Apply(Op::I64Add, imm) => ConstStep::Apply(Op::I32Add, imm),
            ConstStep::Apply(Op::I64Sub, imm) => ConstStep::Apply(Op::I32Sub, imm),
            ConstStep::Apply(Op::I64Mul, imm) => ConstStep::Apply(Op::I32Mul, imm),
            ConstStep::Apply(op, Imm::Global(global)) if module.globals[global].ty == Type::I64 => {
                match module.global_value(global) {
                    Some(Const::I64(number)) => ConstStep::Push(Const::I32(number as i32)),
                    _ => ConstStep::Apply(op, Imm::Global(narrow_base(module, global)?)),
                }
            }
            step => step,
        })
    });
    Ok(Mode::Active(target, steps.collect::<Result<ConstExpr, Error>>()?))
}

/// The 32-bit twin of an imported base address.
fn narrow_base(module: &mut Module, wide: GlobalId) -> Result<GlobalId, Error> {
    let base = module.globals[wide].import.as_ref().filter(|it| BASES.contains(&&it.field[..]));
    let Some(Import { module: from, field, .. }) = base else {
        return Err(unsupported(format!("a segment's offset reads global {}", wide.as_u32())));
    };
    let twin = Import::new(from.clone(), format!("{field}32"));
    let is_twin = |it: &Import| (&it.module, &it.field) == (&twin.module, &twin.field);
    let found = module.globals.iter().find(|(_, it)| it.import.as_ref().is_some_and(is_twin));
    Ok(found.map(|(id, _)| id).unwrap_or_else(|| {
        module.globals.push(Global { import: Some(twin), ..Global::new(Type::I32, false) })
    }))
}

/// Fits `inst` to the memory or table that it names, which is 32-bit by now.
fn narrow_access(func: &mut Cursor<'_>, inst: Value) -> Changed {
    let (op, imm, args) = (func.op(inst), func.imm(inst), func.operands(inst));
    let mut changed = Changed::NOTHING;
    let wanted = func.module.operand_types(func, op, imm, &args);
    for (index, (&arg, wanted)) in args.iter().zip(wanted).enumerate() {
        if (func.ty(arg), wanted) != (Type::I64, Type::I32) {
            continue;
        }
        let mut narrow = func.insert(Op::I32WrapI64, &[arg], Imm::None);
        if matches!(op, Op::MemoryGrow | Op::TableGrow) {
            // A request that is too large must still fail.
            let fits = func.insert_with_int(Op::I32LeU, arg, u32::MAX.into());
            let most = func.int(Type::I32, -1);
            narrow = func.insert(Op::Select, &[narrow, most, fits], Imm::None);
        }
        func.set_operand(inst, index, narrow);
        changed |= Changed::VALUES;
    }
    let near = |access: MemArg| MemArg { offset: saturate(access.offset).into(), ..access };
    match imm {
        Imm::MemArg(access) => func.set_imm(inst, Imm::MemArg(near(access))),
        Imm::MemLane(access, lane) => func.set_imm(inst, Imm::MemLane(near(access), lane)),
        _ => {}
    }
    let gives_size = matches!(op, Op::MemorySize | Op::MemoryGrow | Op::TableSize | Op::TableGrow);
    if gives_size && func.ty(inst) == Type::I64 {
        let narrow = func.insert(op, &func.operands(inst), imm);
        // The sign keeps the -1 of a failure.
        func.rewrite(inst, Op::I64ExtendI32S, &[narrow], Imm::None);
        changed |= Changed::VALUES;
    }
    changed
}
