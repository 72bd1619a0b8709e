//! Why a call is inlined or stays, and the remark that says so.

use crate::analysis::CallSite;
use crate::analysis::cost::{Bits, Bytes};
use crate::ir::FuncId;
use crate::passes::{Remark, Remarker};

/// The decision on one call, with the numbers behind it.
#[derive(Clone, Copy)]
pub enum Verdict {
    /// The callee moves into its only caller.
    OnlyCall,
    /// The callee is no larger than the size that is always inlined.
    Always {
        limit: Bytes,
    },
    /// Removing the callee pays for all its copies.
    AllPay {
        calls: usize,
        gain: Bits,
    },
    /// This copy adds nothing, or is worth what it adds.
    Pays {
        growth: Bytes,
    },
    /// No call to the callee is inlined, because of what this says of it.
    Barred(&'static str),
    TooLargeToMove {
        limit: Bytes,
    },
    TooLargeToCopy {
        calls: usize,
    },
    Recursive,
    SealedCaller,
    CallerFull {
        caller: Bytes,
        limit: Bytes,
    },
    /// The two that [`Slowdowns`](super::slowdowns::Slowdowns) finds.
    HotLoop,
    DeepFrame {
        words: u32,
        limit: u32,
    },
    /// `gain` is that of inlining all calls and removing the callee, if that can be done.
    Costly {
        growth: Bytes,
        worth: Bytes,
        calls: usize,
        gain: Option<Bits>,
    },
    OverBudget {
        growth: Bytes,
        budget: Bytes,
    },
}

impl Verdict {
    /// Tells of a call in `caller` to a function of `size` bytes.
    #[cold]
    pub fn tell(self, remarker: Remarker<'_>, caller: FuncId, site: CallSite, size: Bytes) {
        let callee = remarker.label(site.callee);
        let inlined =
            |name, why| Remark::applied(name, format!("`{callee}` {why}")).with("size", size);
        let stays =
            |name, why| Remark::missed(name, format!("`{callee}` {why}")).with("size", size);
        let remark = match self {
            Verdict::OnlyCall => inlined("only-call", "moves into its only caller"),
            Verdict::Always { limit } => {
                inlined("always", "is always inlined").with("limit", limit)
            }
            Verdict::AllPay { calls, gain } => {
                inlined("all-pay", "can go once every call is inlined")
                    .with("calls", calls)
                    .with("gain_bits", gain)
            }
            Verdict::Pays { growth } if growth <= 0 => {
                inlined("shorter", "is no longer than its call").with("growth", growth)
            }
            Verdict::Pays { growth } => inlined("faster", "is worth a copy").with("growth", growth),
            Verdict::Barred(why) => stays("barred", why),
            Verdict::TooLargeToMove { limit } => {
                stays("too-large", "is too large to move into its only caller").with("limit", limit)
            }
            Verdict::TooLargeToCopy { calls } => {
                stays("too-large", "is too large for a copy to pay").with("calls", calls)
            }
            Verdict::Recursive => stays("recursive", "leads back to its caller"),
            Verdict::SealedCaller => {
                stays("sealed", "is called from code that Asyncify has sealed")
            }
            Verdict::CallerFull { caller, limit } => {
                let remark = stays("caller-full", "would make its caller too large");
                remark.with("caller", caller).with("limit", limit)
            }
            Verdict::HotLoop => {
                stays("hot-loop", "would move its work into a loop, which engines optimize late")
            }
            Verdict::DeepFrame { words, limit } => {
                let remark = stays("deep-frame", "would grow the frame of a recursive function");
                remark.with("words", words).with("limit", limit)
            }
            Verdict::Costly { growth, worth, calls, gain } => {
                let remark = stays("costly", "would add more bytes than the call is worth");
                let remark =
                    remark.with("growth", growth).with("worth", worth).with("calls", calls);
                gain.into_iter().fold(remark, |remark, gain| remark.with("gain_bits", gain))
            }
            Verdict::OverBudget { growth, budget } => {
                let remark =
                    stays("over-budget", "would grow the module past what is allowed for speed");
                remark.with("growth", growth).with("budget", budget)
            }
        };
        let body = remarker.module.funcs[caller].body.as_deref();
        remarker.add(caller, remark.at(body.and_then(|body| body.source(site.inst))));
    }
}
