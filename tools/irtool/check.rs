//! `irtool check`: runs two modules side by side.

use std::path::PathBuf;

use anyhow::{Result, bail};
use irtool::internal::{Agreement, Disagreement, Format, Plan, compare, comparing_engine};
use irtool::{Level, Options, Pipeline};

use crate::files::Input;
use crate::writer;

#[derive(clap::Args)]
#[command(after_help = HOW)]
pub struct Args {
    /// The module as it was: .wasm, .wat or .ir
    before: PathBuf,
    /// The module that should behave the same
    after: PathBuf,
    /// Call each exported function this many times
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Choose other arguments, and other results of imports
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Give up on an export when a call runs more than about this many instructions
    #[arg(long, value_name = "N", default_value_t = 100_000_000)]
    fuel: u64,
}

const HOW: &str = "\
Calls the exports of both with the same random arguments, on wasmtime, with stand-ins for the imports.
Compares results, traps, calls to imports, and exported or imported memories, globals and tables.";

pub fn run(args: Args) -> Result<bool> {
    let inputs = [Input::read(&args.before)?, Input::read(&args.after)?];
    let binaries = [binary(&inputs[0])?, binary(&inputs[1])?];
    let plan = Plan { seed: args.seed, rounds: args.rounds, fuel: args.fuel, ..Plan::default() };
    match compare(&comparing_engine(), [&binaries[0], &binaries[1]], &plan) {
        Ok(Agreement { returned: 0, stopped: 0, cut_short, .. }) => {
            let reason =
                cut_short.first().map_or("no exported function can be called", String::as_str);
            bail!("no call was compared: {reason}")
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
            writer::print(text).map(|()| true)
        }
        Err(Disagreement::Unrunnable(side, reason)) => {
            bail!("wasmtime cannot run {}: {reason}", inputs[side].name)
        }
        Err(Disagreement::Mismatch { what, sides }) => {
            let shown =
                inputs.iter().zip(sides).map(|(input, side)| format!("  {}: {side}\n", input.name));
            writer::print(format!("the modules differ in {what}\n{}", shown.collect::<String>()))
                .map(|()| false)
        }
    }
}

/// Wasm is run as it was written. Only IR has to go through the back end.
fn binary(input: &Input) -> Result<Vec<u8>> {
    let options = Options::new(Level::O0);
    let mut pipeline = Pipeline::new(&options);
    let module = pipeline.read(&input.bytes).map_err(|error| input.blame(error))?;
    Ok(match Format::of(&input.bytes)? {
        Format::Ir => pipeline.write(module).map_err(|error| input.blame(error))?.bytes,
        Format::Wat => {
            wat::parse_str(str::from_utf8(&input.bytes)?.trim_start_matches('\u{feff}'))?
        }
        Format::Wasm => input.bytes.to_vec(),
    })
}
