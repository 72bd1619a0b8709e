//! Replaces a struct that never leaves its function by its fields.
//!
//! ```text
//!     %point = struct.new $point %x, %y
//!     %first = struct.get $point 0 %point       is %x, and nothing is allocated
//! ```
//!
//! A struct qualifies if it is only read, written, compared, tested and cast to types that it has.
//! No parameter, field or callee can then hold it, so every use sees the object that its `struct.new`
//! made last, and one variable per written field can stand for it. SSA construction does the rest.
//! Removing a struct can free those that it held, so a few rounds run, each linear.

use cranelift_entity::SecondaryMap;

use crate::analysis::{UseSite, Uses};
use crate::ir::{
    Block, Const, Features, Function, HeapType, Imm, Module, Op, Storage, Type, TypeId, Value, Var,
};
use crate::passes::{Changed, Context};

const MAX_ROUNDS: usize = 3;

/// Runs the pass.
pub fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut changed = Changed::NOTHING;
    if !cx.module.features.contains(Features::GC) {
        return changed;
    }
    for _ in 0..MAX_ROUNDS {
        let Some(mut plan) = Plan::find(cx.module, func) else { break };
        plan.objects.iter().for_each(|_| changed |= Changed::VALUES);
        let variables = func.vars.len();
        for &block in cx.cfg(func).reverse_postorder() {
            for inst in std::mem::take(&mut func[block].insts) {
                plan.rewrite(cx.module, &mut Cursor { func, block, inst });
            }
        }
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

struct Plan {
    objects: Vec<Object>,
    /// The object that each allocation, and each cast of one, refers to.
    object_of: SecondaryMap<Value, Option<u32>>,
}

impl Plan {
    fn find(module: &Module, func: &Function) -> Option<Plan> {
        let is_allocation =
            |&inst: &Value| matches!(func.op(inst), Op::StructNew | Op::StructNewDefault);
        let mut allocations = func.insts().filter(is_allocation).peekable();
        allocations.peek()?;
        let uses = Uses::compute(func);
        let mut plan = Plan { objects: Vec::new(), object_of: SecondaryMap::new() };
        let mut aliases = Vec::new();
        for new in allocations {
            if let Some(object) = confined(module, func, &uses, new, &mut aliases) {
                aliases
                    .iter()
                    .for_each(|&alias| plan.object_of[alias] = Some(plan.objects.len() as u32));
                plan.objects.push(object);
            }
        }
        (!plan.objects.is_empty()).then_some(plan)
    }

    /// Puts the cursor's instruction back into its block, or what replaces it.
    fn rewrite(&mut self, module: &Module, at: &mut Cursor<'_>) {
        let (inst, op) = (at.inst, at.func.op(at.inst));
        let operand =
            |index: usize| at.func.args(inst).get(index).and_then(|&arg| self.object_of[arg]);
        let (first, second) = (operand(0), operand(1));
        let Some(object) = self.object_of[inst].or(first).or(second) else {
            return at.func[at.block].insts.push(inst);
        };
        let object = &mut self.objects[object as usize];
        let fields = module.types.fields(object.ty);
        at.func.attribute_to(at.func.source(inst));
        let result = match (op, at.func.imm(inst)) {
            (Op::StructNew | Op::StructNewDefault, _) => {
                for (index, field) in fields.iter().enumerate() {
                    let home =
                        at.initialise(index, field.storage.unpacked(), object.is_written[index]);
                    object.fields.push(home);
                }
                None
            }
            (_, Imm::Field(_, index)) => {
                let storage = fields[index as usize].storage;
                at.access(module, object.fields[index as usize], storage)
            }
            (Op::RefIsNull, _) => Some(at.constant(0)),
            (Op::RefEq, _) => Some(at.constant((first == second).into())),
            (Op::RefTest, imm) => Some(at.constant(passes(module, object.ty, imm).into())),
            _ => None,
        };
        match result {
            Some(result) => at.func.replace(inst, result),
            None => at.func.remove(inst),
        }
    }
}

/// Describes the struct that `new` makes, unless it escapes, and lists the values that refer to it.
fn confined(
    module: &Module,
    func: &Function,
    uses: &Uses,
    new: Value,
    aliases: &mut Vec<Value>,
) -> Option<Object> {
    let Imm::Type(ty) = func.imm(new) else { return None };
    aliases.clear();
    aliases.push(new);
    let mut written = Vec::new();
    let mut next = 0;
    while let Some(&alias) = aliases.get(next) {
        next += 1;
        for used in &uses[alias] {
            let UseSite::Inst(user) = used.site else { return None };
            match (func.op(user), func.imm(user)) {
                (Op::StructGet | Op::StructGetS | Op::StructGetU, _) => {}
                (Op::RefIsNull | Op::RefEq | Op::RefTest, _) => {}
                (Op::StructSet, Imm::Field(_, index)) if func.args(user)[1] != alias => {
                    written.push(index)
                }
                (Op::RefAsNonNull, _) => aliases.push(user),
                (Op::RefCast, imm) if passes(module, ty, imm) => aliases.push(user),
                _ => return None,
            }
        }
    }
    let mut is_written = vec![false; module.types.fields(ty).len()];
    written.into_iter().for_each(|index| is_written[index as usize] = true);
    Some(Object { ty, is_written, fields: Vec::new() })
}

/// Whether an object of exactly the type `ty` passes the test or cast with this immediate.
fn passes(module: &Module, ty: TypeId, imm: Imm) -> bool {
    matches!(imm, Imm::Ref(to) if module.types.is_heap_subtype(HeapType::Exact(ty), to.heap))
}

/// The end of a block that is being rebuilt, and the instruction that stood there.
struct Cursor<'a> {
    func: &'a mut Function,
    block: Block,
    inst: Value,
}

impl Cursor<'_> {
    fn constant(&mut self, number: i32) -> Value {
        self.func.constant(Const::I32(number))
    }

    fn with_constant(&mut self, op: Op, value: Value, number: i32) -> Value {
        let args = [value, self.constant(number)];
        self.func.push(self.block, op, &args, Imm::None, &[Type::I32])
    }

    fn initialise(&mut self, index: usize, ty: Type, is_written: bool) -> Home {
        let initial = match self.func.args(self.inst).get(index) {
            Some(&operand) => operand,
            None => self.func.constant(Const::zero(ty).expect("`struct.new_default` has defaults")),
        };
        if !is_written {
            return Home::Value(initial);
        }
        let var = self.func.vars.push(ty);
        self.func.push(self.block, Op::VarSet, &[initial], Imm::Var(var), &[]);
        Home::Var(var)
    }

    /// Does the work of a `struct.set`, or of a `struct.get` and returns its result.
    fn access(&mut self, module: &Module, home: Home, storage: Storage) -> Option<Value> {
        let op = self.func.op(self.inst);
        let held = match home {
            Home::Value(value) => value,
            Home::Var(var) if op == Op::StructSet => {
                let stored = self.func.arg(self.inst, 1);
                self.func.push(self.block, Op::VarSet, &[stored], Imm::Var(var), &[]);
                return None;
            }
            Home::Var(var) => {
                self.func.push(self.block, Op::VarGet, &[], Imm::Var(var), &[storage.unpacked()])
            }
        };
        let (bits, extend) = match storage {
            Storage::Value(_) => return Some(held),
            Storage::I8 => (8, Op::I32Extend8S),
            Storage::I16 => (16, Op::I32Extend16S),
        };
        Some(if op == Op::StructGetU {
            self.with_constant(Op::I32And, held, (1 << bits) - 1)
        } else if module.features.contains(extend.feature()) {
            self.func.push(self.block, extend, &[held], Imm::None, &[Type::I32])
        } else {
            let on_top = self.with_constant(Op::I32Shl, held, 32 - bits);
            self.with_constant(Op::I32ShrS, on_top, 32 - bits)
        })
    }
}
