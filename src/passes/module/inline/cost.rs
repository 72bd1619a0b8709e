//! What inlining a call would do to the encoded size.

use std::cell::LazyCell;

use smallvec::SmallVec;

use crate::analysis::{CallSite, use_counts};
use crate::ir::size::{self, LOCAL_ACCESS};
use crate::ir::{Function, Imm, Module, Op};
use crate::passes::ModuleContext;
use crate::passes::module::bodies::returns;

/// A function of more instructions pays only where it is called once, so it is not measured.
const MEASURED_INSTRUCTIONS: i64 = 40;

/// The usual size of an instruction with its share of constants and local accesses.
const BYTES_PER_INSTRUCTION: i64 = 5;

/// An encoded body's count of local declarations, and its `end`.
const BODY_FRAME: i64 = 2;

/// What a function takes besides its code: the frame, its length and its type index.
pub const DECLARATION: i64 = BODY_FRAME + 2;

/// A `block` and its `end`, for early returns to branch to.
const EXIT_BLOCK: i64 = 3;

/// What the inliner knows of a function.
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
    /// Estimates the size of `func`, and measures it if `may_pay` holds for a low guess at what one
    /// copy would add. Measuring costs a lowering.
    pub fn new(
        module: &Module,
        func: &Function,
        may_pay: impl Fn(i64) -> bool,
        cx: &ModuleContext<'_>,
    ) -> Profile {
        let counts =
            func.blocks().map(|block| func[block].insts.len() + func[block].params.len() + 1);
        let count = (counts.sum::<usize>() + func.vars.len()) as i64;
        // The parameters, the return and the call all go; whatever else there is takes a byte or two.
        let least_growth = 3 * (count - func.params().len() as i64 - 1) / 2 - 3;
        if count > MEASURED_INSTRUCTIONS || !may_pay(least_growth) {
            return Profile { size: count * BYTES_PER_INSTRUCTION, ..Profile::default() };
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

/// How much inlining each of a function's calls adds, apart from the size of the callee's code.
pub fn overheads<'a>(
    func: &Function,
    sites: &[CallSite],
    profile: impl Fn(&CallSite) -> &'a Profile,
) -> Vec<i64> {
    let uses = LazyCell::new(|| use_counts(func));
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
                None if reads <= 1 || func.op(arg) == Op::Param || uses[arg] > 1 => -access,
                // A `tee` takes the place of the first read.
                None => 0,
            };
        }
        overhead
    };
    sites.iter().map(cost).collect()
}
