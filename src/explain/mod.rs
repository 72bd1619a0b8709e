//! Shows what the analyses know: as comments in the IR, in its graph, and in the back end's listings.
//!
//! Each view asks the analysis that the passes use, so it shows what they would see.

mod effects;
mod facts;
mod lattice;
mod loops;

use std::fmt::Display;
use std::str::FromStr;

use cranelift_entity::PrimaryMap;

use crate::analysis::summaries::{self, Summary};
use crate::ir::{Block, Clause, Const, FuncId, Function, Imm, Module, Op, Type, Value};
use crate::lower::{Spelling, show_stage};
use crate::passes::{Changed, Context, Settings, tidy};
use crate::text::{BodyPrinter, Notes, Printer, dot, nearest};
use crate::{Error, ErrorKind};

/// What `--show` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Lattice,
    Facts,
    Loops,
    Effects,
}

impl View {
    /// In the order in which their comments stand on a line.
    pub const NAMED: [(View, &str); 4] = [
        (View::Lattice, "lattice"),
        (View::Facts, "facts"),
        (View::Loops, "loops"),
        (View::Effects, "effects"),
    ];
}

impl FromStr for View {
    type Err = Error;
    fn from_str(name: &str) -> Result<View, Error> {
        let names = View::NAMED.map(|named| named.1);
        View::NAMED.iter().find(|named| named.1 == name).map(|named| named.0).ok_or_else(|| {
            let help = match nearest(name, names) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("it shows {}", names.join(", ")),
            };
            Error::new(ErrorKind::Usage, format!("`--show` has no `{name}`")).with_help(help)
        })
    }
}

/// Prints a valid module, or parts of it, with some views. Making one takes time linear in the module.
pub struct Viewer<'a> {
    printer: Printer<'a>,
    views: &'a [View],
    /// Empty unless effects are shown.
    summaries: PrimaryMap<FuncId, Summary>,
}

impl<'a> Viewer<'a> {
    pub fn new(module: &'a Module, views: &'a [View]) -> Viewer<'a> {
        let summaries = views.contains(&View::Effects).then(|| summaries::fresh(module));
        Viewer { printer: Printer::new(module), views, summaries: summaries.unwrap_or_default() }
    }

    /// The whole module as IR, which parses back to it.
    pub fn module(&self) -> String {
        self.printer.module(&|id, func| self.body(id, func))
    }

    /// One function as IR, with `func` as its body.
    pub fn function(&self, id: FuncId, func: &Function) -> String {
        self.printer.definition(id, &self.body(id, func))
    }

    /// The control-flow graph of a function, for Graphviz.
    pub fn graph(&self, id: FuncId, func: &Function) -> String {
        dot(id, &self.body(id, func))
    }

    /// What the back end has made of a function, which has no slots, by the end of one of its stages.
    pub fn stage(&self, id: FuncId, func: &Function, stage: &str) -> String {
        let spelling = BodyPrinter::new(&self.printer, func);
        let listing = show_stage(self.printer.module, func, stage, &spelling);
        format!("func {} {{\n{listing}}}\n", self.printer.name(id))
    }

    fn body<'b>(&'b self, id: FuncId, func: &'b Function) -> BodyPrinter<'b> {
        let mut body = BodyPrinter::new(&self.printer, func);
        if self.views.is_empty() {
            return body;
        }
        // The analyses expect what a pass does. Tidying renumbers nothing.
        let (mut tidied, settings) = (func.clone(), Settings::default());
        tidy(&mut tidied, Changed::CONTROL_FLOW);
        let cx = &mut Context::new(self.printer.module, id, &settings);
        let mut page = Page { view: "", func: &tidied, names: &body, notes: Notes::default() };
        let cfg = cx.cfg(&tidied);
        for block in func.blocks().filter(|&block| !cfg.is_reachable(block)) {
            page.notes.blocks[block].push("no edge leads here from the entry".into());
            page.notes.dead_blocks.insert(block);
        }
        for (view, name) in View::NAMED.into_iter().filter(|named| self.views.contains(&named.0)) {
            page.view = name;
            match view {
                View::Lattice => lattice::annotate(&mut page, cx),
                View::Facts => facts::annotate(&mut page, cx),
                View::Loops => loops::annotate(&mut page, cx),
                View::Effects => effects::annotate(&mut page, cx, &self.summaries),
            }
        }
        body.notes = page.notes;
        body
    }
}

/// The comments on one function, as a view adds to them.
struct Page<'a> {
    /// What each of the view's comments starts with.
    view: &'static str,
    func: &'a Function,
    names: &'a BodyPrinter<'a>,
    notes: Notes,
}

impl Page<'_> {
    fn at_block(&mut self, block: Block, comment: impl Display) {
        self.notes.blocks[block].push(format!("{}: {comment}", self.view));
    }

    fn at_inst(&mut self, inst: Value, comment: impl Display) {
        self.notes.insts[inst].push(format!("{}: {comment}", self.view));
    }

    /// The labels of `blocks`, with commas between them.
    fn list(&self, blocks: impl IntoIterator<Item = Block>) -> String {
        let mut seen = rustc_hash::FxHashSet::default();
        let distinct = blocks.into_iter().filter(|&block| seen.insert(block));
        Vec::from_iter(distinct.map(|block| self.names.label(block).to_string())).join(", ")
    }
}

/// What the back end has added keeps the name that it has there.
impl Spelling for BodyPrinter<'_> {
    fn value(&self, value: Value) -> String {
        let is_old = (value.as_u32() as usize) < self.func.value_count();
        if is_old { self.name(value).to_string() } else { format!("%{value}") }
    }

    fn block(&self, block: Block) -> String {
        let is_old = (block.as_u32() as usize) < self.func.block_count();
        if is_old { self.label(block).to_string() } else { block.to_string() }
    }

    fn constant(&self, constant: Const) -> String {
        let implied = if constant.ty().is_reference() { Type::NONE } else { constant.ty() };
        self.printer.constant(constant, implied).to_string()
    }

    fn operator(&self, op: Op, imm: Imm) -> String {
        self.without_operands(op, imm)
    }

    fn clause(&self, clause: Clause) -> String {
        BodyPrinter::clause(self, clause).to_string()
    }
}
