//! The module's blocks as one list of tokens.
//!
//! A block is read from its end. Each statement is spelled as a tree: its operator, then its
//! operands from last to first. So the list is stack code written backwards, and a pattern meets
//! every use of a value before its definition. An instruction joins the tree of its only user if it
//! can move down to there; any other operand is a `Read`, which would be a `local.get`.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::cost;
use crate::analysis::{Frequency, use_counts};
use crate::ir::{Block, Const, Effects, FuncId, Function, HeapType, Imm, Module, Op, Type, Value};
use crate::passes::{Context, ModuleContext};

/// How many instructions one with effects may move past to join its user.
const MAX_SINK: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Inst,
    Constant,
    Read,
    /// An instruction that cannot leave its function.
    Fixed,
    /// The start of a block.
    End,
}

#[derive(Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    /// Whether this is a statement, and no other token's operand.
    pub is_root: bool,
    /// That of its block.
    pub frequency: Frequency,
    /// Its size, if it is an instruction or a constant.
    pub bytes: u8,
    /// How far back the last `Read` of this value is; 0 if there is none, and at most 255.
    pub last_read: u8,
    /// How many operands it has, at most 255.
    pub arity: u8,
    /// How many operands and edge arguments name the value, at most 255.
    pub uses: u8,
    /// How many tokens its tree has.
    pub span: u32,
    /// The same for instructions, or constants, that mean the same.
    pub symbol: u32,
    pub effects: Effects,
    pub value: Value,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Symbol {
    /// With the type of the result, and the hierarchy of the first operand, which may be open.
    Inst(Op, Imm, Type, Option<HeapType>),
    Constant(Const),
}

/// The tokens of one block, its `End` included.
pub struct Stretch {
    pub func: FuncId,
    pub block: Block,
    pub tokens: Range<usize>,
}

pub struct Stream {
    pub tokens: Vec<Token>,
    /// In the order of their tokens, and so of their functions.
    pub stretches: Vec<Stretch>,
    pub symbol_count: usize,
}

impl Stream {
    pub fn of(module: &Module, cx: &ModuleContext<'_>) -> Stream {
        // Where a frame is taken depends on how its function begins.
        let bodies: Vec<_> = module.bodies().filter(|(_, func)| func.slots.is_empty()).collect();
        let spelled: Vec<_> =
            bodies.par_iter().map(|&(id, func)| spell(func, cx.of(module, id))).collect();
        let mut tokens = Vec::with_capacity(spelled.iter().map(|part| part.0.len()).sum());
        let mut stretches = Vec::new();
        let mut symbols = FxHashMap::default();
        for ((_, func), (own_tokens, own_stretches)) in bodies.into_iter().zip(spelled) {
            let base = tokens.len();
            stretches.extend(own_stretches.into_iter().map(|stretch| Stretch {
                tokens: base + stretch.tokens.start..base + stretch.tokens.end,
                ..stretch
            }));
            tokens.extend(own_tokens.into_iter().map(|token| {
                let Some(symbol) = symbol(module, func, &token) else { return token };
                let next = symbols.len() as u32;
                Token { symbol: *symbols.entry(symbol).or_insert(next), ..token }
            }));
        }
        Stream { tokens, stretches, symbol_count: symbols.len() }
    }

    /// The position in `stretches` of the block that holds this token.
    pub fn stretch_of(&self, token: usize) -> usize {
        self.stretches.partition_point(|stretch| stretch.tokens.end <= token)
    }
}

fn symbol(module: &Module, func: &Function, token: &Token) -> Option<Symbol> {
    let value = token.value;
    match token.kind {
        Kind::Constant => func.as_const(value).map(Symbol::Constant),
        Kind::Inst => {
            let first = func.args(value).first().and_then(|&arg| func.ty(arg).reference());
            let hierarchy = first.map(|ty| module.types.top(ty.heap));
            Some(Symbol::Inst(func.op(value), func.imm(value), func.ty(value), hierarchy))
        }
        _ => None,
    }
}

fn spell(func: &Function, mut cx: Context<'_>) -> (Vec<Token>, Vec<Stretch>) {
    let (module, id, frequencies) = (cx.module, cx.id, cx.frequencies(func));
    let mut speller = Speller {
        module,
        func,
        uses: use_counts(func),
        frequency: Frequency::Once,
        positions: func.value_map(None),
        last_reads: func.value_map(None),
        effects: Vec::new(),
        open: Vec::new(),
        tokens: Vec::with_capacity(2 * func.value_count()),
    };
    let mut stretches = Vec::new();
    let may_outline = |&block: &Block| {
        frequencies[block] != Frequency::InnerLoop && !func[block].insts().is_empty()
    };
    for block in func.blocks().filter(may_outline) {
        speller.frequency = frequencies[block];
        let start = speller.tokens.len();
        speller.spell_block(block);
        stretches.push(Stretch { func: id, block, tokens: start..speller.tokens.len() });
    }
    (speller.tokens, stretches)
}

struct Speller<'a> {
    module: &'a Module,
    func: &'a Function,
    uses: SecondaryMap<Value, u32>,
    /// That of the current block.
    frequency: Frequency,
    /// Where each instruction of the current block stands, until it is spelled.
    positions: SecondaryMap<Value, Option<u32>>,
    last_reads: SecondaryMap<Value, Option<u32>>,
    /// The effects of the current block's instructions. Those that are spelled count as pure.
    effects: Vec<Effects>,
    /// The tokens whose trees are unfinished, each with the number of operands still to spell.
    open: Vec<(usize, usize)>,
    tokens: Vec<Token>,
}

impl Speller<'_> {
    fn spell_block(&mut self, block: Block) {
        let func = self.func;
        let insts = func[block].insts();
        self.effects.clear();
        for (position, &inst) in (0..).zip(insts) {
            self.positions[inst] = Some(position);
            self.effects.push(self.module.effects(func, inst));
        }
        for (position, &inst) in insts.iter().enumerate().rev() {
            if self.positions[inst].is_some() {
                self.spell_statement(inst, position);
            }
        }
        self.push(Kind::End, func[block].terminator.inst);
    }

    fn spell_statement(&mut self, root: Value, root_position: usize) {
        self.open_inst(root, root_position).is_root = true;
        while let Some((token, left)) = self.open.pop() {
            let Some(index) = left.checked_sub(1) else {
                self.tokens[token].span = (self.tokens.len() - token) as u32;
                continue;
            };
            self.open.push((token, index));
            let operand = self.func.args(self.tokens[token].value)[index];
            if let Some(constant) = self.func.as_const(operand) {
                self.push(Kind::Constant, operand).bytes = cost::constant(constant) as u8;
            } else if let Some(position) = self.sinkable(operand, root_position) {
                self.open_inst(operand, position);
            } else {
                self.push(Kind::Read, operand);
                self.last_reads[operand] = Some(self.tokens.len() as u32 - 1);
            }
        }
    }

    /// Where `value` is defined, if it can move down past all that is not spelled yet.
    fn sinkable(&self, value: Value, root_position: usize) -> Option<usize> {
        let position = self.positions[value].filter(|_| self.uses[value] == 1)? as usize;
        let (own, passed) = (self.effects[position], &self.effects[position + 1..root_position]);
        let moves = own.is_pure()
            || !own.contains(Effects::PINNED)
                && passed.len() <= MAX_SINK
                && passed.iter().all(|&other| own.commutes_with(other));
        moves.then_some(position)
    }

    fn open_inst(&mut self, inst: Value, position: usize) -> &mut Token {
        let func = self.func;
        let (op, arity) = (func.op(inst), func.args(inst).len());
        // Any of its operands, or its result, could end up in a signature.
        let is_spellable = |&value: &Value| {
            let ty = func.ty(value);
            !ty.is_reference() || self.module.features.contains(ty.features())
        };
        let is_fixed = matches!(op, Op::VarGet | Op::VarSet | Op::SlotAddr | Op::Receive)
            || func.results(inst).len() > 1
            || !func.args(inst).iter().chain([&inst]).all(is_spellable);
        self.positions[inst] = None;
        self.open.push((self.tokens.len(), arity));
        let effects = std::mem::take(&mut self.effects[position]);
        let token = self.push(if is_fixed { Kind::Fixed } else { Kind::Inst }, inst);
        (token.effects, token.arity) = (effects, clamp(arity));
        token.bytes = cost::operator(op, func.imm(inst)) as u8;
        token
    }

    fn push(&mut self, kind: Kind, value: Value) -> &mut Token {
        let here = self.tokens.len();
        self.tokens.push(Token {
            kind,
            is_root: false,
            frequency: self.frequency,
            bytes: 0,
            last_read: self.last_reads[value].map_or(0, |read| clamp(here - read as usize)),
            arity: 0,
            uses: clamp(self.uses[value] as usize),
            span: 1,
            symbol: 0,
            effects: Effects::PURE,
            value,
        });
        &mut self.tokens[here]
    }
}

fn clamp(count: usize) -> u8 {
    count.try_into().unwrap_or(u8::MAX)
}
