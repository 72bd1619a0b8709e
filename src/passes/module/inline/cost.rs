//! What inlining a call would do to the encoded size.

use smallvec::SmallVec;

use crate::analysis::{CallSite, Cfg, Loops, use_counts};
use crate::ir::size::{self, LOCAL_ACCESS};
use crate::ir::{Function, Imm, Module, Op};
use crate::passes::ModuleContext;
use crate::passes::module::bodies::returns;

/// A function of more instructions pays only where it is called once, so it is not measured.
const MEASURED_INSTRUCTIONS: usize = 40;

/// The usual size of an instruction with its share of constants and local accesses.
const BYTES_PER_INSTRUCTION: i64 = 5;

/// An encoded body's count of local declarations, and its `end`.
const BODY_FRAME: i64 = 2;

/// What a function takes besides its code: the frame, its length and its type index.
pub const DECLARATION: i64 = BODY_FRAME + 2;

/// A `block` and its `end`, for early returns to branch to.
const EXIT_BLOCK: i64 = 3;

/// What the planner knows of a function.
#[derive(Default)]
pub struct Profile {
    /// The bytes of its code: measured if it is small and has several callers, otherwise estimated.
    pub size: i64,
    /// Whether its size was measured.
    pub is_measured: bool,
    has_early_return: bool,
    param_uses: SmallVec<[u32; 4]>,
}

impl Profile {
    /// Looks at `func`. Measuring costs a lowering, and is done only if `may_be_copied`.
    pub fn new(
        module: &Module,
        func: &Function,
        may_be_copied: bool,
        cx: &ModuleContext<'_>,
    ) -> Profile {
        let count =
            func.blocks().map(|b| func[b].insts.len() + func[b].params.len() + 1).sum::<usize>();
        let count = count + func.vars.len();
        if !may_be_copied || count > MEASURED_INSTRUCTIONS {
            return Profile { size: count as i64 * BYTES_PER_INSTRUCTION, ..Profile::default() };
        }
        let uses = use_counts(func);
        Profile {
            size: i64::from((cx.encoded_size)(module, func)) - BODY_FRAME,
            is_measured: true,
            has_early_return: returns(func).count() > 1,
            param_uses: func.params().iter().map(|&param| uses[param]).collect(),
        }
    }
}

/// What the planner knows of a call.
#[derive(Clone, Copy, Default)]
pub struct SiteCost {
    /// How much the caller grows, apart from the size of the callee's code.
    pub overhead: i64,
    /// Whether a loop holds the call.
    pub in_loop: bool,
}

/// The costs of a function's calls.
pub fn site_costs<'a>(
    func: &Function,
    sites: &[CallSite],
    profile: impl Fn(&CallSite) -> &'a Profile,
) -> Vec<SiteCost> {
    let loops = Loops::compute(func, &Cfg::compute(func));
    let uses = use_counts(func);
    let access = i64::from(LOCAL_ACCESS);
    let cost = |site: &CallSite| {
        let callee = profile(site);
        let mut overhead = -i64::from(size::instruction(Op::Call, Imm::Func(site.callee)));
        overhead += if callee.has_early_return { EXIT_BLOCK } else { 0 };
        for (&arg, &reads) in func.args(site.inst).iter().zip(&callee.param_uses) {
            let reads = i64::from(reads);
            overhead += match func.as_const(arg) {
                // It takes the place of each read, and will often fold.
                Some(constant) => {
                    let size = i64::from(size::constant(constant));
                    (reads * (size - access)).min(size + access) - size - 1
                }
                // The callee reads the caller's local, or computes the argument where it reads it.
                None if reads <= 1 || uses[arg] > 1 || func.op(arg) == Op::Param => -access,
                // A `tee` takes the place of the first read.
                None => 0,
            };
        }
        SiteCost { overhead, in_loop: loops.depth(site.block) > 0 }
    };
    sites.iter().map(cost).collect()
}
