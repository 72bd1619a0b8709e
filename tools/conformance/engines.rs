//! The two engines that scripts run on: wasmtime, and Node for legacy exceptions.

use std::collections::HashMap;
use std::sync::LazyLock;

use irtool::internal::wasmtime::{
    self, AnyRef, Extern, ExternRef, Instance, Module, Rooted, Store, Val, ValType,
};
use irtool::internal::{Stop, Tuning, engine};
use irtool_v8::{Node, hex};
use wast::core::WastArgCore;

use crate::values::Value;

/// A store of instances, which the caller numbers.
pub trait Engine {
    fn instantiate(&mut self, id: usize, binary: &[u8]) -> Result<(), Stop>;
    /// Lets later modules import an instance's exports from `name`.
    fn register(&mut self, id: usize, name: &str) -> Result<(), Stop>;
    /// Calls an exported function, or reads an exported global.
    fn call(
        &mut self,
        id: usize,
        export: &str,
        args: &[&WastArgCore<'_>],
    ) -> Result<Vec<Value>, Stop>;
}

pub struct Wasmtime {
    store: Store<()>,
    instances: HashMap<usize, Instance>,
    registered: HashMap<String, Instance>,
}

impl Wasmtime {
    pub fn new() -> Wasmtime {
        static ENGINE: LazyLock<wasmtime::Engine> = LazyLock::new(|| engine(Tuning::default()));
        Wasmtime {
            store: Store::new(&ENGINE, ()),
            instances: HashMap::new(),
            registered: HashMap::new(),
        }
    }

    fn try_instantiate(&mut self, binary: &[u8]) -> wasmtime::Result<Instance> {
        let module = Module::new(self.store.engine(), binary)?;
        let find = |import: wasmtime::ImportType<'_>| {
            let instance = self.registered.get(import.module());
            let item =
                instance.and_then(|instance| instance.get_export(&mut self.store, import.name()));
            item.ok_or_else(|| wasmtime::format_err!("unknown import `{}`", import.name()))
        };
        let imports = module.imports().map(find).collect::<Result<Vec<_>, _>>()?;
        Instance::new(&mut self.store, &module, &imports)
    }

    fn try_call(
        &mut self,
        id: usize,
        export: &str,
        args: &[&WastArgCore<'_>],
    ) -> wasmtime::Result<Vec<Value>> {
        let results = match self.instances[&id].get_export(&mut self.store, export) {
            Some(Extern::Global(global)) => vec![global.get(&mut self.store)],
            Some(Extern::Func(func)) => {
                let ty = func.ty(&self.store);
                let args = args.iter().zip(ty.params()).map(|(arg, ty)| self.argument(arg, &ty));
                let args = args.collect::<Result<Vec<_>, _>>()?;
                let mut results = vec![Val::I32(0); ty.results().len()];
                func.call(&mut self.store, &args, &mut results)?;
                results
            }
            _ => wasmtime::bail!("no function or global is exported as {export:?}"),
        };
        results.into_iter().map(|result| self.result(result)).collect()
    }

    fn argument(&mut self, arg: &WastArgCore<'_>, ty: &ValType) -> wasmtime::Result<Val> {
        Ok(match arg {
            WastArgCore::I32(number) => Val::I32(*number),
            WastArgCore::I64(number) => Val::I64(*number),
            WastArgCore::F32(float) => Val::F32(float.bits),
            WastArgCore::F64(float) => Val::F64(float.bits),
            WastArgCore::V128(lanes) => Val::V128(u128::from_le_bytes(lanes.to_le_bytes()).into()),
            WastArgCore::RefNull(_) => {
                ty.default_value().ok_or_else(|| wasmtime::format_err!("{ty} cannot be null"))?
            }
            WastArgCore::RefExtern(number) => ExternRef::new(&mut self.store, *number)?.into(),
            WastArgCore::RefHost(number) => {
                let outside = ExternRef::new(&mut self.store, *number)?;
                AnyRef::convert_extern(&mut self.store, outside)?.into()
            }
        })
    }

    fn result(&mut self, result: Val) -> wasmtime::Result<Value> {
        Ok(match result {
            Val::I32(number) => Value::I32(number),
            Val::I64(number) => Value::I64(number),
            Val::F32(bits) => Value::F32(bits),
            Val::F64(bits) => Value::F64(bits),
            Val::V128(bits) => Value::V128(bits.as_u128()),
            Val::FuncRef(Some(_)) => Value::Func,
            Val::ExnRef(Some(_)) => Value::Exception,
            Val::ExternRef(Some(outside)) => Value::Extern(self.number_of(outside)?),
            Val::AnyRef(Some(object)) if object.is_i31(&self.store)? => Value::I31,
            Val::AnyRef(Some(object)) if object.is_struct(&self.store)? => Value::Struct,
            Val::AnyRef(Some(object)) if object.is_array(&self.store)? => Value::Array,
            Val::AnyRef(Some(object)) => {
                let outside = ExternRef::convert_any(&mut self.store, object)?;
                self.number_of(outside)?.map_or(Value::Extern(None), Value::Host)
            }
            _ => Value::Null,
        })
    }

    fn number_of(&self, outside: Rooted<ExternRef>) -> wasmtime::Result<Option<u32>> {
        Ok(outside.data(&self.store)?.and_then(|data| data.downcast_ref().copied()))
    }
}

impl Engine for Wasmtime {
    fn instantiate(&mut self, id: usize, binary: &[u8]) -> Result<(), Stop> {
        let instance =
            self.try_instantiate(binary).map_err(|error| Stop::of(&mut self.store, &error))?;
        self.instances.insert(id, instance);
        Ok(())
    }

    fn register(&mut self, id: usize, name: &str) -> Result<(), Stop> {
        self.registered.insert(name.to_owned(), self.instances[&id]);
        Ok(())
    }

    fn call(
        &mut self,
        id: usize,
        export: &str,
        args: &[&WastArgCore<'_>],
    ) -> Result<Vec<Value>, Stop> {
        self.try_call(id, export, args).map_err(|error| Stop::of(&mut self.store, &error))
    }
}

fn ask(node: &mut Node, command: String) -> Result<Vec<Value>, Stop> {
    let reply = node.run(&[command]).map_err(|error| Stop::Refused(error.to_string()))?.concat();
    let value = |word: &str| match (word.parse(), word.strip_suffix('n').map(str::parse)) {
        (_, Some(Ok(number))) => Value::I64(number),
        (Ok(number), _) => Value::Number(number),
        _ if word == "null" => Value::Null,
        _ => Value::Extern(None),
    };
    let mut words = reply.split(' ');
    match words.next() {
        Some("ok") => Ok(words.map(value).collect()),
        Some("trap") => Err(Stop::Trap),
        Some("throw") => Err(Stop::Throw("exception".to_owned())),
        Some("overflow") => Err(Stop::Overflow),
        _ => Err(Stop::Refused(reply)),
    }
}

impl Engine for Node {
    fn instantiate(&mut self, id: usize, binary: &[u8]) -> Result<(), Stop> {
        ask(self, format!("new {id} {}", hex(binary))).map(drop)
    }

    fn register(&mut self, id: usize, name: &str) -> Result<(), Stop> {
        ask(self, format!("register {id} {}", hex(name))).map(drop)
    }

    fn call(
        &mut self,
        id: usize,
        export: &str,
        args: &[&WastArgCore<'_>],
    ) -> Result<Vec<Value>, Stop> {
        let mut command = format!("call {id} {}", hex(export));
        for arg in args {
            command += &match arg {
                WastArgCore::I32(number) => format!(" {number}"),
                WastArgCore::I64(number) => format!(" {number}n"),
                WastArgCore::F32(float) => format!(" {}", f64::from(f32::from_bits(float.bits))),
                WastArgCore::F64(float) => format!(" {}", f64::from_bits(float.bits)),
                _ => return Err(Stop::Refused("only numbers can be passed to Node".to_owned())),
            }
            .replace("inf", "Infinity");
        }
        ask(self, command)
    }
}
