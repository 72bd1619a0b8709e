//! An SSA optimizer for WebAssembly.
//!
//! The `cli` and `wasmtime` features are for the `irtool` command. A library user turns them off
//! with `default-features = false`.
//!
//! # Optimizing a module
//!
//! [`optimize`] takes a binary, WebAssembly text or textual IR, and returns a validated binary.
//!
//! ```
//! use irtool::{ErrorKind, Level, Options};
//!
//! let input = br#"(module (func (export "f") (result i32) (i32.mul (i32.const 6) (i32.const 7))))"#;
//! let output = irtool::optimize(input, &Options::new(Level::Oz))?;
//! assert!(wasmprinter::print_bytes(&output.bytes)?.contains("i32.const 42"));
//!
//! let error = irtool::optimize(&output.bytes[..20], &Options::default()).unwrap_err();
//! assert_eq!(error.kind, ErrorKind::Invalid);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Building IR
//!
//! A [`Pipeline`] takes the same steps one at a time, so a module can also start as [`ir`].
//!
//! ```
//! use irtool::ir::{Export, Function, Imm, Module, Op, Space, Type};
//! use irtool::{Options, Pipeline};
//!
//! let mut func = Function::new(&[Type::I32], &[Type::I32]);
//! let (entry, x) = (func.entry(), func.params()[0]);
//! let square = func.push(entry, Op::I32Mul, &[x, x], Imm::None, &[Type::I32]);
//! func.terminate(entry, Op::Return, &[square], Imm::None, []);
//!
//! let mut module = Module::default();
//! let id = module.add_function(func);
//! module.exports.push(Export::new("square".into(), Space::Func, id.as_u32()));
//!
//! let options = Options::default();
//! let mut pipeline = Pipeline::new(&options);
//! pipeline.verify(&module)?;
//! pipeline.optimize(&mut module)?;
//! let output = pipeline.write(module)?;
//! assert!(wasmprinter::print_bytes(&output.bytes)?.contains("i32.mul"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Writing a pass
//!
//! A function [`Pass`] edits one function and says what it [`Changed`]. The pipeline runs it on all
//! functions in parallel, and tidies up after it. [`analysis`] has dominators, loops and uses.
//!
//! ```
//! use irtool::ir::{Function, Op};
//! use irtool::{Changed, Context, Options, Pass, Pipeline, find_pass};
//!
//! /// Replaces `x & x` by `x`.
//! fn and_self(func: &mut Function, _: &mut Context<'_>) -> Changed {
//!     let mut changed = Changed::NOTHING;
//!     for inst in func.insts().collect::<Vec<_>>() {
//!         if func.op(inst) == Op::I32And && func.arg(inst, 0) == func.arg(inst, 1) {
//!             func.replace(inst, func.arg(inst, 0));
//!             changed |= Changed::VALUES;
//!         }
//!     }
//!     changed
//! }
//!
//! let mut options = Options::default();
//! options.verify_each = true;
//! let mut pipeline = Pipeline::new(&options);
//! let mut module = pipeline.read(b"
//!     func $f(%x: i32) -> i32 {
//!         %y = i32.and %x, %x
//!         return %y
//!     }")?;
//! let own = Pass::function("and-self", "Replaces x & x by x", and_self);
//! pipeline.run_passes(&mut module, &[own, find_pass("dce")?])?;
//! assert!(irtool::print_ir(&module).contains("return %x"));
//! # Ok::<(), irtool::Error>(())
//! ```

pub mod analysis;
mod dwarf;
mod error;
mod explain;
mod hash;
#[doc(hidden)]
pub mod internal;
pub mod ir;
mod lift;
mod limits;
mod lower;
mod panics;
mod passes;
mod pipeline;
#[cfg(feature = "report")]
mod report;
mod testing;
mod text;
mod validate;

pub use error::{Error, ErrorKind, Location, Warning};
pub use passes::{Assumptions, Changed, Context, Goal, ModuleContext, Pass, Renaming, Settings};
pub use pipeline::{Level, Options, Output, Pipeline, find_pass, optimize};
pub use text::print as print_ir;
