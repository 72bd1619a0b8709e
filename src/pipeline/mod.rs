//! From input bytes to output bytes: which passes run, on which threads, and what is reported.

pub mod component;
mod customs;
mod debug;
mod input;
mod levels;
mod options;
mod output;

mod registry;
mod request;
mod runner;
mod sections;
mod statistics;
#[cfg(test)]
mod tests;
mod transformations;
mod wat;

use web_time::Instant;

pub use crate::panics::catch as catch_panic;
pub use input::Format;
pub use levels::expanded as schedule;
pub use options::{Level, Observer, Options};
#[cfg(test)]
pub(crate) use output::keep_input;
pub use registry::{OPTIMIZATIONS, all_passes, find_pass};
pub use request::{Item, Request};
use sections::download_size;
pub use sections::{keeping_customs, sections, size_without_customs};
pub use statistics::{PassStatistics, Statistics};
pub use transformations::all_transformations;

use self::levels::Step;
use self::output::Overflow;
use crate::analysis::{VerifyError, features::uses_sharing, verify_module};
use crate::ir::{Export, Features, FuncId, Module, Space};
use crate::passes::module::{lower_slots::find_pointer, retarget::retarget};
use crate::passes::{Arguments, ModuleContext, Pass, Remark, Renaming, Settings};
use crate::{Error, ErrorKind, Location, Warning, panics};

/// The result of [`optimize`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// The validated binary.
    pub bytes: Vec<u8>,
    /// What the user should know, such as debug information that was dropped.
    pub warnings: Vec<Warning>,
    /// With [`Options::track_positions`]: pairs of an instruction's offset in `bytes` and the offset
    /// in the input that it came from, in ascending order.
    pub positions: Vec<(u32, u32)>,
    /// The imports and exports that got short names, which the host must then use.
    pub renamed: Vec<Renaming>,
    /// What passes were asked to explain, a line each.
    pub notes: Vec<String>,
    /// The features that `bytes` may use.
    #[doc(hidden)]
    pub features: Features,
    #[doc(hidden)]
    pub remarks: Vec<Remark>,
    #[doc(hidden)]
    pub statistics: Statistics,
}

impl Output {
    /// The offsets in the input that warnings and remarks point at.
    fn sources(&mut self) -> impl Iterator<Item = &mut Option<u32>> {
        let remarks = self.remarks.iter_mut().map(|remark| &mut remark.source);
        self.warnings.iter_mut().map(|warning| &mut warning.source).chain(remarks)
    }
}

/// Optimizes a module or a component, given as binary, as WebAssembly text or as textual IR.
///
/// Functions are optimized in parallel on the current `rayon` pool. The output does not depend on
/// the number of threads.
pub fn optimize(input: &[u8], options: &Options) -> Result<Output, Error> {
    match Format::of(input)? {
        Format::Wasm if wasmparser::Parser::is_component(input) => {
            component::optimize(input, options)
        }
        Format::Wasm => optimize_module(input, options),
        Format::Wat => {
            let assembled = wat::assemble(input)?;
            let mut output =
                optimize(&assembled.binary, options).map_err(|e| assembled.locate_error(e))?;
            assembled.locate(output.sources());
            Ok(output)
        }
        Format::Ir => optimize_module(input, options),
    }
}

/// A module or a component in any format, as a binary that is known to be valid.
pub fn checked_binary(input: &[u8]) -> Result<Vec<u8>, Error> {
    component::with_binary(input, |binary| {
        component::read_each(binary, |_, _| Ok(())).map(|_| binary.to_vec())
    })
}

/// Optimizes a core module, given as binary or as IR.
///
/// Sharing values lengthens live ranges, and inlining adds them up, so a giant function can come out
/// past an engine's limit. That is too rare to guard against beforehand: the run starts again, first
/// with no function passes on the functions at fault, and then with no passes at all.
fn optimize_module(input: &[u8], options: &Options) -> Result<Output, Error> {
    let first = attempt(input, options, Vec::new())?;
    let Err(Overflow { functions, .. }) = first else { return Ok(first?) };
    let second = if functions.is_empty() { None } else { attempt(input, options, functions)?.ok() };
    let mut output = match second {
        Some(output) => output,
        None => attempt(input, &Options { level: Level::O0, ..options.clone() }, Vec::new())??,
    };
    output
        .warnings
        .push(Warning::new("some code was optimized less, to stay within engine limits"));
    Ok(output)
}

/// One run, which leaves the `spared` functions to the back end. The levels that promise small code
/// never make a binary larger, by their own measure.
fn attempt(
    input: &[u8],
    options: &Options,
    spared: Vec<u32>,
) -> Result<Result<Output, Overflow>, Error> {
    let mut pipeline = Pipeline { spared, ..Pipeline::new(options) };
    let mut module = pipeline.read(input)?;
    pipeline.is_just_lifted = pipeline.format != Format::Ir;
    let may_keep_input = pipeline.format == Format::Wasm
        && options.bisect_limit.is_none()
        && matches!(options.level, Level::Os | Level::Oz | Level::Od);
    module.funcs.iter_mut().for_each(|(id, func)| func.input_index = Some(id.as_u32()));
    pipeline.optimize(&mut module)?;
    let permitted = options.features(Features::ALL);
    let weigh = if options.level == Level::Od { download_size } else { size_without_customs };
    let may_keep_input = may_keep_input && !pipeline.is_transformed;
    let mut result = pipeline.encode(module)?;
    if let Ok(output) = &mut result
        && may_keep_input
        && weigh(&output.bytes) > weigh(input)
        && output::validate(input, permitted).is_ok()
        && crate::limits::excesses(input).is_empty()
    {
        output::keep_input(input, output, options);
        output::validate(&output.bytes, permitted)?;
    }
    Ok(result)
}

/// The steps of [`optimize`] one at a time, for those who build or inspect the IR in between.
pub struct Pipeline<'a> {
    options: &'a Options,
    settings: Settings,
    /// What [`Function::source`](crate::ir::Function::source) counts bytes in.
    format: Format,
    assembled: Option<wat::Assembled>,
    /// The input's DWARF, if it is to be rewritten.
    dwarf: Option<crate::dwarf::Input>,
    is_prepared: bool,
    /// Whether no caller has had the module since, so that it needs no tidying.
    is_just_lifted: bool,
    /// Whether a transformation has made the module differ from its input in what it does or needs.
    is_transformed: bool,
    /// The functions that no function pass may touch, by their indices in the input.
    spared: Vec<u32>,
    warnings: Vec<Warning>,
    renamed: Vec<Renaming>,
    notes: Vec<String>,
    statistics: Statistics,
}

impl<'a> Pipeline<'a> {
    /// A pipeline for one module.
    pub fn new(options: &'a Options) -> Pipeline<'a> {
        Pipeline {
            options,
            settings: options.settings(),
            format: Format::Ir,
            assembled: None,
            dwarf: None,
            is_prepared: false,
            is_just_lifted: false,
            is_transformed: false,
            renamed: Vec::new(),
            notes: Vec::new(),
            spared: Vec::new(),
            warnings: Vec::new(),
            statistics: Statistics::default(),
        }
    }

    /// Reads and checks a core module in any of the three formats.
    pub fn read(&mut self, input: &[u8]) -> Result<Module, Error> {
        (self.format, self.dwarf) = (Format::of(input)?, None);
        match self.format {
            Format::Wasm => self.lift(input),
            Format::Wat => {
                let assembled = wat::assemble(input)?;
                let module = self.lift(&assembled.binary).map_err(|e| assembled.locate_error(e));
                self.assembled = Some(assembled);
                module
            }
            Format::Ir => {
                let module = self.stage("parse", |_| input::parse_ir(input))?;
                self.stage("verify", |this| this.verify(&module))?;
                Ok(module)
            }
        }
    }

    fn lift(&mut self, binary: &[u8]) -> Result<Module, Error> {
        if wasmparser::Parser::is_component(binary) {
            let error = Error::new(ErrorKind::Unsupported, "a component has no IR of its own");
            return Err(error.with_help("`irtool opt` optimizes the core modules inside it"));
        }
        let module = self.stage("lift", |this| this.lift_for_debugging(binary))?;
        // Valid wasm reads no local unset, so only the budget can have left a variable.
        let unpromoted = module.bodies().filter(|(_, func)| !func.vars.is_empty());
        self.statistics.note_budget_hits("lift", unpromoted.count());
        if self.options.verify_each {
            verify_module(&module).map_err(|fault| broken_by("lift", &module, &fault))?;
        }
        Ok(module)
    }

    /// Checks the invariants of IR that was built or edited by hand.
    pub fn verify(&self, module: &Module) -> Result<(), Error> {
        verify_module(module).map_err(|fault| {
            let mut error = Error::new(ErrorKind::Invalid, &fault.message);
            error.location = fault.source.map(|offset| match (self.format, offset as usize) {
                (Format::Ir, start) => Location::Text { start, end: start },
                (_, offset) => Location::Binary(offset),
            });
            if let (None, Some(func)) = (error.location, fault.func) {
                error.message += &format!(", in function `{}`", module.func_label(func));
            }
            error
        })
    }

    /// Runs the passes of [`Options::level`], and [`Options::transformations`].
    pub fn optimize(&mut self, module: &mut Module) -> Result<(), Error> {
        self.optimize_at(self.options.level, module)
    }

    fn optimize_at(&mut self, level: Level, module: &mut Module) -> Result<(), Error> {
        let skipped = self.options.skip_passes.iter().map(|name| find_pass(name));
        let skipped = skipped.collect::<Result<Vec<_>, _>>()?;
        let is_sharing = uses_sharing(module);
        let is_wanted = |pass: &Pass| {
            skipped.iter().all(|it| it.name != pass.name)
                && (!is_sharing || levels::handles_sharing(pass))
        };
        let clean_up: Vec<Pass> = levels::CLEAN_UP.iter().copied().filter(is_wanted).collect();
        let mut steps = levels::schedule(level, module.features);
        // Lifting leaves only the variables that are beyond the budget.
        if self.format == Format::Ir && !steps.is_empty() {
            steps.insert(0, Step::Run(crate::passes::function::promote::PASS));
        }
        if self.options.assume.closes(module) {
            levels::close_world(level, &mut steps);
        }
        steps.retain(|step| !matches!(step, Step::Run(pass) if !is_wanted(pass)));
        self.prepare(module)?;
        let steps = self.with_transformations(module, steps);
        self.run(module, &steps, Some(&clean_up))?;
        self.check_added_features(module)?;
        // A pass that runs again, or on an inlined copy, sees the same thing, if under another operator.
        let mut seen = rustc_hash::FxHashSet::default();
        self.warnings
            .retain(|warning| seen.insert(warning.source.ok_or_else(|| warning.message.clone())));
        Ok(())
    }

    /// Runs exactly these passes, in order.
    pub fn run_passes(&mut self, module: &mut Module, passes: &[Pass]) -> Result<(), Error> {
        let is_built_in = |pass: &&Pass| all_passes().any(|own| own.name == pass.name);
        let unfit = passes.iter().filter(is_built_in).find(|pass| !levels::handles_sharing(pass));
        if let Some(pass) = unfit.filter(|_| uses_sharing(module)) {
            let message =
                format!("`{}` cannot run on a module that uses `shared-everything`", pass.name);
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.prepare(module)?;
        self.run(module, &Vec::from_iter(passes.iter().copied().map(Step::Run)), None)
    }

    /// Fits the module to the target, once and before any other pass.
    fn prepare(&mut self, module: &mut Module) -> Result<(), Error> {
        if std::mem::replace(&mut self.is_prepared, true) {
            return Ok(());
        }
        if self.options.remarks.is_some() {
            module.funcs.iter_mut().for_each(|(id, func)| func.input_index = Some(id.as_u32()));
        }
        self.options.pass_args.iter().try_for_each(|argument| Arguments::check(argument))?;
        if let Some(name) = &self.options.stack_pointer {
            module.stack_pointer = Some(input::find_global(module, name)?);
        }
        self.transform_for_target(module)?;
        let options = self.options;
        if let (true, Err(error)) = (options.assume.private_frames, find_pointer(module)) {
            let help = error.help.map(|help| format!("; {help}")).unwrap_or_default();
            let message = format!("`--private-frames` does nothing, since {}{help}", error.message);
            self.warnings.push(Warning::new(message));
        }
        if options.features(module.features) == module.features {
            return Ok(());
        }
        check_exports(module, options)?;
        self.tidy(module)?;
        let run = |module: &mut Module, cx: &mut ModuleContext<'_>| {
            retarget(module, |own| options.features(own), cx)
        };
        self.apply_module_pass(module, "retarget", &run, false, &[])
    }

    /// The warnings so far.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Ends a run that writes no binary.
    #[doc(hidden)]
    pub fn finish(self) -> Output {
        let remarks = self.take_remarks();
        let Pipeline { warnings, renamed, notes, statistics, assembled, .. } = self;
        let mut output =
            Output { warnings, renamed, notes, remarks, statistics, ..Output::default() };
        assembled.iter().for_each(|assembled| assembled.locate(output.sources()));
        output
    }

    pub(crate) fn take_remarks(&self) -> Vec<Remark> {
        self.settings.remarks.take()
    }

    /// Runs a step that is not a pass: timed, announced, and with a panic turned into an error.
    fn stage<T>(
        &mut self,
        name: &'static str,
        step: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.options.observe(|observer| observer.started(name));
        let start = Instant::now();
        let result = panics::catch(|| format!("`{name}`"), || step(self));
        self.statistics.add(PassStatistics { time: start.elapsed(), ..PassStatistics::new(name) });
        result?
    }
}

/// Fails if the target would change the type of an export that must keep it.
fn check_exports(module: &Module, options: &Options) -> Result<(), Error> {
    let is_demoted = |export: &&Export| {
        export.space == Space::Func
            && module.signature(FuncId::from_u32(export.index)).results.len() > 1
            && !options.features(module.features).contains(Features::MULTI_VALUE)
    };
    let Some((reason, export)) = options.fixed_exports.zip(module.exports.iter().find(is_demoted))
    else {
        return Ok(());
    };
    let message = format!("the core export `{}` has several results, and {reason}", export.name);
    let error = Error::new(ErrorKind::Unsupported, message).at(Location::Binary(0));
    Err(error.with_help("allow them with `--enable-multivalue`"))
}

/// The error for IR that was sound until `pass` ran.
fn broken_by(pass: &str, module: &Module, fault: &VerifyError) -> Error {
    let place = fault.func.map(|func| format!(" in function `{}`", module.func_label(func)));
    let place = place.unwrap_or_default();
    Error::new(ErrorKind::Internal, format!("`{pass}` left invalid IR{place}: {}", fault.message))
}
