//! Encodes one function's structured code.

use cranelift_entity::SecondaryMap;
use wasm_encoder::{BlockType, Encode};

use super::names::LocalNames;
use super::types::TypeIndices;
use crate::ir::{
    Block, Const, FuncId, Function, HeapType, Imm, MemArg, Module, Op, Type, TypeList, Value,
};
use crate::lower::Finished;
use crate::lower::code::{Construct, Reg, ScopeData, Step, Yield};
use crate::lower::colour::{Colouring, Range};
use crate::lower::storage::spellable;

/// A body without its size prefix, and what the rest of the module must know about it.
#[derive(Default)]
pub struct Body {
    /// The declarations of the locals.
    pub locals: Vec<u8>,
    /// The instructions.
    pub bytes: Vec<u8>,
    pub colouring: Colouring,
    /// Where in `bytes` each step starts, if that was asked for.
    pub offsets: Vec<u32>,
    pub local_names: LocalNames,
    /// Offsets in `bytes`, each with a source offset.
    pub positions: Vec<(u32, u32)>,
    /// Offsets in `bytes` of branches, each with whether it is usually taken.
    pub hints: Vec<(u32, bool)>,
    /// Offsets in `bytes` of function indices, each with its function.
    pub funcs: Vec<(u32, FuncId)>,
    pub referenced_funcs: Vec<FuncId>,
    pub names_data: bool,
}

impl Body {
    pub fn size(&self) -> usize {
        self.locals.len() + self.bytes.len()
    }
}

/// Encodes the declarations of locals with these types.
pub fn declare(module: &Module, types: &TypeIndices, locals: &[Type]) -> Vec<u8> {
    let mut sink = Sink { module, types, bytes: Vec::new() };
    let groups = locals.chunk_by(|a, b| a == b);
    sink.number(groups.clone().count() as u32);
    for group in groups {
        sink.number(group.len() as u32);
        sink.value_type(group[0]);
    }
    sink.bytes
}

/// Writes instructions that need no context but the type indices.
pub struct Sink<'a> {
    pub module: &'a Module,
    pub types: &'a TypeIndices,
    pub bytes: Vec<u8>,
}

impl Sink<'_> {
    #[inline]
    fn number(&mut self, number: u32) {
        match u8::try_from(number) {
            Ok(byte @ ..0x80) => self.bytes.push(byte),
            _ => number.encode(&mut self.bytes),
        }
    }

    #[inline]
    fn indexed(&mut self, opcode: u8, index: u32) {
        self.bytes.push(opcode);
        self.number(index);
    }

    /// `variant` picks a neighbouring opcode, such as a cast's nullable form.
    #[inline]
    fn opcode(&mut self, op: Op, variant: bool) {
        match *op.encoding() {
            [code] => self.bytes.push(code as u8 + u8::from(variant)),
            [prefix, code] => self.indexed(prefix as u8, u32::from(code) + u32::from(variant)),
            _ => unreachable!("`{op}` has no encoding"),
        }
    }

    fn heap_type(&mut self, heap: HeapType) {
        self.types.heap(heap).encode(&mut self.bytes);
    }

    fn value_type(&mut self, ty: Type) {
        self.types.value(spellable(self.module, ty)).encode(&mut self.bytes);
    }

    fn access(&mut self, access: MemArg) {
        let memory = access.memory.as_u32();
        self.bytes.push(access.align_log2 | if memory == 0 { 0 } else { 1 << 6 });
        if memory != 0 {
            self.number(memory);
        }
        access.offset.encode(&mut self.bytes);
    }

    #[inline]
    pub fn constant(&mut self, constant: Const) {
        let bytes = &mut self.bytes;
        match constant {
            Const::I32(number @ -64..64) => bytes.extend([0x41, number as u8 & 0x7f]),
            Const::I32(number) => _ = wasm_encoder::InstructionSink::new(bytes).i32_const(number),
            Const::I64(number) => _ = wasm_encoder::InstructionSink::new(bytes).i64_const(number),
            Const::F32(bits) => bytes.extend([0x43].into_iter().chain(bits.to_le_bytes())),
            Const::F64(bits) => bytes.extend([0x44].into_iter().chain(bits.to_le_bytes())),
            Const::V128(lanes) => bytes.extend([0xfd, 0x0c].into_iter().chain(lanes)),
            Const::Null(heap) => {
                bytes.push(0xd0);
                self.heap_type(
                    spellable(self.module, constant.ty()).reference().map_or(heap, |ty| ty.heap),
                );
            }
            Const::Func(func, _) => self.indexed(0xd2, func.as_u32()),
            Const::Undef(_) => self.constant(constant.defined()),
        }
    }

    #[inline]
    pub fn instruction(&mut self, op: Op, imm: Imm) {
        self.opcode(op, matches!(imm, Imm::Ref(ty) if ty.nullable));
        let imm = match imm {
            Imm::Atomic(order, place) => {
                self.bytes.push(order as u8);
                place.imm()
            }
            plain => plain,
        };
        let ty = |id| self.types.index(id);
        let (first, second) = match imm {
            Imm::None if op == Op::AtomicFence => (0, None),
            Imm::None => return,
            Imm::MemArg(access) => return self.access(access),
            Imm::MemLane(access, lane) => {
                self.access(access);
                (lane.into(), None)
            }
            Imm::Shuffle(lanes) => return self.bytes.extend(lanes),
            Imm::Ref(target) => return self.heap_type(target.heap),
            Imm::Lane(lane) => (lane.into(), None),
            Imm::Func(func) => (func.as_u32(), None),
            Imm::Global(global) => (global.as_u32(), None),
            Imm::Table(table) => (table.as_u32(), None),
            Imm::Memory(memory) => (memory.as_u32(), None),
            Imm::Tag(tag) => (tag.as_u32(), None),
            Imm::Data(data) => (data.as_u32(), None),
            Imm::Elem(elem) => (elem.as_u32(), None),
            Imm::Type(id) => (ty(id), None),
            Imm::Indirect(id, table) => (ty(id), Some(table.as_u32())),
            Imm::Field(id, number) | Imm::Fixed(id, number) => (ty(id), Some(number)),
            Imm::TypeData(id, data) => (ty(id), Some(data.as_u32())),
            Imm::TypeElem(id, elem) => (ty(id), Some(elem.as_u32())),
            Imm::TypePair(to, from) => (ty(to), Some(ty(from))),
            Imm::MemoryData(memory, data) => (data.as_u32(), Some(memory.as_u32())),
            Imm::TableElem(table, elem) => (elem.as_u32(), Some(table.as_u32())),
            Imm::MemoryPair(to, from) => (to.as_u32(), Some(from.as_u32())),
            Imm::TablePair(to, from) => (to.as_u32(), Some(from.as_u32())),
            Imm::Index(_) | Imm::Var(_) | Imm::Slot(_) | Imm::Cast(..) | Imm::Atomic(..) => {
                unreachable!("`{op}` is encoded elsewhere")
            }
        };
        self.number(first);
        second.inspect(|&second| self.number(second));
    }
}

const LOCAL_GET: u8 = 0x20;
const LOCAL_SET: u8 = 0x21;
const LOCAL_TEE: u8 = 0x22;
const END: u8 = 0x0b;

struct Encoder<'a> {
    sink: Sink<'a>,
    func: &'a Function,
    finished: &'a Finished,
    body: Body,
    /// For each label or pad, the nesting level of its innermost open construct. The function's is 0.
    levels: SecondaryMap<Block, u32>,
    /// For each open construct, the label that it took over and that label's level before.
    open: Vec<Option<(Block, u32)>>,
}

pub fn encode(
    module: &Module,
    types: &TypeIndices,
    func: &Function,
    finished: &Finished,
    mut colouring: Colouring,
    note_offsets: bool,
) -> Body {
    if !colouring.colours.is_empty() {
        let is_access = |step: &&Step| matches!(step, Step::Get(_) | Step::Set(_) | Step::Tee(_));
        colouring.accesses.reserve_exact(finished.code.steps.iter().filter(is_access).count());
    }
    let sink =
        Sink { module, types, bytes: Vec::with_capacity(2 * finished.code.steps.len() + 16) };
    let locals = declare(module, types, &finished.locals.types[func.params().len()..]);
    let (body, levels) = (Body { locals, colouring, ..Body::default() }, func.block_map(0));
    let mut encoder = Encoder { sink, func, finished, body, levels, open: Vec::new() };
    for &step in &finished.code.steps {
        if note_offsets {
            encoder.body.offsets.push(encoder.sink.bytes.len() as u32);
        }
        encoder.step(step);
    }
    encoder.sink.bytes.push(END);
    Body { bytes: encoder.sink.bytes, ..encoder.body }
}

impl Encoder<'_> {
    fn depth(&self, label: Block) -> u32 {
        self.open.len() as u32 - self.levels[label]
    }

    /// Records that the next instruction is a one-byte opcode and the index of `func`.
    fn note_function(&mut self, func: FuncId) {
        self.body.funcs.push((self.sink.bytes.len() as u32 + 1, func));
    }

    #[inline]
    fn local(&mut self, opcode: u8, local: Option<u32>, range: Option<Range>) {
        let offset = self.sink.bytes.len() as u32 + 1;
        self.body.colouring.accesses.extend(range.map(|range| (offset, range)));
        self.sink.indexed(opcode, local.expect("what is accessed has a local"));
    }

    #[inline]
    fn register(&mut self, opcode: u8, reg: Reg) {
        self.local(opcode, self.finished.locals.of_reg[reg], self.finished.members.of_reg[reg]);
    }

    #[inline]
    fn step(&mut self, step: Step) {
        match step {
            Step::Get(access) => self.register(LOCAL_GET, access.reg),
            Step::Set(access) => self.register(LOCAL_SET, access.reg),
            Step::Tee(access) => self.register(LOCAL_TEE, access.reg),
            Step::Const(value) => {
                let constant = self.func.as_const(value).expect("a constant");
                if let Const::Func(func, _) = constant {
                    self.body.referenced_funcs.push(func);
                    self.note_function(func);
                }
                self.sink.constant(constant);
            }
            Step::Inst(inst) => self.instruction(inst),
            Step::Plain(op) => self.sink.opcode(op, false),
            Step::Return(_) => self.sink.opcode(Op::Return, false),
            Step::Drop => self.sink.bytes.push(0x1a),
            Step::Open(scope) => self.open(self.finished.code.scopes[scope]),
            Step::Else => self.sink.bytes.push(0x05),
            Step::Catch { pad, clause } => {
                match self.func[pad].terminator.clauses()[clause as usize].tag {
                    Some(tag) => self.sink.indexed(0x07, tag.as_u32()),
                    None => self.sink.bytes.push(0x19),
                }
            }
            Step::End => {
                self.close();
                self.sink.bytes.push(END);
            }
            Step::Delegate(pad) => {
                self.close();
                self.sink.indexed(
                    0x18,
                    pad.map(|pad| self.depth(pad)).unwrap_or(self.open.len() as u32),
                );
            }
            Step::BrOut(depth) => self.sink.indexed(0x0c, depth.into()),
            Step::Br(label, _) => self.sink.indexed(0x0c, self.depth(label)),
            Step::BrIf(label, _) => self.sink.indexed(0x0d, self.depth(label)),
            Step::BrTable(from) => self.branch_table(from),
            Step::BrOn { from, edge } => self.branch_on_reference(from, edge == 1),
            Step::Rethrow(pad, _) => self.sink.indexed(0x09, self.depth(pad)),
            Step::Hint(taken) => self.body.hints.push((self.sink.bytes.len() as u32, taken)),
            Step::Enclose { .. } | Step::Protect { .. } | Step::Guard(..) | Step::EndGuard => {
                unreachable!("earlier stages consume their notes")
            }
        }
    }

    #[inline]
    fn instruction(&mut self, inst: Value) {
        match (self.func.op(inst), self.func.imm(inst)) {
            (op, Imm::Var(var)) => {
                let Finished { locals, members, .. } = self.finished;
                let opcode = if op == Op::VarGet { LOCAL_GET } else { LOCAL_SET };
                self.local(opcode, locals.of_var[var], members.of_var[var]);
            }
            (Op::Select, _) if self.func.ty(inst).is_reference() => {
                self.sink.indexed(0x1c, 1);
                self.sink.value_type(self.func.ty(inst));
            }
            (op, imm) => {
                self.body.names_data |=
                    matches!(imm, Imm::Data(_) | Imm::MemoryData(..) | Imm::TypeData(..));
                if let Imm::Func(func) = imm {
                    self.note_function(func);
                }
                self.sink.instruction(op, imm);
            }
        }
    }

    fn open(&mut self, scope: ScopeData) {
        let table = match scope.construct {
            Construct::Try(pad) if self.func.terminator_op(pad) == Op::Catch => Some(pad),
            _ => None,
        };
        self.sink.bytes.push(match scope.construct {
            Construct::Block => 0x02,
            Construct::Loop => 0x03,
            Construct::If => 0x04,
            Construct::Try(_) if table.is_some() => 0x1f,
            Construct::Try(_) | Construct::Delegate => 0x06,
        });
        let results: TypeList = match scope.yields {
            Yield::Nothing => TypeList::new(),
            Yield::Arrivals(block) => self.finished.blocks[block].arrivals.clone(),
            Yield::Results(call) => {
                self.func.results(call).map(|result| self.func.ty(result)).collect()
            }
        };
        match results[..] {
            [] => BlockType::Empty.encode(&mut self.sink.bytes),
            [ty] => self.sink.value_type(ty),
            _ => BlockType::FunctionType(self.sink.types.block_type(self.sink.module, &results))
                .encode(&mut self.sink.bytes),
        }
        if let Some(pad) = table {
            self.catch_clauses(pad, scope.pad_count);
        }
        let level = self.open.len() as u32 + 1;
        self.open.push(
            scope.label.map(|label| (label, std::mem::replace(&mut self.levels[label], level))),
        );
        if let Construct::Try(pad) = scope.construct {
            self.levels[pad] = level;
        }
    }

    fn close(&mut self) {
        if let Some((label, level)) = self.open.pop().flatten() {
            self.levels[label] = level;
        }
    }

    fn catch_clauses(&mut self, pad: Block, pad_count: u32) {
        let func = self.func;
        let pads =
            std::iter::successors(Some(pad), |&pad| func.unwind_edge(pad).map(|edge| edge.target));
        let clauses = pads
            .take(pad_count as usize)
            .flat_map(|pad| func[pad].terminator.clauses().iter().zip(func[pad].edges()));
        self.sink.number(clauses.clone().count() as u32);
        for (clause, edge) in clauses {
            self.sink.bytes.push(2 * u8::from(clause.tag.is_none()) + u8::from(clause.captures));
            clause.tag.inspect(|tag| self.sink.number(tag.as_u32()));
            self.sink.number(self.depth(edge.target));
        }
    }

    fn branch_table(&mut self, from: Block) {
        let terminator = &self.func[from].terminator;
        let target = |edge: &u32| terminator.edges[*edge as usize].target;
        let default = target(terminator.table().last().expect("a table has a default"));
        let count = terminator
            .table()
            .iter()
            .rposition(|edge| target(edge) != default)
            .map_or(0, |last| last + 1);
        self.sink.indexed(0x0e, count as u32);
        for label in terminator.table()[..count].iter().map(target).chain([default]) {
            self.sink.number(self.depth(label));
        }
    }

    fn branch_on_reference(&mut self, from: Block, on_second_edge: bool) {
        let terminator = &self.func[from].terminator;
        self.sink.opcode(self.func.op(terminator.inst), on_second_edge);
        let depth = self.depth(terminator.edges[usize::from(on_second_edge)].target);
        let Imm::Cast(source, target) = self.func.imm(terminator.inst) else {
            return self.sink.number(depth);
        };
        self.sink.indexed(u8::from(source.nullable) | u8::from(target.nullable) << 1, depth);
        self.sink.heap_type(source.heap);
        self.sink.heap_type(target.heap);
    }
}
