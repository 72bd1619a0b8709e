//! What inlining a call would do to the encoded size.

use std::cell::LazyCell;

use smallvec::SmallVec;

use crate::analysis::cost::{self, Bytes, LOCAL};
use crate::analysis::{CallSite, use_counts};
use crate::ir::{Function, Imm, Module, Op};
use crate::passes::ModuleContext;

/// A function of more instructions pays only where it is called once, so it is not measured.
const MEASURED_INSTRUCTIONS: Bytes = 40;

/// What the inliner knows of a function.
#[derive(Default)]
pub struct Profile {
    /// The bytes of its code: measured if it is small and has several callers, otherwise estimated.
    pub size: Bytes,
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
        may_pay: impl Fn(Bytes) -> bool,
        cx: &ModuleContext<'_>,
    ) -> Profile {
        let digest = func.digest();
        let count = Bytes::from(digest.inst_count + digest.param_count) + func.vars.len() as Bytes;
        // The parameters, the return and the call all go; whatever else there is takes a byte or two.
        let least_growth = 3 * (count - func.params().len() as Bytes - 1) / 2 - cost::CALL;
        if count > MEASURED_INSTRUCTIONS || !may_pay(least_growth) {
            return Profile { size: count * cost::TYPICAL_INSTRUCTION, ..Profile::default() };
        }
        let uses = use_counts(func);
        Profile {
            size: Bytes::from((cx.encoded_size)(module, func)) - cost::BODY,
            is_measured: true,
            has_early_return: func.returns().count() > 1,
            param_uses: func.params().iter().map(|&param| uses[param]).collect(),
        }
    }
}

/// How much inlining each of a function's calls adds, apart from the size of the callee's code.
pub fn overheads<'a>(
    func: &Function,
    sites: &[CallSite],
    profile: impl Fn(&CallSite) -> &'a Profile,
) -> Vec<Bytes> {
    let uses = LazyCell::new(|| use_counts(func));
    let overhead = |site: &CallSite| {
        let callee = profile(site);
        let mut overhead = -cost::operator(Op::Call, Imm::Func(site.callee));
        // Early returns branch to a label.
        overhead += if callee.has_early_return { cost::LABEL } else { 0 };
        for (&arg, &reads) in func.args(site.inst).iter().zip(&callee.param_uses) {
            let reads = Bytes::from(reads);
            overhead += match func.as_const(arg) {
                // It takes the place of each read, and will often fold.
                Some(constant) => {
                    let size = cost::constant(constant);
                    (reads * (size - LOCAL)).min(size + LOCAL) - size - cost::OPERATOR
                }
                // The callee reads the caller's local, or computes the argument where it reads it.
                None if reads <= 1 || func.op(arg) == Op::Param || uses[arg] > 1 => -LOCAL,
                // A `tee` takes the place of the first read.
                None => 0,
            };
        }
        overhead
    };
    sites.iter().map(overhead).collect()
}
