//! Which entity keeps which in a module. One *retains* those that it dominates in this graph, whose
//! root is the host: they would go if it went. Near linear.
//!
//! Code keeps whatever it names. A table or a memory keeps the segments that fill it, so a function
//! in a table is kept by every indirect call through that table.

use std::collections::VecDeque;

use super::symbols::demangle;
use crate::analysis::{mentions, semi_nca};
use crate::ir::{ConstExpr, EntityRef, Mentions, Mode, Module, ModuleEntity, Space};
use crate::text::keyword;

const HOST: usize = 0;

pub struct Keepers {
    /// The host, then the entities space by space.
    nodes: Vec<Node>,
    /// For each space, the position of its first entity.
    firsts: Vec<usize>,
}

#[derive(Default)]
pub struct Node {
    pub name: String,
    pub symbol: Option<String>,
    /// `None` if the host does not reach it.
    pub retained: Option<usize>,
    /// Present for a function.
    func: Option<u32>,
    exports: Vec<String>,
    bytes: usize,
    keeps: Vec<(usize, &'static str)>,
    /// Those that keep it and are reached themselves.
    kept_by: Vec<usize>,
    /// The last step of the chain that leads here.
    step: Option<(usize, &'static str)>,
}

/// Why a function is in its module.
pub struct Chain {
    pub name: String,
    pub module: usize,
    pub bytes: usize,
    pub retained: Option<usize>,
    /// From the host to the function. Empty if nothing reaches it.
    pub links: Vec<Link>,
    /// What else keeps it directly.
    pub others: Vec<String>,
}

/// What the link before, or else the host, does with an entity.
pub struct Link {
    pub relation: &'static str,
    pub name: String,
}

impl Node {
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name
            || self.symbol.iter().chain(&self.exports).any(|own| own == name)
            || name.parse().is_ok_and(|index| self.func == Some(index))
    }
}

impl Keepers {
    /// `sizes` has the bytes of each entity that counts.
    pub fn compute(module: &Module, sizes: &[(Space, u32, usize)]) -> Keepers {
        let mut keepers = Keepers::without_edges(module);
        for &(space, index, bytes) in sizes {
            let at = keepers.position(space, index);
            keepers.nodes[at].bytes = bytes;
        }
        keepers.link_declarations(module);
        keepers.link_bodies(module);
        keepers.find_chains();
        keepers.add_up();
        keepers
    }

    pub fn node(&self, space: Space, index: u32) -> &Node {
        &self.nodes[self.position(space, index)]
    }

    /// Every function, imported or not.
    pub fn functions(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.func.is_some())
    }

    pub fn chain(&self, module: usize, node: &Node) -> Chain {
        let path = std::iter::successors(Some(node), |node| Some(&self.nodes[node.step?.0]));
        let link = |node: &Node| Some(Link { relation: node.step?.1, name: node.name.clone() });
        let mut links = Vec::from_iter(path.filter_map(link));
        links.reverse();
        let others = node.kept_by.iter().filter(|&&at| node.step.is_some_and(|step| step.0 != at));
        let others = others.map(|&at| self.nodes[at].name.clone()).collect();
        let Node { bytes, retained, .. } = *node;
        Chain { name: node.name.clone(), module, bytes, retained, links, others }
    }

    fn position(&self, space: Space, index: u32) -> usize {
        self.firsts[space as usize] + index as usize
    }

    fn position_of<E: ModuleEntity>(&self, id: E) -> usize {
        self.position(E::SPACE, id.index() as u32)
    }

    fn without_edges(module: &Module) -> Keepers {
        let host = Node { name: "the host".to_owned(), ..Node::default() };
        let (mut nodes, mut firsts) = (vec![host], Vec::new());
        for &space in Space::ALL {
            firsts.push(nodes.len());
            let count = if space == Space::Type { 0 } else { module.count(space) };
            nodes.extend((0..count as u32).map(|index| {
                let symbol = module.entity_name(space, index);
                let import = module.import(space, index);
                let name = (symbol.map(demangle))
                    .or_else(|| import.map(|from| format!("{}.{}", from.module, from.field)))
                    .unwrap_or_else(|| format!("{}[{index}]", keyword(space)));
                let func = (space == Space::Func).then_some(index);
                Node { name, symbol: symbol.map(String::from), func, ..Node::default() }
            }));
        }
        let mut keepers = Keepers { nodes, firsts };
        for export in &module.exports {
            let at = keepers.position(export.space, export.index);
            let node = &mut keepers.nodes[at];
            if node.symbol.is_none() && node.exports.is_empty() {
                node.name = demangle(&export.name);
            }
            node.exports.push(export.name.clone());
        }
        keepers
    }

    fn link(&mut self, from: usize, relation: &'static str, space: Space, index: u32) {
        let to = self.position(space, index);
        if space != Space::Type && to != from {
            self.nodes[from].keeps.push((to, relation));
        }
    }

    fn link_declarations(&mut self, module: &Module) {
        module.exports.iter().for_each(|it| self.link(HOST, "export", it.space, it.index));
        module.start.inspect(|start| self.link(HOST, "start", Space::Func, start.as_u32()));
        // The host sees what is written to these, whether or not any code names them.
        for (space, index) in module.interface() {
            if matches!(space, Space::Table | Space::Memory) {
                self.link(HOST, "import", space, index);
            }
        }
        module.globals.iter().for_each(|(id, global)| self.link_values(id, &global.init));
        module.tables.iter().for_each(|(id, table)| self.link_values(id, &table.init));
        for (id, elem) in &module.elems {
            self.link_values(id, &elem.items);
            self.link_segment(id, &elem.mode);
        }
        module.datas.iter().for_each(|(id, data)| self.link_segment(id, &data.mode));
    }

    fn link_values<'a>(
        &mut self,
        holder: impl ModuleEntity,
        values: impl IntoIterator<Item = &'a ConstExpr>,
    ) {
        let from = self.position_of(holder);
        for value in values {
            value.visit_entities(&mut |space, index| self.link(from, "refers to", space, index));
        }
    }

    fn link_segment<S: ModuleEntity>(&mut self, segment: S, mode: &Mode<impl ModuleEntity>) {
        if let Mode::Active(target, offset) = mode {
            self.link(self.position_of(*target), "holds", S::SPACE, segment.index() as u32);
            self.link_values(segment, [offset]);
        }
    }

    fn link_bodies(&mut self, module: &Module) {
        let mentioned = module.survey(|_, body| {
            let mut found = Vec::new();
            mentions::in_instructions(body, |_, space, index| {
                found.push((space, index, if space == Space::Func { "calls" } else { "uses" }));
            });
            mentions::in_constants(body, |space, index| found.push((space, index, "refers to")));
            found.sort_unstable();
            found.dedup();
            found
        });
        for (id, found) in mentioned {
            let from = self.position(Space::Func, id.index() as u32);
            found.into_iter().for_each(|(space, index, how)| self.link(from, how, space, index));
        }
    }

    /// Breadth first, but functions before all else: a chain of calls says more than a table does.
    fn find_chains(&mut self) {
        let (mut functions, mut others) = (VecDeque::from([HOST]), VecDeque::new());
        while let Some(from) = functions.pop_front().or_else(|| others.pop_front()) {
            for edge in 0..self.nodes[from].keeps.len() {
                let (to, relation) = self.nodes[from].keeps[edge];
                let node = &mut self.nodes[to];
                if node.kept_by.last() != Some(&from) {
                    node.kept_by.push(from);
                }
                if node.step.is_none() {
                    node.step = Some((from, relation));
                    if node.func.is_some() { &mut functions } else { &mut others }.push_back(to);
                }
            }
        }
    }

    /// Sums the bytes up the dominator tree.
    fn add_up(&mut self) {
        let (mut preorder, mut parents) = (Vec::new(), Vec::new());
        let (mut numbers, mut pending) = (vec![None; self.nodes.len()], vec![(HOST, 0)]);
        while let Some((at, parent)) = pending.pop() {
            if numbers[at].is_none() {
                let number = preorder.len() as u32;
                numbers[at] = Some(number);
                preorder.push(at);
                parents.push(parent);
                pending.extend(self.nodes[at].keeps.iter().map(|edge| (edge.0, number)));
            }
        }
        let dominators = semi_nca(parents, |number| {
            self.nodes[preorder[number]].kept_by.iter().filter_map(|&from| numbers[from])
        });
        let mut retained = Vec::from_iter(preorder.iter().map(|&at| self.nodes[at].bytes));
        for number in (1..preorder.len()).rev() {
            retained[dominators[number] as usize] += retained[number];
            self.nodes[preorder[number]].retained = Some(retained[number]);
        }
    }
}
