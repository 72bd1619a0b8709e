//! Function bodies.

use std::fmt::{self, Display};

use rustc_hash::FxHashMap;

use super::immediates::Parts;
use super::names::LocalLabels;
use super::notes::{Notes, below, beside};
use super::{Printer, commas};
use crate::analysis::EdgeRef;
use crate::ir::{
    Block, Clause, Edge, EdgeKind, Function, Imm, Op, Slot, Type, TypeList, Value, Var,
};
use crate::text::parse::landings;
use crate::text::spelling::{is_bare, is_hyphenated};

pub struct BodyPrinter<'a> {
    pub printer: &'a Printer<'a>,
    pub func: &'a Function,
    pub notes: Notes,
    values: LocalLabels<'a, Value>,
    blocks: LocalLabels<'a, Block>,
    vars: LocalLabels<'a, Var>,
    slots: LocalLabels<'a, Slot>,
    landings: FxHashMap<Block, EdgeRef>,
}

impl<'a> BodyPrinter<'a> {
    pub fn new(printer: &'a Printer<'a>, func: &'a Function) -> BodyPrinter<'a> {
        let names = &func.names;
        let params = func.blocks().flat_map(|block| func[block].params.iter().copied());
        let values = params.chain(func.insts().flat_map(|inst| func.results(inst)));
        let value_name = |value| names.values[value].as_deref().filter(|name| is_bare(name));
        let block_name = |block| {
            let is_word = |name: &&str| {
                is_hyphenated(name) && name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            };
            let name = names.blocks[block].as_deref().filter(is_word);
            name.or((block == func.entry()).then_some("entry"))
        };
        let storage = |name: &'a Option<Box<str>>| name.as_deref().filter(|n| is_hyphenated(n));
        BodyPrinter {
            printer,
            func,
            notes: Notes::default(),
            values: LocalLabels::new(["%", ""], values, value_name),
            blocks: LocalLabels::new(["", "b"], func.blocks(), block_name),
            vars: LocalLabels::new(["$", "var"], func.vars.keys(), |var| storage(&names.vars[var])),
            slots: LocalLabels::new(["$", "slot"], func.slots.keys(), |s| storage(&names.slots[s])),
            landings: landings(func),
        }
    }

    /// What a value that is no constant is called.
    pub fn name(&self, value: Value) -> impl Display {
        self.values.of(value)
    }

    pub fn label(&self, block: Block) -> impl Display {
        self.blocks.of(block)
    }

    /// The lines between the braces.
    pub(super) fn body(&self, out: &mut String) {
        below(out, &self.notes.function);
        for (var, &ty) in &self.func.vars {
            put!(out, "    var {}: {}\n", self.vars.of(var), self.printer.ty(ty));
        }
        for (slot, data) in &self.func.slots {
            put!(
                out,
                "    slot {} size={}, align={}\n",
                self.slots.of(slot),
                data.size,
                data.align
            );
        }
        self.func.blocks().for_each(|block| self.block(out, block));
    }

    /// A label and the lines under it.
    pub fn block(&self, out: &mut String, block: Block) {
        let data = &self.func[block];
        put!(out, "{}", self.blocks.of(block));
        if block != self.func.entry() && !data.params.is_empty() {
            put!(out, "({})", self.params(block));
        }
        out.push_str(":\n");
        below(out, &self.notes.blocks[block]);
        for inst in data.all_insts().filter(|&inst| self.func.op(inst) != Op::Removed) {
            let start = out.len();
            out.push_str("    ");
            let mut parts = self.instruction(out, block, inst);
            if inst == data.terminator.inst {
                self.edges(&mut parts, block);
            }
            beside(out, start, &self.notes.insts[inst]);
        }
    }

    pub fn params(&self, block: Block) -> impl Display {
        commas(self.func[block].params.iter().map(|&param| self.binding(param, None)))
    }

    /// A value's label, with its type unless that is the `inferred` one.
    fn binding(&self, value: Value, inferred: Option<Type>) -> impl Display {
        fmt::from_fn(move |f| {
            self.values.of(value).fmt(f)?;
            let ty = self.func.ty(value);
            if inferred == Some(ty) { Ok(()) } else { write!(f, ": {}", self.printer.ty(ty)) }
        })
    }

    fn operand(&self, value: Value, implied: Type) -> impl Display {
        let value = self.func.resolve(value);
        fmt::from_fn(move |f| match self.func.as_const(value) {
            Some(constant) => self.printer.constant(constant, implied).fmt(f),
            None => self.values.of(value).fmt(f),
        })
    }

    /// The types that the parser would give bare numbers among the operands.
    fn implied_types(&self, inst: Value) -> TypeList {
        let (func, op) = (self.func, self.func.op(inst));
        let mut types = self.printer.module.operand_types(func, op, func.imm(inst), &[]);
        if let (Op::Select, &[a, b, _]) = (op, func.args(inst)) {
            let typed = [a, b].into_iter().find(|&choice| func.as_const(choice).is_none());
            types[..2].fill(typed.map_or(Type::I32, |choice| func.ty(choice)));
        }
        types
    }

    fn inferred_types(&self, block: Block, inst: Value, arity: usize) -> TypeList {
        let (func, module) = (self.func, self.printer.module);
        match (func.op(inst), func.args(inst)) {
            (Op::Receive, _) => self.landings.get(&block).map_or(TypeList::new(), |edge| {
                module.delivered_types(func, edge.from, edge.index as usize)
            }),
            (op, args) if args.len() == arity => {
                module.result_types(func, op, func.imm(inst), args)
            }
            _ => TypeList::new(),
        }
    }

    fn instruction<'o>(&self, out: &'o mut String, block: Block, inst: Value) -> Parts<'o> {
        let (op, imm, args) = (self.func.op(inst), self.func.imm(inst), self.func.args(inst));
        let implied = self.implied_types(inst);
        let results = self.func.results(inst).enumerate();
        if results.len() > 0 {
            let inferred = self.inferred_types(block, inst, implied.len());
            let binding = |(index, result)| self.binding(result, inferred.get(index).copied());
            put!(out, "{} = ", commas(results.map(binding)));
        }
        let mut parts = self.operator(out, op, imm);
        let operand = |index: usize| {
            self.operand(args[index], implied.get(index).copied().unwrap_or(Type::NONE))
        };
        let mut passed = 0;
        if op.is_call() || op.is_tail_call() || op == Op::Throw {
            let has_callee_operand = !matches!(imm, Imm::Func(_) | Imm::Tag(_));
            passed = args.len().saturating_sub(has_callee_operand.into());
            put!(parts.out, "({})", commas((0..passed).map(operand)));
        }
        (passed..args.len()).for_each(|index| parts.part(operand(index)));
        parts.settings(op, imm);
        parts
    }

    fn operator<'o>(&self, out: &'o mut String, op: Op, imm: Imm) -> Parts<'o> {
        let mut parts = Parts::after(op, out);
        match imm {
            Imm::Var(var) => parts.immediate(self.vars.of(var)),
            Imm::Slot(slot) => parts.immediate(self.slots.of(slot)),
            _ => self.printer.immediate(&mut parts, imm),
        }
        parts
    }

    /// An operator with its immediates, as stack code has it.
    pub fn without_operands(&self, op: Op, imm: Imm) -> String {
        let mut out = String::new();
        self.operator(&mut out, op, imm).settings(op, imm);
        out
    }

    /// An edge's arguments, without parentheses.
    pub fn arguments(&self, edge: &'a Edge) -> impl Display {
        let params = &self.func[edge.target].params;
        commas(edge.args.iter().enumerate().map(|(index, &arg)| {
            self.operand(arg, params.get(index).map_or(Type::NONE, |&param| self.func.ty(param)))
        }))
    }

    fn edge(&self, edge: &'a Edge) -> impl Display {
        fmt::from_fn(move |f| {
            self.blocks.of(edge.target).fmt(f)?;
            if edge.args.is_empty() { Ok(()) } else { write!(f, "({})", self.arguments(edge)) }
        })
    }

    /// What a pad's clause catches: `$tag`, `all ref` and so on.
    pub fn clause(&self, clause: Clause) -> impl Display {
        fmt::from_fn(move |f| {
            f.write_str(clause.tag.map_or("all", |tag| self.printer.name(tag)))?;
            f.write_str(if clause.captures { " ref" } else { "" })
        })
    }

    fn edges(&self, parts: &mut Parts, block: Block) {
        let terminator = &self.func[block].terminator;
        if let Some((default, cases)) = terminator.table().split_last() {
            let edge = |&index: &u32| Some(self.edge(terminator.edges.get(index as usize)?));
            parts.part(format_args!("[{}]", commas(cases.iter().filter_map(edge))));
            edge(default).into_iter().for_each(|default| parts.part(default));
            return;
        }
        let is_branch = self.func.terminator_op(block) == Op::BrIf;
        for (index, edge) in terminator.edges.iter().enumerate() {
            let target = self.edge(edge);
            if let Some(&clause) = terminator.clauses().get(index) {
                parts.part(format_args!("{} -> {target}", self.clause(clause)));
            } else if self.func.edge_kind(block, index) == EdgeKind::Unwind {
                parts.part(format_args!("unwind {target}"));
            } else if edge.likely && is_branch {
                parts.part(format_args!("likely {target}"));
            } else {
                parts.part(target);
            }
        }
    }
}
