//! Adds to a function the ways out and back in.
//!
//! Each place of the frame is a variable meanwhile, so SSA construction finds the parameters that the
//! new edges need. A jump into a loop would make the graph irreducible, so rewinding goes by way of each
//! header, which tests the state and dispatches again. Sites are numbered so that a loop's are consecutive.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use super::frame::Frame;
use super::runtime::Runtime;
use super::sites::{Site, replace_before_uses};
use crate::analysis::{Cfg, Dominators, Loops, promote_all};
use crate::ir::{Block, Const, Cursor, Edge, Function, Imm, Module, Op, Type, Value, Values, Var};

/// The function itself, or a loop that holds sites.
#[derive(Clone, Default)]
struct Region {
    /// The numbers of its sites.
    numbers: Range<u32>,
    /// For each site, the edge on the way to it.
    onward: Vec<Edge>,
    table: Vec<u32>,
    /// The places that any of them saves.
    places: Vec<u32>,
}

struct Rewriter<'a> {
    func: Cursor<'a>,
    frame: &'a Frame,
    runtime: &'a Runtime,
    vars: Vec<Var>,
    /// The block whose parameters are the frame's layout.
    save: Block,
}

pub fn instrument(module: &Module, func: &mut Function, frame: &Frame, runtime: &Runtime) {
    // Rewinding goes around everything, and restores only what is live.
    func.block_ids().into_iter().for_each(|block| func.note_bypass(block));
    let vars = frame.types.iter().map(|&ty| func.vars.push(ty)).collect();
    Rewriter { save: func.add_block(), func: Cursor::new(module, func), frame, runtime, vars }
        .run();
    let cfg = Cfg::compute(func);
    promote_all(func, &cfg, &Dominators::compute(func, &cfg));
}

/// Follows each call that cannot be resumed with a trap, if it has changed the state. That is each of
/// those in handlers, and with `all` any other that is no site. No block is split.
pub fn check_calls(
    module: &Module,
    func: &mut Function,
    frame: Option<&Frame>,
    all: bool,
    runtime: &Runtime,
) {
    let mut is_checked = func.value_map(all);
    if let Some(Frame { sites, .. }) = frame {
        sites.of_block.values().flatten().for_each(|site| is_checked[site.call] = false);
        sites.in_handlers.iter().for_each(|&call| is_checked[call] = true);
    }
    let (Some(check), mut func) = (runtime.expect_state, Cursor::new(module, func)) else { return };
    for block in func.block_ids() {
        func.flush();
        for position in (0..=func[block].insts().len()).rev() {
            let inst = func.goto(block, position);
            if func.op(inst).is_call() && is_checked[inst] && func.imm(inst) != Imm::Func(check) {
                let before = func.insert(Op::GlobalGet, &[], Imm::Global(runtime.state));
                func.step_past();
                func.insert(Op::Call, &[before], Imm::Func(check));
            }
        }
    }
}

impl Rewriter<'_> {
    fn run(mut self) {
        let cfg = Cfg::compute(&self.func);
        let loops = Loops::compute(&self.func, &cfg);
        let order = cfg.topological_order(&self.func);
        let entry = self.func.entry();
        let around = |block| loops.innermost(block).unwrap_or(entry);
        let outer = |header| loops.parent(header).unwrap_or(entry);
        let headers =
            Vec::from_iter(order.iter().copied().filter(|&block| cfg.is_loop_header(block)));

        let mut counts = self.func.block_map(0);
        order.iter().for_each(|&block| {
            counts[around(block)] += self.frame.sites.of_block[block].len() as u32
        });
        headers.iter().rev().for_each(|&header| counts[outer(header)] += counts[header]);
        let mut regions = SecondaryMap::<Block, Region>::new();
        let mut incoming = SecondaryMap::<Block, Vec<(Value, u32)>>::new();
        for &header in headers.iter().filter(|&&header| counts[header] > 0) {
            let edges = cfg.incoming(header).iter();
            incoming[header] =
                edges.map(|it| (self.func[it.from].terminator.inst, it.index)).collect();
        }

        self.fill_save_block();
        let mut entries = SecondaryMap::<Block, usize>::new();
        for &block in &order {
            if block != entry && counts[block] > 0 {
                let parent = &mut regions[outer(block)];
                let first = parent.numbers.end;
                entries[block] = parent.add(Edge::new(block, &[]), counts[block]);
                regions[block].numbers = first..first;
            }
            self.split_at_sites(block, &mut regions[around(block)]);
        }
        for &header in headers.iter().rev().filter(|&&header| counts[header] > 0) {
            let places = &mut regions[header].places;
            places.sort_unstable();
            places.dedup();
            let places = places.clone();
            regions[outer(header)].places.extend(places);
        }

        let mut ends = self.func.value_map(entry);
        self.func.blocks().for_each(|block| ends[self.func[block].terminator.inst] = block);
        let mut tests = Vec::new();
        for &header in headers.iter().filter(|&&header| counts[header] > 0) {
            let edges = Vec::from_iter(
                incoming[header].iter().map(|&(inst, index)| (ends[inst], index as usize)),
            );
            tests.push((header, self.widen_header(header, &regions[header], &edges)));
        }
        self.use_variables();

        let restore = self.divert(entry, &[]);
        let mut numbers = self.func.block_map(None);
        numbers[entry] = self.restore();
        let mut dispatchers = self.func.block_map(restore);
        let mut inner = SecondaryMap::<Block, Vec<(Block, &[Wanted])>>::new();
        for (header, wanted) in &tests {
            dispatchers[*header] = self.divert(*header, wanted);
            numbers[*header] =
                (counts[*header] > 1).then(|| self.func[*header].params[wanted.len() - 1]);
            inner[outer(*header)].push((*header, wanted));
        }
        for header in std::iter::once(entry).chain(tests.iter().map(|it| it.0)) {
            self.func.continue_in(dispatchers[header]);
            for &(child, wanted) in &inner[header] {
                let args = wanted.iter().map(|&wanted| self.supply(wanted, numbers[header]));
                regions[header].onward[entries[child]].args = args.collect();
            }
            self.dispatch(&regions[header], numbers[header]);
        }
    }

    fn filler(&mut self, ty: Type) -> Value {
        self.func.constant(Const::filler(ty).expect("it was checked"))
    }

    fn state(&mut self) -> Value {
        self.func.insert(Op::GlobalGet, &[], Imm::Global(self.runtime.state))
    }

    fn fill_save_block(&mut self) {
        let layout = self.frame.layout();
        let params = Vec::from_iter(layout.iter().map(|&ty| self.func.add_param(self.save, ty)));
        for (place, &param) in (0..self.frame.types.len() as u32).rev().zip(params.iter().rev()) {
            self.func.set_origin(param, Some(place));
        }
        self.func.goto_end(self.save);
        self.runtime.save(&mut self.func, &params);
        let results = self.func.result_types.clone().into_iter().map(|ty| self.filler(ty));
        let results: Values = results.collect();
        self.func.ret(&results);
    }

    /// Gives each site of `block` a block to resume at, and a test of the state afterwards.
    fn split_at_sites(&mut self, block: Block, region: &mut Region) {
        let sites = &self.frame.sites.of_block[block];
        let first = region.numbers.end;
        let mut resumes = Vec::with_capacity(sites.len());
        // Last first, so that each instruction moves once.
        for (index, site) in sites.iter().enumerate().rev() {
            let place = |func: &Function, inst| {
                let insts = func[block].insts();
                let is_last = func[block].terminator.inst == inst;
                if is_last {
                    insts.len()
                } else {
                    insts.iter().rposition(|&it| it == inst).expect("it is here")
                }
            };
            self.func.goto(block, place(&self.func, site.call));
            self.test_for_unwinding(site, first + index as u32);
            self.func.goto(block, place(&self.func, site.resume_at));
            resumes.push(self.resume_here(site));
        }
        for (site, resume) in sites.iter().zip(resumes.into_iter().rev()) {
            region.add(resume, 1);
            region.places.extend(site.saved.iter().filter_map(|&value| self.frame.places[value]));
        }
    }

    fn test_for_unwinding(&mut self, site: &Site, number: u32) {
        let mut args = Values::from_iter(self.frame.types.iter().map(|&ty| self.filler(ty)));
        for &value in &site.saved {
            args[self.frame.places[value].expect("it is saved") as usize] = value;
        }
        if self.frame.sites.count > 1 {
            args.insert(0, self.func.int(Type::I32, number.into()));
        }
        let mut block = self.func.block();
        let next = if self.func[block].terminator.inst == site.call {
            // The old landing keeps its instructions, among which may be sites.
            let (caller, landing) = (block, self.func.add_block_after(block));
            block = landing;
            self.func.continue_in(landing);
            std::mem::replace(&mut self.func[caller].terminator.edges[0].target, landing)
        } else {
            self.func.step_past();
            self.func.split()
        };
        let state = self.state();
        let edges = [Edge::new(self.save, &args), Edge::new(next, &[])];
        self.func.terminate(block, Op::BrIf, &[state], Imm::None, edges);
    }

    /// Starts a block at the cursor, and returns the edge by which rewinding comes to it.
    fn resume_here(&mut self, site: &Site) -> Edge {
        let (block, resume) = (self.func.block(), self.func.split());
        self.func.jump(block, Edge::new(resume, &site.ignored));
        let mut fillers = Values::new();
        for &value in &site.ignored {
            let (ty, origin) = (self.func.ty(value), self.func.origin(value));
            let param = self.func.add_param(resume, ty);
            self.func.set_origin(param, origin);
            fillers.push(self.filler(ty));
        }
        let params = self.func[resume].params.clone();
        for inst in Vec::from_iter(self.func[resume].all_insts()) {
            for index in 0..self.func.args(inst).len() {
                if let Ok(at) = site.ignored.binary_search(&self.func.arg(inst, index)) {
                    self.func.set_operand(inst, index, params[at]);
                }
            }
        }
        Edge::new(resume, &fillers)
    }

    /// Gives a loop's header a parameter for each place that must get through it and holds nothing
    /// there, and one for the site's number. Returns what rewinding passes for each parameter.
    fn widen_header(
        &mut self,
        header: Block,
        region: &Region,
        edges: &[(Block, usize)],
    ) -> Vec<Wanted> {
        let mut missing = vec![false; self.frame.types.len()];
        region.places.iter().for_each(|&place| missing[place as usize] = true);
        self.frame.held[header].iter().for_each(|&place| missing[place as usize] = false);
        let of_param = |&param: &Value| match self.frame.places[param] {
            Some(place) if std::mem::take(&mut missing[place as usize]) => Wanted::Place(place),
            _ => Wanted::Any(self.func.ty(param)),
        };
        let mut wanted = Vec::from_iter(self.func[header].params.iter().map(of_param));
        let old = wanted.len();
        wanted.extend((0..).zip(missing).filter(|it| it.1).map(|it| Wanted::Place(it.0)));
        wanted.extend((region.numbers.len() > 1).then_some(Wanted::Number));
        for &new in &wanted[old..] {
            let place = if let Wanted::Place(place) = new { Some(place) } else { None };
            let ty = place.map_or(Type::I32, |place| self.frame.types[place as usize]);
            let (param, filler) = (self.func.add_param(header, ty), self.filler(ty));
            self.func.set_origin(param, place);
            edges.iter().for_each(|&(from, index)| {
                self.func[from].terminator.edges[index].args.push(filler)
            });
        }
        wanted
    }

    /// Makes each saved value pass through the variable of its place.
    fn use_variables(&mut self) {
        let Rewriter { func, frame, vars, .. } = self;
        let var = |value: Value| {
            Some(Imm::Var(vars[frame.places[value].filter(|_| frame.is_saved[value])? as usize]))
        };
        let set = |func: &mut Cursor<'_>, value: Value| {
            var(value).map(|var| func.insert(Op::VarSet, &[value], var));
        };
        for block in func.block_ids() {
            replace_before_uses(func, block, |func, value| {
                Some(func.insert(Op::VarGet, &[], var(value)?))
            });
        }
        for block in func.block_ids() {
            func.goto_start(block);
            func[block].params.clone().into_iter().for_each(|param| set(func, param));
            func.flush();
            for position in (0..=func[block].insts().len()).rev() {
                let inst = func.goto(block, position);
                let results = func.results(inst).filter(|&result| frame.is_saved[result]);
                for result in results.collect::<Values>() {
                    func.goto(block, position);
                    func.step_past();
                    set(func, result);
                }
            }
        }
    }

    /// Makes `block` begin by testing the state. Returns the block that rewinding goes to, with the cursor in it.
    fn divert(&mut self, block: Block, wanted: &[Wanted]) -> Block {
        self.func.goto_start(block);
        let body = self.func.split();
        for (&wanted, param) in wanted.iter().zip(self.func[block].params.clone()) {
            if let Wanted::Place(place) = wanted {
                self.func.insert(Op::VarSet, &[param], Imm::Var(self.vars[place as usize]));
            }
        }
        let dispatcher = self.func.add_block_after(block);
        let state = self.state();
        let edges = [Edge::new(dispatcher, &[]), Edge::new(body, &[])];
        self.func.terminate(block, Op::BrIf, &[state], Imm::None, edges);
        self.func.continue_in(dispatcher);
        dispatcher
    }

    /// Fills the variables from the frame, and returns the site's number if there is a choice.
    fn restore(&mut self) -> Option<Value> {
        for (place, &ty) in self.frame.types.iter().enumerate().rev() {
            let value = self.runtime.restore(&mut self.func, ty);
            self.func.set_origin(value, Some(place as u32));
            self.func.insert(Op::VarSet, &[value], Imm::Var(self.vars[place]));
        }
        (self.frame.sites.count > 1).then(|| self.runtime.restore(&mut self.func, Type::I32))
    }

    fn supply(&mut self, wanted: Wanted, number: Option<Value>) -> Value {
        match wanted {
            Wanted::Place(place) => {
                self.func.insert(Op::VarGet, &[], Imm::Var(self.vars[place as usize]))
            }
            Wanted::Number => number.expect("what holds several sites is held by what does"),
            Wanted::Any(ty) => self.filler(ty),
        }
    }

    fn dispatch(&mut self, region: &Region, number: Option<Value>) {
        let block = self.func.block();
        match (&region.onward[..], number) {
            ([_, _, ..], Some(mut index)) => {
                if region.numbers.start > 0 {
                    index =
                        self.func.insert_with_int(Op::I32Sub, index, region.numbers.start.into());
                }
                let mut table = region.table.clone();
                // The default takes all the sites of a last loop.
                while table.len() > 1 && table[table.len() - 2] == table[table.len() - 1] {
                    table.pop();
                }
                self.func.switch(block, index, &region.onward, table);
            }
            (onward, _) => self.func.jump(block, onward[0].clone()),
        }
    }
}

/// What rewinding passes for a parameter of a loop's header.
#[derive(Clone, Copy)]
enum Wanted {
    Place(u32),
    Number,
    Any(Type),
}

impl Region {
    /// Adds an edge that leads to the next `count` sites, and returns its position.
    fn add(&mut self, edge: Edge, count: u32) -> usize {
        self.table.extend((0..count).map(|_| self.onward.len() as u32));
        self.numbers.end += count;
        self.onward.push(edge);
        self.onward.len() - 1
    }
}
