//! Turns `try_table` and legacy `try` into pads. A region gets a pad only once something in it throws.

use rustc_hash::FxHashMap;
use wasmparser::{BlockType, Catch, FunctionBody, Operator, Result, TryTable};

use super::body::Lifter;
use super::control::FrameKind;
use crate::ir::{Block, Cases, Clause, Edge, Imm, Op, TagId, Type, TypeList, Value};

/// A `try_table`, or a legacy `try` that has clauses.
pub struct Region {
    op: Op,
    pad: Option<Block>,
    /// The frame whose region gets what this one does not catch.
    parent: Option<usize>,
    clauses: Vec<Clause>,
    /// For `try_table`: the label depth of each clause.
    labels: Vec<u32>,
    /// For legacy `try`: the landing of each clause so far.
    landings: Vec<Block>,
}

#[derive(Clone, Copy)]
enum Fate {
    Catches,
    Delegates(u32),
}

/// How each legacy `try` ends, by the offset of the `try`. Its body is decoded before that end is
/// seen, so the first `try` in a function triggers a look ahead.
pub struct TryFates<'a> {
    body: &'a FunctionBody<'a>,
    by_offset: Option<FxHashMap<u32, Fate>>,
}

impl<'a> TryFates<'a> {
    pub fn new(body: &'a FunctionBody<'a>) -> Self {
        TryFates { body, by_offset: None }
    }

    fn get(&mut self, offset: u32) -> Result<Option<Fate>> {
        let fates = match &mut self.by_offset {
            Some(fates) => fates,
            unscanned => unscanned.insert(Self::scan(self.body)?),
        };
        Ok(fates.get(&offset).copied())
    }

    fn scan(body: &FunctionBody<'_>) -> Result<FxHashMap<u32, Fate>> {
        let (mut fates, mut open) = (FxHashMap::default(), Vec::new());
        for item in body.get_operators_reader()?.into_iter_with_offsets() {
            let (operator, offset) = item?;
            match operator {
                Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => {
                    open.push(0)
                }
                Operator::Try { .. } | Operator::TryTable { .. } => open.push(offset as u32),
                Operator::End => _ = open.pop(),
                Operator::Catch { .. } | Operator::CatchAll => {
                    fates.extend(open.last().map(|&start| (start, Fate::Catches)));
                }
                Operator::Delegate { relative_depth } => {
                    fates.extend(open.pop().map(|start| (start, Fate::Delegates(relative_depth))));
                }
                _ => {}
            }
        }
        Ok(fates)
    }
}

impl Lifter<'_> {
    pub fn is_protected(&mut self) -> bool {
        self.innermost().handler.is_some()
    }

    pub fn current_pad(&mut self) -> Option<Block> {
        let handler = self.innermost().handler?;
        Some(self.pad_of(handler))
    }

    fn region(&mut self, frame: usize) -> &mut Region {
        match &mut self.frames[frame].kind {
            FrameKind::Try(region) => region,
            _ => unreachable!("only a region is a handler or has clauses"),
        }
    }

    fn pad_of(&mut self, frame: usize) -> Block {
        let pad = self.region(frame).pad.unwrap_or_else(|| self.func.add_block());
        *self.region(frame).pad.insert(pad)
    }

    fn open_region(&mut self, op: Op, ty: BlockType, clauses: Vec<Clause>, labels: Vec<u32>) {
        let parent = self.innermost().handler;
        let region = Region { op, pad: None, parent, clauses, labels, landings: Vec::new() };
        self.open(FrameKind::Try(Box::new(region)), ty);
        self.innermost().handler = Some(self.frame_index(0));
    }

    pub fn open_try_table(&mut self, table: &TryTable) {
        let (mut clauses, mut labels) = (Vec::new(), Vec::new());
        for catch in &table.catches {
            let (tag, captures, label) = match *catch {
                Catch::One { tag, label } => (Some(tag), false, label),
                Catch::OneRef { tag, label } => (Some(tag), true, label),
                Catch::All { label } => (None, false, label),
                Catch::AllRef { label } => (None, true, label),
            };
            clauses.push(Clause { tag: tag.map(TagId::from_u32), captures });
            labels.push(label + 1);
            if tag.is_none() {
                break;
            }
        }
        if clauses.is_empty() {
            self.open(FrameKind::Block, table.ty);
        } else {
            self.open_region(Op::Catch, table.ty, clauses, labels);
        }
    }

    pub fn open_try(&mut self, ty: BlockType) -> Result<()> {
        let handler = match self.try_fates.get(self.offset)? {
            Some(Fate::Catches) => {
                self.open_region(Op::CatchLegacy, ty, Vec::new(), Vec::new());
                return Ok(());
            }
            Some(Fate::Delegates(depth)) => self.frames[self.frame_index(depth)].handler,
            None => self.innermost().handler,
        };
        self.open(FrameKind::Block, ty);
        self.innermost().handler = handler;
        Ok(())
    }

    pub fn open_catch(&mut self, tag: Option<u32>) {
        let frame = self.frame_index(0);
        self.frames[frame].handler = self.region(frame).parent;
        // If nothing in the body throws, the clauses are unreachable code.
        self.end_arm();
        let Some(pad) = self.region(frame).pad else { return };
        if self.region(frame).landings.is_empty() {
            self.place(pad);
        }
        let tag = tag.map(TagId::from_u32);
        let landing = self.next_block();
        self.enter(landing);
        let payload =
            tag.map_or(&[][..], |tag| &self.module.types.func(self.module.tags[tag].ty).params);
        let receive = self.func.push(landing, Op::Receive, &[], Imm::None, payload);
        self.stack.extend(self.func.results(receive));
        let region = self.region(frame);
        region.clauses.push(Clause { tag, captures: false });
        region.landings.push(landing);
    }

    fn place(&mut self, pad: Block) {
        self.func.move_block_after(pad, self.block);
        self.block = pad;
    }

    pub fn rethrow(&mut self, depth: u32) {
        let token = self.token_of(self.frame_index(depth));
        let inst = self.func.create(Op::Rethrow, &[token], Imm::None, &[]);
        self.end_block_with(inst);
    }

    /// The exception that the open clause of `frame` caught. The clause captures it from now on.
    fn token_of(&mut self, frame: usize) -> Value {
        let region = self.region(frame);
        let clause = region.clauses.len() - 1;
        let landing = region.landings[clause];
        let was_captured = std::mem::replace(&mut region.clauses[clause].captures, true);
        let mut receive = self.func[landing].insts[0];
        if !was_captured {
            let payload = self.func.results(receive);
            let types: TypeList =
                payload.clone().map(|value| self.func.ty(value)).chain([Type::TOKEN]).collect();
            receive = self.func.create(Op::Receive, &[], Imm::None, &types);
            self.func[landing].insts[0] = receive;
            for (old, new) in payload.zip(self.func.results(receive)) {
                self.func.replace_uses(old, new);
            }
        }
        self.func.results(receive).next_back().expect("the token comes last")
    }

    /// Completes the pad of the innermost frame, which has given up its `region`.
    pub fn close_region(&mut self, region: Region) {
        let Some(pad) = region.pad else { return };
        let catches_all = region.clauses.last().is_some_and(|clause| clause.tag.is_none());
        let parent = region.parent.filter(|_| !catches_all).map(|frame| self.pad_of(frame));
        let unknown_landings = region.labels.iter().map(|_| pad);
        let targets = region.landings.iter().copied().chain(unknown_landings).chain(parent);
        self.func.terminate(pad, region.op, &[], Imm::None, targets.map(|to| Edge::new(to, &[])));
        self.func[pad].terminator.cases = Cases::Catch(region.clauses.into());
        if region.op == Op::Catch {
            self.end_arm();
            self.place(pad);
            for (clause, &depth) in region.labels.iter().enumerate() {
                self.land(pad, clause);
                self.branch(depth);
            }
        }
    }
}
