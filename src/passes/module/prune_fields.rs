//! In a closed world, removes the fields that nothing reads, and makes those that nothing writes immutable.
//!
//! An access counts for the declared type of its operand. A type keeps a field if it is read there or
//! above, or if it is written there and a subtype keeps it. So a field that only one subtype reads
//! moves into that subtype, behind the inherited ones. An access that goes leaves its null check behind.
//! Linear, times the depth of the hierarchy.

use cranelift_entity::PrimaryMap;

use super::bodies::edit;
use super::type_graph::TypeGraph;
use crate::Error;
use crate::analysis::objects::{accessed_type, allocated_type, evaluate};
use crate::analysis::segments::expr_may_trap;
use crate::analysis::{public_types, use_counts};
use crate::ir::{Composite, ConstExpr, ConstStep, Cursor, Effects, Field, Function, Imm, Module};
use crate::ir::{Op, TypeId, Value, Values};
use crate::passes::{Changed, ModuleContext, Pass};

pub const PASS: Pass =
    Pass::module("prune-fields", "Removes unread fields, and freezes unwritten ones", run)
        .preserving_summaries();

/// How a field is accessed through one type, or through that and its subtypes.
#[derive(Clone, Copy, Default)]
struct Access {
    is_read: bool,
    is_written: bool,
}

impl Access {
    fn add(&mut self, other: Access) {
        self.is_read |= other.is_read;
        self.is_written |= other.is_written;
    }
}

/// What becomes of the fields of a type.
#[derive(Clone, Default)]
struct Layout {
    /// The old index of each field that stays, and what it becomes.
    kept: Vec<(usize, Field)>,
    /// The new index of each old field.
    positions: Vec<Option<u32>>,
}

type Layouts = PrimaryMap<TypeId, Layout>;

fn run(module: &mut Module, cx: &mut ModuleContext<'_>) -> Result<(), Error> {
    if !cx.settings.assume.closes(module) {
        return Ok(());
    }
    let layouts = lay_out(module, accesses(module));
    edit(module, cx, |module, _, func| rewrite(&mut Cursor::new(module, func), &layouts));
    module.map_constant_expressions(|module, expr| rewrite_initialiser(module, expr, &layouts));

    let mut graph = TypeGraph::closed(module);
    for (id, Layout { kept, positions }) in &layouts {
        let entry = &mut graph.types[id];
        let fields = Vec::from_iter(kept.iter().map(|kept| kept.1));
        cx.rewrites += u32::from(module.types.fields(id) != fields);
        match &mut entry.def.composite {
            Composite::Struct(old) => *old = fields,
            Composite::Array(element) => *element = fields[0],
            Composite::Func(_) => {}
        }
        entry.names.fields.retain_mut(|(index, _)| {
            positions.get(*index as usize).copied().flatten().map(|new| *index = new).is_some()
        });
        entry.names.fields.sort();
    }
    graph.install(module);
    Ok(())
}

/// The accesses that name each field.
fn accesses(module: &Module) -> PrimaryMap<TypeId, Vec<Access>> {
    const READ: Access = Access { is_read: true, is_written: false };
    let public = public_types(module);
    let mut accesses: PrimaryMap<TypeId, Vec<Access>> = (module.types.iter())
        .map(|(id, def)| {
            let is_read = public[id] || matches!(def.composite, Composite::Array(_));
            vec![Access { is_read, is_written: public[id] }; module.types.fields(id).len()]
        })
        .collect();
    let in_bodies = module.survey(|_, func| {
        let uses = use_counts(func);
        Vec::from_iter(func.insts().filter_map(|inst| {
            let is_written = func.op(inst).effects().contains(Effects::WRITE_HEAP);
            let (ty, index) = accessed_type(func, inst)?;
            Some((ty, index, Access { is_read: uses[inst] > 0, is_written }))
        }))
    });
    for &(ty, index, access) in in_bodies.values().flatten() {
        accesses[ty][index as usize].add(access);
    }
    // The operands of an initialiser that may trap must all stay.
    let fragile = module.constant_expressions().filter(|expr| expr_may_trap(expr));
    for &step in fragile.flat_map(ConstExpr::steps) {
        if let ConstStep::Apply(op, imm) = step
            && let Some(ty) = allocated_type(op, imm)
        {
            accesses[ty].iter_mut().for_each(|access| access.add(READ));
        }
    }
    accesses
}

fn lay_out(module: &Module, own: PrimaryMap<TypeId, Vec<Access>>) -> Layouts {
    let types = &module.types;
    // A supertype has the lower id.
    let mut below = own.clone();
    for id in own.keys().rev() {
        if let Some(supertype) = types[id].supertype {
            for index in 0..below[supertype].len() {
                let access = below[id][index];
                below[supertype][index].add(access);
            }
        }
    }
    let mut layouts = Layouts::new();
    for (id, def) in types.iter() {
        let fields = types.fields(id);
        let mut layout = def.supertype.map_or_else(Layout::default, |it| layouts[it].clone());
        layout.kept.iter_mut().for_each(|(index, field)| field.storage = fields[*index].storage);
        layout.positions.resize(fields.len(), None);
        for (index, &field) in fields.iter().enumerate() {
            let (own, below) = (own[id][index], below[id][index]);
            if layout.positions[index].is_none() && (own.is_read || own.is_written && below.is_read)
            {
                layout.positions[index] = Some(layout.kept.len() as u32);
                layout
                    .kept
                    .push((index, Field { mutable: field.mutable && below.is_written, ..field }));
            }
        }
        layouts.push(layout);
    }
    layouts
}

/// The widest type above `ty` whose field at `position` is the same. It asks least of an operand.
fn widest_holder(module: &Module, layouts: &Layouts, ty: TypeId, position: u32) -> TypeId {
    let field = |ty| layouts[ty].kept.get(position as usize);
    let ancestors = std::iter::successors(Some(ty), |&ty| module.types[ty].supertype);
    ancestors.take_while(|&ancestor| field(ancestor) == field(ty)).last().unwrap_or(ty)
}

fn rewrite(func: &mut Cursor<'_>, layouts: &Layouts) -> Changed {
    let mut changed = Changed::NOTHING;
    for block in func.block_ids() {
        for position in 0..func[block].insts().len() {
            let inst = func.goto(block, position);
            match (func.op(inst), func.imm(inst)) {
                (Op::StructNew, Imm::Type(ty)) => {
                    let args = func.args(inst);
                    let kept = Values::from_iter(layouts[ty].kept.iter().map(|it| args[it.0]));
                    if computed(func, &kept) < computed(func, args) {
                        changed |= Changed::VALUES;
                    }
                    func.rewrite(inst, Op::StructNew, &kept, Imm::Type(ty));
                }
                (_, Imm::Field(..)) => changed |= rewrite_access(func, inst, layouts),
                _ => {}
            }
        }
    }
    changed
}

fn computed(func: &Function, values: &[Value]) -> usize {
    values.iter().filter(|&&value| func.op(value) != Op::Const).count()
}

fn rewrite_access(func: &mut Cursor<'_>, inst: Value, layouts: &Layouts) -> Changed {
    let (ty, index) = accessed_type(func, inst).expect("it names a field");
    if let Some(position) = layouts[ty].positions[index as usize] {
        let holder = widest_holder(func.module, layouts, ty, position);
        let keeps_type = matches!(func.imm(inst), Imm::Field(old, _) if old == holder);
        func.set_imm(inst, Imm::Field(holder, position));
        return if keeps_type { Changed::NOTHING } else { Changed::VALUES };
    }
    let object = func.args(inst)[0];
    if !func.ty(object).is_non_null() {
        func.insert(Op::RefAsNonNull, &[object], Imm::None);
    }
    func.remove(inst);
    Changed::VALUES
}

fn rewrite_initialiser(module: &Module, expr: &ConstExpr, layouts: &Layouts) -> ConstExpr {
    // Each step, with those that give its operands. They are then written out from the last.
    let mut tree: Vec<(ConstStep, Vec<usize>)> = Vec::new();
    let root = evaluate(module, expr, |step, operands: &[usize]| {
        tree.push(match step {
            ConstStep::Apply(Op::StructNew, Imm::Type(ty)) => {
                (step, layouts[ty].kept.iter().map(|kept| operands[kept.0]).collect())
            }
            _ => (step, operands.to_vec()),
        });
        tree.len() - 1
    });
    let (mut pending, mut steps) = (vec![root], Vec::new());
    while let Some(node) = pending.pop() {
        steps.push(tree[node].0);
        pending.extend(&tree[node].1);
    }
    steps.into_iter().rev().collect()
}
