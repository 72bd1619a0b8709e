//! Readies SSA for the trip out: drops what would only be computed to be thrown away, and decides
//! which block parameters travel on the stack and which constants get a local.

use std::cell::LazyCell;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHashSet;

use super::non_null;
use crate::analysis::cost::{self, Bytes, Costs, Size};
use crate::analysis::{Cfg, Dominators, EdgeRef, defining_blocks, use_counts};
use crate::ir::{Block, Const, Edge, Function, Imm, Module, Op, Type, Value};
use crate::limits;

/// The decisions, and the analyses of the function as they left it.
pub struct Prepared {
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub uses: SecondaryMap<Value, u32>,
    /// The position of the parameter that is a block's result. Only jumps lead to such a block.
    pub carried: SecondaryMap<Block, Option<u32>>,
    /// The constants that are read from a local. A zero among them is never written.
    pub shared: SecondaryMap<Value, bool>,
}

impl Prepared {
    /// Whether `value` is written out again at each use.
    #[inline]
    pub fn is_inline_constant(&self, func: &Function, value: Value) -> bool {
        func.op(value) == Op::Const && !self.shared[value]
    }
}

pub fn prepare(module: &Module, func: &mut Function, costs: Costs) -> Prepared {
    func.commit();
    split_long_tables(func);
    let mut uses = use_counts(func);
    strip_negations(func, &uses);
    let mut cfg = Cfg::compute(func);
    let was_cut = func.keep_blocks(cfg.reverse_postorder().len(), |block| cfg.is_reachable(block));
    if inline_lone_arguments(func, &cfg) || was_cut {
        uses = use_counts(func);
    }
    drop_unused(module, func, &cfg, &mut uses);
    let carried = choose_carried(module, func, &cfg, &uses);
    if isolate_carrying_edges(func, &carried) {
        cfg = Cfg::compute(func);
    }
    let dominators = Dominators::compute(func, &cfg);
    let shared = share_constants(func, costs, &dominators, &uses);
    Prepared { cfg, dominators, uses, carried, shared }
}

/// Makes a `br_table` that is too long for engines hand its last entries to another.
fn split_long_tables(func: &mut Function) {
    const MOST: usize = limits::TABLE_ENTRIES.max;
    let mut next = Some(func.entry());
    while let Some(block) = next {
        if func[block].terminator.table().len() > MOST + 1 {
            let mut old = func[block].terminator.clone();
            let (index, rest) = (func.args(old.inst)[0], func.add_block_after(block));
            let skipped = func.constant(Const::I32(MOST as i32));
            let remaining = func.push(rest, Op::I32Sub, &[index, skipped], Imm::None, &[Type::I32]);
            func.switch(rest, remaining, &old.edges, old.table()[MOST..].to_vec());
            let first =
                old.table()[..MOST].iter().copied().chain([old.edges.len() as u32]).collect();
            old.edges.push(Edge::new(rest, &[]));
            func.switch(block, index, &old.edges, first);
        }
        next = func.next_block(block);
    }
}

fn inline_lone_arguments(func: &mut Function, cfg: &Cfg) -> bool {
    let mut changed = false;
    for &block in cfg.reverse_postorder() {
        let [edge] = *cfg.incoming(block) else { continue };
        for position in 0..func[block].params.len() {
            func.replace(func[block].params[position], edge.get(func).args[position]);
            changed = true;
        }
    }
    func.commit();
    changed
}

/// Turns a branch on `i32.eqz x` into one on `x`: structuring picks the polarity afresh.
fn strip_negations(func: &mut Function, uses: &SecondaryMap<Value, u32>) {
    for block in func.block_ids() {
        let branch = func[block].terminator.inst;
        while func.op(branch) == Op::BrIf
            && let condition = func.args(branch)[0]
            && (func.op(condition), uses[condition]) == (Op::I32Eqz, 1)
        {
            func.args_mut(branch)[0] = func.args(condition)[0];
            func[block].terminator.edges.swap(0, 1);
            func.remove(condition);
        }
    }
}

fn drop_unused(
    module: &Module,
    func: &mut Function,
    cfg: &Cfg,
    uses: &mut SecondaryMap<Value, u32>,
) {
    for &block in cfg.reverse_postorder().iter().rev() {
        for position in (0..func[block].insts.len()).rev() {
            let inst = func[block].insts[position];
            if uses[inst] == 0
                && func.ty(inst) != Type::NONE
                && module.effects(func, inst).is_erasable()
            {
                func.args(inst).iter().for_each(|&arg| uses[arg] -= 1);
                func.remove(inst);
            }
        }
    }
    let params = cfg.reverse_postorder()[1..].iter().flat_map(|&block| &func[block].params);
    let unused: Vec<Value> = params.copied().filter(|&param| uses[param] == 0).collect();
    unused.iter().for_each(|&param| func.remove(param));
    func.commit();
    if !unused.is_empty() {
        *uses = use_counts(func);
    }
}

fn choose_carried(
    module: &Module,
    func: &Function,
    cfg: &Cfg,
    uses: &SecondaryMap<Value, u32>,
) -> SecondaryMap<Block, Option<u32>> {
    let mut carried = func.block_map(None);
    if cfg.reverse_postorder()[1..].iter().all(|&block| func[block].params.is_empty()) {
        return carried;
    }
    let homes = defining_blocks(func);
    let mut used_in = func.value_map(PackedOption::<Block>::default());
    let strict_uses = LazyCell::new(|| non_null::strict_uses(module, func));
    let mut preset = FxHashSet::default();
    for header in cfg.loop_headers() {
        let pairs = func[header].params.iter().zip(&cfg.incoming(header)[0].get(func).args);
        let constants = pairs.filter(|&(_, &arg)| func.op(arg) == Op::Const);
        preset.extend(constants.filter_map(|(&param, &arg)| Some((func.origin(param)?, arg))));
    }
    for &block in &cfg.reverse_postorder()[1..] {
        let data = &func[block];
        let is_table = |edge: &EdgeRef| func.terminator_op(edge.from) == Op::BrTable;
        if data.params.is_empty()
            || cfg.is_loop_header(block)
            || func.is_pad(block)
            || cfg.incoming(block).iter().any(is_table)
        {
            continue;
        }
        for inst in data.all_insts() {
            func.args(inst).iter().for_each(|&arg| used_in[arg] = block.into());
        }
        let estimate =
            CarryEstimate { func, uses, homes: &homes, carried: &carried, preset: &preset };
        let price = |position: usize| {
            let param = data.params[position];
            let passed_on = data.insts.is_empty()
                && matches!(data.edges(), [edge] if edge.args.len() <= 8 && edge.args.contains(&param));
            let at_target = match (used_in[param] == block.into() || passed_on, uses[param]) {
                (true, 1) => -cost::LOCAL,
                (true, _) => 0,
                (false, _) => cost::LOCAL,
            };
            let mut last_branched = None;
            let edges = cfg
                .incoming(block)
                .iter()
                .map(|&edge| estimate.edge_cost(edge, block, position, &mut last_branched));
            // A local that the predecessors set counts as unset here, so reads of it are checked.
            let checks = if func.ty(param).is_non_null() { strict_uses[param] } else { 0 };
            at_target + edges.sum::<Bytes>() - cost::OPERATOR * Bytes::from(checks)
        };
        let best = (0..data.params.len()).map(|position| (price(position), position as u32)).min();
        carried[block] = best.filter(|best| best.0 < 0).map(|best| best.1);
    }
    carried
}

struct CarryEstimate<'a> {
    func: &'a Function,
    uses: &'a SecondaryMap<Value, u32>,
    homes: &'a SecondaryMap<Value, PackedOption<Block>>,
    carried: &'a SecondaryMap<Block, Option<u32>>,
    /// The locals of the input with which a loop starts, each with its constant. One copy serves both the
    /// loop and a path around it.
    preset: &'a FxHashSet<(u32, Value)>,
}

impl CarryEstimate<'_> {
    /// The bytes that pushing an argument takes, beyond those of leaving it in the parameter's local.
    /// `last_branched` is the argument of the conditional edge before, whose copy may serve this one too.
    fn edge_cost(
        &self,
        edge: EdgeRef,
        target: Block,
        position: usize,
        last_branched: &mut Option<Value>,
    ) -> Bytes {
        let (func, from) = (self.func, edge.from);
        let (arg, param) = (edge.get(func).args[position], func[target].params[position]);
        let is_preset = |local| self.preset.contains(&(local, arg));
        let needs_copy =
            cost::copy(func, arg, param) > 0 && !func.origin(param).is_some_and(is_preset);
        let push = cost::push(func, arg);
        let in_a_local =
            if needs_copy && *last_branched != Some(arg) { -cost::LOCAL } else { push };
        if func.terminator_op(from) != Op::Jump {
            *last_branched = Some(arg);
            // A `br_if` leaves its value to be dropped.
            return in_a_local + cost::OPERATOR;
        }
        let is_fresh = self.homes[arg] == from.into()
            && (func.op(arg) != Op::Param
                || self.carried[from]
                    .is_some_and(|carried| func[from].params[carried as usize] == arg));
        match (is_fresh, self.uses[arg]) {
            (true, 1) => -cost::LOCAL,
            (true, _) if func[from].insts.last() == Some(&arg) => 0,
            _ => in_a_local,
        }
    }
}

/// Gives each conditional edge that carries a value a block in which to push it.
fn isolate_carrying_edges(func: &mut Function, carried: &SecondaryMap<Block, Option<u32>>) -> bool {
    let before = func.block_count();
    for block in func.block_ids() {
        for index in
            0..if func.terminator_op(block) == Op::Jump { 0 } else { func[block].edges().len() }
        {
            if carried[func[block].edges()[index].target].is_some() {
                func.split_edge(block, index);
            }
        }
    }
    func.block_count() > before
}

/// How far up the dominator tree a constant's home is sought before the entry is taken instead.
const MAX_CLIMB: usize = 64;

/// Puts each wide constant that is used often enough at the start of a block above its uses.
fn share_constants(
    func: &mut Function,
    costs: Costs,
    dominators: &Dominators,
    uses: &SecondaryMap<Value, u32>,
) -> SecondaryMap<Value, bool> {
    #[derive(Clone, Copy)]
    struct Candidate {
        home: Block,
        used_at_home: bool,
        count: Bytes,
    }
    let mut candidates =
        SecondaryMap::<Value, Option<Candidate>>::with_capacity(func.value_count());
    let is_wide = func.constants_where(|value, constant| {
        (uses[value] >= 2 || constant.is_zero())
            && cost::constant(constant) > cost::LOCAL
            && !constant.ty().is_reference()
            && !func.is_undef(value)
    });
    for &block in dominators.preorder() {
        let users =
            func[block].all_insts().filter(|&inst| func.has_operand(inst, |it| is_wide[it]));
        let operands = users.flat_map(|inst| func.args(inst));
        let arguments = func[block].edges().iter().flat_map(|edge| &edge.args);
        // One copy often serves several edges, so arguments need the constant but do not count.
        let weighed = operands.map(|arg| (arg, 1)).chain(arguments.map(|arg| (arg, 0)));
        for (&arg, weight) in weighed.filter(|&(&arg, _)| is_wide[arg]) {
            let candidate = candidates[arg].get_or_insert(Candidate {
                home: block,
                used_at_home: true,
                count: 0,
            });
            candidate.count += weight;
            let ancestors = std::iter::successors(Some(candidate.home), |&b| dominators.parent(b));
            let mut homes = ancestors.take(MAX_CLIMB).filter(|&home| !func.is_pad(home));
            let home =
                homes.find(|&home| dominators.dominates(home, block)).unwrap_or(func.entry());
            candidate.used_at_home &= home == candidate.home;
            candidate.home = home;
        }
    }

    let mut shared = func.value_map(false);
    let mut ranked = Vec::new();
    for (value, candidate) in candidates.iter() {
        let candidate = candidate.filter(|candidate| candidate.count > 0);
        let (Some(candidate), Some(constant)) = (candidate, func.as_const(value)) else { continue };
        let saved = (candidate.count - 1) * (cost::constant(constant) - cost::LOCAL);
        let set_up = cost::LOCAL * if candidate.used_at_home { 1 } else { 2 };
        let indices = Size::INDEX_SURPRISE * (candidate.count - 1);
        let gain = Size::within_repeat(saved) - indices - Size::novel(set_up);
        if constant.is_zero() {
            shared[value] = true;
        } else if costs.worth(gain) > 0 {
            ranked.push((std::cmp::Reverse(saved - set_up), candidate.home, value));
        }
    }
    ranked.sort_unstable();
    let mut placed: Vec<_> =
        ranked.iter().take(MAX_SHARED).map(|&(_, home, value)| (home, value)).collect();
    placed.iter().for_each(|&(_, value)| shared[value] = true);
    placed.sort();
    for group in placed.chunk_by(|a, b| a.0 == b.0) {
        let home = group[0].0;
        let start = usize::from(func.receive(home).is_some());
        func[home].insts.splice(start..start, group.iter().map(|entry| entry.1));
    }
    shared
}

/// Each one is live for long, and takes one of the 128 short indices.
const MAX_SHARED: usize = 32;
