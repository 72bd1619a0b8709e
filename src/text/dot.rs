//! A function's control-flow graph in Graphviz's DOT language.

use cranelift_entity::SecondaryMap;
use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::EdgeRef as _;

use super::print::{BodyPrinter, notes};
use crate::analysis::{EdgeRef, Loops};
use crate::ir::{Block, EdgeKind, FuncId, Function, Op};

const DEAD: &str = "color = gray fontcolor = gray ";
const DOMINATES: &str = "style = dotted color = blue fontcolor = blue constraint = false ";

/// One `digraph`: the blocks with their text, and the edges with their conditions and arguments.
/// By its notes, what never runs is grey, each loop is boxed, and dominators are dotted.
pub fn dot(id: FuncId, body: &BodyPrinter) -> String {
    let (func, notes) = (body.func, &body.notes);
    // petgraph escapes what DOT's strings need, but Graphviz also expands HTML entities in them.
    let literal = |text: String| text.replace('&', "&amp;");
    let mut graph = DiGraph::new();
    let mut nodes = func.block_map(NodeIndex::end());
    for block in func.blocks() {
        let mut text = String::new();
        if block == func.entry() {
            text = body.printer.header(id, body) + "\n";
            notes::below(&mut text, &notes.function);
        }
        body.block(&mut text, block);
        nodes[block] = graph.add_node(literal(text));
    }
    let (mut styles, mut follows_dominator) = (Vec::new(), func.block_map(false));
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
            let is_dead = notes.dead_edges.contains(&EdgeRef { from: block, index: index as u32 });
            let mut style = String::from(if is_unwind { "style = dashed " } else { "" });
            style += if is_dead { DEAD } else { "" };
            if let Some((dominators, loops)) = &notes.nesting {
                style += if loops.contains(edge.target, block) { "penwidth = 2.5 " } else { "" };
                follows_dominator[edge.target] |= dominators.parent(edge.target) == Some(block);
            }
            styles.push(style);
        }
    }
    let mut boxes = String::new();
    if let Some((dominators, loops)) = &notes.nesting {
        for block in func.blocks().filter(|&block| !follows_dominator[block]) {
            if let Some(parent) = dominators.parent(block) {
                graph.add_edge(nodes[parent], nodes[block], "idom".to_owned());
                styles.push(DOMINATES.to_owned());
            }
        }
        boxes = clusters(func, loops, &nodes);
    }
    let blocks = Vec::from_iter(func.blocks());
    let of_edge = |_, edge: EdgeReference<String>| styles[edge.id().index()].clone();
    let of_node = |_, (node, _): (NodeIndex, _)| {
        if notes.dead_blocks.contains(blocks[node.index()]) { DEAD } else { "" }.to_owned()
    };
    let content = Dot::with_attr_getters(&graph, &[Config::GraphContentOnly], &of_edge, &of_node);
    let defaults =
        "    node [ shape = box fontname = monospace ]\n    edge [ fontname = monospace ]";
    format!("digraph {{\n{defaults}\n{content}{boxes}}}\n")
}

/// A subgraph for each loop, nested as the loops are.
fn clusters(func: &Function, loops: &Loops, nodes: &SecondaryMap<Block, NodeIndex>) -> String {
    let is_header = |block| loops.innermost(block) == Some(block);
    let mut out = String::new();
    for outermost in func.blocks().filter(|&block| is_header(block) && loops.depth(block) == 1) {
        let mut open = 0;
        for &block in loops.members(outermost) {
            let node = nodes[block].index();
            if is_header(block) {
                let depth = loops.depth(block) as usize;
                out += &"    }\n".repeat(std::mem::replace(&mut open, depth) + 1 - depth);
                out += &format!("    subgraph cluster_{node} {{ style = rounded\n");
            }
            out += &format!("    {node}\n");
        }
        out += &"    }\n".repeat(open);
    }
    out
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
