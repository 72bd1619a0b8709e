//! The differential fuzzer: generates a module, optimizes it, and runs it before and after.
//!
//! A seed decides the whole case, so `--seed N --count 1` repeats one. `docs/testing.md` has more.

mod debugging;
mod generate;
mod judge;
mod reduce;
mod treatment;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::{Parser, ValueEnum};
use generate::{Case, Generator};
use irtool::internal::Random;
use irtool_v8::Node;
use judge::{Judge, Verdict};
use reduce::Reduction;
use treatment::Treatment;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Checks that generated modules behave the same after irtool has optimized them.
#[derive(Parser)]
struct Args {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to try
    #[arg(long, default_value_t = 10_000)]
    count: u64,
    /// Stops after this long
    #[arg(long)]
    seconds: Option<u64>,
    /// Uses one generator only
    #[arg(long)]
    only: Option<Generator>,
    /// Runs everything on wasmtime, which is slower and has no legacy exceptions
    #[arg(long)]
    no_node: bool,
    /// Check debug information in every case, not just in some
    #[arg(short = 'g')]
    debug: bool,
    /// How many cases run at once
    #[arg(short, long, default_value_t = 1)]
    jobs: usize,
    /// Stops after this many faults
    #[arg(long, default_value_t = 10)]
    faults: usize,
    /// Reduces each fault, and writes it to this folder
    #[arg(long, value_name = "FOLDER")]
    reduce: Option<PathBuf>,
    /// Prints each case as it starts
    #[arg(short, long)]
    verbose: bool,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    cases: u64,
    results: u64,
    not_run: u64,
    refused: u64,
    faults: usize,
    time: Duration,
}

/// wasm-smith's share is small because wasmtime takes far longer to compile than Node does.
fn case_for(seed: u64, only: Option<Generator>, has_node: bool) -> (Generator, Case, Treatment) {
    let mut random = Random(Random(seed).bits());
    let drawn = match random.below(20) {
        0..2 => Generator::Smith,
        2..5 => Generator::Graph,
        5..8 if has_node => Generator::Legacy,
        8..10 => Generator::Classes,
        _ => Generator::Program,
    };
    let generator = only.unwrap_or(drawn);
    let treatment = Treatment::choose(&mut random, generator);
    let terms = treatment.terms(&mut random);
    (generator, generator.generate(&mut random, terms), treatment)
}

struct Campaign {
    args: Args,
    start: Instant,
    taken: AtomicU64,
    tallies: Mutex<BTreeMap<usize, Tally>>,
}

impl Campaign {
    fn next_seed(&self) -> Option<u64> {
        let faults: usize = self.tallies.lock().unwrap().values().map(|tally| tally.faults).sum();
        let is_late =
            self.args.seconds.is_some_and(|limit| self.start.elapsed().as_secs() >= limit);
        let index = self.taken.fetch_add(1, Ordering::Relaxed);
        (index < self.args.count && faults < self.args.faults && !is_late)
            .then(|| self.args.seed.wrapping_add(index))
    }

    fn work(&self) -> anyhow::Result<()> {
        let node = (!self.args.no_node).then(Node::start).transpose();
        let mut judge = Judge::new(node.context("cannot start Node 24; `--no-node` does without")?);
        judge.debugs_all = self.args.debug;
        while let Some(seed) = self.next_seed() {
            let start = Instant::now();
            let (generator, case, treatment) = case_for(seed, self.args.only, !self.args.no_node);
            if self.args.verbose {
                println!("seed {seed}: {generator:?}, {} bytes, {treatment}", case.reference.len());
            }
            let verdict = judge.judge(&case, &treatment, seed);
            {
                let mut tallies = self.tallies.lock().unwrap();
                let tally = tallies.entry(generator as usize).or_default();
                tally.cases += 1;
                tally.results += u64::from(verdict == Verdict::Result);
                tally.not_run += u64::from(matches!(verdict, Verdict::NotRun(_)));
                tally.refused += u64::from(matches!(verdict, Verdict::Refused(_)));
                tally.faults += usize::from(verdict.fault().is_some());
                tally.time += start.elapsed();
            }
            match &verdict {
                Verdict::NotRun(reason) if self.args.verbose => println!("not run: {reason}"),
                Verdict::Refused(reason) if self.args.verbose => println!("refused: {reason}"),
                _ if verdict.fault().is_some() => {
                    self.report(Reduction { judge: &mut judge, case, treatment, verdict, seed })?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn report(&self, mut fault: Reduction<'_>) -> anyhow::Result<()> {
        let line = |fault: &Reduction<'_>| {
            format!(
                "seed {}, {}: {}",
                fault.seed,
                fault.treatment,
                fault.verdict.fault().unwrap_or_default()
            )
        };
        let Some(folder) = &self.args.reduce else {
            println!("{}", line(&fault));
            return Ok(());
        };
        let text = fault.run();
        let (extension, comment) =
            if fault.case.ir.is_some() { ("ir", ";") } else { ("wat", ";;") };
        let path = folder.join(format!("{}.{extension}", fault.seed));
        std::fs::create_dir_all(folder)
            .and_then(|()| {
                std::fs::write(
                    &path,
                    format!("{comment} {}\n{text}", line(&fault).replace('\n', " ")),
                )
            })
            .with_context(|| format!("cannot write {}", path.display()))?;
        println!("{}\n  reduced to {}", line(&fault), path.display());
        Ok(())
    }
}

fn main() -> anyhow::Result<ExitCode> {
    let args = Args::parse();
    let campaign = Campaign {
        args,
        start: Instant::now(),
        taken: AtomicU64::new(0),
        tallies: Mutex::default(),
    };
    if !campaign.args.verbose {
        // The pipeline reports each panic as an error, and reducing one would repeat it at length.
        std::panic::set_hook(Box::new(|_| {}));
    }
    std::thread::scope(|scope| {
        // A pool of one keeps the optimizer's parallel loops on the worker's own thread.
        let work =
            || rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(|| campaign.work());
        let workers: Vec<_> = (0..campaign.args.jobs).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| {
            worker.join().ok().context("the fuzzer panicked; `--verbose` says where")?
        })
    })?;

    let mut total = Tally::default();
    let row = |name: &str, tally: Tally| {
        let per_case = |amount: f64| amount / tally.cases.max(1) as f64;
        let (share, time) =
            (per_case(100.0 * tally.results as f64), per_case(1e3 * tally.time.as_secs_f64()));
        let Tally { cases, not_run, refused, faults, .. } = tally;
        println!(
            "{name:8} {cases:7} modules, {share:5.1}% ran to a result, {not_run} not run, {refused} refused, {faults} faults, {time:.1} ms each"
        );
    };
    for (generator, tally) in campaign.tallies.into_inner()? {
        row(&format!("{:?}", Generator::value_variants()[generator]).to_lowercase(), tally);
        total = Tally {
            cases: total.cases + tally.cases,
            results: total.results + tally.results,
            not_run: total.not_run + tally.not_run,
            refused: total.refused + tally.refused,
            faults: total.faults + tally.faults,
            time: total.time + tally.time,
        };
    }
    row("all", total);
    Ok(if total.faults == 0 && total.results > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(test)]
mod tests {
    use irtool::ir::{Function, Op};
    use irtool::{Changed, Context, Pass};

    use super::*;

    #[test]
    fn a_short_run_finds_nothing() {
        const CASES: u64 = 150;
        let mut judge = Judge::new(None);
        let mut results = 0;
        for seed in 0..CASES {
            let (_, case, treatment) = case_for(seed, None, false);
            let verdict = judge.judge(&case, &treatment, seed);
            assert_eq!(verdict.fault(), None, "seed {seed}, {treatment}");
            results += u64::from(verdict == Verdict::Result);
        }
        assert!(results > CASES / 2, "only {results} ran to a result");
    }

    #[test]
    fn a_miscompile_is_found_and_reduced() {
        fn subtract_for_add(func: &mut Function, _: &mut Context<'_>) -> Changed {
            let adds: Vec<_> = func.insts().filter(|&inst| func.op(inst) == Op::I64Add).collect();
            adds.into_iter().for_each(|inst| func.set_op(inst, Op::I64Sub));
            Changed::VALUES
        }
        let mut judge = Judge::new(None);
        // Reducing takes time in the square of the size.
        let mut cases =
            Vec::from_iter((0..20).map(|seed| case_for(seed, Some(Generator::Graph), false)));
        cases.sort_by_key(|drawn| drawn.1.reference.len());
        let mut judged = cases.into_iter().map(|(_, case, mut treatment)| {
            treatment.passes = Some(vec![Pass::function("wrong", "", subtract_for_add)]);
            (judge.judge(&case, &treatment, 0), case, treatment)
        });
        let (verdict, case, treatment) =
            judged.find(|it| matches!(it.0, Verdict::Mismatch(_))).unwrap();
        let size = case.reference.len();
        let mut reduction = Reduction { judge: &mut judge, case, treatment, verdict, seed: 0 };
        assert!(reduction.run().contains("i64.add"));
        assert!(reduction.case.reference.len() < size / 2);
    }
}
