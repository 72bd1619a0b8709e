//! Stands in for breakpoints on wasmtime: each becomes code that logs its variables to a new memory.

use wasm_encoder::{
    ConstExpr, Encode, ExportKind, GlobalType, InstructionSink, MemArg, MemArgTarget, MemoryType,
    RawSection, Section, SectionId,
};
use wasmparser::{BinaryReader, ValType};
use wasmtime::{Engine, Extern, Val};

use super::{Breakpoint, Outline, Place, Session, Sighting, Tally};
use crate::pipeline::sections;
use crate::testing::Random;
use crate::testing::compare::Plan;
use crate::testing::sandbox::{Host, Sandbox, random_value};

const LOG: &str = "debugger log";
const LOG_END: &str = "debugger log end";
/// A call that fills the log traps, and so ends the session.
const LOG_PAGES: u64 = 32;
/// How many times more instructions a module may run with its probes.
const SLOWDOWN: u64 = 50;

impl Session<'_> {
    /// Calls each export, and checks what is seen until the first call that does not return. A trap may
    /// come later than it did, and so may let lines run that did not. Modules that wasmtime cannot
    /// run show nothing.
    pub fn run(&self, engine: &Engine, plan: &Plan) -> Result<Tally, String> {
        let fuel = plan.fuel * SLOWDOWN;
        let start = |side: usize| {
            let host = Host { random: Some(Random(plan.seed)), callback: plan.callback };
            let probed = instrument(self.binaries[side], &self.breakpoints[side]);
            Sandbox::new(engine, &probed, host, fuel).ok().filter(|it| it.instance.is_ok())
        };
        let (Some(first), Some(second)) = (start(0), start(1)) else { return Ok(Tally::default()) };
        let (mut sides, mut random) = ([first, second], Random(!plan.seed));
        let names = Vec::from_iter(sides[0].items.keys().cloned());
        let mut seen = [Vec::new(), Vec::new()];
        for name in (0..plan.rounds).flat_map(|_| &names) {
            let [Some(first), Some(second)] = sides.each_mut().map(|side| side.func(name)) else {
                continue;
            };
            let ty = first.ty(&sides[0].store);
            let args: Option<Vec<Val>> =
                ty.params().map(|ty| random_value(&mut random, &ty)).collect();
            let Some(args) = args else { continue };
            if sides[0].call(first, &args, fuel).is_err()
                || sides[1].call(second, &args, fuel).is_err()
            {
                break;
            }
            (0..2)
                .for_each(|side| drain(&mut sides[side], &self.breakpoints[side], &mut seen[side]));
        }
        self.check(&seen)
    }
}

fn drain(sandbox: &mut Sandbox, breakpoints: &[Breakpoint], seen: &mut Vec<Sighting>) {
    let (Extern::Memory(log), Extern::Global(end)) = (&sandbox.items[LOG], &sandbox.items[LOG_END])
    else {
        unreachable!("these were added")
    };
    let length = end.get(&mut sandbox.store).unwrap_i32() as usize;
    end.set(&mut sandbox.store, Val::I32(0)).expect("it is mutable");
    let mut words =
        log.data(&sandbox.store)[..length].as_chunks().0.iter().map(|&w| u32::from_le_bytes(w));
    while let Some(index) = words.next() {
        let count = breakpoints[index as usize].variables.len();
        seen.push((index as usize, words.by_ref().take(count).collect()));
    }
}

fn instrument(binary: &[u8], breakpoints: &[Breakpoint]) -> Vec<u8> {
    use SectionId::*;
    let outline = Outline::of(binary);
    let (log, end) = (outline.types.as_ref().memory_count(), outline.types.as_ref().global_count());
    let (mut memory, mut global, mut exports) = (Vec::new(), Vec::new(), Vec::new());
    let (memory64, shared) = (false, false);
    MemoryType { minimum: LOG_PAGES, maximum: None, memory64, shared, page_size_log2: None }
        .encode(&mut memory);
    GlobalType { val_type: wasm_encoder::ValType::I32, mutable: true, shared }.encode(&mut global);
    ConstExpr::i32_const(0).encode(&mut global);
    for (name, kind, index) in [(LOG, ExportKind::Memory, log), (LOG_END, ExportKind::Global, end)]
    {
        name.encode(&mut exports);
        kind.encode(&mut exports);
        index.encode(&mut exports);
    }

    let mut code = Vec::new();
    outline.bodies.len().encode(&mut code);
    let mut pending = (0..).zip(breakpoints).peekable();
    for (number, body) in outline.bodies.iter().enumerate() {
        let (mut bytes, mut copied) = (Vec::new(), body.range().start);
        while let Some((index, stop)) = pending.next_if(|it| it.1.offset < body.range().end) {
            bytes.extend(&binary[copied as usize..stop.offset as usize]);
            copied = stop.offset;
            let sink = &mut InstructionSink::new(&mut bytes);
            probe(sink, index, stop, &outline.locals(number), log, end);
        }
        bytes.extend(&binary[copied as usize..body.range().end as usize]);
        bytes.encode(&mut code);
    }

    let mut probed = wasm_encoder::Module::HEADER.to_vec();
    for id in [
        Type, Import, Function, Table, Memory, Tag, Global, Export, Start, Element, DataCount,
        Code, Data,
    ] {
        let own = sections(binary).find(|section| section.id == id as u8).map(|it| it.payload);
        let data = match id {
            Memory => Some(extended(own, 1, &memory)),
            Global => Some(extended(own, 1, &global)),
            Export => Some(extended(own, 2, &exports)),
            Code => Some(std::mem::take(&mut code)),
            _ => own.map(<[u8]>::to_vec),
        };
        data.inspect(|data| RawSection { id: id as u8, data }.append_to(&mut probed));
    }
    probed
}

/// A section with `count` more items.
fn extended(section: Option<&[u8]>, count: u32, items: &[u8]) -> Vec<u8> {
    let section = section.unwrap_or(&[0]);
    let (mut reader, mut bytes) = (BinaryReader::new(section, 0), Vec::new());
    (reader.read_var_u32().expect("the module is valid") + count).encode(&mut bytes);
    bytes.extend(section[reader.current_position()..].iter().chain(items));
    bytes
}

fn probe(
    sink: &mut InstructionSink<'_>,
    index: i32,
    stop: &Breakpoint,
    locals: &[ValType],
    log: u32,
    end: u32,
) {
    let access = |memory, offset| MemArg {
        offset,
        target: MemArgTarget::Memory(memory),
        align: 0,
        ordering: None,
    };
    sink.global_get(end).i32_const(index).i32_store(access(log, 0));
    for (word, &(_, place)) in (1..).zip(&stop.variables) {
        sink.global_get(end);
        match place {
            Place::Constant(bits) => sink.i32_const(bits as i32),
            Place::Memory(base, offset) => sink.local_get(base).i32_load(access(0, offset)),
            Place::Local(local) => match locals[local as usize] {
                ValType::I64 => sink.local_get(local).i32_wrap_i64(),
                ValType::F32 => sink.local_get(local).i32_reinterpret_f32(),
                ValType::F64 => sink.local_get(local).i64_reinterpret_f64().i32_wrap_i64(),
                _ => sink.local_get(local),
            },
        };
        sink.i32_store(access(log, 4 * word));
    }
    sink.global_get(end).i32_const(4 + 4 * stop.variables.len() as i32).i32_add().global_set(end);
}
