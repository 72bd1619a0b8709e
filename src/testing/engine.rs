//! The wasmtime configuration under which all tests run, and its values and failures as text.

use wasmtime::{
    AsContextMut, Config, OptLevel, RegallocAlgorithm, StoreContextMut, ThrownException, Trap, Val,
};

/// How an engine differs from the plain one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    /// Counts fuel, so that endless loops stop at the same point on every machine.
    pub fuel: bool,
    /// Gives every computed NaN the same bits, since the standard leaves them open.
    pub canonical_nans: bool,
}

/// An engine with every feature that both irtool and wasmtime have, set up to compile quickly.
pub fn engine(tuning: Tuning) -> wasmtime::Engine {
    let mut config = Config::new();
    config
        .wasm_function_references(true)
        .wasm_gc(true)
        .wasm_exceptions(true)
        .wasm_threads(true)
        .wasm_wide_arithmetic(true)
        .wasm_custom_page_sizes(true)
        .shared_memory(true)
        .relaxed_simd_deterministic(true)
        .consume_fuel(tuning.fuel)
        .cranelift_nan_canonicalization(tuning.canonical_nans)
        .cranelift_opt_level(OptLevel::None)
        .cranelift_regalloc_algorithm(RegallocAlgorithm::Backtracking)
        .cranelift_debug_verifier(false)
        .native_unwind_info(cfg!(windows))
        .generate_address_map(false)
        .wasm_backtrace_max_frames(None)
        .memory_init_cow(false);
    wasmtime::Engine::new(&config).expect("wasmtime accepts this configuration")
}

/// Why a call or an instantiation did not finish.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// A trap. Optimization may turn one kind into another.
    Trap,
    /// An exception that nothing caught, with its payload.
    Throw(String),
    /// The stack overflowed.
    Overflow,
    /// The fuel or the heap ran out.
    Exhausted,
    /// The engine refused, as it does a module that is invalid or does not link.
    Refused(String),
}

impl Stop {
    /// Classifies an error from wasmtime, and takes any pending exception out of the store.
    pub fn of<T>(store: &mut wasmtime::Store<T>, error: &wasmtime::Error) -> Stop {
        match error.downcast_ref::<Trap>() {
            Some(Trap::StackOverflow) => Stop::Overflow,
            Some(Trap::OutOfFuel | Trap::AllocationTooLarge) => Stop::Exhausted,
            Some(_) => Stop::Trap,
            None if error.is::<wasmtime::GcHeapOutOfMemory<()>>() => Stop::Exhausted,
            None if error.is::<ThrownException>() => {
                let exception = store.take_pending_exception();
                Stop::Throw(describe(store, &[Val::ExnRef(exception)]))
            }
            None => Stop::Refused(format!("{error:#}")),
        }
    }
}

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Stop::Trap => f.write_str("a trap"),
            Stop::Throw(exception) => write!(f, "an uncaught {exception}"),
            Stop::Overflow => f.write_str("a stack overflow"),
            Stop::Exhausted => f.write_str("no result within the limits on fuel and memory"),
            Stop::Refused(reason) => write!(f, "an error from the engine: {reason}"),
        }
    }
}

/// Values as text that is equal where a host would find them alike. All NaNs read the same, and
/// objects are followed a few fields deep.
pub fn describe(mut store: impl AsContextMut, values: &[Val]) -> String {
    const DEPTH: u32 = 2;
    describe_all(&mut store.as_context_mut(), values, DEPTH)
}

fn describe_all<T>(store: &mut StoreContextMut<'_, T>, values: &[Val], depth: u32) -> String {
    let parts: Vec<_> = values.iter().map(|value| describe_one(store, value, depth)).collect();
    parts.join(", ")
}

fn describe_one<T>(store: &mut StoreContextMut<'_, T>, value: &Val, depth: u32) -> String {
    match value {
        Val::I32(number) => number.to_string(),
        Val::I64(number) => number.to_string(),
        Val::F32(bits) => format!("{:?}", f32::from_bits(*bits)).to_lowercase(),
        Val::F64(bits) => format!("{:?}", f64::from_bits(*bits)).to_lowercase(),
        Val::V128(bits) => {
            let bits = bits.as_u128();
            format!("i64x2 {:#x} {:#x}", bits as u64, (bits >> 64) as u64)
        }
        Val::FuncRef(Some(func)) => format!("func/{}", func.ty(&*store).params().len()),
        Val::ExternRef(Some(_)) => "extern".to_owned(),
        _ if value.ref_().is_some_and(|reference| reference.is_null()) => "null".to_owned(),
        _ => {
            let (kind, fields) = contents(store, value).unwrap_or(("object", Vec::new()));
            let inner = depth.checked_sub(1).map(|depth| describe_all(store, &fields, depth));
            format!("{kind}({})", inner.as_deref().unwrap_or(".."))
        }
    }
}

/// The kind and the first fields of an object.
fn contents<T>(
    store: &mut StoreContextMut<'_, T>,
    value: &Val,
) -> Option<(&'static str, Vec<Val>)> {
    const WIDTH: usize = 16;
    if let Val::ExnRef(Some(exception)) = value {
        return Some(("exception", exception.fields(store).ok()?.take(WIDTH).collect()));
    }
    let object = value.anyref()??;
    Some(if let Some(small) = object.as_i31(&*store).ok()? {
        ("i31", vec![Val::I32(small.get_i32())])
    } else if let Some(record) = object.as_struct(&*store).ok()? {
        ("struct", record.fields(store).ok()?.take(WIDTH).collect())
    } else {
        ("array", object.as_array(&*store).ok()??.elems(store).ok()?.take(WIDTH).collect())
    })
}
