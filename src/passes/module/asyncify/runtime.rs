//! The state, the exports that change it, and the helpers that save and restore values.
//!
//! The data holds the top of the saved stack, which grows upward, and then its end.

use rustc_hash::FxHashMap;

use super::super::thunks::remove_functions;
use crate::ir::{Const, Cursor, Edge, Export, Features, Func, FuncId, Function, Global, GlobalId};
use crate::ir::{Imm, Import, Limits, Memory, MemoryId, Module, Op, Space, Type, Value};
use crate::passes::Arguments;
use crate::{Error, ErrorKind};

/// The most values that one helper saves. Each count takes a function and a type.
const MOST_SAVED: usize = 8;

const HELD: &str = "asyncify.held.";

/// The functions through which the host, or a runtime inside the module, drives Asyncify.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Control {
    StartUnwind,
    StopUnwind,
    StartRewind,
    StopRewind,
    GetState,
}

const CONTROLS: [(Control, &str); 5] = [
    (Control::StartUnwind, "start_unwind"),
    (Control::StopUnwind, "stop_unwind"),
    (Control::StartRewind, "start_rewind"),
    (Control::StopRewind, "stop_rewind"),
    (Control::GetState, "get_state"),
];

impl Control {
    pub fn imported_as(func: &Func) -> Option<Control> {
        let import = func.import.as_ref().filter(|import| import.module == "asyncify")?;
        CONTROLS.iter().find(|control| control.1 == import.field).map(|control| control.0)
    }
}

pub struct Runtime {
    /// 0 normally, 1 while unwinding, and 2 while rewinding.
    pub state: GlobalId,
    /// Traps unless the state is its argument.
    pub expect_state: Option<FuncId>,
    data: GlobalId,
    memory: MemoryId,
    pointer: Type,
    controls: Vec<FuncId>,
    /// By the type and the number of the values.
    savers: FxHashMap<(Type, usize), FuncId>,
    restorers: FxHashMap<Type, FuncId>,
}

fn usage(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, format!("cannot asyncify: {message}"))
}

impl Runtime {
    /// Adds all that frames with these layouts need, and the check of the state if that is wanted.
    pub fn add(
        module: &mut Module,
        args: &Arguments,
        layouts: impl Iterator<Item = Vec<Type>>,
        checks: bool,
    ) -> Result<Runtime, Error> {
        let memory = choose_memory(module, args)?;
        let pointer = module.memories[memory].limits.address;
        let state = add_global(module, "__asyncify_state", Type::I32, args)?;
        let data = add_global(module, "__asyncify_data", pointer, args)?;
        let (controls, savers, restorers) = Default::default();
        let mut this = Runtime {
            state,
            expect_state: None,
            data,
            memory,
            pointer,
            controls,
            savers,
            restorers,
        };
        for (control, name) in CONTROLS {
            let name = format!("asyncify_{name}");
            let func = this.control(module, control);
            this.controls.push(add_function(module, &name, func));
            export(module, name, Space::Func, this.controls[control as usize].as_u32())?;
        }
        for layout in layouts {
            for run in layout.chunk_by(PartialEq::eq) {
                this.add_helpers(module, run[0], run.len().min(MOST_SAVED));
            }
        }
        if checks {
            let check = build(module, &[Type::I32], &[], |func| {
                let states =
                    [func.params()[0], func.insert(Op::GlobalGet, &[], Imm::Global(state))];
                let has_changed = func.insert(Op::I32Ne, &states, Imm::None);
                return_unless(func, has_changed);
            });
            this.expect_state = Some(add_function(module, "asyncify.expect_state", check));
        }
        Ok(this)
    }

    pub fn save(&self, func: &mut Cursor<'_>, values: &[Value]) {
        let runs = Vec::from_iter(values.chunk_by(|&a, &b| func.ty(a) == func.ty(b)));
        for chunk in runs.into_iter().flat_map(|run| run.chunks(MOST_SAVED)) {
            func.insert(Op::Call, chunk, Imm::Func(self.savers[&(func.ty(chunk[0]), chunk.len())]));
        }
    }

    pub fn restore(&self, func: &mut Cursor<'_>, ty: Type) -> Value {
        func.insert(Op::Call, &[], Imm::Func(self.restorers[&ty]))
    }

    /// Puts the new functions in the place of the module's imports from `asyncify`.
    pub fn serve_imports(&self, module: &mut Module) -> Result<(), Error> {
        let mut served = FxHashMap::default();
        for (id, func) in &module.funcs {
            let Some(Import { field, .. }) =
                func.import.as_ref().filter(|it| it.module == "asyncify")
            else {
                continue;
            };
            let control = Control::imported_as(func).map(|control| self.controls[control as usize]);
            let control = control.filter(|&control| module.funcs[control].ty == func.ty);
            served.insert(
                id,
                control
                    .ok_or_else(|| usage(format!("there is no `asyncify.{field}` of that type")))?,
            );
        }
        let imports = Vec::from_iter(module.funcs.keys().filter(|id| served.contains_key(id)));
        remove_functions(module, &imports, |id| served.get(&id).copied().unwrap_or(id));
        Ok(())
    }

    /// Accesses the word at this position in the data.
    fn word(&self, position: u64) -> (Op, Op, Imm) {
        let (size, load, store) = accesses(self.pointer);
        (load, store, Imm::access(self.memory, position * u64::from(size), size))
    }

    fn read_word(&self, func: &mut Cursor<'_>, position: u64) -> Value {
        let data = func.insert(Op::GlobalGet, &[], Imm::Global(self.data));
        let (load, _, imm) = self.word(position);
        func.insert(load, &[data], imm)
    }

    /// Moves the top of the saved stack, and returns where it was and where it is.
    fn move_top(&self, func: &mut Cursor<'_>, distance: i64) -> (Value, Value) {
        let data = func.insert(Op::GlobalGet, &[], Imm::Global(self.data));
        let old = self.read_word(func, 0);
        let new = func.insert_with_int(Op::I32Add, old, distance);
        let (_, store, imm) = self.word(0);
        func.insert(store, &[data, new], imm);
        (old, new)
    }

    fn control(&self, module: &Module, control: Control) -> Function {
        let (state, params) = match control {
            Control::StartUnwind => (1, &[self.pointer][..]),
            Control::StartRewind => (2, &[self.pointer][..]),
            Control::StopUnwind | Control::StopRewind => (0, &[][..]),
            Control::GetState => {
                return build(module, &[], &[Type::I32], |func| {
                    let state = func.insert(Op::GlobalGet, &[], Imm::Global(self.state));
                    func.ret(&[state]);
                });
            }
        };
        build(module, params, &[], |func| {
            let state = func.int(Type::I32, state);
            func.insert(Op::GlobalSet, &[state], Imm::Global(self.state));
            if let [data] = *func.params() {
                func.insert(Op::GlobalSet, &[data], Imm::Global(self.data));
            }
            let bounds = [0, 1].map(|position| self.read_word(func, position));
            let has_overflowed = func.insert_int(Op::I32GtU, &bounds);
            return_unless(func, has_overflowed);
        })
    }

    /// Adds the helpers that restore a value of this type, and that save any number up to `count`.
    fn add_helpers(&mut self, module: &mut Module, ty: Type, count: usize) {
        let (size, load, store) = accesses(ty);
        // The top is only ever aligned to four bytes.
        let access = Imm::access(self.memory, 0, 4);
        if !self.restorers.contains_key(&ty) {
            let restorer = build(module, &[], &[ty], |func| {
                let (_, address) = self.move_top(func, -i64::from(size));
                let value = func.insert(load, &[address], access);
                func.ret(&[value]);
            });
            self.restorers
                .insert(ty, add_function(module, &format!("asyncify.restore.{ty}"), restorer));
        }
        for count in 1..=count {
            if self.savers.contains_key(&(ty, count)) {
                continue;
            }
            let saver = build(module, &vec![ty; count], &[], |func| {
                let values = func.params().to_vec();
                if let [value] = values[..] {
                    let (address, _) = self.move_top(func, size.into());
                    func.insert(store, &[address, value], access);
                } else {
                    values.chunks(count - 1).for_each(|part| self.save(func, part));
                }
                func.ret(&[]);
            });
            self.savers.insert(
                (ty, count),
                add_function(module, &format!("asyncify.save.{ty}.{count}"), saver),
            );
        }
    }
}

fn accesses(ty: Type) -> (u32, Op, Op) {
    ty.accesses().expect("only numbers and vectors are saved")
}

fn build(
    module: &Module,
    params: &[Type],
    results: &[Type],
    fill: impl FnOnce(&mut Cursor<'_>),
) -> Function {
    let mut func = Function::new(params, results);
    fill(&mut Cursor::new(module, &mut func));
    func
}

fn return_unless(func: &mut Cursor<'_>, failed: Value) {
    let (block, [trap, done]) = (func.block(), [(); 2].map(|()| func.add_block()));
    func.terminate(
        block,
        Op::BrIf,
        &[failed],
        Imm::None,
        [trap, done].map(|to| Edge::new(to, &[])),
    );
    func.continue_in(done);
    func.ret(&[]);
}

fn add_function(module: &mut Module, name: &str, body: Function) -> FuncId {
    let id = module.add_function(body);
    module.funcs[id].name = Some(name.into());
    module.funcs[id].never_inline = true;
    id
}

fn export(module: &mut Module, name: String, space: Space, index: u32) -> Result<(), Error> {
    if module.exports.iter().any(|export| export.name == name) {
        return Err(usage(format!("the module exports `{name}` already")));
    }
    module.exports.push(Export::new(name, space, index));
    Ok(())
}

fn add_global(
    module: &mut Module,
    name: &str,
    ty: Type,
    args: &Arguments,
) -> Result<GlobalId, Error> {
    let is_imported = args.has("asyncify-import-globals") || args.has("asyncify-relocatable");
    let is_exported = args.has("asyncify-export-globals");
    let global = module.globals.push(Global {
        name: Some(name.into()),
        import: is_imported.then(|| Import::new("env".into(), name.into())),
        init: (!is_imported).then(|| Const::int(ty, 0).into()),
        ..Global::new(ty, true)
    });
    if is_imported || is_exported {
        module.features |= Features::MUTABLE_GLOBAL;
    }
    if is_exported {
        export(module, name.into(), Space::Global, global.as_u32())?;
    }
    Ok(global)
}

/// Exports every memory until [`choose_memory`], since the code may not use the one that will hold the stack.
pub fn hold_memories(module: &mut Module) {
    let held = module
        .memories
        .keys()
        .map(|id| Export::new(format!("{HELD}{id}"), Space::Memory, id.as_u32()));
    module.exports.extend(held);
}

fn choose_memory(module: &mut Module, args: &Arguments) -> Result<MemoryId, Error> {
    module.exports.retain(|export| !export.name.starts_with(HELD));
    if let Some(name) = args.text("asyncify-memory") {
        let export = module.exports.iter().find(|it| it.space == Space::Memory && it.name == name);
        let export = export.ok_or_else(|| usage(format!("no memory is exported as `{name}`")))?;
        return Ok(MemoryId::from_u32(export.index));
    }
    match module.memories.len() {
        count if count == 0 || args.has("asyncify-in-secondary-memory") => {
            let pages =
                args.number("asyncify-secondary-memory-size")?.unwrap_or(1).min(1 << 16).into();
            if count > 0 {
                module.features |= Features::MULTI_MEMORY;
            }
            Ok(module.memories.push(Memory::new(Limits {
                address: Type::I32,
                min: pages,
                max: Some(pages),
            })))
        }
        1 => Ok(MemoryId::from_u32(0)),
        _ => Err(usage("the module has several memories".into()).with_help(
            "name the one for the saved stack with `--pass-arg=asyncify-memory@EXPORT`",
        )),
    }
}
