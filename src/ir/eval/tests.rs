//! The evaluator against wasmtime, for every numeric operator in the opcode table.

use std::fmt::Write;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use wasmtime::{Config, Engine, Instance, Store, Trap, Val};

use super::*;
use crate::ir::{Effects, ImmKind, Type};

const RANDOM_CASES: usize = 100;

/// The operators whose results depend on their operands alone, on every engine.
fn deterministic_operators() -> impl Iterator<Item = Op> {
    Op::ALL.iter().copied().filter(|op| {
        op.signature().is_some()
            && op.effects().without(Effects::TRAP).is_pure()
            && !op.is_terminator()
            && op.feature() != Features::RELAXED_SIMD
    })
}

/// The immediates to try, each with its text.
fn immediates(op: Op, rng: &mut TestRng) -> Vec<(Imm, String)> {
    let mut shuffle = |_| {
        let picks: [u8; 16] = std::array::from_fn(|_| rng.next_u32() as u8 % 32);
        (Imm::Shuffle(picks), picks.map(|pick| pick.to_string()).join(" "))
    };
    match op.imm_kind() {
        ImmKind::Lane(count) => {
            (0..count).map(|lane| (Imm::Lane(lane), lane.to_string())).collect()
        }
        ImmKind::Shuffle => (0..8).map(&mut shuffle).collect(),
        _ => vec![(Imm::None, String::new())],
    }
}

fn edge_integers(bits: u32) -> Vec<u64> {
    let powers = [0, 1, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 63].into_iter().filter(|&n| n < bits);
    let near = |power: u64| [power - 1, power, power + 1, power.wrapping_neg()];
    powers.flat_map(|n| near(1 << n)).collect()
}

/// Floats at which rounding, conversion or comparison changes its mind, and their neighbours.
fn edge_floats(bits: u32) -> Vec<u64> {
    let limits = [23, 31, 32, 52, 63, 64].map(|n| 2f64.powi(n));
    let small =
        [0.0, 0.5, 1.0, 1.5, 2.5, 2f64.powi(31) + 1.0, f32::MAX.into(), f64::INFINITY, f64::NAN];
    let encode = |x: f64| if bits == 32 { (x as f32).to_bits().into() } else { x.to_bits() };
    let near = |x: u64| [x.saturating_sub(1), x, x + 1];
    let positive = small.into_iter().chain(limits).map(encode).flat_map(near);
    positive.flat_map(|x| [x, x | 1 << (bits - 1)]).collect()
}

fn edge_values(ty: Type, rng: &mut TestRng) -> Vec<Const> {
    let scalars = |edges: Vec<u64>| edges.into_iter().map(|x| from_bits(ty, x.into())).collect();
    match ty {
        Type::I32 => scalars(edge_integers(32)),
        Type::I64 => scalars(edge_integers(64)),
        Type::F32 => scalars(edge_floats(32)),
        Type::F64 => scalars(edge_floats(64)),
        _ => {
            let integers = [8, 16, 32, 64].map(|bits| (bits, edge_integers(bits)));
            let floats = [32, 64].map(|bits| (bits, edge_floats(bits)));
            let mut vectors = vec![Const::V128([0; 16]), Const::V128([0xff; 16])];
            for (bits, mut lanes) in integers.into_iter().chain(floats) {
                lanes.sort_by_cached_key(|_| rng.next_u32());
                let append = |all: u128, &lane: &u64| {
                    all << bits | u128::from(lane & u64::MAX >> (64 - bits))
                };
                let pack = |lanes: &[u64]| from_bits(ty, lanes.iter().fold(0, append));
                vectors.extend(lanes.chunks(128 / bits as usize).map(pack));
            }
            vectors
        }
    }
}

fn from_bits(ty: Type, bits: u128) -> Const {
    match ty {
        Type::I32 => Const::I32(bits as i32),
        Type::I64 => Const::I64(bits as i64),
        Type::F32 => Const::F32(bits as u32),
        Type::F64 => Const::F64(bits as u64),
        _ => Const::V128(bits.to_le_bytes()),
    }
}

/// Edge values, then random operands. Scalars are paired in every way; a vector, which holds many
/// edge values, meets itself and a few others.
fn operand_lists(types: &[Type], rng: &mut TestRng) -> Vec<Vec<Const>> {
    let mut lists = vec![Vec::new()];
    for (position, &ty) in types.iter().enumerate() {
        let edges = edge_values(ty, rng);
        if position == 1 && ty == Type::V128 {
            let partners = |list: &Vec<Const>| {
                let mut other = || edges[rng.next_u32() as usize % edges.len()];
                [list[0], other(), other(), other(), other()].map(|partner| vec![list[0], partner])
            };
            lists = lists.iter().flat_map(partners).collect();
        } else if position < 2 {
            let extended = |list: &Vec<Const>| {
                edges.iter().map(|&edge| [list, &[edge][..]].concat()).collect::<Vec<_>>()
            };
            lists = lists.iter().flat_map(extended).collect();
        } else {
            lists
                .iter_mut()
                .for_each(|list| list.push(edges[rng.next_u32() as usize % edges.len()]));
        }
    }
    let mut random =
        |&ty: &Type| from_bits(ty, u128::from(rng.next_u64()) << 64 | u128::from(rng.next_u64()));
    lists.extend((0..RANDOM_CASES).map(|_| types.iter().map(&mut random).collect()));
    lists
}

fn to_wasmtime(constant: &Const) -> Val {
    match *constant {
        Const::I32(number) => Val::I32(number),
        Const::I64(number) => Val::I64(number),
        Const::F32(bits) => Val::F32(bits),
        Const::F64(bits) => Val::F64(bits),
        Const::V128(bytes) => Val::V128(u128::from_le_bytes(bytes).into()),
        _ => unreachable!("the operands are numbers"),
    }
}

fn from_wasmtime(value: &Val) -> Const {
    match *value {
        Val::I32(number) => Const::I32(number),
        Val::I64(number) => Const::I64(number),
        Val::F32(bits) => Const::F32(bits),
        Val::F64(bits) => Const::F64(bits),
        Val::V128(bits) => Const::V128(bits.as_u128().to_le_bytes()),
        _ => unreachable!("the results are numbers"),
    }
}

#[test]
fn agrees_with_wasmtime() {
    let rng = &mut TestRng::from_seed(RngAlgorithm::XorShift, &[7; 16]);
    let types = |list: &[crate::ir::Operand]| -> Vec<Type> {
        list.iter().map(|ty| ty.to_type(Type::I32)).collect()
    };
    let spelt = |list: &[Type]| list.iter().map(Type::to_string).collect::<Vec<_>>().join(" ");
    let (mut text, mut cases) = (String::new(), Vec::new());
    for op in deterministic_operators() {
        let signature = op.signature().unwrap();
        let (params, results) = (types(signature.params), types(signature.results));
        let gets: String = (0..params.len()).map(|index| format!("local.get {index} ")).collect();
        for (imm, imm_text) in immediates(op, rng) {
            let (name, params_text, results_text) = (cases.len(), spelt(&params), spelt(&results));
            let header =
                format!("(export \"{name}\") (param {params_text}) (result {results_text})");
            writeln!(text, "(func {header} {gets} {op} {imm_text})").unwrap();
            cases.push((op, imm, params.clone(), results.len()));
        }
    }
    assert!(deterministic_operators().count() > 350);

    let mut config = Config::new();
    config.cranelift_nan_canonicalization(true).wasm_wide_arithmetic(true);
    let engine = Engine::new(config.wasm_backtrace_max_frames(None)).unwrap();
    let module = wasmtime::Module::new(&engine, wat::parse_str(text).unwrap()).unwrap();
    let mut store = Store::new(&engine, ());
    let instance = Instance::new(&mut store, &module, &[]).unwrap();
    for (name, (op, imm, params, result_count)) in cases.into_iter().enumerate() {
        let func = instance.get_func(&mut store, &name.to_string()).unwrap();
        let mut results = vec![Val::I32(0); result_count];
        for args in operand_lists(&params, rng) {
            let values: Vec<Val> = args.iter().map(to_wasmtime).collect();
            let expected = match (func.call(&mut store, &values, &mut results), &results[..]) {
                (Ok(()), [low, high]) => Folded::Pair(from_wasmtime(low), from_wasmtime(high)),
                (Ok(()), results) => Folded::Value(from_wasmtime(&results[0])),
                (Err(error), _) if error.is::<Trap>() => Folded::Trap,
                (Err(error), _) => panic!("{op}: {error}"),
            };
            assert_eq!(op.evaluate(imm, &args), expected, "{op} {imm:?} of {args:x?}");
        }
    }
}

#[test]
fn leaves_relaxed_simd_to_the_engine() {
    for op in Op::ALL.iter().filter(|op| op.feature() == Features::RELAXED_SIMD) {
        let args = vec![Const::V128([0; 16]); op.signature().unwrap().params.len()];
        assert_eq!(op.evaluate(Imm::None, &args), Folded::Unknown, "{op}");
    }
}
