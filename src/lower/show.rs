//! Prints what the stages of the back end have made of a function.

use std::fmt::Write;

use super::code::{Construct, Reg, StackCode, Step, Structured, Yield};
use super::locals::Locals;
use crate::ir::{Block, Clause, Const, Edge, Function, Imm, Op, Type, Value};

/// A deeper step is indented no further.
const MAX_INDENT: usize = 40;

/// How the textual IR spells things, which the back end does not know.
pub trait Spelling {
    fn value(&self, value: Value) -> String;
    fn block(&self, block: Block) -> String;
    fn constant(&self, constant: Const) -> String;
    /// An operator with its immediates.
    fn operator(&self, op: Op, imm: Imm) -> String;
    fn clause(&self, clause: Clause) -> String;
}

/// Names values and blocks as the text does, and registers by their local once they have one.
pub struct Listing<'a> {
    pub func: &'a Function,
    pub names: &'a dyn Spelling,
    pub locals: Option<&'a Locals>,
    /// The block that stands for the end of the function, once there is one.
    pub exit: Option<Block>,
}

impl Listing<'_> {
    fn value(&self, value: Value) -> String {
        match self.func.as_const(value) {
            Some(constant) => self.names.constant(constant),
            None => self.names.value(value),
        }
    }

    fn block(&self, block: Block) -> String {
        if self.exit == Some(block) { "(end)".into() } else { self.names.block(block) }
    }

    fn operator(&self, inst: Value) -> String {
        self.names.operator(self.func.op(inst), self.func.imm(inst))
    }

    /// The first `count` pads from `pad` outward, as the clauses of a `try_table`.
    fn clauses(&self, pad: Block, count: u32) -> String {
        let parent = |&pad: &Block| self.func.unwind_edge(pad).map(|edge| edge.target);
        let pads = std::iter::successors(Some(pad), parent).take(count as usize);
        let clauses = pads
            .flat_map(|pad| self.func[pad].terminator.clauses().iter().zip(self.func[pad].edges()));
        let show = |(&clause, edge): (_, &Edge)| {
            format!(" (catch {} -> {})", self.names.clause(clause), self.block(edge.target))
        };
        clauses.map(show).collect()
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
                Construct::Try(pad) if self.func.terminator_op(pad) == Op::Catch => {
                    format!("try {}{}", self.block(pad), self.clauses(pad, data.pad_count))
                }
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
            Step::Const(value) => match self.func.ty(value) {
                ty if ty.is_reference() || ty == Type::V128 => self.value(value),
                ty => format!(
                    "{ty}.const {}",
                    self.value(value).trim_start_matches(&format!("{ty}.const "))
                ),
            },
            Step::Inst(inst) => self.operator(inst),
            Step::Plain(op) => op.to_string(),
            Step::Return(_) => Op::Return.to_string(),
            Step::Drop => "drop".into(),
            Step::Open(opened) | Step::Enclose { scope: opened, .. } => scope(opened),
            Step::Else => "else".into(),
            Step::Catch { pad, clause } => {
                format!(
                    "catch {}",
                    self.names.clause(self.func[pad].terminator.clauses()[clause as usize])
                )
            }
            Step::End => "end".into(),
            Step::Delegate(pad) => {
                format!("delegate {}", pad.map(|pad| self.block(pad)).unwrap_or("caller".into()))
            }
            Step::BrOut(depth) => format!("br {depth}"),
            Step::Br(label, _) => format!("br {}", self.block(label)),
            Step::BrIf(label, _) => format!("br_if {}", self.block(label)),
            Step::BrTable(from) => self.terminator(from),
            Step::BrOn { from, edge } => {
                let (terminator, edge) = (&self.func[from].terminator, usize::from(edge));
                let (op, target) = (self.func.op(terminator.inst), terminator.edges[edge].target);
                let name = match (op, edge) {
                    (_, 0) => op.to_string(),
                    (Op::BrOnNull, _) => "br_on_non_null".into(),
                    _ => format!("{op}_fail"),
                };
                let written = self.operator(terminator.inst).replacen(op.name(), &name, 1);
                format!("{written} {}", self.block(target))
            }
            Step::Rethrow(pad, _) => format!("rethrow {}", self.block(pad)),
            Step::Hint(taken) => format!("; {}", if taken { "likely" } else { "unlikely" }),
            Step::Protect { pad, .. } => format!("; protected by {}", self.block(pad)),
            Step::Guard(..) | Step::EndGuard => "; guard".into(),
        }
    }

    fn terminator(&self, block: Block) -> String {
        let terminator = &self.func[block].terminator;
        let target = |edge: usize| match terminator.clauses().get(edge) {
            Some(&clause) => {
                format!(
                    "{} -> {}",
                    self.names.clause(clause),
                    self.block(terminator.edges[edge].target)
                )
            }
            None => self.block(terminator.edges[edge].target),
        };
        let targets = match terminator.table().split_last() {
            Some((&default, cases)) => {
                let cases = Vec::from_iter(cases.iter().map(|&edge| target(edge as usize)));
                format!("[{}], {}", cases.join(", "), target(default as usize))
            }
            None => Vec::from_iter((0..terminator.edges.len()).map(target)).join(", "),
        };
        format!("{} {targets}", self.operator(terminator.inst)).trim_end().into()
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
        let (mut text, mut depth) = (String::new(), 1usize);
        for step in self.opened_in_place(&code.steps) {
            let continues = matches!(step, Step::Else | Step::Catch { .. });
            depth -= usize::from(continues || matches!(step, Step::End | Step::Delegate(_)));
            _ = writeln!(
                text,
                "{}{}",
                "    ".repeat(depth.min(MAX_INDENT)),
                self.step(step, Some(code))
            );
            depth += usize::from(continues || matches!(step, Step::Open(_)));
        }
        text
    }

    /// Until stackifying, a `block` or a `try` is only noted where it ends. This opens each before the
    /// statement that first needs it, and outside whatever else has ended since.
    fn opened_in_place(&self, steps: &[Step]) -> Vec<Step> {
        let feeds_next = |step| match step {
            Step::Inst(inst) => self.func.results(inst).len() > 0,
            Step::Plain(op) => op != Op::Unreachable,
            Step::Get(_) | Step::Tee(_) | Step::Const(_) | Step::Hint(_) => true,
            _ => false,
        };
        let mut opening = vec![Vec::new(); steps.len()];
        // Where the open constructs start, and the extents of the outermost that have ended.
        let (mut open, mut ended) = (Vec::new(), Vec::new());
        for (index, &step) in steps.iter().enumerate() {
            match step {
                Step::Open(_) => open.push(index),
                Step::Enclose { scope, first_use } => {
                    let mut start = index.min(first_use as usize);
                    while let Some((inner, _)) = ended.pop_if(|&mut (_, end)| end >= start) {
                        start = start.min(inner);
                    }
                    start -= steps[..start].iter().rev().take_while(|&&it| feeds_next(it)).count();
                    opening[start].push(Step::Open(scope));
                    open.push(start);
                }
                Step::End | Step::Delegate(_) => {
                    ended.extend(open.pop().map(|start| (start, index)))
                }
                _ => {}
            }
        }
        let with_openings =
            |(opening, &step): (Vec<Step>, _)| opening.into_iter().rev().chain([step]);
        let all = opening.into_iter().zip(steps).flat_map(with_openings);
        all.filter(|step| !matches!(step, Step::Enclose { .. })).collect()
    }
}
