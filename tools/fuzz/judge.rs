//! Optimizes a case, runs it before and after, and says whether anything is wrong.

use std::panic::{AssertUnwindSafe, catch_unwind};

use irtool::internal::{Disagreement, Plan, Random, compare, comparing_engine, wasmtime};
use irtool_v8::{Node, hex};

use crate::generate::{CALLBACK, Case, ENTRY_TYPES};
use crate::treatment::Treatment;

/// How many times each entry point is called.
const ROUNDS: u32 = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Both agree, and some call returned.
    Result,
    /// Both agree, but every call trapped, threw or ran out of fuel.
    NoResult,
    /// The engine cannot run the module as it was generated. It was optimized and validated only.
    NotRun(String),
    /// irtool refused the module, panicked, or wrote an invalid one.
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
            Verdict::Mismatch(_) => Some("mismatch".to_owned()),
            _ => None,
        }
    }
}

pub struct Judge {
    engine: wasmtime::Engine,
    node: Option<Node>,
}

impl Judge {
    /// With `node`, that runs all that it can, and wasmtime the rest.
    pub fn new(node: Option<Node>) -> Judge {
        Judge { engine: comparing_engine(), node }
    }

    pub fn judge(&mut self, case: &Case, treatment: &Treatment, seed: u64) -> Verdict {
        let input = case.ir.as_ref().map_or(&case.reference[..], String::as_bytes);
        let optimized = match catch_unwind(AssertUnwindSafe(|| treatment.apply(input))) {
            Ok(Ok(optimized)) => optimized,
            Ok(Err(error)) => return Verdict::Error(error.to_string()),
            Err(_) => return Verdict::Error("a panic escaped the pipeline".to_owned()),
        };
        let binaries = [&case.reference[..], &optimized];
        match &mut self.node {
            Some(node) if case.suits_node => on_node(node, binaries, seed),
            _ => self.on_wasmtime(binaries, seed),
        }
    }

    fn on_wasmtime(&self, binaries: [&[u8]; 2], seed: u64) -> Verdict {
        let plan = Plan {
            seed,
            rounds: ROUNDS,
            fuel: 200_000,
            callback: Some(CALLBACK),
            ..Plan::default()
        };
        match compare(&self.engine, binaries, &plan) {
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

fn on_node(node: &mut Node, binaries: [&[u8]; 2], seed: u64) -> Verdict {
    let mut random = Random(seed);
    let mut steps = Vec::new();
    for _ in 0..ROUNDS {
        let argument = |ty| match ty {
            "i32" => random.integer(32).to_string(),
            _ => format!("{}n", random.integer(64)),
        };
        steps.push(format!("call 0 {} {}", hex("main"), ENTRY_TYPES.map(argument).join(" ")));
        steps.push("state 0".to_owned());
    }
    let script = |binary| {
        [vec!["reset".to_owned(), format!("new 0 {}", hex(binary))], steps.clone()].concat()
    };
    let commands = binaries.map(script).concat();
    let replies = node.run(&commands).expect("Node keeps running");
    let (before, after) = replies.split_at(replies.len() / 2);
    let is_cut_off = |reply: &&String| {
        ["refused", "overflow", "timeout"].iter().any(|stop| reply.starts_with(stop))
    };
    if let Some(reason) = before.iter().find(is_cut_off) {
        return Verdict::NotRun(reason.clone());
    }
    match (0..before.len()).find(|&step| before[step] != after[step]) {
        Some(step) => Verdict::Mismatch(format!(
            "{:.60}: {:.300} before, {:.300} after",
            commands[step], before[step], after[step]
        )),
        None if before[2..].iter().step_by(2).any(|reply| reply.starts_with("ok")) => {
            Verdict::Result
        }
        None => Verdict::NoResult,
    }
}
