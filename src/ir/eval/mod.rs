//! The one evaluator of operators on constants. Passes and global initialisers all fold through it.
//!
//! Results are bit-exact. Where arithmetic yields a NaN the spec lets an engine choose the payload,
//! and the evaluator picks the positive canonical NaN, which is always among the choices. Relaxed
//! SIMD is never folded, since an engine must make the same choice every time.

mod scalar;
mod simd;

use smallvec::SmallVec;

use super::{
    Const, ConstExpr, ConstStep, Features, Function, GlobalId, HeapType, Imm, Module, Op, RefType,
    Value,
};

/// What an operator does with constant operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Folded {
    /// It gives this result, and does nothing else.
    Value(Const),
    /// It gives these two results, and does nothing else.
    Pair(Const, Const),
    /// It is certain to trap.
    Trap,
    /// Only running it can tell.
    Unknown,
}

impl Folded {
    /// The result, if there is exactly one.
    #[inline]
    pub fn value(self) -> Option<Const> {
        if let Folded::Value(constant) = self { Some(constant) } else { None }
    }
}

impl Op {
    /// Applies a numeric operator to constants. [`Module::evaluate`] also knows references and globals.
    ///
    /// ```
    /// use irtool::ir::{Const, Folded, Imm, Op};
    ///
    /// let divide = |a, b| Op::I32DivS.evaluate(Imm::None, &[Const::I32(a), Const::I32(b)]);
    /// assert_eq!(divide(-7, 2), Folded::Value(Const::I32(-3)));
    /// assert_eq!(divide(i32::MIN, -1), Folded::Trap);
    /// ```
    pub fn evaluate(self, imm: Imm, args: &[Const]) -> Folded {
        match (self, args) {
            (Op::Select, &[a, b, Const::I32(test)]) => Folded::Value(if test != 0 { a } else { b }),
            _ if self.feature() == Features::SIMD => {
                if args.iter().any(|arg| matches!(arg, Const::Undef(_))) {
                    return Folded::Unknown;
                }
                simd::evaluate(self, imm, args).map_or(Folded::Unknown, Folded::Value)
            }
            _ => scalar::evaluate(self, args),
        }
    }
}

/// How many reads of other globals one query follows. It bounds both the time and the recursion.
const GLOBAL_READS: u32 = 64;

impl Module {
    /// Applies any operator to constants.
    pub fn evaluate(&self, op: Op, imm: Imm, args: &[Const]) -> Folded {
        use Const::{Func, I32, Null};
        let truth = |holds: bool| Folded::Value(I32(holds.into()));
        match (op, imm, args) {
            (Op::GlobalGet, Imm::Global(global), _) => {
                self.global_value(global).map_or(Folded::Unknown, Folded::Value)
            }
            (Op::RefIsNull, _, &[input]) => truth(matches!(input, Null(_))),
            (Op::RefEq, _, [Null(_), Null(_)]) => truth(true),
            (Op::RefAsNonNull, _, &[input @ Func(..)]) => Folded::Value(input),
            (Op::RefTest, Imm::Ref(to), &[input]) => {
                self.passes_cast(input, to).map_or(Folded::Unknown, truth)
            }
            (Op::RefCast, Imm::Ref(to), &[input]) => match (self.passes_cast(input, to), input) {
                (Some(true), Null(_)) => Folded::Value(Null(to.heap)),
                (Some(true), _) => Folded::Value(input),
                (Some(false), _) => Folded::Trap,
                (None, _) => Folded::Unknown,
            },
            (Op::AnyConvertExtern, _, [null @ Null(_)]) => {
                Folded::Value(Null(self.shared_like(HeapType::Any, null.ty())))
            }
            (Op::ExternConvertAny, _, [null @ Null(_)]) => {
                Folded::Value(Null(self.shared_like(HeapType::Extern, null.ty())))
            }
            (_, _, [Null(_), ..]) if op.dereferenced(args.len()).next() == Some(0) => Folded::Trap,
            (Op::CallRef | Op::ReturnCallRef, _, [.., Null(_)]) => Folded::Trap,
            _ => op.evaluate(imm, args),
        }
    }

    /// Folds one instruction whose operands are all constants. Nothing is changed.
    pub fn fold(&self, func: &Function, inst: Value) -> Folded {
        let operands = func.args(inst).iter().map(|&arg| func.as_const(func.resolve(arg)));
        let mut args = SmallVec::<[Const; 4]>::new();
        for operand in operands {
            let Some(constant) = operand else { return Folded::Unknown };
            args.push(constant);
        }
        self.evaluate(func.op(inst), func.imm(inst), &args)
    }

    /// Whether a constant reference has type `to`, unless only the host knows.
    pub fn passes_cast(&self, reference: Const, to: RefType) -> Option<bool> {
        match reference {
            Const::Null(_) => Some(to.nullable),
            Const::Func(_, heap) if self.types.is_heap_subtype(heap, to.heap) => Some(true),
            // An imported function may have a subtype of the type that it is declared with.
            Const::Func(func, _) if self.funcs[func].import.is_none() => Some(false),
            _ => None,
        }
    }

    /// The value that a global always holds, if it is immutable and its initialiser folds.
    pub fn global_value(&self, global: GlobalId) -> Option<Const> {
        self.global_value_within(global, &mut { GLOBAL_READS })
    }

    /// The value of a constant expression, unless it allocates or depends on an import.
    pub fn fold_const_expr(&self, expr: &ConstExpr) -> Option<Const> {
        self.fold_within(expr, &mut { GLOBAL_READS })
    }

    fn global_value_within(&self, global: GlobalId, reads_left: &mut u32) -> Option<Const> {
        let global = &self.globals[global];
        let init = global.init.as_ref().filter(|_| !global.mutable)?;
        *reads_left = reads_left.checked_sub(1)?;
        // Every read of the global asks again, so a long initialiser must not be walked each time.
        let is_short = init.steps().len() <= GLOBAL_READS as usize;
        init.as_const().or_else(|| is_short.then(|| self.fold_within(init, reads_left))?)
    }

    fn fold_within(&self, expr: &ConstExpr, reads_left: &mut u32) -> Option<Const> {
        let mut stack = SmallVec::<[Const; 4]>::new();
        for &step in expr.steps() {
            let result = match step {
                ConstStep::Push(constant) => constant,
                ConstStep::Apply(Op::GlobalGet, Imm::Global(global)) => {
                    self.global_value_within(global, reads_left)?
                }
                ConstStep::Apply(op, imm) => {
                    let first = stack.len().checked_sub(op.signature()?.params.len())?;
                    let result = op.evaluate(imm, &stack[first..]).value()?;
                    stack.truncate(first);
                    result
                }
            };
            stack.push(result);
        }
        stack.pop()
    }
}

#[cfg(all(test, feature = "wasmtime"))]
mod tests;
