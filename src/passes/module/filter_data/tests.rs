//! Memory starts as it would have, on a real engine.

use wasmtime::{Instance, Store};

use super::filter::{Filter, WIDEST_ROW, with_context};
use super::*;
use crate::ir::Features;
use crate::passes::Settings;
use crate::testing::compressors::download_sizes;
use crate::testing::engine::{Tuning, engine};
use crate::testing::{Random, table};
use crate::{Level, Options, Pipeline};

/// A module with this memory, exported, and these bytes at this offset.
fn source(memory: &str, offset: &str, bytes: &[u8]) -> Vec<u8> {
    let text: String = bytes.iter().map(|byte| format!("\\{byte:02x}")).collect();
    let module = format!(r#"(module (memory (export "m") {memory}) (data ({offset}) "{text}"))"#);
    wat::parse_str(module).unwrap()
}

fn edited(binary: &[u8], edit: impl FnOnce(&mut Pipeline<'_>, &mut Module)) -> Vec<u8> {
    let options = Options { verify_each: true, ..Options::new(Level::Oz) };
    let mut pipeline = Pipeline::new(&options);
    let mut module = pipeline.read(binary).unwrap();
    edit(&mut pipeline, &mut module);
    pipeline.write(module).unwrap().bytes
}

/// Runs the pass, which must fire.
fn filtered(binary: &[u8]) -> Vec<u8> {
    edited(binary, |pipeline, module| {
        let start = module.start;
        pipeline.run_passes(module, &[PASS]).unwrap();
        assert_ne!(module.start, start);
    })
}

fn initial_memory(binary: &[u8]) -> Vec<u8> {
    let engine = engine(Tuning { fuel: false, canonical_nans: false });
    let (module, mut store) = (wasmtime::Module::new(&engine, binary), Store::new(&engine, ()));
    let instance = Instance::new(&mut store, &module.unwrap(), &[]).unwrap();
    instance.get_memory(&mut store, "m").unwrap().data(&store).to_vec()
}

fn tables(seed: u64, length: usize) -> Vec<u8> {
    let random = &mut Random(seed);
    (0..length / 2000).flat_map(|_| table(random, 2000)).collect()
}

#[test]
fn the_decoder_undoes_any_filter() {
    let random = &mut Random(1);
    let original = Vec::from_iter((0..60_000).map(|_| random.bits() as u8));
    let (mut bytes, mut calls, mut at) = (original.clone(), Vec::new(), WIDEST_ROW);
    while at < 59_000 {
        let (row, [above, left, carried]) =
            (1 + random.below(WIDEST_ROW), [0; 3].map(|_| random.bits() as u32));
        let [xor, twice, transposed] = [0; 3].map(|_| random.one_in(2));
        let (near, carried) = (1 + random.below(row), if xor { 0 } else { carried });
        let filter = Filter { row, above, near, left, carried, xor, twice, transposed };
        let range = at..at + row * (2 + random.below(20)) - 1;
        bytes[range.clone()].copy_from_slice(&filter.apply(with_context(&original, &range)));
        calls.extend(decoder::calls(range.start as u32..range.end as u32, filter));
        at = range.end + random.below(3);
    }
    let restoring = edited(&source("1", "i32.const 0", &bytes), |_, module| {
        let cx = ModuleContext {
            settings: &Settings::default(),
            warnings: Vec::new(),
            notes: Vec::new(),
            renamed: Vec::new(),
            rewrites: 0,
            budget_hits: 0,
            clean_up: &|_, _, _| {},
            encoded_size: &|_, _| 0,
        };
        decoder::install(module, &cx, MemoryId::from_u32(0), 60_000, &calls);
        assert_eq!(module.features, Features::MVP);
    });
    assert!(initial_memory(&restoring) == initial_memory(&source("1", "i32.const 0", &original)));
}

#[test]
fn every_kind_of_memory_starts_as_it_did() {
    let kinds = [
        ("1", "i32.const 0"),
        ("2", "i32.const 70003"),
        ("i64 1", "i64.const 1024"),
        // The scratch space is shorter than the tables, and ends where the memory does.
        ("9000 (pagesize 1)", "i32.const 5"),
    ];
    for (seed, (memory, offset)) in (0..).zip(kinds) {
        let original = source(memory, offset, &tables(seed, 8000));
        assert!(initial_memory(&filtered(&original)) == initial_memory(&original), "{memory}");
    }
}

#[test]
fn a_full_memory_has_no_room_for_the_decoder() {
    let full = source("8000 (pagesize 1)", "i32.const 0", &tables(0, 8000));
    edited(&full, |pipeline, module| {
        pipeline.run_passes(module, &[PASS]).unwrap();
        assert_eq!(module.start, None);
    });
}

#[test]
fn the_result_can_be_optimized_again_at_any_level() {
    let original = source("1", "i32.const 1024", &tables(7, 12_000));
    let once = filtered(&original);
    for (level, _) in Level::NAMED {
        let again = crate::optimize(&once, &Options::new(level)).unwrap().bytes;
        let again =
            edited(&again, |pipeline, module| pipeline.run_passes(module, &[PASS]).unwrap());
        assert!(initial_memory(&again) == initial_memory(&original), "{level}");
    }
}

#[test]
fn the_download_shrinks() {
    let original = source("1", "i32.const 1024", &tables(3, 20_000));
    let sizes = [filtered(&original), original].map(|binary| download_sizes(&binary));
    assert!((0..2).all(|tool| 3 * sizes[0][tool] < 2 * sizes[1][tool]), "{sizes:?}");
}

#[test]
fn decoding_stays_within_its_budget() {
    let rising = (0u32..).flat_map(|index| (index * 1001).to_le_bytes());
    let original = source("32", "i32.const 0", &Vec::from_iter(rising.take(BUDGET + PART / 2)));
    let options = Options::default();
    let module = Pipeline::new(&options).read(&original).unwrap();
    let (_, parts) =
        choose(&module, MemoryId::from_u32(0), &[DataId::from_u32(0)], BUDGET).unwrap();
    let total: usize = parts.iter().map(|part| work(&part.plan)).sum();
    assert!((BUDGET / 2..=BUDGET).contains(&total), "{total}");
}
