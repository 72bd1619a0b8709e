//! Runs a list of passes.
//!
//! Function passes that follow one another form a series. One thread takes a function through the
//! whole series while it is in cache, with one set of cached analyses. Module passes run between
//! series. Nothing here depends on which thread gets which function.

use std::cell::Cell;
use std::sync::Mutex;

use rayon::prelude::*;
use smallvec::{SmallVec, smallvec};
use web_time::Instant;

use super::transformations::is_transformation;
use super::{Options, PassStatistics, Pipeline, Step, broken_by};
use crate::analysis::cost::Costs;
use crate::analysis::summaries::{self, Casts};
use crate::analysis::{verify_function, verify_module};
use crate::ir::{FuncId, Function, Module};
use crate::passes::{Changed, Context, FunctionPass, ModuleContext, Pass, Run, Settings};
use crate::{Error, ErrorKind, Warning, lower, panics};

/// Where nothing but size counts, a revisit is made after this many times fewer rewrites.
const THOROUGHNESS: u64 = 4;

impl Pipeline<'_> {
    /// Runs `steps`. `clean_up` is the level's, and is absent when the user named the passes.
    pub(super) fn run(
        &mut self,
        module: &mut Module,
        steps: &[Step],
        clean_up: Option<&[Pass]>,
    ) -> Result<(), Error> {
        let (is_level, clean_up) = (clean_up.is_some(), clean_up.unwrap_or_default());
        let length = |step: &Step| if matches!(step, Step::CleanUp) { clean_up.len() } else { 1 };
        self.options.observe(|observer| observer.planned(steps.iter().map(length).sum()));
        if !steps.is_empty() {
            self.tidy(module)?;
        }
        let function_pass = |step: &Step| match *step {
            Step::Run(pass @ Pass { run: Run::Function(_), .. }) => Some(pass),
            _ => None,
        };
        for chunk in steps.chunk_by(|a, b| function_pass(a).and(function_pass(b)).is_some()) {
            let series: Vec<Pass> = chunk.iter().filter_map(function_pass).collect();
            match chunk[0] {
                Step::CleanUp => self.run_series(module, clean_up, is_level, true)?,
                Step::Run(Pass { name, run: Run::Module(run), preserves_summaries, .. }) => {
                    if is_transformation(name) || self.take_steps(1, |_| format!("`{name}`")) == 1 {
                        self.apply_module_pass(module, name, &run, preserves_summaries, clean_up)?;
                    }
                    self.options.observe(|observer| observer.advanced(1.0));
                }
                Step::Run(_) => self.run_series(module, &series, is_level, false)?,
            }
        }
        Ok(())
    }

    /// Establishes what passes may assume: no pending edits, no unreachable blocks, and no summary
    /// that an edit by hand has made untrue.
    pub(super) fn tidy(&mut self, module: &mut Module) -> Result<(), Error> {
        if std::mem::take(&mut self.is_just_lifted) {
            return Ok(());
        }
        self.stage("tidy", |_| {
            module.for_each_body(|_, _, func| {
                crate::passes::tidy(func, Changed::CONTROL_FLOW);
                func.settled = None;
            });
            if summaries::first_stale(module, Casts::MayFail).is_some() {
                summaries::forget(module);
            }
            Ok(())
        })
    }

    /// Counts `count` more steps, and returns how many of them the bisect limit allows.
    fn take_steps(&mut self, count: u64, describe: impl FnOnce(u64) -> String) -> u64 {
        let taken = self.statistics.steps;
        self.statistics.steps += count;
        let Some(limit) = self.options.bisect_limit else { return count };
        if taken < limit && limit <= taken + count {
            self.statistics.last_step = Some(describe(limit - taken - 1));
        }
        limit.saturating_sub(taken).min(count)
    }

    fn run_series(
        &mut self,
        module: &mut Module,
        passes: &[Pass],
        skip_reruns: bool,
        is_clean_up: bool,
    ) -> Result<(), Error> {
        self.options.observe(|observer| observer.started("function passes"));
        let ids: Vec<FuncId> = module.bodies().map(|(id, _)| id).collect();
        let values: usize = module.bodies().map(|(_, func)| func.value_count()).sum();
        // Steps are numbered pass by pass, and within a pass function by function.
        let width = ids.len() as u64;
        let allowed = self.take_steps(width * passes.len() as u64, |step| {
            let func = module.input_label(ids[(step % width) as usize]);
            format!("`{}` on function `{func}`", passes[(step / width) as usize].name)
        });

        for pass in passes.iter().filter(|_| allowed > 0 || self.options.bisect_limit.is_none()) {
            let rewrites = pass.declarations.map_or(0, |run| run(module)).into();
            if rewrites > 0 {
                self.options.observe(|observer| observer.changed_module(pass.name, module));
                self.statistics.add(PassStatistics { rewrites, ..PassStatistics::new(pass.name) });
            }
        }
        // Other threads would go by a function's summary while a pass is changing its body.
        if !passes.iter().all(|pass| pass.preserves_summaries) {
            summaries::forget(module);
        }
        let series = Series::new(passes, skip_reruns, self.options, &self.settings);
        let results = module.for_each_body(|module, id, func| {
            let rank = ids.partition_point(|&other| other < id) as u64;
            let share = func.value_count() as f64 / values as f64;
            let count = allowed.saturating_sub(rank).div_ceil(width) as usize;
            let is_spared = module.funcs[id].input_index.is_some_and(|i| self.spared.contains(&i));
            let is_done = is_spared || is_clean_up && func.settled.is_some();
            let warnings =
                if is_done { Ok(Vec::new()) } else { series.run(module, id, func, count) };
            let fingerprint = || if self.options.verify_each { func.fingerprint() } else { 0 };
            func.settled = is_clean_up.then(fingerprint);
            self.options.observe(|observer| observer.advanced(share * passes.len() as f64));
            warnings
        });
        self.settings.remarks.end_step();
        series.into_totals().for_each(|total| self.statistics.add(total));
        for (_, warnings) in results {
            self.warnings.extend(warnings?);
        }
        if self.options.verify_each {
            let names: Vec<_> = passes.iter().map(|pass| pass.name).collect();
            check_summaries(module, &names.join(","))?;
        }
        Ok(())
    }

    /// Runs a module pass whatever the bisect limit. Its clean-ups count as its own time and gain.
    pub(super) fn apply_module_pass(
        &mut self,
        module: &mut Module,
        name: &'static str,
        run: &dyn Fn(&mut Module, &mut ModuleContext<'_>) -> Result<(), Error>,
        preserves_summaries: bool,
        clean_up: &[Pass],
    ) -> Result<(), Error> {
        let options = self.options;
        options.observe(|observer| observer.started(name));
        let unwatched = Options { verify_each: options.verify_each, ..Options::default() };
        let series = Series::new(clean_up, true, &unwatched, &self.settings);
        let mut context = ModuleContext {
            settings: &self.settings,
            warnings: Vec::new(),
            notes: Vec::new(),
            renamed: Vec::new(),
            rewrites: 0,
            budget_hits: 0,
            clean_up: &|module, id, func| {
                crate::passes::tidy(func, Changed::CONTROL_FLOW);
                if let Err(mut error) = series.run(module, id, func, clean_up.len()) {
                    error.message += &format!(" (while cleaning up after `{name}`)");
                    panics::throw(error)
                }
            },
            encoded_size: &lower::encoded_size,
        };
        let mut total = PassStatistics::new(name);
        let mut work = || -> Result<(), Error> {
            let before = measure_module(module, options);
            let start = Instant::now();
            run(module, &mut context)?;
            if !preserves_summaries {
                summaries::forget(module);
                let bodies = module.funcs.values_mut().filter_map(|func| func.body.as_mut());
                bodies.for_each(|body| body.settled = None);
            }
            total.time = start.elapsed();
            if context.rewrites > 0 {
                options.observe(|observer| observer.changed_module(name, module));
            }
            if options.verify_each {
                verify_module(module).map_err(|fault| broken_by(name, module, &fault))?;
                check_summaries(module, name)?;
            }
            total.bytes_saved = before - measure_module(module, options);
            Ok(())
        };
        panics::catch(|| format!("`{name}`"), &mut work)??;
        if let Some(remarker) = self.settings.remarks.of(name, module) {
            remarker.sum_up(None, context.rewrites, context.budget_hits > 0);
        }
        self.settings.remarks.end_step();
        total.rewrites = context.rewrites.into();
        self.warnings.append(&mut context.warnings);
        self.notes.append(&mut context.notes);
        self.renamed.append(&mut context.renamed);
        self.is_transformed |= context.rewrites > 0 && is_transformation(name);
        total.budget_hits = context.budget_hits;
        total.budget_hits += series.into_totals().map(|pass| pass.budget_hits).sum::<u64>();
        self.statistics.add(total);
        Ok(())
    }
}

/// Fails if `pass` has left behind anything that is no longer true of a body.
fn check_summaries(module: &Module, pass: &str) -> Result<(), Error> {
    let has_moved = |body: &Function| body.settled.is_some_and(|was| was != body.fingerprint());
    let moved = || module.bodies().find(|(_, body)| has_moved(body)).map(|(id, _)| id);
    let Some(id) = summaries::first_stale(module, Casts::Trusted).or_else(moved) else {
        return Ok(());
    };
    let message = format!("`{pass}` left a stale summary of function `{}`", module.func_label(id));
    Err(Error::new(ErrorKind::Internal, message))
}

/// Function passes that run back to back.
struct Series<'a> {
    /// Each pass, its row in `totals`, and when it revisits. A pass that occurs twice has one row.
    steps: Vec<(FunctionPass, usize, Option<u64>)>,
    blank: Rows,
    totals: Mutex<Rows>,
    skip_reruns: bool,
    options: &'a Options,
    settings: &'a Settings,
}

type Rows = SmallVec<[PassStatistics; 24]>;

impl<'a> Series<'a> {
    fn new(
        passes: &[Pass],
        skip_reruns: bool,
        options: &'a Options,
        settings: &'a Settings,
    ) -> Series<'a> {
        let mut blank = Rows::new();
        let mut steps = Vec::new();
        for pass in passes {
            let Run::Function(run) = pass.run else { unreachable!("a series has no module pass") };
            let row = blank.iter().position(|row| row.name == pass.name).unwrap_or(blank.len());
            if row == blank.len() {
                blank.push(PassStatistics::new(pass.name));
            }
            let scale = if Costs(settings.goal).ignore_speed() { THOROUGHNESS } else { 1 };
            steps.push((run, row, pass.values_per_rewrite.map(|values| values * scale)));
        }
        Series { steps, totals: Mutex::new(blank.clone()), blank, skip_reruns, options, settings }
    }

    fn into_totals(self) -> impl Iterator<Item = PassStatistics> {
        self.totals.into_inner().expect("adding up never panics").into_iter()
    }

    /// Takes one function through the first `count` passes.
    fn run(
        &self,
        module: &Module,
        id: FuncId,
        func: &mut Function,
        count: usize,
    ) -> Result<Vec<Warning>, Error> {
        let running = Cell::new("");
        let culprit = || format!("`{}` on function `{}`", running.get(), module.func_label(id));
        let mut context = Context::new(module, id, self.settings);
        let mut rows = self.blank.clone();
        let work = || -> Result<(), Error> {
            // How many rewrites there have been, and how many of them each pass has seen.
            let mut rewrites = 0;
            let mut seen: SmallVec<[Option<u64>; 24]> = smallvec![None; rows.len()];
            let mut size = measure(module, func, self.options);
            for &(run, row, values_per_rewrite) in &self.steps[..count] {
                let least = values_per_rewrite.map_or(0, |per| func.value_count() as u64 / per);
                if self.skip_reruns && seen[row].is_some_and(|seen| rewrites - seen <= least) {
                    continue;
                }
                running.set(rows[row].name);
                let changed = self.step(run, func, &mut context, &mut rows[row])?;
                if changed.any() {
                    rewrites += u64::from(changed.rewrites());
                    let before = std::mem::replace(&mut size, measure(module, func, self.options));
                    rows[row].bytes_saved += before - size;
                }
                seen[row] = Some(rewrites);
            }
            // Compacting renumbers, which would spoil a diff of the passes that the user named.
            if rewrites > 0 && self.skip_reruns && is_mostly_garbage(func) {
                func.compact();
            }
            func.digest();
            Ok(())
        };
        panics::catch(culprit, work)??;
        let mut totals = self.totals.lock().expect("adding up never panics");
        totals.iter_mut().zip(rows).for_each(|(total, row)| total.add(row));
        Ok(context.warnings)
    }

    /// Runs one pass, and returns what it changed.
    fn step(
        &self,
        run: FunctionPass,
        func: &mut Function,
        context: &mut Context<'_>,
        row: &mut PassStatistics,
    ) -> Result<Changed, Error> {
        let start = self.options.time_passes.then(Instant::now);
        let changed = run(func, context);
        context.tidy(func, changed);
        row.time += start.map(|start| start.elapsed()).unwrap_or_default();
        row.rewrites += u64::from(changed.rewrites());
        if let Some(remarker) = self.settings.remarks.of(row.name, context.module) {
            remarker.sum_up(Some(context.id), changed.rewrites(), context.hit_budget);
        }
        row.budget_hits += u64::from(std::mem::take(&mut context.hit_budget));
        let (module, id) = (context.module, context.id);
        if changed.any() {
            self.options.observe(|observer| observer.changed_function(row.name, module, id, func));
        }
        if self.options.verify_each {
            verify_function(module, id, func)
                .map_err(|fault| broken_by(row.name, module, &fault))?;
        }
        Ok(changed)
    }
}

/// Whether side tables would shrink by enough to pay for a copy of the function.
fn is_mostly_garbage(func: &Function) -> bool {
    let digest = func.digest();
    // Constants and results are in no block, and are allowed for by the margin.
    func.value_count() > 2 * (digest.inst_count + digest.param_count) as usize + 32
}

/// A body's encoded size if the options ask for it, or else 0. Slots have no encoding.
fn measure(module: &Module, func: &Function, options: &Options) -> i64 {
    if options.measure_passes && func.slots.is_empty() {
        lower::encoded_size(module, func).into()
    } else {
        0
    }
}

fn measure_module(module: &Module, options: &Options) -> i64 {
    if !options.measure_passes {
        return 0;
    }
    module.bodies().par_bridge().map(|(_, func)| measure(module, func, options)).sum()
}
