//! Executes `run:` directives on wasmtime.

use std::sync::LazyLock;

use wasmtime::{Engine, Val, ValType};
use wast::core::V128Const;
use wast::parser::{Parse, ParseBuffer};
use wast::token::{F32, F64};

use super::directives::{Directive, Kind};
use crate::testing::engine::{Stop, Tuning, describe, engine};
use crate::testing::sandbox::{Host, Sandbox};

/// Enough for a loop of some hundred million rounds.
const FUEL: u64 = 1 << 31;

/// Runs the directives in order, on one instance of each module that they are meant for, and returns
/// the failures.
pub fn run(directives: &[Directive<'_>], before: Option<&[u8]>, after: &[u8]) -> Vec<String> {
    static ENGINE: LazyLock<Engine> =
        LazyLock::new(|| engine(Tuning { fuel: true, ..Tuning::default() }));
    let mut sides = [(before, "before the passes", None), (Some(after), "after the passes", None)];
    let mut failures = Vec::new();
    for directive in directives {
        let Kind::Run { before, after } = directive.kind else { continue };
        let (mut seen, mut problems) = (Vec::new(), Vec::new());
        for ((binary, when, sandbox), is_wanted) in sides.iter_mut().zip([before, after]) {
            let Some(binary) = binary.filter(|_| is_wanted) else { continue };
            let sandbox = sandbox.get_or_insert_with(|| {
                let made = Sandbox::new(&ENGINE, binary, Host::default(), FUEL);
                let refused = |reason| format!("wasmtime cannot run the module: {reason}");
                made.map_err(|reason| problems.push((*when, refused(reason)))).ok()
            });
            let Some(sandbox) = sandbox else { continue };
            let outcome = run_one(sandbox, directive.text);
            let calls = sandbox.take_calls().join(", ");
            match outcome {
                Ok(outcome) => seen.push(format!("gives [{outcome}] and calls [{calls}]")),
                Err(problem) => problems.push((*when, problem)),
            }
        }
        if problems.len() == 2 && problems[0].1 == problems[1].1 {
            problems = vec![("before and after the passes", problems.remove(0).1)];
        }
        failures.extend(problems.iter().map(|(when, it)| directive.fail(format!("{when}, {it}"))));
        if let [before, after] = &seen[..]
            && before != after
        {
            failures.push(directive.fail(format!(
                "the passes changed what this does\nbefore, it {before}\nafter, it  {after}"
            )));
        }
    }
    failures
}

/// Runs `name(arguments) == expected`, and returns the outcome as text.
fn run_one(sandbox: &mut Sandbox, text: &str) -> Result<String, String> {
    let (call, expected) = match text.split_once("==") {
        Some((call, expected)) => (call.trim(), Some(expected.trim())),
        None => (text, None),
    };
    let parts = call.strip_suffix(')').and_then(|call| call.split_once('('));
    let (name, args) = parts.ok_or("expected `name(arguments) == results`")?;
    let name = name.trim().trim_matches('"');
    if let Err(stop) = &sandbox.instance {
        return Err(format!("instantiation ended in {stop}"));
    }
    let func = sandbox.func(name).ok_or_else(|| format!("no function is exported as {name:?}"))?;
    let ty = func.ty(&sandbox.store);
    let args = items(args, ty.params().len(), "arguments")?;
    let args: Vec<Val> = args
        .iter()
        .zip(ty.params())
        .map(|(text, ty)| value(text, &ty))
        .collect::<Result<_, _>>()?;
    let outcome = sandbox.call(func, &args, FUEL);
    let holds = match (&outcome, expected) {
        (Ok(_), None) | (Err(Stop::Trap), Some("trap")) | (Err(Stop::Throw(_)), Some("throw")) => {
            true
        }
        (Err(_), _) | (_, Some("trap" | "throw")) => false,
        (Ok(results), Some(expected)) => {
            let expected = items(
                expected.trim_start_matches('(').trim_end_matches(')'),
                results.len(),
                "results",
            )?;
            let mut cases = expected.iter().zip(results).zip(ty.results());
            cases.try_fold(true, |all, ((text, found), ty)| {
                is_match(text, found, &ty).map(|this| all && this)
            })?
        }
    };
    let shown = outcome
        .map_or_else(|stop| stop.to_string(), |values| describe(&mut sandbox.store, &values));
    if holds {
        return Ok(shown);
    }
    Err(format!("`{call}` gives {shown}, not {}", expected.unwrap_or("a result")))
}

fn items<'a>(list: &'a str, count: usize, what: &str) -> Result<Vec<&'a str>, String> {
    let items: Vec<_> = list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    if items.len() == count {
        Ok(items)
    } else {
        Err(format!("the number of {what} is {count}, not {}", items.len()))
    }
}

fn value(text: &str, ty: &ValType) -> Result<Val, String> {
    fn literal<T: for<'a> Parse<'a>>(text: &str) -> Option<T> {
        wast::parser::parse(&ParseBuffer::new(text).ok()?).ok()
    }
    let value = match ty {
        ValType::I32 => literal(text).map(Val::I32),
        ValType::I64 => literal(text).map(Val::I64),
        ValType::F32 => literal(text).map(|float: F32| Val::F32(float.bits)),
        ValType::F64 => literal(text).map(|float: F64| Val::F64(float.bits)),
        ValType::V128 => literal(text)
            .map(|lanes: V128Const| Val::V128(u128::from_le_bytes(lanes.to_le_bytes()).into())),
        ValType::Ref(_) => ty.default_value().filter(|_| text == "null"),
    };
    value.ok_or_else(|| format!("`{text}` is not a value of type {ty}"))
}

fn is_match(text: &str, found: &Val, ty: &ValType) -> Result<bool, String> {
    Ok(match (text, *found) {
        ("nan", Val::F32(bits)) => f32::from_bits(bits).is_nan(),
        ("nan", Val::F64(bits)) => f64::from_bits(bits).is_nan(),
        ("null" | "ref", _) if let Some(reference) = found.ref_() => {
            reference.is_null() == (text == "null")
        }
        _ => match (value(text, ty)?, *found) {
            (Val::I32(a), Val::I32(b)) => a == b,
            (Val::I64(a), Val::I64(b)) => a == b,
            (Val::F32(a), Val::F32(b)) => a == b,
            (Val::F64(a), Val::F64(b)) => a == b,
            (Val::V128(a), Val::V128(b)) => a.as_u128() == b.as_u128(),
            _ => false,
        },
    })
}
