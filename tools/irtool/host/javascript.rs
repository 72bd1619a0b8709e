//! JavaScript as the host. An instance of the module is a process: it runs one command.
//! `tools/web/src/host.ts` is the other side.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wasm_bindgen::prelude::*;

use super::Stream;
use crate::files::is_stream;

#[wasm_bindgen]
extern "C" {
    pub type Host;
    #[wasm_bindgen(method, getter)]
    fn argv(host: &Host) -> Vec<String>;
    #[wasm_bindgen(method)]
    fn variable(host: &Host, name: &str) -> Option<String>;
    #[wasm_bindgen(method, catch, js_name = readFile)]
    fn read_file(host: &Host, path: &str) -> Result<Vec<u8>, Exception>;
    #[wasm_bindgen(method, catch, js_name = readStdin)]
    fn read_stdin(host: &Host) -> Result<Vec<u8>, Exception>;
    #[wasm_bindgen(method, catch)]
    fn write(host: &Host, stream: u8, bytes: &[u8]) -> Result<(), Exception>;
    #[wasm_bindgen(method, js_name = isTerminal)]
    fn is_terminal(host: &Host, stream: u8) -> bool;
    #[wasm_bindgen(method, catch)]
    fn stage(host: &Host, path: &str, bytes: &[u8]) -> Result<(), Exception>;
    #[wasm_bindgen(method, catch)]
    fn commit(host: &Host) -> Result<(), Exception>;
    #[wasm_bindgen(method)]
    fn diagnose(host: &Host, is_error: bool, message: &str, from: Option<usize>, to: Option<usize>);

    type Exception;
    #[wasm_bindgen(method, getter)]
    fn message(exception: &Exception) -> String;
}

impl From<Exception> for io::Error {
    fn from(exception: Exception) -> io::Error {
        io::Error::other(exception.message())
    }
}

thread_local! {
    static HOST: OnceCell<Host> = const { OnceCell::new() };
}

/// Runs the command, and returns its exit status. A panic is reported, and then traps.
#[wasm_bindgen]
pub fn run(host: Host) -> u8 {
    assert!(HOST.with(|cell| cell.set(host)).is_ok(), "an instance runs one command");
    crate::run()
}

fn ask<T>(question: impl FnOnce(&Host) -> T) -> T {
    HOST.with(|host| question(host.get().expect("`run` has set the host")))
}

pub fn arguments() -> Vec<OsString> {
    ask(Host::argv).into_iter().map(OsString::from).collect()
}

pub fn variable(name: &str) -> Option<OsString> {
    ask(|host| host.variable(name)).map(OsString::from)
}

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    Ok(ask(|host| host.read_file(&path.to_string_lossy())).inspect(|it| make_room(it.len()))?)
}

pub fn read_stdin() -> io::Result<Vec<u8>> {
    Ok(ask(Host::read_stdin).inspect(|it| make_room(it.len()))?)
}

/// Grows the memory at once to about what an input of this length needs. The allocator would go
/// page by page, and each step can start a collection in V8. Untouched pages cost nothing.
fn make_room(length: usize) {
    let mut room = Vec::<u8>::new();
    _ = room.try_reserve_exact(length.saturating_mul(48).min(1 << 29));
    std::hint::black_box(room);
}

pub fn write(stream: Stream, bytes: &[u8]) -> io::Result<()> {
    Ok(ask(|host| host.write(stream as u8, bytes))?)
}

pub fn is_terminal(stream: Stream) -> bool {
    ask(|host| host.is_terminal(stream as u8))
}

/// The host discards what was staged and not committed.
pub fn write_files(outputs: &[(&Path, &[u8])], to_stdout: fn(&[u8]) -> Result<()>) -> Result<()> {
    let (streams, files): (Vec<_>, Vec<_>) = outputs.iter().partition(|it| is_stream(it.0));
    ensure!(streams.len() <= 1, "two outputs cannot both go to -");
    for &(path, bytes) in files {
        let staged = ask(|host| host.stage(&path.to_string_lossy(), bytes));
        staged
            .map_err(io::Error::from)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    streams.into_iter().try_for_each(|&(_, bytes)| to_stdout(bytes))?;
    ask(Host::commit).map_err(io::Error::from).context("cannot write the output")
}

/// There is one thread, and the output does not depend on it.
pub fn use_threads(_count: usize) -> Result<(), rayon::ThreadPoolBuildError> {
    Ok(())
}

/// Hands over an error or a warning as data, with its bytes in a text input, for an editor to mark.
pub fn diagnose(is_error: bool, message: &str, span: Option<Range<usize>>) {
    let (from, to) = span.map(|span| (span.start, span.end)).unzip();
    ask(|host| host.diagnose(is_error, message, from, to));
}
