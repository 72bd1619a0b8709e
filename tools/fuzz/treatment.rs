//! What is done to a module: a level or passes in a random order, a target, and assumptions.

use std::fmt;

use irtool::internal::{OPTIMIZATIONS, Random, all_passes, all_transformations};
use irtool::ir::Features;
use irtool::{Error, Level, Options, Output, Pass, Pipeline};

use crate::generate::{Generator, Terms};

#[derive(Clone)]
pub struct Treatment {
    pub level: Level,
    /// More flags, as the command line spells them.
    pub flags: Vec<String>,
    /// The passes to run in place of the level's.
    pub passes: Option<Vec<Pass>>,
    pub verify_each: bool,
    /// Prints the IR and parses it again before optimizing.
    pub through_text: bool,
}

/// The features that irtool can take out of a module that uses them.
const LOWERED: [Features; 4] = [
    Features::MULTI_VALUE,
    Features::SIGN_EXTENSION,
    Features::SATURATING_FLOAT_TO_INT,
    Features::BULK_MEMORY_OPT,
];

fn lowers(pass: &Pass) -> bool {
    OPTIMIZATIONS.iter().all(|optimization| optimization.name != pass.name)
}

fn transforms(pass: &Pass) -> bool {
    all_transformations().any(|transformation| transformation.name == pass.name)
}

/// Flags that ask for a transformation. The lists change what is optimized first, but leave every
/// call that may unwind instrumented.
fn transformation(random: &mut Random, generator: Generator) -> Vec<String> {
    let others =
        ["fpcast-emu", "lower-intrinsics", "post-emscripten", "minify-imports-and-exports"];
    let arguments = ["asserts", "imports@env.*", "addlist@f1,main0", "onlylist@*"];
    let pass = match (generator, random.below(16)) {
        (Generator::Smith, 0 | 1) => "lower-memory64",
        (Generator::Legacy, 0) => "translate-exceptions",
        (Generator::Program | Generator::Legacy, 1) => random.pick(&others),
        (Generator::Program | Generator::Legacy, 2 | 3) => {
            let chosen = arguments.iter().filter(|_| random.one_in(6));
            let chosen = chosen.map(|argument| format!("--pass-arg=asyncify-{argument}"));
            return chosen.chain(["--pass=asyncify".into()]).collect();
        }
        _ => return Vec::new(),
    };
    vec![format!("--pass={pass}")]
}

impl Treatment {
    pub fn choose(random: &mut Random, generator: Generator) -> Treatment {
        use Level::*;
        let level = random.pick(&[O0, O1, O2, O3, O3, Os, Os, Oz, Oz, Od, Od]);
        let may_lower = random.one_in(4);
        let is_eligible = |pass: &Pass| (may_lower || !lowers(pass)) && !transforms(pass);
        let all = Vec::from_iter(all_passes().copied().filter(is_eligible));
        let passes = random
            .one_in(3)
            .then(|| (0..1 + random.below(12)).map(|_| random.pick(&all)).collect());

        let disable = |feature: Features| feature.names().map(|name| format!("--disable-{name}"));
        let (any, name) = random.pick(Features::NAMED);
        let mut flags: Vec<String> =
            match random.below(if generator == Generator::Classes { 240 } else { 24 }) {
                0 | 1 => vec![format!("--target=wasm{}", random.pick(&[1, 1, 2, 3]))],
                2 | 3 => disable(Features::MULTI_VALUE).collect(),
                4 | 5 => {
                    LOWERED.into_iter().filter(|_| random.one_in(2)).flat_map(disable).collect()
                }
                6 => disable(any).collect(),
                7 => vec![format!("--enable-{name}")],
                _ => Vec::new(),
            };
        for (flag, rarity, can_be_met) in [
            ("--traps-never-happen", 8, true),
            ("--ignore-implicit-traps", 12, true),
            ("--silent-traps", 12, true),
            ("--private-frames", 6, generator.follows_terms()),
            ("--any-nan", 24, generator.follows_terms()),
            ("--zero-filled-memory", 4, true),
            ("--closed-world", 4, generator.follows_terms()),
            ("--closed-world", 1, generator == Generator::Classes),
            ("--fast-math", 16, generator.follows_terms()),
            ("--low-memory-unused", 16, generator.follows_terms()),
        ] {
            flags.extend((can_be_met && random.one_in(rarity)).then(|| flag.to_owned()));
        }
        if passes.is_none() {
            flags.extend(transformation(random, generator));
        }
        let (verify_each, through_text) = (random.one_in(4), random.one_in(16));
        Treatment { level, flags, passes, verify_each, through_text }
    }

    pub fn options(&self) -> Options {
        let mut options = Options::new(self.level);
        options.verify_each = self.verify_each;
        for flag in &self.flags {
            options.apply_flag(flag).expect("the fuzzer spells flags right");
        }
        options
    }

    /// Whether this takes features away, so that irtool may refuse a module or give it frames.
    pub fn restricts(&self) -> bool {
        let options = self.options();
        options.target.is_some()
            || options.disable != Features::MVP
            || !options.transformations.is_empty()
            || self.passes.iter().flatten().any(lowers)
    }

    pub fn asks_for(&self, transformation: &str) -> bool {
        self.options().transformations.iter().any(|name| name == transformation)
    }

    /// Whether the output may go on where the input traps.
    pub fn removes_traps(&self) -> bool {
        let assume = self.options().assume;
        assume.traps_never_happen
            || assume.ignore_implicit_traps
            || self.asks_for("fpcast-emu")
            || self.asks_for("lower-memory64")
    }

    /// Most modules fit the target, and some test how it refuses.
    pub fn terms(&self, random: &mut Random) -> Terms {
        let options = self.options();
        let kept = options.target.unwrap_or(Features::ALL).without(options.disable);
        let fitting = LOWERED.into_iter().fold(kept, Features::union);
        let features = if random.one_in(8) { Features::ALL } else { fitting };
        let references = Features::GC | Features::FUNCTION_REFERENCES;
        let features = match () {
            // The host could not call what is left in its table.
            _ if self.asks_for("fpcast-emu") => {
                features.without(references | Features::REFERENCE_TYPES | Features::SIMD)
            }
            _ if self.asks_for("asyncify") && !random.one_in(8) => features.without(references),
            _ => features,
        };
        let mut later_passes = self.passes.iter().flatten().skip(1);
        Terms {
            features,
            assume: options.assume,
            has_stack: self.restricts() || options.assume.private_frames || random.one_in(20),
            presets_stack: later_passes.any(|pass| pass.name == "ret-demotion"),
            lowers_atomics: matches!(self.level, Level::O1 | Level::O2 | Level::O3 | Level::Os)
                && self.passes.is_none()
                && !self.restricts(),
            unwinds: self.asks_for("asyncify"),
        }
    }

    /// Takes the steps one by one, since `irtool::optimize` hands back the input where that is smaller.
    pub fn apply(&self, input: &[u8]) -> Result<Output, Error> {
        self.apply_with(&self.options(), input)
    }

    pub fn apply_with(&self, options: &Options, input: &[u8]) -> Result<Output, Error> {
        let mut pipeline = Pipeline::new(options);
        let mut module = pipeline.read(input)?;
        if self.through_text {
            module = pipeline.read(irtool::print_ir(&module).as_bytes())?;
        }
        match &self.passes {
            Some(passes) => pipeline.run_passes(&mut module, passes)?,
            None => pipeline.optimize(&mut module)?,
        }
        pipeline.write(module)
    }
}

impl fmt::Display for Treatment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.level)?;
        let mut flags = self.flags.iter().filter(|flag| !flag.starts_with("--no-pass="));
        flags.try_for_each(|flag| write!(f, " {flag}"))?;
        let skipped = self.options().skip_passes;
        let names = |passes: &[Pass]| {
            let kept = passes.iter().map(|pass| pass.name);
            Vec::from_iter(kept.filter(|name| !skipped.iter().any(|skip| skip == name))).join(",")
        };
        match &self.passes {
            Some(passes) => write!(f, " pass={}", names(passes))?,
            None if !skipped.is_empty() => {
                write!(f, " with only [{}]", names(&Vec::from_iter(all_passes().copied())))?
            }
            None => {}
        }
        f.write_str(if self.through_text { ", printed and parsed first" } else { "" })
    }
}
