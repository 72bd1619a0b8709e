//! The generators of test modules. Each is a function of its random stream alone.

mod classes;
mod graph;
mod program;
mod smith;

use std::ops::Range;

use clap::ValueEnum;
use irtool::Assumptions;
use irtool::internal::Random;
use irtool::ir::Features;

/// The export that each imported function calls back, so that a host sees and changes state.
pub const CALLBACK: &str = "on_import";

/// How the names of the exports that the host calls begin.
pub const ENTRY_PREFIX: &str = "main";

/// The size of the host's table. The host calls whatever is left there as an entry point.
pub const HOST_SLOTS: usize = 2;

/// Where a program's shadow stack lies.
pub const STACK: Range<usize> = 0x1000..0xf000;

/// What a module must be like for a treatment to leave its behaviour as it is.
#[derive(Clone, Copy)]
pub struct Terms {
    /// The features that are worth using. Others may be refused.
    pub features: Features,
    /// Programs meet those about memory and floats. The judge sees to traps.
    pub assume: Assumptions,
    /// Whether a program sets [`STACK`] aside, where memory is then not compared.
    pub has_stack: bool,
    /// Whether the stack pointer must start valid. Passes that run before frames exist may move or
    /// drop the code that sets it.
    pub presets_stack: bool,
    /// Whether no atomic access to an unshared struct will be left, so that an engine runs the result.
    pub lowers_atomics: bool,
    /// Whether calls unwind. Rewinding calls through the table again, so a running entry must stay.
    pub unwinds: bool,
}

/// The signature of the entry points of programs and graphs, which JavaScript can call.
pub const ENTRY_TYPES: [&str; 3] = ["i32", "i32", "i64"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Generator {
    /// Structured programs that repeat themselves, so that optimizations fire
    Program,
    /// Programs with nests of legacy `try`, `catch`, `delegate` and `rethrow`; needs Node
    Legacy,
    /// Class hierarchies with vtables and casts, always optimized with `--closed-world`
    Classes,
    /// Textual IR with many block parameters, against a naive translation of it
    Graph,
    /// wasm-smith, with every feature that wasmtime runs, and shared-everything threads
    Smith,
}

/// A generated module.
#[derive(Clone)]
pub struct Case {
    /// What behaves as it should, having never been through irtool.
    pub reference: Vec<u8>,
    /// The same in textual IR, or with atomic accesses, to optimize in its place.
    pub ir: Option<String>,
    /// Whether all its entry points have [`ENTRY_TYPES`].
    pub suits_node: bool,
    /// The part of memory that is not compared.
    pub scratch: Range<usize>,
}

impl Generator {
    /// Whether its modules follow all of [`Terms`].
    pub fn follows_terms(self) -> bool {
        matches!(self, Generator::Program | Generator::Legacy)
    }

    pub fn generate(self, random: &mut Random, terms: Terms) -> Case {
        let (wat, ir) = match self {
            Generator::Program => (program::generate(random, false, terms), None),
            Generator::Legacy => (program::generate(random, true, terms), None),
            Generator::Classes => (classes::generate(random, terms), None),
            Generator::Graph => {
                let (wat, ir) = graph::generate(random);
                // The naive translation is how Go compiles jumps, so it is worth optimizing too.
                (wat, (!random.one_in(4)).then_some(ir))
            }
            Generator::Smith => {
                return Case {
                    reference: smith::generate(random),
                    ir: None,
                    suits_node: false,
                    scratch: 0..0,
                };
            }
        };
        let [plain, atomic] = [false, true].map(program::atomics::helpers);
        let ir = ir.or_else(|| wat.contains(&plain).then(|| wat.replace(&plain, &atomic)));
        let reference = wat::parse_str(&wat).unwrap_or_else(|error| panic!("{error}\n{wat}"));
        let scratch = if terms.has_stack && self.follows_terms() { STACK } else { 0..0 };
        Case { reference, ir, suits_node: true, scratch }
    }
}
