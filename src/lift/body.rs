//! Decodes a validated body into blocks, running the operand stack symbolically.
//!
//! Locals become variables, but few accesses survive as instructions: a read takes the value that
//! straight-line code last saw, and only a block's last write to each local is kept.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;
use wasmparser::{FunctionBody, Operator, Result};

use super::bindings::Recorder;
use super::control::{Frame, FrameKind};
use super::customs::Findings;
use super::decode::{self, TypeIds};
use super::exceptions::TryFates;
use crate::analysis::{Cfg, Dominators, promote_variables};
use crate::ir::{Block, FuncId, Function, Imm, Module, Op, Signature, Value, Var};

/// What is known of a local at the current point.
#[derive(Clone, Copy)]
struct Local {
    /// Its value, if `epoch` is the current one.
    value: Value,
    epoch: u32,
    /// Whether the current block has written it.
    dirty: bool,
}

pub struct Lifter<'a> {
    pub module: &'a Module,
    pub types: &'a TypeIds,
    pub func: Function,
    pub stack: Vec<Value>,
    pub frames: Vec<Frame>,
    pub try_fates: TryFates<'a>,
    /// The block being filled or, in unreachable code, the last one that was.
    pub block: Block,
    pub reachable: bool,
    /// Where the current operator is in the input.
    pub offset: u32,
    /// How many constructs that began in unreachable code are open.
    dead_depth: u32,
    locals: Vec<Local>,
    dirty: Vec<Var>,
    /// Changes wherever control may arrive from elsewhere.
    epoch: u32,
}

/// Returns the body in SSA form.
pub fn lift_body<'a>(
    module: &'a Module,
    types: &'a TypeIds,
    id: FuncId,
    body: &'a FunctionBody<'a>,
    customs: &Findings<'_>,
) -> Result<Function> {
    let hints = customs.branch_hints.get(&id).map_or(&[][..], Vec::as_slice);
    let mut lifter = Lifter::new(module, types, id, body)?;
    let mut recorder = customs.needs_trails.then(|| Recorder::new(&mut lifter.func, id.as_u32()));
    let mut reader = body.get_operators_reader()?;
    let start = body.range().start as u32;
    while !reader.eof() {
        let offset = reader.original_position() as u32;
        lifter.offset = offset;
        lifter.func.attribute_to(Some(offset));
        let operator = reader.read()?;
        if !lifter.reachable && lifter.skip(&operator) {
            continue;
        }
        let from = lifter.block;
        recorder.iter_mut().for_each(|recorder| recorder.note(&lifter, &operator));
        lifter.operator(&operator)?;
        if let Ok(hint) = hints.binary_search_by_key(&(offset - start), |hint| hint.0)
            && matches!(operator, Operator::If { .. } | Operator::BrIf { .. })
        {
            lifter.func[from].terminator.edges[usize::from(!hints[hint].1)].likely = true;
        }
    }

    let mut func = lifter.func;
    func.attribute_to(None);
    let cfg = Cfg::compute(&func);
    let dominators = Dominators::compute(&func, &cfg);
    recorder.iter_mut().for_each(|recorder| recorder.note_end(&func));
    promote_variables(&mut func, &cfg, &dominators);
    recorder.into_iter().for_each(|recorder| recorder.finish(&mut func, &cfg, &dominators));
    func.compact();
    customs.local_names.get(&id).inspect(|names| name_values(&mut func, names));
    Ok(func)
}

/// Names each value after the local that first held it.
fn name_values(func: &mut Function, names: &FxHashMap<u32, &str>) {
    for value in (0..func.value_count()).map(Value::new) {
        if let Some(&name) = func.origin(value).and_then(|local| names.get(&local)) {
            func.names.values[value] = Some(name.into());
        }
    }
    for var in func.vars.keys() {
        func.names.vars[var] = names.get(&var.as_u32()).map(|&name| name.into());
    }
}

impl<'a> Lifter<'a> {
    fn new(
        module: &'a Module,
        types: &'a TypeIds,
        id: FuncId,
        body: &'a FunctionBody<'a>,
    ) -> Result<Self> {
        let signature = module.signature(id);
        let mut func = Function::new(&signature.params, &signature.results);
        func.reserve(body.as_bytes().len() / 2, body.as_bytes().len() / 16);
        func.reserve_constants(body.as_bytes().len() / 32);
        signature.params.iter().for_each(|&ty| _ = func.vars.push(ty));
        for group in body.get_locals_reader()? {
            let (count, ty) = group?;
            let ty = types.value(ty);
            (0..count).for_each(|_| _ = func.vars.push(ty));
        }
        let unknown = Local { value: Value::new(0), epoch: 0, dirty: false };
        let mut lifter = Lifter {
            module,
            types,
            stack: Vec::new(),
            frames: vec![Frame::new(FrameKind::Function, 0, signature.results[..].into(), None)],
            try_fates: TryFates::new(body),
            block: func.entry(),
            reachable: true,
            offset: 0,
            dead_depth: 0,
            locals: vec![unknown; func.vars.len()],
            dirty: Vec::new(),
            epoch: 1,
            func,
        };
        for index in 0..signature.params.len() {
            lifter.write_local(index as u32, lifter.func.params()[index]);
        }
        Ok(lifter)
    }

    /// In unreachable code: whether `operator` can be passed over.
    fn skip(&mut self, operator: &Operator<'_>) -> bool {
        let nested = self.dead_depth > 0;
        match operator {
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => {
                self.dead_depth += 1
            }
            Operator::Try { .. } | Operator::TryTable { .. } => self.dead_depth += 1,
            Operator::End | Operator::Delegate { .. } if nested => self.dead_depth -= 1,
            Operator::End | Operator::Delegate { .. } => return false,
            Operator::Else | Operator::Catch { .. } | Operator::CatchAll => return nested,
            _ => {}
        }
        true
    }

    #[inline]
    fn operator(&mut self, operator: &Operator<'_>) -> Result<()> {
        match *operator {
            Operator::Nop => {}
            Operator::Drop => _ = self.pop(),
            Operator::LocalGet { local_index } => {
                let value = self.read_local(local_index);
                self.stack.push(value);
            }
            Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => {
                let value = self.pop();
                self.write_local(local_index, value);
                if matches!(operator, Operator::LocalTee { .. }) {
                    self.stack.push(value);
                }
            }
            _ => {
                if let Some(constant) = decode::constant(self.module, self.types, operator) {
                    self.stack.push(self.func.constant(constant));
                } else if !self.control(operator)? {
                    let (op, imm) = decode::instruction(self.types, operator);
                    self.instruction(op, imm);
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn instruction(&mut self, op: Op, imm: Imm) {
        // Nearly every instruction has a fixed signature with one result at most.
        if let Some(signature @ Signature { results: [] | [_], .. }) = op.signature()
            && op != Op::Unreachable
        {
            let base = self.stack.len() - signature.params.len();
            let result = signature
                .results
                .first()
                .map(|result| result.to_type(self.module.address_type(imm)));
            let inst = self.func.push(self.block, op, &self.stack[base..], imm, result.as_slice());
            self.stack.truncate(base);
            return self.stack.extend(result.map(|_| inst));
        }
        let arity = match op.signature() {
            Some(signature) => signature.params.len(),
            None => self.module.operand_types(&self.func, op, imm, &[]).len(),
        };
        let base = self.stack.len() - arity;
        let args = &self.stack[base..];
        let results = self.module.result_types(&self.func, op, imm, args);
        let inst = self.func.create(op, args, imm, &results);
        self.stack.truncate(base);
        if op.is_terminator() || (op.is_call() && self.is_protected()) {
            self.end_block_with(inst);
        } else {
            self.func[self.block].insts.push(inst);
        }
        match results.len() {
            0 => {}
            1 => self.stack.push(inst),
            _ => self.stack.extend(self.func.results(inst)),
        }
    }

    pub fn pop(&mut self) -> Value {
        self.stack.pop().expect("the body is valid")
    }

    #[inline]
    fn read_local(&mut self, index: u32) -> Value {
        let (var, local) = (Var::from_u32(index), &mut self.locals[index as usize]);
        if local.epoch != self.epoch {
            let ty = self.func.vars[var];
            local.value = self.func.push(self.block, Op::VarGet, &[], Imm::Var(var), &[ty]);
            local.epoch = self.epoch;
        }
        local.value
    }

    #[inline]
    fn write_local(&mut self, index: u32, value: Value) {
        let written = Local { value, epoch: self.epoch, dirty: true };
        if !std::mem::replace(&mut self.locals[index as usize], written).dirty {
            self.dirty.push(Var::from_u32(index));
        }
        self.func.suggest_origin(value, index);
    }

    /// Writes out the current block's locals. What follows is unreachable until a block is entered.
    pub fn leave_block(&mut self) -> Block {
        for var in self.dirty.drain(..) {
            let local = &mut self.locals[var.index()];
            local.dirty = false;
            let write = self.func.push(self.block, Op::VarSet, &[local.value], Imm::Var(var), &[]);
            self.func.suggest_origin(write, var.as_u32());
        }
        self.reachable = false;
        self.block
    }

    /// A new block, next in source order.
    pub fn next_block(&mut self) -> Block {
        self.block = self.func.add_block_after(self.block);
        self.block
    }

    /// Goes on in a new block that only the block just left leads to, so its locals are still known.
    pub fn fall_through(&mut self) -> Block {
        self.reachable = true;
        self.next_block()
    }

    /// Goes on in `block`, which control reaches from somewhere else, with its parameters pushed.
    pub fn enter(&mut self, block: Block) {
        self.func.move_block_after(block, self.block);
        (self.block, self.reachable) = (block, true);
        self.epoch += 1;
        self.stack.extend_from_slice(&self.func[block].params);
    }
}
