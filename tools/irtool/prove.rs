//! `irtool prove`: proves peephole rules, or compares the functions of two modules.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use irtool::analysis::Cfg;
use irtool::internal::language::{self, Rule};
use irtool::internal::prove::functions::{Plan, Report, Validator, Verdict};
use irtool::internal::prove::{EFFORT, require_z3, rules};
use irtool::internal::{Format, Random, checked_binary};
use irtool::ir::{FuncId, Module};
use irtool::{Level, Options, Pipeline};
use rayon::prelude::*;
use wasmparser::{Parser, Payload};

use crate::files::Input;
use crate::{host, listing, report, writer};

#[derive(clap::Args)]
#[command(after_help = HOW)]
#[command(
    override_usage = "irtool prove [OPTIONS] FILE.rules...\n       irtool prove [OPTIONS] BEFORE AFTER"
)]
pub struct Args {
    /// Files of rules, or two modules: .wasm, .wat or .ir
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    limits: Limits,
    /// Compare only the runs on which the first module does not trap
    #[arg(long)]
    traps_never_happen: bool,
    #[command(flatten)]
    selection: Selection,
}

const HOW: &str = "\
Needs z3. Exits with 0 only if everything is proved: \"unknown\" is a failure.

Examples:
  irtool prove my.rules                          Check rules before `--rules` uses them
  irtool prove before.ir after.ir                Compare two modules, function by function
  irtool prove app.wasm small.wasm --func main   Compare one function";

/// How far a proof goes.
#[derive(clap::Args, Default, PartialEq)]
pub struct Limits {
    /// Settle for a proof that covers the runs that repeat no loop more than N times [default: try 4,
    /// and fail if that is not all]
    #[arg(long, value_name = "N")]
    unroll: Option<u32>,
    /// The work that z3 may spend on one question, in its own units [default: 16000000, a few seconds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    effort: Option<u32>,
}

impl Limits {
    pub fn plan(&self) -> Plan {
        Plan { unroll: self.unroll, effort: self.effort.unwrap_or(EFFORT), ..Plan::default() }
    }
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Choosing functions of the first module")]
struct Selection {
    /// Only this function, given by name, export name or index
    #[arg(long, value_name = "NAME")]
    func: Vec<String>,
    /// Only functions without loops
    #[arg(long)]
    loop_free: bool,
    /// Only functions whose bodies have fewer bytes than this
    #[arg(long, value_name = "BYTES")]
    under: Option<usize>,
    /// Only this many of those, picked at random, and the same ones each time
    #[arg(long, value_name = "N")]
    sample: Option<NonZeroUsize>,
}

pub fn run(args: Args) -> Result<bool> {
    host::require_native("`irtool prove` runs z3, so it")?;
    let is_rules = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "rules");
    match &args.files[..] {
        files if files.iter().all(is_rules) => {
            ensure!(
                args.selection == Selection::default()
                    && args.limits.unroll.is_none()
                    && !args.traps_never_happen,
                "rules take no option but `--effort`"
            );
            prove_rules(files, args.limits.plan().effort)
        }
        [before, after] if !is_rules(before) && !is_rules(after) => {
            prove_modules(before, after, &args)
        }
        _ => bail!("`prove` takes files whose names end in .rules, or else two modules"),
    }
}

/// The rules in these files. Their text stays in memory for good, as that of the built-in ones does.
pub fn read_rules(paths: &[PathBuf]) -> Result<Vec<Rule>> {
    let mut rules = Vec::new();
    for path in paths {
        let input = Input::read(path)?;
        let text =
            str::from_utf8(&input.bytes).with_context(|| format!("cannot read {}", input.name))?;
        rules
            .extend(language::compile(text.to_owned().leak()).map_err(|error| input.blame(error))?);
    }
    Ok(rules)
}

fn prove_rules(paths: &[PathBuf], effort: u32) -> Result<bool> {
    let all = read_rules(paths)?;
    ensure!(!all.is_empty(), "there is no rule to prove");
    let lines = rules::lines(&all);
    let verdicts = lines.par_iter().with_max_len(1).map(|line| rules::prove(line, effort));
    let (mut text, mut proved) = (String::new(), 0);
    for (line, verdict) in lines.iter().zip(verdicts.collect::<Result<Vec<_>, _>>()?) {
        proved += usize::from(verdict < rules::Verdict::Open);
        let status = match verdict {
            rules::Verdict::Proved => continue,
            rules::Verdict::Derived => {
                "proved from laws of its operators, which z3 has checked at 8 bits".into()
            }
            rules::Verdict::Open => {
                "unknown: z3 ran out of effort; `--effort` gives it more".into()
            }
            rules::Verdict::Meaningless(op) => format!("unknown: `{op}` has no meaning in SMT"),
            rules::Verdict::Vacuous => "never applies: its guards cannot hold".into(),
            rules::Verdict::Wrong(counterexample) => format!("refuted {counterexample}"),
        };
        text += &format!("{}: {}\n    {status}\n", line[0].family, line[0].text);
    }
    let plural = if lines.len() == 1 { "" } else { "s" };
    writer::print(format!("{text}proved {proved} of {} rule{plural}\n", lines.len()))?;
    Ok(proved == lines.len())
}

fn prove_modules(before: &Path, after: &Path, args: &Args) -> Result<bool> {
    let inputs = [Input::read(before)?, Input::read(after)?];
    let options = Options::new(Level::O0);
    let read = |input: &Input| {
        Pipeline::new(&options).read(&input.bytes).map_err(|error| input.blame(error))
    };
    let modules = [read(&inputs[0])?, read(&inputs[1])?];
    let only = args.selection.choose(&inputs[0], &modules[0])?;
    let mut plan = args.limits.plan();
    plan.assume.traps_never_happen = args.traps_never_happen;
    let report = validate(&modules[0], &modules[1], only.as_deref(), plan)?;
    writer::print(report.to_string())?;
    Ok(conclude(&report))
}

/// What `run --prove` does: compares a module with what passes have made of it, on standard error.
pub fn after_passes(
    input: &Input,
    [before, after]: &[Module; 2],
    func: Option<&str>,
    plan: Plan,
) -> Result<bool> {
    let selection =
        Selection { func: Vec::from_iter(func.map(String::from)), ..Selection::default() };
    let report = validate(before, after, selection.choose(input, before)?.as_deref(), plan)?;
    report::note(report.to_string().trim_end());
    Ok(conclude(&report))
}

/// Compares two modules, with a progress bar on a terminal.
fn validate(
    before: &Module,
    after: &Module,
    only: Option<&[FuncId]>,
    plan: Plan,
) -> Result<Report> {
    host::require_native("`--prove` runs z3, so it")?;
    require_z3()?;
    let count = only.map_or(before.bodies().count(), <[_]>::len);
    ensure!(count > 0, "there is no function to prove");
    let progress = ProgressBar::new(count as u64);
    let report = Validator::new(before, after, plan).report(only, || progress.inc(1));
    progress.finish_and_clear();
    Ok(report?)
}

/// Whether the report is a pass. Says how to accept a bound where that would help.
fn conclude(report: &Report) -> bool {
    if !report.accepts_bounded
        && report.verdicts.iter().any(|it| matches!(it.1, Verdict::Bounded(_)))
    {
        report::note("help: a bounded proof passes only if `--unroll N` asks for one");
    }
    report.holds()
}

impl Selection {
    /// The functions to compare, unless the whole modules are meant.
    fn choose(&self, input: &Input, module: &Module) -> Result<Option<Vec<FuncId>>> {
        if *self == Selection::default() {
            return Ok(None);
        }
        let mut bodies = Vec::from_iter(module.bodies());
        if let Some(limit) = self.under {
            let mut sizes =
                body_sizes(input, module).map_err(|error| input.blame(error))?.into_iter();
            bodies.retain(|_| sizes.next().is_some_and(|size| size < limit));
        }
        let named = self.func.iter().map(|name| listing::find_function(module, name));
        let named = named.collect::<Result<Vec<_>, _>>()?;
        bodies.retain(|(id, _)| named.is_empty() || named.contains(id));
        if self.loop_free {
            bodies.retain(|(_, func)| {
                let cfg = Cfg::compute(func);
                !cfg.reverse_postorder().iter().any(|&block| cfg.is_loop_header(block))
            });
        }
        let mut ids = Vec::from_iter(bodies.into_iter().map(|(id, _)| id));
        if let Some(count) = self.sample {
            ids.sort_by_key(|id| Random(id.as_u32().into()).bits());
            ids.truncate(count.get());
            ids.sort();
        }
        Ok(Some(ids))
    }
}

/// The size of each body as the input has it, or for IR as the back end writes it.
fn body_sizes(input: &Input, module: &Module) -> Result<Vec<usize>, irtool::Error> {
    let binary = match Format::of(&input.bytes)? {
        Format::Ir => Pipeline::new(&Options::new(Level::O0)).write(module.clone())?.bytes,
        Format::Wat => checked_binary(&input.bytes)?,
        Format::Wasm => input.bytes.to_vec(),
    };
    let sizes = Parser::new(0).parse_all(&binary).filter_map(|payload| match payload {
        Ok(Payload::CodeSectionEntry(body)) => Some(body.as_bytes().len()),
        _ => None,
    });
    Ok(sizes.collect())
}
