//! Optimizes a case once more with DWARF. The code must be the same, and a debugger must see no
//! value that it could not see in the original.

use irtool::internal::debugger::{Session, annotate};
use irtool::internal::{Plan, sections, wasmtime};

use crate::treatment::Treatment;

/// `plain` is what the treatment made of `reference` without DWARF.
pub fn check(
    engine: &wasmtime::Engine,
    reference: &[u8],
    plain: &[u8],
    treatment: &Treatment,
    plan: &Plan,
) -> Result<(), String> {
    let input = annotate(reference, &[4, 5, 5], if plan.seed & 1 == 0 { 4 } else { 8 });
    let mut options = treatment.options();
    (options.keep_dwarf, options.keep_names) = (true, true);
    let output = treatment.apply_with(&options, &input).map_err(|error| error.to_string())?;
    if let Some(warning) = output.warnings.iter().find(|warning| warning.message.contains("DWARF"))
    {
        return Err(warning.message.clone());
    }
    let code = |binary| sections(binary).filter(|it| it.custom.is_none()).map(|it| it.bytes);
    if code(plain).ne(code(&output.bytes)) {
        return Err("the code differs".into());
    }
    let session = Session::new([&input, &output.bytes])?;
    // Frames may move on the shadow stack, and their addresses with them. Transformations change calls.
    let is_comparable = plan.scratch.is_empty() && options.transformations.is_empty();
    if is_comparable { session.run(engine, plan).map(drop) } else { Ok(()) }
}
