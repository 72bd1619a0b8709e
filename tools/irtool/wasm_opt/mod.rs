//! Stands in for wasm-opt, as `irtool wasm-opt` and as a link named `wasm-opt`.

mod flags;
mod listings;
mod names;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use irtool::internal::Format;
use irtool::ir::Features;
use irtool::{Error, ErrorKind, Level, Output};

use self::flags::Flags;
pub use self::names::binaryen_feature;
use crate::files::{self, Input};
use crate::report::{self, InputError};
use crate::{host, opt, writer};

/// The release of Binaryen whose flags are listed here. Build tools read it from `--version`.
const BINARYEN_VERSION: u32 = 132;
/// From this release on, the minifier prints JSON.
const JSON_VERSION: u32 = 129;

const FALLBACK: &str = "IRTOOL_FALLBACK";

const HELP: &str = "\
irtool, taking the command line of Binaryen's wasm-opt

Usage: wasm-opt [FLAGS] INPUT -o OUTPUT

  -O -O0 -O1 -O2 -O3 -O4 -Os -Oz      The level; the last one above -O1 counts
  -o, --output FILE                   Where to write, which may be INPUT
  -S, --emit-text                     Write WebAssembly text
  -g, --debuginfo                     Keep names and DWARF
  --strip-debug --strip-producers --strip-target-features
  -ism FILE -osm FILE -osu URL        Source maps
  --mvp-features --disable-FEATURE    Lower what the output may not use
  --signext-lowering --llvm-memory-copy-fill-lowering --llvm-nontrapping-fptoint-lowering
  --memory64-lowering --emit-exnref --intrinsic-lowering
  --asyncify --fpcast-emu --post-emscripten --minify-imports --symbolmap=FILE --pass-arg=KEY@VALUE
  --traps-never-happen --fast-math --low-memory-unused --zero-filled-memory --closed-world
  --no-inline=PATTERN

--enable-FEATURE and the flags that only optimize are accepted. Any other is an error.

Environment:
  IRTOOL_FLAGS              irtool's own flags, such as -Od, for each call that optimizes
  IRTOOL_FALLBACK           A real wasm-opt, for the calls that irtool cannot serve
  IRTOOL_WASM_OPT_VERSION   The version of Binaryen to report and to imitate
";

pub fn run(args: &[OsString]) -> Result<()> {
    let version = number_in("IRTOOL_WASM_OPT_VERSION")?.unwrap_or(BINARYEN_VERSION);
    if args.iter().any(|arg| arg == "--version") {
        let own = env!("CARGO_PKG_VERSION");
        return writer::print(format!("wasm-opt version {version} (irtool {own})\n"));
    }
    if args.iter().any(|arg| arg == "--help" || arg == "-h") {
        return writer::print(HELP);
    }
    let mut piped = None;
    let result = Flags::parse(args).and_then(|flags| {
        let path = flags.input.as_deref().unwrap_or(Path::new("-"));
        let input = Input::read(path)?;
        piped = files::is_stream(path).then(|| input.clone());
        report::catch_panic(|| serve(flags, &input, version))
    });
    match (result, host::variable(FALLBACK).filter(|program| !program.is_empty())) {
        (Err(failure), Some(program)) if let Some(reason) = beyond_irtool(&failure) => {
            host::require_native(&format!("{reason}, and {FALLBACK}"))?;
            report::note(format_args!(
                "irtool: running {} instead, since {reason}",
                program.display()
            ));
            fall_back(&program, args, piped).with_context(|| {
                format!("cannot run {}, which {FALLBACK} names", program.display())
            })
        }
        (result, _) => result,
    }
}

/// How many threads Binaryen's variable asks for, or zero.
pub fn threads() -> Result<usize> {
    Ok(number_in("BINARYEN_CORES")?.map_or(0, |cores| cores.min(1024) as usize))
}

fn number_in(variable: &str) -> Result<Option<u32>> {
    let text = host::variable(variable).filter(|text| !text.is_empty());
    text.map(|text| {
        text.to_string_lossy().parse().with_context(|| format!("{variable} must be a number"))
    })
    .transpose()
}

/// Why irtool cannot serve a call that Binaryen might.
fn beyond_irtool(failure: &anyhow::Error) -> Option<String> {
    let error: &Error =
        failure.downcast_ref().or_else(|| Some(&failure.downcast_ref::<InputError>()?.error))?;
    matches!(error.kind, ErrorKind::Unsupported | ErrorKind::Internal)
        .then(|| error.message.replace('\n', " "))
}

/// Ends this process with the other program's status.
fn fall_back(program: &OsString, args: &[OsString], piped: Option<Input>) -> Result<()> {
    let mut command = Command::new(program);
    // The program may be irtool again.
    command.args(args).env_remove(FALLBACK);
    let mut child =
        command.stdin(if piped.is_some() { Stdio::piped() } else { Stdio::inherit() }).spawn()?;
    if let Some((mut pipe, input)) = child.stdin.take().zip(piped) {
        // If it stops reading, its status says why.
        _ = pipe.write_all(&input.bytes);
    }
    std::process::exit(child.wait()?.code().unwrap_or(1))
}

fn serve(mut flags: Flags, input: &Input, version: u32) -> Result<()> {
    let options = &mut flags.job.options;
    if flags.unasked != Features::MVP
        && options.disable.without(Features::MULTI_VALUE) == options.disable
    {
        options.fixed_exports = Some("`--mvp-features` does not change an export's type");
    }
    // With nothing to write, a listing describes the input, so nothing is lowered.
    if flags.output.is_some() || flags.emit_text {
        options.disable |= flags.unasked.without(listings::listed_features(&input.bytes));
    }
    if options.level != Level::O0 {
        let own = host::variable("IRTOOL_FLAGS").unwrap_or_default();
        own.to_string_lossy()
            .split_whitespace()
            .try_for_each(|flag| options.apply_flag(flag))
            .context("in IRTOOL_FLAGS")?;
    }
    let shows_names = options.keep_names && !options.strip.iter().any(|section| section == "name");
    let borrows_names =
        !shows_names && (flags.emits_module_name || !flags.function_maps.is_empty());
    if borrows_names {
        options.keep_names = true;
        options.strip.retain(|section| section != "name");
    }

    let format = if flags.emit_text { Format::Wat } else { Format::Wasm };
    let (mut output, mut extras) = flags.job.run(input, format)?;
    let mut text = opt::notes(&output);
    if opt::minifies(&flags.job.options) {
        text += &if version < JSON_VERSION { renamings(&output) } else { opt::renamings(&output) };
    }
    for path in flags.function_maps {
        match listings::function_map(&output.bytes) {
            map if files::is_stream(&path) => text += &map,
            map => extras.push((path, map.into_bytes())),
        }
    }
    if flags.prints_features {
        text += &listings::feature_flags(output.features | listings::listed_features(&input.bytes));
    }
    if borrows_names {
        output.bytes = listings::without_names(&output.bytes, flags.emits_module_name);
    }
    if flags.emits_features {
        listings::add_features(&mut output);
    }
    let path = flags.output.or(flags.emit_text.then(|| "-".into()));
    opt::write(&output, path.as_deref().map(|path| (path, format)), &extras, &text)?;

    let drops_dwarf = flags.job.options.strip.iter().any(|section| section == ".debug_info");
    output
        .warnings
        .retain(|warning| !(drops_dwarf && warning.message.contains("debug information")));
    if path.is_none() {
        let is_idle = text.is_empty() && extras.is_empty();
        let warning =
            irtool::Warning::new("no output file was given, so the module was only checked");
        output.warnings = Vec::from_iter(is_idle.then_some(warning));
    }
    let shown = output.warnings.iter().filter(|warning| !flags.quiet && warning.func.is_none());
    shown.for_each(|warning| report::warning(input, warning));
    Ok(())
}

/// The new names as releases before [`JSON_VERSION`] print them.
fn renamings(output: &Output) -> String {
    output.renamed.iter().map(|it| format!("{} => {}\n", it.old, it.new)).collect()
}
