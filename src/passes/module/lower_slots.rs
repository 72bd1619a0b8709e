//! Gives each function with slots a frame on the shadow stack, which grows down in memory 0.
//!
//! The frame is taken before the function reads the stack pointer itself, so what it keeps below that
//! pointer lies below the frame. It is given back before each return and tail call, and by a
//! catch-all handler around the whole body if the module has exceptions. Linear.

use cranelift_entity::SecondaryMap;

use crate::analysis::host_visible;
use crate::ir::{
    Cases, Clause, Cursor, Edge, Features, Function, GlobalId, HeapType, Imm, Module, Op, Slot,
    Type, Value,
};
use crate::passes::{ModuleContext, Pass};
use crate::{Error, ErrorKind};

/// The alignment of the stack pointer in the C ABI.
pub const STACK_ALIGN: u64 = 16;
/// How far below the stack pointer LLVM lets a function keep data without moving it.
const RED_ZONE: u64 = 128;
/// Offsets within a frame are positive `i32` constants.
const MAX_FRAME: u64 = i32::MAX as u64;

pub const PASS: Pass = Pass::module("lower-slots", "Puts stack slots on the shadow stack", run);

pub fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    let Some((first, _)) = module.bodies().find(|(_, func)| !func.slots.is_empty()) else {
        return Ok(());
    };
    let stack = Stack::of(module, &module.func_label(first))?;
    for (_, lowered) in module.for_each_body(|module, id, func| {
        let lowered = stack.lower(module, func);
        func.commit();
        lowered.map_err(|problem| {
            let message = format!("the slots of `{}` {problem}", module.func_label(id));
            Error::new(ErrorKind::Unsupported, message)
        })
    }) {
        cx.rewrites += lowered?;
    }
    Ok(())
}

/// The stack pointer, or an error which says why there is none.
pub fn find_pointer(module: &Module) -> Result<GlobalId, Error> {
    let fail = |problem: &str| Error::new(ErrorKind::Unsupported, problem);
    let memory = module.memories.values().next().ok_or_else(|| fail("the module has no memory"))?;
    let help = "pass `--stack-pointer NAME` or `--stack-pointer INDEX` to say which global it is";
    let pointer = module
        .find_stack_pointer()
        .ok_or_else(|| fail("no global is named `__stack_pointer`").with_help(help))?;
    let (global, address) = (&module.globals[pointer], memory.limits.address);
    if !global.mutable || global.ty != address {
        return Err(fail(&format!("the stack pointer is not a mutable {address}")).with_help(help));
    }
    Ok(pointer)
}

fn accesses(func: &Function, op: Op, global: GlobalId) -> bool {
    func.insts().any(|inst| func.op(inst) == op && func.imm(inst) == Imm::Global(global))
}

/// Whether `func` may keep data below the stack pointer across a call. That was safe while its
/// callees had no frames.
fn calls_from_red_zone(func: &Function, pointer: GlobalId) -> bool {
    accesses(func, Op::GlobalGet, pointer)
        && !accesses(func, Op::GlobalSet, pointer)
        && func.any_op(Op::is_call)
}

/// The operator that the module catches exceptions with, or would.
fn exception_dialect(module: &Module) -> Option<Op> {
    let uses = |dialect| module.bodies().any(|(_, func)| func.any_op(|op| op == dialect));
    let legacy = module.features.contains(Features::LEGACY_EXCEPTIONS);
    [Op::Catch, Op::CatchLegacy].into_iter().find(|&dialect| uses(dialect)).or_else(|| {
        let throws = !module.tags.is_empty() || uses(Op::ThrowRef);
        throws.then_some(if legacy { Op::CatchLegacy } else { Op::Catch })
    })
}

/// The shadow stack.
pub struct Stack {
    pointer: GlobalId,
    /// What each frame leaves free above itself.
    gap: u64,
    catch: Option<Op>,
    /// Whether anything but these frames can set the pointer.
    is_moved: bool,
}

impl Stack {
    /// The module's stack, or an error which says that the function `user` needs one.
    pub fn of(module: &Module, user: &str) -> Result<Stack, Error> {
        let pointer = find_pointer(module).map_err(|mut error| {
            error.message = format!("function `{user}` needs a stack slot, but {}", error.message);
            error
        })?;
        let has_red_zone = module.bodies().any(|(_, func)| calls_from_red_zone(func, pointer));
        let is_moved = host_visible(module)[pointer]
            || module.bodies().any(|(_, func)| accesses(func, Op::GlobalSet, pointer));
        let gap = if has_red_zone { RED_ZONE } else { 0 };
        Ok(Stack { pointer, gap, catch: exception_dialect(module), is_moved })
    }

    /// Reads the stack pointer. Returns it, and the address of `size` free bytes below it.
    pub fn below(&self, cursor: &mut Cursor<'_>, size: u64, align: u64) -> (Value, Value) {
        let align = align.max(STACK_ALIGN);
        let top = cursor.insert(Op::GlobalGet, &[], Imm::Global(self.pointer));
        let lowered = cursor.insert_with_int(
            Op::I32Sub,
            top,
            (size.next_multiple_of(align) + self.gap) as i64,
        );
        (top, cursor.insert_with_int(Op::I32And, lowered, -(align as i64)))
    }

    /// Gives a frame back, unless the program has moved the pointer on purpose, as an allocator does.
    fn release(&self, cursor: &mut Cursor<'_>, (saved, frame): (Value, Value)) {
        let pointer = Imm::Global(self.pointer);
        let restored = self.is_moved.then(|| {
            let current = cursor.insert(Op::GlobalGet, &[], pointer);
            let is_balanced = cursor.insert_int(Op::I32Eq, &[current, frame]);
            cursor.insert(Op::Select, &[saved, current, is_balanced], Imm::None)
        });
        cursor.insert(Op::GlobalSet, &[restored.unwrap_or(saved)], pointer);
    }

    /// Where in the entry block the frame is taken: after the function has set up the stack, if it
    /// begins with that.
    fn prologue_position(&self, func: &Function) -> usize {
        let is_access =
            |inst, op| func.op(inst) == op && func.imm(inst) == Imm::Global(self.pointer);
        let needs_frame = |inst| {
            func.op(inst).is_call()
                || func.op(inst) == Op::SlotAddr
                || is_access(inst, Op::GlobalGet)
        };
        let early = func[func.entry()].insts().iter().take_while(|&&inst| !needs_frame(inst));
        let sets = early.enumerate().filter(|&(_, &inst)| is_access(inst, Op::GlobalSet));
        sets.last().map_or(0, |(position, _)| position + 1)
    }

    /// Returns the number of slots lowered, or what is wrong with them.
    fn lower(&self, module: &Module, func: &mut Function) -> Result<u32, &'static str> {
        let slots = std::mem::take(&mut func.slots);
        if slots.is_empty() {
            return Ok(0);
        }
        let mut offsets: SecondaryMap<Slot, u64> = SecondaryMap::new();
        let (mut size, mut align) = (0u64, STACK_ALIGN);
        for (slot, data) in &slots {
            offsets[slot] = size.next_multiple_of(data.align.into());
            size = offsets[slot] + u64::from(data.size);
            align = align.max(data.align.into());
        }
        if size.next_multiple_of(align) + self.gap > MAX_FRAME {
            return Err("take over 2 GiB");
        }
        func.names.slots.clear();

        let (entry, pointer) = (func.entry(), Imm::Global(self.pointer));
        let position = self.prologue_position(func);
        let cursor = &mut Cursor::new(module, func);
        cursor.goto(entry, position);
        let (saved, frame) = self.below(cursor, size, align);
        cursor.insert(Op::GlobalSet, &[frame], pointer);

        let add = if cursor.ty(frame) == Type::I64 { Op::I64Add } else { Op::I32Add };
        for inst in cursor.insts().collect::<Vec<_>>() {
            match cursor.imm(inst) {
                Imm::Slot(slot) if offsets[slot] == 0 => cursor.replace(inst, frame),
                Imm::Slot(slot) => {
                    let offset = cursor.int(cursor.ty(frame), offsets[slot] as i64);
                    cursor.rewrite(inst, add, &[frame, offset], Imm::None);
                }
                _ => {}
            }
        }
        for block in cursor.block_ids() {
            let op = cursor.terminator_op(block);
            if op == Op::Return || op.is_tail_call() {
                cursor.goto_end(block);
                self.release(cursor, (saved, frame));
            }
        }
        if let Some(catch) = self.catch {
            self.release_when_unwinding(cursor, catch, (saved, frame))?;
        }
        Ok(slots.len() as u32)
    }

    fn release_when_unwinding(
        &self,
        func: &mut Cursor<'_>,
        catch: Op,
        frame: (Value, Value),
    ) -> Result<(), &'static str> {
        let blocks = func.block_ids();
        let [pad, handler] = [(); 2].map(|()| func.add_block());
        blocks.into_iter().for_each(|block| func.protect(block, &Edge::new(pad, &[])));
        if !func
            .blocks()
            .any(|block| func.unwind_edge(block).is_some_and(|edge| edge.target == pad))
        {
            [pad, handler].into_iter().for_each(|block| func.remove_block(block));
            return Ok(());
        }
        if catch == Op::Catch && !func.module.features.contains(Features::REFERENCE_TYPES) {
            return Err(
                "can only be given back after an exception with `--enable-reference-types`",
            );
        }
        func.terminate(pad, catch, &[], Imm::None, [Edge::new(handler, &[])]);
        func[pad].terminator.cases = Cases::Catch([Clause { tag: None, captures: true }].into());
        let (ty, rethrow) = match catch {
            Op::Catch => (HeapType::Exn.non_null().into(), Op::ThrowRef),
            _ => (Type::TOKEN, Op::Rethrow),
        };
        func.goto_end(handler);
        let exception = func.create(Op::Receive, &[], Imm::None, &[ty]);
        func.place(exception);
        self.release(func, frame);
        func.terminate(handler, rethrow, &[exception], Imm::None, []);
        Ok(())
    }
}
