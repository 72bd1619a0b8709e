//! Turns structured control flow into blocks and edges. A label gets a block only once something
//! branches to it, so every block is reachable.

use wasmparser::{BlockType, BrTable, Operator, Result};

use super::body::Lifter;
use super::exceptions::Region;
use crate::ir::{Block, Cases, Edge, Imm, Op, Terminator, TypeList, Value, Values};

pub enum FrameKind {
    Function,
    Block,
    /// An `if` before its `else`: the block that branches, and the values that both arms start with.
    Then(Block, Values),
    Loop {
        result_count: usize,
    },
    Try(Box<Region>),
}

/// An open construct.
pub struct Frame {
    pub kind: FrameKind,
    /// The height of the operand stack below the construct's own values.
    pub height: usize,
    label: Option<Block>,
    label_types: TypeList,
    /// The frame whose region catches what is thrown here.
    pub handler: Option<usize>,
    /// The `br_table` that last branched here, and by which of its edges.
    table_edge: Option<(Block, u32)>,
}

impl Frame {
    pub fn new(
        kind: FrameKind,
        height: usize,
        label_types: TypeList,
        handler: Option<usize>,
    ) -> Frame {
        Frame { kind, height, label: None, label_types, handler, table_edge: None }
    }
}

impl Lifter<'_> {
    /// Handles `operator` if it is structure or a branch.
    #[inline]
    pub fn control(&mut self, operator: &Operator<'_>) -> Result<bool> {
        match *operator {
            Operator::Block { blockty } => _ = self.open(FrameKind::Block, blockty),
            Operator::Loop { blockty } => self.open_loop(blockty),
            Operator::If { blockty } => self.open_if(blockty),
            Operator::Else => self.open_else(),
            Operator::End | Operator::Delegate { .. } => self.close(),
            Operator::Br { relative_depth } => self.branch(relative_depth),
            Operator::BrIf { relative_depth } => {
                let condition = self.pop();
                let taken = self.edge_to(relative_depth);
                let (from, onward) = (self.leave_block(), self.fall_through());
                self.func.branch(from, condition, taken, Edge::new(onward, &[]));
            }
            Operator::BrTable { ref targets } => self.branch_table(targets)?,
            Operator::BrOnNull { relative_depth } => {
                self.branch_on_reference(Op::BrOnNull, Imm::None, relative_depth, 0);
            }
            Operator::BrOnNonNull { relative_depth } => {
                self.branch_on_reference(Op::BrOnNull, Imm::None, relative_depth, 1);
            }
            Operator::BrOnCast { relative_depth, from_ref_type, to_ref_type }
            | Operator::BrOnCastFail { relative_depth, from_ref_type, to_ref_type }
            | Operator::BrOnCastDescEq { relative_depth, from_ref_type, to_ref_type }
            | Operator::BrOnCastDescEqFail { relative_depth, from_ref_type, to_ref_type } => {
                let (op, taken) = match operator {
                    Operator::BrOnCast { .. } => (Op::BrOnCast, 0),
                    Operator::BrOnCastFail { .. } => (Op::BrOnCast, 1),
                    Operator::BrOnCastDescEq { .. } => (Op::BrOnCastDescEq, 0),
                    _ => (Op::BrOnCastDescEq, 1),
                };
                let cast = Imm::Cast(
                    self.types.reference(from_ref_type),
                    self.types.reference(to_ref_type),
                );
                self.branch_on_reference(op, cast, relative_depth, taken);
            }
            Operator::TryTable { ref try_table } => self.open_try_table(try_table),
            Operator::Try { blockty } => self.open_try(blockty)?,
            Operator::Catch { tag_index } => self.open_catch(Some(tag_index)),
            Operator::CatchAll => self.open_catch(None),
            Operator::Rethrow { relative_depth } => self.rethrow(relative_depth),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn frame_index(&self, depth: u32) -> usize {
        self.frames.len() - 1 - depth as usize
    }

    pub fn innermost(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the body is valid")
    }

    /// Pushes a frame whose label takes the construct's results, and returns its parameter types.
    pub fn open(&mut self, kind: FrameKind, ty: BlockType) -> TypeList {
        let (params, results) = match ty {
            BlockType::Empty => Default::default(),
            BlockType::Type(ty) => (TypeList::new(), [self.types.value(ty)][..].into()),
            BlockType::FuncType(index) => {
                let signature = self.module.types.func(self.types.id(index));
                (signature.params[..].into(), TypeList::from_slice(&signature.results))
            }
        };
        let handler = self.innermost().handler;
        self.frames.push(Frame::new(kind, self.stack.len() - params.len(), results, handler));
        params
    }

    fn open_loop(&mut self, ty: BlockType) {
        let params = self.open(FrameKind::Block, ty);
        let frame = self.innermost();
        let result_count = std::mem::replace(&mut frame.label_types, params).len();
        frame.kind = FrameKind::Loop { result_count };
        self.end_arm();
        let header = self.innermost().label.expect("the jump into the loop made it");
        self.enter(header);
    }

    fn open_if(&mut self, ty: BlockType) {
        let condition = self.pop();
        let param_count = self.open(FrameKind::Block, ty).len();
        let inputs = self.top(param_count).into();
        let (head, then) = (self.leave_block(), self.fall_through());
        self.innermost().kind = FrameKind::Then(head, inputs);
        // The second edge gets its target at `else` or `end`.
        self.func.branch(head, condition, Edge::new(then, &[]), Edge::new(then, &[]));
    }

    fn open_else(&mut self) {
        self.end_arm();
        if let FrameKind::Then(head, inputs) =
            std::mem::replace(&mut self.innermost().kind, FrameKind::Block)
        {
            let arm = self.next_block();
            self.func[head].terminator.edges[1].target = arm;
            self.enter(arm);
            self.stack.extend(inputs);
        }
    }

    /// Sends the current block to the innermost label, and clears the construct's operands.
    pub fn end_arm(&mut self) {
        if self.reachable {
            self.branch(0);
        }
        let height = self.innermost().height;
        self.stack.truncate(height);
    }

    fn close(&mut self) {
        match std::mem::replace(&mut self.innermost().kind, FrameKind::Block) {
            FrameKind::Loop { result_count } => {
                let height = self.innermost().height;
                self.stack.truncate(height + if self.reachable { result_count } else { 0 });
                self.frames.pop();
                return;
            }
            FrameKind::Then(head, inputs) => {
                self.end_arm();
                self.stack.extend(inputs);
                let Edge { target, args, .. } = self.edge_to(0);
                let skip = &mut self.func[head].terminator.edges[1];
                (skip.target, skip.args) = (target, args);
            }
            FrameKind::Try(region) => self.close_region(*region),
            FrameKind::Function | FrameKind::Block => {}
        }
        if self.innermost().label.is_some() || !self.reachable {
            self.end_arm();
            if let Some(label) = self.innermost().label {
                self.enter(label);
            }
        }
        if self.frames.len() == 1 && self.reachable {
            self.return_from_function();
        }
        self.frames.pop();
    }

    fn top(&self, count: usize) -> &[Value] {
        &self.stack[self.stack.len() - count..]
    }

    /// An edge to a label, with the values on top of the stack.
    fn edge_to(&mut self, depth: u32) -> Edge {
        let index = self.frame_index(depth);
        let frame = &mut self.frames[index];
        let target = *frame.label.get_or_insert_with(|| {
            let block = self.func.add_block();
            frame.label_types.iter().for_each(|&ty| _ = self.func.add_param(block, ty));
            block
        });
        Edge::new(target, self.top(self.frames[index].label_types.len()))
    }

    pub fn branch(&mut self, depth: u32) {
        let edge = self.edge_to(depth);
        let from = self.leave_block();
        self.func.jump(from, edge);
    }

    fn return_from_function(&mut self) {
        let results = Values::from_slice(self.top(self.func.result_types.len()));
        let from = self.leave_block();
        self.func.terminate(from, Op::Return, &results, Imm::None, []);
    }

    fn branch_table(&mut self, targets: &BrTable<'_>) -> Result<()> {
        let selector = self.pop();
        let from = self.leave_block();
        let mut edges = Vec::new();
        let mut table = Vec::with_capacity(targets.len() as usize + 1);
        for depth in targets.targets().chain([Ok(targets.default())]) {
            let depth = depth?;
            let index = self.frame_index(depth);
            table.push(match self.frames[index].table_edge {
                Some((user, edge)) if user == from => edge,
                _ => {
                    self.frames[index].table_edge = Some((from, edges.len() as u32));
                    edges.push(self.edge_to(depth));
                    edges.len() as u32 - 1
                }
            });
        }
        self.func.terminate(from, Op::BrTable, &[selector], Imm::None, edges);
        self.func[from].terminator.cases = Cases::Table(table.into());
        Ok(())
    }

    /// `taken` is the edge of `op` that goes to the label; the other one falls through.
    fn branch_on_reference(&mut self, op: Op, imm: Imm, depth: u32, taken: usize) {
        let operands = Values::from_slice(self.top(1 + usize::from(op == Op::BrOnCastDescEq)));
        let base = self.stack.len() - operands.len();
        self.stack.truncate(base);
        let from = self.leave_block();
        self.func.terminate(from, op, &operands, imm, [Edge::new(from, &[]), Edge::new(from, &[])]);

        if (op, taken) == (Op::BrOnNull, 0) {
            self.func[from].terminator.edges[0] = self.edge_to(depth);
        } else {
            self.land(from, taken);
            self.branch(depth);
            self.stack.truncate(base);
        }
        self.land(from, 1 - taken);
    }

    /// Makes a new block the target of an edge of `from`, and pushes what the edge delivers.
    pub fn land(&mut self, from: Block, edge: usize) {
        let landing = self.fall_through();
        self.func[from].terminator.edges[edge].target = landing;
        if (self.func.terminator_op(from), edge) != (Op::BrOnNull, 0) {
            let types = self.module.delivered_types(&self.func, from, edge);
            let receive = self.func.push(landing, Op::Receive, &[], Imm::None, &types);
            self.stack.extend(self.func.results(receive));
        }
    }

    /// Ends the current block with a return, a trap, a throw, a tail call or a protected call.
    pub fn end_block_with(&mut self, inst: Value) {
        let op = self.func.op(inst);
        let from = self.leave_block();
        let landing = op.is_call().then(|| self.fall_through());
        let pad = if op.is_call() || op.is_throw() { self.current_pad() } else { None };
        let edges = landing.into_iter().chain(pad).map(|target| Edge::new(target, &[]));
        self.func[from].terminator = Terminator::new(inst, edges);
    }
}
