//! What can be checked of a block on its own: operators, operands, results and edges.

use super::immediates::{self, check_constant};
use super::{
    Body, Check, VerifyError, check_mentions, check_storable, check_subtype, counted, require,
    type_name,
};
use crate::ir::{Block, Cases, Edge, Function, Imm, Module, Op, Type, Value};

/// Checks the number and the types of the operands of `op`, whose immediate is valid.
pub(super) fn check_operands(
    module: &Module,
    func: &Function,
    (op, imm): (Op, Imm),
    args: &[Value],
    describe: impl Fn(Value) -> String,
) -> Check {
    let wanted = module.operand_types(func, op, imm, args);
    let found = args.len();
    require!(
        wanted.len() == found,
        "`{op}` takes {}, not {found}",
        counted(wanted.len(), "operand")
    );
    for (position, (&arg, &wanted)) in (1..).zip(args.iter().zip(&wanted)) {
        let what = || format!("operand {position} of `{op}`, {},", describe(arg));
        let ty = func.ty(arg);
        require!(wanted != Type::NONE, "{} has type {ty}, but a reference is expected", what());
        check_subtype(module, ty, wanted, what)?;
    }
    Ok(())
}

impl Body<'_> {
    pub(super) fn check_instructions(self) -> Result<(), VerifyError> {
        let func = self.func;
        for block in func.blocks() {
            for &param in &func[block].params {
                self.at(block, param, self.check_param(param))?;
            }
        }
        self.at(func.entry(), func[func.entry()].terminator.inst, self.check_header())?;
        for block in func.blocks() {
            for (position, &inst) in func[block].insts.iter().enumerate() {
                self.at(block, inst, self.check_placement(inst, position))?;
                self.at(block, inst, self.check_instruction(inst))?;
            }
            let last = func[block].terminator.inst;
            self.at(block, last, self.check_terminator(block))?;
        }
        Ok(())
    }

    fn check_param(self, param: Value) -> Check {
        let op = self.func.op(param);
        require!(op == Op::Param, "`{op}` is listed as a block parameter");
        check_storable(self.module, self.func.ty(param))
    }

    fn check_header(self) -> Check {
        let Body { module, func, id } = self;
        func.vars
            .values()
            .chain(&func.result_types)
            .try_for_each(|&ty| check_storable(module, ty))?;
        let aligned = func.slots.values().all(|slot| slot.align.is_power_of_two());
        require!(aligned, "a slot's alignment must be a power of two");
        let params = &module.signature(id).params;
        require!(
            params.len() == func.params().len(),
            "the function's type has {}, but its entry block has {}",
            counted(params.len(), "parameter"),
            func.params().len()
        );
        for (&given, &param) in params.iter().zip(func.params()) {
            let what = || format!("the argument for {}", self.value_name(param));
            check_subtype(module, given, func.ty(param), what)?;
        }
        self.check_returned(&func.result_types, &module.signature(id).results, "the body")
    }

    fn check_returned(self, found: &[Type], wanted: &[Type], giver: &str) -> Check {
        require!(
            found.len() == wanted.len(),
            "{giver} gives {}, but the function returns {}",
            counted(found.len(), "result"),
            wanted.len()
        );
        found.iter().zip(wanted).try_for_each(|(&found, &wanted)| {
            check_subtype(self.module, found, wanted, || format!("a result of {giver}"))
        })
    }

    fn check_placement(self, inst: Value, position: usize) -> Check {
        let op = self.func.op(inst);
        require!(op.is_instruction(), "`{op}` cannot sit in a block");
        require!(!op.is_terminator(), "`{op}` can only end a block");
        require!(op != Op::Receive || position == 0, "`receive` must come first in its block");
        Ok(())
    }

    /// Checks that `value` can be used at all. Only `rethrow` takes a token.
    fn check_usable(self, value: Value, user: Op) -> Check {
        let func = self.func;
        require!((value.as_u32() as usize) < func.value_count(), "there is no value {value}");
        let name = || self.value_name(value);
        require!(func.ty(value) != Type::NONE, "{} is not a single value", name());
        let misuses_token = func.ty(value) == Type::TOKEN && user != Op::Rethrow;
        require!(!misuses_token, "{} is a token, which only `rethrow` takes", name());
        match func.as_const(value) {
            Some(constant) => check_constant(self.module, constant),
            None => check_mentions(self.module, &func.ty(value)),
        }
    }

    fn check_instruction(self, inst: Value) -> Check {
        let Body { module, func, .. } = self;
        let (op, imm, args) = (func.op(inst), func.imm(inst), func.args(inst));
        immediates::check(module, func, op, imm, args.len())?;
        super::sharing::check_reach(module, self.id, imm)?;
        args.iter().try_for_each(|&arg| self.check_usable(arg, op))?;
        func.results(inst).try_for_each(|result| check_mentions(module, &func.ty(result)))?;
        check_operands(module, func, (op, imm), args, |arg| self.value_name(arg))?;
        if op.is_tail_call() {
            let results = &module.callee_signature(imm).results;
            self.check_returned(results, &func.result_types, "the callee")?;
        }
        if op == Op::Receive {
            return Ok(());
        }
        self.check_results(inst, &module.result_types(func, op, imm, args))
    }

    /// Checks that the declared results of `inst` hold values of the types that it gives.
    pub(super) fn check_results(self, inst: Value, given: &[Type]) -> Check {
        let Body { module, func, .. } = self;
        let (op, results) = (func.op(inst), func.results(inst));
        let declared = results.len();
        require!(
            declared == given.len(),
            "`{op}` gives {}, not {declared}",
            counted(given.len(), "result")
        );
        for (result, &given) in results.zip(given) {
            require!(
                func.definition(result) == inst,
                "a result of `{op}` names another instruction"
            );
            require!(
                module.types.is_subtype(given, func.ty(result)),
                "`{op}` gives {}, but {} is declared as {}",
                type_name(module, given),
                self.value_name(result),
                type_name(module, func.ty(result))
            );
        }
        Ok(())
    }

    fn check_terminator(self, block: Block) -> Check {
        let terminator = &self.func[block].terminator;
        let op = self.func.op(terminator.inst);
        require!(op.is_terminator() || op.is_call(), "`{op}` cannot end a block");
        self.check_instruction(terminator.inst)?;
        let edges = terminator.edges.len();
        let allowed = match (op, &terminator.cases) {
            (Op::BrTable, Cases::Table(table)) => {
                check_table(table, edges)?;
                edges..=edges
            }
            (Op::Catch | Op::CatchLegacy, Cases::Catch(clauses)) => {
                let catches_all = self.check_pad(block)?;
                clauses.len()..=clauses.len() + usize::from(!catches_all)
            }
            (Op::BrTable | Op::Catch | Op::CatchLegacy, _)
            | (_, Cases::Table(_) | Cases::Catch(_)) => {
                return Err(format!("`{op}` has the wrong kind of cases"));
            }
            (Op::Jump, _) => 1..=1,
            _ if op.is_throw() => 0..=1,
            _ if op.is_tail_call() || matches!(op, Op::Return | Op::Unreachable) => 0..=0,
            _ => 2..=2,
        };
        require!(allowed.contains(&edges), "`{op}` cannot have {}", counted(edges, "edge"));
        terminator.edges.iter().try_for_each(|edge| self.check_edge(edge))
    }

    /// Returns whether the pad catches everything.
    fn check_pad(self, pad: Block) -> Check<bool> {
        let data = &self.func[pad];
        require!(
            data.insts.is_empty(),
            "the pad {} can hold only its `catch`",
            self.block_name(pad)
        );
        let mut catches_all = false;
        for clause in data.terminator.clauses() {
            require!(!catches_all, "only the last clause can catch all");
            match clause.tag {
                Some(tag) => check_mentions(self.module, &tag)?,
                None => catches_all = true,
            }
        }
        Ok(catches_all)
    }

    fn check_edge(self, &Edge { target, ref args, .. }: &Edge) -> Check {
        let func = self.func;
        let exists = (target.as_u32() as usize) < func.block_count() && func.contains_block(target);
        require!(
            exists,
            "an edge leads to {}, which is not in the function",
            self.block_name(target)
        );
        require!(target != func.entry(), "no edge can lead to the entry block");
        let params = &func[target].params;
        require!(
            params.len() == args.len(),
            "{} takes {}, not {}",
            self.block_name(target),
            counted(params.len(), "argument"),
            args.len()
        );
        for (&arg, &param) in args.iter().zip(params) {
            self.check_usable(arg, Op::Jump)?;
            check_subtype(self.module, func.ty(arg), func.ty(param), || {
                format!("the argument for {}, {},", self.value_name(param), self.value_name(arg))
            })?;
        }
        Ok(())
    }
}

fn check_table(table: &[u32], edges: usize) -> Check {
    require!(!table.is_empty(), "`br_table` needs a default");
    let mut taken = vec![false; edges];
    for &edge in table {
        require!((edge as usize) < edges, "`br_table` has no edge {edge}");
        taken[edge as usize] = true;
    }
    require!(!taken.contains(&false), "`br_table` has an edge that no index takes");
    Ok(())
}
