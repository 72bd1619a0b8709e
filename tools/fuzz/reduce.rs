//! Shrinks a failing case: the passes here, and the module with the library's reducer.

use irtool::internal::{all_passes, reduce};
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
        let input = self.case.reference.clone();
        let smallest = reduce(&input, &mut |candidate, _| Ok(self.try_binary(candidate.to_vec())));
        // The last candidate that failed need not be the smallest.
        self.try_binary(smallest.ok().flatten().unwrap_or(input));
        self.shrink_treatment();
        wasmprinter::print_bytes(&self.case.reference).expect("the module is valid")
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
                Case { reference, ir: None, scratch: self.case.scratch.clone(), ..self.case },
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
}
