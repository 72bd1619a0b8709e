//! `irtool run pass=...`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use irtool::internal::{Format, Request, Viewer};
use irtool::ir::Module;
use irtool::{Error, Options, Output, Pipeline};

use crate::files::{self, Input};
use crate::flags::{Probes, Tuning};
use crate::text::Text;
use crate::{listing, prove, report, statistics, watch, writer};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "irtool run [OPTIONS] pass=NAME[,NAME...] [FILE]")]
pub struct Args {
    /// Passes and levels such as -Oz, of which the last may be a stage of the back end, and a .ir,
    /// .wat or .wasm file [default: standard input]
    #[arg(required = true, value_name = "pass=NAME|FILE")]
    words: Vec<PathBuf>,
    /// Write here: binary, unless the name ends in .wat or .ir
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print what changed, as a unified diff
    #[arg(long, conflicts_with = "output")]
    diff: bool,
    /// Prove with z3 that each function still means the same, or else fail and write no file
    #[arg(long)]
    prove: bool,
    #[command(flatten)]
    limits: prove::Limits,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    probes: Probes,
}

const EXAMPLES: &str = "\
Examples:
  irtool run pass=sccp f.ir                       Print the IR after one pass
  irtool run pass=sccp,dce --diff f.ir            Show only what changed
  irtool run pass=-O1 --show=facts f.ir           See what is known after a level
  irtool run pass=coalesce --func main app.wasm   See which local each value gets";

/// Takes the `pass=` words out of `words`, and returns what they name, if there are any.
pub fn take_request(words: &mut Vec<PathBuf>) -> Result<Option<Request>> {
    let list = |word: &PathBuf| Some(word.to_str()?.strip_prefix("pass=")?.to_owned());
    let lists: Vec<String> = words.iter().filter_map(list).collect();
    words.retain(|word| list(word).is_none());
    let request = Request::parse(lists.iter().flat_map(|list| list.split(',')).map(str::trim))?;
    Ok((!lists.is_empty()).then_some(request))
}

pub fn run(mut args: Args) -> Result<bool> {
    let Some(request) = take_request(&mut args.words)? else {
        bail!("name the passes to run, as in `irtool run pass=sccp,dce FILE`");
    };
    let input = match args.words.as_slice() {
        [] => Input::read("-".as_ref())?,
        [path] => Input::read(path)?,
        [_, extra, ..] => bail!("`run` takes one file, and {} is a second", extra.display()),
    };
    let path = args.output.clone().unwrap_or_else(|| "-".into());
    let is_text = files::is_stream(&path) || request.stage.is_some();
    let format = if is_text { Format::Ir } else { files::output_format(&path) };
    ensure!(!args.diff || request.stage.is_none(), "a stage of the back end has no `--diff`");
    args.probes.check_views(if request.stage.is_some() { Format::Wasm } else { format })?;
    ensure!(!args.prove || request.stage.is_none(), "a stage of the back end has no `--prove`");
    ensure!(
        args.prove || args.limits == Default::default(),
        "`--unroll` and `--effort` need `--prove`"
    );
    ensure!(
        format == Format::Ir
            || args.probes.func.is_none()
            || args.probes.go_by_function()
            || args.prove,
        "`--func` picks what is printed as IR, but {} holds a whole module",
        path.display()
    );

    let work = |options: &Options| transform(&input, &request, &args, format, options);
    let mut options = args.tuning.options()?;
    request.steer(&mut options);
    let plan = args.limits.plan().after(&request, &options);
    let result = watch::watch(options, &args.probes, false, work)?;
    let (output, text, sides) = result.map_err(|error| input.blame(error))?;
    output.warnings.iter().for_each(|warning| report::warning(&input, warning));
    output.notes.iter().for_each(|note| report::note(format_args!("{note}")));
    let prove = |sides| prove::after_passes(&input, &sides, args.probes.func.as_deref(), plan);
    let holds = sides.map_or(Ok(true), prove)?;
    match format {
        Format::Ir if files::is_stream(&path) => writer::print(text)?,
        _ if !holds => {}
        Format::Ir => writer::write(&path, text.to_string().as_bytes())?,
        _ => writer::write(&path, &files::content(&output.bytes, format)?)?,
    }
    args.probes.remarks.report(&input, &output.remarks)?;
    statistics::report(&output.statistics, &args.probes);
    Ok(holds)
}

/// Runs the passes. The result is the text if `format` is IR, and otherwise the output's bytes.
/// For `--prove`, the module before and after comes with it.
fn transform(
    input: &Input,
    request: &Request,
    args: &Args,
    format: Format,
    options: &Options,
) -> Result<(Output, Text, Option<[Module; 2]>), Error> {
    let (func, views) = (args.probes.func.as_deref(), &args.probes.show.views);
    let mut pipeline = Pipeline::new(options);
    let mut module = pipeline.read(&input.bytes)?;
    let before = args.diff.then(|| listing::module(&module, func, views)).transpose()?;
    let original = args.prove.then(|| module.clone());
    request.run(&mut pipeline, &mut module)?;
    let sides = original.map(|original| [original, module.clone()]);
    if format != Format::Ir {
        return Ok((pipeline.write(module)?, Text::default(), sides));
    }
    let text = match (request.stage, before) {
        (Some(stage), _) => {
            pipeline.lower_slots(&mut module)?;
            let viewer = Viewer::new(&module, &[]);
            listing::each_body(&module, func, |id, body| viewer.stage(id, body, stage))?.into()
        }
        // A function that a pass has removed is all deletions.
        (None, Some(before)) => listing::diff(
            Text::default(),
            &before,
            &listing::module(&module, func, views).unwrap_or_default(),
        ),
        (None, None) => listing::module(&module, func, views)?.into(),
    };
    Ok((pipeline.finish(), text, sides))
}
