//! What `irtool test`, `irtool check` and the development tools share. Not part of the stable API.

#[cfg(feature = "wasmtime")]
pub mod bisect;
#[cfg(feature = "wasmtime")]
pub mod compare;
#[cfg(any(test, feature = "cli"))]
pub mod compressors;
#[cfg(feature = "wasmtime")]
pub mod debugger;
#[cfg(feature = "wasmtime")]
pub mod engine;
pub mod extract;
#[cfg(feature = "cli")]
pub mod filetest;
#[cfg(feature = "cli")]
pub mod prove;
mod random;
pub mod reduce;
pub(crate) mod samples;
#[cfg(feature = "wasmtime")]
mod sandbox;

use std::io;
use std::path::{Path, PathBuf};

pub use random::Random;
pub use samples::table;
#[cfg(feature = "wasmtime")]
pub use wasmtime;

/// The file itself, or the files with this extension below a folder in the order of their names.
pub fn files_below(path: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut found, mut folders) = (Vec::new(), vec![path.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir()? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else if entry.path().extension().is_some_and(|own| own == extension) {
                found.push(entry.path());
            }
        }
    }
    found.sort();
    Ok(found)
}
