//! Where the bytes of a module go: by section, by kind of instruction and by function.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::ops::Range;

use irtool::internal::{component, keeping_customs};
use wasmparser::{FunctionBody, KnownCustom, Name, Parser, Payload, TypeRef};

/// A module or a component, taken apart.
pub struct Profile {
    pub binary: Vec<u8>,
    pub sections: BTreeMap<String, usize>,
    pub classes: BTreeMap<String, usize>,
    pub bodies: Vec<Body>,
}

pub struct Body {
    /// Which of a component's core modules it is in, or else 0.
    pub module: usize,
    pub index: u32,
    pub name: Option<String>,
    pub range: Range<usize>,
}

impl Body {
    pub fn label(&self) -> String {
        let name = self.name.clone().unwrap_or_else(|| format!("func[{}]", self.index));
        if self.module == 0 { name } else { format!("{}: {name}", self.module) }
    }
}

impl Profile {
    pub fn of(binary: Vec<u8>) -> wasmparser::Result<Profile> {
        let (mut classes, mut bodies, mut sizes) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
        for core in component::core_modules(&binary) {
            let found = read_bodies(core.bytes, &mut classes)?.into_iter();
            bodies.extend(found.map(|body| {
                let range = core.offset + body.range.start..core.offset + body.range.end;
                Body { module: core.index, range, ..body }
            }));
        }
        for part in component::parts(&binary).into_iter().filter(|part| part.name != "header") {
            *sizes.entry(part.name).or_default() += part.bytes;
        }
        let classes = classes.into_iter().map(|(name, size)| (name.to_owned(), size)).collect();
        Ok(Profile { binary, sections: sizes, classes, bodies })
    }

    /// The binary less its custom sections.
    pub fn stripped(&self) -> Vec<u8> {
        let Ok(bytes) = component::rewrite(
            &self.binary,
            |_| false,
            |core| Ok::<_, Infallible>(keeping_customs(core.bytes, |_| false)),
        );
        bytes
    }
}

fn read_bodies(
    module: &[u8],
    classes: &mut BTreeMap<&'static str, usize>,
) -> wasmparser::Result<Vec<Body>> {
    let (mut bodies, mut names, mut index) = (Vec::new(), HashMap::new(), 0);
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let is_func = matches!(import?.ty, TypeRef::Func(_) | TypeRef::FuncExact(_));
                    index += u32::from(is_func);
                }
            }
            Payload::CodeSectionEntry(body) => {
                count_classes(module, &body, classes)?;
                let range = body.range().start as usize..body.range().end as usize;
                bodies.push(Body { module: 0, index, name: None, range });
                index += 1;
            }
            Payload::CustomSection(custom) if let KnownCustom::Name(all) = custom.as_known() => {
                for subsection in all.map_while(Result::ok) {
                    let Name::Function(map) = subsection else { continue };
                    names.extend(map.map_while(Result::ok).map(|n| (n.index, n.name)));
                }
            }
            _ => {}
        }
    }
    for body in &mut bodies {
        body.name = names.get(&body.index).map(|name| name.to_string());
    }
    Ok(bodies)
}

fn count_classes(
    binary: &[u8],
    body: &FunctionBody<'_>,
    classes: &mut BTreeMap<&'static str, usize>,
) -> wasmparser::Result<()> {
    let mut operators = body.get_operators_reader()?;
    let mut start = operators.original_position() as usize;
    *classes.entry("local declarations").or_default() += start - body.range().start as usize;
    while !operators.eof() {
        operators.read()?;
        let end = operators.original_position() as usize;
        *classes.entry(class_of(binary[start])).or_default() += end - start;
        start = end;
    }
    Ok(())
}

/// The class of the instructions that begin with this byte.
fn class_of(opcode: u8) -> &'static str {
    match opcode {
        0x00 => "unreachable",
        0x01 => "nop",
        0x02 => "block",
        0x03 => "loop",
        0x04 => "if",
        0x05 => "else",
        0x06..=0x0a | 0x18 | 0x19 | 0x1f => "exceptions",
        0x0b => "end",
        0x0c => "br",
        0x0d => "br_if",
        0x0e => "br_table",
        0x0f => "return",
        0x10..=0x15 => "calls",
        0x1a => "drop",
        0x1b | 0x1c => "select",
        0x20 => "local.get",
        0x21 => "local.set",
        0x22 => "local.tee",
        0x23 | 0x24 => "globals",
        0x28..=0x35 => "loads",
        0x36..=0x3e => "stores",
        0x41..=0x44 => "constants",
        0x45 | 0x50 => "eqz",
        0x46..=0x66 => "comparisons",
        0x67..=0xa6 => "arithmetic",
        0xa7..=0xc4 => "conversions",
        0x25 | 0x26 | 0xd0..=0xd6 => "references",
        0xfb => "gc",
        0xfd => "simd",
        0xfe => "atomics",
        _ => "bulk memory and others",
    }
}
