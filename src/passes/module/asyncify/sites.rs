//! What each call that can unwind needs in order to run again.
//!
//! That is what is live across it, and its operands unless the callee ignores them. The instructions
//! that compute the operands stay with the call, and run again with it, where that is harmless: the
//! back end then needs no locals for them.

use cranelift_entity::{SecondaryMap, SparseSet};

use super::Problem;
use super::reach::{Arguing, Reach};
use crate::analysis::cost;
use crate::analysis::{Liveness, use_counts};
use crate::ir::{
    Block, Const, Cursor, Effects, Function, HeapType, Imm, Op, Type, Value, Values, map_uses,
};
use crate::passes::{Changed, Context};

/// What one more place in a frame takes: a read in order to save it, and a call and a write to restore it.
const PLACE: cost::Bytes = 2 * cost::LOCAL + cost::CALL;

/// A call that can unwind.
#[derive(Clone)]
pub struct Site {
    pub call: Value,
    /// The first instruction that runs again when rewinding.
    pub resume_at: Value,
    pub saved: Vec<Value>,
    /// What the instructions from there to the call use besides, for which any value will do.
    pub ignored: Values,
}

#[derive(Clone, Default)]
pub struct Sites {
    /// Each block's, in order.
    pub of_block: SecondaryMap<Block, Vec<Site>>,
    pub count: usize,
    /// The calls across which a caught exception is live. They cannot be resumed.
    pub in_handlers: Vec<Value>,
}

/// The sites of a function, if it has any.
pub fn find(
    func: &mut Function,
    reach: &Reach,
    cx: &mut Context<'_>,
) -> Result<Option<Sites>, Problem> {
    let (module, id) = (cx.module, cx.id);
    let arguing = |func: &Function, inst| reach.site(module, id, func, inst);
    if !reach.is_instrumented(id) || func.insts().all(|inst| arguing(func, inst).is_none()) {
        return Ok(None);
    }
    let mut cursor = Cursor::new(module, func);
    for block in cursor.block_ids() {
        // A frame must be there to be found again.
        if arguing(&cursor, cursor[block].terminator.inst).is_some() {
            cursor.expand_tail_call(block);
        }
    }
    drop(cursor);
    if !func.vars.is_empty() {
        cx.promote_variables(func);
    }
    if !func.vars.is_empty() {
        return Err("it has variables that cannot become SSA values".into());
    }
    let mut is_site = func.value_map(false);
    func.insts().for_each(|inst| is_site[inst] = arguing(func, inst).is_some());
    if rematerialize(func, &is_site, &*liveness(func, cx)?, cx) {
        cx.tidy(func, Changed::VALUES);
    }

    let (liveness, uses) = (liveness(func, cx)?, use_counts(func));
    let (mut sites, mut live, mut budget) =
        (Sites::default(), SparseSet::new(), super::frame::budget(func));
    let mut func = Cursor::new(module, func);
    for block in func.block_ids() {
        let mut calls = Vec::new();
        liveness.walk_back(&func, block, &mut live, |inst, across| {
            if is_site[inst] && budget > 0 {
                budget = budget.saturating_sub(across.len());
                calls.push((inst, across.to_vec()));
            }
        });
        if calls.is_empty() {
            continue;
        }
        let mut order = Vec::with_capacity(func[block].insts().len() + 1);
        for inst in Vec::from_iter(func[block].all_insts()) {
            if let Some((call, saved)) = calls.pop_if(|call| call.0 == inst) {
                let is_exception = |ty: Type| {
                    ty == Type::TOKEN || ty.reference().is_some_and(|it| it.heap == HeapType::Exn)
                };
                if saved.iter().any(|&value| is_exception(func.ty(value))) {
                    sites.in_handlers.push(call);
                } else {
                    let arguing = arguing(&func, call).expect("it is a site");
                    let site =
                        Replay { func: &func, uses: &uses, saved }.site(call, arguing, &mut order);
                    check(&func, &site)?;
                    sites.of_block[block].push(site);
                    sites.count += 1;
                }
            }
            order.push(inst);
        }
        order.pop();
        func.reschedule(block, order);
    }
    if budget == 0 { Err(super::frame::too_large()) } else { Ok(Some(sites)) }
}

pub fn liveness(func: &Function, cx: &mut Context<'_>) -> Result<std::rc::Rc<Liveness>, Problem> {
    cx.liveness(func).ok_or_else(super::frame::too_large)
}

fn check(func: &Cursor<'_>, site: &Site) -> Result<(), Problem> {
    let has_no_filler = |&value: &Value| Const::filler(func.ty(value)).is_none();
    if site.saved.iter().all(|&value| !func.ty(value).is_reference())
        && !site.ignored.iter().any(has_no_filler)
    {
        return Ok(());
    }
    let call = match func.imm(site.call) {
        Imm::Func(callee) => format!("its call to `{}`", func.module.func_label(callee)),
        _ => "an indirect call".into(),
    };
    Err(format!("a reference is live across {call}, and cannot be saved in memory"))
}

/// Computes a value again at each use, instead of saving it, if it follows from what is saved anyway
/// and that takes fewer bytes. Returns whether any did.
fn rematerialize(
    func: &mut Function,
    is_site: &SecondaryMap<Value, bool>,
    liveness: &Liveness,
    cx: &Context<'_>,
) -> bool {
    let uses = use_counts(func);
    let operand = |func: &Function, inst| {
        func.args(inst).iter().copied().find(|&arg| func.op(arg) != Op::Const)
    };
    let is_cheap = |inst: Value| {
        let (op, args) = (func.op(inst), func.args(inst));
        if !op.is_instruction()
            || func.ty(inst) == Type::NONE
            || op.is_slow()
            || !cx.module.effects(func, inst).is_pure()
        {
            return false;
        }
        let size = cost::instruction(func, inst)
            + args.iter().map(|&arg| cost::push(func, arg)).sum::<cost::Bytes>();
        let count = cost::Bytes::from(uses[inst]);
        args.iter().filter(|&&arg| func.op(arg) != Op::Const).count() <= 1
            && !op.is_call()
            && (func.ty(inst).is_reference()
                || count * size <= size + (count + 1) * cost::LOCAL + PLACE / 2)
    };
    // Whether each value that is live across a site can be computed again after all of them.
    let mut verdicts = func.value_map(None);
    let (mut live, mut seen_at) = (SparseSet::new(), func.value_map(None));
    let mut budget = super::frame::budget(func);
    for block in func.blocks() {
        liveness.walk_back(func, block, &mut live, |inst, across| {
            if !is_site[inst] || budget == 0 {
                return;
            }
            budget = budget.saturating_sub(across.len());
            across.iter().for_each(|&value| seen_at[value] = Some(inst));
            for &value in across {
                verdicts[value] = Some(
                    verdicts[value].unwrap_or_else(|| is_cheap(value))
                        && operand(func, value).is_none_or(|arg| seen_at[arg] == Some(inst)),
                );
            }
        });
    }
    // A pad can compute nothing.
    for pad in func.blocks().filter(|&block| func.is_pad(block)) {
        func.for_each_use(pad, |value| verdicts[value] = None);
    }
    let is_chosen = |func: &Function, value: Value| {
        verdicts[value] == Some(true)
            && operand(func, value).is_none_or(|arg| verdicts[arg] != Some(true))
    };
    let chosen = Vec::from_iter(func.insts().filter(|&inst| is_chosen(func, inst)));
    if chosen.is_empty() || budget == 0 {
        return false;
    }
    let mut is_copied = func.value_map(false);
    chosen.iter().for_each(|&inst| is_copied[inst] = true);
    let mut func = Cursor::new(cx.module, func);
    for block in func.block_ids() {
        replace_before_uses(&mut func, block, |func, value| {
            is_copied[value].then(|| func.insert_copy(None, value, &func.operands(value)))
        });
    }
    chosen.into_iter().for_each(|inst| func.remove(inst));
    true
}

/// Lets `replace` put something in the place of each operand in `block`, with the cursor at its user.
pub fn replace_before_uses(
    func: &mut Cursor<'_>,
    block: Block,
    mut replace: impl FnMut(&mut Cursor<'_>, Value) -> Option<Value>,
) {
    func.flush();
    let (count, mut position, mut operands) = (func[block].insts().len(), 0, 0);
    let arities = Vec::from_iter(func[block].insts().iter().map(|&inst| func.args(inst).len()));
    func.goto(block, 0);
    map_uses(func, block, |func, value| {
        while position < count && operands == arities[position] {
            (position, operands) = (position + 1, 0);
            func.goto(block, position);
        }
        operands += 1;
        replace(func, value).unwrap_or(value)
    });
}

/// Chooses the instructions that run again before one call.
struct Replay<'a> {
    func: &'a Cursor<'a>,
    uses: &'a SecondaryMap<Value, u32>,
    saved: Vec<Value>,
}

impl Replay<'_> {
    /// `order` holds the instructions before the call. Those that run again move to its end.
    fn site(mut self, call: Value, arguing: Arguing, order: &mut Vec<Value>) -> Site {
        let func = self.func;
        let is_indirect = !matches!(func.imm(call), Imm::Func(_));
        let mut wanted = Vec::<(Value, bool)>::new();
        for (index, &arg) in func.args(call).iter().enumerate() {
            let is_target = is_indirect && index + 1 == func.args(call).len();
            wanted.push((arg, is_target || arguing == Arguing::Repeated));
        }
        let (mut again, mut once) = (Vec::new(), Vec::new());
        // A write ends the search, and so does the call before, which keeps it linear.
        while let Some(inst) = order.pop_if(|&mut inst| self.only_reads(inst)) {
            let need = wanted.iter().position(|it| it.0 == inst).filter(|_| self.uses[inst] == 1);
            match need.and_then(|at| Some((at, self.operands_matter(inst, wanted[at].1)?))) {
                Some((at, matter)) => {
                    wanted.swap_remove(at);
                    wanted.extend(func.args(inst).iter().map(|&arg| (arg, matter)));
                    again.push(inst);
                }
                None => once.push(inst),
            }
        }
        let resume_at = again.last().copied().unwrap_or(call);
        order.extend(once.into_iter().rev().chain(again.into_iter().rev()));

        wanted.retain(|it| func.op(it.0) != Op::Const);
        self.saved.extend(wanted.iter().filter(|it| it.1).map(|it| it.0));
        self.saved.sort_unstable();
        self.saved.dedup();
        let mut ignored = Values::from_iter(wanted.iter().map(|it| it.0));
        ignored.retain(|value| self.saved.binary_search(value).is_err());
        ignored.sort_unstable();
        ignored.dedup();
        Site { call, resume_at, saved: self.saved, ignored }
    }

    fn only_reads(&self, inst: Value) -> bool {
        let effects = self.func.module.effects(self.func, inst);
        !self.func.op(inst).is_call() && effects.without(Effects::READS | Effects::TRAP).is_pure()
    }

    /// If `inst` may run again: whether its operands must then be what they were. `matters` says so of its result.
    fn operands_matter(&self, inst: Value, matters: bool) -> Option<bool> {
        let (func, effects) = (self.func, self.func.module.effects(self.func, inst));
        let is_saved = |arg: &Value| func.op(*arg) == Op::Const || self.saved.contains(arg);
        if effects.is_pure() {
            let unsaved = func.args(inst).iter().filter(|arg| !is_saved(arg));
            let adds_reference = unsaved.clone().any(|&arg| func.ty(arg).is_reference());
            return (!adds_reference && (!matters || unsaved.count() <= 1)).then_some(matters);
        }
        // What it reads may have changed. Memory never shrinks, so a load that once was in bounds still is.
        let is_harmless = effects.is_erasable() || func.op(inst).access_size().is_some();
        (!matters && is_harmless && func.args(inst).iter().all(is_saved)).then_some(true)
    }
}
