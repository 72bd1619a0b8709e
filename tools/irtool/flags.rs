//! The flags that several commands share.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use irtool::internal::{Format, RuleSet, View};
use irtool::{Level, Options};

use crate::host;
use crate::prove::read_rules;
use crate::statistics::StatisticsFormat;

/// What the optimizer aims for, may assume and must produce.
#[derive(clap::Args, Clone, Debug)]
pub struct Tuning {
    /// 0: no passes; 1: quick; 2, 3: fast code; s: small code that is no slower; z: smallest code;
    /// d: smallest download
    #[arg(short = 'O', value_name = "LEVEL", default_value = "s", overrides_with = "level")]
    pub level: Level,
    /// Keep names and DWARF, for stack traces and debuggers; the code stays the same
    #[arg(short = 'g', long)]
    keep_names: bool,
    /// Leave out the custom section with this name, such as `producers`
    #[arg(long, value_name = "SECTION", value_delimiter = ',')]
    strip: Vec<String>,
    /// Never inline functions whose names match; `*` is a wildcard
    #[arg(long, value_name = "PATTERN")]
    no_inline: Vec<String>,
    /// Leave a pass out of the level
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    no_pass: Vec<String>,
    /// Tell a pass something, as in asyncify-imports@env.sleep; the value @FILE reads a list
    #[arg(long, value_name = "KEY[@VALUE]")]
    pass_arg: Vec<String>,
    /// Add the peephole rules in this file; check them first with `irtool prove`
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,

    /// No execution traps, so code that could only trap may go
    #[arg(long, help_heading = "Assumptions")]
    traps_never_happen: bool,
    /// No instruction but `unreachable` traps, so an unused load, division or cast may go
    #[arg(long, help_heading = "Assumptions")]
    ignore_implicit_traps: bool,
    /// NaN payloads and the sign of zero do not matter
    #[arg(long, help_heading = "Assumptions")]
    fast_math: bool,
    /// NaN payloads do not matter
    #[arg(long, help_heading = "Assumptions")]
    any_nan: bool,
    /// An imported memory holds only zeros at first
    #[arg(long, help_heading = "Assumptions")]
    zero_filled_memory: bool,
    /// Nothing accesses the first 1,024 bytes of memory
    #[arg(long, help_heading = "Assumptions")]
    low_memory_unused: bool,
    /// A path that can only trap may do so at once, without printing its message
    #[arg(long, help_heading = "Assumptions")]
    silent_traps: bool,
    /// The host inspects, creates and calls only GC values of the types in imports and exports
    #[arg(long, help_heading = "Assumptions")]
    closed_world: bool,
    /// A stack frame is reached only through pointers derived from it, so no collector scans the stack
    #[arg(long, help_heading = "Assumptions")]
    private_frames: bool,

    /// Use the features of this edition, and lower the others [default: those of the input]
    #[arg(long, help_heading = "Target", value_parser = ["wasm1", "wasm2", "wasm3"])]
    target: Option<String>,
    /// Allow a feature in the output; also spelled --enable-FEATURE
    #[arg(long, help_heading = "Target", value_name = "FEATURE", value_delimiter = ',')]
    enable: Vec<String>,
    /// Lower a feature, or fail if it is needed; also spelled --disable-FEATURE
    #[arg(long, help_heading = "Target", value_name = "FEATURE", value_delimiter = ',')]
    disable: Vec<String>,
    /// The name or index of the shadow stack's global [default: __stack_pointer]
    #[arg(long, help_heading = "Target", value_name = "GLOBAL")]
    stack_pointer: Option<String>,
}

impl Tuning {
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::new(self.level);
        (options.keep_names, options.keep_dwarf) = (self.keep_names, self.keep_names);
        options.strip = self.strip.clone();
        options.no_inline = self.no_inline.clone();
        options.skip_passes = self.no_pass.clone();
        options.stack_pointer = self.stack_pointer.clone();
        options.assume.traps_never_happen = self.traps_never_happen;
        options.assume.ignore_implicit_traps = self.ignore_implicit_traps;
        options.assume.fast_math = self.fast_math;
        options.pass_args = self.pass_arg.iter().map(|arg| expand(arg)).collect::<Result<_>>()?;
        if !self.rules.is_empty() {
            options.rules = Some(RuleSet::extended(read_rules(&self.rules)?)?.into());
        }
        options.assume.any_nan = self.any_nan;
        options.assume.zero_filled_memory = self.zero_filled_memory;
        options.assume.low_memory_unused = self.low_memory_unused;
        options.assume.silent_traps = self.silent_traps;
        options.assume.closed_world = self.closed_world;
        options.assume.private_frames = self.private_frames;
        let target = self.target.iter().map(|name| format!("--target={name}"));
        let enable = self.enable.iter().map(|name| format!("--enable-{name}"));
        let disable = self.disable.iter().map(|name| format!("--disable-{name}"));
        target.chain(enable).chain(disable).try_for_each(|flag| options.apply_flag(&flag))?;
        Ok(options)
    }
}

/// A pass's argument, with the content of the file in the place of a value `@FILE`.
pub fn expand(argument: &str) -> Result<String> {
    let Some((key, path)) = argument.split_once("@@").filter(|it| !it.0.contains('@')) else {
        return Ok(argument.to_owned());
    };
    let list = host::read_file(path.as_ref()).and_then(|bytes| std::io::read_to_string(&bytes[..]));
    let list = list.with_context(|| format!("cannot read {path}"))?;
    Ok(format!("{key}@{}", list.trim_start_matches('\u{feff}')))
}

/// What the analyses know, for the commands that print IR.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct Show {
    /// Add comments: what sccp finds, bits and ranges, dominators and loops, or what code can do
    #[arg(long = "show", value_name = "VIEW", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(View::NAMED.map(|it| it.1)).try_map(|it| it.parse::<View>()))]
    pub views: Vec<View>,
}

/// Ways to see what the passes do.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Looking inside")]
pub struct Probes {
    /// Print IR to standard error after each pass that changes it
    #[arg(long)]
    pub print_after_all: bool,
    /// Print only this function, given by name, export name or index
    #[arg(long, value_name = "NAME")]
    pub func: Option<String>,
    #[command(flatten)]
    pub show: Show,
    #[command(flatten)]
    pub remarks: crate::remarks::Args,
    /// Run the verifier after each pass, and check the back end's allocation of locals
    #[arg(long)]
    verify_each: bool,
    /// Stop optimizing after N steps, and name the last
    #[arg(long, value_name = "N")]
    pub bisect_limit: Option<u64>,
    /// Report the time and the rewrites of each pass
    #[arg(long)]
    pub time_passes: bool,
    /// Report the bytes that each pass saves as well, which is slower
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "text")]
    pub stats: Option<StatisticsFormat>,
}

impl Probes {
    /// Fails if `--show` has no IR to write its comments in.
    pub fn check_views(&self, output: Format) -> Result<()> {
        let prints_ir = output == Format::Ir || self.print_after_all;
        ensure!(
            self.show.views.is_empty() || prints_ir,
            "`--show` adds comments to IR, but none is printed"
        );
        Ok(())
    }

    pub fn apply(&self, options: &mut Options) -> Result<()> {
        options.remarks = self.remarks.filter(self.func.clone())?;
        options.verify_each = self.verify_each;
        options.bisect_limit = self.bisect_limit;
        options.time_passes = self.time_passes || self.stats.is_some();
        options.measure_passes = self.stats.is_some();
        Ok(())
    }

    /// Whether `--func` has something to pick from besides the output.
    pub fn go_by_function(&self) -> bool {
        self.print_after_all || self.remarks.are_wanted()
    }
}

/// Rewrites the spellings that clap cannot declare: a bare `-O`, `--enable-X` and `--disable-X`.
pub fn respell(args: impl IntoIterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    const TAKE_ANY_TEXT: [&str; 4] = ["--binaryen-args", "--irtool-args", "--wasm-opt", "-o"];
    let (mut rest_is_literal, mut next_is_value) = (false, false);
    args.into_iter().map(move |arg| {
        let takes_text = TAKE_ANY_TEXT.iter().any(|flag| arg == *flag);
        let is_value = std::mem::replace(&mut next_is_value, takes_text);
        rest_is_literal |= !is_value && (arg == "--" || arg == "wasm-opt");
        match arg.to_str().filter(|_| !rest_is_literal && !is_value) {
            Some("-O") => "-Os".into(),
            Some(flag) if let Some(name) = flag.strip_prefix("--enable-") => {
                format!("--enable={name}").into()
            }
            Some(flag) if let Some(name) = flag.strip_prefix("--disable-") => {
                format!("--disable={name}").into()
            }
            _ => arg,
        }
    })
}
