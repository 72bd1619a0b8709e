//! Runs a counterexample on the engine, with stand-ins that answer calls as z3 says.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

use wasmtime::{
    AsContextMut, Extern, ExternType, Func, Global, Mutability, Store, StoreContextMut, Val,
    ValType,
};

use super::decide::{Inputs, Witness};
use super::pairing::{Pairing, Side, label};
use super::report::Counterexample;
use crate::ir::{Export, Features, FuncId, Import, Module, Space};
use crate::testing::compare::comparing_engine;
use crate::testing::engine::{Stop, describe};
use crate::testing::sandbox::{self, Host, Sandbox, State};
use crate::{Level, Options, Pipeline};

/// About how many instructions each side may run. The second counts as endless past its share.
const FUEL: [u64; 2] = [1_000_000, 100_000_000];

/// How many calls to imports are compared.
const MAX_CALLS: usize = 1000;

/// How many runs of bytes a counterexample shows.
const MAX_RUNS: usize = 8;

/// What runs where a function of the module itself is called.
#[derive(Clone, Copy, PartialEq)]
pub enum Callees {
    Real,
    StandIns,
}

/// What is made of each module when it is first needed.
#[derive(Default)]
pub struct Replayer {
    whole: [OnceLock<Result<wasmtime::Module, String>>; 2],
    hollow: [OnceLock<Module>; 2],
}

/// What was looked at, and what was seen.
type Observation = (String, String);

/// One side's run, as the stand-ins see it.
#[derive(Default)]
struct Session {
    /// The mutable globals and the memories that both modules have, with their labels.
    state: BTreeMap<(Space, u32), (String, Extern)>,
    probe: Option<(u32, u64)>,
    answers: BTreeMap<String, VecDeque<Inputs>>,
    calls: usize,
    seen: Vec<Observation>,
    /// What the run was given.
    given: Vec<String>,
    traps: bool,
}

fn export_name(space: Space, number: u32) -> String {
    format!("{space:?} {number}")
}

/// Where a stand-in for the function with this common number is imported from.
fn origin(original: &Module, id: FuncId) -> Import {
    let known = original.funcs.get(id);
    known.and_then(|func| func.import.clone()).unwrap_or_else(|| {
        Import::new("self".into(), known.map_or(id.to_string(), |_| original.func_label(id)))
    })
}

/// The module with each function an import.
fn hollow(side: Side<'_>, original: &Module) -> Module {
    let mut module = side.module.clone();
    for (id, func) in module.funcs.iter_mut().filter(|(_, func)| func.body.is_some()) {
        (func.body, func.import) = (None, Some(origin(original, side.common(&id))));
    }
    module
}

/// One side's module without its start function, and with all that a replay needs exported.
fn compile(side: Side<'_>, mut module: Module) -> Result<wasmtime::Module, String> {
    (module.start, module.exports) = (None, Vec::new());
    module.features |= Features::MUTABLE_GLOBAL;
    for space in [Space::Func, Space::Global, Space::Memory] {
        let export =
            |index| Export::new(export_name(space, side.number(space, index)), space, index);
        module.exports.extend((0..side.module.count(space) as u32).map(export));
    }
    let output = Pipeline::new(&Options::new(Level::O0)).write(module);
    sandbox::compile(&comparing_engine(), &output.map_err(|error| error.message)?.bytes)
}

/// The value of type `ty` with these bits. The only reference that can be made is null.
fn value(ty: &ValType, bits: impl Fn(u32) -> u128) -> Option<Val> {
    Some(match ty {
        ValType::I32 => Val::I32(bits(32) as i32),
        ValType::I64 => Val::I64(bits(64) as i64),
        ValType::F32 => Val::F32(bits(32) as u32),
        ValType::F64 => Val::F64(bits(64) as u64),
        ValType::V128 => Val::V128(bits(128).into()),
        ValType::Ref(_) => ty.default_value()?,
    })
}

fn values(types: impl Iterator<Item = ValType>, inputs: &Inputs) -> Option<Vec<Val>> {
    let bits = |index, width| inputs.values.get(&(index, width)).copied().unwrap_or(0);
    (0..).zip(types).map(|(index, ty)| value(&ty, |width| bits(index, width))).collect()
}

/// Values as text, in which NaNs differ as their bits do.
fn show(mut store: impl AsContextMut, values: &[Val]) -> String {
    let nan =
        |is_negative, payload| format!("{}nan:{payload:#x}", if is_negative { "-" } else { "" });
    let one = |value: &Val| match *value {
        Val::F32(bits) if f32::from_bits(bits).is_nan() => {
            nan(bits >> 31 == 1, u64::from(bits << 9 >> 9))
        }
        Val::F64(bits) if f64::from_bits(bits).is_nan() => nan(bits >> 63 == 1, bits << 12 >> 12),
        _ => describe(&mut store, &[*value]),
    };
    Vec::from_iter(values.iter().map(one)).join(", ")
}

impl Session {
    /// Makes the state as `inputs` say, and notes what that took.
    fn prepare(&mut self, store: &mut StoreContextMut<'_, State>, inputs: &Inputs) {
        for (&(_, number), (label, item)) in &self.state {
            match item {
                Extern::Global(global) => {
                    let raw = inputs.globals.iter().find(|entry| entry.0.as_u32() == number);
                    let ty = global.ty(&*store);
                    if let Some(new) = raw.and_then(|(_, &raw)| value(ty.content(), |_| raw))
                        && global.set(&mut *store, new).is_ok()
                    {
                        self.given.push(format!("{label} = {}", show(&mut *store, &[new])));
                    }
                }
                Extern::Memory(memory) => {
                    let id = crate::ir::MemoryId::from_u32(number);
                    let wanted = inputs.pages.get(&id).copied().unwrap_or(0);
                    let more = wanted.saturating_sub(memory.size(&*store));
                    if more > 0 && memory.grow(&mut *store, more).is_ok() {
                        self.given.push(format!("{label} has {wanted} pages"));
                    }
                    let data = memory.data_mut(&mut *store);
                    let changed = inputs.bytes.iter().filter_map(|(&(memory, at), &byte)| {
                        let place =
                            data.get_mut(usize::try_from(at).ok()?).filter(|_| memory == id)?;
                        (std::mem::replace(place, byte) != byte).then_some((at, byte))
                    });
                    let changed = Vec::from_iter(changed);
                    let mut runs = changed.chunk_by(|a, b| a.0 + 1 == b.0);
                    for run in runs.by_ref().take(MAX_RUNS) {
                        let bytes =
                            String::from_iter(run.iter().map(|it| format!(" {:02x}", it.1)));
                        self.given.push(format!("{label} at {:#x} ={bytes}", run[0].0));
                    }
                    self.given.extend(runs.next().map(|_| format!("and more bytes of {label}")));
                }
                _ => {}
            }
        }
    }

    /// Notes what the function does next, and the state in which it does so.
    fn observe(&mut self, store: &mut StoreContextMut<'_, State>, deed: String) {
        let when = format!("when it {deed}");
        self.seen.push(("what it does".into(), deed));
        for (&(_, number), (label, item)) in &self.state {
            match (item, self.probe) {
                (Extern::Global(global), _) => {
                    let value = global.get(&mut *store);
                    self.seen.push((format!("{label} {when}"), show(&mut *store, &[value])));
                }
                (Extern::Memory(memory), Some((probed, at))) if probed == number => {
                    let byte =
                        memory.data(&*store).get(at as usize).map(|byte| format!("{byte:#04x}"));
                    let what = format!("the byte at {at:#x} of {label} {when}");
                    self.seen.push((what, byte.unwrap_or("out of bounds".into())));
                }
                _ => {}
            }
        }
    }
}

fn stand_in(
    store: &mut Store<State>,
    name: &str,
    ty: wasmtime::FuncType,
    session: Arc<Mutex<Session>>,
) -> Func {
    let name = name.to_owned();
    Func::new(store, ty.clone(), move |mut caller, args, results| {
        let (mut store, mut session) =
            (caller.as_context_mut(), session.lock().expect("nothing panics"));
        session.calls += 1;
        if session.calls <= MAX_CALLS {
            let call = format!("calls {name}({})", show(&mut store, args));
            session.observe(&mut store, call);
        }
        let answer = session.answers.get_mut(&name).and_then(VecDeque::pop_front);
        let given = values(ty.results(), answer.as_ref().unwrap_or(&Inputs::default()));
        results.copy_from_slice(&given.ok_or(wasmtime::Trap::NullReference)?);
        if let Some(answer) = answer {
            let returns = format!("{name} returns {}", show(&mut store, results));
            session.given.push(format!("then {}", returns.trim_end()));
            session.prepare(&mut store, &answer);
        }
        Ok(())
    })
}

impl Replayer {
    /// How the two functions with the common number `func` differ on the engine, if they do.
    pub fn replay(
        &self,
        pairing: &Pairing<'_>,
        func: FuncId,
        witness: &Witness,
        callees: Callees,
    ) -> Result<Option<Counterexample>, String> {
        let witness = match callees {
            Callees::Real => &witness.for_imports_only(pairing.modules[0]),
            Callees::StandIns => witness,
        };
        let side = |index| {
            run(pairing, index, &self.module(pairing, index, func, callees)?, func, witness)
        };
        let [(first, a), (second, b)] = [side(0)?, side(1)?];
        let differing = a.seen.iter().zip(&b.seen).find(|(a, b)| a != b);
        let mut difference = differing.map(|(a, b)| (a.0.clone(), [a.1.clone(), b.1.clone()]));
        for ((label, x), (_, y)) in a.state.values().zip(b.state.values()) {
            if let (None, Extern::Memory(x), Extern::Memory(y)) = (&difference, x, y)
                && let bytes = [x.data(&first.store), y.data(&second.store)]
                && bytes[0] != bytes[1]
            {
                difference = Some(match bytes[0].iter().zip(bytes[1]).position(|(x, y)| x != y) {
                    Some(at) => (
                        format!("the byte at {at:#x} of {label} in the end"),
                        bytes.map(|bytes| format!("{:#04x}", bytes[at])),
                    ),
                    None => (
                        format!("the size of {label} in the end"),
                        bytes.map(|it| it.len().to_string()),
                    ),
                });
            }
        }
        Ok(difference.map(|(what, sides)| Counterexample {
            given: a.given,
            what,
            sides,
            traps: a.traps,
        }))
    }

    fn module(
        &self,
        pairing: &Pairing<'_>,
        index: usize,
        func: FuncId,
        callees: Callees,
    ) -> Result<wasmtime::Module, String> {
        let side = pairing.side(index);
        if callees == Callees::Real {
            return self.whole[index].get_or_init(|| compile(side, side.module.clone())).clone();
        }
        let mut module =
            self.hollow[index].get_or_init(|| hollow(side, pairing.modules[0])).clone();
        let own =
            module.funcs.keys().find(|id| side.common(id) == func).expect("both sides have it");
        module.funcs[own] = side.module.funcs[own].clone();
        compile(side, module)
    }
}

/// Calls `func` on one side.
fn run(
    pairing: &Pairing<'_>,
    index: usize,
    module: &wasmtime::Module,
    func: FuncId,
    witness: &Witness,
) -> Result<(Sandbox, Session), String> {
    let original = pairing.modules[0];
    let import_name = |import: &Import| format!("{}.{}", import.module, import.field);
    let shared = Arc::new(Mutex::new(Session::default()));
    let mut constants = Vec::new();
    let mut sandbox =
        Sandbox::start_with(module, Host::default(), FUEL[index], |store, name, ty| {
            let is_it = |id| {
                original
                    .globals
                    .get(id)
                    .and_then(|it| it.import.as_ref())
                    .is_some_and(|it| import_name(it) == name)
            };
            let raw = witness.start.globals.iter().find(|it| is_it(*it.0));
            match (ty, raw) {
                (ExternType::Func(ty), _) => Ok(stand_in(store, name, ty, shared.clone()).into()),
                (ExternType::Global(ty), Some((_, &raw)))
                    if ty.mutability() == Mutability::Const
                        && let Some(value) = value(ty.content(), |_| raw) =>
                {
                    constants.push(format!("global `{name}` = {}", show(&mut *store, &[value])));
                    Ok(Global::new(store, ty, value)?.into())
                }
                (ty, _) => ty.default_value(store),
            }
        })?;
    sandbox.instance.as_ref().map_err(|stop| format!("instantiation ends in {stop}"))?;

    let mut session = Session::default();
    let globals =
        original.globals.iter().filter(|it| it.1.mutable).map(|it| (Space::Global, it.0.as_u32()));
    for (space, number) in
        globals.chain(original.memories.keys().map(|id| (Space::Memory, id.as_u32())))
    {
        if pairing.counterpart(space, number).is_some() {
            let item = sandbox.items[&export_name(space, number)].clone();
            session.state.insert((space, number), (label(original, space, number), item));
        }
    }
    for (callee, inputs) in &witness.answers {
        let name = import_name(&origin(original, *callee));
        session.answers.entry(name).or_default().push_back(inputs.clone());
    }
    session.probe = witness.probe.map(|(memory, at)| (memory.as_u32(), at));
    let callee = sandbox.func(&export_name(Space::Func, func.as_u32())).expect("it is exported");
    let args = values(callee.ty(&sandbox.store).params(), &witness.start);
    let args = args.ok_or("it takes a reference that cannot be null")?;
    session.given.push(format!("the arguments ({})", show(&mut sandbox.store, &args)));
    session.given.append(&mut constants);
    session.prepare(&mut sandbox.store.as_context_mut(), &witness.start);
    *shared.lock().expect("nothing panics") = session;

    let outcome = sandbox.call(callee, &args, FUEL[index]);
    let traps = matches!(outcome, Err(Stop::Trap));
    let deed = match outcome {
        Ok(results) => {
            format!("returns {}", show(&mut sandbox.store, &results)).trim_end().to_owned()
        }
        Err(Stop::Trap) => "traps".to_owned(),
        Err(Stop::Throw(exception)) => format!("throws an {exception}"),
        Err(Stop::Exhausted) if index == 1 => {
            format!("has not ended after {} instructions", FUEL[1])
        }
        Err(stop) => return Err(format!("it ends in {stop}")),
    };
    let mut session = std::mem::take(&mut *shared.lock().expect("nothing panics"));
    session.observe(&mut sandbox.store.as_context_mut(), deed);
    Ok((sandbox, Session { traps, ..session }))
}
