//! Prints the tables of `docs/benchmarks.md` for published modules, or for any folder of them. It runs
//! the `irtool` command, so that time and memory are those of a whole process, as they are for wasm-opt.

mod published;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::Value;
use wasmparser::Payload;

/// Measures irtool beside wasm-opt, and prints a Markdown table.
#[derive(Parser)]
struct Args {
    /// A folder of .wasm files [default: nine modules from npm, of 50 KB to 36 MB]
    folder: Option<PathBuf>,
    /// Measure only the modules with these names
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    only: Vec<String>,
    /// The optimization level
    #[arg(short = 'O', default_value = "s")]
    level: String,
    /// The irtool command
    #[arg(long, default_value_os_t = beside_this_program("irtool"))]
    irtool: PathBuf,
    /// The wasm-opt to compare with [default: the one on PATH]
    #[arg(long)]
    wasm_opt: Option<PathBuf>,
    /// What wasm-opt gets as its level
    #[arg(long, default_value = "-Oz", allow_hyphen_values = true)]
    binaryen_args: String,
    /// Also time this command on both outputs, with {wasm} for the output and {name} for its program
    #[arg(long, value_name = "COMMAND", conflicts_with = "leave_out")]
    run: Option<String>,
    /// How many times to run that command on each output; the shortest time counts
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
    /// Run no wasm-opt: show how much the code grows without each of these passes
    #[arg(long, value_delimiter = ',', value_name = "PASSES")]
    leave_out: Vec<String>,
}

/// The figures of `irtool compare --json`, each with its heading.
const FIGURES: [(&str, &str); 6] = [
    ("code", "code"),
    ("size", "module"),
    ("gzip", "gzip"),
    ("brotli", "Brotli"),
    ("cpu_seconds", "CPU"),
    ("peak_memory", "memory"),
];

fn main() -> Result<()> {
    let args = Args::parse();
    let is_wanted = |name: &str| args.only.is_empty() || args.only.iter().any(|it| it == name);
    let mut modules = match &args.folder {
        Some(folder) => modules_in(folder)?,
        None => published::fetch(&beside_this_program("bench-modules"), is_wanted)?,
    };
    modules.retain(|module| is_wanted(&name(module)));
    ensure!(!modules.is_empty(), "there is no such .wasm file to measure");
    if args.leave_out.is_empty() {
        against_binaryen(&args, &modules)
    } else {
        leave_one_out(&args, &modules)
    }
}

fn beside_this_program(name: &str) -> PathBuf {
    std::env::current_exe().unwrap_or_default().with_file_name(name)
}

fn modules_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut modules = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    modules.retain(|path| path.extension() == Some(OsStr::new("wasm")));
    modules.sort();
    Ok(modules)
}

fn against_binaryen(args: &Args, modules: &[PathBuf]) -> Result<()> {
    let mut titles = FIGURES.map(|figure| figure.1).to_vec();
    titles.extend(args.run.as_ref().map(|_| "run time"));
    print_heading(["program", "irtool's code, bytes"].into_iter().chain(titles.clone()));
    let outputs = tempfile::tempdir()?;
    let mut rows = Vec::new();
    for module in modules {
        let mut command = irtool(args, "compare", module);
        command.args(["--json", &format!("--binaryen-args={}", args.binaryen_args)]);
        command.args(args.wasm_opt.iter().flat_map(|path| [Path::new("--wasm-opt"), path]));
        command.arg("--keep").arg(outputs.path());
        let report: Value = serde_json::from_slice(&output_of(&mut command)?)?;
        let figure = |side: &str, key: &str| {
            report[0][side][key].as_f64().with_context(|| format!("no `{key}` in the report"))
        };
        let ratios =
            FIGURES.iter().map(|(key, _)| Ok(figure("ours", key)? / figure("theirs", key)?));
        let mut ratios = ratios.collect::<Result<Vec<f64>>>()?;
        if let Some(template) = &args.run {
            ratios.push(run_time_ratio(template, args.repeats, &name(module), outputs.path())?);
        }
        let cells = ratios.iter().map(|ratio| format!("{ratio:.3}"));
        let label = format!("`{}`", name(module));
        print_row([label, figure("ours", "code")?.to_string()].into_iter().chain(cells));
        rows.push(ratios);
    }
    let means = (0..titles.len())
        .map(|column| format!("**{:.3}**", geometric_mean(rows.iter().map(|row| row[column]))));
    print_row(["geometric mean".into(), String::new()].into_iter().chain(means));
    Ok(())
}

/// The two outputs take turns, so that a slow spell of the machine falls on both.
fn run_time_ratio(template: &str, repeats: u32, name: &str, outputs: &Path) -> Result<f64> {
    let mut shortest = [f64::INFINITY; 2];
    for _ in 0..repeats {
        for (tool, shortest) in ["irtool", "wasm-opt"].iter().zip(&mut shortest) {
            let wasm = outputs.join(format!("{name}.{tool}.wasm"));
            let fill = |word: &str| {
                word.replace("{name}", name).replace("{wasm}", &wasm.to_string_lossy())
            };
            let mut words = template.split_whitespace().map(fill);
            let mut command = Command::new(words.next().context("`--run` names no command")?);
            let start = Instant::now();
            output_of(command.args(words))?;
            *shortest = shortest.min(start.elapsed().as_secs_f64());
        }
    }
    Ok(shortest[0] / shortest[1])
}

fn leave_one_out(args: &Args, modules: &[PathBuf]) -> Result<()> {
    let sizes = |flags: &[&str]| -> Result<Vec<f64>> {
        let size = |module| {
            code_size(&output_of(irtool(args, "opt", module).args(["-q", "-o", "-"]).args(flags))?)
        };
        modules.iter().map(PathBuf::as_path).map(size).collect()
    };
    let with_all = sizes(&[])?;
    print_heading(["pass left out", "code, geometric mean", "most", "in"]);
    for pass in &args.leave_out {
        let without = sizes(&["--no-pass", pass])?;
        let growth = || without.iter().zip(&with_all).map(|(without, with)| without / with);
        let (most, module) =
            growth().zip(modules).max_by(|a, b| a.0.total_cmp(&b.0)).context("no module")?;
        let percent = |ratio: f64| format!("{:+.2}%", 100.0 * (ratio - 1.0));
        print_row([
            format!("`{pass}`"),
            percent(geometric_mean(growth())),
            percent(most),
            format!("`{}`", name(module)),
        ]);
    }
    Ok(())
}

fn irtool(args: &Args, subcommand: &str, module: &Path) -> Command {
    let mut command = Command::new(&args.irtool);
    command.args([subcommand, &format!("-O{}", args.level)]).arg(module);
    command
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}

/// The size of all function bodies.
fn code_size(module: &[u8]) -> Result<f64> {
    let size = |payload: wasmparser::Result<Payload<'_>>| match payload? {
        Payload::CodeSectionEntry(body) => Ok(body.as_bytes().len() as f64),
        _ => Ok(0.0),
    };
    wasmparser::Parser::new(0).parse_all(module).map(size).sum()
}

fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

fn name(module: &Path) -> String {
    module.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn print_heading<'a>(titles: impl IntoIterator<Item = &'a str>) {
    let titles: Vec<String> = titles.into_iter().map(String::from).collect();
    print_row(titles.clone());
    print_row(titles.iter().map(|_| "---".into()));
}

fn print_row(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
}
