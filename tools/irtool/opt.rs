//! `irtool opt`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use irtool::internal::{Format, gzip_size};
use irtool::{Level, Options, Pipeline};

use crate::files::{self, Input};
use crate::flags::{Probes, Tuning};
use crate::source_map::{self, Rewriter};
use crate::statistics::{self, StatisticsFormat, grouped, percent_change};
use crate::{listing, report, watch, writer};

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
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    maps: source_map::Args,
    #[command(flatten)]
    probes: Probes,
}

const EXAMPLES: &str = "\
Examples:
  irtool opt app.wasm -o app.wasm                  Shrink a module in place
  irtool opt -Od app.wasm -o web.wasm              Make the smallest download
  irtool opt -O3 -g app.wasm -o fast.wasm          Optimize for speed, and keep names
  irtool opt --target wasm1 app.wasm -o old.wasm   Make it load on a Wasm 1.0 engine";

/// One optimization from file to file, whichever command line asked for it.
pub struct Job {
    pub input: PathBuf,
    pub output: PathBuf,
    pub format: Format,
    pub options: Options,
    pub maps: source_map::Args,
    pub probes: Probes,
    pub quiet: bool,
    pub verbose: bool,
}

pub fn run(args: Args) -> Result<()> {
    let Args { input, output, quiet, verbose, tuning, maps, probes } = args;
    ensure!(probes.func.is_none() || probes.print_after_all, "`--func` needs `--print-after-all`");
    let (format, options) = (files::output_format(&output), tuning.options()?);
    Job { input, output, format, options, maps, probes, quiet, verbose }.run()
}

impl Job {
    pub fn run(mut self) -> Result<()> {
        let start = Instant::now();
        let input = Input::read(&self.input)?;
        let rewriter = Rewriter::new(&self.maps, &input, self.format)?;
        self.options.track_positions = rewriter.is_some();
        let is_for_download = self.options.level == Level::Od;
        let result = watch::watch(self.options, &self.probes, !self.quiet, |options| {
            if self.format != Format::Ir {
                return irtool::optimize(&input.bytes, options);
            }
            let mut pipeline = Pipeline::new(options);
            let mut module = pipeline.read(&input.bytes)?;
            pipeline.optimize(&mut module)?;
            let mut output = pipeline.finish();
            output.bytes = listing::module(&module, None)?.into_bytes();
            Ok(output)
        })?;
        let mut output = result.map_err(|error| input.blame(error))?;

        let map = rewriter.map(|rewriter| rewriter.finish(&mut output)).transpose()?;
        let module = files::content(&output.bytes, self.format)?;
        let map = map.iter().map(|(path, json)| (*path, &json[..]));
        writer::write_all(&Vec::from_iter(map.chain([(self.output.as_path(), &module[..])])))?;

        let shown = output.warnings.iter().filter(|warning| self.verbose || warning.func.is_none());
        shown.for_each(|warning| report::warning(&input, warning));
        statistics::report(&output.statistics, &self.probes);
        if !self.quiet && self.probes.stats != Some(StatisticsFormat::Json) {
            let sizes = |unit: &str, size: fn(&[u8]) -> usize| {
                let after = size(&output.bytes);
                match (self.format, input.is_binary().then(|| size(&input.bytes))) {
                    (Format::Ir, _) => format!("{} {unit} of IR", grouped(after)),
                    (_, None) => format!("{} {unit} as binary", grouped(after)),
                    (_, Some(before)) => {
                        let change = percent_change(before as f64, after as f64);
                        format!("{} -> {} {unit} ({change})", grouped(before), grouped(after))
                    }
                }
            };
            let (seconds, mut summary) =
                (start.elapsed().as_secs_f64(), sizes("bytes", <[u8]>::len));
            if is_for_download && self.format != Format::Ir {
                summary += &format!(", {}", sizes("gzipped", gzip_size));
            }
            report::note(format_args!("{}: {summary} in {seconds:.2} s", input.name));
        }
        Ok(())
    }
}
