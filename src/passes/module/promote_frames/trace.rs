//! Follows the stack pointer through a function, as a distance from where it was on entry.
//!
//! One walk takes each loop to leave the pointer as it found it. If one does not, a second walk takes
//! nothing for granted at any loop.

use cranelift_entity::SecondaryMap;

use crate::analysis::{Cfg, EdgeRef};
use crate::ir::Op::{self, *};
use crate::ir::{EdgeKind, FuncId, Function, GlobalId, Imm, Value};
use crate::passes::module::lower_slots::STACK_ALIGN;

/// No frame is this large, and below it no sum of offsets overflows.
pub const FARTHEST: i64 = 1 << 30;

/// An address on the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address {
    /// From the stack pointer on entry.
    pub offset: i64,
    /// Whether that holds for every such pointer. Within an over-aligned frame it holds for one that
    /// was aligned already, which a program must work with too.
    is_exact: bool,
}

const TOP: Address = Address { offset: 0, is_exact: true };

#[derive(Default)]
pub struct Trace {
    pub addresses: SecondaryMap<Value, Option<Address>>,
    /// The writes of such addresses to the pointer, each with whether its old value was one too.
    pub sets: Vec<(Value, bool)>,
    /// The direct calls during which the pointer may be at the caller's frame.
    pub frameless_calls: Vec<FuncId>,
    /// Whether the pointer is read where it could be anything, or is raised into the caller's frame.
    pub goes_astray: bool,
    /// Whether every return leaves the pointer as it was on entry.
    pub is_balanced: bool,
}

pub fn is_any_call(op: Op) -> bool {
    op.is_call() || op.is_tail_call()
}

impl Trace {
    /// `moves` says, from a call's immediate, whether it may return with the pointer moved.
    pub fn of(func: &Function, cfg: &Cfg, pointer: GlobalId, moves: &dyn Fn(Imm) -> bool) -> Trace {
        let walk = |trusts_loops| Trace::walk(func, cfg, pointer, moves, trusts_loops);
        walk(true).or_else(|| walk(false)).expect("only trust can be misplaced")
    }

    fn walk(
        func: &Function,
        cfg: &Cfg,
        pointer: GlobalId,
        moves: &dyn Fn(Imm) -> bool,
        trusts_loops: bool,
    ) -> Option<Trace> {
        let mut trace = Trace { is_balanced: true, ..Trace::default() };
        let (mut at_end, mut promised) = (func.block_map(None), Vec::new());
        let along = |at_end: &SecondaryMap<_, Option<Address>>, edge: &EdgeRef| {
            let unwinds = func.edge_kind(edge.from, edge.index as usize) == EdgeKind::Unwind;
            at_end[edge.from].filter(|_| !unwinds)
        };
        for &block in cfg.reverse_postorder() {
            let [forward, back] = cfg.forward_and_back(block);
            let mut arrivals = forward.iter().map(|edge| along(&at_end, edge));
            let first = arrivals.next().unwrap_or(Some(TOP));
            let agree = arrivals.all(|other| other == first) && (trusts_loops || back.is_empty());
            let mut current = first.filter(|_| agree);
            promised.extend(current.into_iter().cycle().zip(back));
            for inst in func[block].all_insts() {
                let op = func.op(inst);
                if is_any_call(op) {
                    if let Imm::Func(callee) = func.imm(inst)
                        && current.is_none_or(|address| address.offset >= 0)
                    {
                        trace.frameless_calls.push(callee);
                    }
                    current.take_if(|_| moves(func.imm(inst)));
                } else if matches!(op, GlobalGet | GlobalSet)
                    && func.imm(inst) == Imm::Global(pointer)
                {
                    current = trace.access(func, inst, current);
                } else if let Some(address) = trace.derive(func, inst) {
                    trace.addresses[inst] = Some(address);
                }
                if op == Return || op.is_tail_call() {
                    trace.is_balanced &= current == Some(TOP);
                }
            }
            at_end[block] = current;
        }
        promised
            .iter()
            .all(|&(address, edge)| along(&at_end, edge) == Some(address))
            .then_some(trace)
    }

    /// Notes a read or a write of the pointer, and returns where it then points.
    fn access(
        &mut self,
        func: &Function,
        inst: Value,
        current: Option<Address>,
    ) -> Option<Address> {
        let &[value] = func.args(inst) else {
            self.addresses[inst] = current;
            self.goes_astray |= current.is_none();
            return current;
        };
        let address = self.addresses[value]?;
        self.sets.push((inst, current.is_some()));
        self.goes_astray |= address.offset > 0;
        Some(address)
    }

    /// The address that `inst` makes from another and a constant.
    fn derive(&self, func: &Function, inst: Value) -> Option<Address> {
        let (op, &[a, b]) = (func.op(inst), func.args(inst)) else { return None };
        let pair = |base, number| self.addresses[base].zip(func.as_int(number));
        let (base, number) =
            pair(a, b).or_else(|| pair(b, a).filter(|_| op.mirrored().is_some()))?;
        let align = STACK_ALIGN as i64;
        let (offset, stays_exact) = match op {
            I32Add | I64Add => (base.offset.checked_add(number)?, true),
            I32Sub | I64Sub => (base.offset.checked_sub(number)?, true),
            // LLVM's way to add where it knows the low bits.
            I32Or | I64Or if number >= 0 && (number < align || !base.is_exact) => {
                (base.offset | number, true)
            }
            I32And | I64And if number < 0 && number.unsigned_abs().is_power_of_two() => {
                (base.offset & number, number >= -align)
            }
            _ => return None,
        };
        let is_exact = base.is_exact && stays_exact;
        (-FARTHEST..FARTHEST).contains(&offset).then_some(Address { offset, is_exact })
    }
}
