//! A function body.
//!
//! One pass over the lines declares the blocks, with their parameters, and the variables and slots.
//! A second builds the instructions. What cannot be known by then, a value that is defined further
//! down or a type that depends on one, is left to `inference.rs`.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::cursor::{Cursor, is_constant_word};
use super::inference::{Pending, has_dependent_type};
use super::scope::{Scope, Symbols};
use super::{literals, parse_body};
use crate::ir::{
    Block, Cases, Clause, Edge, Features, FuncId, Function, Imm, ImmKind, Module, Op, Slot,
    SlotData, Terminator, Type, TypeList, Value, Values, Var,
};
use crate::text::diagnostics::{Parsed, advise, count, error, unknown};
use crate::text::grammar::ast::{AtomKind, Binding, Body, Line, LineKind, Signature};
use crate::text::grammar::tokens::Span;

/// A body that is still text.
pub struct Source<'a> {
    pub id: FuncId,
    pub signature: &'a Signature,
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
        let body = self.body;
        Cursor::new(self.scope, self.module, line.head, body.atoms(line), body.settings(line))
    }

    fn declares_storage(&self, line: &Line) -> bool {
        match line.kind {
            LineKind::Label => false,
            LineKind::Typed => true,
            LineKind::Statement => {
                line.bindings.is_empty() && matches!(self.text(line.head), "var" | "slot")
            }
        }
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
        for &Binding { value, ty } in self.body.bindings(line) {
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
        let name = cursor.expect(AtomKind::Name, "a $name")?;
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
        let bindings = self.body.bindings(line);
        self.func.attribute_to(Some(line.head.start));
        let op = match cursor.operator() {
            Err(_) if is_constant_word(self.text(line.head)) => {
                return self.name_constant(cursor, bindings).map(|()| false);
            }
            op => op?,
        };
        self.used |= op.feature();
        let imm = self.immediate(&mut cursor, op)?;
        let args = self.operands(&mut cursor, op, imm)?;
        let ends_block = op.is_terminator() || (op.is_call() && cursor.at(AtomKind::Word));
        let results = self.result_types(line.head, op, imm, bindings)?;
        let inst = self.func.create(op, &args, imm, &results);
        for (binding, result) in bindings.iter().zip(self.func.results(inst)) {
            self.bind(binding.value, result)?;
        }
        if has_dependent_type(op) {
            self.pending.infer(block, inst, line.head, bindings);
        }
        if ends_block {
            self.func[block].terminator = self.terminator(&mut cursor, inst)?;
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
            let name = cursor.expect(AtomKind::Name, "a $name")?;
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
        self.arguments(cursor, &mut args, |_, index| types.get(index).copied())?;
        // Once the operands are complete, `nan` and `inf` are labels.
        while at_operand(cursor) && (args.len() < types.len() || !cursor.at(AtomKind::Word)) {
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

    /// Reads a list in parentheses, if one is next.
    fn arguments(
        &mut self,
        cursor: &mut Cursor<'a>,
        args: &mut Values,
        type_at: impl Fn(&Function, usize) -> Option<Type>,
    ) -> Parsed<()> {
        if cursor.take(AtomKind::Open).is_some() {
            while cursor.take(AtomKind::Close).is_none() {
                let ty = type_at(&self.func, args.len()).unwrap_or(Type::NONE);
                args.push(self.operand(cursor, ty)?);
            }
        }
        Ok(())
    }

    fn operand(&mut self, cursor: &mut Cursor<'a>, ty: Type) -> Parsed<Value> {
        if let Some(name) = cursor.take(AtomKind::Value) {
            let known = self.values.get(self.text(name)).copied();
            Ok(known.unwrap_or_else(|| self.pending.forward(self.scope.text, name)))
        } else if cursor.at_constant() {
            Ok(self.func.constant(cursor.constant(ty)?))
        } else {
            Err(cursor.expected("a %value or a constant"))
        }
    }

    fn edge(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Edge> {
        let label = cursor.expect(AtomKind::Word, "a block")?;
        let Some(&target) = self.blocks.get(self.text(label)) else {
            return Err(unknown(self.scope.text, label, "block", self.blocks.keys().copied()));
        };
        let mut edge = Edge::new(target, &[]);
        let param_type = |func: &Function, index| Some(func.ty(*func[target].params.get(index)?));
        self.arguments(cursor, &mut edge.args, param_type)?;
        Ok(edge)
    }

    fn terminator(&mut self, cursor: &mut Cursor<'a>, inst: Value) -> Parsed<Terminator> {
        let op = self.func.op(inst);
        let mut terminator = Terminator::new(inst, []);
        match op {
            Op::Jump => terminator.edges.push(self.edge(cursor)?),
            Op::BrIf | Op::BrOnNull | Op::BrOnCast | Op::BrOnCastDescEq => {
                for _ in 0..2 {
                    // With nothing but a space after it, `likely` is not a label.
                    let second = cursor.rest.get(1).filter(|atom| !atom.after_comma);
                    let modifies = second.is_some_and(|atom| atom.kind == AtomKind::Word);
                    let likely = op == Op::BrIf && modifies && cursor.take_word("likely");
                    terminator.edges.push(Edge { likely, ..self.edge(cursor)? });
                }
            }
            Op::BrTable => self.jump_table(cursor, &mut terminator)?,
            Op::Catch | Op::CatchLegacy => self.clauses(cursor, &mut terminator)?,
            _ if op.is_call() => terminator.edges.push(self.edge(cursor)?),
            _ => {}
        }
        if op.is_call() || ((op.is_throw() || op.is_catch()) && !cursor.is_done()) {
            if !cursor.take_word("unwind") {
                return Err(cursor.expected("`unwind` and a pad"));
            }
            terminator.edges.push(self.edge(cursor)?);
        }
        Ok(terminator)
    }

    fn jump_table(&mut self, cursor: &mut Cursor<'a>, terminator: &mut Terminator) -> Parsed<()> {
        cursor.expect(AtomKind::OpenBracket, "`[`")?;
        let mut table = Vec::new();
        let mut distinct = FxHashMap::default();
        loop {
            let is_default = cursor.take(AtomKind::CloseBracket).is_some();
            let edge = self.edge(cursor)?;
            let key = (edge.target, edge.args.clone());
            table.push(*distinct.entry(key).or_insert_with(|| {
                terminator.edges.push(edge);
                terminator.edges.len() as u32 - 1
            }));
            if is_default {
                terminator.cases = Cases::Table(table.into());
                return Ok(());
            }
        }
    }

    fn clauses(&mut self, cursor: &mut Cursor<'a>, terminator: &mut Terminator) -> Parsed<()> {
        let mut clauses = Vec::new();
        while !cursor.is_done() && cursor.peek_word() != Some("unwind") {
            let tag = match cursor.take(AtomKind::Name) {
                Some(name) => Some(self.scope.entity(name)?),
                None if cursor.take_word("all") => None,
                None => return Err(cursor.expected("a $tag, `all` or `unwind`")),
            };
            clauses.push(Clause { tag, captures: cursor.take_word("ref") });
            cursor.expect(AtomKind::Arrow, "`->`")?;
            terminator.edges.push(self.edge(cursor)?);
        }
        terminator.cases = Cases::Catch(clauses.into());
        Ok(())
    }
}

fn at_operand(cursor: &Cursor) -> bool {
    cursor.at(AtomKind::Value) || cursor.at_constant()
}
