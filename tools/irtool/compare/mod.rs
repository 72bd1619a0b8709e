//! `irtool compare`: irtool against wasm-opt, or one module against another.

mod code;
mod contest;
mod difference;
mod html;
mod profile;
mod render;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use irtool::Level;
use irtool::internal::{Request, brotli_size, component, gzip_size, nearest};

use crate::files::Input;
use crate::{host, writer};
use code::{Notation, Viewer};
#[cfg(not(target_family = "wasm"))]
pub use contest::measure;
use contest::{Binaryen, Cost};
use difference::Difference;
use profile::Profile;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// .wasm, .wat or .ir files; with pass=NAME, irtool runs those passes and no level
    #[arg(required = true, value_name = "FILE")]
    words: Vec<PathBuf>,
    /// The level that both tools run at
    #[arg(short = 'O', value_name = "LEVEL", default_value = "s", overrides_with = "level")]
    level: Level,
    /// Optimize nothing: compare FILE with this module
    #[arg(long, value_name = "OTHER")]
    #[arg(conflicts_with_all = ["level", "wasm_opt", "binaryen_args", "irtool_args"])]
    against: Option<PathBuf>,
    /// Binaryen's optimizer [default: wasm-opt on PATH]
    #[arg(long, value_name = "PATH")]
    wasm_opt: Option<PathBuf>,
    /// What wasm-opt gets in place of the level, separated by spaces
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    binaryen_args: Option<String>,
    /// More flags for irtool, separated by spaces
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    irtool_args: Option<String>,
    /// Show both versions of this function next to each other
    #[arg(long, value_name = "NAME", conflicts_with = "json")]
    func: Option<String>,
    /// How code is shown
    #[arg(long = "as", value_name = "NOTATION", default_value = "wat")]
    notation: Notation,
    /// How many functions to list for each side
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Print JSON, with every function
    #[arg(long)]
    json: bool,
    /// Also write a self-contained page, with charts and the code of the listed functions
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the two outputs to this folder, as NAME.irtool.wasm and NAME.wasm-opt.wasm
    #[arg(long, value_name = "FOLDER", conflicts_with = "against")]
    keep: Option<PathBuf>,
}

const EXAMPLES: &str = "\
Examples:
  irtool compare -Oz app.wasm --html report.html
  irtool compare app.wasm --func main
  irtool compare pass=sccp --binaryen-args=--precompute-propagate f.ir
  irtool compare --against old.wasm new.wasm";

/// Two versions of one module. Ours, or FILE, is the first.
pub struct Comparison {
    file: String,
    labels: [String; 2],
    profiles: [Profile; 2],
    difference: Difference,
    /// Present if we ran the optimizers.
    contest: Option<Contest>,
}

struct Contest {
    input: Profile,
    commands: [String; 2],
    costs: [Cost; 2],
}

/// A figure for each side.
struct Measure {
    name: &'static str,
    key: &'static str,
    unit: Unit,
    input: Option<f64>,
    sides: [f64; 2],
}

#[derive(Clone, Copy)]
enum Unit {
    Bytes,
    Seconds,
    Memory,
}

pub fn run(mut args: Args) -> Result<()> {
    let passes = crate::run::take_request(&mut args.words)?;
    ensure!(!args.words.is_empty(), "name a file to compare");
    let comparisons: Vec<Comparison> = if let Some(other) = &args.against {
        ensure!(passes.is_none(), "`--against` compares modules as they are, and runs no pass");
        args.words.iter().map(|path| against(path, other)).collect::<Result<_>>()?
    } else {
        host::require_native("running wasm-opt")?;
        let arguments = arguments(&args, passes)?;
        let binaryen = Binaryen::find(args.wasm_opt.as_deref())?;
        args.words.iter().map(|path| contest(path, &binaryen, &arguments)).collect::<Result<_>>()?
    };

    if let Some(folder) = &args.keep {
        keep_outputs(folder, &args.words, &comparisons)?;
    }
    if let Some(name) = &args.func {
        for comparison in &comparisons {
            let function = comparison.function(name)?;
            let lines = Viewer::new(&comparison.profiles, args.notation)?.align(function);
            writer::print(render::side_by_side(&comparison.labels, function, &lines))?;
        }
        if args.html.is_none() {
            return Ok(());
        }
    }
    let measured: Vec<_> = comparisons.iter().map(|each| (each, each.measures())).collect();
    if let Some(path) = &args.html {
        writer::write(path, html::page(&measured, args.top, args.notation)?.as_bytes())?;
    }
    match (args.json, &args.func) {
        (true, _) => {
            writer::write("-".as_ref(), format!("{:#}\n", render::json(&measured)).as_bytes())
        }
        (false, None) => writer::print(render::text(&measured, args.top)),
        (false, Some(_)) => Ok(()),
    }
}

fn keep_outputs(folder: &Path, inputs: &[PathBuf], comparisons: &[Comparison]) -> Result<()> {
    let names = Vec::from_iter(inputs.iter().map(|path| path.file_stem().unwrap_or_default()));
    let distinct: HashSet<_> = names.iter().collect();
    ensure!(distinct.len() == names.len(), "`--keep` needs the files to have different names");
    host::require_native("`--keep`")?;
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    for (name, comparison) in names.iter().zip(comparisons) {
        for (tool, profile) in comparison.labels.iter().zip(&comparison.profiles) {
            writer::write(
                &folder.join(format!("{}.{tool}.wasm", name.display())),
                &profile.binary,
            )?;
        }
    }
    Ok(())
}

/// The arguments of irtool and of wasm-opt, but for files and features.
fn arguments(args: &Args, passes: Option<Request>) -> Result<[Vec<String>; 2]> {
    let split = |text: &str| Vec::from_iter(text.split_whitespace().map(String::from));
    let command = match passes {
        None => "opt".to_owned(),
        Some(Request { stage: Some(stage), .. }) => bail!("`{stage}` is not a pass, but a stage"),
        Some(_) if args.binaryen_args.is_none() => {
            bail!("say with `--binaryen-args` what wasm-opt should run against these passes")
        }
        Some(Request { items, .. }) => {
            format!("run pass={}", Vec::from_iter(items.iter().map(ToString::to_string)).join(","))
        }
    };
    let (level, extra) = (args.level.to_string(), args.irtool_args.as_deref().unwrap_or_default());
    let theirs = args.binaryen_args.as_deref().unwrap_or(&level);
    Ok([split(&format!("{command} {level} {extra}")), split(theirs)])
}

/// The input as a valid binary.
fn load(input: &Input) -> Result<Vec<u8>> {
    irtool::internal::checked_binary(&input.bytes).map_err(|error| input.blame(error))
}

fn against(path: &Path, other: &Path) -> Result<Comparison> {
    let [ours, theirs] = [Input::read(path)?, Input::read(other)?];
    let profiles = [Profile::of(load(&ours)?)?, Profile::of(load(&theirs)?)?];
    let difference = Difference::between(&profiles);
    let labels = [ours.name.clone(), theirs.name];
    Ok(Comparison { file: ours.name, labels, profiles, difference, contest: None })
}

fn contest(path: &Path, binaryen: &Binaryen, arguments: &[Vec<String>; 2]) -> Result<Comparison> {
    let input = Input::read(path)?;
    let binary = load(&input)?;
    // wasm-opt reads no component, so both tools get one core module at a time.
    let prepared = component::read_each(&binary, |core, module| {
        let theirs = [binaryen.feature_flags(&module), arguments[1].clone()].concat();
        Ok((contest::prepare(core.bytes, &module), [arguments[0].clone(), theirs]))
    });
    let prepared = prepared.map_err(|error| input.blame(error))?;

    let run = |program: &Path, side: usize| {
        let mut cost = Cost::default();
        let output = component::rewrite(
            &binary,
            |_| true,
            |core| {
                let (module, arguments) = &prepared[core.index];
                let (output, own) = contest::run(program, &arguments[side], module)?;
                cost.add(own);
                anyhow::Ok(output)
            },
        )?;
        let mut profile = Profile::of(output)?;
        // The names are there for our sake, and neither tool is judged on them.
        profile.sections.retain(|name, _| !name.starts_with("custom"));
        anyhow::Ok((profile, cost))
    };
    let ours = run(&std::env::current_exe()?, 0).context(input.name.clone())?;
    let theirs = run(&binaryen.path, 1).context(input.name.clone())?;
    let profiles = [ours.0, theirs.0];
    let commands = [
        format!("irtool {}", arguments[0].join(" ")),
        format!("{} {}", binaryen.version, arguments[1].join(" ")),
    ];
    Ok(Comparison {
        file: input.name,
        labels: ["irtool", "wasm-opt"].map(String::from),
        difference: Difference::between(&profiles),
        profiles,
        contest: Some(Contest { input: Profile::of(binary)?, commands, costs: [ours.1, theirs.1] }),
    })
}

impl Comparison {
    fn title(&self) -> String {
        match &self.contest {
            Some(Contest { commands: [ours, theirs], .. }) => {
                format!("{}: {ours} against {theirs}", self.file)
            }
            None => self.labels.join(" against "),
        }
    }

    /// Sizes leave out custom sections. Only a contest waits for Brotli.
    fn measures(&self) -> Vec<Measure> {
        let size = |name, of: fn(&Profile) -> usize| {
            let input = || self.contest.as_ref().map(|contest| of(&contest.input) as f64);
            let sides = || rayon::join(|| of(&self.profiles[0]), || of(&self.profiles[1]));
            let (input, (ours, theirs)) = rayon::join(input, sides);
            Measure {
                name,
                key: name,
                unit: Unit::Bytes,
                input,
                sides: [ours as f64, theirs as f64],
            }
        };
        let mut measures = vec![
            size("size", |profile| profile.stripped().len()),
            size("code", |profile| profile.sections.get("code").copied().unwrap_or(0)),
            size("gzip", |profile| gzip_size(&profile.stripped())),
        ];
        if let Some(contest) = &self.contest {
            let cost = |name, key, unit, of: fn(Cost) -> f64| Measure {
                name,
                key,
                unit,
                input: None,
                sides: contest.costs.map(of),
            };
            measures.extend([
                size("brotli", |profile| brotli_size(&profile.stripped())),
                cost("time", "seconds", Unit::Seconds, |cost| cost.seconds),
                cost("CPU time", "cpu_seconds", Unit::Seconds, |cost| cost.cpu_seconds),
                cost("peak memory", "peak_memory", Unit::Memory, |cost| cost.peak_bytes),
            ]);
        }
        measures
    }

    /// The function with this name, or with this index on the first side.
    fn function(&self, name: &str) -> Result<&difference::Row> {
        let (rows, name) = (&self.difference.functions, name.strip_prefix('$').unwrap_or(name));
        let index = |row: &difference::Row| {
            let body = &self.profiles[0].bodies[row.bodies[0]?];
            (body.module == 0).then_some(body.index)
        };
        let by_index = || rows.iter().find(|row| index(row).is_some_and(|i| i.to_string() == name));
        // In a component, a row's name starts with the number of its module.
        let in_module = |row: &&difference::Row| {
            row.name.split_once(": ").is_some_and(|it| it.0.parse::<u32>().is_ok() && it.1 == name)
        };
        let by_name =
            rows.iter().find(|row| row.name == name).or_else(|| rows.iter().find(in_module));
        by_name.or_else(by_index).with_context(|| {
            let near = nearest(name, rows.iter().map(|row| row.name.as_str()));
            let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
            format!("{}: neither side has a function `{name}`{hint}", self.file)
        })
    }
}
