//! `irtool extract` and `irtool reduce`: a small file from a large one.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use irtool::internal::{self, Format, component};
use irtool::{Level, Options, Pipeline};

use crate::command::{self, UserTest};
use crate::files::{self, Input};
use crate::statistics::grouped;
use crate::status::Status;
use crate::{host, listing, writer};

#[derive(clap::Args)]
#[command(after_help = HOW_TO_EXTRACT)]
pub struct ExtractArgs {
    /// A .wasm, .wat or .ir file, or - for standard input
    input: PathBuf,
    /// The function, given by name, export name or index; may be repeated
    #[arg(long, value_name = "NAME", required = true)]
    func: Vec<String>,
    /// Keep the functions that it reaches, and the data, so that it runs as it did
    #[arg(long)]
    recursive: bool,
    /// Where to write: binary, unless the name ends in .wat or .ir [default: print the IR]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

const HOW_TO_EXTRACT: &str = "\
The function is exported. Its callees, memories, tables and mutable globals become imports.

Example:
  irtool extract --func main app.wasm -o main.ir";

#[derive(clap::Args)]
#[command(after_help = HOW_TO_REDUCE)]
pub struct ReduceArgs {
    /// A module or a component: .wasm, .wat or .ir, or - for standard input
    input: PathBuf,
    /// A shell command that exits with 0 while the file is still of interest. The file's path
    /// replaces {}, or else comes last
    #[arg(long, value_name = "COMMAND")]
    test: String,
    /// Where to write: in the input's format, unless the name ends in .wasm, .wat or .ir
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Stop a run of the test after this long, and reject the file [default: 120 for the input,
    /// then ten times what that took, and at least 5]
    #[arg(long, value_name = "SECONDS", value_parser = command::parse_seconds)]
    timeout: Option<Duration>,
    /// Show no progress and no summary
    #[arg(short, long)]
    quiet: bool,
}

const HOW_TO_REDUCE: &str = "\
The test gets valid files, in the input's format. The output always holds the smallest so far, so a
long run can be interrupted.

Example:
  irtool reduce app.wasm -o small.wat \\
      --test 'irtool opt {} -o /dev/null 2>&1 | grep -q \"internal error\"'";

/// How often a log hears of progress, at most.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub fn extract(args: ExtractArgs) -> Result<()> {
    let input = Input::read(&args.input)?;
    let format = args.output.as_deref().map_or(Format::Ir, files::output_format);
    let mut options = Options::new(Level::O0);
    options.keep_names = true;
    let work = || {
        let mut pipeline = Pipeline::new(&options);
        let mut module = pipeline.read(&input.bytes)?;
        let funcs = args.func.iter().map(|name| listing::find_function(&module, name));
        let funcs = funcs.collect::<Result<Vec<_>, _>>()?;
        internal::extract(&mut module, &funcs, args.recursive)?;
        Ok(match format {
            Format::Ir => irtool::print_ir(&module).into_bytes(),
            _ => pipeline.write(module)?.bytes,
        })
    };
    let output = work().map_err(|error| input.blame(error))?;
    writer::write(args.output.as_deref().unwrap_or("-".as_ref()), &files::content(&output, format)?)
}

pub fn reduce(args: ReduceArgs) -> Result<()> {
    host::require_native("`irtool reduce` runs a test, so it")?;
    let input = Input::read(&args.input)?;
    let own = Format::of(&input.bytes).map_err(|error| input.blame(error))?;
    let is_named = args.output.extension().is_some_and(|it| FORMATS.iter().any(|f| it == f.1));
    let format = if is_named { files::output_format(&args.output) } else { own };
    let extension = FORMATS.iter().find(|it| it.0 == own).map_or("", |it| it.1);
    // What is written to a stream or a device cannot be replaced.
    let is_file = !files::is_stream(&args.output)
        && (!args.output.exists() || args.output.is_file() && !args.output.is_symlink());
    let save = |file: &[u8]| save(&args.output, file, [own, format]);

    let (mut test, status) = (UserTest::new(&args.test, args.timeout)?, Status::new(args.quiet));
    let (mut runs, mut smallest, mut failure) = (0, usize::MAX, None);
    let (start, mut logged) = (Instant::now(), Instant::now());
    let mut holds = |candidate: &[u8], edit: &str| {
        status.show(&format!("{} bytes, trying {edit}", grouped(smallest.min(input.bytes.len()))));
        runs += 1;
        failure = test.run(extension, candidate)?;
        if failure.is_none() && candidate.len() < smallest {
            smallest = candidate.len();
            is_file.then(|| save(candidate)).transpose()?;
        }
        if logged.elapsed() > LOG_INTERVAL && smallest < usize::MAX {
            status.log(&format!("{} bytes after {} tests", grouped(smallest), grouped(runs)));
            logged = Instant::now();
        }
        Ok(failure.is_none())
    };
    let reduced = internal::reduce(&input.bytes, &mut |candidate, edit| {
        holds(candidate, edit).map_err(command::abort)
    });
    status.finish();
    let reduced = reduced.map_err(|error| input.blame(error))?;
    let Some(reduced) = reduced else {
        let (ending, output) = failure.map(|it| (it.ending, it.output)).unwrap_or_default();
        bail!("the test must exit with 0 on {}, but it {ending}{output}", input.name);
    };
    save(&reduced)?;
    let [before, after, runs] = [input.bytes.len(), reduced.len(), runs].map(grouped);
    let seconds = start.elapsed().as_secs_f64();
    status.log(&format!(
        "{}: {before} -> {after} bytes, with {runs} tests in {seconds:.1} s",
        input.name
    ));
    Ok(())
}

/// Each format and its extension.
const FORMATS: [(Format, &str); 3] =
    [(Format::Wasm, "wasm"), (Format::Wat, "wat"), (Format::Ir, "ir")];

fn save(path: &Path, file: &[u8], [from, to]: [Format; 2]) -> Result<()> {
    if from == to {
        return writer::write(path, file);
    }
    let binary = component::with_binary(file, |binary| Ok(binary.to_vec()))?;
    if to != Format::Ir {
        return writer::write(path, &files::content(&binary, to)?);
    }
    ensure!(!wasmparser::Parser::is_component(&binary), "a component cannot be written as IR");
    let module = Pipeline::new(&Options::default()).read(&binary)?;
    writer::write(path, irtool::print_ir(&module).as_bytes())
}
