//! What each pass cost and gained.

use std::time::Duration;

/// The totals of one pass or stage, over all its runs.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct PassStatistics {
    pub name: &'static str,
    /// For a function pass, the sum over all threads; for anything else, the time that passed.
    pub time: Duration,
    pub rewrites: u64,
    /// How much smaller the bodies became, with `Options::measure_passes`.
    pub bytes_saved: i64,
    /// How often it ran out of work budget on a function.
    pub budget_hits: u64,
}

impl PassStatistics {
    pub(super) fn new(name: &'static str) -> PassStatistics {
        PassStatistics { name, ..PassStatistics::default() }
    }

    pub(super) fn add(&mut self, other: PassStatistics) {
        self.time += other.time;
        self.rewrites += other.rewrites;
        self.bytes_saved += other.bytes_saved;
        self.budget_hits += other.budget_hits;
    }
}

/// The figures of a run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// In the order in which each first ran.
    pub passes: Vec<PassStatistics>,
    /// How many bodies were written.
    pub functions: usize,
    /// How many of them are the input's own bytes, because optimizing made their module larger.
    pub functions_kept: usize,
    /// How many steps `Options::bisect_limit` has to choose from.
    pub steps: u64,
    /// The step at the limit, which is the last that ran.
    pub last_step: Option<String>,
}

impl Statistics {
    pub(super) fn add(&mut self, run: PassStatistics) {
        match self.passes.iter_mut().find(|pass| pass.name == run.name) {
            Some(total) => total.add(run),
            None => self.passes.push(run),
        }
    }

    /// Records on how many functions a stage ran out of work budget.
    pub(super) fn note_budget_hits(&mut self, stage: &'static str, functions: usize) {
        self.add(PassStatistics { budget_hits: functions as u64, ..PassStatistics::new(stage) });
    }

    /// Adds the figures of another module of the same component.
    pub(super) fn merge(&mut self, other: Statistics) {
        other.passes.into_iter().for_each(|pass| self.add(pass));
        self.functions += other.functions;
        self.functions_kept += other.functions_kept;
        self.steps += other.steps;
        self.last_step = self.last_step.take().or(other.last_step);
    }
}
