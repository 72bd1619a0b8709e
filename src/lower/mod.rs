//! From SSA to wasm. Each stage is a file, and `lower_function` lists them in order.

mod check;
mod coalesce;
mod code;
mod copies;
mod encode;
mod flow;
mod liveness;
mod locals;
mod moves;
mod order;
mod prepare;
mod ranges;
mod regions;
mod rewrite;
mod schedule;
mod show;
mod stackify;
mod storage;
mod structure;

use std::sync::atomic::{AtomicUsize, Ordering};

use cranelift_entity::SecondaryMap;

use self::code::{BlockCode, Structured};
use self::encode::types::TypeIndices;
use self::locals::Locals;
use self::show::Listing;
use crate::ir::{Block, FuncId, Function, Module};
use crate::{Error, ErrorKind, panics};

/// How to write a module.
#[derive(Clone, Copy, Debug, Default)]
pub struct LowerOptions {
    /// Writes a `name` section.
    pub keep_names: bool,
    /// Leaves out unused types, and gives the most used ones the shortest indices.
    pub prune_types: bool,
    /// Saves bytes even where the code may run slower for it.
    pub min_size: bool,
    /// Runs the allocation checker, as debug builds always do.
    pub check: bool,
    /// Fills [`Lowered::positions`].
    pub track_positions: bool,
}

/// An encoded module.
pub struct Lowered {
    /// The binary, not yet validated.
    pub bytes: Vec<u8>,
    /// For each instruction that has a source offset: its offset in `bytes`, and that source offset.
    pub positions: Vec<(u32, u32)>,
    /// On how many functions some stage ran out of work budget.
    pub budget_hits: usize,
}

/// The name and summary of each stage that [`show_stage`] prints, in the order in which they run.
pub const STAGES: &[(&str, &str)] = &[
    ("schedule", "Show each block as stack code, with a register for each value that needs one"),
    ("coalesce", "Show which local every value got, and the copies that are left"),
    ("structure", "Show the blocks nested in `if`, `loop` and labels"),
    ("stackify", "Show the code once values stay on the stack across statements"),
    ("assign-locals", "Show the final code, with its locals"),
];

/// Lowers every function, in parallel, and encodes the module. No function may have slots.
pub fn lower(mut module: Module, options: LowerOptions) -> Result<Lowered, Error> {
    encode::put_imports_first(&mut module);
    let types = TypeIndices::assign(&mut module, options.prune_types);
    let options = LowerOptions { check: options.check || cfg!(debug_assertions), ..options };
    let budget_hits = AtomicUsize::new(0);
    let results = module.for_each_body(|module, id, body| {
        // Taking the body frees it as soon as its bytes exist.
        let mut func = std::mem::replace(body, Function::new(&[], &[]));
        let culprit = || format!("`lower` on function `{}`", module.func_label(id));
        let encoded = panics::catch(culprit, || {
            let finished = lower_function(module, &mut func, options, &mut Trace::default())?;
            budget_hits.fetch_add(finished.hit_budget.into(), Ordering::Relaxed);
            Ok(encode::body::encode(module, &types, &func, &finished, options.track_positions))
        })?;
        encoded.map_err(|fault: String| {
            Error::new(
                ErrorKind::Internal,
                format!("{} allocated locals wrongly: {fault}", culprit()),
            )
        })
    });
    let bodies =
        results.into_iter().map(|(id, body)| Ok((id, body?))).collect::<Result<Vec<_>, Error>>()?;
    let lowered = encode::assemble(&module, &types, &bodies, options.keep_names);
    Ok(Lowered { budget_hits: budget_hits.into_inner(), ..lowered })
}

/// The size of a function's encoded body.
pub fn encoded_size(module: &Module, func: &Function) -> u32 {
    let mut func = func.clone();
    let finished =
        lower_function(module, &mut func, LowerOptions::default(), &mut Trace::default())
            .expect("only the checker fails");
    encode::body::encode(module, &TypeIndices::default(), &func, &finished, false).bytes.len()
        as u32
}

/// What the back end has made of a function by the end of the named stage, as text.
pub fn show_stage(module: &Module, id: FuncId, stage: &str) -> String {
    let Some(mut func) = module.funcs[id].body.clone() else { return String::new() };
    let mut trace = Trace { stage, text: String::new() };
    let options = LowerOptions { check: true, ..LowerOptions::default() };
    let fault = lower_function(module, &mut func, options, &mut trace).err();
    let fault = fault.map_or(String::new(), |fault| format!("; wrong allocation: {fault}\n"));
    format!("func ${} {{\n{}{fault}}}\n", module.func_label(id), trace.text)
}

/// Collects the listing of one stage.
#[derive(Default)]
struct Trace<'a> {
    stage: &'a str,
    text: String,
}

impl Trace<'_> {
    fn after(&mut self, stage: &str, listing: impl FnOnce() -> String) {
        if self.stage == stage {
            self.text = listing();
        }
    }
}

/// A function that is ready to be encoded.
struct Finished {
    code: Structured,
    blocks: SecondaryMap<Block, BlockCode>,
    locals: Locals,
    hit_budget: bool,
}

/// Runs the stages. `func` is used up: afterwards it only serves to look things up in.
fn lower_function(
    module: &Module,
    func: &mut Function,
    options: LowerOptions,
    trace: &mut Trace<'_>,
) -> Result<Finished, String> {
    let prepared = prepare::prepare(module, func);
    let (mut blocks, registers) = schedule::schedule(module, func, &prepared);
    trace.after("schedule", || Listing { func, locals: None }.blocks(&blocks));

    let moves = moves::collect(func, &prepared);
    let storage = storage::compute(module, func, &registers, &moves);
    let mut liveness = liveness::compute(func, &prepared, &blocks, &registers);
    let mut classes = coalesce::coalesce(module, func, &registers, &mut liveness, storage, &moves);
    let mut copies =
        copies::place(func, &prepared, &blocks, &registers, &liveness, &mut classes, &moves);
    rewrite::rewrite(func, &mut blocks, &registers, &classes, &mut copies);
    let out_of_ssa = options.check.then(|| (func.clone(), blocks.clone()));

    let reads = flow::count_reads(func, &blocks, &copies.read_by_edge);
    let exit = flow::settle(func, &mut blocks, &reads);
    let order = order::compute(func, exit, &prepared.uses);
    let dead_ends =
        if options.min_size { flow::dead_ends(module, func) } else { SecondaryMap::new() };
    let mut code = structure::structure(func, &blocks, &order, &prepared.uses, &dead_ends);
    trace.after("structure", || Listing { func, locals: None }.nested(&code));

    stackify::stackify(module, func, &blocks, reads, &mut code);
    regions::place_regions(func, &mut code);
    trace.after("stackify", || Listing { func, locals: None }.nested(&code));

    let locals = locals::assign(module, func, &classes, &mut code);
    trace.after("assign-locals", || Listing { func, locals: Some(&locals) }.nested(&code));
    if let Some((func, blocks)) = &out_of_ssa {
        trace.after("coalesce", || {
            let homes: Vec<_> =
                registers.values.iter().map(|(reg, &value)| (value, classes.of(reg))).collect();
            let listing = Listing { func, locals: Some(&locals) };
            listing.homes(&homes) + &listing.blocks(blocks)
        });
        check::check_allocation(func, blocks, &locals)?;
    }
    let hit_budget =
        liveness.hit_budget || classes.hit_budget || copies.hit_budget || locals.hit_budget;
    Ok(Finished { code, blocks: blocks.blocks, locals, hit_budget })
}
