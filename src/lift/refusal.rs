//! Says why the validator refused a module, naming the proposal if one is to blame.

use wasmparser::{BinaryReader, Validator, WasmFeatures};

use crate::ir::Features;
use crate::{Error, ErrorKind, Location};

const STRINGS: &str = "reference-typed-strings";
const HALF_PRECISION: &str = "half-precision";
const ROUNDING: &str = "rounding-variants";
const TYPE_IMPORTS: &str = "type-imports";

/// The error for a fault that the validator found in `bytes`.
pub fn refusal(bytes: &[u8], error: wasmparser::Error) -> Error {
    let (message, offset) = (error.message(), error.offset() as usize);
    let known = error.missing_wasm_feature().and_then(|missing| missing.iter_names().next());
    let proposal = match known {
        Some((name, _)) => Some(spelled(name)),
        None => bytes.get(offset..).and_then(|rest| of_encoding(message, rest)).map(Into::into),
    };
    let error = match proposal {
        Some(proposal) => unsupported(&proposal, message),
        None if message.starts_with("too many locals") => {
            Error::new(ErrorKind::Unsupported, "too many locals: the limit is 50,000 per function")
        }
        None => Error::new(ErrorKind::Invalid, message),
    };
    error.at(Location::Binary(offset))
}

/// Some proposals reuse reserved bits, so that their absence looks like a malformed module. Names the
/// one that `bytes` needs, if they are valid with every proposal.
pub fn blame_proposal(bytes: &[u8], error: Error) -> Error {
    let is_valid = |features| Validator::new_with_features(features).validate_all(bytes).is_ok();
    let all = WasmFeatures::all();
    let (ErrorKind::Invalid, Some(location)) = (error.kind, error.location) else { return error };
    if !is_valid(all) {
        return error;
    }
    let mut lacking = (all - Features::ALL.for_validator()).iter_names();
    match lacking.find(|&(_, feature)| !is_valid(all - feature)) {
        Some((name, _)) => unsupported(&spelled(name), &error.message).at(location),
        None => error,
    }
}

fn spelled(flag: &str) -> String {
    flag.to_lowercase().replace('_', "-")
}

/// The error for a fault that the assembler found at the start of `rest`.
pub fn text_refusal(message: String, rest: &str) -> Error {
    let word = rest.split(|c: char| c.is_whitespace() || c == ')').next().unwrap_or_default();
    let (head, tail) = word.split_once('.').unwrap_or((word, ""));
    let is_rounded = ["_ceil", "_floor", "_trunc"].iter().any(|mode| tail.ends_with(mode));
    let proposal = match head {
        "string" | "stringref" => STRINGS,
        _ if head.starts_with("stringview_") => STRINGS,
        _ if head == "f16x8" || tail.contains("_f16") => HALF_PRECISION,
        "f32" | "f64" if is_rounded => ROUNDING,
        "vec" => "flexible-vectors",
        _ => return Error::new(ErrorKind::Invalid, message),
    };
    unsupported(proposal, &message)
}

fn unsupported(proposal: &str, detail: &str) -> Error {
    let message = format!("the {proposal} proposal is not supported: {detail}");
    Error::new(ErrorKind::Unsupported, message)
}

/// The proposal that wasmparser does not know, and that claims the encoding at the start of `rest`.
fn of_encoding(message: &str, rest: &[u8]) -> Option<&'static str> {
    let mut reader = BinaryReader::new(rest, 0);
    Some(match message {
        "malformed section id: 14" => STRINGS,
        "invalid leading byte (0x5) for external kind" => TYPE_IMPORTS,
        "invalid value type" | "invalid heap type" | "malformed reference type" => {
            matches!(rest.first()?, 0x61 | 0x66 | 0x67).then_some(STRINGS)?
        }
        _ if message.contains("subopcode") => {
            match (reader.read_u8().ok()?, reader.read_var_u32().ok()?) {
                (0xfb, 0x80..=0xbf) => STRINGS,
                // Rounding variants claim these two as well, but no engine has those.
                (0xfc, 0x30 | 0x31) | (0xfd, 0x120..=0x14f) => HALF_PRECISION,
                (0xfc, 0x1c..=0x7b) => ROUNDING,
                _ => return None,
            }
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use crate::{ErrorKind, Options, optimize};

    fn check(input: &[u8], proposal: &str) {
        let error = optimize(input, &Options::default()).unwrap_err();
        let expected = format!("the {proposal} proposal is not supported");
        assert!(error.message.starts_with(&expected), "{proposal}: {error}");
        assert!(error.kind == ErrorKind::Unsupported && error.location.is_some());
    }

    fn module(sections: &[u8]) -> Vec<u8> {
        [b"\0asm\x01\0\0\0", sections].concat()
    }

    fn function(code: &[u8]) -> Vec<u8> {
        let size = code.len() as u8 + 2;
        let head = [1, 4, 1, 0x60, 0, 0, 3, 2, 1, 0, 10, size + 2, 1, size, 0];
        module(&[&head, code, &[0x0b]].concat())
    }

    #[test]
    fn a_proposal_in_text_is_named() {
        for (fields, proposal) in [
            ("(type $f (func)) (type (cont $f))", "stack-switching"),
            ("(tag (result i32))", "stack-switching"),
            ("(memory 1) (func i32.const 0 i32.const 0 memory.discard)", "memory-control"),
            (r#"(import "m" (item "a" (func)) (item "b" (func)))"#, "compact-imports"),
            ("(func (param stringref))", super::STRINGS),
            (r#"(func (drop (string.const "")))"#, super::STRINGS),
            ("(func f32.const 0 f16x8.splat drop)", super::HALF_PRECISION),
            ("(func f32.const 0 f32.sqrt_ceil drop)", super::ROUNDING),
            ("(func vec.i8.length drop)", "flexible-vectors"),
        ] {
            check(format!("(module {fields})").as_bytes(), proposal);
        }
    }

    #[test]
    fn a_proposal_in_binary_is_named() {
        check(&module(&[14, 2, 0, 0]), super::STRINGS);
        check(&module(&[1, 6, 1, 0x60, 0, 1, 0x64, 0x66]), super::STRINGS);
        check(&module(&[4, 4, 1, 0x67, 0, 0]), super::STRINGS);
        check(&module(&[2, 6, 1, 0, 0, 5, 0, 0x6e]), super::TYPE_IMPORTS);
        check(&function(&[0xd0, 0x67]), super::STRINGS);
        check(&function(&[0xfb, 0x82, 1, 0]), super::STRINGS);
        check(&function(&[0xfd, 0xa0, 2]), super::HALF_PRECISION);
        check(&function(&[0xfc, 0x20]), super::ROUNDING);
        check(&function(&[0xfe, 0x03, 1]), "acquire-release-atomics");
        let inner = module(&[14, 2, 0, 0]);
        check(&[&b"\0asm\x0d\0\x01\0\x01\x0c"[..], &inner].concat(), super::STRINGS);
    }

    #[test]
    fn a_stray_opcode_is_only_invalid() {
        let error = optimize(&function(&[0xfb, 0xff, 0x7f]), &Options::default()).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Invalid);
    }
}
