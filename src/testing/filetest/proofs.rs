//! `prove:` lines, which compare a test's input with the module that it emits.

use crate::ir::Module;
use crate::testing::prove::functions::{Plan, Validator};
use crate::testing::prove::require_z3;
use crate::{Error, ErrorKind};

/// Whether proofs are to be tried: where z3 is there, or the environment says that it must be.
pub fn are_possible() -> Result<bool, Error> {
    let is_required = std::env::var_os("IRTOOL_REQUIRE_Z3").is_some_and(|value| !value.is_empty());
    if is_required { require_z3().map(|()| true) } else { Ok(require_z3().is_ok()) }
}

/// Checks one line, whose words are `[unroll=N] [except] [$function...]`.
pub fn check(words: &str, before: &Module, after: &Module, mut plan: Plan) -> Result<(), Error> {
    let failure = |message| Error::new(ErrorKind::Invalid, message);
    let mut words = words.split_whitespace().peekable();
    if let Some(bound) = words.peek().and_then(|word| word.strip_prefix("unroll=")) {
        plan.unroll = Some(bound.parse().map_err(|_| failure(format!("`{bound}` is no bound")))?);
        words.next();
    }
    let excepts = words.next_if_eq(&"except").is_some();
    let all = || before.bodies().map(|(id, _)| id);
    let find = |word: &str| {
        let found = all().find(|&id| word.strip_prefix('$') == Some(&before.func_label(id)));
        found.ok_or_else(|| failure(format!("there is no function `{word}`")))
    };
    let named = words.map(find).collect::<Result<Vec<_>, _>>()?;
    let only = Vec::from_iter(all().filter(|id| named.contains(id) != excepts));
    let only = (!named.is_empty()).then_some(&only[..]);
    let report = Validator::new(before, after, plan).report(only, || {})?;
    if report.holds() { Ok(()) } else { Err(failure(report.to_string())) }
}
