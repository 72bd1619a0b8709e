//! Finds the step of optimization at which a test starts to fail, by binary search.

use std::hash::{BuildHasher, RandomState};

use rustc_hash::FxHashMap;

use super::reduce::Test;
use crate::ir::{FuncId, Module, Op};
use crate::{Error, Options, Pipeline, find_pass, optimize, panics};

/// Where a failure comes from.
#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    /// The test passes on the optimized module.
    Nothing,
    /// It fails with no optimization at all.
    RoundTrip,
    /// It passes after the step before this one, and fails after this.
    Step {
        number: u64,
        total: u64,
        /// The pass, and the function if there is one.
        culprit: String,
    },
}

/// `test` says whether a binary behaves, and is told which one it is.
pub fn bisect(input: &[u8], options: &Options, test: &mut Test<'_>) -> Result<Finding, Error> {
    let (mut verdicts, hasher) = (FxHashMap::default(), RandomState::new());
    // Most steps change nothing.
    let mut passes = |binary: &[u8], name: &str| match verdicts.get(&hasher.hash_one(binary)) {
        Some(&known) => Ok(known),
        None => {
            test(binary, name).inspect(|&new| _ = verdicts.insert(hasher.hash_one(binary), new))
        }
    };
    let stopped = |steps| optimize(input, &limited(options, steps));
    let whole = stopped(u64::MAX)?;
    let total = whole.statistics.steps;
    if passes(&whole.bytes, &format!("all {total} steps"))? {
        return Ok(Finding::Nothing);
    }
    let mut passes_after = |steps| passes(&stopped(steps)?.bytes, &format!("{steps} steps"));
    if !passes_after(0)? {
        return Ok(Finding::RoundTrip);
    }
    let number = first_failure(total, passes_after)?;
    let mut culprit = stopped(number)?.statistics.last_step.unwrap_or_default();
    if find_pass(culprit.trim_matches('`')).is_ok() {
        let func = function_at_fault(input, options, number, &mut passes)?;
        culprit.extend(func.map(|func| format!(" on function `{func}`")));
    }
    Ok(Finding::Step { number, total, culprit })
}

fn limited(options: &Options, steps: u64) -> Options {
    Options { bisect_limit: Some(steps), ..options.clone() }
}

/// A number that fails while the one before passes, given that 0 passes and `last` fails.
fn first_failure(
    last: u64,
    mut passes: impl FnMut(u64) -> Result<bool, Error>,
) -> Result<u64, Error> {
    let (mut good, mut bad) = (0, last);
    while good + 1 < bad {
        let middle = good.midpoint(bad);
        *(if passes(middle)? { &mut good } else { &mut bad }) = middle;
    }
    Ok(bad)
}

/// For a module pass: the body whose new version makes the test fail, where the later ones keep their
/// old. That only has an answer if the pass leaves the functions' indices and types alone.
fn function_at_fault(
    input: &[u8],
    options: &Options,
    step: u64,
    passes: &mut Test<'_>,
) -> Result<Option<String>, Error> {
    let state = |steps| {
        let options = limited(options, steps);
        let mut pipeline = Pipeline::new(&options);
        let mut module = pipeline.read(input)?;
        module.funcs.iter_mut().for_each(|(id, func)| func.input_index = Some(id.as_u32()));
        pipeline.optimize(&mut module).map(|()| module)
    };
    // A component has no one module.
    let (Ok(before), Ok(after)) = (state(step - 1), state(step)) else { return Ok(None) };
    let identity = |module: &Module, id| module.funcs.get(id).map(|it| (it.input_index, it.ty));
    if before.funcs.keys().any(|id| identity(&before, id) != identity(&after, id)) {
        return Ok(None);
    }
    // A body that the pass has emptied is one that only the old bodies need.
    let is_emptied = |&id: &FuncId| {
        after.funcs[id].body.as_ref().is_none_or(|body| !body.any_op(|op| op != Op::Unreachable))
    };
    let (emptied, bodies): (Vec<_>, Vec<_>) = before.bodies().map(|it| it.0).partition(is_emptied);
    let mixed = |count: u64| {
        let mut module = after.clone();
        for &id in emptied.iter().chain(&bodies[count as usize..]) {
            module.funcs[id] = before.funcs[id].clone();
        }
        let pipeline = Pipeline::new(options);
        let write = || pipeline.verify(&module).and_then(|()| pipeline.write(module));
        panics::catch(String::new, write).ok()?.ok()
    };
    let mut fits = true;
    let mut passes_with = |count| match mixed(count) {
        Some(output) => passes(&output.bytes, &format!("step {step} in {count} functions")),
        None => {
            fits = false;
            Ok(false)
        }
    };
    let all = bodies.len() as u64;
    if !passes_with(0)? || passes_with(all)? {
        return Ok(None);
    }
    let count = first_failure(all, passes_with)?;
    Ok(fits.then(|| before.input_label(bodies[count as usize - 1])))
}
