//! Prints what the stages of the back end have made of a function.

use std::fmt::Write;

use super::code::{Construct, Reg, StackCode, Step, Structured, Yield};
use super::locals::Locals;
use crate::ir::{Block, Const, Function, Op, Value};

/// Names values and blocks as the text did, and registers by their local once they have one.
pub struct Listing<'a> {
    pub func: &'a Function,
    pub locals: Option<&'a Locals>,
}

impl Listing<'_> {
    fn value(&self, value: Value) -> String {
        match (self.func.as_const(value), &self.func.names.values[value]) {
            (Some(Const::I32(number)), _) => number.to_string(),
            (Some(Const::I64(number)), _) => number.to_string(),
            (Some(constant), _) => format!("{constant:?}"),
            (None, Some(name)) => format!("%{name}"),
            (None, None) => format!("%{value}"),
        }
    }

    fn block(&self, block: Block) -> String {
        self.func.names.blocks[block].as_deref().map_or_else(|| block.to_string(), str::to_owned)
    }

    fn register(&self, reg: Reg) -> String {
        match self.locals.map(|locals| locals.of_reg[reg]) {
            Some(Some(local)) => format!("local {local}"),
            Some(None) => "stack".into(),
            None => reg.to_string(),
        }
    }

    fn step(&self, step: Step, code: Option<&Structured>) -> String {
        let scope = |scope| {
            let data = code
                .map(|code: &Structured| code.scopes[scope])
                .expect("only nested code has scopes");
            let kind = match data.construct {
                Construct::Block => "block".into(),
                Construct::Loop => "loop".into(),
                Construct::If => "if".into(),
                Construct::Try(pad) => format!("try {}", self.block(pad)),
                Construct::Delegate => "try".into(),
            };
            let label =
                data.label.map_or(String::new(), |label| format!(" -> {}", self.block(label)));
            format!(
                "{kind}{label}{}",
                if matches!(data.yields, Yield::Results(_)) { " (call)" } else { "" }
            )
        };
        match step {
            Step::Get(access) => {
                format!("get {} ({})", self.register(access.reg), self.value(access.value))
            }
            Step::Set(access) => {
                format!("set {} ({})", self.register(access.reg), self.value(access.value))
            }
            Step::Tee(access) => {
                format!("tee {} ({})", self.register(access.reg), self.value(access.value))
            }
            Step::Const(value) => format!("const {}", self.value(value)),
            Step::Inst(inst) => self.func.op(inst).to_string(),
            Step::Plain(op) => op.to_string(),
            Step::Return(_) => Op::Return.to_string(),
            Step::Drop => "drop".into(),
            Step::Open(opened) => scope(opened),
            Step::Enclose { scope: enclosing, .. } => format!("; enclosed by {}", scope(enclosing)),
            Step::Else => "else".into(),
            Step::Catch { clause, .. } => format!("catch {clause}"),
            Step::End => "end".into(),
            Step::Delegate(pad) => {
                format!("delegate {}", pad.map(|pad| self.block(pad)).unwrap_or("caller".into()))
            }
            Step::BrOut(depth) => format!("br {depth}"),
            Step::Br(label, _) => format!("br {}", self.block(label)),
            Step::BrIf(label, _) => format!("br_if {}", self.block(label)),
            Step::BrTable(from) | Step::BrOn { from, .. } => self.terminator(from),
            Step::Rethrow(pad, _) => format!("rethrow {}", self.block(pad)),
            Step::Hint(taken) => format!("; {}", if taken { "likely" } else { "unlikely" }),
            Step::Protect { pad, .. } => format!("; protected by {}", self.block(pad)),
            Step::Guard(..) | Step::EndGuard => "; guard".into(),
        }
    }

    fn terminator(&self, block: Block) -> String {
        let targets: Vec<String> =
            self.func[block].edges().iter().map(|edge| self.block(edge.target)).collect();
        format!("{} {}", self.func.terminator_op(block), targets.join(", ")).trim_end().into()
    }

    /// Each block's steps.
    pub fn blocks(&self, code: &StackCode) -> String {
        let mut text = String::new();
        for block in self.func.blocks() {
            _ = writeln!(text, "{}:", self.block(block));
            code.of(block)
                .iter()
                .for_each(|&step| _ = writeln!(text, "    {}", self.step(step, None)));
            _ = writeln!(text, "    {}", self.terminator(block));
        }
        text
    }

    /// Where each value that has a register is kept.
    pub fn homes(&self, homes: &[(Value, Reg)]) -> String {
        homes
            .iter()
            .map(|&(value, reg)| format!("    {}: {}\n", self.value(value), self.register(reg)))
            .collect()
    }

    /// The function's nested code.
    pub fn nested(&self, code: &Structured) -> String {
        const MAX_INDENT: usize = 40;
        let (mut text, mut depth) = (String::new(), 1usize);
        for &step in &code.steps {
            let continues = matches!(step, Step::Else | Step::Catch { .. });
            depth -= usize::from(continues || matches!(step, Step::End | Step::Delegate(_)));
            _ = writeln!(
                text,
                "{}{}",
                "    ".repeat(depth.min(MAX_INDENT)),
                self.step(step, Some(code))
            );
            depth += usize::from(continues || matches!(step, Step::Open(_) | Step::Enclose { .. }));
        }
        text
    }
}
