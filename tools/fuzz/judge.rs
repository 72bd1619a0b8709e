//! Optimizes a case, runs it before and after, and says whether anything is wrong.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use irtool::ErrorKind;
use irtool::internal::{Disagreement, Plan, Random, compare, comparing_engine, wasmtime};
use irtool_v8::{Node, TIME_LIMIT, hex};
use wasmparser::{Parser, Payload, TypeRef};

use crate::debugging;
use crate::generate::{CALLBACK, Case, ENTRY_PREFIX, ENTRY_TYPES, HOST_SLOTS};
use crate::treatment::Treatment;

/// How many times each entry point is called.
const ROUNDS: u32 = 6;
/// One case in this many is debugged too, which takes wasmtime's slow compiler.
const DEBUGGING_RARITY: usize = 24;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Both agree, and some call returned.
    Result,
    /// Both agree, but every call trapped, threw or ran out of fuel.
    NoResult,
    /// The engine cannot run the module as it was generated. It was optimized and validated only.
    NotRun(String),
    /// irtool said that the module cannot be made to fit the target.
    Refused(String),
    /// irtool refused the module for another reason, panicked, or wrote an invalid one.
    Error(String),
    Mismatch(String),
}

impl Verdict {
    /// What is wrong, if anything is.
    pub fn fault(&self) -> Option<&str> {
        match self {
            Verdict::Error(problem) | Verdict::Mismatch(problem) => Some(problem),
            _ => None,
        }
    }

    /// Equal for faults that are probably one.
    pub fn signature(&self) -> Option<String> {
        match self {
            Verdict::Error(problem) => {
                let unquoted = problem.split('`').step_by(2).flat_map(str::chars);
                Some(unquoted.filter(|c| c.is_alphabetic()).take(60).collect())
            }
            // A careless cut makes new traps, which must not pass for the fault.
            Verdict::Mismatch(problem) => Some(problem.ends_with("trap after").to_string()),
            _ => None,
        }
    }
}

pub struct Judge {
    engine: wasmtime::Engine,
    node: Option<Node>,
    pub debugs_all: bool,
}

impl Judge {
    /// With `node`, that runs all that it can, and wasmtime the rest.
    pub fn new(node: Option<Node>) -> Judge {
        Judge { engine: comparing_engine(), node, debugs_all: false }
    }

    pub fn judge(&mut self, case: &Case, treatment: &Treatment, seed: u64) -> Verdict {
        let input = case.ir.as_ref().map_or(&case.reference[..], String::as_bytes);
        let optimized = match catch_unwind(AssertUnwindSafe(|| treatment.apply(input))) {
            Ok(Ok(optimized)) => optimized,
            Ok(Err(error)) if error.kind == ErrorKind::Unsupported && treatment.restricts() => {
                return Verdict::Refused(error.to_string());
            }
            Ok(Err(error)) if error.message.ends_with("module that uses `shared-everything`") => {
                return Verdict::Refused(error.to_string());
            }
            Ok(Err(error)) => return Verdict::Error(error.to_string()),
            Err(_) => return Verdict::Error("a panic escaped the pipeline".to_owned()),
        };
        // Demotion announces each export that the host must now call in another way.
        if let Some(change) = optimized.warnings.iter().find(|w| w.message.starts_with("export `"))
        {
            return Verdict::NotRun(change.message.clone());
        }
        if !optimized.renamed.is_empty() {
            return Verdict::NotRun("its imports have new names".to_owned());
        }
        let traps_in_handlers =
            optimized.warnings.iter().any(|w| w.message.contains("unwinding traps"));
        let plan = Plan {
            seed,
            rounds: ROUNDS,
            fuel: 200_000,
            callback: Some(CALLBACK),
            until_trap: treatment.removes_traps(),
            early_traps: treatment.options().assume.silent_traps,
            scratch: case.scratch.clone(),
        };
        let binaries = [&case.reference[..], &optimized.bytes];
        let verdict = match &mut self.node {
            Some(node) if case.suits_node => on_node(node, binaries, &plan, !traps_in_handlers),
            _ if treatment.asks_for("asyncify") => Verdict::NotRun("it has more exports".into()),
            _ => self.on_wasmtime(binaries, &plan),
        };
        let is_debugged = self.debugs_all || Random(seed).keyed("-g").one_in(DEBUGGING_RARITY);
        if is_debugged
            && verdict.fault().is_none()
            && case.ir.is_none()
            && !treatment.through_text
            && let Err(fault) = debugging::check(&self.engine, input, binaries[1], treatment, &plan)
        {
            return Verdict::Mismatch(format!("with `-g`, {fault}"));
        }
        verdict
    }

    fn on_wasmtime(&self, binaries: [&[u8]; 2], plan: &Plan) -> Verdict {
        match compare(&self.engine, binaries, plan) {
            Ok(agreement) if agreement.returned > 0 => Verdict::Result,
            Ok(_) => Verdict::NoResult,
            Err(Disagreement::Unrunnable(0, reason)) => Verdict::NotRun(reason),
            Err(Disagreement::Unrunnable(_, reason)) => {
                Verdict::Mismatch(format!("the output does not run: {reason}"))
            }
            Err(Disagreement::Mismatch { what, sides: [before, after] }) => {
                Verdict::Mismatch(format!("{what}: {before} before, {after} after"))
            }
        }
    }
}

/// The commands that call each entry point of a module, less their arguments.
fn entry_points(binary: &[u8]) -> Vec<String> {
    let mut calls = Vec::new();
    for payload in Parser::new(0).parse_all(binary).map_while(Result::ok) {
        match payload {
            Payload::ImportSection(imports) => {
                let mut types = imports.into_imports().flatten().map(|import| import.ty);
                if types.any(|ty| matches!(ty, TypeRef::Table(_))) {
                    calls.extend((0..HOST_SLOTS).map(|slot| format!("slot {slot}")));
                }
            }
            Payload::ExportSection(exports) => {
                let names = exports.into_iter().flatten().map(|export| export.name);
                let entries = names.filter(|name| name.starts_with(ENTRY_PREFIX));
                calls.extend(entries.map(|name| format!("call 0 {}", hex(name))));
                break;
            }
            _ => {}
        }
    }
    calls
}

fn on_node(node: &mut Node, binaries: [&[u8]; 2], plan: &Plan, unwinds: bool) -> Verdict {
    let mut random = Random(plan.seed);
    let state = format!("state 0 {} {}", plan.scratch.start, plan.scratch.end);
    let mut steps = vec![state.clone()];
    let entries = entry_points(binaries[0]);
    for entry in (0..plan.rounds).flat_map(|_| &entries) {
        let argument = |ty| match ty {
            "i32" => random.integer(32).to_string(),
            _ => format!("{}n", random.integer(64)),
        };
        steps.extend([format!("{entry} {}", ENTRY_TYPES.map(argument).join(" ")), state.clone()]);
    }
    // The shadow stack grows down from the other end.
    let middle = if unwinds { plan.scratch.start.midpoint(plan.scratch.end) } else { 0 };
    let unwind = format!("unwind {} {middle}", plan.scratch.start);
    let [reference, mut optimized] = binaries.map(|binary| {
        [&["reset".to_owned(), unwind.clone(), format!("new 0 {}", hex(binary))], &steps[..]]
            .concat()
    });
    let mut run = |commands: &[String]| node.run(commands).expect("Node keeps running");
    let started = Instant::now();
    let before = run(&reference);
    let is_slow = started.elapsed() > TIME_LIMIT / 4;
    let is_cut_off = |reply: &&String| {
        ["refused", "overflow", "timeout"].iter().any(|stop| reply.starts_with(stop))
    };
    if let Some(reason) = before.iter().find(is_cut_off) {
        return Verdict::NotRun(reason.clone());
    }
    let first_trap = before.iter().take_while(|reply| *reply != "trap").count();
    if plan.until_trap {
        optimized.truncate(first_trap);
    } else if plan.early_traps {
        optimized.truncate(first_trap + 1);
    }
    let after = run(&optimized);
    if is_slow && after.iter().any(|reply| reply == "timeout") {
        return Verdict::NotRun("it runs too close to the time limit".to_owned());
    }
    let returned = |reply: &String| reply.starts_with("ok") && reply.ends_with('n');
    match (0..after.len()).find(|&step| before[step] != after[step]) {
        Some(step) => Verdict::Mismatch(format!(
            "{:.60}: {:.300} before, {:.300} after",
            reference[step], before[step], after[step]
        )),
        None if after.iter().step_by(2).any(returned) => Verdict::Result,
        None => Verdict::NoResult,
    }
}
