//! Stack code: the form that the stages of the back end hand to each other.
//!
//! It starts as a list of steps for each block, over registers, and ends as one list for the whole
//! function, nested as wasm is.

use std::ops::Range;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

use crate::ir::{Block, Function, Op, TypeList, Value};

/// A virtual local. The function's parameters are the first ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reg(u32);
entity_impl!(Reg, "r");

/// A read or a write of a register, with the SSA value that passes through it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub reg: Reg,
    pub value: Value,
    /// Whether this write serves a block parameter rather than the readers of `value`.
    pub is_copy: bool,
}

/// The constructs that a branch can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Construct {
    Block,
    Loop,
    If,
    /// The region of this pad, in the pad's dialect.
    Try(Block),
    /// A legacy `try` that ends in `delegate`.
    Delegate,
}

/// The results of a construct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    Nothing,
    /// What this block finds on the stack.
    Arrivals(Block),
    /// The results of this call.
    Results(Value),
}

/// One wasm instruction, or a note for a later stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Get(Access),
    Set(Access),
    Tee(Access),
    Const(Value),
    Inst(Value),
    /// An operator with no counterpart in the IR: `i32.eqz` and the like.
    Plain(Op),
    Drop,

    /// Opens the construct with this number in [`Structured::scopes`].
    Open(Scope),
    Else,
    Catch {
        pad: Block,
        clause: u32,
    },
    End,
    /// Ends a `try` that passes exceptions to this pad, or to the caller.
    Delegate(PackedOption<Block>),
    /// These three carry the terminator that they are part of, for its source location.
    Br(Block, Value),
    BrIf(Block, Value),
    Return(Value),
    /// A branch out of constructs that have no label, with its depth.
    BrOut(u8),
    /// The `br_table` that ends this block.
    BrTable(Block),
    /// The `br_on_*` that ends this block, in the form that branches along this edge.
    BrOn {
        from: Block,
        edge: u8,
    },
    /// Rethrows what this pad caught.
    Rethrow(Block, Value),
    /// Whether the next branch is usually taken.
    Hint(bool),

    /// Until stackifying: a `block` or `try` that must open by this step takes its place here.
    Enclose {
        scope: Scope,
        first_use: u32,
    },
    /// Until stackifying: the operands of something that throws to this pad start here.
    Protect {
        thrower: Value,
        pad: Block,
    },
    /// Until regions are placed: starts code that throws to this pad, or to the caller.
    Guard(PackedOption<Block>, Yield),
    EndGuard,
}

/// A construct in structured code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scope(u32);
entity_impl!(Scope, "scope");

/// What a [`Scope`] is.
#[derive(Clone, Copy, Debug)]
pub struct ScopeData {
    pub construct: Construct,
    /// The block that a branch to it reaches.
    pub label: Option<Block>,
    pub yields: Yield,
    /// For a `try_table`: how many pads, from its own outward, lend it their clauses.
    pub pad_count: u32,
    /// For an `if`: the terminator that it is part of.
    pub branch: Option<Value>,
}

impl ScopeData {
    pub fn new(construct: Construct, label: Option<Block>, yields: Yield) -> ScopeData {
        ScopeData { construct, label, yields, pad_count: 1, branch: None }
    }
}

/// A block's part of [`StackCode::steps`].
#[derive(Clone, Debug, Default)]
pub struct BlockCode {
    pub steps: Range<u32>,
    /// How many of them come before the terminator's operands.
    pub exit_start: u32,
    /// The types of the values that are on the stack when the block starts.
    pub arrivals: TypeList,
}

/// Code for each block, up to and including the operands of its terminator.
#[derive(Clone, Debug, Default)]
pub struct StackCode {
    pub steps: Vec<Step>,
    pub blocks: SecondaryMap<Block, BlockCode>,
}

impl StackCode {
    #[inline]
    pub fn of(&self, block: Block) -> &[Step] {
        let Range { start, end } = self.blocks[block].steps;
        &self.steps[start as usize..end as usize]
    }
}

/// A function's code as one nested list.
#[derive(Clone, Debug, Default)]
pub struct Structured {
    pub steps: Vec<Step>,
    pub scopes: PrimaryMap<Scope, ScopeData>,
}

impl Structured {
    /// The instruction or terminator that `step` carries out, if it does more than move a value.
    pub fn cause(&self, func: &Function, step: Step) -> Option<Value> {
        match step {
            Step::Inst(inst) | Step::Return(inst) => Some(inst),
            Step::Br(_, inst) | Step::BrIf(_, inst) | Step::Rethrow(_, inst) => Some(inst),
            Step::BrTable(from) | Step::BrOn { from, .. } => Some(func[from].terminator.inst),
            Step::Open(scope) => self.scopes[scope].branch,
            _ => None,
        }
    }
}
