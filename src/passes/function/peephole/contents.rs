//! The fields, elements and lengths of objects whose allocation is in sight.
//!
//! ```text
//!     %point = struct.new $point, 0, %y
//!     struct.set $point 0, %point, %x      =>     %point = struct.new $point, %x, %y
//! ```
//!
//! An allocation has no effect, so until its first use it can as well happen later.

use super::references::{is_declared_within, unchecked};
use super::rewriter::Rewriter;
use crate::analysis::objects::{Initialiser, read_back};
use crate::ir::{Const, ConstStep, Imm, Op, Type, Value, Values};

/// Each operand is compared with this many new structs.
const MAX_UNTOUCHED: usize = 8;

/// Each store that is folded copies the operands of the allocation.
const MAX_FIELDS: usize = 64;

/// Spelling out the defaults of more fields would take more bytes than a store does.
const MAX_DEFAULTS: usize = 4;

/// Keeps [`Rewriter::untouched`] up to date as the sweep passes `inst`.
#[inline]
pub fn track_new_objects(rw: &mut Rewriter<'_>, inst: Value) {
    if !rw.untouched.is_empty() {
        rw.untouched.retain(|object| !rw.func.args(inst).contains(object));
    }
    if matches!(rw.func.op(inst), Op::StructNew | Op::StructNewDefault) {
        if rw.untouched.len() == MAX_UNTOUCHED {
            rw.untouched.remove(0);
        }
        rw.untouched.push(inst);
    }
}

/// Makes a store of a whole value to a struct that nothing has seen yet part of its allocation.
pub fn fold_store(rw: &mut Rewriter<'_>, store: Value, index: u32) -> bool {
    let &[object, value] = rw.func.args(store) else { return false };
    let Imm::Type(ty) = rw.func.imm(object) else { return false };
    let is_packed = || rw.module.packed_bits(rw.func.imm(store)).is_some();
    if object == value || !rw.untouched.contains(&object) || is_packed() {
        return false;
    }
    let fields = rw.module.types.fields(ty);
    let mut operands: Values = match rw.func.op(object) {
        Op::StructNew if fields.len() <= MAX_FIELDS => rw.func.operands(object),
        Op::StructNewDefault if fields.len() <= MAX_DEFAULTS => {
            let defaults = fields.iter().filter_map(|field| Const::zero(field.storage.unpacked()));
            defaults.map(|default| rw.func.constant(default)).collect()
        }
        _ => return false,
    };
    operands[index as usize] = value;
    let filled = rw.emit(Op::StructNew, &operands, Imm::Type(ty), rw.func.ty(object));
    rw.func.replace(object, filled);
    rw.func.remove(store);
    true
}

/// Replaces a read of a field or an element by what the object was given for it.
pub fn forward_part(rw: &mut Rewriter<'_>, read: Value, index: u32) -> bool {
    let (op, imm, ty) = (rw.func.op(read), rw.func.imm(read), rw.func.ty(read));
    let object = unchecked(rw, rw.func.args(read)[0]);
    if let (Op::ArrayGet, Imm::Fixed(array, length)) = (op, rw.func.imm(object)) {
        let is_intact = !rw.module.types.fields(array)[0].mutable || rw.is_current(object);
        let element = (index < length && is_intact).then(|| rw.func.arg(object, index as usize));
        let element = element.filter(|&element| is_declared_within(rw, element, ty));
        return element.map(|element| rw.func.replace(read, element)).is_some();
    }
    let part =
        Initialiser::of(rw.module, &rw.func, object).and_then(|it| it.part(rw.module, index));
    let fits = |given: Type| rw.module.types.is_subtype(given, ty);
    match part.map(Initialiser::last) {
        // A vector is longer than the read.
        Some(ConstStep::Push(stored)) if fits(stored.ty()) && ty != Type::V128 => {
            let constant = rw.func.constant(read_back(rw.module, op, imm, stored));
            rw.func.replace(read, constant);
        }
        Some(ConstStep::Apply(Op::GlobalGet, Imm::Global(global)))
            if fits(rw.module.globals[global].ty) && rw.module.packed_bits(imm).is_none() =>
        {
            rw.func.rewrite(read, Op::GlobalGet, &[], Imm::Global(global));
            rw.func.set_type(read, rw.module.globals[global].ty);
        }
        _ => return false,
    }
    true
}

/// Replaces the `array.len` of a constant array by a constant.
pub fn forward_length(rw: &mut Rewriter<'_>, inst: Value) -> bool {
    let array = unchecked(rw, rw.func.args(inst)[0]);
    let initialiser = Initialiser::of(rw.module, &rw.func, array);
    let Some(length) = initialiser.and_then(|it| it.length(rw.module)) else { return false };
    let length = rw.func.int(Type::I32, length.into());
    rw.func.replace(inst, length);
    true
}
