//! The generators of test modules. Each is a function of its random stream alone.

mod graph;
mod program;
mod smith;

use clap::ValueEnum;
use irtool::internal::Random;

/// The export that each imported function calls back, so that a host sees and changes state.
pub const CALLBACK: &str = "on_import";

/// The signature of the entry points of programs and graphs, which JavaScript can call.
pub const ENTRY_TYPES: [&str; 3] = ["i32", "i32", "i64"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Generator {
    /// Structured programs that repeat themselves, so that optimizations fire
    Program,
    /// Programs with nests of legacy `try`, `catch`, `delegate` and `rethrow`; needs Node
    Legacy,
    /// Textual IR with many block parameters, against a naive translation of it
    Graph,
    /// wasm-smith, with every feature that wasmtime runs
    Smith,
}

/// A generated module.
#[derive(Clone)]
pub struct Case {
    /// What behaves as it should, having never been through irtool.
    pub reference: Vec<u8>,
    /// The folded wasm text that it was assembled from, if any.
    pub wat: Option<String>,
    /// The same in textual IR, to optimize in its place.
    pub ir: Option<String>,
    /// Whether its only entry point is `main`, with [`ENTRY_TYPES`].
    pub suits_node: bool,
}

impl Generator {
    pub fn generate(self, random: &mut Random) -> Case {
        let (wat, ir) = match self {
            Generator::Program => (program::generate(random, false), None),
            Generator::Legacy => (program::generate(random, true), None),
            Generator::Graph => {
                let (wat, ir) = graph::generate(random);
                // The naive translation is how Go compiles jumps, so it is worth optimizing too.
                (wat, (!random.one_in(4)).then_some(ir))
            }
            Generator::Smith => {
                return Case {
                    reference: smith::generate(random),
                    wat: None,
                    ir: None,
                    suits_node: false,
                };
            }
        };
        let reference = wat::parse_str(&wat).unwrap_or_else(|error| panic!("{error}\n{wat}"));
        Case { reference, wat: Some(wat), ir, suits_node: true }
    }
}
