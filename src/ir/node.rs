//! The 16 bytes that hold a value's definition, and the pools for what does not fit.

use super::{FuncId, GlobalId, Imm, MemArg, MemoryId, Op, TypeId, Value, Var};

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub op: Op,
    /// Up to two operands are inline. With more, `args` is a start and a length in the pool.
    arg_count: u8,
    imm_tag: u8,
    args: [Value; 2],
    imm: u32,
}

const _: () = assert!(size_of::<Node>() == 16);

const POOLED_ARGS: u8 = 3;

// The common immediates are inline.
const NONE: u8 = 0;
const INDEX: u8 = 1;
const VAR: u8 = 2;
const POOLED: u8 = 3;
const FUNC: u8 = 4;
const GLOBAL: u8 = 5;
const TYPE: u8 = 6;
/// This and the tags above it: an offset into memory 0, with the alignment added to the tag.
const ACCESS: u8 = 7;

#[derive(Clone, Debug, Default)]
pub(super) struct Pools {
    args: Vec<Value>,
    imms: Vec<Imm>,
}

impl Node {
    #[inline]
    pub fn new(op: Op, args: &[Value], imm: Imm, pools: &mut Pools) -> Node {
        let unused = Value::from_u32(0);
        let (arg_count, args) = match *args {
            [] => (0, [unused; 2]),
            [a] => (1, [a, unused]),
            [a, b] => (2, [a, b]),
            _ => {
                let place = [pools.args.len(), args.len()].map(|n| Value::from_u32(n as u32));
                pools.args.extend_from_slice(args);
                (POOLED_ARGS, place)
            }
        };
        let mut node = Node { op, arg_count, imm_tag: NONE, args, imm: 0 };
        node.set_imm(imm, pools);
        node
    }

    /// The same definition, for a function with other pools.
    #[inline]
    pub fn copy(&self, from: &Pools, to: &mut Pools) -> Node {
        match (self.arg_count, self.imm_tag) {
            (POOLED_ARGS, _) | (_, POOLED) => {
                Node::new(self.op, self.args(from), self.imm(from), to)
            }
            _ => *self,
        }
    }

    #[inline]
    pub fn set_imm(&mut self, imm: Imm, pools: &mut Pools) {
        (self.imm_tag, self.imm) = match imm {
            Imm::None => (NONE, 0),
            Imm::Index(index) => (INDEX, index),
            Imm::Var(var) => (VAR, var.as_u32()),
            Imm::Func(func) => (FUNC, func.as_u32()),
            Imm::Global(global) => (GLOBAL, global.as_u32()),
            Imm::Type(ty) => (TYPE, ty.as_u32()),
            Imm::MemArg(MemArg { memory, offset, align_log2: align @ 0..64 })
                if memory.as_u32() == 0 && offset <= u64::from(u32::MAX) =>
            {
                (ACCESS + align, offset as u32)
            }
            _ => {
                pools.imms.push(imm);
                (POOLED, pools.imms.len() as u32 - 1)
            }
        };
    }

    #[inline]
    pub fn imm(&self, pools: &Pools) -> Imm {
        match self.imm_tag {
            NONE => Imm::None,
            POOLED => pools.imms[self.imm as usize],
            INDEX => Imm::Index(self.imm),
            VAR => Imm::Var(Var::from_u32(self.imm)),
            FUNC => Imm::Func(FuncId::from_u32(self.imm)),
            GLOBAL => Imm::Global(GlobalId::from_u32(self.imm)),
            TYPE => Imm::Type(TypeId::from_u32(self.imm)),
            tag => Imm::MemArg(MemArg {
                memory: MemoryId::from_u32(0),
                offset: self.imm.into(),
                align_log2: tag - ACCESS,
            }),
        }
    }

    /// Whether the immediate may name an entity of the module, other than as a plain access does.
    #[inline]
    pub fn may_name_more(&self) -> bool {
        matches!(self.imm_tag, POOLED..=TYPE)
    }

    /// Whether it is plain that the immediate names memory 0 alone.
    #[inline]
    pub fn names_first_memory(&self) -> bool {
        self.imm_tag >= ACCESS
    }

    /// The payload of an [`Imm::Index`], without building the enum.
    #[inline]
    pub fn index(&self) -> usize {
        self.imm as usize
    }

    #[inline]
    fn pooled_range(&self) -> std::ops::Range<usize> {
        let [start, len] = self.args.map(|n| n.as_u32() as usize);
        start..start + len
    }

    #[inline]
    pub fn args<'a>(&'a self, pools: &'a Pools) -> &'a [Value] {
        match self.arg_count {
            count @ ..POOLED_ARGS => &self.args[..count as usize],
            _ => &pools.args[self.pooled_range()],
        }
    }

    /// See [`Function::for_each_place`](super::Function::for_each_place).
    #[inline]
    pub fn for_each_place(&self, pools: &Pools, mut visit: impl FnMut(Value, bool)) {
        if self.arg_count == POOLED_ARGS {
            return self.args(pools).iter().for_each(|&arg| visit(arg, true));
        }
        visit(self.args[0], self.arg_count > 0);
        visit(self.args[1], self.arg_count > 1);
    }

    /// See [`Function::has_operand`](super::Function::has_operand).
    #[inline]
    pub fn has_operand(&self, pools: &Pools, test: impl Fn(Value) -> bool) -> bool {
        let mut found = false;
        self.for_each_place(pools, |value, is_operand| found |= is_operand & test(value));
        found
    }

    #[inline]
    pub fn args_mut<'a>(&'a mut self, pools: &'a mut Pools) -> &'a mut [Value] {
        match self.arg_count {
            count @ ..POOLED_ARGS => &mut self.args[..count as usize],
            _ => &mut pools.args[self.pooled_range()],
        }
    }
}
