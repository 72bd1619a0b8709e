//! What is done to a module: a level, or passes in a random order.

use std::fmt;

use irtool::internal::Random;
use irtool::{Error, Level, Options, Pass, Pipeline, find_pass};

#[derive(Clone)]
pub struct Treatment {
    pub options: Options,
    /// The passes to run in place of the level's.
    pub passes: Option<Vec<Pass>>,
    /// Prints the IR and parses it again before optimizing.
    pub through_text: bool,
    /// Runs the [`LOWERINGS`] before optimizing.
    pub lowers: bool,
}

/// The target passes that change neither a module's interface nor what it leaves in memory.
const LOWERINGS: [&str; 3] =
    ["lower-sign-ext", "lower-nontrapping-fptoint", "lower-bulk-memory-opt"];

/// Every pass but those that lower for a target.
pub fn transparent_passes() -> Vec<Pass> {
    irtool::internal::OPTIMIZATIONS.to_vec()
}

impl Treatment {
    pub fn choose(random: &mut Random) -> Treatment {
        use Level::*;
        let mut options = Options::new(random.pick(&[O0, O1, O2, O3, O3, Os, Os, Oz, Oz, Oz]));
        options.verify_each = random.one_in(4);
        let all = transparent_passes();
        let passes = random
            .one_in(3)
            .then(|| (0..1 + random.below(12)).map(|_| random.pick(&all)).collect());
        Treatment { options, passes, through_text: random.one_in(16), lowers: random.one_in(8) }
    }

    /// Takes the steps one by one, since `irtool::optimize` hands back the input where that is smaller.
    pub fn apply(&self, input: &[u8]) -> Result<Vec<u8>, Error> {
        let mut pipeline = Pipeline::new(&self.options);
        let mut module = pipeline.read(input)?;
        if self.through_text {
            module = pipeline.read(irtool::print_ir(&module).as_bytes())?;
        }
        if self.lowers {
            for name in LOWERINGS {
                pipeline.run_passes(&mut module, &[find_pass(name)?])?;
            }
        }
        match &self.passes {
            Some(passes) => pipeline.run_passes(&mut module, passes)?,
            None => pipeline.optimize(&mut module)?,
        }
        Ok(pipeline.write(module)?.bytes)
    }
}

impl fmt::Display for Treatment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.options.level)?;
        let skipped = &self.options.skip_passes;
        let names = |passes: &[Pass]| {
            let kept = passes
                .iter()
                .map(|pass| pass.name)
                .filter(|name| !skipped.iter().any(|skip| skip == name));
            kept.collect::<Vec<_>>().join(",")
        };
        match &self.passes {
            Some(passes) => write!(f, " pass={}", names(passes))?,
            None if !skipped.is_empty() => {
                write!(f, " with only [{}]", names(&transparent_passes()))?
            }
            None => {}
        }
        if self.lowers {
            write!(f, ", after {}", LOWERINGS.join(","))?;
        }
        f.write_str(if self.through_text { ", printed and parsed first" } else { "" })
    }
}
