//! What the branches and accesses that dominate an instruction have shown.
//!
//! A branch bounds the integers that it compares and orders them against each other. An access that
//! did not trap shows that its reference is not null, or that its address is in bounds, which stays
//! true because memories never shrink. Facts are pushed on the way down the dominator tree and popped
//! on the way up.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::Numbers;
use super::offsets::as_sum;
use super::place::{Place, address_mask, identity};
use crate::analysis::{Dominators, EdgeRef};
use crate::ir::{Block, Function, Imm, MemoryId, Module, Op, Terminator, Value};

/// A set of the ways in which two integers can be ordered: equal, or less or greater as signed and
/// as unsigned numbers.
type Orders = u8;

const EQUAL: Orders = 0b00001;
const LESS_S: Orders = 0b00110;
const GREATER_S: Orders = 0b11000;
const LESS_U: Orders = 0b01010;
const GREATER_U: Orders = 0b10100;
const ALL: Orders = 0b11111;

/// The same orders, seen from the other operand.
fn mirrored(orders: Orders) -> Orders {
    orders & EQUAL | (orders >> 1).reverse_bits() >> 3
}

/// An integer comparison. Null counts as zero, and any other reference as not zero.
#[derive(Clone, Copy)]
struct Test {
    left: Value,
    /// `None` is zero.
    right: Option<Value>,
    holds_for: Orders,
}

impl Test {
    #[inline]
    fn of(func: &Function, numbers: &Numbers, inst: Value) -> Option<Test> {
        use Op::*;
        let holds_for = match func.op(inst) {
            I32Eq | I64Eq | I32Eqz | I64Eqz | RefIsNull => EQUAL,
            I32Ne | I64Ne => ALL & !EQUAL,
            I32LtS | I64LtS => LESS_S,
            I32LtU | I64LtU => LESS_U,
            I32GtS | I64GtS => GREATER_S,
            I32GtU | I64GtU => GREATER_U,
            I32LeS | I64LeS => LESS_S | EQUAL,
            I32LeU | I64LeU => LESS_U | EQUAL,
            I32GeS | I64GeS => GREATER_S | EQUAL,
            I32GeU | I64GeU => GREATER_U | EQUAL,
            _ => return None,
        };
        let args = func.args(inst);
        let right = args.get(1).map(|&right| numbers.of(right));
        Some(Test { left: identity(func, numbers, args[0]), right, holds_for })
    }

    fn is_not_zero(left: Value) -> Test {
        Test { left, right: None, holds_for: ALL & !EQUAL }
    }

    fn expecting(self, holds: bool) -> Test {
        if holds { self } else { Test { holds_for: ALL & !self.holds_for, ..self } }
    }
}

/// Inclusive bounds on an integer. An `i32` is sign-extended, which keeps both of its orders.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Range {
    signed: (i64, i64),
    unsigned: (u64, u64),
}

impl Range {
    const FULL: Range = Range { signed: (i64::MIN, i64::MAX), unsigned: (0, u64::MAX) };

    fn exactly(number: i64) -> Range {
        Range { signed: (number, number), unsigned: (number as u64, number as u64) }
    }

    fn as_exact(self) -> Option<i64> {
        (self.signed.0 == self.signed.1).then_some(self.signed.0)
    }

    /// How a number in this range can be ordered against one in `other`.
    fn orders(self, other: Range) -> Orders {
        let unless = |possible: bool, orders: Orders| if possible { ALL } else { !orders };
        let (s, t, u, v) = (self.signed, other.signed, self.unsigned, other.unsigned);
        unless(s.0 < t.1, LESS_S)
            & unless(s.1 > t.0, GREATER_S)
            & unless(u.0 < v.1, LESS_U)
            & unless(u.1 > v.0, GREATER_U)
            & unless(s.0 <= t.1 && t.0 <= s.1 && u.0 <= v.1 && v.0 <= u.1, EQUAL)
            & ALL
    }

    /// The part of this range that stands in one of `orders` to some number in `other`.
    fn narrowed(self, orders: Orders, other: Range) -> Range {
        let Range { signed: mut s, unsigned: mut u } = self;
        let is_strict = orders & EQUAL == 0;
        if orders & GREATER_S == 0 {
            s.1 = s.1.min(other.signed.1.saturating_sub(is_strict.into()));
        }
        if orders & LESS_S == 0 {
            s.0 = s.0.max(other.signed.0.saturating_add(is_strict.into()));
        }
        if orders & GREATER_U == 0 {
            u.1 = u.1.min(other.unsigned.1.saturating_sub(is_strict.into()));
        }
        if orders & LESS_U == 0 {
            u.0 = u.0.max(other.unsigned.0.saturating_add(is_strict.into()));
        }
        if is_strict && let Some(hole) = other.as_exact() {
            s = (
                s.0.saturating_add((s.0 == hole).into()),
                s.1.saturating_sub((s.1 == hole).into()),
            );
            let hole = hole as u64;
            u = (
                u.0.saturating_add((u.0 == hole).into()),
                u.1.saturating_sub((u.1 == hole).into()),
            );
        }
        // Among numbers of one sign, the two orders agree.
        if (s.0 < 0) == (s.1 < 0) {
            u = (u.0.max(s.0 as u64), u.1.min(s.1 as u64));
        }
        if ((u.0 as i64) < 0) == ((u.1 as i64) < 0) {
            s = (s.0.max(u.0 as i64), s.1.min(u.1 as i64));
        }
        Range { signed: s, unsigned: u }
    }
}

/// How many bytes from an address are in the bounds of a memory.
#[derive(Clone, Copy)]
struct Extent(MemoryId, u32);

/// What to restore on leaving a block's subtree.
enum Undo {
    Range(Value, u32),
    Orders((Value, Value), Orders),
    Extent(Value, Extent),
}

pub(super) struct Facts {
    /// Indices into `range_stack`, whose first entry is the full range.
    ranges: SecondaryMap<Value, u32>,
    range_stack: Vec<Range>,
    /// For pairs of values, the lower first.
    orders: FxHashMap<(Value, Value), Orders>,
    extents: SecondaryMap<Value, Extent>,
    undo: Vec<Undo>,
    /// The current block's dominators, each with the length of `undo` before it.
    scopes: Vec<(Block, usize)>,
}

/// How far into `and`, `or` and `eqz` a condition is taken apart.
const CONDITION_DEPTH: u32 = 3;

impl Facts {
    pub fn new(func: &Function) -> Facts {
        Facts {
            ranges: func.value_map(0),
            range_stack: vec![Range::FULL],
            orders: FxHashMap::default(),
            extents: func.value_map(Extent(MemoryId::from_u32(0), 0)),
            undo: Vec::new(),
            scopes: Vec::new(),
        }
    }

    /// Starts the next block in preorder, forgetting what does not hold there.
    pub fn enter(&mut self, block: Block, dominators: &Dominators) {
        let mut keep = self.undo.len();
        while let Some((_, mark)) =
            self.scopes.pop_if(|scope| Some(scope.0) != dominators.parent(block))
        {
            keep = mark;
        }
        for undo in self.undo.drain(keep..).rev() {
            match undo {
                Undo::Range(value, index) => {
                    self.ranges[value] = index;
                    self.range_stack.pop();
                }
                Undo::Orders(pair, orders) => _ = self.orders.insert(pair, orders),
                Undo::Extent(address, extent) => self.extents[address] = extent,
            }
        }
        self.scopes.push((block, keep));
    }

    /// Learns from the only edge into the current block.
    pub fn assume_edge(&mut self, func: &Function, numbers: &Numbers, edge: EdgeRef) {
        let inst = func[edge.from].terminator.inst;
        match (func.op(inst), func.args(inst)) {
            (Op::BrIf, &[condition]) => {
                self.assume_truth(func, numbers, condition, edge.index == 0, CONDITION_DEPTH)
            }
            (Op::BrOnNull, &[input]) => {
                self.assume(
                    func,
                    Test::is_not_zero(identity(func, numbers, input)).expecting(edge.index == 1),
                );
            }
            _ => {}
        }
    }

    /// Learns from `inst` not having trapped.
    pub fn assume_finished(&mut self, func: &Function, numbers: &Numbers, inst: Value) {
        if func.op(inst).dereferenced(func.args(inst).len()).next() == Some(0) {
            self.assume(func, Test::is_not_zero(identity(func, numbers, func.args(inst)[0])));
        }
    }

    fn assume_truth(
        &mut self,
        func: &Function,
        numbers: &Numbers,
        value: Value,
        holds: bool,
        depth: u32,
    ) {
        let value = numbers.of(value);
        self.assume(func, Test::is_not_zero(value).expecting(holds));
        let Some(depth) = depth.checked_sub(1) else { return };
        match (func.op(value), holds) {
            (Op::I32Eqz, _) => self.assume_truth(func, numbers, func.args(value)[0], !holds, depth),
            (Op::I32And, true) | (Op::I32Or, false) => {
                func.args(value)
                    .iter()
                    .for_each(|&part| self.assume_truth(func, numbers, part, holds, depth));
            }
            _ => {
                if let Some(test) = Test::of(func, numbers, value) {
                    self.assume(func, test.expecting(holds));
                }
            }
        }
    }

    fn assume(&mut self, func: &Function, Test { left, right, mut holds_for }: Test) {
        if let Some((pair, is_mirrored)) = variable_pair(func, left, right) {
            let orient = |orders| if is_mirrored { mirrored(orders) } else { orders };
            let known = self.orders.entry(pair).or_insert(ALL);
            self.undo.push(Undo::Orders(pair, *known));
            *known &= orient(holds_for);
            holds_for = orient(*known);
        }
        let (left_range, right_range) = (self.range(func, Some(left)), self.range(func, right));
        self.bound(func, left, left_range.narrowed(holds_for, right_range));
        if let Some(right) = right {
            self.bound(func, right, right_range.narrowed(mirrored(holds_for), left_range));
        }
    }

    fn bound(&mut self, func: &Function, value: Value, range: Range) {
        let old = self.ranges[value];
        if func.op(value) != Op::Const && range != self.range_stack[old as usize] {
            self.undo.push(Undo::Range(value, old));
            self.ranges[value] = self.range_stack.len() as u32;
            self.range_stack.push(range);
        }
    }

    fn range(&self, func: &Function, value: Option<Value>) -> Range {
        let Some(value) = value else { return Range::exactly(0) };
        func.as_int(value).map_or(self.range_stack[self.ranges[value] as usize], Range::exactly)
    }

    fn decide(&self, func: &Function, Test { left, right, holds_for }: Test) -> Option<bool> {
        let mut possible = self.range(func, Some(left)).orders(self.range(func, right));
        if right == Some(left) {
            possible = EQUAL;
        } else if let Some((pair, is_mirrored)) = variable_pair(func, left, right)
            && let Some(&known) = self.orders.get(&pair)
        {
            possible &= if is_mirrored { mirrored(known) } else { known };
        }
        let can_hold = possible & holds_for != 0;
        (!can_hold || possible & !holds_for == 0).then_some(can_hold)
    }

    /// The result of `inst`, if it is a comparison whose result is known.
    #[inline]
    pub fn outcome(&self, func: &Function, numbers: &Numbers, inst: Value) -> Option<bool> {
        self.decide(func, Test::of(func, numbers, inst)?)
    }

    /// Whether a condition is true, if that is known.
    pub fn truth(&self, func: &Function, numbers: &Numbers, condition: Value) -> Option<bool> {
        let condition = numbers.of(condition);
        self.decide(func, Test::is_not_zero(condition))
            .or_else(|| self.outcome(func, numbers, condition))
    }

    /// The edge that a `br_if` or a `br_table` is known to take.
    pub fn edge_taken(
        &self,
        func: &Function,
        numbers: &Numbers,
        terminator: &Terminator,
    ) -> Option<usize> {
        match (func.op(terminator.inst), func.args(terminator.inst)) {
            (Op::BrIf, &[condition]) => {
                self.truth(func, numbers, condition).map(|holds| usize::from(!holds))
            }
            (Op::BrTable, &[index]) => {
                let (least, most) = self.range(func, Some(numbers.of(index))).unsigned;
                let default = terminator.table().len() as u64 - 1;
                let entry = least.min(default);
                (entry == most.min(default)).then(|| terminator.table()[entry as usize] as usize)
            }
            _ => None,
        }
    }

    fn extent(&self, address: Value, memory: MemoryId) -> u64 {
        let Extent(known_in, bytes) = self.extents[address];
        if known_in == memory { bytes.into() } else { 0 }
    }

    /// Learns that `bytes` from `address` are in bounds. Returns whether that was known.
    fn extend(&mut self, address: Value, memory: MemoryId, bytes: u64) -> bool {
        let was_known = bytes <= self.extent(address, memory);
        if !was_known && let Ok(bytes) = u32::try_from(bytes) {
            self.undo.push(Undo::Extent(address, self.extents[address]));
            self.extents[address] = Extent(memory, bytes);
        }
        was_known
    }

    /// `address` as a value number plus a constant, if that sum cannot wrap around.
    pub fn exact_sum(
        &self,
        module: &Module,
        func: &Function,
        numbers: &Numbers,
        address: Value,
        memory: MemoryId,
    ) -> Option<(Value, u64)> {
        let (base, added) = as_sum(func, address)?;
        let base = numbers.of(base);
        let extent = Some(self.extent(base, memory)).filter(|&bytes| bytes > 0)?;
        // The addresses above the memory's maximum size are room to spare.
        let (declared, highest) = (&module.memories[memory], address_mask(module, memory));
        let page = 1 << declared.page_size_log2.unwrap_or(16);
        let most = declared.limits.max.map_or(u64::MAX, |pages| pages.saturating_mul(page));
        (added < extent.saturating_add(highest.saturating_sub(most))).then_some((base, added))
    }

    /// Learns from an access to `place`. Returns whether it was already known not to trap.
    #[inline]
    pub fn note_access(
        &mut self,
        module: &Module,
        func: &Function,
        numbers: &Numbers,
        inst: Value,
        place: Place,
    ) -> bool {
        match (place, func.imm(inst)) {
            (Place::Bytes { size, .. }, Imm::MemArg(arg)) => {
                let end = arg.offset.saturating_add(size.into());
                let address = numbers.of(func.args(inst)[0]);
                let mut was_known = self.extend(address, arg.memory, end);
                if let Some(constant) = func.as_int(address) {
                    let memory = &module.memories[arg.memory];
                    let start = constant as u64 & address_mask(module, arg.memory);
                    let least_size =
                        u128::from(memory.limits.min) << memory.page_size_log2.unwrap_or(16);
                    was_known |= u128::from(start) + u128::from(end) <= least_size;
                } else if let Some((base, added)) =
                    self.exact_sum(module, func, numbers, address, arg.memory)
                {
                    was_known |= self.extend(base, arg.memory, end.saturating_add(added));
                }
                was_known
            }
            (Place::Field { object, .. }, _) => {
                let is_not_null = Test::is_not_zero(object);
                let was_known = func.ty(func.args(inst)[0]).is_non_null()
                    || self.decide(func, is_not_null) == Some(true);
                self.assume(func, is_not_null);
                was_known
            }
            (Place::Global(_), _) => true,
            _ => {
                self.assume_finished(func, numbers, inst);
                false
            }
        }
    }
}

/// The key of two values that are not constants, and whether it has them the other way round.
fn variable_pair(
    func: &Function,
    left: Value,
    right: Option<Value>,
) -> Option<((Value, Value), bool)> {
    let right = right.filter(|&right| func.op(right) != Op::Const && func.op(left) != Op::Const)?;
    Some(((left.min(right), left.max(right)), left > right))
}
