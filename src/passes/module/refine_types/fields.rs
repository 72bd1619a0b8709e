//! The fields and elements that hold references, as nodes.
//!
//! A subtype may narrow an immutable field, so that flows into its supertype's. A mutable one must have the
//! same type in both, so each flows into the other.

use cranelift_entity::{EntityRef, PrimaryMap};

use super::type_of_step;
use crate::analysis::objects::{accessed_type, allocated_type, evaluate};
use crate::analysis::public_types;
use crate::analysis::value_flow::{Binding, Node, Nodes, Source};
use crate::ir::{ConstStep, Function, Imm, Module, Op, Type, TypeId};

type Flows = Vec<(Source<Type>, Node)>;

/// The node of each type's first field.
pub struct Fields(PrimaryMap<TypeId, usize>);

impl Fields {
    pub fn new(module: &Module, nodes: &mut Nodes) -> Fields {
        let add = |(id, _)| {
            let first = nodes.types.len();
            module
                .types
                .fields(id)
                .iter()
                .for_each(|field| _ = nodes.types.push(field.storage.unpacked()));
            first
        };
        Fields(module.types.iter().map(add).collect())
    }

    fn node(&self, ty: TypeId, index: usize) -> Node {
        Node::new(self.0[ty] + index)
    }

    /// The node that an allocation's operand at `position` goes to.
    fn filled(&self, op: Op, ty: TypeId, position: usize) -> Option<Node> {
        match op {
            Op::StructNew => Some(self.node(ty, position)),
            Op::ArrayNewFixed => Some(self.node(ty, 0)),
            Op::ArrayNew if position == 0 => Some(self.node(ty, 0)),
            _ => None,
        }
    }

    /// Adds the values that a function reads from fields, and those that it writes to them.
    pub fn accesses(&self, func: &Function, reads: &mut Vec<Binding>, writes: &mut Vec<Binding>) {
        for inst in func.insts() {
            let (op, args) = (func.op(inst), func.args(inst));
            if let Some(ty) = allocated_type(op, func.imm(inst)) {
                let filled = |(position, &arg)| Some((arg, self.filled(op, ty, position)?));
                writes.extend(args.iter().enumerate().filter_map(filled));
            } else if let Some((ty, index)) = accessed_type(func, inst) {
                let node = self.node(ty, index as usize);
                match op {
                    Op::StructGet | Op::ArrayGet => reads.push((inst, node)),
                    Op::StructSet => writes.push((args[1], node)),
                    Op::ArraySet | Op::ArrayFill => writes.push((args[2], node)),
                    _ => {}
                }
            }
        }
    }

    /// Adds what a function puts in fields other than as a value.
    pub fn flows_in_body(&self, module: &Module, func: &Function, flows: &mut Flows) {
        func.insts().for_each(|inst| self.flows_of(module, func.op(inst), func.imm(inst), flows));
    }

    fn flows_of(&self, module: &Module, op: Op, imm: Imm, flows: &mut Flows) {
        match (op, imm) {
            (Op::StructNewDefault | Op::ArrayNewDefault, Imm::Type(ty)) => {
                for (index, field) in module.types.fields(ty).iter().enumerate() {
                    let null = field
                        .storage
                        .unpacked()
                        .reference()
                        .map(|it| module.types.bottom(it.heap).nullable());
                    flows
                        .extend(null.map(|null| (Source::Fact(null.into()), self.node(ty, index))));
                }
            }
            (_, Imm::TypePair(to, from)) => {
                flows.push((Source::Node(self.node(from, 0)), self.node(to, 0)))
            }
            (_, Imm::TypeElem(ty, elem)) => {
                flows.push((Source::Fact(module.elems[elem].ty.into()), self.node(ty, 0)))
            }
            _ => {}
        }
    }

    /// Adds what the types ask of each other, and what initialisers and the host put in fields.
    pub fn flows_in_declarations(&self, module: &Module, nodes: &Nodes, flows: &mut Flows) {
        let (public, declared) = (public_types(module), |node| Source::Fact(nodes.types[node]));
        for (id, def) in module.types.iter() {
            for (index, field) in module.types.fields(id).iter().enumerate() {
                let own = self.node(id, index);
                flows.extend(public[id].then(|| (declared(own), own)));
                if let Some(above) =
                    def.supertype.filter(|&it| index < module.types.fields(it).len())
                {
                    flows.push((Source::Node(own), self.node(above, index)));
                    flows.extend(
                        field.mutable.then(|| (Source::Node(self.node(above, index)), own)),
                    );
                }
            }
        }
        for expr in module.constant_expressions() {
            evaluate(module, expr, |step, operands: &[Option<Source<Type>>]| {
                if let ConstStep::Apply(op, imm) = step
                    && let Some(ty) = allocated_type(op, imm)
                {
                    self.flows_of(module, op, imm, flows);
                    for (position, source) in operands.iter().enumerate() {
                        let node = self.filled(op, ty, position);
                        flows.extend(node.map(|node| (source.unwrap_or(declared(node)), node)));
                    }
                }
                type_of_step(module, nodes, step)
            });
        }
    }

    /// The fields whose nodes have other `types` than they are declared with.
    pub fn narrowed(
        &self,
        module: &Module,
        types: &PrimaryMap<Node, Type>,
    ) -> Vec<(TypeId, usize, Type)> {
        let of_type = |id| {
            let fields = module.types.fields(id).iter().enumerate();
            fields.filter_map(move |(index, field)| {
                let ty = types[self.node(id, index)];
                (ty != field.storage.unpacked()).then_some((id, index, ty))
            })
        };
        self.0.keys().flat_map(of_type).collect()
    }
}

/// Makes each read name the type that its object is declared with, whose field may be narrower.
pub fn name_declared_types(func: &mut Function) {
    let reads = func.insts().filter(|&inst| matches!(func.op(inst), Op::StructGet | Op::ArrayGet));
    for inst in Vec::from_iter(reads) {
        let (ty, index) = accessed_type(func, inst).expect("it reads a field");
        func.set_imm(
            inst,
            if func.op(inst) == Op::StructGet { Imm::Field(ty, index) } else { Imm::Type(ty) },
        );
    }
}
