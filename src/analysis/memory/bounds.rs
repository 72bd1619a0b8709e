//! Which accesses cannot trap, because earlier ones did not. Each step takes constant time.

use super::place::{Place, address_mask, split_address};
use crate::analysis::facts::{Facts, Numbers};
use crate::ir::{Function, Imm, MemoryId, Module, Value};

/// A value plus a small constant that is not negative.
pub fn as_sum(func: &Function, address: Value) -> Option<(Value, u64)> {
    let (base, added) = split_address(func, &Numbers::default(), address);
    Some((base.filter(|&base| base != address)?, u32::try_from(added).ok()?.into()))
}

/// `address` as a value number plus a constant, if that sum cannot wrap around.
pub fn exact_sum(
    module: &Module,
    func: &Function,
    facts: &Facts<'_>,
    address: Value,
    memory: MemoryId,
) -> Option<(Value, u64)> {
    let (base, added) = as_sum(func, address)?;
    let base = facts.numbers.of(base);
    let extent = Some(facts.extent(base, memory)).filter(|&bytes| bytes > 0)?;
    // The addresses above the memory's maximum size are room to spare.
    let (declared, highest) = (&module.memories[memory], address_mask(module, memory));
    let most = declared.limits.max.and_then(|pages| declared.bytes_in(pages).try_into().ok());
    let spare = highest.saturating_sub(most.unwrap_or(u64::MAX));
    (added < extent.saturating_add(spare)).then_some((base, added))
}

/// Learns from `inst`, an access to `place`. Returns whether it was already known not to trap.
#[inline]
pub fn note_access(
    module: &Module,
    func: &Function,
    facts: &mut Facts<'_>,
    inst: Value,
    place: Place,
) -> bool {
    let (Place::Bytes { size, .. }, Imm::MemArg(arg)) = (place, func.imm(inst)) else {
        let was_known = match place {
            Place::Field { .. } => facts.is_null(func, func.args(inst)[0]) == Some(false),
            _ => matches!(place, Place::Global(_)),
        };
        facts.assume_finished(func, inst);
        return was_known;
    };
    let end = arg.offset.saturating_add(size.into());
    let address = facts.numbers.of(func.args(inst)[0]);
    let mut was_known = facts.assume_extent(address, arg.memory, end);
    if let Some(constant) = func.as_int(address) {
        let (memory, start) =
            (&module.memories[arg.memory], constant as u64 & address_mask(module, arg.memory));
        was_known |= u128::from(start) + u128::from(end) <= memory.bytes_in(memory.limits.min);
    } else if let Some((base, added)) = exact_sum(module, func, facts, address, arg.memory) {
        was_known |= facts.assume_extent(base, arg.memory, end.saturating_add(added));
    }
    was_known
}
