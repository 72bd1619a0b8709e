//! Gives any module DWARF, as if each operator were a line of source and each local a variable.

use gimli::write::{
    Address, AttributeValue, Dwarf, EndianVec, Expression, LineProgram, LineString, Location,
    LocationList, Sections, Unit, UnitEntryId,
};
use gimli::{DwAt, DwTag, Encoding, Format, LittleEndian, constants as dw};
use wasm_encoder::{CustomSection, Section};
use wasmparser::{FunctionBody, Operator, ValType};

use super::Outline;

/// How many 4-byte variables a function keeps at its frame base.
const FRAME_CELLS: i64 = 4;

/// Body `n` is the function `fn`, alone in `fn.c`, and an operator's line is its address. Its integer
/// locals are the variables `v0` and so on, and `number` is the constant `n`. If it starts by taking 16 from a global, the local
/// that it tees is its frame base, and `m0` to `m3` are in the frame. The units take `versions` in turn.
pub fn annotate(binary: &[u8], versions: &[u16], address_size: u8) -> Vec<u8> {
    let (outline, mut dwarf) = (Outline::of(binary), Dwarf::new());
    for (number, (body, &version)) in outline.bodies.iter().zip(versions.iter().cycle()).enumerate()
    {
        let encoding = Encoding { format: Format::Dwarf32, version, address_size };
        dwarf.units.add(describe(&outline, number, body, encoding));
    }
    let mut sections = Sections::new(EndianVec::new(LittleEndian));
    dwarf.write(&mut sections).expect("this DWARF is sound");
    let mut annotated = binary.to_vec();
    _ = sections.for_each(|id, data| {
        if !data.slice().is_empty() {
            CustomSection { name: id.name().into(), data: data.slice().into() }
                .append_to(&mut annotated);
        }
        Ok::<(), ()>(())
    });
    annotated
}

fn describe(
    outline: &Outline<'_>,
    number: usize,
    body: &FunctionBody<'_>,
    encoding: Encoding,
) -> Unit {
    let [start, end] =
        [body.range().start, body.range().end].map(|offset| offset - outline.code_start);
    let text = |text: &str| LineString::String(text.into());
    let name = format!("f{number}.c");
    let mut lines =
        LineProgram::new(encoding, Default::default(), text("/"), None, text(&name), None);
    lines.row().file = lines.add_file(text(&name), lines.default_directory(), None);
    lines.begin_sequence(Some(Address::Constant(start)));
    let operators = outline.operators(body);
    for address in [start].into_iter().chain(operators.iter().map(|operator| operator.1)) {
        (lines.row().address_offset, lines.row().line) = (address - start, address);
        lines.generate_row();
    }
    lines.end_sequence(end - start);

    let mut unit = Unit::new(encoding, lines);
    let root = unit.root();
    unit.get_mut(root).set(dw::DW_AT_name, AttributeValue::String(name.into()));
    unit.get_mut(root).set(dw::DW_AT_comp_dir, AttributeValue::String("/".into()));
    let low = (dw::DW_AT_low_pc, AttributeValue::Address(Address::Constant(start)));
    let function = add(&mut unit, root, dw::DW_TAG_subprogram, format!("f{number}"), low);
    unit.get_mut(function).set(dw::DW_AT_high_pc, AttributeValue::Udata(end - start));

    let in_local = |index| {
        let mut expression = Expression::new();
        expression.op_wasm_local(index);
        expression.op(dw::DW_OP_stack_value);
        expression
    };
    for (index, ty) in (0..).zip(outline.locals(number)) {
        if matches!(ty, ValType::I32 | ValType::I64) {
            let location = (dw::DW_AT_location, AttributeValue::Exprloc(in_local(index)));
            add(&mut unit, function, dw::DW_TAG_variable, format!("v{index}"), location);
        }
    }
    let number = (dw::DW_AT_const_value, AttributeValue::Udata(number as u64));
    add(&mut unit, function, dw::DW_TAG_variable, "number".into(), number);
    if let [
        (Operator::GlobalGet { .. }, _),
        (Operator::I32Const { value: 16 }, _),
        (Operator::I32Sub, _),
        (Operator::LocalTee { local_index }, _),
        (Operator::GlobalSet { .. }, begin),
        ..,
    ] = operators[..]
    {
        unit.get_mut(function)
            .set(dw::DW_AT_frame_base, AttributeValue::Exprloc(in_local(local_index)));
        for cell in 0..FRAME_CELLS {
            let mut data = Expression::new();
            data.op_fbreg(4 * cell);
            let list =
                unit.locations.add(LocationList(vec![Location::OffsetPair { begin, end, data }]));
            let location = (dw::DW_AT_location, AttributeValue::LocationListRef(list));
            let variable =
                add(&mut unit, function, dw::DW_TAG_variable, format!("m{cell}"), location);
            unit.get_mut(variable).set(dw::DW_AT_byte_size, AttributeValue::Udata(4));
        }
    }
    unit
}

fn add(
    unit: &mut Unit,
    parent: UnitEntryId,
    tag: DwTag,
    name: String,
    (attribute, value): (DwAt, AttributeValue),
) -> UnitEntryId {
    let entry = unit.add(parent, tag);
    unit.get_mut(entry).set(dw::DW_AT_name, AttributeValue::String(name.into()));
    unit.get_mut(entry).set(attribute, value);
    entry
}
