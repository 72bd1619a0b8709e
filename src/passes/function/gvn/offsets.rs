//! Moves a constant from an address into the offset of its access.
//!
//! ```text
//!     %a = i32.load %p, offset=48
//!     %q = i32.add %p, 8
//!     i32.store %q, %a              becomes `i32.store %p, %a, offset=8`
//! ```
//!
//! An `add` wraps around and an offset does not, so compilers cannot always do this. Here the load
//! has shown that 52 bytes from `%p` lie in memory, and so that the `add` does not wrap. The peephole pass
//! does the same where ranges show it.

use cranelift_entity::SecondaryMap;

use crate::analysis::memory::as_sum;
use crate::ir::{Cursor, Imm, MemArg, Value};
use crate::passes::Changed;

/// Folds the addresses of `accesses`, which are sums that do not wrap. A sum that has any other use
/// stays as it is: it would not go away, and its operand would have to live longer.
pub(super) fn fold(
    func: &mut Cursor<'_>,
    uses: &mut SecondaryMap<Value, u32>,
    accesses: &[Value],
) -> Changed {
    let mut changed = Changed::NOTHING;
    let mut by_address: Vec<(Value, Value)> =
        accesses.iter().filter_map(|&inst| Some((*func.args(inst).first()?, inst))).collect();
    by_address.sort_unstable();
    for users in by_address.chunk_by(|a, b| a.0 == b.0) {
        let address = users[0].0;
        let Some((base, added)) =
            as_sum(func, address).filter(|_| uses[address] as usize == users.len())
        else {
            continue;
        };
        for &(_, inst) in users {
            let Imm::MemArg(arg) = func.imm(inst) else { continue };
            func.set_operand(inst, 0, base);
            func.set_imm(inst, Imm::MemArg(MemArg { offset: arg.offset + added, ..arg }));
            uses[base] += 1;
            uses[address] -= 1;
            changed |= Changed::VALUES;
        }
    }
    changed
}
