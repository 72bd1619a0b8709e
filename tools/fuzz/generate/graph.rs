//! Random control-flow graphs whose edges shuffle many block parameters.
//!
//! Each graph is written twice: as textual IR, and as wasm with a local for every value and one
//! dispatch loop. The second owes nothing to irtool, so it checks the parser and the back end too.
//! Every block's first parameter counts steps, and backward edges are taken only while it is small.

use std::fmt::Write;

use irtool::internal::Random;

use super::ENTRY_TYPES;

const TYPES: [&str; 2] = ["i32", "i64"];

/// A value's number, or a constant.
#[derive(Clone, Copy)]
enum Operand {
    Value(usize),
    Constant(&'static str, i64),
}

impl Operand {
    fn ir(self) -> String {
        match self {
            Operand::Value(value) => format!("%v{value}"),
            Operand::Constant(ty, number) => format!("{ty}.const {number}"),
        }
    }

    fn wat(self) -> String {
        match self {
            Operand::Value(value) => format!("(local.get {value})"),
            Operand::Constant(ty, number) => format!("({ty}.const {number})"),
        }
    }
}

#[derive(Clone, Default)]
struct Block {
    params: Vec<usize>,
    /// The blocks that dominate it by the forward edges so far. None until an edge reaches it.
    dominators: Option<Vec<usize>>,
    values: Vec<usize>,
}

struct Graph<'a> {
    random: &'a mut Random,
    types: Vec<&'static str>,
    blocks: Vec<Block>,
    is_reducible: bool,
    /// The values that the current block may use.
    visible: Vec<usize>,
    ir: String,
    wat: String,
}

/// Returns the wasm text and the IR.
pub fn generate(random: &mut Random) -> (String, String) {
    let (count, width) = (2 + random.below(11), 1 + random.below(8));
    let is_reducible = !random.one_in(4);
    let entry = Block { params: vec![0, 1, 2], dominators: Some(Vec::new()), values: Vec::new() };
    let mut graph = Graph {
        random,
        types: ENTRY_TYPES.to_vec(),
        blocks: vec![entry],
        is_reducible,
        visible: Vec::new(),
        ir: String::new(),
        wat: String::new(),
    };
    for _ in 1..count {
        let mut params = vec![graph.fresh("i32")];
        for _ in 0..width - graph.random.below(2) {
            let ty = graph.random.pick(&["i32", "i32", "i32", "i64"]);
            params.push(graph.fresh(ty));
        }
        graph.blocks.push(Block { params, ..Block::default() });
    }
    (0..count).for_each(|block| graph.fill(block));

    let Graph { types, ir, wat, .. } = graph;
    let locals = types[ENTRY_TYPES.len()..].join(" ");
    let opens = "(block ".repeat(count);
    let targets: String = (0..count).map(|block| format!(" {block}")).collect();
    let wat = format!(
        r#"(module (import "env" "log" (func $log (param i32) (result i32)))
        (func (export "main") (param i32 i32 i64) (result i64) (local {locals}) (local $pc i32)
        (loop $dispatch {opens} (br_table{targets} (local.get $pc)) {wat}) unreachable))"#
    );
    let header = r#"func $log(i32) -> i32 import "env" "log"
func $main(%v0: i32, %v1: i32, %v2: i64) -> i64 export "main" {"#;
    (wat, format!("{header}\n{ir}}}\n"))
}

impl Graph<'_> {
    fn fresh(&mut self, ty: &'static str) -> usize {
        self.types.push(ty);
        self.types.len() - 1
    }

    /// Prefers recent values.
    fn operand(&mut self, ty: &'static str) -> Operand {
        let fitting: Vec<usize> =
            self.visible.iter().copied().filter(|&v| self.types[v] == ty).collect();
        if self.random.one_in(6) {
            return Operand::Constant(ty, self.random.integer(32));
        }
        let reach = if self.random.one_in(4) { fitting.len() } else { fitting.len().min(6) };
        Operand::Value(fitting[fitting.len() - 1 - self.random.below(reach)])
    }

    fn emit(&mut self, op: &str, args: &[Operand], ty: &'static str) -> Operand {
        let value = self.fresh(ty);
        let listed = args.iter().map(|arg| arg.ir()).collect::<Vec<_>>().join(", ");
        let (open, close) = if op.starts_with("call") { ("(", ")") } else { (" ", "") };
        _ = writeln!(self.ir, "    %v{value} = {op}{open}{listed}{close}");
        let pushed: String = args.iter().map(|arg| arg.wat()).collect();
        _ = writeln!(self.wat, "(local.set {value} ({op} {pushed}))");
        self.visible.push(value);
        Operand::Value(value)
    }

    fn instruction(&mut self) {
        let ty = self.random.pick(&TYPES);
        let (a, b, narrow) = (self.operand(ty), self.operand(ty), self.operand("i32"));
        let arithmetic = self.random.pick(&["add", "sub", "mul", "xor", "and", "shl", "shr_u"]);
        match self.random.below(8) {
            0 | 1 => self.emit("call $log", &[narrow], "i32"),
            2 => self.emit("select", &[a, b, narrow], ty),
            3 => self.emit("i64.extend_i32_u", &[narrow], "i64"),
            _ => self.emit(&format!("{ty}.{arithmetic}"), &[a, b], ty),
        };
    }

    fn condition(&mut self) -> Operand {
        let (a, b) = (self.operand("i32"), self.operand("i32"));
        match self.random.pick(&["", "i32.eq", "i32.ne", "i32.lt_s", "i32.le_u", "i32.and"]) {
            "" => a,
            op => self.emit(op, &[a, b], "i32"),
        }
    }

    /// An edge, in IR and in wasm.
    fn edge(&mut self, from: usize, to: usize, steps: Operand) -> (String, String) {
        if to > from {
            let mut through = self.blocks[from].dominators.clone().expect("it is reached");
            through.push(from);
            let dominators = self.blocks[to].dominators.get_or_insert_with(|| through.clone());
            dominators.retain(|block| through.contains(block));
        }
        let params = self.blocks[to].params.clone();
        let mut args = vec![steps];
        for &param in &params[1..] {
            let keeps = self.visible.contains(&param) && self.random.one_in(2);
            args.push(if keeps { Operand::Value(param) } else { self.operand(self.types[param]) });
        }
        let listed = args.iter().map(|arg| arg.ir()).collect::<Vec<_>>().join(", ");
        let pushed: String = args.iter().map(|arg| arg.wat()).collect();
        let popped: String =
            params.iter().rev().map(|param| format!("(local.set {param})")).collect();
        (
            format!("b{to}({listed})"),
            format!("{pushed}{popped}(local.set $pc (i32.const {to})) (br $dispatch)\n"),
        )
    }

    fn fill(&mut self, block: usize) {
        let Block { params, dominators, .. } = self.blocks[block].clone();
        let dominators = dominators.expect("each block leads to the next");
        let usable = dominators.iter().filter(|&&upper| self.is_reducible || upper == 0);
        self.visible = usable.flat_map(|&upper| self.blocks[upper].values.clone()).collect();
        let inherited = self.visible.len();
        self.visible.extend(&params);
        self.wat += ")\n";
        if block > 0 {
            let listed: Vec<_> =
                params.iter().map(|&p| format!("%v{p}: {}", self.types[p])).collect();
            _ = writeln!(self.ir, "b{block}({}):", listed.join(", "));
        }
        (0..self.random.below(4)).for_each(|_| self.instruction());
        let steps =
            if block == 0 { Operand::Constant("i32", 0) } else { Operand::Value(params[0]) };
        if block + 1 == self.blocks.len() {
            self.finish(&params);
        } else {
            let heads = if self.is_reducible { dominators } else { (0..block).collect() };
            self.branch(block, steps, heads.into_iter().chain([block]).skip(1).collect());
        }
        self.blocks[block].values = self.visible[inherited..].to_vec();
    }

    /// Returns a hash of the parameters.
    fn finish(&mut self, params: &[usize]) {
        let mut hash = self.operand("i64");
        for &param in params {
            let mut value = Operand::Value(param);
            if self.types[param] == "i32" {
                value = self.emit("i64.extend_i32_s", &[value], "i64");
            }
            hash = self.emit("i64.mul", &[hash, Operand::Constant("i64", 31)], "i64");
            hash = self.emit("i64.add", &[hash, value], "i64");
        }
        _ = writeln!(self.ir, "    return {}", hash.ir());
        _ = writeln!(self.wat, "(return {})", hash.wat());
    }

    fn branch(&mut self, block: usize, mut steps: Operand, heads: Vec<usize>) {
        let remaining = self.blocks.len() - block - 1;
        let ahead = |random: &mut Random| block + 1 + random.below(remaining.min(4));
        let (choice, target) = match self.random.below(8) {
            0 => (None, 0),
            1 => (Some(self.operand("i32")), usize::MAX),
            2..5 if !heads.is_empty() => {
                steps = self.emit("i32.add", &[steps, Operand::Constant("i32", 1)], "i32");
                let limit = Operand::Constant("i32", 2 + 2 * block as i64);
                (Some(self.emit("i32.lt_u", &[steps, limit], "i32")), self.random.pick(&heads))
            }
            _ => (Some(self.condition()), ahead(self.random)),
        };
        let next = self.edge(block, block + 1, steps);
        let (ir, wat) = match choice {
            None => (format!("jump {}", next.0), next.1),
            Some(index) if target == usize::MAX => {
                let (mut table, mut tests) = (Vec::new(), String::new());
                for case in 0..1 + self.random.below(3) {
                    let target = ahead(self.random);
                    let (ir, wat) = self.edge(block, target, steps);
                    _ = write!(
                        tests,
                        "(if (i32.eq {} (i32.const {case})) (then {wat}))",
                        index.wat()
                    );
                    table.push(ir);
                }
                (
                    format!("br_table {}, [{}], {}", index.ir(), table.join(", "), next.0),
                    tests + &next.1,
                )
            }
            Some(condition) => {
                let taken = self.edge(block, target, steps);
                let ir = format!("br_if {}, {}, {}", condition.ir(), taken.0, next.0);
                (ir, format!("(if {} (then {})) {}", condition.wat(), taken.1, next.1))
            }
        };
        _ = writeln!(self.ir, "    {ir}");
        self.wat += &wat;
    }
}
