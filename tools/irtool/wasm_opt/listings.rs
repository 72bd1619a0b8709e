//! What wasm-opt reads from a module and says about one: its features and its names.

use irtool::Output;
use irtool::internal::sections;
use irtool::ir::Features;
use wasm_encoder::{CustomSection, Encode, NameSection, Section};
use wasmparser::{BinaryReader, Name, NameSectionReader, Parser, Payload, TypeRef};

use super::names::{binaryen_feature, features_called};
use crate::files::custom_section;

const FEATURES: &str = "target_features";

/// The features that a module's `target_features` says it uses.
pub fn listed_features(module: &[u8]) -> Features {
    let binary = wat::parse_bytes(module).unwrap_or_default();
    let mut reader = BinaryReader::new(custom_section(&binary, FEATURES).unwrap_or_default(), 0);
    let entries = (0..reader.read_var_u32().unwrap_or(0))
        .map_while(|_| Some((reader.read_u8().ok()?, reader.read_string().ok()?)));
    let used = entries.filter(|entry| entry.0 == b'+');
    used.filter_map(|entry| features_called(binaryen_feature(entry.1)))
        .fold(Features::MVP, Features::union)
}

/// The flags that Binaryen needs for these features, a line each.
pub fn feature_flags(features: Features) -> String {
    let mut names = Vec::from_iter(features.names().map(binaryen_feature));
    names.dedup();
    names.iter().map(|name| format!("--enable-{name}\n")).collect()
}

/// Adds a `target_features` section, unless there is one.
pub fn add_features(output: &mut Output) {
    if custom_section(&output.bytes, FEATURES).is_some() {
        return;
    }
    // Each comes with another that LLVM has a name for.
    let is_named = |name: &&str| !["legacy-exceptions", "function-references"].contains(name);
    let (names, mut data) = (Vec::from_iter(output.features.names().filter(is_named)), Vec::new());
    names.len().encode(&mut data);
    for name in names {
        data.push(b'+');
        name.encode(&mut data);
    }
    CustomSection { name: FEATURES.into(), data: data.into() }.append_to(&mut output.bytes);
}

fn names(binary: &[u8]) -> impl Iterator<Item = Name<'_>> {
    let section = custom_section(binary, "name").unwrap_or_default();
    NameSectionReader::new(BinaryReader::new(section, 0)).map_while(Result::ok)
}

/// `INDEX:name` for each function. One with no name goes by its index.
pub fn function_map(binary: &[u8]) -> String {
    let counts = Parser::new(0).parse_all(binary).flatten().map(|payload| match payload {
        Payload::ImportSection(imports) => {
            let types = imports.into_imports().flatten().map(|import| import.ty);
            types.filter(|ty| matches!(ty, TypeRef::Func(_) | TypeRef::FuncExact(_))).count()
        }
        Payload::FunctionSection(functions) => functions.count() as usize,
        _ => 0,
    });
    let mut labels = Vec::from_iter((0..counts.sum()).map(|index: usize| index.to_string()));
    for subsection in names(binary) {
        let Name::Function(functions) = subsection else { continue };
        for naming in functions.into_iter().flatten() {
            if let Some(label) = labels.get_mut(naming.index as usize) {
                *label = naming.name.replace('\n', "\\0a").replace('\r', "\\0d");
            }
        }
    }
    labels.iter().enumerate().map(|(index, label)| format!("{index}:{label}\n")).collect()
}

/// The module without its names, or with only its own.
pub fn without_names(binary: &[u8], keeps_module_name: bool) -> Vec<u8> {
    const HEADER: usize = 8;
    let mut stripped = binary[..HEADER].to_vec();
    for section in sections(binary) {
        if section.custom != Some("name") {
            stripped.extend(section.bytes);
        } else if let Some(Name::Module { name, .. }) =
            names(binary).next().filter(|_| keeps_module_name)
        {
            let mut section = NameSection::new();
            section.module(name);
            section.append_to(&mut stripped);
        }
    }
    stripped
}
