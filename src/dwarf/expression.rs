//! Translates a DWARF expression from the input's locals and globals to the output's.
//!
//! Each piece stands alone: one that cannot be translated is left empty, which means "optimized out".

use gimli::{Expression, Operation, UnitRef, constants as dw};
use rustc_hash::FxHashMap;
use wasm_encoder::Encode;

use super::Bytes;
use crate::ir::trail::Address;

/// The kinds of `DW_OP_WASM_location`.
const LOCAL: u8 = 0;
const GLOBAL_AS_U32: u8 = 3;

/// The index in the output of each global of the input.
pub struct Globals(FxHashMap<u32, u32>);

impl Globals {
    pub fn new(origins: &[Option<u32>]) -> Globals {
        Globals(origins.iter().zip(0..).filter_map(|(&old, new)| Some((old?, new))).collect())
    }
}

/// Where the value of an input local is.
#[derive(Clone, Copy)]
pub enum Whereabouts {
    Local(u32),
    Constant(u64),
}

/// What memory a piece is in, or is computed from.
#[derive(Clone, Copy)]
pub enum Reach {
    Unknown,
    /// Somewhere around the address.
    Around(Address),
    /// The variable starts at the address.
    At(Address),
}

/// The state of the program at which an expression is evaluated. By default there is none.
pub trait State {
    /// Where the value of an input local is, and what it is as an address.
    fn local(&mut self, _index: u32) -> Option<(Whereabouts, Address)> {
        None
    }

    /// Writes code for the frame base plus `distance`.
    fn in_frame(&mut self, _distance: i64, _out: &mut Vec<u8>) -> Option<Reach> {
        None
    }

    /// Whether the memory, or the global, holds what it did in the input.
    fn is_current(&self, _reach: Reach) -> bool {
        true
    }
}

/// For expressions that hold throughout the run.
pub struct Timeless;

impl State for Timeless {}

pub struct Translator<'u, 'a> {
    pub unit: UnitRef<'u, Bytes<'a>>,
    pub globals: &'u Globals,
}

/// The piece that is being translated.
struct Piece {
    start: usize,
    is_lost: bool,
    /// Whether it is a value, not the address of one.
    is_value: bool,
    reads: bool,
    reach: Reach,
}

impl Piece {
    fn new(start: usize) -> Piece {
        Piece { start, is_lost: false, is_value: false, reads: false, reach: Reach::Unknown }
    }

    /// Returns whether anything is left of it.
    fn finish(&self, state: &impl State, out: &mut Vec<u8>) -> bool {
        if self.is_lost || (self.reads || !self.is_value) && !state.is_current(self.reach) {
            out.truncate(self.start);
        }
        out.len() > self.start
    }
}

impl<'a> Translator<'_, 'a> {
    /// Replaces `out` by the translation, and returns the reach of its last piece. Nothing if all is lost.
    pub fn translate(
        &self,
        expression: Expression<Bytes<'a>>,
        state: &mut impl State,
        out: &mut Vec<u8>,
    ) -> Option<Reach> {
        out.clear();
        let (mut rest, mut piece) = (expression.0, Piece::new(0));
        let (mut is_any_left, mut branches) = (false, false);
        while !rest.is_empty() {
            let before = rest.slice();
            let operation = Operation::parse(&mut rest, self.unit.encoding()).ok()?;
            let bytes = &before[..before.len() - rest.len()];
            branches |= matches!(operation, Operation::Bra { .. } | Operation::Skip { .. });
            if let Operation::Piece { .. } = operation {
                is_any_left |= piece.finish(state, out);
                out.extend(bytes);
                piece = Piece::new(out.len());
            } else {
                piece.is_lost |= self.operation(operation, bytes, state, &mut piece, out).is_none();
            }
        }
        is_any_left |= piece.finish(state, out);
        // A branch counts bytes.
        (is_any_left && (!branches || out == expression.0.slice())).then_some(piece.reach)
    }

    fn operation(
        &self,
        operation: Operation<Bytes<'a>>,
        bytes: &[u8],
        state: &mut impl State,
        piece: &mut Piece,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let address_size = usize::from(self.unit.encoding().address_size);
        match operation {
            Operation::WasmLocal { index } => {
                let (whereabouts, address) = state.local(index)?;
                piece.reach = Reach::Around(address);
                match whereabouts {
                    Whereabouts::Local(local) => {
                        out.extend([dw::DW_OP_WASM_location.0, LOCAL]);
                        local.encode(out);
                    }
                    // The stack of an expression is only as wide as an address.
                    Whereabouts::Constant(bits) if address_size == 4 && bits > u32::MAX.into() => {
                        return None;
                    }
                    Whereabouts::Constant(bits) => constant(bits, out),
                }
            }
            Operation::WasmGlobal { index } => {
                piece.reads = true;
                out.extend([dw::DW_OP_WASM_location.0, GLOBAL_AS_U32]);
                out.extend(self.globals.0.get(&index)?.to_le_bytes());
            }
            Operation::FrameOffset { offset } => piece.reach = state.in_frame(offset, out)?,
            Operation::AddressIndex { index } => {
                out.push(dw::DW_OP_addr.0);
                out.extend(&self.unit.address(index).ok()?.to_le_bytes()[..address_size]);
            }
            Operation::ConstantIndex { index } => constant(self.unit.address(index).ok()?, out),
            Operation::StackValue | Operation::ImplicitValue { .. } => {
                piece.is_value = true;
                out.extend(bytes);
            }
            Operation::Deref { base_type, .. } if base_type.0 == 0 => {
                piece.reads = true;
                out.extend(bytes);
            }
            // The operand stack is not followed, and the rest name entries or registers.
            Operation::WasmStack { .. }
            | Operation::Deref { .. }
            | Operation::Register { .. }
            | Operation::RegisterOffset { .. }
            | Operation::Call { .. }
            | Operation::CallFrameCFA
            | Operation::VariableValue { .. }
            | Operation::ImplicitPointer { .. }
            | Operation::EntryValue { .. }
            | Operation::ParameterRef { .. }
            | Operation::TypedLiteral { .. }
            | Operation::Convert { .. }
            | Operation::Reinterpret { .. } => return None,
            _ => out.extend(bytes),
        }
        Some(())
    }
}

fn constant(number: u64, out: &mut Vec<u8>) {
    out.push(dw::DW_OP_constu.0);
    number.encode(out);
}

/// Writes code that adds `distance` to what is on the stack.
pub fn add(distance: i64, out: &mut Vec<u8>) {
    if distance < 0 {
        constant(distance.unsigned_abs(), out);
        out.push(dw::DW_OP_minus.0);
    } else {
        out.push(dw::DW_OP_plus_uconst.0);
        distance.unsigned_abs().encode(out);
    }
}
