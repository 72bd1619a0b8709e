//! What `irtool test`, `irtool check` and the development tools share. Not part of the stable API.

#[cfg(feature = "wasmtime")]
pub mod compare;
#[cfg(feature = "wasmtime")]
pub mod engine;
#[cfg(feature = "cli")]
pub mod filetest;
mod random;
#[cfg(feature = "wasmtime")]
mod sandbox;
mod tables;

use std::io;
use std::path::{Path, PathBuf};

pub use random::Random;
pub use tables::table;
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

/// What gzip and Brotli make of `bytes` at their best.
#[cfg(test)]
pub(crate) fn download_sizes(bytes: &[u8]) -> [i64; 2] {
    let mut gzip = flate2::read::GzEncoder::new(bytes, flate2::Compression::best());
    let mut brotli = brotli::CompressorReader::new(bytes, 4096, 11, 22);
    [io::copy(&mut gzip, &mut io::sink()), io::copy(&mut brotli, &mut io::sink())]
        .map(|size| size.unwrap() as i64)
}
