//! Replaces a struct or a small array that never leaves its function by its fields.
//!
//! ```text
//!     %point = struct.new $point %x, %y
//!     %first = struct.get $point 0 %point       is %x, and nothing is allocated
//! ```
//!
//! A struct qualifies if it is only read, written, compared, tested and cast to types that it has.
//! No parameter, field or callee can then hold it, so every use sees the object that its `struct.new`
//! made last, and one variable per written field can stand for it. SSA construction does the rest.
//! An array is a struct here, if its length and all indices into it are constant and in bounds.
//! Removing a struct can free those that it held, so a few rounds run, each linear.

use cranelift_entity::SecondaryMap;

use crate::analysis::facts::CastOutcome;
use crate::analysis::objects::{allocated_type, constant_length};
use crate::analysis::{UseSite, Uses};
use crate::ir::{
    Const, Cursor, Features, Function, HeapType, Imm, Module, Op, Type, TypeId, Value, Var,
};
use crate::passes::{Changed, Context, Pass};

/// How deep a struct may be held in others. Deeper nests are rare.
const MAX_ROUNDS: usize = 3;

/// Each element that is written takes a local.
const MAX_ELEMENTS: u32 = 16;

pub const PASS: Pass =
    Pass::function("scalar-replace", "Replace structs that do not escape by their fields", run)
        .preserving_summaries();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut changed = Changed::NOTHING;
    if !cx.module.features.contains(Features::GC) {
        return changed;
    }
    for _ in 0..MAX_ROUNDS {
        let Some(mut confined) = Confined::find(cx.module, func) else { break };
        confined.objects.iter().for_each(|_| changed |= Changed::VALUES);
        let variables = func.vars.len();
        let cfg = cx.cfg(func);
        let mut cursor = Cursor::new(cx.module, func);
        for &block in cfg.reverse_postorder() {
            for position in 0..cursor[block].insts().len() {
                let inst = cursor.goto(block, position);
                confined.rewrite(&mut cursor, inst);
            }
        }
        drop(cursor);
        func.commit();
        if func.vars.len() > variables {
            cx.promote_variables(func);
        }
    }
    changed
}

/// Where a replaced field lives.
#[derive(Clone, Copy)]
enum Home {
    /// It keeps the value that it starts with.
    Value(Value),
    Var(Var),
}

/// A struct that does not escape.
struct Object {
    ty: TypeId,
    is_written: Vec<bool>,
    /// Filled in when the allocation is rewritten.
    fields: Vec<Home>,
}

/// The structs of a function that do not escape.
struct Confined {
    objects: Vec<Object>,
    /// The object that each allocation, and each cast of one, refers to.
    object_of: SecondaryMap<Value, Option<u32>>,
}

impl Confined {
    fn find(module: &Module, func: &Function) -> Option<Confined> {
        let mut allocations = func.insts().filter(|&inst| is_candidate(func, inst)).peekable();
        allocations.peek()?;
        let uses = Uses::compute(func);
        let mut found = Confined { objects: Vec::new(), object_of: SecondaryMap::new() };
        let mut aliases = Vec::new();
        for new in allocations {
            if let Some(object) = examine(module, func, &uses, new, &mut aliases) {
                aliases
                    .iter()
                    .for_each(|&alias| found.object_of[alias] = Some(found.objects.len() as u32));
                found.objects.push(object);
            }
        }
        (!found.objects.is_empty()).then_some(found)
    }

    /// Replaces the instruction at the cursor, if it makes or uses one of the objects.
    fn rewrite(&mut self, func: &mut Cursor<'_>, inst: Value) {
        let operand =
            |index: usize| func.args(inst).get(index).and_then(|&arg| self.object_of[arg]);
        let (first, second) = (operand(0), operand(1));
        let Some(object) = self.object_of[inst].or(first).or(second) else { return };
        let (object, module) = (&mut self.objects[object as usize], func.module);
        let fields = module.types.fields(object.ty);
        let truth =
            |func: &mut Cursor<'_>, holds: bool| Some(func.constant(Const::I32(holds.into())));
        let result = match (func.op(inst), func.imm(inst)) {
            (op, _) if is_candidate(func, inst) => {
                for (index, &is_written) in object.is_written.iter().enumerate() {
                    let given = match op {
                        Op::ArrayNewDefault => None,
                        Op::ArrayNew => Some(func.args(inst)[0]),
                        _ => func.args(inst).get(index).copied(),
                    };
                    let ty = fields[index.min(fields.len() - 1)].storage.unpacked();
                    object.fields.push(initialise(func, given, ty, is_written));
                }
                None
            }
            _ if let Some(index) = accessed(func, inst) => access(func, inst, object.fields[index]),
            (Op::ArrayLen, _) => Some(func.int(Type::I32, object.fields.len() as i64)),
            (Op::RefIsNull, _) => truth(func, false),
            (Op::RefEq, _) => truth(func, first == second),
            (Op::RefTest, imm) => truth(func, passes(module, object.ty, imm)),
            _ => None,
        };
        match result {
            Some(result) => func.replace(inst, result),
            None => func.remove(inst),
        }
    }
}

fn is_candidate(func: &Function, inst: Value) -> bool {
    match func.op(inst) {
        Op::StructNew | Op::StructNewDefault => true,
        Op::ArrayNew | Op::ArrayNewDefault | Op::ArrayNewFixed => {
            constant_length(func, inst).is_some_and(|length| length <= MAX_ELEMENTS)
        }
        _ => false,
    }
}

/// The field or the constant index that `inst` reads or writes.
fn accessed(func: &Function, inst: Value) -> Option<usize> {
    match (func.op(inst), func.imm(inst)) {
        (Op::StructGet | Op::StructGetS | Op::StructGetU | Op::StructSet, Imm::Field(_, index)) => {
            Some(index as usize)
        }
        (Op::ArrayGet | Op::ArrayGetS | Op::ArrayGetU | Op::ArraySet, _) => {
            func.as_i32(func.args(inst)[1]).map(|index| index as u32 as usize)
        }
        _ => None,
    }
}

/// Describes the struct that `new` makes, unless it escapes, and lists the values that refer to it.
fn examine(
    module: &Module,
    func: &Function,
    uses: &Uses,
    new: Value,
    aliases: &mut Vec<Value>,
) -> Option<Object> {
    let ty = allocated_type(func.op(new), func.imm(new))?;
    let length = constant_length(func, new).map_or(module.types.fields(ty).len(), |n| n as usize);
    aliases.clear();
    aliases.push(new);
    let mut written = Vec::new();
    let mut next = 0;
    while let Some(&alias) = aliases.get(next) {
        next += 1;
        for used in &uses[alias] {
            let UseSite::Inst(user) = used.site else { return None };
            match (func.op(user), func.imm(user)) {
                (Op::RefIsNull | Op::RefEq | Op::RefTest | Op::ArrayLen, _) => {}
                (op, _) if let Some(index) = accessed(func, user) => {
                    if index >= length || func.args(user)[1..].contains(&alias) {
                        return None;
                    }
                    written.extend(matches!(op, Op::StructSet | Op::ArraySet).then_some(index));
                }
                (Op::RefAsNonNull, _) => aliases.push(user),
                (Op::RefCast, imm) if passes(module, ty, imm) => aliases.push(user),
                _ => return None,
            }
        }
    }
    let mut is_written = vec![false; length];
    written.into_iter().for_each(|index| is_written[index] = true);
    Some(Object { ty, is_written, fields: Vec::new() })
}

/// Whether an object of exactly the type `ty` passes the test or cast with this immediate.
fn passes(module: &Module, ty: TypeId, imm: Imm) -> bool {
    matches!(imm, Imm::Ref(to) if CastOutcome::of(module, HeapType::Exact(ty).non_null(), to) == CastOutcome::Always)
}

fn initialise(func: &mut Cursor<'_>, given: Option<Value>, ty: Type, is_written: bool) -> Home {
    let default = || func.constant(Const::zero(ty).expect("`struct.new_default` has defaults"));
    let initial = given.unwrap_or_else(default);
    if !is_written {
        return Home::Value(initial);
    }
    let var = func.vars.push(ty);
    func.insert(Op::VarSet, &[initial], Imm::Var(var));
    Home::Var(var)
}

/// Does the work of a write, or of a read and returns its result.
fn access(func: &mut Cursor<'_>, inst: Value, home: Home) -> Option<Value> {
    let op = func.op(inst);
    let held = match home {
        Home::Value(value) => value,
        Home::Var(var) if matches!(op, Op::StructSet | Op::ArraySet) => {
            let stored = func.arg(inst, func.args(inst).len() - 1);
            func.insert(Op::VarSet, &[stored], Imm::Var(var));
            return None;
        }
        Home::Var(var) => func.insert(Op::VarGet, &[], Imm::Var(var)),
    };
    let Some(bits) = func.module.packed_bits(func.imm(inst)) else { return Some(held) };
    let extend = if bits == 8 { Op::I32Extend8S } else { Op::I32Extend16S };
    Some(if matches!(op, Op::StructGetU | Op::ArrayGetU) {
        func.insert_with_int(Op::I32And, held, (1 << bits) - 1)
    } else if func.module.features.contains(extend.feature()) {
        func.insert(extend, &[held], Imm::None)
    } else {
        let on_top = func.insert_with_int(Op::I32Shl, held, (32 - bits).into());
        func.insert_with_int(Op::I32ShrS, on_top, (32 - bits).into())
    })
}
