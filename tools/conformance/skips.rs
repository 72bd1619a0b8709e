//! Assertions that a module is refused, where another supported proposal has since made it valid.

use std::path::Path;

/// The end of a script's path, the assertion's message, and the reason.
const SKIPS: &[(&str, &str, &str)] = &[];

/// Why irtool may accept a module that this assertion of this script wants refused.
pub fn reason(script: &Path, message: &str) -> Option<&'static str> {
    SKIPS.iter().find(|skip| script.ends_with(skip.0) && message == skip.1).map(|skip| skip.2)
}
