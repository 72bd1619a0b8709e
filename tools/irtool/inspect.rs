//! The commands that run no pass: `print`, `verify`, `fmt`, `cfg` and `passes`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use irtool::internal::{Format, Viewer, all_passes, schedule};
use irtool::ir::{Features, Module};
use irtool::{Error, Level, Options, Pipeline};

use crate::files::{self, Input};
use crate::flags::Show;
use crate::{components, listing, report, writer};

#[derive(clap::Args)]
pub struct Selection {
    /// A .wasm, .wat or .ir file, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Only this function, given by name, export name or index
    #[arg(long, value_name = "NAME")]
    func: Option<String>,
    #[command(flatten)]
    show: Show,
}

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// .wasm, .wat or .ir files, or - for standard input
    #[arg(default_value = "-")]
    files: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct FmtArgs {
    /// .ir files to rewrite, or - to go from standard input to standard output
    #[arg(default_value = "-")]
    files: Vec<PathBuf>,
    /// Change nothing: print a diff, and fail if there is one
    #[arg(long)]
    check: bool,
}

#[derive(clap::Args)]
pub struct PassesArgs {
    /// List what this level runs, in order
    #[arg(short = 'O', value_name = "LEVEL")]
    level: Option<Level>,
    /// As for a module that uses GC
    #[arg(long, requires = "level")]
    gc: bool,
    /// As for such a module with `--closed-world`
    #[arg(long, requires = "level")]
    closed_world: bool,
}

impl Selection {
    fn show(
        &self,
        comment: &str,
        show: impl Fn(&Module, Option<&str>) -> Result<String, Error>,
    ) -> Result<()> {
        let input = Input::read(&self.file)?;
        let text = components::each_module(&input.bytes, comment, |module| {
            show(&Pipeline::new(&Options::default()).read(module)?, self.func.as_deref())
        });
        writer::print(text.map_err(|error| input.blame(error))?)
    }
}

pub fn print(args: Selection) -> Result<()> {
    args.show(";", |module, func| listing::module(module, func, &args.show.views))
}

pub fn cfg(args: Selection) -> Result<()> {
    args.show("//", |module, func| {
        let viewer = Viewer::new(module, &args.show.views);
        listing::each_body(module, func, |id, body| viewer.graph(id, body))
    })
}

pub fn verify(args: VerifyArgs) -> Result<bool> {
    let mut options = Options::new(Level::O0);
    options.verify_each = true;
    Ok(for_each_file(&args.files, |_, input| {
        let binary = wat::parse_bytes(&input.bytes).unwrap_or_default();
        let checked = if wasmparser::Parser::is_component(&binary) {
            irtool::optimize(&input.bytes, &options).map(drop)
        } else {
            Pipeline::new(&options).read(&input.bytes).map(drop)
        };
        checked.map(|()| true).map_err(|error| input.blame(error))
    }))
}

pub fn fmt(args: FmtArgs) -> Result<bool> {
    Ok(for_each_file(&args.files, |path, input| {
        let format = Format::of(&input.bytes).map_err(|error| input.blame(error))?;
        ensure!(
            format == Format::Ir,
            "{} is not textual IR; `irtool print` converts it",
            input.name
        );
        let before = std::str::from_utf8(&input.bytes)?;
        let after = irtool::internal::format(before).map_err(|error| input.blame(error))?;
        if args.check && after != before {
            writer::print(listing::diff(format!("{}\n", input.name).into(), before, &after))?;
            return Ok(false);
        }
        if !args.check && (after != before || files::is_stream(path)) {
            writer::write(path, after.as_bytes())?;
        }
        Ok(true)
    }))
}

/// Goes on past a file that fails, and returns whether all succeeded.
fn for_each_file(paths: &[PathBuf], check: impl Fn(&Path, &Input) -> Result<bool>) -> bool {
    let mut all = true;
    for path in paths {
        all &= Input::read(path).and_then(|input| check(path, &input)).unwrap_or_else(|error| {
            report::failure(&error);
            false
        });
    }
    all
}

pub fn passes(args: PassesArgs) -> Result<()> {
    let features = if args.gc || args.closed_world { Features::GC } else { Features::MVP };
    let passes = match args.level {
        Some(level) => schedule(level, features, args.closed_world),
        None => all_passes().map(|&pass| (pass, false)).collect(),
    };
    let passes = passes.iter().map(|&(pass, is_clean_up)| {
        let kind = match pass.run {
            _ if is_clean_up => "clean-up",
            irtool::internal::Run::Function(_) => "function",
            _ => "module",
        };
        (pass.name, kind, pass.summary)
    });
    let stages =
        irtool::internal::STAGES.iter().map(|&(name, summary)| (name, "back end", summary));
    let rows: Vec<_> = passes.chain(stages).collect();
    let width = rows.iter().map(|row| row.0.len()).max().unwrap_or(0);
    let lines =
        rows.iter().map(|(name, kind, summary)| format!("{name:width$}  {kind:8}  {summary}\n"));
    writer::print(lines.collect::<String>())
}
