//! Writes the binary format.

pub mod body;
pub mod names;
mod sections;
pub mod types;

pub use sections::{assemble, put_imports_first};
