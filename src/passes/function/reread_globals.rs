//! Reads a global again instead of keeping its value in a local.
//!
//! ```text
//!     %sp = i32.sub %old, 8
//!     global.set $sp, %sp
//!     i64.store %sp, 1            the address becomes `global.get $sp`, and %sp needs no local
//! ```
//!
//! A `global.get` is as short as a `local.get`, so a local that mirrors a global only adds the bytes
//! that keep it up to date. Go does that to its stack pointer around every call.
//!
//! The pass follows one global, the one that the function names most, and tracks which value it
//! holds: through `global.get`, `global.set` and block parameters. A loop is first assumed to keep
//! the mirror intact, and a few further sweeps drop the assumptions that fail. Linear. The new reads
//! are loads at run time, and `dce` has to remove what they make dead.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use crate::analysis::memory::Place;
use crate::analysis::{Cfg, EdgeRef, cost, mentions};
use crate::ir::{Block, Cursor, Effects, Function, GlobalId, Imm, Module, Op, Value};
use crate::passes::{Changed, Context, Pass};

/// Each sweep can lose one more level of loops. The last trusts none.
const MAX_SWEEPS: usize = 4;

pub const PASS: Pass =
    Pass::function("reread-globals", "Read a global again instead of keeping it in a local", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let Some(global) = busiest_global(cx.module, func) else { return Changed::NOTHING };
    let cfg = cx.cfg(func);
    let mut mirror = Mirror {
        module: cx.module,
        global,
        at_entry: func.block_map(None.into()),
        at_exit: func.block_map(None.into()),
        breaks_in_loop: func.block_map(false),
        same_as: SecondaryMap::new(),
    };
    for sweep in 1.. {
        mirror.sweep(func, &cfg, sweep < MAX_SWEEPS);
        if mirror.check_loops(func, &cfg) {
            break;
        }
    }
    let needs_local = mirror.values_that_need_a_local(func, &cfg);
    let mut changed = Changed::NOTHING;
    let func = &mut Cursor::new(cx.module, func);
    for &block in cfg.reverse_postorder() {
        changed |= mirror.reread(func, block, &needs_local);
    }
    changed
}

/// The mutable global with a one-byte index that is read and written most often.
fn busiest_global(module: &Module, func: &Function) -> Option<GlobalId> {
    let mut counts = SecondaryMap::<GlobalId, u32>::new();
    for (inst, global) in mentions::of_globals(func) {
        let is_short = cost::instruction(func, inst) <= cost::LOCAL;
        counts[global] += u32::from(is_short && module.globals[global].mutable);
    }
    counts.iter().filter(|entry| *entry.1 > 1).max_by_key(|entry| entry.1).map(|entry| entry.0)
}

/// Which value one global holds, where that is known.
struct Mirror<'a> {
    module: &'a Module,
    global: GlobalId,
    at_entry: SecondaryMap<Block, PackedOption<Value>>,
    at_exit: SecondaryMap<Block, PackedOption<Value>>,
    /// The loop headers whose assumption has failed.
    breaks_in_loop: SecondaryMap<Block, bool>,
    /// For a read of the global, the value that it was known to hold already.
    same_as: SecondaryMap<Value, PackedOption<Value>>,
}

impl Mirror<'_> {
    fn canonical(&self, value: Value) -> Value {
        self.same_as[value].expand().unwrap_or(value)
    }

    /// What the global holds after `inst`, given what it held before.
    fn step(&self, func: &Function, inst: Value, held: Option<Value>) -> Option<Value> {
        match (func.op(inst), func.imm(inst)) {
            (Op::GlobalGet, Imm::Global(global)) if global == self.global => held.or(Some(inst)),
            (Op::GlobalSet, Imm::Global(global)) if global == self.global => {
                Some(self.canonical(func.args(inst)[0]))
            }
            (Op::GlobalSet, Imm::Global(other)) => held.filter(|_| {
                !Place::Global(other).may_overlap(Place::Global(self.global), self.module, func)
            }),
            (op, _) if op.is_call() => {
                held.filter(|_| !self.module.effects(func, inst).contains(Effects::WRITE_GLOBAL))
            }
            _ => held,
        }
    }

    fn sweep(&mut self, func: &Function, cfg: &Cfg, trusts_loops: bool) {
        for &block in cfg.reverse_postorder() {
            let [forward, back] = cfg.forward_and_back(block);
            let is_trusted = back.is_empty() || trusts_loops && !self.breaks_in_loop[block];
            let mut held = forward.first().filter(|_| is_trusted).and_then(|first| {
                let mut candidates = (0..func[block].params.len()).map(Some).chain([None]);
                let arriving = self.at_exit[first.from].expand()?;
                let found = candidates.find(|&param| {
                    forward.iter().all(|&edge| self.delivers(func, edge, param, arriving))
                })?;
                Some(found.map_or(arriving, |index| func[block].params[index]))
            });
            self.at_entry[block] = held.into();
            for inst in func[block].all_insts() {
                held = self.step(func, inst, held);
                if func.op(inst) == Op::GlobalGet && func.imm(inst) == Imm::Global(self.global) {
                    self.same_as[inst] = held.into();
                }
            }
            self.at_exit[block] = held.into();
        }
    }

    /// Whether after `edge` the global equals the parameter with this index, or else `value`.
    fn delivers(&self, func: &Function, edge: EdgeRef, param: Option<usize>, value: Value) -> bool {
        let expected = param.map_or(value, |index| self.canonical(edge.get(func).args[index]));
        self.at_exit[edge.from] == expected.into()
    }

    /// Whether every back edge bears out what its header assumed. Notes those that do not.
    fn check_loops(&mut self, func: &Function, cfg: &Cfg) -> bool {
        let mut all_hold = true;
        for &block in cfg.reverse_postorder().iter().filter(|&&block| cfg.is_loop_header(block)) {
            let Some(held) = self.at_entry[block].expand() else { continue };
            let param = func[block].params.iter().position(|&param| param == held);
            if !cfg.incoming(block).iter().all(|&edge| self.delivers(func, edge, param, held)) {
                self.breaks_in_loop[block] = true;
                all_hold = false;
            }
        }
        all_hold
    }

    /// The values that an instruction uses while the global holds something else. Storing a value to
    /// the global once does not count, since that use can take it from the stack.
    fn values_that_need_a_local(&self, func: &Function, cfg: &Cfg) -> SecondaryMap<Value, bool> {
        let (mut needs_local, mut is_stored) = (func.value_map(false), func.value_map(false));
        for &block in cfg.reverse_postorder() {
            let mut held = self.at_entry[block].expand();
            for inst in func[block].all_insts() {
                let is_store =
                    func.op(inst) == Op::GlobalSet && func.imm(inst) == Imm::Global(self.global);
                for &arg in func.args(inst).iter().filter(|&&arg| held != Some(self.canonical(arg)))
                {
                    needs_local[arg] |= !is_store || std::mem::replace(&mut is_stored[arg], true);
                }
                held = self.step(func, inst, held);
            }
        }
        func.params().iter().for_each(|&param| needs_local[param] = true);
        needs_local
    }

    fn reread(
        &self,
        func: &mut Cursor<'_>,
        block: Block,
        needs_local: &SecondaryMap<Value, bool>,
    ) -> Changed {
        let (imm, ty) = (Imm::Global(self.global), self.module.globals[self.global].ty);
        let mut changed = Changed::NOTHING;
        let mut held = self.at_entry[block].expand();
        for position in 0..=func[block].insts().len() {
            let inst = func.goto(block, position);
            let held_after = self.step(func, inst, held);
            for index in 0..func.args(inst).len() {
                let arg = func.args(inst)[index];
                // A value may have a narrower type than the global, and its user may rely on that.
                if held == Some(self.canonical(arg))
                    && !needs_local[arg]
                    && func.ty(arg) == ty
                    && func.op(arg) != Op::Const
                {
                    let read = func.insert(Op::GlobalGet, &[], imm);
                    func.set_operand(inst, index, read);
                    changed |= Changed::VALUES;
                }
            }
            held = held_after;
        }
        changed
    }
}
