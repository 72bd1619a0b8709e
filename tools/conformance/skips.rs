//! The commands of the WebAssembly test suite on which irtool is known to differ, and why.

use std::path::Path;

const LOOSER_CASTS: &str = "custom descriptors loosen the typing of `br_on_cast`";
const SEVERAL_TABLES: &str = "reference types allow several tables";
const SEVERAL_MEMORIES: &str = "multi-memory allows several memories";

/// Modules that are now valid: the end of a script's path, the assertion's message, and the reason.
const OUTDATED: &[(&str, &str, &str)] = &[
    ("threads/imports.wast", "multiple tables", SEVERAL_TABLES),
    ("threads/imports.wast", "multiple memories", SEVERAL_MEMORIES),
    ("threads/memory.wast", "multiple memories", SEVERAL_MEMORIES),
];

/// Why irtool may accept a module that this assertion of this script wants refused.
pub fn why_accepted(script: &Path, message: &str, needs_descriptors: bool) -> Option<&'static str> {
    let is_cast =
        ["br_on_cast.wast", "br_on_cast_fail.wast"].iter().any(|name| script.ends_with(name));
    let is_proposal = script.parent().is_some_and(|folder| folder.ends_with("custom-descriptors"));
    if is_cast && needs_descriptors && !is_proposal {
        return Some(LOOSER_CASTS);
    }
    OUTDATED.iter().find(|skip| script.ends_with(skip.0) && message == skip.1).map(|skip| skip.2)
}

/// Why irtool may refuse, with this message, a module that a script holds to be valid.
pub fn why_refused(message: &str) -> Option<&'static str> {
    (message == "sub type with descriptor must have super type with descriptor")
        .then_some("wasmparser refuses a type with a descriptor whose supertype has none")
}
