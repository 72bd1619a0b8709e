//! One instance of a module, with a stand-in for each import. It can reach nothing outside itself.
//!
//! A stand-in depends only on its name and on the calls so far, never on its position, so a module
//! and its optimized form meet the same host even if one has lost its unused imports.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::convert::Infallible;

use wasm_encoder::reencode::{self, Reencode};
use wasmparser::{Parser, Payload, TypeRef};
use wasmtime::{
    AsContextMut, Caller, Engine, Extern, ExternType, Func, FuncType, Global, Instance, Module,
    Store, StoreLimits, StoreLimitsBuilder, Val, ValType,
};

use super::Random;
use super::engine::{Stop, describe};

/// How the stand-ins behave.
#[derive(Clone, Debug, Default)]
pub struct Host {
    /// The source of their values. Without one, a function returns its first argument of the right
    /// type, and everything else is zero.
    pub random: Option<Random>,
    /// An export of type `() -> i32` that each imported function calls back.
    pub callback: Option<&'static str>,
}

pub struct State {
    host: Host,
    calls: Vec<String>,
    limits: StoreLimits,
}

pub struct Sandbox {
    pub store: Store<State>,
    /// The exports, and the imports as `module.field`.
    pub items: BTreeMap<String, Extern>,
    /// How instantiation ended.
    pub instance: Result<Instance, Stop>,
}

const MEMORY_LIMIT: usize = 1 << 30;
const TABLE_LIMIT: usize = 1 << 20;

pub fn compile(engine: &Engine, binary: &[u8]) -> Result<Module, String> {
    Module::new(engine, unshared(binary)).map_err(|error| format!("{error:#}"))
}

impl Sandbox {
    /// Fails if wasmtime cannot compile the module, or if no stand-in fits an import.
    pub fn new(engine: &Engine, binary: &[u8], host: Host, fuel: u64) -> Result<Sandbox, String> {
        Sandbox::start(&compile(engine, binary)?, host, fuel)
    }

    /// Fails if no stand-in fits an import.
    pub fn start(module: &Module, host: Host, fuel: u64) -> Result<Sandbox, String> {
        Sandbox::start_with(module, host, fuel, stand_in)
    }

    /// The same, with the caller's stand-ins.
    pub fn start_with(
        module: &Module,
        host: Host,
        fuel: u64,
        mut stand_in: impl FnMut(&mut Store<State>, &str, ExternType) -> wasmtime::Result<Extern>,
    ) -> Result<Sandbox, String> {
        let limits =
            StoreLimitsBuilder::new().memory_size(MEMORY_LIMIT).table_elements(TABLE_LIMIT);
        let mut store =
            Store::new(module.engine(), State { host, calls: Vec::new(), limits: limits.build() });
        store.limiter(|state| &mut state.limits);
        let mut items = BTreeMap::new();
        let mut imports = Vec::new();
        for import in module.imports() {
            let name = format!("{}.{}", import.module(), import.name());
            let item = stand_in(&mut store, &name, import.ty())
                .map_err(|error| format!("no stand-in fits the import `{name}`: {error:#}"))?;
            // Which of two imports with one name survives optimization is open, so neither is watched.
            items.entry(name).and_modify(|seen| *seen = None).or_insert(Some(item.clone()));
            imports.push(item);
        }
        let mut items: BTreeMap<_, _> =
            items.into_iter().filter_map(|(name, item)| Some((name, item?))).collect();
        store.set_fuel(fuel).expect("the engine counts fuel");
        let instance = Instance::new(&mut store, module, &imports);
        let instance = instance.map_err(|error| Stop::of(&mut store, &error));
        if let Ok(instance) = instance {
            let exports = instance.exports(&mut store);
            items.extend(exports.map(|export| (export.name().to_owned(), export.into_extern())));
        }
        Ok(Sandbox { store, items, instance })
    }

    /// The exported function with this name.
    pub fn func(&mut self, name: &str) -> Option<Func> {
        self.instance.as_ref().ok()?.get_func(&mut self.store, name)
    }

    pub fn call(&mut self, func: Func, args: &[Val], fuel: u64) -> Result<Vec<Val>, Stop> {
        let mut results = vec![Val::I32(0); func.ty(&self.store).results().len()];
        self.store.set_fuel(fuel).expect("the engine counts fuel");
        let outcome = func.call(&mut self.store, args, &mut results);
        outcome.map(|()| results).map_err(|error| Stop::of(&mut self.store, &error))
    }

    /// The calls to imports since this was last asked.
    pub fn take_calls(&mut self) -> Vec<String> {
        std::mem::take(&mut self.store.data_mut().calls)
    }
}

/// A value of type `ty`, unless only the module can make one.
pub fn random_value(random: &mut Random, ty: &ValType) -> Option<Val> {
    Some(match ty {
        ValType::I32 => Val::I32(random.integer(32) as i32),
        ValType::I64 => Val::I64(random.integer(64)),
        ValType::F32 => Val::F32((random.float() as f32).to_bits()),
        ValType::F64 => Val::F64(random.float().to_bits()),
        ValType::V128 => {
            Val::V128((u128::from(random.bits()) << 64 | random.integer(64) as u64 as u128).into())
        }
        ValType::Ref(_) => ty.default_value()?,
    })
}

fn stand_in(store: &mut Store<State>, name: &str, ty: ExternType) -> wasmtime::Result<Extern> {
    match (&ty, &store.data().host.random) {
        (ExternType::Func(ty), _) => Ok(imported_func(store, name.to_owned(), ty.clone()).into()),
        (ExternType::Global(global), Some(random))
            if let Some(value) = random_value(&mut random.keyed(name), global.content()) =>
        {
            Ok(Global::new(store, global.clone(), value)?.into())
        }
        _ => ty.default_value(store),
    }
}

fn imported_func(store: &mut Store<State>, name: String, ty: FuncType) -> Func {
    Func::new(store, ty.clone(), move |mut caller, args, results| {
        let mut call = format!("{name}({})", describe(&mut caller, args));
        if let Some(seen) = call_back(&mut caller)? {
            call += &format!(" in state {seen}");
        }
        let state = caller.data_mut();
        for (result, wanted) in results.iter_mut().zip(ty.results()) {
            let mut alike = ty.params().zip(args).filter(|(param, _)| param.matches(&wanted));
            let value = match &mut state.host.random {
                Some(random) => random_value(random, &wanted),
                None => alike.next().map(|(_, arg)| *arg).or(wanted.default_value()),
            };
            *result = value.ok_or(wasmtime::Trap::NullReference)?;
        }
        state.calls.push(call);
        Ok(())
    })
}

fn call_back(caller: &mut Caller<'_, State>) -> wasmtime::Result<Option<i32>> {
    let export = caller.data().host.callback.and_then(|name| caller.get_export(name));
    let Some(Extern::Func(func)) = export else { return Ok(None) };
    func.typed::<(), i32>(&*caller)?.call(caller.as_context_mut(), ()).map(Some)
}

/// The module with its memories private. With one thread, all that changes is that a wait traps
/// where it could have blocked for ever, and that the host can read the memory safely.
fn unshared(binary: &[u8]) -> Cow<'_, [u8]> {
    struct Unshare;
    impl Reencode for Unshare {
        type Error = Infallible;
        fn memory_type(
            &mut self,
            ty: wasmparser::MemoryType,
        ) -> Result<wasm_encoder::MemoryType, reencode::Error> {
            Ok(reencode::utils::memory_type(self, wasmparser::MemoryType { shared: false, ..ty }))
        }
    }
    let declares_shared = |payload| match payload {
        Payload::MemorySection(memories) => memories.into_iter().flatten().any(|ty| ty.shared),
        Payload::ImportSection(imports) => {
            let mut types = imports.into_imports().flatten().map(|import| import.ty);
            types.any(|ty| matches!(ty, TypeRef::Memory(memory) if memory.shared))
        }
        _ => false,
    };
    let mut private = wasm_encoder::Module::new();
    let is_rewritten = Parser::new(0).parse_all(binary).map_while(Result::ok).any(declares_shared)
        && Unshare.parse_core_module(&mut private, Parser::new(0), binary).is_ok();
    if is_rewritten { Cow::Owned(private.finish()) } else { Cow::Borrowed(binary) }
}
