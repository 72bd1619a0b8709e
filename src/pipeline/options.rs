//! The choices that a user makes for a run.

use std::fmt;
use std::sync::Arc;

use crate::ir::{Features, FuncId, Function, Module};
use crate::passes::function::peephole::RuleSet;
use crate::passes::{Arguments, Assumptions, Goal, RemarkFilter, Remarks, Settings};
use crate::text::nearest;
use crate::{Error, ErrorKind};

/// How hard to optimize, and for what.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Through SSA and back, with no passes.
    O0,
    /// Function passes only.
    O1,
    /// Fast code.
    O2,
    /// The fastest code.
    O3,
    /// The smallest code that runs no slower.
    #[default]
    Os,
    /// The smallest code.
    Oz,
    /// The smallest download: the module that gzip and Brotli make smallest.
    Od,
}

impl Level {
    /// Each level, with what follows `-O` to choose it.
    pub(crate) const NAMED: [(Level, &str); 7] = [
        (Level::O0, "0"),
        (Level::O1, "1"),
        (Level::O2, "2"),
        (Level::O3, "3"),
        (Level::Os, "s"),
        (Level::Oz, "z"),
        (Level::Od, "d"),
    ];
}

/// Parses what follows `-O`. Nothing at all is `s`, and `4` is `3`.
impl std::str::FromStr for Level {
    type Err = Error;
    fn from_str(text: &str) -> Result<Level, Error> {
        match (text, Level::NAMED.iter().find(|named| named.1 == text)) {
            (_, Some(named)) => Ok(named.0),
            ("", _) => Ok(Level::Os),
            ("4", _) => Ok(Level::O3),
            _ => Err(usage(format!("unknown level `-O{text}`; use 0, 1, 2, 3, s, z or d"))),
        }
    }
}

/// Writes the flag, such as `-Oz`.
impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "-O{}", Level::NAMED[*self as usize].1)
    }
}

/// How to optimize. The default is `-Os`, with no assumptions and no change of features.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Which passes run, and what they aim for.
    pub level: Level,
    /// What the passes may assume.
    pub assume: Assumptions,
    /// Patterns, with `*` as a wildcard, for the names of functions that are never inlined.
    pub no_inline: Vec<String>,
    /// Passes that the level leaves out.
    pub skip_passes: Vec<String>,
    /// Transformations to make besides the level's passes, such as `asyncify`. Each has its own
    /// place among them, whatever the order here.
    pub transformations: Vec<String>,
    /// Arguments of passes, each `KEY` or `KEY@VALUE`.
    pub pass_args: Vec<String>,
    /// Keeps the `name` section.
    pub keep_names: bool,
    /// Rewrites DWARF to describe the output. With `keep_names` this is `-g`, which also keeps the
    /// names of locals. The code is the same either way.
    pub keep_dwarf: bool,
    /// The names of custom sections to leave out. With `.debug_info` goes all of DWARF.
    pub strip: Vec<String>,
    /// The features that the output may use, in place of those of the input.
    pub target: Option<Features>,
    /// Features to add to the target's.
    pub enable: Features,
    /// Features to take from the target's. Their uses are lowered, or are an error.
    pub disable: Features,
    /// The name or index of the shadow stack's global, where it is not `__stack_pointer`.
    pub stack_pointer: Option<String>,
    /// Fills [`Output::positions`](super::Output::positions).
    pub track_positions: bool,
    /// Runs the verifier after every pass, and the back end's checker.
    pub verify_each: bool,
    /// The peephole rules, if they are not just the built-in ones.
    #[doc(hidden)]
    pub rules: Option<Arc<RuleSet>>,
    /// Why no lowering may change the type of an export, if none may.
    #[doc(hidden)]
    pub fixed_exports: Option<&'static str>,
    /// Stops optimizing after this many steps: a module pass, or a function pass on one function.
    #[doc(hidden)]
    pub bisect_limit: Option<u64>,
    /// Times each pass on each function.
    #[doc(hidden)]
    pub time_passes: bool,
    /// Counts the bytes that each pass saves, which takes a lowering after every change.
    #[doc(hidden)]
    pub measure_passes: bool,
    /// Fills `Output::remarks`.
    #[doc(hidden)]
    pub remarks: Option<RemarkFilter>,
    #[doc(hidden)]
    pub observer: Option<Arc<dyn Observer>>,
}

/// Watches a run. Calls about functions come from many threads.
pub trait Observer: fmt::Debug + Send + Sync {
    /// A run of this many passes begins.
    fn planned(&self, _passes: usize) {}
    /// A stage, a module pass or a series of function passes begins.
    fn started(&self, _name: &str) {}
    /// This much more work is done, where a pass over the whole module is 1.
    fn advanced(&self, _passes: f64) {}
    /// A function pass has changed a function.
    fn changed_function(&self, _pass: &str, _module: &Module, _id: FuncId, _func: &Function) {}
    /// A module pass has changed the module.
    fn changed_module(&self, _pass: &str, _module: &Module) {}
}

impl Options {
    /// The default options at a level.
    pub fn new(level: Level) -> Options {
        Options { level, ..Options::default() }
    }

    /// Applies a flag that steers the passes, spelled as on the command line with any value after
    /// `=`: a level, an assumption, `--no-inline`, `--no-pass`, or one about the target.
    #[doc(hidden)]
    pub fn apply_flag(&mut self, flag: &str) -> Result<(), Error> {
        match flag.split_once('=').unwrap_or((flag, "")) {
            ("--traps-never-happen", "") => self.assume.traps_never_happen = true,
            ("--ignore-implicit-traps", "") => self.assume.ignore_implicit_traps = true,
            ("--fast-math", "") => self.assume.fast_math = true,
            ("--any-nan", "") => self.assume.any_nan = true,
            ("--zero-filled-memory", "") => self.assume.zero_filled_memory = true,
            ("--low-memory-unused", "") => self.assume.low_memory_unused = true,
            ("--closed-world", "") => self.assume.closed_world = true,
            ("--silent-traps", "") => self.assume.silent_traps = true,
            ("--private-frames", "") => self.assume.private_frames = true,
            ("--no-inline", pattern) => self.no_inline.push(pattern.to_owned()),
            ("--no-pass", name) => self.skip_passes.push(name.to_owned()),
            ("-g", "") => (self.keep_names, self.keep_dwarf) = (true, true),
            ("--strip", section) => self.strip.push(section.to_owned()),
            ("--asyncify", "") => self.transformations.push("asyncify".into()),
            ("--pass", names) => self.transformations.extend(names.split(',').map(Into::into)),
            ("--pass-arg", argument) => self.pass_args.push(argument.to_owned()),
            ("--stack-pointer", global) => self.stack_pointer = Some(global.to_owned()),
            ("--target", name) => self.target = Some(target_named(name)?),
            _ if let Some(level) = flag.strip_prefix("-O") => self.level = level.parse()?,
            _ if let Some(name) = flag.strip_prefix("--enable-") => {
                let features = feature_named(name)?.with_prerequisites();
                self.enable |= features;
                self.disable = self.disable.without(features);
            }
            _ if let Some(name) = flag.strip_prefix("--disable-") => {
                self.disable |= feature_named(name)?;
            }
            _ => return Err(usage(format!("unknown flag `{flag}`"))),
        }
        Ok(())
    }

    /// The features that the output may use, given those of the input.
    pub(super) fn features(&self, input: Features) -> Features {
        let asked =
            (self.target.unwrap_or(input) | self.enable.with_prerequisites()).without(self.disable);
        // Descriptors change the types of existing operators, so they cannot be added afterwards.
        asked.without(Features::CUSTOM_DESCRIPTORS.without(input))
    }

    pub(super) fn settings(&self) -> Settings {
        let goal = match self.level {
            Level::O2 | Level::O3 => Goal::Speed,
            Level::O0 | Level::O1 | Level::Os => Goal::Size,
            Level::Oz => Goal::MinSize,
            Level::Od => Goal::Download,
        };
        let args = Arguments(self.pass_args.clone());
        let (no_inline, keep_names) = (self.no_inline.clone(), self.keeps_all_names());
        let remarks = Remarks::new(self.remarks.clone());
        Settings {
            remarks,
            goal,
            assume: self.assume,
            no_inline,
            args,
            rules: self.rules.clone(),
            keep_names,
        }
    }

    /// Whether locals are named too, and new functions after their source.
    pub(super) fn keeps_all_names(&self) -> bool {
        self.keep_names && self.keep_dwarf && !self.strips("name")
    }

    pub(super) fn strips(&self, section: &str) -> bool {
        self.strip.iter().any(|name| name == section)
    }

    pub(super) fn observe(&self, tell: impl FnOnce(&dyn Observer)) {
        if let Some(observer) = &self.observer {
            tell(observer.as_ref());
        }
    }
}

fn usage(message: String) -> Error {
    Error::new(ErrorKind::Usage, message)
}

fn feature_named(name: &str) -> Result<Features, Error> {
    Features::from_name(name).ok_or_else(|| {
        let help = match nearest(name, Features::ALL.names()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => {
                format!("the features are {}", Vec::from_iter(Features::ALL.names()).join(", "))
            }
        };
        usage(format!("unknown feature `{name}`")).with_help(help)
    })
}

/// The features of an edition of the standard.
fn target_named(name: &str) -> Result<Features, Error> {
    let edition = match name {
        "wasm1" => wasmparser::WasmFeatures::WASM1,
        "wasm2" => wasmparser::WasmFeatures::WASM2,
        // wasmparser counts threads in, but the standard does not.
        "wasm3" => wasmparser::WasmFeatures::WASM3 - wasmparser::WasmFeatures::THREADS,
        _ => return Err(usage(format!("unknown target `{name}`; use wasm1, wasm2 or wasm3"))),
    };
    let features = Features::NAMED.iter().map(|named| named.0);
    let included = features.filter(|feature| edition.contains(feature.for_validator()));
    Ok(included.fold(Features::MVP, Features::union))
}
