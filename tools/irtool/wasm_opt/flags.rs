//! Reads wasm-opt's command line.
//!
//! A flag is obeyed, or ignored because ignoring it leaves a correct module, or refused by name.
//! No flag is ignored unless it is listed.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use irtool::internal::{Arguments, all_transformations};
use irtool::ir::Features;
use irtool::{Error, ErrorKind, Level, find_pass};

use super::names::{self, features_called, lists};
use crate::flags::expand;
use crate::opt::Job;

/// What a command line asks for.
#[derive(Default)]
pub struct Flags {
    pub job: Job,
    pub input: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub emit_text: bool,
    pub quiet: bool,
    /// Where to list the functions by index.
    pub function_maps: Vec<PathBuf>,
    pub prints_features: bool,
    pub emits_features: bool,
    pub emits_module_name: bool,
    /// What `--mvp-features` has forbidden and no later flag has allowed again. Allowing a feature
    /// never adds it to the output: build tools pass it to get their input read.
    pub unasked: Features,
    /// The same for `--disable-*`.
    disabled: Features,
    lowered: Features,
    level: Option<Level>,
    /// `--optimize-level` and `--shrink-level`, if they follow the last level.
    tuning: [Option<u32>; 2],
    names_a_pass: bool,
    reencodes: bool,
}

fn unserved(message: String) -> anyhow::Error {
    Error::new(ErrorKind::Unsupported, message).into()
}

impl Flags {
    pub fn parse(args: &[OsString]) -> Result<Flags> {
        let (mut flags, mut args) = (Flags::default(), args.iter().cloned());
        while let Some(arg) = args.next() {
            match arg.to_str().filter(|arg| arg.starts_with('-') && *arg != "-") {
                Some(flag) => flags.apply(flag, &mut args)?,
                None if flags.input.is_none() => flags.input = Some(PathBuf::from(arg)),
                None => bail!("wasm-opt takes one input, and {} is a second", arg.display()),
            }
        }
        let level = flags.chosen_level();
        let options = &mut flags.job.options;
        if flags.reencodes && flags.level.is_none() && !flags.names_a_pass {
            // An earlier run has chosen what to inline, knowing what the user forbids, and what to outline.
            options.skip_passes.push("inline".into());
        }
        (options.level, options.disable) = (level, flags.disabled | flags.lowered);
        flags.job.maps.keeps_url = true;
        Ok(flags)
    }

    fn chosen_level(&self) -> Level {
        let level = match self.level {
            Some(level) if level != Level::O0 => level,
            _ if self.names_a_pass => Level::Os,
            _ if self.reencodes && self.tuning.iter().any(|&number| number > Some(0)) => Level::O1,
            _ => return Level::O0,
        };
        match (self.tuning, level) {
            ([_, Some(2..)], _) => Level::Oz,
            ([_, Some(1)], _) => Level::Os,
            ([_, None], Level::Os | Level::Oz) | ([None, None], _) => level,
            ([Some(3..), _], _) | ([None, _], Level::O3) => Level::O3,
            ([Some(0 | 1), _], _) | ([None, _], Level::O1) => Level::O1,
            _ => Level::O2,
        }
    }

    fn apply(&mut self, flag: &str, rest: &mut impl Iterator<Item = OsString>) -> Result<()> {
        let (spelled, joined) = flag.split_once('=').map_or((flag, None), |(f, v)| (f, Some(v)));
        let mut value = || {
            let value = joined.map(OsString::from).or_else(|| rest.next());
            value.with_context(|| format!("`{spelled}` needs a value"))
        };
        let text = |value: OsString| value.to_string_lossy().into_owned();
        let number = |value: OsString| {
            let number = value.to_str().and_then(|text| text.parse::<i64>().ok());
            // Binaryen reads -1 as no limit.
            number
                .map(|number| number as u32)
                .with_context(|| format!("`{spelled}` takes a number"))
        };
        let (Job { options, maps, .. }, name) = (&mut self.job, spelled.trim_start_matches('-'));
        match name {
            "o" | "output" => self.output = Some(value()?.into()),
            "ism" | "input-source-map" => maps.input_source_map = Some(value()?.into()),
            "osm" | "output-source-map" => maps.output_source_map = Some(value()?.into()),
            "osu" | "output-source-map-url" => maps.output_source_map_url = Some(text(value()?)),
            "ol" | "optimize-level" => self.tuning[0] = Some(number(value()?)?),
            "s" | "shrink-level" => self.tuning[1] = Some(number(value()?)?),
            "sp" | "skip-pass" => {
                options.skip_passes.extend(find_pass(&text(value()?)).map(|pass| pass.name.into()));
            }
            "pa" | "pass-arg" => self.pass_argument(&text(value()?))?,
            "pii" | "partial-inlining-ifs" => drop(value()?),
            _ if let Some(&(_, key, scale)) =
                names::THRESHOLDS.iter().find(|it| lists(it.0, name)) =>
            {
                options
                    .pass_args
                    .push(format!("{key}@{}", (f64::from(number(value()?)?) * scale) as u32));
            }
            // A pass's own argument is optional, and never the next word.
            "no-inline" | "no-full-inline" => options.no_inline.extend(joined.map(Into::into)),
            "no-partial-inline" => {}
            "print-function-map" | "symbolmap" => {
                self.function_maps.push(joined.unwrap_or("-").into())
            }
            "remove-exports" => {
                options.transformations.push(name.into());
                options
                    .pass_args
                    .extend(joined.map(|list| expand(&format!("{name}@{list}"))).transpose()?);
            }
            _ => {
                self.switch(name, spelled)?;
                ensure!(joined.is_none(), "`{spelled}` takes no value");
            }
        }
        Ok(())
    }

    fn pass_argument(&mut self, argument: &str) -> Result<()> {
        let options = &mut self.job.options;
        match (argument.split_once('@').unwrap_or((argument, "")), Arguments::check(argument)) {
            (("no-inline" | "no-full-inline", pattern), _) => {
                options.no_inline.push(pattern.into())
            }
            (("symbolmap", path), _) => self.function_maps.push(path.into()),
            (_, Ok(())) => options.pass_args.push(expand(argument)?),
            // Any other steers a pass that only optimizes, or one that is refused.
            (_, Err(mut error)) if argument.starts_with("asyncify-") => {
                error.kind = ErrorKind::Unsupported;
                return Err(error.into());
            }
            _ => {}
        }
        Ok(())
    }

    fn switch(&mut self, name: &str, spelled: &str) -> Result<()> {
        let options = &mut self.job.options;
        let feature = |name| {
            features_called(name).ok_or_else(|| unserved(format!("unknown feature `{name}`")))
        };
        let is_transformation = |name| all_transformations().any(|pass| pass.name == name);
        match name {
            "S" | "emit-text" => self.emit_text = true,
            "q" | "quiet" => self.quiet = true,
            "g" | "debuginfo" => (options.keep_names, options.keep_dwarf) = (true, true),
            "emit-module-names" => self.emits_module_name = true,
            "print-features" => self.prints_features = true,
            "strip" | "strip-debug" => {
                options.strip.extend(["name", ".debug_info"].map(Into::into))
            }
            "strip-dwarf" => options.strip.push(".debug_info".into()),
            "strip-producers" => options.strip.push("producers".into()),
            "strip-target-features" | "emit-target-features" => {
                self.emits_features = name.starts_with("emit");
                options.strip.retain(|section| section != "target_features");
                options.strip.extend((!self.emits_features).then(|| "target_features".into()));
            }
            "iit" | "ignore-implicit-traps" => options.assume.ignore_implicit_traps = true,
            "tnh" | "traps-never-happen" => options.assume.traps_never_happen = true,
            // Binaryen's keeps the sign of zero.
            "ffm" | "fast-math" => options.assume.any_nan = true,
            "cw" | "closed-world" => options.assume.closed_world = true,
            "lmu" | "low-memory-unused" => options.assume.low_memory_unused = true,
            "uim" | "zero-filled-memory" => options.assume.zero_filled_memory = true,
            "mvp" | "mvp-features" => self.unasked = Features::ALL,
            "all" | "all-features" => {
                (self.unasked, self.disabled) = (Features::MVP, Features::MVP)
            }
            "optimize-stack-ir" => self.reencodes = true,
            "outlining" => (self.level, self.tuning) = (Some(Level::Oz), [None; 2]),
            // To Binaryen this is only an encoding that it reads.
            "disable-call-indirect-overlong" => {}
            _ if let Some(level) = name.strip_prefix('O') => {
                let level = level.parse()?;
                // Binaryen runs each level in turn, so a low one takes nothing from those before.
                if !matches!(level, Level::O0 | Level::O1)
                    || matches!(self.level, None | Some(Level::O0))
                {
                    (self.level, self.tuning) = (Some(level), [None; 2]);
                }
            }
            _ if let Some(name) = name.strip_prefix("enable-") => {
                self.unasked = self.unasked.without(feature(name)?);
                self.disabled = self.disabled.without(feature(name)?);
            }
            _ if let Some(name) = name.strip_prefix("disable-") => self.disabled |= feature(name)?,
            _ if let Some(lowering) = names::LOWERINGS.iter().find(|it| lists(it.0, name)) => {
                self.lowered |= lowering.1;
            }
            _ if lists(names::OPTIMIZING, name) => self.names_a_pass = true,
            _ if lists(names::IGNORED, name) => {}
            _ if let Some(pass) =
                find_pass(name).ok().filter(|pass| is_transformation(pass.name)) =>
            {
                options.transformations.push(pass.name.into());
            }
            _ => {
                let message = format!("this wasm-opt is irtool, which lacks `{spelled}`");
                let help = "use Binaryen's for this step, or name it in IRTOOL_FALLBACK";
                return Err(Error::new(ErrorKind::Unsupported, message).with_help(help).into());
            }
        }
        Ok(())
    }
}
