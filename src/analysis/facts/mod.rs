//! What is known of each value at the current point of a walk down the dominator tree: the bits and
//! ranges of an integer, its order against others, how far it can be read from as an address, and the
//! best type of a reference.
//!
//! Facts come from two sides. A definition gives facts that hold wherever the value exists. A branch,
//! or an access that did not trap, narrows them for the code that it dominates; that is undone on
//! the way back up, as in Go's `prove`. A pass may interleave the walk with rewrites that keep values
//! the same, and reports only what it cares about: `gvn` no definitions, the peepholes no accesses. Linear.

mod casts;
mod clues;
mod ints;
mod orders;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHashMap;

pub use self::casts::CastOutcome;
pub use self::clues::{Clue, clues};
pub use self::ints::{IntFacts, fill_down, sign_extend, width, zero_extend};
pub use self::orders::Orders;
use super::{Cfg, Dominators, EdgeRef, objects};
use crate::ir::{Block, Const, Function, MemoryId, Module, Op, RefType, Terminator};
use crate::ir::{HeapType, Type, Value};

/// How many operators deep a condition, or the argument of a back edge, is examined.
const LOOK_DEPTH: u32 = 3;

/// How many casts are looked through to find the reference behind them.
const MOST_CASTS: usize = 8;

const ZERO: IntFacts = IntFacts::exactly(0);

/// For each redundant value, the constant or dominating value that it equals: its *number*.
#[derive(Default)]
pub struct Numbers(SecondaryMap<Value, PackedOption<Value>>);

impl Numbers {
    #[inline]
    pub fn of(&self, value: Value) -> Value {
        self.0[value].expand().unwrap_or(value)
    }

    pub fn set(&mut self, value: Value, number: Value) {
        self.0[value] = number.into();
    }

    /// The number of a reference before the checks that gave back what they were given.
    pub fn identity(&self, func: &Function, reference: Value) -> Value {
        let input = |&value: &Value| func.op(value).is_check().then(|| self.of(func.arg(value, 0)));
        let chain = std::iter::successors(Some(self.of(reference)), input);
        chain.take(MOST_CASTS).last().unwrap_or(reference)
    }
}

/// What to restore when a fact stops holding.
enum Undo {
    Int(Value, u32),
    Reference(Value, Type),
    Orders((Value, Value), Orders),
    Extent(Value, Option<(MemoryId, u32)>),
}

/// Facts about the values of one function, filed under their numbers.
pub struct Facts<'a> {
    module: &'a Module,
    pub numbers: Numbers,
    /// One more than a position in `int_pool`, or 0. Most values have no facts, so this stays small.
    ints: SecondaryMap<Value, u32>,
    int_pool: Vec<IntFacts>,
    references: SecondaryMap<Value, Type>,
    /// For pairs of values other than constants, the lower first.
    orders: FxHashMap<(Value, Value), Orders>,
    /// How many bytes from an address are in the bounds of a memory, which never shrinks.
    extents: SecondaryMap<Value, Option<(MemoryId, u32)>>,
    undo: Vec<Undo>,
    /// The current block's dominators, each with the length of `undo` before it.
    scopes: Vec<(Block, usize)>,
}

#[inline]
pub fn is_int(ty: Type) -> bool {
    ty == Type::I32 || ty == Type::I64
}

impl<'a> Facts<'a> {
    /// A table in which only constants are known.
    pub fn new(module: &'a Module, func: &Function) -> Facts<'a> {
        Facts {
            module,
            numbers: Numbers::default(),
            ints: func.value_map(0),
            int_pool: Vec::with_capacity(func.value_count() / 2),
            references: SecondaryMap::with_default(Type::NONE),
            orders: FxHashMap::default(),
            extents: SecondaryMap::new(),
            undo: Vec::with_capacity(func.block_count()),
            scopes: Vec::with_capacity(func.block_count()),
        }
    }

    /// What is known of an integer.
    #[inline]
    pub fn int(&self, func: &Function, value: Value) -> IntFacts {
        let value = self.numbers.of(value);
        match self.ints[value].checked_sub(1) {
            Some(position) => self.int_pool[position as usize],
            None => func
                .as_int(value)
                .map_or(IntFacts::signed(width(func.ty(value))), IntFacts::exactly),
        }
    }

    /// The narrowest type that a reference is known to have. Its users may need the declared one.
    pub fn reference(&self, func: &Function, value: Value) -> RefType {
        let declared = func.ty(value).reference().expect("the value is a reference");
        match func.as_const(value) {
            Some(Const::Null(heap)) => self.module.types.bottom(heap).nullable(),
            _ => self.references[value].reference().unwrap_or(declared),
        }
    }

    /// Whether a reference is null, if that is known.
    pub fn is_null(&self, func: &Function, value: Value) -> Option<bool> {
        [value, self.numbers.identity(func, value)].into_iter().find_map(|value| {
            let known = self.reference(func, value);
            (!known.nullable || known.heap.is_bottom()).then_some(known.nullable)
        })
    }

    /// Whether a condition is other than zero, if that is known.
    pub fn truth(&self, func: &Function, condition: Value) -> Option<bool> {
        let condition = self.numbers.of(condition);
        let known = self.int(func, condition).truth();
        known.or_else(|| self.outcome(func, func.op(condition), func.args(condition)))
    }

    /// The result of `op` on these operands, if it is a test whose result is known.
    #[inline]
    pub fn outcome(&self, func: &Function, op: Op, args: &[Value]) -> Option<bool> {
        if op == Op::RefIsNull {
            return self.is_null(func, args[0]);
        }
        let accepted = Orders::accepted_by(op)?;
        let right = args.get(1).map_or(ZERO, |&right| self.int(func, right));
        let mut possible = Orders::between(self.int(func, args[0]), right);
        if let [left, right] = *args {
            possible = possible & self.relation(self.numbers.of(left), self.numbers.of(right));
        }
        possible.decide(accepted)
    }

    fn relation(&self, left: Value, right: Value) -> Orders {
        match self.orders.get(&(left.min(right), left.max(right))) {
            _ if left == right => Orders::EQUAL,
            Some(known) if left > right => known.mirrored(),
            known => known.copied().unwrap_or(Orders::ALL),
        }
    }

    /// How many bytes from `address` are known to lie in `memory`.
    pub fn extent(&self, address: Value, memory: MemoryId) -> u64 {
        self.extents[address].filter(|known| known.0 == memory).map_or(0, |known| known.1.into())
    }

    /// Starts the next block in the preorder of the dominator tree: forgets what does not hold there,
    /// and learns from the edge to it, if there is just one.
    #[inline]
    pub fn enter(&mut self, func: &Function, cfg: &Cfg, dominators: &Dominators, block: Block) {
        let mut mark = self.undo.len();
        while let Some(left) = self.scopes.pop_if(|scope| Some(scope.0) != dominators.parent(block))
        {
            mark = left.1;
        }
        self.undo_to(mark);
        self.scopes.push((block, mark));
        if let [edge] = *cfg.incoming(block) {
            self.assume_edge(func, edge);
        }
    }

    /// Forgets all but the first `mark` assumptions. At 0, only what definitions give is known.
    #[inline]
    pub fn undo_to(&mut self, mark: usize) {
        for undo in self.undo.drain(mark..).rev() {
            match undo {
                Undo::Int(value, position) => self.ints[value] = position,
                Undo::Reference(value, ty) => self.references[value] = ty,
                Undo::Orders(pair, orders) => _ = self.orders.insert(pair, orders),
                Undo::Extent(address, extent) => self.extents[address] = extent,
            }
        }
    }

    /// Learns from `edge` having been taken.
    pub fn assume_edge(&mut self, func: &Function, edge: EdgeRef) {
        for (value, clue) in clues(func, edge, |value| self.numbers.of(value)) {
            match clue {
                Clue::Outcome(holds) => {
                    self.narrow(func, value, Some(IntFacts::exactly(holds.into())));
                }
                Clue::Ordered(orders, other) => self.assume_orders(func, value, other, orders),
                Clue::Cleared(mask) => {
                    self.narrow(func, value, self.int(func, value).without_bits(mask));
                }
                Clue::Null(is_null) => self.assume_null(func, value, is_null),
            }
        }
    }

    /// Learns from `inst` not having trapped.
    #[inline]
    pub fn assume_finished(&mut self, func: &Function, inst: Value) {
        for index in func.op(inst).dereferenced(func.args(inst).len()) {
            self.assume_null(func, func.arg(inst, index), false);
        }
    }

    /// Learns that `bytes` from `address` are in bounds. Returns whether that was known.
    pub fn assume_extent(&mut self, address: Value, memory: MemoryId, bytes: u64) -> bool {
        let was_known = bytes <= self.extent(address, memory);
        if !was_known && let Ok(bytes) = u32::try_from(bytes) {
            self.undo.push(Undo::Extent(address, self.extents[address].replace((memory, bytes))));
        }
        was_known
    }

    /// Learns how `left` is ordered against `right`, or else against zero.
    fn assume_orders(
        &mut self,
        func: &Function,
        left: Value,
        right: Option<Value>,
        mut orders: Orders,
    ) {
        let (bits, own) = (width(func.ty(left)), self.int(func, left));
        let other = right.map_or(ZERO, |right| self.int(func, right));
        if let Some(right) = right.filter(|&right| func.op(right) != Op::Const) {
            orders = orders & self.relation(left, right);
            let pair = (left.min(right), left.max(right));
            let old =
                self.orders.insert(pair, if left > right { orders.mirrored() } else { orders });
            self.undo.push(Undo::Orders(pair, old.unwrap_or(Orders::ALL)));
            self.narrow(func, right, orders.mirrored().narrow(other, own, bits));
        }
        self.narrow(func, left, orders.narrow(own, other, bits));
    }

    /// Facts that contradict each other show that the code never runs, and either will do there.
    fn narrow(&mut self, func: &Function, value: Value, facts: Option<IntFacts>) {
        if let Some(facts) = facts.filter(|_| func.op(value) != Op::Const) {
            self.undo.push(Undo::Int(value, self.ints[value]));
            self.set_int(value, facts);
        }
    }

    fn assume_null(&mut self, func: &Function, value: Value, is_null: bool) {
        if self.is_null(func, value).is_none() {
            let value = self.numbers.identity(func, value);
            let heap = self.reference(func, value).heap;
            let ty =
                if is_null { self.module.types.bottom(heap).nullable() } else { heap.non_null() };
            self.undo.push(Undo::Reference(value, self.references[value]));
            self.references[value] = ty.into();
        }
    }

    #[inline]
    fn set_int(&mut self, value: Value, facts: IntFacts) {
        self.int_pool.push(facts);
        self.ints[value] = self.int_pool.len() as u32;
    }

    /// Works out the facts of an instruction from those of its operands. Returns the integer that
    /// it is certain to give, if there is one.
    #[inline]
    pub fn define(&mut self, func: &Function, inst: Value) -> Option<i64> {
        let (ty, op, args) = (func.ty(inst), func.op(inst), func.args(inst));
        if is_int(ty) {
            let facts = match op.is_boolean() {
                true => Some(IntFacts::of_test(self.outcome(func, op, args))),
                false => transfer(self.module, func, inst, |index| self.int(func, args[index])),
            };
            // The instruction may have been rewritten to give another value.
            self.ints[inst] = 0;
            self.set_int(inst, facts?);
            return facts?.constant();
        }
        let (declared, input) =
            (ty.reference()?, |index| self.reference(func, func.arg(inst, index)));
        let derived = match op {
            _ if op.is_check() => input(0),
            Op::AnyConvertExtern | Op::ExternConvertAny => {
                RefType { nullable: input(0).nullable, ..declared }
            }
            Op::Select => self.join(input(0), input(1)),
            _ => HeapType::Exact(objects::exact_type(self.module, func, inst)?).non_null(),
        };
        self.references[inst] = self.module.types.meet(declared, derived).into();
        None
    }

    /// Works out the facts of what `block` gets from its predecessors: its parameters, and the
    /// reference that a `br_on_*` delivers.
    #[inline]
    pub fn define_inputs(&mut self, func: &Function, cfg: &Cfg, block: Block) {
        let incoming = cfg.incoming(block);
        let Some(first) = incoming.first() else { return };
        for (index, &param) in func[block].params.iter().enumerate() {
            let argument = |edge: &EdgeRef| edge.argument(func, index);
            if is_int(func.ty(param)) {
                let [forward, back] =
                    cfg.forward_and_back(block).map(|edges| edges.iter().map(&argument));
                self.merge_ints(func, param, forward, back);
            } else if func.ty(param).is_reference() {
                let others = incoming.iter().map(argument).filter(|&arg| arg != param);
                let joined =
                    others.map(|arg| self.reference(func, arg)).reduce(|a, b| self.join(a, b));
                self.references[param] = joined.map_or(Type::NONE, Type::from);
            }
        }
        let branch = func[first.from].terminator.inst;
        if matches!(func.op(branch), Op::BrOnNull | Op::BrOnCast | Op::BrOnCastDescEq)
            && let Some(receive) = func.receive(block)
        {
            let [tested, declared] =
                [func.arg(branch, 0), receive].map(|value| self.reference(func, value));
            self.references[receive] = self.module.types.meet(declared, tested).into();
        }
    }

    /// A back edge comes from code that the walk has not reached, so its argument is judged by a
    /// bounded look, under an assumption about the parameter that the look must confirm.
    fn merge_ints(
        &mut self,
        func: &Function,
        param: Value,
        forward: impl Iterator<Item = Value>,
        back: impl Iterator<Item = Value> + Clone,
    ) {
        let unknown = IntFacts::signed(width(func.ty(param)));
        let widen = |so_far: IntFacts, next| Some(so_far.join(next)).filter(|&all| all != unknown);
        let mut entering = forward.map(|arg| self.int(func, arg));
        let Some(mut assumed) = entering.next().and_then(|first| entering.try_fold(first, widen))
        else {
            return;
        };
        // The entry values, then what one round adds to them, then no assumption at all.
        for round in 0..3 {
            self.set_int(param, if round < 2 { assumed } else { unknown });
            let mut around = back.clone().map(|arg| self.look(func, arg, LOOK_DEPTH));
            let found = around.try_fold(assumed, widen).unwrap_or(unknown);
            if found == assumed || found == unknown || round == 2 {
                return *self.int_pool.last_mut().expect("it was just set") = found;
            }
            assumed = found;
        }
    }

    /// The facts of a value that may not have been defined yet.
    fn look(&self, func: &Function, value: Value, depth: u32) -> IntFacts {
        let operand = |index| self.look(func, func.arg(value, index), depth - 1);
        let is_open = depth > 0 && self.ints[value] == 0;
        let derived = is_open.then(|| transfer(self.module, func, value, operand)).flatten();
        derived.unwrap_or_else(|| self.int(func, value))
    }

    fn join(&self, a: RefType, b: RefType) -> RefType {
        let joined = self.module.types.join(a.into(), b.into()).and_then(Type::reference);
        joined.expect("values that merge are of one hierarchy")
    }
}

/// What holds of the integer that `inst` gives, if these facts hold of its operands.
#[inline]
pub fn transfer(
    module: &Module,
    func: &Function,
    inst: Value,
    operand: impl Fn(usize) -> IntFacts,
) -> Option<IntFacts> {
    let packed = || module.packed_bits(func.imm(inst));
    match func.op(inst) {
        Op::StructGetS | Op::ArrayGetS => packed().map(IntFacts::signed),
        Op::StructGetU | Op::ArrayGetU => packed().map(IntFacts::unsigned),
        op => IntFacts::of(op, width(func.ty(inst)), operand),
    }
}

/// What the few operators that an integer is computed by show of it, wherever it is used.
pub fn evident(module: &Module, func: &Function, value: Value) -> IntFacts {
    fn look(module: &Module, func: &Function, value: Value, depth: u32) -> IntFacts {
        let operand = |index| look(module, func, func.arg(value, index), depth - 1);
        let found = match func.as_int(value) {
            Some(number) => Some(IntFacts::exactly(number)),
            None if func.op(value).is_boolean() => Some(IntFacts::of_test(None)),
            None if depth > 0 => transfer(module, func, value, operand),
            None => None,
        };
        found.unwrap_or_else(|| IntFacts::signed(width(func.ty(value))))
    }
    look(module, func, value, LOOK_DEPTH)
}

/// The edge that a `br_if` or a `br_table` takes, if what is known of its operand decides that.
pub fn edge_taken(terminator: &Terminator, operand: IntFacts) -> Option<usize> {
    let Some(default) = terminator.table().len().checked_sub(1) else {
        return operand.truth().map(|holds| usize::from(!holds));
    };
    let [first, last] = [operand.umin, operand.umax].map(|index| index.min(default as u64));
    (first == last).then(|| terminator.table()[first as usize] as usize)
}
