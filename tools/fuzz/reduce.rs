//! Shrinks a failing case: first the passes, then the module as a tree of folded wasm text.
//!
//! Edits know nothing of types. The validator rejects most of them, which costs little.

use std::ops::Range;

use irtool::internal::all_passes;
use irtool::{Level, Options};
use wasmparser::{Validator, WasmFeatures};

use crate::generate::Case;
use crate::judge::{Judge, Verdict};
use crate::treatment::Treatment;

pub struct Reduction<'a> {
    pub judge: &'a mut Judge,
    pub case: Case,
    pub treatment: Treatment,
    pub verdict: Verdict,
    pub seed: u64,
}

impl Reduction<'_> {
    /// Returns the text of the smallest module found, which may be IR.
    pub fn run(&mut self) -> String {
        self.shrink_treatment();
        if let Some(ir) = self.case.ir.clone() {
            let lowered = irtool::optimize(ir.as_bytes(), &Options::new(Level::O0));
            if !lowered.is_ok_and(|output| self.try_binary(output.bytes)) {
                return ir;
            }
        }
        let mut text = self.case.wat.clone().unwrap_or_else(|| folded(&self.case.reference));
        while self.shrink_text(&mut text) {}
        self.shrink_treatment();
        text.lines().filter(|line| !line.trim().is_empty()).flat_map(|line| [line, "\n"]).collect()
    }

    /// Adopts a variant if it fails in the same way.
    fn attempt(&mut self, case: Case, treatment: Treatment) -> bool {
        let verdict = self.judge.judge(&case, &treatment, self.seed);
        let still_fails = verdict.signature() == self.verdict.signature();
        if still_fails {
            (self.case, self.treatment, self.verdict) = (case, treatment, verdict);
        }
        still_fails
    }

    fn try_binary(&mut self, reference: Vec<u8>) -> bool {
        let features = WasmFeatures::all() - WasmFeatures::CUSTOM_DESCRIPTORS;
        Validator::new_with_features(features).validate_all(&reference).is_ok()
            && self.attempt(
                Case {
                    reference,
                    wat: None,
                    ir: None,
                    scratch: self.case.scratch.clone(),
                    ..self.case
                },
                self.treatment.clone(),
            )
    }

    fn try_treatment(&mut self, edit: impl FnOnce(&mut Treatment)) -> bool {
        let mut treatment = self.treatment.clone();
        edit(&mut treatment);
        self.attempt(self.case.clone(), treatment)
    }

    fn shrink_treatment(&mut self) {
        // The verifier names the pass at fault, where a later stage would only stumble.
        self.treatment.verify_each = true;
        let verdict = self.judge.judge(&self.case, &self.treatment, self.seed);
        if verdict.fault().is_some() {
            self.verdict = verdict;
        }
        self.try_treatment(|treatment| treatment.through_text = false);
        for index in (0..self.treatment.flags.len()).rev() {
            self.try_treatment(|treatment| _ = treatment.flags.remove(index));
        }
        self.try_treatment(|treatment| treatment.passes = Some(Vec::new()));
        match self.treatment.passes.as_ref().map(Vec::len) {
            Some(count) => (0..count).rev().for_each(|index| {
                self.try_treatment(|treatment| {
                    _ = treatment.passes.as_mut().map(|passes| passes.remove(index))
                });
            }),
            None => all_passes().for_each(|pass| {
                self.try_treatment(|treatment| {
                    treatment.flags.push(format!("--no-pass={}", pass.name))
                });
            }),
        }
    }

    /// One sweep over the lists in `text`, outermost first. Returns whether it got shorter.
    fn shrink_text(&mut self, text: &mut String) -> bool {
        let length = text.len();
        let mut cursor = 1;
        while let Some(start) = text[cursor..].find('(').map(|at| cursor + at) {
            let Some((list, children)) = list_at(text, start) else { break };
            let constants = ["(i32.const 0)", "(i32.const 1)", "(i64.const 0)"];
            let inner = children.iter().map(|child| &text[child.clone()]);
            let unwrapped = inner.clone().map(|child| {
                match child.strip_prefix("(then").or(child.strip_prefix("(else")) {
                    Some(arm) => &arm[..arm.len() - 1],
                    None => child,
                }
            });
            let body = inner.collect::<String>();
            let candidates = [""].into_iter().chain(unwrapped).chain([&body[..]]).chain(constants);
            let kept = candidates
                .filter(|new| new.len() < list.len())
                .map(|new| [&text[..list.start], new, &text[list.end..]].concat())
                .find(|edited| wat::parse_str(edited).is_ok_and(|binary| self.try_binary(binary)));
            match kept {
                Some(edited) => (*text, cursor) = (edited, start),
                None => cursor = start + 1,
            }
        }
        text.len() < length
    }
}

/// The list that opens at `start`, and the lists directly inside it.
fn list_at(text: &str, start: usize) -> Option<(Range<usize>, Vec<Range<usize>>)> {
    let (mut depth, mut children) = (0, Vec::<Range<usize>>::new());
    for (at, byte) in text.bytes().enumerate().skip(start) {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        match (byte, depth) {
            (b'(', 2) => children.push(at..at),
            (b')', 1) => children.last_mut()?.end = at + 1,
            (b')', 0) => return Some((start..at + 1, children)),
            _ => {}
        }
    }
    None
}

/// Every entity and label gets a name, so that removing one does not renumber the others.
fn folded(binary: &[u8]) -> String {
    let mut text = String::new();
    let mut config = wasmprinter::Config::new();
    config.fold_instructions(true).name_unnamed(true);
    config.print(binary, &mut wasmprinter::PrintFmtWrite(&mut text)).expect("the module is valid");
    text
}
