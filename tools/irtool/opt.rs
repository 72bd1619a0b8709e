//! `irtool opt`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use irtool::internal::{Format, gzip_size};
use irtool::{Level, Options, Output, Pipeline};
use serde_json::json;
use web_time::Instant;

use crate::files::{self, Input};
use crate::flags::{Probes, Tuning};
use crate::source_map::{self, Rewriter};
use crate::statistics::{self, StatisticsFormat, grouped, percent_change};
use crate::{listing, report, separate_dwarf, watch, writer};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A .wasm, .wat or .ir file, or - for standard input
    input: PathBuf,
    /// Where to write: binary, unless the name ends in .wat or .ir; - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Print no summary and no progress bar
    #[arg(short, long)]
    quiet: bool,
    /// Show what the passes find suspicious in the code
    #[arg(short, long)]
    verbose: bool,
    /// Let the host unwind and rewind the call stack; the same as --pass asyncify
    #[arg(long)]
    asyncify: bool,
    /// Make a transformation too, such as fpcast-emu or minify-imports
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pass: Vec<String>,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    dwarf: separate_dwarf::Args,
    #[command(flatten)]
    maps: source_map::Args,
    #[command(flatten)]
    probes: Probes,
}

const EXAMPLES: &str = "\
Examples:
  irtool opt app.wasm -o app.wasm                  Shrink a module in place
  irtool opt -Od app.wasm -o web.wasm              Make the smallest download
  irtool opt -O3 -g app.wasm -o fast.wasm          Optimize for speed, and keep debug information
  irtool opt --target wasm1 app.wasm -o old.wasm   Make it load on a Wasm 1.0 engine";

/// One optimization, whichever command line asked for it.
#[derive(Default)]
pub struct Job {
    pub options: Options,
    pub maps: source_map::Args,
    pub probes: Probes,
    pub shows_progress: bool,
}

/// The other files that a job writes, each with its path.
pub type Extras = Vec<(PathBuf, Vec<u8>)>;

impl Job {
    pub fn run(&self, input: &Input, format: Format) -> Result<(Output, Extras)> {
        let rewriter = Rewriter::new(&self.maps, input, format)?;
        let mut options = self.options.clone();
        options.track_positions = rewriter.is_some();
        let result = watch::watch(options, &self.probes, self.shows_progress, |options| {
            if format != Format::Ir {
                return irtool::optimize(&input.bytes, options);
            }
            let mut pipeline = Pipeline::new(options);
            let mut module = pipeline.read(&input.bytes)?;
            pipeline.optimize(&mut module)?;
            let mut output = pipeline.finish();
            output.bytes = listing::module(&module, None, &self.probes.show.views)?.into_bytes();
            Ok(output)
        })?;
        let mut output = result.map_err(|error| input.blame(error))?;
        let map = rewriter.map(|rewriter| rewriter.finish(&mut output)).transpose()?;
        Ok((output, Vec::from_iter(map)))
    }
}

/// Writes the module, if it has a path, the other files, and `text` on standard output, all or none.
pub fn write(
    output: &Output,
    module: Option<(&Path, Format)>,
    extras: &Extras,
    text: &str,
) -> Result<()> {
    let module = module
        .map(|(path, format)| anyhow::Ok((path, files::content(&output.bytes, format)?)))
        .transpose()?;
    let mut all = Vec::from_iter(extras.iter().map(|(path, bytes)| (path.as_path(), &bytes[..])));
    all.extend(module.as_ref().map(|(path, bytes)| (*path, &bytes[..])));
    all.extend((!text.is_empty()).then_some((Path::new("-"), text.as_bytes())));
    writer::write_all(&all)
}

/// What the passes explained, a line each.
pub fn notes(output: &Output) -> String {
    output.notes.iter().map(|note| format!("{note}\n")).collect()
}

/// The new names of imports and exports, as the JSON that wasm-opt prints.
pub fn renamings(output: &Output) -> String {
    let (imports, exports): (Vec<_>, Vec<_>) =
        output.renamed.iter().partition(|it| it.module.is_some());
    let imports = Vec::from_iter(imports.iter().map(|it| json!([it.module, it.old, it.new])));
    let exports = Vec::from_iter(exports.iter().map(|it| json!([it.old, it.new])));
    format!("{}\n", json!({ "imports": imports, "exports": exports }))
}

pub fn minifies(options: &Options) -> bool {
    options.transformations.iter().any(|name| name.starts_with("minify-"))
}

pub fn run(args: Args) -> Result<()> {
    let Args { input, output: path, quiet, verbose, asyncify, pass, tuning, dwarf, maps, probes } =
        args;
    ensure!(
        probes.func.is_none() || probes.go_by_function(),
        "`--func` needs `--print-after-all` or `--remarks`"
    );
    let (start, format, mut options) =
        (Instant::now(), files::output_format(&path), tuning.options()?);
    probes.check_views(format)?;
    options.transformations = pass.into_iter().chain(asyncify.then(|| "asyncify".into())).collect();
    let ships_names = options.keep_names;
    if dwarf.separate_dwarf.is_some() {
        (options.keep_names, options.keep_dwarf) = (true, true);
    }
    let (input, job) =
        (Input::read(&input)?, Job { options, maps, probes, shows_progress: !quiet });
    let (mut output, mut extras) = job.run(&input, format)?;
    extras.extend(dwarf.split(&mut output, format, ships_names)?);
    let text =
        notes(&output) + &if minifies(&job.options) { renamings(&output) } else { String::new() };
    write(&output, Some((&path, format)), &extras, &text)?;

    let shown = output.warnings.iter().filter(|warning| verbose || warning.func.is_none());
    shown.for_each(|warning| report::warning(&input, warning));
    job.probes.remarks.report(&input, &output.remarks)?;
    statistics::report(&output.statistics, &job.probes);
    if !quiet
        && !job.probes.remarks.claim_stderr()
        && job.probes.stats != Some(StatisticsFormat::Json)
    {
        let seconds = start.elapsed().as_secs_f64();
        let mut summary = sizes(&input, &output, format, "bytes", <[u8]>::len);
        if job.options.level == Level::Od && format != Format::Ir {
            summary += &format!(", {}", sizes(&input, &output, format, "gzipped", gzip_size));
        }
        report::note(format_args!("{}: {summary} in {seconds:.2} s", input.name));
    }
    Ok(())
}

fn sizes(
    input: &Input,
    output: &Output,
    format: Format,
    unit: &str,
    size: fn(&[u8]) -> usize,
) -> String {
    let after = size(&output.bytes);
    match (format, input.is_binary().then(|| size(&input.bytes))) {
        (Format::Ir, _) => format!("{} {unit} of IR", grouped(after)),
        (_, None) => format!("{} {unit} as binary", grouped(after)),
        (_, Some(before)) => {
            let change = percent_change(before as f64, after as f64);
            format!("{} -> {} {unit} ({change})", grouped(before), grouped(after))
        }
    }
}
