//! Working on all of a module's bodies at once. No result depends on which thread gets which.

use cranelift_entity::PrimaryMap;
use rayon::prelude::*;

use super::{FuncId, Function, Module};

/// Waking a thread to skim fewer functions costs more than it saves.
pub(super) const SKIMMED_PER_THREAD: usize = 512;

impl Module {
    /// What `job` says of each body, asked in parallel. Imports get the default.
    pub(crate) fn survey<R: Default + Send>(
        &self,
        job: impl Fn(FuncId, &Function) -> R + Sync,
    ) -> PrimaryMap<FuncId, R> {
        self.survey_in_runs(1, job)
    }

    /// [`Module::survey`], for a job that reads little more than the digest.
    pub(crate) fn skim<R: Default + Send>(
        &self,
        job: impl Fn(FuncId, &Function) -> R + Sync,
    ) -> PrimaryMap<FuncId, R> {
        self.survey_in_runs(SKIMMED_PER_THREAD, job)
    }

    fn survey_in_runs<R: Default + Send>(
        &self,
        least: usize,
        job: impl Fn(FuncId, &Function) -> R + Sync,
    ) -> PrimaryMap<FuncId, R> {
        let funcs = self.funcs.values().as_slice().par_iter().enumerate().with_min_len(least);
        let results = funcs.map(|(index, func)| match &func.body {
            Some(body) => job(FuncId::from_u32(index as u32), body),
            None => R::default(),
        });
        results.collect::<Vec<R>>().into()
    }

    /// Runs `job` on every body in parallel, and returns the results in function order.
    /// The module that `job` sees holds no bodies.
    pub fn for_each_body<R: Send>(
        &mut self,
        job: impl Fn(&Module, FuncId, &mut Function) -> R + Sync,
    ) -> Vec<(FuncId, R)> {
        let taken = self.funcs.iter_mut().filter_map(|(id, func)| Some((id, func.body.take()?)));
        let mut jobs = Vec::from_iter(taken.map(|(id, body)| Job { id, body, result: None }));
        // Largest first, so that no thread is left alone with a giant at the end.
        let mut queue = Vec::from_iter(&mut jobs);
        queue.sort_by_cached_key(|job| std::cmp::Reverse(job.body.value_count()));
        batches(&mut queue).par_bridge().flatten_iter().for_each(|Job { id, body, result }| {
            *result = Some(job(self, *id, body));
        });
        let finish = |Job { id, body, result }| {
            self.funcs[id].body = Some(body);
            (id, result.expect("every job has run"))
        };
        jobs.into_iter().map(finish).collect()
    }
}

/// A body that is out of its module, and what has come of it.
struct Job<R> {
    id: FuncId,
    body: Box<Function>,
    result: Option<R>,
}

/// Splits jobs, sorted largest first, into runs that are each worth handing to a thread.
fn batches<'a, 'b, R>(
    mut jobs: &'a mut [&'b mut Job<R>],
) -> impl Iterator<Item = &'a mut [&'b mut Job<R>]> {
    const VALUES_PER_BATCH: usize = 2048;
    std::iter::from_fn(move || {
        let count = VALUES_PER_BATCH.div_ceil(jobs.first()?.body.value_count());
        jobs.split_off_mut(..count.min(jobs.len()))
    })
}
