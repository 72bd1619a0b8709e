//! Brings the custom sections that describe a module up to date. Lifting has dropped the stale ones.

use wasm_encoder::Encode;
use wasmparser::{BinaryReader, ProducersSectionReader};

use super::Options;
use crate::ir::{Features, Module};

pub fn update(module: &mut Module, options: &Options) {
    let permitted = options.features(Features::ALL).without(module.withdrawn);
    module.customs.retain(|custom| !options.strip.contains(&custom.name));
    for custom in &mut module.customs {
        let updated = match custom.name.as_str() {
            "producers" => join_producers(&custom.bytes),
            "target_features" => list_features(&custom.bytes, permitted, options),
            _ => continue,
        };
        // A malformed custom section is no error, and is as good afterwards as it was before.
        if let Ok(bytes) = updated {
            custom.bytes = bytes;
        }
    }
}

/// Adds irtool to `processed-by`, in place of any earlier version of itself.
fn join_producers(section: &[u8]) -> wasmparser::Result<Vec<u8>> {
    let mut fields = Vec::new();
    for field in ProducersSectionReader::new(BinaryReader::new(section, 0))? {
        let field = field?;
        let values = field.values.into_iter().map(|value| value.map(|v| (v.name, v.version)));
        fields.push((field.name, values.collect::<Result<Vec<_>, _>>()?));
    }
    let position = fields.iter().position(|field| field.0 == "processed-by").unwrap_or_else(|| {
        fields.push(("processed-by", Vec::new()));
        fields.len() - 1
    });
    let tools = &mut fields[position].1;
    tools.retain(|tool| tool.0 != "irtool");
    tools.push(("irtool", env!("CARGO_PKG_VERSION")));

    let mut bytes = Vec::new();
    fields.len().encode(&mut bytes);
    for (name, values) in fields {
        name.encode(&mut bytes);
        values.len().encode(&mut bytes);
        values.iter().flat_map(|value| [value.0, value.1]).for_each(|text| text.encode(&mut bytes));
    }
    Ok(bytes)
}

/// Drops the features that were forbidden or lowered, and adds those that the user gave leave to use.
/// One that is merely unused stays, since later tools such as wasm-bindgen take it as leave.
fn list_features(
    section: &[u8],
    features: Features,
    options: &Options,
) -> wasmparser::Result<Vec<u8>> {
    let mut reader = BinaryReader::new(section, 0);
    let mut entries = Vec::new();
    for _ in 0..reader.read_var_u32()? {
        entries.push((reader.read_u8()?, reader.read_string()?));
    }
    // LLVM has one name for both dialects of exceptions.
    let listed_as = |name| if name == "legacy-exceptions" { "exception-handling" } else { name };
    let allowed: Vec<&str> = features.names().map(listed_as).collect();
    let lacks = |name| Features::from_name(name).is_some() && !allowed.contains(&name);
    entries.retain(|&(prefix, name)| prefix == b'-' || !lacks(name));
    for name in options.features(Features::MVP).names().map(listed_as) {
        if allowed.contains(&name) && !entries.contains(&(b'+', name)) {
            entries.retain(|entry| entry.1 != name);
            entries.push((b'+', name));
        }
    }

    let mut bytes = Vec::new();
    entries.len().encode(&mut bytes);
    for (prefix, name) in entries {
        bytes.push(prefix);
        name.encode(&mut bytes);
    }
    Ok(bytes)
}
