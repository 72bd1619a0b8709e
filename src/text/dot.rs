//! A function's control-flow graph in Graphviz's DOT language.

use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::EdgeRef;

use super::print::{BodyPrinter, Printer};
use crate::ir::{Block, EdgeKind, FuncId, Function, Module, Op};

/// Draws functions of `module`. Each becomes one `digraph`: its blocks with their text, and its
/// edges with their conditions and arguments.
pub fn dot(module: &Module) -> impl Fn(FuncId, &Function) -> String {
    let printer = Printer::new(module);
    move |id, func| draw(&printer, id, func)
}

fn draw(printer: &Printer, id: FuncId, func: &Function) -> String {
    let body = BodyPrinter::new(printer, func);
    // petgraph escapes what DOT's strings need, but Graphviz also expands HTML entities in them.
    let literal = |text: String| text.replace('&', "&amp;");
    let mut graph = DiGraph::new();
    let mut nodes = func.block_map(NodeIndex::end());
    for block in func.blocks() {
        let is_entry = block == func.entry();
        let mut text = if is_entry { printer.header(id, &body) + "\n" } else { String::new() };
        body.block(&mut text, block);
        nodes[block] = graph.add_node(literal(text));
    }
    let mut unwinds = Vec::new();
    for block in func.blocks() {
        let cases = table_cases(func, block);
        for (index, edge) in func[block].edges().iter().enumerate() {
            let is_unwind = func.edge_kind(block, index) == EdgeKind::Unwind;
            let mut words = match func[block].terminator.clauses().get(index) {
                Some(&clause) => vec![body.clause(clause).to_string()],
                None if is_unwind => vec!["unwind".to_owned()],
                None if !cases.is_empty() => vec![cases[index].join(", ")],
                None => Vec::from_iter(condition(func.terminator_op(block), index)),
            };
            words.extend(edge.likely.then(|| "likely".to_owned()));
            words.extend((!edge.args.is_empty()).then(|| format!("({})", body.arguments(edge))));
            graph.add_edge(nodes[block], nodes[edge.target], literal(words.join(" ")));
            unwinds.push(is_unwind);
        }
    }
    let style = |_, edge: EdgeReference<String>| {
        let is_unwind = unwinds[edge.id().index()];
        if is_unwind { "style = dashed " } else { "" }.to_owned()
    };
    let plain = |_, _| String::new();
    let content = Dot::with_attr_getters(&graph, &[Config::GraphContentOnly], &style, &plain);
    let defaults =
        "    node [ shape = box fontname = monospace ]\n    edge [ fontname = monospace ]";
    format!("digraph {{\n{defaults}\n{content}}}\n")
}

fn condition(op: Op, edge: usize) -> Option<String> {
    let words = match op {
        Op::BrIf => ["true", "false"],
        Op::BrOnNull => ["null", "non-null"],
        Op::BrOnCast | Op::BrOnCastDescEq => ["success", "failure"],
        _ => return None,
    };
    words.get(edge).map(|&word| word.to_owned())
}

/// For each edge of a `br_table`, the cases that take it.
fn table_cases(func: &Function, block: Block) -> Vec<Vec<String>> {
    let Some((&default, table)) = func[block].terminator.table().split_last() else {
        return Vec::new();
    };
    let mut cases = vec![Vec::new(); func[block].edges().len()];
    for (case, &edge) in table.iter().enumerate().filter(|&(_, &edge)| edge != default) {
        cases[edge as usize].push(case.to_string());
    }
    cases[default as usize].push("default".to_owned());
    cases
}
