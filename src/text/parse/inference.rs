//! Finishes a body: resolves forward references, then infers the types that depend on operands.
//!
//! Those types are inferred in reverse postorder, where a definition precedes the uses that it
//! dominates, whatever the order of the text. A use that it does not dominate is left to the verifier.

use rustc_hash::FxHashMap;

use super::literals;
use super::scope::Scope;
use crate::analysis::{Cfg, EdgeRef};
use crate::ir::{Block, EdgeKind, Function, Imm, Module, Op, Type, TypeList, Value};
use crate::text::diagnostics::{Parsed, count, error, unknown};
use crate::text::grammar::ast::Binding;
use crate::text::grammar::tokens::Span;

/// Whether the operator and its immediate are not enough to tell the types of the results.
pub fn has_dependent_type(op: Op) -> bool {
    use Op::*;
    matches!(op, Select | Receive | RefAsNonNull | AnyConvertExtern | ExternConvertAny | RefGetDesc)
}

// Stand-ins for operands are numbered from these, far above any real value.
const FORWARD: u32 = 2 << 30;
const NUMBER: u32 = 3 << 30;

struct Dependent<'a> {
    block: Block,
    inst: Value,
    head: Span,
    bindings: &'a [Binding],
}

/// What is still unknown about a body.
#[derive(Default)]
pub struct Pending<'a> {
    forwards: Vec<Span>,
    stand_ins: FxHashMap<&'a str, Value>,
    numbers: Vec<Span>,
    dependents: Vec<Dependent<'a>>,
}

impl<'a> Pending<'a> {
    /// A stand-in for a value that is not defined yet.
    pub fn forward(&mut self, text: &'a str, name: Span) -> Value {
        *self.stand_ins.entry(name.of(text)).or_insert_with(|| {
            self.forwards.push(name);
            Value::from_u32(FORWARD + self.forwards.len() as u32 - 1)
        })
    }

    /// A stand-in for a bare number that `select` chooses, whose type is that of the other choice.
    pub fn number(&mut self, literal: Span) -> Value {
        self.numbers.push(literal);
        Value::from_u32(NUMBER + self.numbers.len() as u32 - 1)
    }

    pub fn infer(&mut self, block: Block, inst: Value, head: Span, bindings: &'a [Binding]) {
        self.dependents.push(Dependent { block, inst, head, bindings });
    }

    pub fn resolve(
        mut self,
        scope: &Scope,
        module: &Module,
        func: &mut Function,
        values: &FxHashMap<&str, Value>,
    ) -> Parsed<()> {
        self.link_forwards(scope.text, func, values)?;
        if self.dependents.is_empty() {
            return Ok(());
        }
        let cfg = Cfg::compute(func);
        self.dependents.sort_by_key(|dependent| cfg.position(dependent.block));
        let landings = landings(func);
        for dependent in &self.dependents {
            let (inst, op) = (dependent.inst, func.op(dependent.inst));
            if op == Op::Select {
                self.type_choices(scope.text, func, dependent)?;
            }
            let types = match op {
                Op::Receive => received(module, func, dependent, landings.get(&dependent.block))?,
                _ => module.result_types(func, op, func.imm(inst), func.args(inst)),
            };
            for (index, (result, ty)) in func.results(inst).zip(types).enumerate() {
                if dependent.bindings.get(index).is_none_or(|binding| binding.ty.is_none()) {
                    func.set_type(result, ty);
                }
            }
        }
        Ok(())
    }

    fn link_forwards(
        &self,
        text: &str,
        func: &mut Function,
        values: &FxHashMap<&str, Value>,
    ) -> Parsed<()> {
        if self.forwards.is_empty() {
            return Ok(());
        }
        let find = |&name: &Span| {
            let found = values.get(name.of(text)).copied();
            found.ok_or_else(|| unknown(text, name, "value", values.keys().copied()))
        };
        let defined = self.forwards.iter().map(find).collect::<Parsed<Vec<Value>>>()?;
        let link = |operand: &mut Value| {
            if (FORWARD..NUMBER).contains(&operand.as_u32()) {
                *operand = defined[(operand.as_u32() - FORWARD) as usize];
            }
        };
        for inst in func.insts().collect::<Vec<_>>() {
            func.args_mut(inst).iter_mut().for_each(link);
        }
        for block in func.block_ids() {
            func[block].terminator.edges.iter_mut().flat_map(|edge| &mut edge.args).for_each(link);
        }
        Ok(())
    }

    /// Gives the bare numbers of a `select` the type of its other choice, or else of its result.
    fn type_choices(&self, text: &str, func: &mut Function, select: &Dependent) -> Parsed<()> {
        let choices = [0, 1].map(|index| func.args(select.inst)[index]);
        let literal =
            |value: Value| Some(self.numbers[value.as_u32().checked_sub(NUMBER)? as usize]);
        let is_written = select.bindings.iter().any(|binding| binding.ty.is_some());
        let ty = match choices.map(literal) {
            [None, _] => func.ty(choices[0]),
            [_, None] => func.ty(choices[1]),
            _ if is_written => func.ty(select.inst),
            [Some(a), Some(b)] => {
                literals::default_type(a.of(text)).max(literals::default_type(b.of(text)))
            }
        };
        for (index, choice) in choices.into_iter().enumerate() {
            if let Some(span) = literal(choice) {
                let constant = func.constant(literals::number(text, span, ty)?);
                func.args_mut(select.inst)[index] = constant;
            }
        }
        Ok(())
    }
}

/// The edge that leads to each landing.
pub(in crate::text) fn landings(func: &Function) -> FxHashMap<Block, EdgeRef> {
    let mut landings = FxHashMap::default();
    for from in func.blocks() {
        for (index, edge) in (0..).zip(func[from].edges()) {
            if func.edge_kind(from, index as usize) == EdgeKind::Landing {
                landings.insert(edge.target, EdgeRef { from, index });
            }
        }
    }
    landings
}

/// The types for a `receive`. One that names no results is rebuilt with all that its edge delivers.
fn received(
    module: &Module,
    func: &mut Function,
    receive: &Dependent,
    edge: Option<&EdgeRef>,
) -> Parsed<TypeList> {
    let named = receive.bindings.len();
    let Some(edge) = edge else {
        if receive.bindings.iter().all(|binding| binding.ty.is_some()) {
            return Ok(TypeList::new());
        }
        return Err(error(receive.head, "`receive` belongs at the start of a landing"));
    };
    let types = module.delivered_types(func, edge.from, edge.index as usize);
    if named == 0 && func[receive.block].insts.first() == Some(&receive.inst) {
        func.attribute_to(Some(receive.head.start));
        func[receive.block].insts[0] = func.create(Op::Receive, &[], Imm::None, &types);
        func.attribute_to(None);
    } else if types.is_empty() && func.terminator_op(edge.from) == Op::BrOnNull {
        // The operand is not a reference, which the verifier says better.
        return Ok(TypeList::from_elem(Type::I32, named));
    } else if named != types.len() {
        let delivered = count(types.len(), "value");
        let message = format!("the edge delivers {delivered}, but the line names {named}");
        return Err(error(receive.head, message));
    }
    Ok(types)
}
