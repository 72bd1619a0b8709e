//! A function body.
//!
//! One pass over the lines declares the blocks, with their parameters, and the variables and slots.
//! A second builds the instructions. What cannot be known by then, a value that is defined further
//! down or a type that depends on one, is left to `inference.rs`.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::cursor::{Cursor, is_constant_word, operator};
use super::inference::{Pending, has_dependent_type};
use super::scope::{Scope, Symbols};
use super::{literals, parse_body};
use crate::ir::{
    Block, Cases, Clause, Edge, Features, FuncId, Function, Imm, ImmKind, Module, Op, Slot,
    SlotData, Terminator, Type, TypeList, Value, Values, Var,
};
use crate::text::diagnostics::{Parsed, advise, count, error, unknown};
use crate::text::grammar::ast::{self, Binding, Body, Line, LineKind, Role, share};
use crate::text::grammar::tokens::{Kind, Span};

/// A body that is still text.
pub struct Source<'a> {
    pub id: FuncId,
    pub signature: &'a ast::Signature,
    pub body: Span,
}

pub fn build(scope: &Scope, module: &Module, source: &Source) -> Parsed<Function> {
    let body = parse_body(scope.text, source.body)?;
    let signature = module.signature(source.id);
    let mut builder = Builder {
        scope,
        module,
        body: &body,
        func: Function::new(&signature.params, &signature.results),
        values: FxHashMap::with_capacity_and_hasher(body.bindings.len(), Default::default()),
        blocks: FxHashMap::default(),
        vars: Symbols::default(),
        slots: Symbols::default(),
        pending: Pending::default(),
        used: Features::MVP,
    };
    let labels = body.lines.iter().filter(|line| line.kind == LineKind::Label).count();
    let values = body.lines.len() + body.bindings.len() / 2;
    builder.blocks.reserve(labels);
    builder.func.reserve(values, labels);
    builder.func.names.values.resize(values);
    builder.func.names.blocks.resize(labels);
    for (index, &(name, ty)) in source.signature.params.iter().enumerate() {
        let param = builder.func.params()[index];
        builder.func.set_source(param, Some(name.unwrap_or(ty.span).start));
        name.map_or(Ok(()), |name| builder.bind(name, param))?;
    }
    builder.declare()?;
    builder.fill(source.body)?;
    let Builder { mut func, values, pending, used, .. } = builder;
    func.attribute_to(None);
    pending.resolve(scope, module, &mut func, &values)?;
    scope.note_use(used);
    Ok(func)
}

struct Builder<'a> {
    scope: &'a Scope<'a>,
    module: &'a Module,
    body: &'a Body,
    func: Function,
    values: FxHashMap<&'a str, Value>,
    blocks: FxHashMap<&'a str, Block>,
    vars: Symbols<'a>,
    slots: Symbols<'a>,
    pending: Pending<'a>,
    used: Features,
}

impl<'a> Builder<'a> {
    fn text(&self, span: Span) -> &'a str {
        span.of(self.scope.text)
    }

    fn cursor(&self, line: &Line) -> Cursor<'a> {
        let (atoms, settings) = (&self.body.atoms, share(&self.body.settings, &line.settings));
        Cursor::new(self.scope, self.module, line.head, share(atoms, &line.atoms), settings)
    }

    fn declares_storage(&self, line: &Line) -> bool {
        let is_bare = line.kind == LineKind::Statement && line.bindings.is_empty();
        line.kind == LineKind::Typed || is_bare && matches!(self.text(line.head), "var" | "slot")
    }

    fn bind(&mut self, name: Span, value: Value) -> Parsed<()> {
        let spelled = self.text(name);
        if self.values.insert(spelled, value).is_some() {
            return Err(error(name, format!("value `{spelled}` is defined twice")));
        }
        if self.func.op(value) != Op::Const {
            self.func.names.values[value] = Some(spelled[1..].into());
        }
        Ok(())
    }

    fn declare(&mut self) -> Parsed<()> {
        let mut at_entry = true;
        for line in &self.body.lines {
            if self.declares_storage(line) {
                self.declare_storage(line)?;
            } else if std::mem::take(&mut at_entry) {
                if line.kind == LineKind::Label {
                    self.declare_block(line, self.func.entry())?;
                }
            } else if line.kind == LineKind::Label {
                let block = self.func.add_block();
                self.declare_block(line, block)?;
            }
        }
        Ok(())
    }

    fn declare_block(&mut self, line: &Line, block: Block) -> Parsed<()> {
        let label = self.text(line.head);
        if self.blocks.insert(label, block).is_some() {
            return Err(error(line.head, format!("block `{label}` is defined twice")));
        }
        self.func.names.blocks[block] = Some(label.into());
        for &Binding { value, ty } in share(&self.body.bindings, &line.bindings) {
            if block == self.func.entry() {
                let help = "its parameters are the function's; name them in the signature";
                return Err(advise(value, "the first block cannot declare parameters", help));
            }
            let ty = self.scope.value_type(ty.expect("the grammar gives parameters types"))?;
            let param = self.func.add_param(block, ty);
            self.func.set_source(param, Some(value.start));
            self.bind(value, param)?;
        }
        Ok(())
    }

    fn declare_storage(&mut self, line: &Line) -> Parsed<()> {
        let text = self.scope.text;
        let mut cursor = self.cursor(line);
        let name = cursor.expect(Kind::Name, "a $name")?;
        let label = Some(self.text(name)[1..].into());
        match (self.text(line.head), line.kind) {
            ("var", LineKind::Typed) => {
                self.vars.declare(text, Some(name), "variable")?;
                let var = self.func.vars.push(self.scope.value_type(cursor.type_atom()?)?);
                self.func.names.vars[var] = label;
            }
            ("slot", LineKind::Statement) => {
                self.slots.declare(text, Some(name), "slot")?;
                let [size, align] = cursor.settings(["size", "align"])?;
                let size =
                    literals::unsigned(text, size.ok_or_else(|| cursor.expected("`size=`"))?)?;
                let align = align.map_or(Ok(1), |align| literals::unsigned(text, align))?;
                let slot = self.func.slots.push(SlotData { size, align });
                self.func.names.slots[slot] = label;
            }
            _ => return Err(error(line.head, "expected `var $name: type` or `slot $name size=N`")),
        }
        cursor.finish()
    }

    fn fill(&mut self, braces: Span) -> Parsed<()> {
        let unterminated = |span| {
            let help = "end it with `jump`, `br_if`, `return` or the like; nothing falls through";
            advise(span, "this block has no terminator", help)
        };
        let mut open = Some(self.func.entry());
        let mut last = Span { end: braces.start + 1, ..braces };
        for line in &self.body.lines {
            if self.declares_storage(line) {
                continue;
            }
            if line.kind == LineKind::Label {
                let block = self.blocks[self.text(line.head)];
                if open.replace(block).is_some_and(|open| open != block) {
                    return Err(unterminated(last));
                }
            } else {
                let stray = || error(line.head, "expected a label, as the block above has ended");
                if self.statement(open.ok_or_else(stray)?, line)? {
                    open = None;
                }
            }
            last = line.head;
        }
        open.map_or(Ok(()), |_| Err(unterminated(last)))
    }

    /// Adds an instruction to `block`, and returns whether that ends it.
    fn statement(&mut self, block: Block, line: &Line) -> Parsed<bool> {
        let mut cursor = self.cursor(line);
        let bindings = share(&self.body.bindings, &line.bindings);
        self.func.attribute_to(Some(line.head.start));
        let op = match operator(self.scope.text, line.head) {
            Err(_) if is_constant_word(self.text(line.head)) => {
                return self.name_constant(cursor, bindings).map(|()| false);
            }
            op => op?,
        };
        self.used |= op.feature();
        let imm = self.immediate(&mut cursor, op)?;
        let args = self.operands(&mut cursor, op, imm)?;
        if op.is_call() && cursor.take(Kind::Word).is_some() {
            return Err(cursor.expected("`unwind` and a pad"));
        }
        let ends_block = op.is_terminator() || !line.edges.is_empty();
        let results = self.result_types(line.head, op, imm, bindings)?;
        let inst = self.func.create(op, &args, imm, &results);
        for (binding, result) in bindings.iter().zip(self.func.results(inst)) {
            self.bind(binding.value, result)?;
        }
        if has_dependent_type(op) {
            self.pending.infer(block, inst, line.head, bindings);
        }
        if ends_block {
            self.func[block].terminator = self.terminator(line, inst)?;
        } else {
            self.func[block].insts.push(inst);
        }
        cursor.finish().map(|()| ends_block)
    }

    fn name_constant(&mut self, mut cursor: Cursor<'a>, bindings: &[Binding]) -> Parsed<()> {
        let constant = cursor.constant_after(cursor.head)?;
        cursor.finish()?;
        let [Binding { value: name, ty }] = *bindings else {
            return Err(error(cursor.head, "a constant on its own line needs one name"));
        };
        if let Some(ty) = ty
            && !self.module.types.is_subtype(constant.ty(), self.scope.value_type(ty)?)
        {
            return Err(error(ty.span, "the constant is not of this type"));
        }
        let value = self.func.constant(constant);
        self.bind(name, value)
    }

    fn immediate(&self, cursor: &mut Cursor, op: Op) -> Parsed<Imm> {
        let mut find = |symbols: &Symbols, noun| {
            let name = cursor.expect(Kind::Name, "a $name")?;
            symbols.find(self.scope.text, name, noun).map(|index| index as usize)
        };
        match op.imm_kind() {
            ImmKind::Var => Ok(Imm::Var(Var::new(find(&self.vars, "variable")?))),
            ImmKind::Slot => Ok(Imm::Slot(Slot::new(find(&self.slots, "slot")?))),
            _ => cursor.immediate(op),
        }
    }

    /// The written types, and the inferred ones for the rest. Dependent types are provisional.
    fn result_types(&self, head: Span, op: Op, imm: Imm, bindings: &[Binding]) -> Parsed<TypeList> {
        let mut types = match op {
            Op::Receive => TypeList::from_elem(Type::I32, bindings.len()),
            _ if has_dependent_type(op) => TypeList::from_elem(Type::I32, 1),
            _ => self.module.result_types(&self.func, op, imm, &[]),
        };
        if !bindings.is_empty() && bindings.len() != types.len() {
            let (has, named) = (count(types.len(), "result"), bindings.len());
            return Err(error(head, format!("`{op}` has {has} here, but the line names {named}")));
        }
        for (ty, binding) in types.iter_mut().zip(bindings) {
            if let Some(written) = binding.ty {
                *ty = self.scope.value_type(written)?;
            }
        }
        Ok(types)
    }

    fn operands(&mut self, cursor: &mut Cursor<'a>, op: Op, imm: Imm) -> Parsed<Values> {
        let miscounted = |head, wanted: usize, given: usize| {
            let wanted = count(wanted, "operand");
            error(head, format!("`{op}` takes {wanted} here, but is given {given}"))
        };
        // An absurd length must not be allocated.
        if let Imm::Fixed(_, length) = imm
            && length as usize > cursor.rest.len()
        {
            return Err(miscounted(cursor.head, length as usize, cursor.rest.len()));
        }
        let types = self.module.operand_types(&self.func, op, imm, &[]);
        let mut args = Values::new();
        while cursor.at(Kind::Value) || cursor.at_constant() {
            let ty = types.get(args.len()).copied().unwrap_or(Type::NONE);
            args.push(if op == Op::Select && ty == Type::NONE && cursor.at_number() {
                self.pending.number(cursor.advance().span)
            } else {
                self.operand(cursor, ty)?
            });
        }
        if args.len() < types.len() && !cursor.is_done() {
            return Err(cursor.expected("a %value or a constant"));
        }
        if args.len() != types.len() {
            return Err(miscounted(cursor.head, types.len(), args.len()));
        }
        Ok(args)
    }

    fn operand(&mut self, cursor: &mut Cursor<'a>, ty: Type) -> Parsed<Value> {
        if let Some(name) = cursor.take(Kind::Value) {
            let known = self.values.get(self.text(name)).copied();
            Ok(known.unwrap_or_else(|| self.pending.forward(self.scope.text, name)))
        } else if cursor.at_constant() {
            Ok(self.func.constant(cursor.constant(ty)?))
        } else {
            Err(cursor.expected("a %value or a constant"))
        }
    }

    fn edge(&mut self, edge: &ast::Edge) -> Parsed<Edge> {
        let Some(&target) = self.blocks.get(self.text(edge.label)) else {
            return Err(unknown(self.scope.text, edge.label, "block", self.blocks.keys().copied()));
        };
        let atoms = share(&self.body.arguments, &edge.arguments);
        let mut cursor = Cursor::new(self.scope, self.module, edge.label, atoms, &[]);
        let mut built = Edge { likely: edge.role == Some(Role::Likely), ..Edge::new(target, &[]) };
        while !cursor.is_done() {
            let param = self.func[target].params.get(built.args.len());
            let ty = param.map_or(Type::NONE, |&param| self.func.ty(param));
            built.args.push(self.operand(&mut cursor, ty)?);
        }
        Ok(built)
    }

    fn terminator(&mut self, line: &Line, inst: Value) -> Parsed<Terminator> {
        let op = self.func.op(inst);
        let mut terminator = Terminator::new(inst, []);
        let (mut table, mut distinct, mut clauses) = (Vec::new(), FxHashMap::default(), Vec::new());
        for written in share(&self.body.edges, &line.edges) {
            if let Some(Role::Clause { tag, captures }) = written.role {
                let tag = tag.map(|name| self.scope.entity(name)).transpose()?;
                clauses.push(Clause { tag, captures });
            }
            let (edge, next) = (self.edge(written)?, terminator.edges.len() as u32);
            if op == Op::BrTable {
                table.push(*distinct.entry((edge.target, edge.args.clone())).or_insert(next));
            }
            // Equal cases of a table share an edge.
            if table.last().is_none_or(|&index| index == next) {
                terminator.edges.push(edge);
            }
        }
        if op == Op::BrTable {
            terminator.cases = Cases::Table(table.into());
        } else if op.is_catch() {
            terminator.cases = Cases::Catch(clauses.into());
        }
        Ok(terminator)
    }
}
