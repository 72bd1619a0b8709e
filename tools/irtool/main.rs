//! The `irtool` command: arguments, files and messages around the library.

// JavaScript calls `host::run` instead.
#![cfg_attr(target_family = "wasm", no_main)]

#[cfg(feature = "wasmtime")]
mod check;
mod command;
mod compare;
mod components;
mod files;
mod flags;
mod host;
mod inspect;
mod listing;
mod opt;
mod prove;
mod reduce;
mod remarks;
mod report;
mod run;
mod separate_dwarf;
mod size;
mod source_map;
mod statistics;
mod status;
mod test;
mod text;
mod wasm_opt;
mod watch;
mod writer;

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};

use crate::host::Stream;

/// The commands that a build without wasmtime lacks.
const NEED_ENGINE: &[&str] = &["check"];

/// An SSA optimizer for WebAssembly
#[derive(Parser)]
#[command(name = "irtool", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Use this many threads [default: one per core]
    #[arg(short, long, global = true, value_name = "N", display_order = 900)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
}

const EXAMPLES: &str = "\
Examples:
  irtool opt app.wasm -o small.wasm       Optimize for size
  irtool compare app.wasm                 See how that measures up to wasm-opt
  irtool print app.wasm --func main       Read a function as SSA
  irtool run pass=sccp,dce --diff f.ir    See what two passes change";

#[derive(Subcommand)]
enum Command {
    /// Optimize a module or a component
    Opt(opt::Args),
    /// Compare irtool with wasm-opt, or one module with another
    Compare(compare::Args),
    /// Show where the bytes go, and what keeps them
    Size(size::Args),
    /// Take wasm-opt's command line, as a link named wasm-opt does
    #[command(disable_help_flag = true)]
    WasmOpt {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Run the named passes, and print the IR
    Run(run::Args),
    /// Print a module as IR
    Print(inspect::Selection),
    /// Check that modules are valid
    Verify(inspect::VerifyArgs),
    /// Check that a module behaves the same after optimizing, and find the pass at fault
    #[cfg(feature = "wasmtime")]
    Check(check::Args),
    /// Write one function, with the declarations that it needs
    Extract(reduce::ExtractArgs),
    /// Shrink a file for as long as a test holds
    Reduce(reduce::ReduceArgs),
    /// Prove peephole rules right, or that the functions of two modules mean the same
    Prove(prove::Args),
    /// Run filetests
    Test(test::Args),
    /// Lay out IR files in the standard way, keeping comments
    Fmt(inspect::FmtArgs),
    /// Print control-flow graphs for Graphviz
    Cfg(inspect::Selection),
    /// List the passes and the back end's stages, or the schedule of a level
    Passes(inspect::PassesArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[cfg(not(target_family = "wasm"))]
    #[command(hide = true)]
    Measure {
        #[arg(required = true)]
        command: Vec<OsString>,
    },
}

#[cfg(not(target_family = "wasm"))]
fn main() -> std::process::ExitCode {
    run().into()
}

/// Returns the exit status.
fn run() -> u8 {
    report::record_panics();
    match report::catch_panic(dispatch) {
        Ok(holds) => u8::from(!holds),
        Err(error) => report::failure(&error),
    }
}

/// Runs the command, and returns whether what it checked holds.
fn dispatch() -> Result<bool> {
    let mut args = host::arguments();
    if args.first().and_then(|program| Path::new(program).file_stem()) == Some("wasm-opt".as_ref())
    {
        args.splice(..1, ["irtool", "wasm-opt", "--"].map(OsString::from));
    }
    let cli = match Cli::try_parse_from(flags::respell(args)) {
        Ok(cli) => cli,
        Err(message) => return show_usage(&message),
    };
    host::use_threads(match (cli.jobs, &cli.command) {
        (Some(jobs), _) => jobs.into(),
        (None, Command::WasmOpt { .. }) => wasm_opt::threads()?,
        (None, _) => 0,
    })?;
    match cli.command {
        Command::Opt(args) => opt::run(args)?,
        Command::Compare(args) => compare::run(args)?,
        Command::Size(args) => size::run(args)?,
        #[cfg(not(target_family = "wasm"))]
        Command::Measure { command } => return compare::measure(&command),
        Command::WasmOpt { args } => wasm_opt::run(&args)?,
        Command::Run(args) => return run::run(args),
        Command::Print(args) => inspect::print(args)?,
        Command::Verify(args) => return inspect::verify(args),
        #[cfg(feature = "wasmtime")]
        Command::Check(args) => return check::run(args),
        Command::Extract(args) => reduce::extract(args)?,
        Command::Reduce(args) => reduce::reduce(args)?,
        Command::Prove(args) => return prove::run(args),
        Command::Test(args) => return test::run(args),
        Command::Fmt(args) => return inspect::fmt(args),
        Command::Cfg(args) => inspect::cfg(args)?,
        Command::Passes(args) => inspect::passes(args)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "irtool", &mut script);
            writer::print(String::from_utf8(script)?)?;
        }
    }
    Ok(true)
}

/// Prints help or a mistake in the arguments, and returns whether it was help.
fn show_usage(message: &clap::Error) -> Result<bool> {
    if let Some(ContextValue::String(name)) = message.get(ContextKind::InvalidSubcommand)
        && NEED_ENGINE.contains(&name.as_str())
    {
        return Err(host::needs_native(&format!("`irtool {name}` runs code on wasmtime, so it")));
    }
    let stream = if message.use_stderr() { Stream::Error } else { Stream::Output };
    let text = message.render();
    let text = if text::use_colour(stream) { text.ansi().to_string() } else { text.to_string() };
    host::write(stream, text.as_bytes())?;
    Ok(!message.use_stderr())
}
