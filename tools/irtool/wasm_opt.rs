//! wasm-opt's command line, for `irtool wasm-opt` and for a link named `wasm-opt`.
//!
//! A flag is obeyed, or ignored because ignoring it leaves a correct module, or refused by name.
//! No flag is ignored unless it is listed here.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use irtool::internal::Format;
use irtool::ir::Features;
use irtool::{Level, Options};

use crate::opt::Job;
use crate::{source_map, writer};

/// The release of Binaryen whose flags are listed here. Build tools read it from `--version`.
const BINARYEN_VERSION: u32 = 132;

const HELP: &str = "\
irtool, taking the command line of Binaryen's wasm-opt

Usage: wasm-opt [FLAGS] INPUT -o OUTPUT

  -O -O0 -O1 -O2 -O3 -O4 -Os -Oz      The level; the last one counts
  -o, --output FILE                   Where to write, which may be INPUT
  -S, --emit-text                     Write WebAssembly text
  -g, --debuginfo                     Keep names
  --strip-debug --strip-producers --strip-target-features
  -ism FILE -osm FILE -osu URL        Source maps
  --mvp-features --disable-FEATURE    Lower what the output may not use
  --signext-lowering --llvm-memory-copy-fill-lowering --llvm-nontrapping-fptoint-lowering
  --traps-never-happen --fast-math --low-memory-unused --no-inline=PATTERN

--enable-FEATURE and the flags that only optimize are accepted. A flag that would change
behaviour, such as --asyncify, is an error. `irtool opt --help` has irtool's own flags.
";

/// Binaryen's passes that only optimize. Any of them asks for `-Os`, unless a level is given.
const OPTIMIZING: &str = "abstract-type-refining avoid-reinterprets cfp cfp-reftest \
    coalesce-locals coalesce-locals-learning code-folding code-pushing const-hoisting \
    constraint-analysis dae dae-optimizing dae2 dce dfo directize duplicate-function-elimination \
    duplicate-import-elimination global-refining gsi gsi-desc-cast gto gufa gufa-cast-all \
    gufa-optimizing heap-store-optimization heap2local inline-main inlining inlining-optimizing \
    licm local-cse local-subtyping memory-packing merge-blocks merge-locals \
    merge-similar-functions minimize-rec-groups monomorphize monomorphize-always once-reduction \
    optimize-added-constants optimize-added-constants-propagate optimize-casts optimize-for-js \
    optimize-instructions pick-load-signs precompute precompute-propagate \
    propagate-globals-globally remove-unused-brs remove-unused-module-elements \
    remove-unused-names remove-unused-nonfunction-module-elements remove-unused-types \
    reorder-functions reorder-globals reorder-locals reorder-types rereloop rse \
    signature-pruning signature-refining simplify-globals simplify-globals-optimizing \
    simplify-locals simplify-locals-nonesting simplify-locals-nostructure simplify-locals-notee \
    simplify-locals-notee-nostructure tuple-optimization type-merging type-refining \
    type-refining-gufa unsubtyping vacuum";

/// Flags that steer Binaryen's own machinery, or grant an assumption that we have no use for.
const IGNORED: &str = "converge c closed-world cw ignore-implicit-traps iit zero-filled-memory uim \
    inline-functions-with-loops ifwl detect-features no-validation n quiet q flatten ssa \
    ssa-nomerge untee roundtrip type-ssa type-finalizing type-unfinalizing post-emscripten \
    generate-global-effects discard-global-effects generate-stack-ir optimize-stack-ir \
    no-stack-ir strip-dwarf strip-toolchain-annotations propagate-debug-locs";

/// The same, but with a value.
const IGNORED_WITH_VALUE: &str = "pass-arg pa skip-pass sp partial-inlining-ifs pii \
    always-inline-max-function-size aimfs flexible-inline-max-function-size fimfs \
    one-caller-inline-max-function-size ocimfs inline-max-combined-binary-size imcbs \
    no-partial-inline";

/// Binaryen's features that irtool lacks. A module that uses one is refused when it is read.
const FOREIGN_FEATURES: &str = "strings stack-switching fp16 multibyte \
    acquire-release-atomics relaxed-atomics compact-imports typed-continuations \
    typed-function-references";

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// What Binaryen calls one of our features.
pub fn binaryen_feature(name: &str) -> &str {
    match name {
        "nontrapping-fptoint" => "nontrapping-float-to-int",
        "simd128" => "simd",
        "atomics" => "threads",
        "legacy-exceptions" => "exception-handling",
        "function-references" => "gc",
        name => name,
    }
}

/// Our features that go by Binaryen's `name`.
fn features_called(name: &str) -> Result<Features> {
    let named = Features::NAMED.iter().filter(|named| binaryen_feature(named.1) == name);
    let features = named.fold(Features::MVP, |all, named| all | named.0);
    ensure!(features != Features::MVP || lists(FOREIGN_FEATURES, name), "unknown feature `{name}`");
    Ok(features)
}

pub fn run(args: impl IntoIterator<Item = OsString>) -> Result<()> {
    let args: Vec<OsString> = args.into_iter().collect();
    if args.iter().any(|arg| arg == "--version") {
        let own = env!("CARGO_PKG_VERSION");
        return writer::print(format!("wasm-opt version {BINARYEN_VERSION} (irtool {own})\n"));
    }
    if args.iter().any(|arg| arg == "--help" || arg == "-h") {
        return writer::print(HELP);
    }
    parse(args)?.run()
}

/// The flags so far.
#[derive(Default)]
struct Flags {
    options: Options,
    maps: source_map::Args,
    output: Option<PathBuf>,
    emit_text: bool,
    level: Option<Level>,
    names_a_pass: bool,
    /// What `--mvp-features` and `--disable-*` have forbidden and no later flag has allowed again.
    /// Allowing a feature never adds it to the output: build tools pass it to get their input read.
    forbidden: Features,
    lowered: Features,
}

fn parse(args: Vec<OsString>) -> Result<Job> {
    let mut flags = Flags::default();
    let mut input = None;
    let mut args = args.into_iter();
    while let Some(arg) = args.next() {
        match arg.to_str().filter(|arg| arg.starts_with('-') && *arg != "-") {
            Some(flag) => flags.apply(flag, &mut args)?,
            None if input.is_none() => input = Some(PathBuf::from(arg)),
            None => bail!("wasm-opt takes one input, and {} is a second", arg.display()),
        }
    }
    let Flags { mut options, maps, output, emit_text, level, .. } = flags;
    options.level = level.unwrap_or(if flags.names_a_pass { Level::Os } else { Level::O0 });
    options.disable = flags.forbidden | flags.lowered;
    Ok(Job {
        input: input.context("no input file; the usage is `wasm-opt [FLAGS] INPUT -o OUTPUT`")?,
        output: output
            .or(emit_text.then(|| "-".into()))
            .context("no output file; give `-o FILE`")?,
        format: if emit_text { Format::Wat } else { Format::Wasm },
        options,
        maps,
        probes: Default::default(),
        quiet: true,
        verbose: false,
    })
}

impl Flags {
    fn apply(&mut self, flag: &str, rest: &mut impl Iterator<Item = OsString>) -> Result<()> {
        let (spelled, joined) = flag.split_once('=').map_or((flag, None), |(f, v)| (f, Some(v)));
        let mut value = || {
            let value = joined.map(OsString::from).or_else(|| rest.next());
            value.with_context(|| format!("`{spelled}` needs a value"))
        };
        let text = |value: OsString| value.to_string_lossy().into_owned();
        let options = &mut self.options;
        match spelled.trim_start_matches('-') {
            "o" | "output" => self.output = Some(value()?.into()),
            "S" | "emit-text" => self.emit_text = true,
            "g" | "debuginfo" => options.keep_names = true,
            "ism" | "input-source-map" => self.maps.input_source_map = Some(value()?.into()),
            "osm" | "output-source-map" => self.maps.output_source_map = Some(value()?.into()),
            "osu" | "output-source-map-url" => {
                self.maps.output_source_map_url = Some(text(value()?))
            }
            "strip" | "strip-debug" => options.strip.push("name".into()),
            "strip-producers" => options.strip.push("producers".into()),
            "strip-target-features" => options.strip.push("target_features".into()),
            "tnh" | "traps-never-happen" => options.assume.traps_never_happen = true,
            "ffm" | "fast-math" => options.assume.fast_math = true,
            "lmu" | "low-memory-unused" => options.assume.low_memory_unused = true,
            "no-inline" | "no-full-inline" => options.no_inline.push(text(value()?)),
            "ol" | "optimize-level" => {
                let level = text(value()?).parse()?;
                self.level =
                    self.level.filter(|l| matches!(l, Level::Os | Level::Oz)).or(Some(level));
            }
            "s" | "shrink-level" => match text(value()?).as_str() {
                "0" => {}
                "1" => self.level = Some(Level::Os),
                "2" => self.level = Some(Level::Oz),
                other => bail!("`{spelled}` takes 0, 1 or 2, not `{other}`"),
            },
            "mvp" | "mvp-features" => self.forbidden = Features::ALL,
            "all" | "all-features" => self.forbidden = Features::MVP,
            "signext-lowering" => self.lowered |= Features::SIGN_EXTENSION,
            "llvm-nontrapping-fptoint-lowering" => {
                self.lowered |= Features::SATURATING_FLOAT_TO_INT
            }
            "llvm-memory-copy-fill-lowering" => self.lowered |= Features::BULK_MEMORY,
            name if let Some(level) = name.strip_prefix('O') => self.level = Some(level.parse()?),
            name if let Some(feature) = name.strip_prefix("enable-") => {
                self.forbidden = self.forbidden.without(features_called(feature)?);
            }
            name if let Some(feature) = name.strip_prefix("disable-") => {
                self.forbidden |= features_called(feature)?;
            }
            name if lists(OPTIMIZING, name) => self.names_a_pass = true,
            name if lists(IGNORED, name) => {}
            name if lists(IGNORED_WITH_VALUE, name) => drop(value()?),
            _ => bail!(
                "this wasm-opt is irtool, which lacks `{spelled}`; use Binaryen's for this step"
            ),
        }
        Ok(())
    }
}
