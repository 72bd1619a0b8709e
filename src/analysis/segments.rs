//! Where active segments land, and whether instantiation can trap on a declaration.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use crate::ir::{
    Const, ConstExpr, ConstStep, Data, Effects, Elem, ElemId, Mode, Module, Op, SMALL_ARRAY,
};
use crate::ir::{DataId, Function, Imm, MemoryId, Space};

/// The value of an address or index constant.
pub fn as_address(constant: Const) -> Option<u64> {
    match constant {
        Const::I32(number) => Some((number as u32).into()),
        Const::I64(number) => Some(number as u64),
        _ => None,
    }
}

fn place(module: &Module, offset: &ConstExpr, length: usize, size: u128) -> Option<Range<u64>> {
    let start = as_address(module.fold_const_expr(offset)?)?;
    let end = start.checked_add(length as u64)?;
    (u128::from(end) <= size).then_some(start..end)
}

/// The active data segments of each memory, in the order in which they are copied.
pub fn active_data(module: &Module) -> SecondaryMap<MemoryId, Vec<DataId>> {
    let mut segments = SecondaryMap::<MemoryId, Vec<DataId>>::new();
    for (id, data) in &module.datas {
        if let Mode::Active(memory, _) = data.mode {
            segments[memory].push(id);
        }
    }
    segments
}

/// The addresses that an active data segment fills, if they are known and within bounds.
pub fn data_range(module: &Module, data: &Data) -> Option<Range<u64>> {
    let Mode::Active(memory, offset) = &data.mode else { return None };
    let memory = &module.memories[*memory];
    place(module, offset, data.bytes.len(), memory.bytes_in(memory.limits.min))
}

/// The entries that an active element segment fills, if they are known and within bounds.
pub fn elem_range(module: &Module, elem: &Elem) -> Option<Range<u64>> {
    let Mode::Active(table, offset) = &elem.mode else { return None };
    place(module, offset, elem.items.len(), module.tables[*table].limits.min.into())
}

/// Where each passive segment goes, if one `memory.init` copies all of it there within bounds, and
/// nothing else names it but one `data.drop`. That is how linkers fill a shared memory.
pub fn passive_places(module: &Module) -> SecondaryMap<DataId, Option<(MemoryId, u64)>> {
    let mut places = SecondaryMap::new();
    if module.datas.values().all(|data| data.mode != Mode::Passive) {
        return places;
    }
    let place = |func: &Function, inst, data: DataId| {
        let Imm::MemoryData(memory, _) = func.imm(inst) else { return None };
        let [to, from, count] = [0, 1, 2].map(|n| as_address(func.as_const(func.arg(inst, n))?));
        let size = module.memories[memory].bytes_in(module.memories[memory].limits.min);
        let is_whole = from? == 0 && count? == module.datas[data].bytes.len() as u64;
        (is_whole && u128::from(to?) + u128::from(count?) <= size).then_some((memory, to?))
    };
    let uses = module.skim(|_, func| {
        let mut uses = Vec::new();
        super::mentions::in_instructions(func, |inst, space, index| {
            let data = (space == Space::Data).then(|| DataId::from_u32(index));
            uses.extend(
                data.map(|data| (data, func.op(inst) == Op::DataDrop, place(func, inst, data))),
            );
        });
        uses
    });
    let mut counts = SecondaryMap::<DataId, [u32; 2]>::new();
    for &(data, is_drop, place) in uses.values().flatten() {
        counts[data][usize::from(is_drop)] += 1;
        let is_plain = counts[data].iter().all(|&count| count <= 1)
            && module.datas[data].mode == Mode::Passive;
        places[data] = if is_drop { places[data] } else { place }.filter(|_| is_plain);
    }
    places
}

/// Whether copying this segment can stop instantiation.
pub fn data_may_trap(module: &Module, data: &Data) -> bool {
    matches!(data.mode, Mode::Active(..)) && data_range(module, data).is_none()
}

/// Whether evaluating or copying this segment can stop instantiation.
pub fn elem_may_trap(module: &Module, elem: &Elem) -> bool {
    matches!(elem.mode, Mode::Active(..)) && elem_range(module, elem).is_none()
        || elem.items.iter().any(expr_may_trap)
}

/// Whether a constant expression can trap: on an array that is too long, or a null descriptor.
pub fn expr_may_trap(expr: &ConstExpr) -> bool {
    expr.steps().windows(2).any(|pair| match *pair {
        [
            ConstStep::Push(Const::I32(length)),
            ConstStep::Apply(Op::ArrayNew | Op::ArrayNewDefault, _),
        ] => length as u32 > SMALL_ARRAY,
        [_, ConstStep::Apply(op, _)] => op.effects().contains(Effects::TRAP),
        _ => false,
    })
}

/// Whether instantiation copies this segment to a table that the host already has.
pub fn reaches_host(module: &Module, elem: &Elem) -> bool {
    matches!(elem.mode, Mode::Active(table, _) if module.tables[table].import.is_some())
}

/// The first element segment that may be missing when the module's code runs.
///
/// A failed instantiation leaves in the host's tables what earlier segments put there, and the host
/// can call it. Neither the segment that trapped nor any later one has then been copied.
pub fn first_uncertain_elem(module: &Module) -> Option<ElemId> {
    let mut after_leak =
        module.elems.iter().skip_while(|(_, elem)| !reaches_host(module, elem)).skip(1);
    after_leak.find(|(_, elem)| elem_may_trap(module, elem)).map(|(id, _)| id)
}
