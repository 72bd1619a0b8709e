//! SSA construction: variables become values and block parameters.
//!
//! Parameters go on the iterated dominance frontier of a variable's writes, pruned to where it is
//! live (Cytron et al. 1991). Both sets are found for 64 variables at a time with one word per block,
//! so there is no table of variables by blocks, and only the blocks where they are live are visited.
//! Renaming walks the dominator tree with an undo log.
//!
//! Even pruned SSA can be quadratic in size, so the work is budgeted. The variables that do not fit
//! keep their `var.get` and `var.set`.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};

use super::{Cfg, Dominators, Lists};
use crate::ir::{Block, Const, Function, Imm, Op, Value, Var};

const BUDGET_PER_VALUE: usize = 32;
const BUDGET_FLOOR: usize = 500_000;
/// An edge argument stays in memory and burdens every pass, unlike a step of the analysis.
const ARGUMENT_COST: usize = 8;
/// Skipping empty words is far quicker than visiting a block.
const WORDS_PER_STEP: usize = 16;

/// Turns `var.get` and `var.set` into values and block parameters, and commits. The control flow
/// stays as it is, and every block must be reachable.
///
/// A variable stays if it would take too much work, or if it has no default and may be read unset.
pub fn promote_variables(func: &mut Function, cfg: &Cfg, dominators: &Dominators) {
    promote_within_budget(func, cfg, dominators);
}

/// [`promote_variables`], which returns whether the budget was enough.
pub(crate) fn promote_within_budget(
    func: &mut Function,
    cfg: &Cfg,
    dominators: &Dominators,
) -> bool {
    promote(func, cfg, dominators, BUDGET_FLOOR + BUDGET_PER_VALUE * func.value_count())
}

/// [`promote_variables`] with no budget, for a caller that has bounded the live ranges itself.
pub(crate) fn promote_all(func: &mut Function, cfg: &Cfg, dominators: &Dominators) {
    promote(func, cfg, dominators, usize::MAX);
}

fn promote(func: &mut Function, cfg: &Cfg, dominators: &Dominators, budget: usize) -> bool {
    if func.vars.is_empty() {
        func.commit();
        return true;
    }
    let mut fits = true;
    let accesses = Crossings::collect(func);
    let mut stays = SecondaryMap::new();
    let mut placed = Vec::new();
    if !accesses.crossing.is_empty() {
        let mut placer = Placer::new(func, cfg, dominators, budget);
        for (index, vars) in accesses.crossing.chunks(64).enumerate() {
            let kept = placer.place(vars, &accesses.by_batch[Batch::new(index)], &mut placed);
            bits(kept).take_while(|&bit| bit < vars.len()).for_each(|bit| stays[vars[bit]] = true);
        }
        fits = placer.budget.is_some();
    }
    for &(block, var) in &placed {
        let param = func.add_param(block, func.vars[var]);
        accesses.origins[var].inspect(|&origin| func.suggest_origin(param, origin));
    }
    rename(func, dominators, &Lists::group(func.block_count(), &placed), &stays);
    func.commit();
    if !stays.values().any(|&stays| stays) {
        func.vars.clear();
        func.names.vars.clear();
    }
    fits
}

/// The positions of the set bits.
fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}

/// A group of 64 variables.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Batch(u32);
cranelift_entity::entity_impl!(Batch);

/// A write, or a read that no write in its block comes before.
#[derive(Clone, Copy)]
struct VarUse {
    block: Block,
    bit: u8,
    is_write: bool,
}

struct Crossings {
    /// The variables whose values cross from one block to another.
    crossing: Vec<Var>,
    by_batch: Lists<Batch, VarUse>,
    origins: SecondaryMap<Var, Option<u32>>,
}

impl Crossings {
    fn collect(func: &Function) -> Crossings {
        let mut written_in =
            SecondaryMap::<Var, PackedOption<Block>>::with_capacity(func.vars.len());
        let mut numbers = SecondaryMap::<Var, Option<u32>>::with_capacity(func.vars.len());
        let mut origins = SecondaryMap::<Var, Option<u32>>::with_capacity(func.vars.len());
        let (mut crossing, mut all) = (Vec::new(), Vec::new());
        for block in func.blocks() {
            for &inst in &func[block].insts {
                let Imm::Var(var) = func.imm(inst) else { continue };
                if written_in[var] == block.into() {
                    continue;
                }
                let is_write = func.op(inst) == Op::VarSet;
                if is_write {
                    written_in[var] = block.into();
                    origins[var] =
                        origins[var].or(func.origin(inst)).or(func.origin(func.arg(inst, 0)));
                } else if numbers[var].is_none() {
                    numbers[var] = Some(crossing.len() as u32);
                    crossing.push(var);
                }
                all.push((var, block, is_write));
            }
        }
        let batched = all.iter().filter_map(|&(var, block, is_write)| {
            let number = numbers[var]?;
            Some((Batch(number / 64), VarUse { block, bit: (number % 64) as u8, is_write }))
        });
        let by_batch = Lists::group(crossing.len().div_ceil(64), &batched.collect::<Vec<_>>());
        Crossings { crossing, by_batch, origins }
    }
}

/// What one block means to the variables of one batch.
#[derive(Clone, Copy, Default)]
struct Masks {
    written: u64,
    live_in: u64,
    params: u64,
}

struct Placer<'a> {
    func: &'a Function,
    cfg: &'a Cfg,
    frontiers: Lists<Block, Block>,
    masks: SecondaryMap<Block, Masks>,
    /// The blocks whose masks are not empty.
    touched: Vec<Block>,
    /// A bit for each position in reverse postorder that a sweep has to visit.
    dirty: Vec<u64>,
    /// What is left; `None` once it has run out.
    budget: Option<usize>,
}

impl<'a> Placer<'a> {
    fn new(func: &'a Function, cfg: &'a Cfg, dominators: &Dominators, budget: usize) -> Placer<'a> {
        let mut frontiers = Vec::new();
        let mut last_added = func.block_map(PackedOption::default());
        for &merge in cfg.reverse_postorder().iter().filter(|&&b| cfg.incoming(b).len() > 1) {
            for edge in cfg.incoming(merge) {
                let mut runner = edge.from;
                while Some(runner) != dominators.parent(merge) && last_added[runner] != merge.into()
                {
                    last_added[runner] = merge.into();
                    frontiers.push((runner, merge));
                    runner = dominators.parent(runner).expect("the merge's dominator comes first");
                }
            }
            if frontiers.len() > budget {
                break;
            }
        }
        let budget = budget.checked_sub(frontiers.len());
        let frontiers = Lists::group(func.block_count(), &frontiers);
        let (masks, dirty) =
            (func.block_map(Masks::default()), vec![0; func.block_count().div_ceil(64)]);
        Placer { func, cfg, frontiers, masks, touched: Vec::new(), dirty, budget }
    }

    fn spend(&mut self, work: usize) -> Option<()> {
        self.budget = self.budget?.checked_sub(work);
        self.budget.map(drop)
    }

    /// Lists where `vars` need parameters, and returns the mask of those that must stay variables.
    fn place(&mut self, vars: &[Var], accesses: &[VarUse], placed: &mut Vec<(Block, Var)>) -> u64 {
        if self.solve(accesses).is_none() {
            return u64::MAX;
        }
        let unset = bits(self.masks[self.func.entry()].live_in);
        let undefined = unset.filter(|&bit| Const::zero(self.func.vars[vars[bit]]).is_none());
        let stay = undefined.fold(0, |mask, bit| mask | 1 << bit);
        for &block in &self.touched {
            placed.extend(bits(self.masks[block].params & !stay).map(|bit| (block, vars[bit])));
        }
        stay
    }

    fn solve(&mut self, accesses: &[VarUse]) -> Option<()> {
        self.budget?;
        self.touched.drain(..).for_each(|block| self.masks[block] = Masks::default());
        for access in accesses {
            let masks = self.touch(access.block);
            *if access.is_write { &mut masks.written } else { &mut masks.live_in } |=
                1 << access.bit;
        }
        accesses
            .iter()
            .filter(|access| !access.is_write)
            .for_each(|access| self.mark(access.block));
        while self.spread_liveness()? {}
        accesses.iter().filter(|access| access.is_write).for_each(|access| self.mark(access.block));
        while self.spread_definitions()? {}

        let size = self.touched.iter().map(|&block| {
            let masks = self.masks[block];
            let arguments = masks.params.count_ones() as usize * self.cfg.incoming(block).len();
            masks.live_in.count_ones() as usize + ARGUMENT_COST * arguments
        });
        self.spend(size.sum())
    }

    fn touch(&mut self, block: Block) -> &mut Masks {
        let masks = &mut self.masks[block];
        self.touched.extend((masks.written | masks.live_in == 0).then_some(block));
        masks
    }

    fn mark(&mut self, block: Block) {
        let position = self.cfg.position(block) as usize;
        self.dirty[position / 64] |= 1 << (position % 64);
    }

    /// Unmarks and returns the block at this bit of this word.
    fn take(&mut self, word: usize, bit: u32) -> Block {
        self.dirty[word] ^= 1 << bit;
        self.cfg.reverse_postorder()[64 * word + bit as usize]
    }

    /// One backward sweep. Returns whether a back edge calls for another.
    fn spread_liveness(&mut self) -> Option<bool> {
        let (mut again, mut work) = (false, self.dirty.len() / WORDS_PER_STEP);
        for word in (0..self.dirty.len()).rev() {
            while let Some(bit) = self.dirty[word].checked_ilog2() {
                let block = self.take(word, bit);
                let live = self.masks[block].live_in;
                work += 1;
                for edge in self.cfg.incoming(block) {
                    let Masks { written, live_in, .. } = self.masks[edge.from];
                    if live & !written & !live_in != 0 {
                        self.touch(edge.from).live_in |= live & !written;
                        self.mark(edge.from);
                        again |= self.cfg.is_back_edge(edge.from, block);
                    }
                }
            }
        }
        self.spend(work).map(|()| again)
    }

    /// One forward sweep. Returns whether a back edge calls for another.
    fn spread_definitions(&mut self) -> Option<bool> {
        let (mut again, mut work) = (false, self.dirty.len() / WORDS_PER_STEP);
        for word in 0..self.dirty.len() {
            while self.dirty[word] != 0 {
                let block = self.take(word, self.dirty[word].trailing_zeros());
                let defined = self.masks[block].written | self.masks[block].params;
                work += 1 + self.frontiers[block].len();
                for index in 0..self.frontiers[block].len() {
                    let merge = self.frontiers[block][index];
                    let masks = &mut self.masks[merge];
                    if defined & masks.live_in & !masks.params != 0 {
                        masks.params |= defined & masks.live_in;
                        self.mark(merge);
                        again |= self.cfg.is_back_edge(block, merge);
                    }
                }
            }
        }
        self.spend(work).map(|()| again)
    }
}

/// `placed` lists the variables behind each block's last parameters.
fn rename(
    func: &mut Function,
    dominators: &Dominators,
    placed: &Lists<Block, Var>,
    stays: &SecondaryMap<Var, bool>,
) {
    let mut current = vec![PackedOption::<Value>::default(); func.vars.len()];
    let mut undo: Vec<(Var, PackedOption<Value>)> = Vec::with_capacity(func.value_count() / 4);
    let mut scopes: Vec<(Block, usize)> = Vec::with_capacity(func.block_count());
    let read = |func: &mut Function, current: &[PackedOption<Value>], var: Var| {
        current[var.index()].expand().unwrap_or_else(|| {
            func.constant(Const::zero(func.vars[var]).expect("a variable read unset has a default"))
        })
    };
    for &block in dominators.preorder() {
        while let Some((_, mark)) = scopes.pop_if(|scope| !dominators.dominates(scope.0, block)) {
            undo.drain(mark..).rev().for_each(|(var, old)| current[var.index()] = old);
        }
        scopes.push((block, undo.len()));

        for (&var, &param) in placed[block].iter().rev().zip(func[block].params.iter().rev()) {
            undo.push((var, std::mem::replace(&mut current[var.index()], param.into())));
        }
        for position in 0..func[block].insts.len() {
            let inst = func[block].insts[position];
            match (func.op(inst), func.imm(inst)) {
                (Op::VarGet, Imm::Var(var)) if !stays[var] => {
                    let value = read(func, &current, var);
                    func.replace(inst, value);
                }
                (Op::VarSet, Imm::Var(var)) if !stays[var] => {
                    let value = func.arg(inst, 0).into();
                    undo.push((var, std::mem::replace(&mut current[var.index()], value)));
                    func.remove(inst);
                }
                _ => {}
            }
        }
        for index in 0..func[block].edges().len() {
            let vars = &placed[func[block].edges()[index].target];
            func[block].terminator.edges[index].args.reserve_exact(vars.len());
            for &var in vars {
                let value = read(func, &current, var);
                func[block].terminator.edges[index].args.push(value);
            }
        }
    }
}
