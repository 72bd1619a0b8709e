//! The decision tree that finds the rules whose patterns match an instruction.
//!
//! Matching fills a row of slots: first the instruction's operands, then, breadth first, those of
//! each operator that a pattern looks into. A node at depth `d` tests slot `d`, so rules that start
//! alike share their tests. Each way to commute a pattern is a path of its own.

use std::sync::LazyLock;

use smallvec::{SmallVec, smallvec};

use super::language::{self, MAX_SLOTS, MAX_VARIABLES, Rule, Scope, Term};
use crate::ir::{Const, Features, Op};
use crate::{Error, ErrorKind};

/// The built-in rules.
pub static RULES: LazyLock<Tree> = LazyLock::new(|| Tree::new(language::built_in()));

#[derive(Debug)]
pub struct Tree {
    pub rules: Vec<Rule>,
    /// For each operator, the root for each [`Scope`].
    roots: Vec<[u16; 3]>,
    nodes: Vec<Node>,
}

/// Node 0 stands for no node.
#[derive(Debug, Default)]
pub struct Node {
    operators: Vec<(Op, u16)>,
    literals: Vec<(Const, u16)>,
    constant: u16,
    anything: u16,
    /// The rules whose patterns have matched once this node is reached.
    pub matches: SmallVec<[Match; 1]>,
}

/// One way in which a rule's pattern lies in the slots.
#[derive(Debug)]
pub struct Match {
    pub rule: u16,
    pub features: Features,
    /// The slot of each variable.
    pub slots: [u8; MAX_VARIABLES],
    /// The slot that holds the result, if the pattern contains it.
    pub result_slot: Option<u8>,
    /// The slots that must hold the same value, because they bind one variable.
    pub repeats: SmallVec<[(u8, u8); 2]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Test {
    Operator(Op),
    Literal(Const),
    Constant,
    Anything,
}

impl Tree {
    /// A user's rules, and after them the built-in ones.
    pub fn extended(mut rules: Vec<Rule>) -> Result<Tree, Error> {
        let most_nodes = |rule: &Rule| {
            let terms = rule.pattern.subterms();
            let commutes =
                |term: &&&Term| matches!(term, Term::Apply(op, _) if op.mirrored().is_some());
            terms.len() << terms.iter().filter(commutes).count()
        };
        let (needed, room) = (rules.iter().map(most_nodes).sum::<usize>(), 1 << 15);
        if needed > room {
            let message = format!(
                "the patterns have {needed} parts over all their widths and commuted forms, \
                 and there is room for {room}"
            );
            return Err(Error::new(ErrorKind::Usage, message));
        }
        rules.extend(language::built_in());
        Ok(Tree::new(rules))
    }

    fn new(rules: Vec<Rule>) -> Tree {
        // Few rules add more nodes than this, and a list that grows is copied at every start.
        let (roots, mut nodes) = (vec![[0; 3]; Op::ALL.len()], Vec::with_capacity(4 * rules.len()));
        nodes.push(Node::default());
        let mut tree = Tree { rules: Vec::new(), roots, nodes };
        // Patterns as written go first, so that a rewrite keeps the order of operands if it can.
        let numbered = || (0..).zip(&rules);
        let counts: Vec<_> = numbered().map(|(index, rule)| tree.insert(index, rule, 0)).collect();
        for ((index, rule), commutable) in numbered().zip(counts) {
            for swaps in 1..1 << commutable {
                tree.insert(index, rule, swaps);
            }
        }
        Tree { rules, ..tree }
    }

    /// Adds the form of a pattern that commutes the operators whose bits are set in `swaps`.
    /// Returns the number of operators that can be commuted.
    fn insert(&mut self, index: u16, rule: &Rule, swaps: u32) -> u32 {
        let features = rule.features(&rule.result);
        let mut found = Match {
            rule: index,
            features,
            slots: [!0; _],
            result_slot: None,
            repeats: SmallVec::new(),
        };
        let mut tests = SmallVec::<[Test; MAX_SLOTS + 1]>::new();
        let mut commutable = 0;
        let mut queue: SmallVec<[&Term; MAX_SLOTS + 1]> = smallvec![&rule.pattern];
        while let Some(&term) = queue.get(tests.len()) {
            if *term == rule.result {
                found.result_slot = found.result_slot.or(Some(tests.len() as u8 - 1));
            }
            tests.push(match *term {
                Term::Literal(constant) => Test::Literal(constant),
                Term::Var(var) => {
                    let slot = tests.len() as u8 - 1;
                    match &mut found.slots[var as usize] {
                        unbound @ &mut u8::MAX => *unbound = slot,
                        first => found.repeats.push((*first, slot)),
                    }
                    if rule.is_static(term) { Test::Constant } else { Test::Anything }
                }
                Term::Apply(op, ref operands) => {
                    // The forward sweep has put constants last, so a pattern with one has no other form.
                    let mirror = op.mirrored().filter(|_| !rule.is_static(&operands[1]));
                    let swapped = mirror.filter(|_| swaps >> commutable & 1 == 1);
                    commutable += u32::from(mirror.is_some());
                    match swapped {
                        Some(_) => queue.extend(operands.iter().rev()),
                        None => queue.extend(operands),
                    }
                    Test::Operator(swapped.unwrap_or(op))
                }
                _ => unreachable!("the compiler keeps facts out of patterns"),
            });
        }
        assert!(tests.len() <= MAX_SLOTS + 1, "the pattern of `{}` is too large", rule.text);
        while tests.last() == Some(&Test::Anything) {
            tests.pop();
        }
        let leaf = self.path(rule.scope, &tests);
        self.nodes[leaf].matches.push(found);
        commutable
    }

    /// The node at the end of `tests`, added if it is new.
    fn path(&mut self, scope: Scope, tests: &[Test]) -> usize {
        fn entry<K: PartialEq>(edges: &mut Vec<(K, u16)>, key: K) -> &mut u16 {
            let at = edges.iter().position(|edge| edge.0 == key).unwrap_or(edges.len());
            if at == edges.len() {
                edges.push((key, 0));
            }
            &mut edges[at].1
        }
        let mut node = 0;
        for &test in tests {
            let fresh = u16::try_from(self.nodes.len()).expect("the tree is small");
            let link = match test {
                Test::Operator(op) if node == 0 => &mut self.roots[op as usize][scope as usize],
                Test::Operator(op) => entry(&mut self.nodes[node].operators, op),
                Test::Literal(constant) => entry(&mut self.nodes[node].literals, constant),
                Test::Constant => &mut self.nodes[node].constant,
                Test::Anything => &mut self.nodes[node].anything,
            };
            if *link == 0 {
                *link = fresh;
            }
            node = usize::from(*link);
            if node == self.nodes.len() {
                self.nodes.push(Node::default());
            }
        }
        node
    }

    #[inline]
    fn node(&self, index: u16) -> Option<&Node> {
        (index != 0).then(|| &self.nodes[usize::from(index)])
    }

    /// Where matching starts for an instruction with this operator.
    #[inline]
    pub fn root(&self, op: Op, scope: Scope) -> Option<&Node> {
        self.node(self.roots[op as usize][scope as usize])
    }

    /// Where to go on from `node` if its slot holds this operator.
    #[inline]
    pub fn on_operator(&self, node: &Node, op: Op) -> Option<&Node> {
        self.node(node.operators.iter().find(|edge| edge.0 == op)?.1)
    }

    /// Where to go on from `node` if its slot holds exactly this constant.
    #[inline]
    pub fn on_literal(&self, node: &Node, constant: Const) -> Option<&Node> {
        self.node(node.literals.iter().find(|edge| edge.0 == constant)?.1)
    }

    /// Where to go on from `node` if its slot holds some constant.
    #[inline]
    pub fn on_constant(&self, node: &Node) -> Option<&Node> {
        self.node(node.constant)
    }

    /// Where to go on from `node` whatever its slot holds.
    #[inline]
    pub fn on_anything(&self, node: &Node) -> Option<&Node> {
        self.node(node.anything)
    }
}
