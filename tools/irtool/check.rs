//! `irtool check`: finds out whether optimizing has changed what a module does, and where.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::{Result, bail};
use irtool::Options;
use irtool::internal::{Agreement, Disagreement, Finding, Plan};
use irtool::internal::{bisect, checked_binary, compare_aloud, comparing_engine};

use crate::command::{self, Failure, UserTest};
use crate::files::Input;
use crate::flags::Tuning;
use crate::status::Status;
use crate::{report, writer};

#[derive(clap::Args)]
#[command(after_help = HOW)]
pub struct Args {
    /// The module as it was: .wasm, .wat or .ir
    before: PathBuf,
    /// The module that should behave the same [default: BEFORE, optimized]
    after: Option<PathBuf>,
    /// Use this shell command, which exits with 0 if a module works. The module's path replaces {},
    /// or else comes last
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["rounds", "seed", "fuel"])]
    run: Option<String>,
    /// If they differ, name the pass and the function
    #[arg(long)]
    bisect: bool,
    /// Stop a comparison or a run of COMMAND after this long [default: 120; for later runs of
    /// COMMAND ten times what the first took, and at least 5]
    #[arg(long, value_name = "SECONDS", value_parser = command::parse_seconds)]
    timeout: Option<Duration>,
    /// Show no progress
    #[arg(short, long)]
    quiet: bool,
    /// Call each exported function this many times
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Choose other arguments, and other results of imports
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Give up on an export when a call runs more than about this many instructions
    #[arg(long, value_name = "N", default_value_t = 100_000_000)]
    fuel: u64,
    #[command(flatten, next_help_heading = "Optimizing")]
    tuning: Tuning,
}

const HOW: &str = "\
Calls the exports of both with the same random arguments, on wasmtime, with stand-ins for the imports.
Compares results, traps, calls to imports, and exported or imported memories, globals and tables.
A whole program needs its real host, which `--run` gives it.

Examples:
  irtool check app.wasm small.wasm
  irtool check -Oz app.wasm --run 'node test.js' --bisect";

const TRY_A_COMMAND: &str = "`--run COMMAND` uses a test of your own";

/// A binary, and what messages call it.
#[derive(Clone)]
struct Subject {
    name: String,
    binary: Arc<[u8]>,
}

enum Judge {
    /// A test that the first module has passed.
    Command(UserTest),
    Engine {
        before: Subject,
        plan: Plan,
        limit: Duration,
    },
}

struct Verdict {
    agrees: bool,
    text: String,
}

pub fn run(args: Args) -> Result<bool> {
    let status = Status::new(args.quiet);
    let result = check(&args, &status);
    status.finish();
    let Verdict { agrees, text } = result?;
    writer::print(text).map(|()| agrees)
}

fn check(args: &Args, status: &Status) -> Result<Verdict> {
    let (input, options) = (Input::read(&args.before)?, args.tuning.options()?);
    let before = Subject::of(&input)?;
    let given = args.after.as_ref().map(|path| Subject::of(&Input::read(path)?)).transpose()?;
    let mut judge = Judge::new(args, before, status)?;
    let after = match given {
        Some(given) => given,
        None => {
            status.show("optimizing");
            let output = irtool::optimize(&input.bytes, &options).map_err(|e| input.blame(e))?;
            Subject {
                name: format!("{} at {}", input.name, options.level),
                binary: output.bytes.into(),
            }
        }
    };
    let mut verdict = judge.judge(&after, status)?;
    if args.bisect && !verdict.agrees {
        verdict.text += &find_culprit(&input, &options, &mut judge, status)?;
    }
    Ok(verdict)
}

fn find_culprit(
    input: &Input,
    options: &Options,
    judge: &mut Judge,
    status: &Status,
) -> Result<String> {
    let finding = bisect(&input.bytes, options, &mut |binary, name| {
        let subject = Subject { name: name.to_owned(), binary: binary.into() };
        let Verdict { agrees, .. } = judge.judge(&subject, status).map_err(command::abort)?;
        status.log(&format!("bisect: {name}: {}", if agrees { "good" } else { "bad" }));
        Ok(agrees)
    });
    Ok(match finding.map_err(|error| input.blame(error))? {
        Finding::Nothing => format!(
            "no pass to blame: {} at {} behaves; give the flags that made the other module\n",
            input.name, options.level
        ),
        Finding::RoundTrip => {
            "no pass to blame: it goes wrong in lifting, in lowering or in what is stripped\n"
                .into()
        }
        Finding::Step { number, total, culprit } => format!(
            "the first bad step is {number} of {total}: {culprit}\n\
             `irtool opt` with the same flags and `--bisect-limit {}` stops just before it\n",
            number - 1
        ),
    })
}

impl Subject {
    /// Wasm is run as it was written. Only IR has to go through the back end.
    fn of(input: &Input) -> Result<Subject> {
        let binary = checked_binary(&input.bytes).map_err(|error| input.blame(error))?;
        Ok(Subject { name: input.name.clone(), binary: binary.into() })
    }
}

impl Judge {
    fn new(args: &Args, before: Subject, status: &Status) -> Result<Judge> {
        let Some(command) = &args.run else {
            if wasmparser::Parser::is_component(&before.binary) {
                bail!("{} is a component, which irtool cannot run; {TRY_A_COMMAND}", before.name);
            }
            let Args { seed, rounds, fuel, .. } = *args;
            let plan = Plan { seed, rounds, fuel, ..Plan::default() };
            let limit = args.timeout.unwrap_or(command::DEFAULT_LIMIT);
            return Ok(Judge::Engine { before, plan, limit });
        };
        let mut test = UserTest::new(command, args.timeout)?;
        status.show(&format!("testing {}", before.name));
        match test.run("wasm", &before.binary)? {
            None => Ok(Judge::Command(test)),
            Some(Failure { ending, output }) => {
                bail!("the test must pass on {}, but it {ending}{output}", before.name)
            }
        }
    }

    fn judge(&mut self, after: &Subject, status: &Status) -> Result<Verdict> {
        let test = match self {
            Judge::Command(test) => test,
            Judge::Engine { before, plan, limit } => {
                return side_by_side([before.clone(), after.clone()], plan.clone(), *limit, status);
            }
        };
        status.show(&format!("testing {}", after.name));
        let failure = test.run("wasm", &after.binary)?;
        let text = match &failure {
            None => "no difference found: the test passes on both\n".to_owned(),
            Some(Failure { ending, output }) => {
                format!("the modules differ: on {} the test {ending}{output}\n", after.name)
            }
        };
        Ok(Verdict { agrees: failure.is_none(), text })
    }
}

/// Nothing can interrupt wasmtime's compiler, so the work is on a thread that can be left behind.
fn side_by_side(
    sides: [Subject; 2],
    plan: Plan,
    limit: Duration,
    status: &Status,
) -> Result<Verdict> {
    let doing = Arc::new(Mutex::new(String::new()));
    let (sender, result) = mpsc::channel();
    let (binaries, told, status) =
        (sides.each_ref().map(|side| side.binary.clone()), doing.clone(), status.clone());
    let work = move || {
        let tell = |step: &str| {
            status.show(step);
            step.clone_into(&mut told.lock().expect("no update panics"));
        };
        let binaries = binaries.each_ref().map(|binary| &binary[..]);
        let compare = || Ok(compare_aloud(&comparing_engine(), binaries, &plan, &tell));
        sender.send(report::catch_panic(compare))
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(work)?;
    let Ok(result) = result.recv_timeout(limit) else {
        let (seconds, doing) = (limit.as_secs_f64(), doing.lock().expect("no update panics"));
        bail!("no verdict within {seconds} s (`--timeout`), still {doing}; {TRY_A_COMMAND}");
    };
    match result? {
        Ok(Agreement { returned: 0, stopped: 0, cut_short, .. }) => {
            let reason =
                cut_short.first().map_or("no exported function can be called", String::as_str);
            bail!("no call was compared: {reason}; {TRY_A_COMMAND}")
        }
        Ok(Agreement { returned, stopped, uncallable, cut_short }) => {
            let mut text = format!(
                "no difference found: {returned} calls returned, {stopped} trapped or threw\n"
            );
            if uncallable > 0 {
                text += &format!(
                    "exports not called, since they take non-null references: {uncallable}\n"
                );
            }
            text.extend(cut_short.iter().map(|reason| format!("not compared: {reason}\n")));
            Ok(Verdict { agrees: true, text })
        }
        Err(Disagreement::Unrunnable(side, reason)) => {
            bail!("wasmtime cannot run {}: {reason}; {TRY_A_COMMAND}", sides[side].name)
        }
        Err(Disagreement::Mismatch { what, sides: shown }) => {
            let lines =
                sides.iter().zip(shown).map(|(side, it)| format!("  {}: {it}\n", side.name));
            let text = format!("the modules differ in {what}\n{}", String::from_iter(lines));
            Ok(Verdict { agrees: false, text })
        }
    }
}
