//! From SSA to wasm. Each stage is a file. `lower_function` lists those that work on one function, and
//! `lower` those that then work on all the encoded bodies.

mod check;
mod coalesce;
mod code;
mod colour;
mod copies;
mod encode;
mod evidence;
mod flow;
mod holdings;
mod layout;
mod liveness;
mod locals;
mod moves;
mod non_null;
mod order;
mod prepare;
mod regions;
mod rewrite;
mod schedule;
mod show;
mod stackify;
mod storage;
mod structure;
#[cfg(test)]
mod tests;
mod timeline;
pub mod track;

use cranelift_entity::SecondaryMap;
use rayon::prelude::*;

use self::code::{BlockCode, StackCode, Structured};
use self::colour::{Colouring, Sheet};
use self::encode::body::{Body, declare, encode};
use self::encode::names::LocalNames;
use self::encode::types::TypeIndices;
use self::evidence::Evidence;
use self::locals::{Locals, Members};
use self::show::Listing;
pub use self::show::Spelling;
use self::timeline::Timeline;
use self::track::Track;
use crate::analysis::cost::Costs;
use crate::ir::{Block, FuncId, Function, Module};
use crate::{Error, ErrorKind, panics};

/// How hard the back end works to make a module compress well.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Each function is written without regard to the others.
    #[default]
    None,
    /// Locals follow earlier code that looks alike.
    Low,
    /// They are then recoloured, quickly.
    Medium,
    /// Several times the work of `Medium`.
    High,
}

/// How to write a module.
#[derive(Clone, Copy, Debug, Default)]
pub struct LowerOptions {
    /// Writes a `name` section.
    pub keep_names: bool,
    /// Names each local in it after a value that it holds.
    pub name_locals: bool,
    /// Leaves out unused types, and gives the most used ones the shortest indices.
    pub prune_types: bool,
    /// How bytes trade against time and against compressed bytes.
    pub(crate) costs: Costs,
    /// How hard to work for the compressor.
    pub effort: Effort,
    /// Renumbers the functions so that similar bodies lie together. No index changes its length.
    pub order_functions: bool,
    /// Runs the allocation checker, as debug builds always do.
    pub check: bool,
    /// Fills [`Lowered::positions`].
    pub track_positions: bool,
    /// Fills [`Lowered::tracks`] and [`Lowered::global_origins`].
    pub track_variables: bool,
}

/// An encoded module.
#[derive(Default)]
pub struct Lowered {
    /// The binary, not yet validated.
    pub bytes: Vec<u8>,
    /// For each instruction that has a source offset: its offset in `bytes`, and that source offset.
    pub positions: Vec<(u32, u32)>,
    /// For each body in `bytes`, its function's index in the input.
    pub origins: Vec<Option<u32>>,
    /// For each body in `bytes`, what debug information needs to know.
    pub tracks: Vec<Track>,
    /// For each global in `bytes`, its index in the input.
    pub global_origins: Vec<Option<u32>>,
    /// On how many functions some stage ran out of work budget.
    pub budget_hits: usize,
}

/// The name and summary of each stage that [`show_stage`] prints, in the order in which they run.
pub const STAGES: &[(&str, &str)] = &[
    ("schedule", "Show each block as stack code, with a register for each value that needs one"),
    ("coalesce", "Show which local every value got, and the copies that are left"),
    ("structure", "Show the blocks nested in `if`, `loop` and labels"),
    ("stackify", "Show the code once values stay on the stack across statements"),
    ("assign-locals", "Show the code with the locals that it first gets"),
];

/// Lowers every function, in parallel, and encodes the module. No function may have slots.
pub fn lower(mut module: Module, options: LowerOptions) -> Result<Lowered, Error> {
    encode::put_imports_first(&mut module);
    let types = TypeIndices::assign(&mut module, options.prune_types);
    let options = LowerOptions { check: options.check || cfg!(debug_assertions), ..options };
    let results = module.for_each_body(|module, id, body| {
        // Taking the body frees it as soon as its bytes exist.
        let func = std::mem::replace(body, Function::new(&[], &[]));
        panics::catch(|| culprit(module, id), || Draft::new(module, &types, id, func, options))
    });
    let mut drafts = results.into_iter().map(|result| result.1).collect::<Result<Vec<_>, _>>()?;
    let budget_hits = drafts.iter().filter(|draft| draft.hit_budget).count();
    let suit_compressor = || {
        if options.order_functions {
            layout::order_functions(&mut module, &mut drafts);
        }
        if options.effort > Effort::None {
            reassign_locals(&module, &types, &mut drafts, options.effort);
        }
    };
    panics::catch(|| "`lower`".into(), suit_compressor)?;
    let finish = |mut draft: Draft| {
        let id = draft.id;
        let track =
            panics::catch(|| culprit(&module, id), || draft.review())?.map_err(|fault| {
                let message = format!("{} allocated locals wrongly: {fault}", culprit(&module, id));
                Error::new(ErrorKind::Internal, message)
            })?;
        Ok(((id, draft.body), track))
    };
    let finished: Vec<Result<_, Error>> = drafts.into_par_iter().map(finish).collect();
    let (bodies, tracks): (Vec<_>, Vec<_>) = finished.into_iter().collect::<Result<_, _>>()?;
    let tracks = tracks.into_iter().flatten().collect();
    let mut global_origins = Vec::new();
    if options.track_variables {
        global_origins.extend(module.globals.values().map(|global| global.input_index));
    }
    let assembled = encode::assemble(&module, &types, &bodies, options.keep_names);
    Ok(Lowered { tracks, global_origins, budget_hits, ..assembled })
}

fn culprit(module: &Module, id: FuncId) -> String {
    format!("`lower` on function `{}`", module.func_label(id))
}

/// An encoded function whose index and locals may still change.
struct Draft {
    id: FuncId,
    body: Body,
    hit_budget: bool,
    evidence: Option<Box<Evidence>>,
}

impl Draft {
    fn new(
        module: &Module,
        types: &TypeIndices,
        id: FuncId,
        mut func: Function,
        options: LowerOptions,
    ) -> Draft {
        let (mut finished, colouring) =
            lower_function(module, &mut func, options, &mut Trace::default());
        let has_names =
            options.name_locals && !(func.names.values.is_empty() && func.names.vars.is_empty());
        let note_offsets = options.track_positions || options.track_variables || has_names;
        let mut body = encode(module, types, &func, &finished, colouring, note_offsets);
        let (code, offsets) = (&finished.code, std::mem::take(&mut body.offsets));
        if options.track_positions {
            let locate = |(&step, &offset)| Some((offset, func.source(code.cause(&func, step)?)?));
            body.positions = code.steps.iter().zip(&offsets).filter_map(locate).collect();
        }
        if has_names {
            body.local_names = LocalNames::collect(&func, &code.steps, &offsets);
        }
        let track = options.track_variables.then(|| {
            let mut track = Track::new(&func, code, &offsets, body.bytes.len() as u32);
            track.origin = module.funcs[id].input_index;
            finished.timeline.iter_mut().for_each(|timeline| timeline.join(code, &mut track));
            track
        });
        let (hit_budget, is_wanted) = (finished.hit_budget, options.check || track.is_some());
        let evidence = is_wanted.then(|| Box::new(finished.into_evidence(track)));
        Draft { id, body, hit_budget, evidence }
    }

    fn review(&mut self) -> Result<Option<Track>, String> {
        self.evidence.take().map_or(Ok(None), |evidence| evidence.review(&self.body.colouring))
    }
}

fn reassign_locals(module: &Module, types: &TypeIndices, drafts: &mut [Draft], effort: Effort) {
    let bodies = drafts.iter_mut().map(|draft| &mut draft.body);
    let mut sheets: Vec<_> = bodies
        .map(|body| Sheet { code: &mut body.bytes, colouring: &mut body.colouring })
        .collect();
    colour::improve(&mut sheets, effort);
    for Draft { body, .. } in drafts.iter_mut().filter(|d| !d.body.colouring.types.is_empty()) {
        body.locals = declare(module, types, &body.colouring.types[body.colouring.param_count..]);
    }
}

/// The size of a function's encoded body.
pub fn encoded_size(module: &Module, func: &Function) -> u32 {
    let mut func = func.clone();
    let (finished, colouring) =
        lower_function(module, &mut func, LowerOptions::default(), &mut Trace::default());
    encode(module, &TypeIndices::default(), &func, &finished, colouring, false).size() as u32
}

/// What the back end has made of a function by the end of the named stage, as text.
pub fn show_stage(module: &Module, func: &Function, stage: &str, names: &dyn Spelling) -> String {
    let mut func = func.clone();
    let mut trace = Trace { wanted: Some((stage, names)), text: String::new() };
    let options = LowerOptions { check: true, ..LowerOptions::default() };
    let (finished, colouring) = lower_function(module, &mut func, options, &mut trace);
    let fault = finished.into_evidence(None).review(&colouring).err();
    let fault = fault.map_or(String::new(), |fault| format!("; wrong allocation: {fault}\n"));
    trace.text + &fault
}

/// Collects the listing of one stage.
#[derive(Default)]
struct Trace<'a> {
    wanted: Option<(&'a str, &'a dyn Spelling)>,
    text: String,
}

impl Trace<'_> {
    fn after(&mut self, stage: &str, listing: impl FnOnce(&dyn Spelling) -> String) {
        if let Some((_, names)) = self.wanted.filter(|wanted| wanted.0 == stage) {
            self.text = listing(names);
        }
    }
}

/// A function that is ready to be encoded.
struct Finished {
    code: Structured,
    blocks: SecondaryMap<Block, BlockCode>,
    locals: Locals,
    members: Members,
    hit_budget: bool,
    out_of_ssa: Option<(Function, StackCode)>,
    timeline: Option<Timeline>,
}

impl Finished {
    fn into_evidence(self, track: Option<Track>) -> Evidence {
        let Finished { locals, members, out_of_ssa, timeline, .. } = self;
        Evidence { locals, members, out_of_ssa, timeline, track }
    }
}

/// Runs the stages. `func` is used up: afterwards it only serves to look things up in.
fn lower_function(
    module: &Module,
    func: &mut Function,
    options: LowerOptions,
    trace: &mut Trace<'_>,
) -> (Finished, Colouring) {
    let prepared = prepare::prepare(module, func, options.costs);
    let (mut blocks, registers) = schedule::schedule(module, func, &prepared);
    trace.after("schedule", |names| {
        Listing { func, names, locals: None, exit: None }.blocks(&blocks)
    });

    let moves = moves::collect(func, &prepared);
    let storage = storage::compute(module, func, &registers, &moves);
    let mut liveness = liveness::compute(func, &prepared, &blocks, &registers);
    let mut classes = coalesce::coalesce(module, func, &registers, &mut liveness, storage, &moves);
    let mut copies =
        copies::place(func, &prepared, &blocks, &registers, &liveness, &mut classes, &moves);
    rewrite::rewrite(func, &mut blocks, &registers, &classes, &mut copies);
    let out_of_ssa = options.check.then(|| (func.clone(), blocks.clone()));
    let home_of = |value| Some(classes.of(registers.of_value[value].expand()?));
    let timeline = options.track_variables.then(|| Timeline::new(func, &blocks, home_of)).flatten();

    let reads = flow::count_reads(func, &blocks, &copies.read_by_edge);
    let exit = flow::settle(func, &mut blocks, &reads);
    let order = order::compute(func, exit, &prepared.uses);
    let dead_ends = if options.costs.ignore_speed() {
        flow::dead_ends(module, func)
    } else {
        SecondaryMap::new()
    };
    let mut code = structure::structure(func, &blocks, &order, &prepared.uses, &dead_ends);
    trace.after("structure", |names| {
        Listing { func, names, locals: None, exit: Some(exit) }.nested(&code)
    });

    stackify::stackify(module, func, &blocks, reads, &mut code);
    regions::place_regions(func, &blocks, &mut code);
    trace.after("stackify", |names| {
        Listing { func, names, locals: None, exit: Some(exit) }.nested(&code)
    });

    let locals = locals::assign(module, func, &classes, &mut code);
    trace.after("assign-locals", |names| {
        Listing { func, names, locals: Some(&locals), exit: Some(exit) }.nested(&code)
    });
    if let Some((func, blocks)) = &out_of_ssa {
        trace.after("coalesce", |names| {
            let listing = Listing { func, names, locals: Some(&locals), exit: None };
            let homes = registers.values.iter().map(|(reg, &value)| (value, classes.of(reg)));
            listing.homes(&Vec::from_iter(homes)) + &listing.blocks(blocks)
        });
    }
    let (colouring, members) = match options.effort {
        Effort::None => Default::default(),
        _ => locals.colouring(func.params().len(), &classes),
    };
    let hit_budget =
        liveness.hit_budget || classes.hit_budget || copies.hit_budget || locals.hit_budget;
    let blocks = blocks.blocks;
    (Finished { code, blocks, locals, members, hit_budget, out_of_ssa, timeline }, colouring)
}
