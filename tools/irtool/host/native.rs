//! The operating system as the host.

#[path = "replace.rs"]
mod replace;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read, Write};
use std::ops::Range;
use std::path::Path;

pub use replace::write_files;

use super::Stream;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub fn arguments() -> Vec<OsString> {
    std::env::args_os().collect()
}

pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    std::fs::read(path)
}

pub fn read_stdin() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}

pub fn write(stream: Stream, bytes: &[u8]) -> io::Result<()> {
    match stream {
        Stream::Output => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        Stream::Error => io::stderr().write_all(bytes),
    }
}

pub fn is_terminal(stream: Stream) -> bool {
    match stream {
        Stream::Output => io::stdout().is_terminal(),
        Stream::Error => io::stderr().is_terminal(),
    }
}

/// Zero means one for each core. This thread is one of them, which saves a heap, and a hand-over
/// at each parallel step.
pub fn use_threads(count: usize) -> Result<(), rayon::ThreadPoolBuildError> {
    rayon::ThreadPoolBuilder::new().num_threads(count).use_current_thread().build_global()
}

/// Standard error has said it all.
pub fn diagnose(_is_error: bool, _message: &str, _span: Option<Range<usize>>) {}
