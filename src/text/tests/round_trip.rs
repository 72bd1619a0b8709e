//! What is printed reads back as the same module.

use std::fmt::Write;

use proptest::prelude::*;

use super::{OPERATORS, fixpoint, seeded, valid};
use crate::ir::{
    Const, Data, Edge, Export, Features, Function, Imm, ImmKind, Mode, Module, Op, Space, Type,
};
use crate::text::{format, print};

#[test]
fn a_module_with_every_open_operator() {
    let module = valid(OPERATORS);
    let ops: Vec<Op> =
        module.bodies().flat_map(|(_, f)| f.insts().map(|inst| f.op(inst))).collect();
    let open = Op::ALL.iter().filter(|op| op.is_instruction() && op.signature().is_none());
    // The others have tests of their own.
    for op in open.filter(|op| op.feature() != Features::SHARED_EVERYTHING_THREADS) {
        assert!(ops.contains(op), "operators.ir lacks `{op}`");
    }
    insta::assert_snapshot!(fixpoint(&module));
}

#[test]
fn every_operator_with_a_signature() {
    let mut lines = String::new();
    let mut written = Vec::new();
    for &op in Op::ALL.iter().filter(|op| !op.is_terminator()) {
        let Some(signature) = op.signature() else { continue };
        let immediate = match op.imm_kind() {
            ImmKind::Lane(_) | ImmKind::MemLane(_) => "1 ".to_owned(),
            ImmKind::Shuffle => "31 ".repeat(16),
            ImmKind::Data | ImmKind::MemoryData | ImmKind::Elem | ImmKind::TableElem => {
                "$0 ".into()
            }
            _ => String::new(),
        };
        let operand = |ty: Type| if ty == Type::V128 { "%v " } else { "1 " };
        let operands = signature.params.iter().map(|param| operand(param.to_type(Type::I32)));
        writeln!(lines, "{op} {immediate}{}", operands.collect::<String>()).unwrap();
        written.push(op);
    }
    let declarations = "memory 1\ntable 1 funcref\ndata = \"\"\nelem = []";
    let module = valid(&format!("{declarations}\nfunc(%v: v128) {{\n{lines}unreachable\n}}"));
    let module = valid(&fixpoint(&module));
    let (_, func) = module.bodies().next().unwrap();
    assert!(func[func.entry()].insts.iter().map(|&inst| func.op(inst)).eq(written));
}

#[test]
fn copies_and_new_values_leave_the_written_names_alone() {
    let mut module = valid("func $f(%x: i32) {\n%3 = i32.clz %x\njump entry.2\nentry.2: return\n}");
    let func = module.funcs.values_mut().next().unwrap().body.as_deref_mut().unwrap();
    let (entry, x) = (func.entry(), func.params()[0]);
    let copy = func.create(Op::I32Ctz, &[x], Imm::None, &[Type::I32]);
    func.names.values[copy] = Some("x".into());
    func[entry].insts.insert(0, copy);
    let unnamed = func.push(entry, Op::I32Eqz, &[copy], Imm::None, &[Type::I32]);
    let old = func[entry].insts[1];
    func.names.values[old] = Some(unnamed.as_u32().to_string().into());
    let twin = func.add_block();
    func.names.blocks[twin] = Some("entry".into());
    func.jump(twin, Edge::new(twin, &[]));
    insta::assert_snapshot!(fixpoint(&module));
}

#[test]
fn a_hundred_thousand_blocks_in_nested_loops() {
    const DEPTH: usize = 50_000;
    let mut text = "func(%c: i32) {\nentry: jump in0\n".to_owned();
    for level in 0..DEPTH {
        writeln!(text, "in{level}: jump in{}", level + 1).unwrap();
    }
    writeln!(text, "in{DEPTH}: br_if %c, a, b\na: jump b\nb: br_if %c, a, out{DEPTH}").unwrap();
    for level in (1..=DEPTH).rev() {
        writeln!(text, "out{level}: br_if %c, in{level}, out{}", level - 1).unwrap();
    }
    text += "out0: return\n}";
    let printed = fixpoint(&valid(&text));
    assert_eq!(printed.matches("br_table").count(), 1);
    assert!(format(&printed).unwrap() == printed);
}

fn returning(constants: &[Const]) -> Module {
    let types: Vec<Type> = constants.iter().map(|constant| constant.ty()).collect();
    let mut func = Function::new(&[], &types);
    let values: Vec<_> = constants.iter().map(|&constant| func.constant(constant)).collect();
    func.terminate(func.entry(), Op::Return, &values, Imm::None, []);
    let mut module = Module { features: Features::ALL, ..Module::default() };
    module.add_function(func);
    module
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn constants_are_exact(bits: u64, vector: [u8; 16]) {
        let narrow = bits as u32;
        let constants = [
            Const::I32(narrow as i32),
            Const::I64(bits as i64),
            Const::F32(narrow),
            Const::F32(narrow | f32::INFINITY.to_bits()),
            Const::F32(narrow & !f32::INFINITY.to_bits()),
            Const::F64(bits),
            Const::F64(bits | f64::INFINITY.to_bits()),
            Const::F64(bits & !f64::INFINITY.to_bits()),
            Const::V128(vector),
        ];
        let module = valid(&print(&returning(&constants)));
        let (_, func) = module.bodies().next().unwrap();
        let read = func.args(func[func.entry()].terminator.inst).iter();
        prop_assert_eq!(read.map(|&value| func.as_const(value).unwrap()).collect::<Vec<_>>(), constants);
    }

    #[test]
    fn any_name_and_any_bytes_survive(characters: Vec<char>, bytes: Vec<u8>, keep in 0..8usize) {
        let name: String = characters.into_iter().take(keep).collect();
        let mut module = returning(&[]);
        module.add_function(Function::new(&[], &[]));
        module.funcs.values_mut().for_each(|func| func.name = Some(name.clone()));
        module.exports.push(Export::new(name.clone(), Space::Func, 1));
        module.datas.push(Data::new(Mode::Passive, bytes.clone()));
        let module = valid(&fixpoint(&module));
        prop_assert!(module.funcs.values().all(|func| func.name.as_ref() == Some(&name)));
        prop_assert_eq!((&module.exports[0].name, module.exports[0].index), (&name, 1));
        prop_assert_eq!(&module.datas.values().next().unwrap().bytes, &bytes);
    }
}
